//! How much of a kernel's stack the toolkit's own code may take. The rest holds the user's values.

use anyhow::Result;

use super::loops::INSTRUCTION_BYTES;
use super::sections::{File, attributes};
use super::spills::{Routine, local_access};

/// `EIATTR_EXTERNS`: the kernel calls a function from outside, such as `vprintf`.
const EXTERNS: u8 = 0x0f;
/// 105615.0, above which `sinf` and its kin take their slow path. Each call compares with it.
const FLOAT_LIMIT: u32 = 0x47ce_4780;
const FLOAT_BYTES: u32 = 32;
/// The slow path of `sin` and its kin is a function. It takes 40 bytes, and a result by its address.
const DOUBLE_PATH: &str = "__internal_trig_reduction_slowpathd";
const DOUBLE_BYTES: u32 = 48;
const LOADS_PER_PATH: usize = 4;

/// `None` for a kernel with no stack, and where a callee's spills may be what fills it.
pub fn for_toolkit(file: &File, kernel: &Routine, routines: &[Routine]) -> Result<Option<u32>> {
    let Some(stack @ 1..) = kernel.figures.stack else {
        return Ok(None);
    };
    let own = || {
        routines
            .iter()
            .filter(|other| other.section == kernel.section)
    };
    if own().any(|other| {
        other.is_own_function()
            && !other.name.contains("__internal_")
            && other.figures.spill_bytes() != Some(0)
    }) {
        return Ok(None);
    }
    let (code, _) = file
        .data(".text.", &kernel.name)?
        .as_chunks::<INSTRUCTION_BYTES>();
    let floats = code
        .iter()
        .filter(|word| word[4..8] == FLOAT_LIMIT.to_le_bytes())
        .count();
    let has_double = own().any(|other| other.name.contains(DOUBLE_PATH))
        || routines
            .iter()
            .any(|other| other.name.starts_with(DOUBLE_PATH));
    let loads = code
        .iter()
        .filter_map(local_access)
        .filter(|(_, loaded)| *loaded > 0)
        .count();
    let calls_out = attributes(file.data(".nv.info.", &kernel.name)?)
        .flatten()
        .any(|(id, _)| id == EXTERNS);
    // The arguments of `printf` are only stored.
    let is_for_call = calls_out && loads <= LOADS_PER_PATH * (floats + usize::from(has_double));
    let paths = FLOAT_BYTES * u32::from(floats > 0) + DOUBLE_BYTES * u32::from(has_double);
    Ok(Some(if is_for_call { stack } else { paths }))
}
