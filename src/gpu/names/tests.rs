//! The spellings here are in users' baselines. A change to one renames their kernels.

use proptest::prelude::*;

use super::*;
use crate::model::{Figures, Function, Measurement};

fn measured(symbols: &[&str]) -> Measurement {
    let row = |(registers, symbol): (u32, &&str)| {
        Function::kernel(
            Some((*symbol).into()),
            None,
            Figures {
                registers: Some(registers),
                ..Figures::default()
            },
        )
    };
    let mut measurement = Measurement {
        kernels: (0..).zip(symbols).map(row).collect(),
        ..Measurement::default()
    };
    assign(&mut measurement);
    measurement
        .kernels
        .sort_by_key(|kernel| kernel.figures.registers);
    measurement
}

fn names(symbols: &[&str]) -> Vec<String> {
    measured(symbols)
        .kernels
        .iter()
        .map(|kernel| kernel.name.to_string())
        .collect()
}

#[rustfmt::skip]
const GOLDEN: &[(&str, &str)] = &[
    ("plain_c", "plain_c"),
    ("_ZN6Kokkos4Impl36cuda_parallel_launch_constant_memoryI4HeatEEvv", "Kokkos::Impl::cuda_parallel_launch<Heat>"),
    ("drift_0a1b2c3d_cuda_kernel_backward", "drift_cuda_kernel_backward"),
    ("_ZN3app4fillB2v7B6cw51cXEd", "app::fill"),
    ("_14_home_a_heat_c_relax_12_gpu", "relax::{region#1}"),
    ("__omp_offloading_2f_1a2b3c_relax_l12_cce$noloop$form", "relax::{region#1}"),
    ("_QMheatPrelax", "heat::relax"),
    ("_Z4statPfi", "stat"),
    ("_ZN2ns5inner1kEPf", "ns::inner::k"),
    ("_Z9attentionILi128ELb1EEvPf", "attention<128, true>"),
    ("_Z2enIL1M1ELin3ELj4ELl5ELb1ELc97EEvPf", "en<(M)1, -3, (unsigned int)4, (long)5, true, (char)97>"),
    ("_Z2vaIJEEvDpT_", "va<>"),
    ("_Z2vaIJifEEvDpT_", "va<int, float>"),
    ("_Z1kI3BoxIS0_IPKfEEEvT_", "k<Box<Box<float const*> > >"),
    ("_Z1kIA3_iEvv", "k<int [3]>"),
    ("_Z2laIZ3runPfEUliE0_EvT_", "la<run(float*)::{lambda(int)#2}>"),
    ("_Z2laIZN1S1mEPfEUliE_EvT_", "la<S::m(float*)::{lambda(int)#1}>"),
    ("_ZN32_GLOBAL__N__4d607af6_4_n_cu_cfun4anonENS_1PEPf", "(anonymous namespace)::anon"),
    ("_ZN55_GLOBAL__N__tmpxft_00001f2e_00000000_6_n_cpp1_ii_1a2b3c4anonEPf", "(anonymous namespace)::anon"),
    ("_Z2apIXadL_ZN30_INTERNAL_4d607af6_4_n_cu_cfun2sqEfEEEvPf", "ap<&sq(float)>"),
    ("_Z2laIZN30_INTERNAL_4d607af6_4_n_cu_cfun2hsEPfEUliE_EvT_", "la<hs(float*)::{lambda(int)#1}>"),
    ("__nv_static_31__4d607af6_4_n_cu_86e80841_10669__Z4statPfi", "stat"),
    ("__nv_static_31__4d607af6_4_n_cu_86e80841_10669_in_c", "in_c"),
    ("__nv_static_31__4d607af6_4_n_cu_86e80841_10669__Z2apIXadL_ZN40_INTERNAL_4d607af6_4_n_cu_86e80841_106692sqEfEEEvPf", "ap<&sq(float)>"),
    ("_ZN3cub21CUB_200302_800_900_NS11EmptyKernelIvEEvv", "cub::EmptyKernel<void>"),
    ("_ZN3cub21CUB_200802_SM_800_90011EmptyKernelIvEEvv", "cub::EmptyKernel<void>"),
    ("_ZN3cub20_V_300403_SM_800_9006detail11EmptyKernelIvEEvv", "cub::detail::EmptyKernel<void>"),
    ("_Z1kIN6thrust23THRUST_200802_SM_800_NS4plusIfEEEvT_", "k<thrust::plus<float> >"),
    ("_Z1kIN4cuda3std3__44plusIfEEEvT_", "k<cuda::std::plus<float> >"),
    ("_Z6helperPfi$1", "helper"),
    ("$_Z1kPf$_Z6helperPfi", "helper"),
    ("__fields_NMOD_advect_gpu", "fields::advect_gpu"),
    ("fields_advect_", "fields_advect_"),
    ("__xl_main_l11_OL_1", "main::{region#1}"),
    ("__xl___fields_NMOD_step_l11_OL_1", "fields::step::{region#1}"),
    ("step_461_gpu", "step::{region#1}"),
    ("step_461_gpu__red", "step::{region#1}::{reduction}"),
    ("nvkernel__Z4stepPd_F1L160_9", "step::{region#1}"),
    ("nvkernel_MAIN__F1L16_2_", "MAIN_::{region#1}"),
    ("nvkernel__Z4stepPd_F1L160_9_F1L164_12", "step::{region#1}::{body}"),
    ("__omp_offloading_10305_40788d__ZN2ns4stepEPd_l23", "ns::step::{region#1}"),
    ("main$_omp_fn$0", "main::{region#1}"),
    ("__heat_MOD_relax$_omp_fn$2", "heat::relax::{region#1}"),
    ("master$3$relax_$_omp_fn$0", "relax_::{region#1}"),
    ("__heat$steps_MOD_relax$_omp_fn$0", "heat::relax::{region#1}"),
    ("relax$16$_omp_fn$0", "relax::{region#1}"),
    ("relax$_omp_fn$0$lto_priv$1", "relax::{region#1}"),
    ("__omp_offloading_fe00_5303b5__QMheatPrelax_l12", "heat::relax::{region#1}"),
    ("step$fields_$ck_L12_3", "fields::step::{region#1}"),
    ("step_$ck_L12_3_cce$noloop$form", "step::{region#1}"),
    ("julia_step_1234", "step::{region#1}"),
    ("void attention<128, true>(float*)", "attention<128, true>"),
    ("void attention<(int)128, (bool)1>(float *)", "attention<128, true>"),
    ("void en<(M)1, -3, 4u, 5l>(float*)", "en<(M)1, -3, (unsigned int)4, (long)5>"),
    ("<unnamed>::anon(float *)", "(anonymous namespace)::anon"),
    ("_Z2laIZN30_INTERNAL_4d607af6_4_n_cu_cfun2hsEPfEUnvdl0_PFvPfE2hs1_EvT_", "_Z2laIZN2hsEPfEUnvdl0_PFvPfE2hs1_EvT_"),
    ("_ZN32_GLOBAL__N__4d607af6_4_n_cu_cfun1kIUnvdl0_EEvT_", "_ZN12_GLOBAL__N_11kIUnvdl0_EEvT_"),
];

