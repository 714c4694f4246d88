/* What the recorded cases of indexing cannot show: repeated indices, threads, and failed writes. */
#include "tests/tap.h"

/* Row i of the values is all i, so a row ends with the last i that names it, or with their sum. */
static void test_repeats(tn_scope *s) {
    enum { ROWS = 50, WIDTH = 700, WRITES = 400 };
    tn_scope_set_threads(s, 3);
    tn_tensor *numbers = tn_arange(s, 0, WRITES, 1, TN_I64),
              *rows = tn_remainder(s, numbers, tn_int(s, ROWS));
    tn_tensor *values = tn_expand(s, tn_unsqueeze(s, numbers, 1), TN_DIMS(WRITES, WIDTH));
    tn_tensor *x = tn_zeros(s, TN_I64, TN_DIMS(ROWS, WIDTH)),
              *turns = tn_view(s, tn_contiguous(s, values), TN_DIMS(-1, ROWS, WIDTH));
    tap_ok(tn_equal(s, tn_index_put(s, x, &rows, 1, values, true),
                    tn_sum(s, turns, TN_DIMS(0), false)),
           "on several threads, values for one row all add up");
    tap_ok(tn_equal(s, tn_index_put_(s, x, &rows, 1, values, false), tn_select(s, turns, 0, -1)),
           "and without accumulate the last one stays");
}

static void test_failed_write(tn_scope *s) {
    tn_tensor *x = tn_zeros(s, TN_F32, TN_DIMS(3));
    tn_assign_(s, x, "[0, 3]", NULL, 0, tn_int(s, 1));
    tap_failed(s, TN_ERROR_INDEX, "index 3 is out of range", "an index past the end is named");
    tap_tensor(s, x, TN_DIMS(3), VALUES(0, 0, 0), 0, "and nothing has been written");
    tn_index_by(s, x, "?, ?", &x, 1);
    tap_failed(s, TN_ERROR_ARGUMENT, "more ? than tensors", "each ? needs a tensor");
    tn_index_by(s, x, "0", &x, 1);
    tap_failed(s, TN_ERROR_ARGUMENT, "more tensors than ?", "and each tensor a ?");
}

static void test_overlap(tn_scope *s) {
    tn_tensor *x = tn_arange(s, 0, 4, 1, TN_I64);
    tap_tensor(s, tn_assign_(s, x, "[1, 2, 3, 0]", NULL, 0, x), TN_DIMS(4), VALUES(3, 0, 1, 2), 0,
               "values that are the target are read first");
    tap_tensor(s, tn_assign_(s, x, "?", &x, 1, tn_arange(s, 0, 4, 1, TN_I64)), TN_DIMS(4),
               VALUES(1, 2, 3, 0), 0, "and so are such indices");
}

static tn_status count_labels(tn_scope *s, void *counts, tn_tensor *const *labels,
                              tn_tensor **outputs) {
    outputs[0] = tn_clone(s, counts);
    tn_index_put_(s, counts, labels, 1, tn_int(s, 1), true);
    return tn_scope_status(s);
}

static void test_capture(tn_scope *s) {
    tn_tensor *counts = tn_zeros(s, TN_F32, TN_DIMS(3)), *before = NULL;
    tn_function *f = tn_capture(s, count_labels, counts, 1, 1);
    for (int64_t i = 0; i < 6; i++) {
        tn_tensor *labels = tn_ints(s, (int64_t[]){i % 2, -1}, 2);
        tn_function_call(s, f, &labels, 1, &before, 1);
    }
    tap_tensor(s, counts, TN_DIMS(3), VALUES(3, 3, 6), 0,
               "a captured function updates a tensor at each call");
    tap_tensor(s, before, TN_DIMS(3), VALUES(3, 2, 5), 0, "after it has read it");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    test_repeats(s);
    test_failed_write(s);
    test_overlap(s);
    test_capture(s);
    tn_scope_free(s);
    return tap_done();
}
