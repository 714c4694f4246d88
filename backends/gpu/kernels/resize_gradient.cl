/* The gradient of a resized picture's input. A work-item gathers, for WIDTH channels of one pixel,
 * from the outputs that have a tap on it, so no sum is atomic. */
#include "resize_taps.cl"

typedef struct span {
    int first, last;
} span;

/* The taps of a stencil that land on an input. Those beyond an edge land on the edge. */
FUNCTION span taps_on(ARGUMENT const resize_axis *axis, stencil s, int input) {
    int own = input - s.first;
    span taps = {input == 0 || own < 0 ? 0 : own,
                 input == axis->in - 1 ? s.count - 1 : min_int(own, s.count - 1)};
    return taps;
}

FUNCTION bool has_tap_on(ARGUMENT const resize_arguments *a, ARGUMENT const resize_axis *axis,
                         int output, int input) {
    span taps = taps_on(axis, stencil_of(a, axis, output), input);
    return taps.first <= taps.last;
}

FUNCTION float share_of(ARGUMENT const resize_arguments *a, ARGUMENT const resize_axis *axis,
                        int output, int input) {
    stencil s = stencil_of(a, axis, output);
    span taps = taps_on(axis, s, input);
    float share = 0;
    for (int k = taps.first; k <= taps.last; k++) share += weight_of(a, axis, s, k);
    return share;
}

/* An estimate in f32, with a margin, which is then trimmed. */
FUNCTION span outputs_of(ARGUMENT const resize_arguments *a, ARGUMENT const resize_axis *axis,
                         int input) {
    span outputs = {0, (int)axis->outputs.size - 1};
    if (outputs.last > 0 && axis->single_step > 0) {
        float distance = input - axis->single_start, most = outputs.last;
        float low = (distance - axis->reach) / axis->single_step - 1;
        float high = (distance + axis->reach) / axis->single_step + 1;
        if (input > 0) outputs.first = (int)fmin(fmax(low, 0.0f), most);
        if (input < axis->in - 1) outputs.last = (int)fmin(fmax(high, 0.0f), most);
    }
    while (outputs.first <= outputs.last && !has_tap_on(a, axis, outputs.first, input))
        outputs.first++;
    while (outputs.first < outputs.last && !has_tap_on(a, axis, outputs.last, input))
        outputs.last--;
    return outputs;
}

/* The shares of so many outputs of a row are worked out once for all rows. */
#define COLUMNS 4
#define EACH_COLUMN UNROLL for (int k = 0; k < COLUMNS; k++)

#undef RESIDENT_GROUPS
#define RESIDENT_GROUPS , 4
KERNEL(resize_gradient, resize_arguments) {
    ARGUMENT const resize_axis *deep = &a.axes[0], *high = &a.axes[1], *wide = &a.axes[2];
    if (ITEM_ID >= a.items.count) return;
    resize_place p = find_place(&a, ITEM_ID);
    span zs = outputs_of(&a, deep, p.z), ys = outputs_of(&a, high, p.y);
    span xs = outputs_of(&a, wide, p.x);
    int pixel = pixel_in_result(&a, p);

    number sums[WIDTH];
    EACH_LANE sums[lane] = 0;
    for (int x = xs.first; x <= xs.last; x += COLUMNS) {
        float shares[COLUMNS];
        EACH_COLUMN shares[k] = x + k <= xs.last ? share_of(&a, wide, x + k, p.x) : 0;
        for (int z = zs.first; z <= zs.last; z++)
            for (int y = ys.first; y <= ys.last; y++) {
                float outer = share_of(&a, deep, z, p.z) * share_of(&a, high, y, p.y);
                int row = p.source + z * deep->source_step + y * high->source_step;
                EACH_COLUMN {
                    if (x + k > xs.last) continue;
                    number values[WIDTH];
                    int at = row + (x + k) * wide->source_step;
                    load_channels(BUFFER(1), at, a.source_channel, p.channels, values);
                    EACH_LANE {
                        if (wide->mode != RESIZE_MAX)
                            sums[lane] += outer * shares[k] * values[lane];
                        else if (lane < p.channels &&
                                 AS(int, BUFFER(2))[at + lane * a.source_channel] == pixel)
                            sums[lane] += values[lane];
                    }
                }
            }
    }
    store_channels(BUFFER(0), p.result + pixel, a.result_channel, p.channels, sums);
}
