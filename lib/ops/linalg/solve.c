/* Square systems: solve, solve_triangular, inv, slogdet and matrix_power. */
#include "lib/ops/linalg/matrix.h"

#include <math.h>

tn_status rule_matrices(const tn_job *job, bool is_square, matrix_shape *shape) {
    const tn_dims *given = &job->inputs[0]->shape;
    const int rank = given->rank;
    *shape = (matrix_shape){0};
    if (rank < 2 || (is_square && rule_sizes_differ(given->size[rank - 2], given->size[rank - 1])))
        return tn_fail(job->scope, TN_ERROR_SHAPE, "expected %s, not %s",
                       is_square ? "square matrices [..., n, n]" : "matrices [..., m, n]",
                       tn_dims_text(given).text);
    int64_t rows = given->size[rank - 2], columns = given->size[rank - 1];
    if (is_square) rows = columns = rule_known_size(rows, columns);
    *shape = (matrix_shape){dims_part(given, 0, rank - 2), rows, columns,
                            rows < columns ? rows : columns}; /* TN_UNKNOWN is the least */
    return TN_OK;
}

tn_status rule_system(tn_job *job, bool is_square) {
    const tn_dims *b = &job->inputs[1]->shape;
    matrix_shape a;
    if (rule_matrices(job, is_square, &a) != TN_OK) return tn_scope_status(job->scope);
    if (b->rank < 2 || rule_sizes_differ(a.rows, b->size[b->rank - 2]))
        return tn_fail(job->scope, TN_ERROR_SHAPE, "the right side %s must have the rows of %s",
                       tn_dims_text(b).text, tn_dims_text(&job->inputs[0]->shape).text);
    const tn_dims batch = dims_part(b, 0, b->rank - 2);
    if (tn_broadcast_shapes(job->scope, &a.batch, &batch) != TN_OK)
        return tn_fail_context(job->scope, "the batches");
    job->outputs[0]->shape = dims_joined(a.batch, TN_DIMS(a.columns, b->size[b->rank - 1]));
    return TN_OK;
}

static tn_status solve_shapes(tn_job *job) { return rule_system(job, true); }

static tn_status inv_shapes(tn_job *job) {
    matrix_shape a;
    return rule_matrices(job, true, &a) == TN_OK ? rule_same_shape(job) : TN_ERROR_SHAPE;
}

static tn_status slogdet_shapes(tn_job *job) {
    matrix_shape a;
    const tn_status status = rule_matrices(job, true, &a);
    job->outputs[0]->shape = job->outputs[1]->shape = a.batch;
    return status;
}

/* For X = A^-1 B: gB = A^-T gX, and gA = -gB X^T, in the part of A that is read. */
static tn_status solve_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    const bool is_triangular = job->data != NULL, upper = tn_job_int(job, "upper");
    const int unit = tn_job_int(job, "unitriangular") != 0;
    tn_tensor *a = transposed(s, d->inputs[0]), *g = d->output_gradients[0];
    g = d->input_gradients[1] = is_triangular ? tn_solve_triangular(s, a, g, !upper, true, unit)
                                              : compose_binary(s, "solve", a, g);
    if (!d->needed[0]) return tn_scope_status(s);
    g = outer_product(s, tn_neg(s, g), d->outputs[0]);
    if (is_triangular) g = upper ? tn_triu(s, g, unit) : tn_tril(s, g, -unit);
    return give_gradient(s, d, g);
}

static tn_status inv_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    tn_tensor *y = d->outputs[0], *g = tn_neg(s, d->output_gradients[0]);
    return give_gradient(s, d, inner_product(s, y, outer_product(s, g, y)));
}

static tn_status slogdet_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    tn_tensor *g = tn_unsqueeze(s, tn_unsqueeze(s, d->output_gradients[1], -1), -1);
    return give_gradient(s, d, tn_mul(s, g, tn_inv(s, transposed(s, d->inputs[0]))));
}

#define SINGULAR " A pivot of 0 is an error that names the batch item."

const tn_op_def *const solve_ops[] = {
    OPERATOR(.name = "solve",
             .summary = "X with a X = b, for [..., n, n] and [..., n, k], whose batches "
                        "broadcast." SINGULAR,
             .inputs = "a b", ON_MATRICES(0), .shapes = solve_shapes,
             .cases = "[N,3,3]:regular [N,3,1]:-2..2; [7,7]:regular [2,7,N]:-2..2; "
                      "[2,1,1,1]:regular [3,1,2]:-2..2",
             AS_ELIMINATION, .gradient = solve_gradient, .saves = "a result",
             .gradient_name = "LinalgSolveExBackward0"),
    OPERATOR(.name = "solve_triangular",
             .summary = "solve, reading only the lower or upper triangle of a; if unitriangular, "
                        "with ones for its diagonal." SINGULAR,
             .inputs = "a b", ATTRIBUTES(INT_ATTR("upper", 0), INT_ATTR("unitriangular", 0)),
             ON_MATRICES(0), .data = "triangular", .shapes = solve_shapes,
             .cases = "[N,3,3]:definite [N,3,2]:-2..2; [7,7]:definite [2,7,N]:-2..2 upper=1; "
                      "[2,4,4]:-1..1 [4,1]:-2..2 unitriangular=1",
             AS_ELIMINATION, .gradient = solve_gradient, .saves = "a result",
             .gradient_name = "LinalgSolveTriangularBackward0"),
    OPERATOR(.name = "inv", .summary = "The inverse of each matrix in [..., n, n]." SINGULAR,
             .inputs = "input", ON_MATRICES(0), .shapes = inv_shapes,
             .cases = "[N,3,3]:regular; [2,1,8,8]:regular; [1,1]:regular", AS_ELIMINATION,
             .gradient = inv_gradient, .saves = "result", .gradient_name = "LinalgInvExBackward0"),
    OPERATOR(.name = "slogdet",
             .summary = "The sign of each determinant of [..., n, n], and the logarithm of its "
                        "absolute value; for a singular matrix 0 and -inf.",
             .inputs = "input", .output_count = 2, ON_MATRICES(0), .shapes = slogdet_shapes,
             .cases = "[N,3,3]:regular; [2,1,8,8]:regular; [2,0,0]", AS_ELIMINATION,
             .gradient = slogdet_gradient, .saves = "input",
             .gradient_name = "LinalgSlogdetBackward0"),
    NULL,
};

