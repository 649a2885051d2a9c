//! What a rule saw, as data. `report/sentence` puts it into words.

use super::{Metric, OptIn, Text, Timed, ToolchainChange};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    /// The figures that explain the finding.
    pub moved: Vec<Moved>,
    /// The bytes of dynamic shared memory before and after, where they are part of it.
    pub dynamic_shared: Option<(u32, u32)>,
    pub effect: Effect,
    /// It stands for this many OpenMP kernels, to which GCC gives one count, with the name of the one
    /// that needs it.
    pub shared_count: Option<(u32, Option<Text>)>,
    /// Its times against the base commit's, where they settle whether it is slower.
    pub timed: Option<Timed>,
    /// Why a launch that cannot start may do no harm.
    pub launch_doubt: Option<LaunchDoubt>,
    /// Its blocks must all run side by side.
    pub is_cooperative: bool,
    /// Several kernels have this name.
    pub among_namesakes: bool,
    /// The kernel was paired with its old name by a guess.
    pub is_guessed: bool,
    /// The base commit has the same fault.
    pub is_inherited: bool,
    /// Later changes are judged against their parents, so the baseline need not have it.
    pub needs_no_update: bool,
    /// The change loosens the baseline by this, and the build has no such loss.
    pub is_unfounded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moved {
    pub metric: Metric,
    pub before: u32,
    pub after: u32,
}

/// What follows from the figures. Block sizes are threads, and other sizes bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    /// The figures say it all, or with none, the rule's summary does.
    #[default]
    None,

    // Launches
    AboveBound {
        block: u32,
        bound: u32,
        is_policys: bool,
    },
    /// `launched_before` is `None` for a new kernel.
    NoLaunch {
        /// `None` where no size launches.
        block: Option<u32>,
        obstacle: Obstacle,
        launched_before: Option<bool>,
    },

    /// The warps of a block ask for more registers with `setmaxnreg` than it has.
    Overdraft {
        block: u32,
        asked: u32,
        pool: u32,
    },
    MayOverdraw,
    /// A launch has these dynamic shared bytes, which need an opt-in.
    UnseenOptIn {
        bytes: u32,
    },
    /// Before and after. The bytes of some launch are not known.
    LowerOptIn(OptIn, OptIn),

    /// The largest block that launches. `before` is a guess where the old bound is not known.
    LowerLimit {
        before: u32,
        after: u32,
        is_certain: bool,
    },

    // Occupancy
    /// `largest_block` is set where no block size is known: the largest that launches now, and
    /// whether it fell.
    Occupancy {
        change: OccupancyChange,
        largest_block: Option<(u32, bool)>,
    },
    /// The block went from one size to another.
    Resized([u32; 2], OccupancyChange),
    /// What it would have without its limit: the registers, and the occupancy.
    StaleLimit(u32, OccupancyChange),
    UnknownLimits,
    /// The launch bound's block loses nothing, but a smaller one does.
    FreeAtBound {
        bound: u32,
        smaller_blocks: OccupancyChange,
    },
    FreeAtBlockSize(u32),
    WithinStep {
        occupancy: u32,
        unit: &'static str,
        top: u32,
    },
    AsManyBlocks(u32),
    BlockSizeUnknown,
    Gain {
        occupancy: Option<OccupancyChange>,
        is_steep: bool,
    },

    // Spills and local memory
    FirstSpills {
        stores: u32,
        loads: u32,
    },
    /// The same where they are counted in registers.
    FirstSpilledRegisters(Vec<(Metric, u32)>),
    MoreSpills,
    SpillsInRegisters,
    /// The stack grew, and the counts of spills leave callees out.
    CalleeSpills,
    TakenForSpills,
    SpillsUnseen {
        stores: u32,
        loads: u32,
    },
    SpillBudgetUnseen(u32),
    MaySpill,
    MaySpillMore,
    MoreLocalMemory,
    /// The toolkit's own code explains all of it.
    ToolkitStack,
    LocalArray,

    OverBudget(Vec<Overrun>),
    NewNotes(Vec<Text>),

    // Rows that only one side has
    New {
        registers: u32,
        /// Set where another architecture launches larger blocks: the limit here, the limit there, and its name.
        smaller_block: Option<(u32, u32, Text)>,
    },
    Missing,
    /// With the files of the baseline that the run did not cover.
    LeftOut(String),
    Removed,
    /// More, or fewer, namesakes have these figures.
    Recount {
        more: bool,
        registers: u32,
    },
    PartlyRebuilt,
    NoSpillsToCompare,
    /// One side is a lower bound, and the other a count after the device link.
    OtherLinkStage {
        is_linked_now: bool,
    },
    StoppedSpilling,
    /// With what a guess rests on.
    Renamed {
        was: Text,
        guess: Option<&'static str>,
    },

    // Whole runs
    NoBaseline {
        variant: String,
    },
    Toolchain(Box<ToolchainChange>),
    LibraryVersion,
    /// The sources, and for the first of them the flags that went and came.
    Flags(Box<(String, [String; 2])>),
    FlagsUnknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchDoubt {
    OtherArch,
    OldBoundUnknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Registers {
        count: u32,
        largest_block: u32,
    },
    Shared {
        needed: u32,
        most: u32,
    },
    /// `most` is what a block gets without asking.
    NoOptIn {
        needed: u32,
        most: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OccupancyChange {
    pub before: u32,
    pub after: u32,
    /// The vendor's words, such as `warps per SM`.
    pub unit: &'static str,
    pub basis: Basis,
}

/// What an occupancy was counted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    RegistersAlone,
    /// The same, where the kernel's block size is known and launches neither before nor after.
    SmallerBlocks,
    /// Blocks of `size` threads, and how many run side by side.
    Blocks {
        size: u32,
        before: u32,
        after: u32,
    },
    /// The same for a size that is only likely.
    LikelyBlocks {
        size: u32,
        before: u32,
        after: u32,
    },
    /// Blocks of one size before, and of another after.
    ResizedBlocks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overrun {
    pub metric: Metric,
    pub value: u32,
    pub limit: u32,
}
