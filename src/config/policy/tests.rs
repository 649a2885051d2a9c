use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::gpu::names;
use crate::model::{Figures, Metric};
use crate::util::yaml::quoted;

fn kernel(name: &str, symbol: Option<&str>) -> Function {
    Function {
        name: name.into(),
        ..Function::kernel(
            symbol.map(Into::into),
            Some("sm_80".into()),
            Figures::default(),
        )
    }
}

fn refusal(text: &str) -> String {
    format!("{:#}", Policy::parse(text, "p.yml").unwrap_err())
}

#[test]
fn presets_set_every_rule() {
    for &rule in Rule::ALL {
        assert_eq!(serde_json::to_value(rule).unwrap(), rule.id());
        let level = |preset: &str| Policy::preset(preset).unwrap().general.rule(rule).level;
        assert!(
            level("strict") <= level("default") && level("default") <= level("advisory"),
            "{rule}"
        );
        assert!(
            matches!(level("advisory"), Level::Warning | Level::Notice),
            "{rule}"
        );
    }
}

#[test]
fn the_presets_files_show_their_levels() {
    for (name, text) in [
        ("default", include_str!("../../../policies/default.yml")),
        ("strict", include_str!("../../../policies/strict.yml")),
        ("advisory", include_str!("../../../policies/advisory.yml")),
    ] {
        let (file, preset) = (
            Policy::parse(text, name).unwrap(),
            Policy::preset(name).unwrap(),
        );
        for &rule in Rule::ALL {
            let shown = file.general.rule(rule);
            assert_eq!(
                shown.level,
                preset.general.rule(rule).level,
                "{name}: {rule}"
            );
            assert!(
                name != "default" || shown.line.is_some(),
                "{rule} is not listed"
            );
        }
    }
}

#[test]
fn an_empty_file_is_the_default() {
    for text in [
        "",
        "# nothing yet\n",
        "---\n",
        "rules:\nkernels:\nvariants:\n",
    ] {
        let policy = Policy::parse(text, "p.yml").unwrap();
        assert_eq!(policy.general, Policy::default().general);
        assert_eq!(policy.variants.keys().collect::<Vec<_>>(), ["default"]);
    }
}

#[test]
fn later_entries_win_and_levels_know_their_line() {
    let text = "extends: strict\nrules:\n  stack: notice\nkernels:\n  - match: '*'\n    block_size: 256\n    max_stack: 8\n  \
                - match: k\n    arch: sm_8*\n    block_size: 64\n    rules:\n      spills: off\n  \
                - {match: k, variant: old*, block_size: 32}\n";
    let policy = Policy::parse(text, "p.yml").unwrap();
    let settings = policy.settings([&kernel("k", None)], "default");
    assert_eq!(
        (settings.block_size, settings.budgets.of(Metric::Stack)),
        (Some(64), Some(8))
    );
    assert_eq!(
        settings.rule(Rule::Spills),
        Setting {
            level: Level::Off,
            line: Some(12)
        }
    );
    assert_eq!(
        settings.rule(Rule::Stack),
        Setting {
            level: Level::Notice,
            line: Some(3)
        }
    );
    assert_eq!(
        settings.rule(Rule::Registers),
        Setting {
            level: Level::Error,
            line: None
        }
    );
    assert_eq!(
        policy.settings([&kernel("k", None)], "older").block_size,
        Some(32)
    );
    assert_eq!(
        policy.settings([&kernel("j", None)], "older").block_size,
        Some(256)
    );
}

