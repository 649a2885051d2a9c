# Runs the gate weekly, since a runner's compilers can be upgraded with no pull request.
# Keep the schedule in a file of its own: after 60 quiet days, GitHub disables the whole file.
# regguard-bot.yml finds this workflow by its name.
name: regguard weekly

on:
  schedule:
    - cron: "17 5 * * 1"

permissions: {}

jobs:
  gate:
    name: Run the gate
    permissions:
      contents: read
    uses: ./.github/workflows/regguard.yml
