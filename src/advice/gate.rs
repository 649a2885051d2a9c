//! The policy, as it applies to this run.

use crate::model::{Figures, Finding, Kernel};
use crate::policy::{Policy, Settings};

#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub policy: &'a Policy,
    pub variant: &'a str,
}

impl Gate<'_> {
    pub fn settings(&self, kernel: &Kernel) -> Settings {
        self.policy.settings(kernel, self.variant)
    }

    pub fn settings_for(&self, finding: &Finding) -> Settings {
        let figures = finding
            .after
            .map_or_else(Figures::default, |after| after.figures);
        self.settings(&Kernel {
            name: finding.name.clone(),
            ..Kernel::new(finding.symbol.clone(), finding.arch.clone(), figures)
        })
    }
}
