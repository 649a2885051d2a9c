# Annotates, and never exits 1. A build that failed or was not wholly measured still exits 3 or 4.
extends: default
rules:
  launch: warning
  occupancy: warning
  opt-in: warning
  spills: warning
  local-array: warning
  budget: warning
  missing-kernel: warning
  unmeasured-spills: warning
  no-baseline: warning
