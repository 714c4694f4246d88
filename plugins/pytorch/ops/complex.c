/* Fourier transforms, and the complex tensors between those and their magnitudes or round a
 * rotation. tenon has no complex dtype, so they have one more dimension: (real, imaginary). */
#include "plugins/pytorch/ops/ops.h"

static tn_tensor *as_complex(aten_call *c, tn_tensor *pairs) {
    c->is_complex = true;
    return pairs;
}

static bool is_complex(const aten_call *c, int index) {
    return c->parameters[index].value.cell && c->parameters[index].value.cell->is_complex;
}

/* An argument as pairs, also if it is real. */
static tn_tensor *pairs_of(aten_call *c, int index) {
    tn_tensor *t = arg_tensor(c, c->parameters[index].name);
    if (is_complex(c, index)) return t;
    if (index) t = cast_to(c->s, t, tn_dtype_of(c->x));
    return tn_complex(c->s, as_floats(c->s, t), TN_NONE);
}

static tn_tensor *view_as_complex(aten_call *c) { return as_complex(c, c->x); }

static tn_tensor *view_as_real(aten_call *c) { return c->x; }

/* The row's variant is 0 for the real part, and 1 for the imaginary one. */
static tn_tensor *part(aten_call *c) {
    return is_complex(c, 0) ? tn_select(c->s, c->x, -1, c->op->variant) : c->x;
}

static tn_tensor *from_reals(aten_call *c) { return as_complex(c, aten_binary(c)); }

static tn_tensor *conjugate(aten_call *c) { return as_complex(c, tn_conj(c->s, c->x)); }

static tn_tensor *of_pairs(aten_call *c) {
    arg_must_be(c, "alpha", 1);
    return as_complex(c, c->op->binary(c->s, pairs_of(c, 0), pairs_of(c, 1)));
}

static tn_tensor *divide(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *divisor = pairs_of(c, 1), *dividend = pairs_of(c, 0);
    tn_tensor *squares = tn_sum(s, tn_square(s, divisor), TN_DIMS(-1), true);
    return as_complex(c, tn_div(s, tn_complex_mul(s, dividend, tn_conj(s, divisor)), squares));
}

enum { FFT, IFFT, RFFT, IRFFT };

static tn_tensor *transform(aten_call *c, int kind, tn_dims sizes, tn_dims dims, const char *norm) {
    static tn_tensor *(*const transforms[])(tn_scope *, tn_tensor *, tn_dims, tn_dims,
                                            const char *) = {tn_fftn, tn_ifftn, tn_rfftn,
                                                             tn_irfftn};
    for (int i = 0; i < sizes.rank; i++)
        if (sizes.size[i] < 0) sizes.size[i] = 0;
    tn_tensor *x = kind == RFFT ? as_floats(c->s, c->x) : pairs_of(c, 0);
    c->is_complex = kind != IRFFT;
    return transforms[kind](c->s, x, sizes, dims, norm);
}

static tn_tensor *fft(aten_call *c) {
    return transform(c, c->op->variant, arg_dims(c, has_arg(c, "n") ? "n" : "s"),
                     arg_dims(c, "dim"), arg(c, "norm")->text);
}

static tn_tensor *fft2(aten_call *c) {
    tn_dims dims = has_arg(c, "dim") ? arg_dims(c, "dim") : TN_DIMS(-2, -1);
    return transform(c, c->op->variant, arg_dims(c, "s"), dims, arg(c, "norm")->text);
}

/* Core ATen's forms, whose `normalization` divides by 1, by the root of n, or by n. */
static tn_tensor *core_fft(aten_call *c) {
    static const char *const norms[] = {"backward", "ortho", "forward"};
    int kind = c->op->variant;
    if (kind == FFT && !arg_flag(c, "forward")) kind = IFFT;
    if (kind == RFFT && !arg_flag(c, "onesided")) kind = FFT;
    uint64_t power = (uint64_t)arg_int(c, "normalization");
    tn_dims dims = arg_dims(c, "dim"), sizes = {.rank = dims.rank};
    if (dims.rank) sizes.size[dims.rank - 1] = arg_int(c, "last_dim_size");
    return transform(c, kind, sizes, dims,
                     power > 2 ? "" : norms[kind == IFFT || kind == IRFFT ? 2 - power : power]);
}

