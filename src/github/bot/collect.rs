//! Downloads artifacts and sorts them into variants.

use std::cmp::Reverse;

use anyhow::{Result, anyhow};

use super::setup::Setup;
use crate::compare::shards::{self, Part, Variant};
use crate::config::baseline;
use crate::github::api::{Artifact, Repository};
use crate::github::artifact::{self, Contents, LARGEST_ZIP, Leg, PREFIX};
use crate::github::exchange::Refusal;
use crate::model::{Code, Report, Verdict};
use crate::util::console;

const MOST_UNLISTED: usize = 20;

pub struct Upload {
    pub id: u64,
    name: String,
    /// The error is the artifact's fault.
    pub contents: Result<Contents>,
}

impl Upload {
    pub fn verdict(&self) -> Verdict {
        self.contents
            .as_ref()
            .map_or(Verdict::Unmeasured, |contents| contents.job.report.verdict)
    }

    pub fn is_partial(&self) -> bool {
        self.contents
            .as_ref()
            .is_ok_and(|contents| contents.job.gate_files.partial)
    }
}

/// What one run left for one project.
#[derive(Default)]
pub struct Uploads {
    pub own: Vec<Upload>,
    /// It also gated another project of the repository.
    pub has_others: bool,
}

impl Uploads {
    /// Whether these have a job that a later run lacks, and would hide no failure that it saw.
    pub fn is_fuller_than(&self, later: &Self) -> bool {
        let passes = |all: &Self| all.own.iter().all(|one| one.verdict() == Verdict::Pass);
        let is_lacking = |upload: &Upload| later.own.iter().all(|other| other.name != upload.name);
        self.own.iter().any(is_lacking) && (passes(later) || !passes(self))
    }
}

/// The artifacts are those of one run. Takes what they expand to from `allowance`.
pub fn download(
    repository: &Repository,
    setup: &Setup,
    mut artifacts: Vec<Artifact>,
    allowance: &mut u64,
) -> Result<Uploads> {
    // A job that is run again uploads again.
    artifacts.sort_by(|a, b| (&a.name, b.id).cmp(&(&b.name, a.id)));
    artifacts.dedup_by(|older, newest| older.name == newest.name);
    artifacts.retain(|artifact| artifact.name.starts_with(PREFIX));
    let (listed, unlisted): (Vec<_>, Vec<_>) = artifacts.into_iter().partition(|artifact| {
        setup
            .variants
            .keys()
            .any(|variant| Leg::named(&artifact.name, variant).is_some())
    });
    let mut uploads = Uploads::default();
    for artifact in listed
        .into_iter()
        .chain(unlisted.into_iter().take(MOST_UNLISTED))
    {
        let contents = contents(repository, &artifact, allowance)?;
        if contents
            .as_ref()
            .is_ok_and(|contents| is_another_projects(contents, setup))
        {
            console::note(format_args!(
                "{} is for a step with another `working-directory`",
                artifact.name
            ));
            uploads.has_others = true;
        } else {
            uploads.own.push(Upload {
                id: artifact.id,
                name: artifact.name,
                contents,
            });
        }
    }
    Ok(uploads)
}

fn is_another_projects(Contents { job, .. }: &Contents, setup: &Setup) -> bool {
    let home = job
        .gate_files
        .baseline_path
        .strip_suffix(&baseline::path_of(&job.report.variant));
    home.is_some_and(|home| setup.is_apart_from(home))
}

/// The inner error is the artifact's fault, and the outer one GitHub's.
fn contents(
    repository: &Repository,
    artifact: &Artifact,
    allowance: &mut u64,
) -> Result<Result<Contents>> {
    let too_large = || anyhow!("it is larger than {} MiB", LARGEST_ZIP >> 20);
    let expired = || anyhow!("it has expired");
    if artifact.expired {
        return Ok(Err(expired()));
    }
    if artifact.size_in_bytes > LARGEST_ZIP as u64 {
        return Ok(Err(too_large()));
    }
    match repository.artifact_zip(artifact.id, LARGEST_ZIP) {
        Ok(zip) => Ok(artifact::unzip(&artifact.name, &zip, allowance)),
        Err(error) => match Refusal::of(&error).map(|refusal| refusal.status.as_u16()) {
            Some(404 | 410) => Ok(Err(expired())),
            Some(413) => Ok(Err(too_large())),
            _ => Err(error),
        },
    }
}

