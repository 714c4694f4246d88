/* The loop of the elementwise kernels, and the two kernels that take three operands. */
#include "backends/reference/elementwise.h"

static void read_attributes(const tn_job *job, const scalar_function *f, double *values) {
    for (int i = 0; i < 3 && f->attributes[i]; i++) {
        const tn_attr *attr = tn_job_attr(job, f->attributes[i]);
        values[i] = attr->kind == TN_ATTR_INT ? (double)attr->as.integer : attr->as.real;
    }
}

tn_status run_elementwise(tn_job *job) {
    const scalar_function *f = job->data;
    const tn_operand *a = job->inputs[0], *b = job->inputs[job->input_count - 1];
    const tn_operand *y = job->outputs[0];
    double attributes[3] = {0};
    read_attributes(job, f, attributes);

    int dim = last_dim(y);
    for (int64_t n = 0, lines = line_count(y, dim); n < lines && goes_on(job, n); n++) {
        line first = line_of(a, dim, n), second = line_of(b, dim, n), out = line_of(y, dim, n);
        for (int64_t i = 0; i < out.length && goes_on(job, i); i++) {
            if (is_float(job->dtype)) {
                double x = load_real(a, along(first, i));
                store_real(y, along(out, i),
                           f->unary    ? f->unary(x)
                           : f->binary ? f->binary(x, load_real(b, along(second, i)))
                                       : f->with_attributes(x, attributes));
            } else {
                integers x = {load_integer(a, along(first, i)), load_integer(b, along(second, i)),
                              job->dtype};
                if (f->divides && x.b == 0)
                    return tn_fail(job->scope, TN_ERROR_ARGUMENT, "an integer is divided by zero");
                store_integer(y, along(out, i), f->whole(x));
            }
        }
    }
    return TN_OK;
}

static tn_status run_where(tn_job *job) {
    const tn_operand *condition = job->inputs[0], *y = job->outputs[0];
    for (position p = first_job_position(job, &y->shape); p.valid; next_position(&p)) {
        const tn_operand *x =
            job->inputs[load_integer(condition, locate(condition, p.index)) ? 1 : 2];
        move_element(y, locate(y, p.index), x, locate(x, p.index));
    }
    return TN_OK;
}

static tn_status run_clamp(tn_job *job) {
    const tn_operand *x = job->inputs[0], *low = job->inputs[1], *high = job->inputs[2];
    const tn_operand *y = job->outputs[0];
    for (position p = first_job_position(job, &y->shape); p.valid; next_position(&p)) {
        number value = load_number(x, locate(x, p.index));
        if (tn_operand_present(low))
            value = larger(job->dtype, value, load_number(low, locate(low, p.index)));
        if (tn_operand_present(high))
            value = smaller(job->dtype, value, load_number(high, locate(high, p.index)));
        store_number(y, locate(y, p.index), value);
    }
    return TN_OK;
}

const tn_kernel *const elementwise_kernels[] = {
    KERNEL(.op = "where", .dtypes = TN_DTYPES_COMPUTE, .flags = ANY_LAYOUT, .run = run_where),
    KERNEL(.op = "clamp", .dtypes = TN_DTYPES_COMPUTE, .flags = ANY_LAYOUT, .run = run_clamp),
    NULL,
};
