//! Made-up measurements, for property tests.

use proptest::prelude::*;

use super::{Figures, Function, Measurement};

pub fn any_measurement() -> impl Strategy<Value = Measurement> {
    let name = prop_oneof![
        "(a::|b::)?[fg](<[12](, [12])?>|::\\{region#[123]\\})?(\\((int|char)\\))?",
        "\\PC{1,6}",
        ".{1,3}"
    ];
    let small = || prop::option::of(0_u32..3);
    let row = (
        name,
        prop::option::of("sm_(80|90a|100)"),
        30_u32..33,
        small(),
        small(),
        small(),
        1_u32..3,
    )
        .prop_map(
            |(name, arch, registers, spills, stack, cumulative_stack, copies)| {
                let figures = Figures {
                    registers: Some(registers),
                    spill_stores: spills,
                    spill_loads: spills,
                    stack,
                    cumulative_stack,
                    shared: Some(0),
                    ..Figures::default()
                };
                Function {
                    name: name.into(),
                    copies,
                    ..Function::kernel(None, arch.map(Into::into), figures)
                }
            },
        );
    prop::collection::vec(row, 0..25).prop_map(|mut kernels| {
        crate::model::sort_and_merge(&mut kernels);
        Measurement {
            kernels,
            ..Measurement::default()
        }
    })
}

/// The same cases on every run.
pub fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
