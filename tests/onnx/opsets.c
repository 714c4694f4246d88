/* The operators of the first and the latest opsets, ONNX Runtime's that its CPU build lacks, and
 * flaws that it lets pass. The expected values are worked out from the specifications. */
#include "tests/onnx/cases.h"

static void first_opsets(void) {
    gives(
        "Add of opset 6 lines its second input up from an axis",
        "opset 6; in x f32[2,2]; const b f32[2]{10,20}; y = Add<broadcast=1, axis=0>(x, b); out y",
        "f32[2,2]{1,2,3,4}", "f32[2,2]{11,12,23,24}");
    gives("also where the rank is not known",
          "opset 1; in x f32; const b f32[2]{2,3}; y = Less<broadcast=1, axis=0>(x, b); out y",
          "f32[2,2]{1,2,2,4}", "bool[2,2]{1,0,1,0}");
    gives("and without an axis, with the end",
          "opset 1; in x f32[2,2]; const b f32[2]{10,20}; y = Mul<broadcast=1>(x, b); out y",
          "f32[2,2]{1,2,3,4}", "f32[2,2]{10,40,30,80}");
    refuses("opset 7 has no such attribute",
            "opset 7; in x f32[2]; y = Add<broadcast=1>(x, x); out y", NULL, TN_ERROR_UNSUPPORTED,
            "attribute 'broadcast'");
    gives("PRelu of opset 6 has a slope for each channel",
          "opset 6; in x f32[1,2,2]; const a f32[2]{2,3}; y = PRelu(x, a); out y",
          "f32[1,2,2]{-1,-2,-1,2}", "f32[1,2,2]{-2,-4,-3,2}");
    gives("Cast of opset 1 names its dtype", "opset 1; in x f32[1]; y = Cast<to='INT64'>(x); out y",
          "f32[1]{2.5}", "i64[1]{2}");
    gives("Concat of opset 1 joins channels", "opset 1; in x f32[1,1]; y = Concat(x, x); out y",
          "f32[1,1]{2}", "f32[1,2]{2,2}");
    gives("Reshape and Pad of opset 1 take attributes",
          "opset 1; in x f32[2]; r = Reshape<shape=[0,-1]>(x);"
          "y = Pad<paddings=[0,1,0,0], value=5.0>(r); out y",
          "f32[2]{1,2}", "f32[2,2]{5,1,5,2}");
    gives(
        "Split and Tile of opset 1 take floats for counts",
        "opset 1; in x f32[1,3]; const sizes f32[2]{1,2}; const two f32[]{2}; const axis f32[]{1};"
        "a, b = Split<axis=1>(x, sizes); y = Tile(b, two, axis); out y",
        "f32[1,3]{1,2,3}", "f32[1,4]{2,3,2,3}");
    gives("Upsample of opset 1 has a scale for each side",
          "opset 1; in x f32[1,1,1,2]; y = Upsample<height_scale=2.0, width_scale=1.5>(x); out y",
          "f32[1,1,1,2]{1,2}", "f32[1,1,2,3]{1,1,2,1,1,2}");
    gives("the Lp pools of opset 1 take a float",
          "opset 1; in x f32[1,1,2]; y = GlobalLpPool<p=0.5>(x); out y", "f32[1,1,2]{4,9}",
          "f32[1,1,1]{25}");
    gives("Gemm and Dropout of opset 6 run",
          "opset 6; in x f32[1,2]; const c f32[1]{1}; g = Gemm<broadcast=1, transB=1>(x, x, c);"
          "y, mask = Dropout<is_test=1, ratio=0.9>(g); out y",
          "f32[1,2]{1,2}", "f32[1,1]{6}");
    gives("RNN of opset 1 may say that it gives a sequence",
          "opset 1; in x f32[2,1,1]; const w f32[1,1,1]{2};"
          "y = RNN<hidden_size=1, output_sequence=1, activations=['Relu']>(x, w, w); out y",
          "f32[2,1,1]{1,3}", "f32[2,1,1,1]{2,10}");
    gives("Clip of opset 6 stops at the largest f32",
          "opset 6; in x f32[2]; y = Clip<min=0.0>(x); out y", "f32[2]{-1,inf}",
          "f32[2]{0,3.4028235e38}");
    gives("ConstantFill makes a state in the shape that it is given",
          "opset 6; in n i64[1]; y = ConstantFill<input_as_shape=1, extra_shape=[1], "
          "value=3.0>(n); out y",
          "i64[1]{2}", "f32[2,1]{3,3}");
}

