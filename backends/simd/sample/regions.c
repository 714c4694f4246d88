/* roi_align, roi_pool and their gradient, on channels-last pictures. A bin's samples lie on a
 * lattice, so its taps are those of its rows times those of its columns. */
#include "backends/simd/move/remap.h"

#include <inttypes.h>

enum { INPUT, BOXES, BATCH, GRADIENT };
enum { CHANNEL_BLOCK = 16 };

/* Beyond this, a box is no part of any picture, and its samples would take for ever. */
#define MAX_OVERHANG 65536.0

typedef enum region_mode { MEAN, LARGEST_TERM, POOL } region_mode;

/* One box along one dimension of the picture. */
typedef struct extent {
    double start, bin;       /* in pixels */
    int64_t pixels, samples; /* of the picture; of each bin */
} extent;

/* A pixel that some samples of a bin touch: the sum of their weights, and the extremes. */
typedef struct touch {
    int64_t pixel;
    double sum, least, most;
} touch;

typedef struct touches {
    touch *at; /* has room for each pixel */
    int64_t count;
    bool misses; /* a sample is off the picture */
} touches;

typedef struct region_work {
    const tn_job *job;
    region_mode mode;
    bool is_backward, is_transposed, is_aligned;
    int bytes;
    int64_t channels, height, width, boxes, rows, columns, ratio, tasks;
    double scale;
    tn_operand image, gradient, sums; /* the last is for a gradient that is not transposed */
    char *memory;
    int64_t worker_bytes;
} region_work;

typedef struct workspace {
    touches down, across;
    int32_t *index; /* of one bin's taps */
    void *weights;
    char *bins; /* [rows * columns, channels] */
} workspace;

static double rounded(const region_work *work, double x) { return work->bytes == 8 ? x : (float)x; }

static double real_at(const region_work *work, const void *data, int64_t i) {
    return work->bytes == 8 ? ((const double *)data)[i] : ((const float *)data)[i];
}

static void set_real(const region_work *work, void *data, int64_t i, double value) {
    if (work->bytes == 8)
        ((double *)data)[i] = value;
    else
        ((float *)data)[i] = (float)value;
}

static double corner_of(const region_work *work, int64_t box, int i) {
    const tn_operand *boxes = work->job->inputs[BOXES];
    const int64_t at = box * boxes->strides[0] + i * boxes->strides[1];
    return rounded(work, real_at(work, boxes->data, at) * work->scale);
}

static int64_t picture_of(const region_work *work, int64_t box) {
    const tn_operand *batch = work->job->inputs[BATCH];
    return read_index(batch->data, box * batch->strides[0]);
}

static tn_status check_boxes(const region_work *work) {
    tn_scope *s = work->job->scope;
    const int64_t pictures = work->image.shape.size[0];
    for (int64_t box = 0; box < work->boxes; box++) {
        if (picture_of(work, box) < 0 || picture_of(work, box) >= pictures)
            return tn_fail(s, TN_ERROR_INDEX,
                           "box %" PRId64 " is in picture %" PRId64 " of %" PRId64, box,
                           picture_of(work, box), pictures);
        for (int i = 0; i < 4; i++) {
            const double corner = corner_of(work, box, i);
            if (!(fabs(corner) <= MAX_OVERHANG + (double)(i % 2 ? work->height : work->width)))
                return tn_fail(s, TN_ERROR_INDEX,
                               "box %" PRId64 " reaches to %g, far off the picture", box, corner);
        }
    }
    return TN_OK;
}

static extent extent_of(const region_work *work, int64_t box, bool is_down) {
    const double low = corner_of(work, box, is_down), high = corner_of(work, box, 2 + is_down);
    const double bins = (double)(is_down ? work->rows : work->columns);
    extent e = {.pixels = is_down ? work->height : work->width, .samples = work->ratio};
    if (work->mode == POOL) {
        e.start = round(low);
        e.bin = rounded(work, fmax(round(high) - e.start + 1, 1) / bins);
        return e;
    }
    const double length = rounded(work, high - low);
    e.start = low - (work->is_aligned ? 0.5 : 0);
    e.bin = (work->is_aligned ? length : fmax(length, 1)) / bins;
    if (e.samples <= 0) e.samples = (int64_t)ceil(rounded(work, e.bin));
    return e;
}

