//! Spill counts from machine code.
//!
//! ptxas lists the offset of each instruction that spills or refills, in the function's
//! `.nv.info` section. The sizes of those instructions add up to the bytes that it prints:
//!
//! ```text
//! marks    0x0140, 0x0150, 0x0a00
//! 0x0140   STL.64 [R1], R4          8 bytes of stores
//! 0x0150   STL [R1+8], R6           4 more
//! 0x0a00   LDL.64 R4, [R1]          8 bytes of loads
//! ```
//!
//! A device function also saves its caller's registers. ptxas counts those as spills too, but only
//! the unwinding table lists them.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::lines::Lines;
use super::loops::{INSTRUCTION_BYTES, Loops};
use super::sections::{File, attributes};
use super::unwinding::{self, Frame};
use super::window::u32_at;
use crate::model::{Figures, Function, Spill, Text};

/// `EIATTR_ANNOTATIONS` holds pairs of a kind and an offset.
const ANNOTATIONS: u8 = 0x55;
const SPILL_REFILL: u32 = 1;
/// The attribute's length has 16 bits, so this many marks do not fit.
const TOO_MANY_MARKS: usize = 8192;

const STL: u128 = 0x187;
const LDL: u128 = 0x183;
/// `R1`, as the register of an address.
const STACK_POINTER: u8 = 1;

/// A kernel or a device function.
pub struct Routine {
    /// Its index in the symbol table.
    pub index: usize,
    pub name: Text,
    pub is_kernel: bool,
    pub section: Option<usize>,
    /// Within the section. A kernel's own copies of functions follow it there.
    pub start: u64,
    pub figures: Figures,
    /// The bytes of its spill stores, and of its loads, that only save its caller's registers.
    pub saved: u32,
    /// Where it spills, if the cubin has a line table.
    pub spills: Option<Arc<[Spill]>>,
}

impl Routine {
    /// ptxas does not report its own routines, such as division.
    pub fn is_own_function(&self) -> bool {
        !self.is_kernel && !self.name.contains("__cuda_sm")
    }

    pub fn is_toolkits(&self) -> bool {
        !self.is_kernel && self.name.contains("__internal_")
    }

    /// Its frame and its spills, without the registers that it saves for its caller. Nearly every function that OpenMP
    /// or OpenACC code calls saves some, so counting them would make any edit look like a spill.
    pub fn without_saved(&self) -> Figures {
        let unsaved = |bytes: Option<u32>| Some(bytes?.saturating_sub(self.saved));
        Figures {
            spill_stores: unsaved(self.figures.spill_stores),
            spill_loads: unsaved(self.figures.spill_loads),
            stack: self.figures.stack.or(Some(0)),
            ..Figures::default()
        }
    }

    /// The row of a function of OpenMP or OpenACC code, if it spills more than it saves.
    pub fn offloaded_row(&self, arch: &Text) -> Option<Function> {
        // A file's own copy of a function that others may call too.
        let symbol = self.name.trim_end_matches("_$_internalized");
        let figures = self.without_saved();
        (figures.spill_bytes() > Some(0))
            .then(|| Function::device_function(Some(symbol.into()), Some(arch.clone()), figures))
    }
}

/// One instruction that uses local memory, with its bytes.
pub struct Mark {
    pub offset: u64,
    pub stores: u32,
    pub loads: u32,
    /// The register of its address, where that is not at a fixed place in the frame.
    pub index: Option<u8>,
}

/// Fills in the routines' spills, unless they cannot be told. Returns whether they could for every
/// device function.
pub fn count(file: &File, routines: &mut [Routine], generation: u32) -> Result<bool> {
    let lines = LazyCell::new(|| Lines::of(file));
    let frames = LazyCell::new(|| unwinding::frames(file));
    routines.sort_by_key(|routine| (routine.section, routine.start));
    let mut is_whole = true;
    for together in routines.chunk_by_mut(|a, b| a.section == b.section) {
        let has_functions = together.iter().any(Routine::is_own_function);
        let Some(marks) = marked(file, &together[0].name)? else {
            is_whole &= !has_functions;
            continue;
        };
        let (first, mut rest) = (together[0].index, &marks[..]);
        let code = file.data(".text.", &together[0].name)?;
        let entries = Vec::from_iter(together.iter().map(|routine| routine.start));
        let starts = Vec::from_iter(
            together
                .iter()
                .map(|routine| (routine.start, routine.is_toolkits())),
        );
        let loops = LazyCell::new(|| Loops::of(code, &entries, generation));
        let mut has_frames = false;
        for routine in together.iter_mut().rev() {
            let own;
            (rest, own) = rest.split_at(rest.partition_point(|mark| mark.offset < routine.start));
            let mut saved = 0;
            if has_functions {
                let frame = frames
                    .get(&(first, routine.start))
                    .or(frames.get(&(routine.index, 0)));
                is_whole &= frame.is_some();
                has_frames |= routine.start > 0 && frame.is_some_and(|frame| frame.bytes > 0);
                // A kernel's copies of functions, and a kernel that calls them through pointers, are
                // recorded with the frames of all of them.
                if routine.start > 0 || has_frames {
                    routine.figures.stack = frame.map(|frame| frame.bytes);
                }
                if !routine.is_kernel && routine.figures.stack > Some(0) {
                    saved = frame.map_or(0, |frame| saved_for_caller(frame, routine.start, own));
                }
            }
            routine.saved = saved;
            let total = |bytes: fn(&Mark) -> u32| {
                Some(own.iter().map(bytes).fold(saved, u32::saturating_add))
            };
            routine.figures.spill_stores = total(|mark| mark.stores);
            routine.figures.spill_loads = total(|mark| mark.loads);
            if routine.figures.spill_bytes() > Some(0) {
                routine.spills = lines
                    .as_ref()
                    .map(|lines| places(routine, own, lines, &loops));
            } else if routine.is_kernel && routine.figures.stack > Some(0) {
                routine.spills = lines
                    .as_ref()
                    .map(|lines| places(routine, &accesses(code, &starts), lines, &loops));
            }
        }
    }
    // A kernel's spill counts imply that every spilling device function is listed. If some are
    // unknown, no count is given.
    for routine in routines.iter_mut().filter(|_| !is_whole) {
        (routine.figures.spill_stores, routine.figures.spill_loads) = (None, None);
    }
    routines.sort_by_key(|routine| routine.index);
    Ok(is_whole)
}

