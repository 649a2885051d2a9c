//! Version 1 of a saved measurement: what `show --format json` prints, and every command reads.
//!
//! Later releases may add keys, and keep these.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    BlockOrigin, Diagnostic, Extent, Figures, Files, Function, Launch, Launches, Link, Outlook,
    Shard, Standing, Text, Toolchain,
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
    pub deleted_sources: BTreeSet<Text>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unrebuilt: BTreeSet<Text>,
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
    own_registers: Option<u32>,
    #[serde(default)]
    notes: Vec<Text>,
    copies: Option<u32>,
    #[serde(default)]
    bound_known: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    setmaxnreg: Option<bool>,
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
}

impl Origin {
    fn of(row: &Function) -> Self {
        Self {
            source_listed: row.source_listed,
            file: row.files.only().cloned(),
            files: row.files.several().unwrap_or_default().to_vec(),
        }
    }

    fn into_files(self) -> Files {
        self.file.into_iter().chain(self.files).collect()
    }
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
    pub fn new(row: &Function, standing: Standing, outlook: Option<Outlook>) -> Self {
        let launches = row.launches.as_deref();
        Self {
            block_origin: standing.block_origin,
            launches: launches.map_or_else(Vec::new, |launches| launches.known().to_vec()),
            launches_complete: launches.is_some_and(Launches::is_complete),
            launches_partial: launches.map(|launches| launches.extent == Extent::Part),
            own_registers: row.own_registers,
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
            copies: Some(row.copies),
            bound_known: row.bound_known,
            setmaxnreg: row.setmaxnreg,
            notes_known: Some(row.notes_known),
            debug: row.debug,
            origin: Origin::of(row),
            unlinked: row.is_unlinked(),
            registers_before_link: match row.link {
                Link::Scratch(registers) => Some(registers),
                _ => None,
            },
        }
    }
}

impl From<KernelRow> for Function {
    fn from(row: KernelRow) -> Self {
        let extent = match (row.launches_complete, row.launches_partial) {
            (false, _) => Extent::Some,
            (true, Some(true)) => Extent::Part,
            (true, _) => Extent::All,
        };
        let were_seen = row.launches_partial.is_some() || !row.launches.is_empty();
        Self {
            launches: were_seen.then(|| Arc::new(Launches::new(row.launches, extent))),
            own_registers: row.own_registers,
            name: row.name,
            parameters: row.parameters,
            notes: row.notes,
            copies: row.copies.unwrap_or(1).max(1),
            bound_known: row.bound_known,
            setmaxnreg: row.setmaxnreg,
            notes_known: row.notes_known.unwrap_or(row.figures.spills().is_some()),
            debug: row.debug,
            source_listed: row.origin.source_listed,
            files: row.origin.into_files(),
            link: match row.unlinked {
                true => Link::Missing,
                false => row.registers_before_link.map_or(Link::Done, Link::Scratch),
            },
            ..Self::kernel(row.symbol, row.arch, row.figures)
        }
    }
}

impl From<&Function> for FunctionRow {
    fn from(row: &Function) -> Self {
        Self {
            name: row.name.clone(),
            symbol: row.symbol.clone(),
            parameters: row.parameters.clone(),
            arch: row.arch.clone(),
            spill_stores: row.figures.spill_stores,
            spill_loads: row.figures.spill_loads,
            stack: row.figures.stack,
            copies: Some(row.copies),
            origin: Origin::of(row),
        }
    }
}

impl From<FunctionRow> for Function {
    fn from(row: FunctionRow) -> Self {
        let figures = Figures {
            spill_stores: row.spill_stores,
            spill_loads: row.spill_loads,
            stack: row.stack,
            ..Figures::default()
        };
        Self {
            name: row.name,
            parameters: row.parameters,
            copies: row.copies.unwrap_or(1).max(1),
            source_listed: row.origin.source_listed,
            files: row.origin.into_files(),
            ..Self::device_function(row.symbol, row.arch, figures)
        }
    }
}
