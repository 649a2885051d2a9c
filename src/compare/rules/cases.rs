//! The blocks at which a kernel is judged: one case for each launch, and one for any that may be unknown.
//!
//! The old figures are put in the new block, so that a new block size costs nothing by itself.

use std::sync::Arc;

use super::Change;
use crate::config::policy::Settings;
use crate::model::{Extent, Figures, Launch, Launches, Standing};
use crate::target::{self, Load, Target};

/// What the two sides of a comparison know of a kernel's launches.
#[derive(Clone, Debug, Default)]
pub struct Launched {
    pub stored: Option<Arc<Launches>>,
    pub seen: Option<Arc<Launches>>,
    /// Files that the run did not cover may launch it too.
    pub is_part: bool,
}

impl Launched {
    /// For comparing the run with another compile of the same host code.
    pub fn unchanged(&self) -> Self {
        let (known, are_all) = self.in_force();
        let extent = if are_all { Extent::All } else { Extent::Some };
        let launches = Arc::new(Launches::new(known.into_iter().cloned().collect(), extent));
        Self {
            stored: Some(launches.clone()),
            seen: Some(launches),
            is_part: false,
        }
    }

    fn stored(&self) -> &[Launch] {
        self.stored.as_deref().map_or(&[], Launches::known)
    }

    /// The launches to judge, and whether there are no others. A stored one holds for as long as no
    /// run could have seen it go, and excuses nothing.
    fn in_force(&self) -> (Vec<&Launch>, bool) {
        let Some(seen) = self.seen.as_deref() else {
            return (self.stored().iter().collect(), false);
        };
        let mut known = Vec::from_iter(seen.known());
        if !self.is_part && seen.extent != Extent::Part {
            return (known, seen.is_complete());
        }
        let unseen = Vec::from_iter(self.stored().iter().filter(|launch| !seen.has(launch)));
        let were_all = self.stored.as_deref().is_some_and(Launches::is_complete);
        let are_all = seen.is_complete() && were_all && unseen.is_empty();
        // With as many launches as before, the old ones were edited.
        if known.len() < self.stored().len() {
            known.extend(unseen);
        }
        (known, are_all)
    }

    /// The launch as the baseline had it, but for its threads.
    fn earlier(&self, launch: &Launch) -> Launch {
        let same_threads = self
            .stored()
            .iter()
            .filter(|old| old.threads == launch.threads);
        let was_stored = self
            .stored
            .as_ref()
            .is_some_and(|stored| stored.has(launch));
        let old_bytes = same_threads
            .map(|old| old.dynamic_shared.unwrap_or(u32::MAX))
            .max();
        let old_bytes = old_bytes.filter(|bytes| *bytes < u32::MAX && !was_stored);
        Launch {
            dynamic_shared: launch
                .dynamic_shared
                .map(|bytes| old_bytes.unwrap_or(bytes)),
            ..launch.clone()
        }
    }
}

impl<'a> Change<'a> {
    /// Never empty, and the case that loses most comes first.
    pub fn cases(
        before: Option<Figures>,
        after: Figures,
        arch: Option<&str>,
        settings: &'a Settings,
        launched: &Launched,
    ) -> Vec<Self> {
        let target = arch.and_then(target::find);
        let (known, are_all) = launched.in_force();
        let launches = known
            .into_iter()
            .map(Some)
            .chain((!are_all).then_some(None));
        let mut cases: Vec<Self> = Vec::new();
        for launch in launches {
            let case = Self::case(before, after, target, settings, launched, launch);
            let block = |case: &Self| {
                (
                    case.after.block_size,
                    case.after.block_origin,
                    case.after.dynamic_shared,
                )
            };
            if cases.iter().all(|other| block(other) != block(&case)) {
                cases.push(case);
            }
        }
        if cases.len() > 1 {
            cases.sort_by_cached_key(|case| {
                let kept = case
                    .occupancy()
                    .map(|change| 1000 * change.after / change.before.max(1));
                (kept, std::cmp::Reverse(case.after.block_size))
            });
        }
        cases
    }

    fn case(
        before: Option<Figures>,
        after: Figures,
        target: Option<&'static dyn Target>,
        settings: &'a Settings,
        launched: &Launched,
        launch: Option<&Launch>,
    ) -> Self {
        let after = settings.standing(after, launch, target);
        let old = |launch: Option<&Launch>| Some(settings.standing(before?, launch, target));
        let mut before = old(launch.map(|launch| launched.earlier(launch)).as_ref());
        let mut precedents = Vec::from_iter(before);
        if let Some((launch, stored)) = launch.zip(launched.stored.as_deref()) {
            let stored_cases = || stored.known().iter().filter_map(|launch| old(Some(launch)));
            let is_as_large = |old: &Standing| {
                old.block_size >= after.block_size && old.dynamic_shared >= after.dynamic_shared
            };
            precedents = stored_cases().filter(is_as_large).collect();
            // A kernel that was tuned anew for another block loses nothing if it does as well as in its old one.
            let occupancy =
                |standing: &Standing| target.map(|target| target.occupancy(&Load::from(standing)));
            let is_resized = stored.is_complete()
                && stored
                    .known()
                    .iter()
                    .all(|old| old.threads != launch.threads);
            if is_resized && before.as_ref().and_then(occupancy) > occupancy(&after) {
                let best = stored_cases().max_by_key(occupancy);
                before = best
                    .filter(|best| occupancy(best) <= occupancy(&after))
                    .or(before);
            }
        }
        Self {
            before,
            after,
            launch: launch.cloned(),
            precedents,
            target,
            settings,
            new_notes: Vec::new(),
            knows_old_bound: true,
            is_library_churn: false,
            shares_count: false,
        }
    }
}
