name: Test and publish the book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      # The book links to its repository when it is told of one.
      BOOK_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      # Optional: set this repository variable to PyTorch's CPU index for a smaller install.
      PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_CPU_INDEX }}
      # These tests read two tables that the project neither ships nor downloads.
      PYTEST_ADDOPTS: -k "not parkinsons and not heart"
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the package test installs from a clone
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: bash .ci/run
      - uses: actions/upload-pages-artifact@v3
        with:
          path: _build/html

  publish:
    if: github.ref == 'refs/heads/main' && github.event_name != 'pull_request'
    needs: test
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
