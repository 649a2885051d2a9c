//! One compiled function on one architecture.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Asker, BlockOrigin, Compiler, Figures, Kind, Launches, Spill, Split, Text, Unit};

/// The name of a record whose log gives none.
pub const UNNAMED: &str = "(unnamed)";

/// The note of every kernel in a compile in which ptxas left out a `setmaxnreg`.
pub const SETMAXNREG_IGNORED: &str = "setmaxnreg-ignored";

/// Figures together with what they mean for a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    #[serde(flatten)]
    pub figures: Figures,
    /// The policy's block size, else that of a launch, else a launch bound that is below the largest block.
    pub block_size: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_origin: Option<BlockOrigin>,
    /// Bytes, from the policy or that launch.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub dynamic_shared: u32,
    /// It needs more shared memory than the default limit, and the build never opts in to more.
    #[serde(skip)]
    pub lacks_opt_in: bool,
    /// The largest block that launches, the bound included.
    pub max_block_size: Option<u32>,
}

/// How well a kernel fills its GPU, in the worst of its launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outlook {
    /// Warps per SM, or waves per SIMD.
    pub occupancy: u32,
    pub max_occupancy: u32,
    /// The registers that it can gain before it loses occupancy, or has all that there are.
    pub headroom: u32,
}

fn is_zero(bytes: &u32) -> bool {
    *bytes == 0
}

/// Whether a kernel's figures cover its callees, which under `-rdc` takes a device link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Link {
    /// They do: the build linked it, or it needs no link.
    #[default]
    Done,
    /// They do, by a link that regguard made. Before it, the kernel had this many registers.
    Scratch(u32),
    /// They are lower bounds.
    Missing,
}

/// A kernel, or a device function, on one architecture.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    pub kind: Kind,
    /// The stable name. Readers leave it empty and `names::assign` fills it.
    pub name: Text,
    /// Its other spelling, in a run that knows more or less about its compiler. Never stored.
    pub alias: Option<Text>,
    /// As the compiler spelled it. A baseline's rows and nameless records have none.
    pub symbol: Option<Text>,
    /// What a baseline has in place of the symbol, such as `(float*, int)`, where the name lacks them.
    pub parameters: Option<Text>,
    /// Such as `sm_90a`.
    pub arch: Option<Text>,
    pub figures: Figures,
    /// The compiler that made it, where that is known. Never stored.
    pub producer: Option<Arc<Compiler>>,
    /// Sorted codes of ptxas's performance notes, such as `wgmma-serialized`.
    pub notes: Vec<Text>,
    /// Only ptxas's report has notes, so without one `notes` says nothing.
    pub notes_known: bool,
    /// Whether it was compiled with `-G`, where that is known.
    pub debug: Option<bool>,
    pub link: Link,
    /// `None` where the run could not look for them.
    pub launches: Option<Arc<Launches>>,
    /// GCC gives all the OpenMP kernels of a program one register count. For such a kernel, this is
    /// what its own region needs. No baseline has it.
    pub own_registers: Option<u32>,
    /// A hash of its machine code. No baseline has it.
    pub code: Option<NonZeroU32>,
    /// What ptxas gave it before the build's device link, where a log has both. A hint; never stored.
    pub unlinked_registers: Option<u32>,
    /// The record from which Triton can compile it again. A hint; never stored.
    pub triton_record: Option<Text>,
    /// How many compiles gave this row.
    pub copies: u32,
    /// The file that was being compiled, as the build spelled it. A hint; never stored.
    pub source: Option<Text>,
    /// The Fortran compiler that a log shows to have been run for it. A hint; never stored.
    pub program: Option<Text>,
    /// The compile that gave it, where that is known. A kernel that several compiles give has a row for each.
    pub unit: Option<Arc<Unit>>,
    /// The files that may define it, where a policy selects by file. No baseline has it.
    pub defined_in: Vec<Text>,
    /// It is from one of the measurement's `units`, though `unit` may not say which.
    pub source_listed: bool,
    /// A binary was seen, so that no `launch_bound` means that it has none.
    pub bound_known: bool,
    /// Whether its machine code has `setmaxnreg`. `None` where no binary was seen, or the architecture lacks the
    /// instruction. No baseline has it.
    pub setmaxnreg: Option<bool>,
    /// Where the machine code shows it. No baseline has it.
    pub split: Option<Arc<Split>>,
    /// The `-maxrregcount` that ptxas said it applied to this kernel. A hint; never stored.
    pub register_cap: Option<u32>,
    /// ptxas said that the kernel's own launch bounds or `__maxnreg__` overrode that flag.
    /// A hint; never stored.
    pub ignores_cap: bool,
    /// Where it spills, or else uses a local array, if its cubin has a line table. A hint; never stored.
    pub spills: Option<Arc<[Spill]>>,
}

