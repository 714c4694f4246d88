/* Choosing and launching the shared kernels for a convolution whose operands are in place. */
#include "backends/gpu/convolution.h"

#include "backends/gpu/kernels/convolution.h"

enum {
    FEW_ROWS = 16,        /* up to so many, a tile would be mostly empty */
    SHORT_SUM = 256,      /* so many terms need no splitting, however few the work-items */
    MOST_TILE_WASTE = 16, /* past this a team's sum is quicker, though it reuses nothing */
    TALL_TILE = 2 * TILE,
    TALL_TILES_PER_UNIT = 3,
    ITEMS_PER_UNIT = 512, /* that keep a compute unit busy */
    TERMS_PER_MEMBER = 32,
    MOST_LINE_SPLITS = 256,
    WORTH_COMPILING = 4096, /* results, for a kernel with this window built in */
    LONG_CHUNK = 8,
    WIDE_PLANE = 256
};

static int64_t units_of(gpu_stages *st) { return gpu_traits_of(st->job->device)->compute_units; }

static int32_t common_divisor(int32_t a, int32_t b) { return b ? common_divisor(b, a % b) : a; }

static gpu_slide slide_of(const gpu_convolution *c, int d) {
    gpu_slide s = {.phases = divisor_of(1),
                   .places = divisor_of(c->output[d]),
                   .taps = {divisor_of(c->taps[d])},
                   .source_size = c->input[d],
                   .result_size = c->output[d],
                   .weight_size = c->taps[d],
                   .result_step = 1,
                   .place_step = c->stride[d],
                   .tap_step = c->dilation[d],
                   .weight_step = 1,
                   .begin = c->begin[d],
                   .dilation = c->dilation[d]};
    if (c->result != PLACE_X) return s;
    const int32_t common = common_divisor(c->stride[d], c->dilation[d]);
    s.source_size = c->output[d];
    s.result_size = c->input[d];
    s.result_step = c->stride[d];
    s.place_step = 1;
    s.tap_step = -c->dilation[d] / common;
    s.weight_step = c->stride[d] / common;
    s.phases = divisor_of(min(c->stride[d], c->input[d]));
    s.places = divisor_of(divide_up(c->input[d], c->stride[d]));
    s.taps[0] = divisor_of(divide_up(c->taps[d], s.weight_step));
    s.taps[1] = divisor_of(s.taps[0].size - 1);
    return s;
}

static bool is_padded(const gpu_convolution *c) {
    if (c->result == PLACE_X) return !is_pointwise(c);
    for (int d = 0; d < 3; d++)
        if (c->begin[d] || (int64_t)(c->output[d] - 1) * c->stride[d] +
                                   (int64_t)(c->taps[d] - 1) * c->dilation[d] >=
                               c->input[d])
            return true;
    return false;
}

/* The convolution as `batch` GEMMs of [m, k] and [k, n]. */
typedef struct implicit_gemm {
    convolution_arguments arguments;
    int64_t batch, m, n, k;
    gpu_work work; /* its variant and buffers */
} implicit_gemm;

static implicit_gemm gemm_of(const placed_convolution *c) {
    const gpu_convolution *shape = &c->shape;
    const bool is_transposed = shape->result == PLACE_X, is_of_weight = shape->result == PLACE_W;
    const planes *result = &c->tensors[shape->result];
    const planes *source = &c->tensors[is_transposed ? PLACE_Y : PLACE_X];
    const planes *other = &c->tensors[is_of_weight ? PLACE_Y : PLACE_W];
    const int32_t filters = shape->filters / shape->groups;
    const int32_t channels = shape->channels / shape->groups;
    implicit_gemm g = {
        .arguments = {.result = result->strides,
                      .source = source->strides,
                      .other = other->strides,
                      .other_group =
                          shape->groups > 1 && !is_of_weight ? filters * other->strides.image : 0,
                      .groups = divisor_of(shape->groups),
                      .rows = is_transposed ? channels : filters,
                      .depth = is_transposed ? filters : channels,
                      .is_transposed = is_transposed,
                      .is_padded = is_padded(shape)},
        .batch = shape->groups,
        .work = {.variant = variant_of(shape->dtype),
                 .buffers = {result->memory, source->memory, other->memory,
                             c->tensors[PLACE_BIAS].memory, c->tensors[PLACE_RESIDUAL].memory}}};
    convolution_arguments *a = &g.arguments;
    if (is_transposed) {
        a->other.image = other->strides.channel;
        a->other.channel = other->strides.image;
    }
    int64_t windows = shape->images, taps = a->depth;
    for (int d = 0; d < 3; d++) {
        a->slides[d] = slide_of(shape, d);
        g.batch *= a->slides[d].phases.size;
        windows *= a->slides[d].places.size;
        taps *= a->slides[d].taps[0].size;
    }
    g.m = a->rows;
    g.n = is_of_weight ? taps : windows;
    g.k = is_of_weight ? windows : taps;
    return g;
}

