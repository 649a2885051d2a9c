//! What vendors and compilers differ in.
//!
//! A GPU vendor is a module with a [`Vendor`] and its [`Target`]s, and a line in [`VENDORS`].

mod amd;
pub mod arguments;
pub mod compilers;
pub mod file_type;
pub mod names;
mod nvidia;
mod occupancy;
pub mod pool;
pub mod product;
mod vendor;

pub use amd::name as amd_name;
pub use occupancy::{Load, Step, Target};
pub use vendor::{Pin, Vendor, Words};

/// The most registers that an NVIDIA thread can have.
pub const MOST_REGISTERS: u32 = 255;

pub static VENDORS: [&Vendor; 2] = [&nvidia::VENDOR, &amd::VENDOR];

/// Whose architecture this is. A record that names none is from ptxas.
pub fn vendor(arch: Option<&str>) -> &'static Vendor {
    arch.and_then(claimant).unwrap_or(&nvidia::VENDOR)
}

fn claimant(name: &str) -> Option<&'static Vendor> {
    VENDORS.into_iter().find(|vendor| (vendor.claims)(name))
}

/// The limits of an architecture such as `sm_80`, where they are known.
pub fn find(arch: &str) -> Option<&'static dyn Target> {
    VENDORS.iter().find_map(|vendor| (vendor.find)(arch))
}

/// Whether this is spelled like an architecture, known or not.
pub fn is_arch_name(name: &str) -> bool {
    claimant(name).is_some()
}

/// The same for those that ptxas compiles for.
pub fn is_ptxas_arch(name: &str) -> bool {
    (nvidia::VENDOR.claims)(name)
}

/// Whether code for it can have `setmaxnreg`: the `a` and `f` targets, which begin with `sm_90a`.
pub fn has_setmaxnreg(arch: &str) -> bool {
    is_ptxas_arch(arch) && arch.ends_with(['a', 'f'])
}

/// Every way to write a known architecture.
pub fn arch_spellings() -> impl Iterator<Item = String> {
    VENDORS.iter().flat_map(|vendor| {
        let spell = |name: String| {
            [""].iter()
                .chain(vendor.suffixes)
                .map(move |end| format!("{name}{end}"))
        };
        vendor.known_archs().into_iter().flat_map(spell)
    })
}

/// Whether a kernel's barriers are worth keeping on this architecture.
pub fn counts_barriers(arch: Option<&str>) -> bool {
    arch.and_then(find).is_some_and(Target::shares_barriers)
}
