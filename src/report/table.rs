//! A measurement as a table.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{self, Write};

use super::Listing;
use super::terminal::{self, BOLD};
use crate::gpu::{self, Vendor};
use crate::model::json::across_units;
use crate::model::{BlockOrigin, Function, Kind, Level, Metric, Standing};
use crate::util::inert::inert;
use crate::util::words::counted;

const BLOCK: &str = "block size";
const BLOCK_WIDTH: usize = 14;

/// The rows of each vendor that has any. Each has columns of its own.
pub fn by_vendor<'a>(
    listing: &Listing<'a>,
) -> impl Iterator<Item = (&'static Vendor, Vec<&'a Function>)> {
    let measurement = listing.measurement;
    gpu::VENDORS.into_iter().filter_map(|vendor| {
        let all = [&measurement.kernels, &measurement.functions]
            .into_iter()
            .flat_map(|rows| across_units(rows))
            .map(|rows| &rows[0]);
        let rows = Vec::from_iter(all.filter(|row| gpu::vendor(row.arch.as_deref()) == vendor));
        (!rows.is_empty()).then_some((vendor, rows))
    })
}

/// The name is last, since it can run to thousands of characters.
pub fn headings(vendor: &Vendor) -> Vec<&'static str> {
    let figures = vendor.columns().map(|(_, heading)| heading);
    ["arch"]
        .into_iter()
        .chain(figures)
        .chain(["max block", BLOCK, "occupancy", "headroom", "name"])
        .collect()
}

/// One cell for each heading, not yet escaped. `?` is unknown, and `-` does not apply.
pub fn cells(listing: &Listing, row: &Function) -> Vec<String> {
    let cell = |value: Option<u32>, applies: bool| match value {
        Some(value) => value.to_string(),
        None => if applies { "?" } else { "-" }.to_owned(),
    };
    let figures = gpu::vendor(row.arch.as_deref())
        .columns()
        .map(|(metric, _)| {
            let value = match metric {
                Metric::Stack => row.figures.local_memory(),
                _ => metric.of(&row.figures),
            };
            cell(
                value,
                metric.applies_to(row.kind) && !(metric.is_limit() && row.bound_known),
            )
        });
    let ((standing, outlook), is_kernel) = (listing.assess(row), row.kind == Kind::Kernel);
    let max_block = cell(standing.max_block_size, is_kernel);
    let block = block_sizes(row, &standing).unwrap_or_else(|| cell(None, is_kernel));
    let occupancy = outlook.map_or_else(
        || cell(None, is_kernel),
        |own| format!("{}%", 100 * own.occupancy / own.max_occupancy),
    );
    let headroom = cell(outlook.map(|own| own.headroom), is_kernel);
    let arch = row.arch.as_deref().unwrap_or("?").to_owned();
    [arch]
        .into_iter()
        .chain(figures)
        .chain([max_block, block, occupancy, headroom, row.name.to_string()])
        .collect()
}

/// `128,256 launch`, or `128,? launch` where there may be others.
fn block_sizes(row: &Function, standing: &Standing) -> Option<String> {
    let is_policys = standing.block_origin == Some(BlockOrigin::Policy);
    let launches = row.launches.as_deref();
    let Some(launches) = launches.filter(|own| !is_policys && !own.known().is_empty()) else {
        let origin = standing.block_origin?.label();
        return Some(format!("{} {origin}", standing.block_size?));
    };
    let known = launches.known();
    let mut sizes = Vec::from_iter(known.iter().map(|launch| launch.threads.to_string()));
    sizes.dedup();
    sizes.extend((!launches.is_complete()).then(|| "?".to_owned()));
    Some(format!("{} {}", sizes.join(","), known[0].origin.label()))
}

/// `3 kernels on 2 architectures and 1 spilling device function (nvcc 13.0.88)`
pub fn summary(listing: &Listing) -> String {
    let measurement = listing.measurement;
    let mut text = counted(measurement.kernel_count(), "kernel");
    let archs: HashSet<_> = measurement.kernels.iter().map(|row| &row.arch).collect();
    if archs.len() > 1 {
        text += &format!(" on {} architectures", archs.len());
    }
    let functions = across_units(&measurement.functions).count();
    if functions > 0 {
        text += &format!(" and {}", counted(functions, "spilling device function"));
    }
    if measurement.toolchain.is_known() {
        text += &format!(" ({})", measurement.toolchain);
    }
    text
}

fn line(cells: &[impl AsRef<str>], headings: &[&str], arch_width: usize) -> String {
    let mut line = String::new();
    for (at, (cell, heading)) in cells.iter().map(AsRef::as_ref).zip(headings).enumerate() {
        let _ = match at {
            0 => write!(line, "{cell:arch_width$} "),
            _ if at + 1 == headings.len() => write!(line, "{cell}"),
            _ if *heading == BLOCK => write!(line, "{cell:>BLOCK_WIDTH$}  "),
            _ => write!(line, "{cell:>0$}  ", heading.len().max(6)),
        };
    }
    line
}

pub fn write(listing: &Listing, out: &mut dyn Write) -> io::Result<()> {
    let measurement = listing.measurement;
    for (vendor, rows) in by_vendor(listing) {
        let headings = headings(vendor);
        let width = rows
            .iter()
            .filter_map(|row| row.arch.as_deref())
            .map(str::len)
            .fold(8, usize::max);
        writeln!(out, "{BOLD}{}{BOLD:#}", line(&headings, &headings, width))?;
        for row in rows {
            writeln!(
                out,
                "{}",
                inert(&line(&cells(listing, row), &headings, width))
            )?;
        }
        writeln!(out)?;
    }
    measurement
        .diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.level != Level::Off)
        .try_for_each(|diagnostic| terminal::diagnostic(diagnostic, out))?;
    writeln!(out, "{}", inert(&summary(listing)))
}
