//! Pairs of device functions. A device function is listed only while it spills, so a new row means that it
//! began to spill, and a missing one that it stopped.

use std::cell::LazyCell;

use super::pairing::{Group, MatchKind, Pair, on_arch};
use super::rules::Run;
use crate::gpu::names;
use crate::model::Function;

/// The pairs that are worth judging.
pub fn reconsider<'a>(mut pairs: Vec<Pair<'a>>, group: &Group<'a>, run: &Run<'a>) -> Vec<Pair<'a>> {
    let Some(baseline) = run.before else {
        return Vec::new();
    };
    // The rows of a side share a name and an architecture, and so a counterpart.
    let is_elsewhere =
        LazyCell::new(|| counterpart(&run.after.functions, group.before[0]).is_some());
    let earlier = LazyCell::new(|| counterpart(&baseline.functions, group.after[0]));
    // A further file that spills in it is most likely one that includes it.
    let sole = (group.before.first().copied())
        .filter(|first| group.before.iter().all(|row| row.is_alike(first)));
    pairs.retain_mut(|pair| {
        let Some(after) = pair.after else {
            return !run.scope.is_part() && !*is_elsewhere;
        };
        // One function may have stopped spilling and its namesake in another namespace begun.
        let is_same = |before: &&Function| {
            pair.match_kind != MatchKind::Namespace
                || before.figures.spill_bytes() == after.figures.spill_bytes()
        };
        let is_overload = |first: &&Function| {
            let both = names::parameters(first).zip(names::parameters(after));
            both.is_some_and(|(old, new)| old != new)
        };
        let sole = sole.filter(|first| !is_overload(first));
        pair.before = pair.before.or(sole).filter(is_same).or_else(|| *earlier);
        true
    });
    pairs
}

/// The same function on the other side, where one of the two logs does not show its architecture.
fn counterpart<'a>(others: &'a [Function], row: &Function) -> Option<&'a Function> {
    let start = others.partition_point(|other| other.name < row.name);
    let named = &others[start..];
    let named = &named[..named.partition_point(|other| other.name == row.name)];
    let (unknown, known) = named.split_at(on_arch(named, &None).len());
    let rows = if row.arch.is_some() { unknown } else { known };
    rows.iter().max_by_key(|other| other.figures.spill_bytes())
}
