version: 3
toolchain: nvcc 13.0.88
complete: [launch_bound]
flags:
  "*": "-O3 -arch=sm_80"
sources:
  - "examples/nbody/forces.cu"
  - "examples/nbody/integrate.cu"
kernels:
  - name: "accelerate"
    parameters: "(float4 const*, float3*, int)"
    sm_80: {registers: 56, launches: [1024], file: "examples/nbody/forces.cu"}

  - name: "integrate"
    parameters: "(float4*, float3*, float3 const*, int, float)"
    sm_80: {registers: 22, launches: [256], file: "examples/nbody/integrate.cu"}
