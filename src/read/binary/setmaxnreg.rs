//! What a kernel's `setmaxnreg` instructions ask for, and which of them each warp reaches.
//!
//! The code is run for the first thread of each warp, on what follows from `threadIdx.x`. A branch on anything else
//! goes both ways, so a warp is never taken to miss an instruction that it can reach.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::loops::{INSTRUCTION_BYTES, step};
use crate::model::Split;

// Opcodes. One with `UNIFORM` added works on the uniform registers and predicates.
const UNIFORM: u32 = 0x80;
const MOV: u32 = 0x02;
const SEL: u32 = 0x07;
const ISETP: u32 = 0x0c;
const IADD3: u32 = 0x10;
const LEA: u32 = 0x11;
const LOP3: u32 = 0x12;
const SHF: u32 = 0x19;
const PLOP3: u32 = 0x1c;
const IMAD: u32 = 0x24;
const VIADD: u32 = 0x36;
const R2UR: u32 = 0xca;
const S2R: u32 = 0x119;
const SHFL: u32 = 0x189;
const BRA: u32 = 0x147;
const BRX: [u32; 2] = [0x149, 0x158];
const CALL: [u32; 2] = [0x143, 0x144];
const EXIT: u32 = 0x14d;
const USETMAXREG: u32 = 0x1c8;
/// Barriers, fences, stores and the like.
const WRITE_NOTHING: [u32; 20] = [
    0x118, 0x11a, 0x11b, 0x11d, 0x141, 0x142, 0x145, 0x146, 0x148, 0x15c, 0x15d, 0x185, 0x186,
    0x187, 0x188, 0x192, 0x1ab, 0x1b9, 0x1c6, 0x1c7,
];
/// `ULDC`, `LDCU`, `S2UR`, `SYNCS.EXCH` and `ELECT`.
const WRITE_UNIFORM: [u32; 5] = [0xb9, 0x1ac, S2UR, 0x1b2, 0x2f];
/// `ULDC`, `LDCU`, `LDC` and `LDS`, which say how many bytes they load.
const LOADS: [u32; 4] = [0xb9, 0x1ac, 0x182, 0x184];
/// Arithmetic and conversions that write one register and no predicate.
const WRITE_ONE: [u32; 17] = [
    0x03, 0x08, 0x09, 0x13, 0x16, 0x20, 0x21, 0x23, 0x31, 0x3e, 0x45, 0x96, 0x105, 0x106, 0x108,
    0x109, S2UR,
];
const S2UR: u32 = 0x1c3;
/// Stores, atomics and copies.
const WORK: [u32; 11] = [
    0x185, 0x186, 0x188, 0x18a, 0x18e, 0x1a6, 0x1a8, 0x1ae, 0x1b4, 0x1b5, 0x1ba,
];
const THREAD_X: u32 = 0x21;
/// The instructions that all warps together may run.
const MOST_STEPS: usize = 1 << 23;

#[derive(Clone, Copy)]
struct Word(u128);

impl Word {
    fn bits(self, start: u32, count: u32) -> u32 {
        (self.0 >> start & ((1 << count) - 1)) as u32
    }

    fn has(self, bit: u32) -> bool {
        self.bits(bit, 1) == 1
    }

    fn opcode(self) -> u32 {
        self.bits(0, 9)
    }

    /// The count of a `setmaxnreg`, and whether it is an increase.
    fn budget(self) -> Option<(u32, bool)> {
        (self.opcode() == USETMAXREG).then(|| (self.bits(32, 10), self.has(73)))
    }
}

pub struct Code {
    words: Vec<Word>,
    generation: u32,
}

impl Code {
    pub fn new(bytes: &[u8], generation: u32) -> Self {
        let words = bytes
            .as_chunks::<INSTRUCTION_BYTES>()
            .0
            .iter()
            .map(|word| Word(u128::from_le_bytes(*word)));
        Self {
            words: words.collect(),
            generation,
        }
    }

    /// The counts of its increases, or of its decreases, sorted.
    pub fn budgets(&self, increases: bool) -> Vec<u32> {
        let all = self.words.iter().filter_map(|word| word.budget());
        all.filter(|budget| budget.1 == increases)
            .map(|budget| budget.0)
            .sorted()
            .collect()
    }

