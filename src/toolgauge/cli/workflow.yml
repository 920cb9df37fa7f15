name: toolgauge

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    # A small model runs on this runner's CPU. For a larger one, use a runner with a GPU and the vllm extra.
    runs-on: ubuntu-latest
    defaults:
      run:
        shell: bash
        working-directory: PROJECT
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the baseline is the reports/ of the base commit
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install toolgauge
        env:
          SOURCE: ${{ vars.TOOLGAUGE_SOURCE }}
        run: pip install "toolgauge[cpu] @ ${SOURCE:?Set the repository variable TOOLGAUGE_SOURCE to a git or wheel URL.}"
      - name: Keep the model's replies between runs
        uses: actions/cache@v4
        with:
          path: ~/.cache/toolgauge
          key: toolgauge-${{ github.run_id }}
          restore-keys: toolgauge-
      - name: Evaluate
        run: dvc repro
      - name: Gate
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: toolgauge compare "$BASE" . --gate --markdown | tee -a "$GITHUB_STEP_SUMMARY"
