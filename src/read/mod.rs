//! Bytes to values: logs, binaries, the launches in host code, and saved measurements.

pub mod binary;
pub mod fortran;
pub mod launches;
pub mod log;
pub mod ptx;
pub mod python;
pub mod saved;
