#!/bin/sh
# Compares regguard's reports on ../nbody with what a GPU's driver says. It needs regguard, nvcc
# and make on PATH, works in a scratch folder, and fails if a figure differs.
# Usage: run.sh [ARCH]     the GPU's architecture, sm_90 by default
set -eu
arch=${1:-sm_90}
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -R "$here/../nbody/." "$scratch"
cd "$scratch"

# The value of the first key $1 in the JSON on standard input, after the text $2 if given.
field() {
  tr -d ' \n' | grep -o "${2:-}.*" | grep -o "\"$1\":[^,}]*" | head -n 1 | cut -d: -f2 | tr -d '"'
}

# Compares the object that was last built with the figures after the text $2 in the report.
probe() {
  echo "$1"
  registers=$(field registers "$2" <report.json)
  set -- "$registers" "$(field max_block_size "$2" <report.json)"
  for size in 128 256 1024; do
    set -- "$@" $size "$(regguard occupancy --arch "$arch" --registers "$registers" \
      --block-size $size --format json | field blocks_per_sm)"
  done
  nvcc -arch="$arch" -I. "$here/probe.cu" build/forces.o -o probe
  ./probe "$@"
}

# The example with $1 bodies per thread.
scenario() {
  echo "== $1 bodies per thread"
  sed "s/bodies_per_thread = [0-9]*/bodies_per_thread = $1/" "$here/../nbody/nbody.h" >nbody.h
  regguard update -- make -sB ARCH="$arch" >/dev/null 2>&1
  regguard show --format json build/forces.o >report.json
  probe baseline '"kernels"'

  regguard check --output json=report.json -- make -sB ARCH="$arch" REGRESS=1 2>/dev/null || [ $? = 1 ]
  probe regressed '"after"'

  pin='"kind":"maxrregcount"'
  flag=$(field text "$pin" <report.json)
  NVCC_APPEND_FLAGS=$flag make -sB ARCH="$arch" REGRESS=1
  probe "$flag, $(field status "$pin" <report.json)" "$pin"
}

scenario 7
scenario 8
echo "The driver agrees with every figure."
