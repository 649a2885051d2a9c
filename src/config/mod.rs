//! The files that a project commits: its policy and its baselines.

pub mod baseline;
pub mod gate_files;
pub mod policy;
pub mod workspace;
