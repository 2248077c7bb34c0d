name: Set up accelkern
description: Installs accelkern, after a checkout with the full history.

inputs:
  extras:
    description: Extras to install, with commas between them.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.12"
    - name: Install accelkern
      shell: bash
      env:
        # In another project: the git URL of accelkern, as git+https://...
        SOURCE: file://${{ github.workspace }}
        EXTRAS: ${{ inputs.extras }}
      run: python -m pip install "accelkern[$EXTRAS] @ $SOURCE"
