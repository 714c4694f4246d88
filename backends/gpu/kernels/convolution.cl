/* Convolution as an implicit GEMM, for each group:
 *
 *     C[filters, images * pixels] = A[filters, channels * taps] B[channels * taps, images * pixels]
 *
 * B's tiles are read straight from the windows of the input. Each tap along a padded dimension has
 * a bit, so one test tells whether a tap of a window lies in the padding. */
#include "layer.cl"

#define PAST_K (1u << CONVOLUTION_TAP_BITS)

typedef struct tap {
    uint32_t offset; /* from the window's corner in the group's first channel */
    uint32_t bits;
} tap;

/* The offset and the bits of row k of B. */
FUNCTION void describe_tap(ARGUMENT const convolution_arguments *a, LOCAL tap *to, int k,
                           int k_end) {
    ARGUMENT const gpu_window *w = &a->window;
    uint32_t rest = k, offset = 0, stride = 1, bits = 0;
    UNROLL for (int d = 2; d >= 0; d--) {
        uint32_t own = divmod(&rest, w->taps[d]);
        offset += own * w->dilation[d] * stride;
        stride *= w->input[d];
        if (a->first_bits[d]) bits |= a->first_bits[d] << own;
    }
    to->offset = offset + rest * stride;
    to->bits = k < k_end ? bits : PAST_K;
}

/* The offset of a column's corner, and the bits of its taps that lie outside the input. Leaves the
 * column's image in `n`. */
FUNCTION tap describe_window(ARGUMENT const convolution_arguments *a, uint32_t *n) {
    ARGUMENT const gpu_window *w = &a->window;
    tap corner = {0, PAST_K};
    uint32_t stride = 1;
    UNROLL for (int d = 2; d >= 0; d--) {
        uint32_t position = divmod(n, w->output[d]) * w->stride[d] - w->begin[d];
        uint32_t last = position + (w->taps[d].size - 1) * w->dilation[d], size = w->input[d];
        corner.offset += position * stride;
        stride *= size;
        uint32_t taps_to_test = position < size && last < size ? 0 : w->taps[d].size;
        for (uint32_t i = 0; i < taps_to_test; i++)
            if (position + i * w->dilation[d] >= size) corner.bits |= a->first_bits[d] << i;
    }
    return corner;
}

KERNEL(convolution, convolution_arguments) {
    LOCAL_ARRAY ACC tiles[2 * STAGE_SIZE];
    LOCAL_ARRAY tap taps[2 * BK];
    ARGUMENT const gpu_tiling *t = &a.tiling;
    tile_origin p = find_tile(t);
    int dtype = t->epilogue.dtype, lane = LOCAL_ID % TILE;
    int first_load = LOCAL_ID / TILE * LOADS_PER_ITEM;
    int filters_origin = (p.batch * t->m + p.row0) * t->k + p.k_begin;
    tile_loader filters = make_loader(filters_origin, t->m - p.row0, t->k, 1);

    /* Work-items beyond the last column repeat it. */
    uint32_t column = min_int(p.column0 + lane, t->n - 1), image = column;
    tap corner = describe_window(&a, &image);
    int group = image * a.groups + p.batch;
    corner.offset += group * a.channels * a.window.input_plane;

    acc_row acc[MR];
    EACH_ACC_ROW acc[i] = (acc_row)(0);
    int k = p.k_begin, stage = 0;
    if (LOCAL_ID < BK) describe_tap(&a, &taps[LOCAL_ID], k + LOCAL_ID, p.k_end);
    BARRIER();
    do {
        ACC weights[LOADS_PER_ITEM], values[LOADS_PER_ITEM];
        load_tile(&filters, BUFFER(2), dtype, p.k_end - k, 1, weights);
        LOCAL const tap *own = taps + stage * BK + first_load;
        EACH_LOAD values[n] =
            own[n].bits & corner.bits ? 0 : load(BUFFER(1), dtype, corner.offset + own[n].offset);
        if (k > p.k_begin && has_outputs(t, p)) multiply_stage(tiles + stage * STAGE_SIZE, acc);
        stage ^= 1;
        store_to_local(&filters, tiles + stage * STAGE_SIZE, weights);
        LOCAL ACC *to = tiles + stage * STAGE_SIZE + B_OFFSET + (first_load * TILE_LD + lane);
        EACH_LOAD to[n * TILE_LD] = values[n];
        if (LOCAL_ID < BK)
            describe_tap(&a, &taps[stage * BK + LOCAL_ID], k + BK + LOCAL_ID, p.k_end);
        BARRIER();
    } while ((k += BK) < p.k_end + BK);

    layer_memory buffers = LAYER_MEMORY;
    int plane = a.window.output_plane;
    int column_at = (group * t->m - image) * plane + column;
    store_tile(t, buffers, p, tiles, acc, p.column0 + lane < t->n ? column_at : -1, plane,
               p.batch * t->m, true);
}
