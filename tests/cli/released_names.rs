//! The names that each release stored for a build. They must never be edited.

use serde_json::json;

use crate::support::Project;
use crate::support::ptxas::log;

/// A symbol, then its name in a baseline of the first release and of the second.
type Spelled = [&'static str; 3];

#[rustfmt::skip]
const BUILDS: &[&[Spelled]] = &[
    // C++
    &[
        ["_Z4foldPf", "fold(float*)", "fold(float*)"],
        ["_Z4foldPd", "fold(double*)", "fold(double*)"],
        ["_ZL4zeroPf", "zero", "zero"],
        ["_Z4ScanIiEvv", "Scan<int>", "Scan<int>"],
    ],
    // Another demangler's names, and one that stays mangled
    &[
        ["void tile<(int)8, (bool)1>(float *)", "tile<8, true>", "tile<8, true>"],
        ["_ZN32_GLOBAL__N__4d607af6_4_n_cu_cfun1kIUnvdl0_EEvT_", "_ZN12_GLOBAL__N_11kIUnvdl0_EEvT_", "_ZN12_GLOBAL__N_11kIUnvdl0_EEvT_"],
    ],
    // Cray's C and C++
    &[
        ["__omp_offloading_2f_a1__ZN4Mesh4stepEv_l7_cce$noloop$form", "__omp_offloading_2f_a1__ZN4Mesh4stepEv_l7_cce$noloop$form", "Mesh::step::{region#1}"],
    ],
    &[
        ["__omp_offloading_2f_a1__Z4stepPd_l99_cce$noloop$form", "__omp_offloading_2f_a1__Z4stepPd_l99_cce$noloop$form", "step(double*)::{region#1}"],
        ["__omp_offloading_2f_a1__Z4stepPd_l100_cce$noloop$form", "__omp_offloading_2f_a1__Z4stepPd_l100_cce$noloop$form", "step::{region#2}"],
        ["__omp_offloading_2f_a1__Z4stepPf_l120_cce$noloop$form", "__omp_offloading_2f_a1__Z4stepPf_l120_cce$noloop$form", "step(float*)::{region#1}"],
    ],
    &[
        ["__omp_offloading_2f_a1_main_l9_cce$noloop$form", "__omp_offloading_2f_a1_main_l9_cce$noloop$form", "main::{region#1}"],
        ["__omp_offloading_2f_b2_main_l5_cce$noloop$form", "__omp_offloading_2f_b2_main_l5_cce$noloop$form", "main::{region#1}"],
        ["__omp_offloading_2f_b2_main_l20", "main::{region#1}", "main::{region#2}"],
    ],
    // Cray's Fortran
    &[
        ["step$sea_$ck_L12_3", "sea::step::{region#1}", "sea::step::{region#1}"],
        ["step$sea_$ck_L30_5_cce$noloop$form", "sea::step::{region#2}", "sea::step::{region#2}"],
    ],
    // clang and flang
    &[
        ["__omp_offloading_2f_a1__Z4stepPd_l9", "step::{region#1}", "step::{region#1}"],
        ["__omp_offloading_2f_a1__Z4stepPd_l9_debug__", "step::{region#1}::{body}", "step::{region#1}::{body}"],
        ["__omp_offloading_2f_a1__Z4stepPd_l30.omp_outlined", "__omp_offloading_2f_a1__Z4stepPd_l30.omp_outlined", "step::{region#2}::{body}"],
    ],
    &[
        ["__omp_offloading_2f_a1__QMseaPmix_l9", "_QMseaPmix::{region#1}", "sea::mix::{region#1}"],
        ["__omp_offloading_2f_a1__QMseaPmix_l30", "_QMseaPmix::{region#2}", "sea::mix::{region#2}"],
        ["__omp_offloading_2f_a1__QMseaPmix_l30..omp_par.2", "__omp_offloading_2f_a1__QMseaPmix_l30..omp_par", "sea::mix::{region#2}::{body}"],
        ["__omp_offloading_2f_a1__QQmain_l4", "_QQmain::{region#1}", "main::{region#1}"],
    ],
    &[
        ["_QMseaPmix", "_QMseaPmix", "sea::mix"],
        ["_QPmix", "_QPmix", "mix"],
    ],
    // XL
    &[
        ["__sea_NMOD_mix", "sea::mix", "sea::mix"],
        ["__xl___sea_NMOD_step_l11_OL_1", "sea::step::{region#1}", "sea::step::{region#1}"],
        ["__xl___sea_NMOD_step_l11_OL_1_OL_2", "sea::step::{region#1}::{body}", "sea::step::{region#1}::{body}"],
    ],
    // NVHPC
    &[
        ["sea_mix_", "sea_mix_", "sea_mix_"],
        ["step_9_gpu", "step::{region#1}", "step::{region#1}"],
        ["step_12_gpu__red", "step::{region#2}::{reduction}", "step::{region#2}::{reduction}"],
        ["nvkernel__Z4walkPd_F1L16_2", "walk::{region#1}", "walk::{region#1}"],
    ],
    &[
        ["_5sea_c_mix_12_gpu", "_5sea_c_mix::{region#1}", "mix::{region#1}"],
        ["_5sea_c_mix_30_gpu", "_5sea_c_mix::{region#2}", "mix::{region#2}"],
    ],
    &[
        ["_5sea_c_mix_12_gpu", "_5sea_c_mix::{region#1}", "mix::{region#1}"],
        ["_5air_c_mix_12_gpu", "_5air_c_mix::{region#1}", "mix::{region#1}"],
        ["_5air_c_mix_30_gpu", "_5air_c_mix::{region#2}", "mix::{region#2}"],
    ],
    // GCC
    &[
        ["main$_omp_fn$0", "main::{region#1}", "main::{region#1}"],
        ["master$3$mix_$_omp_fn$0", "master$3$mix_::{region#1}", "mix_::{region#1}"],
        ["__sea$deep_MOD_mix$_omp_fn$1", "sea$deep::mix::{region#1}", "sea::mix::{region#1}"],
        ["stir$16$_omp_fn$0", "stir::{region#1}", "stir::{region#1}"],
    ],
    &[
        ["mix$_omp_fn$0$lto_priv$0", "mix$_omp_fn$0$lto_priv", "mix::{region#1}"],
        ["mix$_omp_fn$0$lto_priv$1", "mix$_omp_fn$0$lto_priv", "mix::{region#1}"],
        ["mix$_omp_fn$1", "mix::{region#1}", "mix::{region#2}"],
    ],
    &[
        ["_Z3mixPd$_omp_fn$0$lto_priv$0", "_Z3mixPd$_omp_fn$0$lto_priv", "mix::{region#1}"],
        ["_Z4stirPd$_omp_fn$0", "stir::{region#1}", "stir::{region#1}"],
        ["__sea_MOD_mix$_omp_fn$0$lto_priv$0", "sea::mix$_omp_fn$0$lto_priv$0", "sea::mix::{region#1}"],
    ],
    &[
        ["__sea$deep_MOD_mix$_omp_fn$0", "sea$deep::mix::{region#1}", "sea::mix::{region#1}"],
        ["__sea$flat_MOD_mix$_omp_fn$0", "sea$flat::mix::{region#1}", "sea::mix::{region#1}"],
    ],
    // Julia
    &[
        ["julia_mix_1234", "mix::{region#1}", "mix::{region#1}"],
        ["julia_mix_1301", "mix::{region#2}", "mix::{region#2}"],
    ],
    // Kokkos
    &[
        ["_ZN6Kokkos4Impl33cuda_parallel_launch_local_memoryI3MixEEvT_", "Kokkos::Impl::cuda_parallel_launch_local_memory<Mix>", "Kokkos::Impl::cuda_parallel_launch<Mix>(Mix)"],
        ["_ZN6Kokkos4Impl36cuda_parallel_launch_constant_memoryI3MixEEvv", "Kokkos::Impl::cuda_parallel_launch_constant_memory<Mix>", "Kokkos::Impl::cuda_parallel_launch<Mix>()"],
        ["_ZN6Kokkos4Impl36cuda_parallel_launch_constant_memoryIZ3runvEUliE_EEvv", "Kokkos::Impl::cuda_parallel_launch_constant_memory<run()::{lambda(int)#1}>", "Kokkos::Impl::cuda_parallel_launch<run()::{lambda(int)#1}>"],
    ],
    // Warp
    &[
        ["mix_0a1b2c3d_cuda_kernel_forward", "mix_0a1b2c3d_cuda_kernel_forward", "mix_cuda_kernel_forward"],
        ["mix_9f8e7d6c_cuda_kernel_forward", "mix_9f8e7d6c_cuda_kernel_forward", "mix_cuda_kernel_forward"],
        ["mix_0a1b2c3d_cuda_kernel_backward", "mix_0a1b2c3d_cuda_kernel_backward", "mix_cuda_kernel_backward"],
    ],
    // Numba
    &[
        ["_ZN3app3mixB2v1B4cw51Ed", "app::mix[abi:v1][abi:cw51]", "app::mix(double)"],
        ["_ZN3app3mixB2v2B4cw52Ed", "app::mix[abi:v2][abi:cw52]", "app::mix(double)"],
        ["_ZN3app3mixB2v3B4cw51Ef", "app::mix[abi:v3][abi:cw51]", "app::mix(float)"],
    ],
];

fn baseline(build: &[Spelled], release: usize, registers: &[u32]) -> String {
    let mut rows = Vec::from_iter(build.iter().map(|names| names[release]).zip(registers));
    rows.sort_unstable();
    rows.dedup();
    let entry = |named: &[(&str, &u32)]| {
        let cells = Vec::from_iter(
            named
                .iter()
                .map(|(_, count)| format!("{{registers: {count}}}")),
        );
        let cell = match &cells[..] {
            [only] => only.clone(),
            _ => format!("[{}]", cells.join(", ")),
        };
        format!("  - name: {:?}\n    sm_80: {cell}\n", named[0].0)
    };
    let entries = String::from_iter(rows.chunk_by(|a, b| a.0 == b.0).map(entry));
    format!("version: 1\nkernels:\n{entries}")
}

#[test]
fn a_released_baseline_passes_its_build_and_fails_each_regression() {
    let project = Project::new();
    for (build, release) in BUILDS.iter().flat_map(|build| [(build, 1), (build, 2)]) {
        let run = |command: &str, registers: &[u32], code| {
            let symbols = build.iter().map(|names| names[0]);
            let kernels = Vec::from_iter(symbols.zip(registers.iter().copied()));
            project.write("build.log", log(&kernels));
            println!("{}{kernels:?}", project.read("old.yml"));
            project
                .run(&format!("{command} --baseline old.yml build.log"))
                .exits(code)
        };
        for registers in [[48, 48, 48, 48], [64, 32, 48, 40]] {
            project.write("old.yml", baseline(build, release, &registers));
            let report = run("check --format json", &registers, 0).json();
            for finding in report["findings"].as_array().unwrap() {
                assert!(release == 1 && finding["rule"] == "renamed", "{report:#}");
            }
            // A baseline does not count equal namesakes, so one that changes looks new.
            let stored = |at: usize| (build[at][release], registers[at]);
            let all = 0..build.len();
            for at in all.clone().filter(|&at| {
                all.clone()
                    .all(|other| other == at || stored(other) != stored(at))
            }) {
                // It may also take on a neighbour's figures.
                let mut worse = registers;
                worse[at] = if registers[at] < 64 { 64 } else { 96 };
                let found = run("check --format json", &worse, 1).findings("occupancy");
                assert_eq!(found.len(), 1, "{found:#?}");
                assert_eq!(found[0]["before"]["registers"], registers[at]);
            }
            run("update", &registers, 0);
            assert_eq!(
                run("check --format json", &registers, 0).json()["findings"],
                json!([])
            );
        }
    }
}

#[test]
fn a_region_that_was_stored_under_its_symbol_may_move() {
    let [old, new] = ["a1_relax_l9", "c7_relax_l14"]
        .map(|part| format!("__omp_offloading_2f_{part}_cce$noloop$form"));
    let project = Project::new();
    project.write("old.yml", baseline(&[["", old.leak(), ""]], 1, &[48]));
    for (registers, code, findings) in [(48, 0, 0), (72, 1, 1)] {
        project.write("build.log", log(&[(&new, registers)]));
        let run = project
            .run("check --format json --baseline old.yml build.log")
            .exits(code);
        assert_eq!(run.findings("occupancy").len(), findings);
    }
}
