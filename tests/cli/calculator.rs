//! Occupancy against NVIDIA's `cuda_occupancy.h`, for what the recorded answers leave out.

use crate::support::workshop::Workshop;

/// Prints the blocks per SM for: generation, threads per SM, KiB per SM, KiB per block, barriers, bytes.
const ASK: &str = r#"
#include <cstdio>
#include <cstdlib>
#include <cuda_occupancy.h>
int main(int, char** words) {
  auto number = [&](int at) { return atoi(words[at]); };
  cudaOccDeviceProp gpu;
  gpu.computeMajor = number(1) / 10, gpu.computeMinor = number(1) % 10;
  gpu.maxThreadsPerBlock = 1024, gpu.maxThreadsPerMultiprocessor = number(2), gpu.warpSize = 32, gpu.numSms = 1;
  gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
  gpu.sharedMemPerBlock = 48 << 10, gpu.reservedSharedMemPerBlock = 1024;
  gpu.sharedMemPerMultiprocessor = number(3) << 10, gpu.sharedMemPerBlockOptin = number(4) << 10;
  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = 1024, kernel.numRegs = 32, kernel.numBlockBarriers = number(5);
  kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, kernel.maxDynamicSharedSizeBytes = number(6);
  cudaOccDeviceState state;
  cudaOccResult result;
  if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, 32, number(6))) return 1;
  printf("%d", result.activeBlocksPerMultiprocessor);
}
"#;

#[test]
fn barriers_and_large_blocks_fit_as_the_calculator_says() {
    let shop = Workshop::new();
    shop.write("ask.cpp", ASK);
    shop.sh("nvcc ask.cpp -o ask");
    let agree = |(arch, threads, pool, most): (u32, u32, u32, u32), barriers: u32, shared: u32| {
        let expected = shop
            .sh(&format!(
                "./ask {arch} {threads} {pool} {most} {barriers} {shared}"
            ))
            .stdout;
        let line = format!(
            "occupancy --format json --arch sm_{arch} --registers 32 --block-size 32 --barriers {barriers} --shared {shared}"
        );
        assert_eq!(
            shop.run(&line).exits(0).json()["blocks_per_sm"].to_string(),
            expected,
            "{line}"
        );
    };
    for gpu in [
        (80, 2048, 164, 163),
        (89, 1536, 100, 99),
        (90, 2048, 228, 227),
        (100, 2048, 228, 227),
        (103, 2048, 228, 227),
        (107, 1024, 228, 227),
        (110, 1536, 228, 227),
        (120, 1536, 100, 99),
        (121, 1536, 100, 99),
    ] {
        for barriers in [0, 1, 2, 3, 5, 16] {
            agree(gpu, barriers, 0);
        }
    }
    for kib in [228, 300, 327, 328] {
        agree((107, 1024, 328, 327), 1, kib << 10);
    }
}
