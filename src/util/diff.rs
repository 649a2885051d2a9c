//! Unified diffs.

/// A unified diff that `git apply` takes. `old` is `None` for a new file.
pub fn patch(path: &str, old: Option<&str>, new: &str) -> String {
    let from = old.map_or_else(|| "/dev/null".to_owned(), |_| format!("a/{path}"));
    let diff = similar::TextDiff::configure()
        .algorithm(similar::Algorithm::Patience)
        .diff_lines(old.unwrap_or_default(), new);
    diff.unified_diff()
        .header(&from, &format!("b/{path}"))
        .to_string()
}
