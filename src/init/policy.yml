# What regguard fails on. The presets are default, strict (any rise) and advisory (never fails).
extends: default

# Change a rule's level to error, warning, notice or off:
# rules:
#   registers: warning

# Give a kernel's block size, so that its launch and occupancy are judged exactly:
# kernels:
#   - match: "my_kernel*"
#     block_size: 256
#     max_registers: 64
