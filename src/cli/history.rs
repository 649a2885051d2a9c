//! `regguard history`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::options::{self, BaselineOptions};
use super::output::Output;
use crate::config::policy::Pattern;
use crate::config::workspace::Workspace;
use crate::gate::history;
use crate::model::DEFAULT_VARIANT;
use crate::report::history::Timeline;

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
    let files = BaselineOptions {
        baseline: Some(path.clone()),
        policy: None,
    };
    args.output.spare(&workspace, &files, &[])?;
    let (label, history) = (workspace.label(&path), history::read(&workspace, &path)?);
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