/* The layer that has the result as its output. */
static layer layer_for(gpu_stages *st, const placed_convolution *c, const implicit_gemm *g,
                       int tile_rows) {
    const planes *result = &c->tensors[c->shape.result];
    layer l = layer_with_tiles(st->job, tile_rows, g->batch, g->m, g->n, g->k);
    l.tiling.epilogue = c->epilogue;
    l.tiling.count = (int32_t)(result->images * result->channels * result->pixels);
    l.channels = result->channels;
    l.plane = result->strides.channel;
    l.work = g->work;
    return l;
}

static void take_partial_sums(gpu_stages *st, layer *l, tn_dtype dtype) {
    const size_t count = (size_t)l->tiling.splits * (size_t)l->tiling.count;
    if (l->tiling.splits > 1)
        l->work.buffers[5] = take_scratch(st, count * bytes_of(number_dtype(dtype)));
}

static void run_direct(gpu_stages *st, const placed_convolution *c, const implicit_gemm *g,
                       bool repairs) {
    const int filters = g->m == 1 ? 1 : g->m % 8 == 0 && c->shape.dtype == TN_F32 ? 8 : 4;
    const int64_t columns = divide_up(g->n, DIRECT_COLUMNS), blocks = divide_up(g->m, filters);
    const gpu_planes *source = &g->arguments.source;
    direct_arguments a = {.shared = g->arguments,
                          .columns = divisor_of(columns),
                          .blocks = divisor_of(blocks),
                          .count = (uint32_t)(g->batch * blocks * columns),
                          .channels_last = source->channel < source->pixel,
                          .repairs = repairs};
    a.shared.tiling = (gpu_tiling){.epilogue = c->epilogue, .n = (int32_t)g->n};
    gpu_work work = g->work;
    work.program = PROGRAM_CONVOLUTION_DIRECT;
    work.groups = divide_up(a.count, GROUP_SIZE);
    work.defines[0] = (gpu_define){"FILTERS", filters};
    stage_launch(st, &work, &a, sizeof a);
}

void convolution_finish(gpu_stages *st, const placed_convolution *c) {
    const gpu_epilogue *e = &c->epilogue;
    if (st->is_rehearsal || !(c->is_exact_at_edges || e->has_bias || e->activation || e->residual))
        return;
    const implicit_gemm g = gemm_of(c);
    if (c->is_exact_at_edges) {
        run_direct(st, c, &g, true);
    } else {
        const layer l = layer_for(st, c, &g, TILE);
        layer_finish(st->job, &l, *e, FROM_OUTPUT);
    }
}

/* Tall tiles read a third less for each product, where there are enough of them. */
static int tile_rows_for(gpu_stages *st, const placed_convolution *c, const implicit_gemm *g) {
    const int64_t tiles = g->batch * divide_up(g->m, TALL_TILE) * divide_up(g->n, TILE);
    const bool fills_them = divide_up(g->m, TALL_TILE) * 2 * 7 <= divide_up(g->m, TILE) * 8;
    const bool has_enough = tiles * (c->shape.result == PLACE_W ? g->k / (4 * SHORT_SUM) : 1) >=
                            TALL_TILES_PER_UNIT * units_of(st);
    return c->shape.dtype == TN_F32 && fills_them && has_enough ? TALL_TILE : TILE;
}

