/* Overlap-add. A work-item gathers all that lands on one output, so no sum is atomic. */
#include "window.h"

/* Along one dimension: the input whose tap lands on `position`, or -1. */
FUNCTION int source_of(ARGUMENT const gpu_window *w, int d, int position, int tap) {
    int distance = position + w->begin[d] - tap * w->dilation[d];
    if (distance < 0) return -1;
    uint32_t source = distance;
    bool lands = divmod(&source, w->by_stride[d]) == 0;
    return lands && source < (uint32_t)w->input[d] ? (int)source : -1;
}

/* Without dilation only every stride-th tap can land, which matters for a long kernel. */
FUNCTION int tap_step(ARGUMENT const gpu_window *w, int d) {
    return w->dilation[d] == 1 ? w->stride[d] : 1;
}

FUNCTION int first_tap(ARGUMENT const gpu_window *w, int d, int position) {
    int start = position + w->begin[d];
    uint32_t distance = start;
    return w->dilation[d] == 1 && start > 0 ? divmod(&distance, w->by_stride[d]) : 0;
}

#define EACH_TAP(tap, d, position)                                                                 \
    for (int tap = first_tap(w, d, position); tap < (int)w->taps[d].size; tap += tap_step(w, d))

KERNEL(overlap_add, overlap_arguments) {
    ARGUMENT const gpu_window *w = &a.window;
    uint32_t at = ITEM_ID, plane = at;
    if (at >= a.count) return;
    int column = divmod(&plane, w->output[2]), row = divmod(&plane, w->output[1]);
    int slice = divmod(&plane, w->output[0]);

    number sum = 0;
    EACH_TAP(tz, 0, slice) {
        int z = source_of(w, 0, slice, tz);
        if (z < 0) continue;
        EACH_TAP(ty, 1, row) {
            int y = source_of(w, 1, row, ty);
            if (y < 0) continue;
            EACH_TAP(tx, 2, column) {
                int x = source_of(w, 2, column, tx);
                if (x < 0) continue;
                int pixel = (z * w->input[1] + y) * w->input[2] + x;
                int tap = (tz * w->taps[1].size + ty) * w->taps[2].size + tx;
                sum +=
                    load(BUFFER(1), a.dtype, (plane * w->tap_count + tap) * w->input_plane + pixel);
            }
        }
    }
    store(BUFFER(0), a.dtype, at, sum);
}
