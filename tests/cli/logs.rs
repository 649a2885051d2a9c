//! Saved logs, as users have them, through the command line.

use std::fs::File;
use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::{Ended, Project, Run};

/// Recorded from nvcc 13.0.
const LOG: &str = "\
ptxas info    : 0 bytes gmem
ptxas info    : Compiling entry function '_Z2k3Pi' for 'sm_80'
ptxas info    : Function properties for _Z2k3Pi
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 24 registers, used 0 barriers, 360 bytes cmem[0]
ptxas info    : Compile time = 3.013 ms
ptxas info    : Function properties for _Z3fibi
    24 bytes stack frame, 20 bytes spill stores, 20 bytes spill loads
ptxas info    : Compiling entry function '_Z2k2Pfi' for 'sm_80'
ptxas info    : Function properties for _Z2k2Pfi
    48 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 40 registers, used 1 barriers, 48 bytes cumulative stack size, 128 bytes smem, 364 bytes cmem[0]
ptxas info    : Compile time = 9.778 ms
";

fn shown(project: &Project, log: impl AsRef<[u8]>) -> Value {
    project.write("build.log", log);
    project.run("show --format json build.log").exits(0).json()
}

/// `check` on this log, against a baseline of [`LOG`].
fn checked(log: impl AsRef<[u8]>) -> Ended {
    let project = Project::new();
    project.write("old.log", LOG).write("build.log", log);
    project.run("update old.log").exits(0);
    project.run("check --format json build.log")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_tool_is_known_under_a_longer_name() {
    for tool in ["ptxas-blackwell", "ptxas-12.8", "ptxas.real", "nvlink_13"] {
        for failure in [
            "fatal   : Unknown option '-nope'",
            "error   : Entry function 'k' uses too much shared data",
            "/tmp/k.ptx, line 138; fatal   : Parsing error near 'bad': syntax error",
        ] {
            checked(format!("{LOG}{tool} {failure}\n"))
                .exits(4)
                .says("compiler-error");
        }
    }
    let renamed = LOG.replace("ptxas", "ptxas-blackwell");
    assert_eq!(shown(&Project::new(), renamed), shown(&Project::new(), LOG));
    checked(format!("{LOG}ptxas-notes.txt: error: no such page\n")).exits(0);
}

#[test]
fn a_log_gives_its_figures() {
    let shown = shown(&Project::new(), LOG);
    let figures = ["name", "registers", "stack", "cumulative_stack", "shared"];
    let kernels = shown["kernels"].as_array().unwrap().iter();
    let rows: Value = kernels.map(|k| json!(figures.map(|f| &k[f]))).collect();
    assert_eq!(
        rows,
        json!([["k2", 40, 48, 48, 128], ["k3", 24, 0, null, 0]])
    );
    assert_eq!(
        shown["functions"],
        json!([{"name": "fib", "symbol": "_Z3fibi", "arch": "sm_80",
                "spill_stores": 20, "spill_loads": 20, "stack": 24, "copies": 1}])
    );
}

#[test]
fn wrapping_and_encoding_change_nothing() {
    let project = Project::new();
    let plain = shown(&project, LOG);
    let wrapped = |before: &str, after: &str| -> String {
        LOG.lines().flat_map(|line| [before, line, after]).collect()
    };
    let utf16: Vec<u8> = format!("\u{feff}{}", wrapped("", "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for log in [
        wrapped("2026-03-04T05:06:07.0000001Z ", "\n").into_bytes(),
        wrapped("3>  ", " [C:\\app\\app.vcxproj]\r\n").into_bytes(),
        wrapped("#11 509.5 \x1b[91m", "\x1b[0m\n").into_bytes(),
        format!("{{\"job\": 1}}\n{LOG}").into_bytes(),
        format!("version: 1\n{LOG}").into_bytes(),
        [b"\xff\x00 caf\xe9\n", LOG.as_bytes()].concat(),
        utf16[2..].to_vec(),
        gzip(LOG.as_bytes()),
        [gzip(&utf16[..100]), gzip(&utf16[100..])].concat(),
        utf16,
    ] {
        assert_eq!(shown(&project, log), plain);
        let mut piped = project.command(&["show", "--format", "json", "-"]);
        piped.stdin(File::open(project.path("build.log")).unwrap());
        assert_eq!(Run::of(&mut piped).exits(0).json(), plain);
    }
}

#[test]
fn a_spill_in_a_callee_alone_fails_the_gate() {
    let run = checked(LOG.replace("20 bytes spill", "60 bytes spill")).exits(1);
    assert_eq!(run.findings("spills")[0]["name"], "fib");
}

#[test]
fn a_log_that_cannot_be_trusted_is_exit_4() {
    let mut lines: Vec<&str> = LOG.split_inclusive('\n').collect();
    lines.swap(4, 8);
    let error =
        "ptxas error   : Entry function 'k' uses too much shared data (0xd000 bytes, 0xc000 max)\n";
    for (log, explanation) in [
        (lines.concat(), "_Z2k3Pi, _Z2k2Pfi"),
        (
            LOG[..LOG.find(", 128").unwrap()].to_owned(),
            "line 12: the log is cut",
        ),
        (LOG.replace("Used 40", "Used 4O"), "line 12: cannot read"),
        (format!("{LOG}{error}"), "static shared memory"),
    ] {
        let run = checked(log).exits(4).says(explanation);
        assert_eq!(run.json()["verdict"], "unmeasured");
        assert!(!run.stdout.contains("no-kernels"), "{run}");
    }
}

#[test]
fn a_link_in_another_log_is_joined() {
    let link = "nvlink info    : Function properties for '_Z2k3Pi':\n\
                nvlink info    : used 200 registers, 24 stack, 0 bytes smem, 360 bytes cmem[0], 0 bytes lmem\n";
    let project = Project::new();
    project.write("compile.log", LOG).write("link.log", link);
    let shown = project
        .run("show --format json link.log compile.log")
        .exits(0)
        .json();
    assert_eq!(shown["kernels"].as_array().unwrap().len(), 2);
    assert_eq!(shown["kernels"][1]["registers"], 200);
    assert_eq!(shown["kernels"][1]["spill_stores"], 0);
}

/// The limit on data memory, which is less than the line, makes a reader that holds its input fail.
#[test]
#[cfg(target_os = "linux")]
fn an_endless_line_is_not_held_in_memory() {
    let project = Project::new();
    project.write("build.log", LOG);
    let script = "{ head -c 48M /dev/zero | tr '\\0' .; echo; cat build.log; } \
                  | { ulimit -d 40000; \"$0\" show --format json -; }";
    let run = Run::of(
        project
            .program("sh")
            .args(["-c", script, crate::support::REGGUARD]),
    );
    assert_eq!(run.exits(0).json(), shown(&project, LOG));
}

#[test]
fn a_pasted_baseline_is_not_taken_for_a_log() {
    let project = Project::new();
    let baseline = "version: 1\nkernels:\n  - name: k\n    sm_80: {registers: 8}\n";
    let read = shown(&project, baseline.replace('\n', "\r"));
    assert_eq!(read["kernels"][0]["registers"], 8);
    project.write("fenced", format!("```yaml\n{baseline}```\n"));
    project.run("show fenced").exits(2).says("remove the ```");
    project.write("spaced", baseline.replace("version: ", "version:\u{a0}"));
    project
        .run("show spaced")
        .exits(2)
        .says("line 1 has a no-break space");
}
