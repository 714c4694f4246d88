/* Batch norm in training, and the gradients of the norms, on f32 and f64.
 *
 * The data is cut into blocks that stay in the cache. Each gives partial sums for its channels, and
 * those are added in order and in f64. Shapes alone decide the blocks. */
#include "backends/simd/elementwise/convert.h"
#include "backends/simd/ops/rows.h"

enum { GRADIENT, INPUT, WEIGHT, MEAN, VARIANCE };
enum { BLOCK = 8192, MIN_ROWS = 32, MAX_CHANNELS = 1024, MAX_ROW_PARTS = 64 };

/* The arrays with a value for each channel. */
enum { CENTRE, SCALE, SHIFT, G_SCALE, CHANNEL_ARRAYS };

typedef struct batch_plan {
    const tn_job *job;
    bool planar;                  /* else channels-last */
    int64_t strides[TN_MAX_RANK]; /* of that layout */
    int64_t channels, count;      /* and the values of each */
    int64_t rows, width, stride;  /* of each plane, or of everything */
    int64_t block_rows, block_width, row_blocks, pieces;
    int64_t parts; /* the blocks that share a channel */
    void *x, *g, *out;
    void *sums, *products, *centres; /* [parts, channels] */
    void *arrays[CHANNEL_ARRAYS];
} batch_plan;

static void *take(scratch *memory, tn_dtype dtype, int64_t count) {
    return scratch_take(memory, mul_sat(count, dtype == TN_F64 ? 2 : 1));
}

static double get(const tn_job *job, const void *array, int64_t index) {
    return job->dtype == TN_F64 ? ((const double *)array)[index] : ((const float *)array)[index];
}

static void put(const tn_job *job, void *array, int64_t index, double value) {
    if (job->dtype == TN_F64)
        ((double *)array)[index] = value;
    else
        ((float *)array)[index] = (float)value;
}

static bool is_backward(const tn_job *job) { return job->input_count > MEAN; }

static const tn_operand *input_of(const tn_job *job) {
    return job->inputs[is_backward(job) ? INPUT : 0];
}

/* Planar unless the input's channels are side by side. */
static void find_order(const tn_operand *x, int32_t *order) {
    const int rank = x->shape.rank;
    const bool planar = x->strides[1] != 1 || x->shape.size[1] == 1;
    for (int d = 0; d < rank; d++) order[d] = planar || d == 0 ? d : d == rank - 1 ? 1 : d + 1;
}

/* The operand's own memory if it has these strides, else room for a copy. */
static void *place(const tn_operand *x, const int64_t *strides, scratch *memory) {
    return same_layout(&x->shape, x->strides, strides) ? x->data : take(memory, x->dtype, numel(x));
}

static void fill(const tn_job *job, void *copy, const int64_t *strides, const tn_operand *x) {
    if (copy != x->data)
        copy_strided(job, &x->shape, 1 << size_shift(x->dtype), copy, strides, x->data, x->strides);
}

static void lay_out_batch(batch_plan *p, const tn_job *job, scratch *memory) {
    const tn_operand *x = input_of(job);
    int32_t order[TN_MAX_RANK];
    find_order(x, order);
    *p = (batch_plan){.job = job, .channels = x->shape.size[1]};
    dense_strides(p->strides, &x->shape, order);
    p->count = numel(x) / p->channels;
    p->planar = p->strides[1] > 1;
    p->width = p->planar ? p->strides[1] : p->channels;
    p->rows = p->planar ? x->shape.size[0] : p->count;
    p->stride = p->planar ? p->strides[0] : p->channels;
    p->block_width = min(p->width, p->planar ? BLOCK : MAX_CHANNELS);
    p->block_rows = max(BLOCK / max(p->block_width, MAX_LANES), p->planar ? 1 : MIN_ROWS);
    p->row_blocks = divide_up(p->rows, p->block_rows);
    p->pieces = divide_up(p->width, p->block_width);
    p->parts = p->row_blocks * (p->planar ? p->pieces : 1);

    p->x = place(x, p->strides, memory);
    if (is_backward(job)) p->g = place(job->inputs[GRADIENT], p->strides, memory);
    p->out = place(job->outputs[0], p->strides, memory);
    p->sums = take(memory, job->dtype, p->parts * p->channels);
    p->products = take(memory, job->dtype, p->parts * p->channels);
    p->centres = take(memory, job->dtype, p->parts * p->channels);
    for (int i = 0; i < CHANNEL_ARRAYS; i++) p->arrays[i] = take(memory, job->dtype, p->channels);
}

