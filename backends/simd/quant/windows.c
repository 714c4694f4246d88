/* Windows from bytes to bytes, channels-last: depthwise convolution, summed exactly in i32, and max
 * pooling. */
#include "backends/simd/conv/image.h"

enum {
    RUN = 64,        /* pixels that one block goes along before the next does */
    MAX_POOLED = 169 /* taps */
};

static int64_t block_channels(void) { return 4 * (int64_t)simd.isa.lanes; }

/* The last block ends at the last channel, and so may overlap the one before. */
static int64_t block_start(int64_t channels, int64_t block) {
    return max(0, min(block * block_channels(), channels - block_channels()));
}

static int64_t block_words(int64_t taps) { return (taps + BLOCK_TERMS) * block_channels(); }

/* A weight less its zero point. */
static int32_t weight_at(const tn_job *job, int64_t channel, int64_t offset) {
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    const layer *l = job->prepared;
    const uint8_t byte = ((const uint8_t *)weight->data)[channel * weight->strides[0] + offset];
    return (weight->dtype == TN_I8 ? (int8_t)byte : byte) - l->weight_zero_points[channel];
}

static uint8_t flip_of(const tn_job *job) {
    return job->inputs[LAYER_INPUT]->dtype == TN_I8 ? 128 : 0;
}

/* Gives false if a weight does not fit the layer's type. */
static bool pack_blocks(const tn_job *job, int64_t channels, int64_t taps) {
    const layer *l = job->prepared;
    const int64_t size = block_channels(), blocks = divide_up(channels, size);
    const tn_operand *given = job->inputs[LAYER_WEIGHT];
    tn_walk filter;
    tn_walk_start(&filter, 1);
    for (int d = 2; d < given->shape.rank; d++)
        tn_walk_append(&filter, given->shape.size[d], &given->strides[d]);
    memset(l->weights, 0, (size_t)l->words * sizeof *l->weights);
    for (int64_t i = 0; i < blocks * min(size, channels); i++) {
        const int64_t within = i % size, channel = block_start(channels, i / size) + within;
        const int64_t j = within % 4;
        float *out = l->weights + i / size * block_words(taps) + j * simd.isa.lanes + within / 4;
        uint32_t start = 0;
        tn_cursor at;
        tn_walk_seek(&filter, &at, 0);
        for (int64_t tap = 0; tap < taps; tap++, out += size, tn_walk_next(&filter, &at)) {
            const int32_t weight = weight_at(job, channel, at.offset[0]);
            if (l->type != GEMM_I16 && weight != (int8_t)weight) return false;
            const uint32_t word = l->type == GEMM_I16 ? (uint32_t)(uint16_t)weight << j / 2 * 16
                                                      : (uint32_t)(uint8_t)weight << j * 8;
            memcpy(out, &word, sizeof word);
            start -= (uint32_t)(weight * (l->input_zero_point ^ flip_of(job)));
        }
        memcpy(out + BLOCK_START * size, &start, sizeof start);
        out[BLOCK_SCALE * size] = l->epilogue.scale[channel] / l->out_quant.scale;
        out[BLOCK_BIAS * size] = l->epilogue.shift[channel] / l->out_quant.scale;
    }
    return true;
}

static tn_status prepare_depthwise(tn_job *job) {
    layer *l = job->prepared;
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    const int64_t channels = weight->shape.size[0], taps = numel(weight) / channels;
    if (layer_allocate(job, l, mul_sat(divide_up(channels, block_channels()), block_words(taps))))
        return tn_scope_status(job->scope);
    l->type = GEMM_U8S8_VNNI;
    if (!simd.isa.gemm[l->type] || !pack_blocks(job, channels, taps)) {
        l->type = GEMM_I16;
        pack_blocks(job, channels, taps);
    }
    layer_share(job, l);
    tn_job_consume(job, LAYER_WEIGHT);
    return tn_scope_status(job->scope);
}

typedef struct byte_filter {
    geometry geometry;
    tn_operand input; /* as if unsigned, since the micro-kernel flips it */
    image image;
    target target;
    byte_window window; /* what all calls share */
} byte_filter;

static void lay_out(byte_filter *work, const tn_job *job, scratch *memory) {
    geometry *g = &work->geometry;
    if (job->prepared)
        geometry_read(g, job, job->inputs[LAYER_WEIGHT]->shape.size + 2,
                      layer_input(job, LAYER_PADS));
    else
        pool_geometry_read(g, job);
    work->input = *job->inputs[LAYER_INPUT];
    work->input.dtype = TN_U8;
    image_lay_out(&work->image, g, &work->input, GEMM_U8S8_VNNI, false, memory);
    target_lay_out(&work->target, job, &job->outputs[0]->shape, channels_last(g->rank), false,
                   memory);
}

