/* Depthwise convolution, with one filter for each channel. A work-item computes WIDTH channels of
 * ITEMS results along the last axis, in chunks of TAPS taps whose inputs it reads once. For more
 * than one tap a chunk, that axis has the stride STRIDE and no dilation. CROSS taps of the second
 * axis are unrolled, so that their reads wait for memory together. */
#include "layer.cl"
#include "planes.cl"

#include "convolution.h"

#define EACH_ITEM UNROLL for (int i = 0; i < ITEMS; i++)

/* `at` is the offset of position 0 along the axis, and `size` 0 for a line in the padding. */
FUNCTION void add_chunk(ARGUMENT const depthwise_arguments *a, memory source, uint32_t at,
                        uint32_t position, uint32_t size, memory weights, int weight, int taps,
                        number acc[ITEMS][WIDTH]) {
    ARGUMENT const depthwise_axis *run = &a->axes[2];
    number factors[TAPS][WIDTH];
    UNROLL for (int t = 0; t < TAPS; t++) {
        load_lanes(weights, a->epilogue.dtype, weight + min_int(t, taps - 1) * run->weight_step,
                   factors[t]);
    }
    UNROLL for (int j = 0; j < (ITEMS - 1) * STRIDE + TAPS; j++) {
        uint32_t own = position + (uint32_t)j * (TAPS == 1 ? run->stride : 1);
        number values[WIDTH];
        EACH_LANE values[lane] = 0;
        if (own < size) load_lanes(source, a->epilogue.dtype, at + own * run->source_step, values);
        UNROLL for (int t = 0; t < TAPS; t++) {
            EACH_ITEM {
                if (i * STRIDE + t != j || (TAPS == 8 && t >= taps)) continue;
                EACH_LANE acc[i][lane] += factors[t][lane] * values[lane];
            }
        }
    }
}

#undef RESIDENT_GROUPS
#define RESIDENT_GROUPS , WIDTH == 1 ? 8 : TAPS > 3 ? 3 : 4
KERNEL(depthwise, depthwise_arguments) {
    ARGUMENT const depthwise_axis *outer = &a.axes[0], *cross = &a.axes[1], *run = &a.axes[2];
    if (ITEM_ID >= a.items.count) return;
    spot p = find_spot(&a.items, ITEM_ID);
    uint32_t z = p.pixel;
    int y = divmod(&z, cross->items), x = divmod(&z, run->items) * ITEMS;
    int plane = plane_offset(a.source, p);

    number acc[ITEMS][WIDTH];
    EACH_ITEM EACH_LANE acc[i][lane] = 0;
    for (int tz = 0; tz < outer->taps; tz++) {
        uint32_t from_z = z * outer->stride - outer->begin + tz * outer->dilation;
        for (int tx = 0; tx < run->taps; tx += TAPS) {
            uint32_t from_x = x * run->stride - run->begin + tx * run->dilation;
            int weight =
                p.channel * a.weight_channel + tz * outer->weight_step + tx * run->weight_step;
            for (int first = 0; first < cross->taps; first += CROSS) {
                UNROLL for (int more = 0; more < CROSS; more++) {
                    int ty = first + more;
                    uint32_t from_y = y * cross->stride - cross->begin + ty * cross->dilation;
                    bool inside = from_z < (uint32_t)outer->source_size &&
                                  from_y < (uint32_t)cross->source_size;
                    add_chunk(&a, BUFFER(1),
                              plane + from_z * outer->source_step + from_y * cross->source_step,
                              from_x, inside ? run->source_size : 0, BUFFER(2),
                              weight + ty * cross->weight_step, TAPS == 8 ? run->taps - tx : TAPS,
                              acc);
                }
            }
        }
    }

    layer_memory buffers = LAYER_MEMORY;
    int at = plane_offset(a.result, p) + z * outer->result_step + y * cross->result_step;
    EACH_ITEM {
        if (x + i < run->result_size)
            finish_lanes(&a.epilogue, buffers, at + (x + i) * run->result_step, p.channel, true,
                         acc[i]);
    }
}
