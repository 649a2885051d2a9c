//! Which new piece of source an old one became.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use itertools::Itertools;
use similar::{Algorithm, DiffTag};

use crate::model::Text;
use crate::util::words::identifiers;

/// Of their lines, the share that two pieces have in common: in one place, and anywhere.
const LEAST_IN_PLACE: f64 = 0.15;
const LEAST_ELSEWHERE: f64 = 0.5;
/// The same of their words, in one place.
const LEAST_WORDS: f64 = 0.75;
/// With more pairs of pieces than this, none is compared.
const MOST_PAIRS: usize = 1 << 20;

/// A function, a class, a lambda or a region.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    pub path: Text,
    pub lines: Range<u32>,
    /// Where it may share its lines with other code.
    pub bytes: Option<Range<usize>>,
    pub is_class: bool,
    /// Empty for a lambda or a region.
    pub name: String,
    /// Its namespaces and classes, and whether it is a kernel.
    pub scope: (Vec<String>, bool),
    /// As they are written.
    pub parameters: Vec<String>,
}

impl Piece {
    pub fn unnamed(path: &Text, lines: Range<u32>, bytes: Option<Range<usize>>) -> Self {
        Self {
            path: path.clone(),
            lines,
            bytes,
            is_class: false,
            name: String::new(),
            scope: Default::default(),
            parameters: Vec::new(),
        }
    }
}

/// A piece's text, without its own name.
pub struct Content {
    lines: Vec<String>,
    words: HashSet<String>,
}

impl Content {
    pub fn of(piece: &Piece, file: &[u8]) -> Self {
        let lines = || {
            file.split(|byte| *byte == b'\n')
                .skip(piece.lines.start as usize - 1)
                .take(piece.lines.len())
                .collect_vec()
                .join(&b'\n')
        };
        let own = piece
            .bytes
            .clone()
            .and_then(|bytes| file.get(bytes))
            .map_or_else(lines, <[u8]>::to_vec);
        let own = String::from_utf8_lossy(&own);
        // Any two functors have much the same members and heads.
        let bodies = piece
            .is_class
            .then(|| bodies(&own))
            .filter(|bodies| identifiers(bodies).next().is_some());
        let own = bodies.as_deref().unwrap_or(&own);
        let without_name = |line| {
            identifiers(line)
                .filter(|word| !word.eq_ignore_ascii_case(&piece.name))
                .join(" ")
        };
        let lines = Vec::from_iter(
            own.lines()
                .map(without_name)
                .filter(|line| !line.is_empty()),
        );
        let words = lines
            .iter()
            .flat_map(|line| line.split(' '))
            .map(str::to_owned)
            .collect();
        Self { lines, words }
    }

    /// Every kernel works out its thread's index alike.
    fn telling_lines(&self) -> HashSet<&str> {
        let is_telling = |line: &&str| !line.contains("threadIdx") && !line.contains("blockIdx");
        self.lines
            .iter()
            .map(|line| &**line)
            .filter(is_telling)
            .collect()
    }
}

/// The text inside the functions of a class.
fn bodies(class: &str) -> String {
    let mut depth = 0;
    let is_inside = |c: &char| {
        depth += i32::from(*c == '{') - i32::from(*c == '}');
        depth > 1 || *c == '\n'
    };
    class.chars().filter(is_inside).collect()
}

/// The lines of the new text that stand where these stood in the old one.
pub fn places(old: &str, new: &str, pieces: &[&Range<u32>]) -> Vec<Range<u32>> {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.lines().map(str::trim)));
    let diff = similar::capture_diff_slices(Algorithm::Patience, &old, &new);
    let place = |lines: &&Range<u32>| {
        let own = lines.start as usize - 1..lines.end as usize - 1;
        let parts = diff.iter().filter_map(|op| {
            let (tag, old, new) = op.as_tag_tuple();
            let shared = old.start.max(own.start)..old.end.min(own.end);
            match tag {
                _ if shared.is_empty() => None,
                DiffTag::Equal => {
                    Some(new.start + shared.start - old.start..new.start + shared.end - old.start)
                }
                DiffTag::Replace => Some(new),
                DiffTag::Delete | DiffTag::Insert => None,
            }
        });
        let whole = parts
            .reduce(|first, next| first.start..next.end)
            .unwrap_or_default();
        whole.start as u32 + 1..whole.end as u32 + 1
    };
    pieces.iter().map(place).collect()
}

