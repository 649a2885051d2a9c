//! What holds for all the GPUs of one maker.

use super::Target;
use crate::model::Metric;

#[derive(Debug)]
pub struct Vendor {
    /// Whether a name is spelled like one of its architectures, known or not.
    pub(super) claims: fn(&str) -> bool,
    pub(super) find: fn(&str) -> Option<&'static dyn Target>,
    pub(super) names: fn() -> Vec<String>,
    /// What may follow such a name.
    pub(super) suffixes: &'static [&'static str],
    /// The figures that its compilers never give.
    pub(super) lacks: &'static [Metric],
    /// Its own names for figures.
    pub(super) labels: &'static [(Metric, &'static str)],
    pub words: Words,
    pub pin: Pin,
}

/// A vendor's terms. A noun's plural ends in `s`.
#[derive(Debug)]
pub struct Words {
    pub register: &'static str,
    /// Occupancy is counted in `warp`s per `warp_holder`: warps per SM, or waves per SIMD.
    pub warp: &'static str,
    pub warp_holder: &'static str,
    pub block: &'static str,
    /// Where spills go.
    pub local_memory: &'static str,
    /// What the second argument of `__launch_bounds__` asks for.
    pub minimum: &'static str,
}

/// How source code asks for fewer registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pin {
    /// By their number.
    Registers,
    /// By the occupancy that they must allow.
    Waves,
}

impl PartialEq for Vendor {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Vendor {
    /// The architectures whose limits are known.
    pub fn known_archs(&self) -> Vec<String> {
        (self.names)()
    }

    pub fn counts(&self, metric: Metric) -> bool {
        !self.lacks.contains(&metric)
    }

    fn own_label(&self, metric: Metric) -> Option<&'static str> {
        let (_, label) = self.labels.iter().find(|(own, _)| *own == metric)?;
        Some(label)
    }

    pub fn label(&self, metric: Metric) -> &'static str {
        self.own_label(metric).unwrap_or(metric.label())
    }

    /// As in `512 B shared`.
    pub fn brief(&self, metric: Metric) -> String {
        match self.own_label(metric) {
            Some(label) if metric.brief().starts_with("B ") => format!("B {label}"),
            label => label.unwrap_or(metric.brief()).to_owned(),
        }
    }

    /// The figures that a table shows, each with its heading.
    pub fn columns(&self) -> impl Iterator<Item = (Metric, &'static str)> + Clone {
        let own = Metric::columns().filter(|(metric, _)| self.counts(*metric));
        own.map(|(metric, heading)| (metric, self.own_label(metric).unwrap_or(heading)))
    }
}
