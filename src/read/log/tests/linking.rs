//! The device linker's figures, and builds that lack them.

use super::*;

fn link(name: &str, registers: u32, shared: u32, target: &str) -> String {
    let target = match target {
        "" => String::new(),
        arch => format!(" (target: {arch})"),
    };
    format!(
        "nvlink info    : Function properties for '{name}':{target}\n\
         nvlink info    : used {registers} registers, used 1 barriers, 88 stack, {shared} bytes smem, \
         360 bytes cmem[0], 0 bytes lmem{target}\n"
    )
}

#[test]
fn the_linker_wins_and_ptxas_gives_the_spills_in_either_order() {
    let compile = entry("k", "sm_80") + &frame("k", 8) + &used(24);
    let link = link("k", 200, 64, "");
    for (first, second) in [(&compile, &link), (&link, &compile)] {
        let mut both = log(first);
        both.absorb(log(second));
        let kernels = both.into_measurement(None).kernels;
        assert_eq!(rows(&kernels), ["k sm_80 200 8/8 8 64"]);
        assert_eq!(kernels[0].figures.cumulative_stack, Some(88));
    }
}

#[test]
fn a_linker_alone_leaves_spills_unknown() {
    let jit = link("k", 30, 0, "").replace("nvlink ", "");
    assert_eq!(kernels(jit), ["k ? 30 ?/? 88 0"]);
}

#[test]
fn targets_pick_the_architecture_and_reserved_shared_memory_is_left_out() {
    let text = record("k", "sm_80", 24)
        + &record("k", "sm_90a", 24)
        + &link("k", 60, 1152, "sm_90a")
        + &link("k", 50, 1152, "sm_80");
    assert_eq!(
        kernels(text),
        ["k sm_80 50 0/0 0 1152", "k sm_90a 60 0/0 0 128"]
    );
}

#[test]
fn reserved_shared_memory_is_left_out_where_the_link_drops_unused_variables() {
    let compiled = record("k", "sm_90", 24).replace("registers", "registers, 2051 bytes smem");
    let text = compiled + &link("k", 24, 1040, "sm_90");
    assert_eq!(kernels(text), ["k sm_90 24 0/0 0 16"]);
}

#[test]
fn a_link_without_a_target_is_placed_only_on_proof() {
    let (a, b) = (record("k", "sm_80", 24), record("k", "sm_86", 24));
    let (low, high) = (link("k", 50, 0, ""), link("k", 60, 0, ""));
    assert_eq!(
        kernels(format!("{a}{low}{b}{high}")),
        ["k sm_80 50 0/0 0 0", "k sm_86 60 0/0 0 0"]
    );
    error(format!("{a}{b}{low}{high}"), "ambiguous-link");
    let told = log(format!("{a}{b}{low}")).into_measurement(Some("sm_86"));
    assert_eq!(rows(&told.kernels)[1], "k sm_86 50 0/0 0 0");
    let other_bank = record("k", "sm_70", 24).replace("360", "328");
    let banked = measure(format!("{other_bank}{a}{low}"));
    assert_eq!(
        rows(&banked.kernels),
        ["k sm_70 24 0/0 0 0", "k sm_80 50 0/0 0 0"]
    );
}

#[test]
fn a_kernel_linked_into_several_programs_keeps_each_different_result() {
    let links = [50, 50, 70].map(|registers| link("k", registers, 0, ""));
    assert_eq!(
        kernels(record("k", "sm_80", 24) + &links.concat()),
        ["k sm_80 50 0/0 0 0", "k sm_80 70 0/0 0 0"]
    );
}

#[test]
fn a_link_hides_neither_a_larger_namesake_nor_a_kernel_it_left_out() {
    let text = record("k", "sm_80", 24)
        + &record("k", "sm_80", 200)
        + &record("idle", "sm_80", 24)
        + &link("k", 50, 0, "");
    let measurement = measure(text);
    assert_eq!(
        rows(&measurement.kernels),
        [
            "idle sm_80 24 0/0 0 0",
            "k sm_80 200 0/0 0 0",
            "k sm_80 50 0/0 0 0"
        ]
    );
    assert!(said(&measurement, Level::Notice, "not-linked").contains("idle"));
}

#[test]
fn tangled_and_cut_links_are_errors() {
    let (a, b) = (link("a", 50, 0, ""), link("b", 60, 0, ""));
    let pairs = a.lines().zip(b.lines());
    let mixed: String = pairs.map(|(a, b)| format!("{a}\n{b}\n")).collect();
    assert!(error(mixed, "tangled-output").contains("a, b"));
    let whole = link("a", 50, 16, "sm_80");
    for end in "nvlink info".len()..whole.len() - 1 {
        assert!(
            measure(&whole[..end]).failure().is_some(),
            "{}",
            &whole[..end]
        );
    }
}

#[test]
fn relocatable_code_that_was_never_linked_is_a_lower_bound() {
    let kernel = record("k", "sm_80", 24);
    for text in [
        format!("nvcc -dc a.cu\n{kernel}"),
        format!("/usr/bin/nvcc -rdc true -c a.cu\n{kernel}"),
        format!("{kernel}{}", frame("_Z1fv$1", 0)),
        record(
            "__nv_static_25__0a1b2c3d_4_a_cu_0a1b2c3d__Z1kv",
            "sm_80",
            24,
        ),
    ] {
        assert!(said(&measure(text), Level::Error, "unlinked-rdc").contains("lower bounds"));
    }
    let apart = format!("{START}{}{kernel}", frame("f", 0));
    let in_other_file = format!("{START}{kernel}{START}{}", frame("f", 0));
    for text in [&apart, &in_other_file] {
        assert!(error(text, "unlinked-rdc").contains("If it is -G, let the log show"));
    }
    said(
        &measure(format!("nvcc -c a.cu\n{apart}")),
        Level::Notice,
        "unlinked-rdc",
    );
    for text in [
        format!("nvcc -G -c a.cu\n{apart}"),
        format!("nvcc -dc -dlto a.cu\n{kernel}"),
        format!("nvcc -dc a.cu\n{kernel}{}", link("k", 24, 0, "")),
    ] {
        assert_eq!(kernels(text), ["k sm_80 24 0/0 0 0"]);
    }
}
