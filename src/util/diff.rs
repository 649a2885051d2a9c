//! Unified diffs, and merges.

use anyhow::Result;
use similar::{Algorithm, TextDiff};

use super::git::Git;

/// The changed lines, with no file names.
pub fn hunks(old: &str, new: &str) -> String {
    let diff = TextDiff::configure()
        .algorithm(Algorithm::Patience)
        .diff_lines(old, new);
    diff.unified_diff().to_string()
}

/// A patch for `git apply` or `patch -p1`. `old` is `None` for a new file.
pub fn patch(path: &str, old: Option<&str>, new: &str) -> String {
    // A tab ends a name that holds spaces.
    let end = if path.contains(' ') { "\t" } else { "" };
    let from = old.map_or_else(|| "/dev/null".to_owned(), |_| format!("a/{path}{end}"));
    format!(
        "--- {from}\n+++ b/{path}{end}\n{}",
        hunks(old.unwrap_or_default(), new)
    )
}

/// What git makes of two edits to one text; `None` for a conflict.
pub fn merge(ancestor: &str, ours: &str, theirs: &str) -> Result<Option<String>> {
    let scratch = tempfile::tempdir()?;
    for (name, text) in [("ancestor", ancestor), ("ours", ours), ("theirs", theirs)] {
        fs_err::write(scratch.path().join(name), text)?;
    }
    // `--ours` and `--theirs` never fail on a conflict, and their results differ only if there is one.
    let git = Git::at(scratch.path()).without_repository_variables();
    let favouring = |side| {
        git.run(
            &["merge-file", "--stdout", side, "ours", "ancestor", "theirs"],
            "",
        )
    };
    let merged = favouring("--ours")?;
    Ok((merged == favouring("--theirs")?).then_some(merged))
}

/// Our side and their side of a text with git's conflict markers.
pub fn conflict_sides(text: &str) -> [String; 2] {
    let mut sides = [String::new(), String::new()];
    let mut is_in = [true, true];
    for line in text.split_inclusive('\n') {
        match line.get(..7) {
            Some("<<<<<<<") => is_in = [true, false],
            Some("|||||||") => is_in = [false, false],
            Some("=======") => is_in = [false, true],
            Some(">>>>>>>") => is_in = [true, true],
            _ => (sides.iter_mut().zip(is_in))
                .filter(|(_, is_in)| *is_in)
                .for_each(|(side, _)| side.push_str(line)),
        }
    }
    sides
}
