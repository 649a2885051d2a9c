//! One register count's occupancy, and the steps around it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Format;
use crate::gpu::{self, Load, Step, Target, Vendor, Words};
use crate::model::{Metric, json};
use crate::util::words::counted;

pub struct Occupancy<'a> {
    arch: &'a str,
    vendor: &'static Vendor,
    target: &'static dyn Target,
    load: Load,
}

#[derive(serde::Serialize)]
struct JsonStep<'a> {
    min_registers: u32,
    max_registers: u32,
    #[serde(flatten)]
    occupancy: BTreeMap<&'a str, u32>,
}

/// Some keys are in the vendor's words.
impl Serialize for Occupancy<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { target, load, .. } = self;
        let words = &self.vendor.words;
        let warps = format!("{}s_per_{}", words.warp, words.warp_holder).to_lowercase();
        let blocks = format!("{}s_per_{}", words.block, target.block_holder()).to_lowercase();
        let steps = target.staircase(load).into_iter().map(|step| JsonStep {
            min_registers: step.min_registers,
            max_registers: step.max_registers,
            occupancy: [(&*warps, step.occupancy)].into(),
        });
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("version", &json::VERSION)?;
        map.serialize_entry("arch", self.arch)?;
        map.serialize_entry("registers", &load.registers())?;
        map.serialize_entry("shared", &load.shared())?;
        map.serialize_entry("block_size", &load.block_size)?;
        map.serialize_entry("max_block_size", &target.max_block_size(load.registers()))?;
        map.serialize_entry(&warps, &target.occupancy(load))?;
        map.serialize_entry(&format!("max_{warps}"), &target.max_occupancy())?;
        map.serialize_entry(&blocks, &target.blocks(load))?;
        map.serialize_entry("steps", &Vec::from_iter(steps))?;
        map.end()
    }
}

impl<'a> Occupancy<'a> {
    pub fn new(arch: &'a str, target: &'static dyn Target, load: &Load) -> Self {
        Self {
            arch,
            vendor: gpu::vendor(Some(arch)),
            target,
            load: *load,
        }
    }

    pub fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => self.draw(out),
            Format::Json => super::json::write(self, out),
            Format::Markdown => {
                writeln!(out, "```text")?;
                self.draw(out)?;
                writeln!(out, "```")
            }
            _ => Err(io::Error::other(
                "`occupancy` prints text, json or markdown",
            )),
        }
    }

    fn draw(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self {
            arch, target, load, ..
        } = self;
        let Words {
            register,
            warp,
            block,
            ..
        } = self.vendor.words;
        let (registers, shared) = (load.registers(), self.vendor.label(Metric::Shared));
        let block_holder = target.block_holder();
        let (warps, most) = (target.occupancy(load), target.max_occupancy());
        writeln!(
            out,
            "{arch}, {registers} {register}s: {warps} of {most} {} ({}%)",
            target.unit(),
            100 * warps / most
        )?;
        match load.block_size.zip(target.blocks(load)) {
            Some((size, 0)) => writeln!(
                out,
                "A {block} of {size} threads with {} bytes of {shared} does not launch.",
                load.shared()
            )?,
            Some((size, blocks)) => writeln!(
                out,
                "{} of {size} threads per {block_holder}.",
                counted(blocks as usize, block)
            )?,
            None => writeln!(
                out,
                "That counts only registers; with --block-size, whole {block}s and {shared} count too."
            )?,
        }
        let largest = target.max_block_size(registers);
        writeln!(
            out,
            "The largest {block} that launches has {largest} threads.\n\n{register:>8}s  {warp}s"
        )?;
        let scale = if most <= 20 { 4 } else { 1 };
        let steps: Vec<Step> = target.staircase(load);
        let here = steps.partition_point(|step| step.max_registers < registers);
        for (index, step) in steps.iter().enumerate() {
            let bar = "█".repeat((step.occupancy * scale).div_ceil(2) as usize);
            let (low, high) = (step.min_registers, step.max_registers);
            let mut line = format!("{low:>4}–{high:<4}  {:>5}  {bar}", step.occupancy);
            line.extend((index == here).then(|| format!(" ◀ {registers} {register}s")));
            writeln!(out, "{}", line.trim_end())?;
        }
        writeln!(out)?;
        if let Some(up) = here.checked_sub(1).map(|index| steps[index]) {
            let fewer = counted((registers - up.max_registers) as usize, register);
            writeln!(
                out,
                "Next step up: {fewer} fewer ({}) for {} {warp}s.",
                up.max_registers, up.occupancy
            )?;
        }
        if let Some(down) = steps.get(here + 1) {
            let more = counted((down.min_registers - registers) as usize, register);
            writeln!(
                out,
                "Next step down: {more} more ({}) for {} {warp}s.",
                down.min_registers, down.occupancy
            )?;
        }
        Ok(())
    }
}
