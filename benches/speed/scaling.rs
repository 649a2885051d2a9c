//! What ten times the rows and ten times the policy entries cost.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::harness::{Bench, Case};
use crate::inputs::{self, Side};

const SIZES: [u32; 2] = [10_000, 100_000];
const ROWS_PER_ENTRY: u32 = 10;
const MAX_RATIO: f64 = 12.0;
const ROUNDS: usize = 5;

const CHECK: &str = "check new-N.log --variant N --format json";
/// It starts from the old baseline in every round.
const UPDATE: &str = "update new-N.log --variant N --dry-run";

/// Writes both logs in both sizes, and a baseline of each old one.
fn prepare(bench: &Bench, row: fn(u32, Side) -> String) -> Result<()> {
    for rows in SIZES {
        bench.write("old.log", (0..rows).map(|at| row(at, Side::Old)))?;
        bench.write(
            &format!("new-{rows}.log"),
            (0..rows).map(|at| row(at, Side::New)),
        )?;
        bench.once(
            &mut bench.regguard(&format!("update --prune old.log --variant {rows}")),
            0,
        )?;
    }
    Ok(())
}

fn scale(bench: &mut Bench, what: &str, line: &str, exit: i32) -> Result<()> {
    scale_at(SIZES, bench, what, line, exit)
}

/// Times a command at both sizes, and checks the ratio against `MAX_RATIO`. `N` in it stands for the size.
fn scale_at(sizes: [u32; 2], bench: &mut Bench, what: &str, line: &str, exit: i32) -> Result<()> {
    let verb = line.split(' ').next().unwrap_or_default();
    let case = |rows: u32| {
        let command = bench.regguard(&line.replace('N', &rows.to_string()));
        Case::new(&format!("{verb}, {what}, {rows}"), command, exit)
    };
    let [small, large] = bench.compare(ROUNDS, sizes.map(case))?;
    bench.at_most(
        "processor time",
        large.cpu_seconds / small.cpu_seconds,
        MAX_RATIO,
    );
    bench.at_most("memory", large.peak_mib / small.peak_mib, MAX_RATIO);
    Ok(())
}

/// Checks that the last run, which is the larger, printed `count` lines with this text.
fn expect(bench: &Bench, text: &str, count: u32) -> Result<()> {
    let found = bench.lines_with(text)?;
    ensure!(
        found == count as usize,
        "{found} lines hold {text}, not {count}"
    );
    Ok(())
}

pub fn edits(bench: &mut Bench) -> Result<()> {
    let mut check = |what, row, exit, rule: &str, count| {
        prepare(bench, row)?;
        scale(bench, what, CHECK, exit)?;
        expect(bench, &format!("\"rule\": \"{rule}"), count)
    };
    let all = SIZES[1];
    check("unchanged", inputs::unchanged, 0, "", 0)?;
    check("regressed", inputs::regressed, 1, "occupancy", all)?;
    check("renamed", inputs::renamed, 0, "renamed", all)?;
    check(
        "renamed, removed",
        inputs::renamed_and_removed,
        1,
        "renamed",
        all / 10 * 9,
    )?;
    check("overloads", inputs::overloads, 0, "renamed", all)?;
    check("lambdas", inputs::lambdas, 0, "renamed", all)?;
    check("regions", inputs::regions, 0, "", 0)
}

pub fn namesakes(bench: &mut Bench) -> Result<()> {
    let mut check_and_update = |what, row, exit, rule: &str| {
        prepare(bench, row)?;
        scale(bench, what, CHECK, exit)?;
        expect(bench, &format!("\"rule\": \"{rule}"), 1)?;
        scale(bench, what, UPDATE, 0)
    };
    check_and_update("one more", inputs::namesakes, 0, "registers")?;
    check_and_update("renamed", inputs::renamed_namesakes, 0, "renamed")?;
    check_and_update("linked", inputs::linked_namesakes, 0, "registers")?;
    check_and_update("functions", inputs::spilling_namesakes, 1, "spills")
}

