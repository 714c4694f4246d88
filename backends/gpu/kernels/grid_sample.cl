/* Sampling at points, and its two gradients, in up to RANK dimensions with TAPS taps along each. A
 * work-item has one point, whose taps it finds once for all its channels. */
#include "atomic_sum.cl"
#include "planes.cl"

#include "sampling.h"

#define PASS (DERIVES ? a.pass : GRID_SAMPLES)
#define EACH_AXIS UNROLL for (int d = 0; d < RANK; d++)
#define CORNERS (RANK == 3 ? TAPS * TAPS * TAPS : TAPS * TAPS)
#define TAP_OF(corner, d) ((corner) / ((d) == 0 ? 1 : (d) == 1 ? TAPS : TAPS * TAPS) % TAPS)

/* Brings a coordinate into the input, unless the padding is zeros, and multiplies `slope` by the
 * derivative of that. */
FUNCTION float padded(ARGUMENT const grid_arguments *a, float x, float size, float *slope) {
    if (a->padding == GRID_ZEROS) return x;
    float span = size - 1 + 2 * a->margin;
    if (a->padding == GRID_REFLECTION && span > 0) {
        float phase = fmod(fabs(x + a->margin), 2 * span);
        bool is_rising = x + a->margin < 0 ? phase > span || phase == 0 : phase < span;
        *slope = is_rising ? *slope : -*slope;
        x = (phase > span ? 2 * span - phase : phase) - a->margin;
    }
    *slope = x > 0 && x < size - 1 ? *slope : 0;
    return x < 0 ? 0 : x > size - 1 ? size - 1 : x;
}

/* Along one axis: each tap's index, or -1 if it is outside; its weight; and the derivative of that
 * by the point's coordinate. */
typedef struct axis_taps {
    int index[TAPS];
    float weight[TAPS], slope[TAPS];
} axis_taps;

FUNCTION axis_taps find_taps(ARGUMENT const grid_arguments *a, int d, float coordinate) {
    float size = a->sizes[d], slope = a->scale[d], unused = 0;
    float x = fma(coordinate, a->scale[d], a->shift[d]);
    if (TAPS < 4) x = padded(a, x, size, &slope);
    bool has_one = a->is_nearest || d >= a->rank;
    float first = has_one ? rint(x) : floor(x) - (TAPS == 4);
    axis_taps taps;
    UNROLL for (int k = 0; k < TAPS; k++) {
        float place = first + k, t = fabs(place - x);
        float cubic =
            t <= 1 ? (1.25f * t - 2.25f) * t * t + 1 : ((3.75f - 0.75f * t) * t - 6) * t + 3;
        float change = t <= 1 ? (3.75f * t - 4.5f) * t : (7.5f - 2.25f * t) * t - 6;
        taps.weight[k] = has_one ? 1 : TAPS == 4 ? cubic : 1 - t;
        taps.slope[k] = has_one ? 0 : (TAPS == 4 ? change : -1) * (x < place ? -slope : slope);
        if (TAPS == 4) place = padded(a, place, size, &unused);
        taps.index[k] = place >= 0 && place < size && !(has_one && k > 0) ? (int)place : -1;
    }
    return taps;
}

KERNEL(grid_sample, grid_arguments) {
    if (ITEM_ID >= a.items.count) return;
    spot p = find_spot(&a.items, ITEM_ID);
    int point = (p.image * a.items.pixels.size + p.pixel) * a.rank;
    axis_taps axes[RANK];
    float of_point[RANK];
    EACH_AXIS {
        axes[d] = find_taps(&a, d, d < a.rank ? load(BUFFER(2), a.dtype, point + d) : 0);
        of_point[d] = 0;
    }

    for (; p.channel < a.channels; p.channel += a.items.packs.size) {
        float g = PASS == GRID_SAMPLES ? 0 : load(BUFFER(3), a.dtype, offset_of(a.gradient, p));
        int plane = plane_offset(a.input, p);
        float sum = 0;
        UNROLL for (int corner = 0; corner < CORNERS; corner++) {
            bool inside = true;
            uint32_t pixel = 0;
            float weight = 1;
            UNROLL for (int d = RANK - 1; d >= 0; d--) {
                inside &= axes[d].index[TAP_OF(corner, d)] >= 0;
                pixel = pixel * a.sizes[d] + axes[d].index[TAP_OF(corner, d)];
                weight *= axes[d].weight[TAP_OF(corner, d)];
            }
            if (PASS == GRID_DERIVES_INPUT) {
                int at = plane_offset(a.result, p) + pixel * a.result.pixel;
                if (inside) add_atomically(BUFFER(0), at, weight * g);
                continue;
            }
            float value = inside ? load(BUFFER(1), a.dtype, plane + pixel * a.input.pixel) : 0;
            sum += inside ? weight * value : 0;
            EACH_AXIS {
                float term = g * value;
                UNROLL for (int e = 0; e < RANK; e++) {
                    term *= e == d ? axes[e].slope[TAP_OF(corner, e)]
                                   : axes[e].weight[TAP_OF(corner, e)];
                }
                if (PASS == GRID_DERIVES_GRID && inside) of_point[d] += term;
            }
        }
        if (PASS == GRID_SAMPLES) store(BUFFER(0), a.dtype, offset_of(a.result, p), sum);
    }
    EACH_AXIS {
        if (PASS == GRID_DERIVES_GRID && d < a.rank)
            store(BUFFER(0), a.dtype, point + d, of_point[d]);
    }
}
