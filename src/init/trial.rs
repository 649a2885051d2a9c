//! Asks make what a proposed command would compile. Even a dry run executes some lines, so it runs in a scratch copy.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use super::settings::pattern;
use crate::build::confine::Confinement;
use crate::build::tools::dry_run;
use crate::util::environment::Environment;
use crate::util::files;
use crate::util::process::Signals;

const LIMIT: Duration = Duration::from_secs(60);
const GPU_COMPILER: &str = r"(?:^|[/ ])(?:nvcc|nvcc_wrapper|hipcc|(?:nv|pg)fortran|pgf9\d|xlcuf) ";
const OFFLOAD_FLAG: &str = r" (?:-fopen(?:acc|mp)|-[fq-]offload|--cuda-gpu-arch|-(?:acc|mp|gpu|ta|[Mq]?cuda)\b|-x ?(?:cuda|hip))";
const NO_COMPILE: &str = r"^(?:echo|printf) | (?:-MM?|-E|--generate-dependencies) ";
/// Makefiles leave their GPU code out where they find no nvcc, and the workflow will have one.
const NVCC: &str = "#!/bin/sh\necho 'Cuda compilation tools, release 12.9, V12.9.86'\n";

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
        Ok(scratch)
    }

    /// Whether these shell lines, the last of which is make, would compile one of the sources for a GPU.
    pub fn reaches(&self, lines: &[String], sources: &[&PathBuf]) -> Result<bool> {
        if self.scratch.get().is_none() {
            let _ = self.scratch.set(self.copy()?);
        }
        let top = files::real(self.scratch.get().expect("it was just set").path());
        let (tree, toolkit) = (top.join("tree"), top.join("cuda"));
        let mut environment = Environment::inherited();
        environment.prepend_path(toolkit.join("bin"))?;
        let mut shell = environment.command("sh");
        shell.arg("-c").arg(lines.join(" && ") + " -n -k -w -j1");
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

        let [compiler, offload, other] = [GPU_COMPILER, OFFLOAD_FLAG, NO_COMPILE].map(pattern);
        Ok(dry_run(&printed.unwrap_or_default(), &tree)
            .iter()
            .any(|(words, dir)| {
                let line = words.join(" ".as_ref()).to_string_lossy().into_owned() + " ";
                let names_source = || {
                    words.iter().any(|word| {
                        // The shell would expand a glob.
                        let path = files::real(&dir.join(word)).to_string_lossy().into_owned();
                        let glob = globset::GlobBuilder::new(&path)
                            .literal_separator(true)
                            .build();
                        let glob = glob.ok().map(|glob| glob.compile_matcher());
                        let mut paths = sources.iter().map(|source| tree.join(source));
                        paths.any(|own| {
                            own == Path::new(&path)
                                || glob.as_ref().is_some_and(|glob| glob.is_match(own))
                        })
                    })
                };
                (compiler.is_match(&line) || offload.is_match(&line))
                    && !other.is_match(&line)
                    && names_source()
            }))
    }
}
