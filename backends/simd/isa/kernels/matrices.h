/* The kernels of isa/matrices.h. Where lanes would branch apart, they select. */
#ifndef TENON_SIMD_ISA_KERNELS_MATRICES_H
#define TENON_SIMD_ISA_KERNELS_MATRICES_H

#include "backends/simd/isa/kernels/vector.h"

#include <float.h>

enum { MAX_SWEEPS = 60 };

/* y -= factor * x. It is not fused, so that a multiple of a row cancels as its quotient says. */
INLINE void subtract_row(vec *y, vec factor, const vec *x, int count) {
    for (int i = 0; i < count; i++) {
        const vec product = factor * x[i];
        y[i] -= product;
    }
}

static vec dot_rows(const vec *x, const vec *y, int count) {
    vec sum = vec_zero();
    for (int i = 0; i < count; i++) sum = vec_fma(x[i], y[i], sum);
    return sum;
}

/* Exchanges two rows in the lanes where a < b. */
static void swap_if_less(vec a, vec b, vec *x, vec *y, int count) {
    for (int i = 0; i < count; i++) {
        const vec held = x[i];
        x[i] = vec_if_less(a, b, y[i], held);
        y[i] = vec_if_less(a, b, held, y[i]);
    }
}

static void set_identity(vec *x, int rows, int columns) {
    for (int i = 0; i < rows * columns; i++) x[i] = vec_zero();
    for (int i = 0; i < rows && i < columns; i++) x[i * columns + i] = vec_splat(1);
}

static void eliminate(void *matrix, int n, int width, void *sign) {
    vec *a = matrix, swaps = vec_splat(1);
    for (int c = 0; c < n - 1; c++) {
        vec *top = a + c * width + c, largest = vec_abs(*top), best = vec_zero();
        for (int r = 1; r < n - c; r++) {
            const vec size =
                vec_if_nan(top[r * width], vec_splat(INFINITY), vec_abs(top[r * width]));
            best = vec_if_less(largest, size, vec_splat(r), best);
            largest = vec_max(size, largest);
        }
        swaps = vec_if_less(vec_zero(), best, -swaps, swaps);
        for (int r = 1; r < n - c; r++) {
            const vec is_best = vec_if_equal(best, vec_splat(r), vec_splat(1), vec_zero());
            if (n < 8 || !vec_all_at_most(is_best, vec_zero()))
                swap_if_less(vec_zero(), is_best, top, top + r * width, width - c);
        }
        const vec pivot = vec_if_equal(*top, vec_zero(), vec_splat(1), *top);
        for (int r = 1; r < n - c; r++)
            subtract_row(top + r * width + 1, top[r * width] / pivot, top + 1, width - c - 1);
    }
    *(vec *)sign = swaps;
}

static void substitute(void *matrix, int n, int width) {
    vec *a = matrix;
    for (int c = n - 1; c >= 0; c--) {
        vec *x = a + c * width + n;
        for (int j = 0; j < width - n; j++) x[j] /= a[c * width + c];
        for (int r = 0; r < c; r++) subtract_row(a + r * width + n, a[r * width + c], x, width - n);
    }
}

static void cholesky(void *matrix, int n) {
    vec *a = matrix;
    for (int c = 0; c < n; c++) {
        const vec *above = a + c * n;
        const vec root = a[c * n + c] = vec_sqrt(above[c] - dot_rows(above, above, c));
        for (int r = c + 1; r < n; r++)
            a[r * n + c] = (a[r * n + c] - dot_rows(a + r * n, above, c)) / root;
    }
}

static void normalize_matrix(void *matrix, int count, void *scale) {
    vec *a = matrix, largest = vec_splat(DBL_MIN), probe = vec_zero();
    for (int i = 0; i < count; i++) {
        largest = vec_max(vec_abs(a[i]), largest);
        probe = vec_probe_finite(probe, a[i]);
    }
    largest = vec_min(largest, vec_splat(1 / DBL_MIN));
    largest = (vec)((uvec)largest >> FRACTION_BITS << FRACTION_BITS);
    const vec inverse = 1 / largest;
    for (int i = 0; i < count; i++) a[i] *= inverse;
    *(vec *)scale = largest + probe;
}

/* x -= tau (v . x) v for each of `rows`, which lie `m` apart. v[0] stands for 1. */
static void reflect_rows(vec *x, int rows, int m, const vec *v, vec tau, int length) {
    for (; rows > 0; rows--, x += m) {
        const vec factor = tau * (x[0] + dot_rows(v + 1, x + 1, length - 1));
        x[0] -= factor;
        subtract_row(x + 1, factor, v + 1, length - 1);
    }
}

static void householder(void *columns, int n, int m, void *basis, int count, void *taus) {
    vec *x = columns, *tau = taus;
    const int least = n < m ? n : m;
    for (int c = 0; c < least; c++) {
        vec *v = x + c * m + c;
        const vec below = dot_rows(v + 1, v + 1, m - c - 1), tiny = vec_splat(DBL_MIN);
        const vec beta = -vec_copysign(vec_sqrt(vec_fma(v[0], v[0], below)), v[0]);
        const vec inverse = vec_if_less(below, tiny, vec_zero(), 1 / (v[0] - beta));
        tau[c] = vec_if_less(below, tiny, vec_zero(), (beta - v[0]) / beta);
        v[0] = vec_if_less(below, tiny, v[0], beta);
        for (int i = 1; i < m - c; i++) v[i] *= inverse;
        reflect_rows(v + m, n - c - 1, m, v, tau[c], m - c);
    }
    set_identity(basis, count, m);
    for (int c = least - 1; c >= 0 && count > 0; c--)
        reflect_rows((vec *)basis + c * m + c, count - c, m, x + c * m + c, tau[c], m - c);
}

