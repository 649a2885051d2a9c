//! What trying the fixes for one kernel costs, against compiling its file.

use anyhow::{Result, ensure};

use crate::harness::{Bench, CUDA, Case};

const FORCES: &str = include_str!("../../examples/nbody/forces.cu");
const HEADER: &str = include_str!("../../examples/nbody/nbody.h");

/// Neighbours that make device code most of the work, which a trial cannot leave out.
const NEIGHBOURS: &str = "
template <int Taps> __global__ void filter(const float* in, float* out) {
  float sum = 0;
#pragma unroll
  for (int tap = 0; tap < Taps; tap++) sum += expf(in[threadIdx.x + tap]);
  out[threadIdx.x] = sum;
}
template <int Taps> void launch(float* p) {
  filter<Taps><<<1, 256>>>(p, p);
  if constexpr (Taps > 1) launch<Taps - 1>(p);
}
template void launch<64>(float*);
";

pub fn run(bench: &mut Bench) -> Result<()> {
    std::fs::write(bench.path("nbody.h"), HEADER)?;
    for (file, neighbours) in [("alone.cu", ""), ("among-64.cu", NEIGHBOURS)] {
        std::fs::write(bench.path(file), [FORCES, neighbours].concat())?;
        measure(bench, file)?;
    }
    Ok(())
}

fn measure(bench: &mut Bench, file: &str) -> Result<()> {
    let flags = ["-O3", "-arch=sm_80", "-c", file, "-DREGRESS"];
    let gated = |command: &str, flags: &[&str]| {
        bench.regguard(&format!(
            "{command} --cuda {CUDA} -- nvcc {}",
            flags.join(" ")
        ))
    };
    bench.once(&mut gated("update", &flags[..4]), 0)?;
    let nvcc = bench.program(bench.toolkit_bin()?.join("nvcc"), &flags);
    let [compile, untried, tried] = bench.compare(
        5,
        [
            Case::new(&format!("nvcc -c {file}"), nvcc, 0),
            Case::new(
                "check --try-fixes 0",
                gated("check --try-fixes 0", &flags),
                1,
            ),
            Case::new("check", gated("check", &flags), 1),
        ],
    )?;
    let report = std::fs::read_to_string(bench.path("stdout"))?;
    ensure!(
        report.contains("__maxnreg__") && !report.contains("untried"),
        "both fixes should have been tried:\n{report}"
    );
    let cost = (tried.seconds - untried.seconds) / compile.seconds;
    bench.at_most("trying fixes, in compiles of the file", cost, 3.0);
    Ok(())
}
