use std::time::{Duration, SystemTime};

use super::*;
use crate::model::{Figures, Link};
use crate::read::binary::{Container, Contents, Cubin};

/// A kernel as a cubin shows it.
fn built(symbol: &str, registers: u32) -> Function {
    let figures = Figures {
        registers: Some(registers),
        stack: Some(16),
        shared: Some(0),
        launch_bound: Some(256),
        ..Figures::default()
    };
    Function::kernel(Some(symbol.into()), Some("sm_80".into()), figures)
}

/// ptxas's record of a kernel.
fn logged(symbol: &str, registers: u32, spills: u32) -> String {
    format!(
        "ptxas info    : Compiling entry function '{symbol}' for 'sm_80'\n{}\
         ptxas info    : Used {registers} registers\n",
        frame(symbol, spills)
    )
}

fn frame(symbol: &str, spills: u32) -> String {
    format!(
        "ptxas info    : Function properties for {symbol}\n    \
         16 bytes stack frame, {spills} bytes spill stores, {spills} bytes spill loads\n"
    )
}

fn linked_record(symbol: &str, registers: u32) -> String {
    format!(
        "nvlink info    : Function properties for '{symbol}':\n\
         nvlink info    : used {registers} registers, 16 stack, 0 bytes smem, 0 bytes lmem\n"
    )
}

fn cubin(hash: u128, stage: Stage, kernels: &[(&str, u32)]) -> Cubin {
    let link = if stage == Stage::Relocatable {
        Link::Missing
    } else {
        Link::Done
    };
    Cubin {
        hash,
        stage,
        arch: "sm_80".into(),
        compiler: Some(crate::model::Compiler::new("nvcc", "12.4")),
        kernels: kernels
            .iter()
            .map(|(name, n)| Function {
                link,
                ..built(name, *n)
            })
            .collect(),
        code: kernels
            .iter()
            .map(|(name, n)| ((*name).into(), u64::from(*n)))
            .collect(),
        has_separate_functions: stage == Stage::Linked,
        ..Cubin::default()
    }
}

fn whole(hash: u128, kernels: &[(&str, u32)]) -> Cubin {
    cubin(hash, Stage::Whole, kernels)
}

/// A file that the build wrote. Its name gives its kind, and objects are older than the rest.
fn written(label: &str, cubins: &[&Cubin]) -> Binary {
    let (kind, age) = match label.rsplit('.').next() {
        Some("o") => (Container::Object, 1),
        Some("cubin") => (Container::Cubin, 1),
        _ => (Container::Program, 2),
    };
    Binary {
        step: None,
        label: label.to_owned(),
        contents: Contents {
            kind,
            cubins: cubins.iter().map(|c| Arc::new((*c).clone())).collect(),
            ..Contents::default()
        },
        path: None,
        units: Vec::new(),
        sources: Vec::new(),
        launches: Default::default(),
        is_own: kind == Container::Object,
        named: false,
        in_build_folder: false,
        fresh: true,
        modified: SystemTime::UNIX_EPOCH + Duration::from_secs(age),
    }
}

/// An input that no build touched.
fn given(label: &str, cubins: &[&Cubin]) -> Binary {
    Binary {
        named: true,
        fresh: false,
        ..written(label, cubins)
    }
}

#[derive(Default)]
struct Machine {
    /// What each step printed.
    steps: Vec<String>,
    /// What a link in scratch gives, if there is a linker.
    scratch: Option<Cubin>,
}

impl Machine {
    /// Makes the file a step's output.
    fn step(&mut self, file: Binary, report: &[String]) -> Binary {
        self.steps.push(report.concat());
        Binary {
            step: Some(self.steps.len() - 1),
            ..file
        }
    }

    fn join(&mut self, lines: &[String], files: &[Binary], ran_build: bool) -> Measurement {
        let context = Context {
            is_apart: false,
            ran_build,
            partial: false,
            arch: None,
            wanted: None,
            link: &|_, _| {
                self.scratch
                    .clone()
                    .ok_or_else(|| anyhow::anyhow!("no linker"))
            },
        };
        let read = |text: &str| log::read(text.as_bytes(), "log").unwrap();
        let steps = self.steps.iter().map(|report| StepReport {
            log: read(report),
            ..StepReport::default()
        });
        join(read(&lines.concat()), steps.collect(), files, &context)
    }

    fn build(&mut self, kernels: &[String], files: &[Binary]) -> String {
        summary(&self.join(kernels, files, true))
    }
}

