//! Short names that are the same for the same text.

use itertools::Itertools;
use sha2::{Digest, Sha256};

/// Sixteen hex digits that stand for this text.
pub fn digest(text: &str) -> String {
    format!("{:02x}", Sha256::digest(text)[..8].iter().format(""))
}
