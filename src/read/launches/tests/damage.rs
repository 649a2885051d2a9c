//! No bytes panic or stall the reader.

use object::{Object, ObjectSection};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

/// Reads a file within a small budget, so that a loop which the budget does not count never ends.
fn survives(bytes: &[u8]) {
    if let Some(code) = decode(bytes, &mut Budget(200_000)) {
        let build = resolve(std::slice::from_ref(&code), false);
        for kernel in &code.kernels {
            let found = build.of(0, &kernel.symbol).unwrap();
            assert!(
                !found.complete || found.launches.iter().all(|launch| launch.threads.is_some())
            );
        }
    }
}

fn code_of(file: &mut [u8]) -> &mut [u8] {
    let text = |file: &object::File| file.section_by_name(".text")?.file_range();
    let (start, size) = text(&object::File::parse(&*file).unwrap()).unwrap();
    &mut file[start as usize..][..size as usize]
}

fn shapes() -> impl Strategy<Value = Vec<u8>> {
    select(&[0, 1, 2, 3, 4][..]).prop_map(|index: usize| SHAPES[index].to_vec())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(17),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn random_bytes_are_unreadable(header in 0..40_usize, rest in vec(any::<u8>(), 0..2000)) {
        let bytes = [&OTHER[..header], &rest].concat();
        prop_assert!(read(&bytes).partial);
    }

    #[test]
    fn damage_anywhere_is_survived(
        mut file in shapes(),
        edits in vec((any::<Index>(), prop_oneof![Just(0), Just(255), any::<u8>()], 1..9_usize), 1..12),
    ) {
        for (place, byte, length) in edits {
            let start = place.index(file.len());
            file[start..].iter_mut().take(length).for_each(|old| *old = byte);
        }
        survives(&file);
    }

    #[test]
    fn any_instructions_are_survived(
        mut file in shapes(),
        edits in vec((any::<Index>(), vec(any::<u8>(), 1..4)), 1..40),
    ) {
        let code = code_of(&mut file);
        for (place, bytes) in edits {
            let start = place.index(code.len());
            code[start..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new);
        }
        survives(&file);
    }
}
