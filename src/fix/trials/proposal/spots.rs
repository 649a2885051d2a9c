//! The loops and callees to try for a finding: those of its cause, or after an upgrade, its kernel's own.

use std::ops::RangeInclusive;

use crate::fix::edit::Spot;
use crate::gpu::file_type::FileType;
use crate::model::{Cause, CauseKind, Finding, Text};
use crate::replay::Unit;
use crate::source::{Site, spots};
use crate::util::files;

/// Each costs a compile or two.
const MOST_OF_A_KIND: usize = 2;

pub fn of(finding: &Finding, site: Option<&Site>, unit: &Unit) -> Vec<Spot> {
    let lines = |cause: &Cause| match cause.kind {
        CauseKind::Toolchain => site.map(|site| {
            (
                site.path.clone(),
                site.definition.lines.start..=site.definition.lines.end - 1,
            )
        }),
        _ => cause
            .lines
            .as_ref()
            .map(|lines| (Text::from(&*lines.path), lines.line..=lines.end_line)),
    };
    let found = finding
        .cause
        .as_ref()
        .and_then(lines)
        .filter(|(path, _)| FileType::of(&**path).is_some_and(FileType::is_cpp));
    found
        .and_then(|(path, lines)| around(&path, &lines, unit))
        .unwrap_or_default()
}

fn around(path: &Text, lines: &RangeInclusive<u32>, unit: &Unit) -> Option<Vec<Spot>> {
    let text = std::fs::read(unit.root.join(&**path)).ok()?;
    let loops = spots::loops(&text, lines)
        .into_iter()
        .filter_map(|start| Spot::of_loop(path, &text, start));
    let names = spots::callees(&text, lines);
    let in_file = |file| {
        let (path, text) = (
            Text::from(files::from_root(unit.root, &files::real(file))?),
            std::fs::read(file).ok()?,
        );
        Some(Vec::from_iter(
            spots::inlined(&text, &names)
                .into_iter()
                .map(|bytes| Spot::of_callee(&path, &text, bytes)),
        ))
    };
    let mut callees = Vec::from_iter(unit.files.iter().filter_map(|file| in_file(file)).flatten());
    callees.sort_by_key(|spot| (spot.path != *path, spot.line.abs_diff(*lines.start())));
    Some(
        loops
            .take(MOST_OF_A_KIND)
            .chain(callees.into_iter().take(MOST_OF_A_KIND))
            .collect(),
    )
}
