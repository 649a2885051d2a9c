//! How much of a kernel's stack holds the user's arrays, and not spills or the toolkit's values.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::HashMap;
use itertools::Itertools;
use object::read::elf::Sym;
use object::{LittleEndian as LE, SymbolIndex, elf};
use regex::bytes::regex;

use super::loops::INSTRUCTION_BYTES;
use super::sections::{File, attributes};
use super::spills::{Mark, Routine, accesses, marked};

/// `EIATTR_EXTERNS`: the symbols from outside that a function calls.
const EXTERNS: u8 = 0x0f;
/// 105615.0, above which `sinf` and its kin take their slow path. Calls with one argument share the comparison.
/// Each path has three loads through one register.
const FLOAT_LIMIT: u32 = 0x47ce_4780;
const FLOAT_LOADS: usize = 3;
const FLOAT_BYTES: u32 = 32;
/// The slow path of `sin` and its kin is a function. It takes 40 bytes, and before CUDA 13 a result by its address.
const DOUBLE_PATH: &str = "__internal_trig_reduction_slowpathd";
const DOUBLE_BYTES: u32 = 48;
const RESULT_BYTES: u32 = 8;
/// What a frame may have beyond its values.
const PADDING: u32 = 16;
/// CUDA's limit for one `printf`.
const MOST_ARGUMENTS: usize = 32;
/// What one argument of `printf` takes at most.
const ARGUMENT_BYTES: u32 = 8;
/// A load from an address that may be in any memory.
const LD: u64 = 0x180;
const CALL_ABS: u64 = 0x143;
const LDCU: u64 = 0x1ac;
/// The constant bank that holds the addresses of a file's variables.
const ADDRESS_BANK: u64 = 4;

pub struct Frames<'a> {
    pub file: &'a File<'a>,
    /// Sorted by their indices.
    pub routines: &'a [Routine],
    /// The symbols that each calls, where those have sections of their own.
    pub calls: &'a HashMap<usize, Vec<usize>>,
    /// The symbol of `vprintf`.
    pub printf: Option<u32>,
}

