/* What GEMMs and convolutions share: the epilogue, and the tiled GEMM in local memory. */
#include "width.cl"
#if WIDTH > 1
#include "activations.cl"
#endif

#if VARIANT == VARIANT_INTEGER
FUNCTION number activate(ARGUMENT const gpu_epilogue *e, number x) { return x; }
#else
RARE_FUNCTION number smooth_activation(int activation, number x) {
    if (activation == ACTIVATION_GELU) return gelu(x);
    if (activation == ACTIVATION_GELU_TANH) return gelu_tanh(x);
    return x * (activation == ACTIVATION_SILU ? sigmoid(x) : hardsigmoid(x));
}

FUNCTION number clamped(ARGUMENT const gpu_epilogue *e, number x) {
    x = x < NUMBER_OF(e->low) ? NUMBER_OF(e->low) : x;
    return x > NUMBER_OF(e->high) ? NUMBER_OF(e->high) : x;
}

FUNCTION number activate(ARGUMENT const gpu_epilogue *e, number x) {
    if (e->activation > ACTIVATION_CLAMP) return smooth_activation(e->activation, x);
    return e->activation == ACTIVATION_NONE ? x : clamped(e, x);
}
#endif

typedef struct layer_memory {
    memory output, bias, residual, partial;
} layer_memory;
#define LAYER_MEMORY                                                                               \
    { BUFFER(0), BUFFER(3), BUFFER(4), BUFFER(5) }

typedef struct addends {
    number bias, residual;
} addends;

FUNCTION addends load_addends(ARGUMENT const gpu_epilogue *e, layer_memory buffers, int at,
                              int channel) {
    addends own;
    own.bias = e->has_bias ? load(buffers.bias, e->dtype, channel) : 0;
    own.residual = e->residual ? load(buffers.residual, e->dtype, at) : 0;
    return own;
}

/* The sum with the residual, if that comes at this `place`. */
FUNCTION number with_residual(ARGUMENT const gpu_epilogue *e, int place, number sum, number residual) {
    return e->residual == place ? plus(as_stored(e->dtype, sum), residual) : sum;
}

FUNCTION number finished(ARGUMENT const gpu_epilogue *e, addends own, number sum) {
    if (e->has_bias) sum = plus(sum, own.bias);
    sum = with_residual(e, RESIDUAL_FIRST, sum, own.residual);
    if (e->activation != ACTIVATION_NONE) sum = activate(e, as_stored(e->dtype, sum));
    return with_residual(e, RESIDUAL_LAST, sum, own.residual);
}

/* A pack asks once which activation it is, and makes no calls. */
FUNCTION void activate_lanes(ARGUMENT const gpu_epilogue *e, number x[WIDTH]) {
    if (e->activation == ACTIVATION_NONE) return;
    EACH_LANE x[lane] = as_stored(e->dtype, x[lane]);
#if WIDTH > 1
    if (e->activation == ACTIVATION_GELU) EACH_LANE x[lane] = gelu_in(DTYPE, x[lane]);
    if (e->activation == ACTIVATION_GELU_TANH) EACH_LANE x[lane] = gelu_tanh_in(DTYPE, x[lane]);
    if (e->activation == ACTIVATION_SILU) EACH_LANE x[lane] *= sigmoid_in(DTYPE, x[lane]);
    if (e->activation == ACTIVATION_HARDSWISH) EACH_LANE x[lane] *= hardsigmoid_in(DTYPE, x[lane]);
    if (e->activation == ACTIVATION_CLAMP) EACH_LANE x[lane] = clamped(e, x[lane]);
#else
    x[0] = activate(e, x[0]);
#endif
}

FUNCTION void apply_epilogue(ARGUMENT const gpu_epilogue *e, layer_memory buffers, int at,
                             addends own, number sum) {
    store(buffers.output, e->dtype, at, finished(e, own, sum));
}

/* Finishes and stores WIDTH sums, which are of one channel or else of consecutive ones. */
FUNCTION void finish_lanes(ARGUMENT const gpu_epilogue *e, layer_memory buffers, int at,
                           int channel, bool lanes_are_channels, number sums[WIDTH]) {
    number biases[WIDTH], residuals[WIDTH];
    number bias = e->has_bias && !lanes_are_channels ? load(buffers.bias, e->dtype, channel) : 0;
    EACH_LANE biases[lane] = residuals[lane] = bias;
    if (e->has_bias && lanes_are_channels) load_lanes(buffers.bias, e->dtype, channel, biases);
    if (e->residual) load_lanes(buffers.residual, e->dtype, at, residuals);
    if (e->has_bias) EACH_LANE sums[lane] = plus(sums[lane], biases[lane]);
    if (e->residual == RESIDUAL_FIRST)
        EACH_LANE sums[lane] = with_residual(e, RESIDUAL_FIRST, sums[lane], residuals[lane]);
    activate_lanes(e, sums);
    if (e->residual == RESIDUAL_LAST)
        EACH_LANE sums[lane] = with_residual(e, RESIDUAL_LAST, sums[lane], residuals[lane]);
    store_lanes(buffers.output, e->dtype, at, sums);
}

