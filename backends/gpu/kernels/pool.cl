/* Average and max pooling. A work-item computes WIDTH channels of one pixel. It reads SPAN x SPAN
 * taps at a time, so that they wait for memory together. */
#include "window.cl"

#define SPAN (WIDTH > 1 ? 3 : 2)
#define EACH_OF_SPAN UNROLL for (int i = 0; i < SPAN * SPAN; i++)

KERNEL(pool, pool_arguments) {
    ARGUMENT const gpu_window *w = &a.window;
    if (ITEM_ID >= a.items.count) return;
    spot p = find_spot(&a.items, ITEM_ID);
    FIND_RANGES(p.pixel);
    int plane = plane_offset(a.source, p), dy = w->dilation[1], dx = w->dilation[2];

    /* The last NaN wins, or else the first of the largest. That takes the taps in order, so a block
     * has several rows only if it has whole ones. */
    int rows = (int)w->taps[2].size <= SPAN ? SPAN : 1;
    number results[WIDTH];
    uint32_t best[WIDTH];
    EACH_LANE {
        results[lane] = MODE == POOL_AVERAGE ? 0 : NUMBER_OF(a.lowest);
        best[lane] = (uint32_t)-1;
    }
    for (int z = zs.first; z < zs.end; z += w->dilation[0])
        for (int y = ys.first; y < ys.end; y += rows * dy)
            for (int x = xs.first; x < xs.end; x += SPAN * dx) {
                number values[SPAN * SPAN][WIDTH];
                int pixels[SPAN * SPAN];
                EACH_OF_SPAN {
                    int row = y + i / SPAN * dy, column = x + i % SPAN * dx;
                    bool inside = i / SPAN < rows && row < ys.end && column < xs.end;
                    pixels[i] = inside ? (z * w->input[1] + row) * w->input[2] + column : -1;
                    EACH_LANE values[i][lane] = 0;
                    if (inside)
                        load_lanes(BUFFER(1), a.dtype, plane + pixels[i] * a.source.pixel,
                                   values[i]);
                }
                EACH_OF_SPAN EACH_LANE {
                    number value = values[i][lane];
                    bool is_first = MODE >= POOL_INDICES && best[lane] == (uint32_t)-1;
                    bool wins =
                        (pixels[i] >= 0) & (is_first | (value > results[lane]) | is_nan(value));
                    number maximum = wins ? value : results[lane];
                    results[lane] = MODE == POOL_AVERAGE ? plus(results[lane], value) : maximum;
                    best[lane] = wins ? pixels[i] : best[lane];
                }
            }

    int place = offset_of(a.places, p);
    if (MODE == POOL_WINNERS) {
        store_words(BUFFER(2) + (int64_t)place * 4, 4 * WIDTH, best);
        return;
    }
#if VARIANT != VARIANT_INTEGER
    if (MODE == POOL_AVERAGE) {
        EACH_LANE results[lane] /= mean_divisor(zs, ys, xs);
    }
#endif
    store_lanes(BUFFER(0), a.dtype, offset_of(a.result, p), results);
    if (MODE == POOL_INDICES) {
        EACH_LANE AS(int64_t, BUFFER(2))[place + lane] = (int)best[lane];
    }
}
