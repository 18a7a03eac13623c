#!/bin/bash
# One allocation for the scheduler, the workers and the command. With `sfdl` on the PATH, and in a
# folder that all nodes share:
#
#   sbatch --nodes=4 deploy/slurm.sbatch sweep grid.toml results
#
# Shortly before the time limit, the job stops the command and queues itself again to continue.
# Slurm does the same if a node is lost. Do not give sbatch --no-kill: a job that lost its first
# node, which runs the command, would then idle until its time limit.
# Set SFDL_INTERFACE=ib0 to choose a network.
#
#SBATCH --job-name=sfdl
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

set -uo pipefail
max_requeues=20
client_megabytes=2048 # of each node's memory, kept from the workers for the command and the scheduler

stop() {
    # shellcheck disable=SC2046
    kill $(jobs -p) 2>/dev/null
    wait
    rm -rf "$private"
}
rm -rf "$PWD/.sfdl-$SLURM_JOB_ID-"?????? # left by an earlier start that lost this node
private=$(mktemp -d "$PWD/.sfdl-$SLURM_JOB_ID-XXXXXX") || exit 1
trap stop EXIT
expiring=
trap 'expiring=yes' USR1

export SFDL_TLS=$private/tls
sfdl certificates "$SFDL_TLS" 2>"$private/log" || { cat "$private/log" >&2; exit 1; }
network=(${SFDL_INTERFACE:+--interface "$SFDL_INTERFACE"})

sfdl scheduler --port 0 "${network[@]}" >"$private/address" &
until [[ -s $private/address ]]; do
    kill -0 $! 2>/dev/null || exit 1
    sleep 0.2
done
address=$(<"$private/address")

memory=()
if ((${SLURM_MEM_PER_NODE:-0} > client_megabytes)); then
    memory=(--memory "$((SLURM_MEM_PER_NODE - client_megabytes))MiB")
fi
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=0 \
    sfdl worker "$address" --workers "$SLURM_CPUS_PER_TASK" "${memory[@]}" "${network[@]}" &
workers=$!

sfdl "$@" --scheduler "$address" &
command=$!
while [[ ! $expiring ]] && kill -0 $command 2>/dev/null && kill -0 $workers 2>/dev/null; do
    sleep 1
done
kill -TERM $command 2>/dev/null
trap '' USR1
wait $command
status=$?

if [[ $expiring && $status =~ ^(75|143)$ ]] && ((${SLURM_RESTART_COUNT:-0} < max_requeues)); then
    stop
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
