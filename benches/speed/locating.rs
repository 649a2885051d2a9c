//! Locating many findings in a large tree: one walk serves them all.

use std::fmt::Write;

use anyhow::{Result, ensure};

use crate::harness::{Bench, Case};

const FILES: usize = 50_000;
const KERNELS: usize = 1_000;

pub fn run(bench: &mut Bench) -> Result<()> {
    write_tree(bench)?;
    for regressed in [0, 1, KERNELS] {
        std::fs::write(bench.path(&format!("{regressed}.log")), log(regressed)?)?;
    }
    let diff = |regressed: usize| {
        let command = bench.regguard(&format!("diff 0.log {regressed}.log --format json"));
        Case::new(
            &format!("diff, {regressed} findings"),
            command,
            i32::from(regressed > 0),
        )
    };
    let grep = bench.program("grep", &["-rl", "__global__", "src"]);
    let grep = Case::new(&format!("grep -rl, {FILES} files"), grep, 0);
    let [_, none, one, all] = bench.compare(5, [grep, diff(0), diff(1), diff(KERNELS)])?;
    let located = std::fs::read_to_string(bench.path("stdout"))?
        .matches(".cu\"")
        .count();
    ensure!(located == KERNELS, "only {located} findings were located");
    bench.at_most("1,000 findings against 1", all.seconds / one.seconds, 1.5);
    bench.at_most("no finding against 1", none.seconds / one.seconds, 0.2);
    Ok(())
}

/// Files of about 2 KB, one in 50 with a kernel.
fn write_tree(bench: &Bench) -> Result<()> {
    let host = "static int helper(int value) { return value * 2 + 1; }  // filler\n".repeat(30);
    for nth in 0..FILES {
        let folder = bench.path(&format!("src/part{}", nth / 100));
        std::fs::create_dir_all(&folder)?;
        let (extension, kernel) = match nth % (FILES / KERNELS) {
            0 => (
                "cu",
                format!("__global__ void k{:04}() {{}}\n", nth / (FILES / KERNELS)),
            ),
            _ => ("cpp", String::new()),
        };
        std::fs::write(
            folder.join(format!("{nth}.{extension}")),
            host.clone() + &kernel,
        )?;
    }
    Ok(())
}

fn log(regressed: usize) -> Result<String> {
    let mut log = String::new();
    for nth in 0..KERNELS {
        let registers = if nth < regressed { 72 } else { 56 };
        writeln!(
            log,
            "ptxas info    : Compiling entry function '_Z5k{nth:04}v' for 'sm_80'"
        )?;
        writeln!(log, "ptxas info    : Used {registers} registers")?;
    }
    Ok(log)
}
