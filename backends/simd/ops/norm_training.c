/* Batch norm in training, and the gradients of the norms, on f32.
 *
 * The data is cut into blocks that stay in the cache. Each gives partial sums for its channels, and
 * those are added in order and in f64. Shapes alone decide the blocks. */
#include "backends/simd/strided.h"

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
    float *x, *g, *out;
    float *sums, *products, *centres; /* [parts, channels] */
    float *arrays[CHANNEL_ARRAYS];
} batch_plan;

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
static float *place(const tn_operand *x, const int64_t *strides, scratch *memory) {
    return same_layout(&x->shape, x->strides, strides) ? x->data : scratch_take(memory, numel(x));
}

static void fill(const tn_job *job, float *copy, const int64_t *strides, const tn_operand *x) {
    if (copy != x->data)
        copy_strided(job, &x->shape, sizeof *copy, copy, strides, x->data, x->strides);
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
    p->sums = scratch_take(memory, p->parts * p->channels);
    p->products = scratch_take(memory, p->parts * p->channels);
    p->centres = scratch_take(memory, p->parts * p->channels);
    for (int i = 0; i < CHANNEL_ARRAYS; i++) p->arrays[i] = scratch_take(memory, p->channels);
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
    return (channel_block){.rows = min(p->block_rows, p->rows - row),
                           .width = min(p->block_width, p->width - column),
                           .stride = p->stride,
                           .planar = p->planar,
                           .x = p->x + at,
                           .g = p->g ? p->g + at : NULL,
                           .centre = p->arrays[CENTRE] + channel,
                           .sums = p->sums + part * p->channels + channel,
                           .products = p->products + part * p->channels + channel,
                           .out = p->out + at,
                           .scale = p->arrays[SCALE] + channel,
                           .shift = p->arrays[SHIFT] + channel,
                           .g_scale = p->arrays[G_SCALE] + channel};
}

/* Forwards a block is read twice, the second time round its own means, so that nothing cancels. */
static void sum_blocks(const void *context, int64_t first, int64_t end) {
    const batch_plan *p = context;
    for (int64_t index = first; index < end; index++) {
        channel_block b = block_at(p, index);
        simd.isa.channel_sums(&b);
        if (p->g) continue;
        float *centre = p->centres + (b.sums - p->sums);
        const float share = 1 / (float)(b.rows * (b.planar ? b.width : 1));
        simd.isa.map[MAP_affine](centre, b.sums, NULL, b.planar ? 1 : b.width, share, 0);
        b.centre = centre;
        simd.isa.channel_sums(&b);
    }
}

static void write_blocks(const void *context, int64_t first, int64_t end) {
    for (int64_t index = first; index < end; index++) {
        const channel_block b = block_at(context, index);
        simd.isa.channel_affine(&b);
    }
}

/* How many of a channel's values that part has. */
static double part_count(const batch_plan *p, int64_t part) {
    const int64_t pieces = p->planar ? p->pieces : 1;
    const int64_t rows = min(p->block_rows, p->rows - part / pieces * p->block_rows);
    const int64_t width = min(p->block_width, p->width - part % pieces * p->block_width);
    return (double)(p->planar ? rows * width : rows);
}

static float parameter(const tn_job *job, int input, int64_t channel, float absent) {
    const tn_operand *values = job->inputs[input];
    if (!tn_operand_present(values)) return absent;
    return read_float((const float *)values->data + channel * values->strides[0]);
}

/* Gives the statistics, and the affine map that normalises. */
static void finish_statistics(const void *context, int64_t first, int64_t end) {
    enum { RUN = 64 };
    const batch_plan *p = context;
    float *means = p->job->outputs[1]->data, *variances = p->job->outputs[2]->data;
    const double eps = tn_job_float(p->job, "eps"), count = (double)p->count;
    for (; first < end; first += RUN) {
        const int64_t run = min(RUN, end - first);
        double sums[RUN] = {0}, squares[RUN] = {0}; /* round the first part's centre */
        for (int64_t part = 0; part < p->parts; part++) {
            const double own = part_count(p, part);
            for (int64_t i = 0, at = part * p->channels + first; i < run; i++, at++) {
                const double offset = (double)p->centres[at] - p->centres[first + i];
                sums[i] += p->sums[at] + own * offset;
                squares[i] += p->products[at] + offset * (2.0 * p->sums[at] + own * offset);
            }
        }
        for (int64_t i = 0, c = first; i < run; i++, c++) {
            const double offset = sums[i] / count, variance = squares[i] / count - offset * offset;
            /* An infinite centre makes every distance from it NaN, but not the mean. */
            double rough = 0;
            for (int64_t part = 0; isnan(offset) && part < p->parts; part++) {
                rough += p->centres[part * p->channels + c];
            }
            p->arrays[CENTRE][c] = means[c] =
                (float)(isnan(offset) ? rough : p->centres[c] + offset);
            variances[c] = variance < 0 ? 0 : (float)variance;
            p->arrays[SCALE][c] = (float)(parameter(p->job, 1, c, 1) / sqrt(variances[c] + eps));
            p->arrays[SHIFT][c] = parameter(p->job, 2, c, 0);
        }
    }
}

