/* What products and convolutions share: the epilogue, and multiplying tiles in local memory. */
#if VARIANT == VARIANT_INTEGER
FUNCTION number activate(const gpu_epilogue *e, number x) { return x; }
#else
RARE_FUNCTION number curve(int activation, number x) {
    if (activation == ACTIVATION_GELU) return gelu(x);
    if (activation == ACTIVATION_GELU_TANH) return gelu_tanh(x);
    return x * (activation == ACTIVATION_SILU ? sigmoid(x) : hardsigmoid(x));
}

FUNCTION number activate(const gpu_epilogue *e, number x) {
    if (e->activation > ACTIVATION_CLAMP) return curve(e->activation, x);
    if (e->activation == ACTIVATION_NONE) return x;
    x = x < NUMBER_OF(e->low) ? NUMBER_OF(e->low) : x;
    return x > NUMBER_OF(e->high) ? NUMBER_OF(e->high) : x;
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

FUNCTION addends load_addends(const gpu_epilogue *e, layer_memory m, int at, int channel) {
    addends own;
    own.bias = e->has_bias ? load(m.bias, e->dtype, channel) : 0;
    own.residual = e->residual ? load(m.residual, e->dtype, at) : 0;
    return own;
}

FUNCTION void conclude(const gpu_epilogue *e, layer_memory m, int at, addends own, number sum) {
    if (e->has_bias) sum = plus(sum, own.bias);
    if (e->residual == RESIDUAL_FIRST) sum = plus(as_stored(e->dtype, sum), own.residual);
    if (e->activation != ACTIVATION_NONE) sum = activate(e, as_stored(e->dtype, sum));
    if (e->residual == RESIDUAL_LAST) sum = plus(as_stored(e->dtype, sum), own.residual);
    store(m.output, e->dtype, at, sum);
}

FUNCTION void finish(const gpu_epilogue *e, layer_memory m, int at, int channel, number sum) {
    conclude(e, m, at, load_addends(e, m, at, channel), sum);
}

/* A group's tile of the result, and its part of the depth. */
typedef struct tile_place {
    int top, left, part, start, end;
    uint32_t batch;
} tile_place;

FUNCTION tile_place place_tile(const gpu_tiling *t) {
    uint32_t down = (t->rows - 1) / TILE + 1, across = (t->columns - 1) / TILE + 1, n = GROUP_ID;
    tile_place p;
    p.top = n % down * TILE;
    p.left = n / down % across * TILE;
    p.part = n / down / across % t->parts;
    p.batch = n / down / across / t->parts;
    p.start = p.part * t->part_depth;
    p.end = p.start + lesser(t->part_depth, t->depth - p.start);
    return p;
}

/* A step of the depth lies in local memory as STEP lines of the left factor's tile and then as many
 * of the right one's. There is room for two steps: the next is fetched while one is multiplied. A
 * work-item fetches OWN_LOADS elements of each factor, and sums OWN_ROWS x 8 of the result. */
#if VARIANT == VARIANT_INTEGER
#define TERM uint64_t /* which wraps round */
#define STEP (TILE_DEPTH / 2)
#elif VARIANT == VARIANT_F64
#define TERM double
#define STEP (TILE_DEPTH / 2)
#else
#define TERM float
#define STEP TILE_DEPTH
#endif
typedef EIGHT(TERM) terms;

#define TILE_LINE (TILE + 4)
#define RIGHT_TILE (STEP * TILE_LINE)
#define STEP_MEMORY (2 * RIGHT_TILE)
#define OWN_LOADS (TILE * STEP / GROUP_SIZE)
#define OWN_ROWS 4
#define EACH_LOAD UNROLL for (int n = 0; n < OWN_LOADS; n++)
#define EACH_ROW_OF_SUMS UNROLL for (int i = 0; i < OWN_ROWS; i++)

/* Each 32 work-items cover a square, and each 8 read different banks. */
#define OWN_TOP (LOCAL_ID / 4 % 16 * OWN_ROWS)
#define OWN_LEFT (LOCAL_ID / 64 * 32 + LOCAL_ID % 4 * 8)

/* A work-item's share of fetching a factor. Neighbours go along whichever way has the smaller
 * stride, and a work-item's own elements along the other. */
typedef struct fetcher {
    bool is_along_depth;
    uint32_t at, pace; /* in the factor: its next element, and from one to the next */
    int slot, k;       /* its first place in the tile, and that place's depth */
    int room;          /* what is left of the factor's side from there */
} fetcher;

FUNCTION fetcher fetcher_of(int origin, int size, int stride, int depth_stride) {
    fetcher f;
    f.is_along_depth = depth_stride < stride;
    int i = f.is_along_depth ? LOCAL_ID / STEP : LOCAL_ID % TILE;
    f.k = f.is_along_depth ? LOCAL_ID % STEP : LOCAL_ID / TILE;
    f.at = origin + (uint32_t)i * stride + (uint32_t)f.k * depth_stride;
    f.pace = f.is_along_depth ? (uint32_t)stride * (GROUP_SIZE / STEP)
                              : (uint32_t)depth_stride * (GROUP_SIZE / TILE);
    f.slot = f.k * TILE_LINE + i;
    f.room = size - i;
    return f;
}

/* Reads a step, with zeros beyond the factor's side and the `depth` that is left, and moves on. */
FUNCTION void fetch(fetcher *f, memory factor, int dtype, int depth, int depth_stride,
                    TERM values[OWN_LOADS]) {
    int own = f->is_along_depth ? (f->room + GROUP_SIZE / STEP - 1) / (GROUP_SIZE / STEP)
                                : (depth - f->k + GROUP_SIZE / TILE - 1) / (GROUP_SIZE / TILE);
    if (f->room <= 0 || depth <= f->k) own = 0;
    EACH_LOAD values[n] = n < own ? load(factor, dtype, f->at + n * f->pace) : 0;
    f->at += (uint32_t)depth_stride * STEP;
}

FUNCTION void deposit(const fetcher *f, LOCAL TERM *tile, const TERM values[OWN_LOADS]) {
    LOCAL TERM *own = tile + f->slot;
    int pace = f->is_along_depth ? GROUP_SIZE / STEP : GROUP_SIZE / TILE * TILE_LINE;
    EACH_LOAD own[n * pace] = values[n];
}

FUNCTION bool has_sums(const gpu_tiling *t, tile_place p) {
    return OWN_TOP < t->rows - p.top && OWN_LEFT < t->columns - p.left;
}

FUNCTION void multiply_step(LOCAL const TERM *step, terms sums[OWN_ROWS]) {
    LOCAL const TERM *left = step + OWN_TOP, *right = step + RIGHT_TILE + OWN_LEFT;
    UNROLL for (int k = 0; k < STEP; k++) {
        terms line = LOAD_EIGHT(TERM, right + k * TILE_LINE);
        EACH_ROW_OF_SUMS sums[i] = left[k * TILE_LINE + i] * line + sums[i];
    }
}

/* A work-item's elements of one column of the result: every ROW_PACE-th row. */
#define ROW_PACE (GROUP_SIZE / TILE)
typedef struct column_run {
    int count;
    int at, pace;              /* in the output */
    int channel, channel_pace; /* for the bias */
} column_run;

/* A read cannot pass a write, so several elements' reads go first and wait for memory together. */
#define FINISHED_AT_ONCE 8
#define EACH_FINISHED UNROLL for (int n = 0; n < FINISHED_AT_ONCE; n++)
FUNCTION void finish_run(const gpu_epilogue *e, layer_memory m, column_run r,
                         LOCAL const TERM *sums) {
    for (int first = 0; first < r.count; first += FINISHED_AT_ONCE) {
        addends own[FINISHED_AT_ONCE];
        EACH_FINISHED {
            int i = lesser(first + n, r.count - 1);
            own[n] = load_addends(e, m, r.at + i * r.pace, r.channel + i * r.channel_pace);
        }
        EACH_FINISHED {
            int i = first + n;
            if (i < r.count)
                conclude(e, m, r.at + i * r.pace, own[n], sums[i * (ROW_PACE * TILE_LINE)]);
        }
    }
}

/* Hands the sums round through local memory, as many rows at a time as fit, so that neighbours
 * write neighbours. A work-item then has one column, which starts at `column_at` in the output, or
 * is beyond the last if that is negative. An element's channel is `channel`, plus its row if
 * channels are rows. */
#define STORED_ROWS (2 * STEP_MEMORY / TILE_LINE)
FUNCTION void store_tile(const gpu_tiling *t, layer_memory m, tile_place p, LOCAL TERM *tiles,
                         const terms sums[OWN_ROWS], int column_at, int row_stride, int channel,
                         bool channels_are_rows) {
    UNROLL for (int top = 0; top < TILE; top += STORED_ROWS) {
        if (top) BARRIER();
        if (OWN_TOP / STORED_ROWS == top / STORED_ROWS) {
            LOCAL TERM *own = tiles + OWN_TOP % STORED_ROWS * TILE_LINE + OWN_LEFT;
            EACH_ROW_OF_SUMS STORE_EIGHT(TERM, own + i * TILE_LINE, sums[i]);
        }
        BARRIER();
        int line = LOCAL_ID / TILE, row = p.top + top + line;
        int rows = lesser(STORED_ROWS - line, t->rows - row);
        if (column_at >= 0 && rows > 0) {
            column_run r = {(rows - 1) / ROW_PACE + 1, column_at + row * row_stride,
                            (int)((uint32_t)row_stride * ROW_PACE),
                            channel + (channels_are_rows ? row : 0),
                            channels_are_rows ? ROW_PACE : 0};
            LOCAL const TERM *own = tiles + (line * TILE_LINE + LOCAL_ID % TILE);
            if (t->parts == 1) finish_run(&t->epilogue, m, r, own);
            for (int i = 0; t->parts > 1 && i < r.count; i++) AS(number, m.partial)
            [p.part * t->count + r.at + i * r.pace] = own[i * (ROW_PACE * TILE_LINE)];
        }
    }
}
