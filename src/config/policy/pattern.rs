//! Globs on kernel names.

use anyhow::{Result, anyhow};
use globset::{GlobBuilder, GlobSet};

use crate::model::Function;
use crate::target::names;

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
    glob: GlobSet,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let glob = GlobBuilder::new(&escape_braced(text))
            .backslash_escape(true)
            .build();
        let glob = glob.and_then(|glob| GlobSet::new([glob])).map_err(|error| {
            anyhow!("bad glob `{text}`: {}; for a literal [ ] {{ }} * or ?, write it in brackets: [[]", error.kind())
        })?;
        Ok(Self {
            text: text.to_owned(),
            glob,
        })
    }

    /// The glob that matches this name and no other.
    pub fn exactly(name: &str) -> String {
        globset::escape(name).replace('\\', "\\\\")
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, text: &str) -> bool {
        self.text == text || self.glob.is_match(text)
    }

    /// Matches either spelling of a row's name.
    pub fn matches_row(&self, row: &Function) -> bool {
        self.matches_kernel(&row.name, row.symbol.as_deref())
            || row
                .alias
                .as_deref()
                .is_some_and(|alias| self.matches(alias))
    }

    /// Matches a kernel's name with or without its parameters.
    pub(super) fn matches_kernel(&self, name: &str, symbol: Option<&str>) -> bool {
        let short = names::without_parameters(name);
        if self.matches(name) {
            return true;
        }
        if short.len() < name.len() {
            return self.matches(short);
        }
        // Demangling again is slow, so only for a pattern that might hold the parameters.
        let start = self
            .text
            .split(['*', '?', '[', '{', '\\', '('])
            .next()
            .unwrap_or_default();
        let plausible = self.text.contains('(') && name.starts_with(start);
        plausible && symbol.is_some_and(|symbol| self.matches(&names::stable(symbol)))
    }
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
