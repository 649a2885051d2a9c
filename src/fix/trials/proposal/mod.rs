//! Where fixes could go, and which values to try there.

pub mod case;
pub mod place;
pub mod slots;
mod spots;

use std::collections::HashMap;

use super::planner::Planner;
use crate::fix::edit::{Attribute, Spot};
use crate::model::FixKind;
use case::Case;
use place::Place;
use slots::{Member, Slot};

/// In the order of the worst finding at each.
pub fn places<'a>(
    cases: impl Iterator<Item = &'a Case<'a>>,
    planner: &'a Planner<'a>,
) -> Vec<Place<'a>> {
    let units = planner.runner.units;
    let mut groups: Vec<(FixKind, Option<&Spot>, Vec<&Case>)> = Vec::new();
    let mut places = HashMap::new();
    for case in cases {
        let limits = case
            .candidates
            .iter()
            .map(|candidate| (candidate.kind, None));
        for (kind, spot) in case
            .spots
            .iter()
            .map(|spot| (spot.kind, Some(spot)))
            .chain(limits)
        {
            let place = match (spot, case.offer.attribute(kind)) {
                (Some(spot), _) => (Some(&spot.path), spot.bytes.start),
                (_, Some(Attribute { site, .. })) => (Some(&site.path), site.definition.name_start),
                _ => (
                    None,
                    units.sharing_flags(case.holder).pop_first().unwrap_or(0),
                ),
            };
            let at = *places.entry((kind, place)).or_insert_with(|| {
                groups.push((kind, spot, Vec::new()));
                groups.len() - 1
            });
            groups[at].2.push(case);
        }
    }
    let place = |(kind, spot, mut cases): (FixKind, Option<&'a Spot>, Vec<&'a Case>)| {
        cases.dedup_by_key(|case| case.need.finding);
        Place::new(kind, spot, cases, planner)
    };
    groups.into_iter().map(place).collect()
}

/// The place's findings by slot, with the values that they wish for.
pub fn slots(place: &Place) -> Vec<Slot> {
    let mut slots = Vec::from_iter((0..place.slot_count()).map(|_| Slot::default()));
    let mut order = Vec::new();
    for (at, case) in place.cases.iter().enumerate() {
        let slot = place.slot_of(&case.finding.name).unwrap_or(0);
        let own = case.candidates.iter().filter(|one| one.kind == place.kind);
        let wishes = place.spot.map_or_else(
            || own.map(|candidate| candidate.value).collect(),
            Spot::values,
        );
        // Try the most extreme value first: it is the likeliest to fix the slot's other findings too.
        let is_descending = case.need.goal.loosens() != place.kind.tightens_upwards();
        for (attempt, &value) in wishes.iter().enumerate() {
            let rank = if is_descending {
                u32::MAX - value
            } else {
                value
            };
            order.push((attempt, rank, slot, value));
        }
        slots[slot].members.push(Member {
            case: at,
            rule: case.finding.rule,
            wishes,
        });
    }
    order.sort_unstable();
    order.dedup();
    for (.., slot, value) in order {
        slots[slot].wishes.push(value);
    }
    slots
}
