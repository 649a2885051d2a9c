//! General helpers that know nothing of GPUs.

pub mod actions;
pub mod console;
pub mod diff;
pub mod digest;
pub mod environment;
pub mod files;
pub mod git;
pub mod inert;
pub mod process;
pub mod procfs;
pub mod shell;
mod table;
pub mod words;
pub mod yaml;

pub(crate) use table::table;