/// Saving a caller's registers is put at the function's first instruction.
fn places(routine: &Routine, marks: &[Mark], lines: &Lines, loops: &Loops) -> Arc<[Spill]> {
    let saving = (routine.saved > 0).then_some(Mark {
        offset: routine.start,
        stores: routine.saved,
        loads: routine.saved,
        index: None,
    });
    let mut places: BTreeMap<_, (u32, u32)> = BTreeMap::new();
    for mark in marks.iter().chain(&saving) {
        let chain = lines.chain(routine.section.unwrap_or(0), mark.offset);
        let (stores, loads) = places
            .entry((chain, loops.depth(mark.offset), mark.index.is_some()))
            .or_default();
        (*stores, *loads) = (
            stores.saturating_add(mark.stores),
            loads.saturating_add(mark.loads),
        );
    }
    let spill = |((lines, loop_depth, indexed), (stores, loads))| Spill {
        indexed,
        lines,
        loop_depth,
        stores,
        loads,
    };
    places.into_iter().map(spill).collect()
}

/// The bytes of its caller's registers that a function saves. With `-G` the table lists its
/// ordinary spills too.
fn saved_for_caller(frame: &Frame, start: u64, marks: &[Mark]) -> u32 {
    let is_marked = |end: &&u64| {
        let offset = start
            .wrapping_add(**end)
            .wrapping_sub(INSTRUCTION_BYTES as u64);
        marks
            .binary_search_by_key(&offset, |mark| mark.offset)
            .is_ok()
    };
    let saves = frame.saved_by.iter().filter(|end| !is_marked(end));
    saves.fold(0, |bytes: u32, _| bytes.saturating_add(4))
}

/// The spills in a function's section, in order.
pub fn marked(file: &File, name: &str) -> Result<Option<Vec<Mark>>> {
    let code = file.data(".text.", name)?;
    let (instructions, _) = code.as_chunks::<INSTRUCTION_BYTES>();
    let is_crowded = instructions.len() >= TOO_MANY_MARKS
        && instructions.iter().filter_map(local_access).count() >= TOO_MANY_MARKS;
    if code.is_empty() || is_crowded {
        return Ok(None);
    }
    let mut spills = Vec::new();
    for attribute in attributes(file.data(".nv.info.", name)?) {
        let (ANNOTATIONS, pairs) = attribute? else {
            continue;
        };
        for pair in pairs.chunks(8) {
            let offset = u32_at(pair, 4)?;
            if u32_at(pair, 0)? != SPILL_REFILL {
                // Another kind may have another length.
                return Ok(None);
            }
            let instruction = instructions.get(offset as usize / INSTRUCTION_BYTES);
            // A spill to shared memory is marked too, and is not counted.
            let access = local_access(instruction.context("a spill lies outside its function")?);
            spills.extend(access.map(|(stores, loads)| Mark {
                offset: offset.into(),
                index: None,
                stores,
                loads,
            }));
        }
    }
    spills.sort_unstable_by_key(|mark| mark.offset);
    Ok(Some(spills))
}

/// The uses of local memory in a section, outside the toolkit's functions. Each start says whether its routine is one.
pub fn accesses(code: &[u8], starts: &[(u64, bool)]) -> Vec<Mark> {
    let (instructions, _) = code.as_chunks::<INSTRUCTION_BYTES>();
    let mark = |(at, instruction): (usize, &[u8; INSTRUCTION_BYTES])| {
        let ((stores, loads), offset) =
            (local_access(instruction)?, (at * INSTRUCTION_BYTES) as u64);
        starts
            .iter()
            .filter(|(start, _)| *start <= offset)
            .max()
            .filter(|(_, is_toolkits)| !is_toolkits)?;
        Some(Mark {
            offset,
            stores,
            loads,
            index: Some(instruction[3]).filter(|&register| register != STACK_POINTER),
        })
    };
    instructions.iter().enumerate().filter_map(mark).collect()
}

/// The bytes that an instruction stores to local memory and loads from it, if it does either.
fn local_access(instruction: &[u8; INSTRUCTION_BYTES]) -> Option<(u32, u32)> {
    let word = u128::from_le_bytes(*instruction);
    let bytes = [1, 1, 2, 2, 4, 8, 16, 16][(word >> 73 & 7) as usize];
    match word & 0x1ff {
        STL => Some((bytes, 0)),
        LDL => Some((0, bytes)),
        _ => None,
    }
}
