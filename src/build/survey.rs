//! The compiles that a command names, found without building: from its own words, a dry run or a compile database.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;
use regex::regex;

use super::compile::{self, Compile};
use super::database::{self, Line};
use super::includes::without_dots;
use super::tools::ToolRun;
use super::{Build, dry_run};
use crate::gpu::compilers::{self, Family};
use crate::gpu::file_type::{self, FileType};
use crate::gpu::product::Product;
use crate::util::environment::Environment;
use crate::util::process::ask;
use crate::util::{files, shell};

/// Why the commands cannot be trusted, as a clause.
pub type Doubt = String;

#[derive(Default)]
pub struct Survey {
    /// Those of GPU compilers.
    pub compiles: Vec<Compile>,
    /// Those of host compilers, which take clang's options.
    pub host: Vec<Compile>,
    /// The files that the build says that it makes.
    pub made: HashSet<PathBuf>,
    /// The build folders that a configure wrote.
    pub folders: Vec<PathBuf>,
    /// A command of a configured build that may write any file, or run any compiler.
    pub other_step: Option<String>,
}

/// What a line of a build is.
enum Kind {
    Gpu(Compile),
    Host(Compile),
    /// It compiles nothing, and writes no source.
    Idle,
    Other,
}

impl Survey {
    /// Of a compiler's command, or make's or ninja's. `None` for a command that has to run to show what it is.
    pub fn of_command(
        command: &[OsString],
        dir: &Path,
        environment: &Environment,
    ) -> Option<Result<Self, Doubt>> {
        let listed = match ToolRun::of(command, dir, environment) {
            Some(tool) => tool.recipes(),
            None => Ok((vec![(command.to_vec(), dir.to_owned())], Vec::new())),
        };
        let is_known = ToolRun::of(command, dir, environment).is_some()
            || Compile::of(command, environment, dir).is_some();
        is_known.then(|| {
            let (lines, made) = listed?;
            let mut survey = Self {
                made: made.into_iter().collect(),
                ..Self::default()
            };
            for line in &lines {
                let has_source = line
                    .0
                    .iter()
                    .any(|word| file_type::is_source(&word.to_string_lossy()));
                if has_source
                    && line
                        .0
                        .iter()
                        .any(|word| word.to_string_lossy().contains(['$', '`', '*', '?', '~']))
                {
                    return Err(format!(
                        "only a shell can say what `{}` compiles",
                        shown(line)
                    ));
                }
                if !survey.add(line, kind(line, environment)?)? {
                    return Err(format!(
                        "the build runs `{}`, which may generate or compile anything",
                        shown(line)
                    ));
                }
            }
            Ok(survey)
        })
    }

    /// Of the build folders that [`configured`] found.
    pub fn of_folders(folders: Vec<PathBuf>, environment: &Environment) -> Result<Self, Doubt> {
        let mut survey = Self::default();
        let lines = folders
            .iter()
            .flat_map(|folder| database::read(folder))
            .flatten();
        let lines = Vec::from_iter(lines.unique());
        let kinds: Vec<_> = lines
            .par_iter()
            .map(|line| kind(line, environment))
            .collect();
        for (line, kind) in lines.into_iter().zip(kinds) {
            let is_cpp = |word: &OsString| {
                FileType::of_argument(&word.to_string_lossy()).is_some_and(FileType::is_cpp)
            };
            if !survey.add(&line, kind?)? && line.0.iter().any(is_cpp) {
                return Err(format!(
                    "`{}` is no compiler that regguard knows",
                    line.0[0].display()
                ));
            }
        }
        let tools = Vec::from_iter(
            folders
                .iter()
                .filter_map(|folder| tool_in(folder, environment)),
        );
        let listed = HashSet::<_>::from_iter(
            survey
                .compiles
                .iter()
                .filter(|_| !tools.is_empty())
                .flat_map(|compile| compile.files().0),
        );
        for tool in tools {
            let (lines, made) = tool.recipes()?;
            survey.made.extend(made);
            for line in &lines {
                match kind(line, environment)? {
                    // Such as a custom command's.
                    Kind::Gpu(compile)
                        if !compile
                            .files()
                            .0
                            .iter()
                            .all(|source| listed.contains(source)) =>
                    {
                        survey.compiles.push(compile)
                    }
                    Kind::Other => {
                        survey.other_step.get_or_insert_with(|| shown(line));
                        // It may write what it names, whether or not the build declares that.
                        let headers = line
                            .0
                            .iter()
                            .filter(|word| FileType::of(word) == Some(FileType::Header));
                        survey
                            .made
                            .extend(headers.map(|word| without_dots(&line.1.join(word))));
                    }
                    _ => {}
                }
            }
        }
        Ok(Self { folders, ..survey })
    }

