//! The number of a CUDA release.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

/// `13.4.3`, or a series such as `13.4`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(Vec<u32>);

impl Version {
    pub fn of(numbers: &[u32]) -> Self {
        Self(numbers.to_vec())
    }

    /// 13.4 for 13.4.3.
    pub fn series(&self) -> Self {
        Self(self.0.iter().copied().take(2).collect())
    }

    pub fn major(&self) -> u32 {
        self.0[0]
    }

    /// Whether `other` is this release, or one of this series.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
        let mut numbers = numbers
            .filter(|numbers| numbers.len() <= 4)
            .with_context(|| {
                format!("`{text}` is not a CUDA version; write one like 12.9 or 13.4.3")
            })?;
        // The wheel of 13.4.1 is numbered 13.4.1.0.
        if numbers.get(3) == Some(&0) {
            numbers.pop();
        }
        Ok(Self(numbers))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Vec::from_iter(self.0.iter().map(u32::to_string)).join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn a_series_covers_its_releases_only() {
        assert!(version("13.1").covers(&version("13.1.2")));
        assert!(version("13.4.1").covers(&version("13.4.1.0")));
        assert!(!version("13.1").covers(&version("13.10.0")));
        assert!(version("13.9.1") < version("13.10.0"));
    }

    #[test]
    fn only_numbers_are_versions() {
        for text in ["", "13.", "latest", "13.0; x", "../13", "13.0.*"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
