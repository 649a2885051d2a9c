version: 2
toolchain: nvcc 13.4.92
complete: [barriers, launch_bound]
kernels:
  - name: "caller"
    sm_80: {registers: 24, unlinked: true}
  - name: "debugged"
    sm_90: {registers: 34, stack: 112, debug: true}
  - name: "pipeline"
    sm_90a: {registers: 168, barriers: 5, launch_bound: 384}
