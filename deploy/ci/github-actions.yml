# For a backend's repository, as .github/workflows/conformance.yml. docs/deploy.md lists the
# variables to set.
name: conformance

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  conformance:
    # A fork's pull request gets no secrets, and so no token.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.id == github.repository_id
    runs-on: ubuntu-latest # It needs no device, but must reach the coordinator.
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11" # The workers' own, which the wheel must suit.

      - name: Build the backend
        run: python -m pip wheel --no-deps --wheel-dir dist .

      # From your own copy of the wheel: the name torchcts on PyPI is another project's.
      - name: Install the client
        env:
          TORCHCTSD_WHEEL: ${{ vars.TORCHCTSD_WHEEL }}
          TORCHCTS_CA: ${{ vars.TORCHCTS_CA }}
        run: |
          python -m pip install "$TORCHCTSD_WHEEL"
          printf '%s\n' "$TORCHCTS_CA" > "$RUNNER_TEMP/ca.pem"

      # With exec, cancelling the job cancels the run. The id has the attempt, since a re-run builds
      # another wheel.
      - name: Test it in the lab
        env:
          TORCHCTS_SERVER: ${{ vars.TORCHCTS_SERVER }}
          TORCHCTS_TOKEN: ${{ secrets.TORCHCTS_TOKEN }}
          TORCHCTS_CA_FILE: ${{ runner.temp }}/ca.pem
          REQUEST_ID: github-${{ github.run_id }}-${{ github.run_attempt }}-${{ strategy.job-index }}
        run: >-
          exec torchcts run --backend-wheel dist/*.whl --request-id "$REQUEST_ID"
          --junitxml results/junit.xml

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: conformance
          path: results/
