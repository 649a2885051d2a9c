//! The table of rules.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Level;
use crate::util::table;

/// Hands the table to a macro: [`Rule`] is made from it here, and the list of checks in
/// `compare/rules`. The worst rule is first.
macro_rules! with_rules {
    ($make:ident) => {
        $make! {
            // Variant, file in compare/rules, name, default level, strict level, summary
            NoBaseline, no_baseline, "no-baseline", Error, Error, "There is no baseline yet";
            Launch, launch, "launch", Error, Error, "The kernel's block size does not launch";
            OptIn, opt_in, "opt-in", Error, Error, "The opt-in to more shared memory may not be enough";
            Spills, spills, "spills", Error, Error, "Register spills grew";
            LocalArray, local_array, "local-array", Error, Error, "Values moved to local memory";
            Occupancy, occupancy, "occupancy", Error, Error, "Fewer warps fit on an SM";
            Budget, budget, "budget", Error, Error, "A figure is above the policy's limit";
            UnmeasuredSpills, unmeasured_spills, "unmeasured-spills", Error, Error, "The baseline has spills that this run cannot see";
            MissingKernel, missing_kernel, "missing-kernel", Error, Error, "A kernel of the baseline was not measured";
            Slower, slower, "slower", Warning, Error, "The kernel is slower";
            RemovedKernel, removed_kernel, "removed-kernel", Warning, Error, "A kernel of the baseline was removed";
            LibraryChange, library_change, "library-change", Warning, Error, "A library's kernel got worse with the library's version";
            LaunchLimit, launch_limit, "launch-limit", Warning, Error, "The largest block that launches is smaller";
            CompilerNote, compiler_note, "compiler-note", Warning, Error, "ptxas reports a potential performance loss";
            StaleLimit, stale_limit, "stale-limit", Warning, Warning, "A register limit costs occupancy";
            Stack, stack, "stack", Warning, Error, "The stack grew";
            SharedMemory, shared_memory, "shared-memory", Warning, Error, "Shared memory grew";
            Registers, registers, "registers", Notice, Error, "The register count rose";
            NewKernel, new_kernel, "new-kernel", Warning, Error, "The kernel is not in the baseline";
            Toolchain, toolchain, "toolchain", Notice, Notice, "The toolchain changed";
            Improved, improved, "improved", Notice, Notice, "The kernel improved";
            Renamed, renamed, "renamed", Notice, Notice, "The kernel was renamed";
        }
    };
}
pub(crate) use with_rules;

struct RuleInfo {
    id: &'static str,
    default: Level,
    strict: Level,
    summary: &'static str,
}

macro_rules! define {
    ($($variant:ident, $file:ident, $id:literal, $default:ident, $strict:ident, $summary:literal;)*) => {
        table! {
            /// The rules, worst first.
            #[derive(Serialize, Deserialize, JsonSchema)]
            #[serde(rename_all = "kebab-case")]
            pub enum Rule: RuleInfo {
                $($variant => RuleInfo { id: $id, default: Level::$default, strict: Level::$strict, summary: $summary },)*
            }
        }
    };
}
with_rules!(define);

impl Rule {
    pub fn id(self) -> &'static str {
        self.row().id
    }

    pub fn summary(self) -> &'static str {
        self.row().summary
    }

    /// Whether it keeps its level for the kernels of a library whose version changed.
    pub fn outlasts_library_change(self) -> bool {
        matches!(self, Self::Launch | Self::Budget | Self::LibraryChange)
    }

    /// Whether it holds whatever the figures were before.
    pub fn is_absolute(self) -> bool {
        matches!(self, Self::Launch | Self::Budget)
    }

    pub fn default_level(self) -> Level {
        self.row().default
    }

    pub fn strict_level(self) -> Level {
        self.row().strict
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}
