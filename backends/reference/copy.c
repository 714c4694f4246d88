/* The copy kernel: from any strides and dtype to any others. */
#include "backends/reference/reference.h"

/* Copies `count` elements that lie side by side in both operands. */
static void copy_run(const tn_operand *y, int64_t to, const tn_operand *x, int64_t from,
                     int64_t count) {
    char *target = (char *)y->data + (size_t)to * element_size(y);
    const char *source = (const char *)x->data + (size_t)from * element_size(x);
    if (x->dtype == y->dtype && element_size(x) > 0)
        memmove(target, source, (size_t)count * element_size(x));
    else
        tn_convert(target, y->dtype, source, x->dtype, count);
}

static void copy_element(const tn_operand *y, int64_t to, const tn_operand *x, int64_t from) {
    if (x->dtype == y->dtype)
        move_element(y, to, x, from);
    else if (element_size(x) > 0 && element_size(y) > 0)
        copy_run(y, to, x, from, 1);
    else if (is_float(x->dtype) || tn_dtype_in(x->dtype, TN_DTYPES_STORAGE))
        store_real(y, to, load_real(x, from));
    else
        store_integer(y, to, load_integer(x, from));
}

static tn_status run_copy(tn_job *job) {
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    if (x->flags & y->flags & TN_OPERAND_CONTIGUOUS) {
        convert_elements(job, y->data, y->dtype, x->data, x->dtype, element_count(y));
        return TN_OK;
    }
    int dim = last_dim(y);
    bool whole_bytes = element_size(x) > 0 && element_size(y) > 0;
    for (int64_t n = 0, lines = line_count(y, dim); n < lines && !tn_job_cancelled(job); n++) {
        line from = line_of(x, dim, n), to = line_of(y, dim, n);
        if (whole_bytes && from.stride == 1 && to.stride == 1)
            copy_run(y, to.start, x, from.start, to.length);
        else
            for (int64_t i = 0; i < to.length && goes_on(job, i); i++)
                copy_element(y, along(to, i), x, along(from, i));
    }
    return TN_OK;
}

const tn_kernel *const copy_kernels[] = {
    KERNEL(.op = "copy", .dtypes = TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE, .attributes = "dtype",
           .flags = ANY_LAYOUT, .run = run_copy),
    NULL,
};
