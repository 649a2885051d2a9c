//! Which commits wrote a baseline's entries. An update may take only some, so they differ in age.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use itertools::Itertools;

use crate::github;
use crate::util::git::Git;
use crate::util::yaml;

pub struct Written {
    /// The file's commits, a line each.
    history: String,
    /// By quoted name, the commit of each line. Empty for a file that git does not track.
    entries: HashMap<String, Vec<Option<String>>>,
}

impl Written {
    /// Of the file at a commit, or else as it is now.
    pub fn read(root: &Path, at: Option<&str>, label: &str) -> Self {
        let git = Git::at(root);
        let (mut entries, mut name) = (HashMap::<_, Vec<_>>::new(), String::new());
        for (commit, line) in git.blame(at, label) {
            if let Some(next) = line.trim().strip_prefix("- name: ") {
                next.clone_into(&mut name);
            }
            if line.starts_with(' ') && !line.trim_start().starts_with('#') {
                entries.entry(name.clone()).or_default().push(commit);
            }
        }
        let history = git
            .ask(&[
                "log",
                "--follow",
                "--topo-order",
                "--format=%H",
                "-s",
                "-c",
                at.unwrap_or("HEAD"),
                "--",
                label,
            ])
            .unwrap_or_default();
        Self { history, entries }
    }

    /// The commit that added this entry, or an earlier one.
    pub fn first(&self, name: &str) -> Option<String> {
        match self.entries.get(&yaml::quoted(name)) {
            Some(lines) => lines[0].clone(),
            None => self.entries.is_empty().then(|| "HEAD".to_owned()),
        }
    }

    /// The commits whose sources may have given an entry's figures: the file's last, the entry's, and `HEAD` for an update that is not committed.
    pub fn likely(&self, name: &str) -> Vec<String> {
        let last = self.history.lines().next().map(str::to_owned);
        let own = self.all([name].into_iter()).into_iter().next();
        let lines = self.entries.get(&yaml::quoted(name));
        let is_committed = lines.is_some_and(|lines| !lines.contains(&Some("HEAD".to_owned())));
        let fetched = github::base::baseline_commits().into_iter().take(1);
        let all = (!is_committed)
            .then(|| "HEAD".to_owned())
            .into_iter()
            .chain(fetched)
            .chain(last)
            .chain(own);
        all.unique().collect()
    }

    /// The commits that wrote the lines of these entries, the latest first.
    pub fn all<'n>(&self, names: impl Iterator<Item = &'n str>) -> Vec<String> {
        let lines = names.filter_map(|name| self.entries.get(&yaml::quoted(name)));
        let own = HashSet::<_>::from_iter(lines.flatten().flatten());
        // git shortens the name of a first commit.
        let wrote = |commit: &&str| own.iter().any(|one| commit.starts_with(*one));
        let history = self.history.lines().filter(|_| !own.is_empty());
        history.filter(wrote).map(str::to_owned).collect()
    }
}
