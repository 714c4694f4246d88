/* Winograd convolution: the input transform, a GEMM of [tiles, channels] x [channels, filters] for
 * each plane, and the output transform.
 *
 * Usually the three are fused: a task takes a block of tiles through all of them within its own
 * cache. But each such task reads all the weights. Where there are too few tiles to repay that, the
 * threads run the three stages in turn, and share out the planes. */
#include "backends/simd/conv/image.h"

enum {
    MIN_CHANNELS = 16,
    MACS_PER_WEIGHT = 24,    /* multiply-adds in the time that one weight takes from memory */
    MACS_PER_TRANSFORM = 10, /* and in the time that it takes to transform one value */

    /* These count tiles. */
    MIN_PER_TASK = 3,
    MIN_PER_THREAD_TO_FUSE = 2 * MR,
    MIN_BLOCK = 3 * MR,
    MAX_BLOCK = 8 * MR
};

static bool ends_with_ones(const tn_job *job, const char *name) {
    const tn_dims values = tn_job_dims(job, name);
    return values.rank == 0 || values.size[values.rank - 1] * values.size[values.rank - 2] == 1;
}

int winograd_tile_size(const tn_job *job) {
    const tn_operand *weight = job->inputs[LAYER_WEIGHT], *out = job->outputs[0];
    const int rank = weight->shape.rank;
    if (!simd.winograd || rank < 4 || size_at(weight, -2) != 3 || size_at(weight, -1) != 3 ||
        out->shape.rank != rank || !ends_with_ones(job, "stride") ||
        !ends_with_ones(job, "dilation") || tn_job_int(job, "groups") != 1) {
        return 0;
    }
    const int64_t filters = weight->shape.size[0], channels = weight->shape.size[1];
    const int64_t batch = out->shape.size[0], height = size_at(out, -2), width = size_at(out, -1);
    const double z_taps = rank == 4 ? 1 : (double)size_at(weight, -3);
    const double slices = rank == 4 ? 1 : size_at(out, -3) < 0 ? 4 : (double)size_at(out, -3);
    if (min(channels, filters) < MIN_CHANNELS) return 0;
    /* Without sizes, count on the usual network, whose pictures shrink as its channels grow. */
    const double usual = 4096.0 / (double)max(channels, filters) + 4;
    const double out_height = height < 0 ? usual : (double)height;
    const double out_width = width < 0 ? usual : (double)width;
    const double images = (double)max(batch, 1) * slices;
    const double transform =
        MACS_PER_TRANSFORM * (1 / z_taps / (double)channels + 1 / (double)filters);
    /* The cost to beat is the implicit GEMM's, less a margin, since transformed weights are
     * larger. */
    double best = 0.85 * 9 * fmax(images * out_height * out_width, MACS_PER_WEIGHT);
    int best_size = 0;
    for (int size = 4; size <= 6; size += 2) {
        const double tiles = images * ceil(out_height / (size - 2)) * ceil(out_width / (size - 2));
        const double cost = size * size * (fmax(tiles, MACS_PER_WEIGHT) + tiles * transform);
        if (cost < best) {
            best = cost;
            best_size = size;
        }
    }
    return best_size;
}

static int64_t plane_count(const winograd *work) { return work->tile_size * work->tile_size; }

/* A tile's words in each plane, as they are transformed and as they are multiplied. */
static int64_t plane_words(const winograd *work) {
    return work->geometry->kernel[0] * work->image->words;
}

static int64_t plane_k(const winograd *work) {
    return plane_words(work) / (is_scaled_i16(work->type) ? 2 : 1);
}

int64_t winograd_tile_count(const winograd *work) {
    return work->geometry->batch * work->geometry->out[0] * work->tiles_y * work->tiles_x;
}

