//! What vendors and compilers differ in.
//!
//! A GPU vendor is a module that implements [`Target`], and a line in [`VENDORS`].

pub mod arguments;
pub mod compilers;
pub mod file_type;
pub mod names;
mod nvidia;
mod occupancy;
pub mod product;

pub use occupancy::{Load, Step, Target};

const VENDORS: &[Vendor] = &[nvidia::VENDOR];

struct Vendor {
    /// Whether a name is spelled like one of its architectures, known or not.
    claims: fn(&str) -> bool,
    find: fn(&str) -> Option<&'static dyn Target>,
    /// The architectures whose limits are known.
    names: fn() -> Vec<String>,
    /// What may follow such a name and leave its limits as they are.
    suffixes: &'static [&'static str],
}

/// The limits of an architecture such as `sm_80`, where they are known.
pub fn find(arch: &str) -> Option<&'static dyn Target> {
    VENDORS.iter().find_map(|vendor| (vendor.find)(arch))
}

/// Whether this is spelled like an architecture, known or not.
pub fn is_arch_name(name: &str) -> bool {
    VENDORS.iter().any(|vendor| (vendor.claims)(name))
}

pub fn known_archs() -> impl Iterator<Item = String> {
    VENDORS.iter().flat_map(|vendor| (vendor.names)())
}

/// Every way to write a known architecture.
pub fn arch_spellings() -> impl Iterator<Item = String> {
    VENDORS.iter().flat_map(|vendor| {
        let spell = |name: String| {
            [""].iter()
                .chain(vendor.suffixes)
                .map(move |end| format!("{name}{end}"))
        };
        (vendor.names)().into_iter().flat_map(spell)
    })
}

/// Whether a kernel's barriers are worth keeping on this architecture.
pub fn counts_barriers(arch: Option<&str>) -> bool {
    arch.and_then(find).is_some_and(Target::shares_barriers)
}
