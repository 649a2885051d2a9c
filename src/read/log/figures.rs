//! The lists of labelled figures: `Used 32 registers, 128 bytes smem` and the frame line.

use itertools::Itertools;

use super::lines::{after, number};
use crate::model::Figures;

/// A `Used` line of ptxas, or a `used` line of the linker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub registers: u32,
    pub shared: Option<u32>,
    pub local: Option<u32>,
    pub cumulative_stack: Option<u32>,
    pub barriers: Option<u32>,
    /// The size of `cmem[0]`, which holds the parameters and differs between architectures.
    pub parameters: Option<u32>,
}

impl Usage {
    /// Whether all give a kernel the same figures.
    pub fn agree<'a>(all: impl IntoIterator<Item = &'a Self>) -> bool {
        all.into_iter().map(|usage| usage.figures(None)).all_equal()
    }

    pub fn figures(&self, frame: Option<Frame>) -> Figures {
        Figures {
            registers: Some(self.registers),
            shared: self.shared,
            local: self.local,
            cumulative_stack: self.cumulative_stack,
            barriers: self.barriers,
            ..frame.map(Frame::figures).unwrap_or_default()
        }
    }
}

/// The line after `Function properties for NAME`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub stack: u32,
    pub spill_stores: u32,
    pub spill_loads: u32,
    /// The spill stores and loads that were printed as negative. When ptxas spills to shared memory it subtracts those
    /// bytes from the kernel's count, even if they were counted in a callee.
    pub credit: (u32, u32),
}

impl Frame {
    /// Takes off as much of a kernel's credit as these spills cover.
    pub fn redeem(&mut self, credit: &mut (u32, u32)) {
        for (spilled, left) in [
            (&mut self.spill_stores, &mut credit.0),
            (&mut self.spill_loads, &mut credit.1),
        ] {
            let covered = (*spilled).min(*left);
            (*spilled, *left) = (*spilled - covered, *left - covered);
        }
    }

    pub fn spills(self) -> bool {
        self.spill_stores > 0 || self.spill_loads > 0
    }

    pub fn figures(self) -> Figures {
        Figures {
            stack: Some(self.stack),
            spill_stores: Some(self.spill_stores),
            spill_loads: Some(self.spill_loads),
            ..Figures::default()
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Label {
    Registers,
    Barriers,
    Shared,
    Local,
    Parameters,
    Constant,
    CumulativeStack,
    LinkedStack,
    Frame,
    SpillStores,
    SpillLoads,
    Unused,
}

/// Where one label is a prefix of another, the longer comes first.
const LABELS: [(&str, Label); 17] = [
    ("registers", Label::Registers),
    ("barriers", Label::Barriers),
    ("bytes stack frame", Label::Frame),
    ("bytes spill stores", Label::SpillStores),
    ("bytes spill loads", Label::SpillLoads),
    ("bytes cmem[0]", Label::Parameters),
    ("bytes smem", Label::Shared),
    ("bytes cmem", Label::Constant),
    ("bytes cumulative stack size", Label::CumulativeStack),
    ("bytes lmem", Label::Local),
    ("bytes gmem", Label::Unused),
    ("stack", Label::LinkedStack),
    ("textures", Label::Unused),
    ("surfaces", Label::Unused),
    ("samplers", Label::Unused),
    ("register", Label::Registers),
    ("barrier", Label::Barriers),
];

/// The figures of one line, by label.
#[derive(Default)]
pub struct Fields<'a> {
    values: [Option<u32>; Label::Unused as usize + 1],
    credit: (u32, u32),
    /// A well-formed field with a label that is not known.
    pub unknown: Option<&'a str>,
    /// What follows the last field, such as `(target: sm_80)`.
    pub suffix: &'a str,
}

impl<'a> Fields<'a> {
    /// `None` if any field is malformed or cut short.
    pub fn parse(mut text: &'a str) -> Option<Self> {
        let mut fields = Self::default();
        loop {
            let rest = fields.read_one(text)?.trim_ascii_start();
            let Some(next) = rest.strip_prefix(',') else {
                fields.suffix = rest;
                // More figures with no comma before them are the remains of another line.
                let torn =
                    !rest.is_empty() && (rest.contains("bytes") || rest.contains("registers"));
                return (!torn).then_some(fields);
            };
            text = next;
        }
    }

    fn read_one(&mut self, field: &'a str) -> Option<&'a str> {
        let text = after(field, "Used").or_else(|| after(field, "used"));
        let negative = after(field, "-");
        let (mut value, mut text) = number(text.or(negative).unwrap_or(field))?;
        while let Some(addend) = after(text, "+") {
            let (more, rest) = number(addend)?;
            (value, text) = (value.checked_add(more)?, rest);
        }
        let known = LABELS
            .iter()
            .find_map(|&(words, label)| Some((label, after(text, words)?)));
        let Some((label, mut rest)) = known else {
            return self.skip_unknown(text);
        };
        match (negative, label) {
            (None, _) => {}
            (_, Label::SpillStores) => self.credit.0 = std::mem::take(&mut value),
            (_, Label::SpillLoads) => self.credit.1 = std::mem::take(&mut value),
            _ => return None,
        }
        if label == Label::Constant && rest.starts_with('[') && !rest.contains("proj") {
            rest = number(&rest[1..])?.1.strip_prefix(']')?;
        }
        let glued = text[..text.len() - rest.len()].ends_with(|c: char| c != ' ')
            && rest.starts_with(char::is_alphanumeric);
        let repeated = self.values[label as usize].replace(value).is_some()
            && !matches!(label, Label::Constant | Label::Unused);
        (!glued && !repeated).then_some(rest)
    }

    fn skip_unknown(&mut self, text: &'a str) -> Option<&'a str> {
        let end = text.find([',', '(', '[']).unwrap_or(text.len());
        let label = text[..end].trim();
        let cut_short = label.starts_with("bytes sm")
            || LABELS.iter().any(|(words, _)| words.starts_with(label));
        let wordy = label.chars().all(|c| c.is_ascii_lowercase() || c == ' ');
        self.unknown = Some(label);
        (text.starts_with(' ') && wordy && !cut_short).then_some(&text[end..])
    }

    fn get(&self, label: Label) -> Option<u32> {
        self.values[label as usize]
    }

    pub fn usage(&self) -> Option<Usage> {
        Some(Usage {
            registers: self.get(Label::Registers)?,
            shared: self.get(Label::Shared).or(Some(0)),
            local: self.get(Label::Local),
            barriers: self.get(Label::Barriers),
            cumulative_stack: self
                .get(Label::CumulativeStack)
                .or(self.get(Label::LinkedStack)),
            parameters: self.get(Label::Parameters),
        })
    }

    pub fn frame(&self) -> Option<Frame> {
        Some(Frame {
            stack: self.get(Label::Frame)?,
            spill_stores: self.get(Label::SpillStores)?,
            spill_loads: self.get(Label::SpillLoads)?,
            credit: self.credit,
        })
    }

    /// Only the linker prints a bare `N stack`.
    pub fn is_linkers(&self) -> bool {
        self.get(Label::LinkedStack).is_some()
    }

    /// Whether the line got as far as `smem` or `cmem`, after which ptxas prints nothing of use.
    pub fn reaches_memory(&self) -> bool {
        [Label::Shared, Label::Parameters, Label::Constant]
            .into_iter()
            .any(|label| self.get(label).is_some())
    }
}
