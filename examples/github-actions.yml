# Copy to .github/workflows/. Two jobs share the trials, and a third merges them and gates on the score.
name: stormproxy
on: pull_request

jobs:
  trials:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      # Your agent's dependencies, with stormproxy among them.
      - run: pip install -r requirements.txt
      # One shard may fail, or be inconclusive, where the whole is not.
      - run: stormproxy run --shard ${{ matrix.shard }}/2 --out shard-${{ matrix.shard }} || [ $? -ne 2 ]
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_TEST_KEY }}
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}

  verdict:
    needs: trials
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v4
        with: {pattern: shard-*}
      - run: stormproxy report shard-* --min-score 0.9 --out merged
      - if: always()
        run: cat merged/report.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: report, path: merged}