/* The pixel at or before a sample and the weight of the next; false if it is off the picture. */
static bool locate(const extent *e, int64_t bin, int64_t sample, int64_t *pixel, double *weight) {
    double at = e->start + e->bin * ((double)bin + ((double)sample + 0.5) / (double)e->samples);
    const double last = (double)(e->pixels - 1);
    if (at < -1 || at > last + 1) return false;
    at = at < 0 ? 0 : at > last ? last : at;
    *pixel = (int64_t)at;
    *weight = at - (double)*pixel;
    return true;
}

/* Samples go one way, so a pixel that was touched before is among the last few. */
static void add_touch(touches *list, int64_t pixel, double weight) {
    for (touch *t = list->at + max(list->count - 3, 0); t < list->at + list->count; t++) {
        if (t->pixel != pixel) continue;
        t->sum += weight;
        t->least = weight < t->least ? weight : t->least;
        t->most = weight > t->most ? weight : t->most;
        return;
    }
    list->at[list->count++] = (touch){pixel, weight, weight, weight};
}

static void list_touches(touches *list, const region_work *work, const extent *e, int64_t bin) {
    list->count = 0;
    list->misses = false;
    if (work->mode == POOL) {
        const int64_t first = (int64_t)(e->start + floor(rounded(work, (double)bin * e->bin)));
        const int64_t end = (int64_t)(e->start + ceil(rounded(work, (double)(bin + 1) * e->bin)));
        for (int64_t pixel = max(first, 0); pixel < min(end, e->pixels); pixel++)
            list->at[list->count++] = (touch){pixel, 1, 1, 1};
        return;
    }
    for (int64_t sample = 0; sample < e->samples; sample++) {
        int64_t pixel;
        double next;
        if (!locate(e, bin, sample, &pixel, &next)) {
            list->misses = true;
            continue;
        }
        add_touch(list, pixel, 1 - next);
        add_touch(list, min(pixel + 1, e->pixels - 1), next);
    }
}

/* A pixel's largest term has its greatest weight or, if it is negative, its least. */
static int64_t list_taps(const region_work *work, const workspace *own, double samples) {
    const double share = 1 / samples;
    int64_t count = 0;
    for (const touch *y = own->down.at; y < own->down.at + own->down.count; y++) {
        for (const touch *x = own->across.at; x < own->across.at + own->across.count; x++) {
            const int32_t pixel = (int32_t)(y->pixel * work->width + x->pixel);
            own->index[count] = pixel;
            set_real(work, own->weights, count++,
                     work->mode == MEAN ? y->sum * x->sum * share : y->most * x->most);
            if (work->mode != LARGEST_TERM) continue;
            own->index[count] = pixel;
            set_real(work, own->weights, count++, y->least * x->least);
        }
    }
    return count;
}

/* One bin of one box, for the channels [first, end). */
typedef struct bin_work {
    extent y, x;
    int64_t row, column, taps, first, end;
    int64_t picture, bin; /* offsets of their first elements, in channels-last operands */
} bin_work;

/* The term that a bin's maximum takes in one channel: the first of the largest, in the order of
 * the samples. Gives its pixel, or -1 for none. */
static int64_t find_winner(const region_work *work, const workspace *own, const bin_work *b,
                           int64_t channel, double *winning_weight) {
    const char *plane = (const char *)work->image.data + (b->picture + channel) * work->bytes;
    double top = -INFINITY, down = 0, right = 0;
    int64_t winner = -1, row = 0, column = 0;
    *winning_weight = 1;
    for (int64_t t = 0; work->mode == POOL && t < b->taps; t++) {
        const double value = real_at(work, plane, own->index[t] * work->channels);
        winner = value > top ? own->index[t] : winner;
        top = value > top ? value : top;
    }
    for (int64_t i = 0; work->mode != POOL && i < b->y.samples && !tn_job_cancelled(work->job);
         i++) {
        const bool has_row = locate(&b->y, b->row, i, &row, &down);
        for (int64_t j = 0; j < (has_row ? b->x.samples : 1); j++) {
            const bool is_on = has_row && locate(&b->x, b->column, j, &column, &right);
            for (int corner = 0; corner < (is_on ? 4 : 1); corner++) {
                const int64_t pixel = min(row + corner / 2, work->height - 1) * work->width +
                                      min(column + corner % 2, work->width - 1);
                const double weight =
                    (corner / 2 ? down : 1 - down) * (corner % 2 ? right : 1 - right);
                const double term =
                    is_on ? real_at(work, plane, pixel * work->channels) * weight : 0;
                if (!(term > top)) continue;
                top = term;
                winner = is_on ? pixel : -1;
                *winning_weight = weight;
            }
        }
    }
    return winner;
}

