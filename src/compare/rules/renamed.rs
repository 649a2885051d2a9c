//! `renamed`: a kernel was paired with a row of another name.

use super::{Check, Hit, Paired, Weight};
use crate::model::Effect;

pub(super) const CHECK: Check = Check {
    pairing,
    ..Check::NONE
};

fn pairing(Paired { run, group, pair }: &Paired) -> Option<Hit> {
    let (before, after) = pair.before.zip(pair.after)?;
    // A partial run goes by the stored file, so a move must reach the baseline.
    if let Some((old, new)) = pair.old_file.zip(pair.new_file)
        && run.scope.partial
        && before.name == after.name
        && old != new
        && group.shows_removal(pair)
    {
        let was = format!("{} in {old}", before.name).into();
        return Some(Hit::of(Effect::Renamed { was, guess: None }).weighing(Weight::Ungated));
    }
    (before.name != after.name && !group.keeps_old_name()).then(|| {
        Hit::of(Effect::Renamed {
            was: before.name.clone(),
            guess: group.match_kind.guess(),
        })
    })
}
