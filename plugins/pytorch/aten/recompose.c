/* Putting together what run_decompositions() takes apart, so that a plan fuses it as it does the
 * whole. That needs to know which symbolic sizes are equal, which the file tells and a graph does
 * not. The calls that are left without a user go when a plan is made. */
#include <math.h>

#include "plugins/pytorch/ops/ops.h"

enum { LONGEST_CHAIN = 16 };

static aten_cell *operand(const aten_call *c, int index) { return c->parameters[index].value.cell; }

/* The cell behind any clones, and views that change nothing. */
static const aten_cell *original(const aten_cell *cell) {
    for (int i = 0; i < LONGEST_CHAIN && cell && cell->maker && operand(cell->maker, 0) &&
                    operand(cell->maker, 0)->tensor == cell->tensor;
         i++)
        cell = operand(cell->maker, 0);
    return cell;
}

static bool is_op(const aten_call *c, const char *name) {
    return c && position_among(name, c->op->names) >= 0;
}

/* The call that made the cell, if it is one of this operator. */
static const aten_call *made_by(const aten_cell *cell, const char *name) {
    cell = original(cell);
    return cell && is_op(cell->maker, name) ? cell->maker : NULL;
}

/* Whether the first `count` sizes are certainly the same. */
static bool agree(const int64_t *a, const int64_t *b, int count) {
    for (int i = 0; i < count; i++)
        if (a[i] != b[i] || a[i] == TN_UNKNOWN) return false;
    return true;
}

/* What the cell is a reshape of, if that has the rank and the batch of `result`, and keeps the
 * cell's last `kept` sizes. */
static const aten_cell *unfolded(const aten_cell *cell, const tn_dims *result, int kept) {
    const tn_dims *folded = cell ? cell->sizes : NULL;
    int batch = result->rank - kept;
    if (!folded || folded->rank < kept || batch < 0) return NULL;
    for (int i = 0; cell && i < LONGEST_CHAIN; i++) {
        const tn_dims *sizes = cell->sizes;
        if (sizes && sizes->rank == result->rank && agree(sizes->size, result->size, batch) &&
            agree(sizes->size + batch, folded->size + folded->rank - kept, kept))
            return cell;
        const aten_call *reshape = made_by(cell, "_unsafe_view");
        cell = reshape ? operand(reshape, 0) : NULL;
    }
    return NULL;
}

/* The cell before an expansion of its batch. */
static const aten_cell *unexpanded(const aten_cell *cell) {
    const aten_call *expansion = made_by(cell, "expand");
    const tn_dims *before = expansion ? operand(expansion, 0)->sizes : NULL, *now = cell->sizes;
    bool keeps_matrices = before && before->rank >= 2 &&
                          agree(before->size + before->rank - 2, now->size + now->rank - 2, 2);
    return keeps_matrices ? operand(expansion, 0) : cell;
}

/* With the last two dimensions exchanged, which may undo how it was made. */
static tn_tensor *transposed(tn_scope *s, const aten_cell *cell) {
    const aten_call *permute = made_by(cell, "permute");
    const aten_value *order = permute ? arg(permute, "dims") : aten_none();
    int rank = order->count;
    bool undoes = rank >= 2;
    for (int i = 0; i < rank; i++)
        undoes &= order->items[i]->integer == (i < rank - 2 ? i : 2 * rank - 3 - i);
    return undoes ? permute->x : tn_transpose(s, cell->tensor, -2, -1);
}

/* The bias of a product that is a linear layer, TN_NONE if it has none, and else NULL. */
static tn_tensor *bias_of(const aten_call *product) {
    if (is_op(product, "mm")) return made_by(operand(product, 1), "permute") ? TN_NONE : NULL;
    bool is_layer = is_op(product, "addmm") && arg_is(product, "alpha", 1) &&
                    arg_is(product, "beta", 1) && tn_ndim(product->x) == 1 &&
                    tn_size(product->x, 0) != TN_UNKNOWN &&
                    tn_size(product->x, 0) == tn_size(arg(product, "b")->tensor, 1);
    return is_layer ? product->x : NULL;
}

/* addmm or mm, with the rows in the shape of `result` unless that is NULL. */
static tn_tensor *linear(tn_scope *s, const aten_call *product, const tn_dims *result) {
    tn_tensor *bias = bias_of(product);
    int first = bias != TN_NONE;
    const aten_cell *x = bias ? operand(product, first) : NULL;
    if (x && result) x = unfolded(x, result, 1);
    return x ? tn_linear(s, x->tensor, transposed(s, operand(product, first + 1)), bias) : NULL;
}

/* Finds the factors of a reshape that gives a bmm its batch back. */
static bool find_factors(const aten_call *reshape, const aten_cell **a, const aten_cell **b) {
    const aten_call *product =
        reshape && reshape->promises ? made_by(operand(reshape, 0), "bmm") : NULL;
    if (!product) return false;
    const tn_dims *result = &reshape->promises->sizes, *folded = operand(reshape, 0)->sizes;
    *a = unfolded(operand(product, 0), result, 2);
    *b = unfolded(operand(product, 1), result, 2);
    if (!*a || !*b || !folded || !agree(folded->size + 1, result->size + result->rank - 2, 2))
        return false;
    *b = unexpanded(*b);
    return true;
}

