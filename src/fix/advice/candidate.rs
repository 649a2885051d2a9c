//! The flags and attributes that can give a kernel another register count.

use super::goal::{Candidate, Goal};
use super::need::{self, Need};
use super::waves;
use crate::fix::edit::{self, Attribute, Narrowing, Setting};
use crate::gpu::compilers::Family;
use crate::gpu::{self, Pin, Target, names};
use crate::model::{Finding, FixKind, Function, Rule};
use crate::source::{LimitKind, Site};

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
    /// `__block_size__`, which bounds the block and allows no launch bounds beside it.
    BlockSize,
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
        let mut words = sites.iter().flat_map(|site| &site.definition.specifiers);
        let is_sized = words.any(|word| word == "__block_size__");
        if is_sized && limits().next().is_none() {
            Self::BlockSize
        } else if bound.is_some() && !is_sized || may_be_bounded && written(LimitKind::LaunchBounds)
        {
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

/// What can be offered for one kernel.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub family: Family,
    pub limiter: Limiter,
    /// Whether `__maxnreg__` may be added to a kernel that has none.
    pub has_maxnreg: bool,
    /// The largest block of any kernel of its definition, if launch bounds may be added for that.
    pub largest_block: Option<u32>,
    /// Whether ptxas can be asked to spill to shared memory.
    pub has_smem_spilling: bool,
    /// Whether nvcc may compile the same source.
    pub may_be_cuda: bool,
    pub site: Option<&'a Site>,
}

impl<'a> Offer<'a> {
    /// The fixes for one of the goal's register counts. The one that affects the fewest kernels comes first.
    pub fn candidates(&self, goal: Goal, attempt: usize, finding: &Finding) -> Vec<Candidate> {
        if pin(finding) == Pin::Waves {
            return waves::candidates(goal, attempt, finding, self.site, self.may_be_cuda);
        }
        // What it costs in shared memory can be judged only for a known block.
        let knows_block = finding
            .after
            .is_some_and(|after| after.block_size.is_some());
        let may_share = self.has_smem_spilling && knows_block && goal.loosens() && attempt == 0;
        let mut candidates = self.limits(goal, attempt, finding);
        candidates.extend(may_share.then_some(Candidate {
            kind: FixKind::SmemSpilling,
            value: 0,
        }));
        candidates
    }

    fn limits(&self, goal: Goal, attempt: usize, finding: &Finding) -> Vec<Candidate> {
        let Some(count) = goal.registers(attempt) else {
            return Vec::new();
        };
        let pin = |kind| Candidate { kind, value: count };
        match self.limiter {
            Limiter::LaunchBounds(Some(threads)) => {
                let arch = finding.arch.as_deref().and_then(gpu::find);
                let blocks = arch.and_then(|arch| minimum_blocks(arch, threads, count, goal));
                let kind = FixKind::LaunchBounds;
                Vec::from_iter(blocks.map(|value| Candidate { kind, value }))
            }
            Limiter::LaunchBounds(None) | Limiter::Attribute => Vec::new(),
            // No limit was seen, and the register count did not fall, so there is nothing to loosen.
            Limiter::Unknown | Limiter::Nothing
                if goal.loosens() && fallen_from(finding).is_none() =>
            {
                Vec::new()
            }
            Limiter::BlockSize if goal.loosens() => Vec::new(),
            Limiter::Maxnreg | Limiter::BlockSize => vec![pin(FixKind::Maxnreg)],
            _ => {
                let arch = finding.arch.as_deref().and_then(gpu::find);
                let blocks = arch
                    .zip(self.largest_block)
                    .and_then(|(arch, threads)| minimum_blocks(arch, threads, count, goal));
                let bounds = blocks.map(|value| Candidate {
                    kind: FixKind::LaunchBounds,
                    value,
                });
                bounds
                    .into_iter()
                    .chain(self.has_maxnreg.then(|| pin(FixKind::Maxnreg)))
                    .chain([pin(FixKind::Maxrregcount)])
                    .collect()
            }
        }
    }

    /// The flag or attribute for this kernel.
    pub fn text(&self, Candidate { kind, value }: Candidate, name: &str) -> String {
        let as_written = self.attribute(kind).and_then(|attribute| {
            attribute.text(
                &match attribute.expression().and(condition(attribute, name)) {
                    Some(own) => Setting::Each(vec![(own, value)]),
                    None => Setting::All(value),
                },
            )
        });
        as_written.unwrap_or_else(|| match (kind, self.limiter) {
            (FixKind::Maxrregcount, _) => self.family.cap_flags(value).join(" "),
            (FixKind::LaunchBounds, Limiter::LaunchBounds(Some(threads))) => {
                edit::spell(kind, &format!("{threads}, {value}"), self.site)
            }
            _ => edit::spell(kind, &value.to_string(), self.site),
        })
    }

