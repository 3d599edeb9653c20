#!/usr/bin/env bash
# Search a cube on Slurm with no Dask scheduler: a job array for each phase up to detection, one for the rest,
# and the merge.
# Each job has THREADS cores and MEMORY_MB of memory. sbatch reads SBATCH_PARTITION, SBATCH_ACCOUNT, SBATCH_TIMELIMIT.
set -euo pipefail

if (($# < 3)); then
    echo "usage: [THREADS=4] [MEMORY_MB=4000] [JOBS=1000] $0 CUBE OUT COUNT [find's settings]" >&2
    exit 2
fi
cube=$1 out=$2 count=$3 threads=${THREADS:-4} memory=${MEMORY_MB:-4000}
shift 3

plan=$(daskfind tiles plan --out="$out" --count="$count" --threads="$threads" --memory="${memory}MB" "$@" -- "$cube")
echo "$plan"
name=$(sed -n 's/^name  *//p' <<<"$plan")

# Users' text reaches a job as arguments, never as part of its script.
after=()
submit() {
    local job
    job=$(sbatch --parsable --cpus-per-task="$threads" --mem="${memory}M" ${after[@]+"${after[@]}"} "$@")
    after=(--dependency="afterok:${job%%;*}" --kill-on-invalid-dep=yes)
    echo "submitted     ${job%%;*} ${1#--job-name=}"
}

# The phases after detection are short, so they wait in the queue only once.
phases=($(awk '$1 == "phase" && !detected {print $3; detected = $3 == "detect"}' <<<"$plan") products)

# By default Slurm takes 1,001 jobs in an array and 10,000 in all. With more tiles than jobs, each does several.
jobs=${JOBS:-1000}
jobs=$((count < jobs ? count : jobs))
jobs=$((jobs * ${#phases[@]} < 9000 ? jobs : 9000 / ${#phases[@]}))

script=$(dirname "$(realpath "$0")")/tiles.sbatch
for phase in "${phases[@]}"; do
    submit --job-name="$phase" --array="0-$((jobs - 1))" \
        "$script" run --name="$name" --phase="$phase" --every="$jobs" -- "$out"
done
submit --job-name=merge "$script" merge --name="$name" -- "$out"