#[test]
fn spellings_are_fixed() {
    let wrong: Vec<_> = GOLDEN
        .iter()
        .map(|(symbol, name)| (names(&[symbol]), name))
        .filter(|(got, name)| got != &[**name])
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn only_overloads_keep_their_parameters() {
    assert_eq!(
        names(&["_Z1fPf", "_Z1fPKdi", "_Z1gPf"]),
        ["f(float*)", "f(double const*, int)", "g"]
    );
    let in_two_files = [
        "__nv_static_9__aa_1_a_b__Z1fPf",
        "__nv_static_9__bb_1_b_c__Z1fPf",
    ];
    assert_eq!(names(&in_two_files), ["f", "f"]);
}

#[test]
fn regions_are_numbered_by_their_order_wherever_they_stand() {
    let expected = [
        "step::{region#2}",
        "step::{region#1}",
        "step::{region#1}::{reduction}",
        "init::{region#1}",
    ];
    assert_eq!(
        names(&[
            "step_100_gpu",
            "step_99_gpu",
            "step_99_gpu__red",
            "init_7_gpu"
        ]),
        expected
    );
    assert_eq!(
        names(&[
            "step_140_gpu",
            "step_120_gpu",
            "step_120_gpu__red",
            "init_9_gpu"
        ]),
        expected
    );
    let two_files = [
        "__omp_offloading_1_aa_main_l9",
        "__omp_offloading_1_bb_main_l5",
    ];
    assert_eq!(names(&two_files), ["main::{region#1}", "main::{region#1}"]);
}

#[test]
fn library_kernels_and_versions_are_recognised() {
    let measurement = measured(&["_ZN3cub20_V_300403_SM_800_9006detail11EmptyKernelIvEEvv"]);
    assert_eq!(measurement.libraries, [("cub".to_owned(), 300403)].into());
    for (name, symbol, expected) in [
        ("cub::detail::k<int>", None, true),
        ("mine::cub::DeviceScanKernel<int>", None, true),
        ("mine::thrust::cuda_cub::core::agent<int>", None, true),
        (
            "mine::thrust::k",
            Some("_ZN4mine6thrust16THRUST_200800_NS1kEv"),
            true,
        ),
        ("_ZN3cub1kIUnvdl", None, true),
        (
            "rocket::thrust::nozzle",
            Some("_ZN6rocket6thrust6nozzleEPf"),
            false,
        ),
        (
            "thrust::nozzle<thrust::complex>",
            Some("_ZN6thrust6nozzleIN6thrust16THRUST_200800_NS7complexEEEvv"),
            false,
        ),
        ("k<cub::Sum>", None, false),
        ("cubic::k", None, false),
        ("geometry::cub", None, false),
    ] {
        assert_eq!(is_library(name, symbol), expected, "{name}");
    }
}

#[test]
fn names_come_apart() {
    assert_eq!(template("a::B<int>::f<c<d>, (e)1>(int)"), "a::B::f");
    assert_eq!(
        template("(anonymous namespace)::f<int>"),
        "(anonymous namespace)::f"
    );
    assert_eq!(template("_ZN2ns1kIUnvdl0_"), "ns::k");
    assert_eq!(
        split_arguments("f<a, b<c, d>, g(e, h)::{lambda(i, j)#1}>")
            .1
            .len(),
        3
    );
    assert_eq!(
        unqualified("a::(anonymous namespace)::f<b::T, c::run::{lambda#1}>"),
        "f<T, run{lambda#1}>"
    );
    assert_eq!(
        without_any_parameters("f<(M)1, run(int)::{lambda(int)#1}>(int)"),
        "f<(M)1, run::{lambda#1}>"
    );
    assert_eq!(
        unnumbered("f<{lambda#12}, {lambda#3}>"),
        ("f<{lambda}, {lambda}>".to_owned(), vec![12, 3])
    );
    let origin = origin(
        "fields::step::{region#1}",
        Some("__xl___fields_NMOD_step_l11_OL_1"),
    );
    let scope = vec!["fields".to_owned()];
    assert_eq!(
        origin,
        Origin {
            routine: "step".to_owned(),
            scope,
            region: true,
            line: Some(11),
            fortran: true
        }
    );
}

#[test]
fn symbols_past_the_limits_stay_mangled_and_say_so() {
    let deep = format!("_Z1fI{}i{}Evv", "1aI".repeat(5000), "E".repeat(5000));
    // Each argument is a pair of the one before it, so the text doubles every time.
    let digits = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars();
    let doubling: String = digits
        .map(|digit| format!("S0_IS{digit}_S{digit}_E"))
        .collect();
    for symbol in [deep, format!("_Z1fI1pIiiE{doubling}Evv")] {
        let measurement = measured(&[&symbol]);
        assert_eq!(*measurement.kernels[0].name, *symbol);
        assert_eq!(measurement.diagnostics[0].id(), "mangled-name");
    }
    let nested = format!("_Z1fI{}i{}Evv", "1aI".repeat(100), "E".repeat(100));
    assert!(names(&[&nested])[0].starts_with("f<a<a<"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_symbol_panics(pick in 0..GOLDEN.len(), at in 0_usize..120, cut in 0_usize..9, noise in "[<>(){}:,#$_0-9ZNIEé ]{0,6}") {
        let symbol = GOLDEN[pick].0;
        let (head, tail) = symbol.split_at(at.min(symbol.len()));
        let symbol = format!("{head}{noise}{}", &tail[cut.min(tail.len())..]);
        let name = names(&[&symbol]).remove(0);
        prop_assert!(template(&name).len() <= name.len() + 40);
        let _ = (origin(&name, Some(&symbol)), split_arguments(&name), unqualified(&name), unnumbered(&name));
    }
}