#[test]
fn mistakes_name_their_line_and_the_nearest_word() {
    for (text, start) in [
        (
            "\nkernel: []\n",
            "p.yml:2: unknown key `kernel`; did you mean `kernels`?",
        ),
        (
            "rules:\n  stack: off\n  ocupancy: off\n",
            "p.yml:3: unknown rule `ocupancy`; did you mean `occupancy`?",
        ),
        (
            "rules:\n  spills: warn\n",
            "p.yml:2: unknown level `warn`; did you mean `warning`?",
        ),
        (
            "extends: strikt\n",
            "p.yml:1: unknown value `strikt`; did you mean `strict`?",
        ),
        (
            "kernels:\n  - match: a\n    max_regs: 3\n",
            "p.yml:3: unknown key `max_regs`; did you mean `max_registers`?",
        ),
        (
            "kernels:\n  - match: a\n    rules: {spill: off}\n",
            "p.yml:3: unknown rule `spill`; did you mean `spills`?",
        ),
        (
            "rules:\n  spills: off\n  spills: error\n",
            "p.yml:3: duplicate key `spills`, first given on line 2",
        ),
        (
            "kernels:\n  - arch: sm_80\n    match: 'a[b'\n",
            "p.yml:3: bad glob `a[b`",
        ),
        (
            "kernels:\n  - match: a\n    block_size: 0\n",
            "p.yml:3: `block_size`",
        ),
        (
            "kernels:\n  - match: a\n    max_stack: -1\n",
            "p.yml:3: kernels[0].max_stack: invalid type",
        ),
        ("kernels:\n  - match: *all\n", "p.yml:2: not valid YAML"),
        (
            "variants:\n  ../up: {}\n",
            "p.yml:2: \"../up\" cannot name a variant",
        ),
        (
            "rules:\n<<<<<<< HEAD\n",
            "p.yml:2: the policy holds git conflict markers",
        ),
    ] {
        assert!(refusal(text).starts_with(start), "{}", refusal(text));
    }
    assert!(refusal(&"[".repeat(100_000)).starts_with("p.yml:1: "));
    assert!(refusal(&"#".repeat(MAX_POLICY_BYTES + 1)).contains("larger than a policy may be"));
}

#[test]
fn awkward_names_can_be_matched() {
    let lambda = "apply<run(int, float)::{lambda(int, int)#2}>";
    for name in [
        lambda,
        "k<int [3], float**>",
        "k<a?, \\b>",
        "k<float []>",
        "step::{region#1}",
    ] {
        assert!(
            Pattern::new(name).unwrap().matches_row(&kernel(name, None)),
            "{name}"
        );
        let exact = Pattern::new(&Pattern::exactly(name)).unwrap();
        assert!(
            exact.matches_row(&kernel(name, None))
                && !exact.matches_row(&kernel("k<int 3, floaty>", None)),
            "{name}"
        );
    }
    for glob in [
        "apply<*{lambda(int, int)#?}>",
        "apply<run(*)::{lambda*",
        "{apply,map}<*",
        "*#2}>",
    ] {
        assert!(
            Pattern::new(glob)
                .unwrap()
                .matches_row(&kernel(lambda, None)),
            "{glob}"
        );
    }
}

#[test]
fn parameters_are_optional_on_both_sides() {
    let matches = |glob: &str, name: &str| {
        Pattern::new(glob)
            .unwrap()
            .matches_row(&kernel(name, Some("_Z1fPf")))
    };
    assert!(matches("f", "f(float*)") && matches("f(float*)", "f") && matches("f(fl*)", "f"));
    assert!(!matches("f(int)", "f") && !matches("f(int)", "f(float*)"));
}

#[test]
fn the_committed_schema_is_current() {
    let committed: serde_json::Value =
        serde_json::from_str(include_str!("../../../policies/schema.json")).unwrap();
    assert!(
        committed == Policy::schema(),
        "run `cargo run -- schema > policies/schema.json`"
    );
}

/// How one glob matches one row, with nothing but globset.
fn matches_plainly(text: &str, row: &Function) -> bool {
    let glob = pattern::glob(text).unwrap().compile_matcher();
    let matches = |name: &str| name == text || glob.is_match(name);
    let short = names::without_parameters(&row.name);
    let start = text.split(['*', '?', '[', '{', '\\', '(']).next().unwrap();
    let may_be_signed = *short == *row.name && text.contains('(') && row.name.starts_with(start);
    let signature = (row.symbol.as_deref().map(names::stable)).filter(|_| may_be_signed);
    [
        Some(&*row.name),
        Some(short),
        row.alias.as_deref(),
        signature.as_deref(),
    ]
    .into_iter()
    .flatten()
    .any(matches)
}

fn text_of(parts: &'static [&'static str]) -> impl Strategy<Value = String> {
    vec(select(parts), 1..4).prop_map(|parts| parts.concat())
}

