/* The device's memory: its cache, its limit, running out of it, and tensors past 2^31 elements. */
#include <stdlib.h>

#include "tests/opencl/support.h"

#define DEVICE "opencl:0"
enum { MEBI = 1 << 20 };

static tn_tensor *mebibytes(tn_scope *s, int64_t count) {
    return tn_empty(s, TN_U8, TN_DIMS(count * MEBI));
}

static uint64_t bytes_held(void) {
    tn_device_usage usage = usage_of(DEVICE);
    return usage.bytes_in_use + usage.bytes_cached;
}

static void test_cache(void) {
    tn_scope *s = scope_on(DEVICE);
    tap_int((int64_t)bytes_held(), 0, "nothing is taken before it is needed");
    size_t offset;
    tn_tensor *first = mebibytes(s, 4);
    void *buffer = tn_device_buffer(s, first, &offset);
    tap_int((int64_t)usage_of(DEVICE).bytes_in_use, 4 * MEBI, "a tensor counts as in use");
    tn_drop(s, first);
    tn_device_usage usage = usage_of(DEVICE);
    tap_ok(usage.bytes_in_use == 0 && usage.bytes_cached == 4 * MEBI &&
               usage.peak_bytes == 4 * MEBI,
           "once freed it counts as cached, and the peak stays");
    tn_tensor *second = tn_empty(s, TN_F32, TN_DIMS(MEBI - 100));
    tap_ok(tn_device_buffer(s, second, &offset) == buffer && bytes_held() == 4 * MEBI,
           "a tensor of nearly that size gets the same buffer");
    tn_drop(s, mebibytes(s, 1));
    tn_device_trim(s, DEVICE);
    tap_int((int64_t)bytes_held(), 4 * MEBI, "trimming gives back the cache and nothing else");

    uint64_t most = 0;
    for (int size = 1; size <= 128; size++) {
        tn_drop(s, mebibytes(s, size));
        if (bytes_held() > most) most = bytes_held();
    }
    tap_ok(most < 1024 * MEBI, "ever larger tensors, 8 GiB in all, leave a bounded cache");
    tap_succeeded(s, "none of that fails");
    tn_scope_free(s);
}

/* Each buffer is freed, and taken again, while the work that uses it is still queued. */
static void test_reuse_in_flight(void) {
    tn_scope *s = scope_on(DEVICE);
    tn_tensor *total = tn_zeros(s, TN_F32, TN_DIMS(50000));
    tn_device_trim(s, DEVICE);
    tn_device_usage before = usage_of(DEVICE);
    for (int i = 1; i <= 100; i++) {
        uint64_t mark = tn_mark(s);
        tn_add_(s, total, tn_neg(s, tn_full(s, i, TN_F32, TN_DIMS(50000))));
        tn_drop_since(s, mark, NULL);
    }
    tap_ok(usage_of(DEVICE).downloads == before.downloads && usage_of(DEVICE).bytes_cached < MEBI,
           "a loop of eager calls reads nothing back, and lives on a few buffers");
    tap_tensor(s, tn_slice(s, total, 0, 0, 50000, 49999), TN_DIMS(2), VALUES(-5050, -5050), 0,
               "and its result is right");
    tn_scope_free(s);
}

static void test_long_queue(void) {
    tn_scope *s = scope_on(DEVICE);
    tn_tensor *x = tn_zeros(s, TN_F32, TN_DIMS(2000)), *one = tn_ones(s, TN_F32, TN_DIMS(1));
    for (int i = 0; i < 5000; i++) tn_add_(s, x, one);
    tap_tensor(s, tn_narrow(s, x, 0, 1999, 1), TN_DIMS(1), VALUES(5000), 0,
               "so many launches that the host is held back all run");
    tn_scope_free(s);
}

static tn_plan *outer_sum(tn_scope *s) {
    tn_scope *recording = tn_record(s);
    tn_tensor *x = tn_input(recording, "x", TN_F32, TN_DIMS(TN_UNKNOWN), 0);
    tn_tensor *square = tn_add(recording, tn_unsqueeze(recording, x, 1), x);
    tn_output(recording, "total", tn_sum(recording, square, TN_DIMS(), false));
    return tn_plan_new(s, tn_graph_finish(s, recording), NULL);
}