static int64_t block_count(const batch_plan *p) {
    return p->row_blocks * p->pieces * (p->planar ? p->channels : 1);
}

/* Blocks are numbered in the order of memory. */
static channel_block block_at(const batch_plan *p, int64_t index) {
    const int64_t piece = index % p->pieces, column = piece * p->block_width;
    const int64_t row_block = index / (block_count(p) / p->row_blocks);
    const int64_t channel = p->planar ? index / p->pieces % p->channels : column;
    const int64_t part = p->planar ? row_block * p->pieces + piece : row_block;
    const int64_t row = row_block * p->block_rows;
    const int64_t at = row * p->stride + (p->planar ? channel * p->width : 0) + column;
    const tn_dtype dtype = p->job->dtype;
    return (channel_block){.rows = min(p->block_rows, p->rows - row),
                           .width = min(p->block_width, p->width - column),
                           .stride = p->stride,
                           .planar = p->planar,
                           .x = element_at(p->x, dtype, at),
                           .g = p->g ? element_at(p->g, dtype, at) : NULL,
                           .centre = element_at(p->arrays[CENTRE], dtype, channel),
                           .sums = element_at(p->sums, dtype, part * p->channels + channel),
                           .products = element_at(p->products, dtype, part * p->channels + channel),
                           .out = element_at(p->out, dtype, at),
                           .scale = element_at(p->arrays[SCALE], dtype, channel),
                           .shift = element_at(p->arrays[SHIFT], dtype, channel),
                           .g_scale = element_at(p->arrays[G_SCALE], dtype, channel)};
}

/* Forwards a block is read twice, the second time round its own means, so that nothing cancels. */
static void sum_blocks(const void *context, int64_t first, int64_t end) {
    const batch_plan *p = context;
    const real_kernels *kernels = real_kernels_for(p->job->dtype);
    for (int64_t index = first; index < end; index++) {
        channel_block b = block_at(p, index);
        kernels->channel_sums(&b);
        if (p->g) continue;
        void *centre = (char *)p->centres + ((char *)b.sums - (char *)p->sums);
        const double share = 1 / (double)(b.rows * (b.planar ? b.width : 1));
        kernels->map[MAP_affine](centre, b.sums, NULL, b.planar ? 1 : b.width, share, 0);
        b.centre = centre;
        kernels->channel_sums(&b);
    }
}

static void write_blocks(const void *context, int64_t first, int64_t end) {
    const batch_plan *p = context;
    for (int64_t index = first; index < end; index++) {
        const channel_block b = block_at(p, index);
        real_kernels_for(p->job->dtype)->channel_affine(&b);
    }
}

/* How many of a channel's values that part has. */
static double part_count(const batch_plan *p, int64_t part) {
    const int64_t pieces = p->planar ? p->pieces : 1;
    const int64_t rows = min(p->block_rows, p->rows - part / pieces * p->block_rows);
    const int64_t width = min(p->block_width, p->width - part % pieces * p->block_width);
    return (double)(p->planar ? rows * width : rows);
}

static double parameter(const tn_job *job, int input, int64_t channel, double absent) {
    const tn_operand *values = job->inputs[input];
    return tn_operand_present(values) ? get(job, values->data, channel * values->strides[0])
                                      : absent;
}

/* An infinite centre makes every distance from it NaN, but not the mean. */
static double mean_of_nonfinite(const batch_plan *p, int64_t channel) {
    double sum = 0;
    for (int64_t part = 0; part < p->parts; part++) {
        sum += get(p->job, p->centres, part * p->channels + channel);
    }
    return sum;
}

