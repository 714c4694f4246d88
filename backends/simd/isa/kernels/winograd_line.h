/* Winograd's transforms along one axis, which interpolate at 0, +-1, +-2, +-1/2 and infinity. See
 * isa/winograd_line.h for the contract, and conv/winograd_line_weights.c for the filter's. */
#ifndef TENON_SIMD_ISA_KERNELS_WINOGRAD_LINE_H
#define TENON_SIMD_ISA_KERNELS_WINOGRAD_LINE_H

#include "backends/simd/isa/kernels/winograd.h"

/* Each plane has the coefficients of the polynomial that is zero at the other finite points. */
INLINE void line_to_planes(float *out, int64_t plane_stride, const float *const pixels[LINE_PLANES],
                           int64_t at, int lanes) {
    vec d[LINE_PLANES], t[LINE_PLANES];
    UNROLL for (int j = 0; j < LINE_PLANES; j++) d[j] = vec_load_n(pixels[j] + at, lanes);
    const vec even[] = {add_scaled(d[2] + d[6], -4.25f, d[4]),
                        add_scaled(add_scaled(d[6], 0.25f, d[2]), -1.25f, d[4]),
                        add_scaled(add_scaled(d[6], 4, d[2]), -5, d[4])};
    const vec odd[] = {add_scaled(d[1] + d[5], -4.25f, d[3]),
                       add_scaled(add_scaled(d[5], 0.25f, d[1]), -1.25f, d[3]),
                       add_scaled(add_scaled(d[5], 4, d[1]), -5, d[3])};
    const float points[] = {1, 2, 0.5f};
    t[0] = add_scaled(d[0] - d[6], 5.25f, d[4] - d[2]);
    t[7] = add_scaled(d[7] - d[1], 5.25f, d[3] - d[5]);
    UNROLL for (int i = 0; i < 3; i++) {
        t[2 * i + 1] = add_scaled(even[i], points[i], odd[i]);
        t[2 * i + 2] = add_scaled(even[i], -points[i], odd[i]);
    }
    UNROLL for (int j = 0; j < LINE_PLANES; j++)
        vec_store_n(out + j * plane_stride + at, t[j], lanes);
}

static void winograd_line_input(const winograd_line *shared) {
    enum { CHUNK = 512 };
    static const _Alignas(64) float zeros[CHUNK];
    const winograd_line w = *shared;
    for (int64_t first = 0; first < w.channels; first += CHUNK) {
        const int64_t channels = w.channels - first < CHUNK ? w.channels - first : CHUNK;
        for (int64_t tile = 0; tile < w.tiles; tile++) {
            const float *pixels[LINE_PLANES];
            UNROLL for (int j = 0; j < LINE_PLANES; j++) {
                const int64_t place = w.first + w.starts[tile] + j * w.step;
                const bool exists = (uint64_t)place < (uint64_t)w.length;
                pixels[j] = exists ? w.in + place * w.pixel_stride + first : zeros;
            }
            float *out = w.out + tile * w.tile_stride + first;
            EACH_VECTOR(channels, line_to_planes(out, w.plane_stride, pixels, at, lanes));
        }
    }
}

/* What the check of accuracy has seen of a tile's channels so far. */
typedef struct line_check {
    vec largest[LINE_PLANES - 1]; /* of each output pixel */
    vec magnitude, probe;         /* of the terms of those sums */
} line_check;

INLINE void line_from_planes(const winograd_line *w, const float *planes, int64_t offset, int count,
                             int64_t at, int lanes, line_check *check) {
    vec p[LINE_PLANES];
    UNROLL for (int i = 0; i < LINE_PLANES; i++) {
        p[i] = vec_load_n(planes + i * w->plane_stride + at, lanes);
    }
    const vec at_two = vec_max(vec_abs(p[3]), vec_abs(p[4])) * (float)(1 << (w->m - 1));
    const vec at_ends = vec_max(vec_abs(p[0]), vec_abs(p[7]));
    const vec at_one = vec_max(vec_abs(p[1]), vec_abs(p[2]));
    check->magnitude = vec_max(vec_max(at_two, at_ends), vec_max(at_one, check->magnitude));
    const vec pairs[2][3] = {{p[1] + p[2], p[3] + p[4], p[5] + p[6]},
                             {p[1] - p[2], p[3] - p[4], p[5] - p[6]}};
    const vec bias = w->bias ? vec_load_n(w->bias + at, lanes) : vec_zero();
    UNROLL for (int j = 0; j < LINE_PLANES - 1; j++) {
        if (j >= count) break;
        const vec *pair = pairs[j % 2];
        const float power = (float)(1 << j);
        vec y = add_scaled(add_scaled(pair[0], power, pair[1]), 1 / power, pair[2]);
        if (j == 0) y += p[0];
        if (j == 0) check->probe = vec_probe_finite(check->probe, y + p[7]);
        if (j + 1 == w->m) y += p[7];
        y += bias;
        check->largest[j] = vec_max(vec_abs(y), check->largest[j]);
        const int64_t place = offset + j * w->step * w->pixel_stride + at;
        if (w->residual) y += vec_load_n(w->residual + place, lanes);
        vec_store_n(w->out + place, vec_clamp(y, vec_splat(w->low), vec_splat(w->high)), lanes);
    }
}

static void winograd_line_output(const winograd_line *shared) {
    const winograd_line w = *shared;
    for (int64_t tile = 0; tile < w.tiles; tile++) {
        const int64_t start = w.first + w.starts[tile];
        int count = w.m;
        while (start + (count - 1) * w.step >= w.length) count--;
        line_check check = {.magnitude = vec_zero()};
        const float *planes = w.in + tile * w.tile_stride;
        EACH_VECTOR(w.channels,
                    line_from_planes(&w, planes, start * w.pixel_stride, count, at, lanes, &check));
        const float magnitude = vec_reduce_max(check.magnitude);
        const vec bound = vec_splat(magnitude * (MIN_PIXEL_RATIO / 2));
        bool is_small = false;
        UNROLL for (int j = 0; j < LINE_PLANES - 1; j++) {
            is_small |= j < count && vec_all_at_most(check.largest[j], bound);
        }
        w.inaccurate[tile] = (is_small && magnitude > 0) || !(magnitude < 0x1p120f) ||
                             !vec_probe_passed(check.probe);
    }
}

#endif
