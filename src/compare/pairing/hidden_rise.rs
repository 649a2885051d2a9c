//! Whether namesakes that cannot be told apart may hide a rise.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::lookalikes::Lookalikes;
use super::pair::Group;
use crate::model::{Function, Launch, Metric, distinct};

/// The blocks that a kernel is launched with, where all are known.
type Shapes = Option<Vec<(u32, Option<u32>)>>;

impl Group<'_> {
    /// Whether a changed row could be a regression of some namesake other than the one that it was paired
    /// with. This matters where the input, such as a cache, may hold both current and outdated kernels.
    pub fn may_hide_a_rise(&self) -> bool {
        let (before, after) = (&self.before[..], &self.after[..]);
        if distinct(before.iter().copied()).len() < 2 {
            return false;
        }
        let came = changed(after, before);
        // If one row changed and no namesake shares its launch shapes, those identify it.
        let is_told = matches!((&changed(before, after)[..], &came[..]), ([old], [new])
            if shapes(old).is_some()
                && shapes(old) == shapes(new)
                && before.iter().filter(|row| shapes(row) == shapes(old)).count() == 1);
        let cost_rose = |metric: Metric| {
            let cost = |row: &Function| row.figures[metric].and(metric.of(&row.figures));
            exceeds_least(&came, before, cost)
        };
        !is_told && (Metric::costs().any(cost_rose) || exceeds_least(&came, before, shapes))
    }
}

fn shapes(row: &Function) -> Shapes {
    let known = row.launches.as_deref()?.known();
    Some(known.iter().map(Launch::shape).collect())
}

/// Whether any new row has more of this than any old one, of those that know it.
fn exceeds_least<T: Ord>(
    new: &[&Function],
    old: &[&Function],
    value: impl Fn(&Function) -> Option<T>,
) -> bool {
    let most = new.iter().filter_map(|row| value(row)).max();
    let least = old.iter().filter_map(|row| value(row)).min();
    most.zip(least).is_some_and(|(most, least)| most > least)
}

/// The rows that differ from all of the others, in figures or in launches that both know.
fn changed<'a>(rows: &[&'a Function], others: &[&Function]) -> Vec<&'a Function> {
    let by_shapes = others.iter().copied().into_group_map_by(|row| shapes(row));
    let index = |(shapes, rows)| (shapes, Lookalikes::among(rows));
    let mut by_shapes = BTreeMap::from_iter(by_shapes.into_iter().map(index));
    let mut all = Lookalikes::among(others.iter().copied());
    let mut is_kept = |row: &Function| match shapes(row) {
        None => all.has(&row.figures),
        own => [own, None].iter().any(|shapes| {
            by_shapes
                .get_mut(shapes)
                .is_some_and(|some| some.has(&row.figures))
        }),
    };
    rows.iter().copied().filter(|row| !is_kept(row)).collect()
}
