name: Backfill

on:
  workflow_dispatch:
    inputs:
      range:
        description: Commits to measure, such as v1.0..main
        required: true
      runner:
        description: The label of the runners
        default: ubuntu-latest

permissions: {}

jobs:
  measure:
    name: Measure
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3, 4, 5, 6, 7]
    runs-on: ${{ inputs.runner }}
    permissions:
      contents: write # for the results branch
    steps:
      # With no `ref`, the branch is where it was at the start, so late shards divide the same range.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: true
      - uses: ./.github/actions/setup
        id: setup
      - name: Measure
        working-directory: ${{ steps.setup.outputs.folder }}
        env:
          RANGE: ${{ inputs.range }}
          POOL: ${{ inputs.runner }}
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: accelkern history --shard "$SHARD" --pool "$POOL" --remote origin -- "$RANGE"

  publish:
    name: Publish
    needs: measure
    # Only the default branch may deploy. The schedule of pages.yml brings in the others' results.
    if: ${{ !cancelled() && github.ref_name == github.event.repository.default_branch }}
    uses: ./.github/workflows/pages.yml
    permissions:
      contents: read
      pages: write # to deploy
      id-token: write # to prove where the deployment comes from
