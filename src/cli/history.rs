//! `regguard history`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::check::{parse_baseline, read_baseline};
use super::options::{self, Standard};
use super::output::Output;
use crate::compare::history::{History, Revision};
use crate::config::policy::Pattern;
use crate::config::workspace::Workspace;
use crate::model::DEFAULT_VARIANT;
use crate::report::history::Timeline;
use crate::util::console;
use crate::util::git::Git;

const EXAMPLES: &str = "\
Examples:
  regguard history 'attention<*'
  regguard history flux --variant cuda12 --format json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A name that the kernel has or had, or a glob on it
    #[arg(value_parser = Pattern::new)]
    glob: Pattern,
    /// Use .regguard/baselines/NAME.yml
    #[arg(long, value_name = "NAME", value_parser = options::variant, default_value = DEFAULT_VARIANT)]
    variant: String,
    /// Use this baseline file
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<u8> {
    args.output.ensure_text_or_json("history")?;
    let workspace = Workspace::find()?;
    let path = args
        .baseline
        .clone()
        .unwrap_or_else(|| workspace.baseline_path(&args.variant));
    let standard = Standard {
        baseline: Some(path.clone()),
        policy: None,
    };
    args.output.spare(&workspace, &standard, &[])?;
    let (label, git) = (workspace.label(&path), Git::at(&workspace.root));
    let commits = commits(&git, &label).with_context(|| {
        format!(
            "cannot list the commits of {label}; run this in a repository in which it is committed"
        )
    })?;
    ensure!(
        !commits.is_empty(),
        "no commit has {label}; commit it, or choose another baseline with --variant"
    );
    if git.ask(&["rev-parse", "--is-shallow-repository"])? == "true" {
        console::note("this clone lacks older commits; `git fetch --unshallow` gets them");
    }
    let mut history = History::default();
    for (revision, blob) in commits.into_iter().rev() {
        let text = git.run(&["cat-file", "blob", &blob], "");
        match text.and_then(|text| parse_baseline(text.trim_start_matches('\u{feff}'), &blob)) {
            Ok(baseline) => history.push(revision, baseline),
            Err(_) => console::note(format_args!(
                "commit {blob:.10} is left out, since its baseline cannot be read"
            )),
        }
    }
    match read_baseline(&workspace, &path) {
        Ok(baseline) => history.push(Revision::default(), baseline.unwrap_or_default()),
        Err(error) => console::note(format_args!("the working tree is left out: {error:#}")),
    }
    let matching = history
        .lineages
        .iter()
        .filter(|lineage| lineage.rows().any(|row| args.glob.matches_row(row)));
    let matching = Vec::from_iter(matching);
    ensure!(
        !matching.is_empty(),
        "`{}` matches no kernel that {label} has had; `regguard show` lists the names",
        args.glob.text()
    );
    let timeline = Timeline::new(&label, &history.revisions, &matching);
    args.output
        .write(|format, out| timeline.write(format, out))?;
    Ok(0)
}

/// The commits of this branch that changed the file, newest first, each with its `COMMIT:PATH`. A merged branch counts
/// as its merge, so that each version follows from the one before.
fn commits(git: &Git, path: &str) -> Result<Vec<(Revision, String)>> {
    let options = "log --no-show-signature --first-parent --diff-merges=first-parent --follow --diff-filter=d --name-status -z --format=%x00%x00%H%x00%cI%x00%s --";
    let pathspec = format!(":(literal){path}");
    let log = git.run(&Vec::from_iter(options.split(' ').chain([&*pathspec])), "")?;
    let mut fields = log.split('\0');
    let mut commits = Vec::new();
    while let Some(commit) = fields.find(|field| !field.trim().is_empty()) {
        let mut next = || {
            fields
                .next()
                .unwrap_or_default()
                .trim_start_matches('\n')
                .to_owned()
        };
        let (date, subject, status, first) = (next(), next(), next(), next());
        let file = if status.starts_with(['R', 'C']) {
            next()
        } else {
            first
        };
        let revision = Revision {
            commit: Some(commit.to_owned()),
            date: Some(date),
            subject: Some(subject),
            ..Revision::default()
        };
        commits.push((revision, format!("{commit}:{file}")));
        // Stop at a copy: its source is another variant's baseline.
        if status.starts_with('C') {
            break;
        }
    }
    Ok(commits)
}
