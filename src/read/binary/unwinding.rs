//! A cubin's unwinding table, which has each function's own frame and the registers that it saves.
//!
//! `.debug_frame` is 64-bit DWARF. An entry is 12 bytes of length, 8 that point to its common part,
//! 8 of the function's address, which has a relocation, 8 of its size, and then instructions.

use foldhash::HashMap;
use gimli::{EndianSlice, LittleEndian, Reader};

use super::sections::File;
use super::window::{slice, u32_at, u64_at};

#[derive(Default)]
pub struct Frame {
    pub bytes: u32,
    /// For each register, the offset in the function by which it has been saved.
    pub saved_by: Vec<u64>,
}

/// Frames by a symbol's index and the function's offset from that symbol. Leaves out what it cannot read.
pub fn frames(file: &File) -> HashMap<(usize, u64), Frame> {
    let table = file.data(".debug_frame", "").unwrap_or_default();
    let entry = |(address, symbol, offset): (usize, usize, u64)| {
        let entry = table.get(address.checked_sub(20)?..)?;
        u32_at(entry, 0).ok().filter(|mark| *mark == u32::MAX)?;
        let program = slice(entry, 12, u64_at(entry, 4).ok()?).ok()?.get(24..)?;
        Some(((symbol, offset), frame(program)?))
    };
    let relocations = file.relocations(".debug_frame").unwrap_or_default();
    relocations.into_iter().filter_map(entry).collect()
}

/// `None` for an instruction that ptxas is not known to write.
fn frame(program: &[u8]) -> Option<Frame> {
    let mut program = EndianSlice::new(program, LittleEndian);
    let (mut frame, mut offset) = (Frame::default(), 0_u64);
    while let Ok(opcode) = program.read_u8() {
        match opcode {
            // nop
            0x00 => {}
            // advance_loc4
            0x04 => offset += 4 * u64::from(program.read_u32().ok()?),
            // restore_extended, undefined, same_value
            0x06..=0x08 => _ = program.read_uleb128().ok()?,
            // offset_extended, register, def_cfa, expression, val_expression: a register, and a number
            0x05 | 0x09 | 0x0c | 0x10 | 0x16 => {
                let (_, value) = (program.read_uleb128().ok()?, program.read_uleb128().ok()?);
                match opcode {
                    0x05 => frame.saved_by.push(offset),
                    0x0c => frame.bytes = frame.bytes.max(value.try_into().ok()?),
                    0x10 | 0x16 => program.skip(value.try_into().ok()?).ok()?,
                    _ => {}
                }
            }
            _ => return None,
        }
    }
    Some(frame)
}
