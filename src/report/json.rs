//! The JSON forms.

use std::io::{self, Write};

use serde::Serialize;

use super::Listing;
use crate::model::{Diagnostic, Function, Report, Standing};
use crate::util::parallel;

const ROWS_PER_CHUNK: usize = 1000;
/// Room for a row with a name of the usual length.
const ROW_BYTES: usize = 512;
const CHUNKS_IN_MEMORY: usize = 16;

pub fn write(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

/// Appends an object. serde would search every key for characters to escape, which is most of
/// the time of printing a large measurement.
macro_rules! object {
    ($text:ident, $first:ident: $start:expr, $($key:ident: $value:expr,)*) => {{
        $text.extend(concat!("{\"", stringify!($first), "\":").as_bytes());
        serde_json::to_writer(&mut *$text, &$start)?;
        $(
            $text.extend(concat!(",\"", stringify!($key), "\":").as_bytes());
            serde_json::to_writer(&mut *$text, &$value)?;
        )*
        $text.push(b'}');
    }};
}

fn kernel(row: &Function, standing: Standing, text: &mut Vec<u8>) -> serde_json::Result<()> {
    let figures = standing.figures;
    object!(text,
        name: row.name,
        symbol: row.symbol,
        arch: row.arch,
        registers: figures.registers,
        spill_stores: figures.spill_stores,
        spill_loads: figures.spill_loads,
        stack: figures.stack,
        cumulative_stack: figures.cumulative_stack,
        shared: figures.shared,
        local: figures.local,
        launch_bound: figures.launch_bound,
        block_size: standing.block_size,
        max_block_size: standing.max_block_size,
        notes: row.notes,
        copies: row.copies,
        bound_known: row.bound_known,
    );
    Ok(())
}

fn function(row: &Function, text: &mut Vec<u8>) -> serde_json::Result<()> {
    object!(text,
        name: row.name,
        symbol: row.symbol,
        arch: row.arch,
        spill_stores: row.figures.spill_stores,
        spill_loads: row.figures.spill_loads,
        stack: row.figures.stack,
        copies: row.copies,
    );
    Ok(())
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
    let diagnostic = |one: &Diagnostic, text: &mut Vec<u8>| serde_json::to_writer(text, one);
    write_rows("diagnostics", &measurement.diagnostics, diagnostic, out)?;
    out.write_all(b",")?;
    let kernel = |row: &Function, text: &mut Vec<u8>| kernel(row, listing.standing(row), text);
    write_rows("kernels", &measurement.kernels, kernel, out)?;
    out.write_all(b",")?;
    write_rows("functions", &measurement.functions, function, out)?;
    writeln!(out, "}}")
}

fn write_rows<T: Sync>(
    key: &str,
    items: &[T],
    row: impl Fn(&T, &mut Vec<u8>) -> serde_json::Result<()> + Sync,
    out: &mut dyn Write,
) -> io::Result<()> {
    write!(out, "\n\"{key}\":[")?;
    let print = |chunk: &&[T]| {
        let mut text = Vec::with_capacity(chunk.len() * ROW_BYTES);
        for item in *chunk {
            text.extend(b",\n");
            row(item, &mut text)?;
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
