//! How deep in loops an instruction is, by the branches that jump back over it.

use std::collections::HashMap;

use super::spills::INSTRUCTION_BYTES;

const BRA: u128 = 0x147;

/// The offsets at which loops start, and those at which they end, each sorted.
pub struct Loops {
    starts: Vec<u64>,
    ends: Vec<u64>,
}

impl Loops {
    /// `generation` is the `90` of `sm_90a`.
    pub fn of(code: &[u8], generation: u32) -> Self {
        let (instructions, _) = code.as_chunks::<INSTRUCTION_BYTES>();
        let back = instructions
            .iter()
            .enumerate()
            .filter_map(|(nth, instruction)| {
                let at = (nth * INSTRUCTION_BYTES) as u64;
                let step = step(u128::from_le_bytes(*instruction), generation)?;
                let to = (at + INSTRUCTION_BYTES as u64).checked_add_signed(step)?;
                (to < at).then_some((to, at))
            });
        // Branches to one place are one loop, which ends with the last.
        let (mut starts, mut ends): (Vec<u64>, Vec<u64>) =
            HashMap::<u64, u64>::from_iter(back).into_iter().unzip();
        starts.sort_unstable();
        ends.sort_unstable();
        Self { starts, ends }
    }

    pub fn depth(&self, offset: u64) -> u32 {
        let begun = self.starts.partition_point(|&start| start <= offset);
        (begun - self.ends.partition_point(|&end| end < offset)) as u32
    }
}

/// How many bytes a branch jumps, from the instruction after it.
fn step(word: u128, generation: u32) -> Option<i64> {
    // Bits 34 to 81, signed. From sm_90 on, bits 16 to 23 come below them.
    let high = ((word >> 34) as i64) << 16 >> 16;
    let words = match generation {
        90.. => high << 8 | (word >> 16 & 0xff) as i64,
        _ => high,
    };
    (word & 0x1ff == BRA).then_some(words * 4)
}
