//! A finding's evidence in words. They repeat neither the kernel's name nor its architecture.

use std::fmt;

use itertools::Itertools;

use crate::gpu::{self, Vendor, Words};
use crate::model::{
    Basis, Effect, Evidence, Finding, Kind, LaunchDoubt, Metric, Moved, Obstacle, OccupancyChange,
    OptIn, Overrun, Rule, SpillSite, Timed,
};

/// Plain text, written `lead: rest`.
pub struct Sentence {
    /// The figures that moved, where the rest says what that costs.
    pub lead: Option<String>,
    pub rest: String,
}

impl fmt::Display for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lead
            .iter()
            .try_for_each(|lead| write!(f, "{lead}: "))?;
        f.write_str(&self.rest)
    }
}

impl Sentence {
    pub fn of(finding: &Finding) -> Self {
        let Some(message) = &finding.message else {
            let arch = finding.arch.as_deref();
            return Self::new(finding.rule, finding.kind, arch, &finding.evidence);
        };
        let parts = message
            .split_once(": ")
            .filter(|(lead, _)| lead.contains('→'));
        Self {
            lead: parts.map(|(lead, _)| lead.to_owned()),
            rest: parts.map_or(&**message, |(_, rest)| rest).to_owned(),
        }
    }

    pub fn new(rule: Rule, kind: Kind, arch: Option<&str>, evidence: &Evidence) -> Self {
        let vendor = gpu::vendor(arch);
        let shared = vendor.label(Metric::Shared);
        let mut figures = Vec::from_iter(evidence.moved.iter().map(|one| moved(one, vendor)));
        if let Some((before, after)) = evidence.dynamic_shared {
            figures.push(format!("dynamic {shared} {before} → {after} bytes"));
        }
        let figures = (!figures.is_empty()).then(|| figures.join(", "));
        let (mut lead, mut rest) = match effect(evidence, kind, vendor) {
            Some(cost) => (figures, cost),
            None => (None, figures.unwrap_or_else(|| rule.summary().to_owned())),
        };
        if let Effect::Gain { is_steep: true, .. } = evidence.effect {
            rest += "; a drop of a quarter or more may mean that the compiler now recomputes values, so check timings";
        }
        if let Some((kernels @ 2.., cause)) = &evidence.shared_count {
            rest += &format!(
                "; this holds for {kernels} kernels, as GCC gives all of a program's OpenMP regions the count of the heaviest"
            );
            rest.extend(cause.iter().map(|name| format!(", `{name}`")));
        }
        rest += match evidence.launch_doubt {
            Some(LaunchDoubt::OtherArch) => {
                " (the host code may keep this size for another architecture)"
            }
            Some(LaunchDoubt::OldBoundUnknown) => {
                " (the baseline cannot say whether that is new; update it)"
            }
            None => "",
        };
        if evidence.is_cooperative {
            rest +=
                "; a cooperative launch needs all of its blocks resident, so it may stop launching";
        }
        if evidence.among_namesakes {
            rest += " (several kernels have this name)";
        }
        if evidence.is_guessed {
            rest += " (its old name is a guess)";
        }
        if evidence.is_inherited {
            rest += " (inherited: the base commit has this too)";
        }
        if evidence.is_unfounded {
            rest += " (this change loosens the baseline so, but its build has no such loss; an accept takes that back)";
        }
        match evidence.timed {
            Some(timed) if rule == Rule::Slower => (lead, rest) = (None, timing(timed)),
            Some(timed) if timed.is_slower() => {
                let figures = lead.map(|lead| format!(", with {lead}"));
                lead = Some(timing(timed) + &figures.unwrap_or_default());
            }
            Some(timed) => rest += &format!("; yet it is no slower, and {}", timing(timed)),
            None => {}
        }
        Self { lead, rest }
    }
}

fn timing(timed: Timed) -> String {
    let before = timed.before as f64 / 1000.0 / f64::from(timed.launches);
    let launches = match timed.launches {
        1 => "its one launch".to_owned(),
        count => format!("each of {count} launches"),
    };
    let (after, noise) = (
        before * f64::from(timed.ratio),
        100.0 * f64::from(timed.noise),
    );
    format!(
        "takes {} times as long ({before:.1} → {after:.1} µs for {launches}, noise {noise:.1}%)",
        timed.ratio
    )
}

