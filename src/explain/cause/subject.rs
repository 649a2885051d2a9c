//! A finding whose cause is sought, and whether a compile mends it.

use std::num::NonZeroU32;

use itertools::Itertools;

use crate::compare::rules::{self, Change, Launched};
use crate::config::policy::{Policy, Settings};
use crate::gpu::{self, names};
use crate::model::{Figures, Finding, Function, Kind, Level, Measurement, Metric, Rule};
use crate::replay::{self, Compiled};

pub struct Subject<'a> {
    /// Its place in the report.
    pub at: usize,
    pub finding: &'a Finding,
    pub row: &'a Function,
    pub old_code: Option<NonZeroU32>,
    pub settings: Settings,
}

/// The figures of a compile that mends a finding. A device function that does not spill has none.
pub type Mended = Option<Figures>;

/// Whether it is an error of the change, about figures that moved.
pub fn is_wanted(finding: &Finding) -> bool {
    let has_moved = match finding.before.zip(finding.after) {
        Some((before, after)) => !before.figures.agrees_with(&after.figures),
        None => finding.kind == Kind::DeviceFunction && finding.after.is_some(),
    };
    finding.level == Level::Error
        && has_moved
        && !finding.evidence.is_unfounded
        && !matches!(finding.rule, Rule::Slower | Rule::UnmeasuredSpills)
}

impl<'a> Subject<'a> {
    pub fn of(
        at: usize,
        finding: &'a Finding,
        run: &'a Measurement,
        before: &Measurement,
        policy: &Policy,
        variant: &str,
    ) -> Option<Self> {
        let after = finding.after?.figures;
        // Of namesakes with these figures, one that did not have them before.
        let is_old = |row: &&Function| {
            before
                .rows_named(&row.name, &row.arch)
                .any(|old| old.file() == row.file() && old.figures.agrees_with(&after))
        };
        let row = run
            .rows_named(&finding.name, &finding.arch)
            .filter(|row| row.figures.agrees_with(&after))
            .min_by_key(is_old)?;
        let olds = before.rows_named(
            finding.previous_name.as_ref().unwrap_or(&finding.name),
            &finding.arch,
        );
        let old = olds
            .filter(|old| {
                finding
                    .before
                    .is_some_and(|before| before.figures == old.figures)
            })
            .exactly_one()
            .ok();
        Some(Self {
            at,
            finding,
            row,
            old_code: old.and_then(|old| old.code),
            settings: policy.settings([row].into_iter().chain(old), variant),
        })
    }

