//! Which row of the baseline is which row of the measurement.
//!
//! Equal names pair first. What is left goes through `renames`, from the surest kind of rename to
//! the least sure. The pairs are then split by architecture, into groups:
//!
//! ```text
//! baseline            measurement             group
//! scan                scan                    SameName
//! rope<float>         rope<float, true>       TemplateArguments, a guess
//! old::pack           new::pack               Namespace, a guess
//! norm_kernel8        norm_kernel9            NearName, a guess
//! gone                                        nothing after
//!                     fresh                   nothing before
//! ```
//!
//! Static kernels of two files can share a name. `rows` pairs such namesakes inside a group.
//! Where only part was built, `part` says which rows of the baseline that part can speak for, and
//! `elsewhere` keeps the others out of its way.

mod aliases;
mod by_file;
mod candidates;
mod doubled;
mod elsewhere;
mod hidden_rise;
mod lookalikes;
mod numbered;
mod old_spellings;
mod part;
mod renames;
mod rows;
mod similar_names;
mod specialisations;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::collections::HashSet;

pub use lookalikes::Lookalikes;
pub use part::{Part, Reach};
pub use rows::Pair;

use crate::model::{Function, Text, distinct};
use crate::gpu::names;

/// Why two names are taken for one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchKind {
    SameName,
    /// The same function, named without its parameters now that no overload was measured.
    SameSignature,
    /// As [`Self::SameSignature`], where the overload may just not have been rebuilt.
    SameSignaturePartial,
    /// The baseline has an earlier spelling, such as `gemm_128_gpu` taken for a region.
    Respelled,
    /// The baseline has the better spelling.
    Misspelled,
    /// A row that a partial update kept, of a kernel that has a newer one.
    Superseded,
    Parameters,
    TemplateArguments,
    Namespace,
    TemplateValues,
    NearName,
    SameParameters,
    Renumbered,
}

impl MatchKind {
    /// What the guess rests on; `None` where the pair is certain.
    pub fn guess(self) -> Option<&'static str> {
        match self {
            Self::SameName
            | Self::SameSignature
            | Self::SameSignaturePartial
            | Self::Respelled
            | Self::Misspelled
            | Self::Superseded => None,
            Self::Parameters => Some("the names differ only in parameters"),
            Self::TemplateArguments => Some("the other template arguments are the same"),
            Self::Namespace => Some("the names differ only in namespaces"),
            Self::TemplateValues => Some("it is the same template with other arguments"),
            Self::NearName => Some("the names are nearly the same"),
            Self::SameParameters => Some("the parameters are the same"),
            Self::Renumbered => {
                Some("lambdas or regions were renumbered, and are paired by order and figures")
            }
        }
    }
}

/// The rows of one kernel on one architecture. One side is empty for a new or a missing kernel.
#[derive(Clone, Copy, Debug)]
pub struct Group<'a> {
    pub before: &'a [Function],
    pub after: &'a [Function],
    pub match_kind: MatchKind,
    /// Several kernels of this name differ in their figures.
    pub has_namesakes: bool,
    /// `None` for a whole build.
    part: Option<Part<'a>>,
}

impl Group<'_> {
    /// Whether the run covered the pair's row of the baseline.
    pub fn reach(&self, pair: &Pair) -> Reach {
        let old = self.part.zip(pair.before);
        let reach = old.map_or(Reach::Rebuilt, |(part, row)| part.reach(row, pair.old_file));
        // A selection of kernels lists no sources, but its rows name their files.
        match (reach, pair.old_file.zip(pair.new_file)) {
            (Reach::Unknown, Some((old, new))) if old == new => Reach::Rebuilt,
            (Reach::Unknown, Some(_)) => Reach::Untouched,
            _ => reach,
        }
    }

    /// Whether part of a build would have measured that row, if the code still had it.
    pub fn shows_removal(&self, pair: &Pair) -> bool {
        let old = self.part.zip(pair.before);
        old.is_some_and(|(part, row)| part.shows_removal(row, pair.old_file))
    }

    /// Whether the two sides may be different functions, of different files.
    pub fn may_be_stranger(&self) -> bool {
        let parameters = |rows: &[Function]| rows.first().and_then(names::parameters);
        let is_overload = |old| parameters(self.after).is_some_and(|new| new != old);
        self.match_kind != MatchKind::Renumbered
            && (self.match_kind.guess().is_some()
                || parameters(self.before).is_some_and(is_overload))
    }

    /// Whether the baseline's name is still the right one, whatever this run calls the kernel.
    pub fn keeps_old_name(&self) -> bool {
        matches!(
            self.match_kind,
            MatchKind::SameSignaturePartial | MatchKind::Misspelled
        )
    }
}

/// All the rows that have one name.
type Named<'a> = &'a [Function];

/// Names that are still to be paired, and the pairs made so far.
struct Pool<'a> {
    before: Vec<Named<'a>>,
    after: Vec<Named<'a>>,
    linked: Vec<(Named<'a>, Named<'a>, MatchKind)>,
}

/// Pairs two sorted lists of rows. Every row is in a group, and in just one unless several files gave it.
pub fn groups<'a>(before: &'a [Function], after: &'a [Function], partial: bool) -> Vec<Group<'a>> {
    groups_in(before, after, partial.then(Part::unknown))
}

