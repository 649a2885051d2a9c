//! What a trial showed, in words.

use crate::fix::advice::candidate::{WHOLE_FILE, pin};
use crate::fix::advice::goal::Candidate;
use crate::fix::edit::Setting;
use crate::fix::replay::Tweak;
use crate::fix::side_effects::summary;
use crate::fix::trials::proposal::case::Case;
use crate::fix::trials::search::Search;
use crate::fix::trials::search::footprint::Callees;
use crate::fix::trials::search::trial::{Compared, Trial};
use crate::gpu::{self, Pin};
use crate::model::{FixKind, Kind, Rule};
use crate::source::Site;
use crate::util::words::{counted, some_of};

/// One trial, with what is worked out once for all its findings.
pub struct Notes<'a> {
    pub trial: &'a Trial,
    harmed: Vec<&'a Compared>,
    kernels: usize,
}

impl<'a> Notes<'a> {
    pub fn new(trial: &'a Trial) -> Self {
        Self {
            trial,
            harmed: trial
                .compared
                .iter()
                .filter(|one| one.harm.is_some())
                .collect(),
            kernels: trial
                .compared
                .iter()
                .filter(|one| one.touched.kind == Kind::Kernel)
                .count(),
        }
    }

    /// The kernel's own harm comes first, then a finding that stays, then harm to others.
    pub fn objection(&self, case: &Case, slot: usize, candidate: Candidate) -> Option<String> {
        if let Some(refusal) = &self.trial.refusal {
            return Some(format!("It {refusal}"));
        }
        let own = self
            .trial
            .own(case)
            .find_map(|one| Some(format!("it {}", one.harm.as_ref()?.words)));
        let stays = || {
            let (one, message) = self.trial.remainder(case)?;
            let has_own = |site: &Site| {
                site.limited_by_macro
                    || site
                        .definition
                        .specifiers
                        .iter()
                        .any(|word| word == "amdgpu_flat_work_group_size")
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
        let objection = own.or_else(stays).or_else(|| {
            let lead = self
                .trial
                .own(case)
                .next()
                .map_or("", |_| "this kernel is fixed, but ");
            Some(format!("{lead}{}", self.harm_to_others(case, slot)?))
        })?;
        let Candidate { kind, value } = candidate;
        Some(match kind {
            FixKind::SmemSpilling => format!("With spills in shared memory {objection}."),
            FixKind::LaunchBounds | FixKind::WavesPerEu => {
                let minimum = gpu::vendor(case.finding.arch.as_deref()).words.minimum;
                format!("With {minimum} of {value} {objection}.")
            }
            FixKind::WorkgroupLimit => format!("With a limit of {value} threads {objection}."),
            _ if case.need.goal.loosens() => format!("When allowed {value} registers {objection}."),
            _ => format!("When limited to {value} {objection}."),
        })
    }

    fn harm_to_others(&self, case: &Case, slot: usize) -> Option<String> {
        let is_other = |one: &&&Compared| self.trial.own(case).all(|own| !std::ptr::eq(own, **one));
        let mut others = self
            .harmed
            .iter()
            .filter(|one| one.slot.is_none_or(|own| own == slot))
            .filter(is_other);
        let first = others.next()?;
        let arch = first
            .touched
            .arch
            .as_ref()
            .map(|arch| format!(" on {arch}"));
        // They are not counted beyond what a reader would care about.
        let more = match others.take(100).count() {
            0 => String::new(),
            100 => ", and it harms 100 or more others".to_owned(),
            count => format!(", and it harms {count} more"),
        };
        Some(format!(
            "{}{} {}{more}",
            first.touched.name,
            arch.unwrap_or_default(),
            first.harm.as_ref()?.words
        ))
    }

    /// Why a limit that causes spills is worth taking.
    pub fn trade_off(&self, case: &Case, slot: usize) -> String {
        const LATER: &str = "The gate reports the spills until the baseline is updated.";
        let spills_itself = self.trial.own(case).any(|one| one.harm.is_some());
        let others = self
            .harm_to_others(case, slot)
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
    pub fn approval(&self, case: &Case) -> String {
        let own = Vec::from_iter(self.trial.own(case));
        let Some(one) = own.first().map(|one| &one.touched) else {
            return String::new();
        };
        let mut figures = summary(&one.trial, &one.arch);
        if let Some(shared) = one
            .trial
            .shared
            .filter(|_| one.trial.shared > one.control.shared)
        {
            figures += &format!(", with {shared} bytes of shared memory");
        }
        let mut note = match self.kernels - own.len() {
            0 => format!("It has {figures}."),
            1 => {
                format!("It has {figures}, and the one other kernel compiled with it is unharmed.")
            }
            others => format!(
                "It has {figures}, and the {others} other kernels compiled with it are unharmed."
            ),
        };
        let before = case.finding.before.map(|before| before.figures);
        if let Some(loss) = one
            .fires(Rule::Occupancy, before)
            .filter(|_| case.finding.rule == Rule::Launch)
        {
            note +=
                &format!(" It launches, but with less occupancy than in the baseline ({loss}).");
        }
        note
    }
}

/// What to know before applying a search's last trial.
pub fn directions(search: &Search, trial: &Trial) -> String {
    let (footprint, variants) = (&search.footprint, &search.footprint.other_variants);
    let variants = (!variants.is_empty()).then(|| some_of(variants.iter(), 3));
    let is_new = search
        .place
        .attribute
        .is_some_and(|attribute| attribute.written().is_none());
    let is_narrowed = matches!(trial.change.setting, Setting::Each(_));
    let mut sentences = Vec::new();
    let mut say = |sentence: &str| sentences.push(sentence.to_owned());
    if footprint.was_linked {
        say("The device link was repeated.");
    }
    match search.place.kind {
        FixKind::Maxrregcount => {
            let sources = some_of(footprint.sources.iter(), 10);
            say(&format!("It is for {sources}. {WHOLE_FILE}"));
            if footprint.is_capped {
                say("Put it in place of the build's present cap, or after it.");
            }
        }
        _ if trial.change.is_guarded => {
            say("The #if hides the attribute from compilers that lack it.")
        }
        FixKind::Maxnreg => say("The attribute needs CUDA 12.4 or later."),
        FixKind::WavesPerEu => {}
        FixKind::WorkgroupLimit => say("No larger block launches with it."),
        FixKind::LaunchBounds if pin(search.cases[0].finding) == Pin::Waves => {
            say("For AMD the second argument is waves per SIMD; CUDA reads it as blocks per SM.")
        }
        FixKind::LaunchBounds if footprint.may_reach_hip => {
            say("HIP reads this argument in another way, and was not tried.")
        }
        FixKind::LaunchBounds => {}
        FixKind::SmemSpilling => say("It takes effect from CUDA 13 on, and not with -rdc or -G."),
    }
    match search.place.kind {
        FixKind::Maxnreg if is_narrowed && is_new => {
            say("The edit holds the other instantiations to their present occupancy.")
        }
        _ if is_narrowed => say("The edit leaves the other instantiations as they are."),
        _ => {}
    }
    match (variants, &trial.change.tweak) {
        (None, _) => {}
        (Some(variants), Tweak::Cap(_)) => say(&format!(
            "Set it for this variant alone: it was not tried in {variants}."
        )),
        (Some(variants), _) => say(&format!(
            "It was not compiled in {variants}, where the baseline shows no harm from it."
        )),
    }
    sentences.join(" ")
}

/// What to know where the device link gave a kernel its registers.
pub fn callees(case: &Case, search: &Search) -> Option<String> {
    let Callees { own, sources } = search.callees.get(&case.need.finding)?;
    let linked = case.row.figures.registers?;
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
    Some(format!(
        "Its {linked} registers are a callee's: before the device link it has {own}. {remedy}"
    ))
}
