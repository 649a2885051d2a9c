use std::ops::Range;

use proptest::prelude::*;

use super::*;
use crate::model::{Figures, Measurement, Unit, arbitrary};

/// Rows on one architecture from `name=registers; ...`. Files follow as in `k=32 a.cu b.cu`.
fn rows(text: &str) -> Vec<Function> {
    let mut rows = Vec::new();
    for item in text.split(';') {
        let (name, rest) = item.trim().rsplit_once('=').unwrap();
        let mut words = rest.split(' ');
        let figures = Figures {
            registers: words.next().unwrap().parse().ok(),
            ..Figures::default()
        };
        Function {
            name: name.into(),
            ..Function::kernel(None, Some("sm_80".into()), figures)
        }
        .split_into(words.map(Unit::parse), &mut rows);
    }
    crate::model::sort_and_merge(&mut rows);
    rows
}

/// A run lists the units of its rows.
fn pairs<'a>(before: &'a [Function], after: &'a [Function], partial: bool) -> Vec<Pair<'a>> {
    let [old, mut new] = [before, after].map(|rows| {
        let mut side = Measurement {
            kernels: rows.to_vec(),
            ..Measurement::default()
        };
        side.list_units_of_rows();
        side
    });
    let gone = old
        .units
        .iter()
        .filter(|unit| !partial && !new.units.contains(*unit));
    new.deleted_sources = gone.map(|unit| unit.source.clone()).collect();
    let groups = groups_in(before, after, &Units::of(Some(&old), &new, partial, false));
    groups.into_iter().flat_map(|group| group.pairs).collect()
}

fn describe(before: &[Function], after: &[Function], partial: bool) -> Vec<String> {
    let side = |row: Option<&Function>| {
        row.map_or("-".to_owned(), |row| {
            format!("{}={}", row.name, row.figures.registers.unwrap())
        })
    };
    let mut lines: Vec<String> = pairs(before, after, partial)
        .into_iter()
        .map(|pair| format!("{} to {}", side(pair.before), side(pair.after)))
        .collect();
    lines.sort();
    lines
}

fn paired(before: &str, after: &str) -> Vec<String> {
    describe(&rows(before), &rows(after), false)
}

#[test]
fn overloads_pair_across_changed_parameters() {
    assert_eq!(
        paired("f(int)=8; f(char)=9", "f(int, int)=20; f(char)=9"),
        ["f(char)=9 to f(char)=9", "f(int)=8 to f(int, int)=20"]
    );
    assert_eq!(
        paired("k<run(int)::{lambda#1}>=8", "k<run(char)::{lambda#1}>=9").len(),
        1
    );
}

#[test]
fn an_old_kernel_has_one_successor_and_a_fall_hides_no_rise() {
    assert_eq!(
        paired("f=32", "f(int)=32; f(char)=64"),
        ["- to f(int)=32", "f=32 to f(char)=64"]
    );
    assert_eq!(
        paired("f=32", "f(int)=20; f(char)=64"),
        ["- to f(int)=20", "f=32 to f(char)=64"]
    );
}

#[test]
fn an_entry_that_a_log_added_takes_over_from_the_one_with_a_file() {
    let (before, mut after) = (rows("f=32 a.cu; f(int)=72"), rows("f=72 a.cu"));
    after[0].symbol = Some("_Z1fi".into());
    assert_eq!(
        describe(&before, &after, false),
        ["f(int)=72 to f=72", "f=32 to -"]
    );
}

#[test]
fn lambdas_of_functions_with_one_name_are_renumbered_file_by_file() {
    assert_eq!(
        paired(
            "l#1=32 a.cu b.cu; l#2=72 a.cu; l#2=128 b.cu",
            "l#1=200 a.cu; l#1=32 b.cu; l#2=32 a.cu; l#2=128 b.cu; l#3=72 a.cu"
        ),
        [
            "- to l#2=32",
            "l#1=32 to l#1=200",
            "l#1=32 to l#1=32",
            "l#2=128 to l#2=128",
            "l#2=72 to l#3=72"
        ]
    );
}