static void latest_opsets(void) {
    gives("Gemm of opset 29 keeps leading dimensions",
          "opset 29; in x f32[2,1,2]; const w f32[2,1]{1,10}; y = Gemm(x, w); out y",
          "f32[2,1,2]{1,2,3,4}", "f32[2,1,1]{21,43}");
    gives("a scattered mean of integers counts the old value, and rounds down",
          "opset 29; in x i32[2]; const at i64[2]{0,0}; const u i32[2]{-3,-2};"
          "y = ScatterElements<reduction='mean'>(x, at, u); out y",
          "i32[2]{1,7}", "i32[2]{-2,7}");
    gives("LogCumSumExp takes infinities", "opset 29; in x f32[?]; y = LogCumSumExp(x); out y",
          "f32[5]{-inf,-inf,1000,1000,inf}", "f32[5]{-inf,-inf,1000,1000.693147,inf}");
    gives("Unpack undoes Pack along any axis",
          "opset 29; in x u8[3,2]; const n i64[]{3}; p = Pack<bits=3, axis=0>(x);"
          "y = Unpack<bits=3, axis=0>(p, n); out p; out y",
          "u8[3,2]{1,7,2,0,7,4}", "u8[2,2]{209,7,1,1} u8[3,2]{1,7,2,0,7,4}");
    refuses("Unpack cannot be asked for more codes than there are",
            "opset 29; in x u8[1]; const n i64[]{1000000000000}; y = Unpack<bits=1>(x, n); out y",
            NULL, TN_ERROR_SHAPE, "words, not 1");
    refuses("a group of codes must fit 63 bits",
            "opset 29; in x u8[1]; y = Pack<radix=2, group_size=1000000000000>(x); out y", NULL,
            TN_ERROR_FORMAT, "below 2^63");
    gives("GroupedMatMul gives each row its chosen weights",
          "opset 29; in x f32[?,1]; in g i64[?,2]; const w f32[3,1,1]{2,3,5};"
          "y = GroupedMatMul(x, w, g); out y",
          "f32[2,1]{1,10} i64[2,2]{2,0,0,0}", "f32[2,2,1]{5,2,20,20}");
    refuses("and not countless ones",
            "opset 29; in x f32[1,1]; in w f32[1000000000,1,1]; in g i64[1,1];"
            "y = GroupedMatMul(x, w, g); out y",
            NULL, TN_ERROR_UNSUPPORTED, "may be 1 to 4096");
    refuses(
        "a format of blocks that tenon lacks is refused by name",
        "opset 29; in x u8[66]; y = DequantizePacked<format='gguf:iq2_xxs', shape=[256]>(x); out y",
        NULL, TN_ERROR_UNSUPPORTED, "iq2_xxs");
}

static void for_gpus(void) {
    gives(
        "GroupNorm has its channels last, and SkipGroupNorm gives its sum too",
        "opset 17; in x f32[1,1,2,2]; const g f32[2]{1,2}; const b f32[2]{0,1}; const s "
        "f32[1,2]{1,2};"
        "y = com.microsoft.GroupNorm<groups=2, epsilon=0.0, activation=0>(x, g, b);"
        "z, sum = com.microsoft.SkipGroupNorm<groups=2, epsilon=0.0, activation=0>(x, g, b, s, b);"
        "out y; out z; out sum",
        "f32[1,1,2,2]{1,8,3,4}",
        "f32[1,1,2,2]{-1,3,1,-1} f32[1,1,2,2]{-1,3,1,-1} f32[1,1,2,2]{2,11,4,7}");
    gives("NhwcConv has the channels of its weight last too",
          "opset 17; in x f32[1,1,2,2]; const w f32[1,1,2,2]{1,10,100,1000};"
          "y = com.microsoft.NhwcConv(x, w); out y",
          "f32[1,1,2,2]{1,2,3,4}", "f32[1,1,1,1]{4321}");
    gives("BiasSplitGelu gates its first half",
          "opset 17; in x f32[1,1,2]; const b f32[2]{1,1}; y = com.microsoft.BiasSplitGelu(x, b); "
          "out y",
          "f32[1,1,2]{2,0}", "f32[1,1,1]{2.524034238}");
    gives("MultiHeadAttention takes a query that holds keys and values",
          "opset 17; in x f32[1,2,1,3,1]; y = com.microsoft.MultiHeadAttention<num_heads=1>(x); "
          "out y",
          "f32[1,2,1,3,1]{0,5,2,0,7,4}", "f32[1,2,1]{3,3}");
    refuses("an input of a later release is refused by name",
            "opset 17; in x f32[1]; y = com.microsoft.FastGelu(x, x, x); out y", NULL,
            TN_ERROR_FORMAT, "input 2 ('x') is not supported");
    gives("a model's own function goes before ONNX Runtime's operator",
          "opset 17; function com.microsoft.Gelu {in a; b = Neg(a); out b}; in x f32[1];"
          "y = com.microsoft.Gelu(x); out y",
          "f32[1]{2}", "f32[1]{-2}");
}