fn any_entry() -> impl Strategy<Value = String> {
    let name = text_of(&[
        "a",
        "b",
        "ab",
        "é",
        "*",
        "*",
        "**",
        "?",
        "[ab]",
        "[!a]",
        "[*]",
        "\\*",
        "{a,ab}",
        "{a*,b}",
        "{a,}",
        "{lambda#1}",
        "(float*)",
        "(int)",
        "(*",
        "/",
    ]);
    let arch = select(
        &[
            "",
            "",
            ", arch: sm_80",
            ", arch: 'sm_9?'",
            ", variant: 'o*'",
        ][..],
    );
    let key = select(&["block_size", "dynamic_shared", "max_stack", "reason"][..]);
    let rules = select(&["", "spills: off", "spills: notice", "missing-kernel: off"][..]);
    (name, arch, key, 1..99, rules).prop_map(|(name, arch, key, value, rules)| {
        format!(
            "- {{match: {}{arch}, {key}: {value}, rules: {{{rules}}}}}\n",
            quoted(&name)
        )
    })
}

fn any_row() -> impl Strategy<Value = Function> {
    let name = || {
        text_of(&[
            "a",
            "a",
            "b",
            "é",
            "*",
            "[ab]",
            "{lambda#1}",
            "(float*)",
            "/",
        ])
    };
    let symbol = option::of(select(&["_Z1aPf", "_Z1ai", "_Z2abPf"][..]));
    let arch = option::of(select(&["sm_80", "sm_90"][..]));
    (name(), option::of(name()), symbol, arch).prop_map(|(name, alias, symbol, arch)| Function {
        alias: alias.map(Into::into),
        arch: arch.map(Into::into),
        ..kernel(&name, symbol)
    })
}

proptest! {
    #![proptest_config(crate::model::arbitrary::config())]

    #[test]
    fn the_index_finds_what_trying_every_entry_would(
        entries in vec(any_entry(), 0..24),
        rows in vec(any_row(), 1..6),
        variant in select(&["default", "old"][..]),
    ) {
        let policy = Policy::parse(&format!("kernels:\n{}", entries.concat()), "p.yml").unwrap();
        let holds = |entry: &Entry, rows: &[Function]| {
            entry.covers_variant(variant) && rows.iter().any(|row| {
                entry.covers_arch(row.arch.as_deref()) && matches_plainly(entry.name.text(), row)
            })
        };
        for rows in rows.chunks(2) {
            let mut expected = policy.general;
            for entry in policy.entries.all.iter().filter(|entry| holds(entry, rows)) {
                entry.apply(&mut expected);
            }
            prop_assert_eq!(policy.settings(rows, variant), expected);
        }
        let unused = policy.entries.all.iter().filter(|entry| !holds(entry, &rows));
        let found = policy.entries.unused(rows.iter(), variant);
        prop_assert!(found.map(|entry| entry.line).eq(unused.map(|entry| entry.line)));
    }
}

#[test]
fn a_policy_has_a_limit_of_entries() {
    let text = format!("kernels:\n{}", "- match: k\n".repeat(MAX_ENTRIES + 1));
    assert!(refusal(&text).starts_with("p.yml:1: 20001 entries are more than"));
}

#[test]
fn aliases_work_until_they_multiply_the_file() {
    let text = "kernels:\n- {match: j, block_size: &n 64, rules: &r {spills: off}}\n- {match: k, block_size: *n, rules: *r}\n";
    let settings = Policy::parse(text, "p.yml")
        .unwrap()
        .settings([&kernel("k", None)], "default");
    assert_eq!(settings.block_size, Some(64));
    assert_eq!(
        settings.rule(Rule::Spills),
        Setting {
            level: Level::Off,
            line: Some(3)
        }
    );

    let long = "y".repeat(100_000);
    let nested = (1..40).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1));
    for text in [
        format!(
            "kernels:\n- &a {{match: k, reason: {long}}}\n{}",
            "- *a\n".repeat(1000)
        ),
        format!(
            "kernels:\n- match: &a {long}\n{}",
            "- match: *a\n".repeat(1000)
        ),
        format!(
            "%TAG !a! {long}\n---\nkernels:\n{}",
            "- !a!b k\n".repeat(1000)
        ),
        format!("kernels:\n- &a0 []\n{}", String::from_iter(nested)),
    ] {
        assert!(
            refusal(&text).contains("with its aliases"),
            "{}",
            &text[..40]
        );
    }
}
