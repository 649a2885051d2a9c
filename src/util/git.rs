//! Runs git.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use itertools::Itertools;

/// The variables by which git points a hook at its repository.
pub const REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
];

/// A file's paths before and after.
pub struct FileChange {
    pub old: Option<String>,
    pub new: Option<String>,
}

/// Git in one folder. It never asks for a password.
pub struct Git<'a> {
    folder: &'a Path,
    variables: Vec<(String, OsString)>,
    settings: usize,
    is_apart: bool,
}

impl<'a> Git<'a> {
    pub fn at(folder: &'a Path) -> Self {
        let inherited = std::env::var("GIT_CONFIG_COUNT").ok();
        let git = Self {
            folder,
            variables: Vec::new(),
            is_apart: false,
            settings: inherited.and_then(|count| count.parse().ok()).unwrap_or(0),
        };
        // In a job's container, the checkout belongs to another user.
        git.variable("GIT_TERMINAL_PROMPT", "0")
            .setting("safe.directory", folder)
    }

    pub fn variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables
            .push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Finds its repository from its folder, whatever the environment names.
    pub fn without_repository_variables(self) -> Self {
        Self {
            is_apart: true,
            ..self
        }
    }

    /// Sets a git config key through the environment, since other processes can read a command line.
    pub fn setting(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        let index = self.settings;
        self.settings += 1;
        self.variable(&format!("GIT_CONFIG_KEY_{index}"), key)
            .variable(&format!("GIT_CONFIG_VALUE_{index}"), value)
    }

    /// What `git ls-files` lists with these options. Outside a repository there is nothing.
    pub fn files(&self, options: &[&str]) -> Vec<String> {
        self.list(&[&["ls-files", "-z"], options].concat(), "")
    }

    /// The items that a command with `-z` printed, or none if it failed.
    pub fn list(&self, args: &[&str], input: &str) -> Vec<String> {
        let listed = self.run(args, input).unwrap_or_default();
        listed.split_terminator('\0').map(str::to_owned).collect()
    }

    /// The tracked files that the ignore files name too.
    pub fn tracked_but_ignored(&self) -> Vec<String> {
        self.files(&["--cached", "--ignored", "--exclude-standard"])
    }

