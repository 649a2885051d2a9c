//! The compile that a row belongs to.

use serde::{Deserialize, Serialize};

use super::Text;

/// One compile of one source. Its flags are no part of it, since they may change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Unit {
    /// From the repository's root.
    pub source: Text,
    /// The file that it wrote, which tells two compiles of one source apart: from the root, or else its whole path.
    pub output: Option<Text>,
    /// Git does not keep the source, so a checkout that lacks it has not deleted it.
    pub is_generated: bool,
}
