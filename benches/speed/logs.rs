//! Reading and judging a very large log.

use anyhow::{Result, ensure};

use crate::harness::{Bench, Case};
use crate::inputs::{self, Side};

const ROWS: u32 = 100_000;
const PEER: &str = "perfdigest-mcp==1.3.0";

pub fn against_peers(bench: &mut Bench) -> Result<()> {
    bench.write(
        "build.log",
        (0..ROWS).map(|row| inputs::unchanged(row, Side::Old)),
    )?;
    println!(
        "{} rows, {:.1} MB",
        ROWS,
        bench.path("build.log").metadata()?.len() as f64 / 1e6
    );
    bench.once(&mut bench.regguard("update build.log"), 0)?;
    bench.once(&mut bench.regguard("show --format json build.log"), 0)?;
    ensure!(
        bench.lines_with("\"name\":\"flash::attention_")? == ROWS as usize,
        "rows were lost"
    );

    let script = format!(
        "from perfdigest.adapters.ptxas.ptxas_reader import load_units; assert len(load_units('build.log')) == {}",
        ROWS
    );
    let mut peer = bench.program("python3", &["-c", &script]);
    peer.env("PYTHONPATH", bench.peer(PEER)?);
    let [grep, peer, show, check] = bench.compare(
        5,
        [
            Case::new(
                "grep -c",
                bench.program("grep", &["-c", "Used", "build.log"]),
                0,
            ),
            Case::new("perfdigest load_units", peer, 0),
            Case::new(
                "regguard show --format json",
                bench.regguard("show --format json build.log"),
                0,
            ),
            Case::new("regguard check", bench.regguard("check build.log"), 0),
        ],
    )?;
    println!(
        "         check, times grep -c: {:.1}, and {:.1} by processor time",
        check.seconds / grep.seconds,
        check.cpu_seconds / grep.cpu_seconds
    );
    bench.at_least(
        "show, times faster than the peer",
        peer.seconds / show.seconds,
        3.0,
    );
    bench.at_least(
        "check, times faster than the peer",
        peer.seconds / check.seconds,
        2.0,
    );
    bench.at_most("check, MiB", check.peak_mib, 150.0);
    Ok(())
}
