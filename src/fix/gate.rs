//! The policy, as it applies to this run.

use crate::config::policy::{Policy, Settings};
use crate::model::{Figures, Finding, Function, Text};

#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub policy: &'a Policy,
    pub variant: &'a str,
}

impl Gate<'_> {
    pub fn settings(&self, kernel: &Function) -> Settings {
        self.policy.settings([kernel], self.variant)
    }

    pub fn settings_for(&self, finding: &Finding) -> Settings {
        let figures = finding
            .after
            .map_or_else(Figures::default, |after| after.figures);
        let row = |name: &Text, symbol| Function {
            name: name.clone(),
            unit: finding.unit.clone(),
            defined_in: finding.defined_in.clone(),
            ..Function::kernel(symbol, finding.arch.clone(), figures)
        };
        let current = row(&finding.name, finding.symbol.clone());
        let previous = finding.previous_name.as_ref().map(|name| row(name, None));
        self.policy
            .settings([&current].into_iter().chain(&previous), self.variant)
    }
}
