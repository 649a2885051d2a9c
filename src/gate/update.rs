//! Measures a build, and records it as the baseline.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::baselines::follow;
use super::changed::Change;
use super::invocation::Invocation;
use super::moved;
use super::parent::Wanted;
use super::reuse::{self, Reuse};
use crate::compare::change::{Head, judge_change};
use crate::compare::coverage::{self, Purpose};
use crate::compare::judge_figures;
use crate::compare::rules::Run;
use crate::compare::update::{self, Choice, Selection};
use crate::config::baseline::{self, Refusal};
use crate::config::policy::Policy;
use crate::config::workspace::Workspace;
use crate::measure::{Request, sources};
use crate::model::{Function, Measurement, Report, Scope, Verdict, sort_and_merge};
use crate::source;
use crate::util::{diff, files};

/// The baseline as it is on disk.
#[derive(Default)]
struct Old {
    text: Option<String>,
    baseline: Measurement,
    conflicted: bool,
}

pub struct Updated {
    pub path: PathBuf,

    /// `None` where nothing changed.
    pub text: Option<String>,
    pub before: Measurement,
    /// With the diagnostics of the update.
    pub after: Measurement,
    scope: Scope,
}

impl Updated {
    /// After a dry run, what would have been written.
    pub fn patch(&self, label: &str) -> std::io::Result<String> {
        let Some(text) = &self.text else {
            return Ok(String::new());
        };
        // As it is on disk, with any byte order mark.
        let old = self
            .path
            .exists()
            .then(|| fs_err::read(&self.path))
            .transpose()?;
        let old = old.as_deref().map(String::from_utf8_lossy);
        Ok(diff::patch(label, old.as_deref(), text))
    }

    /// What was accepted, and what that costs.
    pub fn report(&self) -> Report {
        let advisory = Policy::preset("advisory").unwrap_or_default();
        let scope = Scope {
            partial: false,
            ..self.scope.clone()
        };
        judge_figures(Some(&self.before), &self.after, &advisory, &scope)
    }
}

