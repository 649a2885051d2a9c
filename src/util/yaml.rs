//! What policies and baselines need from YAML beyond serde: lines, duplicate keys, clear errors.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::{Result, anyhow, ensure};
use regex::regex;
use saphyr_parser::{Event, Parser};
use serde::de::DeserializeOwned;

use super::words::suggestion;

/// Well above the nesting of any file of ours.
const MAX_DEPTH: usize = 32;

/// With its aliases written out, a document may be this many times its size, and this many bytes more.
const MAX_GROWTH: (usize, usize) = (4, 8 << 20);
/// What a value counts for beside its text.
const VALUE_BYTES: usize = 4;

/// The line of each key and list item, by a path such as `kernels/0/match`.
#[derive(Debug, Default)]
pub struct Lines(HashMap<(Node, String), (Node, u32)>);

/// The number of a key or a list item. The document is 0.
type Node = usize;

impl Lines {
    /// The line of this path, or of the nearest thing around it: an alias has no lines inside.
    pub fn of(&self, path: &str) -> u32 {
        let (mut node, mut line, mut start) = (0, 1, 0);
        // A key may hold a slash, so a step that is not found grows.
        let ends = path.match_indices('/').map(|(at, _)| at);
        for end in ends.chain([path.len()]) {
            if let Some(&found) = self.0.get(&(node, path[start..end].to_owned())) {
                ((node, line), start) = (found, end + 1);
            }
        }
        line
    }

    /// The new node, or the line on which the parent had this key before.
    fn add(&mut self, parent: Node, key: String, line: u32) -> Result<Node, u32> {
        let node = self.0.len() + 1;
        let earlier = self.0.insert((parent, key), (node, line));
        earlier.map_or(Ok(node), |(_, first)| Err(first))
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
    let is_marker = |line: &str| matches!(line.get(..7), Some("<<<<<<<" | "=======" | ">>>>>>>"));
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

/// A list or a map that has begun.
struct Open {
    node: Node,
    next: Next,
    anchor: usize,
    /// The size of the document before it.
    start: usize,
}

enum Next {
    Item(usize),
    Key,
    ValueOf(Node),
}

/// Also refuses what would cost serde far more than its size: deep nesting, and too many aliases.
fn outline(text: &str, label: &str) -> Result<Lines> {
    let mut lines = Lines::default();
    let mut open: Vec<Open> = Vec::new();
    // Sizes are with aliases written out.
    let (mut size, mut anchored) = (0, HashMap::new());
    let max_size = MAX_GROWTH.0 * text.len() + MAX_GROWTH.1;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let hint = syntax_hint(text);
            anyhow!(
                "{label}:{}: not valid YAML: {}; {hint}",
                error.marker().line(),
                error.info()
            )
        })?;
        let (line, start) = (span.start.line() as u32, size);
        let (word, anchor, tag, next) = match &event {
            Event::Scalar(word, _, anchor, tag) => (word.as_ref(), *anchor, tag, None),
            Event::SequenceStart(anchor, tag) => ("", *anchor, tag, Some(Next::Item(0))),
            Event::MappingStart(anchor, tag) => ("", *anchor, tag, Some(Next::Key)),
            Event::Alias(anchor) => {
                size += anchored.get(anchor).unwrap_or(&0);
                ("", 0, &None, None)
            }
            Event::SequenceEnd | Event::MappingEnd => {
                anchored.extend(open.pop().map(|ended| (ended.anchor, size - ended.start)));
                continue;
            }
            _ => continue,
        };
        // A tag's handle stands for text of any length, as an alias does.
        size += VALUE_BYTES + word.len() + tag.as_ref().map_or(0, |tag| tag.handle.len());
        ensure!(
            size <= max_size,
            "{label}:{line}: with its aliases (`*name`) written out, the file is over {} MiB; repeat fewer or shorter values",
            max_size >> 20
        );
        let node = open
            .last_mut()
            .map_or(Ok(0), |parent| parent.add(word, line, &mut lines));
        let node = node.map_err(|first| {
            anyhow!("{label}:{line}: duplicate key `{word}`, first given on line {first}; keep one")
        })?;
        match next {
            Some(next) => open.push(Open {
                node,
                next,
                anchor,
                start,
            }),
            None => drop(anchored.insert(anchor, size - start)),
        }
        ensure!(
            open.len() <= MAX_DEPTH,
            "{label}:{line}: nested more than {MAX_DEPTH} levels deep; check the brackets and indents"
        );
    }
    Ok(lines)
}

impl Open {
    /// Takes in an item, a key or a value. The result is as for [`Lines::add`].
    fn add(&mut self, word: &str, line: u32, lines: &mut Lines) -> Result<Node, u32> {
        let node = match self.next {
            Next::Item(index) => lines.add(self.node, index.to_string(), line)?,
            Next::Key => lines.add(self.node, word.to_owned(), line)?,
            Next::ValueOf(key) => key,
        };
        self.next = match self.next {
            Next::Item(index) => Next::Item(index + 1),
            Next::Key => Next::ValueOf(node),
            Next::ValueOf(_) => Next::Key,
        };
        Ok(node)
    }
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
    let line = error.location().map_or(1, |location| location.line());
    let message = error.to_string();
    let message = regex!(r" at line \d+ column \d+").replace_all(&message, "");
    let unknown = regex!(r"(?s)^(.*?)unknown (field|variant) `(.*)`, expected (.*)$");
    let Some(found) = unknown.captures(&message) else {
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
