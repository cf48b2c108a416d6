#!/usr/bin/env bash
# A job array whose tasks are each one worker, which leaves when idle. See docs/deploy.md.
# usage: sbatch [SBATCH FLAGS] workers.sh [WORKER FLAGS]
#SBATCH --job-name=torchcts-worker
#SBATCH --array=0-3
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=2
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@60
#SBATCH --output=torchcts-worker-%A_%a.log
set -euo pipefail

: "${SLURM_ARRAY_TASK_ID:?start this script with sbatch}"
: "${TORCHCTS_SERVER:?set it to HOST:PORT of the coordinator}"
: "${TORCHCTS_TOKEN_FILE:?set it to a file that holds a worker token}"
# sbatch passes on the submitter's own token, which would count in place of the file.
unset TORCHCTS_TOKEN

# Slurm masks devices, so every task on a node sees device 0 and would get the same default name.
name=$SLURMD_NODENAME/slurm-${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID

# With exec, Slurm's TERM reaches the worker itself, which hands its cases back. That comes with
# scancel, with preemption, and a minute before the time limit.
exec torchcts-worker --device auto --name "$name" --exit-when-idle "${IDLE_SECONDS:-60}" "$@"
