//! `opt-in`: the request for more shared memory is no longer seen to be enough.
//!
//! Host code that is not followed may still make it. That cannot be known, so it fails until somebody accepts it.

use super::{Check, Hit, Launched, Paired};
use crate::gpu;
use crate::model::{BlockOrigin, Effect, Function, Launches, OptIn, Rule};

pub(super) const CHECK: Check = Check {
    pairing,
    covered_by: &[Rule::Launch],
    ..Check::NONE
};

fn pairing(paired: &Paired) -> Option<Hit> {
    let (before, after) = (paired.pair.before, paired.pair.after?);
    // A further file's copy is paired with one that is still there.
    let copies = paired.run.after.kernels_named(&after.name);
    let before = before.filter(|old| {
        old.file() == after.file() || copies.iter().all(|row| row.file() != old.file())
    });
    let seen = after.launches.as_deref()?;
    let target = gpu::find(after.arch.as_deref()?)?;
    let free = target.max_shared_without_opt_in();
    let is_large =
        |row: &Function, bytes: u32| bytes.saturating_add(row.figures.shared.unwrap_or(0)) > free;
    let old = match before {
        Some(row) => Some((row, row.launches.as_deref()?)),
        None => None,
    };
    let had = old.map_or(OptIn::None, |(_, old)| old.opt_in);
    let has = Launched::of(paired).asking()?.opt_in;
    (free < target.max_shared_per_block()).then_some(())?;

    // Triton and the like ask for their kernels by themselves.
    let needed =
        (seen.own_bytes).or(seen.most_bytes(|launch| launch.origin == BlockOrigin::HostCode));
    if let Some(bytes) = needed.filter(|&bytes| is_large(after, bytes) && has < OptIn::Bytes(bytes))
    {
        let needed_less =
            |(row, old)| most_of(old).is_some_and(|old| old < bytes || !is_large(row, old));
        if has < had || old.is_none_or(needed_less) {
            return Some(Hit::of(Effect::UnseenOptIn { bytes }));
        }
    }
    // A request for what every kernel gets proves nothing.
    let [had, has] = [had, has].map(|side| match side {
        OptIn::Bytes(bytes) if !is_large(after, bytes) => OptIn::None,
        side => side,
    });
    // One that is now chosen at run time, like the launch's bytes, is as well known as they are.
    (has < had && !seen.has_all_bytes && has != OptIn::Unknown)
        .then(|| Hit::of(Effect::LowerOptIn(had, has)))
}

/// `None` where any bytes may have been among those that were not known. A baseline with no opt-in may be from a release that stored fewer.
fn most_of(old: &Launches) -> Option<u32> {
    let has_bytes = old
        .known()
        .iter()
        .all(|launch| launch.dynamic_shared.is_some());
    let has_all = has_bytes && (old.is_complete() || old.any_size.is_some());
    old.most_bytes(|_| true)
        .filter(|_| has_all || !old.opt_in.is_none())
}
