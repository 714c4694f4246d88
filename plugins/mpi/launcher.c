/* Reading the variables that launchers give their processes. */
#include "plugins/mpi/launcher.h"

#include <stdlib.h>

#include <tenon/system.h>

enum { ANY_VALUE = -1 };

/* The innermost launcher's come first, since its processes inherit those of the outer ones. The
 * first that is set decides. */
static const struct sign {
    const char *variable, *launcher;
    long alone; /* its value in a job of one process */
} signs[] = {
    {"OMPI_COMM_WORLD_SIZE", "Open MPI's launcher", 1},
    {"PMI_SIZE", "a PMI launcher, such as MPICH's mpiexec or srun", 1},
    {"PMI_PORT", "a PMI launcher, such as MPICH's mpiexec", ANY_VALUE},
    {"MV2_COMM_WORLD_SIZE", "MVAPICH's launcher", 1},
    {"PALS_LOCAL_SIZE", "HPE's PALS", ANY_VALUE},
    {"FLUX_JOB_SIZE", "Flux", 1},
    {"TORCHELASTIC_RUN_ID", "torchrun", ANY_VALUE},
    {"SLURM_STEP_NUM_TASKS", "Slurm", 1},
    {"SLURM_NTASKS", "Slurm", 1},
    {"PMI_RANK", "a PMI launcher", ANY_VALUE},
    {"PMIX_RANK", "a PMIx launcher", 0},
};

bool launcher_is_understood(void) {
    return tn_environment("OMPI_COMM_WORLD_SIZE") || tn_environment("PMIX_RANK") ||
           tn_environment("FLUX_JOB_ID");
}

tn_status launcher_refuse_solitude(tn_scope *s) {
    for (const struct sign *sign = signs; sign < signs + sizeof signs / sizeof *signs; sign++) {
        const char *value = tn_environment(sign->variable);
        if (!value) continue;
        if (sign->alone != ANY_VALUE && strtol(value, NULL, 10) == sign->alone) break;
        return tn_fail(s, TN_ERROR_STATE,
                       "the job is that of %s (%s=%.40s), where Open MPI would leave each process "
                       "in a group of one; start it with Open MPI's mpirun (Debian: "
                       "mpirun.openmpi) or srun --mpi=pmix",
                       sign->launcher, sign->variable, value);
    }
    return TN_OK;
}
