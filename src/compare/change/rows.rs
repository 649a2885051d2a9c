//! A change's measured rows, each with the row that a baseline or the parent has for it.

use std::collections::HashMap;

use super::{Head, Subject};
use crate::compare::judge_figures;
use crate::compare::rules::Run;
use crate::model::{Finding, Function, Kind, Measurement};

pub struct Rows<'a> {
    /// By the measured row's name and architecture: the old row and the measured one.
    pairs: HashMap<Subject, Vec<(&'a Function, &'a Function)>>,
    /// The old rows that the run would have measured, if their units still gave them.
    pub absent: Vec<&'a Function>,
}

impl<'a> Rows<'a> {
    pub fn of(before: Option<&'a Measurement>, head: &Head<'a>) -> Self {
        let run = Run::new(before, head.measurement, head.scope);
        let (functions, mut rows) = (run.functions(), HashMap::<_, Vec<_>>::new());
        let pairs = run
            .kernels
            .iter()
            .chain(&functions)
            .flat_map(|group| &group.pairs);
        for pair @ (_, new) in pairs.clone().filter_map(|pair| pair.before.zip(pair.after)) {
            rows.entry((new.name.clone(), new.arch.clone()))
                .or_default()
                .push(pair);
        }
        let absent = pairs
            .filter(|pair| pair.after.is_none())
            .filter_map(|pair| {
                pair.before.filter(|row| {
                    (row.kind == Kind::Kernel || run.sees_spills)
                        && run.units.shows_removal(row, pair.reach)
                })
            });
        Self {
            absent: absent.collect(),
            pairs: rows,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (&'a Function, &'a Function)> {
        self.pairs.values().flatten().copied()
    }

    pub fn named(
        &self,
        subject: &Subject,
    ) -> impl Iterator<Item = (&'a Function, &'a Function)> + use<'a, '_> {
        self.pairs.get(subject).into_iter().flatten().copied()
    }

    /// The old row of a measured one.
    pub fn before(&self, measured: &Function) -> Option<&'a Function> {
        let mut pairs = self.named(&(measured.name.clone(), measured.arch.clone()));
        pairs
            .find(|(_, new)| std::ptr::eq(*new, measured))
            .map(|(old, _)| old)
    }
}

impl Head<'_> {
    /// The losses from one row to another, which both stand for this measured one.
    pub(super) fn losses(&self, rows: [&Function; 2], measured: &Function) -> Vec<Finding> {
        let [old, new] = rows.map(|row| {
            let mut side = Measurement::default();
            let list = match row.kind {
                Kind::Kernel => &mut side.kernels,
                Kind::DeviceFunction => &mut side.functions,
            };
            list.push(Function {
                name: measured.name.clone(),
                unit: measured.unit.clone(),
                defined_in: measured.defined_in.clone(),
                parameters: None,
                ..row.clone()
            });
            side
        });
        let mut findings = judge_figures(Some(&old), &new, self.policy, self.scope).findings;
        findings.retain(Finding::is_loss);
        findings
    }
}
