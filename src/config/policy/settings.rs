//! What a policy says about one kernel.

use crate::model::{Figures, Level, Rule, Standing};
use crate::target::nvidia::Arch;

/// A rule's level, and the line of the policy file that set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    pub level: Level,
    /// `None` for a preset's level.
    pub line: Option<u32>,
}

impl Default for Setting {
    fn default() -> Self {
        Self {
            level: Level::Off,
            line: None,
        }
    }
}

/// Absolute limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budgets {
    pub registers: Option<u32>,
    pub spill_bytes: Option<u32>,
    pub stack: Option<u32>,
    pub shared: Option<u32>,
}

impl Budgets {
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            registers: self.registers.or(other.registers),
            spill_bytes: self.spill_bytes.or(other.spill_bytes),
            stack: self.stack.or(other.stack),
            shared: self.shared.or(other.shared),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub block_size: Option<u32>,
    pub dynamic_shared: u32,
    pub budgets: Budgets,
    rules: [Setting; Rule::ALL.len()],
}

impl Settings {
    pub fn rule(&self, rule: Rule) -> Setting {
        self.rules[rule as usize]
    }

    pub(super) fn set(&mut self, rule: Rule, setting: Setting) {
        self.rules[rule as usize] = setting;
    }

    /// The figures with the block size that applies to them and the largest that launches.
    pub fn standing(&self, figures: Figures, arch: Option<&Arch>) -> Standing {
        let by_registers = arch
            .zip(figures.registers)
            .map(|(arch, registers)| arch.max_block_size(registers));
        Standing {
            figures,
            block_size: figures
                .registers
                .and(self.block_size.or(figures.launch_bound)),
            max_block_size: by_registers.map(|size| size.min(figures.launch_bound.unwrap_or(size))),
        }
    }
}
