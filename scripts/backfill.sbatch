#!/usr/bin/env bash
# Backfills a range as a Slurm job array. From the folder of asv.conf.json, with accelkern on PATH:
#
#     sbatch --array=0-7 scripts/backfill.sbatch "v1.0..$(git rev-parse main)"
#
# Each task works in a clone of its own and pushes to the results branch of this repository, so the
# nodes need no network. Afterwards, `accelkern sync --remote .` collects the results.
#
#SBATCH --job-name=backfill
#SBATCH --exclusive
set -euo pipefail

range=${1:?Give a range of commits, such as v1.0..main}
shard=$(((${SLURM_ARRAY_TASK_ID:?Submit this with --array} - SLURM_ARRAY_TASK_MIN) / SLURM_ARRAY_TASK_STEP))

clone=$(mktemp -d)
trap 'rm -rf "$clone"' EXIT
cd "$SLURM_SUBMIT_DIR"
git clone --quiet --shared "$(git rev-parse --show-toplevel)" "$clone"
cd "$clone/$(git rev-parse --show-prefix)"
git fetch --quiet --update-head-ok origin 'refs/heads/*:refs/heads/*'
accelkern history --shard "$shard/$SLURM_ARRAY_TASK_COUNT" --remote origin \
    --pool "${ACCELKERN_POOL:-$SLURM_CLUSTER_NAME-$SLURM_JOB_PARTITION}" -- "$range"
