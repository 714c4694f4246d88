/* What the translators of ATen operators share: their lists, their arguments and their results. */
#ifndef TENON_PLUGINS_ATEN_OPS_H
#define TENON_PLUGINS_ATEN_OPS_H

#include "plugins/pytorch/aten/call.h"

#define FAMILY(name) extern const aten_op aten_##name##_ops[];
#include "plugins/pytorch/ops/families.def"
#undef FAMILY

/* A row: the names, the signature, the translator, and then any other fields by name. */
#define OP(all_names, parameters, ...)                                                             \
    { .names = (all_names), .signature = (parameters), .translate = __VA_ARGS__ }
#define END_OF_OPS                                                                                 \
    { .names = NULL }

/* The keywords of a call that makes a tensor. */
#define OPTIONS " dtype:i? layout:_ device:_ pin_memory:_"

/* Arguments, by the names in the row's signature. One that is not there counts as None. */

const aten_value *arg(const aten_call *c, const char *name);
bool has_arg(const aten_call *c, const char *name);

/* TN_NONE for None. A number promotes as Python's do. */
tn_tensor *arg_tensor(aten_call *c, const char *name);

/* A list, with TN_NONE for None. The array is never NULL unless the count is 0. */
tn_tensor **arg_tensors(aten_call *c, const char *name, int *count);

/* Ints that may be symbolic: one, or `otherwise` for None, as a tensor of rank 0; a list, as a
 * vector. */
tn_tensor *arg_size(aten_call *c, const char *name, int64_t otherwise);
tn_tensor *arg_sizes(aten_call *c, const char *name);
tn_tensor *sizes_from(tn_scope *s, const aten_value *list);

/* Constants, and 0 or an empty list for None. They fail with TN_ERROR_STATE on symbolic ones. */
int64_t arg_int(aten_call *c, const char *name);
double arg_real(aten_call *c, const char *name);
bool arg_flag(aten_call *c, const char *name);
tn_dims arg_dims(aten_call *c, const char *name);
const char *arg_text(const aten_call *c, const char *name);

/* A dimension as it is given; and counted from the front of a tensor of this rank, or 0 after a
 * failure. */
int arg_axis(aten_call *c, const char *name);
int arg_dim(aten_call *c, const char *name, int rank);

/* The argument `dtype`. */
tn_dtype arg_dtype(aten_call *c, tn_dtype otherwise);

/* Whether the argument is this constant. */
bool arg_is(const aten_call *c, const char *name, double value);

/* Fails, naming the argument, unless it is None or this constant. */
void arg_must_be(aten_call *c, const char *name, double value);

/* Results that are not one tensor. They give NULL, for a translator to return. */
tn_tensor *aten_results(aten_call *c, tn_tensor *const *tensors, int count);
tn_tensor *aten_result(aten_call *c, aten_value *value);

/* With TN_UNKNOWN for the symbols. */
tn_dims aten_promised_shape(const aten_promise *promise);

/* Short runs of calls, in compose.c. */

/* A size as a tensor of rank 0, and as a constant, which fails with TN_ERROR_STATE if unknown. */
tn_tensor *size_of(tn_scope *s, tn_tensor *x, int dim);
int64_t known_size(tn_scope *s, tn_tensor *x, int dim);

/* An i64 vector of these tensors of one element. */
tn_tensor *vector_of(tn_scope *s, tn_tensor *const *elements, int count);
#define VECTOR(s, ...) vector_of(s, INPUTS(__VA_ARGS__))

/* x[start:end] along `dim`, for bounds of one element. */
tn_tensor *slice_between(tn_scope *s, tn_tensor *x, int dim, tn_tensor *start, tn_tensor *end);

tn_tensor *expand_as(tn_scope *s, tn_tensor *x, tn_tensor *like);
tn_tensor *reshape_as(tn_scope *s, tn_tensor *x, tn_tensor *like);

/* One value, expanded to the dtype and shape of `like`. */
tn_tensor *filled_as(tn_scope *s, double value, tn_tensor *like);

/* `x` as f32 unless it holds floats. */
tn_tensor *as_floats(tn_scope *s, tn_tensor *x);

/* first, first + 1, ... without `end`. */
tn_dims dims_between(int first, int end);

/* Each element's row-major place, in the shape of `x`; and a copy of `x` with `values` at some. */
tn_tensor *places_in(tn_scope *s, tn_tensor *x);
tn_tensor *with_values_at(tn_scope *s, tn_tensor *x, tn_tensor *places, tn_tensor *values);

/* The translators that several families use. */
tn_tensor *aten_unary(aten_call *c);  /* the row's `unary` of the first argument */
tn_tensor *aten_binary(aten_call *c); /* its `binary` of the first two */
tn_tensor *aten_identity(aten_call *c);

#endif