static void follow_winners(const region_work *work, const workspace *own, const bin_work *b,
                           char *result) {
    for (int64_t c = b->first; c < b->end; c++) {
        double weight;
        const int64_t winner = find_winner(work, own, b, c, &weight);
        const int64_t at = b->picture + winner * work->channels + c;
        if (work->is_transposed) {
            set_real(work, result, c,
                     winner < 0 ? 0 : weight * real_at(work, work->gradient.data, at));
        } else if (winner >= 0) {
            const double share = weight * real_at(work, work->gradient.data, b->bin + c);
            set_real(work, work->sums.data, at, real_at(work, work->sums.data, at) + share);
        }
    }
}

static void compute_bin(const region_work *work, const workspace *own, const bin_work *b) {
    const int64_t channels = work->channels, bytes = work->bytes;
    char *result = own->bins + (b->row * work->columns + b->column) * channels * bytes;
    if (work->is_backward && work->mode != MEAN) {
        follow_winners(work, own, b, result);
    } else if (work->is_backward && !work->is_transposed) {
        const char *gradient = (const char *)work->gradient.data + (b->bin + b->first) * bytes;
        char *sums = (char *)work->sums.data + (b->picture + b->first) * bytes;
        for (int64_t t = 0; t < b->taps; t++) {
            simd.isa.indexed->reals[bytes == 8].add_scaled(sums + own->index[t] * channels * bytes,
                                                           gradient, real_at(work, own->weights, t),
                                                           b->end - b->first);
        }
    } else {
        const tn_operand *in = work->is_backward ? &work->gradient : &work->image;
        const bool has_zero =
            work->mode == MEAN || !b->taps || own->down.misses || own->across.misses;
        const combination c = {.outputs = 1,
                               .slice = channels,
                               .starts = (int64_t[]){0, b->taps},
                               .index = own->index,
                               .weights = own->weights,
                               .in = (const char *)in->data + b->picture * bytes,
                               .in_stride = channels,
                               .out = result,
                               .empty = has_zero ? 0 : -INFINITY};
        simd.isa.indexed->combine[bytes == 8 ? LANE_F64 : LANE_F32](
            work->mode == MEAN ? TAPS_SUM : TAPS_WEIGHTED_MAX, &c);
    }
}

static void compute_box(const region_work *work, workspace *own, int64_t box, int64_t first,
                        int64_t end) {
    const int64_t bins = work->rows * work->columns, channels = work->channels;
    bin_work b = {.y = extent_of(work, box, true),
                  .x = extent_of(work, box, false),
                  .first = first,
                  .end = end,
                  .picture = picture_of(work, box) * work->height * work->width * channels,
                  .bin = box * bins * channels};
    for (b.row = 0; b.row < work->rows; b.row++) {
        list_touches(&own->down, work, &b.y, b.row);
        for (b.column = 0; b.column < work->columns; b.column++, b.bin += channels) {
            if (tn_job_cancelled(work->job)) return;
            list_touches(&own->across, work, &b.x, b.column);
            b.taps = list_taps(work, own, (double)b.y.samples * (double)b.x.samples);
            compute_bin(work, own, &b);
        }
    }
    if (work->is_backward && !work->is_transposed) return;
    transpose_matrix((char *)work->job->outputs[0]->data + box * bins * channels * work->bytes,
                     bins, own->bins, channels, bins, channels, work->bytes);
}

static void take_workspace(workspace *own, const region_work *work, scratch *memory) {
    const int64_t taps = 2 * work->height * work->width;
    own->down.at = scratch_take(memory, work->height * (int64_t)sizeof(touch) / 4);
    own->across.at = scratch_take(memory, work->width * (int64_t)sizeof(touch) / 4);
    own->index = scratch_take(memory, taps);
    own->weights = scratch_take(memory, 2 * taps);
    own->bins =
        scratch_take(memory, mul_sat(mul_sat(work->rows, work->columns), 2 * work->channels));
}

