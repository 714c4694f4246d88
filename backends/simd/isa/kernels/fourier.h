/* The kernels of isa/fourier.h. */
#ifndef TENON_SIMD_ISA_KERNELS_FOURIER_H
#define TENON_SIMD_ISA_KERNELS_FOURIER_H

#include "backends/simd/isa/kernels/vector.h"

typedef struct cvec {
    vec re, im;
} cvec;

#if LANES == 2
#define EACH_LANE(f) f(0), f(1)
#elif LANES == 4
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#elif LANES == 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#else
#define EACH_LANE(f)                                                                               \
    f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), \
        f(15)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, f) __builtin_shufflevector(a, b, EACH_LANE(f))
#else
#define SHUFFLE(a, b, f) __builtin_shuffle(a, b, (ivec){EACH_LANE(f)})
#endif
#define EVEN_LANE(i) (2 * (i))
#define ODD_LANE(i) (2 * (i) + 1)
#define MIRRORED_LANE(i) (LANES - 1 - (i))
#define LOW_PAIR(i) ((i) / 2 + (i) % 2 * LANES)
#define HIGH_PAIR(i) (LOW_PAIR(i) + LANES / 2)

/* `count` pairs, 1 to LANES. */
INLINE cvec load_pairs(const real *in, int count) {
    vec low, high = vec_zero();
    if (count == LANES) {
        low = vec_load(in);
        high = vec_load(in + LANES);
    } else {
        low = vec_load_part(in, lanes_of(2 * (int64_t)count));
        if (2 * count > LANES) high = vec_load_part(in + LANES, 2 * count - LANES);
    }
    return (cvec){SHUFFLE(low, high, EVEN_LANE), SHUFFLE(low, high, ODD_LANE)};
}

INLINE void store_pairs(real *out, cvec z, int count) {
    const vec low = SHUFFLE(z.re, z.im, LOW_PAIR), high = SHUFFLE(z.re, z.im, HIGH_PAIR);
    if (count == LANES) {
        vec_store(out, low);
        vec_store(out + LANES, high);
        return;
    }
    vec_store_part(out, low, lanes_of(2 * (int64_t)count));
    if (2 * count > LANES) vec_store_part(out + LANES, high, 2 * count - LANES);
}

INLINE cvec c_add(cvec a, cvec b) { return (cvec){a.re + b.re, a.im + b.im}; }
INLINE cvec c_sub(cvec a, cvec b) { return (cvec){a.re - b.re, a.im - b.im}; }
INLINE cvec c_times_i(cvec a) { return (cvec){-a.im, a.re}; }
INLINE cvec c_splat(const real *z) { return (cvec){vec_splat(z[0]), vec_splat(z[1])}; }

INLINE cvec c_mul(cvec a, cvec b) {
    return (cvec){vec_fma(a.re, b.re, -(a.im * b.im)), vec_fma(a.re, b.im, a.im * b.re)};
}

/* sum + a * factor */
INLINE cvec c_add_scaled(cvec sum, cvec a, real factor) {
    return (cvec){vec_fma(a.re, vec_splat(factor), sum.re),
                  vec_fma(a.im, vec_splat(factor), sum.im)};
}

/* Stores output `q` of a butterfly, turned by the q-th power of the root at `turn`. */
INLINE void put_turned(cvec *x, int64_t m, int q, cvec z, const real *roots, int64_t turn) {
    x[q * m] = turn ? c_mul(z, c_splat(roots + 2 * turn * q)) : z;
}

/* Inputs q and radix - q meet as a sum and a difference, which halves the products. */
INLINE void odd_butterfly(cvec *x, int64_t m, int radix, const real *unit, const real *roots,
                          int64_t turn, cvec *sums, cvec *differences) {
    const cvec first = x[0];
    _Pragma("GCC unroll 2") for (int q = 1; q <= radix / 2; q++) {
        sums[q] = c_add(x[q * m], x[(radix - q) * m]);
        differences[q] = c_sub(x[q * m], x[(radix - q) * m]);
        x[0] = c_add(x[0], sums[q]);
    }
    _Pragma("GCC unroll 2") for (int k = 1; k <= radix / 2; k++) {
        cvec even = first, odd = {vec_zero(), vec_zero()};
        int power = 0;
        _Pragma("GCC unroll 2") for (int q = 1; q <= radix / 2; q++) {
            power += power + k < radix ? k : k - radix;
            even = c_add_scaled(even, sums[q], unit[2 * power]);
            odd = c_add_scaled(odd, differences[q], unit[2 * power + 1]);
        }
        put_turned(x, m, k, c_add(even, c_times_i(odd)), roots, turn);
        put_turned(x, m, radix - k, c_sub(even, c_times_i(odd)), roots, turn);
    }
}

