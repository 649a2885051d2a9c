//! Reading and printing the committed figures. `compare/update` decides what goes into them.

mod cell;
mod comments;
mod complete;
mod flags;
mod launches;
mod parse;
mod print;
#[cfg(test)]
mod tests;

use crate::model::Text;
pub use comments::Comments;
pub use parse::{Refusal, is_arch_key, looks_like, parse};
pub use print::{has_same_figures, print, print_complete, print_figures};

/// The newest format, and the only one that is written.
pub const VERSION: u32 = 3;
pub const MAX_BASELINE_BYTES: usize = 256 << 20;

/// The architecture key of a row whose log names none.
const UNKNOWN: &str = "unknown";

/// By length first, which puts sm_90 before sm_100.
fn arch_order(key: &str) -> (usize, &str) {
    (key.trim_end_matches(char::is_alphabetic).len(), key)
}

/// A variant's baseline, from the folder that holds `.regguard`.
pub fn path_of(variant: &str) -> String {
    format!(".regguard/baselines/{variant}.yml")
}

/// How `accepted` names a row.
pub fn count_key(name: &str, arch: &Option<Text>) -> Text {
    format!("{name} on {}", arch.as_deref().unwrap_or("unknown")).into()
}
