//! Random edits to a project with overloads and static namesakes, each accepted from the files that it touched.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{Selection, apply};
use crate::compare::judge;
use crate::config::baseline::{parse, print};
use crate::gpu::names;
use crate::model::arbitrary::config;
use crate::model::{Figures, Function, Level, Measurement, Scope, Text};

const FILES: [&str; 4] = ["a.cu", "b.cu", "c.cu", "d.cu"];
/// As they are mangled. The names are too unlike to be taken for a rename.
const FUNCTIONS: [&str; 3] = ["4init", "6reduce", "4scanILi8EEv"];
const PARAMETERS: [&str; 3] = ["Pf", "Pd", "Pfi"];
/// Each loses occupancy against the one before.
const REGISTERS: [u32; 3] = [32, 64, 128];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Kernel {
    file: &'static str,
    function: &'static str,
    parameters: &'static str,
}

type Project = BTreeMap<Kernel, u32>;

#[derive(Clone, Copy, Debug)]
enum Edit {
    Add,
    Remove,
    Registers,
    /// The registers of every file's copy.
    Header,
    Parameters,
    Move,
    DeleteFile,
}

#[derive(Clone, Debug)]
struct Step {
    edit: Edit,
    of: Index,
    /// What the edit takes its values from.
    to: (Kernel, u32),
    also_built: Option<&'static str>,
}

fn any_kernel() -> impl Strategy<Value = (Kernel, u32)> {
    let kernel = (select(&FILES), select(&FUNCTIONS), select(&PARAMETERS));
    let kernel = kernel.prop_map(|(file, function, parameters)| Kernel {
        file,
        function,
        parameters,
    });
    (kernel, select(&REGISTERS))
}

fn any_step() -> impl Strategy<Value = Step> {
    use Edit::*;
    let edit = select(&[
        Add, Add, Remove, Registers, Header, Parameters, Move, DeleteFile,
    ]);
    (
        edit,
        any::<Index>(),
        any_kernel(),
        prop::option::of(select(&FILES)),
    )
        .prop_map(|(edit, of, to, also_built)| Step {
            edit,
            of,
            to,
            also_built,
        })
}

impl Step {
    /// The project afterwards, and whether a kernel in it got worse.
    fn on(&self, old: &Project) -> Option<(Project, bool)> {
        let (mut new, (to, registers)) = (old.clone(), self.to);
        let (&own, &had) = old.iter().nth(self.of.index(old.len().max(1)))?;
        let is_copy = |other: &Kernel| {
            Kernel {
                file: own.file,
                ..*other
            } == own
        };
        let mut change = |into: Kernel| {
            new.remove(&own);
            new.insert(into, registers)
                .is_none()
                .then_some(registers > had)
        };
        let is_worse = match self.edit {
            Edit::Registers => change(own)?,
            Edit::Parameters => change(Kernel {
                parameters: to.parameters,
                ..own
            })?,
            Edit::Move => change(Kernel {
                file: to.file,
                ..own
            })?,
            Edit::Add => new.insert(to, registers).is_none().then_some(false)?,
            Edit::Remove => new.remove(&own).map(|_| false)?,
            Edit::Header => {
                let copies = new.iter_mut().filter(|(other, _)| is_copy(other));
                copies
                    .map(|(_, had)| std::mem::replace(had, registers))
                    .min()?
                    < registers
            }
            Edit::DeleteFile => {
                new.retain(|other, _| other.file != own.file);
                false
            }
        };
        Some((new, is_worse))
    }
}

fn files(project: &Project) -> BTreeSet<&'static str> {
    project.keys().map(|kernel| kernel.file).collect()
}

fn build(project: &Project, built: &BTreeSet<&str>, baseline: &Measurement) -> Measurement {
    let mut run = Measurement::default();
    let kernels = project.iter().filter(|(one, _)| built.contains(one.file));
    for (kernel, &registers) in kernels {
        let symbol = format!("_Z{}{}", kernel.function, kernel.parameters);
        let figures = Figures {
            registers: Some(registers),
            spill_stores: Some(0),
            spill_loads: Some(0),
            stack: Some(0),
            cumulative_stack: Some(0),
            shared: Some(0),
            ..Figures::default()
        };
        run.sources.insert(kernel.file.into());
        run.kernels.extend(["sm_70", "sm_80"].map(|arch| Function {
            files: [Text::from(kernel.file)].into_iter().collect(),
            source_listed: true,
            ..Function::kernel(Some((&*symbol).into()), Some(arch.into()), figures)
        }));
    }
    let is_deleted = |file: &&Text| !files(project).contains(&***file);
    run.deleted_sources = baseline
        .sources
        .iter()
        .filter(is_deleted)
        .cloned()
        .collect();
    names::assign(&mut run);
    run
}

fn updated(old: &Measurement, run: &Measurement, partial: bool) -> String {
    let selection = Selection {
        partial,
        ..Selection::default()
    };
    print(&apply(old, run, selection).baseline)
}

fn levels(baseline: &Measurement, run: &Measurement, partial: bool) -> Vec<Level> {
    let scope = Scope {
        partial,
        ..Scope::default()
    };
    let report = judge(Some(baseline), run, &Default::default(), &scope);
    assert!(report.is_storable(), "{:?}", report.diagnostics);
    report.findings.iter().map(|found| found.level).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_part_is_judged_and_stored_as_the_whole_build_is(
        kernels in prop::collection::vec(any_kernel(), 1..10),
        steps in prop::collection::vec(any_step(), 1..6),
    ) {
        let (mut project, none) = (Project::from_iter(kernels), Measurement::default());
        let mut text = updated(&none, &build(&project, &files(&project), &none), false);
        for step in steps {
            let Some((edited, is_worse)) = step.on(&project).filter(|(new, _)| !new.is_empty()) else { continue };
            let [old, new] = [&project, &edited].map(BTreeSet::from_iter);
            let touched = old.symmetric_difference(&new).map(|(kernel, _)| kernel.file);
            let touched = BTreeSet::from_iter(touched.chain(step.also_built));
            let baseline = parse(&text, "b.yml").unwrap();
            let part = build(&edited, &touched, &baseline);
            let whole = build(&edited, &files(&edited), &baseline);
            for (run, partial) in [(&whole, false), (&part, true)] {
                let fails = levels(&baseline, run, partial).contains(&Level::Error);
                prop_assert_eq!(fails, is_worse, "partial: {}\n{}", partial, text);
            }

            let accepted = updated(&baseline, &part, true);
            prop_assert_eq!(&accepted, &updated(&none, &whole, false), "from\n{}", text);
            prop_assert_eq!(&accepted, &updated(&baseline, &whole, false), "from\n{}", text);
            let baseline = parse(&accepted, "b.yml").unwrap();
            prop_assert_eq!(levels(&baseline, &whole, false), []);
            prop_assert_eq!(levels(&baseline, &part, true), []);
            (project, text) = (edited, accepted);
        }
    }
}
