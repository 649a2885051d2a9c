//! Binaries on disk: those given as inputs, and those that a build wrote.

mod find;
mod gcc;
mod host_code;
mod joining;
mod launches;
mod links;
mod problems;
mod scratch_link;
mod sources;
mod spill_cache;
mod unreported;

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

use super::join::Binary;
use crate::gpu::file_type::FileType;
use crate::model::{Code, Diagnostic, Toolchain};
use crate::read::binary::{self, Container, Contents, Reader};
use crate::read::log::Log;
pub use find::{is_in_probe_folder, is_written, listed_names, sources as sources_below};
pub use joining::Joining;
pub use problems::ptx_only;
pub use sources::current_objects_with;

/// A wheel's member that is larger is unpacked to a temporary file.
const SCRATCH_IN_MEMORY: usize = 4 << 20;
const MAX_UNREADABLE: usize = 10;

/// What came of reading a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    /// With its place among the files.
    Code(usize),
    NoCode,
    Unreadable,
}

/// What was found where a compile was to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    MachineCode {
        archs: usize,
    },
    /// It was written, with no machine code that could be read.
    Other,
    /// An earlier build wrote it, with kernels or without.
    Old {
        has_kernels: bool,
    },
    Absent,
}

/// The binaries of one measurement.
pub struct Binaries {
    reader: Reader,
    scratch: SpooledTempFile,
    /// When the build started, if one ran.
    built_since: Option<SystemTime>,
    /// The compilers that it ran.
    toolchain: Toolchain,
    files: Vec<Binary>,
    /// Each file that was tried, by its real path.
    tried: HashMap<PathBuf, Outcome>,
    /// The places of the files that a compile failed to replace.
    superseded: HashSet<usize>,
    /// The files with host code alone, and the objects that the build left as they were.
    host_only: Vec<PathBuf>,
    older_objects: Vec<PathBuf>,
    /// What the build wrote below the working directory has been added.
    has_searched: bool,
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

            superseded: HashSet::new(),
            host_only: Vec::new(),
            older_objects: Vec::new(),
            has_searched: false,
            diagnostics: Vec::new(),
        }
    }
}

impl Binaries {
    /// The binaries of a build that has ended. Even a failed build's are remembered, since the next build will not
    /// compile them again.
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

    /// Whether a file is of a format in which GPU code would be found.
    pub fn is_readable(path: &Path) -> bool {
        head(path).is_ok_and(|head| binary::is_binary(&head))
    }

    pub fn has_machine_code(&self) -> bool {
        self.files
            .iter()
            .any(|file| !file.contents.cubins.is_empty())
    }

    pub fn files_mut(&mut self) -> &mut [Binary] {
        &mut self.files
    }

    /// The sources that the files name. `None` if there is machine code of no named source.
    pub fn sources(&self) -> Option<HashSet<&str>> {
        let named: HashSet<&str> = self
            .files
            .iter()
            .flat_map(|file| &file.contents.sources)
            .map(String::as_str)
            .collect();
        let is_nameless = |file: &Binary| {
            !file.contents.cubins.is_empty()
                && file.contents.sources.is_empty()
                && file.contents.modules.is_empty()
        };
        (!self.files.iter().any(is_nameless)).then_some(named)
    }

    /// Adds a binary, or a folder with all that is below it. Returns whether that may hold GPU code.
    pub fn add_input(&mut self, path: &Path, root: Option<&Path>) -> Result<bool> {
        if !path.is_dir() {
            return Ok(self.add_file(path, true) != Outcome::NoCode);
        }
        // A folder elsewhere may be of another checkout, unless this run's build made it.
        let is_inside =
            |root: PathBuf| path.canonicalize().is_ok_and(|real| real.starts_with(root));
        let is_own = self.built_since.is_some()
            || root
                .and_then(|root| root.canonicalize().ok())
                .is_some_and(is_inside);
        let mut has_code = false;
        for file in find::in_folder(path)? {
            let outcome = self.add_found(&file, true);
            has_code |= outcome != Outcome::NoCode;
            if let Outcome::Code(place) = outcome {
                self.files[place].in_build_folder = is_own;
            }
        }
        Ok(has_code)
    }

