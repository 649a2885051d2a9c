//! The kernels of one build, or of one baseline.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Diagnostic, Kernel, Verdict};

/// Everything that was measured. A baseline is a measurement without symbols.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Measurement {
    /// The compiler's family, a space and its version: `nvcc 13.0.88`, `xl 16.1.1.2`,
    /// `nvhpc 24.7`, `clang 19.1.7`. Several are sorted and joined by `, `.
    pub toolchain: Option<String>,
    /// The versions of the kernel libraries seen in symbols, such as `cub`.
    pub libraries: BTreeMap<String, u32>,
    pub kernels: Vec<Kernel>,
    /// The device functions that spill.
    pub functions: Vec<Kernel>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Measurement {
    /// Adds another part of the same build. Names must be assigned again afterwards.
    pub fn absorb(&mut self, other: Self) {
        fn append(rows: &mut Vec<Kernel>, more: Vec<Kernel>) {
            if rows.is_empty() {
                *rows = more
            } else {
                rows.extend(more)
            }
        }
        if let Some(toolchain) = &other.toolchain {
            self.add_toolchain(toolchain);
        }
        self.libraries.extend(other.libraries);
        append(&mut self.kernels, other.kernels);
        append(&mut self.functions, other.functions);
        for diagnostic in other.diagnostics {
            if !self.diagnostics.contains(&diagnostic) {
                self.diagnostics.push(diagnostic);
            }
        }
    }

    /// Records that this compiler took part.
    pub fn add_toolchain(&mut self, toolchain: &str) {
        let known = self.toolchain.iter().flat_map(|known| known.split(", "));
        let mut all: Vec<&str> = known.chain(toolchain.split(", ")).collect();
        all.sort_unstable();
        all.dedup();
        self.toolchain = Some(all.join(", "));
    }

    /// Whether every kernel has spill counts, so that a function which spills would be listed.
    pub fn sees_spills(&self) -> bool {
        self.kernels
            .iter()
            .all(|kernel| kernel.figures.spill_bytes().is_some())
    }

    /// Why this cannot be judged, if it cannot.
    pub fn failure(&self) -> Option<Verdict> {
        Verdict::from_diagnostics(&self.diagnostics)
    }
}

/// Whether `known` is this compiler, perhaps with more of its version: most cubins of CUDA 12
/// only say `nvcc 12.4`.
pub fn spells_out(known: &str, compiler: &str) -> bool {
    let rest = known.strip_prefix(compiler);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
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
