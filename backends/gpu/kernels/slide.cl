/* Where a convolution's windows and taps lie. See gpu_slide. */
#include "layer.cl"

#include "convolution.h"

/* The tiles are compiled for one or the other, since phases take registers. */
#ifndef TRANSPOSED
#define TRANSPOSED a->is_transposed
#endif

#define EACH_DIM UNROLL for (int d = 2; d >= 0; d--)

typedef struct phase {
    int first_result[3], first_source[3], first_tap[3], tap_count[3];
    gpu_divisor taps[3];
} phase;

/* The first tap that lands on results `distance` past the window's start; past the last if none. */
FUNCTION int first_landing(ARGUMENT const gpu_slide *s, int distance) {
    int stride = s->result_step, end = min_int(s->weight_step, s->weight_size);
    if (s->dilation == 1) return (distance % stride + stride) % stride;
    for (int tap = 0; tap < end; tap++)
        if ((distance - tap * s->dilation) % stride == 0) return tap;
    return s->weight_size;
}

FUNCTION phase find_phase(ARGUMENT const convolution_arguments *a, uint32_t n) {
    phase p;
    EACH_DIM {
        ARGUMENT const gpu_slide *s = &a->slides[d];
        p.first_result[d] = p.first_tap[d] = 0;
        p.first_source[d] = -s->begin;
        p.taps[d] = s->taps[0];
        p.tap_count[d] = s->weight_size;
        if (!TRANSPOSED) continue;
        p.first_result[d] = divmod(&n, s->phases);
        int distance = p.first_result[d] + s->begin, first = first_landing(s, distance);
        bool is_short = first + ((int)s->taps[0].size - 1) * s->weight_step >= s->weight_size;
        if (is_short) p.taps[d] = s->taps[1];
        p.tap_count[d] = first < s->weight_size ? p.taps[d].size : 0;
        p.first_tap[d] = min_int(first, s->weight_size);
        p.first_source[d] = (distance - p.first_tap[d] * s->dilation) / s->result_step;
    }
    return p;
}

/* A window's corner, or the way from there to a tap: in memory, and along each dimension. */
typedef struct __attribute__((aligned(16))) point {
    uint32_t offset, at[3];
} point;

/* As a coordinate of a tap or a window, this puts the sum of the two outside any source. */
#define NOWHERE 0xa0000000u

FUNCTION bool is_inside(ARGUMENT const convolution_arguments *a, point corner, point tap) {
    bool inside = true;
    EACH_DIM inside &= corner.at[d] + tap.at[d] < (uint32_t)a->slides[d].source_size;
    return inside;
}

FUNCTION uint32_t pixel_offset(ARGUMENT const convolution_arguments *a, const uint32_t at[3]) {
    return ((at[0] * a->slides[1].source_size + at[1]) * a->slides[2].source_size + at[2]) *
           a->source.pixel;
}

/* Column n of [images, places]. Its image and pixel in the result go to `own`, whose image is -1 if
 * the phase has no such place. */
typedef struct window_place {
    int image;
    uint32_t pixel;
} window_place;

FUNCTION point find_window(ARGUMENT const convolution_arguments *a, const phase *p, uint32_t n,
                           window_place *own) {
    point corner;
    uint32_t stride = 1;
    bool exists = true;
    own->pixel = 0;
    EACH_DIM {
        ARGUMENT const gpu_slide *s = &a->slides[d];
        int place = divmod(&n, s->places), index = p->first_result[d] + place * s->result_step;
        corner.at[d] = p->first_source[d] + place * s->place_step;
        exists &= index < s->result_size;
        own->pixel += index * stride;
        stride *= s->result_size;
    }
    corner.offset = n * a->source.image + pixel_offset(a, corner.at);
    own->image = exists ? (int)n : -1;
    return corner;
}

/* Element n of [channels, the phase's taps], whose offset in a weight with these strides goes to
 * `weight`. */
FUNCTION point find_tap(ARGUMENT const convolution_arguments *a, const phase *p, uint32_t n,
                        gpu_planes strides, uint32_t *weight) {
    point tap;
    uint32_t index = 0, stride = 1;
    EACH_DIM {
        ARGUMENT const gpu_slide *s = &a->slides[d];
        uint32_t own = divmod(&n, p->taps[d]);
        tap.at[d] = own * s->tap_step;
        index += (p->first_tap[d] + own * s->weight_step) * stride;
        stride *= s->weight_size;
    }
    tap.offset = n * a->source.channel + pixel_offset(a, tap.at);
    *weight = n * strides.channel + index * strides.pixel;
    return tap;
}
