//! One register count's occupancy, and the steps around it.

use std::io::{self, Write};

use serde::Serialize;

use super::Format;
use crate::model::Report;
use crate::target::nvidia::{Arch, Step};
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
    steps: Vec<Step>,
}

impl<'a> Occupancy<'a> {
    pub fn new(
        name: &'a str,
        arch: &Arch,
        registers: u32,
        shared: u32,
        block_size: Option<u32>,
    ) -> Self {
        Self {
            version: Report::VERSION,
            arch: name,
            registers,
            shared,
            block_size,
            max_block_size: arch.max_block_size(registers),
            warps_per_sm: arch.resident_warps(registers, shared, block_size),
            max_warps_per_sm: arch.max_warps,
            blocks_per_sm: block_size.map(|size| arch.blocks_per_sm(registers, shared, size)),
            steps: arch.staircase(shared, block_size),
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
