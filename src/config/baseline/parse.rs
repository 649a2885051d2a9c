//! Reading a baseline.
//!
//! Rows exactly as `update` prints them are read line by line, because a YAML parser needs several
//! times the time and memory. Any other spelling, and so every error, goes through the parser.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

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
        ensure!(
            version <= VERSION.into(),
            Refusal::Newer {
                label: label.to_owned(),
                version
            }
        );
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
        for (
            index,
            Entry {
                name,
                parameters,
                cells,
                source_unknown,
            },
        ) in entries.into_iter().flatten().enumerate()
        {
            let line = lines.of(&format!("{section}/{index}"));
            if let Some(first) = first_at.insert(name.clone(), line) {
                bail!("{label}:{line}: `{name}` is already listed on line {first}; keep one entry");
            }
            ensure!(
                !cells.is_empty(),
                "{label}:{line}: `{name}` has no figures; restore the file from git"
            );
            for (arch, cell) in cells {
                let (mut row, units) = cell.into_row(name.clone(), arch, kind, &mut known);
                (row.parameters, row.source_listed) =
                    (parameters.clone(), has_sources && !source_unknown);
                row.split_into(units, &mut rows);
            }
        }
        Ok(rows)
    };
    let baseline = Measurement {
        toolchain: file.toolchain.into(),
        libraries: file.libraries,
        units: file.sources.iter().map(|text| Unit::parse(text)).collect(),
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
    let (body, mut known) = (unwrapped(body), HashMap::new());
    let mut lines = body.lines();
    lines.next().filter(|&line| line == "kernels:")?;
    let mut archs: Vec<Text> = Vec::new();
    let mut name: Option<Text> = None;
    let (mut parameters, mut last_arch) = (None, None);
    let (mut kind, mut source_listed) = (Kind::Kernel, false);
    for line in lines.filter(|line| !line.is_empty()) {
        if let Some(quoted) = line.strip_prefix("  - name: \"") {
            let next = quoted.strip_suffix('"').filter(|next| {
                next.bytes()
                    .all(|b| matches!(b, b' '..=b'~') && b != b'"' && b != b'\\')
            })?;
            // Names and architectures come in ascending order, which rules out a duplicate.
            name.as_deref()
                .is_none_or(|last| last < next && last_arch.is_some())
                .then_some(())?;
            name = Some(next.into());
            (parameters, last_arch) = (None, None);
            source_listed = !baseline.units.is_empty();
        } else if let Some(quoted) = line.strip_prefix("    parameters: ") {
            (name.is_some() && parameters.is_none() && last_arch.is_none()).then_some(())?;
            parameters = Some(unquoted(quoted)?);
        } else if line == "    source: unknown" && last_arch.is_none() && source_listed {
            source_listed = false;
        } else if line == "functions:" && kind == Kind::Kernel && last_arch.is_some() {
            (kind, name) = (Kind::DeviceFunction, None);
        } else {
            let (key, cells) = line.strip_prefix("    ")?.split_once(": ")?;
            let order = Some(arch_order(key));
            (is_arch_key(key) && last_arch < order).then(|| last_arch = order)?;
            let arch = (key != UNKNOWN).then(|| shared_text(&mut archs, key));
            let cells = cells.strip_prefix("[{").map_or_else(
                || cells.strip_prefix('{')?.strip_suffix('}'),
                |list| list.strip_suffix("}]"),
            );
            let is_list = line.ends_with(']');
            let rows = if kind == Kind::Kernel {
                &mut baseline.kernels
            } else {
                &mut baseline.functions
            };
            for cell in cells?.splitn(if is_list { usize::MAX } else { 1 }, "}, {") {
                let (mut row, units) = Cell::from_printed(cell)?.into_row(
                    name.clone()?,
                    arch.clone(),
                    kind,
                    &mut known,
                );
                (row.parameters, row.source_listed) = (parameters.clone(), source_listed);
                row.split_into(units, rows);
            }
        }
    }
    last_arch.and(Some((baseline, complete)))
}

fn shared_text(known: &mut Vec<Text>, text: &str) -> Text {
    known
        .iter()
        .take(64)
        .find(|known| ***known == *text)
        .cloned()
        .unwrap_or_else(|| {
            known.push(text.into());
            known[known.len() - 1].clone()
        })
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
