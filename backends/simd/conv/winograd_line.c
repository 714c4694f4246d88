/* Running Winograd's method along one axis. A task transforms a block of input lines once, and the
 * taps across the axis are the segments of each plane's GEMM. */
#include "backends/simd/conv/winograd_line.h"

#include "backends/simd/gemm/lifting.h"

enum {
    MIN_ROWS = 8 * MR, /* of a task's GEMMs: its tiles, on all its lines */
    MAX_ROWS = 24 * MR,
    MAX_K = 1024 /* words of B's rows that are multiplied at a time */
};
enum { OUTER, INNER, TILES }; /* a block's dimensions */

typedef struct line_work {
    line_filter f;
    image image;
    target target;
    const float *weights, *bias;
    int64_t out_stride[3];
    int64_t size[3], parts[3]; /* for each of a block's dimensions: in all, and how many blocks */
    int64_t panels, column_parts;
    int64_t row_words, input_plane, output_plane; /* of a worker's buffers */
    float *buffers;
    int64_t *offsets;      /* [threads, segments] */
    uint8_t *needs_direct; /* [batch, groups * panels, size...] */
    int64_t flags;
    const float *direct, *zeros; /* while such tiles are computed: plain filters, and padding */
} line_work;

/* How many lines of the input so many lines of the output read. */
static int64_t input_lines(const line_filter *f, int side, int64_t outputs) {
    const int d = f->across[side];
    return (outputs - 1) * f->g.stride[d] + (f->g.kernel[d] - 1) * f->g.dilation[d] + 1;
}

static int64_t extent(const line_work *w, int side) {
    return divide_up(w->size[side], w->parts[side]);
}

/* Blocks are about as tall as the taps across are many, so that few lines are transformed twice. */
static void cut_blocks(line_work *w, int threads) {
    const line_filter *f = &w->f;
    const int64_t fitting = simd.l2_bytes / 3 / (LINE_PLANES * (w->row_words + NC) * 4);
    int64_t room = min(MAX_ROWS, max(MIN_ROWS, fitting)), tallness = 1;
    for (int side = OUTER; side <= INNER; side++) {
        if (f->g.kernel[f->across[side]] > 1) tallness *= min(w->size[side], 3 + 3 * side);
    }
    for (int side = TILES; side >= OUTER; side--) {
        if (side < TILES && f->g.kernel[f->across[side]] > 1)
            tallness /= min(w->size[side], 3 + 3 * side);
        w->parts[side] = divide_up(w->size[side], max(1, room / tallness));
        room /= extent(w, side);
    }
    const int split = w->size[OUTER] > 1 ? OUTER : w->size[INNER] > 1 ? INNER : TILES;
    int64_t others = f->g.batch * f->groups;
    for (int side = OUTER; side <= TILES; side++) others *= side == split ? 1 : w->parts[side];
    w->column_parts = 1;
    if (others * w->parts[split] < threads)
        w->column_parts = even_parts(others * w->parts[split], 1, w->panels, threads);
    w->parts[split] =
        even_parts(others * w->column_parts, w->parts[split], w->size[split], threads);
}