    /// Those of these paths that the ignore files name, and that git does not track. Outside a repository there are none.
    pub fn ignored<'p>(&self, paths: impl IntoIterator<Item = &'p String>) -> HashSet<String> {
        let input = String::from_iter(paths.into_iter().map(|path| format!("{path}\0")));
        let mut ignored = HashSet::new();
        if !input.is_empty() {
            ignored.extend(self.list(&["check-ignore", "--no-index", "-z", "--stdin"], &input));
        }
        if !ignored.is_empty() {
            for path in self.tracked_but_ignored() {
                ignored.remove(&path);
            }
        }
        ignored
    }

    /// The last commit up to `at` that changed a file. A shallow clone's first commit only seems to have.
    pub fn last_change(&self, at: &str, path: &str) -> Option<String> {
        let found = self
            .ask(&[
                "log",
                "-1",
                "--first-parent",
                "--format=%H %P",
                at,
                "--",
                path,
            ])
            .ok()?;
        let is_boundary = || !found.contains(' ') && self.is_shallow();
        Some(found.split_whitespace().next()?.to_owned()).filter(|_| !is_boundary())
    }

    /// Each line of a file, after the commit that wrote it: `HEAD` for one that is not committed, and `None` for one
    /// that is older than a shallow clone.
    pub fn blame(&self, at: Option<&str>, path: &str) -> Vec<(Option<String>, String)> {
        let blamed = self.run(
            &[&["blame", "-ls"], at.as_slice(), &["--", path]].concat(),
            "",
        );
        let is_shallow = self.is_shallow();
        let line = |line: &str| {
            let commit = match line.split(' ').next()? {
                first if first.starts_with('^') && is_shallow => None,
                first if first.bytes().all(|digit| digit == b'0') => Some("HEAD"),
                first => Some(first.trim_start_matches('^')),
            };
            Some((
                commit.map(str::to_owned),
                line.split_once(") ")?.1.to_owned(),
            ))
        };
        blamed
            .unwrap_or_default()
            .lines()
            .filter_map(line)
            .collect()
    }

    fn is_shallow(&self) -> bool {
        (self.ask(&["rev-parse", "--is-shallow-repository"])).is_ok_and(|said| said == "true")
    }

    /// Whether the checkout has this commit's files.
    pub fn has(&self, commit: &str) -> bool {
        self.ask(&["cat-file", "-e", &format!("{commit}^{{tree}}")])
            .is_ok()
    }

    /// The files that differ from a commit's, untracked ones too. `None` where git lacks that commit.
    pub fn changes(&self, commit: &str) -> Option<Vec<FileChange>> {
        self.has(commit).then_some(())?;
        let diff = [
            "diff",
            "-z",
            "--relative",
            "--name-status",
            "--find-renames",
            commit,
            "--",
        ];
        let untracked = self.files(&["--others", "--exclude-standard"]).into_iter();
        let mut changes = Vec::from_iter(untracked.map(|path| FileChange {
            old: None,
            new: Some(path),
        }));
        let mut fields = self.list(&diff, "").into_iter();
        while let Some((status, path)) = fields.next_tuple() {
            let new = if status.starts_with('R') {
                fields.next()
            } else {
                Some(path.clone())
            };
            changes.push(FileChange {
                old: Some(path).filter(|_| status != "A"),
                new: new.filter(|_| status != "D"),
            });
        }
        Some(changes)
    }

    /// Whether the index has this file, or one in this folder.
    pub fn tracks(&self, path: &Path) -> bool {
        self.ask(&["ls-files", "--error-unmatch", "--", &path.to_string_lossy()])
            .is_ok()
    }

    /// What it printed, without the white space around that.
    pub fn ask(&self, args: &[&str]) -> Result<String> {
        Ok(self.run(args, "")?.trim().to_owned())
    }

    /// What it printed, exactly.
    pub fn run(&self, args: &[&str], input: &str) -> Result<String> {
        String::from_utf8(self.bytes(args, input)?)
            .with_context(|| format!("`git {}` printed no text", args[0]))
    }

    /// A file as a commit has it.
    pub fn blob(&self, commit: &str, path: &str) -> Result<Vec<u8>> {
        self.bytes(&["cat-file", "blob", &format!("{commit}:./{path}")], "")
    }

    fn bytes(&self, args: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let mut command = Command::new("git");
        for name in REPOSITORY_VARIABLES.iter().filter(|_| self.is_apart) {
            command.env_remove(name);
        }
        let output = command
            .args(args)
            .current_dir(self.folder)
            .envs(self.variables.iter().cloned())
            .env("GIT_CONFIG_COUNT", self.settings.to_string())
            .stdin(stdin)
            .output()
            .context("cannot run git")?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`git {}` failed: {}",
            args[0],
            stderr.trim()
        );
        Ok(output.stdout)
    }
}

/// What git makes of two edits to one text; `None` for a conflict.
pub fn merge(ancestor: &str, ours: &str, theirs: &str) -> Result<Option<String>> {
    let scratch = tempfile::tempdir()?;
    for (name, text) in [("ancestor", ancestor), ("ours", ours), ("theirs", theirs)] {
        fs_err::write(scratch.path().join(name), text)?;
    }
    // `--ours` and `--theirs` never fail on a conflict, and their results differ only if there is one.
    let git = Git::at(scratch.path()).without_repository_variables();
    let favouring = |side| {
        git.run(
            &["merge-file", "--stdout", side, "ours", "ancestor", "theirs"],
            "",
        )
    };
    let merged = favouring("--ours")?;
    Ok((merged == favouring("--theirs")?).then_some(merged))
}
