name: ci

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: ci-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  linux:
    name: Lint and test
    runs-on: ubuntu-24.04
    # .ci/run is written for Debian 12 with micromamba. act runs in a network namespace, which takes these rights.
    container:
      image: mambaorg/micromamba:2-debian12
      options: --user root --cap-add SYS_ADMIN --cap-add NET_ADMIN --security-opt apparmor=unconfined
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - name: Install git, Rust and Node
        run: |
          apt-get update -qq
          apt-get install -qq -y --no-install-recommends ca-certificates git gcc libc6-dev
          git config --system safe.directory '*'
          micromamba create -q -y -p /opt/tools -c conda-forge rust=1.95 nodejs=20
          echo /opt/tools/bin >> "$GITHUB_PATH"
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: .ci/run

  windows:
    name: Build for Windows
    runs-on: windows-2025
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: cargo run --locked -- occupancy --arch sm_80 --registers 64
