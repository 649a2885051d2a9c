//! The `flags` key: each source's flags, with `*` for those of the sources that it does not name.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::model::{Measurement, Text};

const OTHERS: &str = "*";
/// Between the flags of two compiles of one source.
const SEPARATOR: &str = " | ";

/// The keys and values to print.
pub fn shortened(measurement: &Measurement) -> Vec<(Text, String)> {
    let joined =
        |(source, flags): (&Text, &BTreeSet<Text>)| (source.clone(), flags.iter().join(SEPARATOR));
    let mut all = Vec::from_iter(measurement.flags.iter().map(joined));
    let is_whole = (measurement.all_units().iter())
        .all(|unit| measurement.flags.contains_key(&unit.stored_source()));
    let counts = all.iter().map(|(_, flags)| flags).counts();
    let usual = counts
        .into_iter()
        .max_by_key(|&(flags, count)| (count, flags));
    if let Some(usual) = usual.filter(|_| is_whole).map(|(flags, _)| flags.clone()) {
        all.retain(|(_, flags)| *flags != usual);
        all.insert(0, (OTHERS.into(), usual));
    }
    all
}

pub fn read(
    stored: &BTreeMap<Text, String>,
    sources: impl Iterator<Item = Text>,
) -> BTreeMap<Text, BTreeSet<Text>> {
    let with_flags = |source: Text| {
        let flags = stored.get(&source).or(stored.get(OTHERS))?;
        Some((source, flags.split(SEPARATOR).map(Text::from).collect()))
    };
    sources.filter_map(with_flags).collect()
}
