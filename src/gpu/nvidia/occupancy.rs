//! How many warps and blocks fit on an SM.

use super::arch::{Allocation, Arch};
use crate::gpu::{Load, Target};

/// Threads per warp.
const WARP: u32 = 32;

impl Target for Arch {
    fn unit(&self) -> &'static str {
        "warps per SM"
    }

    fn block_holder(&self) -> &'static str {
        "SM"
    }

    fn max_registers(&self) -> u32 {
        self.max_registers
    }

    fn max_shared_per_block(&self) -> u32 {
        self.shared_per_block
    }

    fn max_shared_without_opt_in(&self) -> u32 {
        self.shared_per_block.min(48 << 10)
    }

    fn max_block_size(&self, registers: u32) -> u32 {
        let warps = match self.allocation {
            Allocation::PerBlock { .. } => self.warps_by_registers(registers),
            Allocation::PerWarp {
                unit, launch_banks, ..
            } => {
                let warps = self.registers_per_block / registers_per_warp(registers, unit);
                warps - warps % launch_banks
            }
        };
        (warps * WARP).min(self.max_threads_per_block)
    }

    fn shares_barriers(&self) -> bool {
        self.barriers.is_some()
    }

    fn max_occupancy(&self) -> u32 {
        self.max_warps
    }

    fn occupancy(&self, load: &Load) -> u32 {
        match self.blocks(load).zip(load.block_size) {
            Some((blocks, size)) => blocks * size.div_ceil(WARP),
            None => self.warps_per_sm(load.registers()),
        }
    }

    fn blocks(&self, load: &Load) -> Option<u32> {
        let blocks = self.blocks_per_sm(load.registers(), load.shared(), load.block_size?);
        let by_barriers = self
            .barriers
            .zip(load.figures.barriers)
            .and_then(|(all, own)| all.checked_div(own));
        Some(blocks.min(by_barriers.unwrap_or(blocks)))
    }

    fn minimum(&self, registers: u32, threads: u32) -> u32 {
        self.blocks_per_sm(registers, 0, threads)
    }

    fn has_room_for(&self, blocks: u32, threads: u32) -> bool {
        blocks <= self.max_blocks && blocks * threads.div_ceil(WARP) <= self.max_warps
    }
}

impl Arch {
    /// The warps that fit by the register limit alone.
    fn warps_per_sm(&self, registers: u32) -> u32 {
        self.warps_by_registers(registers).min(self.max_warps)
    }

    /// The blocks that fit, or 0 where such a block does not launch.
    /// `shared` is static plus dynamic, as the kernel asks for it.
    fn blocks_per_sm(&self, registers: u32, shared: u32, block_size: u32) -> u32 {
        if block_size == 0
            || block_size > self.max_block_size(registers)
            || shared > self.shared_per_block
        {
            return 0;
        }
        let warps = block_size.div_ceil(WARP);
        let by_registers = match self.allocation {
            Allocation::PerBlock { unit } => {
                let asked = warps.next_multiple_of(2) * WARP * registers.max(1);
                self.registers / asked.next_multiple_of(unit)
            }
            Allocation::PerWarp { .. } => self.warps_by_registers(registers) / warps,
        };
        let taken = (shared + self.shared_reserved).next_multiple_of(self.shared_unit);
        let by_shared = self
            .shared
            .max(taken)
            .checked_div(taken)
            .unwrap_or(u32::MAX);
        by_registers
            .min(by_shared)
            .min(self.max_warps / warps)
            .min(self.max_blocks)
    }

    fn warps_by_registers(&self, registers: u32) -> u32 {
        match self.allocation {
            Allocation::PerBlock { .. } => {
                self.registers / registers_per_warp(registers, 1) / 2 * 2
            }
            Allocation::PerWarp { unit, banks, .. } => {
                self.registers / banks / registers_per_warp(registers, unit) * banks
            }
        }
    }
}

fn registers_per_warp(registers: u32, unit: u32) -> u32 {
    // The clamp keeps a figure from a damaged input from overflowing; such a kernel fits nowhere.
    (registers.clamp(1, 1 << 20) * WARP).next_multiple_of(unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arch(name: &str) -> &'static Arch {
        Arch::find(name).unwrap_or_else(|| panic!("{name}"))
    }

    fn check_table(csv: &str) -> usize {
        let rows = csv.lines().skip(1).map(|line| {
            let (name, rest) = line.split_once(',').unwrap();
            let n: Vec<u32> = rest.split(',').map(|cell| cell.parse().unwrap()).collect();
            let blocks = arch(name).blocks_per_sm(n[0], n[1], n[2]);
            assert_eq!(
                (blocks, arch(name).max_block_size(n[0])),
                (n[3], n[4]),
                "{line}"
            );
            if let Some(&launched) = n.get(5) {
                assert_eq!(blocks > 0, launched == 1, "{line}");
            }
        });
        rows.count()
    }

    #[test]
    fn equals_nvidias_calculator() {
        assert_eq!(
            check_table(include_str!("../../../tests/data/occupancy-calculator.csv")),
            2000
        );
    }

    #[test]
    fn equals_an_h200s_driver() {
        assert_eq!(
            check_table(include_str!("../../../tests/data/occupancy-h200.csv")),
            1008
        );
    }

    #[test]
    fn old_parts_round_per_block() {
        assert_eq!(arch("sm_11").max_block_size(65), 64);
        assert_eq!(arch("sm_13").max_block_size(64), 256);
        assert_eq!(arch("sm_10").blocks_per_sm(10, 0, 256), 3);
        assert_eq!(arch("sm_10").blocks_per_sm(11, 0, 256), 2);
        assert_eq!(arch("sm_20").warps_per_sm(20), 48);
        assert_eq!(arch("sm_20").max_block_size(63), 512);
    }

    #[test]
    fn a_step_ends_at_its_last_count() {
        assert_eq!(crate::gpu::find("sm_70").unwrap().top_of_step(56, None), 56);
        assert_eq!(
            crate::gpu::find("sm_80").unwrap().top_of_step(152, None),
            168
        );
        assert_eq!(
            crate::gpu::find("sm_80")
                .unwrap()
                .top_of_step(40, Some(1024)),
            64
        );
    }

    #[test]
    fn suffixes_name_the_same_part() {
        assert_eq!(arch("sm_90a"), arch("sm_90"));
        assert_eq!(arch("sm_100f"), arch("sm_100"));
        assert!(Arch::find("sm_999").is_none() && Arch::find("sm_+80").is_none());
    }

    #[test]
    fn absurd_figures_fit_nowhere() {
        for arch in &crate::gpu::nvidia::ARCHS {
            assert_eq!(arch.blocks_per_sm(u32::MAX, u32::MAX, u32::MAX), 0);
            assert_eq!(arch.max_block_size(u32::MAX), 0);
        }
    }
}
