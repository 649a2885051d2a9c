//! Stands before a compiler, as ccache does.
//!
//! Inside a gated build it adds the verbose flags, and records the compile with its report and its output, so that
//! nothing can mix them with another's or discard them. Outside one it just runs the compiler.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use regex::bytes::Regex;
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter,
};

use super::compile::{Compile, cannot_run};
use super::inputs::Scanner;
use super::offload_link::OffloadLink;
use super::rehearsal::Noted;
use super::spool::{self, Record, Settings};
use super::step::{Status, Step};
use super::{claims, hook, rehearsal, shims};
use crate::gpu::file_type::{self, FileType};
use crate::util::digest::digest;
use crate::util::environment::{Environment, LAUNCHED, RUN};
use crate::util::files;
use crate::util::process::{self, Signals};

/// A longer line is passed on in pieces.
const LONGEST_LINE: u64 = 16 << 20;
const LONGEST_ERROR: usize = 300;
/// Between two looks for a signal. Each compile has a launcher, and waking it costs the build.
const SIGNAL_PAUSE: Duration = Duration::from_millis(200);
const HASHED_BY_CCACHE: &str = "CCACHE_EXTRAFILES";

/// Runs the compiler and ends as it ends. `hooked` is the path of a program that the hook replaced, and whose
/// arguments `command` then is.
pub fn launch(command: &[OsString], hooked: Option<&Path>) -> Result<Infallible> {
    let (name, args) = command.split_first().context("no compiler to launch")?;
    let mut environment = Environment::inherited();
    shims::remove_from_path(&mut environment)?;
    let dir = std::env::current_dir().unwrap_or_default();
    let program = hooked.map_or(name.clone(), |path| dir.join(path).into());
    let mut compiler = environment.command(&program);
    compiler.args(args);
    if hooked.is_some() {
        compiler.env(LAUNCHED, "1");
        #[cfg(unix)]
        std::os::unix::process::CommandExt::arg0(&mut compiler, name);
    }
    let run_dir = environment.get(RUN).map(PathBuf::from);
    let Some(run_dir) = run_dir.filter(|dir| dir.is_dir() && environment.get(LAUNCHED).is_none())
    else {
        return Err(cannot_run(&program, &replace_this_process(&mut compiler)));
    };
    let settings = Settings::read(&run_dir);
    let command = [std::slice::from_ref(&program), args].concat();
    let compile = Compile::of(&command, &environment, &dir)
        .or_else(|| Compile::of_unknown_program(&command, &environment, &dir));
    let (flags, files) = match (&compile, assembly(&command, &dir, &settings.root)) {
        (Some(compile), _) => (compile.family.verbose_flags(), compile.files()),
        (None, Some(files)) => (&["-v"][..], files),
        // Such as `-M`, or a compile for the host.
        (None, None)
            if rehearsal::is_in(&run_dir)
                && args
                    .iter()
                    .any(|arg| file_type::is_source(&arg.to_string_lossy())) =>
        {
            std::process::exit(0)
        }
        (None, None) => {
            if let Some(link) = OffloadLink::of(&command, &dir) {
                spool::leave(&run_dir, &Record::Link(link)).context("cannot record the link")?;
            }
            return Err(cannot_run(&program, &replace_this_process(&mut compiler)));
        }
    };
    let assembly = compile.is_none().then(|| {
        let ptxas = files::real(program.as_ref());
        digest(&format!(
            "{:?}",
            (ptxas.metadata().map(|facts| facts.len()).ok(), &ptxas, args)
        ))
    });
    if rehearsal::is_in(&run_dir) {
        let run = compile.map_or(
            Noted::Assembly(assembly.unwrap_or_default()),
            Noted::Compile,
        );
        rehearsal::note(&run_dir, run, &files.1)?;
        std::process::exit(0);
    }
    compiler.args(flags).env(LAUNCHED, "1");

    if let Some(compile) = compile
        .as_ref()
        .filter(|_| files::real(program.as_ref()).ends_with("ccache"))
    {
        compiler.env(
            HASHED_BY_CCACHE,
            with_header_list(compile, &settings.root, &run_dir)?,
        );
    }
    let running = spool::running(&run_dir)?;
    // Without locks, a compile in the background is only waited for while it prints.
    let _ = running.lock_shared();
    let claim =
        || (settings.ledger.iter()).for_each(|ledger| claims::claim(ledger, &files.1, &run_dir));
    claim();
    let started = SystemTime::now();
    let (ended, [output, errors]) =
        process::block_on(run(compiler)).map_err(|error| cannot_run(&program, &error))?;
    claim();
    let status = match ended.success() {
        true => Status::Succeeded,
        false => Status::Failed(
            errors
                .first_error
                .or(output.first_error)
                .unwrap_or_default(),
        ),
    };
    let report = String::from_utf8_lossy(&[output.report, errors.report].concat()).into_owned();
    for mut step in Step::split(compile, files, status, report, started) {
        step.assembly.clone_from(&assembly);
        step.hash_output();
        step.kept = spool::keep_output(&run_dir, &step);
        spool::leave(&run_dir, &Record::Step(step.into())).context("cannot record the compile")?;
    }
    // The compile stands though nobody reads this.
    let _ = print_in_turn(&run_dir, &output.figures, &errors.figures);
    process::exit_like(ended)
}

