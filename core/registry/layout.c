/* Laying out operands as kernels want them: broadcast, ordered, aligned, contiguous. */
#include "core/registry/call.h"

/* Below this, finding and launching a kernel costs more than the plain loop. */
enum { FEW_ELEMENTS = 32 };

/* The stride of `t` along a dimension of the shape that it broadcasts to. */
static int64_t broadcast_stride(const tn_operand *t, const tn_dims *shape, int dim) {
    int own = dim - (shape->rank - t->shape.rank);
    return own < 0 || t->shape.size[own] != shape->size[dim] ? 0 : t->strides[own];
}

tn_tensor *broadcast_view(tn_scope *s, tn_tensor *t, const tn_dims *shape, const int32_t *order) {
    if (!t || (!order && tn_dims_equal(&t->operand.shape, shape))) return t;
    tn_dims sizes = {shape->rank, {0}};
    int64_t strides[TN_MAX_RANK];
    for (int i = 0; i < shape->rank; i++) {
        int dim = order ? order[i] : i;
        sizes.size[i] = shape->size[dim];
        strides[i] = broadcast_stride(&t->operand, shape, dim);
    }
    return tensor_view(s, t, &sizes, strides, t->offset);
}

/* Positive if dimension `a` lies outside `b` in memory, negative if inside, 0 if no input says. The
 * first input that has an opinion decides. */
static int compare_dims(const call *c, const tn_dims *shape, int a, int b) {
    for (int i = 0; i < c->job.input_count; i++) {
        if (call_is_host_input(c, i)) continue;
        int64_t stride_a = broadcast_stride(c->job.inputs[i], shape, a);
        int64_t stride_b = broadcast_stride(c->job.inputs[i], shape, b);
        if (!stride_a || !stride_b) continue;
        if (stride_a != stride_b) return stride_a > stride_b ? 1 : -1;
        if (shape->size[a] > shape->size[b]) return 1;
    }
    return 0;
}

bool elementwise_order(const call *c, int32_t *order) {
    bool all_contiguous = true;
    for (int i = 0; i < c->job.input_count; i++)
        all_contiguous &=
            (c->job.inputs[i]->flags & (TN_OPERAND_CONTIGUOUS | TN_OPERAND_ABSENT)) != 0;
    if (all_contiguous) return false;

    /* An insertion sort from the innermost dimension outwards, which passes over the undecided. */
    const tn_dims *shape = &c->job.outputs[0]->shape;
    bool moved = false;
    for (int i = 0; i < shape->rank; i++) order[i] = i;
    for (int next = shape->rank - 2; next >= 0; next--)
        for (int at = next, inner = next + 1; inner < shape->rank; inner++) {
            int comparison = compare_dims(c, shape, order[inner], order[at]);
            if (comparison < 0) break;
            if (comparison == 0) continue;
            int32_t swapped = order[at];
            order[at] = order[inner];
            order[inner] = swapped;
            at = inner;
            moved = true;
        }
    return moved;
}

tn_tensor *copy_contiguous(tn_scope *s, tn_tensor *t) {
    if (!t) return NULL;
    if (tensor_device(t) == &cpu_device && tn_numel(t) <= FEW_ELEMENTS)
        return tensor_pack_on_host(s, t, t->operand.dtype);
    tn_tensor *copy = tensor_empty(s, tensor_device(t), t->operand.dtype, &t->operand.shape);
    bool was_adapting = s->activity.adapting;
    s->activity.adapting = true;
    if (copy) copy_into_new(s, copy, t);
    s->activity.adapting = was_adapting;
    return s->status == TN_OK ? copy : NULL;
}

tn_tensor *adapt(tn_scope *s, tn_tensor *t, device *d, uint32_t flags) {
    t = tensor_move(s, t, d);
    if (t && !(flags & TN_KERNEL_STRIDED) && !tensor_is_contiguous(t)) return copy_contiguous(s, t);
    if (!t || flags & TN_KERNEL_UNALIGNED || tensor_is_aligned(t)) return t;
    return tensor_span(t) > tn_numel(t) ? tensor_pack_on_host(s, t, t->operand.dtype)
                                        : tensor_copy_span(s, t, d);
}
