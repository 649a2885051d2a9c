//! The wording of what the join reports.

use std::collections::{BTreeSet, HashSet};

use super::file::Source;
use super::records::{Completed, Disagreement};
use super::shared_cubin::{Row, SharedCubin};
use crate::gpu::names;
use crate::model::{Code, Compiler, Diagnostic, Figures, Measurement, Toolchain};
use crate::read::binary::Container;
use crate::util::words::some_of;

const MAX_LISTED: usize = 5;

pub fn of(
    own: &[SharedCubin],
    foreign: &[SharedCubin],
    all: &[Disagreement],
    done: &Completed,
) -> Vec<Diagnostic> {
    let is_unlogged = |shared: &&SharedCubin| {
        let is_known = |row: Row| {
            row.kernel.figures.spilled().is_some()
                || done
                    .get(&row.id())
                    .is_some_and(|(spills, _)| spills.is_some())
        };
        all.is_empty()
            && shared.is_fresh_output()
            && shared.reports.is_empty()
            && !shared.rows().all(is_known)
    };
    let prebuilt = list(
        foreign
            .iter()
            .filter(|shared| shared.has_kernels())
            .map(SharedCubin::label),
    );
    let mut found = Vec::from_iter(prebuilt.map(not_measured));
    found.extend(list(own.iter().filter(is_unlogged).map(SharedCubin::label)).map(unlogged));
    for certain in [true, false] {
        found.extend(disagreement(
            all.iter().filter(|one| one.is_certain == certain),
        ));
    }
    found
}

fn list<'a>(labels: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let labels: BTreeSet<&str> = labels.into_iter().collect();
    (!labels.is_empty()).then(|| some_of(labels.iter(), MAX_LISTED))
}

/// The nvcc that the code should be from.
pub struct Wanted {
    nvcc: Compiler,
    /// By `--cuda`. Otherwise it is the build's.
    is_asked: bool,
    /// No old code is taken for prebuilt: the baseline has another nvcc, or does not show whose its kernels are.
    excuses_nothing: bool,
    /// The kernels, without parameters, that the baseline has from the project's sources.
    own: HashSet<String>,
}

impl Wanted {
    pub fn new(nvcc: Compiler, is_asked: bool, baseline: Option<&Measurement>) -> Self {
        let rows = baseline.iter().flat_map(|baseline| &baseline.kernels);
        let (own, unknown): (Vec<_>, Vec<_>) = rows.partition(|row| row.unit.is_some());
        let names_no_file = own.is_empty() && !unknown.is_empty();
        let [own, unknown] = [own, unknown].map(|rows| {
            HashSet::<_>::from_iter(rows.iter().map(|row| names::without_parameters(&row.name)))
        });
        let own = own
            .difference(&unknown)
            .filter(|name| !names::is_library(name, None));
        let is_new =
            baseline.is_some_and(|old| old.toolchain.is_known() && !old.toolchain.has(&nvcc));
        Self {
            excuses_nothing: is_new || is_asked && names_no_file,
            own: own.map(|name| (*name).to_owned()).collect(),
            nvcc,
            is_asked,
        }
    }

    fn owns(&self, shared: &SharedCubin) -> bool {
        let mut symbols = shared
            .kernels()
            .filter_map(|(_, kernel)| kernel.symbol.as_deref());
        symbols.any(|symbol| {
            self.own
                .contains(names::without_parameters(&names::stable(symbol)))
        })
    }
}

/// Code that an nvcc other than the wanted one made, in a compile that this run did not repeat. `older_object` names
/// the project's object or archive that holds a cubin.
pub fn other_compiler(
    own: &[SharedCubin],
    wanted: &Wanted,
    older_object: &dyn Fn(u128) -> Option<String>,
) -> Option<Diagnostic> {
    let Wanted {
        nvcc: asked,
        is_asked,
        excuses_nothing,
        ..
    } = wanted;
    let is_other = |shared: &&SharedCubin| {
        (shared.compiler())
            .is_some_and(|made| made.family == asked.family && !asked.spells_out(made))
    };
    let (other, current): (Vec<_>, Vec<_>) = own.iter().partition(is_other);
    let current = HashSet::<_>::from_iter(
        current
            .iter()
            .flat_map(|shared| &shared.files)
            .map(|file| &file.label),
    );
    let (mut labels, mut compilers) = (Vec::new(), Toolchain::default());
    // A new object that no compile reported may be a copy of an old one.
    let may_be_old = |shared: &&&SharedCubin| {
        !shared.is_fresh_output()
            || *is_asked
                && shared.origin().is_object()
                && !shared.is_covered()
                && shared.reports.is_empty()
    };
    for shared in other.iter().filter(may_be_old) {
        let file = shared.origin();
        let is_bundle = file.contents.kind.is_bundle();
        let holder = || is_bundle.then(|| older_object(shared.cubin.hash)).flatten();
        // A step's cubin may be from a ptxas that the build runs itself, of another toolkit.
        let is_assembled = shared.is_covered() && file.contents.kind == Container::Cubin;
        let is_projects = wanted.owns(shared)
            || file.is_object() && (shared.is_covered() || file.has_source(Source::Unchanged));
        // A program that was linked with that nvcc may hold a prebuilt library.
        let may_be_prebuilt =
            is_bundle && shared.reports.is_empty() && (file.fresh || current.contains(&file.label));
        let label = match *is_asked {
            false if is_assembled => None,
            _ if *excuses_nothing || is_projects => holder().or(Some(file.label.clone())),
            true => holder().or((!may_be_prebuilt).then(|| file.label.clone())),
            false => None,
        };
        compilers.extend(label.as_ref().and(shared.compiler().cloned()));
        labels.extend(label);
    }
    Some(Code::OtherCompiler.says(format!(
        "{} {asked}, but these are from {compilers}: {}. Delete them and build again. If one is a \
         prebuilt library, give only your own files as inputs, or allow it in the policy: \
         `diagnostics: {{other-compiler: warning}}`.",
        if *is_asked {
            "--cuda asks for"
        } else {
            "The build, or else PATH or CUDA_HOME, has"
        },
        list(labels.iter().map(String::as_str))?
    )))
}

