//! What a run does in addition when it is a step of a GitHub workflow.

use std::io::Write;
use std::path::Path;

use anyhow::Result;

use super::artifact::{self, JudgedAgainst, Leg};
use super::event::Event;
use super::kept;
use super::{base, by_hand, step, variable};
use crate::compare::accepted;
use crate::compare::change::Parent;
use crate::config::gate_files::GateFiles;
use crate::config::workspace::Workspace;
use crate::model::{Code, Level, Measurement, Report};
use crate::report::{self, Format, Listing};
use crate::util::{actions, console, files};

/// Completes the report of a `check`, and leaves the step's outputs and the artifact's files.
pub fn finish_check(
    gate_files: &GateFiles,
    workspace: &Workspace,
    listing: &Listing,
    (baseline, parent): (Option<&Measurement>, Option<&Parent>),
    report: &mut Report,
) -> Result<()> {
    let since_base = base::read(&workspace.root, gate_files).and_then(|base| match base {
        Some(_) if report.parent.is_some() => Ok(report.accepted.clone()),
        Some(base) => accepted::since(gate_files, &base.files, listing.measurement, report),
        None => Ok(None),
    });
    match since_base {
        Ok(accepted) => report.accepted = accepted,
        Err(error) => report.diagnostics.push(Code::BaseUnreadable.says(format!(
            "the base branch cannot be read, so what this pull request changes in the baseline or the policy is not shown: {error:#}"
        ))),
    }
    let event = Event::from_environment().ok();
    let base = event.as_ref().and_then(Event::base_branch);
    if base.is_none()
        && report.parent.is_none()
        && (report.accept.is_some() || report.lacks_kernels())
    {
        report.accept = accept_from_artifact(gate_files, report).or(report.accept.take());
    }
    if variable("GITHUB_OUTPUT").is_ok() {
        let against = JudgedAgainst {
            gate_files: gate_files.clone(),
            base: base.map(str::to_owned),
            lineages: [baseline, parent.map(|parent| &parent.measurement)]
                .map(|side| side.map(|side| side.lineage.clone()).unwrap_or_default()),
            parent: parent.filter(|_| listing.scope.is_part()),
        };
        hand_over(&against, listing, report)?;
        kept::keep(&workspace.root, listing)?;
    }
    Ok(())
}

/// Outside a pull request there is no bot to ask, and the reader may lack the runner's compiler.
fn accept_from_artifact(gate_files: &GateFiles, report: &Report) -> Option<String> {
    // Only the Action uploads.
    variable("REGGUARD_INPUT_UPLOAD")
        .ok()
        .filter(|upload| !upload.eq_ignore_ascii_case("false"))?;
    let run = variable("GITHUB_RUN_ID").ok()?.parse().ok()?;
    let legs = Leg::all(&report.variant, report.shard.map_or(1, |shard| shard.count));
    let update = by_hand::update(gate_files, &legs, &[]);
    Some(by_hand::script(
        &variable("GITHUB_REPOSITORY").ok()?,
        &[run],
        &[update],
    ))
}

fn hand_over(against: &JudgedAgainst<&Parent>, listing: &Listing, report: &Report) -> Result<()> {
    let name = Leg::of(report).artifact_name();
    let folder = step::scratch()?.join(&name);
    fs_err::create_dir(&folder)?;
    let create = |name| fs_err::File::create(folder.join(name));
    files::buffered(create(artifact::REPORT)?, |out| {
        report::json::report(report, out)
    })?;
    files::buffered(create(artifact::MEASUREMENT)?, |out| {
        report::json::measurement(listing, out)
    })?;
    if let Some(parent) = against.parent {
        let listing = Listing {
            measurement: &parent.measurement,
            ..*listing
        };
        files::buffered(create(artifact::PARENT)?, |out| {
            report::json::measurement(&listing, out)
        })?;
    }
    files::buffered(create(artifact::TERMS)?, |out| {
        report::json::write(against, out)
    })?;
    let path = |path: &Path| path.display().to_string();
    let outputs = [
        ("verdict", report.verdict.as_str().to_owned()),
        ("errors", report.count(Level::Error).to_string()),
        ("warnings", report.count(Level::Warning).to_string()),
        ("report", path(&folder.join(artifact::REPORT))),
        ("artifact-name", name),
        ("artifact-path", path(&folder)),
    ];
    outputs
        .iter()
        .try_for_each(|(name, value)| step::set_output(name, value))
}

/// Annotates and writes the job's summary. Neither can change the verdict.
pub fn publish(shown: Option<Format>, report: &Report) {
    if !actions::is_running() {
        return;
    }
    // The runner reads both streams, and a format for programs must stay whole.
    let annotations = report::github::annotations(report);
    let _ = match shown {
        Some(Format::Github) => Ok(()),
        None | Some(Format::Text) => std::io::stdout().write_all(annotations.as_bytes()),
        Some(_) => std::io::stderr().write_all(annotations.as_bytes()),
    };
    if let Err(error) = step::summarise(report) {
        console::note(format_args!("no job summary was written: {error:#}"));
    }
}

/// Shows an error that ends the run where a pull request's reader looks.
pub fn annotate_error(error: &anyhow::Error) {
    if actions::is_running() {
        let _ =
            std::io::stderr().write_all(report::github::error(&format!("{error:#}")).as_bytes());
    }
}