bool is_vector_case(const tn_tensor *a, const tn_tensor *b) {
    bool fits = tn_ndim(b) == tn_ndim(a) - 1;
    for (int d = 0; fits && d < tn_ndim(b); d++)
        fits = !rule_sizes_differ(tn_size(a, d), tn_size(b, d));
    return fits || tn_ndim(b) == 1;
}

/* One matrix for a batch of right sides is factorised once, with those side by side. */
tn_tensor *solve_system(tn_scope *s, const char *op, tn_tensor *a, tn_tensor *b,
                        const tn_attr *attrs, int attr_count) {
    if (!check_tensor(s, op, a) || !check_tensor(s, op, b)) return NULL;
    uint64_t mark = tn_mark(s);
    const bool is_vector = is_vector_case(a, b);
    if (is_vector && tn_ndim(b) > 1 &&
        (tn_size(b, -1) == TN_UNKNOWN || tn_size(a, -2) == TN_UNKNOWN))
        tn_fail(s, TN_ERROR_STATE,
                "%s: the system's size must be known, to tell vectors from matrices", op);
    if (is_vector) b = tn_unsqueeze(s, b, -1);
    const bool is_shared = tn_ndim(a) == 2 && tn_ndim(b) > 2 && is_sized(a) && tn_numel(b) > 0 &&
                           tn_size(a, 0) == tn_size(b, -2);
    tn_dims shape = TN_DIMS();
    if (is_shared) {
        b = tn_movedim(s, b, -2, 0);
        shape = tn_shape(b);
        shape.size[0] = tn_size(a, 1);
        b = tn_flatten(s, b, 1, -1);
    }
    tn_tensor *x = tn_apply(s, op, INPUTS(a, b), attrs, attr_count);
    const char *name = tn_grad_fn_name(x);
    if (is_shared) x = tn_contiguous(s, tn_movedim(s, tn_reshape(s, x, shape), 0, -2));
    if (is_vector) x = tn_squeeze(s, x, TN_DIMS(-1));
    return tn_drop_since(s, mark, with_gradient_name(s, x, name));
}

tn_tensor *tn_solve(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return solve_system(s, "solve", a, b, NO_ATTRS);
}

tn_tensor *tn_solve_triangular(tn_scope *s, tn_tensor *a, tn_tensor *b, bool upper, bool left,
                               bool unitriangular) {
    uint64_t mark = tn_mark(s);
    if (!left) a = transposed(s, a);
    if (!left) b = transposed(s, b);
    tn_tensor *x = tn_apply(
        s, "solve_triangular", INPUTS(a, b),
        ATTRS(tn_attr_int("upper", upper == left), tn_attr_int("unitriangular", unitriangular)));
    if (!left) x = tn_contiguous(s, transposed(s, x));
    return tn_drop_since(s, mark, with_gradient_name(s, x, "LinalgSolveTriangularBackward0"));
}

tn_tensor *tn_cholesky_solve(tn_scope *s, tn_tensor *b, tn_tensor *factor, bool upper) {
    uint64_t mark = tn_mark(s);
    if (upper) factor = transposed(s, factor);
    tn_tensor *y = tn_solve_triangular(s, factor, b, false, true, false);
    return tn_drop_since(s, mark,
                         tn_solve_triangular(s, transposed(s, factor), y, true, true, false));
}

tn_tensor *tn_inv(tn_scope *s, tn_tensor *a) { return compose_unary(s, "inv", a); }

tn_tensor *tn_slogdet(tn_scope *s, tn_tensor *a, tn_tensor **logabsdet) {
    return call_for_pair(s, "slogdet", a, NO_ATTRS, logabsdet);
}

tn_tensor *tn_logdet(tn_scope *s, tn_tensor *a) {
    uint64_t mark = tn_mark(s);
    tn_tensor *logarithm, *sign = tn_slogdet(s, a, &logarithm);
    return tn_drop_since(s, mark,
                         tn_where(s, tn_lt(s, sign, tn_int(s, 0)), tn_float(s, NAN), logarithm));
}

tn_tensor *tn_matrix_power(tn_scope *s, tn_tensor *a, int64_t n) {
    if (check_rank(s, "matrix_power", a, 2, TN_MAX_RANK, "matrices [..., n, n]") > 0 &&
        rule_sizes_differ(tn_size(a, -2), tn_size(a, -1)))
        tn_fail(s, TN_ERROR_SHAPE, "matrix_power: the matrices are not square");
    uint64_t mark = tn_mark(s), left = n < 0 ? 0 - (uint64_t)n : (uint64_t)n;
    tn_tensor *power = n < 0 ? tn_inv(s, a) : a, *y = NULL;
    if (n == 0) y = tn_diag_embed(s, filled_like(s, tn_diagonal(s, a, 0, -2, -1), 1), 0, -2, -1);
    for (; left; left /= 2) {
        if (left % 2) y = y ? tn_matmul(s, y, power) : power;
        if (left > 1) power = tn_matmul(s, power, power);
    }
    return tn_drop_since(s, mark, y == a ? tn_clone(s, a) : y);
}
