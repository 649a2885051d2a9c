//! `missing-kernel`: a kernel of the baseline was not measured.

use super::{Check, Hit, Paired};
use crate::model::Effect;
use crate::util::words::some_of;

pub(super) const CHECK: Check = Check {
    pairing,
    ..Check::NONE
};

fn pairing(paired: &Paired) -> Option<Hit> {
    let gone = paired.missing_kernel()?;
    let left_out = Some(&paired.run.units.left_out);
    let left_out = left_out.filter(|files| gone.source_listed && !files.is_empty());
    Some(Hit::of(left_out.map_or(Effect::Missing, |files| {
        Effect::LeftOut(some_of(files.iter(), 3))
    })))
}
