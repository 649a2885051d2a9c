//! A finding whose file is known, with what can be tried for it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::fix::advice::candidate::{Limiter, Offer, pin};
use crate::fix::advice::goal::{Candidate, Goal};
use crate::fix::advice::need::Need;
use crate::fix::edit::Spot;
use crate::fix::trials::planner::{Planner, Relative};
use crate::gpu::Pin;
use crate::gpu::compilers::Family;
use crate::model::{Compiler, Extent, Finding, FixKind, Function};
use crate::replay::{self, Key, Runner, Tweak};
use crate::source::Site;

/// A kernel with no known source is looked for in a build of no more files than this.
const MOST_SEARCHED: usize = 8;

pub const NO_COMMAND: &str = "no command that compiles it was seen, as when a static sccache answers; \
                          put `regguard launch` before the compiler and its cache";

pub struct Case<'a> {
    pub need: &'a Need,
    pub finding: &'a Finding,
    pub key: Key,
    pub row: &'a Function,
    /// A unit that has the kernel.
    pub holder: usize,
    pub sites: Vec<Site>,
    /// Those of every attempt, the most promising first.
    pub candidates: Vec<Candidate>,
    pub offer: Offer<'a>,
    pub spots: Vec<Spot>,
}

impl<'a> Case<'a> {
    /// The error is the reason why nothing can be tried.
    pub fn of(need: &'a Need, planner: &Planner<'a>) -> Result<Self, String> {
        let (finding, runner) = (&planner.findings[need.finding], planner.runner);
        let key = replay::key(&finding.name, finding.symbol.as_deref(), &finding.arch);
        let figures = finding.after.unwrap_or_default().figures;
        let row = planner.measured(&key, &figures).ok_or(NO_COMMAND)?;
        let located = &planner.run.located.sites[need.finding];
        let holder = holder(finding, Some(row), located, runner)?;
        let unit = &runner.units[holder];
        let mut read = (located.iter()).filter(|site| runner.units.reads(holder, &site.path));
        let sites = Vec::from_iter(read.clone().cloned());
        let site = read.next().filter(|_| sites.len() == 1);
        // Where a binary showed the launch bounds, the first trial need not wait for the control.
        let mut control = None;
        if !row.bound_known {
            runner.can_afford_control(holder)?;
            control = Some(planner.control(holder)?);
        }
        let seen = control
            .as_ref()
            .and_then(|control| control.find(&key, &figures))
            .unwrap_or(row);
        let limiter = match Limiter::seen(finding, Some(seen), &sites) {
            Limiter::Unknown if unit.arguments.capped => Limiter::Flag,
            Limiter::Unknown
                if seen.bound_known && site.is_some_and(|site| !site.limited_by_macro) =>
            {
                Limiter::Nothing
            }
            seen => seen,
        };
        let compilers = planner.run.measurement.toolchain.compilers();
        let nvccs = compilers.filter(|compiler| Family::of(compiler) == Some(Family::Nvcc));
        let oldest = nvccs
            .map(Compiler::release)
            .min()
            .filter(|_| unit.compile.family == Family::Nvcc);
        let is_whole_program = !unit.arguments.relocatable && !row.is_debug();
        let has_maxnreg = site.is_some_and(|site| site.definition.limits.is_empty())
            && oldest >= Some(vec![12, 4]);
        // ptxas warns of bounds that are too much for some GPU.
        let is_strict = (unit.compile.all_words().iter()).any(|word| {
            word.contains("Werror") && !word.starts_with("-Xcompiler")
                || word.contains("warning-as-error")
        });
        // HIP reads their second argument in another way.
        let refuses_bounds = || {
            unit.arguments.relocatable || is_strict || has_maxnreg && planner.portability.has_hip()
        };
        let offer = Offer {
            family: unit.compile.family,
            limiter,
            has_maxnreg,
            largest_block: site
                .filter(|_| pin(finding) == Pin::Registers && !refuses_bounds())
                .and_then(|site| largest_block(site, planner)),
            has_smem_spilling: site.is_some() && is_whole_program && oldest >= Some(vec![13]),
            may_be_cuda: pin(finding) == Pin::Registers || planner.portability.has_cuda(),
            site,
        };
        let candidates = |attempt| offer.candidates(need.goal, attempt, finding);
        let mut spots = super::spots::of(finding, site, unit);
        spots.retain(|spot| !planner.unbuilt.host_may_read(Path::new(&*spot.path)));
        spots.retain(|spot| {
            spot.kind != FixKind::Noinline || !planner.portability.may_lack_keywords(&spot.path)
        });
        Ok(Self {
            need,
            finding,
            key,
            row,
            holder,
            sites,
            candidates: (0..Goal::ATTEMPTS).flat_map(candidates).collect(),
            offer,
            spots,
        })
    }
}

