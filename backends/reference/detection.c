/* Non-maximum suppression, RoI align and RoI pooling. Where a comparison or a count depends on a
 * result, that is rounded to f32 as in other runtimes, unless the tensors are f64. */
#include "backends/reference/reals.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static double rounded(const tn_job *job, double x) { return job->dtype == TN_F64 ? x : (float)x; }

static double area(const tn_job *job, double width, double height) {
    return rounded(job, rounded(job, width) * rounded(job, height));
}

/* Intersection over union of two boxes [x1, y1, x2, y2]. */
static double iou(const tn_job *job, const double *a, const double *b) {
    double width = fmin(a[2], b[2]) - fmax(a[0], b[0]),
           height = fmin(a[3], b[3]) - fmax(a[1], b[1]);
    double intersection = width > 0 && height > 0 ? area(job, width, height) : 0;
    double both =
        rounded(job, area(job, a[2] - a[0], a[3] - a[1]) + area(job, b[2] - b[0], b[3] - b[1]));
    return rounded(job, intersection / rounded(job, both - intersection));
}

typedef struct candidate {
    double score;
    int64_t box;
} candidate;

static int best_first(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    bool a_nan = isnan(a->score), b_nan = isnan(b->score);
    if (a_nan != b_nan) return a_nan ? -1 : 1;
    if (!a_nan && a->score != b->score) return a->score > b->score ? -1 : 1;
    return a->box < b->box ? -1 : a->box > b->box;
}

/* Leaves the boxes that one class keeps at the front of `list`, and gives their number. */
static int64_t suppress(const tn_job *job, const double *boxes, const double *scores,
                        candidate *list) {
    const tn_operand *lowest = job->inputs[3], *limit = job->inputs[4];
    int64_t max_kept = tn_operand_present(limit) ? load_integer(limit, 0) : INT64_MAX;
    int64_t count = 0, kept = 0;
    double threshold = load_real(job->inputs[2], 0);
    for (int64_t i = 0; i < job->inputs[0]->shape.size[1]; i++)
        if (!tn_operand_present(lowest) || scores[i] > load_real(lowest, 0))
            list[count++] = (candidate){scores[i], i};
    qsort(list, (size_t)count, sizeof *list, best_first);
    for (int64_t i = 0; i < count && kept < max_kept && !tn_job_cancelled(job); i++) {
        bool covered = false;
        for (int64_t k = 0; k < kept && !covered; k++)
            covered = iou(job, boxes + 4 * list[k].box, boxes + 4 * list[i].box) > threshold;
        if (!covered) list[kept++] = list[i];
    }
    return kept;
}

static tn_status run_nms(tn_job *job) {
    tn_scope *s = job->scope;
    const int64_t *size = job->inputs[1]->shape.size;
    int64_t total = element_count(job->inputs[1]), count = size[2], found = 0;
    if (total == 0) return tn_job_allocate(job, 0, TN_DIMS(0, 3));
    double *boxes = read_reals(job, job->inputs[0]), *scores = read_reals(job, job->inputs[1]);
    candidate *list = tn_scope_alloc(s, (size_t)count, sizeof *list);
    int64_t *kept = tn_scope_alloc(s, (size_t)total, sizeof *kept); /* numbers of scores */
    for (int64_t row = 0; kept && row < size[0] * size[1] && !tn_job_cancelled(job); row++) {
        int64_t n = suppress(job, boxes + row / size[1] * count * 4, scores + row * count, list);
        for (int64_t i = 0; i < n; i++) kept[found++] = row * count + list[i].box;
    }
    if (kept && tn_job_allocate(job, 0, TN_DIMS(found, 3)) == TN_OK)
        for (int64_t i = 0; i < found; i++) {
            store_integer(job->outputs[0], 3 * i, kept[i] / count / size[1]);
            store_integer(job->outputs[0], 3 * i + 1, kept[i] / count % size[1]);
            store_integer(job->outputs[0], 3 * i + 2, kept[i] % count);
        }
    /* One by one, since the scope may own the output too. */
    void *temporaries[] = {boxes, scores, list, kept};
    for (int i = 0; i < 4; i++) tn_drop(s, temporaries[i]);
    return tn_scope_status(s);
}

