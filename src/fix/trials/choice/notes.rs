//! What a trial showed, in words.

use std::collections::BTreeSet;

use crate::fix::advice::candidate::{WHOLE_FILE, pin};
use crate::fix::advice::goal::Candidate;
use crate::fix::advice::of_callee;
use crate::fix::edit::Setting;
use crate::fix::side_effects::{Touched, summary};
use crate::fix::trials::proposal::case::Case;
use crate::fix::trials::proposal::place::Place;
use crate::fix::trials::search::trial::Trial;
use crate::gpu::{self, Pin};
use crate::model::{FixKind, Rule};
use crate::replay::{Runner, Tweak, Unit};
use crate::source::Site;
use crate::util::words::{counted, some_of};

/// The kernel's own harm comes first, then a finding that stays, then harm to others.
pub fn objection(trial: &Trial, case: &Case, slot: usize, candidate: Candidate) -> Option<String> {
    if let Some(refusal) = &trial.refusal {
        return Some(format!("It {refusal}"));
    }
    let own = trial.own(case).find_map(|one| one.harm.as_ref());
    let stays = || {
        let (one, message) = trial.remainder(case)?;
        let has_own = |site: &Site| {
            let mut words = site.definition.specifiers.iter();
            site.limited_by_macro || words.any(|word| word == "amdgpu_flat_work_group_size")
        };
        Some(match one.trial == one.control {
            true if candidate.kind != FixKind::Maxrregcount && case.sites.iter().any(has_own) => {
                "nothing changes, as a macro or an attribute in its head may overrule it; set the value there".to_owned()
            }
            true => format!(
                "nothing changes: it still has {}",
                summary(&one.trial, &one.arch)
            ),
            false => format!("the finding stays ({message})"),
        })
    };
    let others = || {
        let lead = trial.own(case).next().map(|_| "this kernel is fixed, but ");
        Some(lead.unwrap_or_default().to_owned() + &harm_to_others(trial, case, slot)?)
    };
    let own = own.map(|harm| format!("it {}", harm.words));
    let objection = own.or_else(stays).or_else(others)?;
    let Candidate { kind, value } = candidate;
    Some(match kind {
        FixKind::SmemSpilling => format!("With spills in shared memory {objection}."),
        FixKind::LaunchBounds | FixKind::WavesPerEu => {
            let minimum = gpu::vendor(case.finding.arch.as_deref()).words.minimum;
            format!("With {minimum} of {value} {objection}.")
        }
        FixKind::Unroll | FixKind::Noinline => format!("With it {objection}."),
        FixKind::WorkgroupLimit => format!("With a limit of {value} threads {objection}."),
        _ if case.need.goal.loosens() => format!("When allowed {value} registers {objection}."),
        _ => format!("When limited to {value} {objection}."),
    })
}

fn harm_to_others(trial: &Trial, case: &Case, slot: usize) -> Option<String> {
    let is_own = |one: &Touched| trial.own(case).any(|own| std::ptr::eq(&own.touched, one));
    let mut others = trial.harmed_by(slot).filter(|(one, _)| !is_own(one));
    let (first, harm) = others.next()?;
    let arch = first.arch.as_ref().map(|arch| format!(" on {arch}"));
    // They are not counted beyond what a reader would care about.
    let more = match others.take(100).count() {
        0 => String::new(),
        100 => ", and it harms 100 or more others".to_owned(),
        count => format!(", and it harms {count} more"),
    };
    let arch = arch.unwrap_or_default();
    Some(format!("{}{arch} {}{more}", first.name, harm.words))
}

/// For a fix that nothing speaks against, but `why`.
pub fn unverified(trial: &Trial, case: &Case, why: &str) -> String {
    let mut note = format!("Not verified: {why}.");
    if let Some(own) = trial.own(case).next() {
        let figures = summary(&own.touched.trial, &own.touched.arch);
        note += &format!(" In its own file the finding is gone, with {figures}.");
    }
    note
}

/// Why a limit that causes spills is worth taking.
pub fn trade_off(trial: &Trial, case: &Case, slot: usize) -> String {
    const LATER: &str = "The gate reports the spills until the baseline is updated.";
    let spills_itself = trial.own(case).any(|one| one.harm.is_some());
    let others = harm_to_others(trial, case, slot)
        .filter(|_| spills_itself)
        .map(|harm| format!("Also, {harm}. "));
    let gain = match case.finding.rule {
        Rule::Launch => "At that cost it launches again.",
        _ => {
            "It has its occupancy back, and limits that spill this little have run as fast as those that do not."
        }
    };
    format!("{}{gain} {LATER}", others.unwrap_or_default())
}

