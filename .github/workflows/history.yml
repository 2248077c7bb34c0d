name: History

on:
  push:
    # The same as `branches` in the asv configuration.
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
      group: history-${{ matrix.runner }}-${{ github.ref }}-${{ github.event_name }}
    permissions:
      contents: write # for the results branch
    env:
      FULL: ${{ (github.event_name == 'schedule' || inputs.full) && 'true' || '' }}
      POOL: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.ref }}
          fetch-depth: 0
          persist-credentials: true
      - uses: ./.github/actions/setup
        id: setup
        with:
          peers: ${{ env.FULL }}
      - name: Measure
        working-directory: ${{ steps.setup.outputs.folder }}
        env:
          BRANCH: ${{ steps.setup.outputs.other-branch }}
        run: accelkern history ${FULL:+--full} ${BRANCH:+"--on=$BRANCH"} --pool "$POOL" --remote origin

  publish:
    name: Publish
    needs: measure
    # Only the default branch may deploy. The schedule of pages.yml brings in the others' results.
    if: ${{ !cancelled() && (github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch) }}
    uses: ./.github/workflows/pages.yml
    permissions:
      contents: read
      pages: write # to deploy
      id-token: write # to prove where the deployment comes from
