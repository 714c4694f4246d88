/* One pass of a Fourier transform over memory, made of several in local memory; see
 * signal_arguments.h. */
#include "signal_arguments.h"
#include "wide.cl"

#define TILE_SIZE FFT_TILE(sizeof(number))

typedef struct __attribute__((aligned(2 * sizeof(number)))) complex_number {
    number re, im;
} complex_number;

FUNCTION complex_number complex_of(number re, number im) {
    complex_number z = {re, im};
    return z;
}

FUNCTION complex_number sum_of(complex_number x, complex_number y) {
    return complex_of(x.re + y.re, x.im + y.im);
}

FUNCTION complex_number difference_of(complex_number x, complex_number y) {
    return complex_of(x.re - y.re, x.im - y.im);
}

FUNCTION complex_number product_of(complex_number x, complex_number y) {
    return complex_of(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re);
}

/* e^(sign 2 pi i turns / whole) */
FUNCTION complex_number root_of_unity(int sign, int turns, int whole) {
    const number half_turns =
        2 * (number)(turns > whole / 2 ? turns - whole : turns) / (number)whole;
    return complex_of(cospi(half_turns), sign * sinpi(half_turns));
}

FUNCTION complex_number load_sample(ARGUMENT const fft_arguments *a, memory input, memory window,
                                    int64_t start, int index) {
    const bool is_half = a->from.kind == SIGNAL_HALF_SPECTRUM,
               is_mirrored = is_half && index > a->n / 2;
    const int64_t at = start + (is_mirrored ? a->n - index : index) * a->from.stride;
    complex_number z = complex_of(load_wide(input, a->from.dtype, at), 0);
    if (a->has_window) z.re *= load_wide(window, a->from.dtype, (int64_t)index * a->window_stride);
    if (a->from.kind != SIGNAL_REAL && !(is_half && (index == 0 || index == a->n - index)))
        z.im = load_wide(input, a->from.dtype, at + a->from.imaginary_stride);
    return complex_of(z.re, is_mirrored ? -z.im : z.im);
}

FUNCTION void store_sample(ARGUMENT const fft_arguments *a, memory output, int64_t signal,
                           int index, complex_number z) {
    const int length = a->to.kind == SIGNAL_HALF_SPECTRUM ? a->n / 2 + 1 : a->n;
    const int64_t at = signal * length + index;
    if (a->to.kind == SIGNAL_REAL) {
        store_wide(output, a->to.dtype, at, z.re * NUMBER_OF(a->gain));
    } else if (index < length) {
        store_wide(output, a->to.dtype, 2 * at, z.re * NUMBER_OF(a->gain));
        store_wide(output, a->to.dtype, 2 * at + 1, z.im * NUMBER_OF(a->gain));
    }
}

/* Butterfly j of a step by `size` reads x[j + r * butterflies], and writes from
 * (j - k) * size + k on in steps of `done`, where k = j % done. */
FUNCTION void step_by_four(ARGUMENT const fft_arguments *a, int f, int count, int pitch,
                           LOCAL const complex_number *roots, LOCAL const complex_number *from,
                           LOCAL complex_number *to) {
    const int butterflies = a->factors[f].butterflies.size, done = a->factors[f].done.size;
    for (uint32_t n = LOCAL_ID; n < count * butterflies; n += GROUP_SIZE) {
        uint32_t own = n, j = divmod(&own, a->factors[f].butterflies), block = j;
        const int k = divmod(&block, a->factors[f].done),
                  turns = k * divide(butterflies, a->factors[f].done);
        complex_number x[4];
        UNROLL for (int r = 0; r < 4; r++) x[r] = from[own * pitch + j + r * butterflies];
        UNROLL for (int r = 1; r < 4; r++) x[r] = product_of(x[r], roots[r * turns]);
        const complex_number even = sum_of(x[0], x[2]), odd = sum_of(x[1], x[3]);
        const complex_number near = difference_of(x[0], x[2]), far = difference_of(x[1], x[3]);
        const complex_number turned = complex_of(-a->sign * far.im, a->sign * far.re);
        LOCAL complex_number *y = to + own * pitch + (j - k) * 4 + k;
        y[0] = sum_of(even, odd);
        y[done] = sum_of(near, turned);
        y[2 * done] = difference_of(even, odd);
        y[3 * done] = difference_of(near, turned);
    }
}