/* One box along one dimension of the picture. */
typedef struct extent {
    double start, bin;       /* in pixels */
    int64_t pixels, samples; /* of the picture; of each bin */
} extent;

typedef struct region {
    const tn_job *job;
    extent y, x;
    bool maximum;

    /* For roi_backward, else NULL: the gradients of this plane and of this bin. */
    const double *from;
    double *to;
    bool transposed;
} region;

/* Carries a gradient between the bin and a pixel that counts so much in it. */
static void add_gradient(const region *r, int64_t pixel, double weight) {
    if (r->to && pixel >= 0)
        r->to[r->transposed ? 0 : pixel] += weight * r->from[r->transposed ? pixel : 0];
}

/* Beyond this, a box is no part of any picture, and its samples would take for ever. */
#define MAX_OVERHANG 65536.0

static extent aligned_extent(const tn_job *job, double low, double high, int dim) {
    bool aligned = tn_job_int(job, "aligned") != 0;
    double length = rounded(job, high - low), bins = (double)tn_job_dims(job, "size").size[dim - 2];
    extent e = {low - (aligned ? 0.5 : 0), (aligned ? length : fmax(length, 1)) / bins,
                job->inputs[0]->shape.size[dim], tn_job_int(job, "sampling_ratio")};
    if (e.samples <= 0) e.samples = (int64_t)ceil(rounded(job, e.bin));
    return e;
}

/* The two pixels round a sample and the weight of the second; false if it is off the picture. */
static bool neighbours(const extent *e, int64_t bin, int64_t sample, int64_t *pixel,
                       double *weight) {
    double at = e->start + e->bin * ((double)bin + ((double)sample + 0.5) / (double)e->samples);
    if (at < -1 || at > (double)e->pixels) return false;
    at = fmin(fmax(at, 0), (double)(e->pixels - 1));
    pixel[0] = (int64_t)at;
    pixel[1] = pixel[0] + 1 < e->pixels ? pixel[0] + 1 : pixel[0];
    *weight = at - (double)pixel[0];
    return true;
}

static double aligned_bin(const region *r, const double *plane, int64_t row, int64_t column) {
    if (r->y.samples < 1 || r->x.samples < 1) return 0;
    double total = 0, top = -INFINITY, top_weight = 0, down, right;
    double samples = (double)(r->y.samples * r->x.samples);
    int64_t rows[2], columns[2], top_pixel = -1;
    for (int64_t i = 0; i < r->y.samples && !tn_job_cancelled(r->job); i++) {
        bool on_picture = neighbours(&r->y, row, i, rows, &down);
        if (!on_picture && top < 0) {
            top = 0;
            top_pixel = -1;
        }
        for (int64_t j = 0; on_picture && j < r->x.samples; j++) {
            if (!neighbours(&r->x, column, j, columns, &right)) {
                if (top < 0) {
                    top = 0;
                    top_pixel = -1;
                }
                continue;
            }
            for (int corner = 0; corner < 4; corner++) {
                int64_t pixel = rows[corner / 2] * r->x.pixels + columns[corner % 2];
                double weight = (corner / 2 ? down : 1 - down) * (corner % 2 ? right : 1 - right);
                double term = plane[pixel] * weight;
                total += term;
                if (term > top) {
                    top = term;
                    top_pixel = pixel;
                    top_weight = weight;
                }
                if (!r->maximum) add_gradient(r, pixel, weight / samples);
            }
        }
    }
    if (r->maximum) add_gradient(r, top_pixel, top_weight);
    return r->maximum ? top : total / samples;
}

static extent whole_extent(const tn_job *job, double low, double high, int dim) {
    double length = fmax(round(high) - round(low) + 1, 1);
    return (extent){round(low),
                    rounded(job, length / (double)tn_job_dims(job, "size").size[dim - 2]),
                    job->inputs[0]->shape.size[dim], 0};
}

/* The edge of a bin, rounded by `outwards`, within the picture. */
static int64_t edge(const region *r, const extent *e, int64_t bin, double (*outwards)(double)) {
    double at = e->start + outwards(rounded(r->job, (double)bin * e->bin));
    return (int64_t)fmin(fmax(at, 0), (double)e->pixels);
}

