# Fails a change that costs a GPU kernel its launch, occupancy or freedom from spills.
# No GPU is needed. regguard-bot.yml finds this workflow by its name.
name: regguard

on:
  pull_request:
  merge_group:
  push:
    branches: [@BRANCH@]
  workflow_call: # from regguard-weekly.yml

permissions: {}

concurrency:
  group: regguard-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  check:
    name: Check registers
    runs-on: @RUNNER@
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
@SUBMODULES@
@SETUP@
      - uses: @ACTION@
        with:
@INPUTS@
          run: |
@BUILD@
