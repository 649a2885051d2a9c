//! From a build's steps to their reports and outputs. Each must give figures, by one or the other.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::built::{self, Binaries, Output};
use super::join::StepReport;
use super::probes::Probes;
use super::units::Namer;
use crate::build::{Compile, Status, Step};
use crate::gpu::compilers::Family;
use crate::gpu::file_type::{self, FileType};
use crate::gpu::product::Product;
use crate::model::{Code, Diagnostic, Text, Unit};
use crate::read::log::{Log, LogReader};
use crate::util::files::real;
use crate::util::words::listed;

/// What the steps that count add to a run.
#[derive(Default)]
pub struct Counted {
    /// One for each step, as its output refers to it. That of a step which does not count is empty.
    pub reports: Vec<StepReport>,
    /// One for each source that gave figures. It is `None` outside the repository.
    pub units: Vec<Option<Arc<Unit>>>,
    pub compiles: Vec<Compile>,
    /// Each source as a baseline spells it, with the place of a compile of it.
    pub compiled_by: Vec<(Text, usize)>,
    pub gaps: Vec<Diagnostic>,
    /// How many of the units an earlier build compiled.
    pub remembered: usize,
}

/// A step whose report and output have been read.
pub struct ReadStep<'a> {
    step: &'a Step,
    log: Log,
    units: Vec<Option<Arc<Unit>>>,
    output: Output,
    /// A build system ran it to try the compiler.
    is_named_probe: bool,
}

/// Adds the steps' outputs to the binaries. `root` has its links resolved.
pub fn read<'a>(
    steps: &'a [Step],
    root: Option<&Path>,
    binaries: &mut Binaries,
) -> Vec<ReadStep<'a>> {
    let namer = Namer::new(root, steps.iter().flat_map(|step| &step.sources));
    // PTX that the build assembles itself belongs to the source that it was compiled from.
    let single = steps.iter().filter(|step| step.sources.len() == 1);
    let made_from = HashMap::<_, _>::from_iter(single.map(|step| (&step.output, &step.sources[0])));
    let read = |(place, step): (usize, &'a Step)| {
        let units = Vec::from_iter(step.sources.iter().map(|source| {
            let first = made_from.get(&real(source)).unwrap_or(&source);
            namer.unit(first, Some(&step.output))
        }));
        let is_named_probe = step
            .sources
            .iter()
            .chain([&step.output])
            .any(|path| file_type::is_probe(path));
        // A link's output may hold prebuilt libraries too, and then the report tells which kernels are its own.
        let is_own = !step.links() || (step.report.is_empty() && !step.sources.is_empty());
        let output = binaries.add_step(step, place, &units, is_own);
        ReadStep {
            log: report_of(step, &units, binaries),
            step,
            units,
            output,
            is_named_probe,
        }
    };
    steps.iter().enumerate().map(read).collect()
}

fn report_of(step: &Step, units: &[Option<Arc<Unit>>], binaries: &Binaries) -> Log {
    let parse = |text: &str, of: &Path| {
        let mut reader = LogReader::new(&format!("the output for {}", binaries.label(of)));
        reader.push(text.as_bytes());
        reader.finish()
    };
    let Some(parts) = step.reports_by_source().filter(|parts| !parts.is_empty()) else {
        return parse(&step.report, &step.output);
    };
    let mut whole = Log::default();
    for ((part, source), unit) in parts.into_iter().zip(&step.sources).zip(units) {
        let mut log = parse(part, source);
        log.set_origin(&binaries.label(source), unit.as_ref());
        whole.absorb(log);
    }
    whole
}

