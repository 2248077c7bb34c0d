name: Pages

on:
  workflow_call:
  workflow_dispatch:
  schedule:
    # A push to the results branch starts no workflow, so this brings in what workstations sync.
    - cron: "43 */6 * * *"

permissions: {}

jobs:
  publish:
    name: Publish
    runs-on: ubuntu-latest
    # Results are fetched inside the group, so an older site never replaces a newer one.
    concurrency:
      group: pages
    permissions:
      contents: read
      pages: write # to deploy
      id-token: write # to prove where the deployment comes from
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: main
          fetch-depth: 0
          persist-credentials: true
      - uses: ./.github/actions/setup
      - run: accelkern sync --no-push
      - run: asv publish --html-dir "$RUNNER_TEMP/site"
      # A retried run may not reuse an artifact's name.
      - uses: actions/upload-pages-artifact@v5
        with:
          name: site-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site
      - uses: actions/deploy-pages@v5
        id: deploy
        with:
          artifact_name: site-${{ github.run_attempt }}
