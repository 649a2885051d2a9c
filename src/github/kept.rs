//! A branch's own run keeps its measurement in GitHub's cache, and the pull requests that start there restore it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::artifact::{Leg, MEASUREMENT};
use super::event::Event;
use super::{step, variable};
use crate::build::results;
use crate::compare::coverage::{self};
use crate::config::gate_files::GateFiles;
use crate::gpu::names;
use crate::model::{Measurement, Scope};
use crate::read::saved;
use crate::report::{self, Listing};
use crate::util::digest::digest;
use crate::util::files;
use crate::util::git::Git;

/// The folder that the Action restores and saves.
const FOLDER: &str = "REGGUARD_KEPT";
/// In that folder: the commit that was measured.
const COMMIT: &str = "commit";

/// Tells the Action's cache steps what to restore, or what to save. Both find an entry by its path too.
pub fn announce(root: &Path, files: &GateFiles, scope: &Scope, parent: Option<&str>) -> Result<()> {
    let leg = Leg {
        variant: scope.variant.clone(),
        shard: scope.shard,
    };
    let name = format!(
        "{}-{:.12}",
        leg.artifact_name(),
        digest(&files.baseline_path)
    );
    let folder = step::temporary().join("regguard-kept").join(&name);
    step::set_output("kept", &folder.to_string_lossy())?;
    // An entry cannot be replaced, so each run saves its own, and the latest is restored.
    let run =
        ["GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT"].map(|name| variable(name).unwrap_or_default());
    match (parent, own_commit(root)) {
        (Some(parent), _) => {
            // A pull request also keeps what it compiled, for its next run.
            step::set_output("results", &format!("{}-results", folder.display()))?;
            step::set_output("results-start", &format!("{name}-results-"))?;
            step::set_output("results-key", &format!("{name}-results-{}", run.join("-")))?;
            step::set_output("restore-key", &format!("{name}-{parent}-"))
        }
        (None, Some(own)) => {
            step::set_output("save-key", &format!("{name}-{own}-{}", run.join("-")))
        }
        (None, None) => Ok(()),
    }
}

/// The commit of a run on a branch itself.
fn own_commit(root: &Path) -> Option<String> {
    let event = Event::from_environment().ok()?;
    event
        .is_on_branch()
        .then(|| Git::at(root).ask(&["rev-parse", "HEAD"]).ok())?
}

/// Keeps a whole measurement, whatever its verdict.
pub fn keep(root: &Path, listing: &Listing) -> Result<()> {
    let Some((folder, commit)) = variable(FOLDER)
        .ok()
        .map(PathBuf::from)
        .zip(own_commit(root))
    else {
        return Ok(());
    };
    if !listing.scope.partial
        && coverage::is_sound(listing.measurement, listing.scope, listing.policy)
    {
        fs_err::create_dir_all(&folder)?;
        files::buffered(fs_err::File::create(folder.join(MEASUREMENT))?, |out| {
            report::json::measurement(listing, out)
        })?;
        fs_err::write(folder.join(COMMIT), commit)?;
        step::set_output("has-kept", "true")?;
    }
    Ok(())
}

/// Tells the Action whether this run has used or made any results, which are then worth saving.
pub fn announce_results(since: SystemTime) -> Result<()> {
    let files = variable(results::FOLDER)
        .ok()
        .and_then(|folder| std::fs::read_dir(folder).ok());
    let mut facts = files
        .into_iter()
        .flatten()
        .flatten()
        .flat_map(|file| file.metadata());
    match facts.any(|facts| files::is_written(&facts, since)) {
        true => step::set_output("has-results", "true"),
        false => Ok(()),
    }
}

/// What that commit's own run kept. One that is absent or damaged is only a miss.
pub fn of(commit: &str) -> Option<Measurement> {
    let folder = PathBuf::from(variable(FOLDER).ok()?);
    (std::fs::read_to_string(folder.join(COMMIT)).ok()? == commit).then_some(())?;
    let mut measurement = saved::parse(&std::fs::read(folder.join(MEASUREMENT)).ok()?)
        .ok()?
        .measurement;
    names::assign(&mut measurement);
    Some(measurement)
}
