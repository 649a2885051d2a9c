//! One row's figures as a baseline spells them: zeros are left out, so unknowns are spelled out.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Unexpected, Visitor};

use super::{UNKNOWN, launches};
use crate::gpu;
use crate::model::{Figures, Function, Kind, Launches, Link, Metric, Stored, Text, Unit};
use crate::util::yaml;

const OTHER_KEYS: [&str; 8] = [
    "spills", "notes", "debug", "unlinked", "launches", "copies", "file", "files",
];

/// In the order in which they are printed: the metrics, then the others.
static KEYS: [&str; Metric::ALL.len() + OTHER_KEYS.len()] = {
    let mut keys = [""; _];
    let mut at = 0;
    while at < Metric::ALL.len() + OTHER_KEYS.len() {
        keys[at] = match at.checked_sub(Metric::ALL.len()) {
            None => Metric::ALL[at].key(),
            Some(other) => OTHER_KEYS[other],
        };
        at += 1;
    }
    keys
};

#[derive(Debug)]
pub struct Cell {
    figures: Figures,
    spills_unknown: bool,
    notes: Vec<Text>,
    debug: bool,
    unlinked: bool,
    launches: Option<Launches>,
    copies: Option<u32>,
    files: Vec<Text>,
}

impl Cell {
    /// What `{}` stands for.
    fn empty() -> Self {
        let mut figures = Figures::default();
        for &metric in Metric::ALL {
            figures[metric] = (metric.stored() != Stored::Optional).then_some(0);
        }
        Self {
            figures,
            spills_unknown: false,
            notes: Vec::new(),
            debug: false,
            unlinked: false,
            launches: None,
            copies: None,
            files: Vec::new(),
        }
    }

    /// Reads what [`write`] puts between the braces, and nothing else.
    pub fn from_printed(text: &str) -> Option<Self> {
        let mut cell = Self::empty();
        let mut keys = KEYS.iter().enumerate();
        let mut rest = Some(text).filter(|text| !text.is_empty());
        while let Some(fields) = rest {
            let (key, others) = fields.split_once(": ")?;
            let list_end = others.strip_prefix('[').and_then(|list| list.find(']'));
            let start = list_end.unwrap_or(0);
            let end = others[start..].find(", ").map(|end| start + end);
            let value = &others[..end.unwrap_or(others.len())];
            rest = end.map(|end| &others[end + 2..]);
            // In the printed order, which also rules out a duplicate.
            let (at, _) = keys.find(|(_, known)| **known == key)?;
            let plain = value == "0" || value.starts_with(|c: char| matches!(c, '1'..='9'));
            let number = || value.parse::<u32>().ok().filter(|_| plain);
            match (Metric::ALL.get(at), key) {
                (Some(&metric), _) if metric.stored() == Stored::Size && value == UNKNOWN => {
                    cell.figures[metric] = None
                }
                (Some(&metric), _) => cell.figures[metric] = Some(number()?),
                (None, "spills") => cell.spills_unknown = (value == UNKNOWN).then_some(true)?,
                (None, "notes") => {
                    let note = value.strip_prefix('[')?.strip_suffix(']');
                    cell.notes.push(note.filter(|note| is_plain(note))?.into());
                }
                (None, "debug") => cell.debug = (value == "true").then_some(true)?,
                (None, "unlinked") => cell.unlinked = (value == "true").then_some(true)?,
                (None, "launches") => {
                    let items = value.strip_prefix('[')?.strip_suffix(']')?.split(", ");
                    cell.launches = Some(launches::parse(items).ok()?);
                }
                (None, "file") => cell.files.push(unquoted(value)?),
                (None, "files") => {
                    for path in value.strip_prefix('[')?.strip_suffix(']')?.split(", ") {
                        cell.files.push(unquoted(path)?);
                    }
                }
                (None, _) => cell.copies = Some(number()?),
            }
        }
        Some(cell)
    }

    /// The row, and the units that gave it. `known` spares a unit for every row.
    pub fn into_row(
        mut self,
        name: Text,
        arch: Option<Text>,
        kind: Kind,
        known: &mut HashMap<Text, Arc<Unit>>,
    ) -> (Function, Vec<Arc<Unit>>) {
        let vendor = gpu::vendor(arch.as_deref());
        for &metric in Metric::ALL {
            if !metric.applies_to(kind)
                || !vendor.counts(metric)
                || (self.spills_unknown && metric.stored() == Stored::Spill)
            {
                self.figures[metric] = None;
            }
        }
        self.notes.sort_unstable();
        let unit = |file| {
            known
                .entry(file)
                .or_insert_with_key(|file| Unit::parse(file))
                .clone()
        };
        let units = Vec::from_iter(self.files.into_iter().map(unit));
        let row = Function {
            kind,
            name,
            notes: self.notes,
            debug: self.debug.then_some(true),
            link: if self.unlinked {
                Link::Missing
            } else {
                Link::Done
            },
            launches: self.launches.filter(|_| kind == Kind::Kernel).map(Arc::new),
            copies: self.copies.unwrap_or(1).max(1),
            ..Function::kernel(None, arch, self.figures)
        };
        (row, units)
    }
}

