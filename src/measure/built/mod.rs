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
mod unseen;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

use super::join::Binary;
use crate::build::{HostOutput, Step};
use crate::gpu::file_type::FileType;
use crate::model::{Code, Diagnostic, Unit};
use crate::read::binary::{self, Container, Contents, Reader};
use crate::util::files::{is_written, real};
pub use joining::Joining;
pub use problems::ptx_only;
pub use sources::current_objects_with;
pub use unseen::Earlier;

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
    MachineCode,
    /// It was written, with no machine code that could be read.
    Other,
    /// An earlier build wrote it, with kernels or without.
    Old {
        has_kernels: bool,
    },
    Absent,
}

/// The binaries of one measurement.
#[derive(Default)]
pub struct Binaries {
    reader: Reader,
    /// When the build started, if one ran.
    built_since: Option<SystemTime>,
    /// The folder that the run is in, with its links resolved.
    dir: PathBuf,
    files: Vec<Binary>,
    /// Each file that was tried, by its real path.
    tried: HashMap<PathBuf, Outcome>,
    /// The places of the files that are no part of the build, or are out of date.
    dropped: HashSet<usize>,
    /// The files with host code alone, and the objects that the build left as they were.
    host_only: Vec<PathBuf>,
    older_objects: Vec<PathBuf>,
    has_unread_host_code: bool,
    diagnostics: Vec<Diagnostic>,
}

impl Binaries {
    /// `built_since` is when the run's build started, if it has one.
    pub fn new(dir: &Path, built_since: Option<SystemTime>) -> Self {
        Self {
            built_since,
            dir: real(dir),
            ..Self::default()
        }
    }

    /// A path as messages spell it.
    pub fn label(&self, path: &Path) -> String {
        let path = PathBuf::from_iter(path.strip_prefix(&self.dir).unwrap_or(path).components());
        path.strip_prefix(".")
            .unwrap_or(&path)
            .display()
            .to_string()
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
        let outcome = match self
            .reader
            .read(copy, &mut SpooledTempFile::new(SCRATCH_IN_MEMORY))
        {
            Ok(contents) => self.keep(label.to_owned(), contents, true, None),
            Err(error) => self.unreadable(label, &error, true),
        };
        Ok(outcome != Outcome::NoCode)
    }

    /// Adds what a step wrote. `is_own` says that it holds no prebuilt code.
    pub fn add_step(
        &mut self,
        step: &Step,
        report: usize,
        units: &[Option<Arc<Unit>>],
        is_own: bool,
    ) -> Output {
        let Some(path) = step.written() else {
            // What is there now is another step's, or else this one failed to replace it.
            return match step.hash {
                Some(_) => Output::Absent,
                None if step.has_failed()
                    && step
                        .output
                        .metadata()
                        .is_ok_and(|facts| self.is_fresh(&facts)) =>
                {
                    Output::Absent
                }
                None => self.add_output(&step.output),
            };
        };
        let label = self.label(&step.output);
        let Outcome::Code(place) = self.add_found(path, false) else {
            return Output::Other;
        };
        let file = &mut self.files[place];
        (file.label, file.step, file.units, file.is_own) =
            (label, Some(report), units.to_vec(), is_own);
        if file.contents.cubins.is_empty() {
            Output::Other
        } else {
            Output::MachineCode
        }
    }

    /// Adds the file that the build was to write, wherever that is.
    pub fn add_output(&mut self, path: &Path) -> Output {
        let Some(metadata) = path.metadata().ok().filter(Metadata::is_file) else {
            return Output::Absent;
        };
        self.add_found(path, false);
        let place = self.place_of(path);
        let mut cubins = place
            .iter()
            .flat_map(|place| &self.files[*place].contents.cubins)
            .peekable();
        match cubins.peek() {
            _ if !self.is_fresh(&metadata) => {
                let has_kernels = cubins.any(|cubin| !cubin.kernels.is_empty());
                self.dropped.extend(place);
                Output::Old { has_kernels }
            }
            Some(_) => Output::MachineCode,
            None => Output::Other,
        }
    }

    /// Leaves out this file, and its code in any library.
    pub fn drop_output(&mut self, path: &Path) {
        let hosts = self.host_only.len();
        self.add_found(path, false);
        self.host_only.truncate(hosts);
        self.dropped.extend(self.place_of(path));
    }

    /// Whether a library or a program that the build wrote has this file's code.
    pub fn is_in_other_file(&self, path: &Path) -> bool {
        let Some(own) = self.place_of(path).map(|place| &self.files[place]) else {
            return false;
        };
        let is_own = |hash| {
            own.cubins()
                .any(|cubin| cubin.hash == hash && !cubin.kernels.is_empty())
        };
        let lasts = |file: &&Binary| file.step.is_none() || self.dir.join(&file.label).is_file();
        let others = self
            .files
            .iter()
            .filter(|file| !std::ptr::eq(*file, own) && file.fresh)
            .filter(lasts);
        others
            .flat_map(|file| file.cubins())
            .any(|cubin| is_own(cubin.hash))
    }

