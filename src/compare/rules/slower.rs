//! `slower`: a kernel takes longer. It goes by no figure, so `compare/timing` raises it.

use super::Check;

pub(super) const CHECK: Check = Check::NONE;
