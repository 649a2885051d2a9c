//! A copy of the user's sources, as they are now, without what a build made of them.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, ensure};

use crate::measure;
use crate::util::git::Git;

/// A folder with one of these builds from the tree that it was configured for.
const CONFIGURED: [&str; 2] = ["CMakeCache.txt", "meson-info"];

/// Leaves out what git ignores, build folders, and the binaries and files newer than `started` that git
/// does not track. A link that leads out of the copy would let the build write there: a file is copied in its
/// place, and a folder left out.
pub fn make(root: &Path, tree: &Path, started: SystemTime) -> Result<()> {
    let is_configured = |folder: &Path| CONFIGURED.iter().any(|name| folder.join(name).exists());
    ensure!(
        !is_configured(root),
        "the sources' own folder is configured for building, so a copy would build there; use a build folder"
    );
    let listed = Git::at(root).files(&["--recurse-submodules"]);
    let tracked = BTreeSet::from_iter(listed.iter().map(|path| root.join(path)));
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).parents(false).require_git(false);
    walk.filter_entry(move |entry| entry.file_name() != ".git" && !is_configured(entry.path()));
    let is_source = |path: &Path| {
        let is_old = path
            .symlink_metadata()
            .and_then(|facts| facts.modified())
            .is_ok_and(|time| time < started);
        is_old && !tracked.contains(path) && !(path.is_file() && measure::is_binary_input(path))
    };
    let others = walk
        .build()
        .flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| is_source(path));
    for path in tracked.iter().cloned().chain(others) {
        let copy = tree.join(path.strip_prefix(root)?);
        fs_err::create_dir_all(copy.parent().unwrap_or(tree))?;
        match path.read_link() {
            #[cfg(unix)]
            Ok(target)
                if target.is_relative()
                    && path.canonicalize().is_ok_and(|real| real.starts_with(root)) =>
            {
                fs_err::os::unix::fs::symlink(target, copy)?
            }
            _ if path.is_file() => drop(fs_err::copy(path, copy)?),
            _ => {}
        }
    }
    Ok(())
}
