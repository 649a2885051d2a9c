//! The kernels of one build, or of one baseline.

use std::collections::BTreeMap;

use super::{Diagnostic, Function, Verdict};

/// Everything that was measured. A baseline is a measurement without symbols.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Measurement {
    /// The compiler's family, a space and its version: `nvcc 13.0.88`, `xl 16.1.1.2`,
    /// `nvhpc 24.7`, `clang 19.1.7`. Several are sorted and joined by `, `.
    pub toolchain: Option<String>,
    /// The versions of the kernel libraries seen in symbols, such as `cub`.
    pub libraries: BTreeMap<String, u32>,
    pub kernels: Vec<Function>,
    /// The device functions that spill.
    pub functions: Vec<Function>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Measurement {
    /// Adds another part of the same build. Names must be assigned again afterwards.
    pub fn absorb(&mut self, other: Self) {
        fn append(rows: &mut Vec<Function>, more: Vec<Function>) {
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
