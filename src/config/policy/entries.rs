//! A policy's entries, and which of them hold for a row.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;

use super::index::Index;
use super::{Budgets, Pattern, Setting, Settings};
use crate::model::{Function, Metric, Rule, Text};

#[derive(Clone, Debug)]
pub struct Entry {
    pub line: u32,
    pub name: Arc<Pattern>,
    pub file: Option<Arc<Pattern>>,
    pub arch: Option<Arc<Pattern>>,
    pub variant: Option<Arc<Pattern>>,
    pub block_size: Option<u32>,
    pub dynamic_shared: Option<u32>,
    pub budgets: Budgets,
    pub rules: Vec<(Rule, Setting)>,
}

impl Entry {
    pub fn covers_variant(&self, variant: &str) -> bool {
        (self.variant.as_ref()).is_none_or(|pattern| pattern.matches(variant))
    }

    pub fn covers_arch(&self, arch: Option<&str>) -> bool {
        (self.arch.as_ref()).is_none_or(|pattern| pattern.matches(arch.unwrap_or("unknown")))
    }

    fn covers_file(&self, file: &str) -> bool {
        let mut paths = std::iter::successors(Some(file), |path| Some(path.rsplit_once('/')?.0));
        (self.file.as_ref()).is_none_or(|pattern| paths.any(|path| pattern.matches(path)))
    }

    pub fn apply(&self, settings: &mut Settings) {
        settings.budgets = self.budgets.or(settings.budgets);
        settings.block_size = self.block_size.or(settings.block_size);
        settings.dynamic_shared = self.dynamic_shared.unwrap_or(settings.dynamic_shared);
        for &(rule, setting) in &self.rules {
            settings.set(rule, setting);
        }
    }

    /// Whether it says the same, on whatever line.
    pub fn is_like(&self, other: &Self) -> bool {
        let said = |entry: &Self| {
            let levels = Vec::from_iter(
                entry
                    .rules
                    .iter()
                    .map(|(rule, setting)| (*rule, setting.level)),
            );
            (
                entry.block_size,
                entry.dynamic_shared,
                entry.budgets,
                levels,
            )
        };
        self.selector() == other.selector() && said(self) == said(other)
    }

    /// Entries that are equal in this hold for the same rows.
    fn selector(&self) -> [Option<&str>; 4] {
        [
            Some(&self.name),
            self.file.as_ref(),
            self.arch.as_ref(),
            self.variant.as_ref(),
        ]
        .map(|pattern| pattern.map(|pattern| pattern.text()))
    }

    /// The keys that it gives a value.
    fn keys(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let launch = [
            ("block_size", self.block_size),
            ("dynamic_shared", self.dynamic_shared),
        ];
        let budgets = Metric::ALL
            .iter()
            .map(|&metric| (metric.key(), self.budgets.0[metric]));
        let given = launch
            .into_iter()
            .chain(budgets)
            .filter_map(|(key, value)| value.and(Some(("", key))));
        given.chain(self.rules.iter().map(|(rule, _)| ("rules", rule.id())))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Entries {
    pub all: Vec<Entry>,
    /// The places in `all` of the entries that are indexed. The rest are overridden in every key
    /// by later ones for the same rows.
    live: Vec<usize>,
    index: Index,
}

impl Entries {
    pub fn new(all: Vec<Entry>) -> Result<Self> {
        let mut given = HashSet::new();
        let mut live = Vec::from_iter((0..all.len()).rev().filter(|&place| {
            let known = given.len();
            let keys = all[place].keys().map(Some).chain([None]);
            given.extend(keys.map(|key| (all[place].selector(), key)));
            given.len() > known
        }));
        live.reverse();
        let index = Index::new(live.iter().map(|&place| all[place].name.clone()).collect())?;
        Ok(Self { all, live, index })
    }

    /// The places in `all` of the entries that decide this row's settings, if it is from these files.
    pub fn of(
        &self,
        row: &Function,
        files: &[&Text],
        variant: &str,
    ) -> impl Iterator<Item = usize> {
        let named = self.index.matching(row).into_iter().map(|at| self.live[at]);
        named.filter(move |&place| {
            let entry = &self.all[place];
            entry.covers_arch(row.arch.as_deref())
                && entry.covers_variant(variant)
                && (entry.file.is_none() || files.iter().any(|file| entry.covers_file(file)))
        })
    }

    /// The entries that hold for none of these rows.
    pub fn unused<'a>(
        &self,
        rows: impl Iterator<Item = &'a Function>,
        variant: &str,
    ) -> impl Iterator<Item = &Entry> {
        let places: HashSet<_> = rows
            .flat_map(|row| {
                let files = Vec::from_iter(row.file().into_iter().chain(&row.defined_in));
                Vec::from_iter(self.of(row, &files, variant))
            })
            .collect();
        let used: HashSet<_> = places.iter().map(|&at| self.all[at].selector()).collect();
        (self.all.iter()).filter(move |entry| !used.contains(&entry.selector()))
    }
}
