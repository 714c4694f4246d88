/* Winograd's convolution. A task takes a block of squares all the way from input to output within
 * its own cache: to planes, one matrix product for each plane and panel, and back to pixels.
 *
 * Each such task reads all the weights. Where there are too few squares to repay that, the three
 * stages are done in turn by all threads, which then share out the planes. */
#include "backends/simd/conv/image.h"

enum {
    MIN_CHANNELS = 16,
    /* What a core multiplies in the time that it takes one weight from memory. */
    PRODUCTS_PER_WEIGHT = 24,
    /* And in the time that it transforms one value of a plane. */
    PRODUCTS_PER_TRANSFORM = 10,
    MIN_SQUARES = 3, /* of a tile */
    MIN_SHARE = 2 * MR,
    MIN_BLOCK = 3 * MR,
    MAX_BLOCK = 8 * MR
};

static bool all_ones(const tn_job *job, const char *name) {
    const tn_dims values = tn_job_dims(job, name);
    return values.rank == 0 || tn_dims_product(&values) == 1;
}

int winograd_tile_size(const tn_job *job) {
    const tn_dims *weight = &job->inputs[LAYER_WEIGHT]->shape, *out = &job->outputs[0]->shape;
    if (!simd.winograd || weight->rank != 4 || weight->size[2] != 3 || weight->size[3] != 3 ||
        out->rank != 4 || !all_ones(job, "stride") || !all_ones(job, "dilation") ||
        tn_job_int(job, "groups") != 1) {
        return 0;
    }
    const int64_t filters = weight->size[0], channels = weight->size[1];
    const int64_t batch = out->size[0], height = out->size[2], width = out->size[3];
    if (min(channels, filters) < MIN_CHANNELS) return 0;
    /* Without sizes, count on the usual network, whose pictures shrink as its channels grow. */
    const double usual = 4096.0 / (double)max(channels, filters) + 4;
    const double down = height < 0 ? usual : (double)height,
                 across = width < 0 ? usual : (double)width;
    const double images = (double)max(batch, 1);
    const double transform = PRODUCTS_PER_TRANSFORM * (1 / (double)channels + 1 / (double)filters);
    /* Larger weights must buy a clear gain. */
    double best = 0.85 * 9 * fmax(images * down * across, PRODUCTS_PER_WEIGHT);
    int best_side = 0;
    for (int side = 4; side <= 6; side += 2) {
        const double squares = images * ceil(down / (side - 2)) * ceil(across / (side - 2));
        const double cost =
            side * side * (fmax(squares, PRODUCTS_PER_WEIGHT) + squares * transform);
        if (cost < best) {
            best = cost;
            best_side = side;
        }
    }
    return best_side;
}

static int64_t plane_count(const winograd *work) { return work->tile_size * work->tile_size; }

int64_t winograd_tile_count(const winograd *work) {
    return work->geometry->batch * work->tiles_y * work->tiles_x;
}

/* An extra cache line keeps the planes out of each other's cache sets. */
static void lay_out_planes(winograd *work, int64_t squares, int64_t columns, int sets,
                           scratch *memory) {
    work->input_row = round_up(work->image->words, MAX_LANES);
    work->output_row = columns;
    work->input_plane = mul_sat(squares, work->input_row) | MAX_LANES;
    work->output_plane = mul_sat(squares, columns) | MAX_LANES;
    work->worker_words = mul_sat(plane_count(work), work->input_plane + work->output_plane);
    work->buffers = scratch_take(memory, mul_sat(work->worker_words, sets));
}

void winograd_lay_out(winograd *work, int threads, scratch *memory) {
    const geometry *g = work->geometry;
    const int64_t planes = plane_count(work), panels = divide_up(work->filters, NC);
    work->tiles_y = divide_up(g->out[1], work->tile_size - 2);
    work->tiles_x = divide_up(g->out[2], work->tile_size - 2);
    const int64_t squares = winograd_tile_count(work),
                  row = round_up(work->image->words, MAX_LANES);
    work->needs_direct = scratch_take(memory, divide_up(mul_sat(squares, panels), 4));
    work->in_stages = threads > 2 && squares < (int64_t)threads * MIN_SHARE;
    if (work->in_stages) {
        work->blocks = even_parts(planes * panels, 1, squares / MIN_SQUARES, threads);
        lay_out_planes(work, squares, panels * NC, 1, memory);
        return;
    }
    const int64_t fitting = simd.l2_bytes * 2 / 3 / (planes * (row + NC) * 4);
    const int64_t block = min(MAX_BLOCK, max(MIN_BLOCK, fitting / MR * MR));

    /* Threads that share squares each transform them; threads that share panels each read those
     * from memory, which costs more unless the blocks are large. */
    work->blocks = divide_up(squares, block);
    work->column_blocks = 1;
    if (squares < (int64_t)threads * MIN_BLOCK) {
        work->column_blocks = even_parts(work->blocks, 1, panels, threads);
    }
    work->blocks =
        even_parts(work->column_blocks, work->blocks, divide_up(squares, MIN_SQUARES), threads);
    lay_out_planes(work, divide_up(squares, work->blocks), NC, threads, memory);
}

