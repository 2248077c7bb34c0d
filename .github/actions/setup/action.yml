name: Set up accelkern
description: Installs accelkern and the project's Pythons, after a checkout with the full history.

inputs:
  peers:
    description: Whether to add the libraries that the benchmarks time as peers.
    default: "false"

outputs:
  folder:
    description: The folder of the asv configuration, where the commands are to run.
    value: ${{ steps.project.outputs.folder }}
  other-branch:
    description: The branch of this run, if it is in the configuration's `branches` but not first.
    value: ${{ steps.project.outputs.other-branch }}

runs:
  using: composite
  steps:
    - name: Read what the project needs
      id: project
      shell: bash
      env:
        CONFIGURATION: "asv.conf.json"
      run: python3 "$GITHUB_ACTION_PATH/prepare.py" read
    # It has no Pythons for some systems, such as Debian. The runner's own then serve.
    - uses: actions/setup-python@v6
      continue-on-error: true
      with:
        python-version: ${{ steps.project.outputs.pythons }}
    - name: Install accelkern
      shell: bash
      env:
        # Where accelkern comes from: in another project its git URL, as git+https://...
        SOURCE: file://${{ github.workspace }}
        # What the weekly job installs for the benchmarks' peers, with spaces between the names.
        PEERS: numexpr torch
        WITH_PEERS: ${{ inputs.peers }}
        PLAN: ${{ steps.project.outputs.plan }}
      run: python3 "$GITHUB_ACTION_PATH/prepare.py" install
