/* The micro-kernels of Winograd's inner product. See isa/paired.h and isa/gemm_ukernel.h. */
#include "backends/simd/isa/avx512/vector.h"

enum { MAX_VECTORS = PAIRED_NR / LANES };

#define EACH_ACC(statement)                                                                        \
    UNROLL for (int r = 0; r < m; r++) UNROLL for (int v = 0; v < vectors; v++)(statement)

/* The tile takes every register and all four units, so the order of its work is fixed here. */
#define TRIPLE_PRODUCT(add, multiply)                                                              \
    __asm__ volatile(add " %3, %7, %1\n\t" add " %4, %6, %2\n\t" multiply                          \
                         " %5, %8, %0\n\t" multiply " %1, %2, %0"                                  \
                     : "+v"(sum), "=&v"(first), "=&v"(second)                                      \
                     : "v"(a[0]), "v"(a[1]), "v"(a[2]), "v"(b[0]), "v"(b[1]), "v"(b[2]))

/* sum + (a0 + b1)(a1 + b0) + a2 b2 */
INLINE vec add_triple(gemm_type type, const vec a[TRIPLE], const vec b[TRIPLE], vec sum) {
    vec first, second;
    if (type == GEMM_PAIRED_F32) TRIPLE_PRODUCT("vaddps", "vfmadd231ps");
#ifdef HAVE_DOT_INSTRUCTIONS
    if (type == GEMM_PAIRED_I16) TRIPLE_PRODUCT("vpaddw", "vpdpwssd");
#endif
    return sum;
}

INLINE void triple_update(vec acc[MR][MAX_VECTORS], const float *const a[MR], int64_t k,
                          const float *b, int64_t ldb, gemm_type type, int m, int vectors) {
    vec b_words[MAX_VECTORS][TRIPLE], a_words[TRIPLE];
    UNROLL for (int i = 0; i < TRIPLE; i++) {
        UNROLL for (int v = 0; v < vectors; v++) b_words[v][i] = vec_load(b + i * ldb + v * LANES);
    }
    UNROLL for (int r = 0; r < m; r++) {
        UNROLL for (int i = 0; i < TRIPLE; i++) a_words[i] = vec_splat(a[r][k + i]);
        UNROLL for (int v = 0; v < vectors; v++) {
            acc[r][v] = add_triple(type, a_words, b_words[v], acc[r][v]);
        }
    }
}

/* Rows [first, first + m) of the tile. A vector past the last column reads on into the next row of
 * B, or of its scales, and is not stored. */