FUNCTION void finish_element(ARGUMENT const gpu_epilogue *e, layer_memory buffers, int at,
                             int channel, number sum) {
    apply_epilogue(e, buffers, at, load_addends(e, buffers, at, channel), sum);
}

/* A work-item has MR rows of its group's tile, which is TILE_ROWS x TILE. */
#ifndef MR
#define MR 4
#endif
#define TILE_ROWS (16 * MR)

/* A work-group's tile of C, and its range of k. */
typedef struct tile_origin {
    int row0, column0, split, k_begin, k_end;
    uint32_t batch;
} tile_origin;

FUNCTION tile_origin find_tile(ARGUMENT const gpu_tiling *t) {
    uint32_t m_tiles = (t->m - 1) / TILE_ROWS + 1, n_tiles = (t->n - 1) / TILE + 1;
    uint32_t group = GROUP_ID;
    tile_origin p;
    p.row0 = group % m_tiles * TILE_ROWS;
    p.column0 = group / m_tiles % n_tiles * TILE;
    p.split = group / m_tiles / n_tiles % t->splits;
    p.batch = group / m_tiles / n_tiles / t->splits;
    p.k_begin = p.split * t->k_per_split;
    p.k_end = p.k_begin + min_int(t->k_per_split, t->k - p.k_begin);
    return p;
}

/* The GEMM takes BK steps of k at a time. One stage in local memory is A's tile, transposed, and
 * then B's: [BK, A_LD] and [BK, TILE_LD]. There are two stages, for double buffering: the next is
 * loaded while one is multiplied. A work-item loads LOADS_PER_ITEM elements of each matrix, and
 * keeps its MR x 8 accumulators in registers. */
#if VARIANT == VARIANT_INTEGER
#define ACC uint64_t /* which wraps round */
#define BK (TILE_K / 2)
#elif VARIANT == VARIANT_F64
#define ACC double
#define BK (TILE_K / 2)
#else
#define ACC float
#define BK TILE_K
#endif
typedef EIGHT(ACC) acc_row;

#define TILE_LD (TILE + 4)
#define A_LD (TILE_ROWS + 4)
#define B_OFFSET (BK * A_LD)
#define STAGE_SIZE (B_OFFSET + BK * TILE_LD)
#define LOADS_PER_ITEM (TILE * BK / GROUP_SIZE)
#define EACH_LOAD UNROLL for (int n = 0; n < LOADS_PER_ITEM; n++)
#define EACH_ACC_ROW UNROLL for (int i = 0; i < MR; i++)

/* Where a work-item's accumulators lie in the tile. A warp of 32 covers a square of it, and each 8
 * work-items read different banks. */
#define ITEM_ROW (LOCAL_ID / 4 % 16 * MR)
#define ITEM_COLUMN (LOCAL_ID / 64 * 32 + LOCAL_ID % 4 * 8)

/* An offset in A or B. */
#if defined(WIDE) && WIDE
typedef int64_t factor_offset;
FUNCTION number load_factor(memory matrix, int dtype, int64_t at) {
    return load(matrix + at * dtype_bytes(dtype), dtype, 0);
}
#else
typedef uint32_t factor_offset;
FUNCTION number load_factor(memory matrix, int dtype, uint32_t at) { return load(matrix, dtype, at); }
#endif

/* A work-item's share of loading A or B of a square tile, whose side is m or n. For coalesced
 * reads, neighbours go along the dimension with the smaller stride, and a work-item's own elements
 * along the other. */
typedef struct tile_loader {
    bool k_is_contiguous;
    factor_offset at, step; /* in the matrix: its next element, and from one to the next */
    int slot, k;       /* its first offset in the stage, and the k of that */
    int remaining;     /* along the side, from there */
} tile_loader;

FUNCTION tile_loader make_loader(factor_offset origin, int size, factor_offset stride,
                                 factor_offset k_stride) {
    tile_loader f;
    f.k_is_contiguous = k_stride < stride;
    int i = f.k_is_contiguous ? LOCAL_ID / BK : LOCAL_ID % TILE;
    f.k = f.k_is_contiguous ? LOCAL_ID % BK : LOCAL_ID / TILE;
    f.at = origin + i * stride + f.k * k_stride;
    f.step = f.k_is_contiguous ? stride * (GROUP_SIZE / BK) : k_stride * (GROUP_SIZE / TILE);
    f.slot = f.k * TILE_LD + i;
    f.remaining = size - i;
    return f;
}

/* Loads one stage's share into registers, with zeros past the side and past `k_left`, and moves on
 * to the next stage. */