/* An extra cache line keeps the planes out of each other's cache sets. */
static void lay_out_planes(winograd *work, int64_t tiles, int64_t columns, int sets,
                           scratch *memory) {
    work->input_row = round_up(plane_words(work), MAX_LANES);
    work->output_row = columns;
    work->input_plane = mul_sat(tiles, work->input_row) | MAX_LANES;
    work->output_plane = mul_sat(tiles, columns) | MAX_LANES;
    work->worker_words = mul_sat(plane_count(work), work->input_plane + work->output_plane);
    work->buffers = scratch_take(memory, mul_sat(work->worker_words, sets));
}

void winograd_lay_out(winograd *work, int threads, scratch *memory) {
    const geometry *g = work->geometry;
    const int64_t planes = plane_count(work), panels = divide_up(work->filters, NC);
    work->tiles_y = divide_up(g->out[1], work->tile_size - 2);
    work->tiles_x = divide_up(g->out[2], work->tile_size - 2);
    const int64_t tiles = winograd_tile_count(work);
    const int64_t row = round_up(plane_words(work), MAX_LANES);
    work->needs_direct = scratch_take(memory, divide_up(mul_sat(tiles, panels), 4));
    work->in_stages = threads > 2 && tiles < (int64_t)threads * MIN_PER_THREAD_TO_FUSE;
    if (work->in_stages) {
        work->blocks = even_parts(planes * panels, 1, tiles / MIN_PER_TASK, threads);
        lay_out_planes(work, tiles, panels * NC, 1, memory);
        return;
    }
    const int64_t fitting = simd.l2_bytes * 2 / 3 / (planes * (row + NC) * 4);
    const int64_t block = min(MAX_BLOCK, max(MIN_BLOCK, fitting / MR * MR));

    /* Threads that split the panels each transform the same tiles. Threads that split the tiles
     * each read the same panels from memory, which costs more unless the blocks are large. */
    work->blocks = divide_up(tiles, block);
    work->column_blocks = 1;
    if (tiles < (int64_t)threads * MIN_BLOCK) {
        work->column_blocks = even_parts(work->blocks, 1, panels, threads);
    }
    work->blocks =
        even_parts(work->column_blocks, work->blocks, divide_up(tiles, MIN_PER_TASK), threads);
    lay_out_planes(work, divide_up(tiles, work->blocks), NC, threads, memory);
}

typedef struct tile_origin {
    int64_t image, y, x;
} tile_origin;

static tile_origin origin_of(const winograd *work, int64_t index) {
    const int64_t row = index / work->tiles_x;
    return (tile_origin){row / work->tiles_y, row % work->tiles_y * (work->tile_size - 2),
                         index % work->tiles_x * (work->tile_size - 2)};
}

winograd_tile winograd_input_tile(const winograd *work, int64_t index, int64_t z_tap) {
    const geometry *g = work->geometry;
    const image *in = work->image;
    const tile_origin at = origin_of(work, index);
    const int64_t y = at.y - (in->padded ? 0 : g->begin[1]), height = image_size(in, g, 1);
    const int64_t x = at.x - (in->padded ? 0 : g->begin[2]), width = image_size(in, g, 2);
    winograd_tile tile = {.size = work->tile_size,
                          .top = (int)min(max(-y, 0), work->tile_size),
                          .bottom = (int)max(min(height - y, work->tile_size), 0),
                          .left = (int)min(max(-x, 0), work->tile_size),
                          .right = (int)max(min(width - x, work->tile_size), 0),
                          .row_stride = in->stride[1],
                          .pixel_stride = in->stride[2],
                          .plane_stride = work->input_plane,
                          .in = in->data,
                          .type = in->type};
    int64_t picture = at.image, z = z_tap * g->dilation[0] - g->begin[0];
    if (g->out[0] > 1) picture /= g->out[0], z += at.image % g->out[0] * g->stride[0];
    if (z < 0 || z >= g->in[0]) tile.bottom = tile.top;
    if (tile.top < tile.bottom && tile.left < tile.right) {
        tile.in += picture * in->batch_stride + z * in->stride[0] + max(y, 0) * tile.row_stride +
                   max(x, 0) * tile.pixel_stride;
    }
    return tile;
}