fn without_build(kernels: &[String], files: &[Binary]) -> String {
    summary(&Machine::default().join(kernels, files, false))
}

/// `symbol registers/spills`, with `x` for copies and `?` for no bound, then the diagnostics.
fn summary(measurement: &Measurement) -> String {
    let row = |kernel: &Function| {
        let (symbol, figures) = (kernel.symbol.as_deref().unwrap(), kernel.figures);
        let spills = figures
            .spill_stores
            .map_or("-".to_owned(), |n| n.to_string());
        let copies = (kernel.copies > 1).then(|| format!("x{}", kernel.copies));
        let bound = if figures.launch_bound.is_some() {
            ""
        } else {
            "?"
        };
        let registers = figures.registers.unwrap_or(0);
        format!(
            "{symbol} {registers}/{spills}{}{bound}",
            copies.unwrap_or_default()
        )
    };
    let rows = measurement.kernels.iter().chain(&measurement.functions);
    let mut parts: Vec<String> = rows.map(row).collect();
    parts.sort();
    let diagnostics = measurement.diagnostics.iter();
    parts.extend(diagnostics.map(|d| format!("{} {}", d.level, d.id())));
    parts.join(", ")
}

#[test]
fn one_compile_is_one_kernel_in_however_many_files() {
    let a = whole(1, &[("k", 32)]);
    let names = ["a.cubin", "a.o", "lib.so", "app"];
    let files = names.map(|name| written(name, &[&a]));
    assert_eq!(
        Machine::default().build(&[logged("k", 32, 8)], &files),
        "k 32/8"
    );
    let files = [
        given("a.o", &[&a]),
        given("b.o", &[&a]),
        given("lib.so", &[&a, &a]),
    ];
    assert_eq!(without_build(&[], &files), "k 32/-x2");
}

#[test]
fn namesakes_take_the_records_of_their_own_steps() {
    let (a, b) = (whole(1, &[("k", 32)]), whole(2, &[("k", 32)]));
    let mut machine = Machine::default();
    let files = [
        machine.step(written("a.o", &[&a]), &[logged("k", 32, 8)]),
        machine.step(given("b.o", &[&b]), &[logged("k", 32, 4), frame("f", 24)]),
    ];
    assert_eq!(machine.build(&[], &files), "f 0/24?, k 32/4, k 32/8");
}

#[test]
fn namesakes_that_differ_in_spills_alone_are_not_guessed_at() {
    let (a, b) = (whole(1, &[("k", 32)]), whole(2, &[("k", 32)]));
    let mut machine = Machine::default();
    let both = [logged("k", 32, 4), logged("k", 32, 8)];
    let files = [written("a.o", &[&a]), written("b.o", &[&b])];
    assert_eq!(machine.build(&both, &files), "k 32/4, k 32/8");
    assert_eq!(machine.build(&[], &[given("a.o", &[&a])]), "k 32/-");
}

#[test]
fn a_prebuilt_library_is_not_measured_even_if_it_shares_a_kernel() {
    let own = whole(1, &[("k", 32), ("empty", 4)]);
    let theirs = whole(2, &[("gemm", 200), ("empty", 4), ("k", 64)]);
    let log = [logged("k", 32, 0), logged("empty", 4, 0)];
    assert_eq!(
        Machine::default().build(&log, &[written("app", &[&theirs, &own])]),
        "empty 4/0, k 32/0, notice prebuilt-kernels"
    );
}

#[test]
fn a_relinked_library_brings_only_the_code_of_steps() {
    let (a, b) = (whole(1, &[("a", 32)]), whole(2, &[("b", 40)]));
    let mut machine = Machine::default();
    let mut files = vec![written("lib.so", &[&a, &b])];
    files.push(machine.step(written("a.o", &[&a]), &[logged("a", 32, 0)]));
    assert_eq!(
        machine.build(&[], &files),
        "a 32/0, notice prebuilt-kernels"
    );
    files.push(machine.step(given("b.o", &[&b]), &[logged("b", 40, 4)]));
    assert_eq!(machine.build(&[], &files), "a 32/0, b 40/4");
}

#[test]
fn an_object_written_in_silence_is_measured_with_a_warning() {
    let files = [written("a.o", &[&whole(1, &[("k", 32)])])];
    assert_eq!(
        Machine::default().build(&[], &files),
        "k 32/-, warning unlogged-kernels"
    );
}

