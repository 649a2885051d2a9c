//! Tells which compiler stage moved a kernel's figures between two toolkits.

use itertools::iproduct;
use serde::Serialize;

use crate::compare::pairing;
use crate::model::{Diagnostic, Figures, Function, Metric, Text};

/// Some toolkit's figures for each of the old toolkit's kernels, where it has that kernel.
pub type Aligned = Vec<Option<Figures>>;

/// A row for each compile of a kernel, since copies that are equal with one toolkit may part
/// ways with another.
pub fn each_copy(kernels: Vec<Function>) -> Vec<Function> {
    let copies = |row: Function| {
        let count = row.copies as usize;
        vec![Function { copies: 1, ..row }; count]
    };
    kernels.into_iter().flat_map(copies).collect()
}

/// Finds each of `old` in `other`, with the pairing that `check` uses.
pub fn align(old: &[Function], other: &[Function]) -> Aligned {
    let mut aligned = vec![None; old.len()];
    for pair in pairing::groups(old, other, None)
        .iter()
        .flat_map(|group| &group.pairs)
    {
        let Some((before, after)) = pair.before.zip(pair.after) else {
            continue;
        };
        let first = old
            .element_offset(before)
            .expect("it is one of those that were paired");
        let copies = old[first..]
            .iter()
            .zip(&mut aligned[first..])
            .take_while(|(row, _)| *row == before);
        for (_, figures) in copies
            .filter(|(_, figures)| figures.is_none())
            .take(pair.copies as usize)
        {
            *figures = Some(after.figures);
        }
    }
    aligned
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Old,
    New,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Culprit {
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
pub struct FirstMove {
    pub last_unmoved: String,
    pub first_moved: String,
    pub before: Figures,
    pub after: Option<Figures>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Blamed {
    pub name: Text,
    pub arch: Option<Text>,
    /// Its index among the old toolkit's kernels.
    #[serde(skip)]
    pub place: usize,
    pub before: Figures,
    pub after: Figures,
    /// `None` if neither ptxas took the other toolkit's PTX.
    pub stage: Option<Culprit>,
    pub pairings: Vec<Pairing>,
    pub bisect: Option<FirstMove>,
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
    pub kernels: Vec<Blamed>,
}

impl Blamed {
    /// Whether two results differ in what moved: the registers if they did, else any figure.
    pub fn differ(&self, a: &Figures, b: &Figures) -> bool {
        if self.before.registers == self.after.registers {
            cost(a) != cost(b)
        } else {
            a.registers != b.registers
        }
    }

    /// A stage is to blame if changing it alone changes the figures.
    fn stage(&self) -> Option<Culprit> {
        let matters = |other_stage: fn(&Pairing) -> Side| {
            iproduct!(&self.pairings, &self.pairings)
                .filter(|(a, b)| other_stage(a) == other_stage(b))
                .any(|(a, b)| self.differ(&a.result, &b.result))
        };
        match (
            matters(|pairing| pairing.ptxas),
            matters(|pairing| pairing.front_end),
        ) {
            (true, true) => Some(Culprit::Both),
            (true, false) => Some(Culprit::FrontEnd),
            (false, true) => Some(Culprit::Ptxas),
            (false, false) => None,
        }
    }
}

/// The figures that are compared, each with its heading.
pub fn columns() -> impl Iterator<Item = (Metric, &'static str)> {
    crate::gpu::vendor(None)
        .columns()
        .filter(|(metric, _)| !metric.is_limit())
}

pub fn cost(figures: &Figures) -> Vec<Option<u32>> {
    columns().map(|(metric, _)| metric.of(figures)).collect()
}

/// The kernels whose figures differ between `old` and `new`. `crossed` holds the mixed pairings
/// that could be run.
pub fn attribute(old: &[Function], new: &Aligned, crossed: &[Pairing<Aligned>]) -> Vec<Blamed> {
    let moved = |(place, row): (usize, &Function)| {
        let before = row.figures;
        let after = new[place].filter(|after| cost(after) != cost(&before))?;
        let pairing = |front_end, ptxas, result| Pairing {
            front_end,
            ptxas,
            result,
        };
        let mixed =
            |one: &Pairing<Aligned>| Some(pairing(one.front_end, one.ptxas, one.result[place]?));
        let mut pairings = vec![pairing(Side::Old, Side::Old, before)];
        pairings.extend(crossed.iter().filter_map(mixed));
        pairings.push(pairing(Side::New, Side::New, after));
        let mut kernel = Blamed {
            name: row.name.clone(),
            arch: row.arch.clone(),
            place,
            before,
            after,
            stage: None,
            pairings,
            bisect: None,
        };
        kernel.stage = kernel.stage();
        Some(kernel)
    };
    old.iter().enumerate().filter_map(moved).collect()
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

    fn kernel(registers: u32, spill_stores: u32) -> Vec<Function> {
        let figures = Figures {
            registers: Some(registers),
            spill_stores: Some(spill_stores),
            ..Figures::default()
        };
        vec![Function::kernel(None, None, figures)]
    }

    fn stage(
        old: Vec<Function>,
        old_ptx_by_new_ptxas: Vec<Function>,
        new: Vec<Function>,
    ) -> Option<Culprit> {
        let crossed = Pairing {
            front_end: Side::Old,
            ptxas: Side::New,
            result: align(&old, &old_ptx_by_new_ptxas),
        };
        attribute(&old, &align(&old, &new), &[crossed])[0].stage
    }

    #[test]
    fn the_stage_that_changes_the_count_is_blamed() {
        let with = |registers| stage(kernel(56, 0), kernel(registers, 0), kernel(72, 0));
        assert_eq!(with(56), Some(Culprit::FrontEnd));
        assert_eq!(with(72), Some(Culprit::Ptxas));
        assert_eq!(with(64), Some(Culprit::Both));
    }

    #[test]
    fn spills_decide_only_where_the_registers_stood_still() {
        assert_eq!(
            stage(kernel(32, 0), kernel(32, 8), kernel(32, 8)),
            Some(Culprit::Ptxas)
        );
        assert_eq!(
            stage(kernel(32, 0), kernel(32, 8), kernel(40, 0)),
            Some(Culprit::FrontEnd)
        );
    }

    #[test]
    fn copies_of_a_kernel_are_followed_one_by_one() {
        let old = each_copy(vec![Function {
            copies: 3,
            ..kernel(24, 0).remove(0)
        }]);
        let new = [24, 40, 72].map(|registers| kernel(registers, 0).remove(0));
        let moved = attribute(&old, &align(&old, &new), &[]);
        assert_eq!(
            Vec::from_iter(moved.iter().map(|kernel| kernel.after.registers)),
            [Some(40), Some(72)]
        );
    }

    #[test]
    fn no_stage_is_guessed() {
        assert_eq!(stage(kernel(56, 0), Vec::new(), kernel(72, 0)), None);
        let same = kernel(56, 0);
        assert!(attribute(&same, &align(&same, &same), &[]).is_empty());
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
