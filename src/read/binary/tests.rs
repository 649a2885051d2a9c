use std::io::{Cursor, Write};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::Figures;

const HOSTS: [&str; 5] = [
    "powerpc64.o",
    "powerpc64le.o",
    "windows.obj",
    "windows-big.obj",
    "windows.dll",
];
const DEVICE: [&str; 5] = [
    "12.0.cubin",
    "12.4-lz4.fatbin",
    "12.9.fatbin",
    "13.0-zstd.fatbin",
    "13.4-concat.fatbin",
];

fn fixture(name: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/binaries");
    std::fs::read(format!("{folder}/{name}")).unwrap()
}

fn wheel(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(*name, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A fat binary of one entry that is stored as it is.
fn plain_fatbin(payload: &[u8]) -> Vec<u8> {
    let mut bytes = fixture("13.0-zstd.fatbin")[..16].to_vec();
    bytes.resize(80, 0);
    bytes[8..16].copy_from_slice(&(64 + payload.len() as u64).to_le_bytes());
    bytes[16..24].copy_from_slice(&[2, 0, 1, 1, 64, 0, 0, 0]);
    bytes[24..32].copy_from_slice(&(payload.len() as u64).to_le_bytes());
    [&bytes, payload].concat()
}

fn every_kind() -> Vec<Vec<u8>> {
    let names = HOSTS
        .into_iter()
        .chain(DEVICE)
        .chain(["library.a", "13.0-lines.fatbin"]);
    let mut files: Vec<_> = names.map(fixture).collect();
    files.push(plain_fatbin(&fixture("12.0.cubin")));
    files.push(wheel(&[("pkg/library.a", &fixture("library.a"))]));
    files
}

fn read(bytes: &[u8]) -> Result<Contents> {
    Reader::default().read(Cursor::new(bytes), &mut Cursor::new(Vec::new()))
}

#[track_caller]
fn refuses(bytes: &[u8], cause: &str) {
    let error = format!("{:#}", read(bytes).unwrap_err());
    assert!(error.contains(cause), "{error}");
}

fn patched(mut bytes: Vec<u8>, offset: usize, patch: &[u8]) -> Vec<u8> {
    bytes[offset..][..patch.len()].copy_from_slice(patch);
    bytes
}

/// The offset of a fat binary's first entry for a cubin.
fn cubin_entry(bytes: &[u8]) -> usize {
    memchr::memmem::find(bytes, &[2, 0, 1, 1]).unwrap()
}

#[test]
fn every_toolkit_gives_the_figures_that_ptxas_printed() {
    let expected = [
        ("nvcc 12.0", "sm_90a"),
        ("nvcc 12.4", "sm_70"),
        ("nvcc 12.9.86", "sm_100a"),
        ("nvcc 13.0.88", "sm_80"),
        ("nvcc 13.4.92", "sm_80 sm_90 sm_100f sm_120a"),
    ];
    let framed = Figures {
        registers: Some(10),
        stack: Some(40),
        cumulative_stack: Some(40),
        shared: Some(0),
        ..Figures::default()
    };
    let bounded = Figures {
        stack: Some(0),
        cumulative_stack: None,
        shared: Some(400),
        launch_bound: Some(256),
        ..framed
    };
    for (name, (toolchain, archs)) in DEVICE.into_iter().zip(expected) {
        let cubins = read(&fixture(name)).unwrap().cubins;
        let found: Vec<&str> = cubins.iter().map(|cubin| &*cubin.arch).collect();
        assert_eq!(found.join(" "), archs);
        for cubin in cubins {
            assert_eq!(cubin.compiler.as_ref().unwrap().to_string(), toolchain);
            let rows = cubin.kernels.iter();
            let rows: Vec<_> = rows.map(|k| (k.symbol.as_deref(), k.figures)).collect();
            // ptxas marks spills from 12.6 on.
            let spills = (toolchain >= "nvcc 12.6").then_some(0);
            let read = |figures, barriers| Figures {
                spill_stores: spills,
                spill_loads: spills,
                array_stack: Figures::total_stack(&figures).filter(|&bytes| {
                    bytes > 0
                        && !["sm_5", "sm_6"]
                            .iter()
                            .any(|old| cubin.arch.starts_with(old))
                }),
                barriers: Some(barriers),
                ..figures
            };
            assert_eq!(
                rows,
                [
                    (Some("framed"), read(framed, 0)),
                    (Some("bounded"), read(bounded, 1))
                ]
            );
        }
    }
}

#[test]
fn every_host_format_gives_the_cubin_that_it_holds() {
    let cubins = read(&fixture("13.0-zstd.fatbin")).unwrap().cubins;
    for name in HOSTS {
        let contents = read(&fixture(name)).unwrap();
        assert_eq!(contents.cubins, cubins, "{name}");
        assert_eq!(contents.kind == Container::Program, name == "windows.dll");
    }
    let twice = [cubins.clone(), cubins].concat();
    assert_eq!(read(&fixture("library.a")).unwrap().cubins, twice);
}

#[test]
fn a_wheel_gives_the_cubins_of_all_its_members() {
    let bytes = wheel(&[
        ("pkg/library.a", &fixture("library.a")),
        ("pkg/__init__.py", b"MZ = 1\n"),
        ("pkg/ext.pyd", &fixture("windows.dll")),
        ("pkg/weights.pt", &wheel(&[("data", b"\x7fELF")])),
    ]);
    assert_eq!(read(&bytes).unwrap().cubins.len(), 3);
    let cut = wheel(&[("pkg/ext.so", &fixture("powerpc64le.o")[..900])]);
    refuses(
        &patched(
            fixture("library.a"),
            memchr::memmem::find(&fixture("library.a"), b"ELF").unwrap(),
            b"?",
        ),
        "member \"aarch64.o\": it does not start as",
    );
    refuses(&cut, "member \"pkg/ext.so\": it is cut short");
}

#[test]
fn a_cubins_hash_does_not_depend_on_its_padding() {
    let cubin = fixture("12.0.cubin");
    let padded = plain_fatbin(&[&cubin[..], &[0; 8]].concat());
    assert_eq!(read(&padded).unwrap().cubins, read(&cubin).unwrap().cubins);
}

#[test]
fn an_exact_block_size_is_a_launch_bound() {
    let cubin = fixture("12.0.cubin");
    let at = memchr::memmem::find(&cubin, &[4, 5, 12, 0]).unwrap();
    let reqntid = patched(cubin, at + 1, &[0x10, 12, 0, 32, 0, 0, 0, 4]);
    let cubins = read(&reqntid).unwrap().cubins;
    assert_eq!(cubins[0].kernels[1].figures.launch_bound, Some(128));
}

#[test]
fn unknown_layouts_are_refused() {
    let zstd = fixture("13.0-zstd.fatbin");
    let entry = cubin_entry(&zstd);
    refuses(
        &patched(zstd.clone(), 4, &[2]),
        "unknown layout (version 2)",
    );
    refuses(&patched(zstd.clone(), entry, &[0, 4]), "unknown kind 0x400");
    refuses(
        &patched(zstd, entry + 41, &[0x40]),
        "compressed in an unknown way",
    );
    refuses(&patched(fixture("12.0.cubin"), 8, &[9]), "ABI version 9");
    refuses(
        &patched(fixture("13.4-concat.fatbin"), 80, &[9]),
        "--concat group",
    );
}

#[test]
fn stated_sizes_are_checked_before_anything_is_allocated() {
    let huge = (1_u64 << 29).to_le_bytes();
    for name in ["12.4-lz4.fatbin", "13.0-zstd.fatbin"] {
        let (bytes, mut reader) = (fixture(name), Reader::default());
        let entry = cubin_entry(&bytes);
        for field in [8, entry + 8, entry + 16, entry + 56] {
            let file = Cursor::new(patched(bytes.clone(), field, &huge));
            assert!(reader.read(file, &mut Cursor::new(Vec::new())).is_err());
            assert!(reader.plain.len() + reader.stored.len() < 1 << 16);
        }
    }
    let error = window::room(&mut Vec::new(), MAX_CUBIN + 1).unwrap_err();
    assert!(error.to_string().contains("limit of 1 GiB"));
}

#[test]
fn archives_cannot_nest_without_end() {
    let mut bytes = fixture("12.0.cubin");
    for _ in 0..=MAX_DEPTH {
        let header = format!("!<arch>\n{:<48}{:<10}`\n", "inner/", bytes.len());
        bytes = [header.as_bytes(), &bytes].concat();
    }
    refuses(&bytes, "nested");
}

#[test]
fn text_is_not_taken_for_a_binary() {
    for text in [
        "",
        "MZ compile log\n",
        "PK is a kernel",
        "d\u{86}",
        "ptxas info",
    ] {
        assert!(!is_binary(text.as_bytes()), "{text:?}");
    }
}

#[test]
fn a_cut_file_is_an_error_unless_it_lost_nothing() {
    for file in every_kind() {
        let whole = read(&file).unwrap().cubins;
        // An archive's first eight bytes are a whole, empty archive.
        for len in (0..file.len()).filter(|len| file[..*len] != *b"!<arch>\n") {
            if let Ok(contents) = read(&file[..len]) {
                assert!(contents.cubins == whole, "{len} of {} bytes", file.len());
            }
        }
    }
}

#[test]
fn a_line_table_gives_each_spill_its_inlined_line_and_its_loop() {
    let kernel = &read(&fixture("13.0-lines.fatbin")).unwrap().cubins[0].kernels[0];
    let spills = kernel.spills.as_ref().unwrap();
    let stores = spills.iter().map(|spill| spill.stores).sum::<u32>();
    assert!(stores > 0 && Some(stores) == kernel.figures.spill_stores);
    let worst = spills.iter().max_by_key(|spill| spill.stores).unwrap();
    assert_eq!(
        Vec::from_iter(worst.lines.iter().map(|(_, line)| *line)),
        [6, 13]
    );
    assert!(worst.lines[0].0.ends_with("/spilling.cu") && worst.loop_depth == 1);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_never_panics_or_claims_much_memory(
        mut file in select(every_kind()),
        edits in prop::collection::vec((any::<Index>(), prop_oneof![Just(0), Just(255), any::<u8>()], 1..9_usize), 1..5),
    ) {
        for (place, byte, len) in edits {
            let start = place.index(file.len());
            file[start..].iter_mut().take(len).for_each(|old| *old = byte);
        }
        let mut reader = Reader::default();
        if let Ok(contents) = reader.read(Cursor::new(&file), &mut Cursor::new(Vec::new())) {
            let mut kernels = contents.cubins.iter().flat_map(|cubin| &cubin.kernels);
            prop_assert!(kernels.all(|kernel| kernel.figures.registers.is_some()));
        }
        prop_assert!(reader.plain.len() <= file.len() << 15);
    }
}
