/* Resizing up to three dimensions at once, with at most TAPS taps along each: nearest, linear or
 * cubic. A work-item computes WIDTH channels of one pixel. */
#include "resize_taps.cl"

#define EACH_TAP(k) UNROLL for (int k = 0; k < TAPS; k++)

KERNEL(resize, resize_arguments) {
    ARGUMENT const resize_axis *deep = &a.axes[0], *high = &a.axes[1], *wide = &a.axes[2];
    if (ITEM_ID >= a.items.count) return;
    resize_place p = find_place(&a, ITEM_ID);
    stencil zs = stencil_of(&a, deep, p.z), ys = stencil_of(&a, high, p.y);
    stencil xs = stencil_of(&a, wide, p.x);

    number sums[WIDTH];
    EACH_LANE sums[lane] = 0;
    for (int i = 0; i < (TAPS == 1 ? 1 : zs.count); i++) {
        int slice = p.source + clamp_index(zs.first + i, deep->in) * deep->source_step;
        EACH_TAP(j) {
            if (j >= ys.count) continue;
            int row = slice + clamp_index(ys.first + j, high->in) * high->source_step;
            float outer = weight_of(&a, deep, zs, i) * weight_of(&a, high, ys, j);
            EACH_TAP(k) {
                number values[WIDTH];
                int at = row + clamp_index(xs.first + k, wide->in) * wide->source_step;
                load_channels(BUFFER(1), at, a.source_channel, p.channels, values);
                float weight = outer * weight_of(&a, wide, xs, k);
                EACH_LANE sums[lane] =
                    TAPS == 1 ? values[lane] : sums[lane] + weight * values[lane];
            }
        }
    }
    store_channels(BUFFER(0), p.result + pixel_in_result(&a, p), a.result_channel, p.channels,
                   sums);
}
