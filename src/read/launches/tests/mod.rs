//! The files in `fixtures/` are recorded by its `record.sh`.

mod damage;
mod parts;

use super::*;

macro_rules! fixture {
    ($name:literal) => {
        include_bytes!(concat!("fixtures/", $name))
    };
}

const UNOPTIMISED: &[u8] = fixture!("shapes-O0.o");
const OPTIMISED: &[u8] = fixture!("shapes-O2.o");
/// With per-thread streams.
const CLANG: &[u8] = fixture!("shapes-clang.o");
/// Not position-independent.
const CUDA_12: &[u8] = fixture!("shapes-cuda12.o");
/// `OPTIMISED` and `OTHER` as a shared library.
const LINKED: &[u8] = fixture!("linked.so");
const SHAPES: [&[u8]; 5] = [UNOPTIMISED, OPTIMISED, CLANG, CUDA_12, LINKED];
const OTHER: &[u8] = fixture!("other.o");
const UNTIED: &[u8] = fixture!("untied.o");
const PLAIN: &[u8] = fixture!("plain.o");

fn build(files: &[&[u8]]) -> Resolved {
    resolve(
        &Vec::from_iter(files.iter().map(|bytes| read(bytes))),
        false,
    )
}

/// A kernel's known block sizes, and whether they are all.
fn sizes(build: &Resolved, file: usize, kernel: &str) -> (Vec<u32>, bool) {
    let found = build.of(file, kernel).unwrap();
    let mut sizes = Vec::from_iter(found.launches.iter().filter_map(|launch| launch.threads));
    sizes.dedup();
    (sizes, found.complete)
}

