//! Which row of the baseline is which row of the measurement.
//!
//! A row's key is its unit and its signature. After `adopt` has paired old spellings, there are three passes:
//!
//! ```text
//! baseline                  measurement
//! scan in a.cu              scan in a.cu                 1. An equal key
//! pack in a.cu              pack in b.cu                 2. An equal signature: a move, or a unit is not known
//! rope<float> in a.cu       rope<float, true> in a.cu    3. A rename, by the diff or else by the name
//! ```
//!
//! Lambdas and regions whose numbers shifted go by the diff first, since their keys pair the wrong ones. A partial
//! run is a filter: a row whose unit was not built can pair only with a measured row of no known unit.

mod adopt;
mod hidden_rise;
mod instances;
mod lookalikes;
mod numbered;
mod pair;
mod pool;
mod renames;
mod similar_names;
mod specialisations;
#[cfg(test)]
mod tests;
mod units;

use std::borrow::Borrow;
use std::ptr;

use foldhash::HashSet;

pub use lookalikes::Lookalikes;
pub use pair::{Group, MatchKind, Pair};
pub use units::{Reach, Units};

use crate::gpu::names;
use crate::model::{Function, Kind, Lineage, Text};
use pool::{Count, Keyed, Pool, join};
use renames::Guesses;

/// Those of one name's rows that are for this architecture.
pub fn on_arch<'a, R: Borrow<Function>>(named: &'a [R], arch: &Option<Text>) -> &'a [R] {
    let from = &named[named.partition_point(|row| row.borrow().arch < *arch)..];
    &from[..from.partition_point(|row| row.borrow().arch == *arch)]
}

/// Pairs two sorted lists of rows that are each whole, to describe them and not to judge: in doubt, equal figures pair.
pub fn groups<'a>(
    before: &'a [Function],
    after: &'a [Function],
    lineage: Option<&Lineage>,
) -> Vec<Group<'a>> {
    groups_in(before, after, &Units::of_rows(before, after, lineage))
}

/// Pairs sorted rows of the two measurements that `units` is of. Every row is in some pair.
pub fn groups_in<'a>(
    before: &'a [Function],
    after: &'a [Function],
    units: &Units,
) -> Vec<Group<'a>> {
    let mut pool = keyed([before, after], units);
    adopt::adopt(&mut pool);
    numbered::link(&mut pool);
    numbered::link_displaced(&mut pool);
    link_keys(&mut pool);
    link_signatures(&mut pool);
    link_renames(&mut pool, units.is_shard);
    renames::link_taken_names(&mut pool);
    adopt::mark_superseded(&mut pool);

    let mut pairs = pool.into_pairs();
    let subject = |pair: &Pair<'a>| (&pair.row().name, &pair.row().arch);
    pairs.sort_by_key(subject);
    let groups = pairs.chunk_by(|a, b| subject(a) == subject(b));
    groups.map(group).collect()
}

fn keyed<'a>(sides: [&'a [Function]; 2], units: &Units) -> Pool<'a> {
    let one = |side, row: &'a Function, (unit, reach)| Keyed {
        row,
        descent: units
            .lineage
            .map(|lineage| lineage.of(side, row))
            .unwrap_or_default(),
        unit,
        function: match names::is_specialisation(&row.name) {
            true => &row.name,
            false => names::without_parameters(&row.name),
        },
        parameters: None,
        reach,
        left: row.copies.max(1),
        has_namesakes: false,
        unpaired_as: MatchKind::SameName,
    };
    let [before, after] = sides.map(<[_]>::iter);
    let mut sides = [
        Vec::from_iter(before.map(|row| one(0, row, units.old(row)))),
        Vec::from_iter(after.map(|row| one(1, row, (units.measured(row), Reach::Unknown)))),
    ];
    // Demangling is slow. Parameters tell rows apart only if there is an overload, which a part may not show, nor a
    // list of the functions that spill.
    let is_part = units.is_part();
    let overloads = (sides.iter().flatten()).filter(|one| one.function.len() < one.row.name.len());
    let unseen = (sides[0].iter()).filter(|old| {
        (is_part || old.row.kind == Kind::DeviceFunction && old.descent.definition.is_some())
            && (old.row.parameters.is_some() || old.row.symbol.is_some())
    });
    let needed = HashSet::from_iter(overloads.chain(unseen).map(|one| one.function));
    for side in sides.iter_mut().filter(|_| !needed.is_empty()) {
        for named in side.chunk_by_mut(|a, b| a.row.name == b.row.name) {
            if needed.contains(named[0].function) {
                let parameters = names::parameters(named[0].row);
                (named.iter_mut()).for_each(|one| one.parameters.clone_from(&parameters));
            }
        }
    }
    Pool {
        sides,
        links: Vec::new(),
        judges: units.judges(),
        is_part,
    }
}

fn link_keys<'a>(pool: &mut Pool<'a>) {
    let key = |one: &Keyed<'a>| Some((one.unit?, one.signature()));
    for bucket in pool.buckets(key, key) {
        let olds = bucket[0].clone();
        let archs = Vec::from_iter(bucket[1].iter().map(|&at| &pool.sides[1][at].row.arch));
        pool.link(bucket, MatchKind::SameName, Count::AtLeast);
        // One compile gives a key once, so a row that is left is from a compile that the run may have left out.
        for at in olds {
            let old = &mut pool.sides[0][at];
            if old.left > 0 && archs.binary_search(&&old.row.arch).is_ok() {
                old.reach = Reach::Unknown;
            }
        }
    }
}

