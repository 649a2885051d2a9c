//! Reading and judging a very large log.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};

use anyhow::{Result, ensure};

use crate::harness::{Bench, Case};

const KERNELS: u32 = 50_000;
const PEER: &str = "perfdigest-mcp==1.3.0";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Edit {
    None,
    /// Every kernel moves to another namespace and gains a template argument: the last pairing to be tried.
    Renamed,
    Regressed,
}

/// Writes two architectures of distinct template kernels, about 400 bytes a row.
fn write_log(bench: &Bench, name: &str, kernels: u32, edit: Edit) -> Result<()> {
    let mut out = BufWriter::new(File::create(bench.path(name))?);
    let (namespace, added) = if edit == Edit::Renamed {
        ("5fused", "Lb1E")
    } else {
        ("5flash", "")
    };
    for arch in ["sm_80", "sm_90"] {
        for index in 0..kernels {
            let (template, tile, element) = (
                index % 100,
                index / 200,
                ["f", "6__half"][(index / 100 % 2) as usize],
            );
            let symbol = format!(
                "_ZN{namespace}12attention_{template:02}ILi{tile}ELi64E{element}Lb0E{added}EEvPKT1_PS1_iiif"
            );
            let registers = 16 + index % 49 + if edit == Edit::Regressed { 64 } else { 0 };
            writeln!(
                out,
                "ptxas info    : Compiling entry function '{symbol}' for '{arch}'"
            )?;
            writeln!(out, "ptxas info    : Function properties for {symbol}")?;
            writeln!(
                out,
                "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
            )?;
            writeln!(
                out,
                "ptxas info    : Used {registers} registers, used 1 barriers, 256 bytes smem, 384 bytes cmem[0]"
            )?;
            writeln!(out, "ptxas info    : Compile time = 21.040 ms")?;
        }
    }
    Ok(out.flush()?)
}

fn lines_with(bench: &Bench, text: &str) -> Result<usize> {
    Ok(BufReader::new(File::open(bench.path("stdout"))?)
        .lines()
        .map_while(Result::ok)
        .filter(|line| line.contains(text))
        .count())
}

pub fn against_peers(bench: &mut Bench) -> Result<()> {
    write_log(bench, "build.log", KERNELS, Edit::None)?;
    println!(
        "{} rows, {:.1} MB",
        2 * KERNELS,
        bench.path("build.log").metadata()?.len() as f64 / 1e6
    );
    bench.once(&mut bench.regguard("update build.log"), 0)?;
    bench.once(&mut bench.regguard("show --format json build.log"), 0)?;
    ensure!(
        lines_with(bench, "\"name\":\"flash::attention_")? == 2 * KERNELS as usize,
        "rows were lost"
    );

    let script = format!(
        "from perfdigest.adapters.ptxas.ptxas_reader import load_units; assert len(load_units('build.log')) == {}",
        2 * KERNELS
    );
    let mut peer = bench.program("python3", &["-c", &script]);
    peer.env("PYTHONPATH", bench.peer(PEER)?);
    let [_, peer, show, check] = bench.compare(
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

pub fn scaling(bench: &mut Bench) -> Result<()> {
    let sizes = [KERNELS / 10, KERNELS];
    for kernels in sizes {
        write_log(bench, "old.log", kernels, Edit::None)?;
        bench.once(
            &mut bench.regguard(&format!("update old.log --variant n{kernels}")),
            0,
        )?;
    }
    for (edit, rule, exit) in [
        (Edit::None, None, 0),
        (Edit::Renamed, Some("renamed"), 0),
        (Edit::Regressed, Some("occupancy"), 1),
    ] {
        for kernels in sizes {
            write_log(bench, &format!("{kernels}.log"), kernels, edit)?;
        }
        let case = |kernels: u32| {
            let command = bench.regguard(&format!(
                "check {kernels}.log --variant n{kernels} --format json"
            ));
            Case::new(
                &format!("check, {} rows, edit: {edit:?}", 2 * kernels),
                command,
                exit,
            )
        };
        let [small, large] = bench.compare(7, sizes.map(case))?;
        let expected = rule.map_or(0, |_| 2 * KERNELS as usize);
        ensure!(
            lines_with(bench, &format!("\"rule\": \"{}", rule.unwrap_or_default()))? == expected,
            "findings were lost"
        );
        bench.at_most(
            "time for ten times the rows",
            large.seconds / small.seconds,
            12.0,
        );
        bench.at_most(
            "memory for ten times the rows",
            large.peak_mib / small.peak_mib,
            12.0,
        );
    }
    Ok(())
}
