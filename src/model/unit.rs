//! The compile that a row belongs to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What a baseline has in place of a generated source's first folder, which is usually the build folder.
const ANY_FOLDER: &str = "*/";
/// What stands between a source and its output in a baseline.
const ARROW: &str = " -> ";

/// One compile of one source. Its flags are no part of it, since they may change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Unit {
    /// From the repository's root.
    pub source: Arc<str>,
    /// The file that it wrote, which tells two compiles of one source apart: from the root, or else its whole path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Arc<str>>,
    /// Git does not keep the source, so a checkout that lacks it has not deleted it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_generated: bool,
}

impl Unit {
    /// The compile of a source that git keeps, with no known output.
    pub fn of(source: &str) -> Arc<Self> {
        Arc::new(Self {
            source: source.into(),
            output: None,
            is_generated: false,
        })
    }

    /// Reads what a shortened unit prints as.
    pub fn parse(text: &str) -> Arc<Self> {
        let parts = text.split_once(ARROW);
        Arc::new(Self {
            source: parts.map_or(text, |(source, _)| source).into(),
            output: parts.map(|(_, output)| output.into()),
            is_generated: text.starts_with(ANY_FOLDER),
        })
    }

    /// Its source, as a baseline has it.
    pub fn stored_source(&self) -> Arc<str> {
        match (self.is_generated, self.source.split_once('/')) {
            (false, _) => self.source.clone(),
            (true, Some((_, rest))) => [ANY_FOLDER, rest].concat().into(),
            (true, None) => [ANY_FOLDER, &self.source].concat().into(),
        }
    }

    /// The part of its source's path that is the same in any build folder.
    pub fn lasting_name(&self) -> &str {
        let parts = self.source.rsplit_once('/').filter(|_| self.is_generated);
        parts.map_or(&self.source, |(_, name)| name)
    }

    /// Its output's path, and then that with one more leading folder left out each time.
    pub fn output_ends(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(self.output.as_deref(), |path| Some(path.split_once('/')?.1))
    }

    /// Each unit as a baseline has it: with an output only where its source is compiled several times, and then
    /// with just enough of the path's end to tell them apart.
    pub fn shortened<'a>(
        units: impl IntoIterator<Item = &'a Arc<Self>>,
    ) -> HashMap<&'a Arc<Self>, Arc<Self>> {
        let mut by_source: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for unit in units {
            (by_source.entry(unit.stored_source()).or_default()).insert(unit);
        }
        let mut short = HashMap::new();
        for (source, units) in by_source {
            let parts = |unit: &&'a Arc<Self>| {
                Vec::from_iter(unit.output.iter().flat_map(|path| path.split('/')))
            };
            let paths = Vec::from_iter(units.iter().map(parts));
            let is_shared = |at: &usize| {
                (paths.iter()).all(|path| at + 1 < path.len() && path[*at] == paths[0][*at])
            };
            let shared = (0..).take_while(is_shared).count();
            let ends = |count: usize| {
                (paths.iter())
                    .map(move |path| &path[shared.max(path.len().saturating_sub(count))..])
            };
            let distinct = |count| HashSet::<_>::from_iter(ends(count)).len();
            let most = distinct(usize::MAX);
            let count = (0..).find(|&count| distinct(count) == most).unwrap_or(0);
            for (unit, end) in units.into_iter().zip(ends(count)) {
                let stored = Self {
                    source: source.clone(),
                    output: (!end.is_empty()).then(|| end.join("/").into()),
                    is_generated: unit.is_generated,
                };
                short.insert(unit, Arc::new(stored));
            }
        }
        short
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)?;
        (self.output.iter()).try_for_each(|output| write!(f, "{ARROW}{output}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_baseline_has_only_what_tells_units_apart() {
        for (outputs, expected) in [
            (&["build/k.o"][..], &[""][..]),
            (&["b/f32.o", "b/f64.o"], &["f32.o", "f64.o"]),
            (&["b/k.o", "b/pic/k.o"], &["k.o", "pic/k.o"]),
            (
                &["b/x/f.dir/k.o", "b/y/g.dir/k.o"],
                &["f.dir/k.o", "g.dir/k.o"],
            ),
        ] {
            let units = Vec::from_iter(
                outputs
                    .iter()
                    .map(|to| Unit::parse(&format!("k.cu -> {to}"))),
            );
            let short = Unit::shortened(&units);
            let stored = Vec::from_iter(units.iter().map(|unit| short[unit].clone()));
            let ends = stored
                .iter()
                .map(|unit| unit.output.as_deref().unwrap_or(""));
            assert_eq!(Vec::from_iter(ends), expected);
            assert!(
                Unit::shortened(&stored)
                    .iter()
                    .all(|(unit, again)| *unit == again)
            );
        }
    }
}
