//! Unified diffs, and conflict markers.

use similar::{Algorithm, TextDiff};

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
