//! Logs that are tangled, cut, unreadable or too large.

use std::io::Write;

use super::*;
use crate::read::log::LogReader;
use crate::read::log::lines::MAX_LINE_BYTES;
use crate::read::log::message::MAX_NAME_BYTES;

fn overlapping(first: u32, second: u32) -> String {
    let opened = entry("a", "sm_80") + &entry("b", "sm_80") + &frame("b", 8) + &frame("a", 0);
    opened + &used(first) + &used(second)
}

#[test]
fn overlapping_records_are_an_error_unless_every_reading_agrees() {
    let message = error(overlapping(30, 40), "tangled-output");
    assert!(message.contains("belong to a, b.") && message.contains("--output-sync"));
    assert_eq!(measure(overlapping(30, 40)).kernels, []);
    assert_eq!(
        kernels(overlapping(30, 30)),
        ["a sm_80 30 0/0 0 0", "b sm_80 30 8/8 8 0"]
    );
}

#[test]
fn a_used_line_too_many_puts_the_kernel_before_it_in_doubt() {
    let text = entry("a", "sm_80") + &frame("a", 0) + &frame("b", 0) + &used(30) + &used(40);
    assert!(error(&text, "tangled-output").contains("belong to a, b."));
    assert_eq!(measure(&text).kernels, []);
}

#[test]
fn job_numbers_keep_streams_apart() {
    let (a, b) = (record("a", "sm_80", 30), record("b", "sm_90", 40));
    for (one, two) in [("1>", "12>  "), ("#7 1.25 ", "#11 509.5 ")] {
        let pairs = a.lines().zip(b.lines());
        let text: String = pairs
            .map(|(a, b)| format!("{one}{a}\n{two}{b}\n"))
            .collect();
        assert_eq!(kernels(text), ["a sm_80 30 0/0 0 0", "b sm_90 40 0/0 0 0"]);
    }
}

#[test]
fn binaries_settle_a_tangle_only_if_they_match_its_lines() {
    let settled = |a, b| {
        let witness = measure(record("a", "sm_80", a) + &record("b", "sm_80", b));
        let mut log = log(overlapping(30, 40));
        log.settle(&witness.kernels);
        log.into_measurement(None)
    };
    assert_eq!(settled(40, 30).diagnostics, []);
    assert_eq!(
        rows(&settled(40, 30).kernels),
        ["a sm_80 40 0/0 0 0", "b sm_80 30 8/8 8 0"]
    );
    said(&settled(40, 40), Level::Error, "tangled-output");
    said(&settled(40, 31), Level::Error, "tangled-output");
}

#[test]
fn a_cut_at_any_byte_of_a_record_is_an_error_or_loses_nothing() {
    let first = record("a", "sm_80", 30);
    let last = entry("b", "sm_80")
        + &frame("b", 16)
        + "ptxas info    : Used 128 registers, used 1 barriers, 16 bytes cumulative stack size, \
           4096 bytes smem, 360 bytes cmem[0]\n";
    let whole = kernels(first.clone() + &last);
    for end in 1..last.len() {
        let cut = measure(first.clone() + &last[..end]);
        let intact = last[..end].contains("smem") && rows(&cut.kernels) == whole;
        assert!(cut.failure().is_some() || intact, "{}", &last[..end]);
    }
    for start in "ptxas info".len()..last.len() - "registers".len() {
        let cut = measure(last[start..].to_owned() + &first);
        let lost_every_figure = !last[start..].contains("smem");
        assert!(
            cut.failure().is_some() || lost_every_figure,
            "{}",
            &last[start..]
        );
    }
}

#[test]
fn a_last_line_without_a_line_end_gives_only_what_it_proves() {
    assert_eq!(
        kernels(record("k", "sm_80", 30).trim_end()),
        ["k sm_80 30 0/0 0 0"]
    );
    let short = entry("k", "sm_90") + &frame("k", 0) + "ptxas info    : Used 30 registers";
    let measurement = measure(&short);
    assert_eq!(rows(&measurement.kernels), ["k sm_90 30 0/0 0 ?"]);
    said(&measurement, Level::Warning, "cut-log");
    let timed = record("j", "sm_90", 8) + "ptxas info    : Compile time = 1.5 ms\n";
    error(timed + &short, "cut-log");
}

#[test]
fn a_log_may_lack_all_its_frame_lines_but_not_some() {
    let whole = record("a", "sm_80", 30) + &frame("f", 8) + &record("b", "sm_80", 40);
    let lines = whole.split_inclusive('\n');
    let filtered: String = lines.filter(|line| line.contains("ptxas")).collect();
    let measurement = measure(&filtered);
    assert_eq!(
        rows(&measurement.kernels),
        ["a sm_80 30 ?/? ? 0", "b sm_80 40 ?/? ? 0"]
    );
    said(&measurement, Level::Warning, "filtered-log");
    assert_eq!(measurement.failure(), None);
    error(format!("{filtered}{whole}"), "cut-log");
    error(format!("{whole}{filtered}"), "cut-log");
}

