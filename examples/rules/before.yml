# Invented figures that, with after.yml and policy.yml, set off every rule but `no-baseline` and `slower`.
version: 2
toolchain: nvcc 13.0.88
libraries: {cub: 200802}
sources: [kernels.cu]
kernels:
  - name: "attention"
    sm_90a: {registers: 168}
  - name: "blur"
    sm_80: {registers: 40}
  - name: "copy"
    sm_80: {registers: 16}
  - name: "cub::DeviceScanKernel<float>"
    sm_80: {registers: 44}
  - name: "decode"
    sm_80: {registers: 64, spill_stores: 16, spill_loads: 16, stack: 16}
  - name: "gather"
    sm_80: {registers: 30, launches: [256+unknown, opt-in 65536]}
  - name: "histogram"
    sm_80: {registers: 24, shared: 1024}
  - name: "old_merge"
    sm_80: {registers: 32}
  - name: "old_sort"
    source: unknown
    sm_80: {registers: 32}
  - name: "pack"
    sm_70: {registers: 56}
  - name: "reduce"
    sm_80: {registers: 18, launch_bound: 1024}
  - name: "rope<float>"
    sm_80: {registers: 20}
  - name: "scan"
    sm_80: {registers: 80}
  - name: "solve"
    sm_80: {registers: 128}
  - name: "traverse"
    sm_80: {registers: 32, stack: 64}
  - name: "tile"
    sm_80: {registers: 80}
  - name: "unpack"
    sm_70: {registers: 56}
