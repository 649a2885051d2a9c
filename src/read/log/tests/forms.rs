//! The forms in which ptxas reports, and what else a log shows.

use super::*;

#[test]
fn old_forms_sum_their_parts_and_leave_spills_unknown() {
    let old = "ptxas : info : Compiling entry function ‘_Z4blurPf’ for ‘sm_12’\n\
               ptxas : info : Used 31 registers, 96+4 bytes lmem, 40+16 bytes smem, 8 bytes cmem[1]\n";
    assert_eq!(kernels(old), ["_Z4blurPf sm_12 31 ?/? ? 56"]);
    assert_eq!(measure(old).kernels[0].figures.local, Some(100));
    let oldest = "ptxas info : 32 bytes lmem, 28 bytes smem, 512 bytes cmem, 17 registers\n";
    assert_eq!(kernels(oldest), ["? ? 17 ?/? ? 28"]);
}

#[test]
fn the_given_architecture_is_only_for_records_without_one() {
    let text = "ptxas info\t: Compiling entry function 'a'\n".to_owned()
        + &used(9)
        + &record("b", "sm_80", 8);
    let measurement = log(text).into_measurement(Some("sm_70"));
    assert_eq!(
        rows(&measurement.kernels),
        ["a sm_70 9 ?/? ? 0", "b sm_80 8 0/0 0 0"]
    );
}

#[test]
fn without_entry_lines_the_frame_names_the_kernel() {
    let text = frame("a", 8) + &used(40) + &frame("b", 0) + &used(12);
    assert_eq!(kernels(&text), ["a ? 40 8/8 8 0", "b ? 12 0/0 0 0"]);
    assert_eq!(measure(&text).functions, []);
}

#[test]
fn demangled_names_keep_their_spaces_and_quotes() {
    let name = "void apply<main::'lambda'(int), 4>(float [3], int const*)";
    let text = record(name, "sm_80", 20).replace('\n', " [C:\\my app\\a.vcxproj]\n");
    assert_eq!(kernels(text), [format!("{name} sm_80 20 0/0 0 0")]);
}

#[test]
fn a_callee_is_never_taken_for_its_kernel() {
    let (head, callee) = (entry("k", "sm_80") + &frame("k", 0), frame("f", 24));
    for text in [
        format!("{START}{head}{}{callee}", used(30)),
        format!("{START}{head}{callee}{}", used(30)),
        format!("{START}{callee}{head}{}", used(30)),
    ] {
        let measurement = measure(text);
        assert_eq!(rows(&measurement.kernels), ["k sm_80 30 0/0 0 0"]);
        assert_eq!(rows(&measurement.functions), ["f sm_80 ? 24/24 24 ?"]);
    }
}

#[test]
fn a_callee_counts_once_for_each_set_of_figures() {
    let calls = [("a", "_Z1fv", 8), ("b", "_Z1fv$1", 8), ("c", "_Z1fv", 16)];
    let text = calls.map(|(k, f, spills)| record(k, "sm_80", 9) + &frame(f, spills));
    assert_eq!(
        rows(&measure(text.concat()).functions),
        ["_Z1fv sm_80 ? 16/16 16 ?", "_Z1fv sm_80 ? 8/8 8 ?"]
    );
}

#[test]
fn a_file_of_functions_shows_no_architecture() {
    let text = format!("{START}{}{START}{}", record("k", "sm_80", 9), frame("f", 8));
    assert_eq!(rows(&measure(text).functions), ["f ? ? 8/8 8 ?"]);
}

#[test]
fn the_dummy_entry_is_no_kernel() {
    assert!(kernels(record("__cuda_dummy_entry__", "sm_80", 4)).is_empty());
}

#[test]
fn a_performance_note_goes_to_the_next_record_of_its_kernel() {
    let note = "ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions \
                are serialized due to ill formed pipeline stage in the function 'k'\n";
    let text = record("k", "sm_80", 9) + note + note + START + &record("k", "sm_90a", 9);
    let measurement = measure(text);
    assert!(measurement.kernels[0].notes.is_empty());
    assert_eq!(measurement.kernels[1].notes, ["wgmma-serialized".into()]);
    assert_eq!(measurement.diagnostics, []);
    assert!(said(&measure(note), Level::Warning, "performance-note").contains("line 1"));
}

#[test]
fn a_spill_warning_matters_only_without_a_record() {
    let warning = "ptxas warning : Registers are spilled to local memory in function 'k', \
                   8 bytes spill stores, 8 bytes spill loads\n";
    assert!(said(&measure(warning), Level::Warning, "unrecorded-spills").contains("'k'"));
    let text = warning.to_owned() + &entry("k", "sm_80") + &frame("k", 8) + &used(32);
    assert_eq!(kernels(text), ["k sm_80 32 8/8 8 0"]);
}

#[test]
fn overrides_show_which_kernels_obey_the_cap() {
    let text = "ptxas info    : Overriding maximum register limit 256 for 'a' with  40 of maxrregcount option\n\
                ptxas info    : Overriding global maxrregcount 40 with entry-specific value 32 computed using thread count\n"
        .to_owned()
        + START
        + &record("a", "sm_80", 40)
        + &record("b", "sm_80", 32)
        + START
        + &record("c", "sm_80", 32);
    let kernels = measure(text).kernels;
    let caps: Vec<_> = (kernels.iter())
        .map(|row| (row.register_cap, row.ignores_cap))
        .collect();
    assert_eq!(caps, [(Some(40), false), (None, true), (None, false)]);
}

#[test]
fn banners_give_the_toolchain() {
    let nvcc = "Cuda compilation tools, release 12.6, V12.6.85";
    for (banner, toolchain) in [
        (nvcc, "nvcc 12.6.85"),
        (&format!("clang version 17.0.6\n{nvcc}"), "nvcc 12.6.85"),
        (
            &format!("IBM XL C/C++ for Linux, V16.1.1 (5)\n{nvcc}"),
            "nvcc 12.6.85",
        ),
        ("IBM XL Fortran\nVersion: 16.01.0001.0002", "xl 16.1.1.2"),
        ("Debian clang version 19.1.7 (3)", "clang 19.1.7"),
        (
            "-- The CUDA compiler identification is NVIDIA 13.0.88 with host compiler GNU 14.2.0",
            "nvcc 13.0.88",
        ),
        (
            "IBM XL Fortran for Linux, V16.1.1\nVersion: 16.01.0001.0012",
            "xl 16.1.1.12",
        ),
        (
            "nvfortran 24.7-0 64-bit target on x86-64 Linux",
            "nvhpc 24.7",
        ),
        (
            "-- The Fortran compiler identification is NVHPC 25.11.0",
            "nvhpc 25.11",
        ),
    ] {
        assert_eq!(measure(banner).toolchain.to_string(), toolchain);
    }
    assert_eq!(measure("Version: 1.2.3\n").toolchain, Default::default());
}

#[test]
fn the_source_is_given_only_when_compiles_do_not_overlap() {
    let sources = |text: String| -> Vec<_> {
        let kernels = measure(text).kernels.into_iter();
        kernels.map(|row| row.source).collect()
    };
    let (a, b) = (record("a", "sm_80", 9), record("b", "sm_80", 9));
    let first = "[ 10%] Building CUDA object CMakeFiles/app.dir/src/a.cu.o\n";
    let second = "/opt/cuda/bin/nvcc -c b.cu\n";
    assert_eq!(
        sources(format!("{first}{a}{second}{b}")),
        [Some("src/a.cu".into()), Some("b.cu".into())]
    );
    assert_eq!(sources(format!("{first}{second}{a}{b}")), [None, None]);
}
