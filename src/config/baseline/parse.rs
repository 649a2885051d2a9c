//! Reading a baseline.
//!
//! Rows exactly as `update` prints them are read line by line, because a YAML parser needs several
//! times the time and memory. Any other spelling, and so every error, goes through the parser.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::cell::{Cell, Unknown, unquoted, unwrapped};
use super::complete::Complete;
use super::{MAX_BASELINE_BYTES, UNKNOWN, VERSION, arch_order};
use crate::model::{Function, Kind, Measurement, Text, Unit, sort_and_merge};
use crate::util::yaml;

/// The reasons for refusing a baseline that a caller acts on.
#[derive(Debug)]
pub enum Refusal {
    /// A full update may replace the file.
    Conflict { label: String, line: usize },
    /// The file must not be overwritten.
    Newer { label: String, version: u64 },
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict { label, line } => write!(
                f,
                "{label}:{line}: the baseline holds git conflict markers; replace it with `regguard update` on a full build"
            ),
            Self::Newer { label, version } => write!(
                f,
                "{label} is a version {version} baseline, and this regguard reads up to version {VERSION}; upgrade regguard"
            ),
        }
    }
}

impl std::error::Error for Refusal {}

/// Whether a file that starts like this is a baseline, and not a log.
pub fn looks_like(head: &str) -> bool {
    let mut lines = head
        .split(['\n', '\r'])
        .filter(|line| !line.trim().is_empty() && !line.starts_with(['#', '-', '`']));
    let is_key = |line: &str| {
        [
            "version",
            "toolchain",
            "libraries",
            "complete",
            "flags",
            "accepted",
            "sources",
            "kernels",
            "functions",
        ]
        .contains(&key_of(line))
    };
    lines.clone().next().is_some_and(is_key)
        && lines.any(|line| matches!(key_of(line), "sources" | "kernels" | "functions"))
}

fn key_of(line: &str) -> &str {
    line.split_once(':')
        .map_or("", |(key, _)| key.trim_matches(['"', '\'']))
}

/// `label` is the file's path, for messages.
pub fn parse(text: &str, label: &str) -> Result<Measurement> {
    ensure!(
        text.len() <= MAX_BASELINE_BYTES,
        "{label} is larger than a baseline may be ({} MiB); split the build into variants",
        MAX_BASELINE_BYTES >> 20
    );
    let (mut baseline, complete) =
        parse_printed(text).map_or_else(|| parse_yaml(text, label), Ok)?;
    for figure in complete {
        baseline.kernels.iter_mut().for_each(|row| figure.fill(row));
    }
    sort_and_merge(&mut baseline.kernels);
    sort_and_merge(&mut baseline.functions);
    // git can merge one branch's new row with another's removal of its file.
    baseline.list_units_of_rows();
    Ok(baseline)
}

#[derive(serde::Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a baseline, with `version` and `kernels`"
)]
struct File {
    version: u32,
    toolchain: Option<String>,
    #[serde(default)]
    libraries: BTreeMap<String, u32>,
    #[serde(default)]
    complete: Vec<Complete>,
    #[serde(default)]
    flags: BTreeMap<Text, String>,
    #[serde(default)]
    accepted: BTreeMap<Text, u32>,
    #[serde(default)]
    sources: BTreeSet<Text>,
    kernels: Option<Vec<Entry>>,
    functions: Option<Vec<Entry>>,
}

type Parsed = (Measurement, Vec<Complete>);

pub(super) fn parse_yaml(text: &str, label: &str) -> Result<Parsed> {
    // Before anything else: a newer format may be one that this release cannot even parse.
    let stated = text.lines().filter(|line| key_of(line) == "version");
    let stated = stated.filter_map(|line| {
        line.split([':', '#'])
            .nth(1)?
            .trim()
            .trim_matches(['"', '\''])
            .parse()
            .ok()
    });
    let refuse_newer = |version: u64| {
        let label = label.to_owned();
        ensure!(version <= VERSION.into(), Refusal::Newer { label, version });
        Ok(())
    };
    refuse_newer(stated.max().unwrap_or(0))?;
    if let Some(line) = yaml::conflict_line(text) {
        bail!(Refusal::Conflict {
            label: label.to_owned(),
            line
        });
    }
    let (file, lines): (File, _) = yaml::parse(text, label)?;
    refuse_newer(file.version.into())?;
    ensure!(
        file.version > 0,
        "{label}:{}: `version` must be from 1 to {VERSION}",
        lines.of("version")
    );
    let has_sources = !file.sources.is_empty();
    let rows = |entries: Option<Vec<Entry>>, section: &str, kind: Kind| -> Result<Vec<Function>> {
        let mut first_at: BTreeMap<Text, u32> = BTreeMap::new();
        let (mut rows, mut known) = (Vec::new(), HashMap::new());
        for (index, entry) in entries.into_iter().flatten().enumerate() {
            let (name, line) = (&entry.name, lines.of(&format!("{section}/{index}")));
            if let Some(first) = first_at.insert(name.clone(), line) {
                bail!("{label}:{line}: `{name}` is already listed on line {first}; keep one entry");
            }
            ensure!(
                !entry.cells.is_empty(),
                "{label}:{line}: `{name}` has no figures; restore the file from git"
            );
            entry.add_rows(kind, has_sources, &mut known, &mut rows);
        }
        Ok(rows)
    };
    let units = BTreeSet::from_iter(file.sources.iter().map(|text| Unit::parse(text)));
    let baseline = Measurement {
        toolchain: file.toolchain.into(),
        libraries: file.libraries,
        flags: super::flags::read(&file.flags, units.iter().map(|unit| unit.stored_source())),
        accepted: file.accepted,
        units,
        kernels: rows(file.kernels, "kernels", Kind::Kernel)?,
        functions: rows(file.functions, "functions", Kind::DeviceFunction)?,
        ..Measurement::default()
    };
    Ok((baseline, file.complete))
}

