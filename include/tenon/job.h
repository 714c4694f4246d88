/* A job: one use of an operator, as its rules and its kernels see it. */
#ifndef TENON_JOB_H
#define TENON_JOB_H

#include <tenon/attr.h>
#include <tenon/dtype.h>

TN_BEGIN_DECLS

enum {
    TN_OPERAND_ABSENT = 1,     /* an optional input that was not given; nothing else is set */
    TN_OPERAND_CONTIGUOUS = 2, /* row-major without gaps */
    TN_OPERAND_CONSTANT = 4,   /* the same in every run of the plan */
    TN_OPERAND_NUMBER = 8,     /* made by tn_float, tn_int or tn_bool; matters to `types` only */
    TN_OPERAND_SEQUENCE = 16,  /* only operators with TN_OP_EVALUATED meet these two */
    TN_OPERAND_OPTIONAL = 32
};

/* A tensor without its ownership. Before a run, sizes may be TN_UNKNOWN, and only constants have
 * strides and memory. */
typedef struct tn_operand {
    size_t size;
    tn_dtype dtype;
    uint32_t flags;
    void *data;    /* the first element, if it is in host memory and its value is known */
    void *buffer;  /* else, on a device: what its `allocate` gave */
    size_t offset; /* and the first element's place in that, in bytes */
    tn_dims shape;
    int64_t strides[TN_MAX_RANK]; /* in elements, never negative */
} tn_operand;

static inline bool tn_operand_present(const tn_operand *operand) {
    return (operand->flags & TN_OPERAND_ABSENT) == 0;
}

/* The core makes jobs. A job and its operands are valid only until the callback returns. */
typedef struct tn_job {
    size_t size;
    tn_scope *scope; /* for tn_fail, tn_alloc and tn_parallel; the core adds the operator's name */
    const tn_op *op; /* NULL for a claim that named none */
    tn_dtype dtype;  /* what the operator computes in: by default, its first input's dtype */
    int32_t input_count; /* every declared input has an operand, if only an absent one */
    int32_t output_count;
    int32_t attr_count;
    const tn_operand *const *inputs;
    tn_operand *const *outputs;
    const tn_attr *attrs;
    const void *data; /* the `data` of the operator (in a rule) or of the kernel */

    /* For kernels only. */
    int32_t device;  /* its number among the devices of its kind */
    int32_t threads; /* the workers that tn_parallel may use; `prepare` may see another count */
    void *stream;
    void *prepared;            /* set by `prepare` */
    void *shaped;              /* set by `reshape` */
    size_t scratch_bytes;      /* set by `reshape` */
    const tn_operand *scratch; /* in `run`: so many bytes on the device, aligned to 64, not set */
#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
    /* In `run`, while a replay is recorded: this updates a tensor in place, and should leave it as
     * it is in a run whose earlier kernels have met a fault. */
    bool heeds_fault;
    bool is_profiled; /* in `run`: somebody wants tn_job_add_timing */
#endif
} tn_job;

/* An attribute's value, or its default. An attribute that the operator lacks gives zero or "". */
TN_API int64_t tn_job_int(const tn_job *job, const char *name);
TN_API double tn_job_float(const tn_job *job, const char *name);
TN_API const char *tn_job_string(const tn_job *job, const char *name);
TN_API tn_dims tn_job_dims(const tn_job *job, const char *name);
TN_API const tn_attr *tn_job_attr(const tn_job *job, const char *name);

TN_END_DECLS

#endif
