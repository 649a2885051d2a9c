//! What kernels did on a GPU.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Text;

/// One run of a command: by a kernel's signature, and the `90` of the GPU's `sm_90`.
pub type Trace = HashMap<(Text, u32), Ran>;

#[derive(Clone, Debug, Default)]
pub struct Ran {
    /// More than one where namesakes ran.
    pub registers: BTreeSet<u32>,
    /// It ran in a process that had no program or library of its build, or one of the other build.
    pub is_foreign: bool,
    /// Nanoseconds, in the order of the launches.
    pub times: BTreeMap<Shape, Vec<u64>>,
}

/// What two launches must share to be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
}

impl Shape {
    pub fn threads(&self) -> u32 {
        self.block.into_iter().fold(1, u32::saturating_mul)
    }
}

/// One kernel in two builds, over the launches that they share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timed {
    /// New time over old.
    pub ratio: Ratio,
    /// How much runs of one and the same build differ.
    pub noise: Ratio,
    pub launches: u32,
    /// Nanoseconds for all of them, in the old build.
    pub before: u64,
}

impl Timed {
    /// In thousandths. A smaller change is ignored: one build varies as much between two machines.
    const TOLERANCE: u32 = 30;
    /// In nanoseconds per launch. A smaller change is ignored, since launch overhead can explain it.
    const LEAST_PER_LAUNCH: u64 = 500;

    fn differs(self) -> bool {
        let change = self.ratio.0.abs_diff(Ratio::ONE.0);
        let nanoseconds = self.before.saturating_mul(change.into()) / 1000;
        change > Self::TOLERANCE + self.noise.0.saturating_mul(2)
            && nanoseconds > Self::LEAST_PER_LAUNCH * u64::from(self.launches)
    }

    pub fn is_slower(self) -> bool {
        self.ratio > Ratio::ONE && self.differs()
    }

    pub fn is_faster(self) -> bool {
        self.ratio < Ratio::ONE && self.differs()
    }

    /// Not the negation of `is_slower`: both are false where noise hides the answer.
    pub fn is_no_slower(self) -> bool {
        self.ratio.0.saturating_add(self.noise.0) <= Ratio::ONE.0 + Self::TOLERANCE
    }

    pub fn is_no_faster(self) -> bool {
        self.ratio.0 >= Ratio::LEAST_GAIN.0.saturating_add(self.noise.0)
    }

    /// Nanoseconds in one run of the command.
    pub fn lost(self) -> u64 {
        let excess = self.ratio.0.saturating_sub(Ratio::ONE.0);
        self.before.saturating_mul(excess.into()) / 1000
    }
}

/// In thousandths. JSON has it as a fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Ratio(u32);

impl Ratio {
    pub const ONE: Self = Self(1000);
    /// A kernel is faster only below this.
    pub const LEAST_GAIN: Self = Self(1000 - Timed::TOLERANCE);
}

impl From<f64> for Ratio {
    fn from(fraction: f64) -> Self {
        Self((fraction * 1000.0).round().min(1e9) as u32)
    }
}

impl From<Ratio> for f64 {
    fn from(ratio: Ratio) -> Self {
        Self::from(ratio.0) / 1000.0
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}", f64::from(*self))
    }
}