/* Boxes overlap, so for a sum into the picture a task takes them all, for some of the channels. */
static void region_task(void *context, int64_t index, int worker) {
    const region_work *work = context;
    workspace own;
    take_workspace(&own, work, &(scratch){work->memory + worker * work->worker_bytes, 0});
    const bool by_channels = work->is_backward && !work->is_transposed;
    const int64_t items = by_channels ? divide_up(work->channels, CHANNEL_BLOCK) : work->boxes;
    const int64_t first = part_start(items, work->tasks, index);
    const int64_t end = part_start(items, work->tasks, index + 1);
    for (int64_t box = first; !by_channels && box < end; box++)
        compute_box(work, &own, box, 0, work->channels);
    for (int64_t box = 0; by_channels && box < work->boxes; box++)
        compute_box(work, &own, box, first * CHANNEL_BLOCK,
                    min(end * CHANNEL_BLOCK, work->channels));
}

static void lay_out(region_work *work, const tn_job *job, scratch *memory) {
    const tn_operand *in = job->inputs[INPUT];
    const tn_dims size = tn_job_dims(job, "size");
    const char *mode = tn_job_string(job, "mode");
    *work = (region_work){.job = job,
                          .mode = strcmp(mode, "max") == 0 ? LARGEST_TERM : POOL,
                          .is_backward = job->input_count > GRADIENT,
                          .is_transposed = tn_job_int(job, "transposed") != 0,
                          .is_aligned = tn_job_int(job, "aligned") != 0,
                          .bytes = element_bytes(in),
                          .channels = in->shape.size[1],
                          .height = in->shape.size[2],
                          .width = in->shape.size[3],
                          .boxes = job->inputs[BOXES]->shape.size[0],
                          .rows = size.size[0],
                          .columns = size.size[1],
                          .ratio = tn_job_int(job, "sampling_ratio")};
    if (strcmp(mode, "avg") == 0) work->mode = MEAN;
    work->scale = rounded(work, tn_job_float(job, "spatial_scale"));
    work->image = work->is_backward && work->mode == MEAN ? *in : with_innermost(in, 1, memory);
    if (work->is_backward) work->gradient = with_innermost(job->inputs[GRADIENT], 1, memory);
    const int64_t cost = mul_sat(mul_sat(work->rows, work->columns), 64 + 2 * work->channels);
    work->tasks = task_count(work->boxes, cost, job->threads);
    if (work->is_backward && !work->is_transposed) {
        work->sums = with_innermost(job->outputs[0], 1, memory);
        work->tasks = min(min(work->tasks, job->threads), divide_up(work->channels, CHANNEL_BLOCK));
    }
    workspace own;
    scratch one = {0};
    take_workspace(&own, work, &one);
    work->worker_bytes = one.bytes;
    work->memory = scratch_take(memory, mul_sat(one.bytes / 4, min(work->tasks, job->threads)));
}

static tn_status reshape_regions(tn_job *job) {
    if (size_between(job->inputs[INPUT], 2, 4) > INT32_MAX) return TN_ERROR_UNSUPPORTED;
    region_work work;
    scratch memory = {0};
    lay_out(&work, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_regions(tn_job *job) {
    region_work work;
    scratch memory = scratch_of(job);
    lay_out(&work, job, &memory);
    if (check_boxes(&work) != TN_OK) return tn_scope_status(job->scope);
    stage_operand(job, &work.image, job->inputs[INPUT]);
    if (work.is_backward) stage_operand(job, &work.gradient, job->inputs[GRADIENT]);
    if (work.sums.data) fill_operand(job, &work.sums, 0);
    run_tasks(job, work.tasks, region_task, &work);
    if (work.sums.data) stage_operand(job, job->outputs[0], &work.sums);
    return TN_OK;
}

#define REGIONS(name, extra)                                                                       \
    KERNEL(.op = (name), .dtypes = F32 | TN_DTYPE_BIT(TN_F64),                                     \
           .attributes = "size spatial_scale" extra, .flags = TN_KERNEL_STRIDED,                   \
           .reshape = reshape_regions, .run = run_regions)

const tn_kernel *const region_kernels[] = {
    REGIONS("roi_align", " sampling_ratio aligned mode"),
    REGIONS("roi_pool", ""),
    REGIONS("roi_backward", " sampling_ratio aligned mode transposed"),
    NULL,
};
