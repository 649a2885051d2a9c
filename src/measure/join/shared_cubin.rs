//! One cubin, however many files hold it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use itertools::Itertools;

use super::file::Binary;
use crate::model::{Compiler, Function, Unit};
use crate::read::binary::{Container, Cubin, Stage};

/// In the symbols of the kernels that the toolkit's `cudadevrt` adds to a device link.
const DEVICE_RUNTIME: &str = "_cuda_device_runtime_cu_";

pub struct SharedCubin<'a> {
    pub cubin: &'a Cubin,
    /// Never empty. A file is listed once for each time that it holds the cubin.
    pub files: Vec<&'a Binary>,
    /// It is measured. Anything else that a build writes is taken for a prebuilt library that it
    /// only copied or linked.
    pub is_own: bool,
    /// The reports that have a record of each of its kernels, by their places.
    pub reports: Vec<usize>,
    /// What the compiler of its step said that it is.
    pub step_compiler: Option<Compiler>,
    /// The device runtime's library is all that was given, so its kernels are what is wanted.
    keeps_runtime: bool,
}

/// A kernel in a cubin.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub shared: &'a SharedCubin<'a>,
    pub index: usize,
    pub kernel: &'a Function,
}

/// The cubin's hash and the kernel's place in it.
pub type RowId = (u128, usize);

impl Row<'_> {
    pub fn id(&self) -> RowId {
        (self.shared.cubin.hash, self.index)
    }
}

impl<'a> SharedCubin<'a> {
    /// The project's kernels, each with its index in the cubin.
    pub fn kernels(&self) -> impl Iterator<Item = (usize, &'a Function)> + use<'a> {
        let all = self.cubin.kernels.iter().enumerate();
        let keeps_runtime = self.keeps_runtime;
        all.filter(move |(_, kernel)| keeps_runtime || !is_device_runtime(kernel))
    }

    pub fn rows(&'a self) -> impl Iterator<Item = Row<'a>> {
        self.kernels().map(move |(index, kernel)| Row {
            shared: self,
            index,
            kernel,
        })
    }

    pub fn has_kernels(&self) -> bool {
        self.kernels().next().is_some()
    }

    pub fn is_relocatable(&self) -> bool {
        self.cubin.stage == Stage::Relocatable
    }

    /// Whether a device link may have written it. One that a compile wrote is in its object.
    pub fn may_be_link(&self) -> bool {
        let is_compiled = self.files.iter().any(|file| file.is_compiled_object());
        match self.cubin.stage {
            Stage::Relocatable => false,
            Stage::Linked => true,
            Stage::Final => !is_compiled,
            Stage::Whole => {
                !is_compiled
                    && self
                        .files
                        .iter()
                        .any(|file| file.is_object() || file.contents.has_lto)
            }
        }
    }

    /// Whether a device link for `arch` takes this cubin. An sm_86 link takes an sm_80 cubin, unless its file also has
    /// one for sm_86.
    pub fn serves(&self, arch: &str) -> bool {
        let number = |name: &str| name.strip_prefix("sm_")?.parse::<u32>().ok();
        let is_older = number(&self.cubin.arch)
            .zip(number(arch))
            .is_some_and(|(own, other)| own < other && own / 10 == other / 10);
        *self.cubin.arch == *arch
            || (is_older
                && self
                    .origin()
                    .contents
                    .cubins
                    .iter()
                    .all(|other| *other.arch != *arch || other.stage != Stage::Relocatable))
    }

    pub fn is_fresh(&self) -> bool {
        self.files.iter().any(|file| file.fresh)
    }

    /// The build wrote it as one compile's own output, not just as part of a library.
    pub fn is_fresh_output(&self) -> bool {
        let is_output = |file: &&Binary| file.fresh && !file.contents.kind.is_bundle();
        self.files.iter().any(is_output)
    }

    pub fn is_in(&self, file: &Binary) -> bool {
        self.files.iter().any(|own| std::ptr::eq(*own, file))
    }

    /// The file that says most about where it came from.
    pub fn origin(&self) -> &'a Binary {
        let object = self.files.iter().find(|file| file.is_object());
        object.unwrap_or(&self.files[0])
    }

    pub fn label(&self) -> &'a str {
        &self.origin().label
    }

    pub fn compiler(&self) -> Option<&Compiler> {
        self.step_compiler.as_ref().or(self.cubin.compiler.as_ref())
    }

    /// nvcc, if its host code shows that.
    pub fn producer(&self) -> Option<Arc<Compiler>> {
        let is_nvccs = !self.origin().contents.sources.is_empty() && !self.cubin.is_offloaded;
        self.compiler().filter(|_| is_nvccs).cloned().map(Arc::new)
    }

    /// When a file of such a kind that holds it was last written.
    pub fn written(&self, keep: impl Fn(Container) -> bool) -> Option<SystemTime> {
        let files = self.files.iter().filter(|file| keep(file.contents.kind));
        files.map(|file| file.modified).max()
    }

    /// The device functions that spill. `has_sources` says that relocatable cubins were measured:
    /// a link has nothing to add to those but the functions of libraries.
    pub fn functions(&self, has_sources: bool) -> Vec<Function> {
        // flang's objects hold no machine code.
        let is_link = self.cubin.stage == Stage::Linked && !self.cubin.is_offloaded;
        let is_own =
            |function: &&Function| !is_link || !(has_sources || is_runtime_function(function));
        let spilling = self.cubin.spilling.iter().filter(is_own);
        let units = self.units();
        spilling
            .flat_map(|function| for_each_unit(function.clone(), &units))
            .collect()
    }

