//! What a policy says about one kernel.

use crate::gpu::{self, Target};
use crate::model::{BlockOrigin, Figures, Function, Launch, Level, Metric, Rule, Standing};

/// As a launch bound this is HIP's default, and says nothing of the size.
const LARGEST_BLOCK: u32 = 1024;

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

    /// As if the policy had these rules at `notice`.
    pub fn excusing(mut self, rules: &[Rule]) -> Self {
        for &rule in rules {
            self.rules[rule as usize].level = Level::Notice;
        }
        self
    }

    /// As if the policy said nothing of launches.
    pub fn without_block(&self) -> Self {
        Self {
            block_size: None,
            dynamic_shared: 0,
            ..*self
        }
    }

    /// A row's figures in any launch.
    pub fn standing_of(&self, row: &Function) -> Standing {
        self.standing(row.figures, None, row.arch.as_deref().and_then(gpu::find))
    }

    /// The figures with the block that applies to them, in this launch or in any.
    pub fn standing(
        &self,
        figures: Figures,
        launch: Option<&Launch>,
        arch: Option<&'static dyn Target>,
    ) -> Standing {
        let by_registers = arch
            .zip(figures.registers)
            .map(|(arch, registers)| arch.max_block_size(registers));
        let blocks = [
            self.block_size.zip(Some(BlockOrigin::Policy)),
            launch.map(|launch| (launch.threads, launch.origin)),
            figures
                .launch_bound
                .filter(|&bound| bound < LARGEST_BLOCK)
                .zip(Some(BlockOrigin::LaunchBound)),
        ];
        let (block_size, block_origin) = figures
            .registers
            .and(blocks.into_iter().flatten().next())
            .unzip();
        let launch = launch.filter(|_| self.dynamic_shared == 0);
        Standing {
            figures,
            block_size,
            block_origin,
            dynamic_shared: launch
                .and_then(|launch| launch.dynamic_shared)
                .unwrap_or(self.dynamic_shared),
            lacks_opt_in: launch.is_some_and(|launch| launch.lacks_opt_in),
            max_block_size: by_registers.map(|size| size.min(figures.launch_bound.unwrap_or(size))),
        }
    }
}
