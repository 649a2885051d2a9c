//! Exit 0 means that all of a build's GPU code was measured and compared.

mod compiles;
mod files;
mod inputs;
mod judgements;
mod linking;
mod spill_counts;
mod stale;
mod table;
mod updates;

use crate::support::outline::{Outlined, outline};
use crate::support::workshop::NVCC;
use crate::support::{BASELINE, POLICY};

const CHECK: &str = "check --format json --try-fixes 0";
