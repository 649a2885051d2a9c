version: 3
toolchain: "gcc 12.2.0, nvcc 13.4.92"
complete: [launch_bound]
sources:
  - "examples/ocean/main.F90"
  - "examples/ocean/seawater.F90"
kernels:
  - name: "seawater::density::{region#1}"
    sm_80: {registers: 38, shared: 16, launches: [1024], file: "examples/ocean/seawater.F90"}

  - name: "seawater::warm::{region#1}"
    sm_80: {registers: 24, launches: [32], file: "examples/ocean/seawater.F90"}
