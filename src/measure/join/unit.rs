//! One cubin, however many files hold it.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::memo::Compile;
use super::{Binary, Context, Memo, is_device_runtime};
use crate::model::{Compiler, Function, MadeFrom, Text};
use crate::read::binary::{Container, Cubin, Stage};

pub struct Unit<'a> {
    pub cubin: &'a Cubin,
    /// Never empty. A file is listed once for each time that it holds the cubin.
    pub files: Vec<&'a Binary>,
    pub memo: Option<Memo>,
    /// It is measured. Anything else that a build writes is taken for a prebuilt library that it
    /// only copied or linked.
    pub is_own: bool,
    /// An earlier run in this directory compiled it.
    pub is_remembered: bool,
    /// The working directory, by which its memo is read.
    project: &'a str,
    /// This run's log has a record of each of its kernels.
    pub is_reported: bool,
    /// The device runtime's library is all that was given, so its kernels are what is wanted.
    keeps_runtime: bool,
}

/// A kernel in a cubin.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub unit: &'a Unit<'a>,
    pub index: usize,
    pub kernel: &'a Function,
}

/// The cubin's hash and the kernel's place in it.
pub type RowId = (u128, usize);

impl Row<'_> {
    pub fn id(&self) -> RowId {
        (self.unit.cubin.hash, self.index)
    }
}

impl<'a> Unit<'a> {
    /// The project's kernels, each with its index in the cubin.
    pub fn kernels(&self) -> impl Iterator<Item = (usize, &'a Function)> + use<'a> {
        let all = self.cubin.kernels.iter().enumerate();
        let keeps_runtime = self.keeps_runtime;
        all.filter(move |(_, kernel)| keeps_runtime || !is_device_runtime(kernel))
    }

    pub fn rows(&'a self) -> impl Iterator<Item = Row<'a>> {
        self.kernels().map(move |(index, kernel)| Row {
            unit: self,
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
        self.memo
            .as_ref()
            .and_then(Memo::compiler)
            .or(self.cubin.compiler.as_ref())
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
        let remembered = self.memo.iter().flat_map(Memo::functions);
        self.cubin
            .spilling
            .iter()
            .filter(is_own)
            .cloned()
            .chain(remembered)
            .map(|function| Function {
                made_from: self.made_from(),
                ..function
            })
            .collect()
    }

    /// The compiles that made it, or none unless all are known. A library does not say which of its
    /// sources gave which cubin, so there the run that compiled it must have seen that.
    pub fn made_from(&self) -> Box<[MadeFrom]> {
        let of_files = |is_object: bool| {
            let files = (self.files.iter()).filter(|file| file.is_object() == is_object);
            let sole = files.filter(|file| file.contents.sources.len() <= 1);
            Box::from_iter(sole.flat_map(|file| self.sources_of(file)))
        };
        let copies = self.copies() as usize;
        let seen = [true, false]
            .into_iter()
            .map(of_files)
            .find(|known| known.len() >= copies);
        let remembered = || {
            let paths = BTreeSet::from_iter(self.compiles().iter().map(|known| &known.source));
            (paths.len() == copies)
                .then(|| paths.into_iter().cloned().map(MadeFrom::Path).collect())
        };
        seen.or_else(remembered).unwrap_or_default()
    }

    fn compiles(&self) -> &[Compile] {
        (self.memo.as_ref()).map_or(&[], |memo| memo.compiles(self.project))
    }

    /// One for each source of a file that holds it.
    pub fn sources_of(&self, file: &Binary) -> Vec<MadeFrom> {
        let named = |name: &String| MadeFrom::Name {
            name: Text::from(&**name),
            binary: Text::from(&*file.label),
        };
        let remembered = || {
            let own = self
                .compiles()
                .iter()
                .find(|known| known.wrote(file, self.project))?;
            // The file may since have been made from other sources too, or from a renamed one.
            let source = Path::new(&*own.source);
            let is_its = |name: &String| {
                [source.file_name(), source.file_stem()].contains(&Some(name.as_ref()))
            };
            file.contents
                .sources
                .iter()
                .all(is_its)
                .then_some(&own.source)
        };
        match file.source_path.as_ref().or_else(remembered) {
            Some(path) => vec![MadeFrom::Path(path.clone())],
            None => file.contents.sources.iter().map(named).collect(),
        }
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

impl Binary {
    /// The name of its source, if it has just one.
    pub fn source_name(&self) -> Option<Text> {
        match &self.contents.sources[..] {
            [only] => Some(Text::from(&**only)),
            _ => None,
        }
    }

    /// Whether it is a compile's object. A device link's object names no source.
    pub fn is_compiled_object(&self) -> bool {
        self.is_object() && !self.contents.sources.is_empty()
    }

    pub fn is_object(&self) -> bool {
        self.contents.kind == Container::Object
    }
}

pub fn distinct<'a>(binaries: &'a [Binary], context: &Context<'a>) -> Vec<Unit<'a>> {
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
    let unit = |(cubin, files): (&'a Cubin, Vec<&'a Binary>)| {
        let memo = (context.recall)(cubin.hash).filter(|memo| memo.fits(cubin));
        let is_remembered = memo
            .as_ref()
            .is_some_and(|memo| memo.is_of(context.project));
        Unit {
            is_own: is_remembered
                || cubin.is_offloaded
                || files
                    .iter()
                    .any(|file| file.named || file.compiled || file.claimed && cubin.is_unreported),
            is_remembered,
            project: context.project,
            is_reported: false,
            cubin,
            files,
            memo,
            keeps_runtime,
        }
    };
    let is_runtime = |cubin: &Cubin| {
        cubin.stage == Stage::Relocatable && cubin.kernels.iter().any(is_device_runtime)
    };
    found
        .into_iter()
        .filter(|(cubin, _)| keeps_runtime || !is_runtime(cubin))
        .map(unit)
        .collect()
}

/// The device runtime's own functions are C functions, or static.
fn is_runtime_function(function: &Function) -> bool {
    let symbol = function.symbol.as_deref().unwrap_or_default();
    let name = symbol.trim_start_matches('_');
    is_device_runtime(function) || ["cuda", "cnp"].iter().any(|start| name.starts_with(start))
}
