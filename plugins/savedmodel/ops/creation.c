/* Constants, and tensors that are filled, counted or drawn at random. */
#include "plugins/savedmodel/import.h"

/* Makes one seed of two. */
#define SEED_MULTIPLIER INT64_C(0x2545f4914f6cdd1d)

static void constant(tf_node *n) {
    pb_bytes message = field_bytes(attr_of(n->message, "value"), ATTR_TENSOR);
    uint64_t code = pb_last(message, TENSOR_DTYPE).bits;
    if (tf_dtype_from_code(code) && n->frame)
        n->outputs[0] = tf_read_tensor(n->s, n->frame->importer->library.content, message);
    else
        n->results[0].lack = tf_dtype_name(code);
}

static void fill(tf_node *n) {
    n->outputs[0] =
        APPLY(n->s, "expand", tn_reshape(n->s, n->inputs[1], TN_DIMS()), tf_index_vector(n, 0));
}

static void fill_like(tf_node *n) {
    tn_tensor *value = tn_scalar(n->s, n->data != NULL, tn_dtype_of(n->inputs[0]));
    n->outputs[0] = APPLY(n->s, "expand", value, tn_shape_tensor(n->s, n->inputs[0]));
}

static void empty(tf_node *n) {
    n->outputs[0] = zeros_sized(n->s, tf_dtype(n, "dtype", TN_F32), tf_index_vector(n, 0));
}

static tn_tensor *scalar_input(const tf_node *n, int input) {
    return tn_reshape(n->s, n->inputs[input], TN_DIMS());
}

static void range(tf_node *n) {
    tf_give(n, tn_arange_tensors(n->s, scalar_input(n, 0), scalar_input(n, 1), scalar_input(n, 2)));
}

static void linear_space(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *start = n->inputs[0], *count = tf_index(n, 2);
    tn_tensor *gaps = tn_maximum(s, tn_sub(s, count, tn_int(s, 1)), tn_int(s, 1));
    tn_tensor *step = tn_div(s, tn_sub(s, n->inputs[1], start), gaps);
    tf_give(n,
            tn_add(s, start, tn_mul(s, cast_to(s, count_to(s, count), tn_dtype_of(start)), step)));
}

static void one_hot(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *indices = tf_index(n, 0), *classes = count_to(s, tf_index(n, 1));
    int64_t axis = tf_int(n, "axis", -1);
    if (axis != -1 && !knows_rank(indices)) {
        tf_defer_as(n, &(tn_promise){tn_dtype_of(n->inputs[2]), unknown_shape(TN_UNKNOWN)}, 1);
        return;
    }
    int rank = tn_ndim(indices) + 1, dim = axis == -1 ? -1 : tn_wrap_dim(s, axis, rank);
    if (dim >= 0) classes = along(s, classes, dim, rank);
    n->outputs[0] =
        tn_where(s, tn_eq(s, tn_unsqueeze(s, indices, dim), classes), n->inputs[2], n->inputs[3]);
}

/* A stateful operator has a stream of its own unless both of its seeds are 0. */
static tn_tensor *stateful_key(const tf_node *n, tn_tensor *sizes) {
    uint64_t first = tf_int(n, "seed", 0), second = tf_int(n, "seed2", 0);
    int64_t seed = (int64_t)(first * SEED_MULTIPLIER + second);
    return next_random_key(n->s, sizes, first || second ? &seed : NULL);
}

/* The stateless operators take a seed of two numbers, or a key and a counter made from one. The
 * same seed gives the same numbers, though not TensorFlow's. */
static void draw(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *sizes = tf_index_vector(n, 0);
    tn_tensor *key = n->input_count == 1 ? stateful_key(n, sizes)
                     : n->input_count == 2
                         ? tf_index(n, 1)
                         : JOIN(s, tf_index(n, 1), tn_slice(s, tf_index(n, 2), 0, 0, 1, 1));
    /* Seeds count up by one, so as positions in one stream they would give shifted copies. */
    if (n->input_count > 1)
        key = JOIN(s, tn_sum(s, tn_mul(s, key, INTS(s, SEED_MULTIPLIER, 1)), TN_DIMS(), true),
                   INTS(s, 0));
    n->outputs[0] = tn_apply(s, n->data, INPUTS(key, sizes),
                             ATTRS(tn_attr_int("dtype", tf_dtype(n, "dtype", TN_F32))));
}

static void key_and_counter(tf_node *n) {
    tn_tensor *seed = cast_to(n->s, n->inputs[0], TN_U64);
    n->outputs[0] = tn_slice(n->s, seed, 0, 0, 1, 1);
    n->outputs[1] = tn_flip(n->s, seed, TN_DIMS(0));
}

const tf_translator tf_creation_translators[] = {
    TRANSLATE("Const", constant, 0, .attributes = "dtype value"),
    TRANSLATE("Fill", fill, 2, .attributes = "index_type"),
    TRANSLATE("ZerosLike", fill_like, 1),
    TRANSLATE("OnesLike", fill_like, 1, .data = "ones"),
    TRANSLATE("Empty", empty, 1, .attributes = "dtype init"),
    TRANSLATE("Range", range, 3),
    TRANSLATE("LinSpace", linear_space, 3),
    TRANSLATE("OneHot", one_hot, 4, .attributes = "axis"),
    TRANSLATE("RandomUniform", draw, 1, .data = "rand", .attributes = "dtype seed seed2"),
    TRANSLATE("RandomStandardNormal", draw, 1, .data = "randn", .attributes = "dtype seed seed2"),
    TRANSLATE("StatelessRandomUniform", draw, 2, .data = "rand", .attributes = "dtype"),
    TRANSLATE("StatelessRandomNormal", draw, 2, .data = "randn", .attributes = "dtype"),
    TRANSLATE("StatelessRandomUniformV2", draw, 4, .data = "rand", .attributes = "dtype"),
    TRANSLATE("StatelessRandomNormalV2", draw, 4, .data = "randn", .attributes = "dtype"),
    TRANSLATE("StatelessRandomGetKeyCounter", key_and_counter, 1, .outputs = "key counter"),
    {0},
};
