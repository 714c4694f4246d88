/* Transposed convolution on f32, channels-last, which is also the gradient of a convolution's
 * input.
 *
 * The taps along z and y that land on an output row are the segments of one GEMM, whose columns are
 * the taps along x times a block of filters. Those products stay in the cache, and a window kernel
 * adds them where they land. A depthwise layer needs only that second step. Nothing is padded, so
 * no product is wasted and an infinity meets no made-up zero. */
#include "backends/simd/conv/transposed.h"
#include "backends/simd/gemm/lifting.h"

enum {
    MIN_NARROW_CHANNELS = 4,
    MAX_BAND_ROWS = 128,     /* output rows in a task */
    PRODUCT_WORDS = 1 << 16, /* that a worker holds at once, unless one piece of a row has more */
    MAX_BAND_PIXELS = 192    /* of the input, for each phase of a task */
};

/* Along a dimension, tap `tap + i * tap_step` of input `input - i * input_step` lands on an output,
 * for each i below `count`. */
typedef struct landing {
    int64_t tap, input, count;
} landing;

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

static landing landing_at(const transposition *t, int d, int64_t position) {
    const geometry *g = &t->g;
    const int64_t at = position + g->begin[d], stride = g->stride[d], dilation = g->dilation[d];
    const int64_t limit = at < 0 ? 0 : min(min(g->kernel[d], t->tap_step[d]), at / dilation + 1);
    int64_t tap = dilation == 1 && at > 0 ? at % stride : 0;
    while (tap < limit && (at - tap * dilation) % stride) tap++;
    if (tap >= limit) return (landing){0};
    const int64_t input = (at - tap * dilation) / stride, step = t->input_step[d];
    const int64_t skipped = input < g->in[d] ? 0 : divide_up(input - g->in[d] + 1, step);
    const int64_t end = min((g->kernel[d] - 1 - tap) / t->tap_step[d], input / step) + 1;
    if (end <= skipped) return (landing){0};
    return (landing){tap + skipped * t->tap_step[d], input - skipped * step, end - skipped};
}

static bool same_taps(const landing *a, const landing *b) {
    return a->tap == b->tap && a->count == b->count;
}

bool has_narrow_filters(const tn_job *job) {
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    const tn_dims stride = tn_job_dims(job, "stride");
    return weight->shape.size[0] < simd.isa.lanes && weight->shape.size[1] >= MIN_NARROW_CHANNELS &&
           size_at(weight, -1) > 1 && numel(weight) > 0 && tn_job_int(job, "groups") == 1 &&
           (stride.rank == 0 || tn_dims_product(&stride) == 1) &&
           !tn_dtype_in(weight->dtype, TN_DTYPES_INTEGER);
}

static void turn_round(tn_operand *weight) {
    const tn_operand given = *weight;
    for (int d = 0; d < 2; d++) {
        weight->shape.size[d] = given.shape.size[1 - d];
        weight->strides[d] = given.strides[1 - d];
    }
    for (int d = 2; d < given.shape.rank; d++) {
        if (given.data)
            weight->data = (float *)weight->data + (given.shape.size[d] - 1) * given.strides[d];
        weight->strides[d] = -given.strides[d];
    }
}

static void describe(transposition *t, const tn_job *job) {
    const tn_dims *weight = &t->weight.shape;
    t->weight = *job->inputs[LAYER_WEIGHT];
    t->is_narrow = job->op == tn_op_find("convolution");
    if (t->is_narrow) turn_round(&t->weight);
    t->groups = tn_job_int(job, "groups");
    t->channels = weight->size[0] / t->groups;
    t->filters = weight->size[1];
    t->is_depthwise = t->groups > 1 && t->channels == 1 && t->filters == 1;
    t->blocks = t->is_depthwise ? 1 : divide_up(t->filters, NC);
    geometry_read(&t->g, job, weight->size + 2, NULL);
    for (int d = 0; d < 3; d++) {
        const int64_t divisor = common_divisor(t->g.stride[d], t->g.dilation[d]);
        t->tap_step[d] = t->g.stride[d] / divisor;
        t->input_step[d] = t->g.dilation[d] / divisor;
    }
}