    /// Its name, then the one that it had.
    pub fn spellings(&self) -> Vec<&'a str> {
        Vec::from_iter(
            [&self.finding.name]
                .into_iter()
                .chain(&self.finding.previous_name)
                .map(|name| &**name),
        )
    }

    /// Whether a line of C++ can name it.
    pub fn can_stand_alone(&self) -> bool {
        self.row.kind == Kind::Kernel
            && !self.row.name.contains('#')
            && !names::is_library(&self.row.name, self.row.symbol.as_deref())
    }

    fn on_arch<'c>(&self, compiled: &'c Compiled) -> impl Iterator<Item = &'c Function> {
        let rows = compiled.rows.kernels.iter().chain(&compiled.rows.functions);
        rows.filter(|row| (row.kind, &row.arch) == (self.row.kind, &self.row.arch))
    }

    /// Its row in a compile of the sources as they are, if that gave the same machine code as the build.
    pub fn in_control<'c>(&self, control: &'c Compiled) -> Option<&'c Function> {
        let row = control.find(
            &replay::key(&self.row.name, self.row.symbol.as_deref(), &self.row.arch),
            &self.row.figures,
        )?;
        Some(row).filter(|row| {
            row.code
                .zip(self.row.code)
                .is_none_or(|(own, built)| own == built)
        })
    }

    /// The rows that it may be, in a compile that took some edits back.
    pub fn in_trial<'c>(&self, trial: &'c Compiled, control: &Compiled) -> Vec<&'c Function> {
        let own = names::signature(&self.row.name, self.row.symbol.as_deref());
        let family = |row: &&Function| {
            names::unnumbered(names::without_parameters(&row.name)).0
                == names::unnumbered(names::without_parameters(&own)).0
        };
        // Where a lambda came or went, its number may be another's.
        let has_shifted = own.contains('#')
            && self.on_arch(trial).filter(family).count()
                != self.on_arch(control).filter(family).count();
        let mut spellings = self.spellings();
        if has_shifted {
            spellings.reverse();
        } else if let exact @ [_, ..] =
            &Vec::from_iter(self.on_arch(trial).filter(|row| *row.name == own))[..]
        {
            return exact.to_vec();
        }
        // An overload that the control has too is another kernel.
        let is_free = |row: &&Function| {
            has_shifted || self.on_arch(control).all(|other| other.name != row.name)
        };
        let named = |name: &str| {
            Vec::from_iter(
                self.on_arch(trial)
                    .filter(|row| {
                        names::without_parameters(&row.name) == names::without_parameters(name)
                    })
                    .filter(is_free),
            )
        };
        spellings
            .into_iter()
            .map(named)
            .find(|rows| !rows.is_empty())
            .unwrap_or_default()
    }

    pub fn mended_in(&self, trial: &Compiled, control: &Compiled) -> Option<Mended> {
        let rows = self.in_trial(trial, control);
        let copies = |side: &Compiled| {
            self.on_arch(side)
                .filter(|row| {
                    row.code.is_some()
                        && row.code == self.row.code
                        && row.figures.agrees_with(&self.row.figures)
                })
                .count()
        };
        // Under whichever name, it is still there as it was.
        let is_unchanged = (1..=copies(trial)).contains(&copies(control));
        let is_mended = !is_unchanged && rows.iter().all(|row| self.is_mended_by(row));
        let worst = rows.iter().map(|row| row.figures).max();
        (is_mended && (worst.is_some() || self.row.kind == Kind::DeviceFunction)).then_some(worst)
    }

    /// Whether it has about its old registers, or those of `old`. With far fewer, the revert has taken some of its work away.
    pub fn is_restored(&self, mended: Mended, old: Mended) -> bool {
        let before = self.finding.before.map(|before| before.figures);
        let least = [before, old]
            .into_iter()
            .filter_map(|side| side?.registers)
            .min();
        mended
            .and_then(|figures| figures.registers)
            .zip(least)
            .is_none_or(|(own, least)| own + (least / 8).max(2) >= least)
    }

    /// Whether this row's figures end the finding, and bring no other loss.
    pub fn is_mended_by(&self, row: &Function) -> bool {
        let launched = Launched {
            seen: self.row.launches.clone(),
            split: row.split.clone(),
            ..Launched::default()
        }
        .unchanged();
        let before = self.finding.before.map(|before| before.figures);
        let cases = Change::cases(
            before,
            row.figures,
            self.row.arch.as_deref(),
            &self.settings,
            &launched,
        );
        let losses = [
            self.finding.rule,
            Rule::Spills,
            Rule::Occupancy,
            Rule::LocalArray,
        ];
        rules::on_figures(&cases)
            .iter()
            .all(|fired| !losses.contains(&fired.rule))
    }

    /// Such as `it has 64 registers`: the figures that the finding is about.
    pub fn describe(&self, mended: Mended) -> String {
        let Some(figures) = mended else {
            return "it does not spill".to_owned();
        };
        let vendor = gpu::vendor(self.row.arch.as_deref());
        let metrics = self.finding.evidence.moved.iter().map(|moved| moved.metric);
        let metrics = metrics.chain(
            self.finding
                .evidence
                .moved
                .is_empty()
                .then_some(Metric::Registers),
        );
        let amount = |metric: Metric| {
            let of = if metric.unit().is_empty() { "" } else { " of" };
            Some(format!(
                "{}{}{of} {}",
                metric.of(&figures)?,
                metric.unit(),
                vendor.label(metric)
            ))
        };
        format!(
            "it has {}",
            Vec::from_iter(metrics.filter_map(amount)).join(", ")
        )
    }
}
