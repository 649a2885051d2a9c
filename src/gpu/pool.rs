//! The registers that a block's warps share through `setmaxnreg`: those that the block starts with.

use crate::model::{Figures, Split};

const WARP: u32 = 32;
const WARPGROUP_WARPS: u32 = 4;
/// A thread's registers are given out in these.
const UNIT: u32 = 8;

pub struct Pool {
    pub registers: u32,
    /// The least that the warps hold at once.
    pub asked: u32,
    /// They never hold more.
    pub is_exact: bool,
}

impl Pool {
    /// `None` for a kernel in which no warp asks for more.
    pub fn of(figures: &Figures, split: Option<&Split>, threads: u32) -> Option<Self> {
        let (most, start) = (
            figures.setmaxnreg_inc?.min(1024),
            figures.registers?.min(1024).next_multiple_of(UNIT),
        );
        let warps = threads.min(1024).div_ceil(WARP);
        let (rising, least) = (
            warps.min(WARPGROUP_WARPS),
            figures
                .setmaxnreg_dec
                .map_or(start, |least| least.min(start)),
        );
        let at_best = rising * most + (warps - rising) * least;
        let read = split.and_then(|split| split.warps.get(..warps as usize));
        let read = read.map(|warps| {
            warps
                .iter()
                .map(|&own| if own == 0 { start } else { own.min(1024) })
                .sum::<u32>()
        });
        let is_exact = read.is_some() && split.is_some_and(|split| split.is_exact);
        Some(Self {
            registers: WARP * warps * start,
            asked: WARP
                * read
                    .filter(|&read| is_exact || read > at_best)
                    .unwrap_or(at_best),
            is_exact,
        })
    }

    pub fn surely_suffices(&self) -> bool {
        self.is_exact && self.asked <= self.registers
    }
}
