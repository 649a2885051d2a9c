//! Reads baselines.

use std::cell::LazyCell;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::written::Written;
use crate::config::baseline;
use crate::config::workspace::Workspace;
use crate::fix::Variant;
use crate::gpu::names;
use crate::model::{Function, Measurement};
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

/// Follows the baseline's kernels from the commits that wrote it. One that has been edited since is of no commit.
pub fn follow(workspace: &Workspace, path: &Path, baseline: &mut Measurement, run: &Measurement) {
    let (git, label) = (Git::at(&workspace.root), workspace.label(path));
    let latest = LazyCell::new(|| {
        git.ask(&["diff", "--quiet", "HEAD", "--", &label]).ok()?;
        Some(
            git.last_change(&label)
                .map_or_else(github::base::baseline_commits, |commit| vec![commit]),
        )
    });
    let written = LazyCell::new(|| Written::read(&workspace.root, &label));
    let commits = |rows: &[&Function]| {
        let Some(latest) = latest.clone() else {
            return Vec::new();
        };
        let own = written.all(rows.iter().map(|row| &*row.name));
        // A later update may have taken other rows, and left a family's numbers as they were.
        if rows[0].name.contains('#') {
            [own, latest].concat()
        } else {
            [latest, own].concat()
        }
    };
    baseline.lineage = source::follow(&workspace.root, commits, baseline, run);
}
