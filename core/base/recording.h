/* What the layers below graph/ tell a recording scope. Filled by graph/, and without effect unless
 * a captured function is being traced; see lib/graph/shadow.h. */
#ifndef TENON_CORE_BASE_RECORDING_H
#define TENON_CORE_BASE_RECORDING_H

#include "core/base/scope.h"

/* The graph cannot do what the eager calls would. The recording goes on, and is thrown away. */
void record_give_up(tn_scope *s, const char *reason);

bool record_is_tracing(const tn_scope *s);

/* The program is about to read the elements of `t`, real or symbolic. This fails in any recording
 * that has written to `t`. */
void record_read(tn_scope *s, tn_tensor *t);

/* The program is given a pointer to the elements. */
void record_lend(tn_scope *s, tn_tensor *real);

/* Eagerly, `t` would be contiguous and lie in memory of its own. */
void record_new_memory(tn_scope *s, tn_tensor *t);

/* The memory of `t` gets another handle, which a write to one of them would not reach. */
void record_share(tn_scope *s, tn_tensor *t);

/* It matters which handle `t` is, as for the goal of a backward pass. */
void record_identify(tn_scope *s, tn_tensor *t);

/* How often the recording has written the memory of `t`. */
uint64_t record_version(tn_scope *s, tn_tensor *t);

void record_backward(tn_scope *s, bool frees_tape);

#endif
