//! What any output must know of GitHub's runner, which acts on commands in a step's output.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Whether this process is a step of a workflow.
pub fn is_running() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Breaks up, with a space, what a runner would take for a command: `::` that starts a line, and
/// `##[` anywhere. The runner's comparison skips invisible characters, so this does too.
pub fn defuse(text: &str) -> Cow<'_, str> {
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        let invisible = r"(?:\x1b\[[0-9;]*m|[\p{Cf}\p{Cc}--\r\n])";
        Regex::new(&format!(
            r"(?mR)(^(?:{invisible}|\s)*:){invisible}*(:)|(#{invisible}*#){invisible}*(\[)"
        ))
        .unwrap()
    });
    COMMAND.replace_all(text, "$1$3 $2$4")
}
