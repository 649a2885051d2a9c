//! Remarks about a run as a whole, and the table of their kinds.

use serde::{Deserialize, Serialize};

use super::Level::{self, Error, Notice, Warning};
use crate::util::table;

table! {
    /// docs/diagnostics.md explains each, and a test keeps it so.
    pub enum Code: CodeInfo {
        // The run
        BuildFailed => row("build-failed", Error).fixed(),
        NoKernels => row("no-kernels", Error).or(Warning),
        UnmeasuredCompile => row("unmeasured-compile", Error).or(Warning),
        OtherCompiler => row("other-compiler", Error).or(Warning),
        UnlinkedRdc => row("unlinked-rdc", Error).or(Notice),
        UnseenCallers => row("unseen-callers", Error).or(Notice),
        EmptyInput => row("empty-input", Error).or(Notice),
        DebugBuild => row("debug-build", Warning).derived(),
        MixedShards => row("mixed-shards", Error),
        MissingShard => row("missing-shard", Error),
        UnknownArch => row("unknown-arch", Warning).derived(),
        MangledName => row("mangled-name", Notice).derived(),
        // The run beside its baseline
        DebugMismatch => row("debug-mismatch", Error).derived(),
        ArchMismatch => row("arch-mismatch", Error).derived(),
        BaseUnmeasured => row("base-unmeasured", Error).fixed(),
        NothingInherited => row("nothing-inherited", Notice).fixed(),
        UncomparedKernels => row("uncompared-kernels", Error).derived(),
        NoParent => row("no-parent", Notice).fixed(),
        UnnamedCompiles => row("unnamed-compiles", Error).fixed(),
        WholeBuild => row("whole-build", Notice).fixed(),
        ManyTouched => row("many-touched", Notice).fixed(),
        Untimed => row("untimed", Warning).fixed(),
        UnknownFigure => row("unknown-figure", Error).derived(),
        // Logs
        CompilerError => row("compiler-error", Error).or(Warning),
        TangledOutput => row("tangled-output", Error),
        CutLog => row("cut-log", Error).or(Warning),
        FilteredLog => row("filtered-log", Error).or(Warning),
        UnreadableLine => row("unreadable-line", Error).or(Warning),
        LineTooLong => row("line-too-long", Error),
        NameTooLong => row("name-too-long", Error),
        AmbiguousLink => row("ambiguous-link", Error),
        LinkedNamesakes => row("linked-namesakes", Notice),
        NotLinked => row("not-linked", Error).or(Notice),
        PerformanceNote => row("performance-note", Warning),
        UnrecordedSpills => row("unrecorded-spills", Error).or(Warning),
        // Binaries
        UnreadableBinary => row("unreadable-binary", Error).or(Warning),
        BinaryDisagrees => row("binary-disagrees", Error).or(Warning),
        HostOnly => row("no-gpu-code", Error).or(Warning),
        Foreign => row("foreign-code", Error),
        PtxOnly => row("ptx-only", Warning),
        UnassembledPtx => row("unassembled-ptx", Error),
        UnloggedKernels => row("unlogged-kernels", Warning),
        PrebuiltKernels => row("prebuilt-kernels", Notice),
        StaleObject => row("stale-object", Notice),
        MaybeStale => row("maybe-stale", Error).or(Notice),
        NotRebuilt => row("not-rebuilt", Error).or(Warning),
        AmbiguousCache => row("ambiguous-cache", Error).or(Notice),
        CacheNotWritten => row("cache-not-written", Notice),
        // The policy and `update`
        UnusedPolicyEntry => row("unused-policy-entry", Warning),
        KernelsKept => row("kernels-kept", Warning).fixed(),
        RowsKept => row("rows-kept", Warning).fixed(),
        SpillsKept => row("spills-kept", Warning).fixed(),
        SpillsNowUnknown => row("spills-now-unknown", Warning).fixed(),
        // GitHub
        BaseUnreadable => row("base-unreadable", Notice).fixed(),
        NeverReported => row("never-reported", Error).fixed(),
        UnreadableArtifact => row("unreadable-artifact", Error).fixed(),
        ShardsDiffer => row("shards-differ", Error).fixed(),
        UnlistedVariant => row("unlisted-variant", Warning).fixed(),
        // `blame`
        PairingRefused => row("pairing-refused", Notice).fixed(),
        ToolkitSkipped => row("toolkit-skipped", Warning).fixed(),
        UnpairedKernels => row("unpaired-kernels", Notice).fixed(),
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
    /// No policy can give it another level.
    is_fixed: bool,
}

const fn row(id: &'static str, level: Level) -> CodeInfo {
    CodeInfo {
        id,
        level,
        milder: level,
        is_derived: false,
        is_fixed: false,
    }
}

impl CodeInfo {
    const fn or(self, milder: Level) -> Self {
        Self { milder, ..self }
    }

    const fn fixed(self) -> Self {
        Self {
            is_fixed: true,
            ..self
        }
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

    /// Those whose level a policy may set.
    pub fn adjustable() -> impl Iterator<Item = Self> {
        Self::ALL
            .iter()
            .copied()
            .filter(|code| !code.row().is_fixed)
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
            default_level: None,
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
    /// Set where a policy changed the level, since another policy may judge a saved measurement.
    #[serde(skip_serializing_if = "Option::is_none")]
    default_level: Option<Level>,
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

    /// Whether it is about a change that a full update of the baseline would record.
    pub fn is_acceptable(&self) -> bool {
        [
            Code::DebugMismatch,
            Code::ArchMismatch,
            Code::UncomparedKernels,
        ]
        .into_iter()
        .any(|code| self.is(code))
    }

    /// Gives it a policy's level, or with none its own.
    pub fn set_level(&mut self, chosen: Option<Level>) {
        let own = self.default_level.unwrap_or(self.level);
        self.level = chosen.unwrap_or(own);
        self.default_level = (self.level != own).then_some(own);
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
