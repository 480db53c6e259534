# Certifies the backends and publishes the report. docs/framework-ci.md explains the settings it needs.
name: Report

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages
  cancel-in-progress: false

jobs:
  cpu:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install tox
      - run: tox -m full
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      # A run that finds a new fault exits 1, and is just what the report should show.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-cpu
          path: reports/runs/**/results.json
          if-no-files-found: error

  gpu:
    if: vars.GPU_RUNNER != ''
    runs-on: ${{ vars.GPU_RUNNER }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install tox
      - run: tox -e cuda
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-gpu
          path: reports/runs/**/results.json
          if-no-files-found: error

  publish:
    needs: [cpu, gpu]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: reports/runs
      - run: gradharness report reports/runs reports/sweeps --out reports/site
      - uses: actions/upload-pages-artifact@v3
        with:
          path: reports/site
      - id: deploy
        uses: actions/deploy-pages@v4
