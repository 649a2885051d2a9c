//! Downloads a run's artifacts and sorts them into variants.

use anyhow::{Result, anyhow};

use super::DefaultBranch;
use crate::compare::shards::{self, JobResult, Part, Variant};
use crate::github::Refusal;
use crate::github::api::{Artifact, Repository};
use crate::github::artifact::{self, LARGEST_ZIP, Leg, MOST_EXPANDED, PREFIX};
use crate::model::{Code, Report};

const MOST_UNLISTED: usize = 20;

pub struct Collector<'a> {
    repository: &'a Repository,
    setup: &'a DefaultBranch,
    /// Those not looked at yet, newest first: a job that is run again uploads again.
    waiting: Vec<Artifact>,
    allowance: u64,
    /// The ids of the listed variants' artifacts.
    pub used: Vec<u64>,
}

impl<'a> Collector<'a> {
    pub fn new(
        repository: &'a Repository,
        setup: &'a DefaultBranch,
        mut waiting: Vec<Artifact>,
    ) -> Self {
        waiting.sort_by_key(|artifact| std::cmp::Reverse(artifact.id));
        Self {
            repository,
            setup,
            waiting,
            allowance: MOST_EXPANDED,
            used: Vec::new(),
        }
    }

    /// The variants of the default branch's policy.
    pub fn listed(&mut self) -> Result<Vec<Variant>> {
        let mut variants = Vec::new();
        for (name, variant) in &self.setup.policy.variants {
            let parts = Leg::all(name, variant.shards)
                .into_iter()
                .map(|leg| self.part(leg));
            variants.push(shards::combine(name, parts.collect::<Result<_>>()?));
        }
        Ok(variants)
    }

    /// The reports of other variants. They are shown, so that a failure is not hidden, but their
    /// names come from the pull request and so never name a file.
    pub fn unlisted(mut self) -> Result<Vec<Report>> {
        let mut reports: Vec<Report> = Vec::new();
        let others = std::mem::take(&mut self.waiting)
            .into_iter()
            .filter(|artifact| artifact.name.starts_with(PREFIX));
        for artifact in others.take(MOST_UNLISTED) {
            let Ok(JobResult {
                mut report,
                gate_files,
                ..
            }) = self.download(&artifact)?
            else {
                continue;
            };
            let is_ours = gate_files.baseline_path == self.setup.baseline_path(&report.variant);
            let is_new = reports
                .iter()
                .all(|known| Leg::of(known) != Leg::of(&report));
            if is_ours && is_new && !self.setup.policy.variants.contains_key(&report.variant) {
                let message = "This variant is not among the `variants` of the default branch's policy, \
                    so the bot cannot accept its figures.";
                report.diagnostics.push(Code::UnlistedVariant.says(message));
                reports.push(report);
            }
        }
        Ok(reports)
    }

    fn part(&mut self, leg: Leg) -> Result<Part> {
        let name = leg.artifact_name();
        let Some(artifact) = self
            .waiting
            .extract_if(.., |artifact| artifact.name == name)
            .reduce(|newest, _| newest)
        else {
            let message = format!(
                "This job never reported: the run has no artifact `{name}`. See the job's log, or, if there is \
                 no such job, correct `variants` in the default branch's policy."
            );
            return Ok((leg.shard, Err(Code::NeverReported.says(message))));
        };
        self.used.push(artifact.id);
        let upload = self.download(&artifact)?.map_err(|error| {
            Code::UnreadableArtifact.says(format!(
                "The artifact `{name}` cannot be used: {error:#}. Run the job again."
            ))
        });
        Ok((leg.shard, upload))
    }

    /// The inner error is the artifact's fault, and the outer one GitHub's.
    fn download(&mut self, artifact: &Artifact) -> Result<Result<JobResult>> {
        let too_large = || anyhow!("it is larger than {} MiB", LARGEST_ZIP >> 20);
        let expired = || anyhow!("it has expired");
        if artifact.expired {
            return Ok(Err(expired()));
        }
        if artifact.size_in_bytes > LARGEST_ZIP as u64 {
            return Ok(Err(too_large()));
        }
        match self.repository.artifact_zip(artifact.id, LARGEST_ZIP) {
            Ok(zip) => Ok(artifact::unzip(&artifact.name, &zip, &mut self.allowance)),
            Err(error) => match Refusal::of(&error).map(|refusal| refusal.status.as_u16()) {
                Some(404 | 410) => Ok(Err(expired())),
                Some(413) => Ok(Err(too_large())),
                _ => Err(error),
            },
        }
    }
}
