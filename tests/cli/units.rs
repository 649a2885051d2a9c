//! Rows are gated by the compile that gave them. The measurements are made up.

use serde_json::{Value, json};

use crate::support::outline::Outlined;
use crate::support::{BASELINE, Ended, Project};

const CHECK: &str = "check --format json";

/// A source, its output, and its kernels' names and registers. Sources in `build` and `out` are generated.
type Compile<'a> = (&'a str, &'a str, &'a [(&'a str, u32)]);

fn kernel(name: &str, registers: u32) -> Value {
    json!({
        "name": name, "symbol": format!("_Z{}{name}Pf", name.len()), "arch": "sm_80", "registers": registers,
        "spill_stores": 0, "spill_loads": 0, "stack": 0, "shared": 0,
    })
}

fn run_json(project: &Project, line: &str, units: &[Value], kernels: &[Value]) -> Ended {
    let text = format!(
        r#"{{"version": 1, "units": {}, "kernels": {}}}"#,
        json!(units),
        json!(kernels)
    );
    project
        .write("run.json", text)
        .run(&format!("{line} run.json"))
}

fn run(project: &Project, line: &str, compiles: &[Compile]) -> Ended {
    let (mut units, mut kernels) = (Vec::new(), Vec::new());
    for (source, output, own) in compiles {
        let is_generated = source.starts_with("build/") || source.starts_with("out/");
        let unit = json!({"source": source, "output": output, "is_generated": is_generated});
        for (name, registers) in *own {
            let mut row = kernel(name, *registers);
            row["units"] = json!([unit]);
            kernels.push(row);
        }
        units.push(unit);
    }
    run_json(project, line, &units, &kernels)
}

fn stored(compiles: &[Compile]) -> Project {
    let project = Project::new();
    run(&project, "update", compiles).exits(0);
    project
}

const TWICE: [Compile; 2] = [
    ("k.cu", "build/f32.o", &[("solve", 32)]),
    ("k.cu", "build/f64.o", &[("solve", 80)]),
];

#[test]
fn two_compiles_of_a_source_are_told_apart_in_any_build_folder() {
    let project = stored(&TWICE);
    assert_eq!(
        project.read(BASELINE),
        "version: 3\nsources:\n  - \"k.cu -> f32.o\"\n  - \"k.cu -> f64.o\"\nkernels:\n  - name: \"solve\"\n    \
         parameters: \"(float*)\"\n    \
         sm_80: [{registers: 32, file: \"k.cu -> f32.o\"}, {registers: 80, file: \"k.cu -> f64.o\"}]\n"
    );
    let build = |f32, f64, line| {
        let compiles: [Compile; 2] = [
            ("k.cu", "out/x/f32.o", &[("solve", f32)]),
            ("k.cu", "out/x/f64.o", &[("solve", f64)]),
        ];
        run(&project, line, &compiles)
    };
    build(32, 80, "update").exits(0).says("is unchanged");
    build(80, 32, CHECK).exits(1).says("32 → 80");

    run(&project, CHECK, &TWICE[..1])
        .exits(1)
        .gives(&["error missing-kernel solve"]);
    run(&project, "check --partial", &TWICE[1..])
        .exits(0)
        .says("no findings");
    for line in ["update", "update --partial"] {
        run(&project, line, &TWICE[..1])
            .exits(0)
            .says("is unchanged");
    }
}

#[test]
fn outputs_may_be_renamed() {
    let project = stored(&TWICE);
    let renamed = |registers| -> [Compile; 2] {
        [
            ("k.cu", "build/single.o", registers),
            ("k.cu", "build/double.o", TWICE[1].2),
        ]
    };
    run(&project, CHECK, &renamed(&[("solve", 64)])).exits(1);
    run(&project, CHECK, &renamed(TWICE[0].2))
        .exits(0)
        .gives(&[]);
    run(&project, "update", &renamed(TWICE[0].2)).exits(0);
    assert!(!project.read(BASELINE).contains("f32"));
}

#[test]
fn an_old_baseline_has_a_source_that_is_compiled_twice_under_one_file() {
    let project = Project::new();
    project.write(
        BASELINE,
        "version: 2\nsources: [k.cu]\nkernels:\n  - name: solve\n    \
         sm_80: [{registers: 32, file: k.cu}, {registers: 80, file: k.cu}]\n",
    );
    run(&project, CHECK, &TWICE).exits(0).gives(&[]);
    run(&project, CHECK, &TWICE[..1])
        .exits(1)
        .gives(&["error missing-kernel solve"]);
    run(&project, "update", &TWICE).exits(0);
    assert_eq!(project.read(BASELINE), stored(&TWICE).read(BASELINE));
}

#[test]
fn a_generated_source_shows_a_deletion_and_a_rename_and_is_never_deleted() {
    let own: Compile = ("a.cu", "build/a.o", &[("other", 8)]);
    let project = stored(&[
        own,
        (
            "build/unity.cu",
            "build/unity.o",
            &[("alpha", 32), ("old", 32)],
        ),
    ]);
    project.write("a.cu", "");
    let unity = |kernels| -> Compile { ("out/unity.cu", "out/unity.o", kernels) };
    run(&project, CHECK, &[own, unity(&[("alpha", 32)])])
        .exits(0)
        .gives(&["warning removed-kernel old"]);
    run(&project, "check --partial", &[unity(&[("alpha_v2", 80)])])
        .exits(1)
        .says("32 → 80");
    run(&project, CHECK, &[own])
        .exits(1)
        .gives(&["error missing-kernel alpha", "error missing-kernel old"]);
}

#[test]
fn a_unit_that_was_left_out_matters_only_if_it_has_kernels() {
    let [a, b]: [Compile; 2] = [
        ("a.cu", "a.o", &[("init", 32), ("old", 8)]),
        ("b.cu", "b.o", &[("init", 32)]),
    ];
    let project = stored(&[a, b, ("demo.cu", "demo.o", &[])]);
    run(&project, CHECK, &[a])
        .exits(1)
        .gives(&["error missing-kernel init"]);
    run(&project, CHECK, &[("a.cu", "a.o", b.2), b])
        .exits(0)
        .gives(&["warning removed-kernel old"]);
}

#[test]
fn a_row_of_no_unit_pairs_with_that_of_a_unit_that_was_not_built() {
    let project = stored(&[
        ("k.cu", "demo.o", &[("demo", 80)]),
        ("src/k.cu", "k.o", &[("solve", 32)]),
    ]);
    let (units, kernels) = ([json!({"source": "new.cu"})], [kernel("solve", 80)]);
    run_json(&project, "check --partial", &units, &kernels)
        .exits(1)
        .says("32 → 80");
    run_json(&project, "update --partial", &units, &kernels)
        .exits(0)
        .says("1 changed, 0 added, 0 removed");
    assert!(
        project
            .read(BASELINE)
            .contains("{registers: 80, file: \"src/k.cu\"}")
    );
}

#[test]
fn a_kernel_of_many_units_is_reported_once_and_branches_that_add_to_them_merge() {
    let sources = Vec::from_iter((10..30).map(|nth| format!("f{nth}.cu")));
    let build = |without: &[usize], kernels| {
        let all = (0..)
            .zip(&sources)
            .filter(|(nth, _)| !without.contains(nth));
        Vec::from_iter(all.map(|(_, source)| (&**source, "k.o", kernels)))
    };
    let (same, worse) = (&[("init", 32)][..], &[("init", 80)][..]);
    let project = stored(&build(&[3, 15], same));
    run(&project, CHECK, &build(&[], same)).exits(0).gives(&[]);
    let report = run(&project, CHECK, &build(&[], worse)).exits(1);
    assert_eq!(report.json()["measured"], 1);
    report.gives(&["error occupancy init"]);

    project.git(&["add", ".regguard"]);
    project.git(&["commit", "-qm", "Add the baseline"]);
    for (branch, without) in [("one", 3), ("two", 15)] {
        project.git(&["checkout", "-qb", branch, "main"]);
        run(&project, "update", &build(&[without], same)).exits(0);
        project.git(&["commit", "-qam", "Add a file"]);
    }
    project.git(&["merge", "-q", "--no-edit", "one"]);
    run(&project, "show --output json=shown.json", &build(&[], same)).exits(0);
    project
        .run("update shown.json")
        .exits(0)
        .says("is unchanged");
}

#[test]
fn a_baseline_of_version_3_opens_whole() {
    let project = Project::new();
    let text = include_str!("../data/baseline-v3.yml");
    project.write("old.yml", text);
    project.run("update old.yml").exits(0);
    assert_eq!(project.read(BASELINE), text);
}
