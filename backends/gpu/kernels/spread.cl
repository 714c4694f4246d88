/* Overlap-add, and transposed convolution with few channels in a group. A work-item gathers all
 * that lands on one output, so nothing is padded and no sum is atomic. */

/* Along one dimension: the input whose tap lands on `position`, or -1. */
FUNCTION int source_of(ARGUMENT const spread_arguments *a, int d, int position, int tap) {
    int distance = position + a->window.begin[d] - tap * a->window.dilation[d];
    if (distance < 0) return -1;
    uint32_t source = distance;
    bool lands = divmod(&source, a->strides[d]) == 0;
    return lands && source < (uint32_t)a->window.input[d] ? (int)source : -1;
}

/* Without dilation only every stride-th tap can land, which matters for a long kernel. */
FUNCTION int tap_step(ARGUMENT const gpu_window *w, int d) {
    return w->dilation[d] == 1 ? w->stride[d] : 1;
}

FUNCTION int first_tap(ARGUMENT const spread_arguments *a, int d, int position) {
    int start = position + a->window.begin[d];
    uint32_t distance = start;
    return a->window.dilation[d] == 1 && start > 0 ? divmod(&distance, a->strides[d]) : 0;
}

#define EACH_TAP(tap, d, position)                                                                 \
    for (int tap = first_tap(&a, d, position); tap < (int)w->taps[d].size; tap += tap_step(w, d))

KERNEL(spread, spread_arguments) {
    ARGUMENT const gpu_window *w = &a.window;
    uint32_t at = ITEM_ID, plane = at;
    if (at >= a.count) return;
    int column = divmod(&plane, w->output[2]), row = divmod(&plane, w->output[1]);
    int slice = divmod(&plane, w->output[0]);
    uint32_t group = plane, image = plane;
    int filter = divmod(&group, a.filters), channel = divmod(&image, a.channels);
    int first_input = divide(channel, a.filters) * a.inputs; /* in the weights */

    number sum = a.has_bias ? load(BUFFER(3), a.dtype, channel) : 0;
    EACH_TAP(tz, 0, slice) {
        int z = source_of(&a, 0, slice, tz);
        if (z < 0) continue;
        EACH_TAP(ty, 1, row) {
            int y = source_of(&a, 1, row, ty);
            if (y < 0) continue;
            EACH_TAP(tx, 2, column) {
                int x = source_of(&a, 2, column, tx);
                if (x < 0) continue;
                int pixel = (z * w->input[1] + y) * w->input[2] + x;
                int tap = (tz * w->taps[1].size + ty) * w->taps[2].size + tx;
                if (!a.has_weights)
                    sum += load(BUFFER(1), a.dtype,
                                (plane * w->tap_count + tap) * w->input_plane + pixel);
                for (int c = 0; a.has_weights && c < a.inputs; c++) {
                    int weight = ((first_input + c) * a.filters.size + filter) * w->tap_count + tap;
                    sum +=
                        load(BUFFER(2), a.dtype, weight) *
                        load(BUFFER(1), a.dtype, (group * a.inputs + c) * w->input_plane + pixel);
                }
            }
        }
    }
    store(BUFFER(0), a.dtype, at, sum);
}
