//! Reads ptxas's and the device linker's reports out of a build's output.
//!
//! Bytes become lines (`lines`), lines become messages (`message`, `figures`), and messages
//! become records (`records`, `interleaved`). Last, the linker's records are joined to ptxas's (`link`).

mod assembler;
mod build_info;
mod commands;
mod failures;
mod figures;
mod interleaved;
mod lacks;
mod lines;
mod link;
mod message;
mod problems;
mod reader;
mod records;
mod remarks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::gpu::product::Flags;
use crate::model::{Code, Diagnostic, Function, Level, Link, Measurement, Text, Toolchain, Unit};
use build_info::BuildInfo;
use failures::Failure;
pub use lacks::Lack;
pub use message::without_clone_number;
pub use reader::LogReader;
use records::{Compiled, Linked, Records};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Reads a saved log, which may be gzipped and may be UTF-16. `label` names it in messages.
pub fn read(mut input: impl Read, label: &str) -> io::Result<Log> {
    let mut head = Vec::new();
    input.by_ref().take(2).read_to_end(&mut head)?;
    let input = head.as_slice().chain(input);
    if head == GZIP_MAGIC {
        read_text(MultiGzDecoder::new(input), label)
    } else {
        read_text(input, label)
    }
}

fn read_text(input: impl Read, label: &str) -> io::Result<Log> {
    let mut text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    let mut reader = LogReader::new(label);
    let mut buffer = vec![0; 128 << 10];
    loop {
        match text.read(&mut buffer) {
            Ok(0) => return Ok(reader.finish()),
            Ok(count) => reader.push(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                let mut log = reader.finish();
                log.diagnostics.push(problems::cut_archive(label));
                return Ok(log);
            }
            Err(error) => return Err(error),
        }
    }
}

/// What one or more logs reported, before the linker's figures are joined to ptxas's.
#[derive(Clone, Debug, Default)]
pub struct Log {
    records: Records,
    info: BuildInfo,
    diagnostics: Vec<Diagnostic>,
    failures: Vec<Failure>,
    pub lacks: BTreeSet<Lack>,
    /// How often ptxas reported: once for each source and architecture.
    runs: usize,
    /// `runs` is exact. In an old or filtered log it is only an estimate.
    shows_runs: bool,
    /// The linker reported, though binaries now stand for all that it said.
    saw_linker: bool,
}

impl Log {
    /// Adds the output of another part of the same build.
    pub fn absorb(&mut self, other: Self) {
        self.records.absorb(other.records);
        self.info.absorb(other.info);
        self.diagnostics.extend(other.diagnostics);
        self.failures.extend(other.failures);
        self.lacks.extend(other.lacks);
        self.runs += other.runs;
        self.shows_runs |= other.shows_runs;
    }

    /// Says which compile the whole of this output came from.
    pub fn set_origin(&mut self, file: &str, unit: Option<&Arc<Unit>>) {
        let file = Text::from(file);
        for row in self.records.rows_mut() {
            (row.source, row.unit) = (Some(file.clone()), unit.cloned());
        }
    }

    /// Takes out what only repeats these reports. Where nothing else is left, damage to the repeats does not matter.
    pub fn subtract(&mut self, reports: &[&Self]) {
        let key = |row: &Function| (row.symbol.clone(), row.figures);
        let linked = Vec::from_iter(reports.iter().flat_map(|report| report.linked()));
        let rows = (reports.iter()).flat_map(|report| report.compiled().chain(report.functions()));
        let known = HashSet::<_>::from_iter(rows.chain(&linked).map(key));
        let symbols = HashSet::<_>::from_iter(reports.iter().flat_map(|report| report.symbols()));
        let runs: usize = reports
            .iter()
            .filter(|report| report.shows_runs)
            .map(|report| report.runs)
            .sum();
        let Records {
            compiled,
            linked,
            functions,
            tangles,
            ..
        } = &mut self.records;
        compiled.retain(|row| !known.contains(&key(&row.kernel)));
        linked.retain(|row| !known.contains(&key(&row.kernel())));
        linked.iter_mut().for_each(|row| row.after = 0..0);
        functions.retain(|row| !known.contains(&key(row)));
        self.runs = if self.shows_runs {
            self.runs.saturating_sub(runs)
        } else {
            compiled.len()
        };
        let is_repeat = |tangle: &records::Tangle| {
            tangle
                .symbols
                .iter()
                .all(|symbol| symbols.contains(&**symbol))
        };
        if self.runs == 0
            && compiled.is_empty()
            && !symbols.is_empty()
            && tangles.iter().all(is_repeat)
        {
            tangles.clear();
            self.diagnostics
                .retain(|found| found.is(Code::CompilerError));
        }
    }

