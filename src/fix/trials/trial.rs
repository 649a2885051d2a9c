//! One fix, tried on every file that it touches.

use super::plan::{Case, Planner, RELOCATABLE, summary};
use super::runner::{Job, Key, Outcome, Runner, key_of};
use super::unit::Tweak;
use crate::compare::pairing::{self, Group, MatchKind};
use crate::fix::advice::candidate::{Candidate, WHOLE_FILE};
use crate::fix::side_effects::Touched;
use crate::model::{Figures, Fix, FixKind, FixStatus, Function};
use crate::source::Site;

/// A candidate with its plan, or with the reason why it cannot be tried.
pub struct Proposal {
    pub candidate: Candidate,
    pub plan: Result<Plan, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub candidate: Candidate,
    pub loosens: bool,
    pub change: Tweak,
    /// For a source edit: the definition, and the edit as a diff.
    pub site: Option<Site>,
    pub patch: Option<String>,
    pub units: Vec<usize>,
}

impl Plan {
    pub fn jobs(&self) -> impl Iterator<Item = Job> {
        self.units.iter().map(|&unit| (unit, self.change.clone()))
    }

    /// Whether both set one and the same flag or attribute.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.candidate.kind == other.candidate.kind
            && self.site == other.site
            && self.units.iter().any(|unit| other.units.contains(unit))
    }
}

/// Each function with its unit, or the status of a trial that gave no figures, and why.
type Compared = Result<Vec<(usize, Key, Touched)>, (FixStatus, String)>;

/// A plan that has been run.
pub struct Trial<'a> {
    pub plan: &'a Plan,
    planner: &'a Planner<'a>,
    touched: Compared,
    /// For each touched function that is worse off, its place in `touched` and how.
    harms: Vec<(usize, String)>,
}

impl<'a> Trial<'a> {
    pub fn new(plan: &'a Plan, planner: &'a Planner<'a>, runner: &'a Runner) -> Self {
        let touched = touched(plan, planner, runner);
        let harms = (touched.iter().flatten().enumerate())
            .filter_map(|(at, (.., one))| Some((at, one.harm(plan.candidate, plan.loosens)?)))
            .collect();
        Self {
            plan,
            planner,
            touched,
            harms,
        }
    }

    /// The places in `touched` of the case's kernel: one for each file that holds it.
    fn own(&self, case: &Case) -> Vec<(usize, &Touched)> {
        let after = self.planner.findings[case.need.finding]
            .after
            .unwrap_or_default();
        (self.touched.iter().flatten().enumerate())
            .filter(|(_, (unit, key, _))| case.holders.contains(unit) && *key == case.key)
            .map(|(at, (.., one))| (at, one))
            .filter(|(_, one)| one.control.agrees_with(&after.figures))
            .collect()
    }

    /// What is left of the case's finding.
    fn remainder(&self, case: &Case) -> Option<String> {
        let finding = &self.planner.findings[case.need.finding];
        let before = finding.before.map(|before| before.figures);
        self.own(case).into_iter().find_map(|(_, one)| {
            let message = one.fires(finding.rule, before)?;
            Some(if one.trial == one.control {
                format!("nothing changes: it still has {}", summary(&one.trial))
            } else {
                format!("the finding stays ({message})")
            })
        })
    }

    /// The finding is gone, and nothing is worse off.
    pub fn mends(&self, case: &Case) -> bool {
        let covers = case
            .holders
            .iter()
            .all(|unit| self.plan.units.contains(unit));
        covers
            && self.harms.is_empty()
            && !self.own(case).is_empty()
            && self.remainder(case).is_none()
    }

    pub fn fix(&self, case: &Case) -> Fix {
        let mut fix = case.offer().fix(self.plan.candidate);
        let own = self.own(case);
        fix.result = own.first().map(|(_, one)| one.result());
        let (status, note) = match (&self.touched, self.objection(case), own.first()) {
            (Err((status, why)), ..) => (*status, why.clone()),
            (_, Some(objection), _) => (
                FixStatus::Rejected,
                format!("{} {objection}.", self.condition()),
            ),
            (Ok(touched), None, Some((_, one))) => self.approval(one, touched.len() - own.len()),
            (Ok(_), None, None) => (
                FixStatus::Untried,
                not_tried("the trial lost sight of the kernel"),
            ),
        };
        (fix.status, fix.note) = (status, Some(note));
        // A harmful fix is not made easy to apply.
        if self.mends(case) {
            self.make_pasteable(&mut fix, case);
        }
        fix
    }

    fn condition(&self) -> String {
        let Candidate { kind, value } = self.plan.candidate;
        match kind {
            FixKind::LaunchBounds => format!("With minimum blocks of {value}"),
            _ if self.plan.loosens => format!("When allowed {value} registers"),
            _ => format!("When pinned to {value}"),
        }
    }