/* Transforms at most `channels` of one tile, from `channel` on. */
static void transform_input(const winograd *work, int64_t index, float *planes, int64_t channel,
                            int64_t channels) {
    for (int64_t z = 0; z < work->geometry->kernel[0]; z++) {
        winograd_tile tile = winograd_input_tile(work, index, z);
        tile.channels = min(channels, work->image->words - channel);
        tile.in += channel;
        tile.out = planes + z * work->image->words + channel;
        simd.isa.winograd_input(&tile);
    }
    if (is_scaled_i16(work->type)) {
        scale_rows(planes, work->input_plane, planes, work->input_plane, plane_count(work),
                   plane_words(work), work->type);
    }
}

static void requantize_output(const winograd *work, winograd_tile tile, int64_t offset,
                              int64_t column) {
    _Alignas(64) float sums[2][2 * NC];
    const int64_t row_stride = tile.row_stride;
    tile.type = GEMM_I16;
    tile.out = sums[0];
    tile.row_stride = 2 * NC;
    tile.pixel_stride = NC;
    simd.isa.winograd_output(&tile);
    for (int y = 0; y < tile.bottom; y++) {
        requantize(work->requantization, sums[y], tile.right, (int)tile.channels,
                   offset + y * row_stride, column);
    }
}

winograd_tile winograd_output_tile(const winograd *work, int64_t index, int64_t column,
                                   int64_t *offset) {
    const geometry *g = work->geometry;
    const tile_origin at = origin_of(work, index);
    *offset = ((at.image * g->out[1] + at.y) * g->out[2] + at.x) * work->filters + column;
    winograd_tile tile = {.size = work->tile_size,
                          .bottom = (int)min(g->out[1] - at.y, work->tile_size - 2),
                          .right = (int)min(g->out[2] - at.x, work->tile_size - 2),
                          .channels = min(NC, work->filters - column),
                          .row_stride = g->out[2] * work->filters,
                          .pixel_stride = work->filters,
                          .plane_stride = work->output_plane,
                          .out = work->requantization ? NULL : work->out + *offset,
                          .bias = work->bias ? work->bias + column : NULL,
                          .residual = early_residual(&work->epilogue, *offset)};
    epilogue_bounds(&work->epilogue, &tile.low, &tile.high);
    return tile;
}

void winograd_finish(const winograd *work, const winograd_tile *tile, int64_t offset) {
    if (!epilogue_has_finish(&work->epilogue)) return;
    const int run = tile->channels == tile->pixel_stride ? tile->right : 1;
    for (int y = 0; y < tile->bottom; y++) {
        for (int x = 0; x < tile->right; x += run) {
            epilogue_finish(&work->epilogue, work->out,
                            offset + y * tile->row_stride + x * tile->pixel_stride,
                            run * tile->channels);
        }
    }
}

static void transform_output(const winograd *work, int64_t index, const float *planes,
                             int64_t column) {
    int64_t offset;
    winograd_tile tile = winograd_output_tile(work, index, column, &offset);
    tile.in = planes;
    bool accurate = true;
    if (work->requantization)
        requantize_output(work, tile, offset, column);
    else
        accurate = simd.isa.winograd_output(&tile);
    work->needs_direct[index * divide_up(work->filters, NC) + column / NC] = !accurate;
    if (accurate) winograd_finish(work, &tile, offset);
}

/* out[tiles, NC] = in[tiles, channels] x the panel at `column`, in one plane. It prefetches
 * `b_next` or, if that is NULL, the panel's next plane. */
