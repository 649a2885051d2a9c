//! A commit's files in a scratch folder. The user's repository is only read.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::github::base::parents_of_head;
use crate::util::files;
use crate::util::git::Git;
use crate::util::words::some_of;

/// The last commit that the user's tree shares with a revision.
pub fn merge_base(root: &Path, revision: &str) -> Result<String> {
    let git = Git::at(root);
    let commit = resolve(&git, revision)?;
    if parents_of_head(&git).contains(&commit) {
        return Ok(commit);
    }
    // During a merge, the tree holds both sides.
    let found = (git.ask(&["merge-base", &commit, "HEAD", "MERGE_HEAD"]))
        .or_else(|_| git.ask(&["merge-base", &commit, "HEAD"]));
    match found {
        Ok(found) => Ok(found),
        Err(_) if git.ask(&["rev-parse", "--is-shallow-repository"])? == "true" => bail!(
            "--base {revision}: this clone is shallow, and lacks the merge base. Fetch more history, as with \
             `git fetch --deepen 100`, or give actions/checkout `fetch-depth: 0`"
        ),
        Err(_) => bail!(
            "--base {revision} shares no history with HEAD, so there is no merge base; name the branch that this one started from"
        ),
    }
}

/// The commit that a revision names.
fn resolve(git: &Git, revision: &str) -> Result<String> {
    git.ask(&["rev-parse", "--git-dir"])
        .context("--base needs a git repository")?;
    let wanted = format!("{revision}^{{commit}}");
    match git.ask(&[
        "rev-parse",
        "--verify",
        "--quiet",
        "--end-of-options",
        &wanted,
    ]) {
        Ok(commit) => Ok(commit),
        Err(_) if git.ask(&["rev-parse", "--is-shallow-repository"])? == "true" => bail!(
            "--base {revision}: this clone is shallow, and lacks that commit. Fetch it, as with \
             `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"
        ),
        Err(_) => bail!(
            "--base {revision} names no commit here; check its spelling, or fetch it (a remote branch is `origin/NAME`)"
        ),
    }
}

/// Makes `tree` a repository at this commit, with the submodules that `root` has checked out.
/// It borrows their objects, so nothing is fetched or copied.
pub fn make(root: &Path, commit: &str, tree: &Path) -> Result<()> {
    let own = Git::at(root).without_repository_variables();
    let path_of =
        |name: &str| anyhow::Ok(root.join(own.ask(&["rev-parse", "--git-path", name])?));
    fs_err::create_dir_all(tree)?;
    // In a git hook, `GIT_DIR` and the like point at the user's repository.
    let git = Git::at(tree).without_repository_variables();
    git.ask(&[
        "init",
        "--quiet",
        "--template=",
        &format!(
            "--object-format={}",
            own.ask(&["rev-parse", "--show-object-format"])?
        ),
    ])?;
    fs_err::write(
        tree.join(".git/objects/info/alternates"),
        path_of("objects")?.as_os_str().as_encoded_bytes(),
    )?;
    if let Ok(shallow) = std::fs::read(path_of("shallow")?) {
        fs_err::write(tree.join(".git/shallow"), shallow)?;
    }
    git.ask(&[
        "-c",
        "core.hooksPath=.git/none",
        "checkout",
        "--quiet",
        "--detach",
        commit,
    ])?;
    // git leaves out the files whose objects it lacks, and still succeeds.
    let lost = git.ask(&["ls-files", "--deleted"])?;
    ensure!(
        lost.is_empty(),
        "this clone is partial, and lacks that commit's {}. Fetch them, as with `git archive {commit} > /dev/null`",
        some_of(Vec::from_iter(lost.lines()).iter(), 3)
    );
    // Copy the tags, since a build may take its version from `git describe`.
    let tags = own.run(
        &[
            "for-each-ref",
            "--format=create %(refname) %(objectname)",
            "refs/tags",
        ],
        "",
    )?;
    git.run(
        &["-c", "core.hooksPath=.git/none", "update-ref", "--stdin"],
        &tags,
    )?;

    let present = Vec::from_iter(
        submodules(&own)?
            .into_iter()
            .map(|(_, path)| root.join(path))
            .filter(|folder| folder.join(".git").exists()),
    );
    for (commit, path) in submodules(&git)? {
        // The submodule may have another path in the user's tree. Then look for one that has its commit.
        let has_commit = |folder: &&PathBuf| {
            Git::at(folder)
                .without_repository_variables()
                .ask(&["cat-file", "-e", &commit])
                .is_ok()
        };
        let in_place = present.iter().find(|folder| **folder == root.join(&path));
        if let Some(folder) = in_place.or_else(|| present.iter().find(has_commit)) {
            make(folder, &commit, &tree.join(&path)).with_context(|| {
                format!("the submodule {path} lacks the commit {commit}; run `git -C {path} fetch`")
            })?;
        }
    }
    Ok(())
}

/// The same for HEAD, with what is not committed yet.
pub fn copy(root: &Path, tree: &Path) -> Result<()> {
    let git = Git::at(root);
    make(root, &git.ask(&["rev-parse", "HEAD"])?, tree)?;
    let changes = git.changes("HEAD").unwrap_or_default();
    let is_inside = |path: &Path| {
        path.parent()
            .is_some_and(|folder| files::real(folder) == folder)
    };
    for path in changes
        .iter()
        .flat_map(|one| &one.old)
        .map(|name| tree.join(name))
        .filter(|path| is_inside(path))
    {
        if std::fs::remove_file(&path).is_ok() {
            // Git keeps no empty folder.
            let _ = path.ancestors().skip(1).try_for_each(std::fs::remove_dir);
        }
    }
    for name in changes.iter().flat_map(|one| &one.new) {
        let (from, to) = (root.join(name), tree.join(name));
        ensure!(
            is_inside(&to) && !to.is_symlink(),
            "{name} is behind a link"
        );
        fs_err::create_dir_all(to.with_file_name(""))?;
        match from.read_link() {
            #[cfg(unix)]
            Ok(target) => fs_err::os::unix::fs::symlink(target, to)?,
            // A submodule's own edits are left out.
            _ if from.is_dir() => {}
            _ => drop(fs_err::copy(from, to)?),
        }
    }
    Ok(())
}

/// The commit and the path of each.
fn submodules(git: &Git) -> Result<Vec<(String, String)>> {
    let entries = git.run(&["ls-files", "--stage", "-z"], "")?;
    let found = entries
        .split('\0')
        .filter_map(|entry| entry.strip_prefix("160000 ")?.split_once(" 0\t"));
    Ok(found
        .map(|(commit, path)| (commit.to_owned(), path.to_owned()))
        .collect())
}

/// The files and folders that only the user's tree has, as git lists them.
pub fn untracked(root: &Path) -> Vec<String> {
    let listed = Git::at(root).run(
        &[
            "ls-files",
            "--others",
            "--directory",
            "--no-empty-directory",
            "-z",
        ],
        "",
    );
    let listed = listed.unwrap_or_default();
    listed
        .split('\0')
        .filter(|path| !path.is_empty() && !path.starts_with(".regguard"))
        .map(str::to_owned)
        .collect()
}