    /// The kernel's own harm comes first, then a finding that stays, then harm to others.
    fn objection(&self, case: &Case) -> Option<String> {
        let own = self.own(case);
        let is_own = |(at, _): &&(usize, String)| own.iter().any(|(place, _)| place == at);
        let to_itself = self
            .harms
            .iter()
            .find(is_own)
            .map(|(_, harm)| format!("it {harm}"));
        to_itself.or_else(|| self.remainder(case)).or_else(|| {
            let ((at, harm), others) = self.harms.split_first()?;
            let (.., one) = self.touched.as_ref().ok()?.get(*at)?;
            let arch = one
                .arch
                .as_ref()
                .map(|arch| format!(" on {arch}"))
                .unwrap_or_default();
            let more = match others.len() {
                0 => String::new(),
                count => format!(", and it harms {count} more"),
            };
            Some(format!("it is mended, but {}{arch} {harm}{more}", one.name))
        })
    }

    fn approval(&self, own: &Touched, others: usize) -> (FixStatus, String) {
        let figures = summary(&own.trial);
        let mut units = self
            .plan
            .units
            .iter()
            .map(|&unit| &self.planner.units[unit]);
        if units.clone().any(|unit| unit.arguments.relocatable) {
            let note = format!("Not verified: {RELOCATABLE}. Unlinked, it has {figures}.");
            return (FixStatus::Untried, note);
        }
        let mut note = match others {
            0 => format!("It has {figures}."),
            1 => {
                format!("It has {figures}, and the one other kernel compiled with it is unharmed.")
            }
            _ => format!(
                "It has {figures}, and the {others} other kernels compiled with it are unharmed."
            ),
        };
        if self.plan.candidate.kind == FixKind::Maxnreg {
            note += " The attribute needs CUDA 12.4 or later.";
        } else if self.plan.site.is_none() {
            note = format!("{note} {WHOLE_FILE}");
            if units.any(|unit| unit.arguments.capped) {
                note += " Put it in place of the build's present cap, or after it.";
            }
        }
        (FixStatus::Verified, note)
    }

    fn make_pasteable(&self, fix: &mut Fix, case: &Case) {
        match &self.plan.change {
            Tweak::Edit(edit) => {
                (fix.edit, fix.patch) = (Some(edit.clone()), self.plan.patch.clone())
            }
            _ => {
                let flags = case.offer().family.cap_flags(fix.value);
                let units = self
                    .plan
                    .units
                    .iter()
                    .map(|&unit| &self.planner.units[unit]);
                let mut lines = Vec::from_iter(units.filter_map(|unit| unit.build_line(&flags)));
                lines.sort();
                lines.dedup();
                fix.build_line = (!lines.is_empty()).then(|| lines.join("\n"));
            }
        }
    }
}

pub fn not_tried(why: &str) -> String {
    format!("Not tried: {why}.")
}

fn touched(plan: &Plan, planner: &Planner, runner: &Runner) -> Compared {
    let untried = |why: &str| (FixStatus::Untried, not_tried(why));
    let mut touched = Vec::new();
    for job in plan.jobs() {
        let control = planner
            .control(job.0, runner)
            .map_err(|why| untried(&why))?;
        let trial = match runner.outcome(&job) {
            Outcome::Compiled(rows) => rows,
            Outcome::Refused(why) => {
                return Err((FixStatus::Rejected, format!("It does not compile: {why}")));
            }
            Outcome::NotRun(why) => return Err(untried(why)),
        };
        let kernels = pairing::groups(&control.kernels, &trial.kernels, false);
        let is_same = |group: &Group| {
            group.match_kind == MatchKind::SameName
                && !group.before.is_empty()
                && !group.after.is_empty()
        };
        if !kernels.iter().all(is_same) {
            return Err(untried("the trial gave other kernels than the control"));
        }
        let functions = pairing::groups(&control.functions, &trial.functions, false);
        for group in kernels.iter().chain(&functions) {
            for pair in group.pairs(false) {
                // A device function has no row while it does not spill.
                let before = pair.before.filter(|_| is_same(group));
                let row = |after| (job.0, key_of(after), compare(plan, planner, before, after));
                touched.extend(pair.after.map(row));
            }
        }
    }
    Ok(touched)
}

/// Gives both sides the name and the launch bound under which the gate knows the kernel.
fn compare(plan: &Plan, planner: &Planner, before: Option<&Function>, after: &Function) -> Touched {
    let unspilled = Figures {
        spill_stores: Some(0),
        spill_loads: Some(0),
        ..Figures::default()
    };
    let control = before.map_or(unspilled, |row| row.figures);
    let known = before
        .and_then(|row| planner.measured(row))
        .cloned()
        .unwrap_or_else(|| Function {
            name: crate::target::names::without_parameters(&after.name).into(),
            ..after.clone()
        });
    let (baseline, launch_bound) = planner.history(&known);
    let is_edited = plan
        .site
        .as_ref()
        .is_some_and(|site| planner.is_defined_at(after, site));
    Touched {
        settings: planner.run.gate.settings(&known),
        launched: planner.launched(&known),
        kind: after.kind,
        name: known.name,
        arch: known.arch,
        baseline,
        control: Figures {
            launch_bound,
            ..control
        },
        trial: Figures {
            launch_bound,
            ..after.figures
        },
        edited_bound: after.figures.launch_bound.filter(|_| is_edited),
    }
}