impl ReadStep<'_> {
    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        self.log.symbols()
    }

    /// What it took, if it is a device link. With link-time optimisation only ptxas reports one.
    pub fn linked_files(&self) -> impl Iterator<Item = PathBuf> {
        let is_link = |compile: &&Compile| {
            self.log.linked().next().is_some()
                || (self.step.status == Status::Escaped && self.step.links())
                || (self.log.ptxas_runs() > 0 && Product(&compile.all_words()).flags().link_time)
        };
        self.step
            .compile
            .iter()
            .filter(is_link)
            .flat_map(|compile| compile.named_files(&[]))
    }

    pub fn has_lasting_output(&self) -> bool {
        self.step.hash.is_some() && self.step.output.is_file()
    }

    /// Whether its compiler prints figures.
    fn reports(&self) -> bool {
        (self.step.compile.as_ref()).is_none_or(|compile| compile.family.reports())
    }

    /// Whether nothing of it lasts but its report, as with a compile that only tries the compiler.
    fn may_be_probe(&self, probes: &Probes) -> bool {
        let Step {
            sources, output, ..
        } = self.step;
        let is_discarded =
            output == Path::new("/dev/null") && (self.reports() || self.step.has_failed());
        let has_kernels = matches!(self.output, Output::Old { has_kernels: true });
        let is_temporary = |source: &PathBuf| {
            !source.exists()
                || is_discarded
                || ((self.step.has_failed() || !output.is_file()) && probes.is_untracked(source))
        };
        let is_wanted = |source: &PathBuf| probes.names_absent_kernel(source);
        match sources.is_empty() {
            _ if self.step.status == Status::Apart => false,
            true => !output.is_file(),
            false => {
                !has_kernels && sources.iter().all(is_temporary) && !sources.iter().any(is_wanted)
            }
        }
    }

    /// How often it must have run ptxas, where that is known.
    fn due(&self) -> Option<usize> {
        let compile = self
            .step
            .compile
            .as_ref()
            .filter(|compile| compile.family == Family::Nvcc)?;
        Some(Product(&compile.all_words()).ptxas_runs() * self.step.sources.len())
    }

    /// Why it gave no figures, if it gave none. `log` has what no step accounts for.
    fn gap(&self, log: &Log, binaries: &mut Binaries) -> Option<String> {
        let reports = self.reports();
        let path = self.step.written();
        match (&self.step.status, self.output) {
            // Where the build's output names the source, that says more.
            (Status::Failed(_), _) if log.failed().any(|name| self.step.sources.iter().all(|own| own.ends_with(name))) => None,
            (Status::Failed(error), _) if error.is_empty() => Some("it failed, and the build went on. Fix it and build again".to_owned()),
            (Status::Failed(error), _) => Some(format!("it failed with `{error}`, and the build went on. Fix it and build again")),
            (_, Output::MachineCode) => None,
            _ if self.log.ptxas_runs() > 0 || self.due() == Some(0) => None,
            (Status::Escaped, _) if reports && log.ptxas_runs() == 0 => Some(
                "the build drops regguard's variables, and it left no output to read. Keep its output file, or pass on \
                 LD_PRELOAD and the variables that start with REGGUARD_".to_owned(),
            ),
            (Status::Escaped, _) if reports => None,
            // Other compilers run ptxas only where there is device code.
            _ if reports => (self.due().is_some()).then(|| "ptxas's report did not arrive, and it left no output to read. Keep its output file".to_owned()),
            (_, Output::Other) if path.is_some_and(|path| Binaries::is_readable(path) || binaries.claim_ir(path)) => None,
            _ if self.step.sources.iter().all(|source| binaries.claim_named_after(source)) => None,
            _ => Some("it left no machine code to read. Keep its output file, and link it if that is IR, as with -flto".to_owned()),
        }
    }
}

