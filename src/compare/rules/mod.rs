//! The rules, a file each. They say what happened; `compare/levels` says how much it matters.
//!
//! A rule is a row of the table in `model/rule.rs`, which names its file here. That file has a
//! `CHECK`, with a function for each thing that the rule looks at.

mod budget;
mod compiler_note;
mod improved;
mod launch;
mod launch_limit;
mod library_change;
mod local_array;
mod missing_kernel;
mod new_kernel;
mod no_baseline;
mod occupancy;
mod opt_in;
mod registers;
mod removed_kernel;
mod renamed;
mod shared_memory;
mod slower;
mod spills;
mod stack;
mod stale_limit;
mod toolchain;
mod unmeasured_spills;

mod cases;
mod subject;
#[cfg(test)]
mod tests;

pub use cases::Launched;
pub use subject::{Change, Paired, Run};

use crate::model::{Effect, Evidence, Figures, Finding, Moved, Rule, with_rules};

struct Check {
    /// Looks at one row's figures, before and after.
    figures: fn(&Change) -> Option<Hit>,
    /// Looks at what a row was paired with, if anything.
    pairing: fn(&Paired) -> Option<Hit>,
    /// Looks at the run as a whole. Each hit has the name to report it under.
    run: fn(&Run) -> Vec<(&'static str, Hit)>,
    /// Earlier rules that, when they fire, already account for what this one would report.
    covered_by: &'static [Rule],
    /// How large a change is, which orders the rule's findings.
    size: fn(&Figures, &Figures) -> u64,
}

impl Check {
    const NONE: Self = Self {
        figures: |_| None,
        pairing: |_| None,
        run: |_| Vec::new(),
        covered_by: &[],

        size: |_, _| 0,
    };
}

macro_rules! checks {
    ($($variant:ident, $file:ident, $($rest:tt),*;)*) => {
        const CHECKS: &[(Rule, Check)] = &[$((Rule::$variant, $file::CHECK)),*];
    };
}
with_rules!(checks);

/// What a rule saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    pub evidence: Evidence,
    pub weight: Weight,
}

impl Hit {
    fn new(moved: Vec<Moved>, effect: Effect) -> Self {
        Self {
            evidence: Evidence {
                moved,
                effect,
                ..Evidence::default()
            },
            weight: Weight::Usual,
        }
    }

    fn of(effect: Effect) -> Self {
        Self::new(Vec::new(), effect)
    }

    fn with_dynamic_shared(mut self, change: &Change) -> Self {
        self.evidence.dynamic_shared = change.dynamic_shared_rise();
        self
    }

    fn weighing(self, weight: Weight) -> Self {
        Self { weight, ..self }
    }
}

/// How a hit departs from its rule's usual case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Usual,
    /// It is only worth knowing.
    Harmless,
    /// It may cost something that the figures do not prove.
    Doubtful,
    /// The baseline has the same fault.
    Inherited,
    /// It may never happen, or may be nothing new.
    Uncertain,
    /// Something goes ungated until the baseline is updated.
    Ungated,
    /// The baseline was measured another way, so it may be no change at all. An update settles it.
    Unproven,
}

impl Weight {
    /// Whether the hit can cover the rules that list it in `covered_by`.
    fn is_cause(self) -> bool {
        !matches!(self, Self::Inherited | Self::Uncertain | Self::Harmless)
    }

    pub fn asks_for_update(self) -> bool {
        matches!(self, Self::Ungated | Self::Unproven)
    }
}

/// A rule that fired on one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fired {
    pub rule: Rule,
    pub hit: Hit,
    /// Which of the cases it fired on.
    pub case: usize,
    /// Rules that also fired and account for this one.
    pub covered_by: Vec<Rule>,
}

/// A rule's worst hit among a kernel's cases, with its case.
fn worst(rule: Rule, check: &Check, cases: &[Change]) -> Option<(usize, Hit)> {
    let hits = cases
        .iter()
        .enumerate()
        .filter(|(_, change)| rule.is_absolute() || !change.is_idle)
        .filter_map(|(case, change)| Some((case, (check.figures)(change)?)));
    hits.min_by_key(|(_, hit)| {
        (
            hit.weight == Weight::Harmless,
            hit.weight == Weight::Inherited,
            hit.weight == Weight::Uncertain,
            hit.weight != Weight::Doubtful,
        )
    })
}

fn fire(look: impl Fn(Rule, &Check) -> Option<(usize, Hit)>) -> Vec<Fired> {
    let mut all: Vec<Fired> = Vec::new();
    for (rule, check) in CHECKS {
        let Some((case, hit)) = look(*rule, check) else {
            continue;
        };
        let causes = all.iter().filter(|earlier| earlier.hit.weight.is_cause());
        let covered_by = causes
            .map(|earlier| earlier.rule)
            .filter(|rule| check.covered_by.contains(rule))
            .collect();
        all.push(Fired {
            rule: *rule,
            hit,
            case,
            covered_by,
        });
    }
    all
}

/// Every rule that fires on these figures, whatever the policy's levels.
pub fn on_figures(cases: &[Change]) -> Vec<Fired> {
    fire(|rule, check| worst(rule, check, cases))
}

/// The same for a pair of rows. There are no cases where there are no figures to judge.
pub fn on_pair(paired: &Paired, cases: &[Change]) -> Vec<Fired> {
    let is_unchanged = cases.iter().all(Change::is_unchanged);
    fire(|rule, check| {
        // With no baseline, what spills today is not a regression.
        (rule.is_absolute() || paired.run.before.is_some()).then_some(())?;
        let may_fire = rule.is_absolute() || !is_unchanged;
        debug_assert!(may_fire || worst(rule, check, cases).is_none());
        let hit = may_fire.then(|| worst(rule, check, cases)).flatten();
        hit.or_else(|| Some((0, (check.pairing)(paired)?)))
    })
}

pub fn on_run(run: &Run) -> impl Iterator<Item = (Rule, &'static str, Hit)> {
    CHECKS.iter().flat_map(|(rule, check)| {
        (check.run)(run)
            .into_iter()
            .map(|(name, hit)| (*rule, name, hit))
    })
}

/// How large a finding's change is among those of its rule.
pub fn size(finding: &Finding) -> u64 {
    let [before, after] =
        [finding.before, finding.after].map(|side| side.unwrap_or_default().figures);
    (CHECKS[finding.rule as usize].1.size)(&before, &after)
}

fn difference(before: Option<u32>, after: Option<u32>) -> u64 {
    after.unwrap_or(0).abs_diff(before.unwrap_or(0)).into()
}

/// The change in registers, in thousandths of the old count.
fn register_ratio(before: &Figures, after: &Figures) -> u64 {
    1000 * difference(before.registers, after.registers)
        / u64::from(before.registers.unwrap_or(1).max(1))
}
