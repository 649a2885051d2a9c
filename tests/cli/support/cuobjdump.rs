//! NVIDIA's own reader of binaries, as the right answer.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Project, Run, cuda};

/// Symbol, architecture, registers, stack with callees, shared and local memory.
pub type Row = (String, String, [u64; 4]);

/// Asserts that regguard and `cuobjdump -res-usage` agree on a file, and returns its rows.
#[track_caller]
pub fn assert_equal(project: &Project, file: &Path) -> BTreeSet<Row> {
    let mut cuobjdump = project.program(cuda::bin(cuda::NEW).join("cuobjdump"));
    let expected = rows_of(
        &Run::of(cuobjdump.arg("-res-usage").arg(file))
            .exits(0)
            .stdout,
    );
    let shown = Run::of(project.command(&["show", "--format", "json"]).arg(file)).exits(0);
    let row = |kernel: &serde_json::Value| {
        let text = |key: &str| kernel[key].as_str().unwrap().to_owned();
        let figures = ["registers", "cumulative_stack", "shared", "local"];
        // cuobjdump prints a family's architecture without its `f`.
        let arch = text("arch").trim_end_matches('f').to_owned();
        (
            text("symbol"),
            arch,
            figures.map(|key| kernel[key].as_u64().unwrap_or(0)),
        )
    };
    let found: BTreeSet<Row> = shown.json()["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect();
    let different: Vec<_> = expected.symmetric_difference(&found).take(6).collect();
    assert!(different.is_empty(), "{}: {different:#?}", file.display());
    assert!(!found.is_empty(), "{}", file.display());
    found
}

fn rows_of(listing: &str) -> BTreeSet<Row> {
    let (mut rows, mut arch, mut symbol) = (BTreeSet::new(), "", "");
    for line in listing.lines().map(str::trim) {
        if let Some(name) = line.strip_prefix("arch = ") {
            arch = name.trim_end_matches('f');
        } else if let Some(name) = line.strip_prefix("Function ") {
            symbol = name.trim_end_matches(':');
        // Only a kernel has the constant bank of parameters.
        } else if line.starts_with("REG:") && line.contains("CONSTANT[0]") {
            let field = |key: &str| {
                let value = line.split(' ').find_map(|field| field.strip_prefix(key));
                value.unwrap().parse().unwrap_or(0)
            };
            let mut figures: [u64; 4] = ["REG:", "STACK:", "SHARED:", "LOCAL:"].map(field);
            let number: u32 = arch
                .trim_matches(|c: char| !c.is_ascii_digit())
                .parse()
                .unwrap();
            if number >= 90 && figures[2] >= 1024 {
                figures[2] -= 1024;
            }
            rows.insert((symbol.to_owned(), arch.to_owned(), figures));
        }
    }
    rows
}
