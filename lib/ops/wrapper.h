/* What the public wrappers of operators share. Tensors that these make are left in the scope. */
#ifndef TENON_LIB_OPS_WRAPPER_H
#define TENON_LIB_OPS_WRAPPER_H

#include "lib/ops/compose.h"

/* Runs an operator with `x`, its first input, as its output, and gives `x`. */
tn_tensor *call_in_place(tn_scope *s, const char *op, tn_tensor *const *inputs, int input_count,
                         const tn_attr *attrs, int attr_count);

/* tn_apply without attributes. It looks the name up only once, and keeps the operator in `op`. */
tn_tensor *call_cached(tn_scope *s, _Atomic(const tn_op *) *op, const char *name,
                       tn_tensor *const *inputs, int input_count);

/* Gives the first of `count` results and stores the others in their `places`. Drops those whose
 * place is NULL, and all else that was made since `mark`. */
tn_tensor *hand_over(tn_scope *s, uint64_t mark, tn_tensor **results, tn_tensor **const *places,
                     int count);

/* Runs an operator of one input and two outputs. Gives the first, and stores the second if asked.
 */
tn_tensor *call_for_pair(tn_scope *s, const char *op, tn_tensor *x, const tn_attr *attrs,
                         int attr_count, tn_tensor **second);

/* These define tn_NAME and tn_NAME_ for an operator without attributes. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a `*` here declares a pointer */
#define UNARY_CALL(name)                                                                           \
    tn_tensor *tn_##name(tn_scope *s, tn_tensor *x) {                                              \
        static _Atomic(const tn_op *) op;                                                          \
        return call_cached(s, &op, #name, INPUTS(x));                                              \
    }
#define BINARY_CALL(name)                                                                          \
    tn_tensor *tn_##name(tn_scope *s, tn_tensor *a, tn_tensor *b) {                                \
        static _Atomic(const tn_op *) op;                                                          \
        return call_cached(s, &op, #name, INPUTS(a, b));                                           \
    }
#define UNARY_CALL_IN_PLACE(name)                                                                  \
    tn_tensor *tn_##name##_(tn_scope *s, tn_tensor *x) {                                           \
        return call_in_place(s, #name, INPUTS(x), NO_ATTRS);                                       \
    }
#define BINARY_CALL_IN_PLACE(name)                                                                 \
    tn_tensor *tn_##name##_(tn_scope *s, tn_tensor *x, tn_tensor *other) {                         \
        return call_in_place(s, #name, INPUTS(x, other), NO_ATTRS);                                \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* For arguments that a wrapper looks at before any operator has. Each fails the scope, naming the
 * call, and gives false after any error, an earlier one too.
 *   check_present   it is a tensor, and not NULL, TN_NONE or a sequence
 *   check_tensor    and its rank is known
 *   check_mask      it is of bools
 *   check_dims      the list is no longer than TN_MAX_RANK
 *   check_shape     and no size is negative */
bool check_present(tn_scope *s, const char *call, tn_tensor *x);
bool check_tensor(tn_scope *s, const char *call, tn_tensor *x);
bool check_mask(tn_scope *s, const char *call, tn_tensor *mask);
bool check_dims(tn_scope *s, const char *call, const tn_dims *dims);
bool check_shape(tn_scope *s, const char *call, const tn_dims *shape);

/* check_tensor, and then `dim` counted from the front; -1 after any error. */
int check_dim(tn_scope *s, const char *call, tn_tensor *x, int64_t dim);

/* For a wrapper, called `call` in the message: the rank of `x`, which must lie in [least, most].
 * Gives -1 if it does not, or if the scope has failed already. */
int check_rank(tn_scope *s, const char *call, tn_tensor *x, int least, int most, const char *form);

/* Whether `value`, without its fraction, is in range where `dtype` is an integer. */
bool check_range(tn_scope *s, const char *call, double value, tn_dtype dtype);

/* Whether require_all takes effect by itself. A graph that is no captured function's keeps a check
 * only if an output depends on its result. */
bool can_check_values(const tn_scope *s);

/* Fails with the message, now or in each run, unless every element is true. Gives a true bool.
 * The message must be a literal, since a device may report it later. */
tn_tensor *require_all(tn_scope *s, tn_tensor *truths, const char *message);

/* tn_scalar, after check_range. */
tn_tensor *checked_scalar(tn_scope *s, const char *call, double value, tn_dtype dtype);

/* `value`, which must have rank 0, in the dtype of `x`. A plain number must be in its range. */
tn_tensor *value_for(tn_scope *s, const char *call, tn_tensor *value, tn_tensor *x);

/* tn_ints, after check_dims. */
tn_tensor *dims_as_tensor(tn_scope *s, const char *call, tn_dims dims);

/* These four work on sizes that are not known yet. The first gives an i64 of rank 0, and the second
 * takes two; `dim` is not negative. expand_like broadcasts `t` with the shape of `x`. */
tn_tensor *size_as_tensor(tn_scope *s, tn_tensor *x, int dim);
tn_tensor *slice_between(tn_scope *s, tn_tensor *x, int dim, tn_tensor *start, tn_tensor *end);
tn_tensor *reshape_like(tn_scope *s, tn_tensor *t, tn_tensor *x);
tn_tensor *expand_like(tn_scope *s, tn_tensor *t, tn_tensor *x);

/* Whether the rank and every size are known. */
bool is_sized(const tn_tensor *x);

/* tn_shape_tensor, which in a graph does not keep `x` alive if its sizes are known. */
tn_tensor *sizes_of(tn_scope *s, tn_tensor *x);

/* The reverse of broadcasting `like` to the shape of `x`: a sum. It works on unknown sizes too. */
tn_tensor *sum_to_shape_of(tn_scope *s, tn_tensor *x, tn_tensor *like);

/* `t` on the device of `x`; in a recording, which has no devices, `t` itself. */
tn_tensor *beside(tn_scope *s, tn_tensor *t, tn_tensor *x);

/* A scope in which to make tensors on the device so named: `s` itself if that is NULL or `s`
 * records. leave_scope hands its result or its error to `s`. */
tn_scope *scope_on(tn_scope *s, const char *name);
tn_tensor *leave_scope(tn_scope *s, tn_scope *there, tn_tensor *result);

static inline tn_dtype dtype_or(tn_dtype dtype, tn_dtype otherwise) {
    return dtype == TN_DTYPE_DEFAULT ? otherwise : dtype;
}

#endif
