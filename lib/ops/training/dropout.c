/* Dropout. */
#include "lib/ops/wrapper.h"

tn_tensor *tn_dropout(tn_scope *s, tn_tensor *x, double p, bool training) {
    if (!(p >= 0 && p <= 1)) tn_fail(s, TN_ERROR_ARGUMENT, "dropout: p is %g, not in [0, 1]", p);
    if (!check_present(s, "dropout", x)) return NULL;
    if (!training || p == 0) return tn_keep(s, x);
    if (!tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT))
        tn_fail(s, TN_ERROR_DTYPE, "dropout: takes floats, not %s", tn_dtype_name(tn_dtype_of(x)));
    uint64_t mark = tn_mark(s);
    tn_tensor *stays = tn_ge(s, tn_rand_like(s, x, TN_F32, NULL), tn_float(s, p));
    tn_tensor *factors = compose_with_number(s, "mul", tn_to(s, stays, tn_dtype_of(x), NULL),
                                             p < 1 ? 1 / (1 - p) : 0);
    return tn_drop_since(s, mark, tn_mul(s, x, factors));
}