fn replaced(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut copy = bytes.to_vec();
    for at in memchr::memmem::find_iter(bytes, old) {
        copy[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
    assert_ne!(copy, bytes);
    copy
}

#[test]
fn constant_sizes_are_complete_however_they_reach_the_launch() {
    let expected: [(&str, &[u32]); 12] = [
        ("literal", &[128]),
        ("three_dimensions", &[256]),
        ("ternary", &[128, 256]),
        ("doubling", &[32, 64, 128]),
        ("cases", &[32, 64, 96]),
        ("by_helper", &[96, 192]),
        ("by_pointer", &[160]),
        ("by_api", &[320]),
        ("by_config", &[384]),
        ("outer", &[352]),
        ("inner", &[416]),
        ("stored", &[64]),
    ];
    for (index, file) in SHAPES.into_iter().enumerate() {
        let build = build(&[file]);
        for (kernel, threads) in expected {
            assert_eq!(
                sizes(&build, 0, kernel),
                (threads.to_vec(), true),
                "{kernel} in {index}"
            );
        }
        assert!(build.of(0, "constants").is_none() && build.of(1, "literal").is_none());
    }
}

#[test]
fn sizes_that_other_code_decides_are_unknown() {
    for (index, file) in SHAPES.into_iter().enumerate() {
        let build = build(&[file]);
        for kernel in ["argument", "overwritten", "kept", "unused"] {
            assert_eq!(
                sizes(&build, 0, kernel),
                (vec![], false),
                "{kernel} in {index}"
            );
        }
        assert_eq!(sizes(&build, 0, "by_public_helper"), (vec![32], false));
    }
}

#[test]
fn no_size_comes_from_an_impossible_path_and_none_is_lost_in_a_handler() {
    for (index, file) in SHAPES.into_iter().enumerate() {
        let build = build(&[file]);
        for (kernel, right) in [("correlated", vec![256]), ("caught", vec![128, 512])] {
            let (found, complete) = sizes(&build, 0, kernel);
            assert!(
                found.iter().all(|size| right.contains(size)),
                "{kernel} in {index}"
            );
            assert!(!complete || found == right, "{kernel} in {index}");
        }
    }
}

#[test]
fn a_launch_has_its_shared_bytes_and_the_function_that_gives_its_size() {
    for file in SHAPES {
        let build = build(&[file]);
        let first = |kernel| {
            let launch = &build.of(0, kernel).unwrap().launches[0];
            (
                launch.dynamic_shared,
                launch.caller.as_str(),
                launch.one_of_several,
            )
        };
        assert_eq!(first("literal"), (Some(4096), "constants", false));
        assert_eq!(first("by_api"), (Some(512), "api", false));
        assert_eq!(first("by_helper"), (Some(0), "helpers", false));
        assert_eq!(first("ternary"), (Some(0), "choices", true));
    }
}

#[test]
fn a_launch_from_another_file_is_given_to_its_kernel() {
    let objects = build(&[OPTIMISED, OTHER]);
    let launches = &objects.of(0, "shared_with_other").unwrap().launches;
    assert_eq!(
        (launches[1].file, launches[1].caller.as_str()),
        (1, "other")
    );
    for build in [objects, build(&[LINKED])] {
        assert_eq!(sizes(&build, 0, "shared_with_other"), (vec![64, 768], true));
    }
}

#[test]
fn a_launch_that_could_be_of_two_namesakes_is_given_to_neither() {
    let build = build(&[OPTIMISED, UNOPTIMISED, OTHER]);
    for file in 0..2 {
        assert_eq!(sizes(&build, file, "shared_with_other"), (vec![64], false));
        assert_eq!(sizes(&build, file, "literal"), (vec![128], true));
    }
}

#[test]
fn namesakes_in_one_file_keep_only_the_sizes_that_they_share() {
    let mut code = read(OPTIMISED);
    for kernel in code
        .kernels
        .iter_mut()
        .filter(|kernel| kernel.symbol == "ternary")
    {
        kernel.symbol = "doubling".into();
    }
    assert_eq!(
        sizes(&resolve(&[code], false), 0, "doubling"),
        (vec![128], false)
    );
}

#[test]
fn a_launch_of_an_unknown_kernel_may_be_of_any_that_escapes() {
    let build = build(&[OPTIMISED, UNTIED]);
    assert_eq!(sizes(&build, 0, "stored"), (vec![64], false));
    assert_eq!(sizes(&build, 0, "literal"), (vec![128], true));
}

#[test]
fn a_template_that_another_file_calls_or_that_a_library_has_may_get_any_size() {
    let program = HostCode {
        has_main: true,
        ..read(OPTIMISED)
    };
    for has_archive in [false, true] {
        assert_eq!(
            sizes(
                &resolve(std::slice::from_ref(&program), has_archive),
                0,
                "by_template"
            ),
            (vec![48], !has_archive)
        );
    }
    assert_eq!(
        sizes(&build(&[LINKED]), 0, "by_template"),
        (vec![48], false)
    );
    let build = resolve(&[program, read(PLAIN)], false);
    assert_eq!(sizes(&build, 0, "by_template"), (vec![48], false));
    assert_eq!(sizes(&build, 0, "by_helper"), (vec![96, 192], true));
}

#[test]
fn only_a_kernel_whose_address_escapes_may_get_another_files_opt_in() {
    let build = build(&[OPTIMISED, UNTIED]);
    let most = |kernel| build.of(0, kernel).unwrap().opt_in.most;
    assert_eq!([most("literal"), most("stored")], [0, 65536]);
}

#[test]
fn a_file_that_cannot_be_read_leaves_launches_known_and_nothing_complete() {
    let mut aarch64 = OTHER.to_vec();
    aarch64[18] = 183;
    let files: [&[u8]; 5] = [
        b"",
        &OTHER[..200],
        &aarch64,
        fixture!("lto.o"),
        fixture!("stripped.so"),
    ];
    for file in files {
        assert_eq!(
            sizes(&build(&[OPTIMISED, file]), 0, "literal"),
            (vec![128], false)
        );
        assert_eq!(
            build(&[OPTIMISED, file])
                .of(0, "literal")
                .unwrap()
                .opt_in
                .most,
            u32::MAX
        );
    }
}

#[test]
fn code_that_can_edit_a_captured_launch_leaves_nothing_complete() {
    let edits = replaced(
        OTHER,
        "__cudaPushCallConfiguration",
        "cudaGraphNodeSetParams\0\0\0\0\0",
    );
    assert_eq!(
        sizes(&build(&[OPTIMISED, &edits]), 0, "literal"),
        (vec![128], false)
    );
}

#[test]
fn running_out_of_steps_never_adds_a_size_or_completes_a_wrong_set() {
    let whole = build(&[UNOPTIMISED]);
    let (mut complete, mut incomplete) = (0, 0);
    for steps in (1..24).map(|power| 1 << power) {
        let Some(code) = decode(UNOPTIMISED, &mut Budget(steps)) else {
            continue;
        };
        let cut = resolve(std::slice::from_ref(&code), false);
        for kernel in &code.kernels {
            let (found, right) = (
                sizes(&cut, 0, &kernel.symbol),
                sizes(&whole, 0, &kernel.symbol),
            );
            assert!(
                found.0.iter().all(|size| right.0.contains(size)),
                "{kernel:?} in {steps}"
            );
            assert!(!found.1 || found == right, "{kernel:?} in {steps}");
            complete += usize::from(found.1);
            incomplete += usize::from(right.1 && !found.1);
        }
    }
    assert!(complete > 0 && incomplete > 0);
}
