//! The wording of everything that the log reader reports, and the limit on how much.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::commands::Due;
use super::lines::{MAX_LINE_BYTES, excerpt};
use super::message::MAX_NAME_BYTES;
use super::records::{Gap, Tangle};
use crate::model::{Code, Diagnostic, Level, Text};
use crate::util::words::some_of;

/// How many diagnostics of one kind are spelled out, and how many names in one of them.
const MAX_OF_A_KIND: usize = 10;
const MAX_NAMES: usize = 8;

/// Text in an error of ptxas or nvlink, and what it means.
const EXPLANATIONS: [(&str, &str); 5] = [
    (
        "too much shared data",
        "The kernel declares more static shared memory than a block may have: shrink it, or \
         allocate it dynamically.",
    ),
    (
        "max regcount",
        "The kernel's register cap is below what a function that it calls uses: raise the cap or \
         loosen the launch bounds, or compile the callee with the same -maxrregcount.",
    ),
    (
        "constant data",
        "The file's __constant__ data is over the limit: move some of it to global memory.",
    ),
    (
        "Register allocation failed",
        "The register cap is too low for this code: raise it, or loosen the launch bounds.",
    ),
    (
        "Undefined reference",
        "A device function or variable is missing from the device link: add its object.",
    ),
];

/// The diagnostics of one stream.
#[derive(Default)]
pub struct Problems {
    label: Text,
    found: Vec<Diagnostic>,
    /// For each kind, the first, how many there were and the line of the last.
    counts: BTreeMap<(String, Level), (Diagnostic, usize, u64)>,
    unknown_labels: BTreeSet<String>,
    /// A line was refused, which explains any record that then lacks one.
    lost_a_line: bool,
}

impl Problems {
    pub fn new(label: Text) -> Self {
        Self {
            label,
            ..Self::default()
        }
    }

    fn add(&mut self, line: u64, found: Diagnostic) {
        let kind = self.counts.entry((found.id().to_owned(), found.level));
        let (_, count, last) = kind.or_insert_with(|| (found.clone(), 0, 0));
        if std::mem::replace(last, line) == line {
            return;
        }
        *count += 1;
        if *count <= MAX_OF_A_KIND {
            self.found
                .push(found.about(format_args!("{}, line {line}", self.label)));
        }
    }

    fn refuse(&mut self, code: Code, line: u64, text: &str) {
        self.lost_a_line = true;
        self.add(line, code.says(text));
    }

    pub fn unreadable(&mut self, line: u64, text: &str) {
        let text = format!(
            "cannot read the figures in \"{}\". The line may be wrapped, cut or mixed with other \
             output: save the build's output unchanged.",
            excerpt(text)
        );
        self.refuse(Code::UnreadableLine, line, &text);
    }

    pub fn untagged(&mut self, line: u64, text: &str) {
        let text = format!(
            "\"{}\" looks like resource figures but is in no form that ptxas or nvlink prints, \
             and was not used.",
            excerpt(text)
        );
        self.add(line, Code::UnreadableLine.says_mildly(text));
    }

    pub fn unknown_field(&mut self, line: u64, label: &str) {
        let label = excerpt(label);
        let text = format!("the figure labelled \"{label}\" is not known, and is not gated.");
        if self.unknown_labels.len() < MAX_OF_A_KIND && self.unknown_labels.insert(label) {
            self.add(line, Code::UnreadableLine.says_mildly(text));
        }
    }

    pub fn long_line(&mut self, line: u64) {
        let text = format!(
            "the line holds resource figures and is over the limit of {} MiB. Keep the line ends \
             of the build's output.",
            MAX_LINE_BYTES >> 20
        );
        self.refuse(Code::LineTooLong, line, &text);
    }

    pub fn long_name(&mut self, line: u64) {
        let limit = MAX_NAME_BYTES >> 10;
        let text = format!("a function's name is over the limit of {limit} KiB. Shorten it.");
        self.refuse(Code::NameTooLong, line, &text);
    }

    pub fn cut_line(&mut self, line: u64) {
        let text = "the log is cut inside this line of a kernel's record. Use the whole log; if \
                    the line is whole, end it with a newline.";
        self.add(line, Code::CutLog.says(text));
    }

    pub fn perhaps_cut_line(&mut self, line: u64) {
        let text = "the last line has no line end and may be cut, so this kernel's shared memory \
                    is unknown. If the line is whole, end it with a newline.";
        self.add(line, Code::CutLog.says_mildly(text));
    }

    pub fn no_frames(&mut self, line: u64) {
        let text = "the lines with stack and spills are missing, as after `grep ptxas`, so those \
                    figures are unknown. Use the unfiltered log.";
        self.add(line, Code::FilteredLog.says_mildly(text));
    }

    pub fn gap(&mut self, gap: &Gap) {
        let (line, what) = match gap {
            _ if self.lost_a_line => return,
            Gap::End { line, symbols } => {
                let names = list(symbols.iter());
                (
                    *line,
                    format!("lines are missing from the record of {names}"),
                )
            }
            Gap::Beginning { line } => {
                let what = "figures come without the line that names their kernel";
                (*line, what.to_owned())
            }
        };
        let text = format!(
            "{what}. The log is cut, filtered or tangled, or the compiler was stopped: use the \
             whole output of a finished build, or run it as `regguard check -- BUILD`."
        );
        self.add(line, Code::CutLog.says(text));
    }

    pub fn tool_failed(&mut self, line: u64, whole: &str) {
        self.add(line, failed(whole));
    }

    pub fn performance_note(&mut self, line: u64, body: &str) {
        let text = format!("ptxas says, of no kernel in this log: {}", excerpt(body));
        self.add(line, Code::PerformanceNote.says(text));
    }

