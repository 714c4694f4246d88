/* The table of operators, and the kernels that backends have for each. */
#ifndef TENON_CORE_REGISTRY_TABLE_H
#define TENON_CORE_REGISTRY_TABLE_H

#include "core/device/loader.h"

enum { MAX_ATTRIBUTES = 32, MAX_NAMED_INPUTS = 32 };

typedef struct binding {
    backend *backend;
    const tn_kernel *kernel;
    uint32_t attributes; /* a bit for each of the operator's that the kernel declared */
    _Atomic(struct binding *) next;
} binding;

struct tn_op {
    tn_op_def def;
    int named_inputs; /* a list counts as one */
    bool has_list;
    uint32_t optional_inputs, host_inputs; /* a bit for each named input */
    _Atomic(binding *) bindings;
    atomic_int generation; /* of the loader, when `bindings` was last brought up to date */
    _Atomic(const struct fast_path *) fast_paths;
    _Atomic(tn_op *) next, next_in_bucket;
};

/* The operators that need no plugin: a list of lists, each ending with NULL. Whoever links the core
 * defines it, as lib/api/builtins.c does for libtenon. By default it is empty. */
extern const tn_op_def *const *const builtin_operators[];

/* tn_op_find; a missing one fails the scope. */
const tn_op *op_require(tn_scope *s, const char *name);

/* Every backend's kernels for the operator, each backend's in its own order. */
const binding *op_bindings(tn_scope *s, const tn_op *shared);

/* Which named input serves position `input`. */
static inline int op_slot(const tn_op *op, int input) {
    return input < op->named_inputs ? input : op->named_inputs - 1;
}

word op_input_name(const tn_op *op, int input);

/* A copy of a list and of all that it points to, in attrs_bytes of aligned memory. Graphs and names
 * are not copied. */
size_t attrs_bytes(const tn_attr *attrs, int count);
const tn_attr *attrs_copy(void *memory, const tn_attr *attrs, int count);

bool attr_equal(const tn_attr *a, const tn_attr *b);

/* The entry of `known` that `given` is a valid value for, turning an integer into a number where
 * one is wanted. Else fails, calling it a `noun`. */
const tn_attr *attr_accept(tn_scope *s, tn_attr *given, const tn_attr *known, int known_count,
                           const char *noun);

#endif
