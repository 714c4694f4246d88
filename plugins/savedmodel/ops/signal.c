/* Spectrograms: the transform of real signals, and the real numbers that are taken from it. tenon
 * has no complex dtype, so nothing else can read such a value. */
#include "plugins/savedmodel/node.h"

static void real_fft(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *length = tf_index_vector(n, 1);
    tn_tensor *kept = tn_add(s, tn_trunc_divide(s, length, tn_int(s, 2)), tn_int(s, 1));
    tn_tensor *missing = tn_relu(s, tn_sub(s, length, size_along(s, x, -1)));
    x = tn_cat(
        s, INPUTS(x, zeros_sized(s, tn_dtype_of(x), JOIN(s, sizes_of(s, x, 0, -1), missing))), -1);
    x = tn_apply(s, "slice", INPUTS(x, INTS(s, 0), length),
                 ATTRS(tn_attr_ints("dims", (const int64_t[]){-1}, 1)));
    x = tn_unsqueeze(s, x, -1);
    x = tn_cat(s, INPUTS(x, zeros_sized(s, tn_dtype_of(x), tn_shape_tensor(s, x))), -1);
    n->results[0].pairs = tn_apply(s, "slice", INPUTS(APPLY(s, "fft", x), INTS(s, 0), kept),
                                   ATTRS(tn_attr_ints("dims", (const int64_t[]){-2}, 1)));
    n->results[0].lack = "complex numbers";
}

static void take_real(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *pairs = n->given[0].pairs;
    if (!pairs)
        n->results[0].lack = "complex numbers";
    else if (n->data)
        n->outputs[0] = tn_select(s, pairs, -1, *(const int *)n->data);
    else
        n->outputs[0] = tn_sqrt(s, tn_sum(s, tn_mul(s, pairs, pairs), TN_DIMS(-1), false));
}

const tf_translator tf_signal_translators[] = {
    TRANSLATE("RFFT", real_fft, 2, .attributes = "Tcomplex"),
    TRANSLATE("ComplexAbs", take_real, 1, .flags = TF_TAKES_VALUES, .attributes = "Tout"),
    TRANSLATE("Real", take_real, 1, .flags = TF_TAKES_VALUES, .data = &(const int){0},
              .attributes = "Tout"),
    TRANSLATE("Imag", take_real, 1, .flags = TF_TAKES_VALUES, .data = &(const int){1},
              .attributes = "Tout"),
    {0},
};
