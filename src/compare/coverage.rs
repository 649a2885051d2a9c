//! Whether a run covered enough to be judged or stored. Every command decides that here.
//!
//! `measure` reports each gap that it sees by itself, as an error. Some gaps show only beside the
//! baseline or the policy, and are added here. The policy's `diagnostics` then have the last word,
//! and any error that is left is exit 4.

use std::collections::{BTreeSet, HashSet};

use super::pairing::Lookalikes;
use super::rules::Run;
use crate::config::policy::Policy;
use crate::gpu;
use crate::gpu::names::Specialisation;
use crate::model::{
    Code, Diagnostic, Figures, Function, Level, Measurement, Metric, Rule, Scope, Toolchain,
    Verdict, distinct,
};
use crate::util::words::listed;

/// What is to be done with a measurement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Show,
    Judge,
    /// Some rows go into the baseline, beside older ones.
    Merge,
    Replace,
}

/// All the diagnostics of a run, each at its final level.
pub fn diagnostics(run: &Run, policy: &Policy, purpose: Purpose) -> Vec<Diagnostic> {
    let mut all = run.after.diagnostics.clone();
    all.extend(debug_build(run).into_iter().chain(old_archives(run)));
    if matches!(purpose, Purpose::Judge | Purpose::Merge) && !run.after.kernels.is_empty() {
        all.extend(
            debug_mismatch(run)
                .into_iter()
                .chain(arch_mismatch(run))
                .chain(cache_for_run(run)),
        );
    }
    if matches!(purpose, Purpose::Show | Purpose::Judge) {
        all.extend(unknown_archs(run.after));
    }
    if purpose == Purpose::Judge {
        all.extend(unknown_figures(run, policy));
        // Part of a build may lack an entry's kernel, but then the baseline has it.
        if (run.before.is_some() || !run.scope.is_part()) && run.after.untouched.is_empty() {
            let sides = Vec::from_iter([run.after].into_iter().chain(run.before));
            all.extend(policy.unused_entries(&sides, &run.scope.variant));
        }
    }
    for diagnostic in &mut all {
        diagnostic.set_level(None);
        if is_confirmed(diagnostic, run, purpose) {
            diagnostic.level = Level::Error;
        }
        diagnostic.set_level(policy.level_of(diagnostic));
    }
    // `measure` omits `no-kernels` if another error explains it, but the policy may have lowered that error.
    let is_said = all
        .iter()
        .any(|found| found.level == Level::Error || found.is(Code::NoKernels));
    if run.after.kernels.is_empty()
        && !run.scope.is_part()
        && !is_said
        && run.after.untouched.is_empty()
    {
        all.push(
            Code::NoKernels.says(
                "no kernels were measured: all of this run lies in gaps that the policy allows",
            ),
        );
    }
    all
}

/// Whether a measurement has no gap by itself.
pub fn is_sound(measurement: &Measurement, scope: &Scope, policy: &Policy) -> bool {
    let found = diagnostics(&Run::alone(measurement, scope), policy, Purpose::Replace);
    Verdict::from_diagnostics(&found).is_none()
}

/// Whether the baseline shows that a gap which `measure` reported mildly could hide a regression.
fn is_confirmed(doubt: &Diagnostic, run: &Run, purpose: Purpose) -> bool {
    let mut groups = run.kernels.iter();
    match Code::find(doubt.id()).filter(|_| run.before.is_some()) {
        // The stale row would pair with the baseline's, and what it became would pass as new.
        Some(Code::MaybeStale) => groups.any(|group| {
            distinct(group.after.clone()).len() > distinct(group.before.clone()).len()
        }),
        Some(Code::NotLinked) => {
            purpose == Purpose::Judge
                && groups.any(|group| {
                    let count = |row: &Function| row.figures.registers;
                    let least = group.before.iter().copied().map(count).min().flatten();
                    let is_lower = |row: &Function| row.is_unlinked() && count(row) < least;
                    !group.before.iter().copied().any(Function::is_unlinked)
                        && group.after.iter().copied().any(is_lower)
                })
        }
        Some(Code::AmbiguousCache) => {
            purpose == Purpose::Judge && groups.any(|group| group.may_hide_a_rise())
        }
        Some(Code::NotRebuilt) => purpose == Purpose::Judge,
        // In a whole run, what the input should have given is `missing-kernel`.
        Some(Code::EmptyInput) => run.scope.is_part() && groups.any(|group| group.after.is_empty()),
        Some(Code::CompilerError | Code::UnmeasuredCompile | Code::UnseenCallers) => {
            groups.any(|group| group.after.is_empty())
        }
        Some(Code::FilteredLog) => groups.any(|group| {
            let is_known = |row: &Function| row.figures.stack.is_some();
            group.before.iter().copied().any(is_known) && !group.after.iter().copied().all(is_known)
        }),
        _ => false,
    }
}

