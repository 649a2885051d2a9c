//! What the rules look at.

use std::sync::{Arc, LazyLock};

use crate::compare::pairing::{self, Group, MatchKind, Pair, Units};
use crate::config::policy::Settings;
use crate::gpu::{self, Load, Target, Vendor, names};
use crate::model::{
    Basis, BlockOrigin, Function, Kind, Launch, Link, Measurement, Metric, Moved, OccupancyChange,
    Scope, Split, Standing, Text, ToolchainChange,
};
use foldhash::HashSet;

/// Three in four real kernels are launched with one of these.
const LIKELY_BLOCKS: [u32; 2] = [256, 128];

/// A baseline and a measurement.
pub struct Run<'a> {
    /// `None` where there is no baseline.
    pub before: Option<&'a Measurement>,
    pub after: &'a Measurement,
    pub scope: &'a Scope,
    /// The kernels of both sides, paired.
    pub kernels: Vec<Group<'a>>,
    pub units: Units<'a>,
    old_vendors: Vec<&'static Vendor>,
    /// The functions, without parameters, of the measured rows that several compiles gave.
    pub copied: HashSet<&'a str>,
    /// CUB or Thrust is of another version than in the baseline.
    pub library_changed: bool,
    /// The baseline would list a device function that spills, and so would the measurement.
    pub baseline_sees_spills: bool,
    pub sees_spills: bool,
}

impl<'a> Run<'a> {
    pub fn new(before: Option<&'a Measurement>, after: &'a Measurement, scope: &'a Scope) -> Self {
        let units = Units::of(before, after, scope.is_part(), scope.shard.is_some());
        Self::with_units(before, after, scope, units)
    }

    /// For the diagnostics of a measurement by itself, which need no pairs.
    pub fn alone(after: &'a Measurement, scope: &'a Scope) -> Self {
        static NOTHING: LazyLock<Measurement> = LazyLock::new(Measurement::default);
        Self {
            after,
            ..Self::new(None, &NOTHING, scope)
        }
    }

    pub fn with_units(
        before: Option<&'a Measurement>,
        after: &'a Measurement,
        scope: &'a Scope,
        units: Units<'a>,
    ) -> Self {
        let kernels = before.map_or(&[][..], |before| &before.kernels);
        Self {
            before,
            after,
            scope,
            old_vendors: (gpu::VENDORS.into_iter())
                .filter(|&vendor| {
                    kernels
                        .iter()
                        .any(|row| gpu::vendor(row.arch.as_deref()) == vendor)
                })
                .collect(),
            copied: (after.kernels.iter().filter(|row| row.copies > 1))
                .map(|row| names::without_parameters(&row.name))
                .collect(),
            kernels: pairing::groups_in(kernels, &after.kernels, &units),
            units,
            library_changed: before
                .is_some_and(|before| library_changed(before, after, scope.is_part())),
            baseline_sees_spills: kernels.is_empty()
                || kernels.iter().any(|row| row.figures.spilled().is_some()),
            sees_spills: after.sees_spills(),
        }
    }

    /// The spilling device functions of both sides, paired.
    pub fn functions(&self) -> Vec<Group<'a>> {
        let before = self.before.map_or(&[][..], |before| &before.functions);
        pairing::groups_in(before, &self.after.functions, &self.units)
    }

    /// Whether it is a kernel of a library whose version changed. One that runs the user's code is the user's.
    pub fn is_library_churn(&self, row: &Function) -> bool {
        self.library_changed
            && names::is_library(&row.name, row.symbol.as_deref())
            && names::UserCode::of(&row.name).is_none()
    }

    pub fn is_new_vendor(&self, row: &Function) -> bool {
        !self.old_vendors.is_empty()
            && !self.old_vendors.contains(&gpu::vendor(row.arch.as_deref()))
    }
}

/// A baseline has the newest version of each library, and a project may vendor an older one.
fn library_changed(before: &Measurement, after: &Measurement, is_part: bool) -> bool {
    let is_replaced = |(name, new): (&String, &u32)| {
        let is_gone = |old: &u32| {
            !after
                .kernels
                .iter()
                .any(|row| names::uses_library(row, name, *old))
        };
        let old = before.libraries.get(name);
        old.is_some_and(|old| (new > old || (new < old && !is_part)) && is_gone(old))
    };
    // Old releases have no version in their symbols.
    let unversioned = |side: &Measurement| {
        side.libraries.is_empty()
            && side
                .kernels
                .iter()
                .any(|row| names::is_library(&row.name, row.symbol.as_deref()))
    };
    // A new toolkit may leave none of the library's kernels, and so no version.
    let is_dropped = before
        .libraries
        .keys()
        .any(|name| !after.libraries.contains_key(name))
        && ToolchainChange::between(&before.toolchain, &after.toolchain).is_some();
    after.libraries.iter().any(is_replaced)
        || (is_dropped && !is_part)
        || (before.libraries.is_empty() != after.libraries.is_empty()
            && (unversioned(before) || unversioned(after)))
}

