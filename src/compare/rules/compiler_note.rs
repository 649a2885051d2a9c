//! `compiler-note`: the compiler newly reports a potential performance loss.

use super::{Change, Check, Hit};
use crate::model::Effect;

pub(super) const CHECK: Check = Check {
    figures,
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    let notes = &change.new_notes;
    (!notes.is_empty()).then(|| Hit::of(Effect::NewNotes(notes.clone())))
}
