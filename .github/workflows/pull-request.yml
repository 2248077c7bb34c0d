name: Performance

# Never pull_request_target: this runs the pull request's code.
on:
  pull_request:
    # Any label runs it again: a run that was skipped for another label would count as passed.
    types: [opened, synchronize, reopened, labeled]
  merge_group:

permissions: {}

concurrency:
  group: performance-${{ github.ref }}
  cancel-in-progress: true

jobs:
  verdict:
    name: Verdict
    strategy:
      fail-fast: false
      matrix:
        # The variable GPU_RUNNER is the label of a self-hosted runner. Forks do not get it.
        runner: >-
          ${{ fromJSON(vars.GPU_RUNNER
          && (github.event_name == 'merge_group' || github.event.pull_request.head.repo.full_name == github.repository)
          && format('["ubuntu-latest", "{0}"]', vars.GPU_RUNNER) || '["ubuntu-latest"]') }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ contains(github.event.pull_request.labels.*.name, 'full-grid') && 360 || 60 }}
    permissions:
      contents: read
      pull-requests: write # for the comment; GitHub makes it read-only for a fork
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
        id: setup
      - name: Compare the result of the merge with what it is merged into
        working-directory: ${{ steps.setup.outputs.folder }}
        env:
          # A queue that rebases adds several commits, so its base is not the first parent.
          BASE: ${{ github.event.merge_group.base_sha || 'HEAD^1' }}
          ACCELKERN_SUITE: ${{ contains(github.event.pull_request.labels.*.name, 'full-grid') && 'full' || 'default' }}
        run: asv continuous "$BASE" HEAD
      - name: Report
        if: ${{ !cancelled() && steps.setup.outcome == 'success' }}
        working-directory: ${{ steps.setup.outputs.folder }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          RUNNER: ${{ matrix.runner }}
        run: |
          if [ -z "$NUMBER" ]; then # a queue's branch is named .../pr-NUMBER-COMMIT
            NUMBER=$(basename "$GITHUB_REF" | cut -d- -f2)
            RUNNER="$RUNNER in the queue"
          fi
          accelkern comment "$NUMBER" --key "$RUNNER"
