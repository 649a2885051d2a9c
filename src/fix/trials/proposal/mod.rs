//! Where fixes could go, and which values to try there.

pub mod case;
pub mod place;
pub mod slots;

use std::collections::{HashMap, HashSet};

use super::planner::Planner;
use crate::model::FixKind;
use case::Case;
use place::Place;
use slots::{Member, Slot};

pub struct Proposal<'a> {
    pub place: Place<'a>,
    /// The findings that a fix there is for.
    pub cases: Vec<&'a Case<'a>>,
    pub slots: Vec<Slot>,
}

/// One for each place, in the order of the worst finding there.
pub fn propose<'a>(
    cases: impl Iterator<Item = &'a Case<'a>>,
    planner: &Planner<'a>,
) -> Vec<Proposal<'a>> {
    let units = planner.runner.units;
    let mut groups: Vec<(FixKind, Vec<&Case>)> = Vec::new();
    let mut places = HashMap::new();
    for case in cases {
        let mut kinds = HashSet::new();
        let all = case.candidates.iter().map(|candidate| candidate.kind);
        for kind in all.filter(|kind| kinds.insert(*kind)) {
            let place = match case.offer().attribute(kind) {
                Some(attribute) => (
                    Some(&attribute.site.path),
                    attribute.site.definition.name_start,
                ),
                None => (
                    None,
                    units.sharing_flags(case.holder).pop_first().unwrap_or(0),
                ),
            };
            let at = *places.entry((kind, place)).or_insert(groups.len());
            if at == groups.len() {
                groups.push((kind, Vec::new()));
            }
            groups[at].1.push(case);
        }
    }
    groups
        .into_iter()
        .map(|(kind, cases)| proposal(kind, cases, planner))
        .collect()
}

fn proposal<'a>(kind: FixKind, cases: Vec<&'a Case<'a>>, planner: &Planner<'a>) -> Proposal<'a> {
    let place = Place::new(kind, &cases, planner);
    let mut slots = Vec::from_iter((0..place.slot_count()).map(|_| Slot::default()));
    let mut wishes = Vec::new();
    for (at, case) in cases.iter().enumerate() {
        let slot = place.slot_of(&case.finding.name).unwrap_or(0);
        slots[slot].members.push(Member {
            case: at,
            rule: case.finding.rule,
            wishes: case.values(kind).collect(),
        });
        // Try the most extreme value first: it is the likeliest to fix the slot's other findings too.
        let is_descending = case.need.goal.loosens() != kind.tightens_upwards();
        let order = |value: u32| {
            if is_descending {
                u32::MAX - value
            } else {
                value
            }
        };
        wishes.extend(
            case.values(kind)
                .enumerate()
                .map(|(attempt, value)| (attempt, order(value), slot, value)),
        );
    }
    wishes.sort_unstable();
    wishes.dedup();
    for (.., slot, value) in wishes {
        slots[slot].wishes.push(value);
    }
    Proposal {
        place,
        cases,
        slots,
    }
}
