//! GitHub's runner.

/// Whether this process is a step of a workflow.
pub fn is_running() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}
