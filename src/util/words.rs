//! Small pieces of sentences.

use std::collections::BTreeSet;
use std::fmt;

/// At most `most` names for a message: `a, b and 3 more`.
pub fn some_of(names: impl ExactSizeIterator<Item = impl fmt::Display>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let shown = Vec::from_iter(names.take(most).map(|name| name.to_string())).join(", ");
    match more {
        0 => shown,
        _ => format!("{shown} and {more} more"),
    }
}

/// The first few of these in order, each once. `None` if there are none.
pub fn listed(names: impl IntoIterator<Item = impl fmt::Display + Ord>) -> Option<String> {
    let names = BTreeSet::from_iter(names);
    (!names.is_empty()).then(|| some_of(names.iter(), 5))
}

/// `1 error`, `2 errors`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The end of a message about a word that is not one of `valid`.
pub fn suggestion(word: &str, valid: &[&str]) -> String {
    let word = match word.to_lowercase().as_str() {
        "false" | "no" | "none" | "ignore" | "allow" | "disabled" if valid.contains(&"off") => {
            "off".to_owned()
        }
        word => word.to_owned(),
    };
    let likeness = |other: &&&str| {
        strsim::jaro_winkler(&word, other) + strsim::normalized_damerau_levenshtein(&word, other)
    };
    let nearest = valid
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest.map_or_else(String::new, |nearest| {
        format!("did you mean `{nearest}`? Valid here: {}", valid.join(", "))
    })
}

pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_past_the_limit_are_counted() {
        let lists = [0, 2, 5].map(|count| super::some_of(0..count, 2));
        assert_eq!(lists, ["", "0, 1", "0, 1 and 3 more"]);
    }
}
