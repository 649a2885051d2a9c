//! Globs on kernel names.

use std::cell::OnceCell;

use anyhow::{Result, anyhow};
use globset::{Glob, GlobBuilder, GlobSet};

use super::pieces::{self, Pieces};
use crate::gpu::names;
use crate::model::Function;

/// What braces in a name start with. Braces around these are text, not a choice.
const BRACED: [&str; 6] = [
    "{lambda",
    "{region",
    "{reduction}",
    "{body}",
    "{unnamed",
    "{default arg",
];

/// Matches the text that it was written as, and whatever that text matches as a glob.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    matcher: Matcher,
    /// Whatever the glob matches holds every piece of one of these.
    pub(super) needs: Vec<Pieces>,
    /// If it might hold parameters: how much of its start is surely part of the name.
    signed_start: Option<usize>,
}

#[derive(Clone, Debug)]
enum Matcher {
    /// The text before, between and after its stars. Most globs have no more, and a regex is costly to build.
    Stars(Pieces),
    Glob(GlobSet),
}

/// The names that a row goes by.
pub(super) struct Spellings<'a> {
    pub name: &'a str,
    pub without_parameters: Option<&'a str>,
    pub alias: Option<&'a str>,
    /// Only where the name lacks the parameters.
    symbol: Option<&'a str>,
    signature: OnceCell<String>,
}

impl<'a> Spellings<'a> {
    pub fn of(row: &'a Function) -> Self {
        let short = Some(names::without_parameters(&row.name));
        let short = short.filter(|short| short.len() < row.name.len());
        Self {
            name: &row.name,
            without_parameters: short,
            alias: row.alias.as_deref(),
            symbol: row.symbol.as_deref().filter(|_| short.is_none()),
            signature: OnceCell::new(),
        }
    }

    /// All but the signature.
    pub fn at_hand(&self) -> impl Iterator<Item = &str> {
        [Some(self.name), self.without_parameters, self.alias]
            .into_iter()
            .flatten()
    }

    /// The name with the parameters that it lacks. Demangling again is slow.
    pub fn signature(&self) -> Option<&str> {
        let symbol = self.symbol?;
        Some(self.signature.get_or_init(|| names::stable(symbol)))
    }
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let bad = |error: globset::Error| {
            anyhow!(
                "bad glob `{text}`: {}; for a literal [ ] {{ }} * or ?, write it in brackets: [[]",
                error.kind()
            )
        };
        let glob = glob(text).map_err(bad)?;
        let (stars, needs) = pieces::of(&glob);
        let matcher = match stars {
            Some(pieces) => Matcher::Stars(pieces),
            None => Matcher::Glob(GlobSet::new([glob]).map_err(bad)?),
        };
        let signed_start = text.find(['*', '?', '[', '{', '\\', '(']);
        Ok(Self {
            text: text.to_owned(),
            matcher,
            needs,
            signed_start: signed_start.filter(|_| text.contains('(')),
        })
    }

    /// The glob that matches this name and no other.
    pub fn exactly(name: &str) -> String {
        globset::escape(name).replace('\\', "\\\\")
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The one text that the glob matches, if it has no wildcard.
    pub(super) fn literal(&self) -> Option<&[u8]> {
        match &self.matcher {
            Matcher::Stars(pieces) if pieces.len() == 1 => Some(&pieces[0]),
            _ => None,
        }
    }

    /// What a name must start with for its signature to be tried.
    pub(super) fn signed_start(&self) -> Option<&str> {
        Some(&self.text[..self.signed_start?])
    }

    pub fn matches(&self, text: &str) -> bool {
        self.text == text
            || match &self.matcher {
                Matcher::Stars(pieces) => pieces::matches(pieces, text.as_bytes()),
                Matcher::Glob(glob) => glob.is_match(text),
            }
    }

    /// Matches either spelling of a row's name, with or without its parameters.
    pub fn matches_row(&self, row: &Function) -> bool {
        self.matches_any(&Spellings::of(row))
    }

    /// Whether its text is a spelling of the row's name, with no wildcard at work.
    pub fn is_name_of(&self, row: &Function) -> bool {
        self.any_spelling(&Spellings::of(row), |name| self.text == name)
    }

    pub(super) fn matches_any(&self, row: &Spellings) -> bool {
        self.any_spelling(row, |name| self.matches(name))
    }

    fn any_spelling(&self, row: &Spellings, fits: impl Fn(&str) -> bool) -> bool {
        let may_be_signed = self
            .signed_start()
            .is_some_and(|start| row.name.starts_with(start));
        row.at_hand().any(&fits) || (may_be_signed && row.signature().is_some_and(fits))
    }
}

pub(super) fn glob(text: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(&escape_braced(text))
        .backslash_escape(true)
        .build()
}

fn escape_braced(text: &str) -> String {
    let mut glob = String::with_capacity(text.len());
    // For each brace that is open, whether it is text.
    let mut open = Vec::new();
    let mut last = ' ';
    for (at, c) in text.char_indices() {
        let bracketed = last == '[' && text[at + c.len_utf8()..].starts_with(']');
        let is_text = match c {
            _ if last == '\\' || bracketed => false,
            // An array of unknown size, where `[]]` is a bracketed `]`.
            '[' => text[at..].starts_with("[]") && !text[at..].starts_with("[]]"),
            '{' => {
                open.push(BRACED.iter().any(|start| text[at..].starts_with(start)));
                open.last() == Some(&true)
            }
            '}' => open.pop().unwrap_or(true),
            _ => false,
        };
        if is_text {
            glob.push('\\');
        }
        glob.push(c);
        last = c;
    }
    glob
}