/// ccache does not notice a new header that shadows an old one. So it also hashes a list of those that may be read.
fn with_header_list(compile: &Compile, root: &Path, run_dir: &Path) -> Result<OsString> {
    let read = Scanner::new(root).read_by(compile).into_keys();
    let list =
        String::from_iter(read.filter_map(|file| Some(files::from_root(root, &file)? + "\n")));
    let file = run_dir.join(digest(&list));
    files::ensure_file(&file, list)?;
    let own = compile
        .environment
        .get(HASHED_BY_CCACHE)
        .map(std::env::split_paths);
    Ok(std::env::join_paths(
        own.into_iter().flatten().chain([file]),
    )?)
}

/// The source and the output of a ptxas that assembles a file of the project. Run-time compilers and GCC run it on
/// temporary files.
fn assembly(command: &[OsString], dir: &Path, root: &Path) -> Option<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (program, args) = command.split_first()?;
    Path::new(program).ends_with(hook::PTXAS).then_some(())?;
    let output = args
        .windows(2)
        .rfind(|pair| pair[0] == "-o" || pair[0] == "--output-file");
    let output = dir.join(output.map_or("elf.o".as_ref(), |pair| pair[1].as_os_str()));
    let sources = args
        .iter()
        .filter(|arg| FileType::of(arg) == Some(FileType::Ptx));
    let sources = Vec::from_iter(sources.map(|source| dir.join(source)));
    let is_own = sources
        .iter()
        .any(|source| files::real(source).starts_with(root));
    (is_own && output != Path::new("/dev/null")).then_some((sources, vec![output]))
}

/// Returns only if the program could not be started.
fn replace_this_process(command: &mut Command) -> io::Error {
    #[cfg(unix)]
    return std::os::unix::process::CommandExt::exec(command);
    #[cfg(not(unix))]
    command
        .status()
        .map_or_else(|error| error, |status| process::exit_like(status))
}

/// How the compiler ended, and what it printed on standard output and error.
async fn run(mut compiler: Command) -> io::Result<(ExitStatus, [Printed; 2])> {
    let signals = Signals::catch();
    compiler.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = process::spawn(compiler)?;
    let (output, errors) = child
        .stdout
        .take()
        .zip(child.stderr.take())
        .expect("both are piped");
    // The signals are let go as soon as it ends, since a daemon may keep the pipes open.
    let ended = async move { signals.wait(&mut child, || SIGNAL_PAUSE).await };
    let (status, output, errors) = tokio::join!(
        ended,
        sift(output, tokio::io::stdout()),
        sift(errors, tokio::io::stderr())
    );
    Ok((status?, [output, errors]))
}

/// What is kept of one stream.
#[derive(Default)]
struct Printed {
    /// The lines that were held back.
    figures: Vec<u8>,
    /// Those, with the warnings of the same tools.
    report: Vec<u8>,
    first_error: Option<String>,
}

/// Passes a stream on, except for the lines with figures.
async fn sift(from: impl AsyncRead + Unpin, to: impl AsyncWrite + Unpin) -> Printed {
    static TOOL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^\s*(?:ptxas|nvlink)(?:[\s:]*(info\s*:|\.\s)|[\s:])")
            .expect("the pattern is valid")
    });
    let (mut from, mut to) = (BufReader::new(from), BufWriter::new(to));
    let (mut printed, mut line) = (Printed::default(), Vec::new());
    while matches!(
        (&mut from)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
            .await,
        Ok(1..)
    ) {
        let has = |text: &str| memchr::memmem::find(&line, text.as_bytes()).is_some();
        let is_frame = !printed.figures.is_empty() && has(" bytes stack frame");
        let is_info = TOOL.captures(&line).map(|found| found.get(1).is_some());
        if is_frame || is_info.is_some() {
            printed.report.extend(&line);
        }
        if is_frame || is_info == Some(true) {
            printed.figures.append(&mut line);
        } else {
            if printed.first_error.is_none() && (has("error") || has("fatal")) {
                let text = String::from_utf8_lossy(&line);
                printed.first_error = Some(text.trim().chars().take(LONGEST_ERROR).collect());
            }
            // The compile goes on though nobody reads this.
            let _ = to.write_all(&line).await;
            line.clear();
        }
        if !from.buffer().contains(&b'\n') {
            let _ = to.flush().await;
        }
    }
    printed
}

/// Prints while no other launcher of this build does, so that a saved log is not tangled.
fn print_in_turn(run_dir: &Path, output: &[u8], errors: &[u8]) -> io::Result<()> {
    let turn = File::create(run_dir.join("output.lock"))?;
    // Without locks, tangled output is still detected.
    let _ = turn.lock();
    io::stdout().write_all(output)?;
    io::stdout().flush()?;
    io::stderr().write_all(errors)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_with_figures_are_held_back() {
        let figures = "ptxas info    : Function properties for k\n    \
                       0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n\
                       nvlink info    : used 8 registers\n";
        let output = format!("a.cu(1): warning\n{figures}ptxas error   : too much\nno line end");
        let mut passed = Vec::new();
        let printed =
            process::block_on(async { Ok(sift(output.as_bytes(), &mut passed).await) }).unwrap();
        assert_eq!(printed.figures, figures.as_bytes());
        assert_eq!(
            printed.report,
            format!("{figures}ptxas error   : too much\n").as_bytes()
        );
        assert_eq!(printed.first_error.unwrap(), "ptxas error   : too much");
        assert_eq!(
            passed,
            b"a.cu(1): warning\nptxas error   : too much\nno line end"
        );
    }
}
