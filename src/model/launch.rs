//! How a kernel is launched.

use serde::{Deserialize, Serialize};

use super::Text;

/// Where a block size is known from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BlockOrigin {
    /// A launch in the host's machine code.
    HostCode,
    /// The workers and the vector length that GCC recorded.
    Openacc,
    /// The warps and the shared memory that Triton compiled it for.
    Triton,
    /// A launch in CUDA Fortran's source.
    Source,
    /// A launch that an earlier run saw.
    Baseline,
    /// A launch that `--time` saw on the GPU. No baseline has it.
    RunTime,
    Policy,
    LaunchBound,
}

impl BlockOrigin {
    pub fn label(self) -> &'static str {
        match self {
            Self::HostCode => "launch",
            Self::Openacc => "OpenACC",
            Self::Triton => "Triton",
            Self::Source => "source",
            Self::Baseline => "baseline",
            Self::RunTime => "run",
            Self::Policy => "policy",
            Self::LaunchBound => "bound",
        }
    }
}

/// A launch whose block size is known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Launch {
    pub threads: u32,
    /// Bytes. `None` where they are chosen at run time.
    pub dynamic_shared: Option<u32>,
    /// It needs more shared memory than the default limit, and the build never asks for that much for this kernel.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_opt_in: bool,
    /// The host code picks between this and another size.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_of_several: bool,
    /// The host code may keep it for another architecture.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub for_other_arch: bool,
    pub origin: BlockOrigin,
    /// The symbol of the host function that makes it. A hint; never stored.
    #[serde(skip)]
    pub caller: Option<Text>,
    /// The threads of one OpenACC worker. A hint; never stored.
    #[serde(skip)]
    pub vector_length: Option<u32>,
}

impl Launch {
    pub fn new(threads: u32, dynamic_shared: Option<u32>, origin: BlockOrigin) -> Self {
        Self {
            threads,
            dynamic_shared,
            lacks_opt_in: false,
            one_of_several: false,
            for_other_arch: false,
            origin,
            caller: None,
            vector_length: None,
        }
    }

    /// What it asks of the GPU, by which two launches are the same.
    pub fn shape(&self) -> (u32, Option<u32>) {
        (self.threads, self.dynamic_shared)
    }
}

/// Of the launches whose threads are unknown, the one with the most constant dynamic shared bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AnySize {
    pub dynamic_shared: u32,
    pub lacks_opt_in: bool,
}

/// The dynamic shared bytes that host code is seen to ask for a kernel, with `cudaFuncSetAttribute`. The more it proves, the greater.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum OptIn {
    #[default]
    None,
    /// They are chosen at run time.
    Unknown,
    Bytes(u32),
    /// They are chosen at run time, after asking what the device has.
    Most,
}

impl OptIn {
    pub fn is_none(&self) -> bool {
        *self == Self::None
    }
}

/// What it takes to see a kernel's opt-in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Asker {
    /// The kernel's own object.
    #[default]
    Own,
    Elsewhere,
    /// A linked file, in which calls from one object to another are followed.
    Linked,
}

/// How many of a kernel's launches are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// There may be others.
    Some,
    /// All those of the files that were read, which are part of the build.
    Part,
    All,
}

/// What a run that could look for a kernel's launches found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launches {
    /// Sorted, one of each shape: a sure one rather than one of several.
    known: Vec<Launch>,
    pub extent: Extent,
    pub any_size: Option<AnySize>,
    /// A size may pass from one object to another, which only a linked file shows.
    pub needs_link: bool,
    /// Some launch needs all of its blocks to run side by side. No baseline has it.
    pub is_cooperative: bool,
    pub opt_in: OptIn,
    /// With no opt-in, how far it was looked for.
    pub asker: Asker,
    /// No launch has more dynamic shared bytes than [`Self::most_bytes`], even if threads are unknown.
    pub has_all_bytes: bool,
    /// The most constant bytes of this copy's own launches, where the list has those of other copies too. No baseline has it.
    pub own_bytes: Option<u32>,
    /// The files that were read are only part of the build. No baseline has it.
    pub is_of_part: bool,
}