typedef struct place {
    int64_t image, y, x;
} place;

static place place_of(const winograd *work, int64_t number) {
    const int64_t row = number / work->tiles_x;
    return (place){row / work->tiles_y, row % work->tiles_y * (work->tile_size - 2),
                   number % work->tiles_x * (work->tile_size - 2)};
}

winograd_tile winograd_input_tile(const winograd *work, int64_t number) {
    const geometry *g = work->geometry;
    const image *in = work->image;
    const place at = place_of(work, number);
    const int64_t y = at.y - (in->padded ? 0 : g->begin[1]), height = image_size(in, g, 1);
    const int64_t x = at.x - (in->padded ? 0 : g->begin[2]), width = image_size(in, g, 2);
    winograd_tile q = {.size = work->tile_size,
                       .top = (int)min(max(-y, 0), work->tile_size),
                       .bottom = (int)max(min(height - y, work->tile_size), 0),
                       .left = (int)min(max(-x, 0), work->tile_size),
                       .right = (int)max(min(width - x, work->tile_size), 0),
                       .row_stride = in->stride[1],
                       .pixel_stride = in->stride[2],
                       .plane_stride = work->input_plane,
                       .in = in->data,
                       .type = in->type};
    if (q.top < q.bottom && q.left < q.right) {
        q.in += at.image * in->batch_stride + max(y, 0) * q.row_stride + max(x, 0) * q.pixel_stride;
    }
    return q;
}

/* At most `channels` of one square, from `channel` on. */
static void transform_input(const winograd *work, int64_t number, float *planes, int64_t channel,
                            int64_t channels) {
    winograd_tile q = winograd_input_tile(work, number);
    q.channels = min(channels, work->image->words - channel);
    q.in += channel;
    q.out = planes + channel;
    simd.isa.winograd_input(&q);
}

static void output_integers(const winograd *work, winograd_tile q, int64_t offset, int64_t column) {
    _Alignas(64) float sums[2][2 * NC];
    const int64_t row_stride = q.row_stride;
    q.type = GEMM_I16;
    q.out = sums[0];
    q.row_stride = 2 * NC;
    q.pixel_stride = NC;
    simd.isa.winograd_output(&q);
    for (int y = 0; y < q.bottom; y++) {
        requantize(work->requantization, sums[y], q.right, (int)q.channels, offset + y * row_stride,
                   column);
    }
}

winograd_tile winograd_output_tile(const winograd *work, int64_t number, int64_t column,
                                   int64_t *offset) {
    const geometry *g = work->geometry;
    const place at = place_of(work, number);
    *offset = ((at.image * g->out[1] + at.y) * g->out[2] + at.x) * work->filters + column;
    winograd_tile q = {.size = work->tile_size,
                       .bottom = (int)min(g->out[1] - at.y, work->tile_size - 2),
                       .right = (int)min(g->out[2] - at.x, work->tile_size - 2),
                       .channels = min(NC, work->filters - column),
                       .row_stride = g->out[2] * work->filters,
                       .pixel_stride = work->filters,
                       .plane_stride = work->output_plane,
                       .out = work->requantization ? NULL : work->out + *offset,
                       .bias = work->bias ? work->bias + column : NULL,
                       .residual = early_residual(&work->epilogue, *offset)};
    epilogue_bounds(&work->epilogue, &q.low, &q.high);
    return q;
}

void winograd_finish(const winograd *work, const winograd_tile *q, int64_t offset) {
    if (!epilogue_has_finish(&work->epilogue)) return;
    for (int y = 0; y < q->bottom; y++) {
        for (int x = 0; x < q->right; x++) {
            epilogue_finish(&work->epilogue, work->out,
                            offset + y * q->row_stride + x * q->pixel_stride, q->channels);
        }
    }
}

