/* Average and max pooling. A work-item computes one output. */

/* Along one dimension: the window's first coordinate inside the input, the one where it stops, and
 * how many taps count towards a mean. */
typedef struct tap_range {
    int first, end, counted;
} tap_range;

/* How many taps of a window lie less than `distance` past its start. */
FUNCTION int taps_within(ARGUMENT const gpu_window *w, int d, int distance) {
    int taps = w->dilation[d] == 1 ? distance : (distance - 1) / w->dilation[d] + 1;
    return distance <= 0 ? 0 : min_int(taps, w->taps[d].size);
}

FUNCTION tap_range clip(ARGUMENT const pool_arguments *a, int d, int position) {
    ARGUMENT const gpu_window *w = &a->window;
    int start = position * w->stride[d] - w->begin[d];
    int before = taps_within(w, d, -start), inside = taps_within(w, d, w->input[d] - start);
    tap_range s;
    s.first = start + before * w->dilation[d];
    s.end = start + inside * w->dilation[d];
    s.counted =
        a->counts_padding ? taps_within(w, d, w->input[d] + w->end[d] - start) : inside - before;
    return s;
}

KERNEL(pool, pool_arguments) {
    ARGUMENT const gpu_window *w = &a.window;
    uint32_t at = ITEM_ID, plane = at;
    if (at >= a.count) return;
    tap_range x_taps = clip(&a, 2, divmod(&plane, w->output[2]));
    tap_range y_taps = clip(&a, 1, divmod(&plane, w->output[1]));
    tap_range z_taps = clip(&a, 0, divmod(&plane, w->output[0]));

    number result = a.averages ? 0 : NUMBER_OF(a.lowest);
    int best = -1;
    for (int z = z_taps.first; z < z_taps.end; z += w->dilation[0])
        for (int y = y_taps.first; y < y_taps.end; y += w->dilation[1])
            for (int x = x_taps.first; x < x_taps.end; x += w->dilation[2]) {
                int pixel = (z * w->input[1] + y) * w->input[2] + x;
                number value = load(BUFFER(1), a.dtype, plane * w->input_plane + pixel);
                bool wins = (best < 0) | (value > result) | is_nan(value);
                number maximum = wins ? value : result;
                result = a.averages ? plus(result, value) : maximum;
                best = wins ? pixel : best;
            }
#if VARIANT != VARIANT_INTEGER
    number counted = (number)z_taps.counted * y_taps.counted * x_taps.counted;
    if (a.averages && counted > 0) result /= counted;
#endif
    store(BUFFER(0), a.dtype, at, result);
    if (a.has_indices) AS(int64_t, BUFFER(2))[at] = best;
}
