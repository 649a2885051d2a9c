//! Kernels that are compiled at run time: Triton's, with no GPU, and CuPy's cache.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{BASELINE, Ended, Project, Run, cuda};

const KERNELS: &str = include_str!("../../examples/triton/kernels.py");
const COMPILE: &str = include_str!("../../examples/triton/compile_kernels.py");
const RUN: &str = "-- python3 compile_kernels.py";

/// An edit of `KERNELS`: what is there, and what it becomes.
type Edit = (&'static str, &'static str);

/// It takes the small tile from 64 registers to 70.
const SCALED: Edit = (
    "total.to(",
    "(total * tl.load(b + rows[:, None] * 3 + columns[None, :])).to(",
);
const OTHER_TILE: Edit = ("\"TILE\": 128", "\"TILE\": 16");
const MORE_STAGES: Edit = (
    "128}, num_warps=4, num_stages=3",
    "128}, num_warps=4, num_stages=7",
);

fn tile(size: u32, stages: u32) -> String {
    format!(
        "matmul<TILE={size}, num_warps=4, num_stages={stages}>(*fp16:16, *fp16:16, *fp16:16, i32:16)"
    )
}

fn triton() -> PathBuf {
    let folder = std::env::var_os("REGGUARD_TEST_TRITON");
    folder.map(PathBuf::from).expect(
        "set REGGUARD_TEST_TRITON to the folder of `pip install --no-deps --target FOLDER triton==3.9.0`",
    )
}

/// The example, with Triton's cache in `cache`.
struct Example(Project);

impl Example {
    fn new() -> Self {
        let project = Project::new();
        project
            .write("kernels.py", KERNELS)
            .write("compile_kernels.py", COMPILE)
            .write(".gitignore", "cache*/\nold/\n");
        Self(project)
    }

    fn with_baseline() -> Self {
        let example = Self::new();
        example.run(&format!("update {RUN}")).exits(0);
        example
    }

    fn edit(&self, edits: &[Edit]) {
        let edited = edits.iter().fold(KERNELS.to_owned(), |text, (old, new)| {
            assert!(text.contains(old), "{old}");
            text.replacen(old, new, 1)
        });
        self.0.write("kernels.py", edited);
    }

    fn start(&self, mut command: Command, cache: &str) -> Ended {
        let path = std::env::join_paths([triton(), self.0.path("site")]).unwrap();
        Run::of(
            command
                .env("PYTHONPATH", path)
                .env("PYTHONDONTWRITEBYTECODE", "1")
                .env("TRITON_DEFAULT_FP_FUSION", "1")
                .env("TRITON_CACHE_DIR", self.0.path(cache)),
        )
    }

    fn run(&self, line: &str) -> Ended {
        let mut command = self.0.command(&[]);
        command.args(shlex::split(line).unwrap());
        self.start(command, "cache")
    }

    fn check(&self) -> Ended {
        self.run(&format!("check --format json {RUN}"))
    }

    /// Compiles the kernels without regguard.
    fn fill(&self, cache: &str) {
        let mut command = self.0.program("python3");
        command.arg("compile_kernels.py");
        self.start(command, cache).exits(0);
    }
}

/// Each finding as `rule name`.
fn findings(run: &Run) -> Vec<String> {
    let spell = |finding: &Value| {
        let [rule, name] = ["rule", "name"].map(|key| finding[key].as_str().unwrap());
        format!("{rule} {name}")
    };
    let report = run.json();
    let all = report["findings"].as_array().unwrap();
    all.iter().map(spell).collect()
}

/// The manual's first block in this language.
fn manual(language: &str) -> &'static str {
    let blocks = include_str!("../../docs/triton.md").split("```");
    let mut own = blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    own.next().unwrap()
}

fn both_tiles() -> BTreeMap<String, u64> {
    let row = |(size, registers)| (tile(size, 3) + " sm_90a", registers);
    [(64, 64), (128, 168)].map(row).into()
}

