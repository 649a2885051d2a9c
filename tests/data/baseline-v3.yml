version: 3
toolchain: nvcc 13.4.92
complete: [launch_bound]
sources:
  - "*/gen/table.cu"
  - "empty.cu"
  - "scan.cu -> fast.o"
  - "scan.cu -> safe.o"
kernels:
  - name: "init"
    parameters: "(float*)"
    sm_80: {registers: 8, launches: [256], files: ["*/gen/table.cu", "scan.cu -> safe.o"]}

  - name: "scan"
    sm_80: [{registers: 32, file: "scan.cu -> fast.o"}, {registers: 40, file: "scan.cu -> safe.o"}]