/* Gives the statistics, and the affine map that normalises. */
static void finish_statistics(const void *context, int64_t first, int64_t end) {
    enum { RUN = 64 };
    const batch_plan *p = context;
    const tn_job *job = p->job;
    const double eps = tn_job_float(job, "eps"), count = (double)p->count;
    for (; first < end; first += RUN) {
        const int64_t run = min(RUN, end - first);
        double sums[RUN] = {0}, squares[RUN] = {0}; /* round the first part's centre */
        for (int64_t part = 0; part < p->parts; part++) {
            const double own = part_count(p, part);
            for (int64_t i = 0, at = part * p->channels + first; i < run; i++, at++) {
                const double offset = get(job, p->centres, at) - get(job, p->centres, first + i);
                const double sum = get(job, p->sums, at);
                sums[i] += sum + own * offset;
                squares[i] += get(job, p->products, at) + offset * (2 * sum + own * offset);
            }
        }
        for (int64_t i = 0, c = first; i < run; i++, c++) {
            const double offset = sums[i] / count, spread = squares[i] / count - offset * offset;
            const double mean =
                isnan(offset) ? mean_of_nonfinite(p, c) : get(job, p->centres, c) + offset;
            const double variance = spread < 0 ? 0 : spread;
            put(job, job->outputs[1]->data, c, mean);
            put(job, job->outputs[2]->data, c, variance);
            put(job, p->arrays[CENTRE], c, mean);
            put(job, p->arrays[SCALE], c, parameter(job, 1, c, 1) / sqrt(variance + eps));
            put(job, p->arrays[SHIFT], c, parameter(job, 2, c, 0));
        }
    }
}

/* Gives the gradients of the weight and the bias, and the affine map that gives the input's. */
static void finish_gradients(const void *context, int64_t first, int64_t end) {
    const batch_plan *p = context;
    const tn_job *job = p->job;
    const double eps = tn_job_float(job, "eps"), count = (double)p->count;
    for (int64_t c = first; c < end; c++) {
        double sum = 0, product = 0;
        for (int64_t at = c; at < p->parts * p->channels; at += p->channels) {
            sum += get(job, p->sums, at);
            product += get(job, p->products, at);
        }
        const double inverse = 1 / sqrt(parameter(job, VARIANCE, c, 0) + eps);
        const double gain = inverse * parameter(job, WEIGHT, c, 1);
        put(job, job->outputs[1]->data, c, product * inverse);
        put(job, job->outputs[2]->data, c, sum);
        put(job, p->arrays[G_SCALE], c, gain);
        put(job, p->arrays[SHIFT], c, -gain * sum / count);
        put(job, p->arrays[SCALE], c, -gain * inverse * inverse * product / count);
    }
}

