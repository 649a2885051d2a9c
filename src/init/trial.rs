//! Asks make what a proposed command would compile. Even a dry run executes some lines, so it runs in a scratch copy.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use globset::GlobBuilder;
use regex::Captures;
use tempfile::TempDir;

use super::settings::pattern;
use super::survey::{GpuCode, Survey};
use crate::build::confine::Confinement;
use crate::build::database::Line;
use crate::build::dry_run::dry_run;
use crate::util::environment::Environment;
use crate::util::files;
use crate::util::git::{Git, REPOSITORY_VARIABLES};
use crate::util::process::Signals;

const LIMIT: Duration = Duration::from_secs(60);
/// A command's words before its program's name.
const START: &str =
    r"^(?:(?:\w+=\S*|\S*time|env|do|nice(?: -n ?\d+)?|\S*ccache|.*libtool(?: --\S+)+) )*(?:\S*/)?";
const GPU_COMPILER: &str = r"(?:nvcc|nvcc_wrapper|hipcc|(?:nv|pg)fortran|pgf9\d|xlcuf) ";
const COMPILER: &str = r"(?:\S*-)?(?:g?cc|CC|ftn|\w*fortran|(?:[cg]|nvc|\w*clang)\+\+|nvc|[cf]lang|(?:mpi|pg|xl)[cCf][\w+]*)(?:-\d+|-new)?(?: .*)? ";
const CUDA_FLAG: &str = r"(?:--(?:cuda-gpu|offload)-arch|-[Mq]?cuda\b|-x ?(?:cuda|hip))";
const DIRECTIVES_FLAG: &str = r"(?:-fopen(?:acc|mp)|-[fq]offload|-(?:acc|mp|gpu|ta)\b)";
const NO_COMPILE: &str = r" (?:-MM?|-E|--generate-dependencies|-x c\+\+) ";
/// What make prints while it reads, and all that the shell may not run.
const NOT_RUN: [&str; 6] = [
    r"^Reading makefiles(?s:.*?)^Updating ",
    r"(?:^|[;&(])\s*(?:if .*\bfi|case .*\besac|(?:for \w+ in *;|while ).*\bdone)\b",
    r"^\s*(?:if |case |for \w+ in *;|while )(?s:.*?)^\s*(?:fi|esac|done)\b",
    r"(?:^|[;&(]) *(?:\[|test|which|command|type) [^;|\n]*&&[^;\n]*",
    r"\|\|(?: *\{(?:[^{\n]|\$\{)*?; *\}| *[({].*|[^;&\n]*)",
    r#" <<-? ?['"]?[A-Za-z](?s:.*?)^\s*Successfully remade"#,
];
/// Makefiles leave their GPU code out where they find no nvcc, and the workflow will have one.
const NVCC: &str = "#!/bin/sh\ncase $1 in -V|--version) echo 'Cuda compilation tools, release 12.9, V12.9.86';; esac\n";

pub struct Trial<'a> {
    root: &'a Path,
    files: &'a [PathBuf],
    scratch: OnceCell<TempDir>,
    /// Dropped after the folder.
    signals: Signals,
}

impl<'a> Trial<'a> {
    /// `files` are relative to `root`.
    pub fn new(root: &'a Path, files: &'a [PathBuf]) -> Self {
        Self {
            root,
            files,
            scratch: OnceCell::new(),
            signals: Signals::catch(),
        }
    }

    fn copy(&self) -> Result<TempDir> {
        let scratch = tempfile::Builder::new().prefix("regguard-").tempdir()?;
        files::ensure_file(&scratch.path().join("cuda/bin/nvcc"), NVCC)?;
        for file in self.files {
            let (from, to) = (self.root.join(file), scratch.path().join("tree").join(file));
            fs_err::create_dir_all(to.parent().unwrap_or(&to))?;
            match from.read_link() {
                #[cfg(unix)]
                Ok(target) if target.is_relative() => std::os::unix::fs::symlink(target, to)?,
                _ if from.is_file() => drop(std::fs::copy(from, to)),
                _ => fs_err::create_dir_all(to)?,
            }
        }
        // A makefile may ask git for the root, or for the sources.
        let tree = scratch.path().join("tree");
        let git = Git::at(&tree).without_repository_variables();
        let _ = (git.ask(&["init", "--template="]))
            .and_then(|_| git.ask(&["add", "--force", "--intent-to-add", "."]));
        Ok(scratch)
    }

