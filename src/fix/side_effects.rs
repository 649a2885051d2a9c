//! What a trial did to a kernel. This goes by the figures, not by a policy's levels.

use crate::compare::rules::{self, Change, Launched, Weight};
use crate::config::policy::Settings;
use crate::gpu::{self, Pin};
use crate::model::{Effect, Figures, Kind, Metric, OccupancyChange, Rule, Standing, Text};
use crate::report::sentence::Sentence;

/// A kernel or device function of a file that was compiled without and with a fix.
#[derive(Clone, Debug)]
pub struct Touched {
    pub kind: Kind,
    pub name: Text,
    pub arch: Option<Text>,
    pub settings: Settings,
    pub launched: Launched,
    pub baseline: Option<Figures>,
    pub control: Figures,
    pub trial: Figures,
    /// The minimum blocks or waves, if the fix sets them for this kernel.
    pub asked_blocks: Option<u32>,
}

/// What a fix costs a kernel.
#[derive(Clone, Debug)]
pub struct SideEffect {
    /// Worded to follow the kernel's name.
    pub words: String,
    /// Its bytes of spill stores, where spills are all that it costs.
    pub spills: Option<u32>,
    /// The spills exceed a budget of the policy.
    pub is_over_budget: bool,
}

impl Touched {
    fn cases(&self, before: Option<Figures>, launched: &Launched) -> Vec<Change<'_>> {
        Change::cases(
            before,
            self.trial,
            self.arch.as_deref(),
            &self.settings,
            launched,
        )
    }

    /// What the rule says of the trial's figures against the baseline's, if it fires.
    pub fn fires(&self, rule: Rule, baseline: Option<Figures>) -> Option<String> {
        self.fired(rule, &self.cases(baseline, &self.launched))
            .map(|(_, sentence)| sentence)
    }

    /// The same against the control's.
    fn caused(&self, rule: Rule) -> Option<(Weight, String)> {
        self.fired(
            rule,
            &self.cases(Some(self.control), &self.launched.unchanged()),
        )
    }

    fn fired(&self, rule: Rule, cases: &[Change]) -> Option<(Weight, String)> {
        let hit = rules::on_figures(cases)
            .into_iter()
            .find(|fired| fired.rule == rule)?
            .hit;
        Some((
            hit.weight,
            Sentence::new(rule, self.kind, self.arch.as_deref(), &hit.evidence).to_string(),
        ))
    }

    pub fn result(&self) -> Standing {
        self.cases(None, &self.launched)[0].after
    }

    pub fn harm(&self, loosens: bool) -> Option<SideEffect> {
        let other = (self.failed_launch())
            .or_else(|| self.less_occupancy(loosens))
            .or_else(|| self.over_budget(false));
        let overrun = self.over_budget(true);
        let is_over_budget = overrun.is_some();
        let (words, spills) = match (self.misfit(), self.more_spills(), other) {
            (None, Some(words), None) => (words, self.trial.spill_stores),
            (misfit, spills, other) => (misfit.or(spills).or(other).or(overrun)?, None),
        };
        Some(SideEffect {
            words,
            spills,
            is_over_budget,
        })
    }

    /// An edit to the code may move values to the stack.
    pub fn more_stack(&self) -> Option<SideEffect> {
        let has_more = |of: fn(&Figures) -> Option<u32>| {
            of(&self.trial).unwrap_or(0) > of(&self.control).unwrap_or(0)
        };
        (has_more(Figures::local_memory) || has_more(|side| side.array_stack)).then(|| SideEffect {
            words: "keeps more in local memory".to_owned(),
            spills: None,
            is_over_budget: false,
        })
    }

    /// The occupancy that the trial gains, if any.
    pub fn gain(&self) -> Option<OccupancyChange> {
        let fired = rules::on_figures(&self.cases(Some(self.control), &self.launched.unchanged()));
        fired
            .into_iter()
            .find_map(|fired| match fired.hit.evidence.effect {
                Effect::Gain { occupancy, .. } => occupancy,
                _ => None,
            })
    }

    fn misfit(&self) -> Option<String> {
        let (name, threads) = (self.arch.as_deref()?, self.trial.launch_bound?);
        (!gpu::find(name)?.has_room_for(self.asked_blocks?, threads)).then(|| {
            match gpu::vendor(Some(name)).pin {
                Pin::Registers => {
                    format!("asks for more blocks of {threads} threads than an SM of {name} holds")
                }
                Pin::Waves => format!("asks for more waves than a SIMD of {name} holds"),
            }
        })
    }

    fn more_spills(&self) -> Option<String> {
        let (_, message) = self.caused(Rule::Spills)?;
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
        let (weight, sentence) = self
            .caused(Rule::Launch)
            .or_else(|| self.caused(Rule::LaunchLimit))?;
        (weight != Weight::Inherited).then(|| format!("fails to launch ({sentence})"))
    }

    fn less_occupancy(&self, loosens: bool) -> Option<String> {
        let (_, message) = self.caused(Rule::Occupancy)?;
        // A looser limit may take back the occupancy that the tight one gave.
        let excused = match self.baseline {
            Some(_) => self.fires(Rule::Occupancy, self.baseline).is_none(),
            None => self.trial.spilled() < self.control.spilled(),
        };
        (!loosens || !excused).then(|| format!("loses occupancy ({message})"))
    }

    /// A budget that the trial exceeds with a figure that it raised. `of_spills` selects the figures that spills raise,
    /// or else all the others.
    fn over_budget(&self, of_spills: bool) -> Option<String> {
        let mut metrics = Metric::costs().filter(|metric| {
            (metric.applies_to(Kind::DeviceFunction) || *metric == Metric::SpilledRegisters)
                == of_spills
        });
        metrics.find_map(|metric| {
            let (limit, value) = (self.settings.budgets.of(metric)?, metric.of(&self.trial)?);
            (metric.against_budget(value) > limit && Some(value) > metric.of(&self.control)).then(
                || {
                    format!(
                        "passes its budget ({} {value}{}, where {limit} are allowed)",
                        gpu::vendor(self.arch.as_deref()).label(metric),
                        metric.unit()
                    )
                },
            )
        })
    }
}

pub fn summary(figures: &Figures, arch: &Option<Text>) -> String {
    let word = gpu::vendor(arch.as_deref()).words.register;
    let registers = format!("{} {word}s", figures.registers.unwrap_or(0));
    match (figures.spill_stores, figures.spilled()) {
        (Some(0), _) | (None, Some(0)) => format!("{registers} and no spills"),
        (Some(stores), _) => format!("{registers} and {stores} bytes of spills"),
        (None, Some(count)) => format!("{registers} and {count} spilled registers"),
        (None, None) => registers,
    }
}