static void transform_output(const winograd *work, int64_t number, const float *planes,
                             int64_t column) {
    int64_t offset;
    winograd_tile q = winograd_output_tile(work, number, column, &offset);
    q.in = planes;
    bool trusted = true;
    if (work->requantization)
        output_integers(work, q, offset, column);
    else
        trusted = simd.isa.winograd_output(&q);
    work->needs_direct[number * divide_up(work->filters, NC) + column / NC] = !trusted;
    if (trusted) winograd_finish(work, &q, offset);
}

/* One plane's product with the panel from `column`. Meanwhile it fetches `ahead`, or else the
 * panel's next plane. */
static void multiply_plane(const winograd *work, const float *in, float *out, int64_t squares,
                           int64_t plane, int64_t column, const float *ahead) {
    const int64_t channels = work->image->words;
    gemm_tile t = plain_tile(in + plane * work->input_plane, channels,
                             out + plane * work->output_plane, work->output_row);
    t.n = (int)panel_width(work->filters, column);
    tile_set_packed_b(&t, work->weights, plane_count(work) * channels, work->filters, column,
                      plane * channels);
    const int64_t words = channels * t.ldb;
    gemm_macrokernel(&t, work->image->type, squares, work->input_row, ahead ? ahead : t.b + words,
                     words);
}

static void block_task(void *context, int64_t index, int worker) {
    const winograd *work = context;
    const int64_t channels = work->image->words;
    const int64_t planes = plane_count(work), panels = divide_up(work->filters, NC);
    const int64_t down = index % work->blocks, across = index / work->blocks;
    const int64_t first = part_start(winograd_tile_count(work), work->blocks, down);
    const int64_t squares = part_start(winograd_tile_count(work), work->blocks, down + 1) - first;
    float *inputs = work->buffers + worker * work->worker_words;
    float *outputs = inputs + planes * work->input_plane;

    for (int64_t i = 0; i < squares; i++) {
        transform_input(work, first + i, inputs + i * work->input_row, 0, channels);
    }
    const int64_t end = part_start(panels, work->column_blocks, across + 1) * NC;
    for (int64_t column = part_start(panels, work->column_blocks, across) * NC; column < end;
         column += NC) {
        const int64_t next = column + NC < end ? column + NC : 0;
        for (int64_t plane = 0; plane < planes; plane++) {
            multiply_plane(work, inputs, outputs, squares, plane, column,
                           plane + 1 < planes ? NULL : work->weights + next * planes * channels);
        }
        for (int64_t i = 0; i < squares; i++) {
            transform_output(work, first + i, outputs + i * NC, column);
        }
    }
}

static float *staged_outputs(const winograd *work, int64_t number, int64_t column) {
    return work->buffers + plane_count(work) * work->input_plane + number * work->output_row +
           column;
}

/* The items of the first stage and of the last are each square's runs of NC channels. */
static void input_stage(const void *context, int64_t first, int64_t end) {
    const winograd *work = context;
    const int64_t runs = divide_up(work->image->words, NC);
    for (int64_t i = first; i < end; i++) {
        transform_input(work, i / runs, work->buffers + i / runs * work->input_row, i % runs * NC,
                        NC);
    }
}

static void product_stage(void *context, int64_t index, int worker) {
    (void)worker;
    const winograd *work = context;
    const int64_t down = index % work->blocks, unit = index / work->blocks;
    const int64_t first = part_start(winograd_tile_count(work), work->blocks, down);
    const int64_t column = unit / plane_count(work) * NC;
    multiply_plane(work, work->buffers + first * work->input_row,
                   staged_outputs(work, first, column),
                   part_start(winograd_tile_count(work), work->blocks, down + 1) - first,
                   unit % plane_count(work), column, NULL);
}

static void output_stage(const void *context, int64_t first, int64_t end) {
    const winograd *work = context;
    const int64_t runs = divide_up(work->filters, NC);
    for (int64_t i = first; i < end; i++) {
        const int64_t column = i % runs * NC;
        transform_output(work, i / runs, staged_outputs(work, i / runs, column), column);
    }
}

void winograd_run(const tn_job *job, const winograd *work) {
    if (!work->in_stages) {
        run_pure_tasks(job, work->blocks * work->column_blocks, block_task, work);
        return;
    }
    const int64_t planes = plane_count(work), panels = divide_up(work->filters, NC);
    const int64_t runs = divide_up(work->image->words, NC), cost = 2 * planes * NC;
    for_each_range(job, winograd_tile_count(work) * runs, cost, input_stage, work);
    run_pure_tasks(job, planes * panels * work->blocks, product_stage, work);
    for_each_range(job, winograd_tile_count(work) * panels, cost, output_stage, work);
}