    /// Drops the versions that banners gave, which may be of a compiler that compiled nothing.
    pub fn forget_banners(&mut self) {
        self.info.forget_toolchains();
    }

    /// Takes note of how the build's compiles were really run, of which an echo may show only part.
    pub fn saw_compiles(&mut self, flags: BTreeSet<Flags>) {
        if flags.len() == 1 {
            self.records
                .compiled
                .iter_mut()
                .for_each(|row| row.flags = None);
            self.info.commands.flags.clear();
        }
        self.info.commands.flags.extend(flags);
    }

    /// Forgets that these sources failed to compile.
    pub fn excuse(&mut self, is_probe: impl Fn(&str) -> bool) {
        self.failures
            .retain(|failure| !failure.source.as_deref().is_some_and(&is_probe));
    }

    pub fn ptxas_runs(&self) -> usize {
        self.runs
    }

    /// Whether it has no trace of ptxas or the linker, not even a damaged one.
    pub fn is_empty(&self) -> bool {
        self.runs == 0
            && self.records.linked.is_empty()
            && self.records.functions.is_empty()
            && !self.is_tangled()
            && self.diagnostics.is_empty()
            && self.failures.is_empty()
    }

    /// Reports the compiles that a saved log speaks of and has no report for. `built` are the
    /// sources that the binaries beside it name, without folders or extensions.
    pub fn account(&mut self, built: &HashSet<&str>) {
        let is_built = |source: &Text| {
            let stem = Path::new(&**source)
                .file_stem()
                .and_then(|stem| stem.to_str());
            stem.is_some_and(|stem| built.contains(stem))
        };
        let unreported = self.info.commands.unreported(self.runs);
        let lost = Vec::from_iter(unreported.filter(|due| !due.sources.iter().all(is_built)));
        if self.shows_runs && self.failures.is_empty() {
            self.diagnostics.extend(problems::unreported(&lost));
        }
        for found in &mut self.diagnostics {
            if found.is(Code::UnrecordedSpills) && self.runs > 0 && built.is_empty() {
                found.level = Level::Error;
            }
        }
    }

    /// The sources that failed to compile, as the log spells them.
    pub fn failed(&self) -> impl Iterator<Item = &str> {
        self.failures
            .iter()
            .filter_map(|failure| failure.source.as_deref())
    }

    pub fn is_tangled(&self) -> bool {
        !self.records.tangles.is_empty()
    }

