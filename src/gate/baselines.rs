//! Reads baselines.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::written::Written;
use crate::config::baseline;
use crate::config::workspace::Workspace;
use crate::fix::Variant;
use crate::gpu::names;
use crate::model::{Function, Lineage, Measurement};
use crate::read::saved;
use crate::util::files;
use crate::util::git::Git;
use crate::{github, source};

pub fn read_baseline(workspace: &Workspace, path: &Path) -> Result<Option<Measurement>> {
    let text = files::read_text(path, baseline::MAX_BASELINE_BYTES)?;
    text.map(|text| parse_baseline(&text, &workspace.label(path)))
        .transpose()
}

/// The variants that have a baseline in `.regguard`, except the one whose baseline is `own`.
pub fn other_variants(workspace: &Workspace, own: &Path) -> Vec<Variant> {
    let variant = |name: String| {
        let path = workspace.baseline_path(&name);
        (workspace.label(&path) != workspace.label(own)).then(|| Variant {
            name,
            baseline: read_baseline(workspace, &path).ok().flatten(),
        })
    };
    Vec::from_iter(workspace.variants().into_iter().filter_map(variant))
}

/// Parses a baseline, or a saved JSON measurement that is used as one.
pub fn parse_baseline(text: &str, label: &str) -> Result<Measurement> {
    if !saved::looks_like(text) || !text.contains("\"diagnostics\"") {
        return baseline::parse(text, label);
    }
    let mut saved = saved::parse(text.as_bytes())
        .with_context(|| format!("cannot read {label}"))?
        .measurement;
    ensure!(
        saved.failure().is_none(),
        "{label} is a measurement with a gap, so nothing can be judged against it; `regguard show {label}` says which"
    );
    names::assign(&mut saved);
    Ok(saved)
}

/// Follows the baseline's kernels from the commits that wrote it. Rows that have been edited since are of no commit.
pub fn follow(workspace: &Workspace, path: &Path, baseline: &mut Measurement, run: &Measurement) {
    baseline.lineage = lineage(
        &workspace.root,
        "HEAD",
        &workspace.label(path),
        baseline,
        run,
    );
}

/// From `baseline`, as far as it equals the file `label` at a commit, to `run`.
pub fn lineage(
    root: &Path,
    at: &str,
    label: &str,
    baseline: &Measurement,
    run: &Measurement,
) -> Lineage {
    let git = Git::at(root);
    let committed = LazyCell::new(|| {
        let bytes = git.blob(at, label).ok()?;
        let stored = parse_baseline(
            &files::decode(&bytes[..], baseline::MAX_BASELINE_BYTES).ok()?,
            label,
        )
        .ok()?;
        let [then, now] = [&stored, baseline].map(|side| {
            let rows = side.kernels.iter().chain(&side.functions);
            rows.into_group_map_by(|row| names::unnumbered(&row.name).0)
        });
        let unedited = now
            .into_iter()
            .filter(|(family, rows)| then.get(family) == Some(rows));
        // A shallow clone has only those that the Action fetched.
        let fetched = || {
            let all = github::base::baseline_commits().into_iter();
            all.skip_while(|commit| git.blob(commit, label).ok().as_ref() != Some(&bytes))
                .collect()
        };
        Some((
            HashSet::<_>::from_iter(unedited.map(|(family, _)| family)),
            git.last_change(at, label)
                .map_or_else(fetched, |commit| vec![commit]),
            Written::read(root, Some(at), label),
        ))
    });
    let commits = |rows: &[&Function]| {
        let family = names::unnumbered(&rows[0].name).0;
        let Some((_, latest, written)) = committed
            .as_ref()
            .filter(|(unedited, ..)| unedited.contains(&family))
        else {
            return Vec::new();
        };
        let own = written.all(rows.iter().map(|row| &*row.name));
        // A later update may have taken other rows, and left a family's numbers as they were.
        match rows[0].name.contains('#') {
            true => [&own[..], latest].concat(),
            false => [&latest[..], &own].concat(),
        }
    };
    source::follow(root, commits, baseline, run)
}