fn names<'a>(rows: impl Iterator<Item = &'a Function>) -> Option<String> {
    listed(rows.map(|row| &row.name))
}

/// Nothing shows whether an archive from a compiler that the build has left is a vendor's, or was just not rebuilt.
fn old_archives(run: &Run) -> Option<Diagnostic> {
    let nvccs = |side: &Measurement| {
        let all = side
            .toolchain
            .compilers()
            .filter(|one| &*one.family == "nvcc");
        Toolchain::from_iter(all.cloned())
    };
    let (before, after) = (nvccs(run.before?), nvccs(run.after));
    let is_within = |some: &Toolchain, all: &Toolchain| some.compilers().all(|one| all.has(one));
    let is_upgrade = before.is_known() && !is_within(&after, &before)
        || after.is_known() && !is_within(&before, &after);
    // Code for link-time optimisation names no compiler.
    let may_be_old = |made_by: &Toolchain| {
        let is_left = |one| before.has(one) && after.compilers().any(|new| !new.spells_out(one));
        is_upgrade && (!made_by.is_known() || made_by.compilers().any(is_left))
    };
    let files = (run.after.prebuilt.iter()).filter(|(_, made_by)| may_be_old(made_by));
    Some(Code::OtherCompiler.says(format!(
        "The device link took {}, which may be from the compiler that the build had before. If the project builds that, \
         build it again. If it is new or prebuilt, allow it in the policy until the baseline is updated: \
         `diagnostics: {{other-compiler: warning}}`.",
listed(files.map(|(file, _)| file))?
    )))
}

fn debug_build(run: &Run) -> Option<Diagnostic> {
    let was_debug =
        (run.kernels.iter()).filter(|group| group.before.iter().copied().any(Function::is_debug));
    let unmarked = was_debug
        .flat_map(|group| &group.after)
        .filter(|row| row.debug.is_none());
    let marked = run.after.kernels.iter().filter(|row| row.is_debug());
    Some(Code::DebugBuild.says(format!(
        "Compiled with -G: {}. These are not the figures that ship, and a regression may not move \
         them. Gate an optimised build (CMake: -DCMAKE_BUILD_TYPE=Release; Meson: --buildtype=release).",
        names(marked.chain(unmarked.copied()))?
    )))
}

fn debug_mismatch(run: &Run) -> Option<Diagnostic> {
    let (mut now_debug, mut now_optimised, mut unchanged) = (Vec::new(), Vec::new(), 0);
    for group in run.kernels.iter().filter(|group| !group.before.is_empty()) {
        let turned = |debug: bool| {
            let is_news = group.before.iter().all(|old| old.is_debug() != debug);
            (group.after.iter().copied()).filter(move |row| is_news && row.debug == Some(debug))
        };
        now_optimised.extend(turned(false));
        let unmarked = (group.before.iter().copied()).filter(|old| old.debug.is_none());
        let mut alike = None;
        for row in turned(true) {
            let alike = alike.get_or_insert_with(|| Lookalikes::among(unmarked.clone()));
            let costs = Figures {
                launch_bound: None,
                ..row.figures
            };
            unchanged += usize::from(alike.has(&costs));
            now_debug.push(row);
        }
    }
    // A baseline that does not say how it was built was built the same way, if most rows agree.
    if 2 * unchanged > now_debug.len() {
        now_debug.clear();
    }
    let cause = match names(now_debug.into_iter()) {
        Some(names) => format!("This build has -G and the baseline's did not: {names}"),
        None => format!(
            "The baseline's build had -G and this one does not: {}",
            names(now_optimised.into_iter())?
        ),
    };
    Some(Code::DebugMismatch.says(format!(
        "{cause}. Their figures cannot be compared. Build as the baseline was built, or record the \
         change with a full `regguard update`."
    )))
}

