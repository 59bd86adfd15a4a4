name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"] # 3.11 gets JAX 0.10, and 3.13 the newest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/cache@v4
        with:
          path: ~/abm-data
          key: data-${{ hashFiles('abm_jax/datasets/manifest.tsv.xz') }}
      - run: ABM_DATA=~/abm-data .ci/run
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: widget-screenshots-${{ matrix.python }}
          path: out/screenshots
