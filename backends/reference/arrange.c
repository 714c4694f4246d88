/* Copies in another arrangement. Most say, for each output element, which input element it is. */
#include "backends/reference/reference.h"

/* Each input is [outer, block], and the output [outer, the sum of the blocks]. */
static tn_status run_cat(tn_job *job) {
    const tn_operand *y = job->outputs[0];
    int dim = tn_wrap_dim(job->scope, tn_job_int(job, "dim"), y->shape.rank);
    tn_dims leading = tn_dims_of(dim, y->shape.size);
    int64_t outer = tn_dims_product(&leading), written = 0;
    for (int64_t o = 0; o < outer && !tn_job_cancelled(job); o++)
        for (int i = 0; i < job->input_count; i++) {
            int64_t block = element_count(job->inputs[i]) / outer;
            if (block > 0) move_elements(y, written, job->inputs[i], o * block, block);
            written += block;
        }
    return TN_OK;
}

static tn_status run_repeat(tn_job *job) {
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    int added = y->shape.rank - x->shape.rank;
    for (position p = first_job_position(job, &y->shape); p.valid; next_position(&p)) {
        int64_t from[TN_MAX_RANK];
        for (int d = 0; d < x->shape.rank; d++) from[d] = p.index[added + d] % x->shape.size[d];
        move_element(y, p.number, x, locate(x, from));
    }
    return TN_OK;
}

static tn_status run_flip(tn_job *job) {
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    tn_dims dims = tn_job_dims(job, "dims");
    for (position p = first_job_position(job, &y->shape); p.valid; next_position(&p)) {
        position from = p;
        for (int i = 0; i < dims.rank && x->shape.rank > 0; i++) {
            int64_t d = dims.size[i] < 0 ? dims.size[i] + x->shape.rank : dims.size[i];
            from.index[d] = x->shape.size[d] - 1 - p.index[d];
        }
        move_element(y, p.number, x, locate(x, from.index));
    }
    return TN_OK;
}

static tn_status keep_triangle(tn_job *job, bool lower) {
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    int64_t diagonal = tn_operand_present(job->inputs[1]) ? load_integer(job->inputs[1], 0) : 0;
    for (position p = first_job_position(job, &y->shape); p.valid; next_position(&p)) {
        int64_t above = p.index[y->shape.rank - 1] - p.index[y->shape.rank - 2];
        if (lower ? above <= diagonal : above >= diagonal)
            move_element(y, p.number, x, locate(x, p.index));
        else
            store_integer(y, p.number, 0);
    }
    return TN_OK;
}

static tn_status run_tril(tn_job *job) { return keep_triangle(job, true); }
static tn_status run_triu(tn_job *job) { return keep_triangle(job, false); }

/* Which of `size` input elements stands at `at`, which may be before or past them; -1 for none.
 * Negative pads leave only [first, end). */
typedef int64_t padding(int64_t at, int64_t size, int64_t first, int64_t end);

static int64_t pad_constant(int64_t at, int64_t size, int64_t first, int64_t end) {
    (void)size;
    return at >= first && at < end ? at : -1;
}

static int64_t pad_replicate(int64_t at, int64_t size, int64_t first, int64_t end) {
    (void)first, (void)end;
    return at < 0 ? 0 : at < size ? at : size - 1;
}

static int64_t pad_reflect(int64_t at, int64_t size, int64_t first, int64_t end) {
    (void)first, (void)end;
    int64_t period = 2 * (size - 1), phase = period ? (at < 0 ? -at : at) % period : 0;
    return phase < size ? phase : period - phase;
}

static int64_t pad_circular(int64_t at, int64_t size, int64_t first, int64_t end) {
    (void)size;
    int64_t phase = (at - first) % (end - first);
    return phase < 0 ? end + phase : first + phase;
}

static tn_status run_pad(tn_job *job) {
    const tn_operand *x = job->inputs[0], *value = job->inputs[2], *y = job->outputs[0];
    const char *mode = tn_job_string(job, "mode");
    padding *source = strcmp(mode, "reflect") == 0     ? pad_reflect
                      : strcmp(mode, "replicate") == 0 ? pad_replicate
                      : strcmp(mode, "circular") == 0  ? pad_circular
                                                       : pad_constant;
    int64_t pads[2 * TN_MAX_RANK], rank = x->shape.rank;
    for (int i = 0; i < 2 * rank; i++) pads[i] = load_integer(job->inputs[1], i);

    for (position p = first_job_position(job, &y->shape); p.valid; next_position(&p)) {
        int64_t from[TN_MAX_RANK];
        bool inside = true;
        for (int d = 0; d < rank; d++) {
            int64_t before = pads[d], after = pads[rank + d], size = x->shape.size[d];
            from[d] = source(p.index[d] - before, size, before < 0 ? -before : 0,
                             after < 0 ? size + after : size);
            inside = inside && from[d] >= 0;
        }
        if (inside)
            move_element(y, p.number, x, locate(x, from));
        else if (tn_operand_present(value))
            move_element(y, p.number, value, 0);
        else
            store_integer(y, p.number, 0);
    }
    return TN_OK;
}

static tn_status run_arange(tn_job *job) {
    const tn_operand *y = job->outputs[0];
    for (int64_t i = 0; i < y->shape.size[0] && goes_on(job, i); i++) store_integer(y, i, i);
    return TN_OK;
}

#define ANY .dtypes = TN_DTYPES_COMPUTE, .flags = ANY_LAYOUT

const tn_kernel *const arrange_kernels[] = {
    KERNEL(.op = "cat", .dtypes = TN_DTYPES_COMPUTE | TN_DTYPE_BIT(TN_F8_E5M2), .attributes = "dim",
           .flags = TN_KERNEL_UNALIGNED, .run = run_cat),
    KERNEL(.op = "repeat", ANY, .run = run_repeat),
    KERNEL(.op = "flip", ANY, .attributes = "dims", .run = run_flip),
    KERNEL(.op = "tril", ANY, .run = run_tril),
    KERNEL(.op = "triu", ANY, .run = run_triu),
    KERNEL(.op = "pad", ANY, .attributes = "mode", .run = run_pad),
    KERNEL(.op = "arange", .dtypes = TN_DTYPE_BIT(TN_I64), .run = run_arange),
    NULL,
};
