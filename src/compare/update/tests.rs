use proptest::prelude::*;

use super::*;
use crate::config::baseline::{parse, print};
use crate::config::policy::Pattern;
use crate::model::arbitrary::{any_measurement, config};

const V1: &str = include_str!("../../../tests/data/baseline-v1.yml");

fn read(rows: &str) -> Measurement {
    parse(&format!("version: 1\nkernels: [{rows}]"), "b.yml").unwrap()
}

fn updated(old: &str, new: &str, selection: Selection) -> (String, Update) {
    let update = apply(&read(old), &read(new), selection);
    let text = print(&update.baseline)
        .replace("version: 3\nkernels:\n", "")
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
fn an_exact_name_selects_only_its_kernel() {
    let rows = |count| {
        let row = |list| format!("{{name: 'k({list})', sm_80: {{registers: {count}}}}}");
        read(&["float*", "float4*"].map(row).join(", "))
    };
    for (glob, taken) in [("k(float*)", 1), ("k(f*)", 2), ("k", 2)] {
        let only = [Pattern::new(glob).unwrap()];
        let selection = Selection {
            only: &only,
            ..Selection::default()
        };
        let kernels = apply(&rows(32), &rows(64), selection).baseline.kernels;
        let changed = kernels
            .iter()
            .filter(|row| row.figures.registers == Some(64));
        assert_eq!(changed.count(), taken, "{glob}");
    }
}

#[test]
fn a_rows_file_is_a_source_even_if_a_merge_dropped_it() {
    let text =
        "version: 2\nsources: [c.cu]\nkernels: [{name: k, sm_80: {registers: 8, file: a.cu}}]";
    let sources = parse(text, "b.yml").unwrap().units;
    assert_eq!(sources, ["a.cu", "c.cu"].map(Unit::of).into());
}

#[test]
fn accepting_one_openmp_region_takes_its_count_for_the_others() {
    let read = |count: u32, stack: u32| {
        let row = |name, stack| {
            format!("{{name: {name}, sm_80: {{registers: {count}, stack: {stack}}}}}")
        };
        parse(
            &format!(
                "version: 1\nkernels: [{}, {}, {}]",
                row("heavy", 0),
                row("light", 0),
                row("worse", stack)
            ),
            "b.yml",
        )
        .unwrap()
    };
    let mut new = read(96, 64);
    new.kernels
        .iter_mut()
        .for_each(|row| row.own_registers = Some(24));
    let only = [Pattern::new("heavy").unwrap()];
    let update = apply(
        &read(40, 0),
        &new,
        Selection {
            only: &only,
            ..Selection::default()
        },
    );
    let counts = update
        .baseline
        .kernels
        .iter()
        .map(|row| row.figures.registers.unwrap());
    assert_eq!(Vec::from_iter(counts), [96, 96, 40]);
}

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
    assert_eq!(updated(OLD, NEW, all).0, [a30, b38, gone, new].join(" "));
    let prune = Selection { prune: true, ..all };
    assert_eq!(updated(OLD, NEW, prune).0, [a30, b38, new].join(" "));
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

/// A partial update from a log that has this symbol, with these registers on sm_80 and sm_90.
fn from_part(old: &str, symbol: &str, registers: [u32; 2]) -> Vec<String> {
    let [first, second] = registers;
    let mut new = read(&format!(
        "{{name: k, sm_80: {{registers: {first}}}, sm_90: {{registers: {second}}}}}"
    ));
    new.kernels
        .iter_mut()
        .for_each(|row| row.symbol = Some(symbol.into()));
    names::assign(&mut new);
    let partial = Selection {
        partial: true,
        ..Selection::default()
    };
    let rows = apply(&read(old), &new, partial).baseline.kernels;
    let row = |row: &Function| format!("{}={}", row.name, row.figures.registers.unwrap());
    rows.iter().map(row).collect()
}

#[test]
fn a_partial_update_replaces_only_what_cannot_be_an_overload() {
    let entry = |name: &str| {
        format!("{{name: '{name}', sm_80: {{registers: 32}}, sm_90: {{registers: 40}}}}")
    };
    let (k, overloads) = (entry("k"), entry("k(float*)") + ", " + &entry("k(int)"));
    assert_eq!(from_part(&k, "k", [64, 40]), ["k=64", "k=40"]);
    assert_eq!(from_part(&k, "_Z1kPd", [32, 40]), ["k=32", "k=40"]);
    // The architecture that did not change goes along, or it would be ungated.
    assert_eq!(
        from_part(&k, "_Z1kPd", [64, 40]),
        ["k=32", "k=40", "k(double*)=64", "k(double*)=40"]
    );
    assert_eq!(
        from_part(&k, "_Z1kILi1EEvv", [64, 40]),
        ["k=32", "k=40", "k<1>=64", "k<1>=40"]
    );
    assert_eq!(
        from_part(&overloads, "_Z1kPf", [64, 40])[..3],
        ["k(float*)=64", "k(float*)=40", "k(int)=32"]
    );
    assert_eq!(
        from_part(&overloads, "_Z1kPd", [64, 40])[..3],
        ["k(double*)=64", "k(double*)=40", "k(float*)=32"]
    );
    let both = k + ", " + &entry("k(double*)");
    assert_eq!(
        from_part(&both, "_Z1kPd", [64, 48]),
        ["k=32", "k=40", "k(double*)=64", "k(double*)=48"]
    );
}

#[test]
fn a_log_replaces_no_row_that_may_be_a_static_namesakes() {
    let entry = |cell: &str| format!("{{name: k, parameters: (float*), sm_80: {cell}}}");
    let listed = entry("[{registers: 32, file: a.cu}, {registers: 48, file: b.cu}]");
    let added = ["k=64", "k=40"];
    assert_eq!(
        from_part(&listed, "_Z1kPf", [64, 40]),
        [&["k=32", "k=48"][..], &added].concat()
    );
    let equal = entry("{registers: 32, files: [a.cu, b.cu]}");
    assert_eq!(
        from_part(&equal, "_Z1kPf", [64, 40]),
        [&["k=32", "k=32"][..], &added].concat()
    );
}

#[test]
fn an_update_from_a_log_that_lacks_kernels_loses_no_row() {
    let from_log = |old: &str, symbol: &str| {
        let mut new = read("{name: k, sm_80: {registers: 32}}");
        new.kernels[0].symbol = Some(symbol.into());
        new.toolchain = "nvcc 13.4.92".into();
        names::assign(&mut new);
        let text = format!(
            "version: 1\nkernels: [{old}]\nfunctions: [{{name: fib, sm_80: {{spill_stores: 4}}}}]"
        );
        let updated = apply(&parse(&text, "b.yml").unwrap(), &new, Selection::default()).baseline;
        let rows = updated.kernels.iter().chain(&updated.functions);
        let rows = rows.map(|row| format!("{}={}", row.name, row.figures.registers.unwrap_or(0)));
        format!("{} {}", Vec::from_iter(rows).join(" "), updated.toolchain)
    };
    let k = |figures: &str| format!("{{name: k, {figures}}}");
    let namesakes = k("sm_80: [{registers: 32}, {registers: 64}]");
    assert_eq!(from_log(&namesakes, "_Z1kPf"), "k=32 k=64 fib=0 ");
    let archs = k("sm_80: {registers: 32}, sm_90: {registers: 64}");
    assert_eq!(from_log(&archs, "_Z1kPf"), "k=32 k=64 fib=0 ");
    let sibling = "{name: k<1>, sm_80: {registers: 30}}, {name: z, sm_80: {registers: 8}}";
    assert_eq!(
        from_log(sibling, "_Z1kILi2EEvv"),
        "k<1>=30 k<2>=32 z=8 fib=0 "
    );
    assert_eq!(
        from_log(&k("sm_80: {registers: 8}"), "k"),
        "k=32 fib=0 nvcc 13.4.92"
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
        updated(&lambdas(&[32, 64]), &lambdas(&[128, 16, 64]), selection).0,
        "l#1 sm_80: {registers: 128} l#3 sm_80: {registers: 64}"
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
    assert_eq!(partial.toolchain.to_string(), "nvcc 13.0.88, xl 16.1.1.2");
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
    assert_eq!(
        (
            update.warnings.spills_kept.len(),
            update.warnings.spills_lost.len()
        ),
        (1, 0)
    );
    let (text, update) = updated(
        old,
        "{name: k, sm_80: {registers: 40, spills: unknown}}",
        Selection::default(),
    );
    assert_eq!(
        text,
        "k sm_80: {registers: 40, launch_bound: 256, spills: unknown}"
    );
    assert_eq!(
        (
            update.warnings.spills_kept.len(),
            update.warnings.spills_lost.len()
        ),
        (0, 1)
    );
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn what_is_printed_reads_back_and_passes(measurement in any_measurement()) {
        let text = print(&measurement);
        let baseline = parse(&text, "b.yml").unwrap();
        prop_assert_eq!(print(&baseline), text);
        let report = crate::compare::judge(Some(&baseline), &measurement, &Default::default(), &Default::default());
        prop_assert_eq!(report.findings, []);
    }

    #[test]
    fn a_pruning_update_stores_every_measured_row_once(old in any_measurement(), mut new in any_measurement()) {
        for row in &mut new.kernels {
            (row.figures.spill_stores, row.figures.spill_loads) = (Some(0), Some(0));
        }
        crate::model::sort_and_merge(&mut new.kernels);
        let prune = Selection { prune: true, ..Selection::default() };
        prop_assert_eq!(print(&apply(&old, &new, prune).baseline), print(&new));
    }
}
