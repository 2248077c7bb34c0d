name: Pages

on:
  workflow_call:
  workflow_dispatch:
  schedule:
    # A push to the results branch starts no workflow, so this brings in what workstations sync.
    - cron: "43 */6 * * *"

permissions: {}

# Results are fetched inside the group, so an older site never replaces a newer one.
concurrency:
  group: pages

jobs:
  build:
    name: Build the site
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      results: ${{ steps.results.outputs.commit }}
      artifact: ${{ steps.upload.outputs.artifact_id }}
    steps:
      # The branch as it is now: it may have moved since a long measurement began.
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.ref }}
          fetch-depth: 0
          persist-credentials: true
      - name: Look for results
        id: results
        run: echo "commit=$(git rev-parse --quiet --verify refs/remotes/origin/results)" >> "$GITHUB_OUTPUT"
      - uses: ./.github/actions/setup
        id: setup
        if: ${{ steps.results.outputs.commit }}
      - name: Build
        if: ${{ steps.results.outputs.commit }}
        working-directory: ${{ steps.setup.outputs.folder }}
        run: |
          accelkern sync --no-push
          asv publish --html-dir "$RUNNER_TEMP/site"
      # A retried run may not reuse an artifact's name.
      - uses: actions/upload-pages-artifact@v5
        id: upload
        if: ${{ steps.results.outputs.commit }}
        with:
          name: site-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site

  deploy:
    name: Deploy
    needs: build
    if: ${{ needs.build.outputs.artifact }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write # to deploy
      id-token: write # to prove where the deployment comes from
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.url }}
    steps:
      # A deployment is named after a commit, and GitHub silently ignores a second one of a name.
      # actions/deploy-pages always takes the code's commit, which new results do not change.
      - name: Deploy under the name of the results' commit
        id: deploy
        shell: bash
        env:
          GITHUB_TOKEN: ${{ github.token }}
          ARTIFACT: ${{ needs.build.outputs.artifact }}
          RESULTS: ${{ needs.build.outputs.results }}
        run: |
          ask() { curl --silent --show-error --fail --retry 3 --header "Authorization: Bearer $1" "${@:2}"; }
          deployments="$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/pages/deployments"

          proof=$(ask "$ACTIONS_ID_TOKEN_REQUEST_TOKEN" "$ACTIONS_ID_TOKEN_REQUEST_URL" | jq --raw-output .value)
          echo "::add-mask::$proof"
          request=$(PROOF=$proof jq --null-input \
            '{artifact_id: (env.ARTIFACT | tonumber), pages_build_version: env.RESULTS, oidc_token: env.PROOF}')
          if ! created=$(ask "$GITHUB_TOKEN" --json @- "$deployments" <<< "$request"); then
            echo "::error::GitHub refused the deployment. In Settings, Pages, the source must be GitHub Actions."
            exit 1
          fi
          echo "url=$(jq --raw-output .page_url <<< "$created")" >> "$GITHUB_OUTPUT"
          id=$(jq --raw-output '.id // env.RESULTS' <<< "$created")

          while true; do
            status=$(ask "$GITHUB_TOKEN" "$deployments/$id" | jq --raw-output .status)
            echo "$status"
            case $status in
              succeed) exit 0 ;;
              deployment_failed | deployment_content_failed | deployment_cancelled | deployment_lost) exit 1 ;;
            esac
            sleep 5
          done
