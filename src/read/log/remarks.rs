//! What ptxas says about a kernel before its record: performance notes, caps and spill warnings.

use std::collections::{BTreeMap, HashSet};

use super::lines::{after, excerpt, number};
use super::message::without_clone_number;
use super::problems::Problems;
use super::records::{Records, Said};
use crate::model::{SETMAXNREG_IGNORED, Text};

/// The most bytes of names that wait for their record, so that a flood of remarks costs little.
const MAX_WAITING_BYTES: usize = 16 << 20;
const MAX_NAMELESS: usize = 16;

#[derive(Default)]
struct Waiting {
    said: Said,
    /// The line and text of the first performance note, and of the first spill warning.
    note: Option<(u64, String)>,
    spill: Option<(u64, String)>,
}

#[derive(Default)]
pub struct Remarks {
    waiting: BTreeMap<String, Waiting>,
    waiting_bytes: usize,
    exempt_count: usize,
    /// Notes that name no function, each with its line and text. They precede their run of ptxas.
    nameless: BTreeMap<Text, (u64, String)>,
    /// Those that preceded the current run, and so hold for each of its kernels.
    of_run: Vec<Text>,
}

impl Remarks {
    pub fn read(&mut self, body: &str, line: u64, problems: &mut Problems) {
        let body = body.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some(note) = note_code(&body) {
            let Some(name) = quoted_after(&body, "function '") else {
                if self.nameless.len() < MAX_NAMELESS {
                    self.nameless.insert(note.into(), (line, excerpt(&body)));
                }
                return;
            };
            let Some(waiting) = self.about(name) else {
                return problems.performance_note(line, &body);
            };
            add_note(&mut waiting.said.notes, note.into());
            waiting.note.get_or_insert((line, excerpt(&body)));
        } else if let Some(rest) = after(&body, "Registers are spilled") {
            match quoted_after(rest, "function '").and_then(|name| self.about(name)) {
                Some(waiting) => drop(waiting.spill.get_or_insert((line, excerpt(&body)))),
                None => problems.spill_warning(line, &body),
            }
        } else if let Some(rest) = after(&body, "Overriding maximum register limit") {
            let cap = rest.rsplit_once("' with").and_then(|(_, cap)| number(cap));
            if let Some((cap, _)) = cap.filter(|(_, origin)| origin.contains("maxrregcount"))
                && let Some(waiting) = quoted_after(rest, "for '").and_then(|name| self.about(name))
            {
                waiting.said.register_cap = Some(cap);
            }
        } else if after(&body, "Overriding global maxrregcount").is_some() {
            self.exempt_count += 1;
        }
    }

    fn about(&mut self, name: &str) -> Option<&mut Waiting> {
        if !self.waiting.contains_key(name) {
            if self.waiting_bytes > MAX_WAITING_BYTES {
                return None;
            }
            self.waiting_bytes += cost(name);
        }
        Some(self.waiting.entry(name.to_owned()).or_default())
    }

    /// What was said about the kernel whose record starts now.
    pub fn take(&mut self, name: &str) -> Said {
        let mut said = Said::default();
        if let Some(waiting) = self.waiting.remove(name) {
            self.waiting_bytes -= cost(name);
            said = waiting.said;
        }
        for note in &self.of_run {
            add_note(&mut said.notes, note.clone());
        }
        said
    }

    /// A run of ptxas starts. Returns how many of its kernels were said to override the cap.
    pub fn start_run(&mut self) -> usize {
        self.of_run = std::mem::take(&mut self.nameless).into_keys().collect();
        std::mem::take(&mut self.exempt_count)
    }

    /// Gives late notes to their kernels, and reports what is about no record.
    pub fn finish(mut self, records: &mut Records, problems: &mut Problems) {
        self.of_run.clear();
        for (line, text) in self.nameless.values() {
            problems.performance_note(*line, text);
        }
        if self.waiting.is_empty() {
            return;
        }
        for row in records.compiled.iter_mut().rev() {
            let symbol = row.kernel.symbol.as_deref().unwrap_or_default();
            for note in self.take(symbol).notes {
                add_note(&mut row.kernel.notes, note);
            }
        }
        let symbols = (records.functions.iter()).filter_map(|row| row.symbol.as_deref());
        let measured: HashSet<&str> = symbols.map(without_clone_number).collect();
        for (name, waiting) in &self.waiting {
            if let Some((line, text)) = &waiting.note {
                problems.performance_note(*line, text);
            }
            if let Some((line, text)) = &waiting.spill
                && !measured.contains(without_clone_number(name))
            {
                problems.spill_warning(*line, text);
            }
        }
    }
}

/// Roughly the bytes that one waiting name takes.
fn cost(name: &str) -> usize {
    name.len() + 512
}

fn add_note(notes: &mut Vec<Text>, note: Text) {
    if let Err(place) = notes.binary_search(&note) {
        notes.insert(place, note);
    }
}

fn quoted_after<'a>(text: &'a str, opening: &str) -> Option<&'a str> {
    Some(text.split_once(opening)?.1.rsplit_once('\'')?.0)
}

/// The words of each known loss, and its code. ptxas has a number for each cause of a loss, and
/// some of its words change between releases.
const NOTES: [(&str, &str); 4] = [
    (
        "wgmma.mma_async instructions are serialized",
        "wgmma-serialized",
    ),
    ("'setmaxnreg' ignored", SETMAXNREG_IGNORED),
    ("warpgroup.wait is injected", "wgmma-wait-injected"),
    ("wgmma.wait_group is injected", "wgmma-wait-injected"),
];

/// The code of a remark that reports a loss of performance.
fn note_code(body: &str) -> Option<String> {
    if let Some((_, code)) = NOTES.iter().find(|(words, _)| body.contains(words)) {
        return Some((*code).to_owned());
    }
    body.contains("Potential Performance Loss:").then(|| {
        match body.strip_prefix("(C").and_then(number) {
            Some((number, _)) => format!("performance-loss-c{number}"),
            None => "performance-loss".to_owned(),
        }
    })
}
