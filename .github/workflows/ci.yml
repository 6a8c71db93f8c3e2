name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:
    inputs:
      full:
        description: Run `make test-full`, as the weekly run does
        type: boolean

permissions:
  contents: read

concurrency:
  group: ci-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    env:
      OPTIONS: ${{ (github.event_name == 'schedule' || inputs.full) && '--full' || '' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Make room for PyTorch, three GPU compilers and the builds
        run: sudo rm -rf /opt/hostedtoolcache/CodeQL /usr/local/.ghcup /usr/local/lib/android /usr/share/dotnet
      - name: Allow ThreadSanitizer's memory layout
        run: sudo sysctl vm.mmap_rnd_bits=28
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      # Debian 12 has the versions of the compilers, HIP and MPI that the tests are written for.
      # A `container:` job would start before the steps above. Some tests make network namespaces.
      - name: Run .ci/run
        run: >
          docker run --rm --init --privileged --shm-size 2g
          --volume "$PWD:/checkout" --workdir /checkout
          --volume "$RUNNER_TEMP/bin/micromamba:/usr/local/bin/micromamba:ro"
          debian:12 sh -c "chown -R root:root . && .ci/run $OPTIONS"
      - name: Hand the checkout back to the runner
        if: always()
        run: sudo chown -R "$(id -u):$(id -g)" .