static void gemm_plane(const winograd *work, const float *in, float *out, int64_t tiles,
                       int64_t plane, int64_t column, const float *b_next) {
    const int64_t channels = plane_k(work);
    gemm_tile t = plain_tile(in + plane * work->input_plane, channels,
                             out + plane * work->output_plane, work->output_row);
    t.n = (int)panel_width(work->filters, column);
    tile_set_packed_b(&t, work->weights, plane_count(work) * channels, work->filters, column,
                      plane * channels);
    const int64_t words = channels * t.ldb;
    if (is_scaled_i16(work->type)) {
        tile_set_scales(&t, work->weights, plane_count(work) * channels, work->filters, column,
                        plane);
        t.scale_offset = channels;
    }
    gemm_macrokernel(&t, work->type, tiles, work->input_row, b_next ? b_next : t.b + words, words);
}

static void fused_task(void *context, int64_t index, int worker) {
    const winograd *work = context;
    const int64_t channels = plane_k(work);
    const int64_t planes = plane_count(work), panels = divide_up(work->filters, NC);
    const int64_t block_index = index % work->blocks, column_block = index / work->blocks;
    const int64_t first = part_start(winograd_tile_count(work), work->blocks, block_index);
    const int64_t tiles =
        part_start(winograd_tile_count(work), work->blocks, block_index + 1) - first;
    float *inputs = work->buffers + worker * work->worker_words;
    float *outputs = inputs + planes * work->input_plane;

    for (int64_t i = 0; i < tiles; i++) {
        transform_input(work, first + i, inputs + i * work->input_row, 0, work->image->words);
    }
    const int64_t end = part_start(panels, work->column_blocks, column_block + 1) * NC;
    for (int64_t column = part_start(panels, work->column_blocks, column_block) * NC; column < end;
         column += NC) {
        const int64_t next = column + NC < end ? column + NC : 0;
        for (int64_t plane = 0; plane < planes; plane++) {
            const float *b_next =
                plane + 1 < planes ? NULL : work->weights + next * planes * channels;
            gemm_plane(work, inputs, outputs, tiles, plane, column, b_next);
        }
        for (int64_t i = 0; i < tiles; i++) {
            transform_output(work, first + i, outputs + i * NC, column);
        }
    }
}

static float *staged_outputs(const winograd *work, int64_t index, int64_t column) {
    return work->buffers + plane_count(work) * work->input_plane + index * work->output_row +
           column;
}

/* In the first stage and the last, an item is NC channels of one tile, or all that share a scale.
 */
static int64_t input_run(const winograd *work) {
    return is_scaled_i16(work->type) ? work->image->words : NC;
}

static void input_stage(const void *context, int64_t first, int64_t end) {
    const winograd *work = context;
    const int64_t run = input_run(work), runs = divide_up(work->image->words, run);
    for (int64_t i = first; i < end; i++) {
        transform_input(work, i / runs, work->buffers + i / runs * work->input_row, i % runs * run,
                        run);
    }
}

static void gemm_stage(void *context, int64_t index, int worker) {
    (void)worker;
    const winograd *work = context;
    const int64_t block_index = index % work->blocks, unit = index / work->blocks;
    const int64_t first = part_start(winograd_tile_count(work), work->blocks, block_index);
    const int64_t column = unit / plane_count(work) * NC;
    const int64_t end = part_start(winograd_tile_count(work), work->blocks, block_index + 1);
    const float *in = work->buffers + first * work->input_row;
    float *out = staged_outputs(work, first, column);
    gemm_plane(work, in, out, end - first, unit % plane_count(work), column, NULL);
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
        run_pure_tasks(job, work->blocks * work->column_blocks, fused_task, work);
        return;
    }
    const int64_t planes = plane_count(work), panels = divide_up(work->filters, NC);
    const int64_t runs = divide_up(work->image->words, input_run(work)), cost = 2 * planes * NC;
    for_each_range(job, winograd_tile_count(work) * runs, cost, input_stage, work);
    run_pure_tasks(job, planes * panels * work->blocks, gemm_stage, work);
    for_each_range(job, winograd_tile_count(work) * panels, cost, output_stage, work);
}
