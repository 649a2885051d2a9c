//! What a passing gate adds to a real build.

use std::process::Command;

use anyhow::{Result, bail};

use crate::harness::{Bench, Case};

const MIN_SECONDS: f64 = 30.0;

const MAKEFILE: &str = "\
all: $(patsubst %,part%.o,$(shell seq $(PARTS)))
part%.o: kernels.cu
\tnvcc -O3 -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -DPART=$* -c $< -o $@
";

/// make, leaving its own wall, user and system seconds in the file `times`.
const TIMED_MAKE: &str = r#"LC_ALL=C TIMEFORMAT='%R %U %S'; { time make "$@" 2>&1; } 2> times"#;

const SOURCE: &str = "
template <int Part, int Taps>
__global__ void __launch_bounds__(256) filter(const float* in, const float* weights, float* out) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = Part;
#pragma unroll
  for (int tap = 0; tap < Taps; tap++) sum += weights[tap] * expf(in[at + tap]);
  out[at] = sum;
}
template <int Part, int Taps> void launch(float* p) {
  filter<Part, Taps><<<1, 256>>>(p, p, p);
  if constexpr (Taps > 1) launch<Part, Taps - 1>(p);
}
template void launch<PART, 32>(float*);
";

pub fn run(bench: &mut Bench) -> Result<()> {
    std::fs::write(bench.path("Makefile"), MAKEFILE)?;
    std::fs::write(bench.path("timed-make"), TIMED_MAKE)?;
    std::fs::write(bench.path("kernels.cu"), SOURCE)?;
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(
        std::iter::once(bench.toolkit_bin()?).chain(std::env::split_paths(&inherited)),
    )?;
    let build = |gate: Option<&str>, parts: u32| {
        let mut command = gate.map_or_else(
            || bench.program("make", &[]),
            |gate| bench.regguard(&format!("{gate} -- bash timed-make")),
        );
        command
            .args(["-B", "-j2", &format!("PARTS={parts}")])
            .env("PATH", &path);
        command
    };
    // As many pairs of files as it takes on this machine, with a margin.
    let pair = bench.once(&mut build(None, 4), 0)?.seconds / 2.0;
    let parts = 2 * (1.15 * MIN_SECONDS / pair).ceil() as u32;
    bench.once(&mut build(Some("update"), parts), 0)?;
    let [plain, gated] = bench.compare(
        5,
        [
            Case::new(&format!("make -j2, {parts} files"), build(None, parts), 0),
            Case::new("regguard check -- make -j2", build(Some("check"), parts), 0),
        ],
    )?;
    let own = own_share(bench, build(Some("check"), parts))?;
    bench.at_least("the build, seconds", plain.seconds, MIN_SECONDS);
    bench.at_most(
        "added by the gate, percent",
        100.0 * (gated.seconds / plain.seconds - 1.0),
        2.0,
    );
    bench.at_most(
        "the gate's own time in one build, percent",
        100.0 * own,
        2.0,
    );
    Ok(())
}

/// Two builds can differ by more than the gate adds, so this looks inside one: the wall time
/// around make, plus the processor time that was not make's, over make's wall time. It counts
/// some work twice, and leaves out what the compiler spends on printing its figures.
fn own_share(bench: &Bench, mut gated: Command) -> Result<f64> {
    let whole = bench.once(&mut gated, 0)?;
    let times = std::fs::read_to_string(bench.path("times"))?;
    let times: Result<Vec<f64>, _> = times.split_whitespace().map(str::parse).collect();
    let [wall, user, system] = times?[..] else {
        bail!("bash did not time make");
    };
    Ok((whole.seconds - wall + whole.cpu_seconds - user - system) / wall)
}