impl Function {
    pub fn is_debug(&self) -> bool {
        self.debug == Some(true)
    }

    pub fn is_unlinked(&self) -> bool {
        self.link == Link::Missing
    }

    /// The source of its unit.
    pub fn file(&self) -> Option<&Text> {
        self.unit.as_ref().map(|unit| &unit.source)
    }

    /// Whether it took a linked file to see a block size or its opt-in.
    pub fn needs_link(&self) -> bool {
        (self.launches.as_ref()).is_some_and(|all| {
            all.needs_link || all.asker == Asker::Linked && !all.opt_in.is_none()
        })
    }

    /// Whether the two are reported as one kernel, whatever their units.
    pub fn is_alike(&self, other: &Self) -> bool {
        (&self.figures, &self.arch, &self.name, self.marks())
            == (&other.figures, &other.arch, &other.name, other.marks())
    }

    /// Adds a row to `rows` for each of the units that gave this one, or else the row itself.
    pub fn split_into(mut self, units: impl IntoIterator<Item = Arc<Unit>>, rows: &mut Vec<Self>) {
        let mut units = units.into_iter();
        self.unit = units.next();
        self.source_listed |= self.unit.is_some();
        for unit in units {
            self.copies = self.copies.saturating_sub(1).max(1);
            rows.push(Self {
                unit: Some(unit),
                copies: 1,
                ..self.clone()
            });
        }
        rows.push(self);
    }

    /// What tells rows apart beside their figures.
    fn marks(&self) -> (&[Text], bool, bool) {
        (&self.notes, self.is_debug(), self.is_unlinked())
    }

    pub fn device_function(symbol: Option<Text>, arch: Option<Text>, figures: Figures) -> Self {
        Self {
            kind: Kind::DeviceFunction,
            ..Self::kernel(symbol, arch, figures)
        }
    }

    pub fn kernel(symbol: Option<Text>, arch: Option<Text>, figures: Figures) -> Self {
        Self {
            symbol,
            arch,
            figures,
            notes_known: true,
            copies: 1,
            ..Self::default()
        }
    }
}

/// Sorts by name, architecture, figures and unit, and makes one row of those that are equal in these.
pub fn sort_and_merge(rows: &mut Vec<Function>) {
    fn key(row: &Function) -> impl Ord {
        (&row.arch, &row.figures, row.marks(), &row.unit)
    }
    if !rows.is_sorted_by_key(|row| &row.name) {
        rows.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    }
    for named in rows.chunk_by_mut(|a, b| a.name == b.name) {
        named.sort_unstable_by(|a, b| {
            (key(a), &a.symbol, &a.source).cmp(&(key(b), &b.symbol, &b.source))
        });
    }
    rows.dedup_by(|next, kept| {
        let equal = key(next) == key(kept) && next.name == kept.name;
        if equal {
            kept.copies = kept.copies.saturating_add(next.copies);
            kept.bound_known |= next.bound_known;
            if kept.setmaxnreg != Some(true) && next.setmaxnreg != Some(false) {
                kept.setmaxnreg = next.setmaxnreg;
            }
            kept.source_listed &= next.source_listed;
            kept.parameters
                .take_if(|own| Some(&*own) != next.parameters.as_ref());
            kept.launches =
                Launches::of_both(kept.launches.as_deref(), next.launches.as_deref()).map(Arc::new);
        }
        equal
    });
}

pub fn units_of<'a>(rows: impl IntoIterator<Item = &'a Function>) -> BTreeSet<&'a Arc<Unit>> {
    // `collect` would sort every row first.
    let mut units = BTreeSet::new();
    units.extend(rows.into_iter().flat_map(|row| &row.unit));
    units
}

/// The rows that differ in their stored figures, in sorted order.
pub fn distinct<'a>(rows: impl IntoIterator<Item = &'a Function>) -> Vec<(&'a Function, u32)> {
    fn key<'a>((row, _): &(&'a Function, u32)) -> impl Ord + use<'a> {
        (row.figures.stored(), row.marks())
    }
    let mut counted: Vec<_> = rows.into_iter().map(|row| (row, row.copies)).collect();
    counted.sort_by_key(key);
    counted.dedup_by(|next, kept| {
        let equal = key(next) == key(kept);
        kept.1 = kept.1.saturating_add(if equal { next.1 } else { 0 });
        equal
    });
    counted
}