/* The same by any size, where a work-item sums the terms of one result. */
FUNCTION void step_by_sums(ARGUMENT const fft_arguments *a, int f, int count, int pitch,
                           LOCAL const complex_number *roots, LOCAL const complex_number *from,
                           LOCAL complex_number *to) {
    const int butterflies = a->factors[f].butterflies.size, done = a->factors[f].done.size;
    const int radix = a->radix.size, size = a->factors[f].size.size;
    for (uint32_t n = LOCAL_ID; n < count * radix; n += GROUP_SIZE) {
        uint32_t own = n, index = divmod(&own, a->radix), block = index;
        const int k = divmod(&block, a->factors[f].done),
                  result = divmod(&block, a->factors[f].size);
        const int turns = (k + result * done) * divide(butterflies, a->factors[f].done);
        LOCAL const complex_number *x = from + own * pitch + block * done + k;
        complex_number sum = x[0];
        for (int r = 1, root = turns; r < size; r++) {
            sum = sum_of(sum, product_of(x[r * butterflies], roots[root]));
            root += root + turns < radix ? turns : turns - radix;
        }
        to[own * pitch + index] = sum;
    }
}

/* Element `n` of a tile, counted along its transforms or across them. */
FUNCTION bool place_sample(ARGUMENT const fft_arguments *a, bool across, uint32_t n, int *own,
                           int *index) {
    const int inner = across ? divmod(&n, a->members) : divmod(&n, a->radix);
    *own = across ? inner : (int)n;
    *index = across ? (int)n : inner;
    return *own < a->per_group && *index < a->radix.size;
}

KERNEL(fft, fft_arguments) {
    LOCAL_ARRAY complex_number tiles[2][TILE_SIZE + GROUP_SIZE];
    LOCAL_ARRAY complex_number roots[TILE_SIZE];
    LOCAL_ARRAY int64_t starts[GROUP_SIZE], signals[GROUP_SIZE];
    LOCAL_ARRAY int firsts[GROUP_SIZE];
    const int radix = a.radix.size, pitch = radix | 1, spacing = a.n / radix, done = a.done.size;
    const int count = clamp_to(a.count - GROUP_ID * a.per_group, a.per_group);
    int64_t signal = GROUP_ID * a.per_group + LOCAL_ID, start = 0;
    firsts[LOCAL_ID] = (int)wide_divmod(&a.walk, 0, a.walk.rank + 1, &signal);
    wide_locate(&a.walk, 1, a.walk.rank, signal, 1, &start);
    starts[LOCAL_ID] = start;
    signals[LOCAL_ID] = signal;
    for (int i = LOCAL_ID; i < radix; i += GROUP_SIZE) roots[i] = root_of_unity(a.sign, i, radix);
    BARRIER();

    /* All of a work-item's reads are under way before it uses one. */
    complex_number samples[TILE_SIZE / GROUP_SIZE];
    int own, index;
    UNROLL for (int i = 0; i < TILE_SIZE / GROUP_SIZE; i++) {
        if (place_sample(&a, spacing > 1, i * GROUP_SIZE + LOCAL_ID, &own, &index) && own < count)
            samples[i] =
                load_sample(&a, BUFFER(1), BUFFER(2), starts[own], firsts[own] + index * spacing);
    }
    UNROLL for (int i = 0; i < TILE_SIZE / GROUP_SIZE; i++) {
        if (place_sample(&a, spacing > 1, i * GROUP_SIZE + LOCAL_ID, &own, &index) && own < count)
            tiles[0][own * pitch + index] = samples[i];
    }
    for (int n = LOCAL_ID; done > 1 && place_sample(&a, true, n, &own, &index); n += GROUP_SIZE) {
        uint32_t first = firsts[own];
        const complex_number twiddle =
            root_of_unity(a.sign, divmod(&first, a.done) * index, done * radix);
        if (own < count)
            tiles[0][own * pitch + index] = product_of(tiles[0][own * pitch + index], twiddle);
    }
    BARRIER();
    int f = 0;
    do {
        if (a.factors[f].size.size == 4)
            step_by_four(&a, f, count, pitch, roots, tiles[f % 2], tiles[1 - f % 2]);
        else
            step_by_sums(&a, f, count, pitch, roots, tiles[f % 2], tiles[1 - f % 2]);
        BARRIER();
    } while (++f < a.factor_count);
    for (int n = LOCAL_ID; place_sample(&a, done > 1, n, &own, &index); n += GROUP_SIZE) {
        uint32_t block = firsts[own];
        const int k = divmod(&block, a.done);
        if (own < count)
            store_sample(&a, BUFFER(0), signals[own], (block * radix + index) * done + k,
                         tiles[a.factor_count % 2][own * pitch + index]);
    }
}