fn archs(measurement: &Measurement) -> BTreeSet<Option<&str>> {
    // `collect` would sort every row first.
    let mut archs = BTreeSet::new();
    archs.extend(measurement.kernels.iter().map(|row| row.arch.as_deref()));
    archs
}

pub fn arch_mismatch(run: &Run) -> Option<Diagnostic> {
    let (before, after) = (archs(run.before?), archs(run.after));
    let list =
        |archs: &BTreeSet<Option<&str>>| listed(archs.iter().map(|arch| arch.unwrap_or("unknown")));
    let (old, new) = list(&before).zip(list(&after))?;
    before.is_disjoint(&after).then(|| {
        Code::ArchMismatch.says(format!(
            "The architectures changed, {old} → {new}, so no kernel can be compared. Build for the \
             baseline's, give this build a --variant of its own, or build everything and record the \
             change with a full `regguard update`."
        ))
    })
}

/// A cache or a log has only the bare names of what the baseline lists by configuration.
fn cache_for_run(run: &Run) -> Option<Diagnostic> {
    let old = run
        .before?
        .kernels
        .iter()
        .filter_map(|row| Specialisation::parse(&row.name));
    let functions: HashSet<&str> = old.map(|parts| parts.identifier()).collect();
    let new = run
        .kernels
        .iter()
        .filter(|group| group.before.is_empty() && !functions.is_empty())
        .flat_map(|group| group.after.iter().copied());
    let bare =
        new.filter(|row| row.symbol.as_ref() == Some(&row.name) && functions.contains(&*row.name));
    Some(Code::UnmeasuredCompile.says(format!(
        "The baseline has each configuration of {}, and a cache or a log does not say which it holds. \
         Let regguard run the program, as in `-- python compile_kernels.py`.",
        names(bare)?
    )))
}

fn unknown_archs(measurement: &Measurement) -> impl Iterator<Item = Diagnostic> {
    let unknown = archs(measurement)
        .into_iter()
        .filter(|arch| arch.and_then(gpu::find).is_none());
    unknown.map(|arch| {
        let (cause, remedy) = match arch {
            Some(arch) => (
                format!("the limits of {arch} are not known"),
                "a newer regguard may know them",
            ),
            None => (
                "some records name no architecture".to_owned(),
                "name it with --arch",
            ),
        };
        Code::UnknownArch.says(format!(
            "{cause}, so any rise in registers counts as lost occupancy; {remedy}"
        ))
    })
}

/// Budgets on figures that the run did not see. Where the stack size is known, a spill budget is left to the
/// `unmeasured-spills` rule.
fn unknown_figures(run: &Run, policy: &Policy) -> impl Iterator<Item = Diagnostic> {
    let owners =
        Metric::costs().filter_map(|metric| metric.budget().filter(|(owner, _)| *owner == metric));
    owners.filter_map(|(metric, key)| {
        let is_unchecked = |row: &&Function| {
            let is_bounded = metric == Metric::SpillStores && row.figures.local_memory().is_some();
            metric.of(&row.figures).is_none() && !is_bounded && {
                let settings = policy.settings([*row], &run.scope.variant);
                settings.budgets.of(metric).is_some() && settings.rule(Rule::Budget).level != Level::Off
            }
        };
        Some(Code::UnknownFigure.says(format!(
            "The policy's {key} cannot be checked for {}, since this run did not see the {}. Measure \
             a build, its whole log or its binaries.",
            names(run.after.kernels.iter().filter(is_unchecked))?,
            metric.label()
        )))
    })
}
