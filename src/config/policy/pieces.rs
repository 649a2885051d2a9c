//! The plain text in a glob, read from the regex that globset makes of it.

use globset::Glob;
use memchr::memmem;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind, Repetition};

pub type Pieces = Vec<Vec<u8>>;

/// Choices multiply. One that would give more lists than this is taken for a wildcard.
const MAX_LISTS: usize = 16;

/// Returns the literal text around the glob's stars, if it has no other wildcard, and lists of pieces for the
/// index: any text that the glob matches contains every piece of at least one list.
pub fn of(glob: &Glob) -> (Option<Pieces>, Vec<Pieces>) {
    let mut parser = ParserBuilder::new()
        .utf8(false)
        .dot_matches_new_line(true)
        .build();
    match parser.parse(glob.regex()) {
        Ok(regex) => (around_stars(&regex), needs(&regex)),
        Err(_) => (None, vec![Pieces::new()]),
    }
}

fn around_stars(regex: &Hir) -> Option<Pieces> {
    let mut pieces = vec![Vec::new()];
    for part in regex.kind().subs() {
        match part.kind() {
            HirKind::Look(_) => {}
            HirKind::Literal(text) => pieces.last_mut()?.extend(&text.0),
            HirKind::Repetition(Repetition { max: None, .. }) => pieces.push(Vec::new()),
            _ => return None,
        }
    }
    matches!(regex.kind(), HirKind::Concat(_)).then_some(pieces)
}

fn needs(regex: &Hir) -> Vec<Pieces> {
    match regex.kind() {
        HirKind::Literal(text) => vec![vec![text.0.to_vec()]],
        HirKind::Alternation(choices) => choices.iter().flat_map(needs).collect(),
        HirKind::Concat(parts) => parts.iter().map(needs).fold(vec![Pieces::new()], both),
        _ => vec![Pieces::new()],
    }
}

fn both(mut first: Vec<Pieces>, second: Vec<Pieces>) -> Vec<Pieces> {
    if first.len() * second.len() > MAX_LISTS {
        return std::cmp::max_by_key(first, second, Vec::len);
    }
    if let [only] = &second[..] {
        first
            .iter_mut()
            .for_each(|list| list.extend_from_slice(only));
        return first;
    }
    let joined = first
        .iter()
        .flat_map(|a| second.iter().map(move |b| [&a[..], b].concat()));
    joined.collect()
}

/// Whether the text is these pieces in order, with anything between them.
pub fn matches(pieces: &[Vec<u8>], text: &[u8]) -> bool {
    let [first, middle @ .., last] = pieces else {
        return pieces == [text];
    };
    let inside = text
        .strip_prefix(&first[..])
        .and_then(|rest| rest.strip_suffix(&last[..]));
    let rest = inside.and_then(|inside| {
        middle.iter().try_fold(inside, |rest, piece| {
            Some(&rest[memmem::find(rest, piece)? + piece.len()..])
        })
    });
    rest.is_some()
}