/// What one line spills.
pub fn spill_site(site: &SpillSite) -> String {
    let loops = match site.loop_depth {
        0 => "outside loops".to_owned(),
        1 => "in a loop".to_owned(),
        depth => format!("{depth} loops deep"),
    };
    let index = if site.indexed {
        ", at an index known only at run time"
    } else {
        ""
    };
    format!(
        "{} bytes of stores and {} of loads, {loops}{index}",
        site.stores, site.loads
    )
}

fn moved(moved: &Moved, vendor: &Vendor) -> String {
    let (label, unit) = (vendor.label(moved.metric), moved.metric.unit());
    format!("{label} {} → {}{unit}", moved.before, moved.after)
}

fn effect(evidence: &Evidence, kind: Kind, vendor: &Vendor) -> Option<String> {
    let Words {
        register,
        block: group,
        local_memory,
        ..
    } = vendor.words;
    let limit = vendor.label(Metric::LaunchBound);
    let spill_cost =
        format!("spilled values go through {local_memory}, which is far slower than registers");
    Some(match &evidence.effect {
        Effect::None => return None,
        Effect::AboveBound { block, bound, is_policys } => {
            let whose = if *is_policys { "the policy's" } else { "a launch's" };
            format!("{whose} {group} size of {block} is above the kernel's {limit} of {bound} threads, so it does not launch")
        }
        Effect::NoLaunch {
            block,
            obstacle,
            launched_before,
        } => {
            let fails = match launched_before {
                None => "does not launch:",
                Some(false) => "does not launch, as in the baseline:",
                Some(true) if evidence.moved.is_empty() && evidence.dynamic_shared.is_none() => "no longer launches:",
                Some(true) => "no longer launches, as",
            };
            let size = block.map_or("any size".to_owned(), |block| format!("{block} threads"));
            format!("a {group} of {size} {fails} {}", self::obstacle(obstacle, vendor))
        }
        Effect::Overdraft { block, asked, pool } => format!("a block of {block} threads hangs, as its warpgroups ask setmaxnreg for {asked} registers and it starts with {pool}"),
        Effect::MayOverdraw => "it hangs if its warpgroups now ask setmaxnreg for more registers than the block starts with, and this run cannot tell".into(),
        Effect::UnseenOptIn { bytes } => format!("a launch with {bytes} bytes of dynamic shared memory needs cudaFuncSetAttribute to ask for that much for this kernel, and this run cannot see that it does"),
        Effect::LowerOptIn(before, after) => {
            let [before, after] = [before, after].map(|side| match side {
                OptIn::None => "none that this run can see".to_owned(),
                OptIn::Unknown => "an amount chosen at run time".to_owned(),
                OptIn::Bytes(bytes) => format!("{bytes} bytes"),
                OptIn::Most => "what the device has".to_owned(),
            });
            format!("the dynamic shared memory that cudaFuncSetAttribute asks for it went from {before} to {after}, and this run cannot tell what its launches need")
        }
        Effect::Resized([before, after], change) => format!("the {group} went from {before} to {after} threads: {} → {} {}", change.before, change.after, change.unit),
        Effect::Occupancy {
            change,
            largest_block,
        } => {
            occupancy(change, group)
                + &match largest_block {
                    Some((largest, true)) => {
                        format!("; {group}s above {largest} threads no longer launch")
                    }
                    Some((largest, false)) => {
                        format!("; {group}s of up to {largest} threads still launch")
                    }
                    None => String::new(),
                }
        }
        Effect::LowerLimit {
            before,
            after,
            is_certain: true,
        } => format!(
            "the {limit} is now {after} threads, so {group}s of {} to {before} no longer launch",
            after + 1
        ),
        Effect::LowerLimit { after, .. } => format!(
            "the {limit} is {after} threads, and the baseline cannot say whether that is new; update it"
        ),
        Effect::MaySpill => {
            "a new kernel with a stack, and this run cannot see whether that holds spills".into()
        }
        Effect::MaySpillMore => {
            "this run cannot see spill counts, and spills can grow while the stack shrinks".into()
        }
        Effect::OtherLinkStage {
            is_linked_now: true,
        } => "the baseline has a lower bound from before the device link, \
            so the registers are not gated until it is updated"
            .into(),
        Effect::OtherLinkStage { .. } => {
            "there was no device link, so the registers are a lower bound and \
            are not compared with the baseline's"
                .into()
        }
        Effect::StaleLimit(count, change) => format!("ptxas takes its limit as a target; without that it needs only {count} {register}s: {}", occupancy(change, group)),
        Effect::UnknownLimits => {
            "the architecture's limits are unknown, so any rise counts as lost occupancy".into()
        }
        Effect::FreeAtBound {
            bound,
            smaller_blocks: step,
        } => format!(
            "free at the {limit} of {bound} threads, but smaller {group}s go from {} to {} {}",
            step.before, step.after, step.unit
        ),
        Effect::FreeAtBlockSize(block) => {
            format!("no occupancy lost with {group}s of {block} threads")
        }
        Effect::WithinStep {
            occupancy,
            unit,
            top,
        } => format!("no occupancy lost; {occupancy} {unit} hold up to {top} {register}s"),
        Effect::AsManyBlocks(block) => format!("as many {group}s of {block} threads still fit"),
        Effect::BlockSizeUnknown => "the cost depends on the block size, which is unknown".into(),
        Effect::Gain {
            occupancy: step, ..
        } => occupancy(step.as_ref()?, group),
        Effect::FirstSpills { stores, loads } => {
            let subject = match kind {
                Kind::Kernel => "a new kernel that spills",
                Kind::DeviceFunction => "this device function now spills",
            };
            format!("{subject}: {stores} bytes of stores, {loads} of loads; {spill_cost}")
        }
        Effect::FirstSpilledRegisters(counts) => format!(
            "a new kernel that spills: {}",
            counts.iter().map(|(metric, count)| format!("{count} {}", vendor.label(*metric))).join(", ")
        ),
        Effect::MoreSpills => spill_cost,
        Effect::SpillsInRegisters => "these spills go to other registers and not to memory, which costs little".into(),
        Effect::CalleeSpills => format!("a function that it calls spills, or an array is kept in {local_memory}, which is far slower than registers"),
        Effect::TakenForSpills => {
            "there are no spill counts to compare, so this growth is taken for spills".into()
        }
        Effect::SpillsUnseen { stores, loads } => format!(
            "the baseline has {stores} bytes of spill stores and {loads} of loads, and this run \
             cannot see spill counts; spills can grow while the stack shrinks"
        ),
        Effect::SpillBudgetUnseen(limit) => format!(
            "the policy allows {limit} bytes of spills, and this run cannot see spill counts"
        ),
        Effect::MoreLocalMemory => format!("each thread takes more {local_memory}"),
        Effect::ToolkitStack => format!("each thread takes more {local_memory}, for the arguments of a call such as printf, or the slow path of sin or cos"),
        Effect::LocalArray => format!("values moved to {local_memory}, which is far slower than registers"),
        Effect::OverBudget(overruns) => overruns.iter().map(|one| overrun(one, vendor)).join("; "),
        Effect::NewNotes(notes) => format!(
            "ptxas reports a potential performance loss ({}); the build's output has its reason",
            notes.join(", ")
        ),
        Effect::New { registers, smaller_block } => {
            let limit = smaller_block.as_ref().map(|(own, other, arch)| format!(" allow at most {own} threads per {group}, where the same kernel allows {other} on {arch}"));
            let rest = match evidence.needs_no_update {
                true => "a new kernel",
                false => "not in the baseline, so later changes to it go unchecked until you update that",
            };
            format!("{registers} {register}s{}; {rest}", limit.unwrap_or_default())
        }
        Effect::Missing => "in the baseline but not measured, perhaps because it was not rebuilt; build everything \
            first, or use --partial"
            .into(),
        Effect::LeftOut(files) => format!("in the baseline but not measured, and this run left out {files}; build \
            everything first, give the build folder as an input, or use --partial"),
        Effect::Removed if evidence.needs_no_update => "no longer in the build".into(),
        Effect::Removed => "no longer in the build, though every known source was compiled; update the baseline to drop it".into(),
        Effect::Recount { more, registers } => {
            let how = if *more { "more" } else { "fewer" };
            format!("{how} kernels of this name have {registers} {register}s")
        }
        Effect::PartlyRebuilt => "only some kernels of this name were rebuilt, and which ones is \
                                  a guess; check a full build"
            .into(),
        Effect::NoSpillsToCompare => {
            "this device function spills, and the baseline has no spill counts to compare".into()
        }
        Effect::StoppedSpilling => "this device function no longer spills, or is gone".into(),
        Effect::Renamed { was, guess: None } => format!("was `{was}`"),
        Effect::Renamed {
            was,
            guess: Some(reason),
        } => format!("was `{was}`; a guess, as {reason}"),
        Effect::NoBaseline { variant } => format!(
            "there is no baseline for the variant `{variant}` yet, so nothing is gated; \
             run `regguard update` on the same build and commit the file that it writes"
        ),
        Effect::Toolchain(change) => format!(
            "the toolchain changed: {} → {}",
            change.before, change.after
        ),
        Effect::Flags(change) => {
            let (sources, [went, came]) = &**change;
            let parts = [("without", went), ("with", came)].into_iter().filter(|(_, flags)| !flags.is_empty());
            let parts = String::from_iter(parts.map(|(word, flags)| format!(", now {word} `{flags}`")));
            format!("the flags of {sources} changed{parts}")
        }
        Effect::FlagsUnknown => "the baseline has no flags, so a change of them is not noticed until it is updated".into(),
        Effect::LibraryVersion => {
            "the CUB/Thrust version changed; beyond launches and budgets, its kernels \
 are not gated until the baseline is updated"
                .into()
        }
    })
}

