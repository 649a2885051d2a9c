# Any rise, and anything not yet in the baseline, is an error.
extends: default
rules:
  registers: error
  stack: error
  shared-memory: error
  new-kernel: error
  compiler-note: error
  slower: error
  removed-kernel: error
  launch-limit: error
  library-change: error
