/* Products in every dtype, at shapes and strides that reach each way of cutting up their work. */
#include "tests/tap.h"

#include <string.h>

typedef struct product {
    const char *name;
    int64_t batches, m, k, n;
} product;

static const product products[] = {
    {"several blocks of k and panels", 1, 21, 531, 83},
    {"one column", 1, 591, 33, 1},
    {"wide results", 1, 10, 35, 530},
    {"tall results", 1, 400, 33, 34},
    {"a long odd k in bf16 pairs", 1, 9, 1027, 33},
    {"one row", 1, 1, 300, 530},
    {"a few rows", 2, 5, 2100, 19},
    {"many short rows", 1, 2900, 3, 3},
    {"short rows that widen", 2, 67, 2, 4},
    {"short rows that narrow", 1, 70, 8, 2},
    {"tiny matrices", 1100, 3, 3, 3},
    {"tiny vectors", 700, 4, 4, 1},
    {"small matrices", 40, 8, 17, 16},
    {"a batch of dots", 90, 1, 70, 1},
    {"one long dot", 1, 1, 140001, 1},
    {"a long sum into few results", 1, 2, 66000, 2},
};

enum { PLAIN, TRANSPOSED, STEPPED, SHARED, LAYOUTS };

/* Small whole numbers have exact sums in any order. */
static tn_tensor *operand(tn_scope *s, tn_dtype dtype, tn_dims shape, int layout, bool whole) {
    tn_dims stored = shape;
    if (layout == TRANSPOSED) stored = TN_DIMS(shape.size[0], shape.size[2], shape.size[1]);
    if (layout == STEPPED) stored.size[2] *= 2;
    if (layout == SHARED) stored.size[0] = 1;
    const bool is_float = tn_dtype_in(dtype, TN_DTYPES_FLOAT);
    const int64_t bound = is_float ? 2 : INT64_C(1) << 40;
    tn_tensor *x =
        whole ? tn_randint(s, -bound, bound + 1, TN_I64, stored) : tn_randn(s, TN_F32, stored);
    x = tn_to(s, x, dtype, NULL);
    if (layout == TRANSPOSED) return tn_transpose(s, x, 1, 2);
    return layout == STEPPED ? tn_slice(s, x, 2, 1, INT64_MAX, 2) : tn_expand(s, x, shape);
}

/* With one batch it is a linear layer, so that there is a bias. */
static tn_tensor *multiply(tn_scope *s, tn_tensor *a, tn_tensor *b, const char *backend,
                           int threads) {
    tn_scope *own = tn_scope_new(s);
    tn_scope_set_backends(own, backend);
    tn_scope_set_fallback(own, TN_FALLBACK_NONE);
    tn_scope_set_threads(own, threads);
    if (tn_size(a, 0) > 1 || tn_size(b, 2) == 1) return tn_matmul(own, a, b);
    tn_tensor *weight = tn_transpose(own, tn_select(own, b, 0, 0), 0, 1);
    return tn_linear(own, a, weight, tn_select(own, weight, 1, 0));
}

static bool same_bits(tn_tensor *a, tn_tensor *b) {
    const size_t bytes = (size_t)(tn_numel(a) * tn_dtype_bits(tn_dtype_of(a)) / 8);
    return a && b && memcmp(tn_data_ptr(a), tn_data_ptr(b), bytes) == 0;
}

static bool is_right(tn_scope *s, const product *p, tn_dtype dtype, int layout, bool whole) {
    tn_tensor *a = operand(s, dtype, TN_DIMS(p->batches, p->m, p->k), layout, whole);
    tn_tensor *b =
        operand(s, dtype, TN_DIMS(p->batches, p->k, p->n), (layout + (int)dtype) % LAYOUTS, whole);
    tn_tensor *got = multiply(s, a, b, "simd", 3);
    if (!whole) return same_bits(got, multiply(s, a, b, "simd", 1));
    tn_tensor *expected = multiply(s, a, b, "reference", 1);
    return got && expected &&
           tn_item_as_double(s, tn_sum(s, tn_ne(s, got, expected), TN_DIMS(), false)) == 0;
}

/* Their two batch dimensions do not merge, and have other strides in each operand. */
static void check_heads_times_vectors(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_tensor *a = tn_transpose(s, tn_randint(s, -9, 9, TN_I64, TN_DIMS(2, 4, 8, 8)), 2, 3);
    tn_tensor *steps = tn_randint(s, -9, 9, TN_I64, TN_DIMS(2, 3, 4, 8, 1));
    tn_tensor *b = tn_select(s, steps, 1, 0);
    tap_ok(same_bits(multiply(s, a, b, "simd", 1), multiply(s, a, b, "reference", 1)),
           "matrices times vectors are the reference's over two batch dimensions");
    tn_scope_free(s);
}

int main(void) {
    static const tn_dtype dtypes[] = {TN_F32, TN_F64, TN_F16, TN_BF16,
                                      TN_I64, TN_I32, TN_I16, TN_U8};
    for (const product *p = products; p < products + sizeof products / sizeof *p; p++) {
        bool right = true, steady = true;
        for (int i = 0; i < 8 * LAYOUTS; i++) {
            tn_scope *s = tn_scope_new(NULL);
            tn_manual_seed(s, (uint64_t)i);
            const tn_dtype dtype = dtypes[i / LAYOUTS];
            if (!is_right(s, p, dtype, i % LAYOUTS, true)) {
                tap_note("%s in layout %d differs %s", tn_dtype_name(dtype), i % LAYOUTS,
                         tn_scope_message(s));
                right = false;
            }
            if (tn_dtype_in(dtype, TN_DTYPES_FLOAT))
                steady &= is_right(s, p, dtype, i % LAYOUTS, false);
            tn_scope_free(s);
        }
        tap_ok(right, "a product with %s is the reference's in every dtype", p->name);
        tap_ok(steady, "and has the same bits on one thread and on three");
    }
    check_heads_times_vectors();
    return tap_done();
}
