//! The `complete` key lists the figures that were measured for every kernel. With `launch_bound` listed, a
//! row without that key has no bound. Otherwise its bound is unknown.

use serde::Deserialize;

use crate::gpu;
use crate::model::Function;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Complete {
    Barriers,
    LaunchBound,
}

impl Complete {
    pub fn of(kernels: &[Function]) -> impl Iterator<Item = Self> {
        let is_complete = |figure: &Self| {
            let seen = kernels.iter().filter_map(|row| figure.is_seen(row));
            seen.min() == Some(true)
        };
        [Self::Barriers, Self::LaunchBound]
            .into_iter()
            .filter(is_complete)
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::Barriers => "barriers",
            Self::LaunchBound => "launch_bound",
        }
    }

    /// `None` where it does not apply.
    fn is_seen(self, row: &Function) -> Option<bool> {
        match self {
            Self::Barriers => {
                gpu::counts_barriers(row.arch.as_deref()).then_some(row.figures.barriers.is_some())
            }
            Self::LaunchBound => Some(row.bound_known),
        }
    }

    /// Gives a row that was read what its missing key stands for.
    pub fn fill(self, row: &mut Function) {
        match self {
            _ if self.is_seen(row) != Some(false) => {}
            Self::Barriers => row.figures.barriers = Some(1),
            Self::LaunchBound => {
                row.bound_known = true;
                // The binary that shows a bound also shows `-G`.
                row.debug.get_or_insert(false);
            }
        }
    }
}