/* Gives the gradients of the weight and the bias, and the affine map that gives the input's. */
static void finish_gradients(const void *context, int64_t first, int64_t end) {
    const batch_plan *p = context;
    float *of_weight = p->job->outputs[1]->data, *of_bias = p->job->outputs[2]->data;
    const double eps = tn_job_float(p->job, "eps"), count = (double)p->count;
    for (int64_t c = first; c < end; c++) {
        double sum = 0, product = 0;
        for (int64_t at = c; at < p->parts * p->channels; at += p->channels) {
            sum += p->sums[at];
            product += p->products[at];
        }
        const double inverse = 1 / sqrt(parameter(p->job, VARIANCE, c, 0) + eps);
        const double gain = inverse * parameter(p->job, WEIGHT, c, 1);
        of_weight[c] = (float)(product * inverse);
        of_bias[c] = (float)sum;
        p->arrays[G_SCALE][c] = (float)gain;
        p->arrays[SHIFT][c] = (float)(-gain * sum / count);
        p->arrays[SCALE][c] = (float)(-gain * inverse * inverse * product / count);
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
        p.arrays[CENTRE][c] = p.g ? parameter(job, MEAN, c, 0) : 0;
    }
    const int64_t blocks = block_count(&p), cost = numel(out) / blocks;
    for_each_range(job, blocks, cost, sum_blocks, &p);
    for_each_range(job, p.channels, p.parts + MAX_LANES, p.g ? finish_gradients : finish_statistics,
                   &p);
    for_each_range(job, blocks, cost, write_blocks, &p);
    if (p.out != out->data)
        copy_strided(job, &out->shape, sizeof *p.out, out->data, out->strides, p.out, p.strides);
    return TN_OK;
}

typedef struct layer_plan {
    norm_gradient_rows all;
    int64_t parts;
    float *partial_sums; /* [parts, 2, width] */
} layer_plan;

static void lay_out_layer(layer_plan *p, const tn_job *job, scratch *memory) {
    const int64_t width = numel(job->outputs[1]), rows = numel(job->inputs[INPUT]) / width;
    p->all = (norm_gradient_rows){.rows = rows,
                                  .width = width,
                                  .centred = tn_job_int(job, "centred"),
                                  .eps = (float)tn_job_float(job, "eps"),
                                  .x = job->inputs[INPUT]->data,
                                  .g = job->inputs[GRADIENT]->data,
                                  .of_x = job->outputs[0]->data,
                                  .of_weight = job->outputs[1]->data,
                                  .of_bias = job->outputs[2]->data};
    if (tn_operand_present(job->inputs[WEIGHT])) p->all.weight = job->inputs[WEIGHT]->data;
    p->parts = min(MAX_ROW_PARTS, divide_up(rows, max(MIN_ROWS / 4, BLOCK / width)));
    p->partial_sums = scratch_take(memory, 2 * p->parts * width);
}

static void differentiate_rows(const void *context, int64_t first, int64_t end) {
    const layer_plan *p = context;
    for (int64_t part = first; part < end; part++) {
        norm_gradient_rows n = p->all;
        const int64_t row = part_start(n.rows, p->parts, part);
        n.rows = part_start(n.rows, p->parts, part + 1) - row;
        n.x += row * n.width;
        n.g += row * n.width;
        n.of_x += row * n.width;
        n.of_weight = p->partial_sums + 2 * part * n.width;
        n.of_bias = n.of_weight + n.width;
        memset(n.of_weight, 0, (size_t)(2 * n.width) * sizeof(float));
        simd.isa.norm_gradient(&n);
    }
}

static void add_parts(const void *context, int64_t first, int64_t end) {
    const layer_plan *p = context;
    for (int64_t i = 0; i < 2 * p->parts; i++) {
        float *total = (i % 2 ? p->all.of_bias : p->all.of_weight) + first;
        const float *part = p->partial_sums + i * p->all.width + first;
        simd.isa.map[i < 2 ? MAP_copy : MAP_add](total, part, total, end - first, 0, 0);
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

#define BATCH_FIELDS                                                                               \
    .dtypes = F32, .attributes = "eps", .flags = TN_KERNEL_STRIDED, .reshape = reshape_batch,      \
    .run = run_batch

const tn_kernel *const norm_training_kernels[] = {
    KERNEL(.op = "batch_norm_training", BATCH_FIELDS),
    KERNEL(.op = "batch_norm_backward", BATCH_FIELDS),
    KERNEL(.op = "layer_norm_backward", .dtypes = F32, .attributes = "dims eps centred",
           .reshape = reshape_layer, .run = run_layer),
    NULL,
};
