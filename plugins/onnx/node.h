/* What a translator sees: one ONNX node, with tensors for its inputs.
 *
 * A translator is ordinary calls on the node's scope, which may be recording or eager. Errors stay
 * in that scope, and the importer adds the node's name. Where a translator needs a rank, size or
 * value that is not known while recording, it calls onnx_defer and returns; it is then called
 * again when a plan is made and, if it defers there too, on every run (see <tenon/late.h>). */
#ifndef TENON_PLUGINS_ONNX_NODE_H
#define TENON_PLUGINS_ONNX_NODE_H

#include "plugins/common/importer.h"

/* `inputs` and `outputs` have at least this many entries, whatever the counts. */
enum { ONNX_FIXED_SLOTS = 20, ONNX_ANY_COUNT = INT32_MAX };

typedef struct onnx_node {
    tn_scope *s;
    const char *op_type;
    int opset;
    const void *data;         /* from the translator's table entry */
    tn_tensor *const *inputs; /* TN_NONE where absent, and past the count */
    int input_count;
    tn_tensor **outputs; /* each that onnx_wants must be set; the others may be */
    int output_count;

    /* For the functions below and for control flow. */
    const struct onnx_attribute *attributes;
    int attribute_count;
    const struct onnx_node_proto *proto; /* NULL when deferred */
    struct onnx_frame *frame;            /* likewise */
} onnx_node;

/* A family is a file in ops/ with an array of these, ended by {0}, and a line in families.def. */
typedef struct onnx_translator {
    const char *op_type; /* outside the default domain, "domain.OpType" */
    void (*translate)(onnx_node *n);
    int required_inputs; /* the first so many are checked to be present */
    int most_inputs;

    /* Those that it reads, or knows to have no bearing on the result, separated by spaces. A node
     * with any other attribute, or with more inputs, fails the load before it is translated. */
    const char *attributes;
    const void *data;
} onnx_translator;

#define FAMILY(name) extern const onnx_translator onnx_##name##_translators[];
#include "plugins/onnx/ops/families.def"
#undef FAMILY

static inline bool onnx_failed(const onnx_node *n) { return tn_scope_status(n->s) != TN_OK; }
static inline bool onnx_given(const onnx_node *n, int input) { return n->inputs[input] != TN_NONE; }

/* Whether the model names that output. */
bool onnx_wants(const onnx_node *n, int output);

/* Fails, naming it, on an attribute that is not in this list. */
bool onnx_check_attributes(const onnx_node *n, const char *understood);

/* Whether an argument that became an input in a later opset is given as the attribute. Fails if it
 * is given as both. */
bool onnx_is_attribute(const onnx_node *n, const char *name, int input);

/* Attributes. One of the wrong type fails the scope and gives the default. */
bool onnx_has(const onnx_node *n, const char *name);
bool onnx_require(const onnx_node *n, const char *name);              /* fails if it is missing */
void onnx_expect(const onnx_node *n, const char *name, int64_t only); /* fails on another value */
int64_t onnx_int(const onnx_node *n, const char *name, int64_t otherwise);
double onnx_float(const onnx_node *n, const char *name, double otherwise);
const char *onnx_string(const onnx_node *n, const char *name, const char *otherwise);
tn_dtype onnx_dtype(const onnx_node *n, const char *name, tn_dtype otherwise);
tn_tensor *onnx_tensor(const onnx_node *n, const char *name); /* dense or sparse; TN_NONE without */

/* The position of a string attribute among `choices`, which are separated by spaces, the default
 * first. Any other value fails and gives 0. */
int onnx_choice(const onnx_node *n, const char *name, const char *choices);

/* List attributes, empty where missing. onnx_dims fails on one of over TN_MAX_RANK. */
tn_dims onnx_dims(const onnx_node *n, const char *name);
const int64_t *onnx_ints(const onnx_node *n, const char *name, int *count);
const double *onnx_floats(const onnx_node *n, const char *name, int *count);
const char *const *onnx_strings(const onnx_node *n, const char *name, int *count);

/* The elements of an input, if they are known by now; an absent input has none and leaves `value`
 * as it is. False if unknown, and after a failure (too many elements), when onnx_defer does
 * nothing. */
bool onnx_known_dims(const onnx_node *n, int input, tn_dims *values);
bool onnx_known_int(const onnx_node *n, int input, int64_t *value);
bool onnx_known_float(const onnx_node *n, int input, double *value);

/* Records the node as late-bound, saying what is known of its outputs: for onnx_defer_as, of each
 * of the `count` that the operator has. onnx_defer describes an only output by the first input's
 * dtype and this rank, which may be TN_UNKNOWN. */
void onnx_defer_as(onnx_node *n, const tn_promise *results, int count);
void onnx_defer(onnx_node *n, int rank);

/* Translates the node as the standard operator `op_type` with these inputs, by the rules of the
 * node's opset or, if that is earlier, of opset 7. Gives the first output. */
tn_tensor *onnx_translate_as(const onnx_node *n, const char *op_type, tn_tensor *const *inputs,
                             int count);

#define ONNX_WINDOW "auto_pad dilations kernel_shape pads strides"

/* Reads those attributes. `weight` ([M, C, kernel...]) stands in for a missing kernel_shape, and is
 * TN_NONE for a pool. False after a failure, and if the kernel's sizes are not known yet. */
bool onnx_read_window(const onnx_node *n, tn_tensor *input, tn_tensor *weight,
                      import_window *window);

/* (a - its zero point) @ (b - its zero point) * both scales + bias, for MatMulIntegerToFloat's
 * inputs: a, b, their scales, their zero points, and the bias. The last three may be TN_NONE. */
tn_tensor *onnx_scaled_product(tn_scope *s, tn_tensor *const *inputs);

/* Sets the first output to `result`, in the dtype of the first input. */
void onnx_give(onnx_node *n, tn_tensor *result);

/* An attribute that names the dtype of intermediate results, which must be a float. */
tn_dtype onnx_precision(const onnx_node *n, const char *name, tn_dtype otherwise);

/* `x` as f64 if the attribute stash_type asks for that. Less needs no cast: our operators keep
 * their intermediate results in f32 at least. */
tn_tensor *onnx_stashed(const onnx_node *n, tn_tensor *x);

/* The attribute "axis". A negative one stays so, and operators check it against the rank. */
int onnx_axis(const onnx_node *n, int otherwise);

/* An input as i64, or TN_NONE; and an input of one element as a tensor of rank 0, or TN_NONE. */
tn_tensor *onnx_index_input(const onnx_node *n, int input);
tn_tensor *onnx_scalar_input(const onnx_node *n, int input);

/* The attribute "axes" or, without it, that input, as onnx_known_dims gives it. */
bool onnx_known_axes(const onnx_node *n, int input, tn_dims *axes);

/* Each axis once, for a list that may name one twice, also from either end. */
tn_dims onnx_distinct_axes(tn_scope *s, const tn_dims *axes, int rank);

#endif
