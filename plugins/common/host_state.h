/* For starting a library that changes the whole process as it does so. PoCL, LLVM and Open MPI take
 * signals, the program's SIGINT and SIGTERM among them, and set variables. */
#ifndef TENON_PLUGINS_COMMON_HOST_STATE_H
#define TENON_PLUGINS_COMMON_HOST_STATE_H

#include <tenon/plugin.h>

typedef struct host_state host_state;

/* The signal handlers, the calling thread's signal stack, and the environment. NULL, with the scope
 * failed, if there is no memory. */
host_state *host_state_save(tn_scope *s);

/* Puts back what has changed, and frees `saved`. */
void host_state_restore(host_state *saved);

#endif
