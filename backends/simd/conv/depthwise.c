/* Depthwise convolution and pooling: cutting output rows into runs of pixels that have the same
 * taps, so that the window kernels never meet the padding. */
#include "backends/simd/conv/image.h"

/* A window along one dimension. */
typedef struct tap_range {
    int64_t start;      /* the input position of tap 0, which may be in the padding */
    int64_t first, end; /* the taps that lie in the input */
    int64_t counted;    /* the taps that a mean divides by */
} tap_range;

/* How many taps of a window at `start` lie before the input position `limit`. */
static int64_t taps_before(const geometry *g, int d, int64_t start, int64_t limit) {
    if (limit <= start) return 0;
    const int64_t dilation = g->dilation[d];
    return min(g->kernel[d], dilation == 1 ? limit - start : divide_up(limit - start, dilation));
}

static tap_range tap_range_at(const depthwise_op *work, int d, int64_t position) {
    const geometry *g = work->geometry;
    tap_range r = {.start = position * g->stride[d] - g->begin[d]};
    r.first = taps_before(g, d, r.start, 0);
    r.end = taps_before(g, d, r.start, g->in[d]);
    r.counted =
        work->padding_counts ? taps_before(g, d, r.start, g->in[d] + g->end[d]) : r.end - r.first;
    return r;
}

/* The most taps that a window can have inside the input. */
static int64_t max_taps(const geometry *g) {
    int64_t taps = 1;
    for (int d = 0; d < 3; d++) taps = mul_sat(taps, min(g->kernel[d], max(g->in[d], 1)));
    return round_up(taps, 8);
}

static void list_taps(window *w, int64_t *offsets, const depthwise_op *work, const tap_range r[3]) {
    const geometry *g = work->geometry;
    const int64_t *stride = work->image->stride;
    int64_t *weight_offsets = offsets + max_taps(g);
    w->offsets = offsets;
    w->weight_offsets = weight_offsets;
    w->taps = 0;
    for (int64_t z = r[0].first; z < r[0].end; z++) {
        for (int64_t y = r[1].first; y < r[1].end; y++) {
            const int64_t in_y = r[1].start + y * g->dilation[1], ring = work->image->ring;
            const int64_t row = (r[0].start + z * g->dilation[0]) * stride[0] +
                                (ring ? in_y % ring : in_y) * stride[1];
            for (int64_t x = r[2].first; x < r[2].end; x++, w->taps++) {
                offsets[w->taps] = row + (r[2].start + x * g->dilation[2]) * stride[2];
                if (!work->weights) continue;
                weight_offsets[w->taps] = ((z * g->kernel[1] + y) * g->kernel[2] + x) * g->channels;
            }
        }
    }
    const double counted = (double)r[0].counted * (double)r[1].counted * (double)r[2].counted;
    w->scale = counted > 0 ? (float)(1 / counted) : 0;
}

/* With fewer channels than a vector has lanes, neighbouring pixels are taken for one wide pixel. */
static bool widens(const depthwise_op *work) {
    const geometry *g = work->geometry;
    return work->kind == WINDOW_WEIGHTED && g->channels <= MAX_LANES / 2 && g->stride[2] == 1 &&
           work->image->stride[2] == g->channels && g->out[2] >= 2 * MAX_LANES &&
           work->wide_weights;
}

static void filter_wide_pixels(const depthwise_op *work, const window *run,
                               int64_t *weight_offsets) {
    window w = *run;
    for (int64_t tap = 0; tap < w.taps; tap++) weight_offsets[tap] *= MAX_LANES;
    w.pixels /= MAX_LANES;
    w.in_step = w.out_step = w.channels *= MAX_LANES;
    w.in_threes = false;
    w.weights = work->wide_weights;
    w.bias = w.bias ? work->wide_weights + work->geometry->taps * w.channels : NULL;
    simd.isa.window[WINDOW_WEIGHTED](&w);
}

/* Whether the depthwise micro-kernel takes whole rows. With three taps it only gains on a row that
 * is mostly border. */
static bool slides(const depthwise_op *work) {
    const geometry *g = work->geometry;
    if (work->kind != WINDOW_WEIGHTED || widens(work)) return false;
    if (g->stride[2] == 1) return g->kernel[2] > 3 || g->in[2] <= 16 * g->dilation[2];
    return g->stride[2] == 2 && g->dilation[2] == 1 && g->kernel[2] > 3;
}

/* The outputs that are a dilation apart share their inputs, so each such phase is one call. */
static void slide(const depthwise_op *work, const window *taps, float *row, int64_t first,
                  int64_t end) {
    const geometry *g = work->geometry;
    const int64_t dilation = g->dilation[2], pixel_stride = work->image->stride[2];
    depthwise_line line = {.channels = g->channels,
                           .lines = taps->taps,
                           .taps = g->kernel[2],
                           .stride = (int)g->stride[2],
                           .in_step = dilation * pixel_stride,
                           .out_step = dilation * g->channels,
                           .offsets = taps->offsets,
                           .weight_offsets = taps->weight_offsets,
                           .in = taps->in,
                           .weights = work->weights,
                           .bias = work->bias,
                           .low = taps->low,
                           .high = taps->high};
    for (int64_t x = first; x < min(end, first + dilation); x++) {
        line.first = x * g->stride[2] - g->begin[2];
        line.length = g->in[2];
        line.pixels = end - x;
        line.out = row + x * g->channels;
        if (dilation > 1) {
            const int64_t phase = (line.first % dilation + dilation) % dilation;
            line.in = taps->in + min(phase, g->in[2]) * pixel_stride;
            line.first = (line.first - phase) / dilation;
            line.length = divide_up(max(0, g->in[2] - phase), dilation);
            line.pixels = divide_up(end - x, dilation);
        }
        simd.isa.depthwise(&line);
    }
}

