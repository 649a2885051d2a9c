//! How long one kernel takes in one build against another, and how sure that is.

use std::collections::BTreeMap;

use crate::gpu::names;
use crate::model::{Function, Ran, Shape, Text, Timed, Trace};

/// The driver gives a kernel no fewer registers than this.
const FEWEST_REGISTERS: u32 = 16;
/// The share of a kernel's time in each run that the matching launches must have.
const LEAST_MATCHED: f64 = 0.9;

/// Why a kernel has no ratio.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    NeverRan,
    OtherGpu,
    OtherCode,
    OtherLaunches,
    OtherBlock,
    Namesakes,
    NoKernel,
    NoKernelBefore,
    Noise,
}

impl Doubt {
    /// Worded to follow the kernels' names.
    pub fn reason(self) -> &'static str {
        match self {
            Self::NeverRan => "it did not run in every round with both builds",
            Self::OtherGpu => "this GPU is of another architecture",
            Self::OtherCode => {
                "what ran cannot be shown to be what was built; let the command run the build's own files, by relative paths"
            }
            Self::OtherLaunches => {
                "the two builds launch it with other grids or blocks, or not as often"
            }
            Self::OtherBlock => "it did not run with each of its known block sizes",
            Self::Namesakes => "several kernels have its name",
            Self::NoKernel => "a device function has no time of its own",
            Self::NoKernelBefore => "the base commit has no kernel with its old figures",
            Self::Noise => {
                "the runs differ too much to tell, or its launches are too short; use an idle GPU, or a larger problem"
            }
        }
    }
}

/// A kernel as it was built, and a trace of that build for each round.
#[derive(Clone, Copy)]
pub struct Runs<'a> {
    pub row: &'a Function,
    pub rounds: &'a [Trace],
}

/// The `90` of `sm_90a`.
pub fn generation(row: &Function) -> Option<u32> {
    let arch = row.arch.as_deref()?.strip_prefix("sm_")?;
    arch.trim_end_matches(char::is_alphabetic).parse().ok()
}

fn key(row: &Function) -> Option<(Text, u32)> {
    Some((
        names::stable(row.symbol.as_deref()?).into(),
        generation(row)?,
    ))
}

/// What this row's kernel did, if it is what ran under its name.
pub fn find<'a>(row: &Function, trace: &'a Trace) -> Result<&'a Ran, Doubt> {
    let ran = key(row).and_then(|key| trace.get(&key)).ok_or_else(|| {
        // One command runs on few GPUs, so a few kernels show them all.
        match trace
            .keys()
            .take(100)
            .any(|(_, gpu)| Some(*gpu) == generation(row))
        {
            true => Doubt::NeverRan,
            false => Doubt::OtherGpu,
        }
    })?;
    let built = row
        .figures
        .registers
        .map(|count| count.max(FEWEST_REGISTERS));
    let is_built = ran
        .registers
        .iter()
        .all(|&count| Some(count.max(FEWEST_REGISTERS)) == built);
    is_built.then_some(ran).ok_or(Doubt::OtherCode)
}

impl<'a> Runs<'a> {
    fn each(self) -> Result<Vec<&'a Ran>, Doubt> {
        self.rounds
            .iter()
            .map(|trace| find(self.row, trace))
            .collect()
    }
}

pub fn compare(old: Runs, new: Runs) -> Result<Timed, Doubt> {
    compare_some(old, new, |_| true)
}

/// The same for the launches of some shapes alone.
pub fn compare_some(
    old: Runs,
    new: Runs,
    is_wanted: impl Fn(&Shape) -> bool,
) -> Result<Timed, Doubt> {
    let (after, before) = (new.each()?, old.each()?);
    let all = || before.iter().chain(&after).copied();
    // The registers prove which build ran, unless both have the same.
    if old.row.figures.registers == new.row.figures.registers && all().any(|ran| ran.is_foreign) {
        return Err(Doubt::OtherCode);
    }
    // The first launches of each shape, as many as every run has.
    let count = |shape: &Shape| {
        all()
            .map(|ran| ran.times.get(shape).map_or(0, Vec::len))
            .min()
            .unwrap_or(0)
    };
    let shapes = after
        .first()
        .ok_or(Doubt::NeverRan)?
        .times
        .keys()
        .filter(|shape| is_wanted(shape));
    let matched: BTreeMap<&Shape, usize> = shapes
        .map(|shape| (shape, count(shape)))
        .filter(|(_, count)| *count > 0)
        .collect();
    let sum = |times: &[u64]| times.iter().map(|&time| time as f64).sum::<f64>();
    let total = |ran: &Ran| {
        matched
            .iter()
            .map(|(shape, &count)| sum(&ran.times[shape][..count]))
            .sum::<f64>()
    };
    let is_matched = |ran: &Ran| {
        let wanted = ran.times.iter().filter(|(shape, _)| is_wanted(shape));
        total(ran) > 0.0
            && total(ran) >= LEAST_MATCHED * wanted.map(|(_, times)| sum(times)).sum::<f64>()
    };
    if !all().all(is_matched) {
        return Err(Doubt::OtherLaunches);
    }
    let [old_totals, new_totals] =
        [&before, &after].map(|side| Vec::from_iter(side.iter().map(|ran| total(ran))));
    let ratios = Vec::from_iter(
        new_totals
            .iter()
            .zip(&old_totals)
            .map(|(new, old)| new / old),
    );
    Ok(Timed {
        ratio: median(&ratios).into(),
        noise: spread(&old_totals).max(spread(&new_totals)).into(),
        launches: matched.values().sum::<usize>() as u32,
        before: median(&old_totals) as u64,
    })
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    sorted
}

fn median(values: &[f64]) -> f64 {
    sorted(values.iter().copied())[values.len() / 2]
}

/// The second largest relative distance from the median. The largest is ignored, as it may be a cold GPU's.
fn spread(values: &[f64]) -> f64 {
    let middle = median(values);
    let distances = sorted(values.iter().map(|value| (value / middle - 1.0).abs()));
    distances[values.len().saturating_sub(2)]
}
