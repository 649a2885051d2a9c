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
        let mut all = vec![("occupancy", Self::Occupancy), ("headroom", Self::Headroom)];
        all.extend(
            Metric::ALL
                .iter()
                .map(|&one| (one.key(), Self::Metric(one))),
        );
        let (names, keys): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        let found = names
            .iter()
            .position(|name| *name == text.replace('-', "_"));
        Ok(keys[found.ok_or_else(|| anyhow!(suggestion(text, &names)))?])
    }
}

impl Listing<'_> {
    /// The row's standing, at its largest launch if all its launches are known, and its outlook: the least occupancy
    /// and headroom over them. There is no outlook for a device function, nor on an unknown GPU.
    pub(super) fn assess(&self, row: &Function) -> (Standing, Option<Outlook>) {
        let arch = row.arch.as_deref().and_then(gpu::find);
        let settings = self.policy.settings([row], &self.scope.variant);
        let standing = |launch: Option<&Launch>| settings.standing(row.figures, launch, arch);
        let (known, are_all) = match &row.launches {
            Some(launches) => (launches.known(), launches.is_complete()),
            None => (&[][..], false),
        };
        let largest = standing(known.last().filter(|_| are_all));
        let Some(arch) = arch.filter(|_| row.figures.registers.is_some()) else {
            return (largest, None);
        };
        let mut least = Outlook {
            occupancy: u32::MAX,
            max_occupancy: arch.max_occupancy(),
            headroom: u32::MAX,
        };
        for standing in known.iter().map(Some).map(standing).chain([largest]) {
            let load = Load::from(&standing);
            least.occupancy = least.occupancy.min(arch.occupancy(&load));
            least.headroom = match least.occupancy {
                0 => 0,
                _ => least.headroom.min(arch.headroom(&load)),
            };
        }
        (largest, Some(least))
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
