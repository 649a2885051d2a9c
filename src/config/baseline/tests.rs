use proptest::prelude::*;

use super::parse::{parse_printed, parse_yaml};
use super::*;
use crate::model::Figures;
use crate::model::arbitrary::{any_measurement, config};

/// Every later release must open this file as it is.
const V1: &str = include_str!("../../../tests/data/baseline-v1.yml");

fn refusal(text: &str) -> String {
    format!("{:#}", parse(text, "b.yml").unwrap_err())
}

#[test]
fn version_2_opens_whole() {
    let text = include_str!("../../../tests/data/baseline-v2.yml");
    assert_eq!(parse_printed(text), parse_yaml(text, "b.yml").ok());
    let baseline = parse(text, "b.yml").unwrap();
    assert_eq!(print(&baseline), text.replace("version: 2", "version: 3"));
    let rows = baseline.kernels.iter().map(|row| {
        (
            row.is_unlinked(),
            row.debug,
            row.figures.barriers,
            row.bound_known,
        )
    });
    assert_eq!(
        Vec::from_iter(rows),
        [
            (true, Some(false), None, true),
            (false, Some(true), Some(1), true),
            (false, Some(false), Some(5), true)
        ]
    );
}

#[test]
fn version_1_opens_whole() {
    let baseline = parse(V1, "b.yml").unwrap();
    assert_eq!(print(&baseline), V1.replace("version: 1", "version: 3"));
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
        assert_eq!(parse(&text, "b.yml").unwrap(), parse(V1, "b.yml").unwrap());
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
            "version: 4\nlayout: [",
            "b.yml is a version 4 baseline",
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

proptest! {
    #![proptest_config(config())]

    #[test]
    fn both_readers_agree_on_what_is_printed(measurement in any_measurement()) {
        let text = print(&measurement);
        let is_plain = !measurement.kernels.is_empty() && text.is_ascii() && !text.contains('\\');
        let quick = parse_printed(&text);
        prop_assert!(quick.is_some() || !is_plain);
        if let Some(quick) = quick {
            prop_assert_eq!(quick, parse_yaml(&text, "b.yml").unwrap());
        }
    }

    #[test]
    fn both_readers_agree_on_damaged_text(at in 0..V1.len(), cut in 0_usize..12, noise in "[ -~\n]{0,3}") {
        let text = format!("{}{noise}{}", &V1[..at], &V1[(at + cut).min(V1.len())..]);
        if let Some(quick) = parse_printed(&text) {
            prop_assert_eq!(Some(quick), parse_yaml(&text, "b.yml").ok());
        }
    }
}