    pub fn spill_warning(&mut self, line: u64, body: &str) {
        let text = format!(
            "\"{}\", but the log has no record of that function, so it is not gated. Compile it \
             with -Xptxas -v.",
            excerpt(body)
        );
        self.add(line, Code::UnrecordedSpills.says_mildly(text));
    }

    pub fn finish(mut self) -> Vec<Diagnostic> {
        for (mut summary, count, _) in self.counts.into_values() {
            if count > MAX_OF_A_KIND {
                let more = count - MAX_OF_A_KIND;
                summary.message = format!("{}: {more} more lines like these.", self.label);
                self.found.push(summary);
            }
        }
        self.found
    }
}

/// Drops repeats, and keeps the count of each kind small however many logs there were.
pub fn bounded(diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut kept: Vec<Diagnostic> = Vec::new();
    for new in diagnostics {
        let alike = |old: &&Diagnostic| old.id() == new.id() && old.level == new.level;
        if kept.iter().filter(alike).count() <= MAX_OF_A_KIND && !kept.contains(&new) {
            kept.push(new);
        }
    }
    kept
}

fn list<'a>(symbols: impl Iterator<Item = &'a Text>) -> String {
    let distinct = symbols.unique().collect_vec().into_iter();
    some_of(distinct.map(|symbol| excerpt(symbol)), MAX_NAMES)
}

pub fn cut_archive(label: &str) -> Diagnostic {
    let message = format!("{label}: the gzip stream is cut short. Use the whole file.");
    Code::CutLog.says(message)
}

pub fn tangled(tangles: &[Tangle]) -> Option<Diagnostic> {
    let Tangle { label, line, .. } = tangles.first()?;
    let names = list(tangles.iter().flat_map(|tangle| &tangle.symbols));
    let message = format!(
        "{label}, line {line}: the output of parallel compiles is tangled, and does not show which \
         figures belong to {names}. Keep each compile's output apart: `regguard check -- make -j`, \
         `make --output-sync=target`, Ninja, `regguard launch` before the compiler, or a serial \
         build. Or give the built binaries as an input."
    );
    Some(Code::TangledOutput.says(message))
}

fn about(symbols: &[Text]) -> Option<String> {
    (!symbols.is_empty()).then(|| list(symbols.iter()))
}

pub fn link_without_target(symbols: &[Text]) -> Option<Diagnostic> {
    let message = format!(
        "The device linker's figures name no architecture, and several were compiled for {}. Link \
         all of them in one command, or pass --arch for the one that was linked.",
        about(symbols)?
    );
    Some(Code::AmbiguousLink.says(message))
}

pub fn linked_namesakes(symbols: &[Text]) -> Option<Diagnostic> {
    let message = format!(
        "Several programs have a different kernel named {}, so ptxas's and the linker's figures \
         are gated as separate rows. A --variant for each program joins them.",
        about(symbols)?
    );
    Some(Code::LinkedNamesakes.says(message))
}

pub fn left_out_of_link(symbols: &[Text]) -> Option<Diagnostic> {
    let message = format!(
        "The device linker did not report {}: no host code uses them, or they are not part of the \
         link. They keep ptxas's figures, which under -rdc are lower bounds. For true counts, give the \
         objects as an input too.",
        about(symbols)?
    );
    Some(Code::NotLinked.says_mildly(message))
}

/// `whole` is a line with an error of the compiler's, or of one of its tools.
pub fn failed(whole: &str) -> Diagnostic {
    let known = EXPLANATIONS.iter().find(|(sign, _)| whole.contains(sign));
    let advice = known.map_or("Fix that error and build again.", |(_, advice)| advice);
    // The sizes come last, after a name that may be long.
    let words: Vec<String> = whole.split_whitespace().take(64).map(excerpt).collect();
    Code::CompilerError.says(format!(
        "the build failed with \"{}\". {advice}",
        words.join(" ")
    ))
}

const LOWER_BOUNDS: &str = "the register counts are lower bounds, since ptxas cannot see a \
    kernel's callees. Include the device link in the build, with -Xnvlink -v, or give the objects \
    as an input.";

pub fn never_linked(symbols: &[Text]) -> Option<Diagnostic> {
    Some(Code::UnlinkedRdc.says(format!(
        "Code was compiled with -rdc and no device linker reported. For {} {LOWER_BOUNDS}",
        about(symbols)?
    )))
}

/// ptxas's report is the same for `-rdc` and `-G`, so without the commands nothing shows that the figures are final.
pub fn may_be_unlinked(knows_commands: bool) -> Diagnostic {
    let message = format!(
        "Device functions were compiled one by one, as with -rdc or -G, and no device linker \
         reported. If it is -rdc, {LOWER_BOUNDS}"
    );
    match knows_commands {
        true => Code::UnlinkedRdc.says_mildly(message),
        false => Code::UnlinkedRdc.says(format!(
            "{message} If it is -G, let the log show the commands, or let regguard run the build."
        )),
    }
}

pub fn unreported(compiles: &[&Due]) -> Option<Diagnostic> {
    compiles.first()?;
    let message = format!(
        "The log announces a compile of {}, and has no report of ptxas for it. Give every compile \
         -Xptxas -v and save its standard error, or give the binaries as an input too.",
        list(compiles.iter().flat_map(|due| &due.sources))
    );
    Some(match compiles.iter().any(|due| due.runs.is_some()) {
        true => Code::UnmeasuredCompile.says(message),
        false => Code::UnmeasuredCompile.says_mildly(message),
    })
}