static tn_status prepare_transposed(tn_job *job) {
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    if (!(weight->flags & TN_OPERAND_CONSTANT)) return TN_OK;
    transposition t;
    describe(&t, job);
    layer *l = layer_prepare(job, t.groups * t.filters);
    if (!l || numel(weight) == 0 || layer_allocate(job, l, packed_size(&t)) != TN_OK)
        return tn_scope_status(job->scope);
    pack_transposed(job, &t, l->weights);
    layer_share(job, l);
    l->has_nonfinite_weights =
        t.is_narrow && classify_floats(job, l->weights, l->words) & FLOATS_NOT_FINITE;
    if (!l->has_nonfinite_weights) tn_job_consume(job, LAYER_WEIGHT);
    return lift_weights(job, l);
}

static void divide_work(transposition *t, int threads, scratch *memory) {
    const geometry *g = &t->g;
    const int64_t n = mul_sat(g->kernel[2], min(NC, t->filters));
    const int64_t halo = (g->kernel[2] - 1) * g->dilation[2] / g->stride[2] + 2;
    const int64_t pixels = max(4 * MR, min(MAX_BAND_PIXELS, PRODUCT_WORDS / n));
    const int64_t units = t->is_depthwise ? 1 : t->groups * t->blocks;
    t->rows = g->batch * g->out[0] * g->out[1];
    t->pieces = min(g->out[2], divide_up(g->in[2], max(pixels, 16 * halo)));
    if (t->rows < threads) t->pieces = even_parts(t->rows * units, t->pieces, g->out[2], threads);
    t->piece_inputs = min(g->in[2], divide_up(g->out[2], t->pieces) / g->stride[2] + halo);
    t->max_pixels = max(pixels, t->piece_inputs);
    const int64_t band_rows = mul_sat(t->max_pixels / t->piece_inputs, g->stride[1]);
    t->bands = even_parts(units * t->pieces, divide_up(t->rows, min(band_rows, MAX_BAND_ROWS)),
                          t->rows, threads);
    t->lists = scratch_take(memory, mul_sat(4 * round_up(g->taps, 8), threads));
    if (t->is_depthwise) return;
    t->products = scratch_take(memory, mul_sat(mul_sat(t->max_pixels, round_up(n, 16)), threads));
    t->pointers = scratch_take(memory, mul_sat(2 * t->max_pixels, threads));
    t->ones = scratch_take(memory, NC);
    for (int i = 0; t->ones && i < NC; i++) t->ones[i] = 1;
}

static void lay_out(transposition *t, const tn_job *job, scratch *memory) {
    const layer *l = job->prepared;
    const tn_dims extra = tn_job_dims(job, "output_padding");
    geometry *g = &t->g;
    describe(t, job);
    geometry_read(g, job, job->inputs[LAYER_WEIGHT]->shape.size + 2, layer_input(job, LAYER_PADS));
    for (int d = 0; d < 3; d++) {
        if (d >= 3 - extra.rank) g->end[d] -= extra.size[d - (3 - extra.rank)];
        const int64_t reach = (g->kernel[d] - 1) * g->dilation[d];
        if (t->is_narrow) g->begin[d] = reach - g->begin[d], g->end[d] = reach - g->end[d];
        g->out[d] = (g->in[d] - 1) * g->stride[d] + reach + 1 - g->begin[d] - g->end[d];
    }
    image_lay_out(&t->image, g, job->inputs[LAYER_INPUT], GEMM_F32, false, memory);
    const tn_dims shape = geometry_result(g, t->groups * t->filters);
    target_lay_out(&t->target, job, &shape, channels_last(g->rank), false, memory);
    t->packed = l && l->weights ? NULL : scratch_take(memory, packed_size(t));
    t->weights = l && l->weights ? l->weights : t->packed;
    t->bias = layer_bias(job, t->groups * t->filters, memory);
    divide_work(t, job->threads, memory);
}

typedef struct output_row {
    landing z, y;
    const float *in; /* the row that the first taps read */
    int64_t index;
} output_row;

