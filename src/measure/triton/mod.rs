//! Triton's kernels, which a Python program compiles as it runs. `build/triton` makes it record them.
//!
//! | Job | File |
//! |---|---|
//! | A record gives a name and a launch | `record`, `metadata` |
//! | Records give a measurement | `recorded` |
//! | A cache folder is read with no run | `cache` |

pub mod cache;
mod metadata;
mod record;
mod recorded;

pub use recorded::Recorded;
