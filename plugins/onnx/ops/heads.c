/* Heads, masks and rotations, for the translators of attention. */
#include "plugins/onnx/ops/heads.h"

#include <inttypes.h>
#include <math.h>

int64_t onnx_head_count(const onnx_node *n, const char *attribute) {
    int64_t heads = onnx_require(n, attribute) ? onnx_int(n, attribute, 0) : 1;
    if (heads >= 1 && heads <= INT32_MAX) return heads;
    tn_fail(n->s, TN_ERROR_SHAPE, "%s is %" PRId64 ", and must be from 1 to 2^31", attribute,
            heads);
    return 1;
}

tn_tensor *onnx_split_heads(tn_scope *s, tn_tensor *x, int64_t heads) {
    int64_t width = tn_ndim(x) == 3 ? tn_size(x, 2) : TN_UNKNOWN;
    if (width != TN_UNKNOWN && width % heads != 0)
        tn_fail(s, TN_ERROR_SHAPE, "%" PRId64 " features do not divide into %" PRId64 " heads",
                width, heads);
    return tn_apply(s, "reshape",
                    INPUTS(x, INTS(s, 0, 0, heads, width == TN_UNKNOWN ? -1 : width / heads)),
                    ATTRS(tn_attr_int("zero_copies", 1)));
}

tn_tensor *onnx_merge_heads(tn_scope *s, tn_tensor *x) {
    return tn_flatten(s, tn_transpose(s, x, 1, 2), 2, 3);
}

tn_tensor *onnx_narrow_mask(tn_scope *s, tn_tensor *mask, tn_tensor *visible) {
    if (mask == TN_NONE) return visible;
    if (tn_dtype_of(mask) == TN_BOOL) return tn_logical_and(s, mask, visible);
    return tn_where(s, visible, mask, tn_float(s, -INFINITY));
}

tn_tensor *onnx_unless_blind(tn_scope *s, tn_tensor *x, tn_tensor *mask) {
    if (mask == TN_NONE) return x;
    if (tn_dtype_of(mask) != TN_BOOL) mask = tn_ne(s, mask, tn_float(s, -INFINITY));
    return tn_where(s, tn_any(s, mask, TN_DIMS(-1), true), x, tn_int(s, 0));
}

tn_tensor *onnx_capped(const onnx_node *n, tn_tensor *scores) {
    tn_scope *s = n->s;
    double cap = onnx_float(n, "softcap", 0);
    return cap > 0 ? tn_mul(s, tn_tanh(s, tn_div(s, scores, tn_float(s, cap))), tn_float(s, cap))
                   : scores;
}

double onnx_score_scale(const onnx_node *n) {
    double scale = onnx_float(n, "scale", 0);
    return scale == 0 ? NAN : scale;
}

tn_tensor *onnx_rotate(tn_scope *s, tn_tensor *x, tn_tensor *const angles[2], bool is_interleaved) {
    return tn_apply(s, "rotary_embedding", INPUTS(x, angles[0], angles[1]),
                    ATTRS(tn_attr_int("interleaved", is_interleaved)));
}
