//! The runs of make and ninja in a build, wherever a script or another tool started them, and what each would run if
//! nothing were up to date.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use regex::regex;

use super::database::Line;
use super::dry_run::{dry_run, outputs};
use super::identity::lasting_words;
use super::includes::without_dots;
use super::rehearsal::{MAKE, Noted};
use super::stage::Stage;
use crate::gpu::file_type;
use crate::util::digest::digest;
use crate::util::environment::{Environment, RUN};
use crate::util::files;
use crate::util::process::{Signals, ask_within};

pub const NAMES: [&str; 4] = ["make", "gmake", "ninja", "ninja-build"];
const LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct ToolRun {
    pub(super) command: Vec<String>,
    pub(super) dir: PathBuf,
    pub environment: Environment,
}

impl ToolRun {
    pub fn of(command: &[OsString], dir: &Path, environment: &Environment) -> Option<Self> {
        let program = Path::new(command.first()?);
        NAMES.iter().find(|name| program.ends_with(name))?;
        Self::new(command, dir, environment)
    }

    /// Of any program.
    pub(super) fn new(command: &[OsString], dir: &Path, environment: &Environment) -> Option<Self> {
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

    pub fn is_ninja(&self) -> bool {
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
        let words = lasting_words(self.command[1..].iter().map(String::as_str));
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
                .join("CMakeFiles/CMakeDirectoryInformation.cmake")
                .is_file()
    }

    pub fn is_sub_make(&self) -> bool {
        !self.is_ninja() && self.environment.get("MAKELEVEL").is_some()
    }

    /// Its commands, with a line `-o FILE` for each file that it makes, and whether those are all.
    pub fn ask(&self) -> (Vec<Line>, bool) {
        let of_ninja = || {
            let graph = self.ask_ninja("graph")?;
            let files = graph
                .lines()
                .filter(|line| line.ends_with("\"]"))
                .join("\n");
            Some((self.ask_ninja("commands")? + &files, true))
        };
        let answer = if self.is_ninja() {
            of_ninja()
        } else {
            self.ask_make(true)
        };
        let (printed, is_whole) = answer.unwrap_or_default();
        (dry_run(&printed, &self.folder()), is_whole)
    }

    /// Whether [`Self::recipes`] has the commands of this make, which one of them runs.
    pub(super) fn follows(&self, make: &[OsString]) -> bool {
        !self.tracks_commands()
            || !self.is_ninja()
                && make
                    .iter()
                    .any(|word| word.to_string_lossy().contains("CMakeFiles/"))
    }

    /// Only its recipes' commands, and the files that it makes. The error says why they may not be all.
    pub fn recipes(&self) -> Result<(Vec<Line>, Vec<PathBuf>), String> {
        let (folder, failed) = (self.folder(), || {
            format!("a dry run of `{}` failed", self.command[0])
        });
        if self.is_ninja() {
            let (commands, targets) = self
                .ask_ninja("commands")
                .zip(self.ask_ninja("targets"))
                .ok_or_else(failed)?;
            let made = targets
                .lines()
                .filter_map(|line| line.rsplit_once(": "))
                .filter(|(_, rule)| *rule != "phony");
            return Ok((
                dry_run(&commands, &folder),
                made.map(|(file, _)| without_dots(&folder.join(file)))
                    .collect(),
            ));
        }
        let (printed, is_whole) = self.ask_make(true).ok_or_else(failed)?;
        let trouble = regex!(r"(?m)^.*(?:: \*\*\* |Permission denied).*").find(&printed);
        if !is_whole || trouble.is_some() {
            return Err(
                trouble.map_or_else(failed, |line| format!("a dry run says `{}`", line.as_str()))
            );
        }
        // A makefile may print anything, but only a recipe follows the line that says why it runs.
        let mut is_in_recipe = false;
        let mut kept = printed.lines().filter(|line| {
            let is_makes = regex!(r"^(?:GNU Make |\s*(?:Must remake|Successfully remade) target |g?make(?:\[\d+\])?: )").is_match(line);
            is_in_recipe = regex!(r"^\S.*: (?:update )?target '").is_match(line) || is_in_recipe && !line.starts_with("GNU Make ") && !line.contains(" remade target ");
            match is_makes {
                true => line.contains("ing directory '") || line.contains("Must remake"),
                false => is_in_recipe,
            }
        });
        let lines = dry_run(&kept.join("\n"), &folder);
        let rules = lines
            .iter()
            .filter(|(words, _)| words.first().is_some_and(|first| first == "-o"));
        let made = rules.flat_map(outputs).collect();
        Ok((lines, made))
    }

    /// What make takes for out of date, though it has just run.
    pub(super) fn ask_for_outdated(&self) -> Vec<Line> {
        let answer = (!self.is_ninja()).then(|| self.ask_make(false)).flatten();
        dry_run(&answer.unwrap_or_default().0, &self.folder())
    }

    /// For each of these outputs that is reached, the compile that writes it, or else the last one of its recipe.
    pub(super) fn rehearse(&self, outputs: &[&Path]) -> Option<HashMap<PathBuf, Noted>> {
        let stage = Stage::new(&self.environment, outputs)?;
        let mut command = match self.is_ninja() {
            true => stage.edges(&self.ask_ninja("compdb")?, &self.folder())?,
            false => stage.make(&self.command, &self.dir, true)?,
        };
        stage.confine(&mut command).then_some(())?;
        // What it noted before any failure holds.
        ask_within(&mut command, LIMIT);
        stage.notes()
    }

    fn ask_ninja(&self, tool: &str) -> Option<String> {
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
        let all = "all".to_owned();
        if tool == "targets" {
            targets = vec![&all];
        }
        let mut ninja = self.environment.command(&self.command[0]);
        ninja.current_dir(&self.dir).env_remove(RUN);
        ask_within(ninja.args(options).args(["-t", tool]).args(targets), LIMIT)
    }

    fn ask_make(&self, is_all: bool) -> Option<(String, bool)> {
        let stage = Stage::new(&self.environment, &[])?;
        let mut make = stage.make(&self.command, &self.dir, is_all)?;
        // `-n` is quicker, but follows no `make` that is not spelled `$(MAKE)`. CMake's makefiles only run make.
        // Each of their targets takes for granted that the others' libraries are there.
        let is_cmakes = self.tracks_commands();
        make.args(["-w", "--debug=b", "--trace"]).args(
            is_cmakes
                .then_some(["-n", "--eval=.DEFAULT:;: no-rule"])
                .into_iter()
                .flatten(),
        );
        (stage.confine(make.env("LC_ALL", "C")) || is_cmakes).then_some(())?;
        let ended = Signals::catch().capture(make, LIMIT).ok()??;
        let printed = ended.output.replace(&stage.path(MAKE)?, "make");
        Some((printed, ended.status.success()))
    }
}