#[test]
fn the_object_of_a_renamed_source_is_left_out() {
    let (old, new) = (whole(1, &[("k", 32)]), whole(2, &[("k", 40)]));
    let mut files = vec![given("old.o", &[&old]), given("new.o", &[&new])];
    assert_eq!(without_build(&[], &files), "k 32/-, k 40/-");
    files.push(given("lib.so", &[&new]));
    assert_eq!(without_build(&[], &files), "k 40/-, notice stale-object");
}

#[test]
fn linked_figures_win_and_take_the_spills_of_their_object() {
    let object = cubin(1, Stage::Relocatable, &[("k", 24)]);
    let linked = cubin(2, Stage::Linked, &[("k", 38)]);
    assert_eq!(
        without_build(&[], &[given("k.o", &[&object])]),
        "k 24/-, error unlinked-rdc"
    );
    assert_eq!(
        without_build(&[], &[given("lib.so", &[&object])]),
        "k 24/-, error unlinked-rdc"
    );
    let files = [given("k.o", &[&object]), given("link.o", &[&linked])];
    assert_eq!(without_build(&[logged("k", 24, 4)], &files), "k 38/4");

    let mut machine = Machine::default();
    let app = [written("app", &[&object, &linked])];
    assert_eq!(
        machine.build(&[logged("k", 24, 4), linked_record("k", 38)], &app),
        "k 38/4"
    );
    // Only the callee is compiled again, so the linker alone speaks of the kernel.
    let relinked = cubin(3, Stage::Linked, &[("k", 90)]);
    let record = linked_record("k", 90);
    let files = [
        machine.step(given("k.o", &[&object]), &[logged("k", 24, 4)]),
        machine.step(written("app", &[&object, &relinked]), &[record]),
    ];
    assert_eq!(machine.build(&[], &files), "k 90/4");
}

#[test]
fn a_link_that_only_the_log_saw_still_wins() {
    let files = [written(
        "k.o",
        &[&cubin(1, Stage::Relocatable, &[("k", 24)])],
    )];
    let log = [logged("k", 24, 4), linked_record("k", 38)];
    assert_eq!(Machine::default().build(&log, &files), "k 38/4");
}

#[test]
fn records_with_no_cubin_keep_their_count() {
    let log = [logged("a", 32, 0), logged("k", 40, 0), logged("k", 40, 0)];
    let files = [given("a.o", &[&whole(1, &[("a", 32)])])];
    assert_eq!(without_build(&log, &files), "a 32/0, k 40/0?, k 40/0?");
}

#[test]
fn an_old_link_does_not_hide_a_new_object() {
    let object = cubin(1, Stage::Relocatable, &[("k", 30)]);
    let linked = cubin(2, Stage::Linked, &[("k", 38)]);
    let app = Binary {
        modified: SystemTime::UNIX_EPOCH,
        ..given("app", &[&linked])
    };
    let files = [written("k.o", &[&object]), app];
    assert_eq!(
        Machine::default().build(&[logged("k", 30, 64)], &files),
        "k 30/64, k 38/-, notice maybe-stale, error unlinked-rdc"
    );
    let mut machine = Machine {
        scratch: Some(cubin(3, Stage::Linked, &[("k", 70)])),
        ..Machine::default()
    };
    assert_eq!(
        machine.build(&[logged("k", 30, 64)], &files),
        "k 38/-, k 70/64, notice maybe-stale"
    );
}

#[test]
fn a_disagreement_is_an_error_where_both_must_be_of_one_compile() {
    let (a, log) = (whole(1, &[("k", 40)]), [logged("k", 32, 0)]);
    let error = "k 40/-, error binary-disagrees";
    assert_eq!(without_build(&log, &[given("a.o", &[&a])]), error);
    let mut machine = Machine::default();
    assert_eq!(machine.build(&log, &[written("a.o", &[&a])]), error);
    assert_eq!(
        machine.build(&log, &[given("old.so", &[&a])]),
        "k 32/0?, k 40/-, warning binary-disagrees"
    );
}

#[test]
fn the_device_runtimes_kernels_are_nobodys() {
    let symbol = "__nv_static_51__e2ed4461_22_cuda_device_runtime_cu_7fda2f79_309047__Z6memcpy";
    let linked = cubin(1, Stage::Linked, &[(symbol, 20), ("k", 32)]);
    assert_eq!(
        without_build(&[linked_record(symbol, 20)], &[given("app", &[&linked])]),
        "k 32/-"
    );
}
