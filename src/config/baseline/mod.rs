//! The committed figures: their text form, and how an update changes them.

mod cell;
mod parse;
mod print;
#[cfg(test)]
mod tests;

pub use parse::{Refusal, is_arch_key, looks_like, parse};
pub use print::{print, print_figures};

/// The format that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;
pub const MAX_BASELINE_BYTES: usize = 256 << 20;

/// The architecture key of a row whose log names none.
const UNKNOWN: &str = "unknown";

/// A variant's baseline, from the folder that holds `.regguard`.
pub fn path_of(variant: &str) -> String {
    format!(".regguard/baselines/{variant}.yml")
}
