name: regguard
description: Fail a pull request whose GPU kernels lose occupancy, spill more or stop launching
branding:
  icon: shield
  color: green

inputs:
  mode:
    description: "`check` gates a build; `bot` comments on the pull request and answers `/regguard`"
    default: check
  run:
    description: The build, as a shell script
    default: ""
  inputs:
    description: Build logs, binaries or measurements to read, as paths or globs, one a line
    default: ""
  base:
    description: A commit to judge against. A pull request is judged against its own base without this
    default: ""
  changed:
    description: "`true` compiles only the GPU units that a pull request touches. `run` need then only name the compiles, as `cmake -B build` does"
    default: "false"
  time:
    description: On a runner with a GPU, a shell command that runs the kernels, to time them against `base` and with each fix
    default: ""
  variant:
    description: The baseline to use, one per toolkit or build configuration
    default: default
  shard:
    description: K/N, where this job builds one part of the variant
    default: ""
  partial:
    description: "`true` where only part of the project is rebuilt"
    default: "false"
  policy:
    description: A policy file or a preset; otherwise .regguard/policy.yml, if there is one
    default: ""
  working-directory:
    description: Where to build, from the workspace
    default: .
  cuda:
    description: An nvcc version to install and build with, such as 13.4.3, 12.9.1 or 13.4.3+cublas
    default: ""
  args:
    description: Further options for `regguard check`, such as `--output sarif=regguard.sarif`
    default: ""
  upload:
    description: "`false` uploads no artifact, and so leaves the bot nothing to report"
    default: "true"
  propose:
    description: "`true` lets the bot open a pull request with the new baseline when the default branch fails or has drifted"
    default: "false"
  binary:
    description: A preinstalled regguard to use
    default: ""
  token:
    description: For the bot, and to read the base branch. The build never sees it
    default: ${{ github.token }}

outputs:
  verdict:
    description: pass, fail, build-failed or unmeasured
    value: ${{ steps.check.outputs.verdict }}
  errors:
    description: The number of errors
    value: ${{ steps.check.outputs.errors }}
  warnings:
    description: The number of warnings
    value: ${{ steps.check.outputs.warnings }}
  report:
    description: The path of the JSON report
    value: ${{ steps.check.outputs.report }}
  artifact-name:
    description: The name under which the bot looks for this job's artifact
    value: ${{ steps.check.outputs.artifact-name }}
  artifact-path:
    description: The folder that holds the artifact's files
    value: ${{ steps.check.outputs.artifact-path }}