    /// As [`Self::add_input`], for a binary that cannot be read again, such as a pipe's.
    pub fn add_stream(&mut self, mut stream: impl Read, label: &str) -> Result<bool> {
        let mut copy = SpooledTempFile::new(SCRATCH_IN_MEMORY);
        std::io::copy(&mut stream, &mut copy).with_context(|| format!("cannot read {label}"))?;
        let outcome = match self.reader.read(copy, &mut self.scratch) {
            Ok(contents) => self.keep(label.to_owned(), contents, true, None),
            Err(error) => self.unreadable(label, &error, true),
        };
        Ok(outcome != Outcome::NoCode)
    }

    /// Adds the file that a compile was to write, wherever that is.
    pub fn add_output(&mut self, path: &Path) -> Output {
        let Some(metadata) = path.metadata().ok().filter(Metadata::is_file) else {
            return Output::Absent;
        };
        let is_fresh = self
            .built_since
            .is_some_and(|since| is_written(&metadata, since));
        let here = std::env::current_dir().unwrap_or_default();
        let place = match self.add_found(path.strip_prefix(here).unwrap_or(path), false) {
            Outcome::Code(place) => Some(place),
            _ => None,
        };
        let mut cubins = place
            .iter()
            .flat_map(|place| &self.files[*place].contents.cubins)
            .peekable();
        match cubins.peek() {
            _ if !is_fresh => {
                let has_kernels = cubins.any(|cubin| !cubin.kernels.is_empty());
                self.superseded.extend(place);
                Output::Old { has_kernels }
            }
            Some(_) => Output::MachineCode {
                archs: cubins
                    .map(|cubin| &cubin.arch)
                    .collect::<HashSet<_>>()
                    .len(),
            },
            None => Output::Other,
        }
    }

    /// The kernels of an output that no input covers.
    pub fn unnamed_kernels(&self, path: &Path) -> impl Iterator<Item = &str> {
        let file = self
            .place_of(path)
            .map(|place| &self.files[place])
            .filter(|file| !file.named);
        let cubins = file.into_iter().flat_map(|file| &file.contents.cubins);
        cubins
            .flat_map(|cubin| &cubin.kernels)
            .filter_map(|kernel| kernel.symbol.as_deref())
    }

    fn place_of(&self, path: &Path) -> Option<usize> {
        match self.tried.get(&path.canonicalize().ok()?)? {
            Outcome::Code(place) => Some(*place),
            _ => None,
        }
    }

    /// Says whether all the code in an output is the project's, with or without a report of it.
    pub fn set_compiled(&mut self, path: &Path, compiled: bool) {
        if let Some(place) = self.place_of(path) {
            self.files[place].compiled = compiled;
        }
    }

    /// Says which source an output was compiled from, unless others were linked into it too.
    pub fn set_source(&mut self, path: &Path, source: &Path, is_linked: bool) {
        if let Some(place) = self.place_of(path)
            && (!is_linked || self.files[place].source_name().is_some())
        {
            let real = source.canonicalize().ok();
            self.files[place].source_path = real.and_then(|real| Some(real.to_str()?.into()));
        }
    }

    /// Whether the build wrote any binary, with GPU code or without.
    pub fn has_fresh_files(&self) -> bool {
        let is_fresh = |path: &PathBuf| {
            path.metadata()
                .ok()
                .zip(self.built_since)
                .is_some_and(|(metadata, since)| is_written(&metadata, since))
        };
        self.tried.keys().any(is_fresh)
    }

