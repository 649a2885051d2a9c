//! What pairing gives.

use super::units::Reach;
use crate::gpu::{self, names};
use crate::model::{Figures, Function, Text};

/// Why two names are taken for one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchKind {
    SameName,
    /// The baseline has an earlier spelling: `gemm_128_gpu` taken for a region, or a name whose parameters
    /// came or went with an overload.
    Respelled,
    /// The baseline has the better spelling, as where an overload may just not have been rebuilt.
    Misspelled,
    /// An old row for which the baseline or the run has a better one. It has no partner.
    Superseded,
    /// A unit began or ceased to give a kernel that another gives too. The other's row stays.
    Copy,
    /// The diff shows that one definition became the other.
    Followed,
    Parameters,
    TemplateArguments,
    Namespace,
    TemplateValues,
    NearName,
    SameParameters,
    SameCode,
    Renumbered,
    /// Nothing settles which of several it is.
    Worst,
}

impl MatchKind {
    /// What the guess rests on; `None` where the pair is certain.
    pub fn guess(self) -> Option<&'static str> {
        match self {
            Self::SameName
            | Self::Respelled
            | Self::Misspelled
            | Self::Superseded
            | Self::Copy
            | Self::Followed => None,
            Self::Parameters => Some("the names differ only in parameters"),
            Self::TemplateArguments => Some("the other template arguments are the same"),
            Self::Namespace => Some("the names differ only in namespaces"),
            Self::TemplateValues => Some("it is the same template with other arguments"),
            Self::NearName => Some("the names are nearly the same"),
            Self::SameParameters => Some("its file and parameters are the same"),
            Self::SameCode => Some("it runs the same lambda or functor"),
            Self::Renumbered => {
                Some("lambdas or regions were renumbered, and their figures are the same")
            }
            Self::Worst => Some("several pairings are possible, and this is the worst"),
        }
    }
}

/// A row of the baseline and a measured row. One is absent for a new or a missing kernel.
#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    pub before: Option<&'a Function>,
    pub after: Option<&'a Function>,
    pub match_kind: MatchKind,
    /// Of the baseline's row.
    pub reach: Reach,
    /// How many of the rows' copies it stands for.
    pub copies: u32,
    /// Kernels with other figures have its key too, so only figures tell them apart.
    pub has_namesakes: bool,
    /// One side is absent, but has a namesake with the same figures: only the number of copies changed.
    pub is_recount: bool,
}

/// The pairs that are reported under one name and architecture, and their rows.
#[derive(Clone, Debug)]
pub struct Group<'a> {
    pub before: Vec<&'a Function>,
    pub after: Vec<&'a Function>,
    pub pairs: Vec<Pair<'a>>,
}

impl<'a> Group<'a> {
    /// The old rows of its measured ones. Another may only have had this number.
    pub fn partners(&self) -> Vec<&'a Function> {
        self.pairs
            .iter()
            .filter_map(|pair| pair.after.and(pair.before))
            .collect()
    }

    /// Among groups in their order, that of a measured kernel.
    pub fn find<'g>(groups: &'g [Self], name: &Text, arch: &Option<Text>) -> Option<&'g Self> {
        let subject = |group: &'g Self| (&group.pairs[0].row().name, &group.pairs[0].row().arch);
        let at = groups.binary_search_by_key(&(name, arch), subject).ok()?;
        Some(&groups[at]).filter(|group| !group.after.is_empty())
    }
}

impl<'a> Pair<'a> {
    /// The row that names it.
    pub fn row(&self) -> &'a Function {
        self.after.or(self.before).expect("a pair has a row")
    }

    /// Whether a lambda or a region has another number.
    pub fn is_renumbered(&self) -> bool {
        let differ = |(old, new): (&Function, &Function)| {
            old.name != new.name
                && names::series(&old.name).is_some_and(|own| Some(own) == names::series(&new.name))
        };
        self.before.zip(self.after).is_some_and(differ)
    }

    /// Whether the names differ in more than template arguments, parameters and numbers.
    pub fn has_another_function(&self) -> bool {
        let function = |row: &Function| {
            names::series(&row.name).unwrap_or_else(|| names::template(&row.name).into_owned())
        };
        self.before
            .zip(self.after)
            .is_some_and(|(old, new)| function(old) != function(new))
    }

    /// Whether the two may be different functions, of different files.
    pub fn may_be_stranger(&self) -> bool {
        let [old, new] = [self.before, self.after].map(|row| row.and_then(names::parameters));
        let is_overload = old.zip(new).is_some_and(|(old, new)| old != new);
        !self.is_renumbered() && (self.match_kind.guess().is_some() || is_overload)
    }

    /// Whether only their figures paired the two, and those differ.
    pub fn may_be_namesake(&self) -> bool {
        let differ = |(old, new): (&Function, &Function)| !old.figures.agrees_with(&new.figures);
        self.has_namesakes && self.before.zip(self.after).is_some_and(differ)
    }

    /// Whether the baseline's name is still the right one, whatever this run calls the kernel.
    pub fn keeps_old_name(&self) -> bool {
        self.match_kind == MatchKind::Misspelled
    }

    /// The measured figures, with the stored launch bound where the run could not see bounds.
    pub fn after_figures(&self) -> Option<Figures> {
        let after = self.after?;
        let mut figures = after.figures;
        if !after.bound_known && figures.launch_bound.is_none() {
            // ptxas never exceeds the registers that a bound allows, so such a bound was removed.
            let arch = after.arch.as_deref().and_then(gpu::find);
            let largest = arch
                .zip(figures.registers)
                .map(|(arch, registers)| arch.max_block_size(registers));
            let stored = self.before.and_then(|before| before.figures.launch_bound);
            let unchanged = self
                .before
                .is_some_and(|before| before.figures.registers == figures.registers);
            figures.launch_bound =
                stored.filter(|&bound| unchanged || largest.is_none_or(|largest| bound <= largest));
        }
        Some(figures)
    }
}