#[test]
#[ignore = "needs Triton"]
fn a_run_gives_the_same_rows_from_a_compile_and_from_the_cache_and_wherever_the_def_is() {
    let example = Example::new();
    let show = || example.run(&format!("show --format json {RUN}")).exits(0);
    let (cold, warm) = (show(), show());
    assert_eq!(cuda::registers(&cold), both_tiles());
    assert_eq!(cold.json(), warm.json());
    let measurement = cold.json();
    assert_eq!(measurement["diagnostics"], json!([]));
    assert_eq!(measurement["toolchain"], "ptxas 13.4.59, triton 3.9.0");
    let large = &measurement["kernels"][0];
    assert_eq!(
        (&large["launches"], &large["spill_stores"]),
        (
            &json!([{"threads": 128, "dynamic_shared": 49152, "origin": "triton"}]),
            &json!(0)
        )
    );

    example.0.write("saved.json", &cold.stdout);
    example.run("update saved.json").exits(0);
    let baseline = example.0.read(BASELINE);
    example.edit(&[("CONFIGS =", "\n\n\nCONFIGS =")]);
    assert_eq!(findings(&example.check().exits(0)), [""; 0]);
    example.run(&format!("update {RUN}")).exits(0);
    assert_eq!(example.0.read(BASELINE), baseline);
}

