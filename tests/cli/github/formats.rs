//! The `markdown`, `github` and `sarif` formats outside Actions.

use super::story::{GOOD, SOURCE, WORSE, log};
use super::{holds, lacks};
use crate::support::Project;

/// Two templates of three instances each that lose a step, among 200 harmless rises.
fn upgrade() -> Project {
    let kernels = |step, harmless| {
        let templates = ["gemm", "scan"]
            .iter()
            .flat_map(|name| (1..=3).map(move |n| (format!("_Z4{name}ILi{n}EEvv"), step)));
        log(&templates
            .chain((0..200).map(|n| (format!("other_{n}"), harmless)))
            .collect::<Vec<_>>())
    };
    let project = Project::new();
    project
        .write("old.log", kernels(56, 20))
        .write("new.log", kernels(72, 24));
    project
}

#[test]
fn markdown_shows_the_errors_on_one_screen_and_folds_the_rest() {
    let markdown = upgrade()
        .run("diff old.log new.log --format markdown")
        .exits(1)
        .stdout;
    let (open, folded) = markdown.split_once("<details>").unwrap();
    holds(
        open,
        &[
            "6 of 206 kernels",
            "`gemm<1>`",
            "`gemm<2>`",
            "`gemm<3>`",
            "`scan<1>`",
            "`scan<2>`",
            "`scan<3>`",
        ],
    );
    lacks(open, &["other_"]);
    assert!(open.lines().count() <= 36, "{open}");
    assert_eq!(folded.matches("`other_").count(), 200);
}

#[test]
fn annotations_are_one_per_template_and_count_what_is_left() {
    let stdout = upgrade()
        .run("diff old.log new.log --format github")
        .exits(1)
        .stdout;
    let lines: Vec<&str> = stdout.lines().collect();
    holds(
        lines[0],
        &[
            "::error title=regguard occupancy%3A gemm::gemm<1> on sm_70",
            "%0Agemm<3> on sm_70",
        ],
    );
    holds(lines[1], &["::error title=regguard occupancy%3A scan::"]);
    assert!(
        lines[2..12]
            .iter()
            .all(|line| line.starts_with("::notice "))
    );
    holds(lines[11], &["191 more findings"]);
    holds(lines[12], &["regguard: Failed: 6 of 206 kernels got worse"]);
}

#[test]
fn a_toolchain_change_leads_every_format() {
    let project = Project::new();
    for (name, registers, version) in [("old", 56, "12.4.131"), ("new", 72, "13.0.88")] {
        let kernels = format!("kernels:\n  - name: pack\n    sm_70: {{registers: {registers}}}\n");
        project.write(
            name,
            format!("version: 1\ntoolchain: nvcc {version}\n{kernels}"),
        );
    }
    for format in ["markdown", "github"] {
        let text = project
            .run(&format!("diff old new --format {format}"))
            .exits(1)
            .stdout;
        assert!(
            text.find("nvcc 12.4.131 → nvcc 13.0.88").unwrap() < text.find("56 → 72").unwrap(),
            "{text}"
        );
    }
}

#[test]
fn sarif_fingerprints_outlast_figures_and_lines() {
    let project = Project::new();
    project
        .write("a b.cu", SOURCE)
        .write("build.log", log(GOOD))
        .run("update build.log")
        .exits(0);
    let results = |kernels| {
        project.write("build.log", log(kernels));
        project
            .run("check build.log --format sarif")
            .exits(1)
            .json()["runs"][0]["results"]
            .clone()
    };
    let first = results(WORSE);
    let place = &first[0]["locations"][0]["physicalLocation"];
    assert_eq!(
        (
            &place["artifactLocation"]["uri"],
            &place["region"]["startLine"]
        ),
        (&"a%20b.cu".into(), &2.into())
    );
    assert_eq!(
        (&first[0]["ruleId"], &first[0]["level"]),
        (&"occupancy".into(), &"error".into())
    );
    project.write("a b.cu", format!("\n{SOURCE}"));
    let second = results(&[("pack", 128), ("scan", 40)]);
    assert_eq!(
        second[0]["partialFingerprints"],
        first[0]["partialFingerprints"]
    );
    assert_ne!(
        second[1]["partialFingerprints"],
        first[0]["partialFingerprints"]
    );
}

#[test]
fn show_lists_kernels_in_markdown() {
    let project = Project::new();
    project.write("build.log", log(WORSE));
    project
        .run("show build.log --format markdown")
        .exits(0)
        .says("| `pack` | sm_70 | 72 |");
}

/// What is seen without opening a fold.
fn unfolded(markdown: &str) -> String {
    let mut depth = 0;
    let is_open = |line: &&str| {
        depth += line.matches("<details>").count();
        depth -= line.matches("</details>").count();
        depth == 0
    };
    Vec::from_iter(markdown.lines().filter(is_open)).join("\n")
}

#[test]
fn markdown_folds_no_error_and_gives_unrelated_kernels_a_heading_each() {
    let project = Project::new();
    let related = ["_Z3mixILi0EEvv", "_Z3mixILi1EEvv", "_Z3mixPf", "_Z3mixPd"].map(str::to_owned);
    for (name, registers, harmless) in [("old.log", 56, 20), ("new.log", 72, 24)] {
        let symbols = related
            .iter()
            .cloned()
            .chain((0..30).map(|n| format!("k{n}")));
        let kernels = symbols
            .map(|symbol| (symbol, registers))
            .chain([("calm".to_owned(), harmless)]);
        project.write(name, log(&Vec::from_iter(kernels)));
    }
    let open = unfolded(
        &project
            .run("diff old.log new.log --format markdown")
            .exits(1)
            .stdout,
    );
    holds(
        &open,
        &[
            "**`mix`**",
            "| `mix<0>` |",
            "| `mix<1>` |",
            "**`mix(float*)`**",
            "**`mix(double*)`**",
        ],
    );
    assert_eq!(open.matches("🔴 **`k").count(), 30, "{open}");
    lacks(&open, &["calm"]);
}

#[test]
fn a_waiver_says_where_it_takes_effect_in_every_format() {
    let project = Project::new();
    project
        .write("old.log", log(GOOD))
        .write("new.log", log(WORSE));
    let says = |options: &str, place: &str| {
        for format in ["text", "markdown", "github", "sarif"] {
            let line = format!("diff old.log new.log --format {format}{options}");
            project
                .run(&line)
                .exits(1)
                .says(place)
                .says("occupancy: off");
        }
        let report = project
            .run(&format!("diff old.log new.log --format json{options}"))
            .exits(1)
            .json();
        format!(
            "kernels:\n  {}\n",
            report["findings"][0]["waiver"].as_str().unwrap()
        )
    };
    let waiver = says("", "under `kernels:` in a new file `.regguard/policy.yml`");
    project.write(".regguard/policy.yml", "extends: default\n");
    says("", "under `kernels:` in `.regguard/policy.yml`");
    project.write(".regguard/policy.yml", waiver);
    project.run("diff old.log new.log").exits(0);

    let waiver = says(
        " --policy default",
        "has `extends: default`, and give that file as `--policy`",
    );
    project.write("own.yml", format!("extends: default\n{waiver}"));
    project
        .run("diff old.log new.log --policy own.yml")
        .exits(0);
}
