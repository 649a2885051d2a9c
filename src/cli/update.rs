//! `regguard update`

use std::path::Path;

use anyhow::{Result, bail};

use super::options::{Coverage, Source, Standard};
use super::output::Output;
use crate::compare::coverage::{self, Purpose};
use crate::compare::judge_figures;
use crate::compare::rules::Run;
use crate::compare::update::{self, Changes, Selection};
use crate::config::baseline::{self, Refusal};
use crate::config::policy::{Pattern, Policy};
use crate::config::workspace::Workspace;
use crate::measure::{Request, measure, sources};
use crate::model::{DEFAULT_VARIANT, Measurement, Report, Scope, Verdict};
use crate::report::{self, Format};
use crate::util::{console, diff, files};

const EXAMPLES: &str = "\
Examples:
  regguard update -- make -B
  regguard update --only 'attention<*' build.log     accept these kernels and no others
  regguard update --improved-only -- make -B         lock in gains
  regguard update --prune -- make -B                 also remove kernels that left the build
  regguard update --dry-run -- make -B               print the patch";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    coverage: Coverage,
    #[command(flatten)]
    standard: Standard,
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

/// The baseline as it is on disk.
#[derive(Default)]
struct Old {
    text: Option<String>,
    baseline: Measurement,
    conflicted: bool,
}

pub fn run(args: &Args) -> Result<u8> {
    let workspace = Workspace::find()?;
    let policy = workspace.policy(args.standard.policy.as_deref())?;
    args.output
        .spare(&workspace, &args.standard, &args.source.inputs)?;
    let selection = |partial| Selection {
        only: &args.only,
        improved_only: args.improved_only,
        partial,
        is_shard: args.coverage.shard.is_some(),
        prune: args.prune,
    };
    let mut early = Old::default();
    if !args.source.build.is_empty() {
        // A baseline that cannot be updated should not cost a build.
        let variant = args.coverage.variant.as_deref().unwrap_or(DEFAULT_VARIANT);
        let partial = args.coverage.partial || args.coverage.shard.is_some();
        early = read_old(
            &workspace,
            &args.standard.baseline_path(&workspace, variant),
            selection(partial),
        )?;
    }
    let mut measured = measure(&Request {
        baseline: Some(&early.baseline),
        ..args.source.request(&args.coverage, &workspace)
    })?;
    let scope = &measured.scope;
    let selection = selection(scope.is_part());
    let path = args.standard.baseline_path(&workspace, &scope.variant);
    let label = workspace.label(&path);
    let turn = files::lock_folder_above(&path, &workspace.root);
    let old = read_old(&workspace, &path, selection)?;
    sources::note_absent(&mut measured.measurement, &old.baseline, &workspace.root);
    let new = &measured.measurement;

    let run = Run::new(old.text.as_ref().map(|_| &old.baseline), new, scope);
    let purpose = if selection.is_full() {
        Purpose::Replace
    } else {
        Purpose::Merge
    };
    let covered = Report::unjudged(new, scope, coverage::diagnostics(&run, &policy, purpose));
    if covered.verdict != Verdict::Pass {
        args.output.report(&covered)?;
        console::note("the baseline was not changed");
        return Ok(covered.verdict.exit_code());
    }
    if let Some(glob) = selection.unmatched([&old.baseline, new]).first() {
        bail!(
            "--only `{glob}` matches no kernel, so nothing was written; `regguard show` lists the names"
        );
    }

    let selection = Selection {
        prune: selection.prune || old.conflicted,
        ..selection
    };
    let update = update::apply(&old.baseline, new, selection);
    let changed = old.conflicted
        || (baseline::print(&update.baseline) != baseline::print(&old.baseline)
            && (old.text.is_some() || !update.baseline.kernels.is_empty()));
    let text = match changed {
        true => update::print_over(&old.baseline, &update.baseline, old.text.as_deref()),
        false => String::new(),
    };
    let diagnostics = [covered.diagnostics, update.warnings()].concat();
    let updated = Measurement {
        diagnostics,
        ..update.baseline
    };
    if changed && !args.dry_run {
        files::write_atomically(&path, &text)?;
    }
    drop(turn);
    for found in &updated.diagnostics {
        console::note(format_args!(
            "{}[{}]: {}",
            found.level,
            found.id(),
            found.message
        ));
    }
    args.output.write(|format, out| match format {
        Format::Text if args.dry_run && changed => {
            // As it is on disk, with any byte order mark.
            let old = old.text.as_ref().map(|_| fs_err::read(&path)).transpose()?;
            let old = old.as_deref().map(String::from_utf8_lossy);
            out.write_all(diff::patch(&label, old.as_deref(), &text).as_bytes())
        }
        Format::Text if args.dry_run => Ok(()),
        Format::Text if changed => {
            report::changes::write(&Changes::between(&old.baseline, &updated), &label, out)
        }
        Format::Text => writeln!(out, "{label} is unchanged"),
        // The other formats say what was accepted, and what that costs.
        _ => {
            let advisory = Policy::preset("advisory").unwrap_or_default();
            let scope = Scope {
                partial: false,
                ..scope.clone()
            };
            format.report(
                &judge_figures(Some(&old.baseline), &updated, &advisory, &scope),
                out,
            )
        }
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

fn read_old(workspace: &Workspace, path: &Path, selection: Selection) -> Result<Old> {
    let label = workspace.label(path);
    let Some(text) = files::read_text(path, baseline::MAX_BASELINE_BYTES)? else {
        return Ok(Old::default());
    };
    let (baseline, conflicted) = match baseline::parse(&text, &label) {
        Ok(baseline) => (baseline, false),
        Err(_) if text.trim().is_empty() => (Measurement::default(), true),
        Err(error) => match error.downcast_ref() {
            // Our side of the merge still has what this run may not see, such as launch bounds.
            Some(Refusal::Conflict { .. }) if selection.is_full() => (
                baseline::parse(&diff::conflict_sides(&text)[0], &label).unwrap_or_default(),
                true,
            ),
            Some(_) => return Err(error),
            None => bail!("{error:#}\nCorrect the file, or delete it to start a new baseline"),
        },
    };
    Ok(Old {
        text: Some(text),
        baseline,
        conflicted,
    })
}
