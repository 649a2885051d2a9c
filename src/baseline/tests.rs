use proptest::prelude::*;

use super::parse::{parse_printed, parse_yaml};
use super::*;
use crate::model::{Figures, Kernel, Measurement};
use crate::policy::Pattern;

/// Every later release must open this file as it is.
const V1: &str = include_str!("../../tests/data/baseline-v1.yml");

fn refusal(text: &str) -> String {
    format!("{:#}", parse(text, "b.yml").unwrap_err())
}

#[test]
fn version_1_opens_whole() {
    let baseline = parse(V1, "b.yml").unwrap();
    assert_eq!(print(&baseline), V1);
    assert_eq!(
        (
            baseline.kernels.len(),
            baseline.functions.len(),
            baseline.libraries["cub"]
        ),
        (8, 1, 300001)
    );
    let row = |name: &str| {
        baseline
            .kernels
            .iter()
            .rfind(|row| *row.name == *name)
            .unwrap()
            .figures
    };
    let known = Figures {
        spill_stores: Some(0),
        spill_loads: Some(0),
        stack: Some(0),
        shared: Some(0),
        ..Figures::default()
    };
    assert_eq!(
        row("softmax"),
        Figures {
            registers: Some(25),
            ..known
        }
    );
    assert_eq!(
        (row("from_a_binary").spill_bytes(), row("(unnamed)").stack),
        (None, None)
    );
    assert_eq!(row("fields::advect").spill_loads, Some(12));
    assert_eq!(parse_printed(V1), Some(parse_yaml(V1, "b.yml").unwrap()));
}

#[test]
fn other_spellings_read_the_same() {
    let block_style =
        serde_yaml::to_string(&serde_yaml::from_str::<serde_yaml::Value>(V1).unwrap()).unwrap();
    for text in [
        V1.replace('\n', "\r\n"),
        V1.replace("56}", "56}  # was 48"),
        format!("---\n{V1}\n\n"),
        block_style,
    ] {
        assert!(looks_like(&text));
        assert_eq!(print(&parse(&text, "b.yml").unwrap()), V1);
    }
    assert!(!looks_like(
        "version: 13.0\nptxas info    : Used 8 registers\n"
    ));
}

#[test]
fn damage_is_refused_with_its_line() {
    for (from, to, start) in [
        (
            "registers: 56",
            "registrs: 56",
            "b.yml:11: unknown key `registrs`; did you mean `registers`?",
        ),
        (
            "registers: 56",
            "registers: 56, registers: 57",
            "b.yml:11: duplicate key `registers`",
        ),
        ("sm_70", "sm_80", "b.yml:12: duplicate key `sm_80`"),
        (
            "\"softmax\"",
            "\"from_a_binary\"",
            "b.yml:15: `from_a_binary` is already listed on line 13",
        ),
        (
            "    sm_70",
            "<<<<<<< HEAD\n    sm_70",
            "b.yml:11: the baseline holds git conflict markers",
        ),
        (
            "version: 1",
            "version: 2\nlayout: [",
            "b.yml is a version 2 baseline",
        ),
        ("version: 1\n", "", "b.yml:1: missing field `version`"),
        (
            "    sm_80: {spill_stores: 20, spill_loads: 20, stack: 24}\n",
            "",
            "b.yml:18: `fib` has no figures",
        ),
    ] {
        let message = refusal(&V1.replace(from, to));
        assert!(message.starts_with(start), "{message}");
    }
}

fn updated(old: &str, new: &str, selection: Selection) -> (String, Update) {
    let read = |rows: &str| parse(&format!("version: 1\nkernels: [{rows}]"), "b.yml").unwrap();
    let update = apply(&read(old), &read(new), selection);
    let text = print(&update.baseline)
        .replace("version: 1\nkernels:\n", "")
        .replace("  - name: ", "");
    (
        text.split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .replace('"', ""),
        update,
    )
}

const OLD: &str = "{name: a, sm_80: {registers: 32}}, {name: b, sm_80: {registers: 40, stack: 8}}, {name: gone, sm_80: {registers: 8}}";
const NEW: &str = "{name: a, sm_80: {registers: 30}}, {name: b, sm_80: {registers: 38, stack: 16}}, {name: new, sm_80: {registers: 9}}";

#[test]
fn selections_take_what_they_say() {
    let (a32, a30) = ("a sm_80: {registers: 32}", "a sm_80: {registers: 30}");
    let (b40, b38) = (
        "b sm_80: {registers: 40, stack: 8}",
        "b sm_80: {registers: 38, stack: 16}",
    );
    let (gone, new) = ("gone sm_80: {registers: 8}", "new sm_80: {registers: 9}");
    let all = Selection::default();
    let only = [Pattern::new("{b,gone}").unwrap()];
    assert_eq!(updated(OLD, NEW, all).0, [a30, b38, new].join(" "));
    assert_eq!(
        updated(
            OLD,
            NEW,
            Selection {
                partial: true,
                ..all
            }
        )
        .0,
        [a30, b38, gone, new].join(" ")
    );
    assert_eq!(
        updated(
            OLD,
            NEW,
            Selection {
                improved_only: true,
                ..all
            }
        )
        .0,
        [a30, b40, gone].join(" ")
    );
    assert_eq!(
        updated(OLD, NEW, Selection { only: &only, ..all }).0,
        [a32, b38].join(" ")
    );
}

