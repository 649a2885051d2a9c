//! The runs of make and ninja in a build, wherever a script or another tool started them, and what each would run if
//! nothing were up to date.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use super::confine;
use super::database::Line;
use super::identity::REBUILDS;
use crate::gpu::file_type;
use crate::gpu::product::Product;
use crate::util::digest::digest;
use crate::util::environment::{Environment, RUN};
use crate::util::process::ask_within;
use crate::util::{files, shell};

pub const NAMES: [&str; 4] = ["make", "gmake", "ninja", "ninja-build"];
pub(super) const LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct ToolRun {
    pub(super) command: Vec<String>,
    dir: PathBuf,
    pub environment: Environment,
}

impl ToolRun {
    pub fn of(command: &[OsString], dir: &Path, environment: &Environment) -> Option<Self> {
        let program = Path::new(command.first()?);
        NAMES.iter().find(|name| program.ends_with(name))?;
        let words = command.iter().map(|word| word.to_str().map(str::to_owned));
        Some(Self {
            command: words.collect::<Option<_>>()?,
            dir: dir.to_owned(),
            environment: environment.clone(),
        })
    }

    /// From the hook's note: the folder, the variables, an empty field and the command, each ended by a zero.
    pub(super) fn parse(note: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(note);
        let mut fields = text.split_terminator('\0');
        let dir = fields.next()?.into();
        let variables = fields.by_ref().take_while(|field| !field.is_empty());
        let variables = variables.filter_map(|field| field.split_once('='));
        let environment = (variables.map(|(name, value)| (name.into(), value.into()))).collect();
        let command = Vec::from_iter(fields.map(str::to_owned));
        (!command.is_empty()).then_some(Self {
            command,
            dir,
            environment,
        })
    }

    pub(super) fn is_ninja(&self) -> bool {
        (Path::new(&self.command[0]).file_name())
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"ninja"))
    }

    /// The folder that it works in.
    pub fn folder(&self) -> PathBuf {
        let (mut folder, mut words) = (self.dir.clone(), self.command.iter());
        while let Some(word) = words.next() {
            folder.extend(match &**word {
                "-C" | "--directory" => words.next().map(|next| &**next),
                _ => word
                    .strip_prefix("-C")
                    .or(word.strip_prefix("--directory=")),
            });
        }
        files::real(&folder)
    }

    /// The same in each build that starts it, with any number of jobs.
    pub fn identity(&self) -> String {
        let is_pace = |word: &&String| {
            word.starts_with("-j")
                || word.parse::<u32>().is_ok()
                || REBUILDS.contains(&word.as_str())
        };
        let words = Vec::from_iter(self.command[1..].iter().filter(|word| !is_pace(word)));
        digest(&format!("{:?}", (&self.dir, words)))
    }

    /// Whether it builds anything of the project.
    pub fn builds(&self) -> bool {
        let is_query =
            |word: &String| word == "--version" || (self.is_ninja() && word.starts_with("-t"));
        let folder = self.folder();
        !self.command.iter().any(is_query)
            && folder.is_dir()
            && !file_type::is_probe(&folder.join("Makefile"))
    }

    /// ninja and CMake's makefiles compile again whenever a command changes. make by itself does not.
    pub fn tracks_commands(&self) -> bool {
        self.is_ninja()
            || self
                .folder()
                .ancestors()
                .any(|dir| dir.join("CMakeFiles/Makefile2").is_file())
    }

    pub fn is_sub_make(&self) -> bool {
        !self.is_ninja() && self.environment.get("MAKELEVEL").is_some()
    }

    /// Its commands, and a line `-o FILE` for each file that it makes. `None` where it cannot say.
    pub fn ask(&self) -> Option<Vec<Line>> {
        let printed = if self.is_ninja() {
            Some(self.ask_ninja("commands")? + &self.ask_ninja("graph")?)
        } else {
            self.ask_make()
        };
        Some(dry_run(&printed?, &self.folder()))
    }

    pub(super) fn program(&self, name: impl AsRef<OsStr>) -> Command {
        let mut program = self.environment.command(name);
        program.current_dir(&self.dir).env_remove(RUN);
        program
    }

    pub(super) fn ask_ninja(&self, tool: &str) -> Option<String> {
        let (mut options, mut targets, mut words) =
            (Vec::new(), Vec::new(), self.command[1..].iter());
        while let Some(word) = words.next() {
            match &**word {
                "-C" | "-f" | "-j" | "-k" | "-l" | "-d" | "-w" => {
                    options.extend([word, words.next()?])
                }
                _ if word.starts_with('-') => options.push(word),
                _ => targets.push(word),
            }
        }
        options.retain(|word| *word != "--");
        // This one takes rules, and lists every target.
        targets.retain(|_| tool != "compdb");
        let mut ninja = self.program(&self.command[0]);
        ask_within(ninja.args(options).args(["-t", tool]).args(targets), LIMIT)
    }

    fn ask_make(&self) -> Option<String> {
        // A make that has restarted does not apply `-B` to its makefiles, which it would remake for real.
        let again = shell::command_line(&["env", "MAKE_RESTARTS=1", &self.command[0]]);
        let (mut make, stage) = (self.program(&self.command[0]), Stage::new()?);
        make.args(&self.command[1..]);
        make.args([
            "-nBiw",
            "-j1",
            "-Onone",
            "--debug=b",
            &format!("MAKE={again}"),
        ]);
        make.env("MAKE_RESTARTS", "1").env("LC_ALL", "C");
        // Even a dry run executes each line that has `$(MAKE)` or a `+`. CMake's only run make.
        let is_confined = stage.confine(&mut make, &self.environment);
        (is_confined || self.tracks_commands()).then(|| ask_within(&mut make, LIMIT))?
    }
}

