/* Winograd's method along one axis, for the convolutions that F(4 x 4, 3 x 3) does not fit: those
 * in one or three dimensions, and those with long, dilated or strided filters.
 *
 * The taps along that axis are cut into chunks of r, a stride apart. A tile has m = 9 - r outputs,
 * a dilation apart, and takes 8 products for each chunk in place of m * r. */
#ifndef TENON_SIMD_CONV_WINOGRAD_LINE_H
#define TENON_SIMD_CONV_WINOGRAD_LINE_H

#include "backends/simd/conv/image.h"

/* What follows from the weights and the layer's line_axis and line_taps. */
typedef struct line_filter {
    geometry g;
    int axis, across[2]; /* the other two dimensions, outer first */
    int r, m;
    int64_t groups, channels, filters; /* the last two in each group */
    int64_t chunks;
    int64_t segments; /* taps across the axis */
} line_filter;

void line_filter_read(line_filter *f, const tn_job *job, int axis, int r);

/* Chunks take the stride's phases in turn. */
static inline int64_t chunk_first_tap(const line_filter *f, int64_t chunk) {
    const int64_t stride = f->g.stride[f->axis];
    return chunk % stride + chunk / stride * f->r * stride;
}

/* Each group's weights are a packed B of [planes, segments, chunks, channels] x filters. */
static inline int64_t line_k(const line_filter *f) {
    return LINE_PLANES * f->segments * f->chunks * f->channels;
}

tn_status prepare_winograd_line(tn_job *job);

#endif
