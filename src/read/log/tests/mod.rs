//! Tests of the reader as a whole, from text to measurement.

mod damage;
mod forms;
mod linking;
mod properties;

use super::{Log, read};
use crate::model::{Function, Level, Measurement};

const START: &str = "ptxas info    : 0 bytes gmem\n";

fn entry(name: &str, arch: &str) -> String {
    format!("ptxas info    : Compiling entry function '{name}' for '{arch}'\n")
}

/// The two lines of a function that has `spills` bytes of stack, stores and loads.
fn frame(name: &str, spills: u32) -> String {
    format!(
        "ptxas info    : Function properties for {name}\n    {spills} bytes stack frame, \
         {spills} bytes spill stores, {spills} bytes spill loads\n"
    )
}

fn used(registers: u32) -> String {
    format!("ptxas info    : Used {registers} registers, used 0 barriers, 360 bytes cmem[0]\n")
}

fn record(name: &str, arch: &str, registers: u32) -> String {
    entry(name, arch) + &frame(name, 0) + &used(registers)
}

fn log(bytes: impl AsRef<[u8]>) -> Log {
    read(bytes.as_ref(), "build.log").unwrap()
}

fn measure(bytes: impl AsRef<[u8]>) -> Measurement {
    log(bytes).into_measurement(None)
}

/// Sorted rows: `symbol arch registers stores/loads stack shared`, with `?` for unknown.
fn rows(kernels: &[Function]) -> Vec<String> {
    let show = |figure: Option<u32>| figure.map_or("?".to_owned(), |n| n.to_string());
    let mut rows: Vec<String> = (kernels.iter())
        .map(|row| {
            format!(
                "{} {} {} {}/{} {} {}",
                row.symbol.as_deref().unwrap_or("?"),
                row.arch.as_deref().unwrap_or("?"),
                show(row.figures.registers),
                show(row.figures.spill_stores),
                show(row.figures.spill_loads),
                show(row.figures.stack),
                show(row.figures.shared),
            )
        })
        .collect();
    rows.sort();
    rows
}

/// The kernels of a log about which there is nothing to remark.
#[track_caller]
fn kernels(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let measurement = measure(bytes);
    assert_eq!(measurement.diagnostics, []);
    rows(&measurement.kernels)
}

/// The message of the first diagnostic of this kind.
#[track_caller]
fn said(measurement: &Measurement, level: Level, code: &str) -> String {
    let all = &measurement.diagnostics;
    let found = all.iter().find(|d| d.level == level && d.id() == code);
    let found = found.unwrap_or_else(|| panic!("no {level} {code} in {all:#?}"));
    found.message.clone()
}

#[track_caller]
fn error(bytes: impl AsRef<[u8]>, code: &str) -> String {
    said(&measure(bytes), Level::Error, code)
}
