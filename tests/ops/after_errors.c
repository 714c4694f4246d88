/* After an error, whatever a call gives can be passed on, up to the one check at the end. */
#include "tests/tap.h"

static void check_list(tn_scope *s, tn_list list, const char *name) {
    bool is_blank = list.count == 0 && !list.items[list.count - 1] && !list.items[4095] &&
                    !tn_matmul(s, list.items[0], list.items[1]);
    tap_ok(is_blank && tn_scope_status(s) != TN_OK, "the items of a failed %s are NULL", name);
}

static void test_lists(tn_scope *s, tn_tensor *x) {
    const int64_t sizes[] = {1, 2};
    check_list(s, tn_chunk(s, x, 3, 5), "chunk");
    check_list(s, tn_split(s, x, 2, 0), "split");
    check_list(s, tn_split_with_sizes(s, x, sizes, 2, 0), "split_with_sizes");
    check_list(s, tn_tensor_split(s, x, 2, 0), "tensor_split");
    check_list(s, tn_tensor_split_at(s, x, sizes, 2, 0), "tensor_split_at");
    check_list(s, tn_unbind(s, x, 0), "unbind");
    check_list(s, tn_meshgrid(s, (tn_tensor *[]){x, x}, 2, "ij"), "meshgrid");
}

/* Each starts as a tensor, as a stand-in for what an unset variable holds. */
static void test_further_results(tn_scope *s, tn_tensor *stale) {
    enum { COUNT = 16 };
    tn_tensor *x = NULL, *results[COUNT], **next = results;
    for (int i = 0; i < COUNT; i++) results[i] = stale;
    const tn_dims two = TN_DIMS(2), none = TN_DIMS();
    tn_max_dim(s, x, 0, false, next++);
    tn_min_dim(s, x, 0, false, next++);
    tn_sort(s, x, 0, false, next++);
    tn_topk(s, x, 1, 0, true, true, next++);
    tn_unique(s, x, next, next + 1);
    next += 2;
    tn_max_pool1d(s, x, two, none, none, none, false, next++);
    tn_max_pool2d(s, x, two, none, none, none, false, next++);
    tn_max_pool3d(s, x, two, none, none, none, false, next++);
    tn_gradients(s, x, &x, 1, NULL, next++);
    tn_call(s, tn_op_find("neg"), &x, 1, NULL, 0, next++, 1);
    tn_graph_call(s, NULL, &x, 1, next++, 1);
    tn_plan_run(s, NULL, &x, 1, next++, 1);
    tn_function_call(s, NULL, &x, 1, next++, 1);
    tn_cond(s, x, NULL, NULL, next++, 1);
    tn_loop(s, x, x, NULL, &x, 1, next++, 1);
    for (int i = 0; i < COUNT; i++) tap_ok(!results[i], "further result %d is NULL", i);
}

static void test_subscripts(tn_scope *s, tn_tensor *x) {
    static const char *const lists[] = {"[0,2]", " [1]", "[]", "[0, 2],", ":, [0, 2]", "[0], 1:"};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        tn_index(s, x, lists[i]);
        tap_failed(s, TN_ERROR_ARGUMENT, "", "the list in \"%s\" is refused", lists[i]);
    }
    tn_index(s, x, "[0,2]");
    tap_failed(s, TN_ERROR_ARGUMENT, "tn_index_select", "with the call that takes one");
    tap_tensor(s, tn_index(s, x, "0,2"), TN_DIMS(), VALUES(2), 0, "two integers are an element");
    tap_tensor(s, tn_index(s, x, "[1:, 0]"), TN_DIMS(2), VALUES(3, 6), 0,
               "brackets round a slice are no list");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_tensor *x = tn_view(s, tn_arange(s, 0, 9, 1, TN_F32), TN_DIMS(3, 3));
    test_lists(s, x);
    test_further_results(s, x);
    tap_failed(s, TN_ERROR_INDEX, "chunk", "and the first error is the one that is kept");
    test_subscripts(s, x);
    tn_scope_free(s);
    return tap_done();
}
