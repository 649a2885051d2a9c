//! `slower`: a kernel takes longer. It needs times from a GPU, so `compare/timing` raises it.

use super::Check;

pub(super) const CHECK: Check = Check::NONE;
