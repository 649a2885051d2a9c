//! Binaries on disk: those given as inputs, and those that a build wrote.

mod find;
mod spill_cache;

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

use super::binary::{self, Contents, Reader};
use super::join::{self, Binary, Past};
use super::log::Log;
use crate::model::{Code, Diagnostic, Measurement, Toolchain};
use crate::target::file_type::FileType;
use spill_cache::Memory;

/// A wheel's member that is larger is unpacked to a temporary file.
const SCRATCH_IN_MEMORY: usize = 4 << 20;
const MAX_UNREADABLE: usize = 10;

/// The binaries of one measurement.
pub struct Binaries {
    reader: Reader,
    scratch: SpooledTempFile,
    /// When the build started, if one ran.
    built_since: Option<SystemTime>,
    /// The compilers that it ran.
    toolchain: Toolchain,
    files: Vec<Binary>,
    /// Whether each file that was tried, by its real path, has machine code or is unreadable.
    tried: HashMap<PathBuf, bool>,
    diagnostics: Vec<Diagnostic>,
}

impl Default for Binaries {
    fn default() -> Self {
        Self {
            reader: Reader::default(),
            scratch: SpooledTempFile::new(SCRATCH_IN_MEMORY),
            built_since: None,
            toolchain: Toolchain::default(),
            files: Vec::new(),
            tried: HashMap::new(),
            diagnostics: Vec::new(),
        }
    }
}

impl Binaries {
    /// Those of a build that has ended. Even a failed one's are remembered, since the next
    /// will not compile them again.
    pub fn after_build(started: SystemTime, toolchain: Toolchain) -> Self {
        Self {
            built_since: Some(started),
            toolchain,
            ..Self::default()
        }
    }

    /// Whether an input is for [`Self::add_input`]. A damaged binary may only show by its name.
    pub fn accepts(path: &Path) -> bool {
        let is_named_so = FileType::of(path).is_some_and(FileType::is_binary);
        let is_binary = |head: Vec<u8>| is_named_so || binary::is_binary(&head);
        path.is_dir() || (path.is_file() && head(path).is_ok_and(is_binary))
    }

    /// Adds a binary, or a folder with all that is below it.
    pub fn add_input(&mut self, path: &Path) -> Result<()> {
        let mut has_code = false;
        if path.is_dir() {
            for file in find::in_folder(path)? {
                has_code |= self.add_found(&file, true);
            }
        } else {
            has_code = self.add_file(path, true);
        }
        if !has_code {
            self.diagnostics.push(no_machine_code(path));
        }
        Ok(())
    }

    /// Adds a binary that cannot be read again, such as a pipe's.
    pub fn add_stream(&mut self, mut stream: impl Read, label: &str) -> Result<()> {
        let mut copy = SpooledTempFile::new(SCRATCH_IN_MEMORY);
        std::io::copy(&mut stream, &mut copy).with_context(|| format!("cannot read {label}"))?;
        match self.reader.read(copy, &mut self.scratch) {
            Ok(contents) if contents.cubins.is_empty() => {
                self.diagnostics.push(no_machine_code(Path::new(label)));
            }
            Ok(contents) => self.files.push(Binary {
                label: label.to_owned(),
                contents,
                named: true,
                fresh: false,
                modified: SystemTime::UNIX_EPOCH,
            }),
            Err(error) => self.unreadable(label, &error, true),
        }
        Ok(())
    }

    /// Joins all to the log, along with what the build wrote below the working directory.
    pub fn join(mut self, mut log: Log, arch: Option<&str>) -> Measurement {
        let ran_build = self.built_since.is_some();
        if let Some(since) = self.built_since {
            self.add_written(since, &log);
        }
        if log.is_tangled() {
            log.settle(&join::witness(&self.files, ran_build));
        }
        let memory = Memory::open();
        let project = std::env::current_dir().unwrap_or_default();
        let past = Past {
            project: &project.to_string_lossy(),
            recall: &|hash| memory.recall(hash),
        };
        let unlinked = log.unlinked();
        let mut logged = log.into_measurement(arch);
        logged.toolchain.extend(self.toolchain.compilers().cloned());
        let (mut measurement, memos) = join::join(logged, unlinked, &self.files, ran_build, &past);
        measurement.diagnostics.extend(self.diagnostics);
        if let Err(error) = memory.remember(&memos) {
            measurement.diagnostics.push(not_remembered(&error));
        }
        measurement
    }

