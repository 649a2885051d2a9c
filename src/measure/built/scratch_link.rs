//! A device link that the build did not make, in a scratch folder, with the toolkit's nvlink.

use std::collections::{HashMap, HashSet};
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::spill_cache::Memory;
use crate::measure::binary::{Cubin, Reader};
use crate::measure::join::Located;
use crate::measure::run::process::Signals;

const TIME_LIMIT: Duration = Duration::from_secs(600);
/// Where toolkits keep the device runtime, from their `bin`.
const LIBRARY_FOLDERS: [&str; 3] = ["../lib", "../lib64", "../lib/x86_64-linux-gnu"];

#[derive(Default)]
pub struct Linker {
    program: Option<PathBuf>,
}

impl Linker {
    /// That of the compiler that the build ran or was given, else the one that the project's last
    /// build had, else the one that a build would find.
    pub fn find(compilers: &[PathBuf], memory: &Memory, project: &str) -> Self {
        let beside = |compiler: PathBuf| {
            let folder = compiler.canonicalize().ok()?.parent()?.to_owned();
            which::which_in("nvlink", Some(&folder), &folder).ok()
        };
        let own = compilers.iter().cloned().find_map(beside);
        let usual = || {
            let home = std::env::var_os("CUDA_HOME").map(|home| Path::new(&home).join("bin/nvcc"));
            which::which("nvcc")
                .ok()
                .into_iter()
                .chain(home)
                .find_map(beside)
                .or_else(|| which::which("nvlink").ok())
        };
        Self {
            program: memory.linker(project, own).or_else(usual),
        }
    }

    pub fn link(&self, arch: &str, cubins: &[Located]) -> Result<Cubin> {
        let program = self
            .program
            .as_ref()
            .context("nvlink was not found; put the build's toolkit on PATH, or set CUDA_HOME")?;
        // Dropped after the folder, so that a signal leaves nothing behind.
        let signals = Signals::catch();
        let scratch = tempfile::Builder::new()
            .prefix("regguard-link-")
            .tempdir()?;
        let mut command = Command::new(program);
        command.current_dir(&scratch).args([
            &format!("-arch={arch}"),
            "-m64",
            "-o",
            "linked.cubin",
        ]);
        command.args(extract(cubins, scratch.path())?);
        let folders =
            LIBRARY_FOLDERS.map(|folder| program.with_file_name(folder).join("libcudadevrt.a"));
        command.args(folders.iter().find(|runtime| runtime.is_file()));
        let ended = signals
            .capture(command, TIME_LIMIT)?
            .context("nvlink did not finish")?;
        if !ended.status.success() {
            let complaint = ended
                .output
                .lines()
                .find(|line| line.contains("error") || line.contains("fatal"));
            let words = complaint.unwrap_or("nvlink failed").split_whitespace();
            bail!(
                "{} says \"{}\"",
                program.display(),
                Vec::from_iter(words.take_while(|word| *word != "in").take(12)).join(" ")
            );
        }
        Cubin::parse(
            &fs_err::read(scratch.path().join("linked.cubin"))?,
            false,
            false,
        )
    }
}

/// Writes each cubin to a file of its own, and returns their names.
fn extract(cubins: &[Located], folder: &Path) -> Result<Vec<String>> {
    let mut by_file: HashMap<&Path, HashSet<u128>> = HashMap::new();
    for (hash, file) in cubins {
        let path = file
            .path
            .as_deref()
            .context("a stream cannot be read twice")?;
        by_file.entry(path).or_default().insert(*hash);
    }
    let name = |hash: u128| format!("{hash:032x}.cubin");
    for (path, wanted) in by_file {
        let contents =
            Reader::for_linking().read(fs_err::File::open(path)?, &mut Cursor::new(Vec::new()))?;
        let mut found = contents
            .cubins
            .iter()
            .filter(|cubin| wanted.contains(&cubin.hash));
        found.try_for_each(|cubin: &Arc<Cubin>| {
            fs_err::write(folder.join(name(cubin.hash)), &cubin.bytes)
        })?;
    }
    Ok(cubins.iter().map(|(hash, _)| name(*hash)).collect())
}