    pub fn attribute(&self, kind: FixKind) -> Option<Attribute<'a>> {
        let site = self
            .site
            .filter(|_| kind != FixKind::Maxrregcount && !kind.is_at_cause())?;
        Some(Attribute {
            site,
            kind,
            threads: self.largest_block.filter(|_| kind == FixKind::LaunchBounds),
        })
    }

    /// Sets the finding's advice, and its fixes to untried ones.
    pub fn suggest(&self, need: &Need, finding: &mut Finding) {
        let untried = |candidate: Candidate| {
            let reach = self.reach(candidate, &finding.name);
            let note = match need.goal.loosens() {
                true => reach,
                false => format!("{reach} {MAY_SPILL}"),
            };
            candidate.untried(self.text(candidate, &finding.name), note)
        };
        let candidates = self.candidates(need.goal, 0, finding);
        finding.fixes = candidates.into_iter().map(untried).collect();
        finding.advice = match need.goal {
            goal if pin(finding) == Pin::Waves => waves::advice(goal, finding, self.site),
            Goal::Tighten(count, _) => self.advice_on_pin(count, !finding.fixes.is_empty()),
            Goal::Loosen(..) => Some(self.advice_on_spill(finding)),
            Goal::AtLimit => Some(advice_at_limit(finding)),
        };
        add_smaller_blocks(finding);
        if let Some(most) = need::for_largest_block(finding) {
            add_advice(
                finding,
                &format!(
                    "If you launch blocks of 1024 threads, hold it to {most} registers even if it spills."
                ),
            );
        }
    }

    fn reach(&self, candidate: Candidate, name: &str) -> String {
        let tuned = self
            .attribute(candidate.kind)
            .and_then(|attribute| Some((attribute, attribute.expression()?)));
        match tuned {
            _ if candidate.kind == FixKind::Maxrregcount => WHOLE_FILE.to_owned(),
            None => "It covers every instantiation and architecture of the kernel.".to_owned(),
            Some((attribute, _)) if condition(attribute, name).is_some() => {
                "It covers every architecture of this instantiation.".to_owned()
            }
            Some((_, expression)) => format!(
                "Keep `{expression}`, and make it give {} for this kernel.",
                candidate.value
            ),
        }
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
            Limiter::BlockSize => "its __block_size__ (fewer threads)",
            Limiter::LaunchBounds(_) => "its launch bounds (fewer minimum blocks or threads)",
            _ => "any cap or launch bound on it",
        };
        match fallen_from(finding) {
            Some(old) => format!("Allow {old} registers again: loosen {limit}."),
            None => format!("It needs more registers: loosen {limit}, or keep fewer values live."),
        }
    }
}

pub fn pin(finding: &Finding) -> Pin {
    gpu::vendor(finding.arch.as_deref()).pin
}

pub fn add_advice(finding: &mut Finding, sentence: &str) {
    let earlier = finding.advice.take().map(|advice| advice + " ");
    finding.advice = Some(earlier.unwrap_or_default() + sentence);
}

/// For a failed launch.
pub fn add_smaller_blocks(finding: &mut Finding) {
    let largest = finding.after.and_then(|after| after.max_block_size);
    if let (Rule::Launch, Some(largest)) = (finding.rule, largest) {
        let way = format!("With no fix, launch the kernel in blocks of at most {largest} threads.");
        add_advice(finding, &way);
    }
}

fn advice_at_limit(finding: &Finding) -> String {
    const FEWER_VALUES: &str = "keep fewer values live, for example by unrolling less.";
    let after = finding.after.unwrap_or_default();
    let arch = finding.arch.as_deref().and_then(gpu::find);
    let is_held = arch.is_some_and(|arch| after.figures.registers < Some(arch.max_registers()));
    match need::largest_block(&after).filter(|_| is_held) {
        Some(threads) => format!(
            "It already has every register that a block of {threads} threads allows: use smaller blocks, or {FEWER_VALUES}"
        ),
        None => format!(
            "It already has every register that it can use, so no cap helps: {FEWER_VALUES}"
        ),
    }
}

/// What picks this instantiation out of its template.
fn condition(attribute: Attribute, name: &str) -> Option<String> {
    Narrowing::of(&attribute.site.definition, &[name], &[name])?.condition(name)
}

/// The old register count, if it was higher.
pub fn fallen_from(finding: &Finding) -> Option<u32> {
    let old = finding.before?.figures.registers;
    old.filter(|_| old > finding.after.and_then(|after| after.figures.registers))
}

/// The second argument of `__launch_bounds__` that holds a kernel to `count` registers or, for a
/// spill, lets it have them.
fn minimum_blocks(arch: &'static dyn Target, threads: u32, count: u32, goal: Goal) -> Option<u32> {
    let fitting = |registers| arch.minimum(registers, threads);
    if goal.loosens() {
        return Some(fitting(count).max(1));
    }
    // Where `count` is inside a step of whole blocks, it takes the step below.
    let blocks = fitting(count).max(fitting(count + 1) + 1);
    // ptxas ignores minimum blocks that the GPU cannot hold.
    Some(blocks).filter(|&blocks| arch.has_room_for(blocks, threads))
}
