//! What one command of a build is, by its words.

use std::ffi::OsString;
use std::path::Path;

use itertools::Itertools;
use regex::regex;

use super::compile::{self, Compile};
use super::database::Line;
use crate::gpu::compilers::{self, Family};
use crate::gpu::file_type::{self, FileType};
use crate::gpu::product::Product;
use crate::util::environment::Environment;
use crate::util::{files, shell};

/// Why the commands cannot be trusted, as a clause.
pub type Doubt = String;

pub(super) enum Kind {
    Gpu(Compile),
    Host(Compile),
    /// A compiler that stops at text, such as PTX or a preprocessed file.
    Text,
    /// It compiles nothing, and writes no source.
    Idle,
    /// It runs make, which only a dry run on the stage follows.
    Make,
    Other,
}

pub(super) fn kind(line @ (words, dir): &Line, environment: &Environment) -> Result<Kind, Doubt> {
    let mut environment = environment.clone();
    let settings = words
        .iter()
        .map_while(|word| word.to_str()?.split_once('='));
    let words = &words[settings
        .map(|(name, value)| environment.set(name, value))
        .count()..];
    let (launchers, words) = words.split_at(
        words
            .iter()
            .take_while(|word| compilers::is_launcher(word))
            .count(),
    );
    if launchers
        .iter()
        .filter_map(|name| environment.find(name, dir).into_iter().next())
        .any(|path| files::is_script(&path))
    {
        return Ok(Kind::Other);
    }
    let Some((program, args)) = words.split_first() else {
        return Ok(Kind::Idle);
    };
    let has_source = args
        .iter()
        .any(|word| file_type::is_source(&word.to_string_lossy()));
    // A condition or a loop decides what a compile is, and whether it runs.
    if regex!(r"^(?:if|then|elif|else|fi|do|done|[!{}])$").is_match(&program.to_string_lossy()) {
        let inner = kind(&(args.to_vec(), dir.clone()), &environment)?;
        let may_compile = has_source || args.iter().any(|word| word == "-c" || word == "-o");
        return Ok(if may_compile && !matches!(inner, Kind::Make) {
            Kind::Other
        } else {
            inner
        });
    }
    let found = Compile::of(words, &environment, dir);
    if found.is_some()
        && (has_source || args.iter().any(|word| word == "-c" || word == "-dc"))
        && args.iter().any(needs_shell)
    {
        return Err(format!(
            "only a shell can say what `{}` compiles",
            shown(line)
        ));
    }
    if let Some(compile) = found {
        let all = compile.all_words();
        let (product, is_nvcc) = (Product(&all), compile.family == Family::Nvcc);
        let flags = product.flags();
        return match compile.family {
            _ if !compile.words.iter().any(|word| file_type::is_source(word))
                && compile.files().0.is_empty() =>
            {
                Ok(Kind::Idle)
            }
            _ if is_nvcc && product.stops_before_ptxas() => Ok(Kind::Text),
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
        "cp" | "mv" | "ln" => {
            let is_binary = |word: &OsString| FileType::of(word).is_some_and(FileType::is_binary);
            args.split_last().is_some_and(|(to, from)| is_binary(to) || from.iter().all(|word| is_binary(word) || word.as_encoded_bytes().starts_with(b"-")))
        }
        ">" => !args.iter().any(|file| file != "/dev/null" && !regex!(r"\.(?:d|log)$|^&").is_match(&file.to_string_lossy())),
        "cmake" => regex!(r"^-E (?:cmake_\w+|rm|remove|echo|make_directory) |--check-build-system|/cmake_clean_target\.cmake$").is_match(&text),
        _ => {
            text.contains("--internal symbolextractor")
                || regex!(r"^(?:-o|:|\[|test|true|false|exit|set|echo|printf|mkdir|rm|chmod|for|(?:.+-)?(?:ar|ranlib|strip|ld)(?:-[\d.]+)?)$").is_match(&name)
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
        None if name == "make" || name == "gmake" => Kind::Make,
        None if is_compiler && !makes_code => Kind::Text,
        None if is_compiler || is_idle() => Kind::Idle,
        _ => Kind::Other,
    })
}

/// Whether only a shell can say what it stands for.
pub(super) fn needs_shell(word: &OsString) -> bool {
    word.to_string_lossy()
        .replace("$ORIGIN", "")
        .contains(['$', '`', '*', '?'])
        || word.as_encoded_bytes().starts_with(b"~")
}

/// The start of a command, for a message.
pub(super) fn shown((words, _): &Line) -> String {
    let words = Vec::from_iter(words.iter().map(|word| word.to_string_lossy()));
    let line = shell::command_line(&words);
    match line.char_indices().nth(80) {
        Some((at, _)) => format!("{} ...", &line[..at]),
        None => line,
    }
}
