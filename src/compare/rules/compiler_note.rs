//! `compiler-note`: ptxas newly reports a potential performance loss.

use super::{Change, Hit, Weight, hit};

pub fn check(change: &Change) -> Option<Hit> {
    let notes = change
        .new_notes
        .iter()
        .map(ToString::to_string)
        .reduce(|all, next| format!("{all}, {next}"))?;
    hit(
        format!(
            "ptxas reports a potential performance loss ({notes}); the build's output has its reason"
        ),
        Weight::Usual,
    )
}
