//! The values that flow from a build to a report. Their serialized forms are the public JSON.

#[cfg(test)]
pub mod arbitrary;
mod diagnostic;
mod finding;
mod function;
mod measurement;
mod report;
mod scope;

pub use diagnostic::{Diagnostic, Level};
pub use finding::{Finding, Fix, FixKind, FixStatus, Location, Rule, SourceEdit};
pub use function::{Figures, Function, Standing, Text, UNNAMED, distinct, sort_and_merge};
pub use measurement::{Measurement, spells_out};
pub use report::{Accepted, Report, ToolchainChange, Verdict};
pub use scope::{DEFAULT_VARIANT, Scope, Shard, check_variant_name};