/// Folders that each have a `k.cu` and its `k.o`, with a static kernel `k` whose code is its own.
pub fn objects(bench: &mut Bench) -> Result<()> {
    const COUNTS: [u32; 2] = [500, 5000];
    const MARK: u32 = 0x1bad_cafe;
    let source = format!(
        "static __global__ void k(int* p) {{ *p = {MARK}; }}\nvoid run() {{ k<<<1, 64>>>(0); }}\n"
    );
    std::fs::write(bench.path("k.cu"), &source)?;
    let flags = "-gencode=arch=compute_80,code=sm_80 --compress-mode=none -c k.cu -o k.o";
    let nvcc = bench.toolkit_bin()?.join("nvcc");
    bench.once(
        &mut bench.program(nvcc, &Vec::from_iter(flags.split(' '))),
        0,
    )?;
    let mut object = std::fs::read(bench.path("k.o"))?;
    let mark = memchr::memmem::find(&object, &MARK.to_le_bytes()).context("no constant")?;
    for count in COUNTS {
        std::fs::create_dir_all(bench.path(&format!("{count}/.git")))?;
        let mut database = Vec::new();
        for nth in 0..count {
            let folder = bench.path(&format!("{count}/{nth}"));
            object[mark..mark + 4].copy_from_slice(&nth.to_le_bytes());
            std::fs::create_dir_all(&folder)?;
            std::fs::write(folder.join("k.cu"), &source)?;
            std::fs::write(folder.join("k.o"), &object)?;
            let command = format!("nvcc {flags}");
            database.push(json!({"directory": folder, "file": "k.cu", "command": command}));
        }
        let listed = bench.path(&format!("{count}/compile_commands.json"));
        std::fs::write(listed, serde_json::to_vec(&database)?)?;
        bench.once(&mut bench.regguard(&format!("update -C {count} .")), 0)?;
        expect(bench, &format!("sources: {count} added"), 1)?;
    }
    scale_at(COUNTS, bench, "objects", "check -C N . --format json", 0)?;
    scale_at(COUNTS, bench, "objects", "update -C N . --dry-run", 0)
}

/// Globs for some of [`inputs::unchanged`]'s kernels, where `@` is the template and `#` the tile.
const GLOBS: [(&str, &str); 6] = [
    ("exact names", "flash::attention_@<#, 64, float, false>"),
    ("prefixes", "flash::attention_@<#, *"),
    ("inner text", "*attention_@<#, *"),
    ("common pieces", "*_@*<#,*float*"),
    (
        "parameters",
        "flash::attention_@<#, 64, float, false>(float const*, float*, int, int, int, float)",
    ),
    ("choices", "{flash,fused}::attention_@<#, 6?, *"),
];

pub fn policies(bench: &mut Bench) -> Result<()> {
    prepare(bench, inputs::unchanged)?;
    for (what, glob) in GLOBS {
        for rows in SIZES {
            // Every other entry is for a kernel that the log lacks.
            let entry = |at: u32| {
                let (template, tile) = inputs::template_and_tile(at / 200 * 200 + at % 100);
                let tile = tile + at / 100 % 2 * rows;
                let glob = glob
                    .replace('@', &format!("{template:02}"))
                    .replace('#', &tile.to_string());
                format!(
                    "  - match: \"{glob}\"\n    block_size: 128\n    reason: launched from the attention layer\n"
                )
            };
            let entries = (0..rows / ROWS_PER_ENTRY).map(entry);
            bench.write(
                &format!("{rows}.yml"),
                ["kernels:\n".to_owned()].into_iter().chain(entries),
            )?;
        }
        scale(bench, what, &format!("{CHECK} --policy N.yml"), 0)?;
        expect(bench, "matches no kernel", SIZES[1] / ROWS_PER_ENTRY / 2)?;
        if what == "inner text" {
            scale(bench, what, "show new-N.log --policy N.yml", 0)?;
            scale(bench, what, &format!("{UPDATE} --policy N.yml"), 0)?;
        }
    }
    Ok(())
}

/// Files of under 1 MB that would take gigabytes with their aliases written out.
pub fn aliases(bench: &mut Bench) -> Result<()> {
    let long = "y".repeat(400_000);
    let file = |head: String| [head, "  - *a\n".repeat(50_000)];
    bench.write("one.log", [inputs::unchanged(0, Side::Old)])?;
    bench.write(
        "policy.yml",
        file(format!("kernels:\n  - &a {{match: k, reason: {long}}}\n")),
    )?;
    bench.write(
        "baseline.yml",
        file(format!(
            "version: 1\nkernels:\n  - &a {{name: {long}, sm_80: {{registers: 8}}}}\n"
        )),
    )?;
    let case = |label, line, exit| Case::new(label, bench.regguard(line), exit);
    let cases = [
        case("one row", "diff one.log one.log", 0),
        case(
            "a policy of aliases",
            "diff one.log one.log --policy policy.yml",
            2,
        ),
        case("a baseline of aliases", "diff baseline.yml one.log", 2),
    ];
    let [plain, policy, baseline] = bench.compare(ROUNDS, cases)?;
    bench.at_most(
        "memory to refuse the policy, against one row",
        policy.peak_mib / plain.peak_mib,
        2.0,
    );
    bench.at_most(
        "memory to refuse the baseline, against one row",
        baseline.peak_mib / plain.peak_mib,
        2.0,
    );
    Ok(())
}
