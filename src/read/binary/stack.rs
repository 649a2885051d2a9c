//! How much of a kernel's stack the toolkit's own code may take. The rest holds the user's values.

use anyhow::Result;

use super::loops::INSTRUCTION_BYTES;
use super::sections::{File, attributes};
use super::spills::{Routine, accesses};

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
const LEAST_PRINTF_BYTES: u32 = 8;

/// `printf` is the symbol of `vprintf`. `None` for a kernel with no stack, and where spills may be what fills it.
pub fn for_toolkit(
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
    if kernel.figures.spill_bytes() > Some(0)
        || own.iter().any(|other| {
            !other.is_kernel && !other.is_toolkits() && other.figures.spill_bytes() != Some(0)
        })
    {
        return Ok(None);
    }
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
    let loads = accesses(code, &starts)
        .into_iter()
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
    Ok(Some(match prints && !loads_array {
        // The arguments of `printf` are only stored.
        true => stack,
        false => stack.min(
            FLOAT_BYTES * u32::from(floats > 0)
                + DOUBLE_BYTES * u32::from(has_double)
                + LEAST_PRINTF_BYTES * u32::from(prints),
        ),
    }))
}