typedef struct rotation {
    vec cosine, sine, tangent;
} rotation;

/* The one that makes [pp pq; pq qq] diagonal; none at all where pq is 0. */
INLINE rotation rotation_for(vec pp, vec qq, vec pq) {
    const vec half = (qq - pp) * 0.5;
    const vec root = vec_sqrt(vec_fma(half, half, pq * pq)), sum = vec_abs(half) + root;
    const vec rise = (vec)((uvec)pq ^ ((uvec)half & SIGN_BIT));
    const vec inverse = 1 / vec_sqrt(2 * root * sum);
    return (rotation){vec_if_equal(pq, vec_zero(), vec_splat(1), sum * inverse),
                      vec_if_equal(pq, vec_zero(), vec_zero(), rise * inverse),
                      vec_if_equal(pq, vec_zero(), vec_zero(), rise / sum)};
}

INLINE void rotate_rows(vec *p, vec *q, int count, rotation r) {
    for (int i = 0; i < count; i++) {
        const vec held = p[i];
        p[i] = vec_fma(r.cosine, held, -r.sine * q[i]);
        q[i] = vec_fma(r.sine, held, r.cosine * q[i]);
    }
}

/* Sorts the keys upwards, and with them the rows of x[n, m] and turns[n, width]. */
static void sort_rows(vec *keys, int n, vec *x, int m, vec *turns, int width) {
    for (int i = 0; i < n; i++)
        for (int j = i + 1; j < n; j++) {
            const vec first = keys[i], second = keys[j];
            swap_if_less(second, first, keys + i, keys + j, 1);
            swap_if_less(second, first, x + i * m, x + j * m, m);
            swap_if_less(second, first, turns + i * width, turns + j * width, width);
        }
}

static bool diagonalize(void *matrix, int n, void *values, void *product, int width) {
    vec *a = matrix, *turns = product;
    set_identity(turns, n, width);
    bool has_turned = true;
    for (int sweep = 0; has_turned && sweep < MAX_SWEEPS; sweep++) {
        has_turned = false;
        for (int p = 0; p < n; p++)
            for (int q = p + 1; q < n; q++) {
                const vec pp = a[p * n + p], qq = a[q * n + q], given = a[p * n + q];
                const vec pq =
                    vec_if_less(vec_splat(DBL_EPSILON / 16), vec_abs(given), given, vec_zero());
                if (vec_all_at_most(vec_abs(pq), vec_zero())) continue;
                const rotation r = rotation_for(pp, qq, pq);
                rotate_rows(a + p * n, a + q * n, n, r);
                a[p * n + p] = pp - r.tangent * pq;
                a[q * n + q] = qq + r.tangent * pq;
                a[p * n + q] = a[q * n + p] = given - pq;
                for (int i = 0; i < n; i++) {
                    a[i * n + p] = a[p * n + i];
                    a[i * n + q] = a[q * n + i];
                }
                rotate_rows(turns + p * width, turns + q * width, width, r);
                has_turned = true;
            }
    }
    for (int i = 0; i < n; i++) ((vec *)values)[i] = a[i * n + i];
    sort_rows(values, n, a, 0, turns, width);
    return !has_turned;
}

static bool orthogonalize(void *rows, int n, int m, void *values, void *product, int width) {
    const double noise = DBL_EPSILON * DBL_EPSILON;
    vec *x = rows, *turns = product, *lengths = values;
    set_identity(turns, n, width);
    bool has_turned = true;
    for (int sweep = 0; has_turned && sweep < MAX_SWEEPS; sweep++) {
        has_turned = false;
        for (int p = 0; p < n; p++)
            for (int q = p + 1; q < n; q++) {
                vec pp = vec_zero(), qq = pp, pq = pp;
                for (int i = 0; i < m; i++) {
                    pp = vec_fma(x[p * m + i], x[p * m + i], pp);
                    qq = vec_fma(x[q * m + i], x[q * m + i], qq);
                    pq = vec_fma(x[p * m + i], x[q * m + i], pq);
                }
                pq = vec_if_less(noise * (m + 4) * pp * qq, pq * pq, pq, vec_zero());
                pq = vec_if_less(vec_splat(noise / 256), vec_min(pp, qq), pq, vec_zero());
                if (vec_all_at_most(vec_abs(pq), vec_zero())) continue;
                const rotation r = rotation_for(pp, qq, pq);
                rotate_rows(x + p * m, x + q * m, m, r);
                rotate_rows(turns + p * width, turns + q * width, width, r);
                has_turned = true;
            }
    }
    for (int i = 0; i < n; i++) lengths[i] = -vec_sqrt(dot_rows(x + i * m, x + i * m, m));
    sort_rows(lengths, n, x, m, turns, width);
    for (int i = 0; i < n; i++) lengths[i] = -lengths[i];
    return !has_turned;
}

static const matrix_kernels small_matrices = {LANES,       eliminate,        substitute,
                                              cholesky,    normalize_matrix, householder,
                                              diagonalize, orthogonalize};

#endif
