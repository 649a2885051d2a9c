//! What a log said of a cubin: its notes, and its spills in case it does not mark them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Binary;
use super::unit::{RowId, Unit};
use crate::model::{Compiler, Figures, Function, Text, Toolchain};
use crate::read::binary::Cubin;
use crate::read::log::without_clone_number;

/// How many checkouts that built one cubin are remembered.
const MAX_PROJECTS: usize = 16;
/// How many of one checkout's compiles of it are.
const MAX_COMPILES: usize = 16;

/// A kernel's spill stores, spill loads and performance notes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Said(u32, u32, Vec<Text>);

impl Said {
    pub fn of(record: &Function) -> Option<Self> {
        let figures = &record.figures;
        let notes = record.notes.clone();
        Some(Self(figures.spill_stores?, figures.spill_loads?, notes))
    }

    pub fn spills(&self) -> (u32, u32) {
        (self.0, self.1)
    }

    pub fn apply(&self, kernel: &mut Function) {
        kernel.notes_known = true;
        kernel.figures.spill_stores = Some(self.0);
        kernel.figures.spill_loads = Some(self.1);
        kernel.notes.clone_from(&self.2);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Callee {
    symbol: Option<Text>,
    arch: Option<Text>,
    figures: Figures,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memo {
    /// The working directories whose builds compiled it, the latest last.
    projects: Vec<String>,
    toolchain: Toolchain,
    /// In the cubin's order.
    kernels: Vec<Option<Said>>,
    /// The device functions that spill, if the cubin does not show them.
    functions: Vec<Callee>,
    /// Those of the latest project. Equal files give one cubin, so there may be several.
    #[serde(default)]
    compiles: Vec<Compile>,
}

/// A file that held the cubin, and the real path of the source that it was compiled from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Compile {
    output: Text,
    pub source: Text,
}

impl Compile {
    pub fn wrote(&self, file: &Binary, project: &str) -> bool {
        let path = file.path.as_ref().map(|path| Path::new(project).join(path));
        path.is_some_and(|path| path == Path::new(&*self.output))
    }
}

impl Memo {
    pub(super) fn fits(&self, cubin: &Cubin) -> bool {
        self.kernels.len() == cubin.kernels.len()
    }

    pub(super) fn is_of(&self, project: &str) -> bool {
        self.projects.iter().any(|known| known == project)
    }

    pub(super) fn compiler(&self) -> Option<&Compiler> {
        self.toolchain.compilers().next()
    }

    pub(super) fn kernel(&self, index: usize) -> Option<&Said> {
        self.kernels.get(index)?.as_ref()
    }

    pub(super) fn functions(&self) -> impl Iterator<Item = Function> {
        let row =
            |f: &Callee| Function::device_function(f.symbol.clone(), f.arch.clone(), f.figures);
        self.functions.iter().map(row)
    }

    pub(super) fn compiles(&self, project: &str) -> &[Compile] {
        match self.projects.last().is_some_and(|last| last == project) {
            true => &self.compiles,
            false => &[],
        }
    }

    fn add_compiles(&mut self, files: &[&Binary], project: &str) {
        let mut all = self.compiles(project).to_vec();
        for file in files {
            if let (Some(path), Some(source)) = (&file.path, &file.source_path) {
                all.retain(|known| !known.wrote(file, project));
                all.push(Compile {
                    output: Text::from(&*Path::new(project).join(path).to_string_lossy()),
                    source: source.clone(),
                });
            }
        }
        self.compiles = all.split_off(all.len().saturating_sub(MAX_COMPILES));
    }

    fn add_project(&mut self, project: &str) {
        self.projects.retain(|known| known != project);
        self.projects.push(project.to_owned());
        let excess = self.projects.len().saturating_sub(MAX_PROJECTS);
        self.projects.drain(..excess);
    }
}

/// The new or changed memos of the cubins that a build's log reports.
pub fn learn(
    units: &[Unit],
    said: &HashMap<RowId, Said>,
    functions: &[Function],
    toolchain: &Toolchain,
    project: &str,
) -> Vec<(u128, Memo)> {
    let reported: Vec<&Unit> = units.iter().filter(|unit| unit.is_reported).collect();
    let mut learned = Vec::new();
    for (unit, functions) in reported.iter().zip(functions_of(&reported, functions)) {
        let cubin = unit.cubin;
        let mut memo = unit.memo.clone().unwrap_or_else(|| Memo {
            projects: Vec::new(),
            toolchain: Some(toolchain.clone())
                .filter(|one| one.compilers().len() == 1)
                .unwrap_or_default(),
            kernels: vec![None; cubin.kernels.len()],
            functions,
            compiles: Vec::new(),
        });
        memo.add_compiles(&unit.files, project);
        memo.add_project(project);
        for (index, known) in memo.kernels.iter_mut().enumerate() {
            if let Some(said) = said.get(&(cubin.hash, index)) {
                *known = Some(said.clone());
            }
        }
        let is_empty = cubin.code.is_empty();
        if !is_empty && unit.memo.as_ref() != Some(&memo) {
            learned.push((cubin.hash, memo));
        }
    }
    learned
}

/// For each unit, the log's spilling functions that it holds.
fn functions_of(units: &[&Unit], logged: &[Function]) -> Vec<Vec<Callee>> {
    let mut functions = vec![Vec::new(); units.len()];
    if logged.is_empty() {
        return functions;
    }
    let mut holders: HashMap<&str, BTreeSet<usize>> = HashMap::new();
    for (place, unit) in units.iter().enumerate() {
        for name in unit
            .cubin
            .code
            .iter()
            .flat_map(|(symbol, _)| spellings(symbol))
        {
            holders.entry(name).or_default().insert(place);
        }
    }
    for row in logged {
        let name = row.symbol.as_deref().map(without_clone_number);
        let places = name
            .and_then(|name| holders.get(name))
            .into_iter()
            .flatten();
        let fits = |place: &usize| {
            row.arch
                .iter()
                .all(|arch| *arch == units[*place].cubin.arch)
        };
        let mut places: Vec<usize> = places.copied().filter(fits).collect();
        // It belongs to the compile that made it, not to each link that holds it.
        prefer(&mut places, |place| units[place].is_relocatable());
        let before: HashSet<&Text> = row.printed_after.iter().collect();
        prefer(&mut places, |place| {
            let kernels = units[place].cubin.kernels.iter();
            kernels
                .flat_map(|k| &k.symbol)
                .any(|symbol| before.contains(symbol))
        });
        for place in places
            .into_iter()
            .filter(|place| !units[*place].cubin.marks_spills)
        {
            functions[place].push(Callee {
                symbol: row.symbol.clone(),
                arch: row.arch.clone(),
                figures: row.figures,
            });
        }
    }
    functions
}

/// What a log may call a cubin's function: `$kernel$function` is the kernel's own copy.
pub fn spellings(symbol: &str) -> impl Iterator<Item = &str> {
    let symbol = without_clone_number(symbol);
    let tails = symbol
        .match_indices('$')
        .take(8)
        .map(|(at, _)| &symbol[at + 1..]);
    tails.chain([symbol])
}

/// Keeps only the better places, if there are any.
fn prefer(places: &mut Vec<usize>, is_better: impl Fn(usize) -> bool) {
    if places.iter().any(|place| is_better(*place)) {
        places.retain(|place| is_better(*place));
    }
}