INLINE void register_tile(const gemm_tile *t, int first, bool pairs, gemm_type type, int m,
                          int vectors) {
    static const float none[PAIRED_NR];
    const float *a[MR], *b = t->b;
    UNROLL for (int r = 0; r < m; r++) a[r] = t->a[first + r] + *t->a_offsets;
    vec acc[MR][MAX_VECTORS];
    const bool has_terms = pairs && t->b_terms;
    const float *terms = has_terms ? t->b_terms : none;
    UNROLL for (int r = 0; r < m; r++) {
        const vec term =
            vec_splat(*(has_terms ? t->a[first + r] + t->scale_offset + ROW_TERM : none));
        UNROLL for (int v = 0; v < vectors; v++) {
            const vec other = vec_load(terms + v * LANES);
            acc[r][v] = type == GEMM_PAIRED_F32 ? term + other : (vec)((uvec)term + (uvec)other);
        }
    }

    const int64_t ldb = vectors == MAX_VECTORS ? PAIRED_NR : t->ldb,
                  step = TRIPLE * t->prefetch_step;
    const int64_t paired_end = pairs ? t->k - (TRIPLE - 1) : 0;
    uintptr_t b_next = t->prefetch;
    int64_t k = 0;
    for (; k < paired_end; k += TRIPLE, b += TRIPLE * ldb, b_next += (uintptr_t)step) {
        __builtin_prefetch((const void *)b_next, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
        OPAQUE(k);
        OPAQUE(b);
        triple_update(acc, a, k, b, ldb, type, m, vectors);
    }
    OPAQUE(t);
    for (; k < t->k; k++, b += ldb) {
        EACH_ACC(acc[r][v] =
                     vec_dot_add(type, vec_splat(a[r][k]), vec_load(b + v * LANES), acc[r][v]));
    }

    vec scales[MAX_VECTORS];
    int lanes[MAX_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) {
        lanes[v] = t->n > v * LANES ? lanes_of(t->n - v * LANES) : 0;
        scales[v] = vec_load(t->b_scales + v * LANES);
    }
    const float *init = t->init ? t->init + first * t->ld_init : none;
    const int64_t ld_init = t->init ? t->ld_init : 0;
    UNROLL for (int r = 0; r < m; r++, init += ld_init) {
        const vec scale = vec_splat(t->a[first + r][t->scale_offset + ROW_SCALE]);
        UNROLL for (int v = 0; v < vectors; v++) {
            const vec start = vec_load_part(init + v * LANES, lanes[v]);
            acc[r][v] = type == GEMM_PAIRED_F32
                            ? vec_ldexp(acc[r][v], scale + scales[v]) + start
                            : vec_fma(__builtin_convertvector((ivec)acc[r][v], vec) * scale,
                                      scales[v], start);
        }
    }
    if (t->residual) {
        const float *residual = t->residual + first * t->ld_residual;
        EACH_ACC(acc[r][v] += vec_load_part(residual + r * t->ld_residual + v * LANES, lanes[v]));
    }
    if (t->low != -INFINITY) EACH_ACC(acc[r][v] = vec_max(vec_splat(t->low), acc[r][v]));
    if (t->high != INFINITY) EACH_ACC(acc[r][v] = vec_min(vec_splat(t->high), acc[r][v]));
    const int64_t ldc = t->ldc;
    float *const c = t->c + first * ldc;
    EACH_ACC(vec_store_part(c + r * ldc + v * LANES, acc[r][v], lanes[v]));
}

typedef void rows_kernel(const gemm_tile *t, int first, bool pairs);

#define ROWS_KERNEL(name, type, m, vectors)                                                        \
    static void name##_##m##_##vectors(const gemm_tile *t, int first, bool pairs) {                \
        register_tile(t, first, pairs || (type) == GEMM_PAIRED_I16, type, m, vectors);             \
    }
#define HEIGHT_KERNELS(name, type, m) ROWS_KERNEL(name, type, m, 2) ROWS_KERNEL(name, type, m, 3)
#define HEIGHT_ENTRY(name, type, m) {name##_##m##_2, name##_##m##_3},
#define EACH_HEIGHT(X, name, type)                                                                 \
    X(name, type, 1)                                                                               \
    X(name, type, 2) X(name, type, 3) X(name, type, 4) X(name, type, 5) X(name, type, 6)

/* Defines name[m - 1][whether the panel is whole]. */
#define ROWS_KERNELS(name, type)                                                                   \
    EACH_HEIGHT(HEIGHT_KERNELS, name, type)                                                        \
    static rows_kernel *const name[MR][2] = {EACH_HEIGHT(HEIGHT_ENTRY, name, type)};

ROWS_KERNELS(f32_rows, GEMM_PAIRED_F32)

static bool is_paired_row(const gemm_tile *t, int row) {
    return !isnan(t->a[row][t->scale_offset + ROW_TERM]);
}

/* Each run of rows of one kind is a tile, so that no row's sums depend on its neighbours. */
void gemm_paired_f32_6x48_avx512(const gemm_tile *t) {
    for (int first = 0, end = 0; first < t->m; first = end) {
        const bool pairs = is_paired_row(t, first);
        while (end < t->m && is_paired_row(t, end) == pairs) end++;
        f32_rows[end - first - 1][t->ldb == PAIRED_NR](t, first, pairs);
    }
}

#ifdef HAVE_DOT_INSTRUCTIONS
ROWS_KERNELS(i16_rows, GEMM_PAIRED_I16)

void gemm_paired_i16_6x48_avx512(const gemm_tile *t) {
    i16_rows[t->m - 1][t->ldb == PAIRED_NR](t, 0, true);
}
#endif
