//! A cubin's unwinding table, which has each function's own frame and the registers that it saves.
//!
//! `.debug_frame` is 64-bit DWARF. An entry is 12 bytes of length, 8 that point to its common part,
//! 8 of the function's address, which has a relocation, 8 of its size, and then instructions.

use foldhash::{HashMap, HashMapExt};

use super::sections::File;
use super::window::{u32_at, u64_at};

#[derive(Default)]
pub struct Frame {
    pub bytes: u32,
    /// For each register, the offset in the function by which it has been saved.
    pub saved_by: Vec<u64>,
}

/// Frames by a symbol's index and the function's offset from that symbol.
pub type Frames = HashMap<(usize, u64), Frame>;

/// Leaves out what it cannot read.
pub fn frames(file: &File) -> Frames {
    let table = file.data(".debug_frame", "").unwrap_or_default();
    let entry = |relocation: &[u8]| {
        let address = usize::try_from(u64_at(relocation, 0).ok()?).ok()?;
        let start = address.checked_sub(20)?;
        u32_at(table, start).ok().filter(|mark| *mark == u32::MAX)?;
        let end = usize::try_from(u64_at(table, start + 4).ok()?)
            .ok()?
            .checked_add(start + 12)?;
        // A short relocation leaves its addend in the table.
        let offset = u64_at(relocation, 16)
            .or_else(|_| u64_at(table, address))
            .ok()?;
        let symbol = u32_at(relocation, 12).ok()? as usize;
        Some(((symbol, offset), frame(table.get(address + 16..end)?)?))
    };
    let mut frames = Frames::new();
    for (name, size) in [(".rel.debug_frame", 16), (".rela.debug_frame", 24)] {
        let relocations = file.data(name, "").unwrap_or_default();
        frames.extend(relocations.chunks_exact(size).filter_map(entry));
    }
    frames
}

/// `None` for an instruction that ptxas is not known to write.
fn frame(mut program: &[u8]) -> Option<Frame> {
    let (mut frame, mut offset) = (Frame::default(), 0_u64);
    while let Some(opcode) = program.split_off_first() {
        match opcode {
            // nop
            0x00 => {}
            // advance_loc4
            0x04 => offset += 4 * u64::from(u32_at(program.split_off(..4)?, 0).ok()?),
            // restore_extended, undefined, same_value
            0x06..=0x08 => _ = number(&mut program)?,
            // offset_extended, register, def_cfa, expression, val_expression: a register, and a number
            0x05 | 0x09 | 0x0c | 0x10 | 0x16 => {
                let (_, value) = (number(&mut program)?, number(&mut program)?);
                match opcode {
                    0x05 => frame.saved_by.push(offset),
                    0x0c => frame.bytes = frame.bytes.max(value.try_into().ok()?),
                    0x10 | 0x16 => _ = program.split_off(..usize::try_from(value).ok()?)?,
                    _ => {}
                }
            }
            _ => return None,
        }
    }
    Some(frame)
}

fn number(program: &mut &[u8]) -> Option<u64> {
    let mut reader = gimli::EndianSlice::new(program, gimli::LittleEndian);
    let value = gimli::leb128::read::unsigned(&mut reader).ok()?;
    *program = reader.slice();
    Some(value)
}
