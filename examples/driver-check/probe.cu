// Asks the driver about the example's `accelerate` kernel and compares it with regguard's figures.
// Usage: probe REGISTERS LARGEST_BLOCK [BLOCK_SIZE BLOCKS_PER_SM]...
#include <cstdio>
#include <cstdlib>

#include "nbody.h"

// Threads enough to fill 132 SMs twice over at 1,024 each; with too few, occupancy cannot matter.
constexpr int count = 2 * 132 * 1024 * bodies_per_thread;
static int disagreements = 0;

static void must(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "probe: %s\n", cudaGetErrorString(status));
  std::exit(2);
}

static void compare(const char* what, int block, int reported, int actual) {
  std::printf("  %s", what);
  if (block) std::printf(" at %d threads", block);
  std::printf(": regguard %d, driver %d%s\n", reported, actual, reported == actual ? "" : "  DIFFERENT");
  disagreements += reported != actual;
}

static cudaError_t launch(int block, const float4* bodies, float3* accelerations) {
  const int threads = count / bodies_per_thread;
  accelerate<<<(threads + block - 1) / block, block>>>(bodies, accelerations, count);
  const cudaError_t status = cudaGetLastError();
  must(cudaDeviceSynchronize());
  return status;
}

// The faster of two launches.
static float milliseconds(int block, const float4* bodies, float3* accelerations) {
  cudaEvent_t start, end;
  must(cudaEventCreate(&start));
  must(cudaEventCreate(&end));
  float best = 1e30f;
  for (int round = 0; round < 2; round++) {
    float time;
    must(cudaEventRecord(start));
    must(launch(block, bodies, accelerations));
    must(cudaEventRecord(end));
    must(cudaEventSynchronize(end));
    must(cudaEventElapsedTime(&time, start, end));
    if (time < best) best = time;
  }
  return best;
}

int main(int argc, char** argv) {
  if (argc < 3 || argc % 2 == 0) {
    std::fprintf(stderr, "usage: probe REGISTERS LARGEST_BLOCK [BLOCK_SIZE BLOCKS_PER_SM]...\n");
    return 2;
  }
  const int largest = std::atoi(argv[2]);
  cudaFuncAttributes attributes;
  must(cudaFuncGetAttributes(&attributes, accelerate));
  compare("registers", 0, std::atoi(argv[1]), attributes.numRegs);
  compare("largest block", 0, largest, attributes.maxThreadsPerBlock);
  for (int at = 3; at < argc; at += 2) {
    const int block = std::atoi(argv[at]);
    int blocks;
    must(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, accelerate, block, 0));
    compare("blocks per SM", block, std::atoi(argv[at + 1]), blocks);
  }

  float4* bodies;
  float3* accelerations;
  must(cudaMalloc(&bodies, count * sizeof(float4)));
  must(cudaMalloc(&accelerations, count * sizeof(float3)));
  must(cudaMemset(bodies, 0, count * sizeof(float4)));
  for (const int block : {largest, largest + 32}) {
    const cudaError_t status = launch(block, bodies, accelerations);
    compare("launches", block, block <= largest, status == cudaSuccess);
    if (status != cudaSuccess) std::printf("    %s\n", cudaGetErrorName(status));
  }
  std::printf("  time at 256 threads: %.1f ms\n", milliseconds(256, bodies, accelerations));
  return disagreements != 0;
}