static tn_status reshape_batch(tn_job *job) {
    if (numel(input_of(job)) == 0) return TN_ERROR_UNSUPPORTED;
    int32_t order[TN_MAX_RANK];
    find_order(input_of(job), order);
    tn_job_order_output(job, 0, order);
    batch_plan p;
    scratch memory = {0};
    lay_out_batch(&p, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_batch(tn_job *job) {
    const tn_operand *out = job->outputs[0];
    batch_plan p;
    scratch memory = scratch_of(job);
    lay_out_batch(&p, job, &memory);
    fill(job, p.x, p.strides, input_of(job));
    if (p.g) fill(job, p.g, p.strides, job->inputs[GRADIENT]);
    for (int64_t c = 0; c < p.channels; c++) {
        put(job, p.arrays[CENTRE], c, p.g ? parameter(job, MEAN, c, 0) : 0);
    }
    const int64_t blocks = block_count(&p), cost = numel(out) / blocks;
    for_each_range(job, blocks, cost, sum_blocks, &p);
    for_each_range(job, p.channels, p.parts + MAX_LANES, p.g ? finish_gradients : finish_statistics,
                   &p);
    for_each_range(job, blocks, cost, write_blocks, &p);
    if (p.out != out->data)
        copy_strided(job, &out->shape, 1 << size_shift(out->dtype), out->data, out->strides, p.out,
                     p.strides);
    return TN_OK;
}

typedef struct layer_plan {
    tn_dtype dtype;
    norm_gradient_rows all;
    int64_t parts;
    void *partial_sums; /* [parts, 2, width] */
} layer_plan;

static void lay_out_layer(layer_plan *p, const tn_job *job, scratch *memory) {
    const int64_t width = numel(job->outputs[1]), rows = numel(job->inputs[INPUT]) / width;
    p->dtype = job->dtype;
    p->all = (norm_gradient_rows){.rows = rows,
                                  .width = width,
                                  .centred = tn_job_int(job, "centred"),
                                  .eps = tn_job_float(job, "eps"),
                                  .x = job->inputs[INPUT]->data,
                                  .g = job->inputs[GRADIENT]->data,
                                  .of_x = job->outputs[0]->data,
                                  .of_weight = job->outputs[1]->data,
                                  .of_bias = job->outputs[2]->data};
    if (tn_operand_present(job->inputs[WEIGHT])) p->all.weight = job->inputs[WEIGHT]->data;
    p->parts = min(MAX_ROW_PARTS, divide_up(rows, max(MIN_ROWS / 4, BLOCK / width)));
    p->partial_sums = take(memory, job->dtype, 2 * p->parts * width);
}

static void differentiate_rows(const void *context, int64_t first, int64_t end) {
    const layer_plan *p = context;
    for (int64_t part = first; part < end; part++) {
        norm_gradient_rows n = p->all;
        const int64_t row = part_start(n.rows, p->parts, part);
        n.rows = part_start(n.rows, p->parts, part + 1) - row;
        n.x = element_at(n.x, p->dtype, row * n.width);
        n.g = element_at(n.g, p->dtype, row * n.width);
        n.of_x = element_at(n.of_x, p->dtype, row * n.width);
        n.of_weight = element_at(p->partial_sums, p->dtype, 2 * part * n.width);
        n.of_bias = element_at(n.of_weight, p->dtype, n.width);
        memset(n.of_weight, 0, (size_t)(2 * n.width) << size_shift(p->dtype));
        real_kernels_for(p->dtype)->norm_gradient(&n);
    }
}

static void add_parts(const void *context, int64_t first, int64_t end) {
    const layer_plan *p = context;
    for (int64_t i = 0; i < 2 * p->parts; i++) {
        void *total = element_at(i % 2 ? p->all.of_bias : p->all.of_weight, p->dtype, first);
        const void *part = element_at(p->partial_sums, p->dtype, i * p->all.width + first);
        map_for(p->dtype, i < 2 ? MAP_copy : MAP_add)(total, part, total, end - first, 0, 0);
    }
}

static tn_status reshape_layer(tn_job *job) {
    if (numel(job->inputs[INPUT]) == 0) return TN_ERROR_UNSUPPORTED;
    layer_plan p;
    scratch memory = {0};
    lay_out_layer(&p, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_layer(tn_job *job) {
    layer_plan p;
    scratch memory = scratch_of(job);
    lay_out_layer(&p, job, &memory);
    for_each_range(job, p.parts, 3 * p.all.rows / p.parts * p.all.width, differentiate_rows, &p);
    for_each_range(job, p.all.width, p.parts / 2, add_parts, &p);
    return TN_OK;
}

/* Room for one of either dtype. */
typedef union number {
    double f64;
    float f32;
} number;

typedef struct group_plan {
    const tn_job *job;
    int64_t channels, each, plane; /* `each` is a group's channels */
    double eps;
    double *sums; /* [batch * channels, 2]: of g, and of g times the normalised input */
} group_plan;

/* channel_sums over `count` elements from `start` on, in blocks that are added in f64. */
static void sum_run(const tn_job *job, int64_t start, int64_t count, bool has_g, const void *centre,
                    double totals[2]) {
    number found[2];
    totals[0] = totals[1] = 0;
    for (int64_t at = start; at < start + count; at += BLOCK) {
        real_kernels_for(job->dtype)
            ->channel_sums(&(channel_block){
                .rows = 1,
                .width = min(BLOCK, start + count - at),
                .planar = true,
                .x = element_at(job->inputs[INPUT]->data, job->dtype, at),
                .g = has_g ? element_at(job->inputs[GRADIENT]->data, job->dtype, at) : NULL,
                .centre = centre,
                .sums = &found[0],
                .products = &found[1]});
        for (int i = 0; i < 2; i++) totals[i] += get(job, &found[i], 0);
    }
}

/* A correction must not turn an infinity into NaN. */
static double finite_or_zero(double x) { return isfinite(x) ? x : 0; }

/* The centre is the mean as the dtype holds it, and `offset` what it lacks. */
static void differentiate_group(const group_plan *p, int64_t first) {
    const tn_job *job = p->job;
    const int64_t length = p->each * p->plane;
    const double count = (double)length;
    number centre[1] = {{0}};
    double totals[2], of_h = 0, of_products = 0;
    sum_run(job, first * p->plane, length, false, centre, totals);
    put(job, centre, 0, totals[0] / count);
    sum_run(job, first * p->plane, length, false, centre, totals);
    const double offset = totals[0] / count, spread = totals[1] / count - offset * offset;
    const double gain = 1 / sqrt((spread < 0 ? 0 : spread) + p->eps);
    for (int64_t c = first; c < first + p->each; c++) {
        double *sums = p->sums + 2 * c;
        sum_run(job, c * p->plane, p->plane, true, centre, sums);
        sums[1] = (sums[1] - finite_or_zero(offset * sums[0])) * gain;
        const double weight = parameter(job, WEIGHT, c % p->channels, 1);
        of_h += weight * sums[0] / count;
        of_products += weight * sums[1] / count;
    }
    number scale[1], shift[1], g_scale[1];
    put(job, scale, 0, -gain * gain * of_products);
    put(job, shift, 0, gain * (finite_or_zero(gain * of_products * offset) - of_h));
    for (int64_t c = first; c < first + p->each; c++) {
        put(job, g_scale, 0, gain * parameter(job, WEIGHT, c % p->channels, 1));
        real_kernels_for(job->dtype)
            ->channel_affine(&(channel_block){
                1, p->plane, p->plane, true,
                .x = element_at(job->inputs[INPUT]->data, job->dtype, c * p->plane),
                .g = element_at(job->inputs[GRADIENT]->data, job->dtype, c * p->plane),
                .out = element_at(job->outputs[0]->data, job->dtype, c * p->plane),
                .centre = centre, .scale = scale, .shift = shift, .g_scale = g_scale});
    }
}

static void differentiate_groups(const void *context, int64_t first, int64_t end) {
    const group_plan *p = context;
    for (; first < end; first++) differentiate_group(p, first * p->each);
}

/* The decomposition is quicker on planes shorter than a vector. */
static tn_status reshape_groups(tn_job *job) {
    const tn_operand *x = job->inputs[INPUT];
    if (numel(x) == 0 || size_between(x, 2, x->shape.rank) < MAX_LANES) return TN_ERROR_UNSUPPORTED;
    job->scratch_bytes = 2 * (size_t)size_between(x, 0, 2) * sizeof(double);
    return TN_OK;
}

static tn_status run_groups(tn_job *job) {
    const tn_operand *x = job->inputs[INPUT];
    const int64_t channels = x->shape.size[1], groups = tn_job_int(job, "groups");
    const group_plan p = {job,
                          channels,
                          groups ? channels / groups : 1,
                          size_between(x, 2, x->shape.rank),
                          tn_job_float(job, "eps"),
                          job->scratch->data};
    const int64_t planes = size_between(x, 0, 2);
    for_each_range(job, planes / p.each, 3 * p.each * p.plane, differentiate_groups, &p);
    if (tn_job_cancelled(job)) return TN_OK;
    for (int64_t i = channels; i < planes; i += channels)
        simd.isa.f64->map[MAP_add](p.sums, p.sums, p.sums + 2 * i, 2 * channels, 0, 0);
    for (int64_t c = 0; c < channels; c++) {
        put(job, job->outputs[1]->data, c, p.sums[2 * c + 1]);
        put(job, job->outputs[2]->data, c, p.sums[2 * c]);
    }
    return TN_OK;
}

#define BATCH_FIELDS                                                                               \
    .dtypes = F32 | TN_DTYPE_BIT(TN_F64), .attributes = "eps", .flags = TN_KERNEL_STRIDED,         \
    .reshape = reshape_batch, .run = run_batch

const tn_kernel *const norm_training_kernels[] = {
    KERNEL(.op = "batch_norm_training", BATCH_FIELDS),
    KERNEL(.op = "batch_norm_backward", BATCH_FIELDS),
    KERNEL(.op = "layer_norm_backward", .dtypes = F32 | TN_DTYPE_BIT(TN_F64),
           .attributes = "dims eps centred", .reshape = reshape_layer, .run = run_layer),
    KERNEL(.op = "group_norm_backward", .dtypes = F32 | TN_DTYPE_BIT(TN_F64),
           .attributes = "groups eps", .reshape = reshape_groups, .run = run_groups),
    NULL,
};