impl Frames<'_> {
    /// With those of its callees. `None` for a kernel with no stack.
    pub fn arrays(&self, kernel: &Routine) -> Result<Option<u32>> {
        let Some(stack @ 1..) = kernel.figures.total_stack() else {
            return Ok(None);
        };
        let (mut seen, mut pending, mut bytes) = (BTreeSet::new(), vec![kernel], 0_u32);
        while let Some(routine) = pending.pop() {
            if seen.insert(routine.section) && !routine.is_toolkits() {
                bytes = bytes.saturating_add(self.in_frame(routine)?);
                pending.extend(self.callees(routine));
            }
        }
        Ok(Some(bytes.min(stack)))
    }

    fn callees(&self, caller: &Routine) -> impl Iterator<Item = &Routine> {
        let indices = self.calls.get(&caller.index).into_iter().flatten();
        indices
            .filter_map(|index| {
                self.routines
                    .binary_search_by_key(index, |one| one.index)
                    .ok()
            })
            .map(|at| &self.routines[at])
    }

    fn in_frame(&self, routine: &Routine) -> Result<u32> {
        let own = Vec::from_iter(
            self.routines
                .iter()
                .filter(|other| other.section == routine.section),
        );
        // The frames of a kernel's own copies of functions count as its own.
        let stack = own
            .iter()
            .filter_map(|one| one.figures.stack)
            .fold(0, u32::saturating_add);
        let spilled = own
            .iter()
            .filter_map(|one| one.figures.spill_stores)
            .fold(0, u32::saturating_add);
        let code = self.file.data(".text.", &routine.name)?;
        let words = Vec::from_iter(
            code.as_chunks::<INSTRUCTION_BYTES>()
                .0
                .iter()
                .map(|word| u128::from_le_bytes(*word) as u64),
        );
        let limits = words
            .iter()
            .positions(|word| word >> 32 == u64::from(FLOAT_LIMIT))
            .map(|at| (at * INSTRUCTION_BYTES) as u64);
        let with_floats = limits
            .clone()
            .map(|at| {
                own.iter()
                    .map(|one| one.start)
                    .filter(|&start| start <= at)
                    .max()
            })
            .dedup()
            .count();
        let floats = limits.count();
        let is_path = |other: &Routine| other.name.contains(DOUBLE_PATH);
        let for_double = match own.iter().copied().any(is_path) {
            true => DOUBLE_BYTES,
            false => RESULT_BYTES * u32::from(self.callees(routine).any(is_path)),
        };

        let starts = Vec::from_iter(own.iter().map(|one| (one.start, one.is_toolkits())));
        let (mut uses, spills) = (
            accesses(code, &starts),
            marked(self.file, &routine.name)?.unwrap_or_default(),
        );
        uses.retain(|mark| {
            spills
                .binary_search_by_key(&mark.offset, |spill| spill.offset)
                .is_err()
        });
        let word = |mark: &Mark| words[mark.offset as usize / INSTRUCTION_BYTES];
        let place = |mark: &Mark| (word(mark) >> 40) as u32;
        // A function loads what it saved for its caller, such as the return address, into the register that it came from.
        let functions_start = own
            .iter()
            .filter(|one| !one.is_kernel)
            .map(|one| one.start)
            .min();
        let slot = |mark: &Mark| {
            (
                place(mark),
                (word(mark) >> if mark.loads > 0 { 16 } else { 32 }) as u8,
            )
        };
        let (loads, stores): (Vec<_>, Vec<_>) = uses
            .iter()
            .filter(|mark| {
                mark.index.is_none() && functions_start.is_some_and(|start| mark.offset >= start)
            })
            .partition(|mark| mark.loads > 0);
        let stored = BTreeSet::from_iter(stores.into_iter().map(slot));
        let saved = BTreeMap::from_iter(
            loads
                .into_iter()
                .filter(|mark| stored.contains(&slot(mark)))
                .map(|mark| (slot(mark), mark.loads)),
        );
        uses.retain(|mark| mark.index.is_some() || !saved.contains_key(&slot(mark)));
        let spilled = saved.values().copied().fold(spilled, u32::saturating_add);
        let (indexed, fixed): (Vec<_>, Vec<_>) = uses
            .iter()
            .filter(|mark| mark.loads > 0)
            .partition(|mark| mark.index.is_some());
        let is_slow_path = |three: &[&Mark]| {
            three.len() == FLOAT_LOADS && three.iter().all(|mark| mark.index == three[0].index)
        };
        let are_results = for_double > 0
            && fixed.iter().all(|mark| mark.loads == 4)
            && fixed.iter().map(|mark| place(mark)).unique().count() <= 2;
        let fixed = if are_results { 0 } else { fixed.len() };
        let loads_array = indexed.len() + fixed > FLOAT_LOADS * floats
            && !(floats > 0 && fixed == 0 && indexed.chunks(FLOAT_LOADS).all(is_slow_path));

        let rest = stack.saturating_sub(FLOAT_BYTES * with_floats as u32 + for_double);
        let stores = uses
            .iter()
            .filter(|mark| mark.loads == 0 && mark.index.is_none());
        let for_printf = self.for_printf(
            routine,
            &words,
            &stores
                .map(|mark| (mark.offset as usize, place(mark)))
                .collect(),
        )?;
        let may_load_by_pointer = words.iter().any(|word| word & 0x1ff == LD)
            || self.callees(routine).any(|callee| !callee.is_toolkits());
        let stored = uses
            .iter()
            .filter(|mark| mark.loads == 0)
            .unique_by(|mark| place(mark));
        let stores_array = stored.map(|mark| mark.stores).sum::<u32>() > for_printf + stack - rest;
        let has_room = rest.saturating_sub(for_printf) > spilled.next_multiple_of(16) + PADDING;
        // The arguments of `printf` are only stored, and spills are marked.
        let has_none = (for_printf > 0 || spilled > 0 || uses.is_empty())
            && !loads_array
            && !(may_load_by_pointer && (stores_array || has_room));
        let least = if loads_array {
            4
        } else {
            rest.saturating_sub(for_printf.min(ARGUMENT_BYTES)).min(4)
        };
        Ok(if has_none {
            0
        } else {
            rest.saturating_sub(for_printf)
                .saturating_sub(spilled.min(4))
                .max(least)
        })
    }

    /// What the arguments of its `printf` calls take. `stores` has each store's place in the frame, by its offset in the code.
    fn for_printf(
        &self,
        routine: &Routine,
        words: &[u64],
        stores: &BTreeMap<usize, u32>,
    ) -> Result<u32> {
        let is_printf = |index: &[u8]| self.printf.is_some_and(|own| own.to_le_bytes() == index);
        if !attributes(self.file.data(".nv.info.", &routine.name)?)
            .flatten()
            .any(|(id, symbols)| id == EXTERNS && symbols.chunks(4).any(is_printf))
        {
            return Ok(0);
        }
        let in_bank = words.iter().filter(|&word| word >> 54 & 31 == ADDRESS_BANK);
        let slots =
            BTreeSet::from_iter(in_bank.map(|word| {
                (word >> if word & 0x1ff == LDCU { 37 } else { 38 } & 0xffff) as usize
            }));
        let mut used = self.file.relocations(".nv.constant4")?;
        used.retain(|(slot, ..)| slots.contains(slot));
        let relocated = self.file.relocations(&format!(".text.{}", routine.name))?;
        used.extend(&relocated);
        let symbols = self
            .file
            .table
            .symbols(LE, self.file.bytes, elf::SHT_SYMTAB)?;
        let values = self.file.data(".nv.global.init", "")?;
        let format = |&(_, index, _): &(usize, usize, u64)| {
            let symbol = symbols
                .symbol(SymbolIndex(index))
                .ok()
                .filter(|symbol| symbol.st_type() == elf::STT_OBJECT)?;
            values
                .get(symbol.st_value(LE) as usize..)?
                .get(..symbol.st_size(LE) as usize)
        };
        let longest = used
            .iter()
            .filter_map(format)
            .map(argument_bytes)
            .max()
            .filter(|&bytes| bytes > 0);
        // Its caller may give the format.
        let longest = longest
            .or_else(|| values.split(|&byte| byte == 0).map(argument_bytes).max())
            .unwrap_or(0)
            .max(1)
            .next_multiple_of(ARGUMENT_BYTES);

        // Some calls share a buffer. The last store before a call shows which it uses.
        let others = BTreeSet::from_iter(
            relocated
                .iter()
                .filter(|one| Some(one.1 as u32) != self.printf)
                .map(|one| one.0),
        );
        let calls = words
            .iter()
            .positions(|word| word & 0x1ff == CALL_ABS)
            .map(|at| at * INSTRUCTION_BYTES);
        let places = calls
            .filter(|call| !others.contains(call))
            .filter_map(|call| Some(*stores.range(..call).next_back()?.1));
        let buffers = places.sorted().coalesce(|first, next| {
            if next - first < longest {
                Ok(first)
            } else {
                Err((first, next))
            }
        });
        Ok(longest.saturating_mul(buffers.count().max(1) as u32))
    }
}

fn argument_bytes(format: &[u8]) -> u32 {
    let conversions = regex!(r"(?-u)%[-+ #\d.*]*[hlzjt]*[a-zA-Z]")
        .find_iter(format)
        .map(|found| found.as_bytes());
    let sizes = conversions.flat_map(|text| {
        let is_wide = text
            .iter()
            .any(|letter| b"lzjtfegasp".contains(&letter.to_ascii_lowercase()));
        text.iter()
            .filter(|&&letter| letter == b'*')
            .map(|_| 4)
            .chain([if is_wide { 8 } else { 4 }])
    });
    sizes
        .take(MOST_ARGUMENTS)
        .fold(0, |end: u32, size| end.next_multiple_of(size) + size)
}
