//! An incremental build is judged as a clean one is, or is a gap.

mod members;
mod recipes;
mod unseen;

const CHECK: &str = "check --try-fixes 0 --format json";