    /// For a block of up to this many threads, which start with these registers. `None` where it may have more than one dimension.
    pub fn split(&self, threads: u32, start: u32) -> Option<Split> {
        let is_flat = self.words.iter().all(|word| {
            word.opcode() != S2R || ![THREAD_X + 1, THREAD_X + 2].contains(&word.bits(72, 8))
        });
        is_flat.then_some(())?;
        let mut steps = MOST_STEPS;
        let warps: Vec<_> = (0..threads.min(1024))
            .step_by(32)
            .map(|thread| self.reached(thread, &mut steps))
            .collect::<Option<_>>()?;
        // One that no warp reaches may be in a function.
        let reached = BTreeSet::from_iter(warps.iter().flatten().flatten().copied());
        [true, false]
            .iter()
            .flat_map(|&kind| self.budgets(kind))
            .all(|count| reached.contains(&count))
            .then_some(())?;
        let or_start = |count: &u32| if *count == 0 { start } else { *count };
        // While it works, a warp holds its highest count, unless it later gives up more than it took, so that another can rise.
        let working = |counts: &Vec<u32>| match counts
            .iter()
            .position_max()
            .filter(|&top| counts[top] > start)
        {
            Some(top) if counts[top..].iter().all(|&later| later >= start) => counts[top],
            _ => counts.iter().copied().min().unwrap_or(0),
        };
        let last = |counts: &Vec<u32>| counts.last().copied().unwrap_or(0);
        let least = |held: &dyn Fn(&Vec<u32>) -> u32| {
            Vec::from_iter(
                warps
                    .iter()
                    .map(|ways| ways.iter().map(held).min_by_key(or_start).unwrap_or(0)),
            )
        };
        Some(Split {
            is_exact: warps.iter().all(|ways| {
                ways.iter()
                    .exactly_one()
                    .is_ok_and(|counts| counts.len() <= 1)
            }),
            warps: [least(&last), least(&working)]
                .into_iter()
                .max_by_key(|all| all.iter().map(or_start).sum::<u32>())?,
        })
    }

    /// The counts that a thread sets on each way to its end. A way that ends before any work, as for a block with no tile, is left out.
    fn reached(&self, thread: u32, steps: &mut usize) -> Option<BTreeSet<Vec<u32>>> {
        let first = (0, Vec::new(), false);
        let (mut states, mut pending, mut ways) = (
            BTreeMap::from([(first.clone(), Known::default())]),
            BTreeSet::from([first]),
            BTreeSet::new(),
        );
        while let Some(key) = pending.pop_first() {
            let (start, mut counts, mut has_worked) = key.clone();
            let mut known = states[&key].clone();
            for (at, &word) in self.words.iter().enumerate().skip(start) {
                *steps = steps.checked_sub(1)?;
                let is_uniform = word.opcode() & 0x180 == UNIFORM && word.opcode() != R2UR
                    || [0x1ac, S2UR, 0x1b2, USETMAXREG].contains(&word.opcode());
                let runs = known.predicate(word, 12, is_uniform);
                let leaves = match word.opcode() {
                    _ if runs == Some(false) => continue,
                    BRA if word.bits(32, 2) != 0 => None,
                    BRA if word.bits(9, 3) == 2 => and(runs, known.predicate(word, 24, true)),
                    BRA | EXIT => and(runs, known.predicate(word, 87, false)),
                    code if BRX.contains(&code) => return None,
                    code => {
                        if let Some((count, _)) =
                            word.budget().filter(|(count, _)| !counts.contains(count))
                        {
                            runs?;
                            counts.push(count);
                        }
                        has_worked |= WORK.contains(&code) || !counts.is_empty();
                        match CALL.contains(&code) {
                            true => known = Known::default(),
                            false => known.run(word, runs.is_some(), thread, self.generation),
                        }
                        continue;
                    }
                };
                if word.opcode() == EXIT && leaves != Some(false) && has_worked {
                    ways.insert(counts.clone());
                }
                let target = step(word.0, self.generation).filter(|_| leaves != Some(false));
                let target = target.and_then(|bytes| {
                    (at + 1).checked_add_signed(bytes / INSTRUCTION_BYTES as isize)
                });
                for to in target
                    .into_iter()
                    .chain((leaves != Some(true)).then_some(at + 1))
                {
                    let to = (to, counts.clone(), has_worked);
                    let old = states.get(&to);
                    let joined = old.map_or_else(|| known.clone(), |old| old.join(&known));
                    if old != Some(&joined) {
                        states.insert(to.clone(), joined);
                        pending.insert(to);
                    }
                }
                break;
            }
        }
        // It may loop for ever.
        let longest = states.into_keys().map(|key| key.1).max_by_key(Vec::len);
        Some(if ways.is_empty() {
            longest.into_iter().collect()
        } else {
            ways
        })
    }
}

