//! Where results go: one format to standard output, and any number to files.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::github::workflow;
use crate::model::Report;
use crate::report::Format;
use crate::util::actions;
use crate::util::files::buffered;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// What goes to standard output [default: text]
    #[arg(long)]
    pub format: Option<Format>,
    /// Also write that format to a file; repeatable
    #[arg(long = "output", value_name = "FORMAT=PATH", value_parser = destination)]
    pub files: Vec<(Format, PathBuf)>,
}

fn destination(text: &str) -> Result<(Format, PathBuf), String> {
    let parts = text.split_once('=').filter(|(_, path)| !path.is_empty());
    let (format, path) = parts.ok_or("write it as FORMAT=PATH, such as json=report.json")?;
    let names = Format::ALL
        .iter()
        .filter_map(|format| Some(format.to_possible_value()?.get_name().to_owned()));
    let unknown = |_| {
        format!(
            "`{format}` is not one of {}",
            names.collect::<Vec<_>>().join(", ")
        )
    };
    Ok((
        Format::from_str(format, false).map_err(unknown)?,
        path.into(),
    ))
}

impl Output {
    pub fn has(&self, format: Format) -> bool {
        self.format == Some(format) || self.files.iter().any(|(own, _)| *own == format)
    }

    pub fn report(&self, report: &Report) -> Result<()> {
        let written = self.write(|format, out| format.report(report, out));
        workflow::publish(self.format, report);
        written
    }

    /// Calls `render` for each destination. One that cannot be written does not stop the others.
    pub fn write(&self, render: impl Fn(Format, &mut dyn Write) -> io::Result<()>) -> Result<()> {
        let format = self.format.unwrap_or(Format::Text);
        let shown = |out: &mut dyn Write| {
            if !actions::is_running() {
                return render(format, out);
            }
            let mut bytes = Vec::new();
            render(format, &mut bytes)?;
            let text = String::from_utf8_lossy(&bytes);
            out.write_all(format.defuse(&text).as_bytes())
        };
        let mut result = match format {
            Format::Text => print_styled(shown),
            _ => print(shown),
        };
        for (format, path) in &self.files {
            let write = || -> io::Result<()> {
                path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                let file = std::fs::File::create(path)?;
                let file: Box<dyn Write> = match format {
                    Format::Text => Box::new(anstream::StripStream::new(file)),
                    _ => Box::new(file),
                };
                buffered(file, |out| render(*format, out))
            };
            result =
                result.and(write().with_context(|| format!("cannot write {}", path.display())));
        }
        result
    }
}

/// Writes to standard output as it is.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    forgive_closed_pipe(buffered(io::stdout().lock(), write))
}

/// Writes to standard output, without colours unless it is a terminal that wants them.
pub fn print_styled(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    forgive_closed_pipe(buffered(anstream::stdout().lock(), write))
}

/// A reader such as `head` may leave early; the exit code still gives the verdict.
fn forgive_closed_pipe(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}
