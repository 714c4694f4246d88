#!/bin/bash
# Collectives between two ranks, and what happens when one of them goes wrong.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
# shellcheck source=tests/train/ranks.bash
. "$SOURCE_DIR/tests/train/ranks.bash"
ranks=$BUILD_DIR/tests/train/ranks

if ! can_start_ranks; then
    echo "1..0 # SKIP the mpi plugin is not built, or there is no mpirun"
    exit 0
fi

check "all-reduce, broadcast, all-gather and buckets of gradients are right" \
    two_ranks "$ranks" collectives
exits "ranks that disagree fail, and do not hang" 1 "from 8 to 12 bytes" two_ranks "$ranks" disagree
exits "so does a rank that waits for one that has exited" 1 "another rank has exited" \
    two_ranks "$ranks" leave

# refuses NAME TEXT VARIABLE=VALUE...
refuses() { exits "$1" 1 "$2" env "${@:3}" "$ranks" join; }
refuses "under MPICH's launcher it refuses to be a group of one" "(PMI_SIZE=2)" PMI_RANK=0 PMI_SIZE=2
refuses "also where that gives a port and no size" "mpirun.openmpi" PMI_ID=0 PMI_PORT=localhost:1
refuses "and under Slurm's" "that of Slurm" SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2
SLURM_NTASKS=2 check "Open MPI's launcher works inside another's job" two_ranks "$ranks" collectives
check "and a job of one process is a group of one" \
    on_loopback env PMI_RANK=0 PMI_SIZE=1 "$ranks" join

state=state.npz
have_plugin safetensors && state=state.safetensors
undisturbed=$(two_ranks "$ranks" train "$scratch/whole-$state" | tail -n 1)
exits "a rank that is killed ends the job with an error" 137 "signal 9" \
    two_ranks "$ranks" train "$scratch/$state" 13
prints "the last checkpoint resumes it, to the same bits" "from step 10"$'\n'"${undisturbed:-none}" \
    two_ranks "$ranks" train "$scratch/$state"

done_testing
