/* Bringing operands into the layout that a kernel wants. */
#include "backends/simd/move/staging.h"

bool lies_in(const tn_operand *x, const int32_t *order) {
    int64_t strides[TN_MAX_RANK];
    dense_strides(strides, &x->shape, order);
    return same_layout(&x->shape, strides, x->strides);
}

tn_operand staged_operand(const tn_operand *x, const int32_t *order, scratch *memory) {
    tn_operand staged = *x;
    dense_strides(staged.strides, &staged.shape, order);
    staged.data = scratch_take(memory, divide_up(mul_sat(numel(x), element_bytes(x)), 4));
    return staged;
}

tn_operand in_order(const tn_operand *x, const int32_t *order, scratch *memory) {
    return lies_in(x, order) ? *x : staged_operand(x, order, memory);
}

static void move_to_end(int32_t *order, int rank, int dim) {
    for (int d = 0; d < rank; d++) order[d] = d == rank - 1 ? dim : d + (d >= dim);
}

tn_operand with_innermost(const tn_operand *x, int dim, scratch *memory) {
    int32_t order[TN_MAX_RANK];
    move_to_end(order, x->shape.rank, dim);
    return in_order(x, order, memory);
}

tn_operand remap_input(const tn_job *job, scratch *memory) {
    const tn_operand *in = job->inputs[0], *out = job->outputs[0];
    int last = in->shape.rank - 1;
    while (last > 0 && in->shape.size[last] == 1) last--;
    const bool crosses =
        last > 0 && in->strides[last] > (element_bytes(in) == 1 ? 1 : MAX_WINDOWS) &&
        out->flags & TN_OPERAND_CONTIGUOUS && numel(in) >= GRAIN && numel(in) <= 4 * numel(out);
    return crosses ? staged_operand(in, NULL, memory) : *in;
}

void stage_operand(const tn_job *job, const tn_operand *to, const tn_operand *from) {
    if (to->data == from->data) return;
    copy_strided(job, &from->shape, element_bytes(from), to->data, to->strides, from->data,
                 from->strides);
}

void fill_operand(const tn_job *job, const tn_operand *x, double value) {
    static const int64_t zeros[TN_MAX_RANK];
    uint64_t element = 0;
    tn_convert(&element, x->dtype, &value, TN_F64, 1);
    copy_strided(job, &x->shape, element_bytes(x), x->data, x->strides, &element, zeros);
}

void order_innermost(tn_job *job, int dim) {
    int32_t order[TN_MAX_RANK];
    move_to_end(order, job->outputs[0]->shape.rank, dim);
    tn_job_order_output(job, 0, order);
}

/* A dimension of size 1 has no place in memory to pass on to one that grows. */
void keep_input_order(tn_job *job) {
    const tn_operand *in = job->inputs[0];
    bool is_ordered = in->shape.rank == job->outputs[0]->shape.rank && numel(in) > 0 &&
                      !(in->flags & TN_OPERAND_CONTIGUOUS);
    for (int d = 0; is_ordered && d < in->shape.rank; d++)
        is_ordered = in->shape.size[d] > 1 || job->outputs[0]->shape.size[d] == 1;
    if (is_ordered) order_output_like(job, in->strides);
}
