//! AMD's GPUs: what each processor can hold, and the occupancy that follows.

mod occupancy;
mod processor;

use super::{Pin, Vendor, Words};
use crate::model::Metric::*;
pub use processor::name;

pub(super) static VENDOR: Vendor = Vendor {
    claims: processor::is_name,
    find: |name| Some(processor::find(name)?),
    names: processor::names,
    suffixes: &[":xnack+", ":xnack-", ":wave64"],
    lacks: &[SpillStores, SpillLoads, CumulativeStack, Local, Barriers],
    labels: &[
        (Registers, "VGPRs"),
        (Stack, "scratch"),
        (Shared, "LDS"),
        (LaunchBound, "workgroup limit"),
    ],
    words: Words {
        register: "VGPR",
        warp: "wave",
        warp_holder: "SIMD",
        block: "workgroup",
        local_memory: "scratch memory",
        minimum: "minimum waves per SIMD",
    },
    pin: Pin::Waves,
};
