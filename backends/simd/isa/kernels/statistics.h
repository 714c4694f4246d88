/* The micro-kernels that normalise in training. See isa/training.h. */
#ifndef TENON_SIMD_ISA_KERNELS_STATISTICS_H
#define TENON_SIMD_ISA_KERNELS_STATISTICS_H

#include "backends/simd/isa/kernels/vector.h"

INLINE real *reals(const void *array) { return (real *)array; }

/* Two of each sum, for alternate vectors, hide the additions' latency. */
typedef struct sum_pair {
    vec sums, products;
} sum_pair;

INLINE void add_channel_terms(sum_pair *to, const channel_block *b, int64_t at, int lanes,
                              vec centre) {
    const vec x = b->planar ? vec_load_n_or(reals(b->x) + at, lanes, centre[0])
                            : vec_load_n(reals(b->x) + at, lanes);
    const vec d = x - centre, g = b->g ? vec_load_n(reals(b->g) + at, lanes) : d;
    to->sums += g;
    to->products = vec_fma(g, d, to->products);
}

INLINE void planar_sums(const channel_block *b) {
    const vec centre = vec_splat(*reals(b->centre));
    sum_pair even = {vec_zero(), vec_zero()}, odd = even;
    for (int64_t r = 0; r < b->rows; r++) {
        int64_t at = r * b->stride;
        const int64_t end = at + b->width;
        for (; at + 2 * LANES <= end; at += 2 * LANES) {
            add_channel_terms(&even, b, at, LANES, centre);
            add_channel_terms(&odd, b, at + LANES, LANES, centre);
        }
        for (; at < end; at += LANES) add_channel_terms(&even, b, at, lanes_of(end - at), centre);
    }
    *reals(b->sums) = vec_reduce_add(even.sums + odd.sums);
    *reals(b->products) = vec_reduce_add(even.products + odd.products);
}

/* A few rows at a time, so that memory is read nearly in order. */
INLINE void interleaved_sums(const channel_block *b) {
    enum { ROWS = 16 };
    for (int64_t first = 0; first < b->rows; first += ROWS) {
        const int64_t end = first + ROWS < b->rows ? first + ROWS : b->rows;
        EACH_VECTOR(b->width, {
            const vec centre = vec_load_n(reals(b->centre) + at, lanes);
            sum_pair part = {vec_zero(), vec_zero()};
            for (int64_t r = first; r < end; r++) {
                add_channel_terms(&part, b, r * b->stride + at, lanes, centre);
            }
            if (first) part.sums += vec_load_n(reals(b->sums) + at, lanes);
            if (first) part.products += vec_load_n(reals(b->products) + at, lanes);
            vec_store_n(reals(b->sums) + at, part.sums, lanes);
            vec_store_n(reals(b->products) + at, part.products, lanes);
        });
    }
}

static void channel_sums(const channel_block *given) {
    const channel_block b = *given;
    if (b.planar)
        planar_sums(&b);
    else
        interleaved_sums(&b);
}

INLINE vec channel_values(const real *values, int64_t at, int lanes, bool planar) {
    return planar ? vec_splat(*values) : vec_load_n(values + at, lanes);
}

INLINE void affine_rows(const channel_block b, bool planar) {
    for (int64_t row = 0; row < b.rows * b.stride; row += b.stride) {
        EACH_VECTOR(b.width, {
            vec y = channel_values(b.shift, at, lanes, planar);
            if (b.g) {
                const vec g = vec_load_n(reals(b.g) + row + at, lanes);
                y = vec_fma(g, channel_values(b.g_scale, at, lanes, planar), y);
            }
            const vec x = vec_load_n(reals(b.x) + row + at, lanes);
            const vec d = x - channel_values(b.centre, at, lanes, planar);
            y = vec_fma(d, channel_values(b.scale, at, lanes, planar), y);
            vec_store_n(reals(b.out) + row + at, y, lanes);
        });
    }
}

static void channel_affine(const channel_block *b) {
    if (b->planar)
        affine_rows(*b, true);
    else
        affine_rows(*b, false);
}

INLINE vec weighted(vec g, const real *weight, int64_t at, int lanes) {
    return weight ? g * vec_load_n(weight + at, lanes) : g;
}

static void norm_gradient(const norm_gradient_rows *given) {
    const norm_gradient_rows n = *given;
    const real *x = n.x, *gradient = n.g;
    real *of_x = n.of_x, *of_weight = n.of_weight, *of_bias = n.of_bias;
    const real share = 1 / (real)n.width;
    for (int64_t r = 0; r < n.rows; r++, x += n.width, gradient += n.width, of_x += n.width) {
        vec total = vec_zero(), squares = total, h_total = total, products = total;
        if (n.centred) EACH_VECTOR(n.width, total += vec_load_n(x + at, lanes));
        const real mean = vec_reduce_add(total) / (real)n.width;
        EACH_VECTOR(n.width, {
            const vec d = vec_load_n_or(x + at, lanes, mean) - mean;
            const vec h = weighted(vec_load_n(gradient + at, lanes), n.weight, at, lanes);
            squares = vec_fma(d, d, squares);
            products = vec_fma(h, d, products);
            h_total += h;
        });
        const real gain =
            1 / BY_PRECISION(sqrtf, sqrt)(vec_reduce_add(squares) * share + (real)n.eps);
        const real h_mean = n.centred ? vec_reduce_add(h_total) * share : 0;
        const real slope = vec_reduce_add(products) * share * gain;
        EACH_VECTOR(n.width, {
            const vec normal = (vec_load_n(x + at, lanes) - mean) * gain;
            const vec g = vec_load_n(gradient + at, lanes), h = weighted(g, n.weight, at, lanes);
            vec_store_n(of_x + at, (h - normal * slope - h_mean) * gain, lanes);
            vec_store_n(of_weight + at, vec_fma(g, normal, vec_load_n(of_weight + at, lanes)),
                        lanes);
            vec_store_n(of_bias + at, g + vec_load_n(of_bias + at, lanes), lanes);
        });
    }
}

#endif