/// The one folder in which a tool that is only asked may write. It may reach no server, which could write for it.
pub(super) struct Stage(TempDir);

impl Stage {
    pub fn new() -> Option<Self> {
        let folder = tempfile::tempdir().ok()?;
        // The kernel lets `touch` change a file's times, and the others would end a script by failing.
        for idle in ["touch", "rm", "mkdir", "cp", "mv", "ln"] {
            files::ensure_file(&folder.path().join("bin").join(idle), "#!/bin/sh\n").ok()?;
        }
        Some(Self(folder))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Returns whether the kernel can see to that.
    pub fn confine(&self, command: &mut Command, environment: &Environment) -> bool {
        let path = [self.path().join("bin")]
            .into_iter()
            .chain(environment.path());
        command.envs(std::env::join_paths(path).map(|path| ("PATH", path)));
        command.env("TMPDIR", self.path());
        confine::disconnect(command);
        confine::restrict(command, &[self.path().into(), "/dev".into()])
    }
}

/// The files that a command may write, spelled as a step's output is.
pub(super) fn outputs((words, dir): &Line) -> Vec<PathBuf> {
    let words = Vec::from_iter(words.iter().filter_map(|word| word.to_str()));
    let named = words
        .windows(2)
        .rfind(|pair| matches!(pair[0], "-o" | "--output-file"));
    let sources = Vec::from_iter(
        words
            .iter()
            .filter(|word| file_type::is_source(word))
            .map(PathBuf::from),
    );
    let product = Product(&words);
    let is_writer = (named.is_some() || !sources.is_empty()) && !product.stops_before_ptxas();
    let outputs = product
        .outputs(named.map(|pair| pair[1]), &sources)
        .into_iter();
    outputs
        .filter(|_| is_writer)
        .map(|path| files::real_but_last(&dir.join(path)))
        .collect()
}

/// The commands and the targets in what make or ninja printed.
pub fn dry_run(printed: &str, here: &Path) -> Vec<Line> {
    let (mut folders, mut lines) = (vec![here.to_owned()], Vec::<Line>::new());
    for line in printed.replace("\\\n", " ").lines() {
        if let Some((_, folder)) = line.split_once(": Entering directory '") {
            folders.push(folder.trim_end_matches('\'').into());
            // make says so only when it prints its first command, which is after it names that target.
            if let Some((_, dir)) = lines
                .last_mut()
                .filter(|(words, _)| words.starts_with(&["-o".into()]))
            {
                *dir = folders[folders.len() - 1].clone();
            }
        } else if line.contains(": Leaving directory '") {
            folders.pop();
        }
        let mut dir = folders.last().map_or(here, PathBuf::as_path).to_owned();
        let of_make = line.trim_start().strip_prefix("Must remake target '");
        let of_ninja = line
            .strip_prefix("\"0x")
            .and_then(|node| node.split_once("[label=\""));
        let target = (of_make.and_then(|rest| rest.strip_suffix("'.")))
            .or(of_ninja.and_then(|(_, rest)| rest.strip_suffix("\"]")));
        if let Some(target) = target {
            lines.push((vec!["-o".into(), target.into()], dir));
            continue;
        }
        let mut outer = Vec::new();
        for words in shell::commands(line).into_iter().filter_map(shlex::split) {
            let is_redirection =
                |word: &String| word.trim_start_matches(['1', '2', '&']).starts_with('>');
            match &words[..] {
                [cd, folder] if cd == "cd" => dir.push(folder),
                [open] if open == "(" => outer.push(dir.clone()),
                [close] if close == ")" => dir = outer.pop().unwrap_or(dir),
                _ => {
                    let words = words.into_iter().take_while(|word| !is_redirection(word));
                    lines.push((words.map(OsString::from).collect(), dir.clone()))
                }
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dry_run_is_followed_through_its_folders() {
        let printed = "Must remake target 'k.o'.\nmake[1]: Entering directory '/p/gpu'\ncd src && nvcc -c \\\n 'a b.cu'\n\
                       make[1]: Leaving directory '/p/gpu'\nnvcc c.cu 2> log || true\n";
        let mut lines = dry_run(printed, "/p".as_ref());
        lines.retain(|(words, _)| {
            words
                .first()
                .is_some_and(|first| first == "nvcc" || first == "-o")
        });
        let line = |words: &[&str], dir: &str| {
            (
                Vec::from_iter(words.iter().map(OsString::from)),
                PathBuf::from(dir),
            )
        };
        assert_eq!(
            lines,
            [
                line(&["-o", "k.o"], "/p/gpu"),
                line(&["nvcc", "-c", "a b.cu"], "/p/gpu/src"),
                line(&["nvcc", "c.cu"], "/p")
            ]
        );
    }
}