    /// Whether an output that is LLVM's IR, as with `-flto`, has no kernels or went into a file that the build wrote.
    /// That file is then measured.
    pub fn claim_ir(&mut self, output: &Path) -> bool {
        let ir = std::fs::read(output).unwrap_or_default();
        // Its symbols are plain text in it.
        let has = |symbol: &str| memchr::memmem::find(&ir, symbol.as_bytes()).is_some();
        let holders = (self.files.iter_mut()).filter(|file| {
            file.fresh
                && !file.is_object()
                && file.contents.modules.iter().any(|module| has(module))
        });
        holders.map(|file| file.is_own = true).count() > 0
            || (ir.starts_with(b"BC") && !has("__hipRegisterFunction") && !has("amdgcn"))
    }

    /// clang names device code alone after its source, as in `k.hip-hip-amdgcn-amd-amdhsa.hipfb`. Such a file is then
    /// measured.
    pub fn claim_named_after(&mut self, source: &Path) -> bool {
        let starts = [source.file_name(), source.file_stem()]
            .map(|name| format!("{}-hip-", name.unwrap_or_default().display()));
        let is_named = |path: &Path| {
            (starts.iter()).any(|start| {
                path.file_name()
                    .unwrap_or_default()
                    .as_encoded_bytes()
                    .starts_with(start.as_bytes())
            })
        };
        let named = (self.files.iter_mut())
            .filter(|file| file.fresh && file.path.as_deref().is_some_and(is_named));
        named.map(|file| file.is_own = true).count() > 0
    }

    fn place_of(&self, path: &Path) -> Option<usize> {
        match self.tried.get(&path.canonicalize().ok()?)? {
            Outcome::Code(place) => Some(*place),
            _ => None,
        }
    }

    fn is_fresh(&self, metadata: &Metadata) -> bool {
        self.built_since
            .is_some_and(|since| is_written(metadata, since))
    }

    /// Whether the build wrote any binary, with GPU code or without.
    pub fn has_fresh_files(&self) -> bool {
        (self.tried.keys()).any(|path| {
            path.metadata()
                .is_ok_and(|metadata| self.is_fresh(&metadata))
        })
    }

    /// Adds what the build wrote below its folder, but for the files that `is_foreign`.
    pub fn add_written(&mut self, since: SystemTime, is_foreign: impl Fn(&Path) -> bool) {
        let written;
        (written, self.older_objects) = find::written(&self.dir, since);
        for file in written {
            match !self.tried.contains_key(&file) && is_foreign(&file) {
                true => self.drop_output(&file),
                false => drop(self.add_found(&file, false)),
            }
        }
    }

    /// Adds those of the build's `outputs` that are programs or shared libraries, and were up to date. They may show more launches.
    pub fn add_current_programs<'a>(&mut self, outputs: impl Iterator<Item = &'a PathBuf>) {
        for path in BTreeSet::from_iter(outputs) {
            let is_new = !self.tried.contains_key(&real(path))
                && FileType::of(path) != Some(FileType::Object)
                && Self::is_readable(path);
            if is_new
                && self.read(path).is_ok_and(|(contents, _)| {
                    contents.kind == Container::Program && contents.has_gpu_code()
                })
            {
                self.add_found(path, false);
            }
        }
    }

    /// Adds the host code outside the build's folder: what it was seen to write, and the `other` objects that it has.
    pub fn add_host_outputs(
        &mut self,
        written: &[HostOutput],
        other: impl Iterator<Item = PathBuf>,
    ) {
        let taken = HashSet::<_>::from_iter(
            written
                .iter()
                .filter(|link| link.path.is_file())
                .flat_map(|link| &link.objects),
        );
        self.has_unread_host_code = written
            .iter()
            .any(|one| one.objects.is_empty() && !one.path.is_file() && !taken.contains(&one.path));
        for path in written.iter().map(|one| one.path.clone()).chain(other) {
            match path.metadata() {
                Ok(_) if real(&path).starts_with(&self.dir) => {}
                Ok(facts) if self.is_fresh(&facts) => drop(self.add_found(&path, false)),
                Ok(_) => self.older_objects.push(path),
                Err(_) => {}
            }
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
        if let Some(&outcome) = self.tried.get(&real) {
            if let Outcome::Code(place) = outcome {
                self.files[place].named |= named;
            }
            return outcome;
        }
        self.tried.insert(real.clone(), Outcome::NoCode);
        let label = self.label(path);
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
        Ok((
            self.reader
                .read(file, &mut SpooledTempFile::new(SCRATCH_IN_MEMORY))?,
            metadata,
        ))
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
        let file = Binary {
            label,
            path: path.map(Path::to_owned),
            // Not every compile is seen, and an object is rarely anyone else's.
            is_own: contents.kind == Container::Object,
            step: None,
            units: Vec::new(),
            contents,
            named,
            in_build_folder: false,
            fresh: metadata.is_some_and(|metadata| self.is_fresh(metadata)),
            modified: metadata
                .and_then(|metadata| metadata.modified().ok())
                .unwrap_or(SystemTime::UNIX_EPOCH),
            sources: Vec::new(),
            launches: HashMap::new(),
        };
        self.files.push(file);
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
