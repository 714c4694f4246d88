/* The lower and upper triangles of matrices: tril and triu. */
#include "lib/ops/gradient.h"

static tn_status triangle_shapes(tn_job *job) {
    int64_t diagonal;
    bool known;
    if (job->inputs[0]->shape.rank < 2)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "needs at least 2 dimensions, not %s",
                       tn_dims_text(&job->inputs[0]->shape).text);
    rule_same_shape(job);
    return rule_host_int(job, 1, &diagonal, &known);
}

/* job->data names the comparison of column - row with the diagonal that holds for what stays. */
static tn_status decompose_triangle(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    tn_tensor *x = inputs[0];
    int64_t diagonal = 0;
    bool known;
    rule_host_int(job, 1, &diagonal, &known);
    tn_tensor *rows = compose_unary(s, "arange", tn_int(s, tn_size(x, -2)));
    tn_tensor *columns = compose_unary(s, "arange", tn_int(s, tn_size(x, -1)));
    tn_tensor *stays = compose_binary(s, job->data, tn_sub(s, columns, tn_unsqueeze(s, rows, 1)),
                                      tn_int(s, diagonal));
    return compose_finish(s, job, tn_where(s, stays, x, tn_bool(s, false)), outputs);
}

#define TRIANGLE(comparison)                                                                       \
    .inputs = "input diagonal#?", .shapes = triangle_shapes, .decompose = decompose_triangle,      \
    .gradient = gradient_alike, .data = (comparison),                                              \
    .cases = "[3,N]; [N,4] (1); [2,4,5] (-2); [3,3] (9); [0,3]"

const tn_op_def *const triangle_ops[] = {
    OPERATOR(.name = "tril",
             .summary = "The input, with 0 where column - row > diagonal (by default 0).",
             TRIANGLE("le")),
    OPERATOR(.name = "triu",
             .summary = "The input, with 0 where column - row < diagonal (by default 0).",
             TRIANGLE("ge")),
    NULL,
};

#define TRIANGLE_CALL(function, op, apply)                                                         \
    tn_tensor *function(tn_scope *s, tn_tensor *x, int64_t diagonal) {                             \
        uint64_t mark = tn_mark(s);                                                                \
        return tn_drop_since(s, mark, apply(s, op, INPUTS(x, tn_int(s, diagonal)), NO_ATTRS));     \
    }

TRIANGLE_CALL(tn_tril, "tril", tn_apply)
TRIANGLE_CALL(tn_triu, "triu", tn_apply)
TRIANGLE_CALL(tn_tril_, "tril", call_in_place)
TRIANGLE_CALL(tn_triu_, "triu", call_in_place)