static void pictures(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_attr format = tn_attr_string("format", "leptonica");
    const char *model = "opset 20; in x u8[?]; y = ImageDecoder<pixel_format='BGR'>(x); out y";
    tn_load_memory(s, "P5 1 1 255 x", 12, &format, 1);
    if (tn_scope_status(s) == TN_OK) { /* the bytes are "P6 1 1 255 " and a pixel */
        gives("ImageDecoder reads PNM", model, "u8[14]{80,54,32,49,32,49,32,50,53,53,32,1,2,3}",
              "u8[1,1,3]{3,2,1}");
        refuses("and says when a picture is cut off", model, "u8[4]{80,54,32,49}", TN_ERROR_FORMAT,
                "damaged");
    } else {
        tap_skip("ImageDecoder reads PNM", tn_scope_message(s));
    }
    tn_scope_free(s);
}

static void flaws(void) {
    gives("an input's size of 0 is free", "opset 17; in x f32[0,1]; y = Shape(x); out y",
          "f32[2,1]{1,2}", "i64[2]{2,1}");
    gives("a cut may reach into the other end's padding",
          "opset 17; in x f32[2]; const p i64[2]{2,-3}; const v f32[]{7}; y = Pad(x, p, v); out y",
          "f32[2]{1,2}", "f32[1]{7}");
    gives("also by pads that are an input",
          "opset 17; in x f32[2]; in p i64[2]; y = Pad(x, p); out y", "f32[2]{1,2} i64[2]{-3,3}",
          "f32[2]{0,0}");
    refuses("pads that follow from shapes keep the sizes that they do not change",
            "opset 17; in x f32[3,?]; const zeros i64[3]{0,0,0}; n = Shape<start=1>(x);"
            "p = Concat<axis=0>(zeros, n); y = Pad(x, p); const w f32[1,2]{1,1}; z = MatMul(w, y); "
            "out z",
            NULL, TN_ERROR_SHAPE, "[3, ?]");
    gives("an axis that is listed twice is squeezed once",
          "opset 11; in x f32[1,1]; y = Squeeze<axes=[1,-1]>(x); out y", "f32[1,1]{2}",
          "f32[1]{2}");
    gives("the largest end means the far one backwards too",
          "opset 17; in x f32[2]; const back i64[1]{-1}; const end i64[1]{2147483647};"
          "y = Slice(x, back, end, back, back); out y",
          "f32[2]{1,2}", "f32[2]{2,1}");
    gives("a pool made for a larger picture keeps one window",
          "opset 17; in x f32[1,1,2]; y = AveragePool<kernel_shape=[7], strides=[7]>(x); out y",
          "f32[1,1,2]{1,2}", "f32[1,1,1]{1.5}");
    gives("initialisers that nothing reads may be anything",
          "opset 17; const a f32[3]{}; const b string[]{'x'}; in x f32[1]; out x", "f32[1]{2}",
          "f32[1]{2}");
    gives("a constant may be repeated",
          "opset 17; c = Constant<value_float=2.0>(); c = Constant<value_float=2.0>(); in x f32[1];"
          "y = Mul(x, c); out y",
          "f32[1]{3}", "f32[1]{6}");
    refuses("but not with another value",
            "opset 17; c = Constant<value_float=2.0>(); c = Constant<value_float=3.0>(); out c",
            NULL, TN_ERROR_FORMAT, "is defined twice");
    gives("an output of f32 that is declared as f64 is widened",
          "opset 17; in x f32[1]; y = Neg(x); out y f64[1]", "f32[1]{3}", "f64[1]{-3}");
}

int main(void) {
    first_opsets();
    latest_opsets();
    for_gpus();
    pictures();
    flaws();
    return tap_done();
}
