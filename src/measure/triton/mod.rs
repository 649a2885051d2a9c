//! Triton's kernels, which a Python program compiles as it runs.
//!
//! | Job | File |
//! |---|---|
//! | Every Python of a run records its kernels | `hook`, `sitecustomize.py` |
//! | A Python that escapes the hook is noticed | `watch` |
//! | A record gives a name and a launch | `record`, `metadata` |
//! | Records give a measurement | `recorded` |
//! | A cache folder is read with no run | `cache` |
//! | A kernel's `def` is found | `definition` |

pub mod cache;
pub mod definition;
pub mod hook;
mod metadata;
mod record;
mod recorded;
mod watch;

pub use recorded::Recorded;
pub use watch::Pythons;
