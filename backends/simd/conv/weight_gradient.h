/* What the two methods for a convolution's weight gradient share. */
#ifndef TENON_SIMD_CONV_WEIGHT_GRADIENT_H
#define TENON_SIMD_CONV_WEIGHT_GRADIENT_H

#include "backends/simd/conv/image.h"

/* The weight gradient of a 3 x 3 convolution of stride 1, by Winograd's method. */
typedef struct winograd_gradient {
    const tn_job *job;
    geometry geometries[2]; /* of the input, and of the output's gradient taken as an input */
    image images[2];
    winograd tilings[2];
    int64_t splits, channel_blocks, panels;
    int64_t ldc;
    float *sums; /* [splits, 9 * channels, ldc], which the caller adds up */
    float *buffers;
} winograd_gradient;

/* Gives false, and takes no memory, if the method does not apply or does not pay. */
bool winograd_gradient_lay_out(winograd_gradient *w, const tn_job *job, const geometry *g,
                               scratch *memory);

/* An infinity or a NaN spreads over all of a filter's taps. */
void winograd_gradient_run(const winograd_gradient *w);

#endif
