//! The figures that are measured, as one table.
//!
//! The baseline, the JSON, the listing, comparisons and budgets all follow from it. A new metric
//! is a row here, and the line of a reader that fills it in.

use serde::{Deserialize, Serialize};

use crate::util::table;

/// Hands the table to a macro: [`Metric`] and [`Figures`] are made from it here, and the keys of
/// budgets in `config/policy`. A row is the variant, the key, any budget, and the rest.
macro_rules! with_metrics {
    ($make:ident) => {
        $make! {
            Registers, registers, [max_registers: "A budget for registers per thread."] => MetricInfo {
                label: "registers", unit: "", brief: "registers", column: Some("registers"),
                stored: Stored::Number, ..MetricInfo::COST
            },
            /// The part of `registers` that is for matrix instructions.
            #[serde(skip_serializing_if = "Option::is_none")]
            AccumulatorRegisters, accumulator_registers, [] => MetricInfo {
                label: "AGPRs", unit: "", brief: "AGPRs", column: Some("AGPRs"),
                role: Role::Detail, stored: Stored::Number, ..MetricInfo::COST
            },
            /// The VGPRs allocated, `registers` included, where the compiler pads them to hold occupancy down.
            #[serde(skip_serializing_if = "Option::is_none")]
            ReservedRegisters, reserved_registers, [] => MetricInfo {
                label: "reserved VGPRs", unit: "", brief: "VGPRs reserved",
                judged: Some(|figures| figures.reserved_registers.or(Some(0))), ..MetricInfo::COST
            },
            /// Those that a wave's threads share.
            #[serde(skip_serializing_if = "Option::is_none")]
            ScalarRegisters, scalar_registers, [] => MetricInfo {
                label: "SGPRs", unit: "", brief: "SGPRs", column: Some("SGPRs"),
                stored: Stored::Number, ..MetricInfo::COST
            },
            /// A count of the kernel's own, without its callees'.
            #[serde(skip_serializing_if = "Option::is_none")]
            SpilledRegisters, spilled_registers, [] => MetricInfo {
                label: "spilled VGPRs", unit: "", brief: "VGPRs spilled", column: Some("spilled VGPRs"),
                stored: Stored::Spill, shares_budget: Some(Metric::SpillStores), budget_units: 4,
                ..MetricInfo::COST
            },
            /// They go to vector registers.
            #[serde(skip_serializing_if = "Option::is_none")]
            SpilledScalarRegisters, spilled_scalar_registers, [] => MetricInfo {
                label: "spilled SGPRs", unit: "", brief: "SGPRs spilled", column: Some("spilled SGPRs"),
                stored: Stored::Spill, ..MetricInfo::COST
            },
            SpillStores, spill_stores,
            [max_spill_bytes: "A budget for bytes of spill stores, and for bytes of spill loads."] => MetricInfo {
                label: "spill stores", brief: "B spilled", column: Some("spill stores"),
                stored: Stored::Spill, of_device_functions: true, ..MetricInfo::COST
            },
            SpillLoads, spill_loads, [] => MetricInfo {
                label: "spill loads", brief: "B spilled", column: Some("spill loads"),
                stored: Stored::Spill, of_device_functions: true,
                shares_budget: Some(Metric::SpillStores), ..MetricInfo::COST
            },
            /// The function's own frame.
            Stack, stack, [max_stack: "A budget for bytes of stack, callees included."] => MetricInfo {
                label: "stack", brief: "B stack", column: Some("stack"), stored: Stored::Size,
                of_device_functions: true, judged: Some(Figures::total_stack), ..MetricInfo::COST
            },
            /// The frame together with those of its callees.
            CumulativeStack, cumulative_stack, [] => MetricInfo { role: Role::Detail, ..MetricInfo::COST },
            /// The part of the frame that is neither the toolkit's nor only spills, where machine code was read.
            #[serde(skip_serializing_if = "Option::is_none")]
            ArrayStack, array_stack, [] => MetricInfo { role: Role::Detail, ..MetricInfo::COST },
            Shared, shared, [max_shared: "A budget for bytes of static shared memory."] => MetricInfo {
                label: "shared memory", brief: "B shared", column: Some("shared"),
                role: Role::BlockCost, stored: Stored::Size, ..MetricInfo::COST
            },
            /// ptxas leaves it out when there is none.
            Local, local, [] => MetricInfo {
                label: "local memory", brief: "B local",
                judged: Some(|figures| figures.local.or(Some(0))), ..MetricInfo::COST
            },
            /// Known only on the architectures where they limit occupancy. Zero is judged as one, which costs nothing.
            Barriers, barriers, [] => MetricInfo {
                label: "barriers", unit: "", brief: "barriers", role: Role::BlockCost,
                judged: Some(|figures| Some(figures.barriers?.max(1))), ..MetricInfo::COST
            },
            /// The most registers that a `setmaxnreg.inc` asks for.
            #[serde(skip_serializing_if = "Option::is_none")]
            SetmaxnregInc, setmaxnreg_inc, [] => MetricInfo { label: "setmaxnreg.inc", unit: "", role: Role::Detail, ..MetricInfo::COST },
            /// The fewest that a `setmaxnreg.dec` keeps.
            #[serde(skip_serializing_if = "Option::is_none")]
            SetmaxnregDec, setmaxnreg_dec, [] => MetricInfo { label: "setmaxnreg.dec", unit: "", role: Role::Detail, ..MetricInfo::COST },
            /// The counts of `setmaxnreg.inc`, added up.
            #[serde(skip_serializing_if = "Option::is_none")]
            SetmaxnregTaken, setmaxnreg_taken, [] => MetricInfo { role: Role::Detail, ..MetricInfo::COST },
            /// What those of `setmaxnreg.dec` are below 256, added up.
            #[serde(skip_serializing_if = "Option::is_none")]
            SetmaxnregFreed, setmaxnreg_freed, [] => MetricInfo { role: Role::Detail, ..MetricInfo::COST },
            /// The declared maximum of threads per block.
            LaunchBound, launch_bound, [] => MetricInfo {
                label: "launch bound", unit: " threads", column: Some("bound"),
                role: Role::Limit, ..MetricInfo::COST
            },
        }
    };
}
pub(crate) use with_metrics;

