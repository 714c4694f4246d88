/* Gradients through in-place calls. Such a call is taped as the one that gives a new tensor, and
 * the tensor that is written takes over that one's history. If it is a view, its base gets the
 * history of a scatter, and the base's views each catch up when they are next used. */
#include "lib/autograd/tape.h"
#include "lib/ops/gradient.h"

/* How far each element of `view` lies from the start of `base` in their storage. */
static tn_tensor *view_offsets(tn_scope *s, const tn_tensor *view, const tn_tensor *base) {
    const tn_operand *part = &view->operand;
    tn_tensor *offsets = tensor_empty(s, &cpu_device, TN_I64, &part->shape);
    if (!offsets || tn_numel(view) == 0) return offsets;
    int64_t *at = offsets->operand.data, count = 1;
    at[0] = view->offset - base->offset;
    for (int d = part->shape.rank; d-- > 0; count *= part->shape.size[d])
        for (int64_t i = count; i < count * part->shape.size[d]; i++)
            at[i] = at[i - count] + part->strides[d];
    return offsets;
}

tn_tensor *view_positions(tn_scope *s, tn_tensor *view, tn_tensor *base) {
    if (tensor_is_contiguous(base))
        return tensor_move(s, view_offsets(s, view, base), tensor_device(base));
    const tn_operand *whole = &base->operand;
    tn_dims span = TN_DIMS(tensor_span(base));
    tn_tensor *places = tensor_empty(s, &cpu_device, TN_I64, &span);
    tn_tensor *counting = tensor_empty(s, &cpu_device, TN_I64, &whole->shape);
    tn_tensor *as_base = tensor_view(s, places, &whole->shape, whole->strides, 0);
    if (!counting || !as_base) return NULL;
    for (int64_t i = 0; i < tn_numel(counting); i++) ((int64_t *)counting->operand.data)[i] = i;
    tensor_copy_on_host(as_base, counting);
    tn_tensor *as_view = tensor_view(s, places, &view->operand.shape, view->operand.strides,
                                     view->offset - base->offset);
    return tensor_move(s, tensor_pack_on_host(s, as_view, TN_I64), tensor_device(base));
}

tn_tensor *with_values_at(tn_scope *s, tn_tensor *base, tn_tensor *positions, tn_tensor *values) {
    tn_tensor *flat = tn_scatter(s, tn_flatten(s, base, 0, -1), 0, tn_flatten(s, positions, 0, -1),
                                 tn_flatten(s, values, 0, -1));
    return reshape_like(s, flat, base);
}

static void name_for_good(tape_node *node, const char *name) {
    node->name = name;
    node->keeps_name = true;
}

/* The positions that a node saved are no reason for a second pass to fail. */
static void keep_saved(tape_node *node) {
    for (int i = 0; node && i < node->input_count; i++) {
        node->operands[i].saved = false;
        node->operands[i].version = 0;
    }
}

bool tape_refresh(tn_scope *s, tn_tensor *view) {
    uint64_t mark = tn_mark(s);
    tn_tensor *positions = view_positions(s, view, view->base);
    tn_tensor *gathered =
        tn_apply(s, "index_select", INPUTS(tn_flatten(s, view->base, 0, -1), positions), NO_ATTRS);
    if (gathered && gathered->history) {
        tensor_set_history(view, gathered->history, gathered->history_output);
        name_for_good(view->history, "AsStridedBackward0");
        keep_saved(view->history);
        view->rewrites = view->base->rewrites;
    }
    tn_drop_since(s, mark, NULL);
    return s->status == TN_OK;
}

tn_tensor *fit_to_target(tn_scope *s, tn_tensor *result, tn_tensor *target) {
    if (!result || !target) return NULL;
    result = tn_to(s, result, target->operand.dtype, s->recorder ? NULL : tn_device_of(target));
    if (!result || (tn_dims_equal(&result->operand.shape, &target->operand.shape) &&
                    tn_numel(target) != TN_UNKNOWN))
        return result;
    return compose_binary(s, "expand", result, tn_shape_tensor(s, target));
}

tn_tensor *keep_on_tape(tn_scope *s, tn_tensor *fresh, tn_tensor *old) {
    if (!fresh || fresh->history || !old->history) return fresh;
    return tn_where(s, tn_bool(s, true), fresh, old);
}

bool check_not_leaf(tn_scope *s, const tn_tensor *root) {
    if (scope_tapes(s) && root->history && !root->history->op)
        tn_fail(
            s, TN_ERROR_STATE,
            "a leaf that requires a gradient, or a view of one, cannot be written in place; use a "
            "scope from tn_no_grad");
    return s->status == TN_OK;
}

/* The history that with_values_at would have. The write itself will give the values. */
static tn_tensor *tape_partial_write(tn_scope *s, tn_tensor *view, tn_tensor *values) {
    tn_tensor *flat = tn_flatten(s, view->base, 0, -1);
    tn_tensor *positions = tn_flatten(s, view_positions(s, view, view->base), 0, -1);
    flat = tape_as_made(s, tensor_alias(s, flat), "scatter",
                        INPUTS(flat, positions, tn_flatten(s, values, 0, -1)));
    if (flat) keep_saved(flat->history);
    return reshape_like(s, flat, view->base);
}

static void write_with_history(tn_scope *s, tn_tensor *target, tn_tensor *result) {
    tn_tensor *root = target->base ? target->base : target;
    const char *name = tn_grad_fn_name(result);
    result = with_gradient_name(s, fit_to_target(s, result, target), name);
    tn_tensor *whole = target->base ? tape_partial_write(s, target, result) : result;
    if (!whole || copy_into(s, target, result) != TN_OK) return;
    target->storage->version++;
    whole = keep_on_tape(s, whole, root);
    if (!whole) return;
    tensor_set_history(root, whole->history, whole->history_output);
    root->rewrites++;
    if (target->base && root->history) name_for_good(root->history, "CopySlices");
}

void tape_call_into(call *c, tn_tensor *const *targets) {
    tn_scope *s = c->job.scope;
    const tn_op_def *def = &c->job.op->def;
    for (int i = 0; i < c->job.output_count; i++) {
        if (!check_not_leaf(s, targets[i]) ||
            (targets[i]->base && !check_not_leaf(s, targets[i]->base)))
            return;
        /* What the gradient reads must survive the write. */
        for (int j = 0; j < c->job.input_count; j++)
            if (c->inputs[j]->storage == targets[i]->storage &&
                (!def->gradient || tape_reads(c, j)))
                call_set_input(c, j, tn_clone(s, c->inputs[j]));
    }
    if (!scope_ok(s) || !call_route(c)) return;
    for (int i = 0; i < c->job.output_count && scope_ok(s); i++)
        if (check_fit(c, targets[i], c->outputs[i]))
            write_with_history(s, targets[i], c->outputs[i]);
}
