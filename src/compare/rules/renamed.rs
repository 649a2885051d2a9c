//! `renamed`: a kernel was paired with a row of another name.

use super::{Check, Hit, Paired};
use crate::model::Effect;

pub(super) const CHECK: Check = Check {
    pairing,
    ..Check::NONE
};

fn pairing(Paired { group, pair, .. }: &Paired) -> Option<Hit> {
    let (before, after) = pair.before.zip(pair.after)?;
    (before.name != after.name && !group.keeps_old_name()).then(|| {
        Hit::of(Effect::Renamed {
            was: before.name.clone(),
            guess: group.match_kind.guess(),
        })
    })
}
