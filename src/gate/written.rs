//! Which commits wrote a baseline's entries. An update may take only some, so they differ in age.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;

use crate::util::git::Git;
use crate::util::yaml;

pub struct Written {
    /// The file's commits, a line each.
    history: String,
    /// By quoted name, the commit of each line. Empty for a file that git does not track.
    entries: HashMap<String, Vec<Option<String>>>,
}

impl Written {
    pub fn read(root: &Path, label: &str) -> Self {
        let git = Git::at(root);
        let (mut entries, mut name) = (HashMap::<_, Vec<_>>::new(), String::new());
        for (commit, line) in git.blame(label) {
            if let Some(next) = line.trim().strip_prefix("- name: ") {
                next.clone_into(&mut name);
            }
            if line.starts_with(' ') && !line.trim_start().starts_with('#') {
                entries.entry(name.clone()).or_default().push(commit);
            }
        }
        let history = git
            .ask(&["rev-list", "--topo-order", "HEAD", "--", label])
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

    /// The commits that wrote the lines of these entries, the latest first.
    pub fn all<'n>(&self, names: impl Iterator<Item = &'n str>) -> Vec<String> {
        let lines = names.filter_map(|name| self.entries.get(&yaml::quoted(name)));
        let commits = lines.flatten().flatten().unique().cloned();
        let age = |own: &String| {
            self.history
                .lines()
                .position(|commit| commit.starts_with(own))
                .unwrap_or(usize::MAX)
        };
        commits.sorted_by_cached_key(age).collect()
    }
}
