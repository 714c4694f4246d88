/* The quantisation that torch.export's quantiser writes, and the fake kind that trains for it. */
#include "plugins/pytorch/ops/ops.h"

/* A scale or a zero point: one value, or a vector along `axis`. */
static tn_tensor *parameter(aten_call *c, const char *name, tn_dtype dtype) {
    if (!has_arg(c, name)) return TN_NONE;
    tn_tensor *t = cast_to(c->s, aten_read(c->importer, arg(c, name)), dtype);
    return has_arg(c, "axis") || tn_ndim(t) == 0 ? t : tn_reshape(c->s, t, TN_DIMS());
}

static tn_tensor *quantize(aten_call *c) {
    tn_scope *s = c->s;
    tn_dtype dtype = arg_dtype(c, TN_I8);
    tn_tensor *y = tn_apply(
        s, "quantize",
        INPUTS(widened(s, c->x), parameter(c, "scale", TN_F32), parameter(c, "zero_point", dtype)),
        ATTRS(tn_attr_int("dim", arg_axis(c, "axis")), tn_attr_int("dtype", dtype)));
    tn_integer_info range = tn_iinfo(s, dtype);
    if (arg_int(c, "quant_min") <= range.min && arg_real(c, "quant_max") >= (double)range.max)
        return y;
    return tn_clamp(s, y, arg_tensor(c, "quant_min"), arg_tensor(c, "quant_max"));
}

static tn_tensor *dequantize(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *y = tn_apply(
        s, "dequantize",
        INPUTS(c->x, parameter(c, "scale", TN_F32), parameter(c, "zero_point", tn_dtype_of(c->x))),
        ATTRS(tn_attr_int("dim", arg_axis(c, "axis"))));
    return has_arg(c, "out_dtype") ? cast_to(s, y, aten_dtype(s, arg_int(c, "out_dtype"))) : y;
}

/* The gradient goes straight through the rounding. */
static tn_tensor *fake_quantize(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *scale = parameter(c, "scale", TN_F32), *zero = parameter(c, "zero_point", TN_F32);
    if (has_arg(c, "axis")) {
        int rank = tn_ndim(c->x), axis = arg_dim(c, "axis", rank);
        scale = along(s, scale, axis, rank);
        zero = along(s, zero, axis, rank);
    }
    tn_tensor *steps = tn_mul(s, c->x, tn_reciprocal(s, scale));
    steps = tn_add(s, steps, tn_detach(s, tn_sub(s, tn_round(s, steps), steps)));
    steps =
        tn_clamp(s, tn_add(s, steps, zero), arg_tensor(c, "quant_min"), arg_tensor(c, "quant_max"));
    return cast_to(s, tn_mul(s, tn_sub(s, steps, zero), scale), tn_dtype_of(c->x));
}

/* Where the gradient passes serves only PyTorch's own. */
static tn_tensor *fake_quantize_with_mask(aten_call *c) {
    return aten_results(c, INPUTS(fake_quantize(c), TN_NONE));
}

#define PER_TENSOR "input scale:x zero_point:x quant_min:x quant_max:x"
#define PER_CHANNEL "input scale zero_point:a axis:i quant_min:i quant_max:i"

const aten_op aten_quantization_ops[] = {
    OP("quantized_decomposed::quantize_per_tensor", PER_TENSOR " dtype:i", quantize),
    OP("quantized_decomposed::quantize_per_channel", PER_CHANNEL " dtype:i", quantize),
    OP("quantized_decomposed::dequantize_per_tensor", PER_TENSOR " dtype:i out_dtype:i?",
       dequantize),
    OP("quantized_decomposed::dequantize_per_channel", PER_CHANNEL " dtype:i out_dtype:i?",
       dequantize),
    OP("fake_quantize_per_tensor_affine", PER_TENSOR, fake_quantize),
    OP("fake_quantize_per_channel_affine", PER_CHANNEL, fake_quantize),
    OP("fake_quantize_per_tensor_affine_cachemask", PER_TENSOR, fake_quantize_with_mask),
    OP("fake_quantize_per_channel_affine_cachemask", PER_CHANNEL, fake_quantize_with_mask),
    END_OF_OPS};
