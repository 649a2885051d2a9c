//! One register count's occupancy, and the steps around it.

use std::io::{self, Write};

use serde::Serialize;

use super::Format;
use crate::model::json;
use crate::target::{self, Load, Target};
use crate::util::words::counted;

#[derive(Serialize)]
pub struct Occupancy<'a> {
    version: u32,
    arch: &'a str,
    registers: u32,
    shared: u32,
    block_size: Option<u32>,
    max_block_size: u32,
    warps_per_sm: u32,
    max_warps_per_sm: u32,
    blocks_per_sm: Option<u32>,
    steps: Vec<StepRow>,
}

#[derive(Clone, Copy, Serialize)]
struct StepRow {
    min_registers: u32,
    max_registers: u32,
    warps_per_sm: u32,
}

impl<'a> Occupancy<'a> {
    pub fn new(name: &'a str, target: &'static dyn Target, load: &Load) -> Self {
        let step = |step: target::Step| StepRow {
            min_registers: step.min_registers,
            max_registers: step.max_registers,
            warps_per_sm: step.occupancy,
        };
        Self {
            version: json::VERSION,
            arch: name,
            registers: load.registers(),
            shared: load.shared(),
            block_size: load.block_size,
            max_block_size: target.max_block_size(load.registers()),
            warps_per_sm: target.occupancy(load),
            max_warps_per_sm: target.max_occupancy(),
            blocks_per_sm: target.blocks(load),
            steps: target.staircase(load).into_iter().map(step).collect(),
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
            arch,
            registers,
            warps_per_sm,
            max_warps_per_sm,
            ..
        } = self;
        let percent = 100 * warps_per_sm / max_warps_per_sm;
        writeln!(
            out,
            "{arch}, {registers} registers: {warps_per_sm} of {max_warps_per_sm} warps per SM ({percent}%)"
        )?;
        match self.block_size.zip(self.blocks_per_sm) {
            Some((size, 0)) => writeln!(
                out,
                "A block of {size} threads with {} bytes of shared memory does not launch.",
                self.shared
            )?,
            Some((size, blocks)) => writeln!(
                out,
                "{} of {size} threads per SM.",
                counted(blocks as usize, "block")
            )?,
            None => writeln!(
                out,
                "That is the register limit alone; --block-size counts whole blocks and shared memory."
            )?,
        }
        writeln!(
            out,
            "The largest block that launches has {} threads.\n\nregisters  warps",
            self.max_block_size
        )?;
        let here = self
            .steps
            .partition_point(|step| step.max_registers < *registers);
        for (index, step) in self.steps.iter().enumerate() {
            let bar = "█".repeat(step.warps_per_sm.div_ceil(2) as usize);
            let mark = if index == here {
                format!(" ◀ {registers} registers")
            } else {
                String::new()
            };
            let line = format!(
                "{:>4}–{:<4}  {:>5}  {bar}{mark}",
                step.min_registers, step.max_registers, step.warps_per_sm
            );
            writeln!(out, "{}", line.trim_end())?;
        }
        writeln!(out)?;
        if let Some(up) = here.checked_sub(1).map(|index| self.steps[index]) {
            let fewer = counted((registers - up.max_registers) as usize, "register");
            writeln!(
                out,
                "Next step up: {fewer} fewer ({}) for {} warps.",
                up.max_registers, up.warps_per_sm
            )?;
        }
        if let Some(down) = self.steps.get(here + 1) {
            let more = counted((down.min_registers - registers) as usize, "register");
            writeln!(
                out,
                "Next step down: {more} more ({}) for {} warps.",
                down.min_registers, down.warps_per_sm
            )?;
        }
        Ok(())
    }
}