impl Launches {
    /// A kernel with no known launch may be launched in any way.
    pub fn new(mut known: Vec<Launch>, extent: Extent) -> Self {
        known.sort();
        known.dedup_by_key(|launch| launch.shape());
        Self {
            extent: if known.is_empty() {
                Extent::Some
            } else {
                extent
            },
            known,
            any_size: None,
            needs_link: false,
            is_cooperative: false,
            opt_in: OptIn::None,
            asker: Asker::Own,
            has_all_bytes: false,
            is_of_part: false,
            own_bytes: None,
        }
    }

    /// With another list, and all else as it is.
    pub fn with(&self, known: Vec<Launch>, extent: Extent) -> Self {
        Self {
            any_size: self.any_size,
            needs_link: self.needs_link,
            is_cooperative: self.is_cooperative,
            opt_in: self.opt_in,
            asker: self.asker,
            has_all_bytes: self.has_all_bytes,
            is_of_part: self.is_of_part,
            own_bytes: self.own_bytes,
            ..Self::new(known, extent)
        }
    }

    pub fn known(&self) -> &[Launch] {
        &self.known
    }

    pub fn is_complete(&self) -> bool {
        self.extent > Extent::Some
    }

    /// The most constant dynamic shared bytes of the launches that `count`, and those of unknown size.
    pub fn most_bytes(&self, count: fn(&&Launch) -> bool) -> Option<u32> {
        let known = self
            .known
            .iter()
            .filter(count)
            .filter_map(|launch| launch.dynamic_shared);
        known
            .chain(self.any_size.map(|one| one.dynamic_shared))
            .max()
    }

    pub fn has(&self, launch: &Launch) -> bool {
        self.known.iter().any(|own| own.shape() == launch.shape())
    }

    /// The same as [`Self::of_both`] for two objects' copies of a kernel, of which one may lack the opt-in that the other has.
    pub fn of_copies(a: &Self, b: &Self) -> Option<Self> {
        let mut both = Self::of_both(Some(a), Some(b))?;
        let all = || a.known.iter().chain(&b.known);
        for launch in &mut both.known {
            launch.lacks_opt_in =
                all().any(|own| own.lacks_opt_in && own.shape() == launch.shape());
        }
        Some(both)
    }

    /// These launches of all copies, with the opt-in of one object's copy.
    pub fn for_copy(&self, own: &Self) -> Self {
        let is_linked = self.asker == Asker::Linked && own.opt_in.is_none();
        let asking = if is_linked { self } else { own };
        Self {
            opt_in: asking.opt_in,
            asker: asking.asker,
            has_all_bytes: own.has_all_bytes,
            own_bytes: Some(own.most_bytes(|_| true).unwrap_or(0))
                .filter(|&bytes| Some(bytes) < self.most_bytes(|_| true)),
            ..self.clone()
        }
    }

    /// The launches of two kernels that are one row. `None` is a kernel whose launches were not seen.
    pub fn of_both(a: Option<&Self>, b: Option<&Self>) -> Option<Self> {
        let known = a.into_iter().chain(b).flat_map(|side| side.known.clone());
        let extent = a
            .zip(b)
            .map_or(Extent::Some, |(a, b)| a.extent.min(b.extent));
        let asking = a.into_iter().chain(b).max_by_key(|side| match side.opt_in {
            OptIn::None => (side.opt_in, side.asker as i8),
            seen => (seen, -(side.asker as i8)),
        });
        asking.map(|asking| Self {
            any_size: a
                .into_iter()
                .chain(b)
                .filter_map(|side| side.any_size)
                .max(),
            is_cooperative: a.into_iter().chain(b).any(|side| side.is_cooperative),
            needs_link: a.into_iter().chain(b).any(|side| side.needs_link),
            opt_in: asking.opt_in,
            has_all_bytes: a
                .zip(b)
                .is_some_and(|(a, b)| a.has_all_bytes && b.has_all_bytes),
            is_of_part: a.into_iter().chain(b).any(|side| side.is_of_part),
            asker: asking.asker,
            ..Self::new(known.collect(), extent)
        })
    }
}

/// The registers per thread that each warp of a block takes with `setmaxnreg`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    /// The least that each may ask for. 0 is for one that keeps what it starts with.
    pub warps: Vec<u32>,
    /// Each sets at most one count, and has no choice.
    pub is_exact: bool,
}
