/* The public calls of the Fourier transforms. */
#include "lib/ops/signal/signal.h"

#include <inttypes.h>
#include <string.h>

tn_tensor *with_length(tn_scope *s, tn_tensor *x, int dim, int64_t length) {
    const int64_t size = tn_size(x, dim);
    if (size < length) {
        tn_dims before = dims_filled(-dim, 0), after = before;
        after.size[0] = size == TN_UNKNOWN ? length : length - size;
        x = compose_pad(s, x, before, after, TN_NONE);
    }
    return tn_size(x, dim) == length ? x : tn_slice(s, x, dim, 0, length, 1);
}

typedef enum transform_kind { FFT, IFFT, RFFT, IRFFT } transform_kind;

static const char *const calls[] = {"fft", "ifft", "rfft", "irfft"};

/* How many dimensions `x` has as PyTorch counts them. */
static int signal_rank(tn_scope *s, transform_kind kind, tn_tensor *x) {
    const tn_dims shape = tn_shape(x);
    if (check_rank(s, calls[kind], x, 1, TN_MAX_RANK, "a signal") > 0 && kind != RFFT &&
        expect_complex(s, &shape, 1))
        tn_fail_context(s, "%s", calls[kind]);
    return shape.rank - (kind != RFFT);
}

/* The operators are normalised as "backward" is. */
static tn_tensor *normalized(tn_scope *s, tn_tensor *y, tn_tensor *n, bool inverse,
                             const char *norm) {
    if (!norm || strcmp(norm, "backward") == 0) return y;
    if (strcmp(norm, "ortho") == 0)
        n = tn_sqrt(s, tn_to(s, n, tn_dtype_of(y) == TN_F64 ? TN_F64 : TN_F32, NULL));
    else if (strcmp(norm, "forward") != 0)
        tn_fail(s, TN_ERROR_ARGUMENT,
                "norm is \"%.20s\", but must be \"backward\", \"forward\" or \"ortho\"", norm);
    return (inverse ? tn_mul : tn_div)(s, y, beside(s, n, y));
}

static tn_tensor *transform_along(tn_scope *s, transform_kind kind, tn_tensor *x, int64_t n,
                                  int64_t given_dim, const char *norm) {
    const int rank = signal_rank(s, kind, x), last = rank - 1;
    if (tn_scope_status(s) != TN_OK) return NULL;
    uint64_t mark = tn_mark(s);
    const int dim = tn_wrap_dim(s, given_dim, rank);
    if (dim != last) x = tn_transpose(s, x, dim, last);
    if (n < 0 || (n == 0 && tn_size(x, last) == 0))
        tn_fail(s, TN_ERROR_ARGUMENT, "cannot transform %" PRId64 " elements", n);
    if (n > 0) x = with_length(s, x, kind == RFFT ? -1 : -2, kind == IRFFT ? n / 2 + 1 : n);
    if (tn_scope_status(s) != TN_OK) {
        tn_fail_context(s, "%s", calls[kind]);
        return tn_drop_since(s, mark, NULL);
    }
    const tn_attr setting = kind == IRFFT ? tn_attr_int("odd", n % 2) : tn_attr_int("inverse", 1);
    const bool inverse = kind == IFFT || kind == IRFFT;
    tn_tensor *y = tn_apply(s, kind == IFFT ? "fft" : calls[kind], &x, 1, &setting, inverse);
    if (norm) y = normalized(s, y, size_as_tensor(s, kind == IRFFT ? y : x, last), inverse, norm);
    return tn_drop_since(s, mark, dim == last ? y : tn_transpose(s, y, dim, last));
}

static tn_tensor *transform_each(tn_scope *s, transform_kind kind, tn_tensor *x, tn_dims sizes,
                                 tn_dims dims, const char *norm) {
    const int rank = signal_rank(s, kind, x);
    if (!check_dims(s, calls[kind], &sizes) || !check_dims(s, calls[kind], &dims)) return NULL;
    if (dims.rank == 0) dims = dims_range(sizes.rank ? -sizes.rank : -rank, 0);
    if (sizes.rank && sizes.rank != dims.rank)
        tn_fail(s, TN_ERROR_ARGUMENT, "%sn: %d sizes do not go with %d dimensions", calls[kind],
                sizes.rank, dims.rank);
    uint64_t mark = tn_mark(s), seen = 0;
    for (int step = 0; step < dims.rank; step++) {
        const int i = kind == IRFFT ? step : dims.rank - 1 - step;
        const int dim = tn_wrap_dim(s, dims.size[i], rank);
        if (dim >= 0 && seen >> dim & 1)
            tn_fail(s, TN_ERROR_ARGUMENT, "%sn: dimension %d is listed twice", calls[kind], dim);
        if (dim >= 0) seen |= UINT64_C(1) << dim;
        const transform_kind complex = kind == IFFT || kind == IRFFT ? IFFT : FFT;
        x = transform_along(s, i == dims.rank - 1 ? kind : complex, x,
                            sizes.rank ? sizes.size[i] : 0, dim, norm);
    }
    return tn_drop_since(s, mark, x);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a `*` here declares a pointer */
#define TRANSFORM_CALLS(name, kind)                                                                \
    tn_tensor *tn_##name(tn_scope *s, tn_tensor *x, int64_t n, int dim, const char *norm) {        \
        return transform_along(s, kind, x, n, dim, norm);                                          \
    }                                                                                              \
    tn_tensor *tn_##name##n(tn_scope *s, tn_tensor *x, tn_dims sizes, tn_dims dims,                \
                            const char *norm) {                                                    \
        return transform_each(s, kind, x, sizes, dims, norm);                                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
TRANSFORM_CALLS(fft, FFT)
TRANSFORM_CALLS(ifft, IFFT)
TRANSFORM_CALLS(rfft, RFFT)
TRANSFORM_CALLS(irfft, IRFFT)
