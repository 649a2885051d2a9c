kernels:
  - match: pack
    block_size: 1024
  - match: blur
    max_registers: 32
