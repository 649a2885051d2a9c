//! The files through which a step talks to the runner.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{page_url, variable};
use crate::model::Report;
use crate::report::markdown::{self, Page};

/// The runner drops a larger summary whole.
const LARGEST_SUMMARY: usize = 1 << 20;

fn append(name: &str, text: &str) -> Result<()> {
    if let Ok(path) = variable(name) {
        fs_err::OpenOptions::new()
            .append(true)
            .create(true)
            .open(path)?
            .write_all(text.as_bytes())?;
    }
    Ok(())
}

pub fn set_output(name: &str, value: &str) -> Result<()> {
    ensure!(
        !value.contains(['\n', '\r']),
        "the output `{name}` would span lines"
    );
    append("GITHUB_OUTPUT", &format!("{name}={value}\n"))
}

/// Adds the report to what the step has written already.
pub fn summarise(report: &Report) -> Result<()> {
    let Ok(path) = variable("GITHUB_STEP_SUMMARY") else {
        return Ok(());
    };
    let used = std::fs::metadata(path).map_or(0, |file| file.len() as usize);
    let room = LARGEST_SUMMARY.saturating_sub(used + 1);
    let files_url = variable("GITHUB_SHA")
        .and_then(|sha| page_url(&format!("blob/{sha}")))
        .ok();
    let text = markdown::report(
        report,
        Page {
            files_url: files_url.as_deref(),
            room,
        },
    );
    ensure!(text.len() <= room, "this step's summary is full");
    append("GITHUB_STEP_SUMMARY", &format!("\n{text}"))
}

pub fn temporary() -> PathBuf {
    variable("RUNNER_TEMP").map_or_else(|_| std::env::temp_dir(), PathBuf::from)
}

/// A new folder that lasts as long as the job, and that later steps see at the same path.
pub fn scratch() -> Result<PathBuf> {
    Ok(tempfile::Builder::new()
        .prefix("regguard-")
        .tempdir_in(temporary())?
        .keep())
}