/// The jobs of one variant. A pull request may split it anew, so the run's count of shards wins.
fn legs(setup: &Setup, variant: &str, uploads: &[Upload]) -> Vec<Leg> {
    let listed = setup.variants[variant].shards.unwrap_or(1);
    let found = uploads
        .iter()
        .filter_map(|upload| Leg::named(&upload.name, variant));
    let counts = found.map(|leg| leg.shard.map_or(1, |shard| shard.count));
    let count = counts.max_by_key(|&count| (count == listed, count));
    Leg::all(variant, count.unwrap_or(listed))
}

/// Whether every job that the bot waits for is among these.
pub fn is_complete(setup: &Setup, uploads: &[Upload]) -> bool {
    let legs = |variant: &String| legs(setup, variant, uploads);
    let is_there = |leg: Leg| uploads.iter().any(|one| one.name == leg.artifact_name());
    setup.variants.keys().flat_map(legs).all(is_there)
}

pub struct Collected {
    /// Those of the policy.
    pub variants: Vec<Variant>,
    /// The ids of their artifacts.
    pub used: Vec<u64>,
    /// The reports of other variants. They are shown, so that a failure is not hidden, but their
    /// names come from the pull request and so never name a file.
    pub unlisted: Vec<Report>,
}

/// Takes out the uploads that count for one job. Several workflows may have it: then their partial
/// runs add up, and of whole builds the worst counts.
fn take(uploads: &mut Vec<Upload>, name: &str) -> Vec<Upload> {
    let mut all = Vec::from_iter(uploads.extract_if(.., |upload| upload.name == name));
    all.sort_by_key(|upload| (Reverse(upload.verdict()), upload.is_partial(), upload.id));
    match all.first() {
        Some(worst) if worst.is_partial() => all.retain(Upload::is_partial),
        _ => all.truncate(1),
    }
    all
}

/// `absent` says why an artifact is not there.
pub fn sort(setup: &Setup, mut uploads: Vec<Upload>, absent: impl Fn(&str) -> String) -> Collected {
    let (mut variants, mut used) = (Vec::new(), Vec::new());
    for variant in setup.variants.keys() {
        let mut parts: Vec<Part> = Vec::new();
        for leg in legs(setup, variant, &uploads) {
            let name = leg.artifact_name();
            let found = take(&mut uploads, &name);
            if found.is_empty() {
                parts.push((leg.shard, Err(Code::NeverReported.says(absent(&name)))));
            }
            let unreadable = |error| {
                Code::UnreadableArtifact.says(format!(
                    "The artifact `{name}` cannot be used: {error:#}. Run the job again."
                ))
            };
            for Upload { id, contents, .. } in found {
                used.push(id);
                parts.push((
                    leg.shard,
                    contents.map(|contents| contents.job).map_err(unreadable),
                ));
            }
        }
        variants.push(shards::combine(variant, parts));
    }
    let mut unlisted: Vec<Report> = Vec::new();
    uploads.sort_by_key(|upload| Reverse(upload.verdict()));
    for Contents { job, .. } in uploads.into_iter().flat_map(|upload| upload.contents) {
        let mut report = job.report;
        let is_ours = job.gate_files.baseline_path == setup.baseline_path(&report.variant);
        let is_new = unlisted
            .iter()
            .all(|known| Leg::of(known) != Leg::of(&report));
        if is_ours && is_new && !setup.variants.contains_key(&report.variant) {
            let message = "This variant is not among the `variants` of the base branch's policy, \
                so the bot cannot accept its figures.";
            report.diagnostics.push(Code::UnlistedVariant.says(message));
            unlisted.push(report);
        }
    }
    Collected {
        variants,
        used,
        unlisted,
    }
}
