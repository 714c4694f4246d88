/* A loaded model's weights, held once though both its graph and a plan have them.
 *
 * When a plan has packed a weight in a form that can be undone, the pages under the original go
 * back to the system. Whatever reads a host tensor's elements first calls weights_expose, which
 * unpacks them to their old address. Until then the pages are inaccessible, so a reader that
 * forgets the call faults and does not see zeros. */
#ifndef TENON_CORE_TENSOR_WEIGHTS_H
#define TENON_CORE_TENSOR_WEIGHTS_H

#include "core/tensor/storage.h"

/* The files that one thread is reading weights from while it makes a plan. No other thread takes
 * pages of those away meanwhile. Starts zeroed. */
typedef struct weight_reader {
    LIST(storage *) files;
} weight_reader;

void weight_reader_finish(weight_reader *reader);

/* Lets packed forms stand for parts of `file`, if that is a large model file that has been read.
 * Pointers into it that were taken earlier must not be used again. */
void weights_track(tn_scope *s, storage *file);

/* Part of destroying a file's storage. */
void weights_forget(storage *file);

void weights_expose_tracked(tn_scope *s, storage *part);

/* Makes the bytes of `part` readable: while `s` is making a plan, until that packs them, and
 * otherwise for good. `s` and `part` may be NULL. */
static inline void weights_expose(tn_scope *s, storage *part) {
    if (part && storage_root(part)->weights &&
        !atomic_load_explicit(&part->is_pinned, memory_order_acquire))
        weights_expose_tracked(s, part);
}

/* While `s` is making a plan: lets `packing` stand for these bytes of `part`, if nothing else is
 * reading them. It takes the packing over either way. */
void weights_replace(tn_scope *s, storage *part, void *start, size_t bytes,
                     const tn_packing *packing);

#endif