static void run_tiles(gpu_stages *st, const placed_convolution *c, implicit_gemm *g,
                      bool may_split) {
    const int rows = tile_rows_for(st, c, g);
    layer l = layer_for(st, c, g, rows);
    if (c->is_exact_at_edges) l.tiling.epilogue = (gpu_epilogue){.dtype = c->epilogue.dtype};
    if (!may_split) {
        l.tiling.splits = 1;
        l.tiling.k_per_split = (int32_t)g->k;
    }
    take_partial_sums(st, &l, c->shape.dtype);
    if (st->is_rehearsal) return;
    g->arguments.tiling = l.tiling;
    l.work.defines[0] = (gpu_define){"OF_WEIGHT", c->shape.result == PLACE_W};
    l.work.defines[1] = (gpu_define){"MR", rows / 16};
    l.work.defines[2] = (gpu_define){"TRANSPOSED", g->arguments.is_transposed};
    layer_run_tiles(st->job, &l, PROGRAM_CONVOLUTION, &g->arguments, sizeof g->arguments);
    if (c->is_exact_at_edges) convolution_finish(st, c);
}

static void run_weight_lines(gpu_stages *st, const placed_convolution *c, const implicit_gemm *g,
                             bool may_split) {
    layer l = layer_for(st, c, g, TILE);
    const gpu_planes *source = &g->arguments.source;
    weight_lines_arguments a = {
        .shared = g->arguments,
        .filters = divisor_of(c->shape.filters),
        .columns = divisor_of(g->n),
        .team = choose_team(c->shape.filters, g->k, source->channel < source->pixel)};
    const int64_t wanted = 4 * ITEMS_PER_UNIT * units_of(st) / l.tiling.count / a.team.size;
    const int64_t most = min(g->k / a.team.size / TERMS_PER_MEMBER, MOST_LINE_SPLITS);
    l.tiling.splits = may_split ? (int32_t)max(min(wanted, most), 1) : 1;
    l.tiling.k_per_split = (int32_t)divide_up(g->k, l.tiling.splits);
    take_partial_sums(st, &l, c->shape.dtype);
    a.shared.tiling = l.tiling;
    gpu_work work = l.work;
    work.program = PROGRAM_CONVOLUTION_LINES;
    work.groups = groups_for_teams(a.team, (int64_t)l.tiling.count * l.tiling.splits);
    stage_launch(st, &work, &a, sizeof a);
    if (!st->is_rehearsal && l.tiling.splits > 1)
        layer_finish(st->job, &l, c->epilogue, l.tiling.splits);
}

static depthwise_axis axis_of(const placed_convolution *c, int d) {
    const gpu_convolution *shape = &c->shape;
    depthwise_axis axis = {.items = divisor_of(shape->output[d]),
                           .source_size = shape->input[d],
                           .result_size = shape->output[d],
                           .taps = shape->taps[d],
                           .stride = shape->stride[d],
                           .dilation = shape->dilation[d],
                           .begin = shape->begin[d],
                           .source_step = c->tensors[PLACE_X].strides.pixel,
                           .result_step = c->tensors[PLACE_Y].strides.pixel,
                           .weight_step = c->tensors[PLACE_W].strides.pixel};
    for (int inner = d + 1; inner < 3; inner++) {
        axis.source_step = (int32_t)((int64_t)axis.source_step * shape->input[inner]);
        axis.result_step = (int32_t)((int64_t)axis.result_step * shape->output[inner]);
        axis.weight_step = (int32_t)((int64_t)axis.weight_step * shape->taps[inner]);
    }
    return axis;
}

static bool depthwise_takes_packs(const placed_convolution *c, int pack) {
    const planes *w = &c->tensors[PLACE_W];
    bool takes = true;
    for (int place = 0; place < PLACE_COUNT; place++)
        takes &= gpu_is_aligned(c->tensors[place].memory, GPU_PACK_BYTES);
    return takes && takes_packs(&c->tensors[PLACE_X], pack) &&
           takes_packs(&c->tensors[PLACE_Y], pack) && w->strides.image == 1 &&
           (w->pixels == 1 || w->strides.pixel % pack == 0);
}

/* A work-item's results go down a column, so that neighbours read neighbours in a planar picture
 * too; but along the row if there are few rows. */