fn and(a: Option<bool>, b: Option<bool>) -> Option<bool> {
    match (a, b) {
        (Some(false), _) | (_, Some(false)) => Some(false),
        _ => a.and(b),
    }
}

/// Whether it is uniform, whether it is a predicate, and its number.
type Place = (bool, bool, u32);

#[derive(Clone, Default, PartialEq)]
struct Known(BTreeMap<Place, u32>);

impl Known {
    fn join(&self, other: &Self) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(place, value)| other.0.get(place) == Some(value))
                .map(|(place, value)| (*place, *value))
                .collect(),
        )
    }

    /// The one whose number starts at this bit, which a bit for its negation follows.
    fn predicate(&self, word: Word, start: u32, is_uniform: bool) -> Option<bool> {
        let number = word.bits(start, 3);
        Some((number == 7 || *self.0.get(&(is_uniform, true, number))? == 1) != word.has(start + 3))
    }

    /// Unless it `is_sure` to run, what it writes becomes unknown.
    fn run(&mut self, word: Word, is_sure: bool, thread: u32, generation: u32) {
        let code = word.opcode();
        if WRITE_NOTHING.contains(&code) {
            return;
        }
        let is_uniform = code & 0x180 == UNIFORM;
        let plain = if is_uniform && code != R2UR {
            code - UNIFORM
        } else {
            code
        };
        let is_plain = WRITE_ONE.contains(&code) || LOADS.contains(&code);
        let (value, flag) = self.result(word, plain, is_uniform, thread, generation);
        let mut set = |place: Place, value: Option<u32>| match value.filter(|_| is_sure) {
            Some(value) => drop(self.0.insert(place, value)),
            None => drop(self.0.remove(&place)),
        };
        let (first, is_simple) = (
            word.bits(16, 8),
            [
                MOV, SEL, IADD3, LEA, LOP3, SHF, IMAD, VIADD, R2UR, S2R, SHFL,
            ]
            .contains(&plain),
        );
        if ![ISETP, PLOP3, USETMAXREG].contains(&plain) {
            let count = match word.bits(73, 3) {
                _ if is_simple && (generation < 120 || value.is_some()) => 1,
                _ if WRITE_ONE.contains(&code) => 1,
                size if LOADS.contains(&code) => 1 << size.saturating_sub(4),
                // Several registers are aligned to their count.
                _ => 1 << first.trailing_zeros().min(if code < 0x100 { 1 } else { 2 }),
            };
            let writes_uniform = is_uniform || WRITE_UNIFORM.contains(&code);
            for number in first..first + count {
                set((writes_uniform, false, number), value);
                if !is_simple && !is_plain {
                    set((true, false, number), None);
                }
            }
        }
        if ![MOV, SEL, SHF, VIADD, S2R].contains(&plain) && !is_plain {
            let sets_two = !is_simple || plain == IADD3;
            for start in [81].into_iter().chain(sets_two.then_some(84)) {
                let number = word.bits(start, 3);
                set(
                    (is_uniform && code != R2UR, true, number),
                    flag.filter(|_| start == 81).map(u32::from),
                );
                if !is_simple && ![ISETP, PLOP3].contains(&plain) {
                    set((!is_uniform, true, number), None);
                }
            }
        }
    }

    /// What it gives its register and its first predicate.
    fn result(
        &self,
        word: Word,
        code: u32,
        is_uniform: bool,
        thread: u32,
        generation: u32,
    ) -> (Option<u32>, Option<bool>) {
        let register = |start: u32, is_uniform: bool| match word.bits(start, 8) {
            255 => Some(0),
            63 if is_uniform && generation < 100 => Some(0),
            number => self.0.get(&(is_uniform, false, number)).copied(),
        };
        let (form, immediate, last) = (
            word.bits(9, 3),
            Some(word.bits(32, 32)),
            register(64, is_uniform),
        );
        let a = register(24, is_uniform && code != R2UR);
        let (b, c) = match form {
            1 => (register(32, is_uniform), last),
            2 => (last, immediate),
            3 => (last, None),
            4 => (immediate, last),
            6 => (register(32, true), last),
            7 => (last, register(32, true)),
            _ => (None, last),
        };
        let signed = |value: Option<u32>, bit: u32| {
            Some(if word.has(bit) {
                value?.wrapping_neg()
            } else {
                value?
            })
        };
        let addend = if form == 4 { b } else { signed(b, 63) };
        let wide = || Some(u64::from(c?) << 32 | u64::from(a?));
        let table = |table: u32, inputs: [u32; 3]| {
            let row = |row: u32| {
                (0..3).fold(!0, |all, nth| {
                    all & if row >> (2 - nth) & 1 == 1 {
                        inputs[nth]
                    } else {
                        !inputs[nth]
                    }
                })
            };
            (0..8)
                .filter(|row| table >> row & 1 == 1)
                .fold(0, |any, own| any | row(own))
        };
        let source = self.predicate(word, 87, is_uniform);
        let value = || match code {
            S2R => (word.bits(72, 8) == THREAD_X).then_some(thread),
            // From sm_120 on, it may move 64 bits.
            MOV => b.filter(|_| !word.has(80)),
            R2UR => a,
            SEL => {
                if source? {
                    a
                } else {
                    b
                }
            }
            // Only a value from the first thread is known.
            SHFL => a.filter(|_| {
                word.bits(58, 2) == 0
                    && if form < 4 {
                        register(32, false) == Some(0)
                    } else {
                        word.bits(53, 5) == 0
                    }
            }),
            LOP3 => Some(table(word.bits(72, 8), [a?, b?, c?])),
            SHF if b? < 32 && word.has(76) && word.has(80) => Some(if word.has(73) {
                c? >> b?
            } else {
                (c? as i32 >> b?) as u32
            }),
            SHF if b? < 32 && word.has(76) => Some((wide()? >> b?) as u32),
            SHF if b? < 32 && !word.has(80) => Some(a? << b?),
            VIADD if word.bits(72, 8) == 0 => Some(a?.wrapping_add(addend?)),
            // This bit adds a carry.
            _ if word.has(74) => None,
            IADD3 => Some(
                signed(a, 72)?
                    .wrapping_add(addend?)
                    .wrapping_add(signed(c, 75)?),
            ),
            IMAD if [1, 4, 6].contains(&form) || !word.has(63) || form == 2 => Some(
                a?.wrapping_mul(b?)
                    .wrapping_add(if form == 2 { c? } else { signed(c, 75)? }),
            ),
            LEA if word.bits(72, 2) == 0 => Some(addend?.wrapping_add(if word.has(80) {
                (wide()? << word.bits(75, 5) >> 32) as u32
            } else {
                a? << word.bits(75, 5)
            })),
            _ => None,
        };
        let flag = || match code {
            ISETP if !word.has(72) && !word.has(80) => {
                let order = if word.has(73) {
                    (a? as i32).cmp(&(b? as i32))
                } else {
                    a?.cmp(&b?)
                };
                let holds = word.has(76 + (order as i32 + 1) as u32);
                match word.bits(74, 2) {
                    0 => and(Some(holds), source),
                    1 => and(Some(!holds), source.map(|source| !source)).map(|neither| !neither),
                    _ => None,
                }
            }
            LOP3 if source == Some(false) && !word.has(80) => Some(value()? != 0),
            PLOP3 if form == 4 => {
                let inputs = [
                    source?,
                    self.predicate(word, 77, is_uniform)?,
                    self.predicate(word, 68, is_uniform || word.has(67))?,
                ];
                Some(
                    table(
                        word.bits(72, 5) << 3 | word.bits(64, 3),
                        inputs.map(u32::from),
                    ) & 1
                        == 1,
                )
            }
            _ => None,
        };
        (value(), flag())
    }
}