FUNCTION void load_tile(tile_loader *f, memory matrix, int dtype, int k_left,
                        factor_offset k_stride, ACC values[LOADS_PER_ITEM]) {
    int valid = f->k_is_contiguous ? (f->remaining + GROUP_SIZE / BK - 1) / (GROUP_SIZE / BK)
                                   : (k_left - f->k + GROUP_SIZE / TILE - 1) / (GROUP_SIZE / TILE);
    if (f->remaining <= 0 || k_left <= f->k) valid = 0;
    EACH_LOAD values[n] = n < valid ? load_factor(matrix, dtype, f->at + n * f->step) : 0;
    f->at += k_stride * BK;
}

FUNCTION void store_to_local(const tile_loader *f, LOCAL ACC *tile,
                             const ACC values[LOADS_PER_ITEM]) {
    LOCAL ACC *own = tile + f->slot;
    int step = f->k_is_contiguous ? GROUP_SIZE / BK : GROUP_SIZE / TILE * TILE_LD;
    EACH_LOAD own[n * step] = values[n];
}

FUNCTION bool has_outputs(ARGUMENT const gpu_tiling *t, tile_origin p) {
    return ITEM_ROW < t->m - p.row0 && ITEM_COLUMN < t->n - p.column0;
}

/* acc[MR, 8] += A[MR, BK] B[BK, 8], from one stage. */
FUNCTION void multiply_stage(LOCAL const ACC *stage, acc_row acc[MR]) {
    LOCAL const ACC *a_tile = stage + ITEM_ROW;
    LOCAL const ACC *b_tile = stage + B_OFFSET + ITEM_COLUMN;
    UNROLL for (int k = 0; k < BK; k++) {
        acc_row b_row = LOAD_EIGHT(ACC, b_tile + k * TILE_LD);
        EACH_ACC_ROW acc[i] = a_tile[k * A_LD + i] * b_row + acc[i];
    }
}

/* A work-item's elements of one column of the result: every ROW_STEP-th row. */
#define ROW_STEP (GROUP_SIZE / TILE)
typedef struct column_run {
    int count;
    int at, step;              /* in the output */
    int channel, channel_step; /* for the bias */
} column_run;

/* A read cannot pass a write, so several elements' reads go first and wait for memory together. */
#define FINISHED_AT_ONCE 8
#define EACH_FINISHED UNROLL for (int n = 0; n < FINISHED_AT_ONCE; n++)
FUNCTION void finish_run(ARGUMENT const gpu_epilogue *e, layer_memory buffers, column_run r,
                         LOCAL const ACC *acc) {
    for (int first = 0; first < r.count; first += FINISHED_AT_ONCE) {
        addends own[FINISHED_AT_ONCE];
        EACH_FINISHED {
            int i = min_int(first + n, r.count - 1);
            own[n] = load_addends(e, buffers, r.at + i * r.step, r.channel + i * r.channel_step);
        }
        EACH_FINISHED {
            int i = first + n;
            if (i < r.count)
                apply_epilogue(e, buffers, r.at + i * r.step, own[n],
                               acc[i * (ROW_STEP * TILE_LD)]);
        }
    }
}

/* Writes the tile of C. The accumulators pass through local memory, as many rows at a time as fit,
 * so that the writes coalesce. A work-item then has one column, which starts at `column_at` in the
 * output; that is negative past the last column. An element's channel is `channel`, plus its row if
 * channels are rows. */
#define STORED_ROWS (4 * BK)
FUNCTION void store_tile(ARGUMENT const gpu_tiling *t, layer_memory buffers, tile_origin p,
                         LOCAL ACC *tiles, const acc_row acc[MR], int column_at, int row_stride,
                         int channel, bool channels_are_rows) {
    UNROLL for (int first_row = 0; first_row < TILE_ROWS; first_row += STORED_ROWS) {
        if (first_row) BARRIER();
        if (ITEM_ROW / STORED_ROWS == first_row / STORED_ROWS) {
            LOCAL ACC *own = tiles + ITEM_ROW % STORED_ROWS * TILE_LD + ITEM_COLUMN;
            EACH_ACC_ROW STORE_EIGHT(ACC, own + i * TILE_LD, acc[i]);
        }
        BARRIER();
        int local_row = LOCAL_ID / TILE, row = p.row0 + first_row + local_row;
        int rows = min_int(STORED_ROWS - local_row, t->m - row);
        if (column_at >= 0 && rows > 0) {
            column_run r;
            r.count = (rows - 1) / ROW_STEP + 1;
            r.at = column_at + row * row_stride;
            r.step = (int)((uint32_t)row_stride * ROW_STEP);
            r.channel = channel + (channels_are_rows ? row : 0);
            r.channel_step = channels_are_rows ? ROW_STEP : 0;
            LOCAL const ACC *own = tiles + (local_row * TILE_LD + LOCAL_ID % TILE);
            if (t->splits == 1) finish_run(&t->epilogue, buffers, r, own);
            GLOBAL number *partial = AS(number, buffers.partial);
            for (int i = 0; t->splits > 1 && i < r.count; i++)
                partial[p.split * t->count + r.at + i * r.step] = own[i * (ROW_STEP * TILE_LD)];
        }
    }
}
