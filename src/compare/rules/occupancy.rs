//! `occupancy`: fewer warps fit on an SM.

use super::{BOUND, Change, Hit, REGISTERS, SHARED, Weight, hit};
use crate::target::nvidia::WARP;

/// Occupancy before and after.
pub struct Warps {
    pub before: u32,
    pub after: u32,
    /// The block size before and after; `None` where registers alone were counted.
    block: Option<(u32, u32)>,
}

pub fn warps(change: &Change) -> Option<Warps> {
    let (arch, before) = (change.arch?, change.before?);
    let (old, new) = change.both(|f| f.registers)?;
    let by_registers = Warps {
        before: arch.warps_per_sm(old),
        after: arch.warps_per_sm(new),
        block: None,
    };
    let Some(block) = change.after.block_size else {
        return Some(by_registers);
    };
    // A baseline made from a log has no bound, though the kernel had one.
    let old_block = before.block_size.unwrap_or(block);
    let by_blocks = Warps {
        before: arch.resident_warps(old, change.shared(&before), Some(old_block)),
        after: arch.resident_warps(new, change.shared(&change.after), Some(block)),
        block: Some((old_block, block)),
    };
    // A block that never launched says nothing about the blocks that do.
    Some(if by_blocks.before == 0 && by_blocks.after == 0 {
        by_registers
    } else {
        by_blocks
    })
}

impl Warps {
    pub fn describe(&self) -> String {
        let warps = format!("{} → {} warps per SM", self.before, self.after);
        match self.block {
            Some((old, new)) if old == new => {
                let blocks = |warps: u32| warps / new.div_ceil(WARP);
                format!(
                    "{warps} ({} → {} blocks of {new} threads)",
                    blocks(self.before),
                    blocks(self.after)
                )
            }
            Some(_) => warps,
            None => format!("{warps} by the register limit alone (block size unknown)"),
        }
    }
}

pub fn check(change: &Change) -> Option<Hit> {
    if change.arch.is_none() {
        let (before, after) = change.rise(|f| f.registers)?;
        let message = format!(
            "registers {before} → {after}: the architecture's limits are unknown, so any rise counts as lost occupancy"
        );
        return hit(message, Weight::Usual);
    }
    let warps = warps(change).filter(|warps| warps.after < warps.before)?;
    let causes = if warps.block.is_some() {
        &[REGISTERS, SHARED, BOUND][..]
    } else {
        &[REGISTERS]
    };
    let mut message = format!("{}: {}", change.moved(causes).join(", "), warps.describe());
    if warps.block.is_none() {
        let largest = change.after.max_block_size?;
        message += &if Some(largest) < change.before?.max_block_size {
            format!("; blocks above {largest} threads no longer launch")
        } else {
            format!("; blocks of up to {largest} threads still launch")
        };
    }
    hit(message, Weight::Usual)
}
