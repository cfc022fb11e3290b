# Copy to .github/workflows/gate.yml in a repository that has a gate.yaml.
name: calibration gate
on: [push, pull_request]

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      # List the harness there by its git URL, with whatever your model imports.
      - run: pip install -r requirements.txt
      # Compiled models are keyed on their source, so a stale cache cannot hide an edit.
      - uses: actions/cache@v4
        with:
          path: ~/.pytensor
          key: pytensor-${{ hashFiles('requirements.txt') }}
      - run: python -m harness gate output=gate-output
      - if: always()
        run: cat gate-output/gate.md >> "$GITHUB_STEP_SUMMARY" || true
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gate
          path: gate-output