/// The figures of a fix that harmed nothing.
pub fn approval(trial: &Trial, case: &Case) -> String {
    let own = Vec::from_iter(trial.own(case));
    let Some(one) = own.first().map(|one| &one.touched) else {
        return String::new();
    };
    let mut figures = summary(&one.trial, &one.arch);
    if let Some(shared) = one.trial.shared
        && Some(shared) > one.control.shared
    {
        figures += &format!(", with {shared} bytes of shared memory");
    }
    let others = match trial.kernels - own.len() {
        0 => String::new(),
        1 => ", and the one other kernel compiled with it is unharmed".to_owned(),
        count => format!(", and the {count} other kernels compiled with it are unharmed"),
    };
    let mut note = format!("It has {figures}{others}.");
    let before = case.finding.before.map(|before| before.figures);
    if let Some(loss) = one
        .fires(Rule::Occupancy, before)
        .filter(|_| case.finding.rule == Rule::Launch)
    {
        note += &format!(" It launches, but with less occupancy than in the baseline ({loss}).");
    }
    note
}

/// What to know before applying a search's last trial. A flag is for the `flagged` units.
pub fn directions(place: &Place, trial: &Trial, flagged: &[&Unit], variants: &[&str]) -> String {
    let planner = place.planner;
    let is_new = place.attribute.is_some_and(|own| own.written().is_none());
    let is_narrowed = matches!(trial.change.setting, Setting::Each(_));
    let mut sentences = Vec::new();
    let mut say = |sentence: &str| sentences.push(sentence.to_owned());
    if (trial.units.iter()).any(|&at| planner.runner.units[at].arguments.relocatable) {
        say("The device link was repeated.");
    }
    match place.kind {
        FixKind::Maxrregcount => {
            let sources = BTreeSet::from_iter(flagged.iter().map(|unit| &unit.label));
            let sources = some_of(sources.iter(), 10);
            say(&format!("It is for {sources}. {WHOLE_FILE}"));
            if flagged.iter().any(|unit| unit.arguments.capped) {
                say("Put it in place of the build's present cap, or after it.");
            }
        }
        _ if trial.change.is_guarded => {
            say("The #if hides the attribute from compilers that lack it.")
        }
        FixKind::Maxnreg => say("The attribute needs CUDA 12.4 or later."),
        FixKind::WavesPerEu | FixKind::Removal => {}
        FixKind::Unroll | FixKind::Noinline => {
            say("It was compiled in every GPU unit of this build that includes it.")
        }
        FixKind::WorkgroupLimit => say("No larger block launches with it."),
        FixKind::LaunchBounds if place.attribute.is_some_and(|own| own.threads.is_some()) => say(
            "No larger block launches with it, and this build has none. On a GPU that holds fewer threads, ptxas warns and ignores the second number.",
        ),
        FixKind::LaunchBounds if pin(place.cases[0].finding) == Pin::Waves => {
            say("For AMD the second argument is waves per SIMD; CUDA reads it as blocks per SM.")
        }
        FixKind::LaunchBounds if planner.portability.has_hip() => {
            say("HIP reads this argument in another way, and was not tried.")
        }
        FixKind::LaunchBounds => {}
        FixKind::SmemSpilling => say("It takes effect from CUDA 13 on, and not with -rdc or -G."),
    }
    match place.kind {
        FixKind::Maxnreg if is_narrowed && is_new => {
            say("The edit holds the other instantiations to their present occupancy.")
        }
        _ if is_narrowed => say("The edit leaves the other instantiations as they are."),
        _ => {}
    }
    if !variants.is_empty() {
        let variants = some_of(variants.iter(), 3);
        sentences.push(match trial.change.tweak {
            Tweak::Cap(_) => {
                format!("Set it for this variant alone: it was not tried in {variants}.")
            }
            _ => format!(
                "It was not compiled in {variants}, where the baseline shows no harm from it."
            ),
        });
    }
    sentences.join(" ")
}

/// What to know where the device link gave a kernel its registers.
pub fn callees(case: &Case, runner: &Runner) -> Option<String> {
    if !runner.units[case.holder].arguments.relocatable || case.need.goal.loosens() {
        return None;
    }
    let alone = runner.compile(case.holder, &Tweak::Nothing).ok()?;
    let own = alone.named(&case.key).next()?.figures.registers?;
    let linked = case.row.figures.registers.filter(|&linked| linked > own)?;
    let units = runner.with_callees(case.holder).into_iter();
    let sources = Vec::from_iter(units.map(|at| &runner.units[at].label));
    let remedy = match &sources[1..] {
        [] => "A limit on the kernel alone fails the link.".to_owned(),
        others => format!(
            "It calls into {}: {}. A cap must be on {} too; on {} alone it fails the link.",
            counted(others.len(), "other file"),
            some_of(others.iter(), 10),
            if others.len() == 1 { "that" } else { "those" },
            sources[0],
        ),
    };
    Some(of_callee((own, linked), &remedy))
}
