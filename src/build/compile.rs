//! One run of a compiler, with all that it takes to run it again.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::anyhow;
use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};

use super::wrappers;
use crate::gpu::arguments::{Arguments, Role};
use crate::gpu::compilers::{self, Family};
use crate::gpu::file_type::{self, FileType};
use crate::gpu::product::Product;
use crate::model::Toolchain;
use crate::toolkit::compiler_version;
use crate::util::environment::{Environment, RUN};

/// A command that makes device code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compile {
    pub family: Family,
    /// What to run: the compiler, or its MPI wrapper. Never ccache or another launcher.
    pub program: PathBuf,
    /// As the build gave them, without the verbose flags.
    pub args: Vec<OsString>,
    /// The same with options files expanded, while they existed: Ninja deletes its own.
    pub words: Vec<String>,
    pub dir: PathBuf,
    /// The compiler itself.
    pub compiler: PathBuf,
    pub environment: Environment,
}

impl Compile {
    /// The compile that this command line is, if it is one.
    pub fn of(command: &[OsString], environment: &Environment, dir: &Path) -> Option<Self> {
        let command = match command {
            [own, launch, rest @ ..]
                if launch == "launch" && Path::new(own).ends_with("regguard") =>
            {
                rest
            }
            _ => command,
        };
        let start = command
            .iter()
            .position(|word| !compilers::is_launcher(word))?;
        let (program, args) = command[start..].split_first()?;
        let (family, compiler) = wrappers::compiler_behind(program, environment, dir)?;
        Self::by((family, compiler), program, args, environment, dir)
    }

    /// The same for a site's own driver, which has a name that is not known, and says what it is when asked.
    pub fn of_unknown_program(
        command: &[OsString],
        environment: &Environment,
        dir: &Path,
    ) -> Option<Self> {
        let (program, args) = command.split_first()?;
        let is_known = compilers::is_launcher(program) || Family::of_program(program).is_some();
        let path = environment
            .find(program, dir)
            .into_iter()
            .next()
            .filter(|_| !is_known)?;
        let words = expand(args, dir);
        let answers = |family: &Family| {
            compiler_version(*family, &path).and_then(|said| Family::of(&said)) == Some(*family)
        };
        let family = Family::turned_on_by(&words).find(answers)?;
        Self::by((family, path), program, args, environment, dir)
    }

    fn by(
        (family, compiler): (Family, PathBuf),
        program: &OsStr,
        args: &[OsString],
        environment: &Environment,
        dir: &Path,
    ) -> Option<Self> {
        let words = expand(args, dir);
        let family = family.in_mode(&words);
        let compile = Self {
            family,
            program: if compilers::is_mpi_wrapper(program) {
                environment.find(program, dir).into_iter().next()?
            } else {
                compiler.clone()
            },
            args: args.to_vec(),
            words,
            dir: dir.to_owned(),
            compiler,
            environment: environment.clone(),
        };
        family
            .makes_device_code(compile.compiler.as_os_str(), &compile.words)
            .then_some(compile)
    }

    /// The program, set to run where and as it did but apart from any build. It has no
    /// arguments yet.
    pub fn command(&self) -> Command {
        let mut command = self.environment.command(&self.program);
        command
            .current_dir(&self.dir)
            .env_remove(RUN)
            .stdin(Stdio::null());
        command
    }

    /// Its words, with those that the compiler takes from the environment.
    pub fn all_words(&self) -> Vec<String> {
        match self.family {
            Family::Nvcc => self.environment.with_nvcc_flags(&self.words),
            _ => self.words.clone(),
        }
    }

    /// The script that it runs as its compiler, or that nvcc runs as the host's. Such a script may add any flag.
    pub fn script(&self) -> Option<PathBuf> {
        let words = self.all_words();
        let pairs = words
            .iter()
            .flat_map(|word| word.splitn(2, '='))
            .tuple_windows();
        let named = pairs
            .filter(|(option, _)| matches!(*option, "-ccbin" | "--compiler-bindir"))
            .last();
        let named = named
            .map(|(_, value)| value.as_ref())
            .or(self.environment.get("NVCC_CCBIN"));
        let host = Path::new(named.unwrap_or("gcc".as_ref()));
        let host = if self.dir.join(host).is_dir() {
            &host.join("gcc")
        } else {
            host
        };
        let programs = [&*self.program, &self.compiler]
            .into_iter()
            .chain((self.family == Family::Nvcc).then_some(host));
        programs
            .unique()
            .filter_map(|program| wrappers::real(program.as_os_str(), &self.environment, &self.dir))
            .find(|path| wrappers::is_script(path))
    }

