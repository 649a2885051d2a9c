//! What `show --format json` prints, read back.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use crate::model::{
    Code, DEFAULT_VARIANT, Diagnostic, Measurement, Shard, Unit, check_variant_name, json,
};
use crate::util::words;

pub const MAX_MEASUREMENT_BYTES: usize = 1 << 30;

/// A measurement, with its variant and the part of the build that it covers.
#[derive(Debug)]
pub struct Saved {
    pub variant: String,
    pub shard: Option<Shard>,
    pub partial: bool,
    pub measurement: Measurement,
}

/// Whether a file that starts like this is JSON of ours, and not a log.
pub fn looks_like(head: &str) -> bool {
    const KEYS: [&str; 18] = [
        "version",
        "variant",
        "shard",
        "partial",
        "toolchain",
        "libraries",
        "sources",
        "units",
        "deleted_sources",
        "flags",
        "prebuilt",
        "unrebuilt",
        "untouched",
        "launched_imports",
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
    let json::File {
        head,
        mut diagnostics,
        kernels: kernel_rows,
        functions: function_rows,
    } = serde_json::from_slice(bytes)
        .context("it is not a whole measurement, as `regguard show --format json` prints")?;
    ensure!(
        head.version == json::VERSION,
        "it is a version {} measurement; upgrade regguard",
        head.version
    );
    let kernel_rows = kernel_rows.context(
            "it lists no `kernels`. A report is no input: save a measurement with `regguard show --format json`"
)?;
    let (mut kernels, mut functions) = (Vec::with_capacity(kernel_rows.len()), Vec::new());
    kernel_rows
        .into_iter()
        .for_each(|row| row.read_into(&mut kernels));
    function_rows
        .into_iter()
        .for_each(|row| row.read_into(&mut functions));
    if let Some(row) = kernels.iter().find(|row| row.figures.registers.is_none()) {
        bail!("the kernel `{}` has no `registers`", row.name);
    }
    let mut archs = kernels
        .iter()
        .chain(&functions)
        .filter_map(|row| row.arch.as_deref());
    if let Some(arch) = archs.find(|arch| !crate::config::baseline::is_arch_key(arch)) {
        bail!("{arch:?} is not an architecture");
    }
    let variant = head.variant.unwrap_or_else(|| DEFAULT_VARIANT.to_owned());
    check_variant_name(&variant)?;
    diagnostics.retain(|diagnostic| !diagnostic.is_derived());
    let measurement = Measurement {
        units: match head.units.is_empty() {
            true => head.sources.iter().map(|source| Unit::of(source)).collect(),
            false => head.units,
        },
        toolchain: head.toolchain,
        libraries: head.libraries,
        deleted_sources: head.deleted_sources,
        flags: head.flags,
        prebuilt: head.prebuilt,
        unrebuilt: head.unrebuilt,
        untouched: head.untouched,
        launched_imports: head.launched_imports,
        kernels,
        functions,
        diagnostics,
        ..Measurement::default()
    };
    Ok(Saved {
        variant,
        shard: head.shard,
        partial: head.partial,
        measurement,
    })
}

/// Why these shards are not one whole build, if they are not. With `partial`, some may be absent.
pub fn shard_problem(shards: &[Shard], partial: bool) -> Option<Diagnostic> {
    let count = shards.first()?.count;
    let list = |shards: &[Shard]| words::some_of(shards.iter(), shards.len());
    let present: BTreeSet<&Shard> = shards.iter().collect();
    if present.len() < shards.len() || shards.iter().any(|shard| shard.count != count) {
        let message = format!(
            "the shards {} are not parts of one build; give each of 1/N to N/N once",
            list(shards)
        );
        return Some(Code::MixedShards.says(message));
    }
    let absent: Vec<Shard> = (1..=count)
        .map(|index| Shard { index, count })
        .filter(|shard| !present.contains(shard))
        .collect();
    (!partial && !absent.is_empty()).then(|| {
        let message = format!("no measurement of shard {} was given; give every shard, or judge part of the build with --partial", list(&absent));
        Code::MissingShard.says(message)
    })
}
