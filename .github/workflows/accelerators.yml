name: Accelerators

# Never a pull request: a fork's code must not run on a self-hosted machine.
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: accelerators-${{ github.ref }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      jobs: ${{ steps.matrix.outputs.jobs }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: matrix
        run: |
          jobs=$(python3 .github/matrix.py .github/accelerators.toml)
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"

  test:
    name: ${{ matrix.platform }}
    needs: plan
    # An empty matrix is an error, but this is evaluated first.
    if: needs.plan.outputs.jobs != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.timeout_minutes }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build, and run pytest --devices
        # Through the environment, the config's text cannot become part of the command.
        env:
          JOB_PLATFORM: ${{ matrix.platform }}
          JOB_PYTHON: ${{ matrix.python }}
          JOB_SETUP: ${{ matrix.setup }}
        run: .ci/run-accelerator "$JOB_PLATFORM" "$JOB_PYTHON" "$JOB_SETUP"