static void lay_out(line_work *w, const tn_job *job, scratch *memory) {
    const layer *l = job->prepared;
    line_filter *f = &w->f;
    line_filter_read(f, job, l->line_axis, l->line_taps);
    const geometry *g = &f->g;
    image_lay_out(&w->image, g, job->inputs[LAYER_INPUT], GEMM_F32, false, memory);
    const tn_dims shape = geometry_result(g, f->groups * f->filters);
    target_lay_out(&w->target, job, &shape, channels_last(g->rank), true, memory);
    w->weights = l->weights;
    w->bias = layer_bias(job, f->groups * f->filters, memory);
    w->out_stride[2] = f->groups * f->filters;
    for (int d = 1; d >= 0; d--) w->out_stride[d] = w->out_stride[d + 1] * g->out[d + 1];

    const int64_t length = g->out[f->axis], dilation = g->dilation[f->axis];
    const int64_t span = f->m * dilation;
    w->size[OUTER] = g->out[f->across[OUTER]];
    w->size[INNER] = g->out[f->across[INNER]];
    w->size[TILES] = length / span * dilation + min(length % span, dilation);
    w->panels = divide_up(f->filters, NC);
    w->row_words = f->chunks * f->channels;
    cut_blocks(w, job->threads);
    const int64_t lines =
        mul_sat(input_lines(f, OUTER, extent(w, OUTER)), input_lines(f, INNER, extent(w, INNER)));
    /* An extra cache line keeps the planes out of each other's cache sets. */
    w->input_plane =
        round_up(mul_sat(lines, extent(w, TILES) * w->row_words), MAX_LANES) | MAX_LANES;
    w->output_plane = MAX_ROWS * panel_width(f->filters, 0) | MAX_LANES;
    w->buffers = scratch_take(
        memory, mul_sat(LINE_PLANES * (w->input_plane + w->output_plane), job->threads));
    w->offsets = scratch_take(memory, 2 * f->segments * job->threads);
    w->flags = g->batch * f->groups * w->panels * w->size[OUTER] * w->size[INNER] * w->size[TILES];
    w->needs_direct = scratch_take(memory, divide_up(w->flags, 4));
}

typedef struct line_block {
    const line_work *w;
    int64_t image, group, first[3], count[3];
    int64_t inner_lines;      /* of the input */
    int64_t starts[MAX_ROWS]; /* of each tile, along the output's axis */
    float *inputs, *products;
    int64_t *offsets;
} line_block;

static int64_t tile_start(const line_filter *f, int64_t tile) {
    const int64_t dilation = f->g.dilation[f->axis];
    return tile / dilation * dilation * f->m + tile % dilation;
}

static void transform_inputs(const line_block *b) {
    const line_work *w = b->w;
    const line_filter *f = &w->f;
    const geometry *g = &f->g;
    int64_t starts[MAX_ROWS];
    for (int64_t i = 0; i < b->count[TILES]; i++) starts[i] = b->starts[i] * g->stride[f->axis];
    winograd_line line = {.tiles = b->count[TILES],
                          .channels = f->channels,
                          .starts = starts,
                          .step = g->stride[f->axis] * g->dilation[f->axis],
                          .pixel_stride = w->image.stride[f->axis],
                          .plane_stride = w->input_plane,
                          .tile_stride = w->row_words};
    for (int64_t i = 0; i < input_lines(f, OUTER, b->count[OUTER]) * b->inner_lines; i++) {
        line.in = w->image.data + b->image * w->image.batch_stride + b->group * f->channels;
        line.length = g->in[f->axis];
        for (int side = OUTER; side <= INNER; side++) {
            const int d = f->across[side];
            const int64_t at = b->first[side] * g->stride[d] - g->begin[d] +
                               (side == OUTER ? i / b->inner_lines : i % b->inner_lines);
            if (at >= 0 && at < g->in[d])
                line.in += at * w->image.stride[d];
            else
                line.length = 0;
        }
        for (int64_t chunk = 0; chunk < f->chunks; chunk++) {
            line.first = chunk_first_tap(f, chunk) * g->dilation[f->axis] - g->begin[f->axis];
            line.out = b->inputs + i * line.tiles * w->row_words + chunk * f->channels;
            simd.isa.winograd_line_input(&line);
        }
    }
}

