name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: make check

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The migration tests run release 0.1.0 from the history.
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Keep the models between runs
        uses: actions/cache@v4
        with:
          path: .tools/cache
          key: models-${{ matrix.os }}-${{ hashFiles('mempalace_source_opencode/models/*.py') }}
      - name: Install ripgrep, which OpenCode 1 would otherwise download
        if: runner.os == 'Windows'
        run: choco install ripgrep --yes --no-progress
      - run: python -m pip install --editable ".[dev]"
      - run: npm install --no-package-lock --no-audit --no-fund
      - run: python -m pytest --numprocesses=2
