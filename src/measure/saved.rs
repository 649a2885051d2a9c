//! What `show --format json` prints, read back.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::model::{
    DEFAULT_VARIANT, Diagnostic, Figures, Function, Measurement, Report, Shard, Text,
    check_variant_name,
};

pub const MAX_MEASUREMENT_BYTES: usize = 1 << 30;

/// A measurement, with what it says it is a measurement of.
#[derive(Debug)]
pub struct Saved {
    pub variant: String,
    pub shard: Option<Shard>,
    pub measurement: Measurement,
}

#[derive(Deserialize)]
struct File {
    version: u32,
    variant: Option<String>,
    shard: Option<Shard>,
    toolchain: Option<String>,
    #[serde(default)]
    libraries: BTreeMap<String, u32>,
    #[serde(default)]
    diagnostics: Vec<Diagnostic>,
    kernels: Option<Vec<Row>>,
    #[serde(default)]
    functions: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    name: Text,
    symbol: Option<Text>,
    arch: Option<Text>,
    #[serde(flatten)]
    figures: Figures,
    #[serde(default)]
    notes: Vec<Text>,
    copies: Option<u32>,
    #[serde(default)]
    bound_known: bool,
}

impl From<Row> for Function {
    fn from(row: Row) -> Self {
        Self {
            name: row.name,
            notes: row.notes,
            copies: row.copies.unwrap_or(1).max(1),
            bound_known: row.bound_known,
            ..Self::new(row.symbol, row.arch, row.figures)
        }
    }
}

/// Whether a file that starts like this is JSON of ours, and not a log.
pub fn looks_like(head: &str) -> bool {
    const KEYS: [&str; 9] = [
        "version",
        "variant",
        "shard",
        "toolchain",
        "libraries",
        "diagnostics",
        "kernels",
        "functions",
        "accept",
    ];
    let first_key = head
        .trim_start()
        .strip_prefix('{')
        .and_then(|rest| rest.trim_start().strip_prefix('"')?.split('"').next());
    first_key.is_some_and(|key| KEYS.contains(&key))
}

/// The rows keep the names that they were saved with until `names::assign` is run.
pub fn parse(bytes: &[u8]) -> Result<Saved> {
    ensure!(
        bytes.len() <= MAX_MEASUREMENT_BYTES,
        "it is larger than a measurement may be ({} GiB)",
        MAX_MEASUREMENT_BYTES >> 30
    );
    let file: File = serde_json::from_slice(bytes)
        .context("it is not a whole measurement, as `regguard show --format json` prints")?;
    ensure!(
        file.version == Report::VERSION,
        "it is a version {} measurement; upgrade regguard",
        file.version
    );
    let Some(kernels) = file.kernels else {
        bail!(
            "it lists no `kernels`. A report is no input: save a measurement with `regguard show --format json`"
        );
    };
    if let Some(row) = kernels.iter().find(|row| row.figures.registers.is_none()) {
        bail!("the kernel `{}` has no `registers`", row.name);
    }
    let mut archs = kernels
        .iter()
        .chain(&file.functions)
        .filter_map(|row| row.arch.as_deref());
    if let Some(arch) = archs.find(|arch| !crate::config::baseline::is_arch_key(arch)) {
        bail!("{arch:?} is not an architecture");
    }
    let variant = file.variant.unwrap_or_else(|| DEFAULT_VARIANT.to_owned());
    check_variant_name(&variant)?;
    let measurement = Measurement {
        toolchain: file.toolchain,
        libraries: file.libraries,
        kernels: kernels.into_iter().map(Function::from).collect(),
        functions: file.functions.into_iter().map(Function::from).collect(),
        diagnostics: file.diagnostics,
    };
    Ok(Saved {
        variant,
        shard: file.shard,
        measurement,
    })
}

/// Why these shards are not one whole build, if they are not. With `partial`, some may be absent.
pub fn shard_problem(shards: &[Shard], partial: bool) -> Option<Diagnostic> {
    let count = shards.first()?.count;
    let list = |shards: &[Shard]| {
        shards
            .iter()
            .map(Shard::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let present: BTreeSet<&Shard> = shards.iter().collect();
    if present.len() < shards.len() || shards.iter().any(|shard| shard.count != count) {
        let message = format!(
            "the shards {} are not parts of one build; give each of 1/N to N/N once",
            list(shards)
        );
        return Some(Diagnostic::error("mixed-shards", message));
    }
    let absent: Vec<Shard> = (1..=count)
        .map(|index| Shard { index, count })
        .filter(|shard| !present.contains(shard))
        .collect();
    (!partial && !absent.is_empty()).then(|| {
        let message = format!("no measurement of shard {} was given; give every shard, or judge part of the build with --partial", list(&absent));
        Diagnostic::error("missing-shard", message)
    })
}
