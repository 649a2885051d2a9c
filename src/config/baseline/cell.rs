//! One row's figures as a baseline spells them: zeros are left out, so unknowns are spelled out.

use std::fmt::{self, Write};

use serde::de::{self, Deserialize, Deserializer, Unexpected, Visitor};

use super::UNKNOWN;
use crate::model::{Figures, Function, Text};
use crate::util::yaml;

#[derive(Debug, Default, serde::Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "figures such as `{registers: 32}`"
)]
pub struct Cell {
    registers: u32,
    spill_stores: u32,
    spill_loads: u32,
    stack: Size,
    cumulative_stack: Option<u32>,
    shared: Size,
    local: Option<u32>,
    launch_bound: Option<u32>,
    spills: Option<Unknown>,
    notes: Vec<Text>,
    copies: Option<u32>,
}

#[derive(Debug, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unknown {
    Unknown,
}

#[derive(Debug)]
struct Size(Option<u32>);

impl Default for Size {
    fn default() -> Self {
        Self(Some(0))
    }
}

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

impl Cell {
    /// Reads what [`write`] puts between the braces, and nothing else.
    pub fn from_printed(text: &str) -> Option<Self> {
        let mut cell = Self::default();
        let mut keys = KEYS.iter();
        for field in text.split(", ").filter(|_| !text.is_empty()) {
            let (key, value) = field.split_once(": ")?;
            // In the printed order, which also rules out a duplicate.
            keys.find(|&&known| known == key)?;
            let plain = value.starts_with(|c: char| matches!(c, '1'..='9'));
            let number = || value.parse::<u32>().ok().filter(|_| plain);
            let size = || {
                if value == UNKNOWN {
                    Some(Size(None))
                } else {
                    Some(Size(Some(number()?)))
                }
            };
            match key {
                "registers" => cell.registers = number()?,
                "spill_stores" => cell.spill_stores = number()?,
                "spill_loads" => cell.spill_loads = number()?,
                "stack" => cell.stack = size()?,
                "cumulative_stack" => cell.cumulative_stack = Some(number()?),
                "shared" => cell.shared = size()?,
                "local" => cell.local = Some(number()?),
                "launch_bound" => cell.launch_bound = Some(number()?),
                "spills" => cell.spills = Some((value == UNKNOWN).then_some(Unknown::Unknown)?),
                "notes" => {
                    let note = value
                        .strip_prefix('[')?
                        .strip_suffix(']')
                        .filter(|note| is_plain(note))?;
                    cell.notes.push(note.into());
                }
                _ => cell.copies = Some(number()?),
            }
        }
        Some(cell)
    }

    pub fn into_row(mut self, name: Text, arch: Option<Text>, is_kernel: bool) -> Function {
        let spills = |bytes: u32| self.spills.is_none().then_some(bytes);
        let figures = Figures {
            registers: is_kernel.then_some(self.registers),
            spill_stores: spills(self.spill_stores),
            spill_loads: spills(self.spill_loads),
            stack: self.stack.0,
            cumulative_stack: self.cumulative_stack,
            shared: self.shared.0.filter(|_| is_kernel),
            local: self.local,
            launch_bound: self.launch_bound,
        };
        self.notes.sort_unstable();
        Function {
            name,
            notes: self.notes,
            copies: self.copies.unwrap_or(1).max(1),
            ..Function::new(None, arch, figures)
        }
    }
}

const KEYS: [&str; 11] = [
    "registers",
    "spill_stores",
    "spill_loads",
    "stack",
    "cumulative_stack",
    "shared",
    "local",
    "launch_bound",
    "spills",
    "notes",
    "copies",
];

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

pub fn scalar(text: &str) -> String {
    if is_plain(text) {
        text.to_owned()
    } else {
        yaml::quoted(text)
    }
}

/// Writes `{registers: 32, ...}`.
pub fn write(out: &mut String, row: &Function, copies: u32) {
    let figures = row.figures.stored();
    let number = |value: Option<u32>| {
        value
            .filter(|&value| value > 0)
            .map(|value| value.to_string())
    };
    let size =
        |value: Option<u32>| value.map_or_else(|| Some(UNKNOWN.to_owned()), |_| number(value));
    let notes: Vec<String> = row.notes.iter().map(|note| scalar(note)).collect();
    let values = [
        number(figures.registers),
        number(figures.spill_stores),
        number(figures.spill_loads),
        size(figures.stack),
        number(figures.cumulative_stack),
        figures.registers.and(size(figures.shared)),
        number(figures.local),
        number(figures.launch_bound),
        figures.spill_bytes().is_none().then(|| UNKNOWN.to_owned()),
        (!notes.is_empty()).then(|| format!("[{}]", notes.join(", "))),
        (copies > 1).then(|| copies.to_string()),
    ];
    out.push('{');
    let fields = KEYS
        .iter()
        .zip(values)
        .filter_map(|(key, value)| Some((key, value?)));
    for (index, (key, value)) in fields.enumerate() {
        let _ = write!(out, "{}{key}: {value}", if index == 0 { "" } else { ", " });
    }
    out.push('}');
}
