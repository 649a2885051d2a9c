//! What a build would compile, found without building: from make's dry run, or from a `compile_commands.json`.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::compile::Compile;
use super::confine;
use super::database::{self, Line};
use super::generated;
use super::step::Step;
use crate::gpu::file_type;
use crate::util::environment::{Environment, RUN};
use crate::util::process::ask_within;
use crate::util::{files, shell};

const DRY_RUN_LIMIT: Duration = Duration::from_secs(120);
const MAKES: [&str; 2] = ["make", "gmake"];

/// The commands that name each source.
pub struct Plan<'a> {
    by_source: HashMap<PathBuf, Vec<Line>>,
    /// A generator's build compiles again whenever a command changes. make by itself does not.
    tracks_flags: bool,
    /// Those that it may build in.
    folders: BTreeSet<PathBuf>,
    environment: &'a Environment,
}

/// What a plan says of a remembered step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listing {
    Same,
    /// By a command that cannot be compared, such as a wrapper's or one with `$(...)`.
    Opaque,
    OtherFlags,
    OtherCompiler,
    Absent,
}

impl<'a> Plan<'a> {
    /// `None` where the build cannot say. `steps` are those to ask about, and `folders` those that it is known to build in.
    pub fn of(
        command: &[OsString],
        environment: &'a Environment,
        dir: &Path,
        steps: &[&Step],
        folders: &[PathBuf],
    ) -> Option<Self> {
        let is_make = MAKES
            .iter()
            .any(|make| Path::new(&command[0]).ends_with(make));
        let named = words_of(command)
            .map(|word| dir.join(word))
            .chain([dir.to_owned()]);
        let above = (folders.iter()).flat_map(|folder| folder.ancestors().map(Path::to_owned));
        let folders = BTreeSet::from_iter(
            named
                .chain(above)
                .filter_map(|folder| folder.canonicalize().ok()),
        );
        let lines = match is_make {
            true => ask_make(command, environment, dir, steps)?,
            false => (folders
                .iter()
                .filter_map(|folder| database::read(folder))
                .flatten())
            .collect(),
        };
        let mut by_source: HashMap<_, Vec<_>> = HashMap::new();
        for line in lines {
            let sources = line
                .0
                .iter()
                .filter(|word| word.to_str().is_some_and(file_type::is_source));
            for source in sources {
                by_source
                    .entry(files::real(&line.1.join(source)))
                    .or_default()
                    .push(line.clone());
            }
        }
        let mut sources = steps.iter().flat_map(|step| &step.sources);
        let sees_any = sources.any(|source| by_source.contains_key(&files::real(source)));
        sees_any.then_some(Self {
            by_source,
            tracks_flags: !is_make,
            folders,
            environment,
        })
    }

    /// `is_used` says whether the step's files mention a macro.
    pub fn listing(&self, step: &Step, is_used: &dyn Fn(&str) -> bool) -> Listing {
        let lines =
            (step.sources.first()).and_then(|source| self.by_source.get(&files::real(source)));
        if lines.is_none() && self.tracks_flags && is_custom(&step.output, &self.folders) {
            return Listing::Opaque;
        }
        let is_new_macro = |word: &str| {
            let name = macro_of(word).filter(|_| !word.contains(['$', '`']));
            let is_new = |then: &Compile| !then.all_words().iter().any(|own| own == word);
            name.is_some_and(is_used) && step.compile.as_ref().is_some_and(is_new)
        };
        let of_line = |(words, dir): &Line| {
            let is_plain = !words
                .iter()
                .any(|word| word.to_string_lossy().contains(['$', '`']));
            let planned = Compile::of(words, self.environment, dir).filter(|_| is_plain);
            let names_output = |word: &OsString| files::real(&dir.join(word)) == step.output;
            match planned.as_ref().zip(step.compile.as_ref()) {
                Some((planned, _))
                    if !planned
                        .files()
                        .1
                        .iter()
                        .any(|path| files::real(path) == step.output) =>
                {
                    Listing::Absent
                }
                Some((planned, then))
                    if files::real(&planned.compiler) != files::real(&then.compiler) =>
                {
                    Listing::OtherCompiler
                }
                Some((planned, then)) if is_same(planned, then, is_used) => Listing::Same,
                Some(_) => Listing::OtherFlags,
                None if words.iter().any(|word| word == "-o")
                    && is_plain
                    && !words.iter().any(names_output) =>
                {
                    Listing::Absent
                }
                None if self.tracks_flags => Listing::Same,
                None if words
                    .iter()
                    .filter_map(|word| word.to_str())
                    .any(is_new_macro) =>
                {
                    Listing::OtherFlags
                }
                None => Listing::Opaque,
            }
        };
        lines
            .into_iter()
            .flatten()
            .map(of_line)
            .min()
            .unwrap_or(Listing::Absent)
    }
}

