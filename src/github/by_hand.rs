//! The shell commands that update a baseline from a run's artifacts, with no build.

use itertools::Itertools;

use super::artifact::{Leg, MEASUREMENT, PREFIX};
use crate::config::gate_files::GateFiles;
use crate::util::shell;

/// Downloads the runs' artifacts, then runs each [`update`]. It starts at the repository's root.
pub fn script(repository: &str, runs: &[u64], updates: &[String]) -> String {
    let repository = shell::command_line(&[repository]);
    let download = |run| {
        format!("gh run download {run} --repo {repository} --pattern '{PREFIX}*' --dir \"$d\"")
    };
    let downloads = runs.iter().map(download).join(" && ");
    format!("d=$(mktemp -d) && {downloads} && {}", updates.join(" && "))
}

/// `legs` are all the jobs of one variant.
pub fn update(gate_files: &GateFiles, legs: &[Leg], globs: &[&str]) -> String {
    let mut words = Vec::from(["regguard", "update", "--baseline"].map(str::to_owned));
    words.push(gate_files.baseline_path.clone());
    // A policy file may allow gaps, which an update must allow too.
    let policy = gate_files
        .policy_path
        .iter()
        .filter(|_| !gate_files.policy.is_empty());
    words.extend(policy.map(|path| format!("--policy={path}")));
    match gate_files.partial {
        true => words.push("--partial".to_owned()),
        false => words.extend(globs.is_empty().then(|| "--prune".to_owned())),
    }
    words.extend(globs.iter().map(|glob| format!("--only={glob}")));
    let inputs = legs
        .iter()
        .map(|leg| format!(" \"$d\"/{}/{MEASUREMENT}", leg.artifact_name()));
    shell::command_line(&words) + &String::from_iter(inputs)
}