static tn_tensor *stft(aten_call *c) {
    arg_must_be(c, "align_to_window", 0);
    c->is_complex = arg_flag(c, "return_complex");
    return tn_stft(c->s, c->x, arg_int(c, "n_fft"), arg_int(c, "hop_length"),
                   arg_int(c, "win_length"), arg_tensor(c, "window"), arg_flag(c, "center"),
                   arg(c, "pad_mode")->text, arg_flag(c, "normalized"),
                   !has_arg(c, "onesided") || arg_flag(c, "onesided"));
}

static tn_tensor *istft(aten_call *c) {
    int64_t size = arg_int(c, "n_fft");
    arg_must_be(c, "return_complex", 0);
    bool onesided =
        has_arg(c, "onesided") ? arg_flag(c, "onesided") : known_size(c->s, c->x, -3) != size;
    return tn_istft(c->s, c->x, size, arg_int(c, "hop_length"), arg_int(c, "win_length"),
                    arg_tensor(c, "window"), arg_flag(c, "center"), arg_flag(c, "normalized"),
                    onesided, arg_int(c, "length"));
}

#define COMPLEX(names, signature, ...) OP(names, signature, __VA_ARGS__, .flags = ATEN_COMPLEX)
#define EITHER(name, rest, ...)                                                                    \
    COMPLEX(name, "self:c other:x" rest, __VA_ARGS__),                                             \
        COMPLEX(name, "self other:c" rest, __VA_ARGS__)
#define TRANSFORM(name, kind, takes)                                                               \
    OP("fft_" name, "self n:i? dim:i=-1 norm:s?", fft, takes, .variant = (kind)),                  \
        OP("fft_" name "2", "self s:l? dim:l? norm:s?", fft2, takes, .variant = (kind)),           \
        OP("fft_" name "n", "self s:l? dim:l? norm:s?", fft, takes, .variant = (kind))
#define FRAMES " n_fft:i hop_length:i? win_length:i? window?"
#define SPECTRUM " normalized:b=0 onesided:b? return_complex:b? align_to_window:b?"

const aten_op aten_complex_ops[] = {
    OP("view_as_complex", "self", view_as_complex, ATEN_RESHAPE),
    OP("view_as_real", "self:c", view_as_real, ATEN_RESHAPE | ATEN_COMPLEX),
    OP("real", "self", part, ATEN_VIEW | ATEN_COMPLEX),
    OP("imag", "self:c", part, ATEN_VIEW | ATEN_COMPLEX, .variant = 1),
    OP("complex", "real imag", from_reals, .binary = tn_complex),
    OP("polar", "abs angle", from_reals, .binary = tn_polar),
    COMPLEX("abs absolute", "self:c", aten_unary, .unary = tn_complex_abs),
    COMPLEX("angle", "self:c", aten_unary, .unary = tn_angle),
    COMPLEX("conj _conj conj_physical _conj_physical", "self:c", conjugate),
    OP("conj _conj conj_physical", "self", aten_identity, ATEN_MAY_BE_SELF),
    EITHER("mul", "", of_pairs, .binary = tn_complex_mul),
    EITHER("add", " alpha:n=1", of_pairs, .binary = tn_add),
    EITHER("sub", " alpha:n=1", of_pairs, .binary = tn_sub),
    EITHER("div", "", divide),

    TRANSFORM("fft", FFT, ATEN_COMPLEX),
    TRANSFORM("ifft", IFFT, ATEN_COMPLEX),
    TRANSFORM("rfft", RFFT, 0),
    TRANSFORM("irfft", IRFFT, ATEN_COMPLEX),
    OP("_fft_r2c", "self dim:l normalization:i onesided:b", core_fft, .variant = RFFT),
    COMPLEX("_fft_c2c", "self:c dim:l normalization:i forward:b", core_fft, .variant = FFT),
    COMPLEX("_fft_c2r", "self:c dim:l normalization:i last_dim_size:i", core_fft, .variant = IRFFT),
    OP("stft", "self" FRAMES SPECTRUM, stft),
    OP("stft", "self" FRAMES " center:b=1 pad_mode:s=reflect" SPECTRUM, stft),
    COMPLEX("istft",
            "self:c" FRAMES " center:b=1 normalized:b=0 onesided:b? length:i? return_complex:b=0",
            istft),
    END_OF_OPS};
