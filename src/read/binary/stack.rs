//! How much of a kernel's stack holds the user's arrays, and not spills or the toolkit's values.

use anyhow::Result;

use super::loops::INSTRUCTION_BYTES;
use super::sections::{File, attributes};
use super::spills::{Routine, accesses, marked};

/// `EIATTR_EXTERNS`: the symbols from outside that a kernel calls.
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
const LD: u16 = 0x180;

/// `printf` is the symbol of `vprintf`. `None` for a kernel with no stack.
pub fn for_arrays(
    file: &File,
    kernel: &Routine,
    routines: &[Routine],
    printf: Option<u32>,
) -> Result<Option<u32>> {
    let Some(stack @ 1..) = kernel.figures.stack else {
        return Ok(None);
    };
    let own = Vec::from_iter(
        routines
            .iter()
            .filter(|other| other.section == kernel.section),
    );
    let spilled: u32 = own
        .iter()
        .filter_map(|routine| routine.figures.spill_stores)
        .sum();
    let spills = marked(file, &kernel.name)?.unwrap_or_default();
    let code = file.data(".text.", &kernel.name)?;
    let (instructions, _) = code.as_chunks::<INSTRUCTION_BYTES>();
    let floats = instructions
        .iter()
        .filter(|word| word[4..8] == FLOAT_LIMIT.to_le_bytes())
        .count();
    let has_double = own.iter().any(|other| other.name.contains(DOUBLE_PATH))
        || routines
            .iter()
            .any(|other| other.name.starts_with(DOUBLE_PATH));
    let starts = Vec::from_iter(
        own.iter()
            .map(|routine| (routine.start, routine.is_toolkits())),
    );
    let mut uses = accesses(code, &starts);
    uses.retain(|mark| {
        spills
            .binary_search_by_key(&mark.offset, |spill| spill.offset)
            .is_err()
    });
    let loads = uses
        .iter()
        .filter(|mark| mark.loads > 0 && (mark.index.is_some() || !has_double));
    let loads = Vec::from_iter(loads.map(|mark| mark.index));
    let is_slow_path = |own: &[Option<u8>]| own[0].is_some() && own == [own[0]; FLOAT_LOADS];
    let loads_array = loads.len() > FLOAT_LOADS * floats
        && !(floats > 0 && loads.chunks(FLOAT_LOADS).all(is_slow_path));
    let calls_printf = |(id, symbols): (u8, &[u8])| {
        id == EXTERNS
            && symbols
                .chunks(4)
                .any(|index| printf.is_some_and(|own| own.to_le_bytes() == index))
    };
    let prints = attributes(file.data(".nv.info.", &kernel.name)?)
        .flatten()
        .any(calls_printf);
    let for_paths = FLOAT_BYTES * u32::from(floats > 0) + DOUBLE_BYTES * u32::from(has_double);
    // The formats are among the file's initial values.
    let conversions = memchr::memchr_iter(b'%', file.data(".nv.global.init", "")?).count() as u32;
    let for_printf =
        u32::from(prints) * conversions.saturating_add(1).saturating_mul(ARGUMENT_BYTES);
    let loads_by_pointer = !uses.is_empty()
        && instructions
            .iter()
            .any(|word| u16::from_le_bytes([word[0], word[1]]) & 0x1ff == LD)
        && stack.saturating_sub(for_paths).saturating_sub(for_printf)
            > spilled.next_multiple_of(16);
    let others = for_paths + ARGUMENT_BYTES * u32::from(prints) + 4 * u32::from(spilled > 0);
    // The arguments of `printf` are only stored, and spills are marked.
    let has_none = (prints || spilled > 0) && !loads_array && !loads_by_pointer;
    Ok(Some(if has_none {
        0
    } else {
        stack.saturating_sub(others)
    }))
}
