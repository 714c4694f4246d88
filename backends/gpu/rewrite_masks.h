/* Attention's masks, for the pass that rewrites it. */
#ifndef TENON_GPU_REWRITE_MASKS_H
#define TENON_GPU_REWRITE_MASKS_H

#include "backends/gpu/rewrite.h"

typedef enum mask_kind { MASK_OTHER, MASK_HIDES_NOTHING, MASK_CAUSAL } mask_kind;

/* The last masks that were met. Layers share a few, though an exporter may compute them anew. */
enum { REMEMBERED_MASKS = 4 };
typedef struct mask_memory {
    tn_scope *owner;
    int count;
    struct remembered_mask {
        int value;
        mask_kind kind;
        tn_tensor *tensor;
    } masks[REMEMBERED_MASKS];
} mask_memory;

/* A tensor that equals the mask `value`. It is computed once for all layers, and before any
 * expansion. `kind` gets what the mask does in every run, if it is added to scores. */
tn_tensor *lean_mask(tn_scope *s, tn_rewriter *r, const tn_graph *graph, mask_memory *memory,
                     int value, mask_kind *kind);

#endif
