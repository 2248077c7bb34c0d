name: History

on:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * 0" # the full grid and the peers
  workflow_dispatch:
    inputs:
      full:
        description: Measure the full grid and the peers
        type: boolean
        default: false

permissions: {}

jobs:
  measure:
    name: Measure
    strategy:
      fail-fast: false
      matrix:
        # The variable GPU_RUNNER is the label of a self-hosted runner.
        runner: ${{ fromJSON(vars.GPU_RUNNER && format('["ubuntu-latest", "{0}"]', vars.GPU_RUNNER) || '["ubuntu-latest"]') }}
    runs-on: ${{ matrix.runner }}
    # GitHub drops all but the newest waiting run. That one measures the commits of the others.
    concurrency:
      group: history-${{ matrix.runner }}-${{ github.event_name }}
    permissions:
      contents: write # for the results branch
    env:
      FULL: ${{ (github.event_name == 'schedule' || inputs.full) && '--full' || '' }}
      POOL: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: main
          fetch-depth: 0
          persist-credentials: true
      - uses: ./.github/actions/setup
        with:
          extras: ${{ env.FULL && (matrix.runner == vars.GPU_RUNNER && 'peers,cuda12' || 'peers') }}
      - run: accelkern history ${FULL:+"$FULL"} --pool "$POOL" --remote origin

  publish:
    name: Publish
    needs: measure
    if: ${{ !cancelled() }}
    uses: ./.github/workflows/pages.yml
    permissions:
      contents: read
      pages: write # to deploy
      id-token: write # to prove where the deployment comes from
