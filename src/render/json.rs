//! The JSON forms.

use std::io::{self, Write};

use serde::Serialize;

use super::Listing;
use crate::model::{Kernel, Report, Standing, Text};

pub fn write(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

#[derive(Serialize)]
struct KernelRow<'a> {
    #[serde(flatten)]
    identity: Identity<'a>,
    #[serde(flatten)]
    standing: Standing,
    notes: &'a [Text],
    copies: u32,
    bound_known: bool,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    #[serde(flatten)]
    identity: Identity<'a>,
    spill_stores: Option<u32>,
    spill_loads: Option<u32>,
    stack: Option<u32>,
    copies: u32,
}

#[derive(Serialize)]
struct Identity<'a> {
    name: &'a str,
    symbol: Option<&'a str>,
    arch: Option<&'a str>,
}

fn identity(row: &Kernel) -> Identity<'_> {
    Identity {
        name: &row.name,
        symbol: row.symbol.as_deref(),
        arch: row.arch.as_deref(),
    }
}

/// What `show` prints: one row to a line, which keeps a large one small and easy to search.
pub fn measurement(listing: &Listing, out: &mut dyn Write) -> io::Result<()> {
    let Listing {
        measurement, scope, ..
    } = listing;
    write!(
        out,
        "{{\"version\":{},\"variant\":{},",
        Report::VERSION,
        serde_json::json!(scope.variant)
    )?;
    write!(
        out,
        "\"shard\":{},\"toolchain\":{},",
        serde_json::json!(scope.shard),
        serde_json::json!(measurement.toolchain)
    )?;
    write!(
        out,
        "\"libraries\":{},",
        serde_json::json!(measurement.libraries)
    )?;
    write_rows("diagnostics", measurement.diagnostics.iter(), out)?;
    out.write_all(b",")?;
    let kernels = measurement.kernels.iter().map(|row| KernelRow {
        identity: identity(row),
        standing: listing.standing(row),
        notes: &row.notes,
        copies: row.copies,
        bound_known: row.bound_known,
    });
    write_rows("kernels", kernels, out)?;
    out.write_all(b",")?;
    let functions = measurement.functions.iter().map(|row| FunctionRow {
        identity: identity(row),
        spill_stores: row.figures.spill_stores,
        spill_loads: row.figures.spill_loads,
        stack: row.figures.stack,
        copies: row.copies,
    });
    write_rows("functions", functions, out)?;
    writeln!(out, "}}")
}

fn write_rows(
    key: &str,
    rows: impl Iterator<Item = impl Serialize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    write!(out, "\n\"{key}\":[")?;
    let mut line = Vec::new();
    for row in rows {
        let separator: &[u8] = if line.is_empty() { b"\n" } else { b",\n" };
        line.clear();
        line.extend(separator);
        serde_json::to_writer(&mut line, &row)?;
        out.write_all(&line)?;
    }
    out.write_all(b"]")
}