#[test]
fn lambdas_follow_a_renamed_file() {
    assert_eq!(
        paired(
            "l#1=32 a.cu b.cu; l#2=72 a.cu; l#3=40 a.cu",
            "l#1=8 c.cu; l#1=32 b.cu; l#2=32 c.cu; l#3=72 c.cu; l#4=40 c.cu"
        ),
        [
            "- to l#1=8",
            "l#1=32 to l#1=32",
            "l#1=32 to l#3=72",
            "l#2=72 to l#2=32",
            "l#3=40 to l#4=40"
        ]
    );
}

#[test]
fn a_part_shows_that_a_lambda_left_a_file_that_it_compiled() {
    let (before, after) = (
        rows("l#1=32 a.cu b.cu; l#2=72 a.cu b.cu"),
        rows("l#1=72 a.cu"),
    );
    assert_eq!(
        describe(&before, &after, true),
        [
            "l#1=32 to -",
            "l#1=32 to l#1=72",
            "l#2=72 to -",
            "l#2=72 to -"
        ]
    );
}

#[test]
fn a_symbol_tells_which_overload_is_left() {
    let (before, mut after) = (rows("f(int)=32; f(float*)=64"), rows("f=32"));
    after[0].symbol = Some("_Z1fPf".into());
    assert_eq!(
        describe(&before, &after, false),
        ["f(float*)=64 to f=32", "f(int)=32 to -"]
    );
    assert!(pairs(&before, &after, true)[0].keeps_old_name());
    after[0].symbol = Some("_Z1fPd".into());
    assert_eq!(
        describe(&before, &after, true),
        ["- to f=32", "f(float*)=64 to -", "f(int)=32 to -"]
    );
}

#[test]
fn template_arguments_may_be_added_or_removed_anywhere() {
    assert_eq!(
        paired("k<a>=8; k<b>=9", "k<a, x>=8; k<b, x>=9; k<b, y>=30"),
        [
            "- to k<b, x>=9",
            "k<a>=8 to k<a, x>=8",
            "k<b>=9 to k<b, y>=30"
        ]
    );
    assert_eq!(
        paired("k<1>=8; k<2>=9", "k<1, 1>=8; k<1, 2>=9"),
        ["k<1>=8 to k<1, 1>=8", "k<2>=9 to k<1, 2>=9"]
    );
    assert_eq!(paired("k=8", "k<256>=8"), ["k=8 to k<256>=8"]);
    assert_eq!(paired("k<a, x>=8", "k<a>=8"), ["k<a, x>=8 to k<a>=8"]);
}

#[test]
fn kin_pair_only_in_a_whole_build() {
    for (old, new) in [
        ("k<128>", "k<256>"),
        ("bias<float, false>", "bias<float, true>"),
        ("norm_kernel8", "norm_kernel9"),
        ("bias_kernel7", "bias_kernel8<half, false>"),
        ("gelu_backward_kernel", "gelu_backward_inplace_kernel"),
        ("scan", "scan_v2"),
        ("layerNorm", "layer_norm"),
        ("launch<Advect>", "launch<AdvectFused>"),
    ] {
        let (before, after) = (rows(&format!("{old}=32")), rows(&format!("{new}=64")));
        assert_eq!(
            describe(&before, &after, false),
            [format!("{old}=32 to {new}=64")]
        );
        assert_eq!(describe(&before, &after, true).len(), 2, "{old}");
    }
}

#[test]
fn strangers_do_not_pair() {
    for (old, new) in [
        ("encoder_backward_kernel", "wpe_backward_kernel"),
        ("cast_and_add_kernel", "reduce_add_sum_kernel"),
        ("gelu_forward", "gelu_backward"),
        ("layernorm_forward_naive", "layernorm_forward_warp"),
        ("gemm<64, 8>", "conv<64, 8>"),
        ("launch<Advect>", "launch<Diffuse>"),
        ("launch<a()::{lambda#1}>", "launch<b()::{lambda#1}>"),
    ] {
        assert_eq!(
            paired(&format!("{old}=32"), &format!("{new}=64")).len(),
            2,
            "{old}"
        );
    }
}

