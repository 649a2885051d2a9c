//! The values that flow from a build to a report. Their serialized forms are the public JSON.

mod diagnostic;
mod finding;
mod kernel;
mod measurement;
mod report;

pub use diagnostic::{Diagnostic, Level, some_of};
pub use finding::{Finding, Fix, FixKind, FixStatus, Location, Rule, SourceEdit};
pub use kernel::{Figures, Kernel, Standing, Text, UNNAMED};
pub use measurement::{Measurement, Shard, spells_out};
pub use report::{Accepted, Report, ToolchainChange, Verdict};