/* `rows` has the offset of each GEMM row in a plane of the inputs. */
static void multiply(const line_block *b, const int64_t *rows, int64_t m, int64_t column) {
    const line_work *w = b->w;
    const line_filter *f = &w->f;
    const float *weights = w->weights + b->group * packed_words(line_k(f), f->filters);
    const int64_t tiles = divide_up(m, MR), height = m / tiles, taller_tiles = m % tiles;
    const int64_t most_segments = max(1, MAX_K / w->row_words);
    gemm_tile t = plain_tile(NULL, w->row_words, NULL, panel_width(f->filters, 0));
    t.n = (int)panel_width(f->filters, column);
    t.ld_residual = t.ldc;
    for (int64_t plane = 0; plane < LINE_PLANES; plane++) {
        const float *inputs = b->inputs + plane * w->input_plane;
        for (int64_t segment = 0; segment < f->segments; segment += most_segments) {
            t.a_offsets = b->offsets + segment;
            t.segments = min(most_segments, f->segments - segment);
            tile_set_packed_b(&t, weights, line_k(f), f->filters, column,
                              (plane * f->segments + segment) * w->row_words);
            const int64_t words = t.segments * t.k * t.ldb;
            gemm_set_prefetch(&t, tiles, t.b + words, words);
            for (int64_t i = 0, row = 0; i < tiles; i++, row += t.m) {
                t.m = (int)(height + (i < taller_tiles));
                for (int r = 0; r < t.m; r++) t.a[r] = inputs + rows[row + r];
                t.c = b->products + plane * w->output_plane + row * t.ldc;
                t.residual = segment ? t.c : NULL;
                simd.isa.gemm[GEMM_F32](&t);
                t.prefetch += (uintptr_t)(t.prefetch_step * t.segments * t.k);
            }
        }
    }
}

/* Where a line of the output starts, for the panel at `column`. */
static int64_t line_offset(const line_work *w, int64_t picture, int64_t group, int64_t column,
                           int64_t outer, int64_t inner) {
    const line_filter *f = &w->f;
    return picture * f->g.out[0] * w->out_stride[0] + outer * w->out_stride[f->across[OUTER]] +
           inner * w->out_stride[f->across[INNER]] + group * f->filters + column;
}

static void finish_pixels(const line_work *w, const winograd_line *line, int64_t offset,
                          int64_t first, int64_t end) {
    if (end <= first) return;
    epilogue_finish(&w->target.epilogue, w->target.operand.data,
                    offset + first * line->pixel_stride, (end - first) * line->channels);
}

/* The late part of the epilogue, for the accurate tiles of a line. Adjacent pixels go together. */
static void finish_line(const line_work *w, const winograd_line *line, int64_t offset) {
    const bool is_dense = line->pixel_stride == line->channels;
    int64_t first = 0, end = 0; /* pixels that wait */
    for (int64_t tile = 0; tile < line->tiles;) {
        /* Tiles that start side by side, as dilation makes them, do so at each of their pixels. */
        int64_t count = 1;
        while (is_dense && tile + count < line->tiles && !line->inaccurate[tile + count] &&
               line->starts[tile + count] == line->starts[tile] + count && !line->inaccurate[tile])
            count++;
        for (int j = 0; j < line->m && !line->inaccurate[tile]; j++) {
            const int64_t at = min(line->starts[tile] + j * line->step, line->length);
            if (!is_dense || at != end) {
                finish_pixels(w, line, offset, first, end);
                first = at;
            }
            end = min(at + count, line->length);
        }
        tile += count;
    }
    finish_pixels(w, line, offset, first, end);
}

