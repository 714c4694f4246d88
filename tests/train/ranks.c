/* What mpi.sh runs on each rank. It prints its first error and fails, or prints nothing.
 *
 *   ranks collectives | join
 *   ranks disagree | leave
 *   ranks train CHECKPOINT [STEP]     rank 1 is killed before that step */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/core/plans.h"
#include "tests/host_snapshot.h"

static void expect(tn_scope *s, tn_tensor *got, tn_tensor *expected, const char *what) {
    if (!tn_equal(s, got, expected) || tn_dtype_of(got) != tn_dtype_of(expected))
        tn_fail(s, TN_ERROR_STATE, "%s: got %s", what, tn_tensor_text(s, got, NULL));
}

static tn_tensor *pair(tn_scope *s, float a, float b, tn_dtype dtype) {
    return tn_to(s, FLOATS(s, TN_DIMS(2), a, b), dtype, NULL);
}

static void check_collectives(tn_scope *s, const tn_group *group) {
    static const tn_dtype dtypes[] = {TN_F32, TN_F64, TN_F16, TN_BF16, TN_I8, TN_I32, TN_I64};
    const int rank = tn_group_rank(group);
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        const tn_dtype dtype = dtypes[i];
        tn_tensor *both = tn_to(s, FLOATS(s, TN_DIMS(2, 2), 1, 4, 6, -2), dtype, NULL);
        tn_tensor *x = tn_select(s, both, 1, rank); /* [1, 6] or [4, -2], and strided */
        expect(s, tn_all_reduce(s, group, x, "sum"), pair(s, 5, 4, dtype), "sum");
        expect(s, tn_all_reduce(s, group, x, "max"), pair(s, 4, 6, dtype), "max");
        expect(s, tn_all_reduce(s, group, x, "min"), pair(s, 1, -2, dtype), "min");
        if (tn_dtype_in(dtype, TN_DTYPES_FLOAT))
            expect(s, tn_all_reduce(s, group, x, "mean"), pair(s, 2.5F, 2, dtype), "mean");
        expect(s, tn_broadcast(s, group, x, 1), pair(s, 4, -2, dtype), "broadcast");
        expect(s, tn_all_gather(s, group, x), tn_transpose(s, both, 0, 1), "all_gather");
    }
    tn_tensor *nothing = tn_empty(s, TN_F32, TN_DIMS(0));
    expect(s, tn_all_gather(s, group, nothing), tn_empty(s, TN_F32, TN_DIMS(2, 0)), "nothing");
}

static void check_extremes(tn_scope *s, const tn_group *group) {
    static const tn_dtype dtypes[] = {TN_F32, TN_F64, TN_F16};
    const int rank = tn_group_rank(group);
    tn_tensor *both =
        FLOATS(s, TN_DIMS(2, 5), NAN, 1, -NAN, -INFINITY, -3, 1, NAN, 2, INFINITY, -4);
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        tn_tensor *x = tn_to(s, tn_select(s, both, 0, rank), dtypes[i], NULL);
        tn_tensor *most = tn_to(s, tn_all_reduce(s, group, x, "max"), TN_F32, NULL);
        tn_tensor *least = tn_to(s, tn_all_reduce(s, group, x, "min"), TN_F32, NULL);
        if (!tn_allclose(s, most, FLOATS(s, TN_DIMS(5), NAN, NAN, NAN, INFINITY, -3), 0, 0, true) ||
            !tn_allclose(s, least, FLOATS(s, TN_DIMS(5), NAN, NAN, NAN, -INFINITY, -4), 0, 0, true))
            tn_fail(s, TN_ERROR_STATE, "an extreme of %s loses a NaN", tn_dtype_name(dtypes[i]));
    }
}