fn link_signatures(pool: &mut Pool) {
    for bucket in pool.buckets(
        |old| (old.reach != Reach::Unbuilt).then(|| old.signature()),
        |new| Some(new.signature()),
    ) {
        pool.link(bucket, MatchKind::SameName, Count::AtLeast);
    }
    for bucket in pool.buckets(
        |old| Some(old.signature()),
        |new| new.unit.is_none().then(|| new.signature()),
    ) {
        pool.link(bucket, MatchKind::SameName, Count::Exact);
    }
}

/// Inside a unit first, and then across units.
fn link_renames<'a>(pool: &mut Pool<'a>, is_shard: bool) {
    let of_rebuilt = if is_shard {
        Guesses::Edits
    } else {
        Guesses::All
    };
    let of_unknown = if pool.is_part {
        Guesses::Unbuilt
    } else {
        Guesses::All
    };
    let archs = (pool.sides.each_ref())
        .map(|side| HashSet::from_iter(side.iter().map(|one| &one.row.arch)));
    let is_comparable = |one: &Keyed| archs.iter().all(|side| side.contains(&one.row.arch));
    let guess = |pool: &mut Pool<'a>, guesses, key: &dyn Fn(&Keyed, usize) -> Option<usize>| {
        let key = |side| move |one: &Keyed<'a>| key(one, side).filter(|_| is_comparable(one));
        for bucket in pool.buckets(key(0), key(1)) {
            renames::link(pool, &bucket, guesses);
        }
    };
    let by_unit = |one: &Keyed, side| {
        one.unit
            .filter(|_| side == 1 || one.reach == Reach::Rebuilt)
    };
    guess(pool, Guesses::Edits, &by_unit);
    link_copies(pool);
    guess(pool, of_rebuilt, &by_unit);
    mark_copies(pool);
    for (reach, guesses) in [
        (Reach::Rebuilt, of_rebuilt),
        (Reach::Partly, Guesses::Unbuilt),
        (Reach::Unknown, of_unknown),
        (Reach::Unbuilt, Guesses::Unbuilt),
    ] {
        guess(pool, guesses, &|one, side| {
            let is_free = match side {
                0 => one.reach == reach && one.unpaired_as == MatchKind::SameName,
                _ => reach != Reach::Unbuilt || one.unit.is_none(),
            };
            is_free.then_some(0)
        });
    }
    specialisations::link_edited_signatures(pool);
    link_copies(pool);
}

/// A unit that begins to give a kernel, as from a header, is compared with a unit that has the same figures.
fn link_copies(pool: &mut Pool) {
    let news = (pool.open(1)).filter(|(_, new)| new.unit.is_some() || !new.has_namesakes);
    let news = news.map(|(at, new)| (new.signature(), at));
    let stored = pool.sides[0].iter().zip(0..);
    let paired = (pool.links.iter()).map(|&(old, new, ..)| (&pool.sides[1][new], old));
    let known = (stored.chain(paired)).map(|(one, old)| (one.signature(), (one.row, old)));
    for (news, known) in join(news, known) {
        pool.link_lookalikes(&known, &news, MatchKind::Copy);
    }
}

/// A unit that ceases to give a kernel has not removed it, while another unit's equal row lasts.
fn mark_copies(pool: &mut Pool) {
    let is_gone = |old: &Keyed| old.left > 0 && old.unit.is_some() && old.reach == Reach::Rebuilt;
    let before = &mut pool.sides[0];
    for rows in before.chunk_by_mut(|a, b| a.row.is_alike(b.row)) {
        if (rows.iter()).any(|old| old.left == 0 || old.reach == Reach::Unbuilt) {
            let gone = rows.iter_mut().filter(|old| is_gone(old));
            gone.for_each(|old| old.unpaired_as = MatchKind::Copy);
        }
    }
}

fn group<'a>(pairs: &[Pair<'a>]) -> Group<'a> {
    let rows = |side: fn(&Pair<'a>) -> Option<&'a Function>| {
        let mut rows = Vec::from_iter(pairs.iter().filter_map(side));
        rows.sort_by_key(|&row| ptr::from_ref(row));
        rows.dedup_by_key(|row| ptr::from_ref(*row));
        rows
    };
    let (before, after) = (rows(|pair| pair.before), rows(|pair| pair.after));
    let mut pairs = pairs.to_vec();
    if pairs.iter().any(|pair| pair.has_namesakes) {
        let [mut old, mut new] =
            [&before, &after].map(|rows| Lookalikes::among(rows.iter().copied()));
        let mut of_no_unit =
            Lookalikes::among(after.iter().copied().filter(|row| row.unit.is_none()));
        for pair in pairs.iter_mut().filter(|pair| pair.has_namesakes) {
            pair.is_recount = match (pair.before, pair.after) {
                (None, Some(row)) => old.has(&row.figures),
                _ if pair.reach == Reach::Unbuilt => false,
                // Two rows that both know their units are not copies of one another.
                (Some(row), None) if row.unit.is_some() => of_no_unit.has(&row.figures),
                (Some(row), None) => new.has(&row.figures),
                _ => false,
            };
        }
    }
    Group {
        before,
        after,
        pairs,
    }
}
