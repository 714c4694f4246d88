/* What gathers and scatters share: walking, and turning indices into an offset. */
#include "move_arguments.h"
#include "wide.cl"

/* wide_locate for as many operands as there are. */
FUNCTION void locate_operands(ARGUMENT const wide_walk *walk, int first, int64_t n, int64_t *at) {
    UNROLL for (int i = 0; i < INDEX_OPERANDS; i++) at[i] = 0;
    if (walk->operands == INDEX_FIRST + 1)
        wide_locate(walk, first, walk->rank, n, INDEX_FIRST + 1, at);
    else
        wide_locate(walk, first, walk->rank, n, INDEX_OPERANDS, at);
}

FUNCTION int64_t load_index(ARGUMENT const index_list *list, memory indices, int64_t at) {
    if (list->dtype == TN_I64) return AS(int64_t, indices)[at];
    return load_integer(indices + at * dtype_bytes(list->dtype), list->dtype, 0);
}

/* Makes index `i` of a list count from the front. One out of range is reported, and gives -1. */
FUNCTION int64_t checked_index(ARGUMENT const index_list *list, int i, int64_t index,
                               memory faults) {
    const int64_t size = list->sizes[i];
    if (index < size && index >= (list->wraps ? -size : 0)) return index < 0 ? index + size : index;
    report_fault(faults, FAULT_INDEX, index, size < 0xffffffff ? (uint32_t)size : 0xffffffffu);
    return -1;
}

#define INDEX_BUFFER(i) ((i) == 0 ? BUFFER(2) : (i) == 1 ? BUFFER(3) : BUFFER(4))

/* An update in place has its indices checked by an earlier launch, and stops if one is bad. */
#define STOPPED_BY_INDEX (a.indices.heeds_fault && AS(gpu_fault, BUFFER(7))->kind != FAULT_NONE)
