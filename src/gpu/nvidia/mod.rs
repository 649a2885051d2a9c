//! NVIDIA's GPUs: what each architecture can hold, and the occupancy that follows.

mod arch;
mod occupancy;

use super::{Pin, Vendor, Words};
use crate::model::Metric::*;
use arch::{ARCHS, Arch};

pub(super) static VENDOR: Vendor = Vendor {
    claims: arch::is_arch_name,
    find: |name| Some(Arch::find(name)?),
    names: || Vec::from_iter(ARCHS.iter().map(|arch| format!("sm_{}", arch.number))),
    suffixes: &["a", "f"],
    lacks: &[
        AccumulatorRegisters,
        ReservedRegisters,
        ScalarRegisters,
        SpilledRegisters,
        SpilledScalarRegisters,
    ],
    labels: &[],
    words: Words {
        register: "register",
        warp: "warp",
        warp_holder: "SM",
        block: "block",
        local_memory: "local memory",
        minimum: "minimum blocks",
    },
    pin: Pin::Registers,
};
