//! What a run does in addition when it is a step of a GitHub workflow.

use std::io::Write;
use std::path::Path;

use anyhow::Result;

use super::check::Args;
use super::output::{self, Output};
use crate::github::artifact::{self, Leg};
use crate::github::terms::Terms;
use crate::github::{base, step, variable};
use crate::model::{Diagnostic, Level, Measurement, Report};
use crate::policy::MAX_POLICY_BYTES;
use crate::render::{self, Format, Listing};
use crate::workspace::Workspace;
use crate::{baseline, console, files};

/// The baseline and the policy that these options select.
pub fn terms(args: &Args, workspace: &Workspace, variant: &str) -> Result<Terms> {
    let baseline_path = args.standard.baseline_path(workspace, variant);
    let choice = args.standard.policy.as_deref();
    let policy_path = workspace.policy_path(choice);
    let policy = match &policy_path {
        Some(path) => files::read_text(path, MAX_POLICY_BYTES)?.unwrap_or_default(),
        None => format!("extends: {}\n", choice.unwrap_or_default()),
    };
    Ok(Terms {
        baseline: files::read_text(&baseline_path, baseline::MAX_BASELINE_BYTES)?,
        baseline_path: workspace.label(&baseline_path),
        policy_path: policy_path.map(|path| workspace.label(&path)),
        policy,
        partial: args.coverage.partial,
    })
}

/// Completes the report of a `check`, and leaves the step's outputs and the artifact's files.
pub fn finish_check(
    args: &Args,
    workspace: &Workspace,
    listing: &Listing,
    report: &mut Report,
) -> Result<()> {
    if !step::is_running() {
        return Ok(());
    }
    let terms = terms(args, workspace, &report.variant)?;
    compare_with_base(workspace, &terms, listing.measurement, report);
    if variable("GITHUB_OUTPUT").is_ok() {
        hand_over(&terms, listing, report)?;
    }
    Ok(())
}

fn compare_with_base(
    workspace: &Workspace,
    terms: &Terms,
    measurement: &Measurement,
    report: &mut Report,
) {
    let base = base::read(&workspace.root, terms);
    match base.and_then(|base| base.map_or(Ok(None), |base| terms.accepted_since(&base, measurement, report))) {
        Ok(accepted) => report.accepted = accepted,
        Err(error) => report.diagnostics.push(Diagnostic::notice(
            "base-unreadable",
            format!("the base branch cannot be read, so what this pull request changes in the baseline or the policy is not shown: {error:#}"),
        )),
    }
}

fn hand_over(terms: &Terms, listing: &Listing, report: &Report) -> Result<()> {
    let name = Leg::of(report).artifact_name();
    let folder = step::scratch()?.join(&name);
    fs_err::create_dir(&folder)?;
    let create = |name| fs_err::File::create(folder.join(name));
    output::buffered(create(artifact::REPORT)?, |out| {
        render::json::write(report, out)
    })?;
    output::buffered(create(artifact::MEASUREMENT)?, |out| {
        render::json::measurement(listing, out)
    })?;
    output::buffered(create(artifact::TERMS)?, |out| {
        render::json::write(terms, out)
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
pub fn publish(output: &Output, report: &Report) {
    if !step::is_running() {
        return;
    }
    // The runner reads both streams, and a format for programs must stay whole.
    let annotations = render::github::annotations(report);
    let _ = match output.format {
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
    if step::is_running() {
        let _ =
            std::io::stderr().write_all(render::github::error(&format!("{error:#}")).as_bytes());
    }
}
