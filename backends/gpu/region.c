/* The operands of elementwise work, and cutting them where they are too large for 32-bit offsets.
 */
#include "backends/gpu/map.h"

bool region_init(region *whole, const tn_operand *const *outputs, int output_count,
                 const tn_operand *const *inputs, int input_count) {
    const tn_dims *shape = &outputs[0]->shape;
    const size_t bytes = (size_t)shape->rank * sizeof(int64_t);
    int64_t strides[WALK_OPERANDS + 1][TN_MAX_RANK];
    const int64_t *layouts[WALK_OPERANDS];
    int count = 0;
    whole->operand_count = output_count + input_count;
    for (int i = 0; i < whole->operand_count; i++) {
        const tn_operand *x = i < output_count ? outputs[i] : inputs[i - output_count];
        tn_broadcast_strides(strides[count], x, shape->rank);
        int layout = whole->operand_count > WALK_OPERANDS ? 0 : count;
        while (layout < count && memcmp(strides[layout], strides[count], bytes) != 0) layout++;
        if (layout == WALK_OPERANDS) return false;
        layouts[layout] = strides[layout];
        count += layout == count;
        whole->layouts[i] = (uint8_t)layout;
        whole->dtypes[i] = x->dtype;
        whole->buffers[i] = memory_of(x);
    }
    tn_walk_init(&whole->walk, shape->rank, shape->size, count, layouts);
    return true;
}

/* The dimension to cut if the walk is too large, else -1. */
static int dim_to_cut(const tn_walk *walk) {
    if (walk->total > GPU_MAX_ELEMENTS) {
        int d = 0;
        while (walk->size[d] == 1) d++;
        return d;
    }
    for (int i = 0; i < walk->operand_count; i++) {
        int64_t span = 0, widest = 0;
        int cut = -1;
        for (int d = 0; d < walk->rank; d++) {
            const int64_t reach = (walk->size[d] - 1) * walk->stride[d][i];
            span += reach;
            if (reach <= widest) continue;
            widest = reach;
            cut = d;
        }
        if (span > GPU_MAX_ELEMENTS) return cut;
    }
    return -1;
}

/* The indices [first, end) along dimension `d`. */
static region slice_of(const region *whole, int d, int64_t first, int64_t end) {
    region slice = *whole;
    slice.walk.size[d] = end - first;
    slice.walk.total = whole->walk.total / whole->walk.size[d] * (end - first);
    for (int i = 0; i < whole->operand_count; i++) {
        const int64_t elements = first * whole->walk.stride[d][whole->layouts[i]];
        slice.buffers[i].offset += (size_t)(elements * tn_dtype_bits(whole->dtypes[i]) / 8);
    }
    return slice;
}

tn_status launch_in_pieces(const tn_job *job, const region *whole, piece_launcher *launch,
                           const map_code *code) {
    const int d = dim_to_cut(&whole->walk);
    if (d < 0) return launch(job, whole, code);

    /* A long dimension is cut at a multiple of 32, where even packed elements stay aligned. */
    const int64_t size = whole->walk.size[d], half = size >= 64 ? size / 64 * 32 : size / 2;
    region piece = slice_of(whole, d, 0, half);
    const tn_status status = launch_in_pieces(job, &piece, launch, code);
    if (status != TN_OK) return status;
    piece = slice_of(whole, d, half, size);
    return launch_in_pieces(job, &piece, launch, code);
}

/* Outermost first. False if `x` lies in the usual order. */
static bool order_of(const tn_operand *x, int32_t *order) {
    bool moved = false;
    for (int d = 0; d < x->shape.rank; d++) {
        int at = d;
        /* A dimension of size 1 goes wherever its neighbours leave it. */
        for (int outer = d - 1; outer >= 0 && x->shape.size[d] > 1; outer--) {
            if (x->shape.size[order[outer]] == 1) continue;
            if (x->strides[order[outer]] >= x->strides[d]) break;
            at = outer;
        }
        memmove(order + at + 1, order + at, (size_t)(d - at) * sizeof *order);
        order[at] = d;
        moved |= at != d;
    }
    return moved;
}

static bool has_repeats(const tn_operand *x) {
    for (int d = 0; d < x->shape.rank; d++)
        if (x->shape.size[d] > 1 && x->strides[d] == 0) return true;
    return false;
}

void order_like_inputs(tn_job *job, int first_output, int output_count,
                       const tn_operand *const *inputs, int input_count) {
    const tn_dims *shape = &job->outputs[first_output]->shape;
    for (int i = 0; i < input_count; i++) {
        const tn_operand *x = inputs[i];
        if (!tn_operand_present(x) || !tn_dims_equal(&x->shape, shape) || has_repeats(x)) continue;
        int32_t order[TN_MAX_RANK];
        if (!order_of(x, order)) return;
        for (int j = 0; j < output_count; j++) tn_job_order_output(job, first_output + j, order);
        return;
    }
}

tn_status reshape_like_input(tn_job *job) {
    order_like_inputs(job, 0, 1, job->inputs, job->input_count);
    return TN_OK;
}