pub fn stale(files: Vec<&str>) -> Option<Diagnostic> {
    Some(Code::StaleObject.says(format!(
        "Left out as stale: kernels in {}. Newer files hold their code, or their source is gone. \
         Clean the build folder.",
        list(files)?
    )))
}

pub fn maybe_stale<'a>(files: impl Iterator<Item = &'a str>) -> Option<Diagnostic> {
    Some(Code::MaybeStale.says_mildly(format!(
        "May be left from an older build: {}. Its source is gone, or a newer object of it has not \
         been linked in. A kernel in it could stand in for one that changed: finish the build, or \
         delete the file.",
        list(files)?
    )))
}

pub fn not_rebuilt<'a>(files: impl Iterator<Item = &'a str>) -> Option<Diagnostic> {
    Some(Code::NotRebuilt.says_mildly(format!(
        "Older than its source: {}. Its figures are not those of the code as it is now. Build it \
         again, or delete it.",
        list(files)?
    )))
}

/// Each file with why it could not be linked.
pub fn unlinked(failed: &[(&str, String)]) -> Option<Diagnostic> {
    Some(Code::UnlinkedRdc.says(format!(
        "Compiled with -rdc, and no device link of it was found: {}. The register counts are lower \
         bounds, since ptxas cannot see a kernel's callees, and regguard could not link it: {}. Give \
         the linked program, or the folder with all of the objects, as an input.",
        list(failed.iter().map(|(file, _)| *file))?,
        failed.first()?.1
    )))
}

pub fn without_callers<'a>(files: impl Iterator<Item = &'a str>) -> Option<Diagnostic> {
    Some(Code::UnseenCallers.says_mildly(format!( "Compiled with -rdc, and none of the kernels that call it was measured: {}. Its device \
         functions count towards their registers. Build the device link too, or give the folder with \
         all of the objects as an input.",
        list(files)?
    )))
}

fn not_measured(files: String) -> Diagnostic {
    let message = format!(
        "Kernels that this run did not compile were not measured, in {files}. If they are the \
         project's own and not a prebuilt library's, give the file or its folder as an input."
    );
    Code::PrebuiltKernels.says(message)
}

fn unlogged(files: String) -> Diagnostic {
    let message = format!(
        "The build wrote {files} without ptxas's report of it, and its code does not mark its spills, \
         so those are unknown. A compiler cache may have supplied it, or the build may hide the \
         compiler's output or drop -Xptxas -v."
    );
    Code::UnloggedKernels.says(message)
}

fn disagreement<'a>(mut all: impl Iterator<Item = &'a Disagreement<'a>>) -> Option<Diagnostic> {
    let first = all.next()?;
    let kernel = first.built.kernel;
    let others = match all.count() {
        0 => String::new(),
        count => format!(", and {count} more disagree"),
    };
    let advice = match first.is_certain {
        true => {
            "They are not of one build, or the log is tangled. Build again from clean, or give \
                 only one of them."
        }
        false => "The file may be out of date, or hold another kernel of that name.",
    };
    let message = format!(
        "The log and {} disagree on {} for {}: {} in the log, {} in the file{others}. {advice}",
        first.built.shared.label(),
        names::stable(kernel.symbol.as_deref()?),
        kernel.arch.as_deref()?,
        spell(&first.logged.figures),
        spell(&kernel.figures),
    );
    Some(match first.is_certain {
        true => Code::BinaryDisagrees.says(message),
        false => Code::BinaryDisagrees.says_mildly(message),
    })
}

fn spell(figures: &Figures) -> String {
    let parts = [
        (figures.registers, "registers"),
        (figures.stack, "bytes of stack"),
        (figures.shared, "bytes shared"),
        (
            figures.spill_bytes().filter(|bytes| *bytes > 0),
            "bytes spilled",
        ),
    ];
    let known = parts
        .iter()
        .filter_map(|(value, shared)| Some(format!("{} {shared}", (*value)?)));
    known.collect::<Vec<_>>().join(" / ")
}
