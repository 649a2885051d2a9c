//! The account of a build's compiles: each must give figures, by its output or by its report.
//!
//! A report does not say which compile it is from. So where an output cannot be found, the
//! reports are counted: ptxas makes one for each source and architecture.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::built::{self, Binaries, Output};
use super::probes::{Probes, is_named_as_probe};
use crate::build::Compile;
use crate::build::compile::Fault;
use crate::gpu::compilers::Family;
use crate::gpu::file_type::FileType;
use crate::gpu::product::{Flags, Product};
use crate::model::{Code, Diagnostic};
use crate::read::log::Log;
use crate::util::words::some_of;

const MAX_NAMED: usize = 5;

/// One compile, or one link.
struct Entry {
    sources: Vec<PathBuf>,
    outputs: Vec<(PathBuf, Output)>,
    flags: Flags,
    fault: Option<Fault>,
    /// How often it must have run ptxas. `None` for a compiler that runs it only where there is
    /// device code.
    due: Option<usize>,
    /// Its compiler prints figures.
    reports: bool,
    /// It also links, so its output may hold prebuilt libraries.
    links: bool,
    /// A build system ran it to try the compiler, and keeps what it printed.
    is_trial: bool,
    /// It is a trial, or the build has deleted its sources.
    is_scratch: bool,
}

impl Entry {
    fn of(compile: &Compile, binaries: &mut Binaries) -> Self {
        let words = compile.all_words();
        let product = Product(&words);
        let (sources, outputs) = compile.files();
        let outputs = Vec::from_iter(
            (outputs.into_iter()).map(|path| (path.clone(), binaries.add_output(&path))),
        );
        // The output shows what `-arch=all` stood for.
        let runs = match outputs[..] {
            [(_, Output::MachineCode { archs }), ..] if product.has_open_targets() => archs,
            _ => product.ptxas_runs(),
        };
        let mut files = sources.iter().chain(outputs.iter().map(|(path, _)| path));
        let is_trial = files.any(|path| is_named_as_probe(path));
        Self {
            outputs,
            is_trial,
            flags: product.flags(),
            fault: compile.fault,
            due: (compile.family == Family::Nvcc).then(|| runs * sources.len()),
            reports: compile.family.reports(),
            links: product.links(),
            is_scratch: is_trial || sources.iter().all(|source| !source.exists()),
            sources,
        }
    }

    fn labels(&self) -> impl Iterator<Item = String> {
        let here = std::env::current_dir().unwrap_or_default();
        self.sources.iter().map(move |source| {
            source
                .strip_prefix(&here)
                .unwrap_or(source)
                .display()
                .to_string()
        })
    }

    /// `writers` counts the compiles that wrote each file. Only the last one's code is in it.
    fn has_own_output(&self, writers: &HashMap<&Path, usize>) -> bool {
        self.fault != Some(Fault::Failed)
            && self.outputs.iter().all(|(path, found)| {
                let is_whole = matches!(found, Output::MachineCode { .. })
                    || (*found == Output::Other
                        && (self.due == Some(0) || !self.reports && Binaries::is_readable(path)));
                is_whole && writers[&**path] == 1
            })
    }

    /// For a compile with no report and no readable output: whether its code is in another file that the build wrote,
    /// such as the linked program.
    fn is_in_other_file(
        &self,
        all: &[&Self],
        writers: &HashMap<&Path, usize>,
        binaries: &mut Binaries,
        log: &Log,
    ) -> bool {
        let is_ir =
            |(path, found): &(PathBuf, Output)| *found == Output::Other && writers[&**path] == 1;
        // A program knows its sources by their bare names.
        let is_unique = |source: &PathBuf| {
            let sources = all
                .iter()
                .filter(|entry| !entry.reports)
                .flat_map(|entry| &entry.sources);
            sources
                .filter(|other| other.file_name() == source.file_name())
                .count()
                == 1
        };
        if self.fault.is_some() || self.left_old_output() {
            false
        } else if self.outputs.iter().all(is_ir) {
            self.outputs
                .iter()
                .all(|(path, _)| binaries.claim_ir(path, log))
        } else {
            self.sources
                .iter()
                .all(|source| is_unique(source) && binaries.claim_source(source, log))
        }
    }

    fn is_discarded(&self) -> bool {
        self.outputs
            .iter()
            .all(|(path, _)| path == Path::new("/dev/null"))
    }

