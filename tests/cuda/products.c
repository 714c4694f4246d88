/* Matrix products on the emulator: large batches, operands that cuBLAS cannot read where they lie,
 * and TN_PRECISION_FAST. With the argument `large`, where the emulator only counts: tensors past
 * 2^31 elements. */
#include <math.h>

#include "tests/cuda/emulated.h"

/* Small integers, whose products and sums are exact. */
static tn_tensor *integers(tn_scope *s, tn_dtype dtype, tn_dims shape) {
    tn_tensor *host = tn_empty_host(s, TN_F32, shape);
    float *values = tn_data_ptr(host);
    for (int64_t i = 0; values && i < tn_numel(host); i++)
        values[i] = (float)(i * i % 1009 % 5 - 2);
    return tn_to(s, host, dtype, tn_scope_device(s));
}

typedef tn_tensor *product(tn_scope *s);

/* The heads and the batch do not make one dimension. */
static tn_tensor *of_heads(tn_scope *s) {
    tn_tensor *a = tn_transpose(s, integers(s, TN_F16, TN_DIMS(2, 96, 4, 64)), 1, 2);
    return tn_matmul(s, a, integers(s, TN_F16, TN_DIMS(4, 64, 96)));
}

static tn_tensor *of_long_batch(tn_scope *s) {
    tn_tensor *x = integers(s, TN_F32, TN_DIMS(65541, 9, 7));
    return tn_matmul(s, x, tn_transpose(s, x, 1, 2));
}

static tn_tensor *of_tiny_matrices(tn_scope *s) {
    return tn_matmul(s, integers(s, TN_F32, TN_DIMS(2000, 3, 3)),
                     integers(s, TN_F32, TN_DIMS(2000, 3, 4)));
}

static tn_tensor *of_long_vectors(tn_scope *s) {
    return tn_matmul(s, integers(s, TN_I32, TN_DIMS(2, 50001)),
                     integers(s, TN_I32, TN_DIMS(50001)));
}

static void check(product *compute, long library_calls, long least_groups, const char *name) {
    tn_scope *s = scope_on("cuda"), *host = scope_on("cpu");
    const long products = COUNTED(products), groups = COUNTED(groups);
    tn_tensor *y = on_cpu(s, compute(s));
    const long calls = COUNTED(products) - products;
    conclude(s,
             y && tn_allclose(host, y, compute(host), 0, 0, false) && calls == library_calls &&
                 COUNTED(groups) - groups >= least_groups,
             name);
    tn_scope_free(host);
    tn_scope_free(s);
}

/* The sum of `k` times 1 + 2^-12, which TF32 rounds to 1. */
static float sum_of(tn_scope *s, int64_t k) {
    tn_tensor *y = tn_matmul(s, tn_full(s, 1 + 0x1p-12, TN_F32, TN_DIMS(8, k)),
                             tn_ones(s, TN_F32, TN_DIMS(k, 8)));
    const float *values = tn_data(s, on_cpu(s, y), TN_F32);
    return values ? values[0] : NAN;
}

static void test_precision(void) {
    tn_scope *s = scope_on("cuda");
    const bool is_exact = sum_of(s, 32) == 32 + 0x1p-7;
    tn_scope_set_precision(s, TN_PRECISION_FAST);
    conclude(s, is_exact && sum_of(s, 32) == 32 && sum_of(s, 4) == 4 + 0x1p-10,
             "only under fast does an eager product round to TF32, and never a short one");
    tn_scope_free(s);
}

static void test_large(tn_dtype dtype, tn_dims a, tn_dims b, long launches, const char *name) {
    tn_scope *s = scope_on("cuda");
    const long before = COUNTED(kernels);
    tn_matmul(s, tn_empty(s, dtype, a), tn_empty(s, dtype, b));
    tn_synchronize(s);
    conclude(s, COUNTED(kernels) - before == launches, name);
    tn_scope_free(s);
}

int main(int count, char **words) {
    (void)words;
    if (count > 1) {
        test_large(TN_F16, TN_DIMS(70000, 64), TN_DIMS(64, 50000), 2,
                   "a result past 2^31 is halved");
        test_large(TN_F16, TN_DIMS(64, 70000), TN_DIMS(70000, 50000), 1, "a factor is not");
        test_large(TN_I8, TN_DIMS(2, 50000, 50000), TN_DIMS(2, 50000, 64), 2, "a batch of such is");
        return tap_done();
    }
    check(of_heads, 1, 0, "operands are copied to where cuBLAS can read them");
    check(of_long_batch, 2, 0, "a batch past cuBLAS's limit is halved");
    check(of_tiny_matrices, 0, 100, "many tiny matrices go to a kernel of ours");
    check(of_long_vectors, 0, 24, "a few long sums are split");
    test_precision();
    return tap_done();
}