    fn add_written(&mut self, since: SystemTime, log: &Log) {
        let (files, environments) = find::written(Path::new("."), since);
        for file in files {
            self.add_found(&file, false);
        }
        // A Python environment can hold gigabytes of other people's fresh kernels. It is only
        // searched, smallest file first, while the log has kernels that were found nowhere else.
        if environments.is_empty() {
            return;
        }
        let mut wanted: HashSet<&str> = log.symbols().collect();
        let mut searched = 0;
        let mut files = environments
            .iter()
            .flat_map(|at| find::installed(at, since));
        loop {
            let cubins = self.files[searched..]
                .iter()
                .flat_map(|f| &f.contents.cubins);
            for kernel in cubins.flat_map(|cubin| &cubin.kernels) {
                wanted.remove(kernel.symbol.as_deref().unwrap_or_default());
            }
            searched = self.files.len();
            match (!wanted.is_empty()).then(|| files.next()).flatten() {
                Some(file) => self.add_found(&file, false),
                None => return,
            };
        }
    }

    /// Adds a file of a folder if it is a binary. Returns as [`Self::add_file`] does.
    fn add_found(&mut self, path: &Path, named: bool) -> bool {
        let is_binary = match head(path) {
            // Other zips are not output of the build.
            Ok(head) if binary::is_zip(&head) => FileType::of(path) == Some(FileType::Wheel),
            Ok(head) if binary::is_binary(&head) => true,
            Ok(head) => named && binary::is_damaged(&path.to_string_lossy(), &head),
            Err(_) => named,
        };
        is_binary && self.add_file(path, named)
    }

    /// Returns whether the file has machine code for a GPU, or may have but is unreadable.
    fn add_file(&mut self, path: &Path, named: bool) -> bool {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Some(has_code) = self.tried.get(&real) {
            return *has_code;
        }
        self.tried.insert(real.clone(), false);
        let label = path.strip_prefix(".").unwrap_or(path).display().to_string();
        let has_code = match self.read(path) {
            Ok((contents, metadata)) => {
                let mut has_code = !contents.cubins.is_empty();
                for member in contents.thin_members.iter().filter(|_| named) {
                    has_code |= self.add_found(&path.with_file_name("").join(member), named);
                }
                self.keep(label, contents, named, &metadata);
                has_code
            }
            Err(error) => {
                self.unreadable(&label, &error, named);
                true
            }
        };
        self.tried.insert(real, has_code);
        has_code
    }

    fn read(&mut self, path: &Path) -> Result<(Contents, Metadata)> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Ok((self.reader.read(file, &mut self.scratch)?, metadata))
    }

    fn keep(&mut self, label: String, contents: Contents, named: bool, metadata: &Metadata) {
        if contents.cubins.is_empty() {
            return;
        }
        self.files.push(Binary {
            label,
            contents,
            named,
            fresh: (self.built_since).is_some_and(|since| find::is_written(metadata, since)),
            modified: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
        });
    }

    /// An input must be read. A file that a build happened to write only adds to the log.
    fn unreadable(&mut self, label: &str, error: &anyhow::Error, named: bool) {
        let says = |advice: &str| format!("Cannot read {label}: {error:#}. {advice}");
        let diagnostic = match named {
            true => Code::UnreadableBinary.says(says(
                "Build or copy it again. If it is whole, it may be from a newer CUDA toolkit: \
                 update regguard, or measure the build's log instead.",
            )),
            false => Code::UnreadableBinary.says_mildly(says("Launch bounds in it were not seen.")),
        };
        let earlier = self
            .diagnostics
            .iter()
            .filter(|d| d.is(Code::UnreadableBinary));
        if earlier.count() < MAX_UNREADABLE {
            self.diagnostics.push(diagnostic);
        }
    }
}

fn head(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(binary::HEAD_LEN as usize);
    File::open(path)?
        .take(binary::HEAD_LEN)
        .read_to_end(&mut head)?;
    Ok(head)
}

fn no_machine_code(path: &Path) -> Diagnostic {
    let message = format!(
        "{} holds no machine code for a GPU. Host code, PTX alone (code=compute_NN) and -dlto \
         objects have no register counts: compile for code=sm_NN, or give the linked file.",
        path.display()
    );
    Code::HostOnly.says(message)
}

fn not_remembered(error: &anyhow::Error) -> Diagnostic {
    let message = format!(
        "Spill figures were not remembered, so a later incremental build cannot show them: \
         {error:#}. Set REGGUARD_CACHE_DIR to a folder that can be written."
    );
    Code::CacheNotWritten.says(message)
}