static void filter_runs(const void *context, int64_t first, int64_t end) {
    const byte_filter *work = context;
    const geometry *g = &work->geometry;
    const image *in = &work->image;
    const int64_t runs = divide_up(g->out[2], RUN),
                  blocks = divide_up(g->channels, block_channels());
    const uint8_t *rows[MAX_BYTE_LINES];
    byte_window w = work->window;
    w.rows = rows;
    for (int64_t item = first; item < end; item++) {
        const int64_t row = item / runs, x = item % runs * RUN, slice = row / g->out[1];
        const float *picture = in->data + slice / g->out[0] * in->batch_stride;
        for (int64_t i = 0, line = 0; i < g->kernel[0]; i++) {
            const int64_t z = slice % g->out[0] * g->stride[0] + i * g->dilation[0] - g->begin[0];
            int64_t y = row % g->out[1] * g->stride[1] - g->begin[1];
            for (int64_t j = 0; j < g->kernel[1]; j++, y += g->dilation[1]) {
                const bool exists = z >= 0 && z < g->in[0] && y >= 0 && y < g->in[1];
                rows[line++] =
                    exists ? (const void *)(picture + z * in->stride[0] + y * in->stride[1]) : NULL;
            }
        }
        w.pixels = min(RUN, g->out[2] - x);
        w.first = x * g->stride[2] - g->begin[2];
        w.out = work->window.out + (row * g->out[2] + x) * g->channels;
        for (int64_t block = 0; block < blocks; block++) {
            w.channel = block_start(g->channels, block);
            if (w.weights) w.weights = work->window.weights + block * block_words(g->taps);
            simd.isa.depthwise_bytes(&w);
        }
    }
}

static tn_status reshape_filter(tn_job *job) {
    byte_filter work;
    scratch memory = {0};
    if (numel(job->outputs[0]) == 0) return TN_OK;
    lay_out(&work, job, &memory);
    /* The micro-kernel finds the padding by a pixel's offset in its row. */
    const geometry *g = &work.geometry;
    if ((g->in[2] > 1 && work.image.stride[2] < work.image.words) ||
        mul_sat(g->kernel[0], g->kernel[1]) > MAX_BYTE_LINES)
        return TN_ERROR_UNSUPPORTED;
    return scratch_request(job, &memory);
}

static tn_status reshape_depthwise(tn_job *job) {
    tn_job_order_output(job, 0, channels_last(job->outputs[0]->shape.rank - 2));
    return reshape_filter(job);
}

/* Long windows are left to the separable filter. */
static tn_status reshape_pool(tn_job *job) {
    const tn_dims kernel = tn_job_dims(job, "kernel");
    const bool suits = numel(job->inputs[0]) > 0 && tn_dims_product(&kernel) <= MAX_POOLED &&
                       takes_channels_last(job);
    return suits ? reshape_filter(job) : TN_ERROR_UNSUPPORTED;
}

static tn_status run_filter(tn_job *job) {
    const layer *l = job->prepared;
    byte_filter work;
    const geometry *g = &work.geometry;
    scratch memory = scratch_of(job);
    lay_out(&work, job, &memory);
    byte_window *w = &work.window;
    *w = (byte_window){.channels = (int)min(block_channels(), g->channels),
                       .lines = g->kernel[0] * g->kernel[1],
                       .taps = g->kernel[2],
                       .stride = g->stride[2],
                       .dilation = g->dilation[2],
                       .length = g->in[2],
                       .in_step = 4 * max(work.image.stride[2], work.image.words),
                       .out_step = g->channels,
                       .out = work.target.operand.data,
                       .padding = l ? l->input_zero_point : flip_of(job),
                       .flip = flip_of(job)};
    if (l) {
        w->type = l->type;
        w->weights = l->weights;
        w->zero_point = l->out_quant.zero_point;
        epilogue_bounds(&work.target.epilogue, &w->low, &w->high);
        quantize_bounds(&l->out_quant, &w->low, &w->high);
    }
    image_fill(&work.image, job, g, &work.input);
    const int64_t runs = divide_up(g->out[2], RUN);
    const int64_t cost = mul_sat(g->out[2] / runs * g->channels, divide_up(g->taps, 8));
    for_each_range(job, g->batch * g->out[0] * g->out[1] * runs, cost, filter_runs, &work);
    target_finish(&work.target, job);
    return TN_OK;
}

const tn_kernel integer_depthwise = {sizeof(tn_kernel),
                                     "integer_depthwise",
                                     .flags = ANY_LAYOUT,
                                     .prepare = prepare_depthwise,
                                     .reshape = reshape_depthwise,
                                     .run = run_filter,
                                     .release_prepared = layer_release};

const tn_kernel *const byte_pooling_kernels[] = {
    KERNEL(.op = "max_pool", .dtypes = TN_DTYPE_BIT(TN_U8) | TN_DTYPE_BIT(TN_I8),
           .attributes = "kernel stride dilation ceil_mode", .flags = ANY_LAYOUT,
           .reshape = reshape_pool, .run = run_filter),
    NULL,
};
