//! A baseline's one spelling: sorted, and with nothing that differs between two builds of a commit.

use std::fmt::Write;

use super::complete::Complete;
use super::{UNKNOWN, VERSION, arch_order, cell};
use crate::model::{Function, Measurement, distinct, sort_and_merge};
use crate::util::yaml;

/// The rows must be named and sorted.
pub fn print(measurement: &Measurement) -> String {
    let kernels = &measurement.kernels;
    let complete = print_complete(measurement);
    let has_sources = !measurement.sources.is_empty();
    let mut out = format!("version: {VERSION}\n");
    if measurement.toolchain.is_known() {
        let toolchain = &measurement.toolchain.to_string();
        let _ = writeln!(out, "toolchain: {}", cell::scalar(toolchain));
    }
    let libraries = measurement
        .libraries
        .iter()
        .map(|(name, version)| format!("{}: {version}", cell::scalar(name)));
    if let Some(libraries) = libraries.reduce(|all, next| format!("{all}, {next}")) {
        let _ = writeln!(out, "libraries: {{{libraries}}}");
    }
    if !complete.is_empty() {
        let _ = writeln!(out, "complete: [{complete}]");
    }
    out.push_str(if has_sources { "sources:\n" } else { "" });
    for source in &measurement.sources {
        let _ = writeln!(out, "  - {}", yaml::quoted(source));
    }
    out.push_str(if kernels.is_empty() {
        "kernels: []\n"
    } else {
        "kernels:\n"
    });
    write_rows(&mut out, kernels, has_sources);
    if !measurement.functions.is_empty() {
        out.push_str("functions:\n");
        write_rows(&mut out, &measurement.functions, has_sources);
    }
    out
}

/// What stands between the brackets of `complete`.
pub fn print_complete(measurement: &Measurement) -> String {
    Vec::from_iter(Complete::of(&measurement.kernels).map(Complete::key)).join(", ")
}

fn write_rows(out: &mut String, rows: &[Function], has_sources: bool) {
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
            write_namesakes(out, rows, has_sources);
            out.push('\n');
        }
    }
}

/// The figures of one name on one architecture, as the file has them. Only namesakes name their files.
pub fn print_figures(rows: &[Function]) -> String {
    let mut out = String::new();
    write_namesakes(&mut out, rows, false);
    out
}

fn write_namesakes(out: &mut String, rows: &[Function], with_files: bool) {
    match distinct(rows).as_slice() {
        // Rows that differ only in what is not stored become one, with the files of all.
        namesakes if namesakes.len() < rows.len() => {
            let mut rows = rows.to_vec();
            (rows.iter_mut()).for_each(|row| row.figures = row.figures.stored());
            sort_and_merge(&mut rows);
            write_namesakes(out, &rows, with_files);
        }
        // No count here: it would change with every file that includes the kernel.
        [(row, _)] => cell::write(out, row, if with_files { &row.files } else { &[] }, 1),
        namesakes => {
            for (index, (row, copies)) in namesakes.iter().enumerate() {
                out.push_str(if index == 0 { "[" } else { ", " });
                cell::write(out, row, &row.files, *copies);
            }
            out.push(']');
        }
    }
}