    /// Returns whether it is known what the line does.
    fn add(&mut self, line: &Line, kind: Kind) -> Result<bool, Doubt> {
        let (list, compile) = match kind {
            Kind::Gpu(compile) => (&mut self.compiles, compile),
            Kind::Host(compile) => (&mut self.host, compile),
            Kind::Idle => return Ok(true),
            Kind::Other => return Ok(false),
        };
        let is_made = |file: &PathBuf| !file.is_file() || self.made.contains(file);
        if let Some(file) = compile::options_files(&compile.args)
            .map(|file| compile.dir.join(file))
            .find(is_made)
        {
            return Err(format!(
                "the options in {} are written during the build",
                file.display()
            ));
        }
        self.made.extend(dry_run::outputs(line));
        list.push(compile);
        Ok(true)
    }
}

fn kind(line @ (words, dir): &Line, environment: &Environment) -> Result<Kind, Doubt> {
    let mut environment = environment.clone();
    let settings = words
        .iter()
        .map_while(|word| word.to_str()?.split_once('='));
    let words = &words[settings
        .map(|(name, value)| environment.set(name, value))
        .count()..];
    let words = &words[words
        .iter()
        .take_while(|word| compilers::is_launcher(word))
        .count()..];
    let Some((program, args)) = words.split_first() else {
        return Ok(Kind::Idle);
    };
    let has_source = args
        .iter()
        .any(|word| file_type::is_source(&word.to_string_lossy()));
    if let Some(compile) = Compile::of(words, &environment, dir) {
        let all = compile.all_words();
        let (product, is_nvcc) = (Product(&all), compile.family == Family::Nvcc);
        let flags = product.flags();
        return match compile.family {
            _ if !compile.words.iter().any(|word| file_type::is_source(word))
                && compile.files().0.is_empty() =>
            {
                Ok(Kind::Idle)
            }
            _ if is_nvcc && product.stops_before_ptxas() => Ok(Kind::Idle),
            Family::Nvcc | Family::Clang | Family::Amdgpu
                if !flags.link_time && (is_nvcc || !flags.relocatable) =>
            {
                Ok(Kind::Gpu(compile))
            }
            _ => Err(format!(
                "`{}` needs the build's own modules or link",
                shown(line)
            )),
        };
    }
    let name = Path::new(program)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let text = args.iter().map(|word| word.to_string_lossy()).join(" ");
    let is_compiler = Family::of_program(program).is_some()
        || compilers::is_mpi_wrapper(program)
        || regex!(
            r"^(?:.+-)?(?:gcc|[gc]\+\+|cc|gfortran|flang(?:-new)?|ic[cx]|icp[cx]|ifx)(?:-[\d.]+)?$"
        )
        .is_match(&name);
    if is_compiler
        && regex!(r"(?:^| )-(?:fopenacc|foffload=[^d]|fopenmp-targets|-offload-arch)")
            .is_match(&text)
    {
        return Err(format!(
            "`{}` needs the build's own modules or link",
            shown(line)
        ));
    }
    let makes_code = !args
        .iter()
        .any(|word| compilers::NO_CODE_FLAGS.iter().any(|flag| word == flag));
    let found = (is_compiler && has_source && makes_code)
        .then(|| environment.find(program, dir).into_iter().next());
    let is_idle = || {
        match &*name {
        "cp" | "mv" | "ln" => args.last().and_then(FileType::of).is_some_and(FileType::is_binary),
        ">" => !args.iter().any(|file| file != "/dev/null" && !regex!(r"\.(?:d|log)$|^&").is_match(&file.to_string_lossy())),
        "cmake" => regex!(r"^-E (?:cmake_\w+|rm|remove|echo|make_directory) |--check-build-system|/cmake_clean_target\.cmake$").is_match(&text),
        _ => {
            text.contains("--internal symbolextractor")
                || regex!(r"^(?:-o|:|\[|test|true|echo|printf|mkdir|rm|chmod|g?make|(?:.+-)?(?:ar|ranlib|strip|ld)(?:-[\d.]+)?)$").is_match(&name)
        }
    }
    };
    Ok(match found {
        Some(Some(compiler)) => Kind::Host(Compile {
            family: Family::Clang,
            program: compiler.clone(),
            args: args.to_vec(),
            words: compile::expand(args, dir),
            dir: dir.clone(),
            compiler,
            environment,
        }),
        None if is_compiler || is_idle() => Kind::Idle,
        _ => Kind::Other,
    })
}

