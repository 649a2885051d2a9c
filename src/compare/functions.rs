//! Pairs of device functions. One is a row only while it spills, so its coming and going mean
//! something else than a kernel's.

use super::pairing::{Group, MatchKind, Pair};
use super::rules::Run;
use crate::model::Function;

/// The pairs that are worth judging.
pub fn reconsider<'a>(mut pairs: Vec<Pair<'a>>, group: &Group, run: &Run<'a>) -> Vec<Pair<'a>> {
    let Some(baseline) = run.before else {
        return Vec::new();
    };
    pairs.retain_mut(|pair| {
        let Some(after) = pair.after else {
            let is_elsewhere = |before| counterpart(&run.after.functions, before).is_some();
            return !run.scope.is_part() && !pair.before.is_some_and(is_elsewhere);
        };
        // One function may have stopped spilling and its namesake in another namespace begun.
        let is_same = |before: &&Function| {
            group.match_kind != MatchKind::Namespace
                || before.figures.spill_bytes() == after.figures.spill_bytes()
        };
        pair.before = pair
            .before
            .filter(is_same)
            .or_else(|| counterpart(&baseline.functions, after));
        true
    });
    pairs
}

/// The same function on the other side, where one of the two logs does not show its architecture.
fn counterpart<'a>(others: &'a [Function], row: &Function) -> Option<&'a Function> {
    let start = others.partition_point(|other| other.name < row.name);
    let named = others[start..]
        .iter()
        .take_while(|other| other.name == row.name);
    named
        .filter(|other| other.arch.is_some() != row.arch.is_some())
        .max_by_key(|other| other.figures.spill_bytes())
}
