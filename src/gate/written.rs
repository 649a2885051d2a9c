//! Which commits wrote a baseline's entries. An update may take only some, so they differ in age.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;

use crate::util::git::Git;
use crate::util::yaml;

pub struct Written<'a> {
    git: Git<'a>,
    /// By quoted name, the commit of each line. Empty for a file that git does not track.
    entries: HashMap<String, Vec<Option<String>>>,
}

impl<'a> Written<'a> {
    pub fn read(root: &'a Path, label: &str) -> Self {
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
        Self { git, entries }
    }

    /// The commit that added this entry, or an earlier one.
    pub fn first(&self, name: &str) -> Option<String> {
        match self.entries.get(&yaml::quoted(name)) {
            Some(lines) => lines[0].clone(),
            None => self.entries.is_empty().then(|| "HEAD".to_owned()),
        }
    }

    /// The latest commit that wrote a line of these entries.
    pub fn last<'n>(&self, names: impl Iterator<Item = &'n str>) -> Option<String> {
        let lines = names.filter_map(|name| self.entries.get(&yaml::quoted(name)));
        let commits = Vec::from_iter(lines.flatten().flatten().map(String::as_str).unique());
        let latest = [&["rev-list", "--topo-order", "-1"], &commits[..], &["--"]].concat();
        self.git.ask(&latest).ok()
    }
}
