//! `regguard update`

use anyhow::Result;

use super::options::Source;
use super::output::Output;
use crate::compare::update::{Changes, Selection};
use crate::config::policy::Pattern;
use crate::gate::{Invocation, update};
use crate::report::{self, Format};
use crate::util::console;

const EXAMPLES: &str = "\
Examples:
  regguard update -- make -B
  regguard update --only 'attention<*' build.log     accept these kernels and no others
  regguard update --base main -- make -B             accept what this branch did
  regguard update --improved-only -- make -B         lock in gains
  regguard update --prune -- make -B                 also remove kernels that left the build
  regguard update --dry-run -- make -B               print the patch";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Accept only what changed since the merge base with REV, which is built too
    #[arg(long, value_name = "REV", conflicts_with = "improved_only")]
    base: Option<String>,
    /// Compile only the GPU units that the change since --base touches; the command need only name the compiles
    #[arg(long, requires = "base")]
    changed: bool,
    /// Accept only the kernels whose name matches; repeatable
    #[arg(long, value_name = "GLOB", value_parser = Pattern::new)]
    only: Vec<Pattern>,
    /// Accept only the kernels in which no figure rose
    #[arg(long)]
    improved_only: bool,
    /// Also remove what `check` calls missing-kernel; only after building everything
    #[arg(long, conflicts_with_all = ["partial", "shard", "improved_only"])]
    prune: bool,
    /// Print the patch and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<u8> {
    let (workspace, policy) = args.output.open(&args.source.files, &args.source.inputs)?;
    let selection = Selection {
        only: &args.only,
        improved_only: args.improved_only,

        is_shard: args.source.coverage.shard.is_some(),
        prune: args.prune,
        ..Selection::default()
    };
    let asked = Invocation {
        changed: args.changed,
        ..args.source.invocation(&workspace)
    };
    let updated = match update::run(
        &asked,
        &policy,
        selection,
        args.base.as_deref(),
        args.dry_run,
    )? {
        Ok(updated) => updated,
        Err(gaps) => {
            args.output.report(&gaps)?;
            console::note("the baseline was not changed");
            return Ok(gaps.verdict.exit_code());
        }
    };
    let (label, changed) = (workspace.label(&updated.path), updated.text.is_some());
    for found in &updated.after.diagnostics {
        console::note(format_args!(
            "{}[{}]: {}",
            found.level,
            found.id(),
            found.message
        ));
    }
    args.output.write(|format, out| match format {
        Format::Text if args.dry_run => out.write_all(updated.patch(&label)?.as_bytes()),
        Format::Text if changed => report::changes::write(
            &Changes::between(&updated.before, &updated.after),
            &label,
            out,
        ),
        Format::Text => writeln!(out, "{label} is unchanged"),
        _ => format.report(&updated.report(), out),
    })?;
    if args.dry_run {
        let outcome = if changed {
            "was not written"
        } else {
            "is unchanged"
        };
        console::note(format_args!("dry run: {label} {outcome}"));
    }
    Ok(0)
}