# A composite, because a Docker action cannot see the job's toolkit.
runs:
  using: composite
  steps:
    - name: Download regguard
      id: download
      if: inputs.binary == ''
      shell: ${{ runner.os == 'Windows' && 'bash' || 'sh' }}
      run: sh "$GITHUB_ACTION_PATH/.github/action/install.sh" download

    # The bot's token can write, so it runs nothing that a build could have left in a cache.
    - name: Restore a build of regguard
      id: cache
      if: steps.download.outputs.cache-key != '' && inputs.mode != 'bot'
      uses: actions/cache/restore@668228422ae6a00e4ad889ee87cd7109ec5666a7 # v5.0.4
      with:
        path: ${{ steps.download.outputs.cache-dir }}
        key: ${{ steps.download.outputs.cache-key }}

    - name: Build regguard
      id: build
      if: steps.download.outputs.cache-key != ''
      shell: ${{ runner.os == 'Windows' && 'bash' || 'sh' }}
      run: sh "$GITHUB_ACTION_PATH/.github/action/install.sh" build

    - name: Save the build of regguard
      if: steps.build.outputs.path != '' && inputs.mode != 'bot' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@668228422ae6a00e4ad889ee87cd7109ec5666a7 # v5.0.4
      with:
        path: ${{ steps.download.outputs.cache-dir }}
        key: ${{ steps.download.outputs.cache-key }}

    - name: Read the base branch
      id: base
      if: inputs.mode == 'check'
      shell: ${{ runner.os == 'Windows' && 'bash' || 'sh' }}
      env:
        REGGUARD: ${{ inputs.binary || steps.download.outputs.path || steps.build.outputs.path }}
        REGGUARD_INPUT_VARIANT: ${{ inputs.variant }}
        REGGUARD_INPUT_SHARD: ${{ inputs.shard }}
        REGGUARD_INPUT_POLICY: ${{ inputs.policy }}
        REGGUARD_INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        REGGUARD_INPUT_ARGS: ${{ inputs.args }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: exec "$REGGUARD" action base

    # On a miss, the check builds that commit.
    - name: Restore the base commit's measurement
      if: steps.base.outputs.restore-key != ''
      continue-on-error: true
      uses: actions/cache/restore@668228422ae6a00e4ad889ee87cd7109ec5666a7 # v5.0.4
      with:
        path: ${{ steps.base.outputs.kept }}
        key: ${{ steps.base.outputs.restore-key }}
        restore-keys: ${{ steps.base.outputs.restore-key }}

    - name: Restore this pull request's results
      if: steps.base.outputs.results-key != ''
      continue-on-error: true
      uses: actions/cache/restore@668228422ae6a00e4ad889ee87cd7109ec5666a7 # v5.0.4
      with:
        path: ${{ steps.base.outputs.results }}
        key: ${{ steps.base.outputs.results-key }}
        restore-keys: ${{ steps.base.outputs.results-start }}

    - name: Check registers
      id: check
      if: inputs.mode != 'bot'
      shell: ${{ runner.os == 'Windows' && 'bash' || 'sh' }}
      env:
        REGGUARD: ${{ inputs.binary || steps.download.outputs.path || steps.build.outputs.path }}
        REGGUARD_BASE_FILE: ${{ steps.base.outputs.file }}
        REGGUARD_BASELINE_COMMITS: ${{ steps.base.outputs.baseline-commits }}
        REGGUARD_KEPT: ${{ steps.base.outputs.kept }}
        REGGUARD_RESULTS: ${{ steps.base.outputs.results }}
        REGGUARD_INPUT_MODE: ${{ inputs.mode }}
        REGGUARD_INPUT_RUN: ${{ inputs.run }}
        REGGUARD_INPUT_INPUTS: ${{ inputs.inputs }}
        REGGUARD_INPUT_VARIANT: ${{ inputs.variant }}
        REGGUARD_INPUT_SHARD: ${{ inputs.shard }}
        REGGUARD_INPUT_PARTIAL: ${{ inputs.partial }}
        REGGUARD_INPUT_POLICY: ${{ inputs.policy }}
        REGGUARD_INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        REGGUARD_INPUT_BASE: ${{ inputs.base }}
        REGGUARD_INPUT_CHANGED: ${{ inputs.changed }}
        REGGUARD_INPUT_TIME: ${{ inputs.time }}
        REGGUARD_INPUT_CUDA: ${{ inputs.cuda }}
        REGGUARD_INPUT_ARGS: ${{ inputs.args }}
        REGGUARD_INPUT_UPLOAD: ${{ inputs.upload || 'true' }}
      # One stream, so that the runner reads the end of the pause before the annotations.
      run: exec "$REGGUARD" action check 2>&1

    - name: Keep the measurement for pull requests
      if: always() && steps.check.outputs.has-kept != ''
      continue-on-error: true
      uses: actions/cache/save@668228422ae6a00e4ad889ee87cd7109ec5666a7 # v5.0.4
      with:
        path: ${{ steps.base.outputs.kept }}
        key: ${{ steps.base.outputs.save-key }}

    - name: Keep this pull request's results
      if: always() && steps.check.outputs.has-results != ''
      continue-on-error: true
      uses: actions/cache/save@668228422ae6a00e4ad889ee87cd7109ec5666a7 # v5.0.4
      with:
        path: ${{ steps.base.outputs.results }}
        key: ${{ steps.base.outputs.results-key }}

    # The verdict stands without it, and the bot reports a job that has no artifact.
    - name: Upload the measurement
      if: always() && inputs.upload != 'false' && steps.check.outputs.artifact-path != ''
      continue-on-error: true
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.check.outputs.artifact-name }}
        path: ${{ steps.check.outputs.artifact-path }}
        overwrite: true

    - name: Run the bot
      if: inputs.mode == 'bot'
      shell: ${{ runner.os == 'Windows' && 'bash' || 'sh' }}
      env:
        REGGUARD: ${{ inputs.binary || steps.download.outputs.path || steps.build.outputs.path }}
        REGGUARD_INPUT_POLICY: ${{ inputs.policy }}
        REGGUARD_INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        REGGUARD_INPUT_PROPOSE: ${{ inputs.propose || 'false' }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: exec "$REGGUARD" bot