impl<'de> Deserialize<'de> for Cell {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::empty())
    }
}

impl<'de> Visitor<'de> for Cell {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("figures such as `{registers: 32}`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(Key(at)) = map.next_key()? {
            match (Metric::ALL.get(at), KEYS[at]) {
                (Some(&metric), _) => {
                    self.figures[metric] = match metric.stored() {
                        Stored::Number | Stored::Spill => Some(map.next_value()?),
                        Stored::Size => map.next_value::<Size>()?.0,
                        Stored::Optional => map.next_value()?,
                    }
                }
                (None, "spills") => {
                    self.spills_unknown = map.next_value::<Option<Unknown>>()?.is_some()
                }
                (None, "notes") => self.notes = map.next_value()?,
                (None, "debug") => self.debug = map.next_value()?,
                (None, "unlinked") => self.unlinked = map.next_value()?,
                (None, "launches") => self.launches = Some(map.next_value::<launches::List>()?.0),
                (None, "file") => self.files.extend(map.next_value::<Option<Text>>()?),
                (None, "files") => self.files.extend(map.next_value::<Vec<Text>>()?),
                (None, _) => self.copies = map.next_value()?,
            }
        }
        Ok(self)
    }
}

/// A place in [`KEYS`]. As a type of its own, its error has the key's line.
struct Key(usize);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_identifier(Key(0))
    }
}

impl Visitor<'_> for Key {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self, E> {
        let at = KEYS.iter().position(|known| *known == key);
        at.map(Self).ok_or_else(|| E::unknown_field(key, &KEYS))
    }
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unknown {
    Unknown,
}

struct Size(Option<u32>);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Size(None))
    }
}

impl Visitor<'_> for Size {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number of bytes or `unknown`")
    }

    fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<Self, E> {
        u32::try_from(bytes)
            .map(|bytes| Self(Some(bytes)))
            .map_err(|_| E::invalid_value(Unexpected::Unsigned(bytes), &self))
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Self, E> {
        if word == UNKNOWN {
            Ok(Self(None))
        } else {
            Err(E::invalid_value(Unexpected::Str(word), &self))
        }
    }
}

/// Whether YAML reads this as the same text without quotes.
pub fn is_plain(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | ' ');
    let is_keyword = ["null", "true", "false"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word));
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && !text.ends_with(' ')
        && text.chars().all(allowed)
        && !is_keyword
}

/// The text that [`yaml::quoted`] printed so, if it needed no escapes.
pub fn unquoted(value: &str) -> Option<Text> {
    let text = value.strip_prefix('"')?.strip_suffix('"')?;
    (yaml::quoted(text) == value).then(|| text.into())
}

pub fn scalar(text: &str) -> String {
    if is_plain(text) {
        text.to_owned()
    } else {
        yaml::quoted(text)
    }
}

/// More files than this get a line each, so that git can merge additions.
const FILES_ON_A_LINE: usize = 8;

/// The text with each list of files on one line.
pub fn unwrapped(text: &str) -> Cow<'_, str> {
    match text.contains("files: [\n") {
        true => (text.replace("files: [\n      \"", "files: [\""))
            .replace("\",\n      \"", "\", \"")
            .replace("\",\n      ]", "\"]")
            .into(),
        false => text.into(),
    }
}

/// Writes `{registers: 32, ...}`, with these units, or else with the count of copies.
pub fn write(out: &mut String, row: &Function, files: &[&Unit], copies: u32) {
    let mut separator = "";
    out.push('{');
    let mut field = |key: &str, value: &dyn fmt::Display| {
        let _ = write!(
            out,
            "{}{key}: {value}",
            std::mem::replace(&mut separator, ", ")
        );
    };
    let figures = row.figures.stored();
    for &metric in Metric::ALL
        .iter()
        .filter(|metric| metric.applies_to(row.kind))
    {
        match (figures[metric], metric.stored()) {
            (Some(value @ 1..), _) => field(metric.key(), &value),
            (None, Stored::Size) => field(metric.key(), &UNKNOWN),
            _ => {}
        }
    }
    if figures.spilled().is_none() {
        field("spills", &UNKNOWN);
    }
    if !row.notes.is_empty() {
        let notes = Vec::from_iter(row.notes.iter().map(|note| scalar(note)));
        field("notes", &format_args!("[{}]", notes.join(", ")));
    }
    for (key, is_set) in [("debug", row.is_debug()), ("unlinked", row.is_unlinked())] {
        if is_set && row.kind == Kind::Kernel {
            field(key, &true);
        }
    }
    if let Some(known) = &row.launches {
        field("launches", &launches::print(known));
    }
    match &Vec::from_iter(files.iter().map(|file| yaml::quoted(&file.to_string())))[..] {
        [] if copies > 1 => field("copies", &copies),
        [] => {}
        [file] => field("file", file),
        files if files.len() > FILES_ON_A_LINE => field(
            "files",
            &format_args!("[\n      {},\n      ]", files.join(",\n      ")),
        ),
        files => field("files", &format_args!("[{}]", files.join(", "))),
    }
    out.push('}');
}
