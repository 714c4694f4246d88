/* Which inputs make an output of a resized dimension, and their weights. */
#include "planes.cl"

#include "sampling.h"

#define ONE_PIXEL ((int64_t)1 << RESIZE_FRACTION_BITS)

/* Tap k is input first + k, or the nearest one that exists. The output lies `centre` past tap 0. */
typedef struct stencil {
    int first, count;
    float centre, scale;
} stencil;

FUNCTION int clamp_index(int index, int size) { return index < 0 ? 0 : min_int(index, size - 1); }

FUNCTION float pixels_in(int64_t fixed) { return (float)fixed * (1.0f / (float)ONE_PIXEL); }

/* Ties are judged in f32. What is within the fixed point's error of 0 is 0. */
FUNCTION int nearest_input(ARGUMENT const resize_arguments *a, ARGUMENT const resize_axis *axis,
                           int y) {
    float x = a->in_singles ? ((float)y + a->lead) * axis->single_step
                            : pixels_in(y * axis->step + axis->start);
    if (fabs(x) < 1e-8f) x = 0;
    float below = floor(x), rest = x - below;
    bool goes_up = a->rounding == ROUND_UP          ? rest > 0
                   : a->rounding == ROUND_HALF_DOWN ? rest > 0.5f
                                                    : a->rounding == ROUND_HALF_UP && rest >= 0.5f;
    return clamp_index((int)below + goes_up, axis->in);
}

FUNCTION float weight_of(ARGUMENT const resize_arguments *a, ARGUMENT const resize_axis *axis,
                         stencil s, int k) {
    if (axis->mode != RESIZE_LINEAR && axis->mode != RESIZE_CUBIC) return s.scale;
    float t = fabs(k - s.centre) * axis->zoom, c = a->cubic_a;
    float cubic = t < 1 ? ((c + 2) * t - (c + 3)) * t * t + 1 : (((t - 5) * t + 8) * t - 4) * c;
    float weight = axis->mode == RESIZE_LINEAR ? (t < 1 ? 1 - t : 0) : t < 2 ? cubic : 0;
    bool is_outside = (uint32_t)(s.first + k) >= (uint32_t)axis->in;
    return a->excludes_outside && is_outside ? 0 : weight * s.scale;
}

FUNCTION stencil stencil_of(ARGUMENT const resize_arguments *a, ARGUMENT const resize_axis *axis,
                            int y) {
    stencil s = {0, axis->taps, 0, 1};
    if (axis->mode == RESIZE_NEAREST) {
        s.first = nearest_input(a, axis, y);
    } else if (axis->mode == RESIZE_AREA || axis->mode == RESIZE_MAX) {
        s.first = divide(y * axis->in, axis->outputs);
        s.count = divide((y + 1) * axis->in - 1, axis->outputs) + 1 - s.first;
        s.scale = 1.0f / s.count;
    } else if (axis->mode != RESIZE_NOTHING) {
        int64_t x = y * axis->step + axis->start;
        s.first = (int)((x - axis->radius) >> RESIZE_FRACTION_BITS) + 1;
        s.centre = pixels_in(x - s.first * ONE_PIXEL);
        float total = 0;
        for (int k = 0; a->normalises && k < s.count; k++) total += weight_of(a, axis, s, k);
        if (total != 0) s.scale = 1 / total;
    }
    return s;
}

/* A work-item's coordinates along the three axes, and the offsets of its first channel. */
typedef struct resize_place {
    int z, y, x, channels, result, source;
} resize_place;

FUNCTION resize_place find_place(ARGUMENT const resize_arguments *a, uint32_t item) {
    spot p = find_spot(&a->items, item);
    resize_place own;
    own.x = divmod(&p.pixel, a->axes[2].items);
    own.y = divmod(&p.pixel, a->axes[1].items);
    own.z = p.pixel;
    own.channels = a->channels - p.channel;
    own.source = locate(&a->walk, 1, p.image) + p.channel * a->source_channel;
    own.result = locate(&a->walk, 0, p.image) + p.channel * a->result_channel;
    return own;
}

FUNCTION int pixel_in_result(ARGUMENT const resize_arguments *a, resize_place p) {
    return p.z * a->axes[0].result_step + p.y * a->axes[1].result_step +
           p.x * a->axes[2].result_step;
}

/* WIDTH channels, of which only `count` may exist. */
FUNCTION void load_channels(memory base, int at, int stride, int count, number to[WIDTH]) {
#if PACKED
    load_lanes(base, DTYPE, at, to);
#else
    EACH_LANE to[lane] = lane < count ? load(base, DTYPE, at + lane * stride) : 0;
#endif
}

FUNCTION void store_channels(memory base, int at, int stride, int count, const number from[WIDTH]) {
#if PACKED
    store_lanes(base, DTYPE, at, from);
#else
    EACH_LANE {
        if (lane < count) store(base, DTYPE, at + lane * stride, from[lane]);
    }
#endif
}
