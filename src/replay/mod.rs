//! The compiles and links that a run repeats: each is made once, in parallel, within one time budget.

mod link;
mod outcome;
mod pool;
mod runner;
mod unit;
mod units;

pub use outcome::{Compiled, Failure, Key, Outcome, key, key_of};
pub use pool::{Memo, parallel_map, work_through, workers};
pub use runner::Runner;
pub use unit::{Rewrite, Tweak, Unit};
pub use units::Units;