#[test]
fn a_partial_update_keeps_the_namesake_that_was_not_rebuilt() {
    let old = "{name: k, sm_80: [{registers: 22}, {registers: 64}]}";
    let partial = Selection {
        partial: true,
        ..Selection::default()
    };
    assert_eq!(
        updated(old, "{name: k, sm_80: {registers: 24}}", partial).0,
        "k sm_80: [{registers: 24}, {registers: 64}]"
    );
    assert_eq!(
        updated(old, "{name: k, sm_80: {registers: 64}}", partial).0,
        "k sm_80: [{registers: 22}, {registers: 64}]"
    );
}

#[test]
fn accepting_one_lambda_renumbers_the_others() {
    let lambdas = |counts: &[u32]| {
        let entry = |(index, count): (usize, &u32)| {
            format!("{{name: 'l#{}', sm_80: {{registers: {count}}}}}", index + 1)
        };
        Vec::from_iter(counts.iter().enumerate().map(entry)).join(", ")
    };
    let only = [Pattern::new("l#1").unwrap()];
    let selection = Selection {
        only: &only,
        ..Selection::default()
    };
    assert_eq!(
        updated(&lambdas(&[32, 64]), &lambdas(&[128, 32, 64]), selection).0,
        "l#1 sm_80: {registers: 128} l#2 sm_80: {registers: 32} l#3 sm_80: {registers: 64}"
    );
}

#[test]
fn what_was_not_rebuilt_keeps_its_functions_and_its_compiler() {
    let old = parse(&V1.replace("13.0.88", "13.0.88, xl 16.1.1.2"), "b.yml").unwrap();
    let part = "version: 1\ntoolchain: nvcc 13.4.92\nkernels: [{name: k, sm_80: {registers: 8}}]";
    let (part, all) = (parse(part, "b.yml").unwrap(), Selection::default());
    let improved = apply(
        &old,
        &part,
        Selection {
            improved_only: true,
            ..all
        },
    )
    .baseline;
    assert_eq!(print(&improved), print(&old));
    let partial = apply(
        &old,
        &part,
        Selection {
            partial: true,
            ..all
        },
    )
    .baseline;
    assert_eq!(partial.toolchain.unwrap(), "nvcc 13.4.92, xl 16.1.1.2");
}

#[test]
fn what_a_run_cannot_see_is_kept_or_reported() {
    let old = "{name: k, sm_80: {registers: 32, spill_stores: 4, spill_loads: 4, stack: 8, launch_bound: 256}}";
    let (text, update) = updated(
        old,
        "{name: k, sm_80: {registers: 32, stack: 8, spills: unknown}}",
        Selection::default(),
    );
    assert_eq!(
        text,
        "k sm_80: {registers: 32, spill_stores: 4, spill_loads: 4, stack: 8, launch_bound: 256}"
    );
    assert_eq!((update.spills_kept.len(), update.spills_lost.len()), (1, 0));
    let (text, update) = updated(
        old,
        "{name: k, sm_80: {registers: 40, spills: unknown}}",
        Selection::default(),
    );
    assert_eq!(
        text,
        "k sm_80: {registers: 40, launch_bound: 256, spills: unknown}"
    );
    assert_eq!((update.spills_kept.len(), update.spills_lost.len()), (0, 1));
}

fn any_measurement() -> impl Strategy<Value = Measurement> {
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
                Kernel {
                    name: name.into(),
                    copies,
                    ..Kernel::new(None, arch.map(Into::into), figures)
                }
            },
        );
    prop::collection::vec(row, 0..25).prop_map(|mut kernels| {
        crate::names::sort_and_merge(&mut kernels);
        Measurement {
            kernels,
            ..Measurement::default()
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_printed_reads_back_and_passes(measurement in any_measurement()) {
        let text = print(&measurement);
        let baseline = parse(&text, "b.yml").unwrap();
        prop_assert_eq!(print(&baseline), text);
        let report = crate::judge::judge(Some(&baseline), &measurement, &Default::default(), &Default::default());
        prop_assert_eq!(report.findings, []);
    }

    #[test]
    fn a_full_update_stores_every_measured_row_once(old in any_measurement(), mut new in any_measurement()) {
        for row in &mut new.kernels {
            (row.figures.spill_stores, row.figures.spill_loads) = (Some(0), Some(0));
        }
        crate::names::sort_and_merge(&mut new.kernels);
        prop_assert_eq!(print(&apply(&old, &new, Selection::default()).baseline), print(&new));
    }

    #[test]
    fn both_readers_agree_on_damaged_text(at in 0..V1.len(), cut in 0_usize..12, noise in "[ -~\n]{0,3}") {
        let text = format!("{}{noise}{}", &V1[..at], &V1[(at + cut).min(V1.len())..]);
        if let Some(quick) = parse_printed(&text) {
            prop_assert_eq!(Some(quick), parse_yaml(&text, "b.yml").ok());
        }
    }
}
