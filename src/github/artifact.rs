//! What one job of the gate hands to the bot. The pull request's code made it, so it is untrusted.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use zip::ZipArchive;

use crate::compare::change::Parent;
use crate::compare::shards::JobResult;
use crate::config::gate_files::GateFiles;
use crate::model::{Lineage, Measurement, Report, Shard, check_variant_name, json};
use crate::read::saved;
use crate::report::json::parse_report;

pub const PREFIX: &str = "regguard-";
pub const REPORT: &str = "report.json";
pub const MEASUREMENT: &str = "measurement.json";
pub const PARENT: &str = "parent.json";
pub const TERMS: &str = "terms.json";

pub const LARGEST_ZIP: usize = 32 << 20;
/// What the artifacts of one run may expand to, together.
pub const MOST_EXPANDED: u64 = 512 << 20;

/// What a job was judged against.
#[derive(Serialize, Deserialize)]
pub struct JudgedAgainst<P> {
    #[serde(flatten)]
    pub gate_files: GateFiles,
    /// The pull request's base branch. It tells apart the runs of two pull requests with one head.
    pub base: Option<String>,
    /// For a part of a variant. Its measurement is in [`PARENT`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<P>,
    /// From the baseline's rows, and from the parent's. The bot has no source to follow them in.
    #[serde(default, skip_serializing_if = "are_empty")]
    pub lineages: [Lineage; 2],
}

fn are_empty(lineages: &[Lineage; 2]) -> bool {
    lineages.iter().all(Lineage::is_empty)
}

pub struct Contents {
    pub job: JobResult,
    pub base: Option<String>,
}

/// One job of the matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leg {
    pub variant: String,
    pub shard: Option<Shard>,
}

impl Leg {
    pub fn of(report: &Report) -> Self {
        Self {
            variant: report.variant.clone(),
            shard: report.shard,
        }
    }

    pub fn all(variant: &str, count: u32) -> Vec<Self> {
        let leg = |index| Self {
            variant: variant.to_owned(),
            shard: (count > 1).then_some(Shard { index, count }),
        };
        (1..=count).map(leg).collect()
    }

    /// The job of this variant that has this artifact, if it is one.
    pub fn named(artifact: &str, variant: &str) -> Option<Self> {
        let shard = match artifact.strip_prefix(PREFIX)?.strip_prefix(variant)? {
            "" => None,
            rest => Some(rest.strip_prefix('-')?.replace("-of-", "/").parse().ok()?),
        };
        let variant = variant.to_owned();
        Some(Self { variant, shard }).filter(|leg| leg.artifact_name() == artifact)
    }

    pub fn artifact_name(&self) -> String {
        match self.shard.filter(|shard| shard.count > 1) {
            Some(Shard { index, count }) => format!("{PREFIX}{}-{index}-of-{count}", self.variant),
            None => format!("{PREFIX}{}", self.variant),
        }
    }
}

/// Reads its files, by name and in memory, taking their sizes from `allowance`.
pub fn unzip(name: &str, zip: &[u8], allowance: &mut u64) -> Result<Contents> {
    let mut archive = ZipArchive::new(Cursor::new(zip)).context("it is not a zip file")?;
    let mut file = |name: &str| -> Result<Vec<u8>> {
        let entry = archive
            .by_name(name)
            .with_context(|| format!("it holds no {name}"))?;
        let size = entry.size();
        ensure!(
            size <= *allowance,
            "{name} expands to more than the bot reads"
        );
        *allowance -= size;
        // The declared size may be a lie.
        let mut bytes = Vec::new();
        entry
            .take(size)
            .read_to_end(&mut bytes)
            .with_context(|| format!("{name} is damaged"))?;
        Ok(bytes)
    };
    let report = parse_report(&file(REPORT)?).context(REPORT)?;
    ensure!(
        report.version == json::VERSION,
        "another release of regguard wrote it; use the same in both workflows"
    );
    check_variant_name(&report.variant)?;
    ensure!(
        Leg::of(&report).artifact_name() == name,
        "it holds another job's report"
    );
    let measurement = saved::parse(&file(MEASUREMENT)?)
        .context(MEASUREMENT)?
        .measurement;
    let JudgedAgainst::<Parent> {
        gate_files,
        base,
        mut parent,
        lineages: [lineage, of_parent],
    } = serde_json::from_slice(&file(TERMS)?).context(TERMS)?;
    if let Some(parent) = &mut parent {
        parent.measurement = saved::parse(&file(PARENT)?).context(PARENT)?.measurement;
        parent.measurement.lineage = of_parent;
    }
    let job = JobResult {
        report,
        measurement: Measurement {
            lineage,
            ..measurement
        },
        gate_files,
        parent,
    };
    Ok(Contents { job, base })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_small_zip_cannot_expand_without_limit() {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file(REPORT, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(&[b' '; 10_000]).unwrap();
        let zip = zip.finish().unwrap().into_inner();
        let error = unzip("regguard-default", &zip, &mut 9_999).err().unwrap();
        assert_eq!(
            error.to_string(),
            "report.json expands to more than the bot reads"
        );
    }
}