    /// Whether these shell lines, the last of which is make, would compile one of the sources for a GPU.
    pub fn reaches(&self, lines: &[String], survey: &Survey) -> Result<bool> {
        if self.scratch.get().is_none() {
            let _ = self.scratch.set(self.copy()?);
        }
        let top = files::real(self.scratch.get().expect("it was just set").path());
        let (tree, toolkit) = (top.join("tree"), top.join("cuda"));
        let mut environment = Environment::inherited();
        REPOSITORY_VARIABLES
            .iter()
            .for_each(|name| environment.remove(name));
        environment.prepend_path(toolkit.join("bin"))?;
        let mut shell = environment.command("sh");
        shell
            .arg("-c")
            .arg(lines.join(" && ") + " -n -k -w -j1 --debug=b --trace");
        shell.current_dir(&tree).env("LC_ALL", "C");
        shell.envs(["CUDA_HOME", "CUDA_PATH"].map(|name| (name, &toolkit)));
        let confinement = Confinement {
            scratch: &top,
            users_tree: self.root,
        };
        confinement.apply(&mut shell, &environment, &top);
        let printed = self
            .signals
            .capture(shell, LIMIT)?
            .map(|ended| ended.output);

        let of_cuda = pattern(&format!("{START}(?:{GPU_COMPILER}|{COMPILER}{CUDA_FLAG})"));
        let of_directives = pattern(&format!("{START}{COMPILER}{DIRECTIVES_FLAG}"));
        let other = pattern(NO_COMPILE);
        let compiles = |(words, dir): &Line| {
            let line = words.join(" ".as_ref()).to_string_lossy().into_owned() + " ";
            let is_for = |code: &GpuCode| {
                of_cuda.is_match(&line)
                    || (*code == GpuCode::Directives && of_directives.is_match(&line))
            };
            let sources = survey
                .sources
                .iter()
                .filter(|(code, _)| is_for(code) && !other.is_match(&line));
            let sources = Vec::from_iter(
                sources
                    .flat_map(|(_, files)| files)
                    .map(|file| tree.join(file)),
            );
            !sources.is_empty()
                && words
                    .iter()
                    .any(|word| names_any(&files::real(&dir.join(word)), &sources))
        };
        let printed = printed.unwrap_or_default().replace("\\\n", " ");
        // Before a recipe's trace line stands what `$(info)` printed.
        let before_trace = pattern(r"(?s)\A.*?\n[^\n]*: (?:update )?target '[^\n]*");
        let recipes = printed.split("Must remake target");
        let printed =
            String::from_iter(recipes.map(|recipe| before_trace.replace(recipe, folders)));
        let not_run = pattern(&format!("(?m){}", NOT_RUN.join("|")));
        let printed = not_run.replace_all(&printed, folders);
        Ok(dry_run(&printed, &tree).iter().any(compiles))
    }
}

/// Of some lines, those in which make says that it changes folder.
fn folders(found: &Captures) -> String {
    let lines = found[0]
        .lines()
        .filter(|line| line.contains("ing directory '"));
    String::from_iter(lines.flat_map(|line| ["\n", line, "\n"]))
}

/// The shell would expand a glob.
fn names_any(word: &Path, sources: &[PathBuf]) -> bool {
    let glob = GlobBuilder::new(&word.to_string_lossy())
        .literal_separator(true)
        .build();
    let glob = glob.map(|glob| glob.compile_matcher());
    (sources.iter())
        .any(|source| source == word || glob.as_ref().is_ok_and(|glob| glob.is_match(source)))
}
