/* Depthwise separable convolution and the inverted residual block: a depthwise convolution fused
 * with the pointwise (1 x 1) one before it, after it, or both.
 *
 * A task takes a band of rows through all the layers, one row at a time, so the wide images between
 * them never leave its cache. The sums are those of the separate layers. */
#include "backends/simd/conv/image.h"

enum { BAND_ROWS = 28 /* neighbouring bands both expand the rows at their edge */ };

/* The claim's layers. Either pointwise one may be NULL. */
typedef struct stages {
    layer *expand, *filter, *project;
} stages;

static stages stages_of(const tn_job *job) {
    layer *last = job->prepared;
    layer *filter = layer_input(job, SEPARABLE_PROJECT) ? last->earlier : last;
    return (stages){filter->earlier, filter, filter == last ? NULL : last};
}

/* `input` is the weights', and the bias follows it. */
static void prepare_pointwise(tn_job *job, layer *l, int input) {
    const tn_operand *weight = job->inputs[input];
    const weight_source source = {.data = weight->data,
                                  .groups = 1,
                                  .columns = weight->shape.size[0],
                                  .channels = weight->shape.size[1],
                                  .taps = 1,
                                  .column_stride = weight->strides[0],
                                  .step = weight->strides[1],
                                  .scale = l->epilogue.scale};
    if (!layer_fold_bias(job->scope, l, layer_input(job, input + 1), source.columns) ||
        layer_allocate(job, l, packed_group_words(&source)) != TN_OK) {
        return;
    }
    pack_weights(job, l->weights, &source);
    layer_share(job, l);
    consume_packed(job, input, l, &source);
}

static tn_status prepare_separable(tn_job *job) {
    const stages all = stages_of(job);
    layer *last = job->prepared;
    if (all.expand) prepare_pointwise(job, all.expand, SEPARABLE_EXPAND);
    job->prepared = all.filter;
    if (tn_scope_status(job->scope) == TN_OK) prepare_filters(job);
    job->prepared = last;
    if (all.project && !tn_scope_status(job->scope)) {
        prepare_pointwise(job, all.project, SEPARABLE_PROJECT);
    }
    return tn_scope_status(job->scope);
}

typedef struct separable {
    const tn_job *job;
    stages stages;
    geometry narrow, wide; /* with the input's channels, and with the depthwise layer's */
    image image;
    target target;
    depthwise_op depthwise;
    int64_t filters, bands, ring, ring_words, worker_words;
    float *buffers; /* for each worker, a ring of expanded rows and then one filtered row */
} separable;

static void lay_out(separable *work, const tn_job *job, scratch *memory) {
    const tn_dims *weight = &job->inputs[LAYER_WEIGHT]->shape;
    work->job = job;
    const stages all = work->stages = stages_of(job);
    geometry *g = &work->wide;
    geometry_read(&work->narrow, job, weight->size + 2, layer_input(job, LAYER_PADS));
    *g = work->narrow;
    g->channels = weight->size[0];
    image_lay_out(&work->image, &work->narrow, job->inputs[LAYER_INPUT], GEMM_F32, false, memory);
    work->filters = all.project ? job->inputs[SEPARABLE_PROJECT]->shape.size[0] : g->channels;
    const tn_dims shape = geometry_result(g, work->filters);
    target_lay_out(&work->target, job, &shape, channels_last(g->rank), all.project, memory);
    work->depthwise = (depthwise_op){.kind = WINDOW_WEIGHTED,
                                     .geometry = g,
                                     .weights = all.filter->weights,
                                     .bias = all.filter->bias,
                                     .out = work->target.operand.data,
                                     .one_row = all.project,
                                     .epilogue = all.project ? layer_epilogue(all.filter)
                                                             : work->target.epilogue};
    depthwise_lay_out(&work->depthwise, job->threads, memory);

    const int64_t min_bands = job->threads == 1 ? 1 : divide_up(g->out[1], BAND_ROWS);
    work->bands = even_parts(g->batch, min_bands, g->out[1], job->threads);
    work->ring = all.expand ? min(g->in[1], (g->kernel[1] - 1) * g->dilation[1] + 1) : 0;
    work->ring_words = round_up(mul_sat(work->ring, mul_sat(g->in[2], g->channels)), MAX_LANES);
    work->worker_words = work->ring_words + round_up(mul_sat(g->out[2], g->channels), MAX_LANES);
    work->buffers = scratch_take(memory, mul_sat(work->worker_words, job->threads));
}