fn obstacle(obstacle: &Obstacle, vendor: &Vendor) -> String {
    let (register, block) = (vendor.words.register, vendor.words.block);
    let shared = vendor.label(Metric::Shared);
    match obstacle {
        Obstacle::Registers {
            largest_block: 1024,
            ..
        } => format!("no {block} has more than 1024 threads"),
        Obstacle::Registers {
            count,
            largest_block,
        } => format!("{count} {register}s allow at most {largest_block} threads"),
        Obstacle::NoOptIn { needed, most } => format!(
            "it needs {needed} bytes of shared memory, which is above {most}, and no cudaFuncSetAttribute asks for that much for this kernel"
        ),
        Obstacle::Shared { needed, most } => {
            format!("it needs {needed} bytes of {shared} and a {block} can have {most}")
        }
    }
}

fn occupancy(change: &OccupancyChange, block: &str) -> String {
    let step = format!("{} → {} {}", change.before, change.after, change.unit);
    match change.basis {
        Basis::RegistersAlone => {
            format!("{step} (block size unknown)")
        }
        Basis::Blocks {
            size,
            before,
            after,
        } if before != after => format!("{step} ({before} → {after} {block}s of {size} threads)"),
        Basis::LikelyBlocks {
            size,
            before,
            after,
        } => format!(
            "{step} ({before} → {after} {block}s if they have {size} threads; the size is unknown)"
        ),
        Basis::SmallerBlocks => format!("{step} in {block}s small enough to launch"),
        Basis::Blocks { .. } | Basis::ResizedBlocks => step,
    }
}

fn overrun(overrun: &Overrun, vendor: &Vendor) -> String {
    let (metric, value, limit) = (overrun.metric, overrun.value, overrun.limit);
    let key = metric.budget().map_or("budget", |(_, key)| key);
    let unit = match metric.against_budget(value) {
        same if same == value => metric.unit().to_owned(),
        bytes => format!(" ({bytes} bytes)"),
    };
    format!(
        "{} {value}{unit}, above the policy's {key} of {limit}",
        vendor.label(metric)
    )
}
