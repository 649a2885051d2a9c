//! Runs nvcc's two stages apart: its front end, which writes PTX, and ptxas.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::process::{Signals, TICK};
use super::{Environment, Toolkit, spool};
use crate::compilers::{self, Family};
use crate::read::log::{Log, LogReader};

/// Options that choose what nvcc writes.
const OUTPUT_FLAGS: &str = "-c --compile -dc --device-c -dw --device-w -cubin --cubin -ptx --ptx \
    -fatbin --fatbin -link --link -lib --lib -run --run -dlink --device-link -shared --shared \
    -MD -MMD -MP --generate-dependencies-with-compile --generate-nonsystem-dependencies-with-compile \
    -keep --keep -save-temps --save-temps";
/// Options that say where, each with a value.
const OUTPUT_OPTIONS: &str = "-o --output-file -odir --output-directory -keep-dir --keep-dir \
    -MF --dependency-output -MT --dependency-target-name -time --time";
const LINKER_INPUTS: [&str; 5] = [".o", ".obj", ".a", ".so", ".lib"];

/// What a tool printed when it failed.
pub type Refusal = String;

/// An nvcc command, without its choice of toolkit and of outputs.
pub struct Recipe {
    args: Vec<OsString>,
}

/// One toolkit's PTX, kept in a scratch folder.
pub struct Compiled {
    scratch: TempDir,
    /// The arguments of each run of ptxas.
    assemblies: Vec<Vec<String>>,
    /// What the toolkit's own ptxas reported.
    pub log: Log,
}

impl Recipe {
    pub fn new(command: &[OsString]) -> Result<Self> {
        let mut words = command
            .iter()
            .skip_while(|word| compilers::is_launcher(word));
        let program = words.next().context("no command after `--`")?;
        ensure!(
            Family::of_program(program) == Some(Family::Nvcc),
            "blame needs the nvcc command that compiles the kernel, not `{}`, as in: \
             -- nvcc -arch=sm_80 -c kernel.cu. `make -n` or compile_commands.json shows it",
            program.display()
        );
        let among = |list: &str, word: &str| list.split_whitespace().any(|known| known == word);
        let mut args = Vec::new();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            let option = text.split('=').next().unwrap_or_default();
            if text.starts_with("-X") && option == text {
                args.extend([word].into_iter().chain(words.next()).cloned());
            } else if text == "-dc" || text == "--device-c" {
                args.push("-rdc=true".into());
            } else if among(OUTPUT_OPTIONS, &text) {
                words.next();
            } else if !among(OUTPUT_FLAGS, &text)
                && !among(OUTPUT_OPTIONS, option)
                && !LINKER_INPUTS
                    .iter()
                    .any(|ending| !text.starts_with('-') && text.ends_with(ending))
            {
                args.push(word.clone());
            }
        }
        Ok(Self { args })
    }

    /// Compiles with this toolkit, writing nothing outside a scratch folder.
    pub fn compile(
        &self,
        toolkit: &Toolkit,
        signals: &Signals,
    ) -> Result<Result<Compiled, Refusal>> {
        let scratch = spool::create()?;
        let mut environment = Environment::inherited();
        toolkit.select(&mut environment)?;
        let nvcc = || {
            let mut nvcc = environment.command(toolkit.program("nvcc"));
            nvcc.args(&self.args)
                .args(["-Xptxas", "-v", "-c", "--keep", "--keep-dir"]);
            nvcc.arg(scratch.path()).arg("-odir").arg(scratch.path());
            nvcc
        };
        let mut log = match capture(&mut nvcc(), signals)? {
            Ok(output) => read(&output),
            Err(refusal) => return Ok(Err(refusal)),
        };
        log.saw_command(self.args.iter().map(|arg| arg.to_string_lossy()));
        let plan = capture(nvcc().arg("--dryrun"), signals)?.map_err(anyhow::Error::msg)?;
        let assemblies = assemblies(&plan)?;
        Ok(Ok(Compiled {
            scratch,
            assemblies,
            log,
        }))
    }
}

impl Compiled {
    /// What another toolkit's ptxas makes of this PTX.
    pub fn assemble(&self, toolkit: &Toolkit, signals: &Signals) -> Result<Result<Log, Refusal>> {
        let mut log = Log::default();
        for args in &self.assemblies {
            match capture(Command::new(toolkit.program("ptxas")).args(args), signals)? {
                Ok(output) => log.absorb(read(&output)),
                Err(refusal) => {
                    let scratch = format!(
                        "{}{}",
                        self.scratch.path().display(),
                        std::path::MAIN_SEPARATOR
                    );
                    return Ok(Err(refusal.replace(&scratch, "")));
                }
            }
        }
        Ok(Ok(log))
    }
}

/// The runs of ptxas in what `nvcc --dryrun` prints.
fn assemblies(plan: &str) -> Result<Vec<Vec<String>>> {
    let lines = plan
        .lines()
        .filter_map(|line| line.strip_prefix("#$ ptxas "));
    let all: Vec<Vec<String>> = lines.filter_map(shlex::split).collect();
    if BTreeSet::from_iter(&all).len() < all.len() {
        bail!("two of the command's files have the same name; run blame on one at a time");
    }
    Ok(all)
}

fn read(output: &str) -> Log {
    let mut reader = LogReader::new("the compiler's output");
    reader.push(output.as_bytes());
    reader.finish()
}

fn capture(command: &mut Command, signals: &Signals) -> Result<Result<String, Refusal>> {
    let mut file = tempfile::tempfile()?;
    command
        .stdin(Stdio::null())
        .stdout(file.try_clone()?)
        .stderr(file.try_clone()?);
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let status = signals.wait(&mut child, || TICK)?;
    ensure!(signals.caught().is_none(), "interrupted");
    let mut output = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut output)?;
    let output = String::from_utf8_lossy(&output).into_owned();
    Ok(if status.success() {
        Ok(output)
    } else {
        Err(output)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipe_keeps_all_but_the_outputs() {
        let line =
            "ccache /x/nvcc -O3 -Xptxas -c -MD -MF a.d -dc a.cu b.o -o a.o --keep-dir=k -DX=a.o";
        let command: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        let args = Recipe::new(&command).unwrap().args;
        assert_eq!(
            args,
            ["-O3", "-Xptxas", "-c", "-rdc=true", "a.cu", "-DX=a.o"]
        );
    }
}
