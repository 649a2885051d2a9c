//! The rules that judge one kernel's figures. They say what happened; the policy says how much it matters.

mod budget;
mod compiler_note;
mod improved;
mod launch;
mod memory;
mod occupancy;
mod registers;
mod spills;
#[cfg(test)]
mod tests;

pub use spills::unmeasured;

use crate::config::policy::Settings;
use crate::model::{Figures, Rule, Standing, Text};
use crate::target::nvidia::Arch;

type Check = fn(&Change) -> Option<Hit>;

/// Each rule with the rules that, when they fire, already account for what it would report.
const RULES: [(Rule, Check, &[Rule]); 10] = [
    (Rule::Launch, launch::check, &[]),
    (Rule::Spills, spills::check, &[]),
    (Rule::Occupancy, occupancy::check, &[Rule::Launch]),
    (Rule::Budget, budget::check, &[]),
    (Rule::UnmeasuredSpills, spills::check_unmeasured, &[]),
    (Rule::CompilerNote, compiler_note::check, &[]),
    (Rule::Stack, memory::check_stack, &[Rule::Spills]),
    (
        Rule::SharedMemory,
        memory::check_shared,
        &[Rule::Launch, Rule::Occupancy],
    ),
    (
        Rule::Registers,
        registers::check,
        &[Rule::Launch, Rule::Occupancy, Rule::Spills],
    ),
    (
        Rule::Improved,
        improved::check,
        &[Rule::Launch, Rule::Occupancy, Rule::Spills],
    ),
];

/// A rule that fired.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    pub rule: Rule,
    pub message: String,
    pub weight: Weight,
    /// Rules that also fired and account for this one.
    pub covered_by: Vec<Rule>,
}

/// How a hit departs from its rule's usual level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Usual,
    /// A preset's notice becomes a warning.
    Raised,
    /// The baseline already has it, so it is no more than a warning.
    Accepted,
    /// A gain that stays ungated until the baseline is updated.
    Gain,
}

/// The rule is filled in from the table.
fn hit(message: String, weight: Weight) -> Option<Hit> {
    Some(Hit {
        rule: Rule::Registers,
        message,
        weight,
        covered_by: Vec::new(),
    })
}

/// One kernel or device function, before and after.
#[derive(Clone, Debug)]
pub struct Change<'a> {
    /// `None` for a new one.
    pub before: Option<Standing>,
    pub after: Standing,
    /// `None` where the architecture is not named or not known.
    pub arch: Option<&'static Arch>,
    pub settings: &'a Settings,
    /// ptxas's performance notes that the baseline does not have.
    pub new_notes: Vec<&'a Text>,
}

impl<'a> Change<'a> {
    pub fn new(
        before: Option<Figures>,
        after: Figures,
        arch: Option<&str>,
        settings: &'a Settings,
    ) -> Self {
        let arch = arch.and_then(Arch::find);
        let standing = |figures| settings.standing(figures, arch);
        Self {
            before: before.map(standing),
            after: standing(after),
            arch,
            settings,
            new_notes: Vec::new(),
        }
    }

    /// Every rule that fires, whatever the policy's levels.
    pub fn hits(&self) -> Vec<Hit> {
        let mut hits: Vec<Hit> = Vec::new();
        for (rule, check, causes) in RULES {
            let Some(hit) = check(self) else { continue };
            let fired = hits
                .iter()
                .filter(|hit| hit.weight != Weight::Accepted)
                .map(|hit| hit.rule);
            let covered_by = fired.filter(|rule| causes.contains(rule)).collect();
            hits.push(Hit {
                rule,
                covered_by,
                ..hit
            });
        }
        hits
    }

    /// One figure before and after, where both are known.
    fn both(&self, figure: impl Fn(&Figures) -> Option<u32>) -> Option<(u32, u32)> {
        figure(&self.before?.figures).zip(figure(&self.after.figures))
    }

    fn rise(&self, figure: impl Fn(&Figures) -> Option<u32>) -> Option<(u32, u32)> {
        self.both(figure).filter(|(before, after)| after > before)
    }

    /// Static and dynamic shared memory together.
    fn shared(&self, standing: &Standing) -> u32 {
        standing
            .figures
            .shared
            .unwrap_or(0)
            .saturating_add(self.settings.dynamic_shared)
    }

    /// The figures that moved, such as `registers 56 → 72`.
    fn moved(&self, figures: &[Labelled]) -> Vec<String> {
        let describe = |(label, figure, unit): &Labelled| {
            let (before, after) = self
                .both(figure)
                .filter(|(before, after)| before != after)?;
            Some(format!("{label} {before} → {after}{unit}"))
        };
        figures.iter().filter_map(describe).collect()
    }
}

/// A figure with its name and unit.
type Labelled = (&'static str, fn(&Figures) -> Option<u32>, &'static str);

const REGISTERS: Labelled = ("registers", |f| f.registers, "");
const SPILL_STORES: Labelled = ("spill stores", |f| f.spill_stores, " bytes");
const SPILL_LOADS: Labelled = ("spill loads", |f| f.spill_loads, " bytes");
const STACK: Labelled = ("stack", Figures::total_stack, " bytes");
const SHARED: Labelled = ("shared memory", |f| f.shared, " bytes");
/// ptxas leaves local memory out when there is none.
const LOCAL: Labelled = ("local memory", |f| f.local.or(Some(0)), " bytes");
const BOUND: Labelled = ("launch bound", |f| f.launch_bound, " threads");
