//! Reading binaries, against `cuobjdump -res-usage` and `cuxray ls`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::harness::{Bench, Case};

const OBJECTS: usize = 18;
const COMPRESSIONS: [&str; 3] = ["none", "speed", "size"];

/// 33 kernels, so 66 rows on two architectures.
const SOURCE: &str = "
template <int Taps> __global__ void __launch_bounds__(256) filter(const float* in, float* out) {
  __shared__ float weights[Taps];
  if (threadIdx.x < Taps) weights[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  float sum = 0;
#pragma unroll
  for (int tap = 0; tap < Taps; tap++) sum += weights[tap] * expf(in[threadIdx.x + tap]);
  out[threadIdx.x] = sum;
}
template <int Taps> void launch(float* p) {
  filter<Taps><<<1, 256>>>(p, p);
  if constexpr (Taps > 1) launch<Taps - 1>(p);
}
template void launch<33>(float*);
";

/// NVIDIA's libraries: the wheel and the file. The first is compressed with zstd, the second
/// is large and plain.
const LIBRARIES: [(&str, &str); 2] = [
    (
        "nvidia-nvjpeg==13.3.2.43",
        "nvidia/cu13/lib/libnvjpeg.so.13",
    ),
    (
        "nvidia-curand-cu12==10.3.10.19",
        "nvidia/curand/lib/libcurand.so.10",
    ),
];

pub fn run(bench: &mut Bench) -> Result<()> {
    let bin = bench.toolkit_bin()?;
    objects(bench, &bin)?;
    for (wheel, file) in LIBRARIES {
        let file = bench.peer(wheel)?.join(file);
        library(bench, &bin, &file)?;
    }
    Ok(())
}

fn objects(bench: &mut Bench, bin: &Path) -> Result<()> {
    std::fs::write(bench.path("kernels.cu"), SOURCE)?;
    for (first, mode) in COMPRESSIONS.iter().enumerate() {
        let line = format!(
            "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 \
             -Xfatbin -compress-all --compress-mode={mode} -c kernels.cu -o object"
        );
        let args: Vec<&str> = line.split_whitespace().collect();
        bench.once(&mut bench.program(bin.join("nvcc"), &args), 0)?;
        for index in (first..OBJECTS).step_by(COMPRESSIONS.len()) {
            std::fs::copy(bench.path("object"), bench.path(&format!("{index}.o")))?;
        }
    }
    let peer = bench.peer("cuxray==0.6.0")?;
    let mut cuxray = for_each_object(bench, peer.join("bin/cuxray"), "ls --no-cache");
    cuxray
        .env("PYTHONPATH", &peer)
        .env("CUXRAY_NO_FETCH", "1")
        .env("CUXRAY_TOOLCHAIN", cuxray_tools(bench, bin)?);
    let cuobjdump = for_each_object(bench, bin.join("cuobjdump"), "-res-usage");
    println!("{OBJECTS} objects of 66 rows (plain, LZ4, zstd), one process a file");
    // A round against cuobjdump is so short that it takes many to see past the machine's noise.
    for (peer, command, rounds, target) in [
        ("cuobjdump -res-usage", cuobjdump, 101, 1.0),
        ("cuxray ls --no-cache", cuxray, 5, 30.0),
    ] {
        let regguard = for_each_object(bench, env!("CARGO_BIN_EXE_regguard"), "show");
        let cases = [
            Case::new("regguard show", regguard, 0),
            Case::new(peer, command, 0),
        ];
        let [ours, theirs] = bench.compare(rounds, cases)?;
        bench.at_least("times as fast", theirs.seconds / ours.seconds, target);
    }
    Ok(())
}

fn for_each_object(bench: &Bench, program: impl AsRef<OsStr>, args: &str) -> Command {
    let script = format!(r#"for file in *.o; do "$0" {args} "$file"; done"#);
    let mut command = bench.program("sh", &["-ec", &script]);
    command.arg(program);
    command
}

/// cuxray wants nvdisasm beside cuobjdump and ptxas.
fn cuxray_tools(bench: &Bench, bin: &Path) -> Result<PathBuf> {
    let tools = bench.path("tools");
    std::fs::create_dir(&tools)?;
    let wheel = bench
        .peer("nvidia-cuda-nvdisasm==13.4.92")?
        .join("nvidia/cu13/bin");
    for (folder, name) in [(bin, "cuobjdump"), (bin, "ptxas"), (&wheel, "nvdisasm")] {
        std::fs::copy(folder.join(name), tools.join(name))?;
    }
    Ok(tools)
}

fn library(bench: &mut Bench, bin: &Path, file: &Path) -> Result<()> {
    let mib = file.metadata()?.len() as f64 / f64::from(1 << 20);
    println!(
        "{}, {mib:.0} MiB",
        file.file_name().unwrap_or_default().display()
    );
    let mut regguard = bench.regguard("show");
    let mut cuobjdump = bench.program(bin.join("cuobjdump"), &["-res-usage"]);
    regguard.arg(file);
    cuobjdump.arg(file);
    let [ours, theirs] = bench.compare(
        7,
        [
            Case::new("regguard show", regguard, 0),
            Case::new("cuobjdump -res-usage", cuobjdump, 0),
        ],
    )?;
    bench.at_least(
        "times as fast as cuobjdump",
        theirs.seconds / ours.seconds,
        1.0,
    );
    if mib > 100.0 {
        bench.at_most(
            "peak memory over the library's size",
            ours.peak_mib / mib,
            0.2,
        );
    }
    Ok(())
}