/* A task's share of each of its rows, and its worker's memory. */
typedef struct row_piece {
    const transposition *t;
    int64_t first, end;          /* output pixels */
    int64_t first_input, inputs; /* the pixels that land on those */
    int64_t channel, channels;   /* of the output */
    int64_t group, block, n;     /* of the GEMM */
    int64_t *offsets, *weight_offsets;
    float *products;
    const float **pointers;
} row_piece;

static int64_t input_offset(const transposition *t, int d, int64_t steps) {
    return -steps * t->input_step[d] * t->image.stride[d];
}

static void list_depthwise_taps(window *w, const row_piece *p, const output_row *row,
                                const landing *x) {
    const transposition *t = p->t;
    w->in = row->in + x->input * t->image.stride[2];
    w->taps = 0;
    for (int64_t i = 0; i < row->z.count; i++) {
        for (int64_t j = 0; j < row->y.count; j++) {
            const int64_t zy = (row->z.tap + i * t->tap_step[0]) * t->g.kernel[1] + row->y.tap +
                               j * t->tap_step[1];
            for (int64_t k = 0; k < x->count; k++, w->taps++) {
                p->offsets[w->taps] =
                    input_offset(t, 0, i) + input_offset(t, 1, j) + input_offset(t, 2, k);
                p->weight_offsets[w->taps] =
                    (zy * t->g.kernel[2] + x->tap + k * t->tap_step[2]) * t->groups;
            }
        }
    }
}

/* `products` are those of the piece's inputs, or NULL if no tap lands on the row. */
static void list_product_taps(window *w, const row_piece *p, const float *products,
                              const landing *x) {
    const transposition *t = p->t;
    w->taps = products ? x->count : 0;
    w->in = w->taps ? products + (x->input - p->first_input) * p->n : t->ones;
    if (!w->taps) w->in_step = 0;
    for (int64_t k = 0; k < w->taps; k++) {
        p->offsets[k] = (x->tap + k * t->tap_step[2]) * p->channels - k * t->input_step[2] * p->n;
        p->weight_offsets[k] = 0;
    }
}

/* How many pixels of one phase, from one that has these taps, have the same. */
static int64_t run_length(const transposition *t, const landing *x) {
    const bool is_whole = x->count > 0 && x->tap < t->tap_step[2] &&
                          x->tap + x->count * t->tap_step[2] >= t->g.kernel[2];
    return is_whole ? t->g.in[2] - x->input : 1;
}

static void write_row(const row_piece *p, const output_row *row, const float *products) {
    const transposition *t = p->t;
    const int64_t stride = t->g.stride[2], all_channels = t->groups * t->filters;
    const int64_t start = row->index * t->g.out[2] * all_channels + p->channel;
    float *out = t->target.operand.data;
    window w = {.channels = p->channels,
                .offsets = p->offsets,
                .weight_offsets = p->weight_offsets,
                .weights = t->is_depthwise ? t->weights : t->ones,
                .bias = t->bias ? t->bias + p->channel : NULL,
                .out_step = stride * all_channels};
    epilogue_bounds(&t->target.epilogue, &w.low, &w.high);
    for (int64_t phase = p->first; phase < min(p->end, p->first + stride); phase++) {
        for (int64_t at = phase; at < p->end; at += w.pixels * stride) {
            const landing x = landing_at(t, 2, at);
            w.pixels = min(run_length(t, &x), divide_up(p->end - at, stride));
            w.out = out + start + at * all_channels;
            w.in_step = t->is_depthwise ? t->image.stride[2] : p->n;
            if (t->is_depthwise)
                list_depthwise_taps(&w, p, row, &x);
            else
                list_product_taps(&w, p, products, &x);
            simd.isa.window[WINDOW_WEIGHTED](&w);
        }
    }
    if (!epilogue_has_finish(&t->target.epilogue)) return;
    const int64_t run = p->channels == all_channels ? p->end - p->first : 1;
    for (int64_t at = p->first; at < p->end; at += run) {
        epilogue_finish(&t->target.epilogue, out, start + at * all_channels, run * p->channels);
    }
}

