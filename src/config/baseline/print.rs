//! A baseline's one spelling: sorted, and with nothing that differs between two builds of a commit.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::sync::Arc;

use itertools::Itertools;

use super::complete::Complete;
use super::{UNKNOWN, VERSION, arch_order, cell};
use crate::model::{Function, Measurement, Unit, sort_and_merge, units_of};
use crate::util::yaml;

/// Each unit as the file has it.
type Short<'a> = HashMap<&'a Arc<Unit>, Arc<Unit>>;

/// The rows must be named and sorted.
pub fn print(measurement: &Measurement) -> String {
    let kernels = &measurement.kernels;
    let complete = print_complete(measurement);
    let short = Unit::shortened(measurement.all_units());
    let has_sources = !short.is_empty();
    let mut out = format!("version: {VERSION}\n");
    if measurement.toolchain.is_known() {
        let toolchain = &measurement.toolchain.to_string();
        let _ = writeln!(out, "toolchain: {}", cell::scalar(toolchain));
    }
    let library = |(name, version): (&String, _)| format!("{}: {version}", cell::scalar(name));
    let libraries = measurement.libraries.iter().map(library).join(", ");
    if !libraries.is_empty() {
        let _ = writeln!(out, "libraries: {{{libraries}}}");
    }
    if !complete.is_empty() {
        let _ = writeln!(out, "complete: [{complete}]");
    }
    let flags = super::flags::shortened(measurement).into_iter();
    let flags = Vec::from_iter(flags.map(|(source, flags)| (source, yaml::quoted(&flags))));
    let accepted = measurement
        .accepted
        .iter()
        .map(|(name, count)| (name.clone(), count.to_string()));
    for (heading, entries) in [("flags:\n", flags), ("accepted:\n", accepted.collect())] {
        out.push_str(if entries.is_empty() { "" } else { heading });
        for (key, value) in entries {
            // YAML limits the length of a key that does not follow a `?`.
            let (key, is_long) = (yaml::quoted(&key), key.len() > 500);
            let _ = if is_long {
                writeln!(out, "  ? {key}\n  : {value}")
            } else {
                writeln!(out, "  {key}: {value}")
            };
        }
    }
    out.push_str(if has_sources { "sources:\n" } else { "" });
    for unit in BTreeSet::from_iter(short.values()) {
        let _ = writeln!(out, "  - {}", yaml::quoted(&unit.to_string()));
    }
    out.push_str(if kernels.is_empty() {
        "kernels: []\n"
    } else {
        "kernels:\n"
    });
    write_rows(&mut out, kernels, &short);
    if !measurement.functions.is_empty() {
        out.push_str("functions:\n");
        write_rows(&mut out, &measurement.functions, &short);
    }
    out
}

/// What stands between the brackets of `complete`.
pub fn print_complete(measurement: &Measurement) -> String {
    Vec::from_iter(Complete::of(&measurement.kernels).map(Complete::key)).join(", ")
}

fn write_rows(out: &mut String, rows: &[Function], short: &Short) {
    let has_sources = !short.is_empty();
    for (index, named) in rows.chunk_by(|a, b| a.name == b.name).enumerate() {
        // git cannot merge edits to neighbouring lines, such as new figures and a new entry below them.
        if has_sources && index > 0 {
            out.push('\n');
        }
        let _ = writeln!(out, "  - name: {}", yaml::quoted(&named[0].name));
        if let Some(parameters) = &named[0].parameters {
            let _ = writeln!(out, "    parameters: {}", yaml::quoted(parameters));
        }
        if has_sources && !named.iter().all(|row| row.source_listed) {
            out.push_str("    source: unknown\n");
        }
        let mut archs: Vec<&[Function]> = named.chunk_by(|a, b| a.arch == b.arch).collect();
        archs.sort_by_key(|rows| rows[0].arch.as_deref().map(arch_order));
        for rows in archs {
            let _ = write!(
                out,
                "    {}: ",
                cell::scalar(rows[0].arch.as_deref().unwrap_or(UNKNOWN))
            );
            write_namesakes(out, rows, short, true);
            out.push('\n');
        }
    }
}

/// The figures of one name on one architecture, as the file has them. Only namesakes name their files.
pub fn print_figures<R: Borrow<Function>>(rows: &[R]) -> String {
    let short = Unit::shortened(units_of(rows.iter().map(R::borrow)));
    let mut out = String::new();
    write_namesakes(&mut out, rows, &short, false);
    out
}

/// Whether a baseline would hold the same figures for two sets of rows, whatever their names and files.
pub fn has_same_figures<'a>(sides: [impl IntoIterator<Item = &'a Function>; 2]) -> bool {
    let [old, new] =
        sides.map(|rows| BTreeSet::from_iter(rows.into_iter().map(|row| print_figures(&[row]))));
    old == new
}

fn write_namesakes<R: Borrow<Function>>(
    out: &mut String,
    rows: &[R],
    short: &Short,
    with_files: bool,
) {
    if let [row] = rows {
        let unit = row.borrow().unit.as_ref().filter(|_| with_files);
        let unit = unit.map(|unit| &*short[unit]);
        return cell::write(out, row.borrow(), unit.as_slice(), 1);
    }
    // Rows that differ only in what is not stored become one.
    let mut rows = Vec::from_iter(rows.iter().map(|row| row.borrow().clone()));
    for row in &mut rows {
        (row.name, row.figures) = (Default::default(), row.figures.stored());
        row.unit = row.unit.as_ref().map(|unit| short[unit].clone());
    }
    sort_and_merge(&mut rows);
    // The units that print alike share a cell.
    let mut cells: BTreeMap<_, (&Function, Vec<&Unit>)> = BTreeMap::new();
    for row in &rows {
        let mut text = String::new();
        cell::write(&mut text, row, &[], 1);
        let cell = cells.entry((row.figures, text, row.unit.is_some()));
        (cell.or_insert((row, Vec::new())).1).extend(row.unit.as_deref());
    }
    match &Vec::from_iter(cells.into_values())[..] {
        // No count here: it would change with every file that includes the kernel.
        [(row, units)] => cell::write(out, row, if with_files { units } else { &[] }, 1),
        namesakes => {
            for (index, (row, units)) in namesakes.iter().enumerate() {
                out.push_str(if index == 0 { "[" } else { ", " });
                cell::write(out, row, units, row.copies);
            }
            out.push(']');
        }
    }
}
