version: 2
toolchain: nvcc 13.4.92
libraries: {cub: 300001}
sources: [kernels.cu]
kernels:
  - name: "attention"
    sm_90a: {registers: 168, notes: [wgmma-serialized]}
  - name: "blur"
    sm_80: {registers: 40}
  - name: "copy"
    sm_80: {registers: 20}
  - name: "cub::DeviceScanKernel<float>"
    sm_80: {registers: 152}
  - name: "decode"
    sm_80: {registers: 64, stack: 16, spills: unknown}
  - name: "fill"
    sm_80: {registers: 10}
  - name: "gather"
    sm_80: {registers: 30, launches: [256+unknown]}
  - name: "histogram"
    sm_80: {registers: 24, shared: 4096}
  - name: "pack"
    sm_70: {registers: 72}
  - name: "reduce"
    sm_80: {registers: 18, launch_bound: 256}
  - name: "rope<float, true>"
    sm_80: {registers: 20}
  - name: "scan"
    sm_80: {registers: 72}
  - name: "solve"
    sm_80: {registers: 128, spill_stores: 24, spill_loads: 24, stack: 24}
  - name: "traverse"
    sm_80: {registers: 32, stack: 128}
  - name: "tile"
    sm_80: {registers: 14, stack: 288}
  - name: "unpack"
    sm_70: {registers: 72}
