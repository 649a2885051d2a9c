//! `renamed`: a kernel was paired with a row of another name.

use super::{Check, Hit, Paired, Weight};
use crate::compare::pairing::MatchKind;
use crate::model::Effect;

pub(super) const CHECK: Check = Check {
    pairing,
    ..Check::NONE
};

fn pairing(paired: &Paired) -> Option<Hit> {
    let Paired { run, pair } = paired;
    let (before, after) = pair.before.zip(pair.after)?;
    // A partial run goes by the stored file, so a move must reach the baseline.
    if let Some((old, new)) = before.file().zip(after.file())
        && run.scope.partial
        && before.name == after.name
        && old != new
        && before.unit.as_ref().is_some_and(|unit| !unit.is_generated)
        && paired.shows_removal()
        && pair.match_kind != MatchKind::Copy
    {
        let was = format!("{} in {old}", before.name).into();
        return Some(Hit::of(Effect::Renamed { was, guess: None }).weighing(Weight::Ungated));
    }
    (before.name != after.name && !pair.keeps_old_name()).then(|| {
        Hit::of(Effect::Renamed {
            was: before.name.clone(),
            guess: pair.match_kind.guess(),
        })
    })
}
