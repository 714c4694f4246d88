/* Leaves and their gradients, and what a tensor or a scope says about taping. */
#include "lib/autograd/tape.h"
#include "lib/ops/gradient.h"

/* Threads may share weights, and so add to one leaf at once. */
static fork_safe_lock accumulating = LOCK_INITIALIZER;

tn_tensor *tn_require_grad(tn_scope *s, tn_tensor *t) {
    if (!tn_is_symbolic(t) && !tensor_check_real(s, t, "require_grad")) return NULL;
    if (!tn_dtype_in(t->operand.dtype, TN_DTYPES_FLOAT))
        tn_fail(s, TN_ERROR_DTYPE, "require_grad: a tensor of %s has no gradient; only floats do",
                tn_dtype_name(t->operand.dtype));
    if (!scope_ok(s)) return NULL;
    tn_tensor *current = t->recording ? tape_current(s, t) : t;
    if (!current) return NULL;
    if (tn_requires_grad(current)) return t;
    if (t->recording) trace_note(s, TRACE_IDENTIFY, t);
    tape_node *leaf = tape_new_leaf(s);
    if (!leaf) return NULL;
    tensor_set_history(current, leaf, 0);
    object_release(leaf);
    current->operand.flags &= ~(uint32_t)TN_OPERAND_NUMBER;
    if (t->recording && t->base)
        trace_note(s, TRACE_SHARE, t); /* a view that is made again is no leaf */
    if (!t->recording) {
        object_release(t->base);
        t->base = NULL;
    }
    return t;
}

static void replace_gradient(tape_node *leaf, tn_tensor *gradient) {
    tn_tensor *old = leaf->accumulated;
    leaf->accumulated = object_retain(gradient);
    if (gradient) gradient->is_gradient = true;
    object_release(old);
}

/* The first gradient of a recorded leaf, as a tensor that later calls may write. */
static tn_tensor *record_first(tn_scope *s, tn_tensor *gradient) {
    tn_tensor *first = tn_is_symbolic(gradient) ? tensor_alias(s, tape_current(s, gradient))
                                                : tn_clone(s, gradient);
    trace_note(s, TRACE_NEW_MEMORY, first);
    return first;
}

/* Later passes add in place, so the first gradient is taken over only if nobody else has it. */
void leaf_accumulate(tn_scope *s, tape_node *leaf, tn_tensor *gradient) {
    uint64_t mark = tn_mark(s);
    bool is_own = tensor_is_own(gradient);
    lock_take(&accumulating);
    if (leaf->accumulated && (!s->recorder || leaf->accumulated->shadow))
        tn_add_(s, leaf->accumulated, gradient);
    else if (leaf->accumulated)
        replace_gradient(leaf, tn_add(s, leaf->accumulated, gradient));
    else if (s->recorder)
        replace_gradient(leaf, record_first(s, gradient));
    else
        replace_gradient(leaf, is_own ? tensor_alias(s, gradient) : copy_contiguous(s, gradient));
    lock_release(&accumulating);
    tn_drop_since(s, mark, NULL);
}

static tape_node *leaf_of(tn_scope *s, tn_tensor *t, const char *name) {
    if (!scope_needs(s, t, name, "the tensor")) return NULL;
    t = tape_current(s, t);
    if (!t) return NULL;
    if (t->history && t->history->op)
        tn_fail(s, TN_ERROR_STATE,
                "%s: only a leaf keeps a gradient; ask tn_gradients for any other", name);
    return scope_ok(s) ? t->history : NULL;
}

tn_tensor *tn_grad(tn_scope *s, tn_tensor *t) {
    tape_node *leaf = leaf_of(s, t, "grad");
    lock_take(&accumulating);
    tn_tensor *gradient = tn_keep(s, leaf && leaf->accumulated ? leaf->accumulated : &tensor_none);
    lock_release(&accumulating);
    return gradient;
}

tn_status tn_set_grad(tn_scope *s, tn_tensor *t, tn_tensor *gradient) {
    tape_node *leaf = leaf_of(s, t, "set_grad");
    if (!scope_needs(s, gradient, "set_grad", "the gradient")) return tn_scope_status(s);
    bool clears = gradient == &tensor_none;
    if (!leaf)
        return clears ? TN_OK
                      : tn_fail(s, TN_ERROR_STATE, "set_grad: the tensor requires no gradient");
    const tn_operand *given = &gradient->operand, *wanted = &t->operand;
    if (!clears && (given->dtype != wanted->dtype || !shapes_agree(&given->shape, &wanted->shape)))
        return tn_fail(s, given->dtype != wanted->dtype ? TN_ERROR_DTYPE : TN_ERROR_SHAPE,
                       "set_grad: expected %s %s, got %s %s", tn_dtype_name(wanted->dtype),
                       tn_dims_text(&wanted->shape).text, tn_dtype_name(given->dtype),
                       tn_dims_text(&given->shape).text);
    uint64_t mark = tn_mark(s);
    tn_tensor *alias = clears ? NULL : tensor_alias(s, tape_current(s, gradient));
    trace_note(s, TRACE_SHARE, alias);
    lock_take(&accumulating);
    if (scope_ok(s)) replace_gradient(leaf, alias);
    lock_release(&accumulating);
    tn_drop_since(s, mark, NULL);
    return s->status;
}

tn_status tn_zero_grad(tn_scope *s, tn_tensor *t) { return tn_set_grad(s, t, &tensor_none); }

tn_status tn_scope_set_grad_enabled(tn_scope *s, bool enabled) {
    if (scope_ok(s)) s->settings.no_grad = !enabled;
    return tn_scope_status(s);
}

bool tn_scope_grad_enabled(const tn_scope *s) { return s && !s->settings.no_grad; }

tn_scope *tn_no_grad(tn_scope *parent) {
    tn_scope *s = tn_scope_new(parent);
    tn_scope_set_grad_enabled(s, false);
    return s;
}

tn_status tn_scope_set_autocast(tn_scope *s, tn_dtype dtype) {
    if (dtype != TN_DTYPE_DEFAULT && dtype != TN_F16 && dtype != TN_BF16)
        tn_fail(s, TN_ERROR_DTYPE, "scope_set_autocast: expected f16 or bf16, not %s",
                tn_dtype_name(dtype));
    if (scope_ok(s)) s->settings.autocast = dtype;
    return tn_scope_status(s);
}
