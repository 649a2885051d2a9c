//! The compilers that made a measurement.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Text;

/// Written `nvcc 13.0.88`, `xl 16.1.1.2`, `nvhpc 24.7` or `clang 19.1.7`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Compiler {
    pub family: Text,
    /// Empty where only the family is known.
    pub version: Text,
}

impl Compiler {
    pub fn new(family: &str, version: &str) -> Self {
        Self {
            family: family.into(),
            version: version.into(),
        }
    }

    /// The version as numbers, which compare as releases do.
    pub fn release(&self) -> Vec<u32> {
        self.version
            .split('.')
            .map_while(|part| part.parse().ok())
            .collect()
    }

    /// Whether this is `other`, perhaps with more of its version: most cubins of CUDA 12 only
    /// say `nvcc 12.4`.
    pub fn spells_out(&self, other: &Self) -> bool {
        let rest = self.version.strip_prefix(&*other.version);
        self.family == other.family
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(format!("{} {}", self.family, self.version).trim_end())
    }
}

/// Written sorted and joined by `, `. It is empty where no compiler is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Option<String>", into = "Option<String>")]
pub struct Toolchain(BTreeSet<Compiler>);

impl Toolchain {
    pub fn is_known(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn compilers(&self) -> impl ExactSizeIterator<Item = &Compiler> + Clone {
        self.0.iter()
    }

    /// The first compiler, if all are of one family.
    pub fn of_one_family(&self) -> Option<&Compiler> {
        self.0
            .first()
            .filter(|first| self.compilers().all(|other| other.family == first.family))
    }

    /// Whether one of these may be that compiler.
    pub fn has(&self, compiler: &Compiler) -> bool {
        self.compilers()
            .any(|own| own.spells_out(compiler) || compiler.spells_out(own))
    }

    /// The fullest spelling of that compiler, among these and its own.
    pub fn spell_out(&self, compiler: &Compiler) -> Compiler {
        let fuller = self
            .compilers()
            .find(|own| *own != compiler && own.spells_out(compiler));
        fuller.unwrap_or(compiler).clone()
    }
}

impl Extend<Compiler> for Toolchain {
    fn extend<I: IntoIterator<Item = Compiler>>(&mut self, compilers: I) {
        self.0.extend(compilers);
    }
}

impl FromIterator<Compiler> for Toolchain {
    fn from_iter<I: IntoIterator<Item = Compiler>>(compilers: I) -> Self {
        Self(compilers.into_iter().collect())
    }
}

impl From<&str> for Toolchain {
    fn from(text: &str) -> Self {
        let compiler = |text: &str| {
            let (family, version) = text.split_once(' ').unwrap_or((text, ""));
            Compiler::new(family, version)
        };
        text.split(", ")
            .filter(|text| !text.is_empty())
            .map(compiler)
            .collect()
    }
}

impl From<Option<String>> for Toolchain {
    fn from(text: Option<String>) -> Self {
        text.as_deref().unwrap_or_default().into()
    }
}

impl From<Toolchain> for Option<String> {
    fn from(toolchain: Toolchain) -> Self {
        toolchain.is_known().then(|| toolchain.to_string())
    }
}

impl fmt::Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Vec::from_iter(self.compilers().map(Compiler::to_string)).join(", "))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolchainChange {
    pub before: Toolchain,
    pub after: Toolchain,
}

impl ToolchainChange {
    pub fn between(before: &Toolchain, after: &Toolchain) -> Option<Self> {
        // Part of a build may use only some of the compilers.
        let is_same = after.compilers().all(|compiler| before.has(compiler));
        (before.is_known() && !is_same).then(|| Self {
            before: before.clone(),
            after: after.clone(),
        })
    }
}
