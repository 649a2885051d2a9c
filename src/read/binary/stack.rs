//! How much of a kernel's stack holds the user's arrays, and not spills or the toolkit's values.

use std::collections::BTreeSet;

use anyhow::Result;
use foldhash::HashMap;
use object::read::elf::Sym;
use object::{LittleEndian as LE, SymbolIndex, elf};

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
/// What one argument of `printf` takes at most.
const ARGUMENT_BYTES: u32 = 8;
/// A load from an address that may be in any memory.
const LD: u64 = 0x180;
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
        let floats = words
            .iter()
            .filter(|&word| word >> 32 == u64::from(FLOAT_LIMIT))
            .count();
        let has_double = own
            .iter()
            .copied()
            .chain(self.callees(routine))
            .any(|other| other.name.contains(DOUBLE_PATH));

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
        let (indexed, fixed): (Vec<_>, Vec<_>) = uses
            .iter()
            .filter(|mark| mark.loads > 0)
            .partition(|mark| mark.index.is_some());
        let is_slow_path = |three: &[&Mark]| {
            three.len() == FLOAT_LOADS && three.iter().all(|mark| mark.index == three[0].index)
        };
        // A function also loads the registers that it saved for its caller.
        let saved = own.iter().map(|one| one.saved).fold(0, u32::saturating_add);
        let fixed = if has_double || fixed.iter().map(|mark| mark.loads).sum::<u32>() <= saved {
            0
        } else {
            fixed.len()
        };
        let loads_array = indexed.len() + fixed > FLOAT_LOADS * floats
            && !(floats > 0 && fixed == 0 && indexed.chunks(FLOAT_LOADS).all(is_slow_path));

        let rest = stack.saturating_sub(
            FLOAT_BYTES * u32::from(floats > 0) + DOUBLE_BYTES * u32::from(has_double),
        );
        let for_printf = self.for_printf(routine, &words)?;
        let may_load_by_pointer = words.iter().any(|word| word & 0x1ff == LD)
            || self.callees(routine).any(|callee| !callee.is_toolkits());
        let has_room = rest.saturating_sub(for_printf) > spilled.next_multiple_of(16);
        // The arguments of `printf` are only stored, and spills are marked.
        let has_none = (for_printf > 0 || spilled > 0)
            && !loads_array
            && !(may_load_by_pointer && has_room && !uses.is_empty());
        let least = rest.saturating_sub(for_printf.min(ARGUMENT_BYTES)).min(4);
        Ok(if has_none {
            0
        } else {
            rest.saturating_sub(for_printf)
                .saturating_sub(spilled.min(4))
                .max(least)
        })
    }

    /// The most that the arguments of its `printf` calls take, by the conversions in the strings that it refers to.
    fn for_printf(&self, routine: &Routine, words: &[u64]) -> Result<u32> {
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
        used.extend(self.file.relocations(&format!(".text.{}", routine.name))?);
        let symbols = self
            .file
            .table
            .symbols(LE, self.file.bytes, elf::SHT_SYMTAB)?;
        let values = self.file.data(".nv.global.init", "")?;
        let conversions = |index: usize| {
            let symbol = symbols
                .symbol(SymbolIndex(index))
                .ok()
                .filter(|symbol| symbol.st_type() == elf::STT_OBJECT)?;
            let text = values
                .get(symbol.st_value(LE) as usize..)?
                .get(..symbol.st_size(LE) as usize)?;
            Some(memchr::memchr_iter(b'%', text).count())
        };
        let count: usize = BTreeSet::from_iter(used.iter().map(|used| used.1))
            .into_iter()
            .filter_map(conversions)
            .sum();
        Ok((count as u32)
            .saturating_add(1)
            .saturating_mul(ARGUMENT_BYTES))
    }
}
