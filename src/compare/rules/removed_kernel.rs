//! `removed-kernel`: a kernel is gone from a build that is known to be whole.

use super::{Check, Hit, Paired, Weight};
use crate::model::Effect;

pub(super) const CHECK: Check = Check {
    pairing,
    ..Check::NONE
};

fn pairing(paired: &Paired) -> Option<Hit> {
    paired.absent_kernel()?;
    (paired.shows_removal()).then(|| Hit::of(Effect::Removed).weighing(Weight::Ungated))
}
