//! A project over time: kernels are renamed and deleted, and a commit is judged against another.

mod base;
mod edits;
mod locations;

const CHECK: &str = "check --format json --try-fixes 0";
const NVCC: &str = "nvcc -arch=sm_80";