static void run_depthwise(gpu_stages *st, const placed_convolution *c, const implicit_gemm *g) {
    const planes *y = &c->tensors[PLACE_Y];
    const int run_dim = c->shape.output[1] >= 4 ? 1 : 2, pack = gpu_pack_of(y->dtype);
    const int width = depthwise_takes_packs(c, pack) ? pack : 1;
    const int64_t count = y->images * y->channels * y->pixels;
    depthwise_arguments a = {.epilogue = c->epilogue,
                             .axes = {axis_of(c, 0), axis_of(c, 3 - run_dim), axis_of(c, run_dim)},
                             .result = y->strides,
                             .source = c->tensors[PLACE_X].strides,
                             .weight_channel = c->tensors[PLACE_W].strides.image};
    depthwise_axis *run = &a.axes[2];
    const bool is_large = count >= WORTH_COMPILING;
    const int items = is_large && count / width >= 2 * ITEMS_PER_UNIT * units_of(st) ? 4 : 1;
    const int taps =
        is_large && run->dilation == 1 && run->stride <= 2 ? (int)min(run->taps, LONG_CHUNK) : 1;
    run->items = divisor_of(divide_up(run->result_size, items));
    a.items = items_of(y, y->pixels / run->result_size * run->items.size, width);
    gpu_work work = g->work;
    work.program = PROGRAM_DEPTHWISE;
    work.groups = divide_up(a.items.count, GROUP_SIZE);
    work.defines[0] = (gpu_define){"PACKED", width > 1};
    work.defines[1] = (gpu_define){"ITEMS", items};
    work.defines[2] = (gpu_define){"TAPS", taps};
    work.defines[3] = (gpu_define){"STRIDE", taps > 1 && items > 1 ? run->stride : 1};
    work.defines[4] = (gpu_define){"CROSS", items == 1 && taps == 3 && a.axes[1].taps == 3 ? 3 : 1};
    stage_launch(st, &work, &a, sizeof a);
}

/* A pointwise convolution is a plain GEMM, in which each image is a B of [channels, pixels]. In
 * f32 the tiles are quicker for a batch, unless it is wide and has nothing to finish. */
static bool is_for_gemm(const placed_convolution *c) {
    const planes *x = &c->tensors[PLACE_X], *w = &c->tensors[PLACE_W], *y = &c->tensors[PLACE_Y];
    const planes planar_x = dense_planes(x->dtype, x->images, x->channels, x->pixels, false);
    const planes planar_y = dense_planes(y->dtype, y->images, y->channels, y->pixels, false);
    const planes planar_w = dense_planes(w->dtype, w->images, w->channels, 1, false);
    const gpu_epilogue *e = &c->epilogue;
    const bool is_bare = !e->has_bias && !e->activation && !e->residual;
    return c->shape.result == PLACE_Y && c->shape.groups == 1 && is_pointwise(&c->shape) &&
           same_planes(x, &planar_x) && same_planes(y, &planar_y) && same_planes(w, &planar_w) &&
           (x->dtype != TN_F32 || x->images == 1 || (is_bare && x->pixels >= WIDE_PLANE));
}

static bool run_as_gemm(gpu_stages *st, const placed_convolution *c, const implicit_gemm *g) {
    const planes *x = &c->tensors[PLACE_X];
    layer l = layer_for(st, c, g, TILE);
    l.plane = x->pixels;
    l.spare = take_scratch(st, layer_workspace_bytes(st->job, &l));
    const gpu_gemm gemm = {.batch = x->images,
                           .m = g->m,
                           .n = x->pixels,
                           .k = g->k,
                           .a = {c->tensors[PLACE_W].memory, false, g->k, 0},
                           .b = {x->memory, false, x->pixels, g->k * x->pixels},
                           .bias_per_row = true};
    return !st->is_rehearsal && layer_run_gemm(st->job, &l, gemm);
}

void convolve_with_kernels(gpu_stages *st, const placed_convolution *c, bool may_split) {
    implicit_gemm g = gemm_of(c);
    if (may_split && is_for_gemm(c) && run_as_gemm(st, c, &g)) return;
    const int64_t tile_area = divide_up(g.m, TILE) * divide_up(g.n, TILE) * TILE * TILE;
    const int64_t direct_items = g.batch * divide_up(g.m, 4) * g.n / DIRECT_COLUMNS;
    const bool is_busy = g.k <= SHORT_SUM || direct_items >= GROUP_SIZE * units_of(st);
    if (c->shape.result == PLACE_W) {
        if (tile_area > MOST_TILE_WASTE * g.m * g.n)
            run_weight_lines(st, c, &g, may_split);
        else
            run_tiles(st, c, &g, may_split);
    } else if (c->shape.result == PLACE_Y && g.m == 1 && g.arguments.depth == 1) {
        run_depthwise(st, c, &g);
    } else if (g.m <= FEW_ROWS && is_busy) {
        run_direct(st, c, &g, false);
    } else {
        run_tiles(st, c, &g, may_split);
    }
}
