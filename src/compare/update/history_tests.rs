//! A model of a project under random edits. It knows which kernel is which, and so each right verdict.
//!
//! `REGGUARD_TEST_EDITS` sets the number of edits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{Selection, apply};
use crate::compare::judge;
use crate::config::baseline::{parse, print};
use crate::gpu::names;
use crate::model::{Figures, Function, Level, Measurement, Rule, Scope, Shard, Unit};

/// Too unlike to be taken for one another.
const FUNCTIONS: [&str; 3] = ["init", "reduce", "scan"];
/// As they are mangled.
const PARAMETERS: [&str; 3] = ["Pf", "Pd", "Pfi"];
/// Each loses occupancy against the one before.
const REGISTERS: [u32; 3] = [32, 64, 128];
const EDITS_OF_A_PROJECT: usize = 25;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Compile {
    File(usize),
    /// One source, into this output.
    Twice(&'static str),
    Generated(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Kernel {
    compile: Compile,
    function: String,
    parameters: &'static str,
    registers: u32,
}

#[derive(Clone, Debug, Default)]
struct Project {
    compiles: BTreeSet<Compile>,
    /// By an identity that regguard never sees.
    kernels: BTreeMap<usize, Kernel>,
}

struct Random(TestRng);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    fn one_of<T: Clone>(&mut self, all: impl IntoIterator<Item = T>) -> T {
        let all = Vec::from_iter(all);
        all[self.below(all.len())].clone()
    }

    fn kernel(&mut self, project: &Project) -> Kernel {
        Kernel {
            compile: self.one_of(&project.compiles).clone(),
            function: self.one_of(FUNCTIONS).to_owned(),
            parameters: self.one_of(PARAMETERS),
            registers: self.one_of(REGISTERS),
        }
    }
}

impl Compile {
    fn unit(&self, folder: &str) -> Arc<Unit> {
        let (source, output) = match self {
            Self::File(nth) => (format!("src/{nth}.cu"), format!("{nth}.o")),
            Self::Twice(target) => ("twice.cu".to_owned(), format!("{target}/twice.o")),
            Self::Generated(target) => (
                format!("{folder}/{target}/unity.cu"),
                format!("{target}/unity.o"),
            ),
        };
        Arc::new(Unit {
            source: source.into(),
            output: Some(format!("{folder}/{output}").into()),
            is_generated: matches!(self, Self::Generated(_)),
        })
    }
}

impl Project {
    /// A dozen files have one static kernel.
    fn new(random: &mut Random) -> Self {
        let mut project = Self::default();
        project.compiles.extend((0..12).map(Compile::File));
        project.compiles.extend(["f32", "f64"].map(Compile::Twice));
        project
            .compiles
            .extend(["app", "lib"].map(Compile::Generated));
        let namesake = random.kernel(&project);
        for nth in 0..random.one_of([12, 20, 30]) {
            let mut edited = project.clone();
            let mut kernel = random.kernel(&project);
            if nth < 12 {
                kernel = Kernel {
                    compile: Compile::File(nth),
                    registers: random.one_of([
                        namesake.registers,
                        namesake.registers,
                        kernel.registers,
                    ]),
                    ..namesake.clone()
                };
            }
            edited.kernels.insert(nth, kernel);
            if edited.is_valid() {
                project = edited;
            }
        }
        project
    }

    fn is_valid(&self) -> bool {
        let keys = (self.kernels.values()).map(|one| (&one.compile, &one.function, one.parameters));
        !self.kernels.is_empty() && BTreeSet::from_iter(keys).len() == self.kernels.len()
    }

    /// `fresh` is a number that no kernel or file has yet.
    fn edited(&self, random: &mut Random, fresh: usize) -> Self {
        let (mut new, to) = (self.clone(), random.kernel(self));
        let (&id, own) = random.one_of(&self.kernels);
        let mut change = |edit: &dyn Fn(&mut Kernel)| {
            let kernel = new.kernels.get_mut(&id).unwrap();
            kernel.registers = to.registers;
            edit(kernel);
        };
        match (random.below(10), &own.compile) {
            (0, _) => change(&|_| ()),
            (1, _) => change(&|kernel| kernel.parameters = to.parameters),
            (2, _) => change(&|kernel| kernel.compile = to.compile.clone()),
            (3, _) => change(&|kernel| kernel.function += &fresh.to_string()),
            (4, _) => drop(new.kernels.remove(&id)),
            // A header's kernel.
            (5, _) => (new.kernels.values_mut())
                .filter(|other| {
                    (&other.function, other.parameters) == (&own.function, own.parameters)
                })
                .for_each(|other| other.registers = to.registers),
            (6, Compile::File(_)) => {
                new.compiles.remove(&own.compile);
                new.kernels.retain(|_, other| other.compile != own.compile);
            }
            (7, Compile::File(_)) => {
                change(&|_| ());
                new.compiles.remove(&own.compile);
                new.compiles.insert(Compile::File(fresh));
                let moved = new
                    .kernels
                    .values_mut()
                    .filter(|other| other.compile == own.compile);
                moved.for_each(|other| other.compile = Compile::File(fresh));
            }
            (8, _) => {
                let compile = Compile::File(fresh);
                new.compiles.insert(compile.clone());
                new.kernels.insert(fresh, Kernel { compile, ..to });
            }
            _ => drop(new.kernels.insert(fresh, to)),
        }
        new
    }

    fn of(&self, compile: &Compile) -> Vec<&Kernel> {
        Vec::from_iter(self.kernels.values().filter(|one| one.compile == *compile))
    }

    fn build(&self, built: &BTreeSet<Compile>, folder: &str, old: &Self) -> Measurement {
        let mut run = Measurement::default();
        run.units.extend(built.iter().map(|one| one.unit(folder)));
        for kernel in built.iter().flat_map(|one| self.of(one)) {
            let symbol = format!(
                "_Z{}{}{}",
                kernel.function.len(),
                kernel.function,
                kernel.parameters
            );
            let figures = Figures {
                registers: Some(kernel.registers),
                spill_stores: Some(0),
                spill_loads: Some(0),
                stack: Some(0),
                cumulative_stack: Some(0),
                shared: Some(0),
                ..Figures::default()
            };
            for arch in ["sm_70", "sm_80"] {
                let row = Function::kernel(Some((&*symbol).into()), Some(arch.into()), figures);
                row.split_into([kernel.compile.unit(folder)], &mut run.kernels);
            }
        }
        let deleted = old.compiles.difference(&self.compiles);
        (run.deleted_sources).extend(deleted.map(|one| one.unit(folder).source.clone()));
        names::assign(&mut run);
        run
    }
}

fn updated(old: &Measurement, run: &Measurement, scope: &Scope) -> String {
    let selection = Selection {
        partial: scope.is_part(),
        is_shard: scope.shard.is_some(),
        ..Selection::default()
    };
    print(&apply(old, run, selection).baseline)
}

fn findings(baseline: &Measurement, run: &Measurement, scope: &Scope) -> BTreeSet<(Level, Rule)> {
    let report = judge(Some(baseline), run, &Default::default(), scope);
    assert!(report.is_storable(), "{:?}", report.diagnostics);
    let all = report
        .findings
        .iter()
        .map(|found| (found.level, found.rule));
    all.collect()
}

/// Each row's unit, signature, architecture and registers.
fn rows(text: &str) -> BTreeSet<(String, String, Option<u32>)> {
    let row = |row: &Function| {
        let (function, parameters) = (names::without_parameters(&row.name), names::parameters(row));
        let kernel = format!("{function}{parameters:?}{:?}", row.arch);
        (
            row.unit.as_ref().unwrap().to_string(),
            kernel,
            row.figures.registers,
        )
    };
    parse(text, "b.yml")
        .unwrap()
        .kernels
        .iter()
        .map(row)
        .collect()
}

/// Judges and stores one edit in every way, and returns the new baseline.
fn follow(old: &Project, new: &Project, text: &str, random: &mut Random) -> String {
    let scope = |partial, shard| Scope {
        partial,
        shard,
        ..Scope::default()
    };
    let (as_whole, as_part) = (scope(false, None), scope(true, None));
    let as_shard = scope(false, Some(Shard { index: 1, count: 2 }));
    let (baseline, folder) = (
        parse(text, "b.yml").unwrap(),
        random.one_of(["build", "out"]),
    );
    let worse = new.kernels.iter().filter(|(id, kernel)| {
        (old.kernels.get(id)).is_some_and(|was| kernel.registers > was.registers)
    });
    let worse = BTreeSet::from_iter(worse.map(|(_, kernel)| kernel.compile.clone()));
    let errors = |run: &Measurement, scope: &Scope| {
        let all = findings(&baseline, run, scope).into_iter();
        BTreeSet::from_iter(
            all.filter(|(level, _)| *level == Level::Error)
                .map(|(_, rule)| rule),
        )
    };
    let losses = BTreeSet::from_iter((!worse.is_empty()).then_some(Rule::Occupancy));

    let whole = new.build(&new.compiles, folder, old);
    let accepted = updated(&Measurement::default(), &whole, &as_whole);
    let case = format!("from\n{text}\nto\n{accepted}");
    assert_eq!(rows(&accepted).len(), 2 * new.kernels.len(), "{case}");
    assert_eq!(errors(&whole, &as_whole), losses, "{case}");
    assert_eq!(updated(&baseline, &whole, &as_whole), accepted, "{case}");
    let next = parse(&accepted, "b.yml").unwrap();
    assert_eq!(findings(&next, &whole, &as_whole), [].into(), "{case}");

    let is_touched = |one: &Compile| !old.compiles.contains(one) || old.of(one) != new.of(one);
    let also = random.one_of(&new.compiles);
    let (built, rest): (BTreeSet<_>, BTreeSet<_>) =
        (new.compiles.iter().cloned()).partition(|one| is_touched(one) || one == also);
    let part = new.build(&built, folder, old);
    assert_eq!(errors(&part, &as_part), losses, "{case}");
    assert_eq!(updated(&baseline, &part, &as_part), accepted, "{case}");
    assert_eq!(findings(&next, &part, &as_part), [].into(), "{case}");

    // The same part, from an incremental build that is meant to be whole.
    if !part.kernels.is_empty() {
        let mut expected = losses.clone();
        expected.extend(
            (rest.iter().any(|one| !new.of(one).is_empty())).then_some(Rule::MissingKernel),
        );
        assert_eq!(errors(&part, &as_whole), expected, "{case}");
        assert!(
            rows(&updated(&baseline, &part, &as_whole)).is_superset(&rows(&accepted)),
            "{case}"
        );
    }

    let halves: (BTreeSet<_>, BTreeSet<_>) =
        (new.compiles.iter().cloned()).partition(|_| random.below(2) == 0);
    let (mut together, mut stored) = (Measurement::default(), text.to_owned());
    for half in <[_; 2]>::from(halves) {
        let shard = new.build(&half, folder, old);
        let is_blamed = !errors(&shard, &as_shard).is_empty();
        assert!(!is_blamed || !half.is_disjoint(&worse), "{case}");
        stored = updated(&parse(&stored, "b.yml").unwrap(), &shard, &as_shard);
        together.absorb(shard);
    }
    assert!(rows(&stored).is_superset(&rows(&accepted)), "{case}");
    names::assign(&mut together);
    assert_eq!(errors(&together, &as_whole), losses, "{case}");
    assert_eq!(updated(&baseline, &together, &as_whole), accepted, "{case}");
    accepted
}

#[test]
fn every_way_to_run_gives_the_right_verdict_and_loses_no_row() {
    let edits = std::env::var("REGGUARD_TEST_EDITS").map_or(75, |count| count.parse().unwrap());
    let mut random = Random(TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]));
    let (mut project, mut text) = (Project::default(), String::new());
    for nth in 0..edits {
        if nth % EDITS_OF_A_PROJECT == 0 {
            project = Project::new(&mut random);
            let whole = project.build(&project.compiles, "build", &project);
            text = updated(&Measurement::default(), &whole, &Scope::default());
        }
        let mut tries = std::iter::repeat_with(|| project.edited(&mut random, 100 + nth));
        let edited = tries.find(Project::is_valid).unwrap();
        text = follow(&project, &edited, &text, &mut random);
        project = edited;
    }
}
