//! How many waves fit on a SIMD, by the rules of LLVM's AMDGPU back end.

use super::processor::Processor;
use crate::gpu::{Load, Target};

const MAX_WORKGROUP: u32 = 1024;

impl Target for Processor {
    fn unit(&self) -> &'static str {
        "waves per SIMD"
    }

    fn block_holder(&self) -> &'static str {
        if self.is_rdna && self.simds == 4 {
            "WGP"
        } else {
            "CU"
        }
    }

    fn max_registers(&self) -> u32 {
        self.max_registers
    }

    fn max_shared_per_block(&self) -> u32 {
        self.lds_per_group
    }

    fn max_shared_without_opt_in(&self) -> u32 {
        self.lds_per_group
    }

    fn max_block_size(&self, registers: u32) -> u32 {
        (self.waves_by_registers(registers) * self.simds * self.wave).min(MAX_WORKGROUP)
    }

    fn shares_barriers(&self) -> bool {
        false
    }

    fn max_occupancy(&self) -> u32 {
        self.max_waves
    }

    /// As in the compiler, what registers allow is not rounded to whole workgroups.
    fn occupancy(&self, load: &Load) -> u32 {
        let by_registers = self
            .waves_by_registers(
                load.registers()
                    .max(load.figures.reserved_registers.unwrap_or(0)),
            )
            .min(self.waves_by_scalars(load));
        load.block_size.map_or(by_registers, |threads| {
            let waves = self.groups(load, threads) * threads.div_ceil(self.wave);
            by_registers.min(waves.div_ceil(self.simds))
        })
    }

    fn blocks(&self, load: &Load) -> Option<u32> {
        let threads = load.block_size?;
        let by_waves = (self.occupancy(load) * self.simds).checked_div(threads.div_ceil(self.wave));
        Some(self.groups(load, threads).min(by_waves.unwrap_or(0)))
    }

    fn minimum(&self, registers: u32, _threads: u32) -> u32 {
        self.waves_by_registers(registers)
    }

    fn has_room_for(&self, waves: u32, _threads: u32) -> bool {
        waves <= self.max_waves
    }
}

impl Processor {
    fn waves_by_registers(&self, registers: u32) -> u32 {
        (self.file / self.step / registers.max(1).div_ceil(self.step)).min(self.max_waves)
    }

    /// A SIMD has 800, given out in steps of 16, and each wave takes 16 more for the trap handler. clang before 23
    /// leaves those out, and prints too many waves.
    fn waves_by_scalars(&self, load: &Load) -> u32 {
        match load.figures.scalar_registers.filter(|_| !self.is_rdna) {
            None | Some(..=64) => self.max_waves,
            Some(65..=80) => 8,
            Some(81..=96) => 7,
            Some(_) => 6,
        }
    }

    /// The workgroups that LDS, barriers and the slots for waves allow, or 0 where one does not launch.
    fn groups(&self, load: &Load, threads: u32) -> u32 {
        if !(1..=self.max_block_size(load.registers())).contains(&threads)
            || load.shared() > self.lds_per_group
        {
            return 0;
        }
        let by_slots = match threads.div_ceil(self.wave) {
            // One wave needs no barrier.
            1 => self.max_waves * self.simds,
            waves => (self.max_waves * self.simds / waves).min(self.barriers),
        };
        by_slots.min(self.lds / load.shared().max(1))
    }
}

#[cfg(test)]
mod tests {
    use crate::gpu::{self, Load, amd_name};

    #[test]
    fn equals_the_compilers_remarks() {
        let mut rows = 0;
        for line in include_str!("../../../tests/data/occupancy-amd.csv")
            .lines()
            .skip(1)
        {
            let (id, rest) = line.split_once(',').unwrap();
            let numbers = Vec::from_iter(rest.split(',').map(|cell| cell.parse::<u32>().unwrap()));
            let [wave, cu_mode, vgprs, sgprs, lds, threads, waves] = numbers[..] else {
                panic!("{line}")
            };
            let mut load = Load::of_registers(vgprs, Some(threads));
            (load.figures.scalar_registers, load.figures.shared) = (Some(sgprs), Some(lds));
            let target = gpu::find(&amd_name(id, wave, cu_mode == 1)).unwrap();
            assert_eq!(target.occupancy(&load), waves, "{line}");
            rows += 1;
        }
        assert_eq!(rows, 1242);
    }

    #[test]
    fn scalar_registers_cost_waves_on_every_gfx9_processor_and_no_other() {
        for name in gpu::amd::processor::names() {
            let target = gpu::find(&name).unwrap();
            for (scalars, waves) in [(64, 10), (77, 8), (92, 7), (99, 6)] {
                let mut load = Load::of_registers(8, None);
                load.figures.scalar_registers = Some(scalars);
                let most = target.max_occupancy();
                let expected = if name.starts_with("gfx9") {
                    most.min(waves)
                } else {
                    most
                };
                assert_eq!(target.occupancy(&load), expected, "{name} {scalars}");
            }
        }
    }

    #[test]
    fn the_largest_workgroup_follows_the_compilers_caps() {
        for (name, cap) in [("gfx908", 64), ("gfx90a", 128), ("gfx1100", 192)] {
            let target = gpu::find(name).unwrap();
            assert_eq!(target.max_block_size(cap), 1024, "{name}");
            assert!(target.max_block_size(cap + 1) < 1024, "{name}");
        }
    }

    #[test]
    fn absurd_figures_fit_nowhere() {
        let load = Load {
            dynamic_shared: u32::MAX,
            ..Load::of_registers(u32::MAX, Some(u32::MAX))
        };
        let target = gpu::find("gfx90a").unwrap();
        assert_eq!(
            (target.occupancy(&load), target.blocks(&load)),
            (0, Some(0))
        );
    }
}