/* The products of m pixels, whose rows all have the taps of `row`. */
static void multiply(const row_piece *p, const output_row *row, int64_t m) {
    const transposition *t = p->t;
    const float *b = t->weights + block_start(t, p->group, p->block);
    const int64_t tiles = divide_up(m, MR), height = m / tiles, taller_tiles = m % tiles;
    gemm_tile tile = plain_tile(NULL, t->channels, NULL, p->n);
    tile.a_offsets = p->offsets;
    tile.segments = row->y.count;
    tile.ld_residual = p->n;
    for (int64_t i = 0; i < row->z.count; i++) {
        const int64_t b_row = packed_row(t, row->z.tap + i * t->tap_step[0], row->y.tap);
        for (int64_t j = 0; j < row->y.count; j++) {
            p->offsets[j] = input_offset(t, 0, i) + input_offset(t, 1, j);
        }
        for (int64_t column = 0; column < p->n; column += NC) {
            tile.n = (int)min(NC, p->n - column);
            tile_set_packed_b(&tile, b, packed_k(t), p->n, column, b_row);
            for (int64_t number = 0, pixel = 0; number < tiles; number++, pixel += tile.m) {
                tile.m = (int)(height + (number < taller_tiles));
                for (int r = 0; r < tile.m; r++) tile.a[r] = p->pointers[pixel + r];
                tile.c = p->products + pixel * p->n + column;
                tile.residual = i ? tile.c : NULL;
                simd.isa.gemm[GEMM_F32](&tile);
            }
        }
    }
}

/* Computes the first row, and as many others with its taps as fit. Gives how many are left, which
 * it moves to the front. */
static int64_t compute_alike(const row_piece *p, output_row *rows, int64_t count) {
    const transposition *t = p->t;
    output_row alike[MAX_BAND_ROWS];
    int64_t taken = 0, left = 0;
    for (int64_t i = 0; i < count; i++) {
        const bool joins = taken && same_taps(&rows[i].z, &alike[0].z) &&
                           same_taps(&rows[i].y, &alike[0].y) &&
                           (taken + 1) * p->inputs <= t->max_pixels;
        if (joins || !taken)
            alike[taken++] = rows[i];
        else
            rows[left++] = rows[i];
    }
    const bool lands = taken && alike[0].z.count && alike[0].y.count && p->inputs && t->channels;
    for (int64_t i = 0; lands && i < taken; i++) {
        for (int64_t x = 0; x < p->inputs; x++) {
            p->pointers[i * p->inputs + x] =
                alike[i].in + (p->first_input + x) * t->image.stride[2] + p->group * t->channels;
        }
    }
    if (lands) multiply(p, alike, taken * p->inputs);
    for (int64_t i = 0; i < taken; i++) {
        write_row(p, &alike[i], lands ? p->products + i * p->inputs * p->n : NULL);
    }
    return left;
}

static row_piece find_piece(const transposition *t, int64_t piece, int64_t unit, int worker) {
    const geometry *g = &t->g;
    row_piece p = {.t = t,
                   .first = part_start(g->out[2], t->pieces, piece),
                   .end = part_start(g->out[2], t->pieces, piece + 1),
                   .channels = t->groups,
                   .offsets = t->lists + 2 * round_up(g->taps, 8) * worker};
    p.weight_offsets = p.offsets + round_up(g->taps, 8);
    if (t->is_depthwise) return p;
    const int64_t earliest = p.first + g->begin[2] - (g->kernel[2] - 1) * g->dilation[2];
    const int64_t end = divide_up(max(0, p.end + g->begin[2]), g->stride[2]);
    p.first_input = divide_up(max(0, earliest), g->stride[2]);
    p.inputs = max(0, min(end, g->in[2]) - p.first_input);
    p.group = unit / t->blocks;
    p.block = unit % t->blocks;
    p.channel = p.group * t->filters + p.block * NC;
    p.channels = block_filters(t, p.block);
    p.n = p.channels * g->kernel[2];
    p.products =
        t->products + worker * t->max_pixels * round_up(g->kernel[2] * min(NC, t->filters), 16);
    p.pointers = t->pointers + worker * t->max_pixels;
    return p;
}

