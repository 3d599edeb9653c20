#!/usr/bin/env bash
# One step of `daskfind tiles`. In a job array, the index is the tile:  sbatch --array=3,17 tiles.sbatch run OUT
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60
set -euo pipefail

# Shortly before its wall time the job goes back into the queue, and later resumes from its finished tasks.
# The limit stops one whose single task is longer than the wall time.
if ((${SLURM_RESTART_COUNT:-0} < 20)); then
    trap 'scontrol requeue "$SLURM_JOB_ID"; wait; exit 1' USR1
else
    trap '' USR1
fi

if [[ $1 == run ]]; then
    set -- "$@" "$SLURM_ARRAY_TASK_ID"
fi
daskfind tiles "$@" &  # in the background, or the trap would wait for it
wait $!
