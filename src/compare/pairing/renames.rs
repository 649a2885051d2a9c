//! Pairing the names that only one side has, from the surest kind of rename to the least sure.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::{MatchKind, Named, Pool, distance};
use crate::target::names;

/// Past this many candidate pairs under one key, none is a guess worth making.
const MAX_CANDIDATES: usize = 4096;

type Key = fn(&str) -> Cow<'_, str>;

pub(super) fn link(pool: &mut Pool, partial: bool) {
    link_signatures(
        pool,
        if partial {
            MatchKind::SameSignaturePartial
        } else {
            MatchKind::SameSignature
        },
    );
    link_by(
        pool,
        |name| names::without_parameters(name).into(),
        MatchKind::Parameters,
        partial,
    );
    link_by(pool, bare, MatchKind::Parameters, partial);
    link_arguments(pool, bare);
    // In a partial build, a namesake in another namespace is more likely one that was not rebuilt.
    if !partial {
        let moved: Key = |name| names::unqualified(&bare(name)).into();
        link_by(pool, moved, MatchKind::Namespace, partial);
        link_arguments(pool, moved);
    }
}

/// A name without any parameter list. Of a mangled name, only the function can be read.
fn bare(name: &str) -> Cow<'_, str> {
    match name {
        _ if names::is_mangled(name) => names::template(name),
        _ if name.contains('(') => names::without_any_parameters(name).into(),
        _ => name.into(),
    }
}

impl<'a> Pool<'a> {
    fn is_settled(&self) -> bool {
        self.before.is_empty() || self.after.is_empty()
    }

    /// Moves the names at these positions out of the pool, as pairs.
    fn take(&mut self, pairs: &[(usize, usize)], match_kind: MatchKind) {
        self.linked.extend(
            pairs
                .iter()
                .map(|&(old, new)| (self.before[old], self.after[new], match_kind)),
        );
        let remove = |side: &mut Vec<Named<'a>>, used: HashSet<usize>| {
            let mut positions = 0..;
            side.retain(|_| positions.next().is_some_and(|at| !used.contains(&at)));
        };
        remove(&mut self.before, pairs.iter().map(|pair| pair.0).collect());
        remove(&mut self.after, pairs.iter().map(|pair| pair.1).collect());
    }
}

/// Pairs a name that holds parameters with the kernel whose symbol has those parameters.
fn link_signatures(pool: &mut Pool, match_kind: MatchKind) {
    let signature = |named: Named| named[0].symbol.as_deref().map(names::stable);
    let mut pairs = Vec::new();
    for Bucket { before, after } in buckets(pool, |name| names::without_parameters(name).into()) {
        let spell = |side: &[Named], at: usize| {
            signature(side[at]).unwrap_or_else(|| side[at][0].name.to_string())
        };
        let mut old: HashMap<String, usize> = before
            .iter()
            .map(|&at| (spell(&pool.before, at), at))
            .collect();
        pairs.extend(
            after
                .iter()
                .filter_map(|&at| Some((old.remove(&spell(&pool.after, at))?, at))),
        );
    }
    // Only a name that lost its parameters can be an artefact of a partial build.
    let (shortened, lengthened): (Vec<_>, Vec<_>) = pairs
        .iter()
        .partition(|&&(old, new)| pool.after[new][0].name.len() < pool.before[old][0].name.len());
    let first = pool.linked.len();
    pool.take(
        &[&shortened[..], &lengthened[..]].concat(),
        MatchKind::SameSignature,
    );
    pool.linked[first..first + shortened.len()]
        .iter_mut()
        .for_each(|link| link.2 = match_kind);
}

/// The positions of the names that share a key.
#[derive(Default)]
struct Bucket {
    before: Vec<usize>,
    after: Vec<usize>,
}

/// The buckets that have names from both sides, in the order of the baseline.
fn buckets(pool: &Pool, key: Key) -> Vec<Bucket> {
    if pool.is_settled() {
        return Vec::new();
    }
    let mut index: HashMap<Cow<str>, usize> = HashMap::new();
    let mut buckets: Vec<Bucket> = Vec::new();
    for (at, named) in pool.before.iter().enumerate() {
        let bucket = *index.entry(key(&named[0].name)).or_insert(buckets.len());
        buckets.resize_with(buckets.len().max(bucket + 1), Bucket::default);
        buckets[bucket].before.push(at);
    }
    for (at, named) in pool.after.iter().enumerate() {
        if let Some(&bucket) = index.get(&key(&named[0].name)) {
            buckets[bucket].after.push(at);
        }
    }
    buckets.retain(|bucket| !bucket.after.is_empty());
    buckets
}

