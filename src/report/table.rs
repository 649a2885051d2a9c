//! A measurement as a table.

use std::io::{self, Write};
use std::iter::repeat_n;

use super::Listing;
use super::text::{self, BOLD, inert};
use crate::model::Function;
use crate::util::words::counted;

/// The name is last, since it can run to thousands of characters.
pub const COLUMNS: [&str; 9] = [
    "arch",
    "registers",
    "spill stores",
    "spill loads",
    "stack",
    "shared",
    "bound",
    "max block",
    "name",
];

/// One cell for each of [`COLUMNS`], not yet escaped. `?` is unknown, and `-` does not apply.
pub fn cells(listing: &Listing, row: &Function) -> [String; 9] {
    let standing = listing.standing(row);
    let figures = standing.figures;
    let or = |value: Option<u32>, absent: &str| {
        value.map_or_else(|| absent.to_owned(), |value| value.to_string())
    };
    let of_kernel = if figures.registers.is_some() {
        "?"
    } else {
        "-"
    };
    [
        row.arch.as_deref().unwrap_or("?").to_owned(),
        or(figures.registers, "-"),
        or(figures.spill_stores, "?"),
        or(figures.spill_loads, "?"),
        or(figures.total_stack().max(figures.local), "?"),
        or(figures.shared, of_kernel),
        or(
            figures.launch_bound,
            if row.bound_known { "-" } else { of_kernel },
        ),
        or(standing.max_block_size, of_kernel),
        row.name.to_string(),
    ]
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
    let toolchain = measurement
        .toolchain
        .as_ref()
        .map(|toolchain| format!(" ({toolchain})"));
    counted(measurement.kernels.len(), "kernel row")
        + &functions.unwrap_or_default()
        + &toolchain.unwrap_or_default()
}

/// Padded by hand, since `format!` with widths was most of the time of listing a binary.
fn line(cells: &[&str; 9]) -> String {
    let padding = |cell: &str, width: usize| repeat_n(' ', width.saturating_sub(cell.len()));
    let [arch, figures @ .., name] = cells;
    let mut line = String::with_capacity(96 + name.len());
    line.push_str(arch);
    line.extend(padding(arch, 8));
    line.push(' ');
    for (cell, title) in figures.iter().zip(&COLUMNS[1..]) {
        line.extend(padding(cell, title.len().max(6)));
        line.extend([cell, "  "]);
    }
    line + name
}

pub fn write(listing: &Listing, out: &mut dyn Write) -> io::Result<()> {
    let measurement = listing.measurement;
    if !measurement.kernels.is_empty() {
        writeln!(out, "{BOLD}{}{BOLD:#}", line(&COLUMNS))?;
        for row in measurement.kernels.iter().chain(&measurement.functions) {
            writeln!(
                out,
                "{}",
                inert(&line(&cells(listing, row).each_ref().map(String::as_str)))
            )?;
        }
        writeln!(out)?;
    }
    measurement
        .diagnostics
        .iter()
        .try_for_each(|diagnostic| text::diagnostic(diagnostic, out))?;
    writeln!(out, "{}", inert(&summary(listing)))
}
