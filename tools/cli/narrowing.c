/* Converting a file's elements to a dtype that must be able to hold them. */
#include <math.h>

#include "tools/cli/files.h"

static double stored_as(double value, tn_dtype dtype) {
    uint64_t element = 0;
    tn_convert(&element, dtype, &value, TN_F64, 1);
    tn_convert(&value, TN_F64, &element, dtype, 1);
    return value;
}

/* Rounding, and cutting off a fraction, are what was asked for. */
static bool fits(double value, tn_dtype dtype) {
    const tn_dtypes signed_integers = TN_DTYPES_SIGNED | TN_DTYPE_BIT(TN_I4) | TN_DTYPE_BIT(TN_I2);
    const tn_dtypes naturals = TN_DTYPES_UNSIGNED | TN_DTYPE_BIT(TN_U4) | TN_DTYPE_BIT(TN_U2);
    bool is_signed = tn_dtype_in(dtype, signed_integers);
    if (is_signed || tn_dtype_in(dtype, naturals)) {
        double limit = ldexp(1, tn_dtype_bits(dtype) - is_signed);
        return trunc(value) >= (is_signed ? -limit : 0) && value < limit;
    }
    double stored = stored_as(value, dtype);
    if (!isfinite(value)) return isnan(value) ? isnan(stored) : stored == value;

    /* A dtype without infinities may stop at its largest value. */
    bool saturated = fabs(value) > fabs(stored) && stored == stored_as(INFINITY * value, dtype);
    return isfinite(stored) && !saturated && !(value < 0 && stored > 0);
}

static bool always_fits(tn_dtype from, tn_dtype to) {
    bool same_kind = tn_dtype_in(from, TN_DTYPES_FLOAT) == tn_dtype_in(to, TN_DTYPES_FLOAT);
    return !to || to == from || to == TN_F64 || to == TN_BOOL ||
           (same_kind && tn_promote_types(from, to) == to);
}

/* The usual case, which is quicker to see than statistics are. */
static bool is_within_range(tn_scope *s, tn_tensor *t, tn_dtype dtype) {
    if (tn_numel(t) == 0 || !tn_dtype_in(tn_dtype_of(t), TN_DTYPES_FLOAT)) return false;
    double least = tn_item_as_double(s, tn_amin(s, t, TN_DIMS(), false));
    double most = tn_item_as_double(s, tn_amax(s, t, TN_DIMS(), false));
    return isfinite(least) && isfinite(most) && fits(least, dtype) && fits(most, dtype);
}

static void refuse_misfit(tn_scope *s, tn_tensor *t, double value, tn_dtype dtype) {
    if (!fits(value, dtype))
        tn_fail(s, TN_ERROR_DTYPE, "it holds %.*g, which does not fit in %s",
                tn_dtype_of(t) == TN_F32 ? 9 : 17, value, tn_dtype_name(dtype));
}

tn_tensor *file_convert(tn_scope *s, tn_tensor *t, tn_dtype dtype) {
    tn_statistics figures = {.size = sizeof figures};
    if (!always_fits(tn_dtype_of(t), dtype) && !is_within_range(s, t, dtype) &&
        tn_get_statistics(s, t, &figures) == TN_OK) {
        if (tn_numel(t) > figures.nan_count + figures.infinity_count) {
            refuse_misfit(s, t, figures.max, dtype);
            refuse_misfit(s, t, figures.min, dtype);
        }
        if (figures.infinity_count) refuse_misfit(s, t, INFINITY, dtype);
        if (figures.nan_count) refuse_misfit(s, t, NAN, dtype);
    }
    return tn_to(s, t, dtype, NULL);
}