struct MetricInfo {
    /// As in `shared memory 0 → 512 bytes`.
    label: &'static str,
    unit: &'static str,
    /// As in `512 B shared`. Metrics with the same one are added up.
    brief: &'static str,
    /// The heading in tables, if it has a column.
    column: Option<&'static str>,
    role: Role,
    stored: Stored,
    of_device_functions: bool,
    /// The value that rules judge, where that is not the figure as it stands.
    judged: Option<fn(&Figures) -> Option<u32>>,
    shares_budget: Option<Metric>,
    /// How much one unit counts against the budget: a spilled register is 4 bytes.
    budget_units: u32,
}

impl MetricInfo {
    /// Bytes that each thread of a kernel takes.
    const COST: Self = Self {
        label: "",
        unit: " bytes",
        brief: "",
        column: None,
        role: Role::ThreadCost,
        stored: Stored::Optional,
        of_device_functions: false,
        judged: None,
        shares_budget: None,
        budget_units: 1,
    };
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    ThreadCost,
    BlockCost,
    /// It is judged as part of another metric.
    Detail,
    /// The source declares it.
    Limit,
}

/// How a baseline spells a figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    /// Zero is left out, and it is never unknown.
    Number,
    /// Zero is left out, and `spills: unknown` stands for all of these.
    Spill,
    /// Zero is left out, and unknown is the word `unknown`.
    Size,
    /// Unknown is left out, so older baselines lack a new metric and still open.
    Optional,
}