    /// The kernels that ptxas was seen to compile.
    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        let compiled = self.records.compiled.iter();
        let tangled = self.records.tangles.iter().flat_map(|t| &t.symbols);
        let symbols = compiled.filter_map(|row| row.kernel.symbol.as_ref());
        symbols.chain(tangled).map(|symbol| &**symbol)
    }

    /// ptxas's records of kernels.
    pub fn compiled(&self) -> impl Iterator<Item = &Function> {
        self.records.compiled.iter().map(|row| &row.kernel)
    }

    /// The device linker's records of kernels.
    pub fn linked(&self) -> impl Iterator<Item = Function> {
        self.records.linked.iter().map(Linked::kernel)
    }

    /// The device functions that spill.
    pub fn functions(&self) -> &[Function] {
        &self.records.functions
    }

    pub fn toolchain(&self) -> Toolchain {
        self.info.toolchain()
    }

    /// Keeps the records that no binary stands for. `keep_compiled` may add to a record.
    pub fn retain(
        &mut self,
        mut keep_compiled: impl FnMut(&mut Function) -> bool,
        keep_linked: impl Fn(&Function) -> bool,
    ) {
        self.saw_linker |= !self.records.linked.is_empty();
        self.records
            .compiled
            .retain_mut(|row| keep_compiled(&mut row.kernel));
        self.records.linked.retain(|row| keep_linked(&row.kernel()));
        self.records
            .linked
            .iter_mut()
            .for_each(|row| row.after = 0..0);
    }

    /// Says that binaries have accounted for the build's relocatable code, except for these of
    /// their kernels, whose link only the log saw.
    pub fn saw_relocatable(&mut self, kernels: Vec<Function>) {
        self.info.forget_relocatable();
        let compiled = |kernel| Compiled {
            kernel,
            parameters: None,
            flags: None,
        };
        self.records
            .compiled
            .extend(kernels.into_iter().map(compiled));
    }

    /// Untangles the records for which figures read from binaries prove whose line is whose.
    pub fn settle(&mut self, witness: &[Function]) {
        let settled = interleaved::settle(&mut self.records.tangles, witness);
        self.records.compiled.extend(settled);
    }

    /// The kernels, with an error for whatever is still tangled or unlinked. `arch` is for records
    /// whose log names none.
    pub fn into_measurement(self, arch: Option<&str>) -> Measurement {
        let Self {
            mut records,
            info,
            mut diagnostics,
            failures,
            saw_linker,
            ..
        } = self;
        let arch = arch.map(Text::from);
        for row in records.rows_mut().filter(|row| row.arch.is_none()) {
            row.arch.clone_from(&arch);
        }
        // Where the compiler named the source that failed, make's own error adds nothing.
        let is_explained = failures.iter().any(|failure| failure.source.is_some());
        let failures = failures
            .into_iter()
            .filter(|failure| failure.source.is_some() || !is_explained);
        diagnostics.extend(failures.map(|failure| failure.diagnostic));
        diagnostics.extend(problems::tangled(&records.tangles));
        diagnostics.extend(mark(&mut records, &info, saw_linker));
        let kernels = link::join(records.compiled, records.linked, arch, &mut diagnostics);
        Measurement {
            toolchain: info.toolchain(),
            kernels,
            functions: distinct(records.functions),
            spill_free: distinct(records.spill_free),
            diagnostics: problems::bounded(diagnostics),
            ..Measurement::default()
        }
    }
}

/// Marks the kernels that were compiled with `-G` or `-rdc`, and says if those were never linked.
fn mark(records: &mut Records, info: &BuildInfo, saw_linker: bool) -> Option<Diagnostic> {
    let is_unlinked = records.linked.is_empty() && !saw_linker && !info.is_link_time();
    let is_relocatable = match is_unlinked {
        true => info.has_relocatable_code(),
        false => info.all(|flags| flags.relocatable) == Some(true),
    };
    let debug = info.all(|flags| flags.debug);
    let mut lower_bounds = Vec::new();
    for Compiled { kernel, flags, .. } in &mut records.compiled {
        kernel.debug = kernel.debug.or(flags.map(|flags| flags.debug)).or(debug);
        if !info.is_link_time() && flags.map_or(is_relocatable, |flags| flags.relocatable) {
            kernel.link = Link::Missing;
            lower_bounds.extend(kernel.symbol.clone());
        }
        // The linker reported, so `-rdc` came from somewhere that an echo does not show.
        if info.all(|flags| flags.relocatable) == Some(false) {
            *flags = None;
        }
    }
    let is_in_doubt = info.may_be_relocatable() && !records.compiled.is_empty();
    let doubt = is_in_doubt.then(|| problems::may_be_unlinked(!info.commands.flags.is_empty()));
    let found = problems::never_linked(&lower_bounds).or(doubt);
    found.filter(|_| is_unlinked)
}

/// ptxas prints a callee again for each kernel and each clone, and a cubin has it too: repeats say nothing new.
/// Each unit keeps its own row.
pub fn distinct(functions: Vec<Function>) -> Vec<Function> {
    let key = |row: &Function| {
        let original = row.symbol.as_deref().map(without_clone_number);
        (original.map(str::to_owned), row.arch.clone(), row.figures)
    };
    let placed =
        HashSet::<_>::from_iter(functions.iter().filter(|row| row.unit.is_some()).map(key));
    let mut places = HashMap::new();
    let mut kept: Vec<Function> = Vec::new();
    for row in functions
        .into_iter()
        .filter(|row| row.unit.is_some() || !placed.contains(&key(row)))
    {
        let place = *places
            .entry((key(&row), row.unit.clone()))
            .or_insert(kept.len());
        match kept.get_mut(place) {
            Some(first) => {
                first.spills = first.spills.take().or(row.spills);
                first.source_listed &= row.source_listed;
            }
            None => kept.push(row),
        }
    }
    kept
}