/* A pointwise convolution of one row of pixels, as a GEMM: in[m, k] x weights[k, n]. */
typedef struct pixel_row {
    const float *in;
    int64_t m, lda, k, n;
} pixel_row;

static void pointwise(const layer *l, const bound_epilogue *e, const pixel_row *row, float *out,
                      int64_t offset) {
    gemm_tile t = plain_tile(row->in, row->k, out, row->n);
    t.ld_residual = row->n;
    epilogue_bounds(e, &t.low, &t.high);
    for (int64_t column = 0; column < row->n; column += NC) {
        tile_set_packed_b(&t, l->weights, row->k, row->n, column, 0);
        t.n = (int)min(NC, row->n - column);
        t.init = l->bias ? l->bias + column : NULL;
        t.residual = early_residual(e, offset + column);
        t.c = out + offset + column;
        gemm_macrokernel(&t, GEMM_F32, row->m, row->lda, NULL, 0);
    }
    epilogue_finish(e, out, offset, row->m * row->n);
}

/* Expands into the ring buffer the input rows, from `done` on, that output row `y` needs. Gives the
 * first row that is not yet expanded. */
static int64_t expand_rows(const separable *work, int64_t batch, int64_t y, int64_t done,
                           float *ring) {
    const geometry *g = &work->wide;
    const layer *l = work->stages.expand;
    const int64_t top = y * g->stride[1] - g->begin[1];
    const int64_t end = min(g->in[1], top + (g->kernel[1] - 1) * g->dilation[1] + 1);
    pixel_row row = {NULL, g->in[2], work->image.stride[2], work->narrow.channels, g->channels};
    for (done = max(done, top); done < end && g->in[2] > 0; done++) {
        row.in = work->image.data + batch * work->image.batch_stride + done * work->image.stride[1];
        const bound_epilogue e = layer_epilogue(l);
        pointwise(l, &e, &row, ring, done % work->ring * g->in[2] * g->channels);
    }
    return done;
}

static void separable_task(void *context, int64_t index, int worker) {
    const separable *work = context;
    const geometry *g = &work->wide;
    const int64_t batch = index / work->bands, band = index % work->bands;
    float *ring = work->buffers + worker * work->worker_words;
    const image expanded = {
        .data = ring, .stride = {0, g->in[2] * g->channels, g->channels}, .ring = work->ring};
    depthwise_op filter = work->depthwise;
    filter.image = work->stages.expand ? &expanded : &work->image;
    if (filter.one_row) filter.out = ring + work->ring_words;
    const pixel_row filtered = {filter.out, g->out[2], g->channels, g->channels, work->filters};

    const int64_t end = part_start(g->out[1], work->bands, band + 1);
    for (int64_t y = part_start(g->out[1], work->bands, band), done = 0;
         y < end && !tn_job_cancelled(work->job); y++) {
        const int64_t row = batch * g->out[1] + y;
        if (work->stages.expand) done = expand_rows(work, batch, y, done, ring);
        depthwise_row(&filter, row, worker);
        if (!work->stages.project) continue;
        pointwise(work->stages.project, &work->target.epilogue, &filtered,
                  work->target.operand.data, row * g->out[2] * work->filters);
    }
}

static tn_status reshape_separable(tn_job *job) {
    separable work;
    scratch memory = {0};
    tn_job_order_output(job, 0, channels_last(2));
    if (numel(job->outputs[0]) > 0) lay_out(&work, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_separable(tn_job *job) {
    separable work;
    scratch memory = scratch_of(job);
    lay_out(&work, job, &memory);
    image_fill(&work.image, job, &work.narrow, job->inputs[LAYER_INPUT]);
    run_pure_tasks(job, work.wide.batch * work.bands, separable_task, &work);
    target_finish(&work.target, job);
    return TN_OK;
}

const tn_kernel separable_convolution = {sizeof(tn_kernel),
                                         "separable_convolution",
                                         .flags = ANY_LAYOUT,
                                         .prepare = prepare_separable,
                                         .reshape = reshape_separable,
                                         .run = run_separable,
                                         .release_prepared = layer_release};
