//! Pairing the names that only one side has: by the diff, and where that does not have them, by name, unit and
//! parameters.

use foldhash::HashSet;
use itertools::Itertools;

use super::instances::{self, Names};
use super::pair::MatchKind::{
    self, Followed, Namespace, NearName, Parameters, SameParameters, TemplateArguments,
};
use super::pool::{Bucket, Pool, join};
use super::similar_names::Parts;
use super::specialisations;
use super::units::Reach;
use crate::gpu::names::{self, UserCode};
use crate::model::Kind;

/// How far a guess may go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guesses {
    /// The old kernels are gone from the build.
    All,
    /// They may have moved elsewhere, so only edits of parameters and of template arguments count.
    Edits,
    /// They may just not have been built, so those edits must not look like overloads either.
    Unbuilt,
}

/// The keys of an old name, or of a new one.
type Keys = fn(usize, &Parts) -> Vec<String>;

/// The surest first.
const EVIDENCE: [(MatchKind, Keys); 6] = [
    (Parameters, |_, name| vec![name.path.clone()]),
    (Namespace, |_, name| vec![name.function().to_owned()]),
    (NearName, |_, name| name.near_keys(false)),
    (NearName, |side, name| name.near_keys(side == 1)),
    (NearName, |side, name| name.near_keys(side == 0)),
    (SameParameters, |_, name| {
        let has_all = name.rows[0].unit.is_some() && !name.parameters().is_empty();
        Vec::from_iter(has_all.then(|| name.parameters().join(",")))
    }),
];

pub(super) fn link(pool: &mut Pool, rows: &Bucket, guesses: Guesses) {
    let mut names = Names::of(pool, rows);
    let all = names.all();
    // Device functions come and go as they start or stop spilling, so weak evidence does not pair them.
    let is_bold = guesses == Guesses::All && pool.sides[0][0].row.kind == Kind::Kernel;
    for bucket in names.split(&all, |one| one.definition) {
        link_definition(pool, &mut names, &bucket, Followed, guesses, is_bold);
    }
    // A functor may have another name, and other template arguments too.
    for bucket in names.split(&all, |one| {
        Some((
            one.classes.filter(|_| is_bold)?,
            one.definition.ok_or(one.function()),
        ))
    }) {
        for same in names.split(&bucket, |one| Some(one.values())) {
            instances::link_unordered(pool, &mut names, same, Followed);
        }
        instances::link_unordered(pool, &mut names, bucket, MatchKind::TemplateValues);
    }
    let has_units = (0..2).all(|side| names.0[side].iter().all(|one| one.rows[0].unit.is_some()));
    for (kind, keys) in EVIDENCE {
        let (is_weak, is_allowed) = match kind {
            Parameters => (false, true),
            Namespace => (false, guesses == Guesses::All),
            _ => (true, is_bold),
        };
        let unit = |one: &Parts| {
            one.rows[0]
                .unit
                .as_ref()
                .filter(|_| is_weak && has_units)
                .map(|unit| unit.stored_source())
        };
        let keyed = |side, one: &Parts| {
            Vec::from_iter(keys(side, one).into_iter().map(|key| (unit(one), key)))
        };
        for bucket in if is_allowed {
            names.split_by_keys(&all, keyed)
        } else {
            Vec::new()
        } {
            if !names.are_followed(&bucket) {
                link_definition(pool, &mut names, &bucket, kind, guesses, is_bold);
            }
        }
    }
    // The user's code stays the user's under another launcher, as of another release of a library, or in another form.
    let followed = |one: &Parts<'_>| {
        one.classes
            .or(one.definition)
            .map(|number| number.to_string())
    };
    let named = |one: &Parts<'_>| {
        let own = UserCode::of(one.whole)
            .filter(|own| own.lambda.is_none() || one.definition.is_none())?;
        Some(format!("{own:?}"))
    };
    for code in [&followed as &dyn Fn(&Parts) -> Option<String>, &named] {
        for bucket in names.split(&all, |one| code(one).filter(|_| is_bold)) {
            if (0..2).any(|side| {
                names
                    .open(&bucket, side)
                    .any(|(_, one)| UserCode::of(one.whole).is_some())
            }) {
                for same in names.split(&bucket, |one| Some(one.function())) {
                    instances::link_unordered(pool, &mut names, same, TemplateArguments);
                }
                instances::link_unordered(pool, &mut names, bucket, MatchKind::SameCode);
            }
        }
    }
}

/// Where a name passed to another kernel's code, its row is compared by name, and by the diff too.
pub(super) fn link_taken_names(pool: &mut Pool) {
    for side in 0..2 {
        let keyed = |side: usize, at: usize| {
            let one = &pool.sides[side][at];
            let (path, arguments) = names::split_arguments(one.function);
            Some((
                (one.descent.definition?, &one.row.arch, arguments),
                (path, at),
            ))
            .filter(|_| !one.function.contains('#'))
        };
        let open = pool
            .open(side)
            .filter(|(_, one)| side == 1 || one.reach == Reach::Rebuilt);
        let lasting = pool
            .links
            .iter()
            .filter(|link| link.2 == MatchKind::SameName);
        let lasting = lasting.filter_map(|&(old, new, ..)| keyed(1 - side, [new, old][side]));
        for (open, lasting) in join(open.filter_map(|(at, _)| keyed(side, at)), lasting) {
            let (name, other) = lasting[0];
            for (_, own) in open.into_iter().filter(|(path, _)| *path != name) {
                let copies = std::mem::take(&mut pool.sides[side][own].left);
                // Either way the row that has the name is stored once.
                pool.links.push(
                    [
                        (own, other, Followed, 0),
                        (other, own, MatchKind::Copy, copies),
                    ][side],
                );
            }
        }
    }
}

fn link_definition<'a>(
    pool: &mut Pool<'a>,
    names: &mut Names<'a>,
    bucket: &Bucket,
    kind: MatchKind,
    guesses: Guesses,
    is_bold: bool,
) {
    let lists = |side| names.open(bucket, side).map(|(_, one)| one);
    let may_be_overloads = |same: &Bucket| {
        let [olds, news] = [0, 1].map(|side| {
            names
                .open(same, side)
                .filter_map(|(_, one)| names::parameters(one.rows[0]))
                .take(64)
        });
        same[0].len() > same[1].len()
            || olds
                .cartesian_product(Vec::from_iter(news))
                .any(|(old, new)| names::look_like_overloads(&old, &new))
    };
    if (0..2).any(|side| lists(side).any(|one| one.specialisation.is_some())) {
        // Part of a suite may just call other configurations.
        let is_edited =
            !pool.is_part || lists(0).any(|one| pool.sides[0][one.places[0]].descent.is_edited);
        return specialisations::link(
            pool,
            names,
            bucket,
            kind,
            is_bold && kind == Followed && is_edited,
        );
    }
    let mut bucket = bucket.clone();
    if guesses == Guesses::Unbuilt && kind != Followed {
        let same = names.split(&bucket, |one| Some(one.arguments()));
        let doubted = HashSet::<usize>::from_iter(
            same.into_iter()
                .filter(may_be_overloads)
                .flat_map(|[olds, _]| olds),
        );
        bucket[0].retain(|at| {
            !doubted.contains(at) || names::parameters(names.0[0][*at].rows[0]).is_none()
        });
    }
    if kind == Followed && lists(0).all(|one| one.whole.contains('#')) {
        // The names of its host function and of its template arguments may have changed too.
        for same in names.split(&bucket, |one| Some(one.values())) {
            instances::link_unordered(pool, names, same, kind);
        }
    }
    instances::link(pool, names, &bucket, kind, is_bold);
}
