//! Which build, or part of one, a measurement is of.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub const DEFAULT_VARIANT: &str = "default";

/// What a measurement is meant to cover.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub variant: String,
    pub shard: Option<Shard>,
    /// Only part was rebuilt. A shard alone does not set it.
    pub partial: bool,
}

impl Scope {
    /// Whether absent kernels are to be expected.
    pub fn is_part(&self) -> bool {
        self.partial || self.shard.is_some()
    }
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            variant: DEFAULT_VARIANT.to_owned(),
            shard: None,
            partial: false,
        }
    }
}

/// A variant names a file and an artifact, so it is kept to what both allow.
pub fn check_variant_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '+');
    ensure!(
        name.len() <= 100
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(allowed),
        "{name:?} cannot name a variant: use up to 100 letters, digits and - _ . +, and start with a letter or digit"
    );
    Ok(())
}

/// Part `index` of `count`, counted from 1 and written `K/N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Shard {
    /// GitHub's limit on the jobs of one matrix.
    pub const MAX_COUNT: u32 = 256;
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split_once('/')
            .and_then(|(index, count)| {
                Some(Self {
                    index: index.parse().ok()?,
                    count: count.parse().ok()?,
                })
            })
            .filter(|shard| {
                (1..=shard.count).contains(&shard.index) && shard.count <= Self::MAX_COUNT
            })
            .ok_or_else(|| {
                format!(
                    "a shard is K/N with 1 <= K <= N <= {}, such as 1/2",
                    Self::MAX_COUNT
                )
            })
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
