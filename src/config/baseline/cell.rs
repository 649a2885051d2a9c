//! One row's figures as a baseline spells them: zeros are left out, so unknowns are spelled out.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::value::MapDeserializer;
use serde::de::{self, Deserializer, Unexpected, Visitor};
use serde_json::Value;

use super::{UNKNOWN, launches};
use crate::gpu;
use crate::model::{
    Figures, Function, Kind, Launches, Link, Metric, Stored, Text, Unit, with_metrics,
};
use crate::util::yaml;

macro_rules! define_cell {
    ($($(#[$doc:meta])* $variant:ident, $key:ident, [$($budget:tt)*] => $row:expr,)*) => {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "figures such as `{registers: 32}`")]
        pub struct Cell {
            $($key: Figure<{ Metric::$variant as usize }>,)*
            spills: Option<Unknown>,
            notes: Vec<Text>,
            debug: bool,
            unlinked: bool,
            #[serde(deserialize_with = "launches::deserialize")]
            launches: Option<Launches>,
            copies: Option<u32>,
            file: Option<Text>,
            files: Vec<Text>,
        }

        impl Cell {
            fn figures(&self) -> Figures {
                Figures { $($key: self.$key.0,)* }
            }
        }
    };
}
with_metrics!(define_cell);

impl Cell {
    /// Reads what [`write`] puts between the braces, without a YAML parser.
    pub fn from_printed(mut text: &str) -> Option<Self> {
        let mut fields = Vec::with_capacity(8);
        while !text.is_empty() {
            let (key, rest) = text.split_once(": ")?;
            let list_end = rest.strip_prefix('[').and_then(|list| list.find(']'));
            let start = list_end.unwrap_or(0);
            let (end, others) = rest[start..]
                .split_once(", ")
                .unwrap_or((&rest[start..], ""));
            fields.push((key, printed_value(&rest[..start + end.len()])?));
            text = others;
        }
        Self::deserialize(MapDeserializer::new(fields.into_iter())).ok()
    }

    /// The row, and the units that gave it. `known` spares a unit for every row.
    pub fn into_row(
        mut self,
        arch: Option<Text>,
        kind: Kind,
        known: &mut HashMap<Text, Arc<Unit>>,
    ) -> (Function, Vec<Arc<Unit>>) {
        let (mut figures, vendor) = (self.figures(), gpu::vendor(arch.as_deref()));
        for &metric in Metric::ALL {
            if !metric.applies_to(kind)
                || !vendor.counts(metric)
                || (self.spills.is_some() && metric.stored() == Stored::Spill)
            {
                figures[metric] = None;
            }
        }
        self.notes.sort_unstable();
        let unit = |file| {
            known
                .entry(file)
                .or_insert_with_key(|file| Unit::parse(file))
                .clone()
        };
        let units = Vec::from_iter(self.file.into_iter().chain(self.files).map(unit));
        let row = Function {
            kind,
            notes: self.notes,
            debug: self.debug.then_some(true),
            link: if self.unlinked {
                Link::Missing
            } else {
                Link::Done
            },
            launches: self.launches.filter(|_| kind == Kind::Kernel).map(Arc::new),
            copies: self.copies.unwrap_or(1).max(1),
            ..Function::kernel(None, arch, figures)
        };
        (row, units)
    }
}

/// A value as [`write`] spells it. Anything that YAML might read otherwise is `None`.
fn printed_value(text: &str) -> Option<Value> {
    let string = |text: &str| {
        let plain = || (is_plain(text) || launches::launch(text).is_some()).then_some(text);
        unquoted(text).or_else(plain).map(Value::from)
    };
    match text.as_bytes() {
        [b'[', .., b']'] => text[1..text.len() - 1].split(", ").map(string).collect(),
        b"0" | [b'1'..=b'9', ..] => text.parse::<u32>().ok().map(Value::from),
        b"true" => Some(true.into()),
        _ => string(text).filter(|_| text == UNKNOWN || text.starts_with('"')),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unknown {
    Unknown,
}

/// The figure of the metric at this place in [`Metric::ALL`], which says how it is spelled.
struct Figure<const METRIC: usize>(Option<u32>);

impl<const METRIC: usize> Default for Figure<METRIC> {
    fn default() -> Self {
        Self((Metric::ALL[METRIC].stored() != Stored::Optional).then_some(0))
    }
}

impl<'de, const METRIC: usize> Deserialize<'de> for Figure<METRIC> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Metric::ALL[METRIC].stored() {
            Stored::Number | Stored::Spill => Some(u32::deserialize(deserializer)?),
            Stored::Size => deserializer.deserialize_any(Size)?,
            Stored::Optional => Option::deserialize(deserializer)?,
        }))
    }
}

struct Size;

impl Visitor<'_> for Size {
    type Value = Option<u32>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number of bytes or `unknown`")
    }

    fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<Option<u32>, E> {
        u32::try_from(bytes)
            .map(Some)
            .map_err(|_| E::invalid_value(Unexpected::Unsigned(bytes), &self))
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Option<u32>, E> {
        if word == UNKNOWN {
            Ok(None)
        } else {
            Err(E::invalid_value(Unexpected::Str(word), &self))
        }
    }
}

/// Whether YAML reads this as the same text without quotes.
fn is_plain(text: &str) -> bool {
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
pub fn unquoted(value: &str) -> Option<&str> {
    let text = value.strip_prefix('"')?.strip_suffix('"')?;
    let is_simple = |byte| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\';
    (text.bytes().all(is_simple) || yaml::quoted(text) == value).then_some(text)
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
            (Some(0), _) if metric == Metric::ArrayStack => field(metric.key(), &0),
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
