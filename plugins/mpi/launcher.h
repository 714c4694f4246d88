/* What started this process. Under a launcher that it cannot talk to, Open MPI makes each process a
 * job of one rank, and each would then train alone. */
#ifndef TENON_PLUGINS_MPI_LAUNCHER_H
#define TENON_PLUGINS_MPI_LAUNCHER_H

#include <tenon/plugin.h>

/* Whether Open MPI may find the other ranks: through its own launcher, one with PMIx, or Flux. */
bool launcher_is_understood(void);

/* Fails if the environment tells of other processes, and MPI has given this one a job to itself. */
tn_status launcher_refuse_solitude(tn_scope *s);

#endif
