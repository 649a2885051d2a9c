//! A measurement to be listed, with what its figures mean on their GPUs.

use std::str::FromStr;

use anyhow::{Error, anyhow};

use crate::config::policy::Policy;
use crate::gpu::{self, Load};
use crate::model::{Function, Launch, Measurement, Metric, Outlook, Scope, Standing};
use crate::util::words::suggestion;

pub struct Listing<'a> {
    pub measurement: &'a Measurement,
    pub scope: &'a Scope,
    pub policy: &'a Policy,
}

#[derive(Clone, Copy, Debug)]
pub enum SortKey {
    Metric(Metric),
    Occupancy,
    Headroom,
}

impl FromStr for SortKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let metrics = Metric::ALL
            .iter()
            .map(|&metric| (metric.key(), Self::Metric(metric)));
        let all = Vec::from_iter(
            [("occupancy", Self::Occupancy), ("headroom", Self::Headroom)]
                .into_iter()
                .chain(metrics),
        );
        let found = all.iter().find(|(key, _)| *key == text.replace('-', "_"));
        let keys = Vec::from_iter(all.iter().map(|(key, _)| *key));
        found
            .map(|(_, key)| *key)
            .ok_or_else(|| anyhow!(suggestion(text, &keys)))
    }
}

impl Listing<'_> {
    /// The row's standing, at its largest launch if all its launches are known, and its outlook: the least occupancy
    /// and headroom over them. There is no outlook for a device function, nor on an unknown GPU.
    pub(super) fn assess(&self, row: &Function) -> (Standing, Option<Outlook>) {
        let (arch, settings) = (
            row.arch.as_deref().and_then(gpu::find),
            self.policy.settings([row], &self.scope.variant),
        );
        let standing = |launch: Option<&Launch>| settings.standing(row.figures, launch, arch);
        let known = row
            .launches
            .as_deref()
            .map_or(&[][..], |launches| launches.known());
        let are_all = row
            .launches
            .as_deref()
            .is_some_and(|launches| launches.is_complete());
        let largest = standing(known.last().filter(|_| are_all));
        let outlook = arch
            .filter(|_| row.figures.registers.is_some())
            .and_then(|arch| {
                let standings = known.iter().map(Some).map(standing).chain([largest]);
                let each = standings.map(|standing| Load::from(&standing)).map(|load| {
                    match arch.occupancy(&load) {
                        0 => (0, 0),
                        occupancy => (occupancy, arch.headroom(&load)),
                    }
                });
                let (occupancy, headroom) = each.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)))?;
                Some(Outlook {
                    occupancy,
                    max_occupancy: arch.max_occupancy(),
                    headroom,
                })
            });
        (largest, outlook)
    }

    /// Orders rows worst first, and those with no such figure last.
    pub fn rank(&self, row: &Function, key: SortKey) -> impl Ord + use<> {
        let value = match key {
            SortKey::Metric(metric) if metric.is_limit() => row.figures[metric],
            SortKey::Metric(metric) => metric.of(&row.figures).map(|value| u32::MAX - value),
            SortKey::Occupancy => self
                .assess(row)
                .1
                .map(|own| 10_000 * own.occupancy / own.max_occupancy),
            SortKey::Headroom => self.assess(row).1.map(|own| own.headroom),
        };
        (value.is_none(), value)
    }
}
