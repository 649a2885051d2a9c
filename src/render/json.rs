//! The JSON forms.

use std::io::{self, Write};

use serde::Serialize;

use super::Listing;
use crate::model::{Kernel, Report, Standing, Text};
use crate::parallel;

const ROWS_PER_CHUNK: usize = 1000;
const CHUNKS_IN_MEMORY: usize = 16;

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
pub fn measurement<'a>(listing: &Listing<'a>, out: &mut dyn Write) -> io::Result<()> {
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
    write_rows("diagnostics", &measurement.diagnostics, |one| one, out)?;
    out.write_all(b",")?;
    let kernel = |row: &'a Kernel| KernelRow {
        identity: identity(row),
        standing: listing.standing(row),
        notes: &row.notes,
        copies: row.copies,
        bound_known: row.bound_known,
    };
    write_rows("kernels", &measurement.kernels, kernel, out)?;
    out.write_all(b",")?;
    let function = |row: &'a Kernel| FunctionRow {
        identity: identity(row),
        spill_stores: row.figures.spill_stores,
        spill_loads: row.figures.spill_loads,
        stack: row.figures.stack,
        copies: row.copies,
    };
    write_rows("functions", &measurement.functions, function, out)?;
    writeln!(out, "}}")
}

fn write_rows<'a, T: Sync, R: Serialize>(
    key: &str,
    items: &'a [T],
    row: impl Fn(&'a T) -> R + Sync,
    out: &mut dyn Write,
) -> io::Result<()> {
    write!(out, "\n\"{key}\":[")?;
    let print = |chunk: &&'a [T]| {
        let mut text = Vec::new();
        for item in *chunk {
            text.extend(b",\n");
            serde_json::to_writer(&mut text, &row(item))?;
        }
        io::Result::Ok(text)
    };
    // The first row has no comma before it.
    let mut skip = 1;
    for batch in Vec::from_iter(items.chunks(ROWS_PER_CHUNK)).chunks(CHUNKS_IN_MEMORY) {
        for text in parallel::map(batch, 1, print) {
            out.write_all(&text?[std::mem::take(&mut skip)..])?;
        }
    }
    out.write_all(b"]")
}
