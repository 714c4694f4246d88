/* A lack of memory that passes, or that is only the cache's doing, leaves no trace. */
#include "tests/cuda/apart.h"

enum { SIDE = 64, SMALLEST = 4096, LATER_RUNS = 130 };

/* Takes the device's memory, until the scope is freed. */
static tn_scope *hoard(void) {
    tn_scope *s = scope_on("cuda:0");
    for (int64_t bytes = INT64_C(1) << 32; bytes >= SMALLEST; bytes /= 4) {
        while (tn_empty(s, TN_U8, TN_DIMS(bytes))) continue;
        EXPECT(tn_scope_status(s) == TN_ERROR_MEMORY);
        tn_scope_clear_error(s);
    }
    return s;
}

static tn_tensor *ones(tn_scope *s) { return tn_ones(s, TN_F32, TN_DIMS(SIDE, SIDE)); }

static void run(tn_scope *s, tn_plan *plan, tn_tensor *x, int times) {
    for (int i = 0; i < times; i++) tn_drop(s, run_one(s, plan, x));
}

/* The cache holds all the memory, among it buffers of the size that is needed. */
static tn_scope *scope_with_full_cache(tn_tensor **x) {
    tn_scope *s = logged_scope(), *spare = tn_scope_new(s);
    *x = ones(s);
    for (int i = 0; i < 8; i++) ones(spare);
    EXPECT(holds(s, *x, 1));
    tn_scope_free(hoard());
    tn_scope_free(spare);
    return s;
}

static void test_cublas(void) {
    tn_tensor *x;
    tn_scope *s = scope_with_full_cache(&x);
    EXPECT(holds(s, tn_matmul(s, x, x), SIDE) && logged.declined == 0);
}

static void test_kernel(void) {
    tn_tensor *x;
    tn_scope *s = scope_with_full_cache(&x);
    EXPECT(holds(s, tn_softmax(s, x, 1), 1.0 / SIDE));
}

static void test_cublas_returns(void) {
    tn_scope *s = logged_scope();
    tn_tensor *x = ones(s), *spare = tn_empty(s, TN_U8, TN_DIMS(4 << 20));
    tn_scope *hoarder = hoard();
    tn_drop(s, spare);
    tn_matmul(s, x, x);
    tn_scope_clear_error(s);
    EXPECT(logged.declined == 1);
    tn_scope_free(hoarder);
    EXPECT(holds(s, tn_matmul(s, x, x), SIDE) && logged.declined == 1);
}

/* `spare_bytes` are left during the shortage. */
static void expect_replay_after_shortage(int64_t spare_bytes, bool lasts) {
    tn_scope *s = logged_scope();
    tn_plan *plan = squaring_plan(s, SIDE);
    tn_tensor *x = ones(s), *spare = tn_empty(s, TN_U8, TN_DIMS(spare_bytes));
    EXPECT(holds(s, run_one(s, plan, x), SIDE));
    tn_scope *hoarder = hoard();
    tn_drop(s, spare);
    if (lasts) {
        tn_device_trim(s, "cuda:0");
        for (int i = 0; i < 5; i++, tn_scope_clear_error(s)) run(s, plan, x, 1);
    }
    tn_scope_free(hoarder);
    run(s, plan, x, LATER_RUNS);
    EXPECT(holds(s, run_one(s, plan, x), SIDE) && logged.captures == 1 && logged.declined == 0);
}

static void test_replay_without_any(void) { expect_replay_after_shortage(0, true); }
static void test_replay_without_workspace(void) { expect_replay_after_shortage(16 << 20, true); }
static void test_replay_with_full_cache(void) { expect_replay_after_shortage(0, false); }

int main(void) {
    apart(test_cublas, "cuBLAS gets the memory that is only cached");
    apart(test_kernel, "and so does a kernel that is being loaded");
    apart(test_cublas_returns, "cuBLAS comes back once there is room");
    apart(test_replay_without_any, "so does the replay of a plan");
    apart(test_replay_without_workspace, "with no slower kernel in it");
    apart(test_replay_with_full_cache, "and it gets cached memory too");
    return tap_done();
}