#[test]
#[ignore = "needs Triton"]
fn neither_a_replaced_tile_nor_an_old_entry_hides_a_regression_and_the_pin_mends_it() {
    let example = Example::with_baseline();
    example.edit(&[OTHER_TILE]);
    let replaced = [
        format!("removed-kernel {}", tile(128, 3)),
        format!("new-kernel {}", tile(16, 3)),
    ];
    assert_eq!(findings(&example.check().exits(0)), replaced);

    // The cache still has the old code of each tile.
    example.edit(&[OTHER_TILE, SCALED]);
    let run = example.check().exits(1);
    assert_eq!(findings(&run)[0], format!("occupancy {}", tile(64, 3)));
    assert_eq!(findings(&run)[1..], replaced);
    let finding = &run.findings("occupancy")[0];
    let line = 1 + (KERNELS.lines().position(|line| line.starts_with("def "))).unwrap();
    assert_eq!(
        finding["location"],
        json!({"path": "kernels.py", "line": line})
    );
    let [fix] = &finding["fixes"].as_array().unwrap()[..] else {
        panic!("{run}")
    };
    assert_eq!([&fix["text"], &fix["status"]], ["maxnreg=64", "verified"]);

    let text = example.run(&format!("check {RUN}")).exits(1);
    assert!(text.stdout.contains(manual("text")), "{text}");
    assert!(COMPILE.contains(manual("python")));

    example.edit(&[OTHER_TILE, SCALED, ("64},", "64}, maxnreg=64,")]);
    let pinned = example.check().exits(0);
    assert_eq!(findings(&pinned), replaced);
    let shown = example
        .run(&format!("show --format json {RUN}"))
        .exits(0)
        .json();
    let row = shown["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == tile(64, 3));
    for figure in ["registers", "spill_stores", "stack"] {
        assert_eq!(row.unwrap()[figure], fix["result"][figure], "{figure}");
    }
}

#[test]
#[ignore = "needs Triton"]
fn a_limit_is_rejected_if_it_harms_what_shares_its_launch() {
    let example = Example::new();
    let plain = |text: &str| {
        let (head, rest) = text.split_once("@triton.autotune").unwrap();
        head.to_owned() + &rest[rest.find("@triton.jit").unwrap()..]
    };
    let script = COMPILE.replace(
        "matmul.warmup(matrix, matrix, matrix, 4096,",
        "for tile in (64, 128): matmul.warmup(matrix, matrix, matrix, 4096, TILE=tile,",
    );
    example
        .0
        .write("compile_kernels.py", script)
        .write("kernels.py", plain(KERNELS));
    example.run(&format!("update {RUN}")).exits(0);
    example
        .0
        .write("kernels.py", plain(&KERNELS.replace(SCALED.0, SCALED.1)));
    let findings = example.check().exits(1).findings("occupancy");
    let fix = &findings
        .iter()
        .find(|found| found["name"] == tile(64, 3))
        .unwrap()["fixes"][0];
    assert_eq!(fix["status"], "rejected");
    assert!(fix["note"].as_str().unwrap().contains("TILE=128"), "{fix}");
}

#[test]
#[ignore = "needs Triton"]
fn more_stages_and_new_spills_fail() {
    let example = Example::with_baseline();
    example.edit(&[MORE_STAGES]);
    let run = (example.check().exits(1)).says("dynamic shared memory 49152 → 114688 bytes");
    assert_eq!(findings(&run)[0], format!("occupancy {}", tile(128, 7)));

    example.edit(&[("128},", "128}, maxnreg=96,")]);
    let run = example.check().exits(1).says("maxnreg=168");
    assert_eq!(findings(&run), [format!("spills {}", tile(128, 3))]);
    assert_eq!(run.findings("spills")[0]["fixes"][0]["value"], json!(168));
    assert_eq!(run.findings("spills")[0]["fixes"][0]["status"], "verified");

    let waiver = "kernels:\n  - {match: matmul, rules: {spills: off}}\n";
    example.0.write("policy.yml", waiver);
    (example.run(&format!("check --policy policy.yml {RUN}"))).exits(0);
}

#[test]
#[ignore = "needs Triton"]
fn a_kernel_that_was_not_called_is_missing_and_one_whose_def_is_gone_is_removed() {
    const FILL: &str = "\n@triton.jit\ndef fill(p):\n    tl.store(p, 1)\n";
    let example = Example::new();
    let with_fill = |module: &str| {
        let call =
            format!("    __import__('{module}').fill.warmup(matrix, grid=(1,))\n    matmul.warmup");
        COMPILE.replace("    matmul.warmup", &call)
    };
    let name = "fill<num_warps=4, num_stages=3>(*fp16:16)";
    let head = "import triton\nimport triton.language as tl\n";
    for (module, rest) in [("kernels", KERNELS), ("other", head)] {
        let file = format!("{module}.py");
        let project = example.0.write(&file, rest.to_owned() + FILL);
        project.write("compile_kernels.py", with_fill(module));
        example.run(&format!("update {RUN}")).exits(0);
        let baseline = project.read(BASELINE);

        project.write("compile_kernels.py", COMPILE);
        let run = example.check().exits(1);
        assert_eq!(findings(&run), [format!("missing-kernel {name}")]);
        example.run(&format!("update --partial {RUN}")).exits(0);
        assert_eq!(project.read(BASELINE), baseline);

        project.write(&file, rest);
        let run = example.check().exits(0);
        assert_eq!(findings(&run), [format!("removed-kernel {name}")]);
    }
}

#[test]
#[ignore = "needs Triton"]
fn child_processes_are_recorded_and_the_users_listener_still_hears() {
    let example = Example::new();
    example.0.write(
        "suite.py",
        r#"
import multiprocessing, os, shutil, subprocess, sys, triton, compile_kernels

triton.knobs.compilation.listener = lambda cache_hit, **rest: print("heard", cache_hit, flush=True)
fork = multiprocessing.get_context("fork").Process(target=compile_kernels.main)
fork.start()
fork.join()
subprocess.run([sys.executable, "compile_kernels.py"], check=True)
shutil.rmtree(os.environ["TRITON_CACHE_DIR"])
"#,
    );
    let run = example.run("show --format json -- env TRITON_DUMP_PTXAS_LOG=1 python3 suite.py");
    let run = run.exits(0);
    assert_eq!(run.stderr.matches("heard False").count(), 2, "{run}");
    assert_eq!(cuda::registers(&run), both_tiles());
    assert_eq!(run.json()["kernels"][0]["copies"], 1);
    assert_eq!(run.json()["diagnostics"], json!([]));
}

#[test]
#[ignore = "needs Triton"]
fn any_constexpr_gives_a_name_that_is_the_same_in_each_process() {
    let example = Example::new();
    example.0.write(
        "odd.py",
        r#"
import triton, triton.language as tl, compile_kernels
from triton.runtime.jit import MockTensor

class Plain: pass

@triton.jit
def twice(x):
    return x * 2

def test():
    @triton.jit
    def apply(p, sizes, bias, F: tl.constexpr, T: tl.constexpr, MODE: tl.constexpr, O: tl.constexpr):
        tl.store(p, F(tl.load(p)).to(T) + sizes[0])
    apply.warmup(MockTensor(tl.float32), (7, 1), None, twice, tl.float16, "a, <b", Plain(), grid=(1,))

triton.runtime.driver.set_active(compile_kernels.NoGpu())
test()
"#,
    );
    example.run("update -- python3 odd.py").exits(0).says(
        "test::apply<F=twice, T=fp16, MODE='a%2C %3Cb', O=(__main__.Plain object), num_warps=4, num_stages=3>\
         (*fp32:16, (i32, 1), None)",
    );
    (example.run("check -- python3 odd.py").exits(0)).says("no findings");
}

#[test]
#[ignore = "needs Triton"]
fn a_python_that_escapes_the_hook_is_no_pass() {
    let example = Example::with_baseline();
    let unhooked = format!(
        "-- env PYTHONPATH={} python3 compile_kernels.py",
        triton().display()
    );
    let run = example.run(&format!("check {unhooked}")).exits(4);
    run.says("error[unmeasured-compile]")
        .says("compile_kernels.py` loaded Triton");
    let run = example.run("check -- python3 -c 'import triton'").exits(4);
    run.says("imported Triton, but compiled no kernel");
}

#[test]
#[ignore = "needs Triton"]
fn a_bare_cache_passes_nothing_that_it_cannot_tell() {
    let example = Example::new();
    example.fill("old");
    let run = example.run("diff old old").exits(0);
    run.says("notice[ambiguous-cache]")
        .says("entries of matmul cannot be told apart");

    for (cache, edits) in [
        ("cache-tiles", &[OTHER_TILE, SCALED][..]),
        ("cache-stages", &[MORE_STAGES]),
    ] {
        example.edit(edits);
        example.fill(cache);
        let run = example.run(&format!("diff old {cache}")).exits(4);
        run.says("error[ambiguous-cache]");
    }
    example.run("update old").exits(0);
    example.edit(&[SCALED]);
    example.fill("old");
    (example.run("check old").exits(4)).says("error[ambiguous-cache]");

    // With one entry there is nothing to mistake.
    let one_tile = ("triton.Config({\"TILE\": 64}", "# ");
    example.edit(&[one_tile]);
    example.fill("cache-one");
    example.edit(&[one_tile, MORE_STAGES]);
    example.fill("cache-deep");
    let run = example.run("diff cache-one cache-deep").exits(1);
    run.says("49152 → 114688 bytes");
    example.edit(&[one_tile, ("128},", "128}, maxnreg=96,")]);
    example.fill("cache-pinned");
    let run = example.run("diff cache-one cache-pinned").exits(1);
    run.says("at kernels.py:").says("maxnreg=168");
}

#[test]
#[ignore = "needs Triton"]
fn a_first_version_baseline_of_a_cache_stays_green_and_still_gates() {
    let example = Example::new();
    let row = |registers| format!("{{registers: {registers}, launch_bound: 128, spills: unknown}}");
    let (small, large) = (row(64), row(168));
    example.0.write(
        BASELINE,
        format!("version: 1\ntoolchain: nvcc 13.4.59\nkernels:\n  - name: \"matmul\"\n    sm_90a: [{small}, {large}]\n"),
    );
    example.fill("cache");
    (example.run("check cache").exits(0)).says("checked, 1 notice");
    for inputs in ["", "cache"] {
        let run = example.run(&format!("check --format json {inputs} {RUN}"));
        let run = run.exits(0);
        assert_eq!(run.findings("renamed").len(), 2, "{run}");
        assert_eq!(findings(&run).len(), 2 + run.findings("toolchain").len());
    }
    example.edit(&[SCALED]);
    let run = example.check().exits(1);
    assert!(findings(&run).contains(&format!("occupancy {}", tile(64, 3))));
}

#[test]
fn python_starts_as_it_would_have() {
    let project = Project::new();
    project
        .write("site/sitecustomize.py", "MARK = 'own'\n")
        .write(
            "report.py",
            "import sys\nown = getattr(sys.modules.get('sitecustomize'), 'MARK', None)\n\
             print('seen', own, sys.path, 'json' in sys.modules)\n",
        );
    for (path, mark) in [("site", "seen own"), ("nowhere", "seen None")] {
        let mut plain = project.program("python3");
        let plain = Run::of(plain.arg("report.py").env("PYTHONPATH", path));
        let plain = plain.exits(0).says(mark);
        let mut gated = project.command(&["show", "--partial", "--", "python3", "report.py"]);
        let gated = Run::of(gated.env("PYTHONPATH", path)).exits(0);
        assert_eq!(gated.stderr.trim(), plain.stdout.trim());
    }
}

#[test]
fn a_triton_that_cannot_be_recorded_runs_on_and_is_a_gap() {
    let project = Project::new();
    project
        .write("triton/compiler.py", "class CompiledKernel: pass\n")
        .write("use.py", "import triton\nprint('went on', triton.jit())\n");
    for rest in [
        "from .compiler import CompiledKernel as jit",
        "def jit(): pass",
    ] {
        let package = format!("__version__ = '2.1.0'\n{rest}\n");
        project.write("triton/__init__.py", package);
        let run = project.run("show --partial -- python3 -B use.py").exits(4);
        run.says("went on")
            .says("error[unmeasured-compile]")
            .says("Triton 2.1.0");
    }
}

#[test]
fn cupys_cache_is_read() {
    let project = Project::new();
    let entry = |name: &str, values, digits| {
        project.write(
            "k.cu",
            cuda::function("extern \"C\" __global__ void axpy", values),
        );
        let mut nvcc = project.program(cuda::bin(cuda::OLD).join("nvcc"));
        Run::of(nvcc.args(["-cubin", "-arch=sm_80", "k.cu"])).exits(0);
        let cubin = std::fs::read(project.path("k.cubin")).unwrap();
        project.write(name, [vec![b'7'; digits], cubin].concat());
    };
    entry("cache/a.cubin", 20, 40);
    let run = project.run("show --format json cache").exits(0);
    std::fs::rename(project.path("k.cubin"), project.path("plain.cubin")).unwrap();
    let plain = project.run("show --format json plain.cubin").exits(0);
    assert_eq!(run.json()["kernels"], plain.json()["kernels"]);
    run.says("CuPy's cache does not say which entries");

    entry("cache/b.cubin", 100, 32);
    (project.run("update cache").exits(0)).says("entries of axpy cannot be told apart");
    entry("cache/c.cubin", 60, 40);
    (project.run("check cache").exits(4)).says("error[ambiguous-cache]");
}

#[test]
#[ignore = "needs Triton"]
fn kernels_for_amd_are_gated_too() {
    let example = Example::new();
    example.0.edit(
        "compile_kernels.py",
        "\"cuda\", 90, 32",
        "\"hip\", \"gfx942\", 64",
    );
    example
        .run(&format!("update {RUN}"))
        .exits(0)
        .says("gfx942");
    assert_eq!(findings(&example.check().exits(0)), [""; 0]);
    example.edit(&[MORE_STAGES]);
    example.check().exits(1).says("LDS");
}

/// A kernel `k` whose registers grow with `width`.
fn softmax(name: &str, parameters: &str, width: u32) -> String {
    format!(
        "import triton, triton.language as tl\n@triton.jit\ndef {name}({parameters}):\n    i = tl.arange(0, {width})\n    \
         v = tl.load(x + i)\n    tl.store(y + i, v / tl.sum(v) + n)\nk = {name}\n"
    )
}

/// `run.py` compiles `k` of each `module` or `module:option=value` that it is given.
fn with_modules() -> Example {
    let example = Example::new();
    example.0.write("run.py", "import importlib, sys, triton, triton.language as tl\nfrom compile_kernels import MockTensor, NoGpu\n\
        triton.runtime.driver.set_active(NoGpu())\nT = MockTensor(tl.float32)\nfor word in sys.argv[1:]:\n    \
        module, _, options = word.partition(':')\n    \
        importlib.import_module(module).k.warmup(x=T, y=T, n=4096, grid=(1,), **eval(f'dict({options})'))\n");
    example.0.write("a.py", softmax("k", "x, y, n", 1024));
    example
}

#[test]
#[ignore = "needs Triton"]
fn part_of_a_run_goes_by_files_and_follows_renames_and_keeps_what_it_did_not_call() {
    let example = with_modules();
    example
        .run("update -- python3 run.py a a:num_warps=8")
        .exits(0);
    example.0.write("a.py", softmax("k", "x, y, n", 8192));
    example
        .run("check --partial -- python3 run.py a")
        .exits(1)
        .says("20 → 80");
    example
        .run("check --partial -- python3 run.py a:num_stages=4")
        .exits(1)
        .says("20 → 80");
    example.0.write("a.py", softmax("k_v2", "x, y, n", 8192));
    example
        .run("check --partial -- python3 run.py a")
        .exits(1)
        .says("20 → 80");
    example.0.write("a.py", softmax("k", "x, y, n", 1024));
    example.0.write("b.py", softmax("k", "x, y, n", 8192));
    example.run("update --partial -- python3 run.py b").exits(0);
    example
        .run("update --partial -- python3 run.py a")
        .exits(0)
        .says("unchanged");
    let whole = example
        .run("check --format json -- python3 run.py a a:num_warps=8 b")
        .exits(0);
    assert_eq!(findings(&whole), [""; 0]);
    example.0.write("a.py", softmax("k", "x, y, n", 8192));
    example.run("check --partial -- python3 run.py a").exits(1);
}

#[test]
#[ignore = "needs Triton"]
fn an_edited_signature_is_compared_and_another_maxnreg_is_another_kernel() {
    let example = with_modules();
    example.run("update -- python3 run.py a").exits(0);
    let added = example
        .run("check --format json -- python3 run.py a a:maxnreg=128")
        .exits(0);
    assert_eq!(added.findings("new-kernel").len(), 1);
    example
        .run("check --partial cache")
        .exits(4)
        .says("each configuration of k");
    for parameters in ["n, x, y", "x, y, n: tl.int64"] {
        example.0.write("a.py", softmax("k", parameters, 8192));
        example
            .run("check -- python3 run.py a")
            .exits(1)
            .says("[occupancy]");
    }
}

#[test]
#[ignore = "needs Triton"]
fn a_base_that_imports_todays_code_is_refused() {
    let example = with_modules();
    example
        .0
        .write("site/installed.py", softmax("k", "x, y, n", 1024));
    example.0.git(&["add", "."]);
    example.0.git(&["commit", "-qm", "First"]);
    example
        .run("check --base HEAD -- python3 run.py a")
        .exits(0);
    example
        .run("check --base HEAD -- python3 run.py installed")
        .exits(2)
        .says("your code as it is now");
}

#[test]
#[ignore = "needs Triton"]
fn a_configuration_that_is_edited_in_another_module_is_compared() {
    let example = Example::new();
    let (head, rest) = KERNELS.split_once("CONFIGS = [").unwrap();
    let tail = rest.split_once("\n]").unwrap().1;
    let configs = |warps| {
        format!("import triton\nCONFIGS = [triton.Config({{\"TILE\": 64}}, num_warps={warps})]\n")
    };
    example
        .0
        .write(
            "kernels.py",
            format!("{head}from configs import CONFIGS{tail}"),
        )
        .write("configs.py", configs(4));
    example.run(&format!("update {RUN}")).exits(0);
    example.0.git(&["add", "."]);
    example.0.git(&["commit", "-qm", "First"]);
    example.0.write("configs.py", configs(2));
    example
        .run(&format!("check {RUN}"))
        .exits(1)
        .says("[occupancy]");
}

#[test]
#[ignore = "needs Triton"]
fn a_partial_update_keeps_the_configuration_that_it_did_not_call() {
    for (edit, new) in [(OTHER_TILE, tile(16, 3)), (MORE_STAGES, tile(128, 7))] {
        let example = Example::with_baseline();
        example.0.git(&["add", "."]);
        example.0.git(&["commit", "-qm", "First"]);
        example.edit(&[edit]);
        example.run(&format!("update --partial {RUN}")).exits(0);
        let stored = example.0.read(BASELINE);
        assert!(
            stored.contains(&tile(128, 3)) && stored.contains(&new),
            "{stored}"
        );
    }
}
