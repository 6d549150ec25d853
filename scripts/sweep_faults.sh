#!/bin/bash
# Usage, as root, with the test extra installed: scripts/sweep_faults.sh [PYTEST OPTIONS]
# Kills a worker, the scheduler and the client, and fills the disk, each at 10 seeded moments,
# and lets a SLURM job run into its walltime.
cd "$(dirname "$0")/.." || exit
RSMDASK_MOMENTS=10 exec scripts/with-slurm.sh python -m pytest tests/runtime/test_{faults,slurm}.py "$@"
