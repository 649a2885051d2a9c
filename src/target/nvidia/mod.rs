//! What each architecture can hold, and the occupancy that follows.

mod arch;
mod occupancy;

pub use arch::{Arch, is_arch_name};
pub use occupancy::{Step, WARP};
