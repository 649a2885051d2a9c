//! Logs in ptxas's wording, for tests that are about what happens after the reading.

/// One kernel's record, with no spills.
pub fn record(symbol: &str, arch: &str, registers: u32) -> String {
    spilling(symbol, arch, registers, 0)
}

pub fn spilling(symbol: &str, arch: &str, registers: u32, bytes: u32) -> String {
    format!(
        "ptxas info    : Compiling entry function '{symbol}' for '{arch}'\n\
         ptxas info    : Function properties for {symbol}\n    \
         {bytes} bytes stack frame, {bytes} bytes spill stores, {bytes} bytes spill loads\n\
         ptxas info    : Used {registers} registers, used 0 barriers, 368 bytes cmem[0]\n"
    )
}

/// A log for sm_80.
pub fn log(kernels: &[(&str, u32)]) -> String {
    kernels
        .iter()
        .map(|&(symbol, registers)| record(symbol, "sm_80", registers))
        .collect()
}

/// A log after the line in which an nvcc, such as `13.0.88`, names itself.
pub fn built_by(nvcc: &str, log: &str) -> String {
    let (release, _) = nvcc.rsplit_once('.').unwrap();
    format!("Cuda compilation tools, release {release}, V{nvcc}\n{log}")
}
