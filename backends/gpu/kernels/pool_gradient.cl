/* The gradient of a pool's input. A work-item gathers, for WIDTH channels of one pixel, from the
 * windows that cover it. */
#include "window.cl"

/* Along one dimension: the windows that reach from before a position to it or beyond. */
typedef struct window_range {
    int first, end;
} window_range;

FUNCTION window_range covering(ARGUMENT const gpu_window *w, int d, int position) {
    int distance = position + w->begin[d];
    int beyond = distance - ((int)w->taps[d].size - 1) * w->dilation[d];
    window_range r;
    r.first = beyond > 0 ? divide(beyond - 1, w->by_stride[d]) + 1 : 0;
    r.end = min_int(divide(distance, w->by_stride[d]) + 1, w->output[d].size);
    return r;
}

FUNCTION bool has_tap_at(ARGUMENT const gpu_window *w, int d, int window, int position) {
    return w->dilation[d] == 1 ||
           (position + w->begin[d] - window * w->stride[d]) % w->dilation[d] == 0;
}

KERNEL(pool_gradient, pool_arguments) {
    ARGUMENT const gpu_window *w = &a.window;
    if (ITEM_ID >= a.items.count) return;
    spot p = find_spot(&a.items, ITEM_ID);
    uint32_t slice = p.pixel;
    int column = divmod(&slice, w->by_input[2]), row = divmod(&slice, w->by_input[1]);
    window_range zs = covering(w, 0, slice), ys = covering(w, 1, row), xs = covering(w, 2, column);
    int plane = plane_offset(a.source, p), places = plane_offset(a.places, p);

    number sums[WIDTH];
    EACH_LANE sums[lane] = 0;
    for (int z = zs.first; z < zs.end; z++)
        for (int y = ys.first; y < ys.end; y++)
            for (int x = xs.first; x < xs.end; x++) {
                int window = (z * w->output[1].size + y) * w->output[2].size + x;
                number shares[WIDTH];
                load_lanes(BUFFER(1), a.dtype, plane + window * a.source.pixel, shares);
                if (MODE == POOL_WINNERS) {
                    uint32_t winners[WIDTH];
                    memory own = BUFFER(2) + (int64_t)(places + window * a.places.pixel) * 4;
                    load_words(own, WIDTH < 4 ? 4 * WIDTH : 16, winners);
                    if (WIDTH == 8) load_words(own + 16, 16, winners + WIDTH / 2);
                    EACH_LANE sums[lane] += winners[lane] == p.pixel ? shares[lane] : 0;
                } else if (has_tap_at(w, 0, z, slice) && has_tap_at(w, 1, y, row) &&
                           has_tap_at(w, 2, x, column)) {
                    number counted = mean_divisor(clip(&a, 0, z), clip(&a, 1, y), clip(&a, 2, x));
                    EACH_LANE sums[lane] += shares[lane] / counted;
                }
            }
    store_lanes(BUFFER(0), a.dtype, offset_of(a.result, p), sums);
}
