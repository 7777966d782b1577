#!/bin/bash
# Runs an orthoray job on all nodes of a Slurm allocation, and requeues it until it is done:
#
#     sbatch --nodes 4 --cpus-per-task 8 --mem 32G --gpus-per-node 1 --time 4:00:00 \
#         cluster/slurm.sbatch jobs/paper.yaml --out runs/paper
#
# The arguments are those of `orthoray run`. Submit it from a shell whose `python` has orthoray.
# docs/cluster.md has the rest.
#
#SBATCH --job-name=orthoray
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# A trial that takes longer than the time limit would otherwise be requeued for ever.
most_requeues=100

driver=
head=
other_nodes=
time_is_up=

say() { echo "orthoray: $*" >&2; }

# Waits up to half a minute for a process that this script started. It may be none yet.
await() {
    for _ in $(seq 150); do
        kill -0 "$1" 2>/dev/null || return 0
        sleep 0.2
    done
}

stop() {
    kill -TERM "$1" 2>/dev/null
    await "$1"
}

finish() {
    trap '' USR1 TERM
    stop "$driver"
    stop "$head"
    await "$other_nodes"  # They end with the head.
    if [ -z "$time_is_up" ]; then
        exit "$1"
    elif [ "${SLURM_RESTART_COUNT:-0}" -ge "$most_requeues" ]; then
        say "the time limit is near, and the job has been requeued $most_requeues times; giving up"
    else
        say "the time limit is near, so the job is requeued; it will resume where it stopped"
        scontrol requeue "${SLURM_JOB_ID:?}" && exit 0
        say "Slurm did not requeue the job; submit it again to resume"
    fi
    exit 1
}

trap 'time_is_up=yes; finish' USR1
trap 'finish 130' TERM

# Starts a Ray cluster that only this job can join. Each node prints its address once it is up.
start_cluster() {
    local node=(python -P -m orthoray.sweep.cluster.node) others=$((SLURM_JOB_NUM_NODES - 1))
    RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
    export RAY_AUTH_TOKEN RAY_AUTH_MODE=token

    exec 3< <(exec "${node[@]}" head)
    head=$!
    exec 4< <(exec srun --nodes="$others" --ntasks="$others" --exclude="${SLURMD_NODENAME:?}" \
        --whole --export=ALL --input=all --kill-on-bad-exit=1 --wait=0 "${node[@]}" join <&3)
    other_nodes=$!
    for _ in $(seq "$others"); do
        read -r -u 4 address || return 1
    done
    export RAY_ADDRESS=$address
}

# On one node, orthoray starts a Ray for itself, which listens on loopback alone.
unset RAY_ADDRESS
if [ "${SLURM_JOB_NUM_NODES:?submit this script with sbatch}" -gt 1 ]; then
    start_cluster || finish 1
fi

python -P -m orthoray run "$@" &
driver=$!
wait "$driver"
finish $?
