version: 2
toolchain: nvcc 13.0.88
complete: [launch_bound]
sources:
  - "examples/nbody/forces.cu"
  - "examples/nbody/integrate.cu"
kernels:
  - name: "accelerate"
    sm_80: {registers: 56, launches: [1024], file: "examples/nbody/forces.cu"}

  - name: "integrate"
    sm_80: {registers: 22, launches: [256], file: "examples/nbody/integrate.cu"}