static void transform_outputs(const line_block *b, int64_t column) {
    const line_work *w = b->w;
    const line_filter *f = &w->f;
    winograd_line line = {.tiles = b->count[TILES],
                          .channels = min(NC, f->filters - column),
                          .starts = b->starts,
                          .step = f->g.dilation[f->axis],
                          .length = f->g.out[f->axis],
                          .pixel_stride = w->out_stride[f->axis],
                          .plane_stride = w->output_plane,
                          .tile_stride = panel_width(f->filters, 0),
                          .m = f->m,
                          .bias = w->bias ? w->bias + b->group * f->filters + column : NULL};
    epilogue_bounds(&w->target.epilogue, &line.low, &line.high);
    const int64_t unit = (b->image * f->groups + b->group) * w->panels + column / NC;
    for (int64_t i = 0; i < b->count[OUTER] * b->count[INNER]; i++) {
        const int64_t outer = b->first[OUTER] + i / b->count[INNER];
        const int64_t inner = b->first[INNER] + i % b->count[INNER];
        const int64_t offset = line_offset(w, b->image, b->group, column, outer, inner);
        const int64_t number = (unit * w->size[OUTER] + outer) * w->size[INNER] + inner;
        line.in = b->products + i * line.tiles * line.tile_stride;
        line.out = (float *)w->target.operand.data + offset;
        line.residual = early_residual(&w->target.epilogue, offset);
        line.inaccurate = w->needs_direct + number * w->size[TILES] + b->first[TILES];
        simd.isa.winograd_line_output(&line);
        if (epilogue_has_finish(&w->target.epilogue)) finish_line(w, &line, offset);
    }
}

static void line_task(void *context, int64_t index, int worker) {
    const line_work *w = context;
    const line_filter *f = &w->f;
    line_block b;
    b.w = w;
    b.inputs = w->buffers + worker * LINE_PLANES * (w->input_plane + w->output_plane);
    b.products = b.inputs + LINE_PLANES * w->input_plane;
    b.offsets = w->offsets + worker * f->segments;
    for (int side = TILES; side >= OUTER; index /= w->parts[side--]) {
        const int64_t part = index % w->parts[side];
        b.first[side] = part_start(w->size[side], w->parts[side], part);
        b.count[side] = part_start(w->size[side], w->parts[side], part + 1) - b.first[side];
    }
    b.image = index % f->g.batch;
    b.group = index / f->g.batch % f->groups;
    b.inner_lines = input_lines(f, INNER, b.count[INNER]);
    for (int64_t i = 0; i < b.count[TILES]; i++) b.starts[i] = tile_start(f, b.first[TILES] + i);
    transform_inputs(&b);

    const int outer = f->across[OUTER], inner = f->across[INNER];
    const int64_t line_words = b.count[TILES] * w->row_words;
    int64_t rows[MAX_ROWS], m = 0;
    for (int64_t i = 0; i < b.count[OUTER] * b.count[INNER]; i++) {
        const int64_t line = i / b.count[INNER] * f->g.stride[outer] * b.inner_lines +
                             i % b.count[INNER] * f->g.stride[inner];
        for (int64_t tile = 0; tile < b.count[TILES]; tile++) {
            rows[m++] = line * line_words + tile * w->row_words;
        }
    }
    for (int64_t i = 0; i < f->segments; i++) {
        b.offsets[i] = (i / f->g.kernel[inner] * f->g.dilation[outer] * b.inner_lines +
                        i % f->g.kernel[inner] * f->g.dilation[inner]) *
                       line_words;
    }
    const int64_t part = index / f->g.batch / f->groups;
    const int64_t end = part_start(w->panels, w->column_parts, part + 1);
    for (int64_t panel = part_start(w->panels, w->column_parts, part); m && panel < end; panel++) {
        multiply(&b, rows, m, panel * NC);
        transform_outputs(&b, panel * NC);
    }
}

static const float *tap_input(const line_work *w, const float *picture, const int64_t at[3],
                              int64_t tap) {
    const geometry *g = &w->f.g;
    for (int d = 2; d >= 0; tap /= g->kernel[d--]) {
        const int64_t place =
            at[d] * g->stride[d] + tap % g->kernel[d] * g->dilation[d] - g->begin[d];
        if (place < 0 || place >= g->in[d]) return w->zeros;
        picture += place * w->image.stride[d];
    }
    return picture;
}

