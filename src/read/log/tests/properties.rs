//! Seeded property tests on generated logs.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::read::log::LogReader;

/// The output of one compile, with the kernel and function rows that it stands for.
#[derive(Clone, Debug, Default)]
struct Compile {
    text: String,
    kernels: Vec<String>,
    functions: Vec<String>,
}

/// Few names and few values, so that namesakes and equal figures are common.
fn compile(archs: &'static [&str]) -> impl Strategy<Value = Compile> {
    let bytes = || select(&[0, 0, 8, 1040][..]);
    let kernel = (0..4, select(&[24, 168][..]), bytes(), bytes(), bytes());
    (select(archs), vec(kernel, 1..4)).prop_map(|(arch, kernels)| {
        let mut compile = Compile::default();
        compile.text += START;
        for (id, registers, spills, shared, callee) in kernels {
            let name = format!("_Z2k{id}Pf");
            let smem = format!("{shared} bytes smem, 360");
            compile.text += &(entry(&name, arch) + &frame(&name, spills));
            compile.text += &used(registers).replace("360", if shared > 0 { &smem } else { "360" });
            let row = format!("{name} {arch} {registers} {spills}/{spills} {spills} {shared}");
            compile.kernels.push(row);
            if callee > 0 {
                compile.text += &frame(&format!("_Z2f{id}v"), callee);
                let row = format!("_Z2f{id}v {arch} ? {callee}/{callee} {callee} ?");
                compile.functions.push(row);
            }
        }
        compile
    })
}

/// The sorted kernel and function rows of all of them.
fn expected(compiles: &[Compile]) -> (Vec<String>, Vec<String>) {
    let mut kernels: Vec<_> = compiles.iter().flat_map(|c| c.kernels.clone()).collect();
    let mut functions: Vec<_> = compiles.iter().flat_map(|c| c.functions.clone()).collect();
    kernels.sort();
    functions.sort();
    functions.dedup();
    (kernels, functions)
}

/// `{}` stands for the line's number.
const PREFIXES: &[&str] = &[
    "",
    "    ",
    "\t",
    "1>",
    "3>  ",
    "//1>",
    "> ",
    "# ",
    " * ",
    "-- ",
    "c  >> ",
    "#11 509.5 ",
    "{} ",
    "{}: ",
    "{}:",
    "{}> ",
    "#{} ",
    "2026-03-04T05:06:07.{}Z ",
    "[info] ",
    "INFO:root:",
    "I0304 05:06:07.1 77 compile.cc:9] ",
    "info : ",
    "ptxas: ",
    "nvlink_test | ",
    "\x1b[1;32m",
    "[ 12%] \x1b[2K",
    "\x1b]0;title\x07",
];
const SUFFIXES: &[&str] = &["", "  ", "\x1b[0m", " [C:\\a b\\app.vcxproj]", " */"];
const LINE_ENDS: &[&str] = &["\n", "\r\n", "\r", "\r\r\n", "\n\n", "\nmake: Entering x\n"];
const RESPELLINGS: &[(&str, &str)] = &[
    ("", ""),
    ("    : ", " : "),
    ("    : ", "\t: "),
    ("ptxas info    :", "ptxas : info :"),
    (" ", "\u{a0}"),
    (" ", "  "),
    ("'", "’"),
    ("\n    ", "\n"),
    ("\n    ", "\nptxas         .     "),
    ("registers", "\x1b[01;31m\x1b[Kregisters\x1b[m\x1b[K"),
];

fn encode(text: &str, encoding: u8) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match encoding {
        0 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        1 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        2 => marked.into_bytes(),
        3 => [b"caf\xe9 \xff\xc0\n", text.as_bytes()].concat(),
        _ => text.as_bytes().to_vec(),
    }
}

/// Merges the compiles' lines: each turn takes some lines of one, and the rest follow in order.
fn interleave(compiles: &[Compile], turns: &[(Index, usize)]) -> String {
    let mut streams: Vec<_> = (compiles.iter())
        .map(|compile| compile.text.split_inclusive('\n'))
        .collect();
    let mut text = String::new();
    for (stream, count) in turns {
        text.extend(stream.get_mut(&mut streams).take(*count));
    }
    text.extend(streams.into_iter().flatten());
    text
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_wrapping_reads_back(
        compiles in vec(compile(&["sm_80", "sm_90a"]), 1..3),
        (prefix, suffix, end) in (select(PREFIXES), select(SUFFIXES), select(LINE_ENDS)),
        (from, to) in select(RESPELLINGS),
        encoding in 0..6u8,
    ) {
        let plain = interleave(&compiles, &[]).replace(from, to);
        let wrapped: String = (plain.lines().zip(1..))
            .map(|(line, n)| prefix.replace("{}", &format!("{n}")) + line + suffix + end)
            .collect();
        let read = measure(encode(&wrapped, encoding));
        prop_assert_eq!(&read.diagnostics, &[]);
        prop_assert_eq!((rows(&read.kernels), rows(&read.functions)), expected(&compiles));
    }

    #[test]
    fn any_interleaving_is_right_or_refused(
        compiles in vec(compile(&["sm_80", "sm_90a"]), 2..4),
        turns in vec((any::<Index>(), 1..7usize), 0..10),
    ) {
        let read = measure(interleave(&compiles, &turns));
        if read.failure().is_none() {
            prop_assert_eq!(rows(&read.kernels), expected(&compiles).0);
        }
    }

    #[test]
    fn interleaved_callees_keep_their_spills(
        compiles in vec(compile(&["sm_80"]), 2..4),
        turns in vec((any::<Index>(), 1..7usize), 0..10),
    ) {
        let read = measure(interleave(&compiles, &turns));
        if read.failure().is_none() {
            // Between two runs of ptxas, a function may be one from a file with no kernel.
            let mut found = rows(&read.functions);
            found.iter_mut().for_each(|row| *row = row.replace("v ? ?", "v sm_80 ?"));
            found.sort();
            found.dedup();
            prop_assert_eq!(found, expected(&compiles).1);
        }
    }

    #[test]
    fn output_spliced_into_a_line_is_right_or_refused(
        compiles in vec(compile(&["sm_80"]), 2),
        at in any::<Index>(),
    ) {
        let (head, tail) = compiles[0].text.split_at(at.index(compiles[0].text.len()));
        let read = measure([head, &compiles[1].text, tail].concat());
        if read.failure().is_none() {
            prop_assert_eq!((rows(&read.kernels), rows(&read.functions)), expected(&compiles));
        }
    }

    #[test]
    fn no_bytes_panic_and_the_size_of_pieces_does_not_matter(
        compile in compile(&["sm_80"]),
        edits in vec((any::<Index>(), 0..40usize, vec(any::<u8>(), 0..6)), 0..6),
        piece in 1..50usize,
    ) {
        let mut bytes = compile.text.replace('\n', "\r\n").into_bytes();
        for (at, length, new) in edits {
            let start = at.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + length), new);
        }
        let [small, large] = [piece, usize::MAX].map(|size| {
            let mut reader = LogReader::new("build");
            bytes.chunks(size).for_each(|chunk| reader.push(chunk));
            reader.finish().into_measurement(None)
        });
        prop_assert_eq!(small, large);
    }
}
