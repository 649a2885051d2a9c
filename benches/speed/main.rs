//! regguard's speed and memory, as ratios against peers in the same run.
//!
//! `cargo bench` runs every section, and `cargo bench -- logs scaling` runs those. It needs Linux,
//! bash, g++, make and Python with pip, which installs the peers and nvcc under `target/`.

mod binaries;
mod choosing;
mod fixes;
mod harness;
mod inputs;
mod locating;
mod logs;
mod overhead;
mod scaling;

use std::process::ExitCode;

use anyhow::Result;

use harness::Bench;

type Section = fn(&mut Bench) -> Result<()>;

const SECTIONS: &[(&str, Section)] = &[
    ("logs", logs::against_peers),
    ("scaling", scaling::edits),
    ("namesakes", scaling::namesakes),
    ("objects", scaling::objects),
    ("policies", scaling::policies),
    ("aliases", scaling::aliases),
    ("binaries", binaries::run),
    ("choosing", choosing::run),
    ("overhead", overhead::run),
    ("fixes", fixes::run),
    ("locating", locating::run),
];

fn main() -> Result<ExitCode> {
    let chosen: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let names: Vec<&str> = SECTIONS.iter().map(|(name, _)| *name).collect();
    anyhow::ensure!(
        chosen.iter().all(|name| names.contains(&name.as_str())),
        "the sections are {}",
        names.join(", ")
    );
    let mut missed = 0;
    for (name, section) in SECTIONS
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|one| one == name))
    {
        println!("\n== {name}");
        let mut bench = Bench::new()?;
        section(&mut bench)?;
        missed += bench.missed;
    }
    println!("\n{missed} targets missed");
    Ok(ExitCode::from(u8::from(missed > 0)))
}
