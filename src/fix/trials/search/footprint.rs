//! What a reader must know of a fix besides its figures.

use std::collections::BTreeSet;

use super::reach::Reach;
use crate::fix::build_line;
use crate::fix::replay::{Runner, Tweak};
use crate::fix::trials::proposal::case::Case;
use crate::model::FixKind;

#[derive(Default)]
pub struct Footprint {
    /// The units that a flag is for, and their sources.
    pub units: BTreeSet<usize>,
    pub sources: BTreeSet<String>,
    /// One of them has a cap already.
    pub is_capped: bool,
    pub build_line: Option<String>,
    pub was_linked: bool,
    /// It sets launch bounds that HIP may read too.
    pub may_reach_hip: bool,
    pub other_variants: Vec<String>,
}

impl Footprint {
    pub fn of(reach: Reach) -> Self {
        let (trial, runner) = (reach.trial, reach.planner.runner);
        let mut own = Self {
            was_linked: (trial.units.iter()).any(|&at| runner.units[at].arguments.relocatable),
            may_reach_hip: reach.place.kind == FixKind::LaunchBounds
                && reach.planner.portability.has_hip(),
            other_variants: reach.other_variants(),
            ..Self::default()
        };
        if let Tweak::Cap(cap) = trial.change.tweak {
            own.units
                .extend(trial.units.iter().flat_map(|&at| runner.with_callees(at)));
            let units = || own.units.iter().map(|&at| &runner.units[at]);
            own.sources.extend(units().map(|unit| unit.label.clone()));
            own.is_capped = units().any(|unit| unit.arguments.capped);
            // The line would hold for every variant.
            if own.other_variants.is_empty() {
                own.build_line = build_line::for_all(units(), cap);
            }
        }
        own
    }
}

/// A kernel that has its registers from the device link.
pub struct Callees {
    /// Its registers before the link.
    pub own: u32,
    /// Its source, then those that it calls into.
    pub sources: Vec<String>,
}

impl Callees {
    pub fn of(case: &Case, runner: &Runner) -> Option<Self> {
        (runner.units[case.holder].arguments.relocatable && !case.need.goal.loosens())
            .then_some(())?;
        let alone = runner.compile(case.holder, &Tweak::Nothing).ok()?;
        let own = alone.named(&case.key).next()?.figures.registers?;
        let units = runner.with_callees(case.holder).into_iter();
        let sources = units.map(|at| runner.units[at].label.clone()).collect();
        (case.row.figures.registers > Some(own)).then_some(Self { own, sources })
    }
}
