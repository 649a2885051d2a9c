//! A measurement as Markdown tables.

use super::{Page, diagnostics, table};
use crate::model::Function;
use crate::report::Listing;
use crate::report::markup::{code, prose};
use crate::report::table::{by_vendor, cells, headings, summary};

pub fn listing(listing: &Listing) -> String {
    let row = |row: &Function| {
        let mut figures = cells(listing, row);
        let name = figures.pop().unwrap_or_default();
        [code(&name)]
            .into_iter()
            .chain(figures.iter().map(|cell| prose(cell)))
            .collect()
    };
    let tables = by_vendor(listing).map(|(vendor, rows)| {
        let mut columns = headings(vendor);
        columns.rotate_right(1);
        table(&columns, rows.into_iter().map(row), usize::MAX)
    });
    format!(
        "### regguard · {}\n\n{}{}",
        prose(&summary(listing)),
        diagnostics(
            &Vec::from_iter(&listing.measurement.diagnostics),
            Page::UNBOUNDED
        ),
        String::from_iter(tables)
    )
}
