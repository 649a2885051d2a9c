//! The pipelines: from what was asked for to a report, or to a new baseline.

mod base;
pub mod baselines;
mod changed;
pub mod check;
mod command;
pub mod diff;
pub mod history;
mod invocation;
mod moved;
mod offers;
mod outside;
mod parent;
mod reuse;
pub mod update;
mod written;

pub use invocation::Invocation;
