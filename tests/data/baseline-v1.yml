version: 1
toolchain: nvcc 13.0.88
libraries: {cub: 300001, thrust: 300001}
kernels:
  - name: "(unnamed)"
    unknown: {registers: 24, stack: unknown, shared: 64, local: 16, spills: unknown}
  - name: "attention<128, true>"
    sm_90a: {registers: 168, shared: 1024, launch_bound: 384, notes: [wgmma-serialized]}
    sm_100: {registers: 160, stack: 8, cumulative_stack: 40, launch_bound: 384}
  - name: "fields::advect"
    sm_70: {registers: 56}
    sm_80: {registers: 64, spill_stores: 8, spill_loads: 12, stack: 8}
  - name: "from_a_binary"
    sm_80: {registers: 40, stack: 16, spills: unknown}
  - name: "softmax"
    sm_80: [{registers: 22, copies: 2}, {registers: 25}]
functions:
  - name: "fib"
    sm_80: {spill_stores: 20, spill_loads: 20, stack: 24}
