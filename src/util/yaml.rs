//! What policies and baselines need from YAML beyond serde: lines, duplicate keys, clear errors.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail};
use regex::Regex;
use saphyr_parser::{Event, Parser};
use serde::de::DeserializeOwned;

use super::words::suggestion;

/// Well above the nesting of any file of ours.
const MAX_DEPTH: usize = 32;

/// The line of each key and list item, by a path such as `kernels/0/match`.
#[derive(Debug, Default)]
pub struct Lines(HashMap<String, u32>);

impl Lines {
    /// The line of this path, or of the nearest thing around it: an alias has no lines inside.
    pub fn of(&self, mut path: &str) -> u32 {
        loop {
            if let Some(&line) = self.0.get(path) {
                return line;
            }
            let Some((parent, _)) = path.rsplit_once('/') else {
                return 1;
            };
            path = parent;
        }
    }
}

/// Reads a document. Every error starts with `label:line`.
pub fn parse<T: DeserializeOwned>(text: &str, label: &str) -> Result<(T, Lines)> {
    let lines = outline(text, label)?;
    let value = serde_yaml::from_str(text).map_err(|error| explain(&error, label))?;
    Ok((value, lines))
}

/// The line of git's first conflict marker.
pub fn conflict_line(text: &str) -> Option<usize> {
    let is_marker = |line: &str| {
        ["<<<<<<<", "=======", ">>>>>>>"]
            .iter()
            .any(|marker| line.starts_with(marker))
    };
    text.lines().position(is_marker).map(|index| index + 1)
}

/// Text as a double-quoted scalar on one line.
pub fn quoted(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    out.push('"');
    for c in text.chars() {
        if matches!(c, '"' | '\\') {
            out.extend(['\\', c]);
        } else if super::inert::is_active(c) || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}') {
            let _ = write!(out, "\\u{:04x}", c as u32);
        } else {
            out.push(c);
        }
    }
    out.push('"');
    out
}

enum Open {
    List { path: String, next: usize },
    Map { path: String, key: Option<String> },
}

fn outline(text: &str, label: &str) -> Result<Lines> {
    let mut lines = HashMap::new();
    let mut open: Vec<Open> = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let hint = syntax_hint(text);
            anyhow!(
                "{label}:{}: not valid YAML: {}; {hint}",
                error.marker().line(),
                error.info()
            )
        })?;
        let line = span.start.line() as u32;
        let word = match &event {
            Event::Scalar(word, ..) => word.as_ref(),
            Event::Alias(_) | Event::SequenceStart(..) | Event::MappingStart(..) => "",
            Event::SequenceEnd | Event::MappingEnd => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let path = match open.last_mut() {
            None => String::new(),
            Some(Open::List { path, next }) => {
                let item = format!("{path}{next}");
                *next += 1;
                lines.insert(item.clone(), line);
                item + "/"
            }
            Some(Open::Map { path, key }) => match key.take() {
                Some(key) => key + "/",
                None => {
                    let key = key.insert(format!("{path}{word}"));
                    if let Some(first) = lines.insert(key.clone(), line) {
                        bail!(
                            "{label}:{line}: duplicate key `{word}`, first given on line {first}; keep one"
                        );
                    }
                    format!("{key}/")
                }
            },
        };
        match event {
            Event::SequenceStart(..) => open.push(Open::List { path, next: 0 }),
            Event::MappingStart(..) => open.push(Open::Map { path, key: None }),
            _ => {}
        }
        if open.len() > MAX_DEPTH {
            bail!(
                "{label}:{line}: nested more than {MAX_DEPTH} levels deep; check the brackets and indents"
            );
        }
    }
    Ok(Lines(lines))
}

/// The likeliest remedy. Pasted text has faults that the parser's message does not name.
fn syntax_hint(text: &str) -> String {
    if let Some(index) = text.lines().position(|line| line.contains('\u{a0}')) {
        format!("line {} has a no-break space; type a plain one", index + 1)
    } else if text.lines().any(|line| line.starts_with("```")) {
        "remove the ``` lines that were pasted with the text".to_owned()
    } else {
        "indent with spaces, and put quotes around a value that starts with or holds * [ { : or #"
            .to_owned()
    }
}

fn explain(error: &serde_yaml::Error, label: &str) -> anyhow::Error {
    static POSITION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r" at line \d+ column \d+").expect("a valid pattern"));
    static UNKNOWN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)^(.*?)unknown (field|variant) `(.*)`, expected (.*)$")
            .expect("a valid pattern")
    });
    let line = error.location().map_or(1, |location| location.line());
    let message = POSITION.replace_all(&error.to_string(), "").into_owned();
    let Some(found) = UNKNOWN.captures(&message) else {
        return anyhow!(
            "{label}:{line}: {}",
            message.replace("expected u32", "expected a whole number")
        );
    };
    let (_, [path, kind, word, expected]) = found.extract();
    let valid: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
    let kind = match kind {
        "field" => "key",
        _ if path.ends_with("rules: ") => "rule",
        _ if path.contains("rules.") => "level",
        _ => "value",
    };
    anyhow!(
        "{label}:{line}: unknown {kind} `{word}`; {}",
        suggestion(word, &valid)
    )
}