    /// The files that stand for its compiles: the outputs of steps, or else objects, or else copies such as those of
    /// `--keep`, or else libraries and programs.
    pub fn witnesses(&self) -> impl Iterator<Item = &'a Binary> {
        let distance = |file: &Binary| match file.contents.kind.is_bundle() {
            false if file.step.is_some() => 0,
            false if file.is_object() => 1,
            false => 2,
            true => 3,
        };
        let least = self.files.iter().map(|file| distance(file)).min();
        (self.files.iter().copied()).filter(move |file| Some(distance(file)) == least)
    }

    /// A library or a program shows the unit only if it has just one source.
    pub fn units(&self) -> Units {
        let unit = |file: &Binary| match &file.units[..] {
            [only] if !file.contents.kind.is_bundle() || file.contents.sources.len() <= 1 => {
                Some(only.clone())
            }
            _ => None,
        };
        // Link-time optimisation may give the very cubin that a compile gave too.
        let is_made_by_link = |file: &&Binary| {
            file.units.is_empty() && file.step.is_some_and(|step| self.reports.contains(&step))
        };
        let is_twin =
            self.has_kernels() && !self.is_relocatable() && self.files.iter().any(is_made_by_link);
        let compiled = self.witnesses().filter_map(unit);
        compiled.chain(is_twin.then_some(None)).collect()
    }

    /// Whether a step compiled it from a source, so that nothing about it has to be inferred.
    pub fn is_covered(&self) -> bool {
        self.files
            .iter()
            .any(|file| file.step.is_some() && !file.units.is_empty())
    }

    /// Whether a step wrote it as its own output, and did not just link it.
    pub fn is_compiled_by_step(&self) -> bool {
        (self.files.iter()).any(|file| {
            file.step.is_some()
                && file.is_own
                && !file.contents.kind.is_bundle()
                && !file.units.is_empty()
        })
    }

    /// One compile shows once among the objects, once among the `--keep` files of a kind, and once
    /// in each library. So the count is the largest of those, not their sum.
    pub fn copies(&self) -> u32 {
        let mut counts: HashMap<_, u32> = HashMap::new();
        for file in &self.files {
            let kind = file.contents.kind;
            *counts
                .entry((kind, kind.is_bundle().then_some(&file.label)))
                .or_default() += 1;
        }
        counts.into_values().max().unwrap_or(1)
    }
}

/// The compiles that gave a row. `None` is one whose source is unknown, or lies outside the repository.
pub type Units = BTreeSet<Option<Arc<Unit>>>;

pub fn for_each_unit(row: Function, units: &Units) -> Vec<Function> {
    let known = units.iter().flatten().count() as u32;
    let of = |unit: &Option<Arc<Unit>>| Function {
        copies: if unit.is_some() {
            1
        } else {
            row.copies.saturating_sub(known).max(1)
        },
        unit: unit.clone(),
        ..row.clone()
    };
    match known {
        0 => vec![row],
        _ => units.iter().map(of).collect(),
    }
}

impl Row<'_> {
    /// Objects that have the same code each register a copy of it, with an opt-in of its own.
    pub fn with_own_opt_ins(self, mut rows: Vec<Function>) -> Vec<Function> {
        if rows.len() > 1 {
            let objects = self
                .shared
                .files
                .iter()
                .filter(|file| file.contents.kind == Container::Object);
            let own = objects.filter_map(|file| {
                Some((
                    file.units.iter().exactly_one().ok()?,
                    file.launches.get(&self.id())?,
                ))
            });
            let own = HashMap::<_, _>::from_iter(own);
            for row in &mut rows {
                if let Some((all, own)) = row.launches.as_ref().zip(own.get(&row.unit)) {
                    row.launches = Some(Arc::new(all.for_copy(own)));
                }
            }
        }
        rows
    }
}

pub fn distinct(binaries: &[Binary]) -> Vec<SharedCubin<'_>> {
    let mut places = HashMap::new();
    let mut found: Vec<(&Cubin, Vec<&Binary>)> = Vec::new();
    for file in binaries {
        for cubin in &file.contents.cubins {
            let place = *places.entry(cubin.hash).or_insert_with(|| {
                found.push((cubin, Vec::new()));
                found.len() - 1
            });
            found[place].1.push(file);
        }
    }
    let mut kernels = found.iter().flat_map(|(cubin, _)| &cubin.kernels);
    let keeps_runtime = matches!(binaries, [only] if only.named) && kernels.all(is_device_runtime);
    let is_runtime = |cubin: &Cubin| {
        cubin.stage == Stage::Relocatable && cubin.kernels.iter().any(is_device_runtime)
    };
    found.retain(|(cubin, _)| keeps_runtime || !is_runtime(cubin));
    let shared = found.into_iter().map(|(cubin, files)| SharedCubin {
        is_own: cubin.is_offloaded || files.iter().any(|file| file.named || file.is_own),
        reports: Vec::new(),
        step_compiler: None,
        cubin,
        files,
        keeps_runtime,
    });
    shared.collect()
}

pub fn is_device_runtime(row: &Function) -> bool {
    let symbol = row.symbol.as_deref().unwrap_or_default();
    symbol.starts_with("__nv_static_") && symbol.contains(DEVICE_RUNTIME)
}

/// The device runtime's own functions are C functions, or static.
fn is_runtime_function(function: &Function) -> bool {
    let symbol = function.symbol.as_deref().unwrap_or_default();
    let name = symbol.trim_start_matches('_');
    is_device_runtime(function) || ["cuda", "cnp"].iter().any(|start| name.starts_with(start))
}
