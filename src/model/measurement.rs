//! The kernels of one build, or of one baseline.

use std::collections::BTreeMap;

use super::{Diagnostic, Function, Toolchain, Verdict};

/// Everything that was measured. A baseline is a measurement without symbols.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Measurement {
    pub toolchain: Toolchain,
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
        self.toolchain.extend(other.toolchain.compilers().cloned());
        self.libraries.extend(other.libraries);
        append(&mut self.kernels, other.kernels);
        append(&mut self.functions, other.functions);
        for diagnostic in other.diagnostics {
            if !self.diagnostics.contains(&diagnostic) {
                self.diagnostics.push(diagnostic);
            }
        }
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