/// A row of the baseline and its row in the measurement. One of them may be absent.
pub struct Paired<'a> {
    pub run: &'a Run<'a>,
    pub pair: Pair<'a>,
}

impl Paired<'_> {
    /// The baseline's row, if it is of this kind and the measurement has none for it.
    pub(super) fn gone(&self, kind: Kind) -> Option<&Function> {
        self.pair
            .before
            .filter(|row| row.kind == kind && self.pair.after.is_none())
    }

    /// The baseline's kernel, if the run should have had it and does not.
    pub(super) fn absent_kernel(&self) -> Option<&Function> {
        let is_expected = match self.shows_removal() {
            true => self.pair.match_kind == MatchKind::Copy,
            false => self.run.scope.is_part(),
        };
        let is_expected =
            is_expected || self.pair.is_recount || self.pair.match_kind == MatchKind::Superseded;
        self.gone(Kind::Kernel)
            .filter(|row| !is_expected && !names::does_nothing(&row.name))
    }

    /// The baseline's kernel, if it is absent and the run does not show that it was removed.
    pub fn missing_kernel(&self) -> Option<&Function> {
        self.absent_kernel().filter(|_| !self.shows_removal())
    }

    /// Whether the run would have measured the baseline's row, if the code still had it.
    pub(super) fn shows_removal(&self) -> bool {
        (self.pair.before).is_some_and(|row| self.run.units.shows_removal(row, self.pair.reach))
    }

    /// Whether it is a kernel of a library whose version changed.
    pub fn is_library_churn(&self) -> bool {
        let row = self.pair.row();
        self.run.is_library_churn(row)
    }

    /// The measured row, if it is of this kind and the baseline has none for it.
    pub(super) fn added(&self, kind: Kind) -> Option<&Function> {
        self.pair
            .after
            .filter(|row| row.kind == kind && self.pair.before.is_none())
    }

    /// Where only one of the two rows covers the kernel's callees: whether it is the measured one.
    pub fn other_link_stage(&self) -> Option<bool> {
        let (before, after) = self.pair.before.zip(self.pair.after)?;
        // An older baseline may hold pre-link figures without `unlinked`. Its count then equals our pre-link one.
        let is_unmarked = !before.bound_known
            && before.figures.registers.map(Link::Scratch) == Some(after.link)
            && !before.figures.agrees_with(&after.figures);
        let was_unlinked = before.is_unlinked() || is_unmarked;
        let is_same_count = before.figures.registers == after.figures.registers;
        let is_other = was_unlinked != after.is_unlinked()
            && (before.bound_known || was_unlinked || !is_same_count);
        is_other.then_some(was_unlinked)
    }

    /// A device function spills, and the baseline cannot say whether it did before.
    pub fn lacks_old_spills(&self) -> bool {
        self.added(Kind::DeviceFunction).is_some() && !self.run.baseline_sees_spills
    }
}

/// The figures of one kernel or device function, before and after, at one block size.
#[derive(Clone, Debug)]
pub struct Change<'a> {
    /// `None` for a new one.
    pub before: Option<Standing>,
    pub after: Standing,
    /// The launch that the block is from.
    pub launch: Option<Launch>,
    /// The old figures in the launch that this one replaces. If that could not start either, the fault is not new.
    pub precedent: Option<Standing>,
    /// The same, where that launch had another size.
    pub old_block: Option<Standing>,
    pub is_cooperative: bool,
    pub split: Option<Arc<Split>>,
    /// Only whether it starts is judged: the policy overrides it, or it is not meant to start here, while another of the kernel's does.
    pub is_idle: bool,
    /// `None` where the architecture is not named or not known.
    pub target: Option<&'static dyn Target>,
    pub settings: &'a Settings,
    /// The compiler's performance notes that the baseline does not have.
    pub new_notes: Vec<Text>,
    /// No launch bound in `before` means that there was none.
    pub knows_old_bound: bool,
    /// It is a kernel of a library whose version changed.
    pub is_library_churn: bool,
    /// It is one of GCC's OpenMP kernels, whose blocks shrink until they launch.
    pub shares_count: bool,
    /// The baseline has no kernel for this vendor's GPUs, and may be from a release that could not read them.
    pub is_of_new_vendor: bool,
    /// It is a region, whose runtime has a stack of its own, or was compiled with `-G`, which puts every variable there.
    pub has_busy_stack: bool,
}

