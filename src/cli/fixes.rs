//! The options about fixes.

use std::time::Duration;

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Options {
    /// Apply the verified source edits. The exit code is still that of the build as it was
    #[arg(long, requires = "build")]
    pub fix: bool,
    /// The time for compiling candidate fixes; 0 tries none [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub try_fixes: Option<Duration>,
}

impl Options {
    pub fn budget(&self) -> Duration {
        self.try_fixes.unwrap_or(Duration::from_secs(120))
    }
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok();
    (seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
        .ok_or("give a number of seconds, such as 300")
}
