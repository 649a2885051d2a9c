//! A measurement as a Markdown table.

use super::{Page, diagnostics, table};
use crate::report::Listing;
use crate::report::markup::{code, prose};
use crate::report::table::{cells, headings, summary};

pub fn listing(listing: &Listing) -> String {
    let measurement = listing.measurement;
    let mut columns = headings();
    columns.rotate_right(1);
    let rows: Vec<_> = measurement
        .kernels
        .iter()
        .chain(&measurement.functions)
        .collect();
    let rows = rows.into_iter().map(|row| {
        let mut figures = cells(listing, row);
        let name = figures.pop().unwrap_or_default();
        [code(&name)]
            .into_iter()
            .chain(figures.iter().map(|cell| prose(cell)))
            .collect()
    });
    format!(
        "### regguard · {}\n\n{}{}",
        prose(&summary(listing)),
        diagnostics(&measurement.diagnostics, Page::UNBOUNDED),
        table(&columns, rows, usize::MAX)
    )
}
