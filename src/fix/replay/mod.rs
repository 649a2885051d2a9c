//! Runs the build's compiles again, apart from the build: as they are, or with one change.
//!
//! Only the device half of a compile is repeated, but all of that: nvcc's front end also reads the
//! limits on registers, so running ptxas alone would predict other figures.

mod link;
mod outcome;
mod pool;
mod runner;
mod unit;
mod units;

pub use outcome::{Compiled, Failure, Key, key, key_of};
pub use pool::{Memo, side_by_side, work_through, workers};
pub use runner::Runner;
pub use unit::{Tweak, Unit};
pub use units::Units;
