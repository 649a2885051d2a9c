//! The blocks at which a kernel is judged: one case for each launch, and one for any that may be unknown.
//!
//! The old figures are evaluated at the new block size, so changing only the block size is no regression.
//! A launch that the policy overrides is judged only for whether it starts.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::launch::is_refused;
use super::{Change, Paired};
use crate::config::policy::Settings;
use crate::gpu::{self, Load, Target};
use crate::model::{
    AnySize, Asker, BlockOrigin, Extent, Figures, Launch, Launches, Split, Standing,
};

/// What the two sides of a comparison know of a kernel's launches.
#[derive(Clone, Debug, Default)]
pub struct Launched {
    pub stored: Option<Arc<Launches>>,
    pub seen: Option<Arc<Launches>>,
    /// Files that the run did not cover may launch it too.
    pub is_part: bool,
    /// What the run's machine code shows.
    pub split: Option<Arc<Split>>,
}

impl Launched {
    pub fn of(paired: &Paired) -> Self {
        let (before, after) = (paired.pair.before, paired.pair.after);
        Self {
            stored: before.and_then(|row| row.launches.clone()),
            seen: after.and_then(|row| row.launches.clone()),
            is_part: paired.run.units.is_part(),
            split: after.and_then(|row| row.split.clone()),
        }
    }

    /// For comparing the run with another compile of the same host code.
    pub fn unchanged(&self) -> Self {
        let launches = Arc::new(self.in_force());
        Self {
            stored: Some(launches.clone()),
            seen: Some(launches),
            is_part: false,
            split: self.split.clone(),
        }
    }

    /// The side whose opt-in holds. A stored one may be in a file that the run did not cover.
    pub fn asking(&self) -> Option<&Launches> {
        let seen = self.seen.as_deref()?;
        let is_unseen = |stored: &&Launches| {
            seen.opt_in.is_none()
                && match stored.asker {
                    Asker::Own => false,
                    Asker::Elsewhere => (self.is_part || seen.is_of_part) && !stored.is_of_part,
                    Asker::Linked => seen.asker != Asker::Linked,
                }
        };
        self.stored.as_deref().filter(is_unseen).or(Some(seen))
    }

    fn stored(&self) -> &[Launch] {
        self.stored.as_deref().map_or(&[], Launches::known)
    }

    /// The launches to judge. The baseline's are kept where this run could not have seen their removal, but
    /// then the list counts as incomplete, so the kernel is also judged at an unknown block size.
    fn in_force(&self) -> Launches {
        let Some(seen) = self.seen.as_deref() else {
            let stored = self
                .stored
                .as_deref()
                .map(|stored| stored.with(stored.known().to_vec(), Extent::Some));
            return stored.unwrap_or_else(|| Launches::new(Vec::new(), Extent::Some));
        };
        if !self.is_part && seen.extent != Extent::Part {
            return seen.clone();
        }
        // The opt-in to more shared memory may be in a file that this run did not cover.
        let mut known = Vec::from_iter(seen.known().iter().map(|launch| Launch {
            lacks_opt_in: false,
            ..launch.clone()
        }));
        let unseen = Vec::from_iter(self.stored().iter().filter(|launch| !seen.has(launch)));
        let were_all = self.stored.as_deref().is_some_and(Launches::is_complete);
        let are_all = seen.is_complete() && were_all && unseen.is_empty();
        // With as many launches as before, the old ones were edited.
        if known.len() < self.stored().len() {
            known.extend(unseen.into_iter().cloned());
        }
        let mut launches = seen.with(known, if are_all { Extent::All } else { Extent::Some });
        launches
            .any_size
            .iter_mut()
            .for_each(|one| one.lacks_opt_in = false);
        launches.needs_link |= self.stored.as_ref().is_some_and(|stored| stored.needs_link);
        launches
    }

    /// The stored launch that this one is, or was most likely edited from. `None` for an added one.
    fn forerunner(&self, launch: &Launch, in_force: &Launches) -> Option<&Launch> {
        let bytes = |launch: &Launch| launch.dynamic_shared.unwrap_or(0);
        let candidates = self
            .stored()
            .iter()
            .filter(|old| old.threads == launch.threads || !in_force.has(old));
        candidates.min_by_key(|old| {
            (
                old.shape() != launch.shape(),
                old.threads.abs_diff(launch.threads),
                in_force.has(old),
                bytes(old).abs_diff(bytes(launch)),
            )
        })
    }
}