/// Launch bounds stop any larger block, so every launch of every kernel of the definition must be known.
fn largest_block(site: &Site, planner: &Planner) -> Option<u32> {
    // A host compiler does not know the attribute.
    (planner.run.variants.is_empty() && !planner.unbuilt.host_may_read(Path::new(&*site.path)))
        .then_some(())?;
    (site.definition.limits.is_empty() && !site.limited_by_macro && !site.definition.fortran)
        .then_some(())?;
    let (mut seen, mut stated) = (BTreeSet::new(), None);
    for Relative { row, .. } in planner.relatives(site) {
        let launches = row
            .launches
            .as_deref()
            .filter(|all| all.extent == Extent::All)?;
        seen.extend(launches.known().iter().map(|launch| launch.threads));
        stated = stated.max(planner.run.gate.settings(row).block_size);
    }
    let is_compiled = |path: &Path| {
        !planner
            .runner
            .units
            .readers(&path.to_string_lossy())
            .is_empty()
    };
    // With more in the text than in the build, the compiler dropped a launch that a flag may bring back.
    let written = planner
        .unbuilt
        .written_sizes(&site.definition.name, is_compiled)?;
    seen.last().copied().max(stated).filter(|_| written == seen)
}

/// The units that may have a finding's function, likeliest first.
pub fn suspects(
    finding: &Finding,
    row: Option<&Function>,
    sites: &[Site],
    runner: &Runner,
) -> Vec<usize> {
    let units = runner.units;
    let own = row.map(|row| units.of_row(row)).unwrap_or_default();
    if !own.is_empty() {
        return own.to_vec();
    }
    let paths = sites
        .iter()
        .map(|site| &*site.path)
        .chain(finding.location.as_ref().map(|location| &*location.path));
    let mut readers = Vec::from_iter(paths.flat_map(|path| units.readers(path)).copied());
    if readers.is_empty() && units.len() <= MOST_SEARCHED {
        readers.extend(0..units.len());
    }
    let hint = row.and_then(|row| row.source.as_deref());
    let is_hinted =
        |at: usize| hint.is_some_and(|hint| units[at].source.to_string_lossy().contains(hint));
    readers.sort_by_cached_key(|&at| (!units[at].is_built, !is_hinted(at), at));
    readers.dedup();
    readers
}

/// A unit that has a finding's function. Controls are compiled only where several may.
pub fn holder(
    finding: &Finding,
    row: Option<&Function>,
    sites: &[Site],
    runner: &Runner,
) -> Result<usize, String> {
    let suspects = suspects(finding, row, sites, runner);
    match (&suspects[..], runner.units.len()) {
        (&[only], _) => return Ok(only),
        ([], count @ 1..) if finding.location.is_none() => {
            return Err(format!(
                "it is not known which of the build's {count} files holds it"
            ));
        }
        _ => {}
    }
    let key = replay::key(&finding.name, finding.symbol.as_deref(), &finding.arch);
    let figures = finding.after.unwrap_or_default().figures;
    let has_it = |&at: &usize| {
        runner.can_afford_control(at)?;
        let unit = &runner.units[at];
        unit.can_be_tried()?;
        match runner.compile(at, &Tweak::Nothing) {
            Ok(control) if unit.arguments.relocatable => Ok(control.named(&key).next().is_some()),
            Ok(control) => Ok(control.find(&key, &figures).is_some()),
            Err(failure) => Err(failure.of_control(&unit.label)),
        }
    };
    let mut obstacle = None;
    for at in suspects {
        match has_it(&at) {
            Ok(true) => return Ok(at),
            answer => obstacle = obstacle.or(answer.err()),
        }
    }
    Err(obstacle.unwrap_or_else(|| NO_COMMAND.to_owned()))
}
