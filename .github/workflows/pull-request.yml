name: Performance

# Never pull_request_target: this runs the pull request's code.
on: pull_request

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
          ${{ fromJSON(vars.GPU_RUNNER && github.event.pull_request.head.repo.full_name == github.repository
          && format('["ubuntu-latest", "{0}"]', vars.GPU_RUNNER) || '["ubuntu-latest"]') }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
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
      - name: Compare the merge commit with its first parent
        run: asv continuous HEAD^1 HEAD
      - name: Report
        if: ${{ !cancelled() && steps.setup.outcome == 'success' }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          RUNNER: ${{ matrix.runner }}
        run: accelkern comment "$NUMBER" --key "$RUNNER"