/// The launch with its forerunner's dynamic shared bytes, unless they only follow a new block size.
fn with_old_bytes(launch: &Launch, old: Option<&Launch>) -> Launch {
    let old_bytes = || {
        let (old, bytes) = old.zip(launch.dynamic_shared)?;
        let old_bytes = old.dynamic_shared?;
        let in_proportion = u64::from(old_bytes) * u64::from(launch.threads.max(old.threads))
            / u64::from(old.threads.max(1));
        (old.threads == launch.threads || u64::from(bytes) > in_proportion).then_some(old_bytes)
    };
    Launch {
        dynamic_shared: old_bytes().or(launch.dynamic_shared),
        ..launch.clone()
    }
}

/// Whether the new figures would cost occupancy in the old block, and the new block does not make up for that.
fn loses_by_old_block(
    target: &dyn Target,
    in_old_block: Standing,
    before: Standing,
    after: Standing,
) -> bool {
    let occupancy = |standing| target.occupancy(&Load::from(&standing));
    let had = occupancy(in_old_block);
    occupancy(Standing {
        figures: after.figures,
        ..in_old_block
    }) < had
        && (occupancy(before).max(1)..had).contains(&occupancy(after))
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
        let target = arch.and_then(gpu::find);
        let in_force = launched.in_force();
        let old_any_size = launched
            .stored
            .as_deref()
            .and_then(|stored| stored.any_size);
        let case = |launch: Option<&Launch>, stated: &Settings| {
            let old = |launch: Option<&Launch>| Some(stated.standing(before?, launch, target));
            let forerunner = launch.and_then(|launch| launched.forerunner(launch, &in_force));
            let mut after = stated.standing(after, launch, target);
            let mut before = old(launch
                .map(|launch| with_old_bytes(launch, forerunner))
                .as_ref());
            let is_added = launch.is_some() && launched.stored.is_some() && forerunner.is_none();
            let mut precedent = match forerunner {
                Some(_) => old(forerunner),
                None if is_added => stated.block_size.and_then(|_| old(None)),
                None => before,
            };
            if let Some(now) = in_force
                .any_size
                .filter(|_| launch.is_none() && stated.dynamic_shared == 0)
            {
                let with = |side: Standing, one: AnySize| Standing {
                    dynamic_shared: one.dynamic_shared,
                    lacks_opt_in: one.lacks_opt_in,
                    ..side
                };
                after = with(after, now);
                before = before.map(|side| with(side, old_any_size.unwrap_or(now)));
                precedent = precedent.map(|side| with(side, old_any_size.unwrap_or_default()));
            }
            let old_block =
                precedent.filter(|old| forerunner.is_some() && old.block_size != after.block_size);
            let loses = |&old: &Standing| {
                target
                    .zip(before)
                    .is_some_and(|(target, before)| loses_by_old_block(target, old, before, after))
            };
            Self {
                before: old_block.filter(loses).or(before),
                old_block,
                is_cooperative: in_force.is_cooperative,
                split: launched.split.clone(),
                after,
                launch: launch.cloned(),
                precedent,
                is_idle: false,
                target,
                settings,
                new_notes: Vec::new(),
                knows_old_bound: true,
                is_library_churn: false,
                shares_count: false,
                is_of_new_vendor: false,
                has_busy_stack: false,
            }
        };
        let mut cases = Vec::from_iter(
            in_force
                .known()
                .iter()
                .map(|launch| case(Some(launch), settings)),
        );
        cases.extend((!in_force.is_complete()).then(|| case(None, settings)));
        if cases.iter().any(|case| !is_refused(case, &case.after)) {
            for case in &mut cases {
                case.is_idle = is_refused(case, &case.after)
                    && (case.before.is_some_and(|before| is_refused(case, &before))
                        || case
                            .launch
                            .as_ref()
                            .is_some_and(|launch| launch.for_other_arch));
            }
        }
        let bare = settings.without_block();
        // A size from the source may be of code that is not compiled.
        let seen = in_force
            .known()
            .iter()
            .filter(|launch| launch.origin != BlockOrigin::Source)
            .map(Some)
            .chain(in_force.any_size.map(|_| None))
            .filter(|_| bare != *settings);
        cases.extend(seen.map(|launch| Self {
            is_idle: true,
            ..case(launch, &bare)
        }));
        if cases.len() == 1 {
            return cases;
        }
        cases.sort_by_cached_key(|case| {
            let kept = case
                .occupancy()
                .map(|change| 1000 * change.after / change.before.max(1));
            (case.is_idle, kept, std::cmp::Reverse(case.after.block_size))
        });
        cases
    }
}
