//! A baseline that has both `k` and `k(double*)`.
//!
//! A partial update writes that where it measured `k(double*)`, and neither files nor parameters
//! showed whether the stored `k` is that kernel. A later run settles it:
//!
//! ```text
//! measured                    `k` was
//! k(double*)                  that kernel, and is superseded
//! k(double*), k(float*)       the overload
//! k(double*) in two files     the namesake
//! ```

use std::collections::{BTreeMap, HashSet};
use std::slice::from_ref;

use super::candidates::ALL_PAIRS;
use super::{MatchKind, Named, Part, Pool, Reach, distance};
use crate::gpu::names;
use crate::model::{Function, distinct};

/// The entries of one function that have parameters, and the measured names of that function.
#[derive(Default)]
struct Family<'a> {
    signed: Vec<Named<'a>>,
    measured: Vec<Named<'a>>,
}

pub(super) fn link<'a>(pool: &mut Pool<'a>, part: Option<Part>) {
    let partial = part.is_some();
    let find = |name: &str| {
        let at = pool.before.binary_search_by_key(&name, |old| &old[0].name);
        at.ok().map(|at| pool.before[at])
    };
    let mut families: BTreeMap<&str, (Named, Family)> = BTreeMap::new();
    for &named in &pool.before {
        let short = names::without_parameters(&named[0].name);
        if let Some(bare) = (short.len() < named[0].name.len())
            .then(|| find(short))
            .flatten()
        {
            let (_, family) = families.entry(short).or_insert((bare, Family::default()));
            family.signed.push(named);
        }
    }
    if families.is_empty() {
        return;
    }
    for &named in &pool.after {
        if let Some((_, family)) = families.get_mut(names::without_parameters(&named[0].name)) {
            family.measured.push(named);
        }
    }
    let mut taken = HashSet::new();
    let mut take = |named: Named| taken.insert(named.as_ptr());
    for (bare, Family { signed, measured }) in families.into_values() {
        let entry_of = |new: Named| {
            let signature = names::signature(&new[0].name, new[0].symbol.as_deref());
            let at = signed.binary_search_by_key(&&*signature, |old| &old[0].name);
            at.ok().map(|at| signed[at])
        };
        if measured.is_empty() || !measured.iter().all(|new| entry_of(new).is_some()) {
            continue;
        }
        let is_elsewhere = |old: &Named| old[0].files.are_known() && old[0].files != bare[0].files;
        let rest = match partial || (bare[0].files.are_known() && signed.iter().all(is_elsewhere)) {
            true => MatchKind::SameName,
            false => MatchKind::Superseded,
        };
        let unsigned = measured.iter().find(|new| new[0].name == bare[0].name);
        match unsigned.and_then(|&new| Some((entry_of(new)?, new))) {
            Some((entry, new)) => {
                let kind = match partial {
                    true => MatchKind::SameSignaturePartial,
                    false => MatchKind::SameSignature,
                };
                for (old, new) in share_out([entry, bare], new, part) {
                    let kind = match (old, new) {
                        ([old], []) if old.name == bare[0].name => rest,
                        _ => kind,
                    };
                    pool.linked.push((old, new, kind));
                }
                for named in [entry, bare, new] {
                    take(named);
                }
            }
            None if rest == MatchKind::Superseded => {
                pool.linked.push((bare, &[], rest));
                take(bare);
            }
            None => {}
        }
    }
    for side in [&mut pool.before, &mut pool.after] {
        side.retain(|named| !taken.contains(&named.as_ptr()));
    }
}

/// Pairs the rows of one measured name with those of two entries, the likelier one first.
fn share_out<'a>(
    entries: [Named<'a>; 2],
    measured: Named<'a>,
    part: Option<Part>,
) -> Vec<(Named<'a>, Named<'a>)> {
    let mut before = Vec::from_iter(entries.into_iter().flatten().map(Some));
    let mut places: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (at, old) in entries.into_iter().flatten().enumerate() {
        places.entry(&old.arch).or_default().push(at);
    }
    let mut pairs = Vec::new();
    for rows in measured.chunk_by(|a, b| a.arch == b.arch) {
        let has_namesakes = distinct(rows).len() > 1;
        let mut after = Vec::from_iter(rows.iter().map(Some));
        let score = |old: &Function, new: &Function| {
            let are_filed = old.files.are_known() && new.files.are_known();
            let is_other_file = are_filed && !old.files.iter().any(|file| new.files.contains(file));
            let apart = has_namesakes.then(|| distance(from_ref(old), from_ref(new)));
            let is_elsewhere = part.is_some_and(|part| part.reach(old, None) == Reach::Untouched)
                && new.files.are_known()
                && !old.figures.agrees_with(&new.figures);
            (
                is_other_file,
                has_namesakes && !are_filed,
                is_elsewhere,
                apart,
            )
        };
        let mut olds = places.remove(&rows[0].arch).unwrap_or_default();
        olds.sort_by_key(|&at| before[at].map(|old| old.figures));
        // Of many, the lowest old rows meet the highest new ones, so that no rise is missed.
        let spare = rows.len().saturating_sub(olds.len());
        let is_large = olds.len() * rows.len() > ALL_PAIRS;
        let mut scored = Vec::new();
        for (nth, old_at) in olds.into_iter().enumerate() {
            let partners = match is_large {
                true => nth + spare..rows.len().min(nth + spare + 1),
                false => 0..rows.len(),
            };
            let with = |new_at| Some((score(before[old_at]?, &rows[new_at]), old_at, new_at));
            scored.extend(partners.filter_map(with));
        }
        scored.sort_unstable();
        for (_, old_at, new_at) in scored {
            if let Some((old, new)) = before[old_at].zip(after[new_at]) {
                pairs.push((from_ref(old), from_ref(new)));
                (before[old_at], after[new_at]) = (None, None);
            }
        }
        pairs.extend(
            after
                .into_iter()
                .flatten()
                .map(|new| (&[][..], from_ref(new))),
        );
    }
    pairs.extend(
        before
            .into_iter()
            .flatten()
            .map(|old| (from_ref(old), &[][..])),
    );
    pairs
}
