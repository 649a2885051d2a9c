//! Short names that are the same for the same text.

use sha2::{Digest, Sha256};

/// Sixteen hex digits that stand for this text.
pub fn digest(text: &str) -> String {
    Sha256::digest(text)[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
