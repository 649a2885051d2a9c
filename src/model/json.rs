//! Version 1 of a saved measurement: what `show --format json` prints, and every command reads.
//!
//! Later releases may add keys, and keep these.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    AnySize, Asker, BlockOrigin, Diagnostic, Extent, Figures, Function, Launch, Launches, Link,
    OptIn, Outlook, Shard, Split, Standing, Text, Toolchain, Unit,
};

pub const VERSION: u32 = 1;

/// The keys that stand before the lists.
#[derive(Serialize, Deserialize)]
pub struct Head {
    pub version: u32,
    pub variant: Option<String>,
    pub shard: Option<Shard>,
    #[serde(default)]
    pub partial: bool,
    #[serde(default)]
    pub toolchain: Toolchain,
    #[serde(default)]
    pub libraries: BTreeMap<String, u32>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sources: BTreeSet<Text>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub units: BTreeSet<Arc<Unit>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub flags: BTreeMap<Text, BTreeSet<Text>>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub deleted_sources: BTreeSet<Text>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub prebuilt: BTreeMap<Text, Toolchain>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unrebuilt: BTreeSet<Text>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub untouched: BTreeSet<Text>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub launched_imports: BTreeSet<Text>,
}

#[derive(Deserialize)]
pub struct File {
    #[serde(flatten)]
    pub head: Head,
    #[serde(default)]
    pub diagnostics: Vec<Diagnostic>,
    pub kernels: Option<Vec<KernelRow>>,
    #[serde(default)]
    pub functions: Vec<FunctionRow>,
}

#[derive(Serialize, Deserialize)]
pub struct KernelRow {
    name: Text,
    symbol: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<Text>,
    arch: Option<Text>,
    #[serde(flatten)]
    figures: Figures,
    #[serde(skip_deserializing)]
    block_size: Option<u32>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    block_origin: Option<BlockOrigin>,
    #[serde(skip_deserializing)]
    max_block_size: Option<u32>,
    #[serde(skip_deserializing)]
    occupancy: Option<u32>,
    #[serde(skip_deserializing)]
    max_occupancy: Option<u32>,
    #[serde(skip_deserializing)]
    headroom: Option<u32>,
    #[serde(default)]
    launches: Vec<Launch>,
    #[serde(default)]
    launches_complete: bool,
    /// They were looked for, and these are the launches of only part of the build. Absent where they
    /// were not looked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    launches_partial: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    launch_of_unknown_size: Option<AnySize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    cooperative: bool,
    #[serde(default, skip_serializing_if = "OptIn::is_none")]
    opt_in: OptIn,
    #[serde(skip_serializing_if = "Option::is_none")]
    opt_in_place: Option<Asker>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    dynamic_shared_complete: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    launches_linked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    own_dynamic_shared: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    own_registers: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    defined_in: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code_hash: Option<NonZeroU32>,
    #[serde(default)]
    notes: Vec<Text>,
    copies: Option<u32>,
    #[serde(default)]
    bound_known: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    setmaxnreg: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    setmaxnreg_split: Option<Arc<Split>>,
    notes_known: Option<bool>,
    debug: Option<bool>,
    #[serde(default)]
    unlinked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    registers_before_link: Option<u32>,
    #[serde(flatten)]
    origin: Origin,
}

#[derive(Serialize, Deserialize)]
struct Origin {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    source_listed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    file: Option<Text>,
    /// In place of `file`, where there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    files: Vec<Text>,
    /// Only where they say more than the files do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    units: Vec<Arc<Unit>>,
}

impl Origin {
    fn of(rows: &[Function]) -> Self {
        let units = || rows.iter().flat_map(|row| &row.unit);
        let kept = units().filter(|unit| !unit.is_generated);
        let mut files = Vec::from_iter(kept.map(|unit| unit.source.clone()));
        files.dedup();
        let say_more = units().any(|unit| unit.output.is_some() || unit.is_generated);
        Self {
            source_listed: rows[0].source_listed,
            file: (files.len() == 1).then(|| files.remove(0)),
            files,
            units: units().filter(|_| say_more).cloned().collect(),
        }
    }

    fn into_units(self) -> Vec<Arc<Unit>> {
        match self.units.is_empty() {
            true => {
                Vec::from_iter((self.file.iter().chain(&self.files)).map(|file| Unit::of(file)))
            }
            false => self.units,
        }
    }
}

/// Neighbours that differ only in their units are written as one.
pub fn across_units(rows: &[Function]) -> impl Iterator<Item = &[Function]> {
    rows.chunk_by(|a, b| {
        a.unit.is_some()
            && b.unit.is_some()
            && a.is_alike(b)
            && (&a.launches, &a.defined_in) == (&b.launches, &b.defined_in)
    })
}

fn copies(rows: &[Function]) -> u32 {
    rows.iter()
        .map(|row| row.copies)
        .fold(0, u32::saturating_add)
}

#[derive(Serialize, Deserialize)]
pub struct FunctionRow {
    name: Text,
    symbol: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<Text>,
    arch: Option<Text>,
    spill_stores: Option<u32>,
    spill_loads: Option<u32>,
    stack: Option<u32>,
    copies: Option<u32>,
    #[serde(flatten)]
    origin: Origin,
}