pub(super) fn parse_printed(text: &str) -> Option<Parsed> {
    let start = text.find("\nkernels:")? + 1;
    let (head, body) = text.split_at(start);
    let (mut baseline, complete) = parse_yaml(head, "")
        .ok()
        .filter(|_| !head.contains("\nfunctions"))?;
    let (body, has_sources) = (unwrapped(body), !baseline.units.is_empty());
    let mut lines = body.lines().filter(|line| !line.is_empty()).peekable();
    let mut line_after =
        |start: &str| lines.next_if_map(|line| line.strip_prefix(start).ok_or(line));
    let (mut archs, mut known) = (HashMap::<&str, Text>::new(), HashMap::new());
    for (heading, kind, rows) in [
        ("kernels:", Kind::Kernel, &mut baseline.kernels),
        ("functions:", Kind::DeviceFunction, &mut baseline.functions),
    ] {
        if line_after(heading).is_some_and(|rest| !rest.is_empty()) {
            return None;
        }
        // Names and architectures come in ascending order, which rules out a duplicate.
        let mut last_name = "";
        while let Some(name) = line_after("  - name: ") {
            let name = unquoted(name)?;
            (last_name < name).then(|| last_name = name)?;
            let mut entry = Entry {
                name: name.into(),
                ..Entry::default()
            };
            if let Some(parameters) = line_after("    parameters: ") {
                entry.parameters = Some(unquoted(parameters)?.into());
            }
            if let Some(source) = line_after("    source: ") {
                entry.source_unknown = (source == UNKNOWN).then_some(true)?;
            }
            let mut last_arch = None;
            while let Some(line) = line_after("    ") {
                let (key, cells) = line.split_once(": ")?;
                let order = Some(arch_order(key));
                (is_arch_key(key) && last_arch < order).then(|| last_arch = order)?;
                let arch = (key != UNKNOWN)
                    .then(|| archs.entry(key).or_insert_with(|| key.into()).clone());
                let list = cells
                    .strip_prefix('[')
                    .and_then(|list| list.strip_suffix(']'));
                let cells = list.unwrap_or(cells).strip_prefix('{')?.strip_suffix('}')?;
                for cell in cells.splitn(if list.is_some() { usize::MAX } else { 1 }, "}, {") {
                    entry.cells.push((arch.clone(), Cell::from_printed(cell)?));
                }
            }
            last_arch?;
            entry.add_rows(kind, has_sources, &mut known, rows);
        }
    }
    lines.next().is_none().then_some((baseline, complete))
}

pub fn is_arch_key(key: &str) -> bool {
    let is_word = |rest: &str| !rest.is_empty() && rest.bytes().all(|b| b.is_ascii_alphanumeric());
    key == UNKNOWN || key.strip_prefix("sm_").is_some_and(is_word) || crate::gpu::is_arch_name(key)
}

/// One name with its figures under each architecture.
#[derive(Default)]
struct Entry {
    name: Text,
    parameters: Option<Text>,
    source_unknown: bool,
    cells: Vec<(Option<Text>, Cell)>,
}

impl Entry {
    fn add_rows(
        self,
        kind: Kind,
        has_sources: bool,
        known: &mut HashMap<Text, Arc<Unit>>,
        rows: &mut Vec<Function>,
    ) {
        for (arch, cell) in self.cells {
            let (mut row, units) = cell.into_row(arch, kind, known);
            (row.name, row.parameters) = (self.name.clone(), self.parameters.clone());
            row.source_listed = has_sources && !self.source_unknown;
            row.split_into(units, rows);
        }
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Entry {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an entry with `name` and figures per architecture")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "name" {
                self.name = map.next_value()?;
            } else if key == "parameters" {
                self.parameters = map.next_value()?;
            } else if key == "source" {
                self.source_unknown = map.next_value::<Option<Unknown>>()?.is_some();
            } else if is_arch_key(&key) {
                let arch = (key != UNKNOWN).then(|| Text::from(key));
                self.cells.extend(
                    map.next_value_seed(Cells)?
                        .into_iter()
                        .map(|cell| (arch.clone(), cell)),
                );
            } else {
                return Err(de::Error::unknown_field(
                    &key,
                    &["name", "parameters", "source", "sm_NN", UNKNOWN],
                ));
            }
        }
        if self.name.is_empty() {
            Err(de::Error::missing_field("name"))
        } else {
            Ok(self)
        }
    }
}

/// One row's figures, or a list of namesakes'.
struct Cells;

impl<'de> DeserializeSeed<'de> for Cells {
    type Value = Vec<Cell>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<Cell>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Cells {
    type Value = Vec<Cell>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("figures such as `{registers: 32}`, or a list of them")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Vec<Cell>, A::Error> {
        Cell::deserialize(MapAccessDeserializer::new(map)).map(|cell| vec![cell])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<Cell>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list))
    }
}
