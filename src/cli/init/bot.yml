# Comments on pull requests and answers `/regguard accept`. It runs from the default branch.
# Never add a checkout of the pull request here, or use a runner that builds pull requests.
name: regguard bot

on: # zizmor: ignore[dangerous-triggers] nothing of the pull request is checked out or run
  workflow_run:
    workflows: [regguard]
    types: [completed]
  issue_comment:
    types: [created]

permissions: {}

jobs:
  report:
    name: Report on the pull request
    if: github.event.workflow_run.event == 'pull_request'
    runs-on: ubuntu-latest
    concurrency: regguard-report-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}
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
    runs-on: ubuntu-latest
    concurrency: regguard-command-${{ github.event.issue.number }}
    permissions:
      actions: read # the measurements
      contents: write # the baseline's commit
      pull-requests: write # the reply
    steps:
      - uses: @ACTION@
        with:
          mode: bot
