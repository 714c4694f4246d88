/* The one call through which every operator runs. tn_add and its kin are thin wrappers over it. */
#ifndef TENON_CALL_H
#define TENON_CALL_H

#include <tenon/attr.h>

TN_BEGIN_DECLS

/* The operator of that name, valid for the life of the process; NULL if there is none. */
TN_API const tn_op *tn_op_find(const char *name);

/* Every operator, built in or from a plugin; NULL past the end. */
TN_API const tn_op *tn_op_at(int index);

TN_API const char *tn_op_name(const tn_op *op);

/* Checks the arguments, then computes or, in a recording scope, records. Optional inputs may be
 * TN_NONE or, at the end, left out. On failure every output is NULL. */
TN_API tn_status tn_call(tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int input_count,
                         const tn_attr *attrs, int attr_count, tn_tensor **outputs,
                         int output_count);

/* The same, writing the results into existing tensors and raising their storage's version. They may
 * be views and may overlap the inputs. Read-only and expanded tensors are refused, and so is a
 * dtype of a lower kind than the result's (bool < integer < float), except by `copy`. */
TN_API tn_status tn_call_into(tn_scope *s, const tn_op *op, tn_tensor *const *inputs,
                              int input_count, const tn_attr *attrs, int attr_count,
                              tn_tensor *const *outputs, int output_count);

/* tn_call for an operator with one output, found by name. */
TN_API tn_tensor *tn_apply(tn_scope *s, const char *op, tn_tensor *const *inputs, int input_count,
                           const tn_attr *attrs, int attr_count);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* A part of a kernel, as its backend timed it. This struct never grows. */
typedef struct tn_timing {
    char name[88];
    int64_t duration_ns;
} tn_timing;
#endif

/* One kernel that has run. All that it points to is valid during the callback only. */
typedef struct tn_event {
    size_t size;
    const char *kernel; /* the operator's name, or a claimed kernel's own */
    const char *backend;
    const char *device;
    const char *label; /* of the graph node that it serves, or "" */
    int32_t step;      /* the step of the running plan, or -1 */
    int64_t start_ns;  /* on the monotonic clock */
    int64_t duration_ns;
#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
    const struct tn_kernel *entry; /* the kernel as its backend declared or claimed it */
    const struct tn_job *job;      /* what it was given */
    const tn_timing *timings;
    int32_t timing_count;
#endif
} tn_event;

/* Calls `observer` after each kernel of this scope and of children made from now on, on the thread
 * that asked for the work. The device is waited for, so that the times are true. NULL stops it. */
typedef void tn_observer(void *context, const tn_event *event);
TN_API tn_status tn_scope_set_observer(tn_scope *s, tn_observer *observer, void *context);

TN_END_DECLS

#endif
