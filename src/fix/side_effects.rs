//! What a trial did to a kernel. This goes by the figures, not by a policy's levels.

use super::advice::candidate::{self, Candidate};
use crate::compare::rules::{Change, Weight};
use crate::config::policy::Settings;
use crate::model::{Figures, FixKind, Rule, Standing, Text};
use crate::target::nvidia::Arch;

/// A kernel or device function of a file that was compiled without and with a fix.
#[derive(Clone, Debug)]
pub struct Touched {
    pub name: Text,
    pub arch: Option<Text>,
    pub settings: Settings,
    pub baseline: Option<Figures>,
    pub control: Figures,
    pub trial: Figures,
    /// The maximum of threads, if the fix edits this kernel's launch bounds.
    pub edited_bound: Option<u32>,
}

impl Touched {
    fn change(&self, before: Option<Figures>, after: Figures) -> Change<'_> {
        Change::new(before, after, self.arch.as_deref(), &self.settings)
    }

    /// What the rule says of the trial's figures against `before`, if it fires.
    pub fn fires(&self, rule: Rule, before: Option<Figures>) -> Option<String> {
        let mut hits = self.change(before, self.trial).hits().into_iter();
        Some(hits.find(|hit| hit.rule == rule)?.message)
    }

    pub fn result(&self) -> Standing {
        self.change(None, self.trial).after
    }

    /// What the fix costs it, worded to follow the kernel's name.
    pub fn harm(&self, candidate: Candidate, loosens: bool) -> Option<String> {
        self.misfit(candidate)
            .or_else(|| self.more_spills())
            .or_else(|| self.failed_launch())
            .or_else(|| self.less_occupancy(loosens))
            .or_else(|| self.over_budget())
    }

    fn misfit(&self, candidate: Candidate) -> Option<String> {
        let (name, threads) = (self.arch.as_deref()?, self.edited_bound?);
        let fits = candidate::fits(Arch::find(name)?, threads, candidate.value);
        (candidate.kind == FixKind::LaunchBounds && !fits).then(|| {
            format!("asks for more blocks of {threads} threads than an SM of {name} holds")
        })
    }

    fn more_spills(&self) -> Option<String> {
        let message = self.fires(Rule::Spills, Some(self.control))?;
        let (Some(stores), Some(loads)) = (self.trial.spill_stores, self.trial.spill_loads) else {
            return Some(format!("spills ({message})"));
        };
        let spills = format!("spills {stores} bytes ({loads} bytes of loads)");
        Some(
            match self.control.spill_stores.zip(self.control.spill_loads) {
                None | Some((0, 0)) => spills,
                Some((stores, loads)) => format!("{spills}, up from {stores} ({loads})"),
            },
        )
    }

    fn failed_launch(&self) -> Option<String> {
        let mut hits = self
            .change(Some(self.control), self.trial)
            .hits()
            .into_iter();
        let hit = hits.find(|hit| hit.rule == Rule::Launch && hit.weight != Weight::Accepted)?;
        Some(format!("fails to launch ({})", hit.message))
    }

    fn less_occupancy(&self, loosens: bool) -> Option<String> {
        let message = self.fires(Rule::Occupancy, Some(self.control))?;
        // A looser limit may take back the occupancy that the tight one gave.
        let excused = match self.baseline {
            Some(_) => self.fires(Rule::Occupancy, self.baseline).is_none(),
            None => self.trial.spill_bytes() < self.control.spill_bytes(),
        };
        (!loosens || !excused).then(|| format!("loses occupancy ({message})"))
    }

    fn over_budget(&self) -> Option<String> {
        let (limit, count) = (self.settings.budgets.registers?, self.trial.registers?);
        (count > limit && Some(count) > self.control.registers)
            .then(|| format!("uses {count} registers, above its budget of {limit}"))
    }
}