static double largest_in_bin(const region *r, const double *plane, int64_t row, int64_t column) {
    int64_t top = edge(r, &r->y, row, floor), bottom = edge(r, &r->y, row + 1, ceil);
    int64_t left = edge(r, &r->x, column, floor), right = edge(r, &r->x, column + 1, ceil);
    double result = top < bottom && left < right ? -INFINITY : 0;
    int64_t best = -1;
    for (int64_t y = top; y < bottom; y++)
        for (int64_t at = y * r->x.pixels + left; at < y * r->x.pixels + right; at++)
            if (plane[at] > result) {
                result = plane[at];
                best = at;
            }
    add_gradient(r, best, 1);
    return result;
}

/* The inputs are pictures [batch, channels, height, width], boxes [boxes, 4], and the picture of
 * each box. The pooled result is [boxes, channels, size...]; roi_backward has a gradient as a
 * fourth input. */
static void pool_boxes(const tn_job *job, const double *const *in, double *y, bool aligns) {
    const int64_t *input = job->inputs[0]->shape.size;
    tn_dims size = tn_job_dims(job, "size");
    int64_t bins = size.size[0] * size.size[1];
    bool is_backward = job->input_count == 4;
    double scale = rounded(job, tn_job_float(job, "spatial_scale"));
    for (int64_t k = 0; k < job->inputs[1]->shape.size[0] && !tn_job_cancelled(job); k++) {
        int64_t picture = load_integer(job->inputs[2], k * job->inputs[2]->strides[0]);
        if (picture < 0 || picture >= input[0])
            tn_fail(job->scope, TN_ERROR_INDEX,
                    "box %" PRId64 " is in picture %" PRId64 " of %" PRId64, k, picture, input[0]);
        double box[4];
        for (int i = 0; i < 4; i++) {
            box[i] = rounded(job, in[1][4 * k + i] * scale);
            if (!(fabs(box[i]) <= MAX_OVERHANG + (double)input[3 - i % 2]))
                tn_fail(job->scope, TN_ERROR_INDEX,
                        "box %" PRId64 " reaches to %g, far off the picture", k, box[i]);
        }
        if (tn_scope_status(job->scope) != TN_OK) return;
        extent (*extent_of)(const tn_job *, double, double, int) =
            aligns ? aligned_extent : whole_extent;
        region r = {job, extent_of(job, box[1], box[3], 2), extent_of(job, box[0], box[2], 3),
                    strcmp(tn_job_string(job, "mode"), "max") == 0,
                    .transposed = tn_job_int(job, "transposed") != 0};
        for (int64_t c = 0; c < input[1] && !tn_job_cancelled(job); c++) {
            int64_t plane = (picture * input[1] + c) * input[2] * input[3];
            for (int64_t bin = 0, at = (k * input[1] + c) * bins;
                 bin < bins && !tn_job_cancelled(job); bin++, at++) {
                r.from = is_backward ? in[3] + (r.transposed ? plane : at) : NULL;
                r.to = is_backward ? y + (r.transposed ? at : plane) : NULL;
                double value = (aligns ? aligned_bin : largest_in_bin)(
                    &r, in[0] + plane, bin / size.size[1], bin % size.size[1]);
                if (!is_backward) y[at] = value;
            }
        }
    }
}

static void roi_align(const tn_job *job, const double *const *in, double *const *out) {
    pool_boxes(job, in, out[0], true);
}

static void roi_pool(const tn_job *job, const double *const *in, double *const *out) {
    pool_boxes(job, in, out[0], false);
}

static void roi_backward(const tn_job *job, const double *const *in, double *const *out) {
    pool_boxes(job, in, out[0], strcmp(tn_job_string(job, "mode"), "pool") != 0);
}

const tn_kernel *const detection_kernels[] = {
    KERNEL(.op = "nms", .dtypes = TN_DTYPES_FLOAT, .flags = ANY_LAYOUT, .run = run_nms),
    REAL_KERNEL(roi_align, .op = "roi_align", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "size spatial_scale sampling_ratio aligned mode"),
    REAL_KERNEL(roi_pool, .op = "roi_pool", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "size spatial_scale"),
    REAL_KERNEL(roi_backward, .op = "roi_backward", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "size spatial_scale sampling_ratio aligned mode transposed"),
    NULL};
