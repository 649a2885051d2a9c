//! `missing-kernel`: a kernel of the baseline was not measured.

use super::{Check, Hit, Paired};
use crate::model::{Effect, Kind};

pub(super) const CHECK: Check = Check {
    pairing,
    ..Check::NONE
};

fn pairing(paired: &Paired) -> Option<Hit> {
    paired.gone(Kind::Kernel)?;
    let is_expected = paired.run.scope.is_part() || paired.group.is_recount(&paired.pair);
    (!is_expected).then(|| Hit::of(Effect::Missing))
}