impl Change<'_> {
    /// Nothing changed, and spills were measured. Most rows are so, and only absolute rules can fire on them.
    pub(super) fn is_unchanged(&self) -> bool {
        self.before == Some(self.after)
            && self.old_block.is_none()
            && self.new_notes.is_empty()
            && self.after.figures.spilled().is_some()
    }

    /// One figure before and after, where both are known.
    pub(super) fn both(&self, metric: Metric) -> Option<(u32, u32)> {
        metric
            .of(&self.before?.figures)
            .zip(metric.of(&self.after.figures))
    }

    pub(super) fn rise(&self, metric: Metric) -> Option<(u32, u32)> {
        self.both(metric).filter(|(before, after)| after > before)
    }

    pub(super) fn fall(&self, metric: Metric) -> Option<(u32, u32)> {
        self.both(metric).filter(|(before, after)| after < before)
    }

    /// Whether the registers fell by a quarter or more.
    pub(super) fn has_steep_fall(&self) -> bool {
        self.fall(Metric::Registers)
            .is_some_and(|(before, after)| u64::from(after) * 4 <= u64::from(before) * 3)
    }

    /// Those of these figures that moved.
    pub(super) fn moved(&self, metrics: impl IntoIterator<Item = Metric>) -> Vec<Moved> {
        let moved = |metric: Metric| {
            let (before, after) = self.both(metric)?;
            (before != after).then_some(Moved {
                metric,
                before,
                after,
            })
        };
        metrics.into_iter().filter_map(moved).collect()
    }

    pub(super) fn dynamic_shared_rise(&self) -> Option<(u32, u32)> {
        Some((self.before?.dynamic_shared, self.after.dynamic_shared))
            .filter(|(before, after)| after > before)
    }

    /// Whether the block is one that is launched, and not just the largest that may be.
    pub(super) fn knows_block(&self) -> bool {
        self.after
            .block_origin
            .is_some_and(|origin| origin != BlockOrigin::LaunchBound)
    }

    /// Occupancy by the register limit alone.
    pub(super) fn occupancy_by_registers(&self) -> Option<OccupancyChange> {
        let (target, (before, after)) = self.target.zip(self.both(Metric::Registers))?;
        let (old, new) = self.both(Metric::ReservedRegisters)?;
        Some(OccupancyChange {
            before: target.occupancy_at(before.max(old)),
            after: target.occupancy_at(after.max(new)),
            unit: target.unit(),
            basis: Basis::RegistersAlone,
        })
    }

    /// Occupancy at the kernel's block size. Where that is unknown, shared memory is judged at the likely ones.
    pub(super) fn occupancy(&self) -> Option<OccupancyChange> {
        let by_registers = self.occupancy_by_registers()?;
        if let Some(size) = self.after.block_size {
            return self.occupancy_in(size, by_registers);
        }
        let takes_more = [Metric::Shared, Metric::Barriers]
            .into_iter()
            .any(|metric| self.rise(metric).is_some())
            || self.dynamic_shared_rise().is_some();
        let likely = LIKELY_BLOCKS
            .into_iter()
            .filter(|_| takes_more && by_registers.after >= by_registers.before);
        let lost = likely
            .filter_map(|size| self.occupancy_in(size, by_registers))
            .find(|change| change.after < change.before);
        Some(match lost {
            Some(
                lost @ OccupancyChange {
                    basis:
                        Basis::Blocks {
                            size,
                            before,
                            after,
                        },
                    ..
                },
            ) => OccupancyChange {
                basis: Basis::LikelyBlocks {
                    size,
                    before,
                    after,
                },
                ..lost
            },
            _ => lost.unwrap_or(by_registers),
        })
    }

    fn occupancy_in(&self, size: u32, by_registers: OccupancyChange) -> Option<OccupancyChange> {
        let (target, before) = self.target.zip(self.before)?;
        // A baseline made from a log has no bound, though the kernel had one.
        let mut old = Load {
            block_size: before.block_size.or(Some(size)),
            ..Load::from(&before)
        };
        let mut new = Load {
            block_size: Some(size),
            ..Load::from(&self.after)
        };
        // Barriers that only one side counted are taken to be unchanged.
        old.figures.barriers = old.figures.barriers.or(new.figures.barriers);
        new.figures.barriers = new.figures.barriers.or(old.figures.barriers);
        let basis = match old.block_size == new.block_size {
            true => Basis::Blocks {
                size,
                before: target.blocks(&old)?,
                after: target.blocks(&new)?,
            },
            false => Basis::ResizedBlocks,
        };
        Some(match (target.occupancy(&old), target.occupancy(&new)) {
            // A block that never launched says nothing about the blocks that do.
            (0, 0) => OccupancyChange {
                basis: Basis::SmallerBlocks,
                ..by_registers
            },
            (before, after) => OccupancyChange {
                before,
                after,
                basis,
                ..by_registers
            },
        })
    }
}
