//! What only a linked file shows: a block size, or an opt-in to more shared memory, that passes from one object to another.

use std::collections::HashSet;

use super::compiling::identifier;
use super::side::{Side, Source};
use super::touch::Touched;
use crate::build::survey::Doubt;
use crate::model::{Asker, Function, Measurement, Text};

/// Fails if the change may affect such a fact of the `records`, which are the baseline and the parent's own run.
pub fn refuse<'a>(
    records: impl Iterator<Item = &'a Measurement>,
    run: &Measurement,
    touched: &mut Touched,
    sides: [&Side; 2],
) -> Result<(), Doubt> {
    let asker = |row: &Function| {
        Some(
            row.launches
                .as_ref()
                .filter(|all| !all.opt_in.is_none())?
                .asker,
        )
    };
    let has_size = |row: &Function| row.launches.as_ref().is_some_and(|all| all.needs_link);
    let rows = records.flat_map(|record| &record.kernels);
    let linked =
        Vec::from_iter(rows.filter(|row| has_size(row) || asker(row) == Some(Asker::Linked)));
    let is_edited = |name: &Text| {
        let hashes = |source: &Source| Vec::from_iter(source.read.values().map(|file| file.hash));
        let [new, old] = sides.map(|side| side.sources.get(name).map(hashes));
        new != old || touched.has(name)
    };
    let names = sides.iter().flat_map(|side| side.sources.keys());
    let edited =
        HashSet::<_>::from_iter(names.filter(|name| !linked.is_empty() && is_edited(name)));
    let mut doubted = linked.iter().filter(|old| {
        let is_other = |name: &Text| edited.contains(name) && old.file() != Some(name);
        let mut measured = run.rows_named(&old.name, &old.arch);
        if has_size(old) {
            // Any file may be on the way from the number to the launch.
            let has_all = |row: &Function| {
                (row.launches.as_ref().zip(old.launches.as_ref()))
                    .is_some_and(|(new, old)| old.known().iter().all(|launch| new.has(launch)))
            };
            return edited.iter().any(|name| is_other(name)) || !measured.all(has_all);
        }
        // Its own unit shows what it asks by itself. Any other may be the helper, or call that.
        let words = HashSet::from(["cudaFuncSetAttribute".to_owned(), identifier(&old.name)]);
        let mut naming = sides.iter().flat_map(|side| {
            touched
                .mentions
                .naming(side, &words, |name, _| is_other(name))
        });
        naming.next().is_some() || measured.any(|row| asker(row).is_none())
    });
    doubted.next().map_or(Ok(()), |row| {
        Err(format!(
            "only the link may show how {} is launched",
            row.name
        ))
    })
}
