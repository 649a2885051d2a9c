//! A measurement as a table.

use std::fmt::Write as _;
use std::io::{self, Write};

use super::Listing;
use super::text::{self, BOLD, inert};
use crate::model::{Function, Kind, Level, Metric};
use crate::util::words::counted;

/// The name is last, since it can run to thousands of characters.
pub fn headings() -> Vec<&'static str> {
    let figures = Metric::columns().map(|(_, heading)| heading);
    ["arch"]
        .into_iter()
        .chain(figures)
        .chain(["max block", "name"])
        .collect()
}

/// One cell for each heading, not yet escaped. `?` is unknown, and `-` does not apply.
pub fn cells(listing: &Listing, row: &Function) -> Vec<String> {
    let cell = |value: Option<u32>, applies: bool| match value {
        Some(value) => value.to_string(),
        None => if applies { "?" } else { "-" }.to_owned(),
    };
    let figures = Metric::columns().map(|(metric, _)| {
        let value = match metric {
            Metric::Stack => row.figures.local_memory(),
            _ => metric.of(&row.figures),
        };
        cell(
            value,
            metric.applies_to(row.kind) && !(metric.is_limit() && row.bound_known),
        )
    });
    let max_block = cell(
        listing.standing(row).max_block_size,
        row.kind == Kind::Kernel,
    );
    let arch = row.arch.as_deref().unwrap_or("?").to_owned();
    [arch]
        .into_iter()
        .chain(figures)
        .chain([max_block, row.name.to_string()])
        .collect()
}

/// `3 kernel rows and 1 spilling device function (nvcc 13.0.88)`
pub fn summary(listing: &Listing) -> String {
    let measurement = listing.measurement;
    let functions = (!measurement.functions.is_empty()).then(|| {
        format!(
            " and {}",
            counted(measurement.functions.len(), "spilling device function")
        )
    });
    let toolchain =
        (measurement.toolchain.is_known()).then(|| format!(" ({})", measurement.toolchain));
    counted(measurement.kernels.len(), "kernel row")
        + &functions.unwrap_or_default()
        + &toolchain.unwrap_or_default()
}

fn line(cells: &[impl AsRef<str>], headings: &[&str]) -> String {
    let mut line = String::new();
    for (at, (cell, heading)) in cells.iter().map(AsRef::as_ref).zip(headings).enumerate() {
        let _ = match at {
            0 => write!(line, "{cell:8} "),
            _ if at + 1 == headings.len() => write!(line, "{cell}"),
            _ => write!(line, "{cell:>0$}  ", heading.len().max(6)),
        };
    }
    line
}

pub fn write(listing: &Listing, out: &mut dyn Write) -> io::Result<()> {
    let measurement = listing.measurement;
    if !measurement.kernels.is_empty() {
        let headings = headings();
        writeln!(out, "{BOLD}{}{BOLD:#}", line(&headings, &headings))?;
        for row in measurement.kernels.iter().chain(&measurement.functions) {
            writeln!(out, "{}", inert(&line(&cells(listing, row), &headings)))?;
        }
        writeln!(out)?;
    }
    measurement
        .diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.level != Level::Off)
        .try_for_each(|diagnostic| text::diagnostic(diagnostic, out))?;
    writeln!(out, "{}", inert(&summary(listing)))
}