impl KernelRow {
    pub fn new(rows: &[Function], standing: Standing, outlook: Option<Outlook>) -> Self {
        let row = &rows[0];
        let launches = row.launches.as_deref();
        Self {
            block_origin: standing.block_origin,
            launches: launches.map_or_else(Vec::new, |launches| launches.known().to_vec()),
            launches_complete: launches.is_some_and(Launches::is_complete),
            launches_partial: launches
                .map(|launches| launches.is_of_part || launches.extent == Extent::Part),
            launch_of_unknown_size: launches.and_then(|launches| launches.any_size),
            cooperative: launches.is_some_and(|launches| launches.is_cooperative),
            opt_in: launches.map_or(OptIn::None, |launches| launches.opt_in),
            dynamic_shared_complete: launches.is_some_and(|launches| launches.has_all_bytes),
            opt_in_place: launches
                .map(|launches| launches.asker)
                .filter(|&asker| asker != Asker::Own),
            own_dynamic_shared: launches.and_then(|launches| launches.own_bytes),
            launches_linked: launches.is_some_and(|launches| launches.needs_link),
            setmaxnreg_split: row.split.clone(),
            own_registers: row.own_registers,
            defined_in: row.defined_in.clone(),
            code_hash: row.code,
            name: row.name.clone(),
            symbol: row.symbol.clone(),
            parameters: row.parameters.clone(),
            arch: row.arch.clone(),
            figures: row.figures,
            block_size: standing.block_size,
            max_block_size: standing.max_block_size,
            occupancy: outlook.map(|outlook| outlook.occupancy),
            max_occupancy: outlook.map(|outlook| outlook.max_occupancy),
            headroom: outlook.map(|outlook| outlook.headroom),
            notes: row.notes.clone(),
            copies: Some(copies(rows)),
            bound_known: row.bound_known,
            setmaxnreg: row.setmaxnreg,
            notes_known: Some(row.notes_known),
            debug: row.debug,
            origin: Origin::of(rows),
            unlinked: row.is_unlinked(),
            registers_before_link: match row.link {
                Link::Scratch(registers) => Some(registers),
                _ => None,
            },
        }
    }

    /// Adds a row for each of its units.
    pub fn read_into(self, rows: &mut Vec<Function>) {
        let row = self;
        let extent = match (row.launches_complete, row.launches_partial) {
            (false, _) => Extent::Some,
            (true, Some(true)) => Extent::Part,
            (true, _) => Extent::All,
        };
        let were_seen = row.launches_partial.is_some() || !row.launches.is_empty();
        let mut launches = Launches::new(row.launches, extent);
        (launches.any_size, launches.is_cooperative) =
            (row.launch_of_unknown_size, row.cooperative);
        (launches.opt_in, launches.has_all_bytes) = (row.opt_in, row.dynamic_shared_complete);
        launches.asker = row.opt_in_place.unwrap_or_default();
        launches.own_bytes = row.own_dynamic_shared;
        launches.needs_link = row.launches_linked;
        launches.is_of_part = row.launches_partial == Some(true);
        Function {
            launches: were_seen.then(|| Arc::new(launches)),
            split: row.setmaxnreg_split,
            own_registers: row.own_registers,
            defined_in: row.defined_in,
            code: row.code_hash,
            name: row.name,
            parameters: row.parameters,
            notes: row.notes,
            copies: row.copies.unwrap_or(1).max(1),
            bound_known: row.bound_known,
            setmaxnreg: row.setmaxnreg,
            notes_known: row.notes_known.unwrap_or(row.figures.spills().is_some()),
            debug: row.debug,
            source_listed: row.origin.source_listed,
            link: match row.unlinked {
                true => Link::Missing,
                false => row.registers_before_link.map_or(Link::Done, Link::Scratch),
            },
            ..Function::kernel(row.symbol, row.arch, row.figures)
        }
        .split_into(row.origin.into_units(), rows);
    }
}

impl FunctionRow {
    pub fn new(rows: &[Function]) -> Self {
        let row = &rows[0];
        Self {
            name: row.name.clone(),
            symbol: row.symbol.clone(),
            parameters: row.parameters.clone(),
            arch: row.arch.clone(),
            spill_stores: row.figures.spill_stores,
            spill_loads: row.figures.spill_loads,
            stack: row.figures.stack,
            copies: Some(copies(rows)),
            origin: Origin::of(rows),
        }
    }

    /// Adds a row for each of its units.
    pub fn read_into(self, rows: &mut Vec<Function>) {
        let row = self;
        let figures = Figures {
            spill_stores: row.spill_stores,
            spill_loads: row.spill_loads,
            stack: row.stack,
            ..Figures::default()
        };
        Function {
            name: row.name,
            parameters: row.parameters,
            copies: row.copies.unwrap_or(1).max(1),
            source_listed: row.origin.source_listed,
            ..Function::device_function(row.symbol, row.arch, figures)
        }
        .split_into(row.origin.into_units(), rows);
    }
}
