//! The flags and attributes that can give a kernel another register count.

use super::need::{Goal, Need};
use crate::model::{Finding, Fix, FixKind, FixStatus, Function};
use crate::source::{LimitKind, Site};
use crate::target::compilers::Family;
use crate::target::{self, Load, Target, names};

pub const WHOLE_FILE: &str = "The flag covers every kernel in the file.";
const MAY_SPILL: &str = "Check that nothing starts to spill: that can cost more than it gains.";

/// What is known to limit a kernel's registers today.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limiter {
    /// Nothing was seen, though a log does not show everything.
    Unknown,
    /// Its compile command and its code were seen, and hold no limit.
    Nothing,
    Flag,
    Maxnreg,
    /// With the maximum of threads, where that is known.
    LaunchBounds(Option<u32>),
    /// Launch bounds or `__maxnreg__`: either makes ptxas ignore the flag.
    Attribute,
}

impl Limiter {
    /// From the figures, what ptxas said about `row`, and the source.
    pub fn seen(finding: &Finding, row: Option<&Function>, sites: &[Site]) -> Self {
        // A directive takes no attribute, and the routine around it is host code.
        if names::region_of(&finding.name).is_some() {
            let is_capped = row.is_some_and(|row| row.register_cap.is_some());
            return if is_capped { Self::Flag } else { Self::Unknown };
        }
        let measured = row.and_then(|row| row.figures.launch_bound);
        let bound = measured.or(finding.after.and_then(|after| after.figures.launch_bound));
        let limits = || sites.iter().flat_map(|site| &site.definition.limits);
        let written = |kind| limits().any(|limit| limit.kind == kind);
        let literal = || {
            let limit = Site::sole(sites)?.limit(LimitKind::LaunchBounds)?;
            limit.arguments.first()?.0.parse().ok()
        };
        // An attribute can be switched off by the preprocessor, which a binary would show.
        let may_be_bounded = !row.is_some_and(|row| row.bound_known);
        let unexplained = row.is_some_and(|row| row.ignores_cap)
            || may_be_bounded && sites.iter().any(|site| site.limited_by_macro);
        if bound.is_some() || may_be_bounded && written(LimitKind::LaunchBounds) {
            Self::LaunchBounds(bound.or_else(literal))
        } else if written(LimitKind::Maxnreg) {
            Self::Maxnreg
        } else if unexplained {
            Self::Attribute
        } else if row.is_some_and(|row| row.register_cap.is_some()) {
            Self::Flag
        } else {
            Self::Unknown
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Candidate {
    pub kind: FixKind,
    /// Registers, or for launch bounds the minimum blocks.
    pub value: u32,
}

/// What can be offered for one kernel.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub family: Family,
    pub limiter: Limiter,
    /// Whether `__maxnreg__` may be added to a kernel that has none.
    pub has_maxnreg: bool,
    pub site: Option<&'a Site>,
}

impl Offer<'_> {
    /// The narrowest comes first.
    pub fn candidates(&self, goal: Goal, attempt: usize, finding: &Finding) -> Vec<Candidate> {
        let Some(count) = goal.registers(attempt) else {
            return Vec::new();
        };
        let pin = |kind| Candidate { kind, value: count };
        match self.limiter {
            Limiter::LaunchBounds(Some(threads)) => {
                let arch = finding.arch.as_deref().and_then(target::find);
                let blocks = arch.and_then(|arch| minimum_blocks(arch, threads, count, goal));
                let kind = FixKind::LaunchBounds;
                Vec::from_iter(blocks.map(|value| Candidate { kind, value }))
            }
            Limiter::LaunchBounds(None) | Limiter::Attribute => Vec::new(),
            // A count that did not fall is no sign of a cap.
            Limiter::Unknown | Limiter::Nothing
                if goal.loosens() && fallen_from(finding).is_none() =>
            {
                Vec::new()
            }
            Limiter::Maxnreg => vec![pin(FixKind::Maxnreg)],
            _ if self.has_maxnreg => vec![pin(FixKind::Maxnreg), pin(FixKind::Maxrregcount)],
            _ => vec![pin(FixKind::Maxrregcount)],
        }
    }

    /// The candidate, untried and with no note.
    pub fn fix(&self, candidate: Candidate) -> Fix {
        let Candidate { kind, value } = candidate;
        let text = match kind {
            FixKind::Maxrregcount => self.family.cap_flags(value).join(" "),
            FixKind::Maxnreg => format!("__maxnreg__({value})"),
            FixKind::LaunchBounds => self.bounds_text(value),
        };
        Fix {
            kind,
            value,
            text,
            status: FixStatus::Untried,
            result: None,
            note: None,
            patch: None,
            edit: None,
            build_line: None,
        }
    }

    fn bounds_text(&self, blocks: u32) -> String {
        let limit = (self.site).and_then(|site| site.limit(LimitKind::LaunchBounds));
        let threads = match (
            limit.and_then(|limit| limit.arguments.first()),
            self.limiter,
        ) {
            (Some((written, _)), _) => Vec::from_iter(written.split_whitespace()).join(" "),
            (None, Limiter::LaunchBounds(Some(threads))) => threads.to_string(),
            (None, _) => "...".to_owned(),
        };
        if self.site.is_some_and(|site| site.definition.fortran) {
            format!("launch_bounds({threads}, {blocks})")
        } else {
            format!("__launch_bounds__({threads}, {blocks})")
        }
    }

    /// Sets the finding's advice, and its fixes to untried ones.
    pub fn suggest(&self, need: &Need, finding: &mut Finding) {
        let untried = |candidate: Candidate| {
            let reach = match candidate.kind {
                FixKind::Maxrregcount => WHOLE_FILE,
                _ => "It covers every instantiation and architecture of the kernel.",
            };
            let note = match need.goal {
                Goal::Tighten(_) => format!("{reach} {MAY_SPILL}"),
                Goal::Loosen(..) => reach.to_owned(),
            };
            Fix {
                note: Some(note),
                ..self.fix(candidate)
            }
        };
        let candidates = self.candidates(need.goal, 0, finding);
        finding.fixes = candidates.into_iter().map(untried).collect();
        finding.advice = match need.goal {
            Goal::Tighten(count) => self.advice_on_pin(count, !finding.fixes.is_empty()),
            Goal::Loosen(..) => Some(self.advice_on_spill(finding)),
        };
    }

    fn advice_on_pin(&self, count: u32, has_fix: bool) -> Option<String> {
        let remedy = match self.limiter {
            _ if has_fix => return None,
            Limiter::LaunchBounds(_) => "It has launch bounds: raise their minimum blocks",
            _ => "It has launch bounds or a limit of its own: tighten that",
        };
        Some(format!(
            "{remedy} until it is held to {count} registers. A cap on the file would be ignored."
        ))
    }

    fn advice_on_spill(&self, finding: &Finding) -> String {
        let limit = match self.limiter {
            Limiter::Nothing if fallen_from(finding).is_none() => {
                return "No cap or launch bound holds it back, so none can be loosened: \
                        keep fewer values live."
                    .to_owned();
            }
            Limiter::Flag => "the file's cap",
            Limiter::Maxnreg => "its __maxnreg__",
            Limiter::LaunchBounds(_) => "its launch bounds (fewer minimum blocks or threads)",
            _ => "any cap or launch bound on it",
        };
        match fallen_from(finding) {
            Some(old) => format!("Allow {old} registers again: loosen {limit}."),
            None => format!("It needs more registers: loosen {limit}, or keep fewer values live."),
        }
    }
}

/// The old register count, if it was higher.
fn fallen_from(finding: &Finding) -> Option<u32> {
    let old = finding.before?.figures.registers;
    old.filter(|_| old > finding.after.and_then(|after| after.figures.registers))
}

/// The second argument of `__launch_bounds__` that holds a kernel to `count` registers or, for a
/// spill, lets it have them.
fn minimum_blocks(arch: &'static dyn Target, threads: u32, count: u32, goal: Goal) -> Option<u32> {
    let fitting = |registers| {
        arch.blocks(&Load::of_registers(registers, Some(threads)))
            .unwrap_or(0)
    };
    if goal.loosens() {
        return Some(fitting(count).max(1));
    }
    // Where `count` is inside a step of whole blocks, it takes the step below.
    let blocks = fitting(count).max(fitting(count + 1) + 1);
    // ptxas ignores minimum blocks that the GPU cannot hold.
    Some(blocks).filter(|&blocks| arch.has_room_for(blocks, threads))
}
