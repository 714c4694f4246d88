/* tn_lstm and tn_gru: a call of `recurrent` for each direction of each layer. */
#include "lib/ops/wrapper.h"

enum { HIDDEN, CELL, STATES };

typedef struct stack {
    const char *kind;
    tn_tensor *first[STATES];
    tn_tensor **last[STATES]; /* where the caller wants them, or NULL */
    tn_tensor *const *params;
    int count;
    int64_t layers;
    double dropout;
    bool has_biases, train, bidirectional, batch_first;
} stack;

/* Gives the number of runs, one for each direction of each layer; 0 after an error. */
static int check_stack(tn_scope *s, const stack *a, int rank) {
    const int each = a->has_biases ? 4 : 2, directions = a->bidirectional ? 2 : 1;
    if (!a->params || a->layers < 1 || a->layers > a->count ||
        a->count != a->layers * directions * each)
        tn_fail(s, TN_ERROR_ARGUMENT,
                "%s: expected %d params for each of %lld layers, not %d in all", a->kind,
                directions * each, (long long)a->layers, a->params ? a->count : 0);
    if (!(a->dropout >= 0 && a->dropout <= 1))
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: dropout is %g, not in [0, 1]", a->kind, a->dropout);
    const int runs = a->count / each;
    for (int i = 0; i < STATES; i++) {
        if (a->first[i] == TN_NONE) continue;
        check_rank(s, a->kind, a->first[i], rank, rank, "a state of the input's rank");
        const int64_t given = tn_size(a->first[i], 0);
        if (given != runs && given != TN_UNKNOWN)
            tn_fail(s, TN_ERROR_SHAPE, "%s: layers * directions is %d, but a state has %lld",
                    a->kind, runs, (long long)given);
    }
    return tn_scope_status(s) == TN_OK ? runs : 0;
}

/* Gives the output [T, N, H] of one run, and stores its last states [N, H]. */
static tn_tensor *run_one(tn_scope *s, const stack *a, tn_tensor *x, int run, tn_tensor **last) {
    const int each = a->has_biases ? 4 : 2;
    tn_tensor *inputs[1 + 4 + STATES] = {x}, *results[1 + STATES];
    for (int i = 0; i < 4; i++) inputs[1 + i] = i < each ? a->params[run * each + i] : TN_NONE;
    for (int i = 0; i < STATES; i++) {
        tn_tensor *state = a->first[i] == TN_NONE ? TN_NONE : tn_select(s, a->first[i], 0, run);
        inputs[1 + 4 + i] = tn_ndim(a->first[i]) == 2 ? tn_unsqueeze(s, state, 0) : state;
    }
    tn_call(
        s, tn_op_find("recurrent"), inputs, 1 + 4 + STATES,
        ATTRS(tn_attr_string("kind", a->kind), tn_attr_int("reverse", a->bidirectional && run % 2)),
        results, 1 + STATES);
    last[HIDDEN] = results[1 + HIDDEN];
    last[CELL] = results[1 + CELL];
    return results[0];
}

static tn_tensor *run_stack(tn_scope *s, const stack *a, tn_tensor *x) {
    const uint64_t mark = tn_mark(s);
    const int rank = check_rank(s, a->kind, x, 2, 3, "an input with or without a batch");
    const int runs = check_stack(s, a, rank), directions = a->bidirectional ? 2 : 1;
    tn_tensor **ends = tn_scope_alloc(s, (size_t)runs, STATES * sizeof *ends); /* [STATES][runs] */
    if (rank == 2)
        x = tn_unsqueeze(s, x, 1);
    else if (a->batch_first)
        x = tn_transpose(s, x, 0, 1);
    for (int run = 0; ends && run < runs; run += directions) {
        tn_tensor *outputs[2], *last[STATES];
        if (run) x = tn_dropout(s, x, a->dropout, a->train);
        for (int d = 0; d < directions; d++) {
            outputs[d] = run_one(s, a, x, run + d, last);
            for (int i = 0; i < STATES; i++) ends[i * runs + run + d] = last[i];
        }
        x = directions == 2 ? tn_cat(s, outputs, 2, 2) : outputs[0];
    }
    if (rank == 2)
        x = tn_select(s, x, 1, 0);
    else if (a->batch_first)
        x = tn_transpose(s, x, 0, 1);
    tn_tensor *results[1 + STATES] = {x};
    for (int i = 0; ends && i < STATES; i++)
        if (a->last[i])
            results[1 + i] = (rank == 2 ? tn_cat : tn_stack)(s, ends + (size_t)i * runs, runs, 0);
    return hand_over(s, mark, results, a->last, 1 + STATES);
}

tn_tensor *tn_lstm(tn_scope *s, tn_tensor *x, tn_tensor *h0, tn_tensor *c0,
                   tn_tensor *const *params, int count, bool has_biases, int64_t num_layers,
                   double dropout, bool train, bool bidirectional, bool batch_first, tn_tensor **hn,
                   tn_tensor **cn) {
    const stack a = {"lstm",  {h0, c0},   {hn, cn}, params,        count,      num_layers,
                     dropout, has_biases, train,    bidirectional, batch_first};
    return run_stack(s, &a, x);
}

tn_tensor *tn_gru(tn_scope *s, tn_tensor *x, tn_tensor *h0, tn_tensor *const *params, int count,
                  bool has_biases, int64_t num_layers, double dropout, bool train,
                  bool bidirectional, bool batch_first, tn_tensor **hn) {
    const stack a = {"gru",   {h0, TN_NONE}, {hn, NULL}, params,        count,      num_layers,
                     dropout, has_biases,    train,      bidirectional, batch_first};
    return run_stack(s, &a, x);
}