static void test_limit(void) {
    setenv("TENON_MEMORY_LIMIT", "16M", 1);
    tn_scope *s = scope_on(DEVICE);
    unsetenv("TENON_MEMORY_LIMIT");
    tn_device_trim(s, DEVICE);
    tn_tensor *kept = tn_from_data(s, (float[]){1, 2}, TN_F32, TN_DIMS(2)), *total;
    tn_drop(s, mebibytes(s, 10));
    tn_tensor *large = mebibytes(s, 12);
    tap_ok(large && bytes_held() <= 16 * MEBI, "the cache makes way under TENON_MEMORY_LIMIT");
    mebibytes(s, 6);
    tap_failed(s, TN_ERROR_MEMORY, "TENON_MEMORY_LIMIT", "passing the limit is an error");
    tn_drop(s, large);

    tn_plan *plan = outer_sum(s);
    tn_plan_run(s, plan, (tn_tensor *[]){tn_ones(s, TN_F32, TN_DIMS(3000))}, 1, &total, 1);
    tap_failed(s, TN_ERROR_MEMORY, "out of memory on opencl:0", "so is a run that needs too much");
    tn_plan_run(s, plan, &kept, 1, &total, 1);
    tap_tensor(s, total, TN_DIMS(), VALUES(12), 0, "the plan and older tensors are unharmed");
    tn_scope_free(s);
    tap_int((int64_t)usage_of(DEVICE).bytes_in_use, 0, "and no memory is lost");
}

static void test_exhaustion(void) {
    tn_scope *s = scope_on(DEVICE);
    tn_tensor *x = tn_ones(s, TN_F32, TN_DIMS(MEBI));
    tn_add(s, tn_unsqueeze(s, x, 1), x);
    tap_failed(s, TN_ERROR_MEMORY, "out of memory on opencl:0", "4 TiB are more than there is");
    tap_tensor(s, tn_sum(s, x, TN_DIMS(), false), TN_DIMS(), VALUES(MEBI), 0, "work goes on");
    tn_scope_free(s);
}

/* Only a few of its pages are ever touched. */
static void test_huge(void) {
    const int64_t step = INT64_C(1) << 30;
    tn_scope *s = scope_on(DEVICE);
    tn_tensor *huge = tn_empty(s, TN_U8, TN_DIMS(2 * step + 128));
    if (!huge) {
        tap_skip("tensors past 2^31 elements", tn_scope_message(s));
        tn_scope_free(s);
        return;
    }
    tn_tensor *spread = tn_slice(s, huge, 0, 3, INT64_MAX, step);
    tn_copy_(s, spread, tn_from_data(s, (uint8_t[]){1, 2, 3}, TN_U8, TN_DIMS(3)));
    tap_tensor(s, tn_mul(s, spread, spread), TN_DIMS(3), VALUES(1, 4, 9), 0,
               "elementwise operators reach across more than 2^31 elements");
    tap_tensor(s, tn_amax(s, tn_narrow(s, huge, 0, 2 * step + 3, 1), TN_DIMS(), false), TN_DIMS(),
               VALUES(3), 0, "any operator takes a view that starts past 2^31");
    tap_tensor(s, tn_sum(s, spread, TN_DIMS(), false), TN_DIMS(), VALUES(6), 0, "so do reductions");
    tap_tensor(s, tn_cumsum(s, spread, 0), TN_DIMS(3), VALUES(1, 3, 6), 0, "scans");
    tap_tensor(s, tn_argsort(s, spread, 0, true), TN_DIMS(3), VALUES(2, 1, 0), 0, "sorts");
    tap_tensor(s, tn_flip(s, spread, TN_DIMS(0)), TN_DIMS(3), VALUES(3, 2, 1), 0, "flips");
    tn_tensor *places = tn_ints(s, (int64_t[]){2 * step + 3, 3, 2 * step + 3}, 3);
    places = tn_to(s, places, TN_DTYPE_DEFAULT, DEVICE);
    tap_tensor(s, tn_index_select(s, huge, 0, places), TN_DIMS(3), VALUES(3, 1, 3), 0, "gathers");
    tn_index_put_(s, huge, &places, 1, tn_ones(s, TN_U8, TN_DIMS(3)), true);
    tap_tensor(s, spread, TN_DIMS(3), VALUES(2, 2, 5), 0, "and scatters");

    tn_tensor *table = tn_view(s, huge, TN_DIMS(-1, 64));
    tn_tensor *last = tn_full(s, (double)(tn_size(table, 0) - 1), TN_I64, TN_DIMS(1));
    tn_index_put_(s, table, &last, 1, tn_full(s, 7, TN_U8, TN_DIMS(1, 64)), false);
    tap_tensor(s, tn_sum(s, tn_index_select(s, table, 0, last), TN_DIMS(), false), TN_DIMS(),
               VALUES(7 * 64), 0, "a table's last row is written and read");
    tap_tensor(s, tn_matmul(s, spread, spread), TN_DIMS(), VALUES(33), 0, "products reach as far");
    tn_scope_free(s);
}

int main(void) {
    require_opencl();
    test_cache();
    test_reuse_in_flight();
    test_long_queue();
    test_limit();
    test_exhaustion();
    test_huge();
    return tap_done();
}
