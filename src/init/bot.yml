# Comments on pull requests and answers `/regguard accept`. It runs from the default branch.
# Never add a checkout of the pull request here, or use a runner that builds pull requests.
name: regguard bot

on: # zizmor: ignore[dangerous-triggers] nothing of the pull request is checked out or run
  workflow_run:
    workflows: [regguard, regguard weekly]
    types: [completed]
  issue_comment:
    types: [created]

permissions: {}

jobs:
  report:
    name: Report on the pull request
    if: github.event.workflow_run.event == 'pull_request'
    runs-on: ubuntu-24.04
    # A group drops all waiting jobs but the last, which reads every run of the commit.
    concurrency: regguard-report-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}-${{ github.event.workflow_run.head_sha }}
    permissions:
      actions: read # the measurements
      contents: read
      pull-requests: write # the comment
    steps:
      - uses: @ACTION@
        with:
          mode: bot

  command:
    name: Answer a command
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/regguard')
    runs-on: ubuntu-24.04
    # No `concurrency`, which would drop a waiting command. Of two at once, only one can commit.
    permissions:
      actions: read # the measurements
      contents: write # the baseline's commit
      pull-requests: write # the reply
    steps:
      - uses: @ACTION@
        with:
          mode: bot

  # Uncomment this job to get a pull request with the new baseline when the default branch fails or has
  # drifted, as after a compiler upgrade. The repository's settings must let Actions create pull requests.
  # propose:
  #   name: Propose a new baseline
  #   if: contains(fromJSON('["push", "schedule"]'), github.event.workflow_run.event)
  #   runs-on: ubuntu-24.04
  #   concurrency: regguard-propose
  #   permissions:
  #     actions: read # the measurements
  #     contents: write # the branch regguard/baseline
  #     pull-requests: write # the pull request
  #   steps:
  #     - uses: @ACTION@ # as above
  #       with:
  #         mode: bot
  #         propose: true
