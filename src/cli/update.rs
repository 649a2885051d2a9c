//! `regguard update`

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::options::{Coverage, Source, Standard};
use super::output::Output;
use crate::compare::judge;
use crate::compare::update::{self, Changes, Selection, Update};
use crate::config::baseline::{self, Refusal};
use crate::config::policy::{Pattern, Policy};
use crate::config::workspace::Workspace;
use crate::measure::measure;
use crate::model::{Code, DEFAULT_VARIANT, Diagnostic, Measurement, Report, Scope, Text};
use crate::report::{self, Format};
use crate::util::words::some_of;
use crate::util::{console, diff, files};

const EXAMPLES: &str = "\
Examples:
  regguard update -- make -B
  regguard update --only 'attention<*' build.log     accept these kernels and no others
  regguard update --improved-only -- make -B         lock in gains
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
    /// Take only the rows in which no figure rose
    #[arg(long)]
    improved_only: bool,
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
    let partial = args.coverage.partial || args.coverage.shard.is_some();
    let selection = Selection {
        only: &args.only,
        improved_only: args.improved_only,
        partial,
    };
    if !args.source.build.is_empty() {
        // A baseline that cannot be updated should not cost a build.
        let variant = args.coverage.variant.as_deref().unwrap_or(DEFAULT_VARIANT);
        read_old(
            &workspace,
            &args.standard.baseline_path(&workspace, variant),
            selection,
        )?;
    }
    let measured = measure(&args.source.request(&args.coverage))?;
    let (new, scope) = (&measured.measurement, &measured.scope);
    if let Some(verdict) = new.failure() {
        args.output.report(&Report::unjudged(new, scope))?;
        console::note("the baseline was not changed");
        return Ok(verdict.exit_code());
    }
    let path = args.standard.baseline_path(&workspace, &scope.variant);
    let (label, old) = (
        workspace.label(&path),
        read_old(&workspace, &path, selection)?,
    );
    refuse_unmatched(&args.only, [&old.baseline, new])?;

    let update = update::apply(&old.baseline, new, selection);
    let mut warnings = spill_warnings(&update);
    warnings.extend(scope.shard.map(|_| {
    let message = "one shard cannot tell its kernels from namesakes and overloads in the others, and replaces those; \
                   to be sure, update from every shard's measurement at once";
    Code::OneShard.says(message)
}));
    let mut updated = update.baseline;
    updated.diagnostics = [new.diagnostics.clone(), warnings].concat();
    let text = baseline::print(&updated);
    let changed = old.conflicted
        || (text != baseline::print(&old.baseline)
            && (old.text.is_some() || !updated.kernels.is_empty()));
    if changed && !args.dry_run {
        files::write_atomically(&path, &text)?;
    }
    updated
        .diagnostics
        .iter()
        .for_each(|d| console::note(format_args!("{}[{}]: {}", d.level, d.id(), d.message)));
    args.output.write(|format, out| match format {
        Format::Text if args.dry_run && changed => {
            out.write_all(diff::patch(&label, old.text.as_deref(), &text).as_bytes())
        }
        Format::Text if args.dry_run => Ok(()),
        Format::Text if changed => {
            report::changes::write(&Changes::between(&old.baseline, &updated), &label, out)
        }
        Format::Text => writeln!(out, "{label} is unchanged"),
        // The other formats say what was accepted, and what that costs.
        _ => {
            let advisory = Policy::preset("advisory").unwrap_or_default();
            format.report(
                &judge(
                    Some(&old.baseline),
                    &updated,
                    &advisory,
                    &Scope {
                        partial: false,
                        ..scope.clone()
                    },
                ),
                out,
            )
        }
    })?;
    if args.dry_run {
        console::note(format_args!(
            "dry run: {label} {}",
            if changed {
                "was not written"
            } else {
                "is unchanged"
            }
        ));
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
                baseline::parse(&our_side(&text), &label).unwrap_or_default(),
                true,
            ),
            Some(_) => return Err(error),
            None => bail!("{error:#}\nMend the file, or delete it to start a new baseline"),
        },
    };
    Ok(Old {
        text: Some(text),
        baseline,
        conflicted,
    })
}

fn our_side(text: &str) -> String {
    let mut theirs = false;
    let ours = text.split_inclusive('\n').filter(|line| {
        let ends = line.starts_with(">>>>>>>");
        theirs = !ends && (theirs || line.starts_with("=======") || line.starts_with("|||||||"));
        !(theirs || ends || line.starts_with("<<<<<<<"))
    });
    ours.collect()
}

fn refuse_unmatched(globs: &[Pattern], sides: [&Measurement; 2]) -> Result<()> {
    for glob in globs {
        let mut rows = sides
            .iter()
            .flat_map(|side| side.kernels.iter().chain(&side.functions));
        ensure!(
            rows.any(|row| glob.matches_kernel(&row.name, row.symbol.as_deref())),
            "--only `{}` matches no kernel, so nothing was written; `regguard show` lists the names",
            glob.text()
        );
    }
    Ok(())
}

fn spill_warnings(update: &Update) -> Vec<Diagnostic> {
    let warning = |code: Code, names: &[Text], outcome: &str| {
        let message = format!(
            "this run cannot see spill counts, so {outcome}: {}. To measure them, update from a build or its log",
            some_of(names.iter(), 5)
        );
        (!names.is_empty()).then(|| code.says(message))
    };
    let kept = warning(
        Code::SpillsKept,
        &update.spills_kept,
        "the baseline keeps its old ones for device functions, and for kernels that look unchanged",
    );
    let lost = warning(
        Code::SpillsNowUnknown,
        &update.spills_lost,
        "they are now unknown for kernels that changed",
    );
    kept.into_iter().chain(lost).collect()
}
