//! The compiles and links of a run's trials: each is made once, in parallel, within one time budget.

mod link;
mod outcome;
mod pool;
mod runner;
mod unit;
mod units;

pub use outcome::{Compiled, Failure, Key, key, key_of};
pub use pool::{Memo, parallel_map, work_through, workers};
pub use runner::Runner;
pub use unit::{Tweak, Unit};
pub use units::Units;