    fn left_old_output(&self) -> bool {
        self.outputs
            .iter()
            .any(|(_, found)| *found == Output::Old { has_kernels: true })
    }

    /// A compile that only tries the compiler, unless it once made kernels that are still there.
    fn is_probe(&self, probes: &Probes) -> bool {
        let is_tried = |source: &PathBuf| {
            (self.is_discarded() || probes.is_untracked(source))
                && !probes.names_absent_kernel(source)
        };
        self.is_scratch || (!self.left_old_output() && self.sources.iter().all(is_tried))
    }
}

/// Follows each compile to its output, and returns the sources that gave figures and what is not
/// accounted for.
pub fn account(
    compiles: &[Compile],
    probes: &Probes,
    root: &Path,
    log: &mut Log,
    binaries: &mut Binaries,
) -> (Vec<PathBuf>, Vec<Diagnostic>) {
    let mut entries = Vec::from_iter(compiles.iter().map(|compile| Entry::of(compile, binaries)));
    entries.retain(|entry| !entry.sources.is_empty());
    let real = Vec::from_iter(entries.iter().filter(|entry| !entry.is_scratch));
    log.saw_compiles(real.iter().map(|entry| entry.flags).collect());
    let failed = Vec::from_iter(log.failed().map(PathBuf::from));
    log.excuse(|source| is_probe(source.as_ref(), &entries, probes));

    let mut writers: HashMap<&Path, usize> = HashMap::new();
    for (path, _) in entries.iter().flat_map(|entry| &entry.outputs) {
        *writers.entry(path).or_default() += 1;
    }
    let (mut found, mut lost): (Vec<&Entry>, Vec<&Entry>) = real
        .iter()
        .partition(|entry| entry.has_own_output(&writers));
    lost.retain(|entry| !entry.is_probe(probes));
    // Every other compile is counted, so that a probe's report cannot make up for one that is lost.
    let is_silent = |entry: &Entry| {
        let has_failed = |source: &PathBuf| failed.iter().any(|name| source.ends_with(name));
        entry.is_trial || entry.sources.iter().all(has_failed)
    };
    let reporting = entries
        .iter()
        .filter(|entry| entry.fault.is_none() && !is_silent(entry));
    let all_reported = log.ptxas_runs() >= reporting.filter_map(|entry| entry.due).sum();
    let is_reported =
        |entry: &Entry| entry.reports && all_reported && entry.fault.is_none() && !is_silent(entry);

    let mut gaps: BTreeMap<Gap, BTreeSet<String>> = BTreeMap::new();
    let mut add = |gap: Gap, entry: &Entry| gaps.entry(gap).or_default().extend(entry.labels());
    // Where an error names the source, that says more.
    lost.retain(|entry| !is_silent(entry));
    for entry in Vec::from_iter(lost.extract_if(.., |entry| !entry.reports)) {
        match entry.is_in_other_file(&real, &writers, binaries, log) {
            true => found.push(entry),
            false => add(Gap::NoCode, entry),
        }
    }
    for entry in lost.iter().filter(|entry| {
        entry.left_old_output()
            || (!is_reported(entry) && (entry.fault.is_some() || entry.due > Some(0)))
    }) {
        add(Gap::NoOutput(entry.fault), entry);
    }
    let logged: HashSet<&str> = log.symbols().collect();
    for entry in found
        .iter()
        .filter(|entry| entry.reports && !is_reported(entry))
    {
        let is_outside =
            |path: &&PathBuf| !path.canonicalize().is_ok_and(|real| real.starts_with(root));
        let mut outside = entry
            .outputs
            .iter()
            .map(|(path, _)| path)
            .filter(is_outside);
        let is_unlogged = |path: &PathBuf| {
            let mut kernels = binaries.unnamed_kernels(path).peekable();
            kernels.peek().is_some()
                && (entry.fault.is_some() || !kernels.any(|symbol| logged.contains(symbol)))
        };
        if outside.any(is_unlogged) && !entry.is_probe(probes) {
            add(Gap::Outside(entry.fault), entry);
        }
    }
    for entry in &entries {
        for (path, _) in &entry.outputs {
            binaries.set_compiled(
                path,
                !(entry.is_scratch || (entry.links && is_reported(entry))),
            );
        }
        if entry.outputs.len() == entry.sources.len() {
            for ((path, _), source) in entry.outputs.iter().zip(&entry.sources) {
                binaries.set_source(path, source, entry.links);
            }
        }
    }
    let has_code =
        |entry: &&&Entry| (entry.due != Some(0) || entry.flags.link_time) && !is_silent(entry);
    let measured = found.iter().chain(
        lost.iter()
            .filter(|entry| is_reported(entry) && !entry.left_old_output()),
    );
    let discarded = real
        .iter()
        .filter(|entry| entry.is_discarded() && is_reported(entry));
    let sources = measured
        .chain(discarded)
        .filter(has_code)
        .flat_map(|entry| entry.sources.clone())
        .collect();
    let gaps = gaps
        .into_iter()
        .map(|(gap, sources)| gap.diagnostic(&sources));
    (sources, gaps.chain(ptx_only(&real, binaries)).collect())
}

