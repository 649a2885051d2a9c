//! Where one fix goes: a file's flag, an attribute of a definition, a loop or a callee.

use std::collections::{BTreeMap, HashSet};

use super::case::Case;
use super::slots::Values;
use crate::fix::edit::{self, Attribute, Narrowing, Setting, Spot};
use crate::fix::trials::planner::{Planner, Relative};
use crate::gpu::{self, Pin};
use crate::model::{FixKind, Function};
use crate::replay::Tweak;

/// An edit with more conditions is of no use to its reader.
const MOST_CONDITIONS: usize = 32;

pub struct Place<'a> {
    pub planner: &'a Planner<'a>,
    pub kind: FixKind,
    pub spot: Option<&'a Spot>,
    /// The findings that a fix there is for.
    pub cases: Vec<&'a Case<'a>>,
    /// `None` for a flag, and for an attribute whose definition was not found.
    pub attribute: Option<Attribute<'a>>,
    /// The rows of that definition, in this run and in baselines.
    pub relatives: Vec<Relative<'a>>,
    /// A macro may give the definition another name, so any file that reads it may have its kernels.
    pub is_renamed: bool,
    narrowed: Option<Narrowed>,
}

struct Narrowed {
    narrowing: Narrowing,
    /// For each slot: its condition, and any value that keeps it as it is.
    slots: Vec<(String, Option<u32>)>,
    /// One value for every slot may be written as a literal.
    may_be_plain: bool,
}

/// What a setting does to one kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Nothing,
    Sets(u32),
    Unknown,
}

/// A setting, ready to be compiled.
pub struct Change {
    pub setting: Setting,
    pub tweak: Tweak,
    pub patch: Option<String>,
    /// A new attribute is under an `#if`.
    pub is_guarded: bool,
}

impl<'a> Place<'a> {
    pub fn new(
        kind: FixKind,
        spot: Option<&'a Spot>,
        cases: Vec<&'a Case<'a>>,
        planner: &'a Planner<'a>,
    ) -> Self {
        let attribute = cases[0].offer.attribute(kind);
        let relatives = attribute.map_or(Vec::new(), |attribute| planner.relatives(attribute.site));
        let narrowed =
            attribute.and_then(|attribute| Narrowed::of(attribute, &cases, &relatives, planner));
        let is_renamed = attribute.is_some_and(|Attribute { site, .. }| {
            let (units, option) = (planner.runner.units, format!("{}=", site.definition.name));
            let readers = units.readers(&site.path).iter();
            let mut words = readers.flat_map(|&at| &units[at].compile.words);
            site.is_macro_name
                || words.any(|word| word.trim_start_matches("-D").starts_with(&option))
        });
        Self {
            planner,
            kind,
            spot,
            cases,
            attribute,
            relatives,
            is_renamed,
            narrowed,
        }
    }

    pub fn slot_count(&self) -> usize {
        self.narrowed
            .as_ref()
            .map_or(1, |narrowed| narrowed.slots.len())
    }

    /// The slot of one of the definition's kernels.
    pub fn slot_of(&self, name: &str) -> Option<usize> {
        let Some(narrowed) = &self.narrowed else {
            return Some(0);
        };
        let condition = narrowed.narrowing.condition(name)?;
        narrowed.slots.iter().position(|(own, _)| *own == condition)
    }

    /// For one of the definition's kernels.
    pub fn effect(&self, setting: &Setting, name: &str) -> Effect {
        let clauses = match setting {
            Setting::All(value) => return Effect::Sets(*value),
            Setting::Each(clauses) => clauses,
        };
        let Some(condition) = self.condition(name) else {
            return Effect::Unknown;
        };
        match clauses.iter().find(|(own, _)| *own == condition) {
            Some((_, value)) => Effect::Sets(*value),
            None if self.attribute.is_some_and(Attribute::spares_others) => Effect::Nothing,
            None => Effect::Sets(gpu::MOST_REGISTERS),
        }
    }

    /// Whether this row's compiler takes the value for the least occupancy to reach.
    pub fn asks_occupancy_of(&self, row: &Function) -> bool {
        let has_waves = gpu::vendor(row.arch.as_deref()).pin == Pin::Waves;
        self.kind == FixKind::LaunchBounds || self.kind == FixKind::WavesPerEu && has_waves
    }

    pub fn condition(&self, name: &str) -> Option<String> {
        self.narrowed.as_ref()?.narrowing.condition(name)
    }