#[test]
fn many_overloads_and_lambdas_pair_as_few_do() {
    let all = |count: usize, name: &dyn Fn(usize) -> String| {
        Vec::from_iter((1..=count).map(|nth| format!("{}={}", name(nth), 8 + nth % 200))).join(";")
    };
    for count in [65, 1100] {
        let overloads = paired(
            &all(count, &|nth| format!("f(T{nth})")),
            &all(count, &|nth| format!("f(T{nth}, int)")),
        );
        let lambdas = paired(
            &all(count, &|nth| format!("{{l#{nth}}}")),
            &all(count, &|nth| format!("{{l#{}}}", nth + 1)),
        );
        for pairs in [overloads, lambdas] {
            assert_eq!(pairs.len(), count);
            for pair in pairs {
                let figures =
                    Vec::from_iter(pair.split(" to ").map(|side| side.rsplit('=').next()));
                assert_eq!(figures[0], figures[1], "{pair}");
            }
        }
    }
}

#[test]
fn namespaces_may_move_unless_the_build_is_partial() {
    assert_eq!(
        paired("a::k<a::T>=8", "b::c::k<b::T>=9"),
        ["a::k<a::T>=8 to b::c::k<b::T>=9"]
    );
    assert_eq!(
        paired("k<1>=8", "(anonymous namespace)::k<1, 2>=9").len(),
        1
    );
    assert_eq!(
        describe(&rows("a::k=8"), &rows("b::k=64"), true),
        ["- to b::k=64", "a::k=8 to -"]
    );
    assert_eq!(paired("a::{region#1}=8", "b::{region#1}=8").len(), 2);
}

#[test]
fn with_no_diff_the_worst_pairing_of_lambdas_counts() {
    assert_eq!(
        paired("{l#1}=16; {l#2}=64", "{l#1}=90; {l#2}=16; {l#3}=66"),
        [
            "- to {l#2}=16",
            "{l#1}=16 to {l#1}=90",
            "{l#2}=64 to {l#3}=66"
        ]
    );
    assert_eq!(
        paired("{l#1}=16; {l#2}=64", "{l#2}=64; {l#3}=64"),
        ["{l#1}=16 to {l#2}=64", "{l#2}=64 to {l#3}=64"]
    );
    assert_eq!(
        paired("{l#9}=16; {l#10}=64", "{l#9}=64"),
        ["{l#10}=64 to -", "{l#9}=16 to {l#9}=64"]
    );
    assert_eq!(
        paired("{l#1}=16", "{l#1}=16; {l#2}=16"),
        ["- to {l#2}=16", "{l#1}=16 to {l#1}=16"]
    );
}

#[test]
fn an_appended_lambda_does_not_stand_in_for_one_that_regressed() {
    assert_eq!(
        paired("{l#1}=32; {l#2}=32", "{l#1}=32; {l#2}=128; {l#3}=16"),
        [
            "- to {l#3}=16",
            "{l#1}=32 to {l#1}=32",
            "{l#2}=32 to {l#2}=128"
        ]
    );
}

#[test]
fn lambdas_that_only_change_places_keep_their_figures() {
    assert_eq!(
        paired("{l#1}=16; {l#2}=64", "{l#1}=64; {l#2}=16"),
        ["{l#1}=16 to {l#2}=16", "{l#2}=64 to {l#1}=64"]
    );
    assert_eq!(
        paired("{l#1}=16; {l#2}=64", "{l#1}=64; {l#2}=20"),
        ["{l#1}=16 to {l#1}=64", "{l#2}=64 to {l#2}=20"]
    );
}

#[test]
fn a_lambda_that_was_not_rebuilt_shifts_nothing() {
    let pairs = describe(&rows("{l#1}=32; {l#2}=64"), &rows("{l#1}=56"), true);
    assert_eq!(pairs, ["{l#1}=32 to {l#1}=56", "{l#2}=64 to -"]);
}

#[test]
fn namesakes_pair_in_sorted_order() {
    assert_eq!(
        paired("k=22; k=64", "k=48; k=64"),
        ["k=22 to k=48", "k=64 to k=64"]
    );
    assert_eq!(
        paired("k=32; k=32; k=64", "k=32; k=64; k=64"),
        ["k=32 to k=32", "k=32 to k=64", "k=64 to k=64"]
    );
    assert_eq!(
        paired("k=22; k=64", "k=64; k=64"),
        ["k=22 to k=64", "k=64 to k=64"]
    );
    assert_eq!(paired("k=22; k=64", "k=64"), ["k=22 to -", "k=64 to k=64"]);
    assert_eq!(
        paired("k=22; k=64", "k=10; k=48; k=64"),
        ["- to k=10", "k=22 to k=48", "k=64 to k=64"]
    );
    assert_eq!(
        paired("k=32", "k=32; k=48"),
        ["k=32 to k=32", "k=32 to k=48"]
    );
}