/// Whether the source that an error names was only compiled to try the compiler.
fn is_probe(source: &Path, entries: &[Entry], probes: &Probes) -> bool {
    let compiled = |entry: &&Entry| entry.sources.iter().any(|own| own.ends_with(source));
    let mut compiles = entries.iter().filter(compiled).peekable();
    match compiles.peek() {
        Some(_) => compiles.all(|entry| entry.is_probe(probes)),
        None => {
            is_named_as_probe(source)
                || !source.exists()
                || (probes.is_untracked(source) && !probes.names_absent_kernel(source))
        }
    }
}

/// The sources that were compiled to a PTX file and no further.
fn ptx_only(entries: &[&Entry], binaries: &mut Binaries) -> Option<Diagnostic> {
    let assembled = entries.iter().filter(|entry| entry.due > Some(0));
    let assembled: HashSet<&PathBuf> = assembled.flat_map(|entry| &entry.sources).collect();
    let mut sources = BTreeSet::new();
    for entry in entries.iter().filter(|entry| {
        !entry
            .sources
            .iter()
            .all(|source| assembled.contains(source))
    }) {
        let outputs = entry.outputs.iter().map(|(path, _)| path);
        for ptx in outputs
            .filter(|path| FileType::of(path) == Some(FileType::Ptx) && !assembled.contains(path))
        {
            // The build may run ptxas itself.
            let cubin = ptx.with_extension("cubin");
            match binaries.add_output(&cubin) {
                Output::MachineCode { .. } => binaries.set_compiled(&cubin, true),
                _ => sources.extend(entry.labels()),
            }
        }
    }
    (!sources.is_empty()).then(|| built::ptx_only(&some_of(sources.iter(), MAX_NAMED)))
}

/// Why a compile whose report did not arrive has no figures.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    NoOutput(Option<Fault>),
    /// Other builds may write there too, so only a report shows that the file is this compile's.
    Outside(Option<Fault>),
    /// Its compiler prints no report.
    NoCode,
}

impl Gap {
    fn diagnostic(self, sources: &BTreeSet<String>) -> Diagnostic {
        let cause = match self {
            Self::NoOutput(fault) | Self::Outside(fault) => cause(fault),
            Self::NoCode => "it left no machine code to read",
        };
        let rest = match self {
            Self::NoCode => {
                ". If it did not fail, keep its output file, and link it if that is IR, as with -flto"
            }
            Self::NoOutput(Some(Fault::Failed)) => ". Fix it and build again",
            Self::NoOutput(_) => {
                ", and it left no output to read. If it did not fail, keep its output \
                file, or put `regguard launch` before the compiler"
            }
            Self::Outside(_) => {
                ", and its output lies outside the project. Give that file or its folder \
                as an input, or put `regguard launch` before the compiler"
            }
        };
        let sources = some_of(sources.iter(), MAX_NAMED);
        Code::UnmeasuredCompile.says(format!(
            "The compile of {sources} gave no figures: {cause}{rest}."
        ))
    }
}

fn cause(fault: Option<Fault>) -> &'static str {
    match fault {
        Some(Fault::Failed) => "it failed, and the build went on",
        Some(Fault::OutputDiscarded) => "the build discards what the compiler prints",
        Some(Fault::VariableDropped) => {
            "the build drops the variable that carries the verbose flags"
        }
        Some(Fault::NoVerboseFlag) => {
            "the build runs the compiler by its path, so no verbose flag was added"
        }
        None => "ptxas's report did not arrive",
    }
}