macro_rules! define {
    ($($(#[$doc:meta])* $variant:ident, $key:ident, [$($budget:ident: $about:literal)?] => $row:expr,)*) => {
        table! { pub enum Metric: MetricInfo { $($variant => $row,)* } }

        /// What a compiler reported. `None` is unknown, never zero. Sizes are bytes.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct Figures {
            $($(#[$doc])* pub $key: Option<u32>,)*
        }

        impl std::ops::Index<Metric> for Figures {
            type Output = Option<u32>;
            fn index(&self, metric: Metric) -> &Option<u32> {
                match metric { $(Metric::$variant => &self.$key,)* }
            }
        }

        impl std::ops::IndexMut<Metric> for Figures {
            fn index_mut(&mut self, metric: Metric) -> &mut Option<u32> {
                match metric { $(Metric::$variant => &mut self.$key,)* }
            }
        }

        impl Metric {
            /// In a baseline and in JSON.
            pub const fn key(self) -> &'static str {
                match self { $(Self::$variant => stringify!($key),)* }
            }

            /// The metric whose budget holds for this one, and that budget's key in a policy.
            pub fn budget(self) -> Option<(Self, &'static str)> {
                let owner = self.row().shares_budget.unwrap_or(self);
                let keys: &[&str] = match owner { $(Self::$variant => &[$(stringify!($budget))?],)* };
                Some((owner, keys.first()?))
            }
        }
    };
}
with_metrics!(define);

impl Metric {
    /// Those of which less is better: a thread's, then a block's.
    pub fn costs() -> impl Iterator<Item = Self> + Clone {
        let with = |role: Role| {
            Self::ALL
                .iter()
                .copied()
                .filter(move |metric| metric.row().role == role)
        };
        with(Role::ThreadCost).chain(with(Role::BlockCost))
    }

    /// Those that a table shows, each with its heading.
    pub fn columns() -> impl Iterator<Item = (Self, &'static str)> + Clone {
        Self::ALL
            .iter()
            .filter_map(|&metric| Some((metric, metric.row().column?)))
    }

    /// Those that count spills.
    pub fn spills() -> impl Iterator<Item = Self> + Clone {
        Self::costs().filter(|metric| metric.stored() == Stored::Spill)
    }

    /// What this value takes of the metric's budget.
    pub fn against_budget(self, value: u32) -> u32 {
        value.saturating_mul(self.row().budget_units)
    }

    pub fn is_per_block(self) -> bool {
        matches!(self.row().role, Role::BlockCost | Role::Limit)
    }

    pub fn is_limit(self) -> bool {
        self.row().role == Role::Limit
    }

    pub fn label(self) -> &'static str {
        self.row().label
    }

    /// It starts with a space, unless there is none.
    pub fn unit(self) -> &'static str {
        self.row().unit
    }

    pub fn brief(self) -> &'static str {
        self.row().brief
    }

    pub fn stored(self) -> Stored {
        self.row().stored
    }

    pub fn applies_to(self, kind: super::Kind) -> bool {
        kind == super::Kind::Kernel || self.row().of_device_functions
    }

    /// The value that is judged.
    pub fn of(self, figures: &Figures) -> Option<u32> {
        self.row()
            .judged
            .map_or(figures[self], |judged| judged(figures))
    }
}

impl Figures {
    /// Stores and loads, where both are known.
    pub fn spills(&self) -> Option<(u32, u32)> {
        self.spill_stores.zip(self.spill_loads)
    }

    /// Spill stores plus spill loads, where the compiler printed them.
    pub fn spill_bytes(&self) -> Option<u32> {
        Some(self.spill_stores?.saturating_add(self.spill_loads?))
    }

    /// All that is spilled, in the compiler's own unit, where it said.
    pub fn spilled(&self) -> Option<u32> {
        let registers = || {
            Some(
                self.spilled_registers?
                    .saturating_add(self.spilled_scalar_registers?),
            )
        };
        self.spill_bytes().or_else(registers)
    }

    /// The stack that a launch needs: with callees, where that is known.
    pub fn total_stack(&self) -> Option<u32> {
        self.cumulative_stack.max(self.stack)
    }

    /// Without the figures that add nothing, which one tool prints and another leaves out.
    pub fn stored(self) -> Self {
        Self {
            cumulative_stack: self
                .cumulative_stack
                .filter(|&bytes| bytes > self.stack.unwrap_or(0)),
            local: self.local.filter(|&bytes| bytes > 0),
            barriers: self.barriers.filter(|&count| count > 1),
            ..self
        }
    }

    /// Only the figures that a device link leaves as they are.
    pub fn without_callees(self) -> Self {
        Self {
            spill_stores: self.spill_stores,
            spill_loads: self.spill_loads,
            launch_bound: self.launch_bound,
            ..Self::default()
        }
    }

    /// All that a thread keeps in local memory, under whichever name the compiler prints it.
    pub fn local_memory(&self) -> Option<u32> {
        self.total_stack().max(self.local)
    }

    /// Each cost that both know: this one's value and the other's.
    pub fn shared_costs<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (u32, u32)> + 'a {
        let known = |metric: &Metric| self[*metric].is_some() && other[*metric].is_some();
        Metric::costs()
            .filter(known)
            .filter_map(|metric| metric.of(self).zip(metric.of(other)))
    }

    /// Whether every cost that both know is the same.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.shared_costs(other).all(|(own, other)| own == other)
    }
}