/* The scores under where(not(any(not(scores == -inf))), 0, softmax(scores)), or NULL. */
static const aten_cell *safely_softmaxed(const aten_cell *weights) {
    static const char *const tests[] = {"logical_not", "any", "logical_not", "eq"};
    const aten_call *choice = made_by(weights, "where"), *test = choice;
    if (!choice || choice->parameter_count != 3) return NULL;
    const aten_call *zeros = made_by(operand(choice, 1), "full_like");
    const aten_call *softmax = made_by(operand(choice, 2), "_softmax");
    for (int i = 0; test && i < COUNT_OF(tests); i++) {
        test = made_by(operand(test, 0), tests[i]);
        if (i == 1 && test && !(arg_is(test, "dim", -1) && arg_is(test, "keepdim", 1))) return NULL;
    }
    bool fits = test && zeros && softmax && arg_is(test, "other", -INFINITY) &&
                arg_is(zeros, "fill_value", 0) && arg_is(softmax, "dim", -1) &&
                test->x == softmax->x;
    return fits ? operand(softmax, 0) : NULL;
}

static const aten_cell *unscaled(const aten_cell *cell, double *scale) {
    const aten_call *product = made_by(cell, "mul");
    const aten_value *factor = product ? arg(product, "other") : aten_none();
    if (factor->kind != ATEN_FLOAT || factor->tensor || !isnormal(factor->real) || !product->x)
        return cell;
    *scale *= factor->real;
    return operand(product, 0);
}

/* The mask of bools that an added one was made of, or else that itself. */
static tn_tensor *plainest_mask(const aten_cell *mask) {
    const aten_call *choice = made_by(mask, "where");
    if (!choice || choice->parameter_count != 3) return mask->tensor;
    const aten_call *seen = made_by(operand(choice, 1), "scalar_tensor");
    const aten_call *hidden = made_by(operand(choice, 2), "scalar_tensor");
    bool fits = seen && hidden && arg_is(seen, "s", 0) && arg_is(hidden, "s", -INFINITY);
    return fits && tn_dtype_of(choice->x) == TN_BOOL ? choice->x : mask->tensor;
}

static tn_tensor *attention(tn_scope *s, const aten_cell *weights, const aten_cell *value) {
    const aten_cell *scores = safely_softmaxed(weights), *query, *key;
    const aten_call *sum = made_by(scores, "add");
    bool is_masked = sum && arg_is(sum, "alpha", 1) && operand(sum, 1) &&
                     tn_dtype_of(operand(sum, 1)->tensor) == tn_dtype_of(value->tensor);
    if (!find_factors(made_by(is_masked ? operand(sum, 0) : scores, "_unsafe_view"), &query, &key))
        return NULL;
    double scale = 1;
    query = unscaled(query, &scale);
    key = unscaled(key, &scale);
    if (!isnormal((float)scale) || tn_dtype_of(query->tensor) != tn_dtype_of(value->tensor))
        return NULL;
    return tn_scaled_dot_product_attention(s, query->tensor, transposed(s, key), value->tensor,
                                           is_masked ? plainest_mask(operand(sum, 1)) : TN_NONE,
                                           false, scale, false);
}

static tn_tensor *reshaped_product(aten_call *c) {
    tn_scope *s = c->s;
    const aten_cell *folded = original(operand(c, 0)), *a, *b;
    const tn_dims *result = &c->promises->sizes;
    if (!find_factors(c, &a, &b)) {
        bool keeps_rows = folded->sizes && folded->sizes->rank == 2 && result->rank > 0 &&
                          agree(folded->sizes->size + 1, result->size + result->rank - 1, 1);
        return keeps_rows && folded->maker ? linear(s, folded->maker, result) : NULL;
    }
    tn_tensor *whole = attention(s, a, b);
    if (whole) return whole;
    if (tn_ndim(b->tensor) == 2 && made_by(b, "permute"))
        return tn_linear(s, a->tensor, transposed(s, b), TN_NONE);
    return tn_matmul(s, a->tensor, b->tensor);
}

/* x, if the cell is clamp(clamp(x + 3, 0), None, 6); else NULL. */
static const aten_cell *under_hard_gate(const aten_cell *cell) {
    const aten_call *high = made_by(cell, "clamp");
    const aten_call *low = high ? made_by(operand(high, 0), "clamp") : NULL;
    const aten_call *sum = low ? made_by(operand(low, 0), "add") : NULL;
    bool fits = sum && arg_is(high, "max", 6) && !has_arg(high, "min") && arg_is(low, "min", 0) &&
                !has_arg(low, "max") && arg_is(sum, "other", 3) && arg_is(sum, "alpha", 1) &&
                tn_dtype_in(tn_dtype_of(sum->x), TN_DTYPES_FLOAT);
    return fits ? operand(sum, 0) : NULL;
}

static tn_tensor *hard_activation(aten_call *c) {
    if (!arg_is(c, "other", 6) || has_arg(c, "rounding_mode")) return NULL;
    const aten_call *product = made_by(operand(c, 0), "mul");
    const aten_cell *x = under_hard_gate(product ? operand(product, 1) : operand(c, 0));
    if (!x || (product && product->x != x->tensor)) return NULL;
    return (product ? tn_hardswish : tn_hardsigmoid)(c->s, x->tensor);
}

tn_tensor *aten_recompose(aten_call *c) {
    /* After a write, a cell need not hold what its maker gave. */
    if (!c->promises || !c->x || c->importer->write_count) return NULL;
    if (is_op(c, "_unsafe_view")) return reshaped_product(c);
    if (is_op(c, "addmm") || is_op(c, "mm")) return linear(c->s, c, NULL);
    if (is_op(c, "true_divide")) return hard_activation(c);
    return NULL;
}
