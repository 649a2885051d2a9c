//! The JSON forms.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::sentence::Sentence;
use super::{Listing, Renderer};
use crate::model::json::{FunctionRow, Head, KernelRow, VERSION, across_units};
use crate::model::{Kind, Report};
use crate::util::inert;
use crate::util::inert::is_active;

pub(super) const RENDERER: Renderer = Renderer {
    report,
    listing: Some(measurement),
    defuse,
};

pub fn write(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(Escaping(out), value)?;
    writeln!(out)
}

/// Escapes the control characters ([`is_active`]) that JSON allows in a string. Each write must be whole characters.
struct Escaping<'a>(&'a mut dyn Write);

impl Write for Escaping<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().fold(true, |all, byte| all & (*byte < 0x7f)) {
            return self.0.write_all(bytes).map(|()| bytes.len());
        }
        for c in String::from_utf8_lossy(bytes).chars() {
            match c >= '\x7f' && is_active(c) {
                true => write!(self.0, "\\u{:04x}", u32::from(c))?,
                false => write!(self.0, "{c}")?,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// What `show` prints: one row to a line, which keeps a large one small and easy to search.
pub fn measurement(listing: &Listing, out: &mut dyn Write) -> io::Result<()> {
    let Listing {
        measurement, scope, ..
    } = listing;
    let out = &mut Escaping(out);
    let mut head = serde_json::to_vec(&Head {
        version: VERSION,
        variant: Some(scope.variant.clone()),
        shard: scope.shard,
        partial: scope.partial,
        toolchain: measurement.toolchain.clone(),
        libraries: measurement.libraries.clone(),
        sources: measurement.sources().into_iter().cloned().collect(),
        units: measurement.units.clone(),
        deleted_sources: measurement.deleted_sources.clone(),
        flags: measurement.flags.clone(),
        prebuilt: measurement.prebuilt.clone(),
        unrebuilt: measurement.unrebuilt.clone(),
        untouched: measurement.untouched.clone(),
        launched_imports: measurement.launched_imports.clone(),
    })?;
    // The lists go inside its braces.
    head.pop();
    out.write_all(&head)?;
    write_list("diagnostics", &measurement.diagnostics, out)?;
    let kernels = across_units(&measurement.kernels);
    write_list(
        "kernels",
        kernels.map(|rows| {
            let (standing, outlook) = listing.assess(&rows[0]);
            KernelRow::new(rows, standing, outlook)
        }),
        out,
    )?;
    write_list(
        "functions",
        across_units(&measurement.functions).map(FunctionRow::new),
        out,
    )?;
    writeln!(out, "}}")
}

fn write_list(
    key: &str,
    items: impl IntoIterator<Item: Serialize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    write!(out, ",\n\"{key}\":[")?;
    let mut line = Vec::new();
    for (at, item) in items.into_iter().enumerate() {
        line.clear();
        line.extend(if at == 0 { &b"\n"[..] } else { b",\n" });
        serde_json::to_writer(&mut line, &item)?;
        out.write_all(&line)?;
    }
    out.write_all(b"]")
}

pub fn report(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut report = report.clone();
    for finding in report.all_findings_mut() {
        finding.message = Some(Sentence::of(finding).to_string());
        finding.inherited = finding.evidence.is_inherited;
    }
    write(&report, out)
}

/// Reads back what [`report`] wrote.
pub fn parse_report(bytes: &[u8]) -> serde_json::Result<Report> {
    let mut report: Report = serde_json::from_slice(bytes)?;
    // Older releases did not count the kernels.
    if report.kernels == 0 {
        report.kernels = report.measured;
    }
    for finding in report.all_findings_mut() {
        finding.evidence.is_inherited = finding.inherited;
        // JSON tells a device function by its lack of registers.
        let standing = finding.after.or(finding.before);
        if standing.is_some_and(|own| own.figures.registers.is_none()) {
            finding.kind = Kind::DeviceFunction;
        }
    }
    Ok(report)
}

/// Keeps GitHub's runner from reading `##[` as a command, by an escape that leaves the JSON's value as it is. No line
/// of JSON starts with `::`, the other form of command.
pub(super) fn defuse(text: &str) -> Cow<'_, str> {
    match inert::defuse(text) {
        Cow::Owned(_) => text.replace('#', r"\u0023").into(),
        harmless => harmless,
    }
}