/// The name in `-DNAME=VALUE`.
pub fn macro_of(word: &str) -> Option<&str> {
    Some(word.strip_prefix("-D")?.split_once('=')?.0)
}

/// Whether it is a custom command's, in one of these folders. A database lists only the objects of targets.
fn is_custom(output: &Path, folders: &BTreeSet<PathBuf>) -> bool {
    let is_targets = |part: &Path| {
        part.extension()
            .is_some_and(|end| end == "dir" || end == "p")
    };
    generated::folder_of(output).is_some_and(|folder| folders.contains(folder))
        && !output.ancestors().any(is_targets)
}

/// Whether two commands give the same code. A macro that no file uses, such as a commit's hash, may have another value.
pub fn is_same(a: &Compile, b: &Compile, is_used: &dyn Fn(&str) -> bool) -> bool {
    let [own, other] = [a, b].map(|compile| compile.arguments().words(&|_| None));
    let is_alike = |(a, b): (&String, &String)| {
        a == b || macro_of(a).is_some_and(|name| !is_used(name) && Some(name) == macro_of(b))
    };
    own.len() == other.len() && own.iter().zip(&other).all(is_alike)
}

/// The words of a command, also those inside a shell line.
pub fn words_of(command: &[OsString]) -> impl Iterator<Item = &str> {
    let words = command.iter().filter_map(|word| word.to_str());
    words
        .flat_map(|word| word.split([' ', '\n', '=', ',', '"', '\'', ';', '&']))
        .filter(|word| !word.is_empty())
}

/// What make would run if the steps' sources had changed. `-B` would also remake its makefiles, and that for real.
fn ask_make(
    command: &[OsString],
    environment: &Environment,
    dir: &Path,
    steps: &[&Step],
) -> Option<Vec<Line>> {
    let mut spellings = BTreeSet::new();
    for (step, compile) in steps
        .iter()
        .filter_map(|step| Some((step, step.compile.as_ref()?)))
    {
        spellings.extend(
            compile
                .words
                .iter()
                .filter(|word| file_type::is_source(word))
                .cloned(),
        );
        let below = step
            .sources
            .iter()
            .filter_map(|source| files::from_root(dir, &files::real(source)));
        spellings.extend(below);
    }
    let what_if = Vec::from_iter(spellings.iter().flat_map(|source| ["-W", source]));
    // Sub-makes do not inherit `-W`.
    let again = shell::command_line(&[&[command[0].to_str()?], &what_if[..]].concat());
    let mut make = environment.command(&command[0]);
    make.args(&command[1..])
        .args(["-n", "-w", "-j1"])
        .args(what_if)
        .arg(format!("MAKE={again}"));
    make.current_dir(dir).env("LC_ALL", "C").env_remove(RUN);
    // Even a dry run executes each line that has `$(MAKE)` or a `+`, so it must be unable to write.
    let scratch = tempfile::tempdir().ok()?;
    make.env("TMPDIR", scratch.path());
    confine::restrict(&mut make, &[scratch.path().into(), "/dev".into()]).then_some(())?;
    Some(dry_run(&ask_within(&mut make, DRY_RUN_LIMIT)?, dir))
}

/// The commands in what `make -n -w` printed.
pub fn dry_run(printed: &str, here: &Path) -> Vec<Line> {
    let (mut folders, mut lines) = (vec![here.to_owned()], Vec::new());
    for line in printed.replace("\\\n", " ").lines() {
        if let Some((_, folder)) = line.split_once(": Entering directory '") {
            folders.push(folder.trim_end_matches('\'').into());
        } else if line.contains(": Leaving directory '") {
            folders.pop();
        }
        let mut dir = folders.last().map_or(here, PathBuf::as_path).to_owned();
        let parts = line
            .split("&&")
            .flat_map(|part| part.split("; "))
            .flat_map(|part| part.split(" |"));
        for words in parts.filter_map(shlex::split) {
            let is_redirection =
                |word: &String| word.trim_start_matches(['1', '2', '&']).starts_with('>');
            match &words[..] {
                [cd, folder] if cd == "cd" => dir.push(folder),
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
        let printed = "make[1]: Entering directory '/p/gpu'\ncd src && nvcc -c \\\n 'a b.cu'\n\
                       make[1]: Leaving directory '/p/gpu'\nnvcc c.cu 2> log || true\n";
        let mut lines = dry_run(printed, "/p".as_ref());
        lines.retain(|(words, _)| words.first().is_some_and(|first| first == "nvcc"));
        let line = |words: &[&str], dir: &str| {
            (
                Vec::from_iter(words.iter().map(OsString::from)),
                PathBuf::from(dir),
            )
        };
        assert_eq!(
            lines,
            [
                line(&["nvcc", "-c", "a b.cu"], "/p/gpu/src"),
                line(&["nvcc", "c.cu"], "/p")
            ]
        );
    }
}
