//! One cubin, however many files hold it.

use std::collections::HashMap;
use std::time::SystemTime;

use super::{Binary, Memo, Past, is_device_runtime};
use crate::measure::binary::{Container, Cubin, Stage};
use crate::model::{Compiler, Function};

pub struct Unit<'a> {
    pub cubin: &'a Cubin,
    /// Never empty. A file is listed once for each time that it holds the cubin.
    files: Vec<&'a Binary>,
    /// How many compiles gave it.
    pub copies: u32,
    pub memo: Option<Memo>,
    /// It is the project's whether or not the log speaks of it. Anything else that a build
    /// writes may be a prebuilt library that it only copied or linked.
    pub is_own: bool,
    /// The build wrote a file that holds it.
    pub is_fresh: bool,
    /// No older file holds it.
    pub is_new: bool,
    /// It is in a program beside final code, so the device linker had it at hand.
    pub is_in_program: bool,
    /// The device runtime's library is all that was given, so its kernels are what is wanted.
    keeps_runtime: bool,
}

impl<'a> Unit<'a> {
    fn new(cubin: &'a Cubin, files: Vec<&'a Binary>, past: &Past) -> Self {
        let memo = (past.recall)(cubin.hash).filter(|memo| memo.fits(cubin));
        let is_own_file = |file: &&Binary| file.named || file.contents.kind == Container::Object;
        let is_program = |file: &&Binary| {
            let mut cubins = file.contents.cubins.iter();
            matches!(file.contents.kind, Container::Program | Container::Wheel)
                && cubins.any(|cubin| cubin.stage != Stage::Relocatable)
        };
        Self {
            cubin,
            copies: copies(&files),
            is_own: files.iter().any(is_own_file)
                || memo.as_ref().is_some_and(|memo| memo.is_of(past.project)),
            is_fresh: files.iter().any(|file| file.fresh),
            is_new: files.iter().all(|file| file.fresh),
            is_in_program: files.iter().any(is_program),
            keeps_runtime: false,
            memo,
            files,
        }
    }

    /// The project's kernels, each with its index in the cubin.
    pub fn kernels(&self) -> impl Iterator<Item = (usize, &'a Function)> + use<'a> {
        let all = self.cubin.kernels.iter().enumerate();
        let keeps_runtime = self.keeps_runtime;
        all.filter(move |(_, kernel)| keeps_runtime || !is_device_runtime(kernel))
    }

    pub fn is_relocatable(&self) -> bool {
        self.cubin.stage == Stage::Relocatable
    }

    /// The build wrote it as one compile's own output, not just as part of a library.
    pub fn is_fresh_output(&self) -> bool {
        let is_output = |file: &&Binary| file.fresh && !file.contents.kind.is_bundle();
        self.files.iter().any(is_output)
    }

    /// The file that says most about where it came from.
    pub fn label(&self) -> &'a str {
        let object = self
            .files
            .iter()
            .find(|f| f.contents.kind == Container::Object);
        &object.unwrap_or(&self.files[0]).label
    }

    pub fn compiler(&self) -> Option<&Compiler> {
        self.memo
            .as_ref()
            .and_then(Memo::compiler)
            .or(self.cubin.compiler.as_ref())
    }

    /// When a file of such a kind that holds it was last written.
    fn written(&self, keep: impl Fn(Container) -> bool) -> Option<SystemTime> {
        let files = self.files.iter().filter(|file| keep(file.contents.kind));
        files.map(|file| file.modified).max()
    }
}

pub fn distinct<'a>(binaries: &'a [Binary], past: &Past) -> Vec<Unit<'a>> {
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
    let unit = |(cubin, files)| Unit {
        keeps_runtime,
        ..Unit::new(cubin, files, past)
    };
    found.into_iter().map(unit).collect()
}

/// One compile shows once among the objects, once among the `--keep` files of a kind, and once
/// in each library. So the count is the largest of those, not their sum.
fn copies(files: &[&Binary]) -> u32 {
    let mut counts: HashMap<_, u32> = HashMap::new();
    for file in files {
        let kind = file.contents.kind;
        let bundle = kind.is_bundle().then_some(&file.label);
        *counts.entry((kind, bundle)).or_default() += 1;
    }
    counts.into_values().max().unwrap_or(1)
}

/// Removes what a renamed or moved source left behind, and returns the files: an object that
/// no library holds, all of whose kernels a newer library took from other objects.
pub fn remove_stale<'a>(units: &mut Vec<Unit<'a>>) -> Vec<&'a str> {
    let mut linked = HashMap::new();
    for unit in units.iter() {
        let in_object = unit.written(|kind| kind == Container::Object);
        if let Some(time) = in_object.and(unit.written(Container::is_bundle)) {
            for (_, kernel) in unit.kernels() {
                let newest = linked.entry((&kernel.symbol, &kernel.arch)).or_insert(time);
                *newest = time.max(*newest);
            }
        }
    }
    let is_stale = |unit: &mut Unit<'a>| {
        let written = unit.written(|kind| kind == Container::Object);
        let is_replaced = |(_, kernel): (_, &'a Function)| {
            linked.get(&(&kernel.symbol, &kernel.arch)).copied() > written
        };
        written.is_some()
            && !unit.is_fresh
            && unit.written(Container::is_bundle).is_none()
            && unit.kernels().next().is_some()
            && unit.kernels().all(is_replaced)
    };
    let stale = units.extract_if(.., is_stale);
    stale.map(|unit| unit.label()).collect()
}