/* Five weights of 8 bytes. Rank 1 has no gradient for the last. */
static void check_buckets(tn_scope *s, const tn_group *group, size_t bucket_bytes, int buckets) {
    const int rank = tn_group_rank(group);
    tn_map *parameters = tn_map_new(s);
    for (int i = 0; i < 5; i++) {
        tn_tensor *w = tn_require_grad(s, tn_zeros(s, TN_F32, TN_DIMS(2)));
        tn_map_set(s, parameters, (char[]){(char)('a' + i), 0}, w);
        if (i < 4 || rank == 0) tn_set_grad(s, w, pair(s, (float)i, (float)rank, TN_F32));
    }
    tn_scope *r = tn_record(s);
    tn_average_gradients(r, group, parameters, bucket_bytes);
    for (int i = 0; i < 5; i++)
        tn_output(r, tn_map_name(parameters, i), tn_grad(r, tn_map_tensor(parameters, i)));
    int messages = count_nodes(tn_plan_new(s, tn_graph_finish(s, r), NULL), "all_reduce");
    if (messages != buckets) tn_fail(s, TN_ERROR_STATE, "%d messages, not %d", messages, buckets);
    tn_average_gradients(s, group, parameters, bucket_bytes);
    for (int i = 0; i < 5; i++)
        expect(s, tn_grad(s, tn_map_tensor(parameters, i)),
               i < 4 ? pair(s, (float)i, 0.5F, TN_F32) : pair(s, 2, 0, TN_F32), "a mean gradient");
}

/* Prints the last weights. Rank r learns y = (r + 1) x, so each needs the other's gradients. */
static void train(tn_scope *s, const tn_group *group, const char *checkpoint, long fatal_step) {
    const int rank = tn_group_rank(group);
    tn_tensor *w = tn_require_grad(s, tn_zeros(s, TN_F32, TN_DIMS(3)));
    tn_map *parameters = tn_map_new(s);
    tn_map_set(s, parameters, "w", w);
    tn_optimizer *optimizer =
        tn_optimizer_new(s, "adam", parameters, (tn_attr[]){tn_attr_float("lr", 0.1)}, 1);
    tn_map *state = tn_optimizer_state(s, optimizer);
    if (access(checkpoint, F_OK) == 0) tn_restore(s, state, tn_load_map(s, checkpoint, NULL, 0));
    const int64_t first = tn_item_as_int64(s, tn_map_get(s, state, "optimizer.w.step"));
    for (int64_t step = first; step < 20 && tn_scope_status(s) == TN_OK; step++) {
        if (rank == 1 && step == fatal_step) raise(SIGKILL);
        tn_manual_seed(s, (uint64_t)(2 * step + rank));
        tn_tensor *x = tn_randn(s, TN_F32, TN_DIMS(3));
        tn_backward(s, tn_mse_loss(s, tn_mul(s, w, x), tn_mul(s, x, tn_int(s, rank + 1)), NULL));
        tn_average_gradients(s, group, parameters, 0);
        tn_optimizer_step(s, optimizer);
        if (rank == 0 && step % 5 == 4) tn_save_map(s, checkpoint, state, NULL, 0);
    }
    float last[3];
    if (rank == 0 && tn_to_host(s, w, last, sizeof last, TN_F32) == TN_OK)
        printf("from step %d\n%a %a %a\n", (int)first, last[0], last[1], last[2]);
}

int main(int argc, char **argv) {
    const char *task = argc > 1 ? argv[1] : "";
    tn_scope *s = tn_scope_new(NULL);
    host_snapshot before = take_host_snapshot();
    const tn_group *group = tn_group_join(s, "mpi");
    const char *change = change_since(&before);
    if (change) tn_fail(s, TN_ERROR_STATE, "joining has changed %s", change);
    const int rank = tn_group_rank(group);
    if (strcmp(task, "collectives") == 0) {
        check_collectives(s, group);
        check_extremes(s, group);
        check_buckets(s, group, 0, 1);
        check_buckets(s, group, 16, 3);
        check_buckets(s, group, 1, 5);
    }
    if (strcmp(task, "disagree") == 0 || (strcmp(task, "leave") == 0 && rank == 0))
        tn_all_reduce(s, group, tn_ones(s, TN_F32, TN_DIMS(2 + rank)), "sum");
    if (strcmp(task, "train") == 0 && argc > 2)
        train(s, group, argv[2], argc > 3 ? strtol(argv[3], NULL, 10) : -1);
    const int failed = tn_scope_status(s) != TN_OK;
    if (failed) fprintf(stderr, "%s\n", tn_scope_message(s));
    tn_scope_free(s);
    return failed;
}
