//! Stands before a compiler, as ccache does.
//!
//! Inside a gated build it adds the verbose flags and passes the figures to regguard through a file, so that they
//! cannot be mixed with another compile's or discarded. Outside one it just runs the compiler.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::bytes::Regex;
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter,
};

use super::compile::Fault;
use super::spool::{self, Record};
use super::{Compile, cannot_run, shims};
use crate::util::environment::{Environment, LAUNCHED, RUN};
use crate::util::process::{self, Signals, TICK};

/// A longer line is passed on in pieces.
const LONGEST_LINE: u64 = 16 << 20;

/// Runs the compiler and ends as it ends.
///
/// A shim may itself be run by ccache, which replays only what it saw printed. So for a shim
/// the figures stay in the output, in one piece.
pub fn launch(command: &[OsString], for_shim: bool) -> Result<Infallible> {
    let (program, args) = command.split_first().context("no compiler to launch")?;
    let mut environment = Environment::inherited();
    shims::remove_from_path(&mut environment)?;
    let run_dir = environment.get(RUN).map(PathBuf::from);
    let gated = run_dir.filter(|dir| dir.is_dir() && environment.get(LAUNCHED).is_none());
    let mut compiler = environment.command(program);
    compiler.args(args);
    let Some((run_dir, compile)) = gated.and_then(|run_dir| {
        Some((
            run_dir,
            Compile::of(command, &environment, &std::env::current_dir().ok()?)?,
        ))
    }) else {
        return Err(cannot_run(program, &replace_this_process(&mut compiler)));
    };
    compiler
        .args(compile.family.verbose_flags())
        .env(LAUNCHED, "1");
    let (status, [mut figures, more]) =
        process::block_on(run(compiler)).map_err(|error| cannot_run(program, &error))?;
    if for_shim {
        print_in_turn(&run_dir, &std::mem::take(&mut figures), &more)?;
    } else {
        figures.extend(more);
    }
    let fault = (!status.success()).then_some(Fault::Failed);
    let compile = Compile { fault, ..compile };
    let record = Record {
        compile: Some(compile).filter(|compile| serde_json::to_value(compile).is_ok()),
        figures: String::from_utf8_lossy(&figures).into_owned(),
    };
    spool::leave(&run_dir, &record).context("cannot record the compile")?;
    process::exit_like(status)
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

/// How the compiler ended, and the figures that it printed on standard output and error.
async fn run(mut compiler: Command) -> io::Result<(ExitStatus, [Vec<u8>; 2])> {
    let signals = Signals::catch();
    compiler.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = process::spawn(compiler)?;
    let (output, errors) = child
        .stdout
        .take()
        .zip(child.stderr.take())
        .expect("both are piped");
    // The signals are let go as soon as it ends, since a daemon may keep the pipes open.
    let ended = async move { signals.wait(&mut child, || TICK).await };
    let (status, output, errors) = tokio::join!(
        ended,
        sift(output, tokio::io::stdout()),
        sift(errors, tokio::io::stderr())
    );
    Ok((status?, [output, errors]))
}

/// Passes a stream on, except for the lines with figures, which it returns.
async fn sift(from: impl AsyncRead + Unpin, to: impl AsyncWrite + Unpin) -> Vec<u8> {
    static INFO: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\s*(ptxas|nvlink)[\s:]*(info\s*:|\.\s)").expect("the pattern is valid")
    });
    let (mut from, mut to) = (BufReader::new(from), BufWriter::new(to));
    let (mut figures, mut line) = (Vec::new(), Vec::new());
    while matches!(
        (&mut from)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
            .await,
        Ok(1..)
    ) {
        let is_frame = || memchr::memmem::find(&line, b" bytes stack frame").is_some();
        if INFO.is_match(&line) || !figures.is_empty() && is_frame() {
            figures.append(&mut line);
        } else {
            // The compile goes on though nobody reads this.
            let _ = to.write_all(&line).await;
            line.clear();
        }
        if !from.buffer().contains(&b'\n') {
            let _ = to.flush().await;
        }
    }
    figures
}

/// Prints while no other shim of this build does.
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
        assert_eq!(
            process::block_on(async { Ok(sift(output.as_bytes(), &mut passed).await) }).unwrap(),
            figures.as_bytes()
        );
        assert_eq!(
            passed,
            b"a.cu(1): warning\nptxas error   : too much\nno line end"
        );
    }
}
