//! Tells which compiler stage moved a kernel's figures between two toolkits.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{Diagnostic, Figures, Measurement, Metric, Text};

/// A kernel's name and architecture, and its place among its namesakes.
pub type Key = (Text, Option<Text>, usize);
pub type Rows = BTreeMap<Key, Figures>;

/// The kernels of a measurement whose names are assigned.
pub fn rows(measurement: &Measurement) -> Rows {
    let namesakes = measurement
        .kernels
        .chunk_by(|a, b| (&a.name, &a.arch) == (&b.name, &b.arch));
    let copies = namesakes.flat_map(|group| {
        let each = group
            .iter()
            .flat_map(|kernel| std::iter::repeat_n(kernel, kernel.copies as usize));
        each.enumerate()
    });
    copies
        .map(|(place, kernel)| {
            (
                (kernel.name.clone(), kernel.arch.clone(), place),
                kernel.figures,
            )
        })
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Old,
    New,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    FrontEnd,
    Ptxas,
    Both,
}

/// What one toolkit's ptxas made of one toolkit's PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Pairing<T = Figures> {
    pub front_end: Side,
    pub ptxas: Side,
    #[serde(flatten)]
    pub result: T,
}

/// Two neighbours among the toolkits that could be tried, in the order of their release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    pub last_unmoved: String,
    pub first_moved: String,
    pub before: Figures,
    pub after: Option<Figures>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Moved {
    pub name: Text,
    pub arch: Option<Text>,
    #[serde(skip)]
    pub place: usize,
    pub before: Figures,
    pub after: Figures,
    /// `None` if neither ptxas took the other toolkit's PTX.
    pub stage: Option<Stage>,
    pub pairings: Vec<Pairing>,
    pub bisect: Option<Step>,
}

/// What `blame` prints.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Blame {
    pub version: u32,
    pub old: String,
    pub new: String,
    /// The kernels that both toolkits made.
    pub compared: usize,
    pub diagnostics: Vec<Diagnostic>,
    pub kernels: Vec<Moved>,
}

impl Moved {
    pub fn key(&self) -> Key {
        (self.name.clone(), self.arch.clone(), self.place)
    }

    /// Whether two results differ in what moved: the registers if they did, else any figure.
    pub fn differ(&self, a: &Figures, b: &Figures) -> bool {
        if self.before.registers == self.after.registers {
            cost(a) != cost(b)
        } else {
            a.registers != b.registers
        }
    }

    /// A stage is to blame if changing it alone changes the figures.
    fn stage(&self) -> Option<Stage> {
        let matters = |other_stage: fn(&Pairing) -> Side| {
            let pairs = self
                .pairings
                .iter()
                .flat_map(|a| self.pairings.iter().map(move |b| (a, b)));
            pairs
                .filter(|(a, b)| other_stage(a) == other_stage(b))
                .any(|(a, b)| self.differ(&a.result, &b.result))
        };
        match (
            matters(|pairing| pairing.ptxas),
            matters(|pairing| pairing.front_end),
        ) {
            (true, true) => Some(Stage::Both),
            (true, false) => Some(Stage::FrontEnd),
            (false, true) => Some(Stage::Ptxas),
            (false, false) => None,
        }
    }
}

/// The figures that are compared, each with its heading.
pub fn columns() -> impl Iterator<Item = (Metric, &'static str)> {
    Metric::columns().filter(|(metric, _)| !metric.is_limit())
}

pub fn cost(figures: &Figures) -> Vec<Option<u32>> {
    columns().map(|(metric, _)| metric.of(figures)).collect()
}

/// The kernels whose figures differ between `old` and `new`. `crossed` holds the mixed pairings
/// that could be run.
pub fn attribute(old: &Rows, new: &Rows, crossed: &[Pairing<Rows>]) -> Vec<Moved> {
    let moved = |(key, &before): (&Key, &Figures)| {
        let after = *new.get(key).filter(|after| cost(after) != cost(&before))?;
        let own = |side, result| Pairing {
            front_end: side,
            ptxas: side,
            result,
        };
        let mixed = crossed.iter().filter_map(|pairing| {
            let result = *pairing.result.get(key)?;
            Some(Pairing {
                front_end: pairing.front_end,
                ptxas: pairing.ptxas,
                result,
            })
        });
        let (name, arch, place) = key.clone();
        let pairings = [own(Side::Old, before)]
            .into_iter()
            .chain(mixed)
            .chain([own(Side::New, after)])
            .collect();
        let kernel = Moved {
            name,
            arch,
            place,
            before,
            after,
            stage: None,
            pairings,
            bisect: None,
        };
        Some(Moved {
            stage: kernel.stage(),
            ..kernel
        })
    };
    old.iter().filter_map(moved).collect()
}

/// Narrows `0..=last` to two neighbours, the first unmoved and the second moved, given that its
/// ends are. `has_moved` gives `None` for one that cannot be tried, which is left out.
pub fn bisect(last: usize, mut has_moved: impl FnMut(usize) -> Option<bool>) -> (usize, usize) {
    let mut left: Vec<usize> = (0..=last).collect();
    while left.len() > 2 {
        let middle = left.len() / 2;
        match has_moved(left[middle]) {
            Some(true) => left.truncate(middle + 1),
            Some(false) => drop(left.drain(..middle)),
            None => drop(left.remove(middle)),
        }
    }
    (left[0], left[left.len() - 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel(registers: u32, spill_stores: u32) -> Rows {
        let figures = Figures {
            registers: Some(registers),
            spill_stores: Some(spill_stores),
            ..Figures::default()
        };
        Rows::from([(("k".into(), None, 0), figures)])
    }

    fn stage(old: Rows, old_ptx_by_new_ptxas: Rows, new: Rows) -> Option<Stage> {
        let crossed = Pairing {
            front_end: Side::Old,
            ptxas: Side::New,
            result: old_ptx_by_new_ptxas,
        };
        attribute(&old, &new, &[crossed])[0].stage
    }

    #[test]
    fn the_stage_that_changes_the_count_is_blamed() {
        let with = |registers| stage(kernel(56, 0), kernel(registers, 0), kernel(72, 0));
        assert_eq!(with(56), Some(Stage::FrontEnd));
        assert_eq!(with(72), Some(Stage::Ptxas));
        assert_eq!(with(64), Some(Stage::Both));
    }

    #[test]
    fn spills_decide_only_where_the_registers_stood_still() {
        assert_eq!(
            stage(kernel(32, 0), kernel(32, 8), kernel(32, 8)),
            Some(Stage::Ptxas)
        );
        assert_eq!(
            stage(kernel(32, 0), kernel(32, 8), kernel(40, 0)),
            Some(Stage::FrontEnd)
        );
    }

    #[test]
    fn no_stage_is_guessed() {
        assert_eq!(stage(kernel(56, 0), Rows::new(), kernel(72, 0)), None);
        assert!(attribute(&kernel(56, 0), &kernel(56, 0), &[]).is_empty());
    }

    #[test]
    fn bisecting_finds_every_step_and_passes_over_what_cannot_be_tried() {
        for first in 1..=9 {
            assert_eq!(bisect(9, |at| Some(at >= first)), (first - 1, first));
        }
        assert_eq!(
            bisect(9, |at| (at != 4 && at != 5).then_some(at >= 5)),
            (3, 6)
        );
    }
}