/* Consecutive tasks share their weights, unless the picture is the larger. */
static void transposed_task(void *context, int64_t index, int worker) {
    const transposition *t = context;
    const geometry *g = &t->g;
    const int64_t places = t->bands * t->pieces,
                  units = t->is_depthwise ? 1 : t->groups * t->blocks;
    const bool shares_weights = packed_size(t) * 4 > simd.l2_bytes / 2;
    const int64_t place = shares_weights ? index % places : index / units;
    const row_piece p =
        find_piece(t, place % t->pieces, shares_weights ? index / places : index % units, worker);
    const int64_t first = part_start(t->rows, t->bands, place / t->pieces);
    int64_t count = part_start(t->rows, t->bands, place / t->pieces + 1) - first;
    output_row rows[MAX_BAND_ROWS];
    for (int64_t i = 0; i < count; i++) {
        const int64_t plane = (first + i) / g->out[1];
        output_row *row = &rows[i];
        *row = (output_row){landing_at(t, 0, plane % g->out[0]),
                            landing_at(t, 1, (first + i) % g->out[1]), .index = first + i};
        row->in = t->image.data + plane / g->out[0] * t->image.batch_stride +
                  row->z.input * t->image.stride[0] + row->y.input * t->image.stride[1];
        if (t->is_depthwise) write_row(&p, row, NULL);
    }
    while (count && !t->is_depthwise) count = compute_alike(&p, rows, count);
}

static tn_status reshape_transposed(tn_job *job) {
    transposition t;
    lifted_job lifted;
    mirrored_job mirrored;
    scratch memory = {0};
    tn_job_order_output(job, 0, channels_last(job->outputs[0]->shape.rank - 2));
    if (numel(job->outputs[0]) == 0) return scratch_request(job, &memory);
    const tn_job *own = lifting_lay_out(&lifted, job, &memory);
    scratch other = memory;
    lay_out(&t, own, &memory);
    if (mirror_lay_out(&mirrored, &t, own, &other)) convolution_measure(&mirrored.job, &other);
    return scratch_request(job, other.bytes > memory.bytes ? &other : &memory);
}

/* A convolution's padding is zeros, which a weight that is not finite turns into NaN. */
static void meet_padding(const transposition *t, const tn_job *job) {
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    if (t->packed ? !(classify_floats(job, t->packed, packed_size(t)) & FLOATS_NOT_FINITE)
                  : !((const layer *)job->prepared)->has_nonfinite_weights)
        return;
    geometry g;
    geometry_read(&g, job, weight->shape.size + 2, layer_input(job, LAYER_PADS));
    propagate_padding_nans(t->target.operand.data, &g, weight);
}

static void transposed_sums(const tn_job *job, scratch memory, target *result) {
    transposition t;
    mirrored_job mirrored;
    scratch measured = {0}, other = memory;
    lay_out(&t, job, &measured);
    if (mirror_lay_out(&mirrored, &t, job, &other) && mirror_sums(&mirrored, other, result)) return;
    lay_out(&t, job, &memory);
    if (t.packed) pack_transposed(job, &t, t.packed);
    image_fill(&t.image, job, &t.g, job->inputs[LAYER_INPUT]);
    const int64_t units = t.is_depthwise ? 1 : t.groups * t.blocks;
    run_pure_tasks(job, t.bands * t.pieces * units, transposed_task, &t);
    if (t.is_narrow) meet_padding(&t, job);
    *result = t.target;
}

static tn_status run_transposed(tn_job *job) { return lifting_run(job, transposed_sums); }

#define TRANSPOSED_FIELDS                                                                          \
    .dtypes = F32, .attributes = "stride dilation groups output_padding", .flags = ANY_LAYOUT,     \
    .prepare = prepare_transposed, .reshape = reshape_transposed, .run = run_transposed,           \
    .release_prepared = layer_release

const tn_kernel narrow_method = {sizeof(tn_kernel), TRANSPOSED_FIELDS};
const tn_kernel fused_transposed = {sizeof(tn_kernel), "fused_conv_transpose", TRANSPOSED_FIELDS};

const tn_kernel *const transposed_kernels[] = {KERNEL(.op = "conv_transpose", TRANSPOSED_FIELDS),
                                               NULL};