    /// Its sources, and the files that it is to write.
    pub fn files(&self) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let words = self.all_words();
        let resolve = |word: &str| {
            Some(self.dir.join(word)).filter(|path| file_type::is_source(word) || path.is_file())
        };
        let mut arguments = Arguments::parse(self.family, &words, &resolve);
        let product = Product(&words);
        if self.family == Family::Nvcc && product.stops_before_ptxas() {
            let cuda = words
                .iter()
                .filter(|word| FileType::of_argument(word) == Some(FileType::Cuda));
            arguments.sources = cuda.map(|word| self.dir.join(word)).collect();
        }
        let outputs = product.outputs(arguments.output.as_deref(), &arguments.sources);
        let outputs = outputs.into_iter().map(|path| self.dir.join(path));
        (arguments.sources, outputs.collect())
    }

    /// The files that it names, and the archives that its `-l` and `-L` lead to, or else its `-l` and these folders.
    pub fn named_files(&self, more: &[PathBuf]) -> Vec<PathBuf> {
        let words = self.all_words();
        let values = |short: &str, long: &str| {
            let mut lists = Vec::new();
            for (word, next) in words
                .iter()
                .zip(words.iter().skip(1).map(Some).chain([None]))
            {
                let joined = word
                    .strip_prefix(short)
                    .or(word.strip_prefix(long))
                    .map(|rest| rest.trim_start_matches('='));
                lists.extend(if joined == Some("") {
                    next.map(String::as_str)
                } else {
                    joined
                });
            }
            Vec::from_iter(lists.into_iter().flat_map(|list| list.split(',')))
        };
        let of_variable = self.environment.text("LIBRARY_PATH");
        let folders = values("-L", "--library-path")
            .into_iter()
            .chain(of_variable.split_terminator(':'))
            .chain(more.iter().filter_map(|folder| folder.to_str()));
        let archives = iproduct!(folders, values("-l", "--library"));
        let archives = archives.map(|(folder, name)| format!("{folder}/lib{name}.a"));
        let paths = words
            .iter()
            .cloned()
            .chain(archives)
            .map(|path| self.dir.join(path));
        paths
            .filter(|path| path.is_file())
            .filter_map(|path| path.canonicalize().ok())
            .collect()
    }

    /// Its options, with their paths resolved.
    pub fn arguments(&self) -> Arguments {
        let resolve = |path: &str| self.dir.join(path).canonicalize().ok();
        Arguments::parse(self.family, &self.all_words(), &resolve)
    }

    pub fn include_folders(&self) -> Vec<PathBuf> {
        self.arguments()
            .paths(Role::IncludeFolder)
            .map(Path::to_owned)
            .collect()
    }

    /// The file being compiled, if there is just one.
    pub fn source(&self) -> Option<String> {
        let mut sources = self.words.iter().filter(|word| file_type::is_source(word));
        sources.next().filter(|_| sources.next().is_none()).cloned()
    }
}

/// What compilers say that they are. Each is asked once.
#[derive(Default)]
pub struct Versions(HashMap<PathBuf, Toolchain>);

impl Versions {
    pub fn of(&mut self, compile: &Compile) -> &Toolchain {
        let ask = |path: &PathBuf| compiler_version(compile.family, path).into_iter().collect();
        self.0
            .entry(compile.compiler.clone())
            .or_insert_with_key(ask)
    }

    pub fn differs(&mut self, compile: &Compile, then: &Toolchain) -> bool {
        then.is_known() && self.of(compile).is_known() && self.of(compile) != then
    }
}

/// The arguments, each followed by those of the options file that it names.
pub fn expand(args: &[OsString], dir: &Path) -> Vec<String> {
    expand_from(args, |file| dir.join(file))
}

/// The same, where `place` says where an options file is.
pub(super) fn expand_from(args: &[OsString], place: impl Fn(&str) -> PathBuf) -> Vec<String> {
    let mut words = Vec::new();
    for (at, arg) in args.iter().enumerate() {
        words.push(arg.to_string_lossy().into_owned());
        let text = options_file(args, at).and_then(|file| read_options(&place(file)));
        words.extend(
            text.and_then(|text| shlex::split(&text))
                .unwrap_or_default(),
        );
    }
    words
}

pub fn options_files(args: &[OsString]) -> impl Iterator<Item = &str> {
    (0..args.len()).filter_map(|at| options_file(args, at))
}

fn options_file(args: &[OsString], at: usize) -> Option<&str> {
    let arg = args[at].to_str()?;
    let follows = args[..at]
        .last()
        .is_some_and(|last| last == "--options-file" || last == "-optf");
    let mut prefixes = ["@", "-qoptfile=", "--options-file=", "-optf="].iter();
    prefixes
        .find_map(|prefix| arg.strip_prefix(prefix))
        .or(follows.then_some(arg))
}

/// Only a plain file: reading a pipe would take the options from the compiler.
fn read_options(path: &Path) -> Option<String> {
    path.is_file().then(|| std::fs::read_to_string(path).ok())?
}

pub(super) fn cannot_run(program: &OsStr, error: &io::Error) -> anyhow::Error {
    let name = program.to_string_lossy();
    if error.kind() != io::ErrorKind::NotFound {
        return anyhow!("cannot run `{name}`: {error}");
    }
    let hint = if name.contains([' ', '\n', ';', '|', '&']) {
        let line = shlex::try_quote(&name).unwrap_or_default();
        format!("No shell reads the command; for a shell line write: -- sh -c {line}")
    } else if name.contains('=') {
        format!("No shell reads the command; to set a variable write: -- env {name} ...")
    } else if Family::of_program(program) == Some(Family::Nvcc) {
        "Put the CUDA toolkit on PATH, or let `--cuda 13.4` install one".to_owned()
    } else if Path::new(program).is_file() {
        "If it is a script here, start it with `./` and check its `#!` line".to_owned()
    } else {
        "Check its spelling and PATH".to_owned()
    };
    anyhow!("the command `{name}` was not found. {hint}")
}