#[test]
fn a_cut_gzip_stream_is_an_error() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(record("k", "sm_80", 30).as_bytes()).unwrap();
    let bytes = gzip.finish().unwrap();
    assert_eq!(kernels(&bytes), ["k sm_80 30 0/0 0 0"]);
    error(&bytes[..bytes.len() - 12], "cut-log");
}

#[test]
fn unreadable_figures_are_reported_with_their_line() {
    for line in [
        "ptxas info    : Used many registers",
        "ptxas info    : Used -4 registers",
        "ptxas info    : Used 99999999999 registers",
        "ptxas info    : Used 30 registers, 1,024 bytes smem",
        "ptxas info    : Used 30 registers, 1.5 bytes smem",
        "ptxas info    : Used 30 registers, 128 bytes sm",
        "ptxas info    : Used 30 registers, 128 bytes smerror",
        "ptxas info    : Used 30 registers,",
        "ptxas info    : Used 30 registers 128 bytes smem",
        "ptxas info    : Used 3ptxas info    : Used 8 registers",
        "ptxas info    : Used 30 registersptxas info    : Compile time = 2 ms",
        "ptxas info    : Allocated 30 registers",
        "ptxas info    : Compiling entry function '_Z3f[ 50%] Building",
        "ptxas info    : Compiling entry function 'k' for 'sm_8",
        "ptxas info    : Function properties for _Z3ptxas info    : 0 bytes gmem",
        "    1,024 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads",
        "    8 bytes stack frame, ? bytes spill stores, 0 bytes spill loads",
        "nvlink info    : used registers, 0 stack",
    ] {
        let measurement = measure(format!("one\r\n\r\n{line}\n"));
        assert!(measurement.failure().is_some(), "{line}");
        let message = said(&measurement, Level::Error, "unreadable-line");
        assert!(message.starts_with("build.log, line 3:"), "{message}");
    }
}

#[test]
fn unknown_and_untagged_figures_are_warnings() {
    let text = record("k", "sm_80", 30).replace("360", "2 tiles, 360");
    let measurement = measure(text);
    assert_eq!(rows(&measurement.kernels), ["k sm_80 30 0/0 0 0"]);
    assert!(said(&measurement, Level::Warning, "unreadable-line").contains("tiles"));
    said(
        &measure("tool: Used 3 registers\n"),
        Level::Warning,
        "unreadable-line",
    );
}

#[test]
fn errors_of_the_tools_are_explained() {
    for (line, explanation) in [
        (
            "ptxas error   : Entry function 'k' uses too much shared data (0xd000 bytes, 0xc000 max)",
            "dynamically",
        ),
        (
            "nvlink error   : entry function 'k' with max regcount of 32 calls function 'f' with regcount of 90",
            "raise the cap",
        ),
        (
            "2>ptxas /tmp/a b.ptx, line 12; error   : Unknown symbol 'x'",
            "build again",
        ),
        (
            "nvlink fatal   : Could not open input file 'a.o'",
            "build again",
        ),
    ] {
        let text = record("j", "sm_80", 8) + line + "\n";
        assert!(error(text, "compiler-error").contains(explanation));
    }
}

#[test]
fn an_error_of_gfortran_fails_the_file_that_it_quotes() {
    let quote = |file: &str, verdict: &str| {
        format!("{file}:12:7:\n\n   12 |   call step(u\n      |       1\n{verdict}\n")
    };
    let unused = quote("io.f90", "Warning: Unused variable 'n' declared at (1)");
    for failure in [
        quote("src/heat.F90", "Error: Syntax error at (1)"),
        quote(
            "src/heat.F90",
            "Fatal Error: Cannot open module file 'grid.mod' at (1)",
        ),
        "src/heat.F90:12:7: Error: Syntax error at (1)\n".to_owned(),
    ] {
        let text = format!("{unused}{failure}");
        assert_eq!(Vec::from_iter(log(&text).failed()), ["src/heat.F90"]);
        assert!(error(&text, "compiler-error").contains(failure.lines().last().unwrap()));
    }
    assert!(log(unused + "Error: no such test\n").is_empty());
}

#[test]
fn diagnostics_are_few_however_many_lines_are_bad() {
    let measurement = measure("ptxas info    : Used ? registers\n".repeat(500));
    assert_eq!(measurement.diagnostics.len(), 11);
    assert!(measurement.diagnostics[10].message.contains("490 more"));
}

#[test]
fn an_overlong_line_is_skipped_unless_it_holds_figures() {
    let (dots, kernel) = (".".repeat(MAX_LINE_BYTES + 1), record("k", "sm_80", 30));
    assert_eq!(kernels(format!("{dots}\n{kernel}")), ["k sm_80 30 0/0 0 0"]);
    let mut reader = LogReader::new("build");
    reader.push(format!("{dots}ptxas info    : Used 3").as_bytes());
    reader.push(b"0 registers\n");
    said(
        &reader.finish().into_measurement(None),
        Level::Error,
        "line-too-long",
    );
    error(
        entry(&"k".repeat(MAX_NAME_BYTES + 1), "sm_80"),
        "name-too-long",
    );
}