/* One pixel's panel of filters, tap by tap. `unit` counts the panels of all groups and images. */
static void convolve_pixel(const line_work *w, int64_t unit, const int64_t at[3]) {
    const line_filter *f = &w->f;
    const geometry *g = &f->g;
    const int64_t column = unit % w->panels * NC, group = unit / w->panels % f->groups;
    const int64_t picture = unit / w->panels / f->groups;
    const int64_t offset =
        line_offset(w, picture, group, column, at[f->across[OUTER]], at[f->across[INNER]]) +
        at[f->axis] * w->out_stride[f->axis];
    const int64_t k = g->taps * f->channels;
    const float *in = w->image.data + picture * w->image.batch_stride + group * f->channels;
    gemm_tile t = plain_tile(NULL, f->channels, (float *)w->target.operand.data + offset, 0);
    t.m = 1;
    t.n = (int)min(NC, f->filters - column);
    for (int64_t tap = 0; tap < g->taps; tap++) {
        t.a[0] = tap_input(w, in, at, tap);
        t.init = tap ? t.c : w->bias ? w->bias + group * f->filters + column : NULL;
        if (tap + 1 == g->taps) {
            t.residual = early_residual(&w->target.epilogue, offset);
            epilogue_bounds(&w->target.epilogue, &t.low, &t.high);
        }
        tile_set_packed_b(&t, w->direct + group * packed_words(k, f->filters), k, f->filters,
                          column, tap * f->channels);
        simd.isa.gemm[GEMM_F32](&t);
    }
    epilogue_finish(&w->target.epilogue, w->target.operand.data, offset, t.n);
}

enum { FLAGS_PER_TASK = 256 };

static void direct_task(void *context, int64_t index, int worker) {
    (void)worker;
    const line_work *w = context;
    const line_filter *f = &w->f;
    const int64_t end = min(w->flags, (index + 1) * FLAGS_PER_TASK);
    for (int64_t flag = index * FLAGS_PER_TASK; flag < end; flag++) {
        if (!w->needs_direct[flag]) continue;
        const int64_t line = flag / w->size[TILES];
        int64_t at[3];
        at[f->across[INNER]] = line % w->size[INNER];
        at[f->across[OUTER]] = line / w->size[INNER] % w->size[OUTER];
        at[f->axis] = tile_start(f, flag % w->size[TILES]);
        for (int j = 0; j < f->m && at[f->axis] < f->g.out[f->axis]; j++) {
            convolve_pixel(w, line / w->size[INNER] / w->size[OUTER], at);
            at[f->axis] += f->g.dilation[f->axis];
        }
    }
}

static void line_sums(const tn_job *job, scratch memory, target *result) {
    line_work w;
    lay_out(&w, job, &memory);
    *result = w.target;
    image_fill(&w.image, job, &w.f.g, job->inputs[LAYER_INPUT]);
    const int64_t blocks = w.parts[OUTER] * w.parts[INNER] * w.parts[TILES];
    run_pure_tasks(job, blocks * w.f.g.batch * w.f.groups * w.column_parts, line_task, &w);
    if (tn_job_cancelled(job) || !memchr(w.needs_direct, 1, (size_t)w.flags)) return;

    float *direct = pack_direct_filters(job);
    float *zeros = tn_alloc(job->scope, (size_t)w.f.channels, sizeof *zeros);
    w.direct = direct;
    w.zeros = zeros;
    if (direct && zeros) run_pure_tasks(job, divide_up(w.flags, FLAGS_PER_TASK), direct_task, &w);
    tn_free(direct);
    tn_free(zeros);
}

static tn_status reshape_line(tn_job *job) {
    line_work w;
    lifted_job lifted;
    scratch memory = {0};
    if (numel(job->outputs[0]) > 0) lay_out(&w, lifting_lay_out(&lifted, job, &memory), &memory);
    return scratch_request(job, &memory);
}

static tn_status run_line(tn_job *job) { return lifting_run(job, line_sums); }

const tn_kernel winograd_line_method = {sizeof(tn_kernel), .prepare = prepare_winograd_line,
                                        .reshape = reshape_line, .run = run_line};
