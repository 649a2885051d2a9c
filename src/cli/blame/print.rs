//! What `blame` prints.

use std::io::{self, Write};

use super::attribution::{self, Blame, Blamed, Culprit, Side};
use crate::model::Figures;
use crate::report::{Format, json, text};
use crate::util::inert::inert;
use crate::util::words::counted;

pub fn write(format: Format, blame: &Blame, out: &mut dyn Write) -> io::Result<()> {
    if format == Format::Json {
        return json::write(blame, out);
    }
    for kernel in &blame.kernels {
        write_kernel(blame, kernel, out)?;
    }
    for diagnostic in &blame.diagnostics {
        text::diagnostic(diagnostic, out)?;
    }
    if blame.compared == 0 {
        return writeln!(out, "Nothing was compared");
    }
    let (moved, compared) = (blame.kernels.len(), counted(blame.compared, "kernel"));
    writeln!(
        out,
        "From {} to {}: {moved} of {compared} moved",
        blame.old, blame.new
    )
}

fn write_kernel(blame: &Blame, kernel: &Blamed, out: &mut dyn Write) -> io::Result<()> {
    let cause = match kernel.stage {
        Some(Culprit::FrontEnd) => "the front end moved it",
        Some(Culprit::Ptxas) => "ptxas moved it",
        Some(Culprit::Both) => "both the front end and ptxas moved it",
        None => "the stage is unknown, as neither ptxas took the other's PTX",
    };
    let arch = kernel.arch.as_deref().unwrap_or("an unknown architecture");
    writeln!(
        out,
        "{} on {arch}: {}; {cause}",
        inert(&kernel.name),
        change(&kernel.before, &kernel.after)
    )?;
    let version = |side| {
        if side == Side::Old {
            &blame.old
        } else {
            &blame.new
        }
    };
    let width = blame.old.len().max(blame.new.len());
    writeln!(
        out,
        "  {:width$}  {:width$}  {}",
        "front end",
        "ptxas",
        Vec::from_iter(headings()).join("  ")
    )?;
    for pairing in &kernel.pairings {
        write!(
            out,
            "  {:width$}  {:width$}",
            version(pairing.front_end),
            version(pairing.ptxas)
        )?;
        for (column, value) in headings().zip(cells(&pairing.result)) {
            write!(out, "  {value:>0$}", column.len())?;
        }
        writeln!(out)?;
    }
    if let Some(step) = &kernel.bisect {
        let what = step.after.map_or("it is gone".to_owned(), |after| {
            change(&step.before, &after)
        });
        writeln!(
            out,
            "  First moved in {}, after {}: {what}",
            step.first_moved, step.last_unmoved
        )?;
    }
    writeln!(out)
}

fn headings() -> impl Iterator<Item = &'static str> {
    attribution::columns().map(|(_, heading)| heading)
}

fn cells(figures: &Figures) -> impl Iterator<Item = String> {
    let values = attribution::cost(figures).into_iter();
    values.map(|value| value.map_or("?".to_owned(), |value| value.to_string()))
}

/// `registers 56 → 40`, for each figure that differs.
fn change(before: &Figures, after: &Figures) -> String {
    let figures = headings().zip(cells(before).zip(cells(after)));
    let changes = figures.filter(|(_, (before, after))| before != after);
    Vec::from_iter(changes.map(|(name, (before, after))| format!("{name} {before} → {after}")))
        .join(", ")
}
