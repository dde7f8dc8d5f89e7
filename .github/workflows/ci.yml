name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  CPU_TORCH: https://download.pytorch.org/whl/cpu

jobs:
  suite:
    name: The whole suite
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: PIP_INDEX_URL="$CPU_TORCH" make .venv/created
      - run: .ci/run

  wheels:
    name: Build the wheels
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make wheels
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: dist/*.whl
          if-no-files-found: error

  installed:
    name: ${{ matrix.system }}, Python ${{ matrix.python }}, ${{ matrix.resolution }}
    needs: wheels
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.14"]
        resolution: [highest]
        include:
          - { system: ubuntu-24.04, python: "3.10", resolution: lowest-direct }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: wheels
          path: dist
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: ${{ matrix.python }}
          activate-environment: true
      - name: Install the wheel
        env:
          UV_TORCH_BACKEND: cpu
        run: |
          uv pip install --resolution ${{ matrix.resolution }} -r pyproject.toml
          uv pip install --no-index --no-deps --find-links dist absa-kernels
          uv pip install expecttest hypothesis odfpy pandas polars pyarrow pytest xlsxwriter xlwt
          rm -r absa absa_kernels  # so that the tests import the wheel's
      - run: python -m absa_kernels check --require native
      - run: absa demo
      - run: pytest -q -m "not slow" @csrc/wheels/tests.txt

  source:
    name: Build from source on ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        system: [macos-15, windows-2025]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -e .
      - run: python -m absa_kernels check --require native
