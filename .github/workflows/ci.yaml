name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 5 * * 1" # dependencies move even when we do not
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    name: Lint, tests and docs, locked, Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    env:
      UV_PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: bash .ci/run
      - uses: actions/upload-artifact@v4
        with:
          name: docs-${{ matrix.python }}
          path: docs/_build/html

  test:
    name: Tests, ${{ matrix.versions }} dependencies, Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    continue-on-error: ${{ matrix.versions == 'pre-release' }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - python: "3.11"
            versions: oldest
            options: --resolution lowest-direct
            pytest: -W ignore::DeprecationWarning # old libraries meet the deprecations of their own new dependencies
          - { python: "3.12", versions: newest, options: --resolution highest }
          - { python: "3.13", versions: newest, options: --resolution highest }
          - { python: "3.13", versions: pre-release, options: --prerelease allow }
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install uv && uv venv
      - name: Choose the versions of the dependencies, apart from the test tools
        run: uv pip compile pyproject.toml --extra bulk --extra dask ${{ matrix.options }} --output-file pins.txt
      - run: uv pip install --requirement pins.txt --editable . --group test-tools
      - run: .venv/bin/pytest ${{ matrix.pytest }}

  install:
    name: Installs, ${{ matrix.versions }} dependencies, Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", versions: oldest }
          - { python: "3.11", versions: newest }
          - { python: "3.13", versions: newest }
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install uv
      - run: python .ci/check_install.py --versions ${{ matrix.versions }}