/// Decides which steps count, and takes what they reported out of the build's output.
pub fn account(
    steps: Vec<ReadStep>,
    probes: &Probes,
    log: &mut Log,
    binaries: &mut Binaries,
) -> Counted {
    let linked = Vec::from_iter(log.linked().filter_map(|kernel| kernel.symbol));
    let shown: HashSet<String> = log
        .symbols()
        .chain(linked.iter().map(|symbol| &**symbol))
        .map(str::to_owned)
        .collect();
    log.subtract(&Vec::from_iter(steps.iter().map(|read| &read.log)));
    // What may be a probe still counts if the build shows its report, or keeps its code.
    let is_probe = Vec::from_iter(steps.iter().map(|read| {
        let is_shown = || {
            let linked = Vec::from_iter(read.log.linked().filter_map(|kernel| kernel.symbol));
            let mut symbols = read
                .symbols()
                .chain(linked.iter().map(|symbol| &**symbol))
                .peekable();
            !read.step.has_failed()
                && symbols.peek().is_some()
                && symbols.all(|symbol| shown.contains(symbol))
        };
        let is_kept = || {
            read.step
                .written()
                .is_some_and(|path| binaries.is_in_other_file(path))
        };
        read.is_named_probe || (read.may_be_probe(probes) && !is_shown() && !is_kept())
    }));
    log.excuse(|source| {
        let mut compiles = (steps.iter().zip(&is_probe))
            .filter(|(read, _)| read.step.sources.iter().any(|own| own.ends_with(source)))
            .peekable();
        match compiles.peek() {
            Some(_) => compiles.all(|(read, &is_probe)| is_probe || !read.step.has_failed()),
            None => probes.is_tried(source.as_ref()),
        }
    });

    let mut counted = Counted::default();
    let mut gaps: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let (mut assembled, mut ptx) = (HashSet::new(), Vec::new());
    for (read, is_probe) in steps.into_iter().zip(is_probe) {
        let step = read.step;
        let gap = (!is_probe && !step.sources.is_empty())
            .then(|| read.gap(log, binaries))
            .flatten();
        let has_figures = gap.is_none() && !is_probe && !step.has_failed();
        if let Some(gap) = gap {
            gaps.entry(gap)
                .or_default()
                .extend(step.sources.iter().map(|source| binaries.label(source)));
        }
        if is_probe {
            step.written()
                .into_iter()
                .for_each(|path| binaries.drop_output(path));
        }
        if !has_figures {
            counted.reports.push(StepReport::default());
            continue;
        }
        let flags = (step.compile.as_ref()).map(|compile| Product(&compile.all_words()).flags());
        counted
            .compiles
            .extend((step.compile.clone()).filter(|own| counted.compiles.last() != Some(own)));
        if read.due() != Some(0) || flags.is_some_and(|flags| flags.link_time) {
            let known = read
                .units
                .iter()
                .flatten()
                .filter(|_| step.compile.is_some());
            counted
                .compiled_by
                .extend(known.map(|unit| (unit.stored_source(), counted.compiles.len() - 1)));
            counted.remembered += usize::from(step.status == Status::Remembered) * read.units.len();
            counted.units.extend(read.units);
            assembled.extend(&step.sources);
        } else if FileType::of(&step.output) == Some(FileType::Ptx) {
            ptx.push(step);
        }
        counted.reports.push(StepReport {
            is_in_output: read.output == Output::MachineCode
                && (!step.links()
                    || (step.sources.is_empty() && step.status == Status::Remembered)),
            log: read.log,
            toolchain: step.toolchain.clone(),
            flags: flags.filter(|_| !step.sources.is_empty()),
        });
    }
    for (cause, sources) in gaps {
        let message = |sources| format!("The compile of {sources} gave no figures: {cause}.");
        let gap = listed(sources).map(|sources| Code::UnmeasuredCompile.says(message(sources)));
        counted.gaps.extend(gap);
    }
    let assembled = HashSet::<_>::from_iter(assembled.into_iter().map(|source| real(source)));
    ptx.retain(|step| {
        !assembled.contains(&step.output)
            && !step
                .sources
                .iter()
                .all(|source| assembled.contains(&real(source)))
    });
    let ptx = ptx.iter().flat_map(|step| &step.sources);
    let ptx = listed(ptx.map(|source| binaries.label(source)));
    counted.gaps.extend(ptx.as_deref().map(built::ptx_only));
    counted
}
