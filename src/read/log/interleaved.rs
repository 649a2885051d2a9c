//! Records whose lines overlap: attributed where every reading agrees, otherwise a tangle.
//!
//! Two compiles that print at once can give this:
//!
//! ```text
//! Compiling entry function 'a' for 'sm_80'
//! Compiling entry function 'b' for 'sm_80'
//! Used 32 registers
//! Used 64 registers
//! ```
//!
//! Either kernel may have either count, so this is a tangle, and only binaries can settle it. If
//! both lines said 32, every reading would agree and both kernels would be measured.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::figures::{Frame, Usage};
use super::records::{Compiled, Entry, Gap, Tangle};
use crate::model::{Function, Text};

/// One line of ptxas's record.
pub enum RecordLine {
    Entry(Entry),
    Properties(Text),
    Frame(Frame),
    Usage(Usage),
}

#[derive(Default)]
pub struct Attributed {
    pub kernels: Vec<Compiled>,
    pub functions: Vec<(Text, Frame)>,
    pub tangle: Option<Tangle>,
    pub gap: Option<Gap>,
}

/// Attributes a stretch of lines in which every record that opens is closed.
pub fn attribute(steps: &[RecordLine], label: &Text, line: u64) -> Attributed {
    let mut attributed = Attributed::default();
    let tangled = || Tangle::of(label, line, symbols(steps));
    let Some(entries) = frames(steps).and_then(|all| framed(steps, all, &mut attributed.functions))
    else {
        attributed.tangle = Some(tangled());
        return attributed;
    };
    // A ptxas that prints frames prints one for each kernel.
    let prints_frames = steps
        .iter()
        .any(|step| matches!(step, RecordLine::Frame(_)));
    if prints_frames && entries.iter().any(|(_, frame)| frame.is_none()) {
        let symbols = symbols(steps);
        attributed.gap = Some(Gap::End { line, symbols });
        return attributed;
    }
    let usages: Vec<Usage> = (steps.iter())
        .filter_map(|step| match step {
            RecordLine::Usage(usage) => Some(*usage),
            _ => None,
        })
        .collect();
    let namesakes = entries
        .iter()
        .map(|(entry, _)| (&entry.symbol, &entry.arch))
        .all_equal();
    if namesakes || Usage::agree(&usages) {
        let banks = usages
            .iter()
            .map(|usage| usage.parameters)
            .all_equal_value();
        let parameters = banks.ok().flatten();
        for ((entry, frame), mut usage) in entries.into_iter().zip(usages) {
            usage.parameters = parameters;
            attributed.kernels.push(entry.complete(frame, &usage));
        }
    } else {
        attributed.tangle = Some(Tangle {
            entries,
            usages,
            ..tangled()
        });
    }
    attributed
}

/// The kernels that these lines name, or else the functions.
pub fn symbols(steps: &[RecordLine]) -> Vec<Text> {
    let has_entries = steps
        .iter()
        .any(|step| matches!(step, RecordLine::Entry(_)));
    (steps.iter())
        .filter_map(|step| match step {
            RecordLine::Entry(entry) => Some(entry.symbol.clone()),
            RecordLine::Properties(symbol) if !has_entries => Some(symbol.clone()),
            _ => None,
        })
        .collect()
}

/// Each name with its frame. `None` if frames that differ came while several names waited.
fn frames(steps: &[RecordLine]) -> Option<Vec<(Text, Frame)>> {
    let mut paired = Vec::new();
    let (mut names, mut frames) = (Vec::new(), Vec::new());
    for step in steps {
        match step {
            RecordLine::Properties(symbol) => names.push(symbol.clone()),
            RecordLine::Frame(frame) => frames.push(*frame),
            _ => continue,
        }
        if names.len() == frames.len() {
            if !names.iter().all_equal() && !frames.iter().all_equal() {
                return None;
            }
            paired.extend(names.drain(..).zip(frames.drain(..)));
        }
    }
    Some(paired)
}

/// Each entry with its frame; other frames go to `functions`. `None` if namesakes' frames differ.
fn framed(
    steps: &[RecordLine],
    frames: Vec<(Text, Frame)>,
    functions: &mut Vec<(Text, Frame)>,
) -> Option<Vec<(Entry, Option<Frame>)>> {
    let entries = steps.iter().filter_map(|step| match step {
        RecordLine::Entry(entry) => Some(entry),
        _ => None,
    });
    let kernels: HashSet<&Text> = entries.clone().map(|entry| &entry.symbol).collect();
    let mut own = HashMap::new();
    for (symbol, frame) in frames {
        if !kernels.contains(&symbol) {
            functions.push((symbol, frame));
        } else if *own.entry(symbol).or_insert(frame) != frame {
            return None;
        }
    }
    let with_frame = |entry: &Entry| (entry.clone(), own.get(&entry.symbol).copied());
    Some(entries.map(with_frame).collect())
}

/// Registers and shared memory, by which a `Used` line is matched with a binary's kernel.
type Mark = (Option<u32>, Option<u32>);

/// Removes the tangles that the witness resolves, and returns their kernels.
pub fn settle(tangles: &mut Vec<Tangle>, witness: &[Function]) -> Vec<Compiled> {
    if tangles.is_empty() {
        return Vec::new();
    }
    // `None` where namesakes in the binaries disagree.
    let mut marks: HashMap<_, Option<Mark>> = HashMap::new();
    for row in witness {
        let mark = Some((row.figures.registers, row.figures.shared));
        let key = (row.symbol.as_deref(), row.arch.as_deref());
        let known = marks.entry(key).or_insert(mark);
        *known = known.filter(|_| *known == mark);
    }
    let mut settled = Vec::new();
    tangles.retain(|tangle| {
        let kernels = settle_one(tangle, |entry| {
            *marks.get(&(Some(&*entry.symbol), entry.arch.as_deref()))?
        });
        kernels.map(|kernels| settled.extend(kernels)).is_none()
    });
    settled
}

/// Succeeds if the `Used` lines are exactly those that the witness expects.
fn settle_one(tangle: &Tangle, expected: impl Fn(&Entry) -> Option<Mark>) -> Option<Vec<Compiled>> {
    let mut lines: HashMap<Mark, (Usage, usize)> = HashMap::new();
    for usage in &tangle.usages {
        let mark = (Some(usage.registers), usage.shared);
        let (common, count) = lines.entry(mark).or_insert((*usage, 0));
        // What the lines of one mark do not share stays unknown.
        let agreed = |a: Option<u32>, b| a.filter(|_| a == b);
        common.cumulative_stack = agreed(common.cumulative_stack, usage.cumulative_stack);
        common.local = agreed(common.local, usage.local);
        common.barriers = agreed(common.barriers, usage.barriers);
        common.parameters = agreed(common.parameters, usage.parameters);
        *count += 1;
    }
    let kernels = tangle.entries.iter().map(|(entry, frame)| {
        let (usage, left) = lines.get_mut(&expected(entry)?)?;
        *left = left.checked_sub(1)?;
        Some(entry.clone().complete(*frame, usage))
    });
    kernels
        .collect::<Option<Vec<_>>>()
        .filter(|kernels| !kernels.is_empty())
}
