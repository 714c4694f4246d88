/* Micro-kernels that transform several signals at once, one in each lane. They work on `x`, an
 * aligned array of vectors in which an element is its real part and then its imaginary one. The
 * transform leaves that scrambled, so order[i] says which vector has part i of the result. Memory
 * outside `x` has complex numbers as pairs, and its strides count reals. */
#ifndef TENON_SIMD_ISA_FOURIER_H
#define TENON_SIMD_ISA_FOURIER_H

#include <stdbool.h>
#include <stdint.h>

/* Up to here a prime's own n^2 products, in all lanes at once, beat Bluestein's convolution. */
enum { MAX_RADIX = 251 };

typedef struct fourier_kernels {
    int lanes;

    /* One pass of decimation in frequency, in place, over blocks of radix * m elements. The radix
     * is 2, 4 or odd. roots[i * step] is the i-th power of the root of unity of a block's size. */
    void (*pass)(void *x, int64_t blocks, int radix, int64_t m, const void *roots, int64_t step);

    /* `count` reals of each of `lanes` signals, which are rows of memory. */
    void (*load_rows)(void *x, const void *in, int64_t stride, int lanes, int64_t count);
    void (*store_rows)(void *out, int64_t stride, int lanes, const void *x, const int32_t *order,
                       int64_t count, double scale);

    /* `n` elements of signals that are adjacent columns. */
    void (*load_columns)(void *x, const void *in, int64_t stride, int lanes, int64_t n);
    void (*store_columns)(void *out, int64_t stride, int lanes, const void *x, const int32_t *order,
                          int64_t n, double scale);

    /* Multiplies element k of the result by element k of `by_lane`, which is like `x`, and by the
     * number factors[k]. */
    void (*twiddle)(void *x, const int32_t *order, int64_t n, const void *by_lane,
                    const void *factors);

    /* Between the transform of 2n reals, which has n + 1 elements, and that of the same as n
     * complex numbers, with its first element again at the end. `roots` are those of size 2n. The
     * inverse takes `x` in natural order. */
    void (*untangle)(void *x, const int32_t *order, int64_t n, const void *roots, bool inverse);

    /* The same for one signal in memory: for `count` elements from `first`, a whole number of
     * vectors below the middle, and their mirror images. Their roots are `roots` times `factor`. */
    void (*untangle_line)(void *out, const void *in, int64_t n, int64_t first, int64_t count,
                          const void *roots, const double *factor, bool inverse);

    /* out = a * b for `count` adjacent complex numbers. */
    void (*multiply)(void *out, const void *a, const void *b, int64_t count);
} fourier_kernels;

#endif