/// For each old piece and each new one, the place of the new piece that stands for its group. A group is one of each,
/// unless several are as alike. `places` has where each old piece would stand now.
pub fn groups(
    sides: &[Vec<(&Piece, Content)>; 2],
    places: &[Option<(Text, Range<u32>)>],
) -> Option<[Vec<Option<usize>>; 2]> {
    (sides[0].len() * sides[1].len() <= MOST_PAIRS).then_some(())?;
    let lines = sides
        .each_ref()
        .map(|side| Vec::from_iter(side.iter().map(|(_, content)| content.telling_lines())));
    // A line that many pieces have, such as a launch's, says less.
    let counts = lines
        .each_ref()
        .map(|side| side.iter().flatten().copied().counts());
    let weight = |line: &&str| {
        1.0 / counts
            .iter()
            .filter_map(|side: &HashMap<_, _>| side.get(line))
            .copied()
            .max()
            .unwrap_or(1) as f64
    };
    let totals = lines
        .each_ref()
        .map(|side| Vec::from_iter(side.iter().map(|own| own.iter().map(weight).sum::<f64>())));
    let mut scored = Vec::new();
    for ((old, (before, was)), (new, (after, is))) in sides[0]
        .iter()
        .enumerate()
        .cartesian_product(sides[1].iter().enumerate())
    {
        let shared: f64 = lines[0][old].intersection(&lines[1][new]).map(weight).sum();
        let of_lines = 2.0 * shared / (totals[0][old] + totals[1][new]).max(f64::EPSILON);
        let of_words = 2.0 * was.words.intersection(&is.words).count() as f64
            / (was.words.len() + is.words.len()).max(1) as f64;
        let is_in_place = places[old].as_ref().is_some_and(|(path, lines)| {
            *path == after.path
                && lines.start.max(after.lines.start) < lines.end.min(after.lines.end)
        });
        let has_name = !before.name.is_empty() && before.name == after.name;
        let is_same = was.lines == is.lines;
        let has_kin_name = is_kin(&before.name, &after.name);
        let is_edited = match before.is_class || after.is_class {
            // A body may have grown or shrunk.
            true => {
                shared > LEAST_ELSEWHERE * totals[0][old].min(totals[1][new])
                    || of_words >= LEAST_ELSEWHERE
            }
            false => {
                before.parameters == after.parameters
                    || of_lines >= LEAST_IN_PLACE
                    || of_words >= LEAST_WORDS
            }
        };
        let is_of_a_kind = before.name.is_empty() == after.name.is_empty();
        if has_name
            || is_same
            || of_lines > LEAST_ELSEWHERE
            || is_of_a_kind && (is_in_place || has_kin_name) && is_edited
        {
            let [of_lines, of_words] =
                [of_lines, of_words].map(|share| (100.0 * share).round() as u32);
            scored.push((
                (
                    has_name,
                    is_same,
                    of_lines,
                    of_words,
                    is_in_place,
                    has_kin_name,
                ),
                old,
                new,
            ));
        }
    }
    scored.sort_by_key(|&(score, ..)| std::cmp::Reverse(score));
    let mut groups = sides.each_ref().map(|side| vec![None; side.len()]);
    for equal in scored.chunk_by(|a, b| a.0 == b.0) {
        let free = Vec::from_iter(
            equal
                .iter()
                .filter(|(_, old, new)| groups[0][*old].is_none() && groups[1][*new].is_none()),
        );
        for &(_, old, new) in free {
            let group = groups[0][old].or(groups[1][new]).or(Some(new));
            (groups[0][old], groups[1][new]) = (group, groups[1][new].or(group));
        }
    }
    Some(groups)
}

/// For a piece with no partner: the function whose name lasts, and whose other side is more like this piece than like
/// its own. Its name passed from one kernel to another.
pub fn taker<T: Copy>(content: &Content, side: usize, lasting: &[(T, [Content; 2])]) -> Option<T> {
    let shared = |a: &Content, b: &Content| {
        let (a, b) = (a.telling_lines(), b.telling_lines());
        2.0 * a.intersection(&b).count() as f64 / (a.len() + b.len()).max(1) as f64
    };
    let edited = lasting
        .iter()
        .filter(|(_, [old, new])| old.lines != new.lines);
    let scored = edited.map(|(key, sides)| {
        (
            key,
            shared(content, &sides[1 - side]),
            shared(&sides[0], &sides[1]),
        )
    });
    let likelier = scored.filter(|(_, other, own)| *other > own.max(LEAST_ELSEWHERE));
    likelier
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(key, ..)| *key)
}

/// Whether one name holds the other, but for numbers at their ends.
fn is_kin(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(|name| name.trim_end_matches(|c: char| c.is_ascii_digit()));
    old.len().min(new.len()) > 2 && (old.contains(new) || new.contains(old))
}
