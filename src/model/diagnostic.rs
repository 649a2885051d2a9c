//! Remarks about a run as a whole, and the table of their kinds.

use serde::{Deserialize, Serialize};

use super::Level::{self, Error, Notice, Warning};
use crate::util::table;

table! {
    /// docs/diagnostics.md explains each, and a test keeps it so.
    pub enum Code: CodeInfo {
        // The run
        BuildFailed => row("build-failed", Error),
        NoKernels => row("no-kernels", Error).or(Warning),
        UnmeasuredCompile => row("unmeasured-compile", Warning),
        OtherCompiler => row("other-compiler", Warning),
        UnlinkedRdc => row("unlinked-rdc", Warning).or(Notice),
        MixedShards => row("mixed-shards", Error),
        MissingShard => row("missing-shard", Error),
        UnknownArch => row("unknown-arch", Warning).derived(),
        MangledName => row("mangled-name", Notice).derived(),
        // Logs
        CompilerError => row("compiler-error", Error),
        TangledOutput => row("tangled-output", Error),
        CutLog => row("cut-log", Error).or(Warning),
        FilteredLog => row("filtered-log", Warning),
        UnreadableLine => row("unreadable-line", Error).or(Warning),
        LineTooLong => row("line-too-long", Error),
        NameTooLong => row("name-too-long", Error),
        AmbiguousLink => row("ambiguous-link", Error),
        LinkedNamesakes => row("linked-namesakes", Notice),
        NotLinked => row("not-linked", Notice),
        PerformanceNote => row("performance-note", Warning),
        UnrecordedSpills => row("unrecorded-spills", Warning),
        // Binaries
        UnreadableBinary => row("unreadable-binary", Error).or(Warning),
        BinaryDisagrees => row("binary-disagrees", Error).or(Warning),
        HostOnly => row("no-gpu-code", Warning),
        UnloggedKernels => row("unlogged-kernels", Warning),
        PrebuiltKernels => row("prebuilt-kernels", Notice),
        StaleObject => row("stale-object", Notice),
        CacheNotWritten => row("cache-not-written", Notice),
        // The policy and `update`
        UnusedPolicyEntry => row("unused-policy-entry", Warning),
        OneShard => row("one-shard", Warning),
        SpillsKept => row("spills-kept", Warning),
        SpillsNowUnknown => row("spills-now-unknown", Warning),
        // GitHub
        BaseUnreadable => row("base-unreadable", Notice),
        NeverReported => row("never-reported", Error),
        UnreadableArtifact => row("unreadable-artifact", Error),
        ShardsDiffer => row("shards-differ", Error),
        UnlistedVariant => row("unlisted-variant", Warning),
        // `blame`
        PairingRefused => row("pairing-refused", Notice),
        ToolkitSkipped => row("toolkit-skipped", Warning),
        UnpairedKernels => row("unpaired-kernels", Notice),
    }
}

struct CodeInfo {
    id: &'static str,
    /// `Error` means that the measurement is incomplete.
    level: Level,
    /// The level of a case that is in doubt, or that costs no figure.
    milder: Level,
    /// It follows from the rows, so each run works it out again and none reads it back.
    is_derived: bool,
}

const fn row(id: &'static str, level: Level) -> CodeInfo {
    CodeInfo {
        id,
        level,
        milder: level,
        is_derived: false,
    }
}

impl CodeInfo {
    const fn or(self, milder: Level) -> Self {
        Self { milder, ..self }
    }

    const fn derived(self) -> Self {
        Self {
            is_derived: true,
            ..self
        }
    }
}

impl Code {
    pub fn id(self) -> &'static str {
        self.row().id
    }

    pub fn find(id: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.id() == id)
    }

    /// `message` is plain text: the cause, then what to do.
    pub fn says(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            code: self.id().to_owned(),
            level: self.row().level,
            message: message.into(),
        }
    }

    /// The same at the code's milder level.
    pub fn says_mildly(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            level: self.row().milder,
            ..self.says(message)
        }
    }
}

/// Something about the run and not about one kernel.
///
/// One at level `error` means that the measurement cannot be trusted: exit 4, or exit 3 for
/// [`Code::BuildFailed`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    /// Text, since a file from a later release may hold a code that is not in the table.
    code: String,
    pub level: Level,
    pub message: String,
}

impl Diagnostic {
    pub fn id(&self) -> &str {
        &self.code
    }

    pub fn is(&self, code: Code) -> bool {
        self.code == code.id()
    }

    pub fn is_derived(&self) -> bool {
        Code::find(&self.code).is_some_and(|code| code.row().is_derived)
    }

    /// Puts what it is about, such as a file or a shard, before the message.
    pub fn about(mut self, subject: impl std::fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_each_code_with_its_levels_and_no_other() {
        let manual = include_str!("../../docs/diagnostics.md");
        let rows = manual.lines().filter(|line| line.starts_with("| `"));
        let listed = rows
            .map(|line| Vec::from_iter(line.split('|').skip(1).take(2).map(str::trim)).join(" "));
        let expected = Code::ALL.iter().map(|code| match code.row() {
            CodeInfo {
                id, level, milder, ..
            } if level == milder => format!("`{id}` {level}"),
            CodeInfo {
                id, level, milder, ..
            } => format!("`{id}` {level} or {milder}"),
        });
        assert_eq!(Vec::from_iter(listed), Vec::from_iter(expected));
    }
}
