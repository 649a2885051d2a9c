//! An opt-in to more shared memory that the touched objects cannot show.

use std::collections::HashSet;

use super::compiling::identifier;
use super::side::{Side, Source};
use super::touch::Touched;
use crate::build::survey::Doubt;
use crate::model::{Asker, Function, Measurement, Text};

/// Only a linked file shows which kernel a helper in another object opts in.
pub fn refuse(
    baseline: Option<&Measurement>,
    run: &Measurement,
    touched: &mut Touched,
    sides: [&Side; 2],
) -> Result<(), Doubt> {
    let asking = |row: &Function| {
        row.launches
            .as_ref()
            .filter(|all| !all.opt_in.is_none())
            .map(|all| all.asker)
    };
    let stored = baseline.iter().flat_map(|baseline| &baseline.kernels);
    let linked = Vec::from_iter(stored.filter(|row| asking(row) == Some(Asker::Linked)));
    let is_edited = |name: &Text| {
        let [new, old] = sides.map(|side| {
            Some(Vec::from_iter(
                side.sources.get(name)?.read.values().map(|file| file.hash),
            ))
        });
        new != old || touched.has(name)
    };
    let names = sides.iter().flat_map(|side| side.sources.keys());
    let edited =
        HashSet::<_>::from_iter(names.filter(|name| !linked.is_empty() && is_edited(name)));
    // Its own unit shows what it asks by itself. Any other may be the helper, or call that.
    let mut doubted = linked.iter().filter(|old| {
        let words = HashSet::from(["cudaFuncSetAttribute".to_owned(), identifier(&old.name)]);
        let is_other = |name: &Text, _: &Source| edited.contains(name) && old.file() != Some(name);
        sides
            .iter()
            .any(|side| !touched.mentions.naming(side, &words, is_other).is_empty())
            || run
                .rows_named(&old.name, &old.arch)
                .any(|row| asking(row).is_none())
    });
    doubted.next().map_or(Ok(()), |row| {
        Err(format!(
            "only the link may show the opt-in of {} to more shared memory",
            row.name
        ))
    })
}