/// The start of a command, for a message.
fn shown((words, _): &Line) -> String {
    let words = Vec::from_iter(words.iter().map(|word| word.to_string_lossy()));
    let line = shell::command_line(&words);
    match line.char_indices().nth(80) {
        Some((at, _)) => format!("{} ...", &line[..at]),
        None => line,
    }
}

/// The run of ninja or make that builds a configured folder.
fn tool_in(folder: &Path, environment: &Environment) -> Option<ToolRun> {
    let has = |name: &str| folder.join(name).is_file();
    let program = match has("build.ninja") {
        true => "ninja",
        false => (has("Makefile") && has("CMakeCache.txt")).then_some("make")?,
    };
    ToolRun::of(&[program.into()], folder, environment)
}

/// The folders in which a command left a `compile_commands.json`, unless it went on to build them.
pub fn configured(build: &Build, command: &[OsString], dir: &Path) -> Vec<PathBuf> {
    let words = command
        .iter()
        .flat_map(|word| word.to_str())
        .flat_map(|word| word.split([' ', '=', '"', '\'', ';']));
    let named =
        Vec::from_iter(words.map(|word| files::real(&dir.join(word.trim_start_matches("-B")))));
    let mut walk = ignore::WalkBuilder::new(dir);
    walk.standard_filters(false).filter_entry(|entry| {
        entry.file_type().is_some_and(|kind| kind.is_dir())
            && entry.file_name() != ".git"
            && !file_type::is_probe_folder(entry.path())
    });
    let below = walk.build().flatten().map(ignore::DirEntry::into_path);
    let is_current = |folder: &PathBuf| {
        let Ok(facts) = folder.join(database::NAME).symlink_metadata() else {
            return false;
        };
        // Meson leaves a configured folder alone, and ninja brings it up to date.
        let regenerate = || {
            ask(build
                .environment
                .command("ninja")
                .arg("build.ninja")
                .current_dir(folder))
            .is_some()
        };
        facts.is_file()
            && (files::is_written(&facts, build.started)
                || named.contains(folder) && folder.join("meson-private").is_dir() && regenerate())
    };
    let folders = Vec::from_iter(below.chain(named.clone()).unique().filter(is_current));
    let outputs = folders
        .iter()
        .flat_map(|folder| database::read(folder))
        .flatten()
        .flat_map(|line| dry_run::outputs(&line));
    let compiled = HashSet::<_>::from_iter(
        build
            .steps
            .iter()
            .filter(|step| !file_type::is_probe(&step.output))
            .map(|step| &step.output),
    );
    let has_built = build
        .tools
        .iter()
        .any(|tool| tool.builds() && folders.contains(&tool.folder()))
        || !compiled.is_empty() && outputs.into_iter().any(|output| compiled.contains(&output));
    if has_built { Vec::new() } else { folders }
}
