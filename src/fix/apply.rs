//! `check --fix`: writes the verified source edits. No two of them are on one line.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::model::{Fix, FixKind, FixStatus, Report, SourceEdit};
use crate::util::console;

pub fn apply_fixes(root: &Path, report: &Report) -> Result<()> {
    let verified = || {
        let fixes = report.findings.iter().flat_map(|finding| &finding.fixes);
        fixes.filter(|fix| fix.status == FixStatus::Verified && fix.is_offered())
    };
    let mut files: BTreeMap<&str, Vec<(&Fix, &SourceEdit)>> = BTreeMap::new();
    for (fix, edit) in verified().filter_map(|fix| Some((fix, fix.edit.as_ref()?))) {
        let edits = files.entry(&edit.path).or_default();
        if edits.iter().all(|(_, known)| *known != edit) {
            edits.push((fix, edit));
        }
    }
    if files.is_empty() {
        console::note(match verified().next() {
            None => "--fix changed nothing: no fix was verified, or none helps",
            Some(_) => "--fix changed nothing: the verified fixes are flags, to add to the build",
        });
    }
    files
        .into_iter()
        .try_for_each(|(path, edits)| edit_file(&root.join(path), edits))
}

fn edit_file(path: &Path, mut edits: Vec<(&Fix, &SourceEdit)>) -> Result<()> {
    // From the end, since an edit may join lines.
    edits.sort_by_key(|(_, edit)| std::cmp::Reverse(edit.line));
    let mut text = fs_err::read(path)?;
    let mut notes = Vec::new();
    for (fix, edit) in edits {
        let place = match fix.kind {
            kind if kind.is_at_cause() => fix.text.clone(),
            FixKind::Removal => format!("the removal of a limit at {}:{}", edit.path, edit.line),
            _ => format!("{} at {}:{}", fix.text, edit.path, edit.line),
        };
        notes.push(match edit.apply(&text) {
            Some(edited) => {
                text = edited;
                format!("applied {place}; build and check again")
            }
            None => format!("left out {place}: that line has changed since the trial"),
        });
    }
    crate::util::files::write_atomically(path, &text)?;
    notes.into_iter().rev().for_each(console::note);
    Ok(())
}