    /// Adds what the build wrote below the working directory, if one ran.
    pub fn add_written(&mut self, log: &Log) {
        let Some(since) = self.built_since.filter(|_| !self.has_searched) else {
            return;
        };
        self.has_searched = true;
        let find::Written {
            files,
            environments,
            older_objects,
        } = find::written(Path::new("."), since);
        self.older_objects = older_objects;
        for file in files {
            self.add_found(&file, false);
        }
        // A Python environment can hold gigabytes of other people's fresh kernels. It is only
        // searched, smallest file first, while the log has kernels that were found nowhere else.
        if environments.is_empty() {
            return;
        }
        let mut wanted: HashSet<&str> = log.symbols().collect();
        let (installed_from, mut searched) = (self.files.len(), 0);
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
                None => break,
            };
        }
        for file in &mut self.files[installed_from..] {
            file.contents = Contents {
                kind: file.contents.kind,
                cubins: std::mem::take(&mut file.contents.cubins),
                ..Contents::default()
            };
        }
    }

    /// Adds a file that was not named by itself, if it is a binary.
    fn add_found(&mut self, path: &Path, named: bool) -> Outcome {
        let is_binary = match head(path) {
            // Other zips are not output of the build.
            Ok(head) if binary::is_zip(&head) => FileType::of(path) == Some(FileType::Wheel),
            Ok(head) if binary::is_binary(&head) => true,
            Ok(head) => named && binary::is_damaged(&path.to_string_lossy(), &head),
            Err(_) => named,
        };
        if is_binary {
            self.add_file(path, named)
        } else {
            Outcome::NoCode
        }
    }

    fn add_file(&mut self, path: &Path, named: bool) -> Outcome {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Some(outcome) = self.tried.get(&real) {
            return *outcome;
        }
        self.tried.insert(real.clone(), Outcome::NoCode);
        let label = path.strip_prefix(".").unwrap_or(path).display().to_string();
        let outcome = match self.read(path) {
            Ok((mut contents, metadata)) => {
                let members = std::mem::take(&mut contents.thin_members);
                let own = self.keep(label, contents, named, Some((path, &metadata)));
                let members = members
                    .iter()
                    .filter(|_| named)
                    .map(|member| self.add_found(&path.with_file_name("").join(member), named));
                members.fold(
                    own,
                    |all, next| if all == Outcome::NoCode { next } else { all },
                )
            }
            Err(error) => self.unreadable(&label, &error, named),
        };
        self.tried.insert(real, outcome);
        outcome
    }

    fn read(&mut self, path: &Path) -> Result<(Contents, Metadata)> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Ok((self.reader.read(file, &mut self.scratch)?, metadata))
    }

    fn keep(
        &mut self,
        label: String,
        contents: Contents,
        named: bool,
        file: Option<(&Path, &Metadata)>,
    ) -> Outcome {
        if !contents.has_gpu_code() {
            let is_host = contents.kind.has_host_code();
            self.host_only
                .extend(file.filter(|_| is_host).map(|(path, _)| path.to_owned()));
            return Outcome::NoCode;
        }
        let (path, metadata) = file.unzip();
        self.files.push(Binary {
            label,
            path: path.map(Path::to_owned),
            // Not every compile is seen, and an object is rarely anyone else's.
            compiled: contents.kind == Container::Object,
            claimed: false,
            source_path: None,
            contents,
            named,
            in_build_folder: false,
            fresh: metadata
                .zip(self.built_since)
                .is_some_and(|(metadata, since)| is_written(metadata, since)),
            modified: metadata
                .and_then(|metadata| metadata.modified().ok())
                .unwrap_or(SystemTime::UNIX_EPOCH),
            sources: Vec::new(),
            launches: HashMap::new(),
        });
        Outcome::Code(self.files.len() - 1)
    }

    fn unreadable(&mut self, label: &str, error: &anyhow::Error, named: bool) -> Outcome {
        let found = problems::unreadable(label, error, named);
        let earlier = self
            .diagnostics
            .iter()
            .filter(|d| d.is(Code::UnreadableBinary) && d.level == found.level);
        if earlier.count() < MAX_UNREADABLE {
            self.diagnostics.push(found);
        }
        Outcome::Unreadable
    }
}

fn head(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(binary::HEAD_LEN as usize);
    File::open(path)?
        .take(binary::HEAD_LEN)
        .read_to_end(&mut head)?;
    Ok(head)
}