/* Output pixels [first, end) of one row. Unless the kernel slides, each pixel at the border is a
 * run of its own. */
static void compute_piece(const depthwise_op *work, int worker, int64_t row, int64_t first,
                          int64_t end) {
    const geometry *g = work->geometry;
    const int64_t row_start = work->one_row ? 0 : row * g->out[2];
    int64_t *offsets = work->tap_lists + 2 * max_taps(g) * worker;
    window w = {.channels = g->channels,
                .in = work->image->data + row / g->out[1] / g->out[0] * work->image->batch_stride,
                .weights = work->weights,
                .bias = work->bias,
                .in_gradient = work->in_gradient,
                .in_step = g->stride[2] * work->image->stride[2],
                .out_step = g->channels,
                .group = work->group,
                .rotation_stride = g->taps * g->channels};
    epilogue_bounds(&work->epilogue, &w.low, &w.high);
    tap_range r[3] = {tap_range_at(work, 0, row / g->out[1] % g->out[0]),
                      tap_range_at(work, 1, row % g->out[1])};
    const bool is_whole = slides(work);
    if (is_whole) {
        r[2] = (tap_range){.end = 1, .counted = 1};
        list_taps(&w, offsets, work, r);
        slide(work, &w, work->out + row_start * g->channels, first, end);
    }
    for (int64_t x = first; x < end && !is_whole; x += w.pixels) {
        r[2] = tap_range_at(work, 2, x);
        w.pixels = 1;
        if (r[2].first == 0 && r[2].end == g->kernel[2]) {
            const int64_t room = g->in[2] - 1 - r[2].start - (g->kernel[2] - 1) * g->dilation[2];
            w.pixels = min(end - x, room / g->stride[2] + 1);
        }
        list_taps(&w, offsets, work, r);
        w.in_threes = r[2].end - r[2].first == 3 && g->dilation[2] == g->stride[2];
        w.out = work->out + (row_start + x) * g->channels;
        if (w.pixels >= MAX_LANES && widens(work)) {
            w.pixels -= w.pixels % MAX_LANES;
            filter_wide_pixels(work, &w, offsets + max_taps(g));
        } else {
            simd.isa.window[work->kind](&w);
        }
    }
    epilogue_finish(&work->epilogue, work->out, (row_start + first) * g->channels,
                    (end - first) * g->channels);
}

void depthwise_row(const depthwise_op *work, int64_t row, int worker) {
    compute_piece(work, worker, row, 0, work->geometry->out[2]);
}

static int64_t row_count(const geometry *g) { return g->batch * g->out[0] * g->out[1]; }

static void depthwise_task(void *context, int64_t index, int worker) {
    const depthwise_op *work = context;
    const int64_t items = row_count(work->geometry) * work->pieces;
    const int64_t end = part_start(items, work->tasks, index + 1);
    for (int64_t item = part_start(items, work->tasks, index); item < end; item++) {
        const int64_t width = work->geometry->out[2], piece = item % work->pieces;
        compute_piece(work, worker, item / work->pieces, part_start(width, work->pieces, piece),
                      part_start(width, work->pieces, piece + 1));
    }
}

void depthwise_lay_out(depthwise_op *work, int threads, scratch *memory) {
    const geometry *g = work->geometry;
    const int64_t rows = row_count(g);
    const int64_t cost = mul_sat(g->channels, divide_up(mul_sat(g->taps, max(work->group, 1)), 4));
    work->tasks = task_count(rows * g->out[2], cost, threads);
    const bool has_enough = rows >= threads && mul_sat(g->out[2], cost) <= MAX_TASK_WORK;
    work->pieces = has_enough ? 1 : min(g->out[2], divide_up(work->tasks, rows));
    work->tasks = min(work->tasks, rows * work->pieces);
    work->tap_lists = scratch_take(memory, mul_sat(4 * max_taps(g), threads));
}

void depthwise_run(const tn_job *job, const depthwise_op *work) {
    const geometry *g = work->geometry;
    for (int64_t tap = 0; widens(work) && tap < g->taps + (work->bias != NULL); tap++) {
        simd.isa.copy_rows(work->wide_weights + tap * MAX_LANES * g->channels, g->channels,
                           tap < g->taps ? work->weights + tap * g->channels : work->bias, 0,
                           MAX_LANES, g->channels, g->channels);
    }
    run_pure_tasks(job, work->tasks, depthwise_task, work);
}