fn link_by(pool: &mut Pool, key: Key, match_kind: MatchKind, partial: bool) {
    let mut pairs = Vec::new();
    for bucket in buckets(pool, key) {
        let may_be_unbuilt = partial && bucket.before.len() > bucket.after.len();
        if !may_be_unbuilt && bucket.before.len() * bucket.after.len() <= MAX_CANDIDATES {
            pairs.extend(choose(pool, &bucket));
        }
    }
    pool.take(&pairs, match_kind);
}

/// Pairs the nearest figures first. Where an old kernel matches none exactly, any of the spare
/// new ones might be what it became, so they are all judged against it.
fn choose(pool: &Pool, Bucket { before, after }: &Bucket) -> Vec<(usize, usize)> {
    let candidates = before
        .iter()
        .flat_map(|&old| after.iter().map(move |&new| (old, new)));
    let mut candidates: Vec<_> = candidates
        .map(|(old, new)| (distance(pool.before[old], pool.after[new]), old, new))
        .collect();
    candidates.sort_unstable();
    let mut pairs: Vec<(usize, usize)> = Vec::new();
    let mut changed = Vec::new();
    for &(distance, old, new) in &candidates {
        if pairs.iter().all(|pair| pair.0 != old && pair.1 != new) {
            pairs.push((old, new));
            changed.extend((distance > 0).then_some(old));
        }
    }
    for &(_, old, new) in &candidates {
        if changed.contains(&old) && pairs.iter().all(|pair| pair.1 != new) {
            pairs.push((old, new));
        }
    }
    pairs
}

/// One side's instantiations of a template: position in the pool, and arguments.
type Instances<'a> = Vec<(usize, Vec<&'a str>)>;

/// Pairs instantiations of a template that gained or lost a run of arguments.
fn link_arguments(pool: &mut Pool, key: Key) {
    if pool.is_settled() {
        return;
    }
    let keys = [&pool.before, &pool.after].map(|side| {
        side.iter()
            .map(|named| key(&named[0].name))
            .collect::<Vec<_>>()
    });
    let mut templates: HashMap<&str, [Instances; 2]> = HashMap::new();
    for (side, keys) in keys.iter().enumerate() {
        for (at, key) in keys.iter().enumerate() {
            let (template, arguments) = names::split_arguments(key);
            templates.entry(template).or_default()[side].push((at, arguments));
        }
    }
    let mut pairs = Vec::new();
    for [before, after] in templates.values() {
        let gained = extensions(before, after);
        if gained.is_empty() {
            pairs.extend(
                extensions(after, before)
                    .into_iter()
                    .map(|(new, old)| (old, new)),
            );
        }
        pairs.extend(gained);
    }
    pairs.sort_unstable();
    drop(templates);
    drop(keys);
    pool.take(&pairs, MatchKind::TemplateArguments);
}

/// Pairs each of `long` with the one of `short` that is left when a run of its arguments is cut
/// out. The run's place is the one that pairs the most, and the last of those.
fn extensions(short: &Instances, long: &Instances) -> Vec<(usize, usize)> {
    let lengths = |side: &Instances| -> BTreeSet<usize> {
        side.iter().map(|(_, arguments)| arguments.len()).collect()
    };
    let known: HashMap<&[&str], usize> = short
        .iter()
        .map(|(at, arguments)| (&arguments[..], *at))
        .collect();
    let (short_lengths, mut pairs) = (lengths(short), Vec::new());
    for length in lengths(long) {
        let Some(&kept) = short_lengths.range(..length).next_back() else {
            continue;
        };
        let cut_at = |start: usize| -> Vec<(usize, usize)> {
            let found = long
                .iter()
                .filter(|(_, arguments)| arguments.len() == length)
                .filter_map(|(at, arguments)| {
                    let rest = [&arguments[..start], &arguments[start + length - kept..]].concat();
                    Some((*known.get(&rest[..])?, *at))
                });
            found.collect()
        };
        let score = |found: &Vec<(usize, usize)>| {
            (
                found
                    .iter()
                    .map(|pair| pair.0)
                    .collect::<HashSet<_>>()
                    .len(),
                found.len(),
            )
        };
        pairs.extend((0..=kept).map(cut_at).max_by_key(score).unwrap_or_default());
    }
    pairs
}
