//! A project over time: kernels are renamed and deleted, and a commit is judged against another.

mod base;
mod cause;
mod change;
mod changed;
mod edits;
mod identity;
mod locations;
#[cfg(target_arch = "x86_64")]
mod opt_in;
mod pull_requests;

use crate::support::workshop::NVCC;

const CHECK: &str = "check --format json --try-fixes 0";
