/* The arguments of `fft` and `distances`. Both the host and the kernels read this file. */
#ifndef TENON_GPU_KERNELS_SIGNAL_ARGUMENTS_H
#define TENON_GPU_KERNELS_SIGNAL_ARGUMENTS_H

#include "wide_arguments.h"

/* The longest transform that a group takes, for numbers of so many bytes. */
#define FFT_TILE(bytes) (4096 / (bytes))
#define FFT_FACTORS 10

/* How signals lie in memory. A half spectrum has the first n / 2 + 1 elements. */
enum { SIGNAL_COMPLEX, SIGNAL_REAL, SIGNAL_HALF_SPECTRUM };

typedef struct signal_form {
    int64_t stride, imaginary_stride; /* of an input; an output is contiguous */
    int32_t kind, dtype;
} signal_form;

/* fft: the output, the input, and perhaps a window to multiply that by. It is one pass of
 * Stockham's method over signals of `n`, whose earlier passes had radices with the product `done`.
 * Each signal gives n / radix transforms, and a group takes `per_group` of them through `factors`
 * of the radix. The walk goes over a signal's transforms, and then from signal to signal, for the
 * input. */
typedef struct fft_arguments {
    int64_t count;
    uint64_t gain; /* a number */
    signal_form from, to;
    int32_t n, per_group, sign, has_window, window_stride, factor_count;
    gpu_divisor radix, done, members; /* the last: per_group */
    struct {
        gpu_divisor size, done, butterflies; /* the last: radix / size */
    } factors[FFT_FACTORS];
    wide_walk walk;
} fft_arguments;

/* distances: the results [batch, rows, columns], and the two sets of points. The walk counts tiles
 * across the columns, then down the rows, and then goes over the batch, for those sets. */
#define DISTANCE_TILE 32
enum { NORM_NONZERO, NORM_SUM, NORM_EUCLIDEAN, NORM_LARGEST, NORM_POWER };
typedef struct distances_arguments {
    int64_t sizes[2], coordinates, strides[2][2]; /* of each set's points and coordinates */
    uint64_t power;                               /* a number */
    int32_t norm, dtype;
    wide_walk walk;
} distances_arguments;

#endif