    /// Whether it leaves alone every instantiation that it does not name.
    pub fn is_exact(&self, setting: &Setting) -> bool {
        let is_exact = |narrowed: &Narrowed| narrowed.narrowing.is_exact;
        matches!(setting, Setting::Each(_))
            && self.attribute.is_some_and(Attribute::spares_others)
            && self.narrowed.as_ref().is_some_and(is_exact)
    }

    fn setting(&self, values: &Values) -> Setting {
        let Some(narrowed) = &self.narrowed else {
            return Setting::All(values[0].unwrap_or(0));
        };
        let mut clauses = Vec::new();
        for ((condition, kept), value) in narrowed.slots.iter().zip(values) {
            clauses.extend(value.or(*kept).map(|value| (condition.clone(), value)));
        }
        let is_uniform =
            clauses.len() == values.len() && clauses.iter().all(|(_, own)| *own == clauses[0].1);
        match narrowed.may_be_plain && is_uniform {
            true => Setting::All(clauses[0].1),
            false => Setting::Each(clauses),
        }
    }

    /// The error is the reason why it cannot be tried.
    pub fn change(&self, values: &Values) -> Result<Change, String> {
        let (setting, planner) = (self.setting(values), self.planner);
        if let (FixKind::Maxrregcount, &Setting::All(cap)) = (self.kind, &setting) {
            return Ok(Change {
                setting,
                tweak: Tweak::Cap(cap),
                patch: None,
                is_guarded: false,
            });
        }
        if let (Some(spot), &Setting::All(value)) = (self.spot, &setting) {
            let text = fs_err::read(planner.run.root.join(&*spot.path))
                .map_err(|error| error.to_string())?;
            let edit = spot.edit(&text, value).ok_or("its line is not UTF-8")?;
            return Ok(Change {
                setting,
                patch: edit::patch(&text, &edit),
                tweak: Tweak::Edit(edit),
                is_guarded: false,
            });
        }
        let attribute = self
            .attribute
            .ok_or("its definition was not found, so nothing could be edited")?;
        let text = fs_err::read(planner.run.root.join(&*attribute.site.path))
            .map_err(|error| error.to_string())?;
        let is_guarded = attribute.written().is_none()
            && match self.kind {
                FixKind::Maxnreg => {
                    planner.portability.may_lack_maxnreg()
                        || planner
                            .unbuilt
                            .host_may_read((*attribute.site.path).as_ref())
                }
                FixKind::WavesPerEu => planner.portability.has_cuda(),
                _ => false,
            };
        let edit = attribute.edit(&text, &setting, is_guarded)?;
        Ok(Change {
            setting,
            patch: edit::patch(&text, &edit),
            tweak: Tweak::Edit(edit),
            is_guarded,
        })
    }
}

impl Narrowed {
    /// `None` where the definition's kernels cannot be told apart.
    fn of(
        attribute: Attribute,
        cases: &[&Case],
        relatives: &[Relative],
        planner: &Planner,
    ) -> Option<Self> {
        (attribute.kind != FixKind::SmemSpilling && attribute.threads.is_none()).then_some(())?;
        let wanted = Vec::from_iter(cases.iter().map(|case| &*case.finding.name));
        let known = Vec::from_iter(relatives.iter().map(|relative| &*relative.row.name));
        let narrowing = Narrowing::of(&attribute.site.definition, &wanted, &known)?;
        let mut slots: BTreeMap<String, Option<u32>> = wanted
            .iter()
            .filter_map(|name| Some((narrowing.condition(name)?, None)))
            .collect();
        if !attribute.spares_others() {
            for Relative { row, .. } in relatives {
                if let Some(condition) = narrowing.condition(&row.name) {
                    let kept = slots.entry(condition).or_default();
                    *kept = top_of_step(row).max(*kept);
                }
            }
        }
        let conditions: HashSet<Option<String>> =
            known.iter().map(|name| narrowing.condition(name)).collect();
        let units = planner.runner.units;
        let mut readers = units.readers(&attribute.site.path).iter();
        let has_strangers = planner.run.partial && readers.any(|&at| !units[at].is_built);
        let may_be_plain = attribute.expression().is_none()
            && conditions.len() <= slots.len()
            && !(has_strangers && attribute.spares_others());
        (slots.len() <= MOST_CONDITIONS).then(|| Self {
            narrowing,
            slots: slots.into_iter().collect(),
            may_be_plain,
        })
    }
}

fn top_of_step(row: &Function) -> Option<u32> {
    let registers = row.figures.registers?;
    let arch = row.arch.as_deref().and_then(gpu::find);
    Some(arch.map_or(registers, |arch| arch.top_of_step(registers, None)))
}