INLINE void butterfly_4(cvec *x, int64_t m, const real *roots, int64_t turn) {
    const cvec a = c_add(x[0], x[2 * m]), b = c_sub(x[0], x[2 * m]);
    const cvec c = c_add(x[m], x[3 * m]), d = c_times_i(c_sub(x[m], x[3 * m]));
    x[0] = c_add(a, c);
    put_turned(x, m, 1, c_sub(b, d), roots, turn);
    put_turned(x, m, 2, c_sub(a, c), roots, turn);
    put_turned(x, m, 3, c_add(b, d), roots, turn);
}

INLINE void butterfly_2(cvec *x, int64_t m, const real *roots, int64_t turn) {
    const cvec difference = c_sub(x[0], x[m]);
    x[0] = c_add(x[0], x[m]);
    put_turned(x, m, 1, difference, roots, turn);
}

static void fourier_pass(void *elements, int64_t blocks, int radix, int64_t m, const void *table,
                         int64_t step) {
    const real *roots = table;
    real unit[2 * MAX_RADIX]; /* the roots of the radix's own size */
    for (int q = 0; radix % 2 && q < radix; q++)
        memcpy(unit + 2 * q, roots + 2 * q * m * step, 2 * sizeof(real));
#define EACH_BUTTERFLY(...)                                                                        \
    for (cvec *x = elements; blocks > 0; blocks--, x += (radix - 1) * m)                           \
        for (int64_t turn = 0; turn < m * step; turn += step, x++) __VA_ARGS__
    if (radix == 4) {
        EACH_BUTTERFLY(butterfly_4(x, m, roots, turn));
    } else if (radix == 2) {
        EACH_BUTTERFLY(butterfly_2(x, m, roots, turn));
    } else if (radix == 5) {
        cvec sums[3], differences[3];
        EACH_BUTTERFLY(odd_butterfly(x, m, 5, unit, roots, turn, sums, differences));
    } else {
        cvec sums[MAX_RADIX / 2 + 1], differences[MAX_RADIX / 2 + 1];
        EACH_BUTTERFLY(odd_butterfly(x, m, radix, unit, roots, turn, sums, differences));
    }
}

INLINE void transpose_square(vec rows[LANES]) {
#if REAL_BYTES == 4
    vec_transpose(rows);
#else
    UNROLL for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vec zipped[LANES];
        UNROLL for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = SHUFFLE(rows[i], rows[i + LANES / 2], LOW_PAIR);
            zipped[2 * i + 1] = SHUFFLE(rows[i], rows[i + LANES / 2], HIGH_PAIR);
        }
        UNROLL for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
#endif
}

/* It writes whole squares, so `x` has LANES vectors to spare. Spare lanes repeat the first row. */
static void load_rows(void *x, const void *in, int64_t stride, int lanes, int64_t count) {
    const real *starts[LANES];
    for (int l = 0; l < LANES; l++) starts[l] = (const real *)in + (l < lanes ? l : 0) * stride;
    for (int64_t at = 0; at < count; at += LANES) {
        vec rows[LANES], *to = (vec *)x + at;
        if (count - at >= LANES) {
            UNROLL for (int l = 0; l < LANES; l++) rows[l] = vec_load(starts[l] + at);
        } else {
            for (int l = 0; l < LANES; l++)
                to[l] = vec_load_part(starts[l] + at, (int)(count - at));
            UNROLL for (int l = 0; l < LANES; l++) rows[l] = to[l];
        }
        transpose_square(rows);
        UNROLL for (int i = 0; i < LANES; i++) to[i] = rows[i];
    }
}

/* The last square overlaps the one before it, so only rows shorter than a vector need part of one.
 */
