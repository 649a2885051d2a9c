# Fails on what costs something: a launch that stops working, lost occupancy, more spills, values that moved to local memory.
rules:
  launch: error
  occupancy: error
  opt-in: error
  spills: error
  local-array: error
  budget: error
  missing-kernel: error
  unmeasured-spills: error
  no-baseline: error
  stack: warning
  shared-memory: warning
  new-kernel: warning
  compiler-note: warning
  slower: warning
  stale-limit: warning
  removed-kernel: warning
  launch-limit: warning
  library-change: warning
  registers: notice
  renamed: notice
  improved: notice
  toolchain: notice
