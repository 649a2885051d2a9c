//! Where a project's policy and baselines are.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::baseline;
use super::policy::{MAX_POLICY_BYTES, POLICY_PATH, PRESETS, Policy};
use crate::model::DEFAULT_VARIANT;
use crate::util::{files, words};

pub struct Workspace {
    /// The repository's root, which the paths in a report start from.
    pub root: PathBuf,
    /// The folder that holds `.regguard`, or will.
    pub home: PathBuf,
}

impl Workspace {
    /// The one around the working directory.
    pub fn find() -> Result<Self> {
        let here = std::env::current_dir().context("cannot read the working directory")?;
        // A checkout made without git, as in a slim container, has no `.git`.
        let checkout = std::env::var_os("GITHUB_WORKSPACE")
            .and_then(|path| Path::new(&path).canonicalize().ok());
        let is_root =
            |folder: &&Path| folder.join(".git").exists() || Some(*folder) == checkout.as_deref();
        let root = here.ancestors().find(is_root);
        let mut inside = here
            .ancestors()
            .take_while(|folder| root.is_none_or(|root| folder.starts_with(root)));
        let home = inside
            .find(|folder| {
                folder.join(".regguard").is_dir() || folder.join(".regguard").is_symlink()
            })
            .or(root)
            .unwrap_or(&here);
        tracing::debug!(?root, ?home, "found the workspace");
        Ok(Self {
            root: root.unwrap_or(home).to_owned(),
            home: home.to_owned(),
        })
    }

    /// A path as reports spell it: from the root where it is below the root, with forward slashes.
    pub fn label(&self, path: &Path) -> String {
        let absolute = path
            .canonicalize()
            .or_else(|_| std::path::absolute(path))
            .unwrap_or_default();
        let root = self.root.canonicalize().unwrap_or_default();
        let relative = absolute.strip_prefix(root).unwrap_or(path);
        relative
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/")
    }

    pub fn baseline_path(&self, variant: &str) -> PathBuf {
        self.home.join(baseline::path_of(variant))
    }

    /// Those that have a baseline, sorted.
    pub fn variants(&self) -> Vec<String> {
        let default = self.baseline_path(DEFAULT_VARIANT);
        let entries = default.parent().and_then(|folder| folder.read_dir().ok());
        let variant = |entry: std::io::Result<DirEntry>| {
            let path =
                Some(entry.ok()?.path()).filter(|path| path.extension() == default.extension())?;
            Some(path.file_stem()?.to_str()?.to_owned())
        };
        Vec::from_iter(entries.into_iter().flatten().filter_map(variant).sorted())
    }

    /// The file that `--policy` names, or the default one; `None` for a preset. It may not exist.
    pub fn policy_path(&self, choice: Option<&str>) -> Option<PathBuf> {
        match choice {
            None => Some(self.nearest_policy()),
            Some(choice) => Policy::preset(choice).is_none().then(|| choice.into()),
        }
    }

    /// A nested `.regguard` with no policy uses the nearest one above it.
    fn nearest_policy(&self) -> PathBuf {
        let inside = self
            .home
            .ancestors()
            .take_while(|folder| folder.starts_with(&self.root));
        let is_meant = |path: &PathBuf| {
            let exists = |path: &Path| path.symlink_metadata().is_ok();
            exists(path) || exists(&path.with_extension("yaml")) || dangling_link(path).is_some()
        };
        let nearest = inside.map(|folder| folder.join(POLICY_PATH)).find(is_meant);
        nearest.unwrap_or_else(|| self.home.join(POLICY_PATH))
    }

    /// `choice` is the value of `--policy`.
    pub fn policy(&self, choice: Option<&str>) -> Result<Policy> {
        let Some(path) = self.policy_path(choice) else {
            return choice.and_then(Policy::preset).context("no such preset");
        };
        if let Some(link) = dangling_link(&path) {
            bail!(
                "the policy cannot be read: {} is a link to {}, which does not exist; check out what it points to, or remove the link",
                link.strip_prefix(&self.root).unwrap_or(link).display(),
                link.read_link()?.display()
            );
        }
        match (files::read_text(&path, MAX_POLICY_BYTES)?, choice) {
            (Some(text), _) => Policy::parse(&text, &self.label(&path)),
            (None, Some(choice)) => {
                let suggestion = words::suggestion(choice, &PRESETS.map(|(name, _)| name));
                bail!("--policy {choice} is neither a file nor a preset; {suggestion}")
            }
            (None, None) if path.with_extension("yaml").exists() => {
                bail!(
                    "{} is not read; rename it to policy.yml",
                    self.label(&path.with_extension("yaml"))
                )
            }
            (None, None) => Ok(Policy::absent(self.label(&path))),
        }
    }
}

/// The file or a folder above it, if that is a link to nothing.
fn dangling_link(path: &Path) -> Option<&Path> {
    path.ancestors()
        .find(|part| part.is_symlink() && !part.exists())
}