static void store_rows(void *out, int64_t stride, int lanes, const void *x, const int32_t *order,
                       int64_t count, double scale) {
    const int width = lanes_of(count);
    int32_t padded[LANES] = {0};
    if (width < LANES) order = memcpy(padded, order, (size_t)width * sizeof *order);
    for (int64_t next = 0; next < count; next += LANES) {
        const int64_t at = next + width > count ? count - width : next;
        vec rows[LANES], held[LANES];
        UNROLL for (int i = 0; i < LANES; i++) rows[i] =
            ((const vec *)x)[order[at + i]] * (real)scale;
        transpose_square(rows);
        real *to = (real *)out + at;
        if (lanes == LANES && width == LANES) {
            UNROLL for (int l = 0; l < LANES; l++) vec_store(to + l * stride, rows[l]);
            continue;
        }
        UNROLL for (int l = 0; l < LANES; l++) held[l] = rows[l];
        for (int l = 0; l < lanes; l++) vec_store_part(to + l * stride, held[l], width);
    }
}

static void load_columns(void *x, const void *in, int64_t stride, int lanes, int64_t n) {
    for (int64_t i = 0; i < n; i++)
        ((cvec *)x)[i] = load_pairs((const real *)in + i * stride, lanes);
}

INLINE cvec *ordered(const void *x, const int32_t *order, int64_t k) {
    return (cvec *)((vec *)x + order[2 * k]);
}

static void store_columns(void *out, int64_t stride, int lanes, const void *x, const int32_t *order,
                          int64_t n, double scale) {
    for (int64_t k = 0; k < n; k++) {
        const cvec z = *ordered(x, order, k);
        store_pairs((real *)out + k * stride, (cvec){z.re * (real)scale, z.im * (real)scale},
                    lanes);
    }
}

static void twiddle(void *x, const int32_t *order, int64_t n, const void *by_lane,
                    const void *factors) {
    for (int64_t k = 0; k < n; k++) {
        cvec *z = ordered(x, order, k);
        *z = c_mul(*z, c_mul(((const cvec *)by_lane)[k], c_splat((const real *)factors + 2 * k)));
    }
}

/* With a = x[k], b = conj(x[n - k]) and t = -i root^k (a - b), the two become (a + b + t) / 2 and
 * conj(a + b - t) / 2. The inverse has the conjugate of that factor. */
INLINE void untangle_pair(cvec *low, cvec *high, cvec root, bool inverse) {
    const real half = 0.5f;
    const cvec a = {low->re * half, low->im * half}, b = {high->re * half, high->im * -half};
    const cvec t = c_mul(c_sub(a, b), (cvec){root.im, inverse ? root.re : -root.re}),
               sum = c_add(a, b);
    *low = c_add(sum, t);
    *high = (cvec){sum.re - t.re, t.im - sum.im};
}

static void untangle(void *x, const int32_t *order, int64_t n, const void *roots, bool inverse) {
    for (int64_t k = 0; k <= n / 2; k++)
        untangle_pair(inverse ? (cvec *)x + k : ordered(x, order, k),
                      inverse ? (cvec *)x + n - k : ordered(x, order, n - k),
                      c_splat((const real *)roots + 2 * k), inverse);
}

INLINE cvec c_reversed(cvec z) {
    return (cvec){SHUFFLE(z.re, z.re, MIRRORED_LANE), SHUFFLE(z.im, z.im, MIRRORED_LANE)};
}

static void untangle_line(void *out, const void *in, int64_t n, int64_t first, int64_t count,
                          const void *roots, const double *factor, bool inverse) {
    const cvec turn = c_splat((real[]){(real)factor[0], (real)factor[1]});
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t k = first + i, mirror = n - k - (LANES - 1);
        cvec low = load_pairs((const real *)in + 2 * k, LANES);
        cvec high = c_reversed(load_pairs((const real *)in + 2 * mirror, LANES));
        untangle_pair(&low, &high, c_mul(turn, load_pairs((const real *)roots + 2 * i, LANES)),
                      inverse);
        store_pairs((real *)out + 2 * k, low, LANES);
        store_pairs((real *)out + 2 * mirror, c_reversed(high), LANES);
    }
}

static void multiply_pairs(void *out, const void *a, const void *b, int64_t count) {
    EACH_VECTOR(count, {
        const cvec x = load_pairs((const real *)a + 2 * at, lanes);
        store_pairs((real *)out + 2 * at, c_mul(x, load_pairs((const real *)b + 2 * at, lanes)),
                    lanes);
    });
}

static const fourier_kernels fourier = {LANES,         fourier_pass,  load_rows, store_rows,
                                        load_columns,  store_columns, twiddle,   untangle,
                                        untangle_line, multiply_pairs};

#endif
