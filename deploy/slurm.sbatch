#!/bin/bash
# Starts Ray on the job's nodes and runs one sweeps command on it. Flags given to sbatch override the lines below.
#   sbatch deploy/slurm.sbatch run data.path=houses.csv data.target=price --out runs/houses
#   sbatch deploy/slurm.sbatch resume runs/houses
#SBATCH --job-name=sweeps
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
# A minute before the time limit the sweep is interrupted, so that it writes its journal.
#SBATCH --signal=B:TERM@60
set -euo pipefail

# Nodes may be shared with other jobs, so the token and the ports are this job's own.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN
port=$((20000 + SLURM_JOB_ID % 10000))
address=$(hostname):$port
# Ray would count all of a machine's cores. It finds the job's GPUs in CUDA_VISIBLE_DEVICES.
ray_start=(ray start --block --disable-usage-stats --num-cpus="$SLURM_CPUS_PER_TASK"
    --dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0)
start_step() {
    srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --output="slurm-%j-ray-%N.out" "$@"
}

start_step --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" \
    "${ray_start[@]}" --head --port="$port" --include-dashboard=false &
head_pid=$!
until ray health-check --address="$address" >/dev/null 2>&1; do
    kill -0 "$head_pid" 2>/dev/null || { echo "Ray did not start: see slurm-$SLURM_JOB_ID-ray-*.out" >&2; exit 1; }
    sleep 1
done
worker_count=$((SLURM_JOB_NUM_NODES - 1))
if ((worker_count)); then
    start_step --nodes="$worker_count" --ntasks="$worker_count" --exclude="$SLURMD_NODENAME" \
        "${ray_start[@]}" --address="$address" &
fi

# Slurm ends both steps when this command exits.
exec sweeps "$@" cluster=attach cluster.address="$address"
