//! `stale-limit`: a kernel would have more occupancy without its register limit. That takes a compile, so `fix/` raises it.

use super::Check;

pub(super) const CHECK: Check = Check::NONE;
