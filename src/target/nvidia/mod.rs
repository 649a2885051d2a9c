//! NVIDIA's GPUs: what each architecture can hold, and the occupancy that follows.

mod arch;
mod occupancy;

use super::Vendor;
use arch::Arch;

pub(super) const VENDOR: Vendor = Vendor {
    claims: arch::is_arch_name,
    find: |name| Some(Arch::find(name)?),
    names: || Vec::from_iter(Arch::all().iter().map(|arch| format!("sm_{}", arch.number))),
    suffixes: &["a", "f"],
};
