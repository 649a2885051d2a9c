//! Which run last wrote an output, so that two that share a tree do not read each other's.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::util::digest::digest;
use crate::util::files;

pub(super) fn path_of(ledger: &Path, output: &Path, extension: &str) -> PathBuf {
    ledger.join(format!(
        "{}.{extension}",
        digest(&files::real(output).to_string_lossy())
    ))
}

/// A launcher calls this before its compile and after it.
pub(super) fn claim(ledger: &Path, outputs: &[PathBuf], run_dir: &Path) {
    for output in outputs {
        // Without it, another run only sees a file that it did not compile.
        let _ = files::write_own(
            &path_of(ledger, output, "claim"),
            run_dir.as_os_str().as_encoded_bytes(),
            0o600,
        );
    }
}

/// Whether a run other than the one in `run_dir` is writing this file, or has written it since then.
pub(super) fn is_foreign(ledger: &Path, output: &Path, run_dir: &Path, since: SystemTime) -> bool {
    let claim = path_of(ledger, output, "claim");
    let owner = std::fs::read_to_string(&claim).map(PathBuf::from);
    let is_recent = || {
        claim
            .metadata()
            .is_ok_and(|facts| files::is_written(&facts, since))
    };
    owner.is_ok_and(|owner| owner != run_dir && (owner.is_dir() || is_recent()))
}
