//! What a policy says about one kernel.

use crate::model::{Figures, Level, Metric, Rule, Standing};
use crate::target::{Load, Target};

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

/// Absolute limits, each under the metric that owns its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budgets(pub Figures);

impl Budgets {
    pub fn of(&self, metric: Metric) -> Option<u32> {
        self.0[metric.budget()?.0]
    }

    pub(super) fn or(mut self, other: Self) -> Self {
        for &metric in Metric::ALL {
            self.0[metric] = self.0[metric].or(other.0[metric]);
        }
        self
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

    /// What a kernel with these figures and this block size asks of the GPU.
    pub fn load(&self, standing: &Standing) -> Load {
        Load {
            figures: standing.figures,
            dynamic_shared: self.dynamic_shared,
            block_size: standing.block_size,
        }
    }

    /// The figures with the block size that applies to them and the largest that launches.
    pub fn standing(&self, figures: Figures, arch: Option<&'static dyn Target>) -> Standing {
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
