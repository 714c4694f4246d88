/* The contract of the transforms for Winograd's method along one axis: F(m, 9 - m) on eight points.
 * One call takes a series of tiles that lie on one line of channels-last pixels. */
#ifndef TENON_SIMD_ISA_WINOGRAD_LINE_H
#define TENON_SIMD_ISA_WINOGRAD_LINE_H

#include <stdint.h>

enum { LINE_PLANES = 8 };

/* Pixel j of tile t is number first + starts[t] + j * step of the line, and exists if that is in
 * [0, length). A missing input is zero. The planes are [LINE_PLANES, tiles, channels]. */
typedef struct winograd_line {
    int64_t tiles, channels;
    const int64_t *starts; /* [tiles] */
    int64_t first, step, length, pixel_stride;
    int64_t plane_stride, tile_stride;
    const float *in; /* pixel 0 for the input transform, and the planes for the output's */
    float *out;      /* the other way round */

    /* For outputs only. */
    int m;
    const float *bias, *residual; /* may be NULL; `residual` is laid out as `out` */
    float low, high;
    uint8_t *inaccurate; /* [tiles]: set to whether the tile must be computed directly */
} winograd_line;

#endif
