//! What a branch of the repository says about one project's gate. A pull request cannot change it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::Bot;
use crate::config::baseline;
use crate::config::policy::{POLICY_PATH, Policy, Variant};

pub struct Setup {
    /// The branch that it was read from: a pull request's base, or the default one.
    pub branch: String,
    /// The folder that holds `.regguard`: empty, or ending in a slash.
    pub home: String,
    /// Where the step runs, spelled in the same way.
    folder: String,
    /// Whether the branch has that `.regguard` yet.
    pub exists: bool,
    /// The policy that the gate names: a preset, or a path from the repository's root.
    pub policy: Option<String>,
    /// The jobs to wait for, and so the only baselines that the bot writes.
    pub variants: BTreeMap<String, Variant>,
}

impl Setup {
    /// The project that this step was given.
    pub fn own(bot: &Bot, branch: &str) -> Result<Self> {
        let folder = bot.options.working_directory;
        let policy = match bot.options.policy.filter(|name| !name.is_empty()) {
            Some(name) if Policy::preset(name).is_none() => {
                Some(steps(&format!("{folder}/{name}"))?.join("/"))
            }
            preset => preset.map(str::to_owned),
        };
        Self::around(bot, branch, folder, policy)
    }

    /// The project of the nearest `.regguard`, from `folder` up.
    pub fn around(bot: &Bot, branch: &str, folder: &str, policy: Option<String>) -> Result<Self> {
        let (mut home, candidates) = (None, upwards(folder)?);
        let folder = candidates[0].clone();
        for candidate in candidates {
            if bot
                .repository
                .has(&format!("{candidate}.regguard"), branch)?
            {
                home = Some(candidate);
                break;
            }
        }
        let (exists, home) = (home.is_some(), home.unwrap_or_default());
        Ok(Self {
            branch: branch.to_owned(),
            variants: read_policy(bot, branch, &home, policy.as_deref())?.variants,
            home,
            folder,
            exists,
            policy,
        })
    }

    /// Whether the gate's `.regguard` in `home` is another project's. If the branch has none for this step yet, that is
    /// so when `home` is neither above nor below the step's folder.
    pub fn is_apart_from(&self, home: &str) -> bool {
        match self.exists {
            true => home != self.home,
            false => !home.starts_with(&self.folder) && !self.folder.starts_with(home),
        }
    }

    pub fn baseline_path(&self, variant: &str) -> String {
        format!("{}{}", self.home, baseline::path_of(variant))
    }

    /// The project's name for readers. The one at the repository's root needs none.
    pub fn name(&self) -> Option<&str> {
        self.home.strip_suffix('/')
    }
}

fn read_policy(bot: &Bot, branch: &str, home: &str, choice: Option<&str>) -> Result<Policy> {
    if let Some(preset) = choice.and_then(Policy::preset) {
        return Ok(preset);
    }
    // The bot's workflow is the default branch's, and may name a file that an older branch lacks.
    let places = match choice {
        Some(path) => vec![
            (path.to_owned(), branch),
            (path.to_owned(), bot.default_branch),
        ],
        None => Vec::from_iter(
            upwards(home)?
                .iter()
                .map(|folder| (format!("{folder}{POLICY_PATH}"), branch)),
        ),
    };
    for (path, branch) in places {
        if let Some(text) = bot.repository.file(&path, branch)? {
            return Policy::parse(&text, &path).with_context(|| format!("the policy of {branch}"));
        }
    }
    match choice {
        Some(path) => anyhow::bail!("{path} is not on {branch}; correct the bot's `policy`"),
        None => Ok(Policy::default()),
    }
}

/// A folder and those above it, each empty or ending in a slash.
fn upwards(folder: &str) -> Result<Vec<String>> {
    let steps = steps(folder)?;
    let path = |depth| steps[..depth].iter().flat_map(|step| [step, "/"]).collect();
    Ok((0..=steps.len()).rev().map(path).collect())
}

/// The folders that a path from the repository's root leads through.
fn steps(path: &str) -> Result<Vec<&str>> {
    let mut steps = Vec::new();
    for step in path.split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." => ensure!(steps.pop().is_some(), "{path} leads out of the repository"),
            _ => steps.push(step),
        }
    }
    Ok(steps)
}