/// The inner error reports the gap for which nothing was written.
pub fn run(
    asked: &Invocation,
    policy: &Policy,
    selection: Selection,
    base: Option<&str>,
    dry_run: bool,
) -> Result<Result<Updated, Report>> {
    let (workspace, request) = (asked.workspace, &asked.request);
    let selection = |partial| Selection {
        partial,
        ..selection
    };
    let mut early = Old::default();
    if request.asks_baseline() {
        // A baseline that cannot be updated should not cost a build.

        let partial = request.partial || request.shard.is_some();
        early = read_old(workspace, &asked.expected_baseline(), selection(partial))?;
    }
    let mut wanted = Wanted::find(base, asked, false, true)?.filter(|_| base.is_some());
    let request = &Request {
        baseline: Some(&early.baseline),
        ..*request
    };
    let mut measured = match asked.changed {
        true => {
            wanted.take_if(|_| early.text.is_none() || early.conflicted);
            let needs_all = selection(false).prune.then_some("--prune needs them all");
            Change {
                asked,
                request,
                policy,
                baseline: request.baseline,
                needs_all,
            }
            .measure(&mut wanted)?
        }
        false => reuse::measure(request, &workspace.root, policy, Reuse::Never)?,
    };
    source::note_definitions(
        &workspace.root,
        policy,
        &measured.compiles,
        &mut measured.measurement,
    );
    let scope = &measured.scope.clone();
    let selection = selection(scope.is_part());
    let path = asked.baseline_path(&scope.variant);
    let mut change = None;
    if let Some(mut wanted) = wanted.filter(|_| {
        measured.measurement.failure() != Some(Verdict::BuildFailed)
            && early.text.is_some()
            && !early.conflicted
    }) {
        let files = asked.gate_files(&path, scope.partial)?;
        match wanted.get(asked, &measured, (&files, policy), false)? {
            Ok((parent, _)) => {
                sources::note_absent(
                    &mut measured.measurement,
                    &parent.measurement,
                    &workspace.root,
                );
                change = Some((parent, files));
            }
            Err(gap) => measured.measurement.diagnostics.push(gap),
        }
    }
    let turn = files::lock_folder_above(&path, &workspace.root);
    let mut old = read_old(workspace, &path, selection)?;
    follow(workspace, &path, &mut old.baseline, &measured.measurement);
    sources::note_absent(&mut measured.measurement, &old.baseline, &workspace.root);
    if !selection.prune {
        moved::note(&mut measured, &old.baseline, workspace, &path);
    }
    if measured.measurement.units.is_empty() {
        // A log does not say what was rebuilt, so a kernel that is still there was not renamed.
        let defined =
            source::defined_but_absent(&workspace.root, &old.baseline, &measured.measurement);
        measured.measurement.unrebuilt_kernels.extend(defined);
    }
    let new = &measured.measurement;

    let run = Run::new(old.text.as_ref().map(|_| &old.baseline), new, scope);
    let purpose = if selection.is_full() {
        Purpose::Replace
    } else {
        Purpose::Merge
    };
    let covered = Report::unjudged(new, scope, coverage::diagnostics(&run, policy, purpose));
    if covered.verdict != Verdict::Pass {
        return Ok(Err(covered));
    }
    if let Some(glob) = selection.unmatched([&old.baseline, new]).first() {
        bail!(
            "--only `{glob}` matches no kernel, so nothing was written; `regguard show` lists the names"
        );
    }

    let judged = change.map(|(parent, files)| {
        judge_change(
            &parent,
            &Head {
                measurement: new,
                scope,
                baseline: Some(&old.baseline),
                policy,
                files: &files,
            },
        )
    });
    let mut choice = judged
        .transpose()?
        .and_then(|report| Choice::of(&report, selection.prune || !selection.only.is_empty()));
    match &mut choice {
        Some(choice) if !selection.only.is_empty() => choice.also = |_| true,
        Some(choice) if selection.prune => choice.also = |group| group.after.is_empty(),
        _ => {}
    }
    let selection = Selection {
        choice: choice.as_ref(),
        is_conflicted: old.conflicted,
        ..selection
    };
    let update = update::apply(&old.baseline, new, selection);
    let changed = old.conflicted
        || (baseline::print(&update.baseline) != baseline::print(&old.baseline)
            && (old.text.is_some() || !update.baseline.kernels.is_empty()));
    let text =
        changed.then(|| update::print_over(&old.baseline, &update.baseline, old.text.as_deref()));
    if let Some(text) = text.as_ref().filter(|_| !dry_run) {
        files::write_atomically(&path, text)?;
    }
    drop(turn);
    Ok(Ok(Updated {
        path,

        text,
        before: old.baseline,
        after: Measurement {
            diagnostics: [covered.diagnostics, update.warnings()].concat(),
            ..update.baseline
        },
        scope: measured.scope,
    }))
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
            Some(Refusal::Conflict { .. }) if selection.is_full() => (both_sides(&text), true),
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

/// Our side of a merge, and the kernels that only theirs has. They hold what this run may not see.
fn both_sides(text: &str) -> Measurement {
    let [mut ours, mut theirs] =
        diff::conflict_sides(text).map(|side| baseline::parse(&side, "").unwrap_or_default());
    for (own, other) in [
        (&mut ours.kernels, &mut theirs.kernels),
        (&mut ours.functions, &mut theirs.functions),
    ] {
        let key = |row: &Function| (row.name.clone(), row.arch.clone(), row.file().cloned());
        let known = HashSet::<_>::from_iter(own.iter().map(key));
        own.extend(other.extract_if(.., |row| !known.contains(&key(row))));
        sort_and_merge(own);
    }
    ours.list_units_of_rows();
    ours
}
