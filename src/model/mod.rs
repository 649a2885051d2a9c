//! The values that flow from a build to a report.

#[cfg(test)]
pub mod arbitrary;
mod cause;
mod diagnostic;
mod evidence;
mod finding;
mod fix;
mod function;
pub mod json;
mod launch;
mod level;
mod lineage;
mod measurement;
mod metric;
mod report;
mod rule;
mod scope;
mod spill;
mod timing;
mod toolchain;
mod unit;
mod verdict;

pub use cause::{Cause, CauseKind, Lines};
pub use diagnostic::{Code, Diagnostic};
pub use evidence::{
    Basis, Effect, Evidence, LaunchDoubt, Moved, Obstacle, OccupancyChange, Overrun,
};
pub use finding::{FLAGS, Finding, Location};
pub use fix::{Fix, FixKind, FixStatus, SourceEdit};
pub use function::{
    Function, Link, Outlook, SETMAXNREG_IGNORED, Standing, UNNAMED, distinct, sort_and_merge,
    units_of,
};
pub use launch::{AnySize, Asker, BlockOrigin, Extent, Launch, Launches, OptIn, Split};
pub use level::Level;
pub use lineage::{Descent, Lineage};
pub use measurement::Measurement;
pub(crate) use metric::with_metrics;
pub use metric::{Figures, Metric, Stored};
pub use report::{Accepted, Loosened, PolicySource, Report, UnitCount};
pub use rule::Rule;
pub(crate) use rule::with_rules;
pub use scope::{DEFAULT_VARIANT, Scope, Shard, check_variant_name};
pub use spill::{SourceLine, Spill, SpillSite};
pub use timing::{Ran, Ratio, Shape, Timed, Trace};
pub use toolchain::{Compiler, Toolchain, ToolchainChange};
pub use unit::Unit;
pub use verdict::Verdict;

/// A string that many rows share.
pub type Text = std::sync::Arc<str>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Kernel,
    /// It runs in its callers' registers, and is a row only while it spills.
    DeviceFunction,
}
