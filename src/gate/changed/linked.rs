//! What only a linked file shows: a block size, or an opt-in to more shared memory, that passes from one object to another.

use std::collections::HashSet;

use itertools::Itertools;

use super::side::{Side, Source};
use super::touch::Touched;
use crate::build::survey::Doubt;
use crate::gpu;
use crate::model::{Function, Launches, Measurement, Text};

/// Fails if the change may affect such a fact of the `records`, which are the baseline and the parent's own run. Any file may be on the
/// way from the number to the launch. `compiled` has the parent's touched units, where the command would link.
pub fn refuse<'a>(
    records: impl Iterator<Item = &'a Measurement>,
    (run, compiled): (&Measurement, Option<&Measurement>),
    touched: &mut Touched,
    sides: [&Side; 2],
) -> Result<(), Doubt> {
    let linked = Vec::from_iter(
        records
            .flat_map(|record| &record.kernels)
            .filter(|row| row.needs_link()),
    );
    let opened = Vec::from_iter(
        run.kernels
            .iter()
            .filter(|row| compiled.is_some_and(|parent| is_newly_open(row, parent))),
    );
    if linked.is_empty() && opened.is_empty() {
        return Ok(());
    }
    let mut inputs = |source: &Source| {
        let words = source
            .jobs
            .iter()
            .map(|job| touched.mentions.used_words(source, job));
        (
            words.sorted().concat(),
            Vec::from_iter(source.read.values().map(|file| file.hash)),
        )
    };
    let names = sides.iter().flat_map(|side| side.sources.keys());
    let edited = HashSet::<&Text>::from_iter(names.unique().filter(|name| {
        let [new, old] = sides.map(|side| side.sources.get(*name).map(&mut inputs));
        new != old
    }));
    let edits_other = |row: &Function| edited.iter().any(|&name| row.file() != Some(name));
    let lacks_some = |old: &Function| {
        let has_all = |(new, old): (&Launches, &Launches)| {
            old.known().iter().all(|launch| new.has(launch))
                && (old.opt_in.is_none() || !new.opt_in.is_none())
        };
        let mut measured = run.rows_named(&old.name, &old.arch);
        measured.any(|row| {
            !row.launches
                .as_deref()
                .zip(old.launches.as_deref())
                .is_some_and(has_all)
        })
    };
    let doubted = linked
        .into_iter()
        .find(|old| edits_other(old) || lacks_some(old));
    match doubted.or(opened.first().copied()) {
        Some(row) => Err(format!(
            "only the link may show how {} is launched",
            row.name
        )),
        None => Ok(()),
    }
}

/// Whether it has come to take its block size from elsewhere, and some sizes would not launch.
fn is_newly_open(row: &Function, parent: &Measurement) -> bool {
    let is_known = |row: &Function| row.launches.as_ref().is_some_and(|all| all.is_complete());
    let largest = (row
        .arch
        .as_deref()
        .and_then(gpu::find)
        .zip(row.figures.registers))
    .map(|(arch, count)| arch.max_block_size(count));
    !is_known(row)
        && largest
            .into_iter()
            .chain(row.figures.launch_bound)
            .any(|threads| threads < 1024)
        && parent.rows_named(&row.name, &row.arch).any(is_known)
}
