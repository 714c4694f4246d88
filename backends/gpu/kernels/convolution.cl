/* A convolution, its transpose or, with OF_WEIGHT, its weight's gradient, as an implicit GEMM for
 * each group and phase:
 *
 *     C[rows, images * places] = A[rows, channels * taps] B[channels * taps, images * places]
 *     C[filters, channels * taps] = A[filters, images * places] B[images * places, channels * taps]
 *
 * B's tiles are read straight from the windows of the source. A few work-items describe each step
 * of k to the others, a stage ahead. */
#include "slide.cl"

#define A_LOADS (TILE_ROWS * BK / GROUP_SIZE)
#define EACH_A_LOAD UNROLL for (int n = 0; n < A_LOADS; n++)
#define K_LANE (LOCAL_ID % BK)
#define ACROSS_K (GROUP_SIZE / BK)

/* A step of k: where it lies in the source, and its offset in A. */
FUNCTION void describe_step(ARGUMENT const convolution_arguments *a, const phase *p, int k,
                            int k_end, LOCAL point *step, LOCAL uint32_t *in_a) {
    uint32_t offset;
#if OF_WEIGHT
    window_place own;
    point found = find_window(a, p, k, &own);
    offset = own.image * a->other.image + own.pixel * a->other.pixel;
#else
    point found = find_tap(a, p, k, a->other, &offset);
#endif
    if (k >= k_end) found.at[0] = NOWHERE;
    *step = found;
    *in_a = offset;
}

#undef RESIDENT_GROUPS
#define RESIDENT_GROUPS , MR == 8 || VARIANT == VARIANT_F64 ? 3 : 4
KERNEL(convolution, convolution_arguments) {
    LOCAL_ARRAY ACC tiles[2 * STAGE_SIZE];
    LOCAL_ARRAY point steps[2 * BK];
    LOCAL_ARRAY uint32_t steps_in_a[2 * BK];
    ARGUMENT const gpu_tiling *t = &a.tiling;
    tile_origin origin = find_tile(t);
    uint32_t batch = origin.batch;
    int dtype = t->epilogue.dtype, group = divmod(&batch, a.groups);
    int lane = LOCAL_ID % TILE, rows_left = t->m - origin.row0;
    phase p = find_phase(&a, batch);
    uint32_t first_source = group * a.depth * a.source.channel;

    /* Work-items beyond the last column repeat it. */
    uint32_t column = min_int(origin.column0 + lane, t->n - 1), column_at;
    bool has_column = origin.column0 + lane < t->n;
#if OF_WEIGHT
    LOCAL_ARRAY point columns[TILE];
    point own_tap = find_tap(&a, &p, column, a.result, &column_at);
    own_tap.offset += first_source;
    if (LOCAL_ID < TILE) columns[LOCAL_ID] = own_tap;
    uint32_t a_stride = a.other.channel, row_stride = a.result.image;
    uint32_t first_a = (group * t->m + origin.row0) * a_stride;
    int k_end = origin.k_end;
    bool lanes_take_rows = false;
#else
    window_place own;
    point corner = find_window(&a, &p, column, &own);
    corner.offset += first_source;
    has_column &= own.image >= 0;
    column_at = own.image * a.result.image + own.pixel * a.result.pixel;
    uint32_t a_stride = a.other.image, row_stride = a.result.channel;
    uint32_t first_a = group * a.other_group + origin.row0 * a_stride;
    int k_end = min_int(origin.k_end, a.depth * p.tap_count[0] * p.tap_count[1] * p.tap_count[2]);
    int first_step = LOCAL_ID / TILE * LOADS_PER_ITEM;
    bool lanes_take_rows = TRANSPOSED && a_stride == 1;
#endif

    acc_row acc[MR];
    EACH_ACC_ROW acc[i] = (acc_row)(0);
    int k = origin.k_begin, stage = 0;
    if (LOCAL_ID < BK)
        describe_step(&a, &p, k + LOCAL_ID, k_end, steps + LOCAL_ID, steps_in_a + LOCAL_ID);
    BARRIER();
    do { /* Each iteration loads one stage, and multiplies the one before. */
        ACC factors[A_LOADS], values[LOADS_PER_ITEM];
        LOCAL const uint32_t *in_a = steps_in_a + stage * BK;
        int k_left = k_end - k, a_slot, a_slot_step;
        if (lanes_take_rows) {
            int row = LOCAL_ID % TILE_ROWS, first = LOCAL_ID / TILE_ROWS * A_LOADS;
            int valid = row < rows_left ? k_left - first : 0;
            EACH_A_LOAD factors[n] =
                n < valid ? load(BUFFER(2), dtype, first_a + row + in_a[first + n]) : 0;
            a_slot = first * A_LD + row;
            a_slot_step = A_LD;
        } else {
            int row = LOCAL_ID / BK, valid = K_LANE < k_left ? rows_left - row : 0;
            uint32_t at = first_a + row * a_stride + in_a[K_LANE];
            EACH_A_LOAD factors[n] =
                n * ACROSS_K < valid ? load(BUFFER(2), dtype, at + n * ACROSS_K * a_stride) : 0;
            a_slot = K_LANE * A_LD + row;
            a_slot_step = ACROSS_K;
        }

#if OF_WEIGHT
        point corner = steps[stage * BK + K_LANE];
        LOCAL const point *taps = columns + LOCAL_ID / BK;
        const int tap_step = ACROSS_K, b_slot_step = ACROSS_K;
        int b_slot = K_LANE * TILE_LD + LOCAL_ID / BK;
#else
        LOCAL const point *taps = steps + stage * BK + first_step;
        const int tap_step = 1, b_slot_step = TILE_LD;
        int b_slot = first_step * TILE_LD + lane;
#endif
        if (a.is_padded || k_left < BK) {
            EACH_LOAD {
                point tap = taps[n * tap_step];
                values[n] = is_inside(&a, corner, tap)
                                ? load(BUFFER(1), dtype, corner.offset + tap.offset)
                                : 0;
            }
        } else {
            EACH_LOAD values[n] = load(BUFFER(1), dtype, corner.offset + taps[n * tap_step].offset);
        }

        if (k > origin.k_begin && has_outputs(t, origin))
            multiply_stage(tiles + stage * STAGE_SIZE, acc);
        stage ^= 1;
        LOCAL ACC *to = tiles + stage * STAGE_SIZE;
        EACH_A_LOAD to[a_slot + n * a_slot_step] = factors[n];
        EACH_LOAD to[B_OFFSET + b_slot + n * b_slot_step] = values[n];
        int slot = stage * BK + LOCAL_ID;
        if (LOCAL_ID < BK)
            describe_step(&a, &p, k + BK + LOCAL_ID, k_end, steps + slot, steps_in_a + slot);
        BARRIER();
    } while ((k += BK) < k_end + BK);

    layer_memory buffers = LAYER_MEMORY;
    column_at += group * t->m * row_stride;
    store_tile(t, buffers, origin, tiles, acc, has_column ? (int)column_at : -1, row_stride,
               group * t->m, true);
}
