//! The styles of a terminal, and what every text format prints alike.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use crate::model::{Diagnostic, Level};
use crate::util::inert::inert;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

pub fn colour(level: Level) -> Style {
    let colour = match level {
        Level::Error => AnsiColor::Red,
        Level::Warning => AnsiColor::Yellow,
        Level::Notice | Level::Off => AnsiColor::Cyan,
    };
    colour.on_default().bold()
}

pub fn diagnostic(diagnostic: &Diagnostic, out: &mut dyn Write) -> io::Result<()> {
    let style = colour(diagnostic.level);
    write!(
        out,
        "{style}{}[{}]{style:#}: ",
        diagnostic.level,
        inert(diagnostic.id())
    )?;
    indented(&diagnostic.message, "", "  ", out)?;
    writeln!(out)
}

pub fn indented(text: &str, first: &str, rest: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut lines = text.lines().enumerate();
    lines.try_for_each(|(index, line)| {
        writeln!(
            out,
            "{}{}",
            if index == 0 { first } else { rest },
            inert(&line.replace('\t', "    "))
        )
    })
}
