//! What rules and fixes may ask of a GPU, whoever made it.

use crate::model::{Figures, Standing};

/// What a kernel asks of a GPU.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub figures: Figures,
    pub dynamic_shared: u32,
    /// Where it is unknown, only the registers count.
    pub block_size: Option<u32>,
}

impl From<&Standing> for Load {
    fn from(standing: &Standing) -> Self {
        Self {
            figures: standing.figures,
            dynamic_shared: standing.dynamic_shared,
            block_size: standing.block_size,
        }
    }
}

impl Load {
    /// A kernel that uses nothing but registers.
    pub fn of_registers(registers: u32, block_size: Option<u32>) -> Self {
        Self {
            block_size,
            ..Self::default()
        }
        .with_registers(registers)
    }

    pub fn with_registers(mut self, registers: u32) -> Self {
        self.figures.registers = Some(registers);
        self
    }

    pub fn registers(&self) -> u32 {
        self.figures.registers.unwrap_or(0)
    }

    /// Static and dynamic shared memory together.
    pub fn shared(&self) -> u32 {
        self.figures
            .shared
            .unwrap_or(0)
            .saturating_add(self.dynamic_shared)
    }
}

/// The limits of one architecture.
pub trait Target: std::fmt::Debug + Sync {
    /// What occupancy is counted in, such as `warps per SM`.
    fn unit(&self) -> &'static str;

    /// What the threads of a block run on together, such as `SM`.
    fn block_holder(&self) -> &'static str;

    /// Per thread.
    fn max_registers(&self) -> u32;

    fn max_shared_per_block(&self) -> u32;

    /// The same for a kernel whose program does not ask for more.
    fn max_shared_without_opt_in(&self) -> u32;

    /// The largest block that launches.
    fn max_block_size(&self, registers: u32) -> u32;

    /// Whether blocks take their barriers from one pool, so that those can limit occupancy.
    fn shares_barriers(&self) -> bool;

    fn max_occupancy(&self) -> u32;

    /// In whole blocks where the block size is known. It is 0 where such a block does not launch.
    fn occupancy(&self, load: &Load) -> u32;

    /// The blocks that run side by side, where the block size is known.
    fn blocks(&self, load: &Load) -> Option<u32>;

    /// The largest second argument of `__launch_bounds__` that leaves a kernel these registers.
    fn minimum(&self, registers: u32, threads: u32) -> u32;

    /// Whether that argument could be met by a kernel that needs nothing but threads.
    fn has_room_for(&self, minimum: u32, threads: u32) -> bool;
}

/// A range of register counts that all give the same occupancy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub min_registers: u32,
    pub max_registers: u32,
    pub occupancy: u32,
}

impl dyn Target {
    /// By the register limit alone.
    pub fn occupancy_at(&self, registers: u32) -> u32 {
        self.occupancy(&Load::of_registers(registers, None))
    }

    /// The highest register count that keeps the occupancy of `registers`.
    pub fn top_of_step(&self, registers: u32, block_size: Option<u32>) -> u32 {
        registers + self.headroom(&Load::of_registers(registers, block_size))
    }

    /// The registers that a kernel can gain and keep its occupancy.
    pub fn headroom(&self, load: &Load) -> u32 {
        let own = self.occupancy(load);
        // Occupancy never rises with the count, so the top of the step can be searched for.
        let (mut kept, mut most) = (load.registers(), self.max_registers());
        while kept < most {
            let middle = (kept + most).div_ceil(2);
            match self.occupancy(&load.with_registers(middle)) == own {
                true => kept = middle,
                false => most = middle - 1,
            }
        }
        kept - load.registers()
    }

    /// Occupancy against registers, from the fewest registers up.
    pub fn staircase(&self, load: &Load) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        for registers in 1..=self.max_registers() {
            let occupancy = self.occupancy(&load.with_registers(registers));
            match steps.last_mut() {
                Some(step) if step.occupancy == occupancy => step.max_registers = registers,
                _ => steps.push(Step {
                    min_registers: registers,
                    max_registers: registers,
                    occupancy,
                }),
            }
        }
        steps
    }
}