/// The same, where the files of a partial run may be known.
pub fn groups_in<'a>(
    before: &'a [Function],
    after: &'a [Function],
    part: Option<Part<'a>>,
) -> Vec<Group<'a>> {
    let named = |rows: &'a [Function]| rows.chunk_by(|a, b| a.name == b.name).collect();
    let mut pool = Pool {
        before: named(before),
        after: named(after),
        linked: Vec::new(),
    };
    old_spellings::link(&mut pool);
    specialisations::link_to_bare_names(&mut pool);
    aliases::link(&mut pool);
    doubled::link(&mut pool, part);
    by_file::link(&mut pool, part);
    let overloads = part.map_or(Vec::new(), |part| {
        elsewhere::take_overloads(&mut pool, part)
    });
    // Equal names pair the wrong lambdas once one is inserted, so those are set aside first.
    let shifted = numbered::set_aside(&mut pool, part);
    // A kernel that was renamed inside its file may have taken the name of one in another file.
    let namesakes = part.map_or(Vec::new(), |part| {
        elsewhere::take_namesakes(&mut pool, part)
    });
    pool.link_equal_names();
    numbered::link(&mut pool, shifted);
    renames::link(&mut pool, part);
    specialisations::link_edited_signatures(&mut pool, part);
    if !namesakes.is_empty() {
        let unpaired = std::mem::replace(&mut pool.before, namesakes);
        pool.after.sort_by_key(|named| &named[0].name);
        pool.link_equal_names();
        renames::link(&mut pool, part);
        pool.before.extend(unpaired);
    }
    pool.before.extend(overloads);

    let unpaired = pool
        .before
        .iter()
        .map(|&rows| (rows, &[][..]))
        .chain(pool.after.iter().map(|&rows| (&[][..], rows)));
    let unpaired = unpaired.map(|(before, after)| (before, after, MatchKind::SameName));
    // A partial build may cover only some architectures, and shows no removal on the others.
    let built = part.iter().flat_map(|part| part.kernels);
    let archs: HashSet<_> = built.map(|row| &row.arch).collect();
    let mut groups = Vec::with_capacity(after.len());
    for (before, after, match_kind) in pool.linked.iter().copied().chain(unpaired) {
        let by_arch = |rows: &'a [Function]| rows.chunk_by(|a, b| a.arch == b.arch);
        let joined = join(by_arch(before), by_arch(after), |a, b| {
            a[0].arch.cmp(&b[0].arch)
        });
        groups.extend(joined.map(|(before, after)| {
            Group {
                before,
                after,
                match_kind,
                has_namesakes: [before, after]
                    .iter()
                    .any(|rows| rows.len() > 1 && distinct(*rows).len() > 1),
                part: part.map(|mut part| {
                    part.shows_absence &=
                        archs.is_empty() || before.iter().all(|row| archs.contains(&row.arch));
                    part
                }),
            }
        }));
    }
    groups
}

impl Pool<'_> {
    fn link_equal_names(&mut self) {
        let (before, after) = (
            std::mem::take(&mut self.before),
            std::mem::take(&mut self.after),
        );
        for sides in join(before.into_iter(), after.into_iter(), |a, b| {
            a[0].name.cmp(&b[0].name)
        }) {
            match sides {
                (before, []) => self.before.push(before),
                ([], after) => self.after.push(after),
                (before, after) => self.linked.push((before, after, MatchKind::SameName)),
            }
        }
    }
}

/// Walks two sorted lists together; the side that lacks an item is empty.
fn join<'a>(
    before: impl Iterator<Item = &'a [Function]>,
    after: impl Iterator<Item = &'a [Function]>,
    order: impl Fn(&[Function], &[Function]) -> Ordering,
) -> impl Iterator<Item = (&'a [Function], &'a [Function])> {
    let (mut before, mut after) = (before.peekable(), after.peekable());
    std::iter::from_fn(move || {
        let order = match (before.peek(), after.peek()) {
            (Some(a), Some(b)) => order(a, b),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => return None,
        };
        Some((
            before.next_if(|_| order.is_le()).unwrap_or(&[]),
            after.next_if(|_| order.is_ge()).unwrap_or(&[]),
        ))
    })
}

/// Those of one name's rows that are for this architecture.
pub fn on_arch<'a>(named: &'a [Function], arch: &Option<Text>) -> &'a [Function] {
    let from = &named[named.partition_point(|row| row.arch < *arch)..];
    &from[..from.partition_point(|row| row.arch == *arch)]
}

/// How unlike two kernels' figures are, over the architectures that both have. 0 is equal.
fn distance(before: Named, after: Named) -> u64 {
    const FAR: u64 = 1 << 12;
    // Bounds the work for many namesakes: only this many new rows count, each against this many nearby old ones.
    const MAX_ROWS: usize = 64;
    let apart = |a: &Function, b: &Function| -> u64 {
        let both = a.figures.shared_costs(&b.figures);
        let sum: u64 = both.map(|(a, b)| u64::from(a.abs_diff(b).min(255))).sum();
        // Where no candidate is close, the one that rose is taken, so that a newcomer cannot hide it.
        let [old, new] = [a, b].map(|row| row.figures.registers.unwrap_or(0));
        match old.abs_diff(new) > (old / 8).max(4) {
            true if new < old => sum + 2 * FAR,
            true => sum + FAR,
            false => sum,
        }
    };
    let nearest = |row: &Function| {
        let olds = on_arch(before, &row.arch);
        let place = olds.partition_point(|old| old.figures < row.figures);
        let start = place
            .saturating_sub(MAX_ROWS / 2)
            .min(olds.len().saturating_sub(MAX_ROWS));
        olds[start..]
            .iter()
            .take(MAX_ROWS)
            .map(|old| apart(old, row))
            .min()
    };
    after.iter().take(MAX_ROWS).filter_map(nearest).sum()
}
