//! What `history` prints: each kernel's versions, oldest first.

use std::io::{self, Write};

use serde::Serialize;

use super::Format;
use super::terminal::BOLD;
use crate::compare::history::{Lineage, Revision};
use crate::gpu;
use crate::model::json::VERSION;
use crate::model::{Figures, Function, Text, Toolchain};
use crate::util::inert::inert;

#[derive(Serialize)]
pub struct Timeline<'a> {
    version: u32,
    baseline: &'a str,
    kernels: Vec<Kernel<'a>>,
}

#[derive(Serialize)]
struct Kernel<'a> {
    /// Its last one.
    name: &'a Text,
    arch: &'a Option<Text>,
    history: Vec<Step<'a>>,
}

#[derive(Serialize)]
struct Step<'a> {
    commit: &'a Option<String>,
    date: &'a Option<String>,
    subject: &'a Option<String>,
    toolchain: &'a Toolchain,
    /// `None` once it is removed.
    name: Option<&'a Text>,
    /// Only where several kernels have the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a Text>,
    #[serde(flatten)]
    figures: Figures,
}

impl<'a> Timeline<'a> {
    pub fn new(baseline: &'a str, revisions: &'a [Revision], lineages: &[&'a Lineage]) -> Self {
        let kernel = |lineage: &&'a Lineage| {
            let mut history = Vec::new();
            for event in &lineage.0 {
                let revision = &revisions[event.revision];
                let step = |row: Option<&'a Function>| Step {
                    commit: &revision.commit,
                    date: &revision.date,
                    subject: &revision.subject,
                    toolchain: &revision.toolchain,
                    name: row.map(|row| &row.name),
                    file: row
                        .and_then(Function::file)
                        .filter(|_| event.rows.len() > 1),
                    figures: row.map(|row| row.figures).unwrap_or_default(),
                };
                history.extend(event.rows.iter().map(Some).map(step));
                history.extend(event.rows.is_empty().then(|| step(None)));
            }
            let last = lineage.rows().next_back()?;
            Some(Kernel {
                name: &last.name,
                arch: &last.arch,
                history,
            })
        };
        let mut kernels = Vec::from_iter(lineages.iter().filter_map(kernel));
        kernels.sort_by_key(|kernel| (kernel.name, kernel.arch));
        Self {
            version: VERSION,
            baseline,
            kernels,
        }
    }

    pub fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Json => super::json::write(self, out),
            _ => self.kernels.iter().try_for_each(|kernel| kernel.write(out)),
        }
    }
}

impl Kernel<'_> {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let arch = self.arch.as_deref().unwrap_or("an unknown architecture");
        writeln!(out, "{BOLD}{}{BOLD:#} on {}", inert(self.name), inert(arch))?;
        let columns = gpu::vendor(self.arch.as_deref()).columns();
        let headings = ["commit", "date", "toolchain"]
            .into_iter()
            .chain(columns.clone().map(|(_, heading)| heading));
        let mut lines = vec![(Vec::from_iter(headings.map(str::to_owned)), String::new())];
        let mut name = None;
        for step in &self.history {
            let commit = step
                .commit
                .as_deref()
                .map_or("uncommitted", |commit| &commit[..commit.len().min(10)]);
            let date = step
                .date
                .as_deref()
                .and_then(|date| date.split('T').next())
                .unwrap_or_default();
            let figures = columns.clone().map(|(metric, _)| {
                metric
                    .of(&step.figures)
                    .map_or("-".to_owned(), |value| value.to_string())
            });
            let cells = [
                commit.to_owned(),
                date.to_owned(),
                step.toolchain.to_string(),
            ]
            .into_iter()
            .chain(figures);
            let mut remark = match (step.name, name) {
                (None, _) => "(removed) ".to_owned(),
                (Some(new), Some(old)) if new != old => format!("(renamed from {old}) "),
                _ => String::new(),
            };
            remark.extend(step.file.map(|file| format!("(in {file}) ")));
            remark.extend(step.subject.as_deref());
            name = step.name.or(name);
            lines.push((cells.collect(), remark));
        }
        let mut widths = vec![0; lines[0].0.len()];
        for (at, cell) in lines.iter().flat_map(|(cells, _)| cells.iter().enumerate()) {
            widths[at] = widths[at].max(cell.chars().count());
        }
        for (cells, remark) in &lines {
            let cell = |(at, (cell, width)): (usize, (&String, &usize))| match at {
                ..3 => format!("  {cell:width$}"),
                _ => format!("  {cell:>width$}"),
            };
            let line = String::from_iter(cells.iter().zip(&widths).enumerate().map(cell));
            writeln!(out, "{}", inert(format!("{line}  {remark}").trim_end()))?;
        }
        writeln!(out)
    }
}
