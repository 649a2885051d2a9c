//! What ptxas says about a kernel before its record: performance notes, caps and spill warnings.

use std::collections::{BTreeMap, HashSet};

use super::lines::{after, excerpt, number};
use super::message::without_clone_number;
use super::problems::Problems;
use super::records::Records;
use crate::model::Text;

/// The most bytes of names that wait for their record, so that a flood of remarks costs little.
const MAX_WAITING_BYTES: usize = 16 << 20;

/// What was said about one kernel.
#[derive(Clone, Debug, Default)]
pub struct Said {
    /// Sorted codes.
    pub notes: Vec<Text>,
    pub register_cap: Option<u32>,
}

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
}

impl Remarks {
    pub fn read(&mut self, body: &str, line: u64, problems: &mut Problems) {
        let body = body.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((_, loss)) = body.split_once("Potential Performance Loss:") {
            let name = quoted_after(loss, "function '");
            let Some(waiting) = name.and_then(|name| self.about(name)) else {
                return problems.performance_note(line, &body);
            };
            add_note(&mut waiting.said.notes, note_code(&body, loss).into());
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
        let Some(waiting) = self.waiting.remove(name) else {
            return Said::default();
        };
        self.waiting_bytes -= cost(name);
        waiting.said
    }

    /// How many kernels were said to override the cap since the last call.
    pub fn take_exempt_count(&mut self) -> usize {
        std::mem::take(&mut self.exempt_count)
    }

    /// Gives late notes to their kernels, and reports what is about no record.
    pub fn finish(mut self, records: &mut Records, problems: &mut Problems) {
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

/// ptxas has a number for each cause of a loss. The code names the loss, which is what lasts.
fn note_code(body: &str, loss: &str) -> String {
    if after(loss, "wgmma.mma_async instructions are serialized").is_some() {
        "wgmma-serialized".to_owned()
    } else if after(loss, "'setmaxnreg' ignored").is_some() {
        "setmaxnreg-ignored".to_owned()
    } else if let Some((code, _)) = body.strip_prefix("(C").and_then(number) {
        format!("performance-loss-c{code}")
    } else {
        "performance-loss".to_owned()
    }
}
