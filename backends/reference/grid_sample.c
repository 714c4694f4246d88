/* Sampling pictures and volumes at given points. */
#include "backends/reference/reals.h"

#include <math.h>

typedef struct sampling {
    int taps; /* along each dimension: 1 for nearest, 2 for linear, 4 for cubic */
    bool clamps, reflects, aligned, in_pixels, is_single;
} sampling;

static int taps_of(const char *mode) {
    if (strcmp(mode, "nearest") == 0) return 1;
    return strcmp(mode, "bilinear") == 0 ? 2 : 4;
}

static double pad(const sampling *how, double x, double size) {
    double low = how->aligned ? 0 : -0.5, length = how->aligned ? size - 1 : size;
    if (how->reflects && length > 0) {
        double phase = fmod(fabs(x - low), 2 * length);
        x = low + (phase > length ? 2 * length - phase : phase);
    }
    return !how->clamps ? x : x < 0 ? 0 : x > size - 1 ? size - 1 : x;
}

/* The weight of one tap round `point` along a dimension, and its place, or -1 if it is outside. */
static double find_tap(const sampling *how, double point, int64_t length, int64_t tap,
                       int64_t *index) {
    double size = (double)length;
    double x = how->aligned ? (point + 1) / 2 * (size - 1) : ((point + 1) * size - 1) / 2;
    if (how->in_pixels) x = point;
    /* A regular grid has points halfway between pixels, to within the rounding of its dtype. */
    if (how->taps == 1 && how->is_single) x = (float)x;
    if (how->taps < 4) x = pad(how, x, size);
    double at = how->taps == 1 ? nearbyint(x) : floor(x) + (double)tap - (how->taps == 4);
    double distance = fabs(at - x);
    if (how->taps == 4) at = pad(how, at, size);
    *index = at >= 0 && at < size ? (int64_t)at : -1;
    return how->taps == 1 ? 1 : how->taps == 2 ? 1 - distance : keys_cubic(distance, -0.75);
}

/* x[batch, channels, spatial...] and grid[batch, points..., rank] give y[batch, channels,
 * points...]. A point's coordinates run from the last dimension to the first. */
static void grid_sample(const tn_job *job, const double *const *in, double *const *out) {
    const tn_dims *shape = &job->inputs[0]->shape;
    const char *mode = tn_job_string(job, "mode"), *padding = tn_job_string(job, "padding_mode");
    sampling how = {.taps = taps_of(mode),
                    .clamps = strcmp(padding, "zeros") != 0,
                    .reflects = strcmp(padding, "reflection") == 0,
                    .aligned = tn_job_int(job, "align_corners") != 0,
                    .in_pixels = tn_job_int(job, "in_pixels") != 0,
                    .is_single = job->dtype != TN_F64};
    tn_dims taps = {shape->rank - 2, {0}};
    for (int d = 0; d < taps.rank; d++) taps.size[d] = how.taps;
    int64_t channels = shape->size[1], plane = size_between(shape, 2, shape->rank);
    int64_t points = size_between(&job->outputs[0]->shape, 2, shape->rank);
    for (int64_t i = 0; i < shape->size[0] * points && goes_on(job, i); i++)
        for (position tap = first_position(&taps); tap.valid; next_position(&tap)) {
            int64_t at = 0, index = 0, first_plane = i / points * channels;
            double weight = 1;
            for (int d = 0; d < taps.rank && index >= 0; d++) {
                double point = in[1][(i + 1) * taps.rank - 1 - d];
                weight *= find_tap(&how, point, shape->size[2 + d], tap.index[d], &index);
                at = at * shape->size[2 + d] + index;
            }
            for (int64_t c = first_plane; index >= 0 && c < first_plane + channels; c++)
                out[0][c * points + i % points] += weight * in[0][c * plane + at];
        }
}

const tn_kernel *const grid_sample_kernels[] = {
    REAL_KERNEL(grid_sample, .op = "grid_sample", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "mode padding_mode align_corners in_pixels"),
    NULL};
