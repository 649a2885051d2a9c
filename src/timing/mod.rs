//! `--time`: lets a GPU say whether a change, or a fix, made a kernel slower.

mod copy;
mod stopwatch;
pub mod timer;
pub mod trace;
mod tracer;