/// A specialisation with these constexprs and parameters, as `rows` takes it.
fn configured(function: &str, constexprs: &str, parameters: &str, registers: u32) -> String {
    format!("{function}<{constexprs}, num_warps=4>({parameters})={registers}")
}

#[test]
fn specialisations_pair_across_an_edit_of_their_function_and_never_across_configurations() {
    let old = configured("scale", "B=64, num_stages=3", "*fp16, i32", 40);
    for (function, constexprs, parameters, pairs) in [
        ("scale", "B=64, num_stages=7", "*fp16, i32", true),
        (
            "scale",
            "B=64, BIAS=True, num_stages=3",
            "*fp16, *fp32, i32",
            true,
        ),
        ("scale", "B_SIZE=64, num_stages=3", "*fp16, i32", true),
        ("scale_kernel", "B=64, num_stages=3", "*fp16, i32", true),
        ("scale", "B=16, num_stages=3", "*fp16, i32", false),
        ("scale", "B_SIZE=16, num_stages=3", "*fp16, i32", false),
        (
            "scale",
            "B=64, num_stages=3, num_ctas=2",
            "*fp16, i32",
            false,
        ),
        ("scale", "B=64, num_stages=3", "*fp32, i32", false),
        ("scale", "B=64, num_stages=3", "*fp16, 1", false),
    ] {
        let new = configured(function, constexprs, parameters, 80);
        assert_eq!(paired(&old, &new).len() == 1, pairs, "{new}");
    }
    assert_eq!(paired(&old, &old.replace("warps=4", "warps=8")).len(), 2);
    assert_eq!(paired(&old, "scale<64>=40").len(), 2);
}

#[test]
fn specialisations_take_the_rows_of_their_bare_name_as_namesakes_would() {
    let tile = |size: u32, registers| configured("k", &format!("B={size}"), "i32", registers);
    let after = [tile(16, 36), tile(32, 48), tile(64, 116)];
    assert_eq!(
        paired("k=48; k=64; k=168", &after.join(";")),
        [
            format!("k=168 to {}", after[2]),
            format!("k=48 to {}", after[1]),
            format!("k=64 to {}", after[0]),
        ]
    );
    assert_eq!(
        paired("k=48; k=64", &after.join(";"))[0],
        format!("- to {}", after[0])
    );
    let after = [tile(32, 48), tile(64, 116)];
    assert_eq!(
        paired("k=48", &after.join(";")),
        after.map(|new| format!("k=48 to {new}"))
    );
}

#[test]
fn many_renamed_kernels_pair_though_others_came_or_went() {
    let some = |numbers: Range<u32>, added: &str| {
        Vec::from_iter(numbers.map(|number| format!("k<{number}{added}>=32"))).join(";")
    };
    let after = [1000..1300, 1500..1800].map(|numbers| some(numbers, ", true"));
    let pairs = paired(&some(1100..2000, ""), &after.join(";"));
    let kept = |number| format!("k<{number}>=32 to k<{number}, true>=32");
    assert!(
        (1100..1300)
            .chain(1500..1800)
            .all(|number| pairs.contains(&kept(number)))
    );
}

proptest! {
    #![proptest_config(arbitrary::config())]

    #[test]
    fn lookalikes_are_those_that_comparing_each_would_find(measurement in arbitrary::any_measurement()) {
        let mut rows = measurement.kernels;
        for (row, bound) in rows.iter_mut().zip([None, Some(128), Some(256)].into_iter().cycle()) {
            row.figures.launch_bound = bound;
        }
        let (mut lookalikes, mut is_free) = (Lookalikes::among(&rows), vec![true; rows.len()]);
        for wanted in rows.iter().rev().map(|row| row.figures) {
            let expected = rows.iter().zip(&is_free).position(|(row, &is_free)| {
                let bounds = row.figures.launch_bound.zip(wanted.launch_bound);
                is_free && row.figures.agrees_with(&wanted) && bounds.is_none_or(|(a, b)| a == b)
            });
            prop_assert_eq!(lookalikes.first(&wanted, |at| is_free[at]), expected);
            expected.into_iter().for_each(|at| is_free[at] = false);
        }
    }
}
