//! One register count's occupancy, and the steps around it.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::Format;
use crate::gpu::{self, Load, Step, Target, Vendor, Words};
use crate::model::{Metric, json};
use crate::util::words::counted;

pub struct Occupancy<'a> {
    arch: &'a str,
    vendor: &'static Vendor,
    target: &'static dyn Target,
    load: Load,
    steps: Vec<Step>,
}

/// An object whose keys are in the vendor's words, and stay in order.
struct Object(Vec<(String, Value)>);

#[derive(Serialize)]
#[serde(untagged)]
enum Value {
    Number(Option<u32>),
    Text(String),
    List(Vec<Object>),
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'a> Occupancy<'a> {
    pub fn new(arch: &'a str, target: &'static dyn Target, load: &Load) -> Self {
        Self {
            arch,
            vendor: gpu::vendor(Some(arch)),
            target,
            load: *load,
            steps: target.staircase(load),
        }
    }

    fn as_json(&self) -> Object {
        let Self { target, load, .. } = self;
        let Words {
            warp,
            warp_holder,
            block,
            ..
        } = self.vendor.words;
        let block_holder = target.block_holder();
        let warps = format!("{warp}s_per_{warp_holder}").to_lowercase();
        let number = |key: &str, value: Option<u32>| (key.to_owned(), Value::Number(value));
        let step = |step: &Step| {
            Object(vec![
                number("min_registers", Some(step.min_registers)),
                number("max_registers", Some(step.max_registers)),
                number(&warps, Some(step.occupancy)),
            ])
        };
        Object(vec![
            number("version", Some(json::VERSION)),
            ("arch".to_owned(), Value::Text(self.arch.to_owned())),
            number("registers", Some(load.registers())),
            number("shared", Some(load.shared())),
            number("block_size", load.block_size),
            number(
                "max_block_size",
                Some(target.max_block_size(load.registers())),
            ),
            number(&warps, Some(target.occupancy(load))),
            number(&format!("max_{warps}"), Some(target.max_occupancy())),
            number(
                &format!("{block}s_per_{block_holder}").to_lowercase(),
                target.blocks(load),
            ),
            (
                "steps".to_owned(),
                Value::List(self.steps.iter().map(step).collect()),
            ),
        ])
    }

    pub fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => self.draw(out),
            Format::Json => super::json::write(&self.as_json(), out),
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
        let here = self
            .steps
            .partition_point(|step| step.max_registers < registers);
        for (index, step) in self.steps.iter().enumerate() {
            let bar = "█".repeat((step.occupancy * scale).div_ceil(2) as usize);
            let mark = if index == here {
                format!(" ◀ {registers} {register}s")
            } else {
                String::new()
            };
            let line = format!(
                "{:>4}–{:<4}  {:>5}  {bar}{mark}",
                step.min_registers, step.max_registers, step.occupancy
            );
            writeln!(out, "{}", line.trim_end())?;
        }
        writeln!(out)?;
        if let Some(up) = here.checked_sub(1).map(|index| self.steps[index]) {
            let fewer = counted((registers - up.max_registers) as usize, register);
            writeln!(
                out,
                "Next step up: {fewer} fewer ({}) for {} {warp}s.",
                up.max_registers, up.occupancy
            )?;
        }
        if let Some(down) = self.steps.get(here + 1) {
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
