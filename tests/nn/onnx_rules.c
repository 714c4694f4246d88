/* ONNX's model operators where other runtimes have gone wrong or have no answer, and models that
 * must be refused. Expected values are worked out from the specification. */
#include "tests/onnx/cases.h"

static void resizing(void) {
    gives(
        "nearest never reads before the first element",
        "opset 19; in x f32[n]; const s f32[1]{3}; y = Resize<nearest_mode='floor'>(x, , s); out y",
        "f32[2]{1,2}", "f32[6]{1,1,1,1,2,2}");
    gives(
        "nearest never reads past the last element",
        "opset 19; in x f32[n]; const s f32[1]{3}; y = Resize<nearest_mode='ceil'>(x, , s); out y",
        "f32[2]{1,2}", "f32[6]{1,1,2,2,2,2}");
    gives("nearest keeps every bit of an i64",
          "opset 19; in x i64[1]; const z i64[1]{2}; r = Resize(x, , , z); y = Sub(r, x); out y",
          "i64[1]{9007199254740993}", "i64[2]{0,0}");
    gives(
        "a cubic overshoot saturates an integer",
        "opset 19; in x u8[4]; const z i64[1]{7};"
        "y = Resize<mode='cubic', coordinate_transformation_mode='align_corners'>(x, , , z); out y",
        "u8[4]{0,0,255,255}", "u8[7]{0,0,0,128,255,255,255}");
    gives(
        "align_corners with scales keeps both corners",
        "opset 19; in x f32[5]; const s f32[1]{0.7};"
        "y = Resize<mode='linear', coordinate_transformation_mode='align_corners'>(x, , s); out y",
        "f32[5]{0,1,4,9,16}", "f32[3]{0,4,16}");
    gives("scales may be known only when the model runs",
          "opset 9; in x f32[1,2]; in s f32[2]; y = Upsample(x, s); out y",
          "f32[1,2]{1,2} f32[2]{2,1.5}", "f32[2,3]{1,1,2,1,1,2}");
    refuses("Resize needs scales or sizes", "opset 19; in x f32[2]; y = Resize(x); out y", NULL,
            TN_ERROR_FORMAT, "exactly one of scales and sizes");
    refuses("a scale must be positive",
            "opset 19; in x f32[2]; in s f32[1]; y = Resize(x, , s); out y",
            "f32[2]{1,2} f32[1]{-2}", TN_ERROR_ARGUMENT, "must be positive");
    refuses("a huge scale is an error",
            "opset 19; in x f32[2]; const s f32[1]{1e30}; y = Resize(x, , s); out y", NULL,
            TN_ERROR_SHAPE, "too large");
    refuses("an unknown coordinate mode lists the known ones",
            "opset 19; in x f32[2]; const s f32[1]{2};"
            "y = Resize<coordinate_transformation_mode='middle'>(x, , s); out y",
            NULL, TN_ERROR_FORMAT, "half_pixel");
}

static void norms(void) {
    gives("InstanceNormalization is accurate far from zero",
          "opset 22; in x f32[1,1,2]; const s f32[1]{2}; const b f32[1]{10};"
          "y = InstanceNormalization<epsilon=0.0>(x, s, b); out y",
          "f32[1,1,2]{1000001,1000003}", "f32[1,1,2]{8,12}");
    gives("MeanVarianceNormalization is accurate far from zero",
          "opset 13; in x f32[2]; y = MeanVarianceNormalization<axes=[0]>(x); out y",
          "f32[2]{1000001,1000005}", "f32[2]{-1,1}");
    gives("GroupNormalization of opset 18 has parameters for each group",
          "opset 18; in x f32[1,4]; const s f32[2]{1,3}; const b f32[2]{0,10};"
          "y = GroupNormalization<num_groups=2, epsilon=0.0>(x, s, b); out y",
          "f32[1,4]{1,3,9,5}", "f32[1,4]{-1,1,13,7}");
    gives("RMSNormalization squares f16 without overflow",
          "opset 23; in x f16[2]; const s f16[2]{1,2}; y = RMSNormalization(x, s); out y",
          "f16[2]{1000,-1000}", "f16[2]{1,-2}");
    gives("LRN of an even size reaches further forward",
          "opset 13; in x f32[1,3]; y = LRN<size=2, alpha=2.0, beta=1.0, bias=0.0>(x); out y",
          "f32[1,3]{1,2,4}", "f32[1,3]{0.2,0.1,0.25}");
    gives("LpPool adds nothing for what ceil_mode reaches beyond the input",
          "opset 18; in x f32[1,1,n]; y = LpPool<kernel_shape=[2], strides=[2], ceil_mode=1>(x); "
          "out y",
          "f32[1,1,3]{3,4,-7}", "f32[1,1,2]{5,7}");
    refuses("groups must divide the channels",
            "opset 21; in x f32[1,3]; const s f32[3]{1,1,1}; y = "
            "GroupNormalization<num_groups=2>(x, s, s); out y",
            NULL, TN_ERROR_SHAPE, "do not divide");
}

static void windows(void) {
    gives("ConvTranspose allows for dilation in SAME padding",
          "opset 22; in x f32[1,1,n]; const w f32[1,1,2]{1,10};"
          "y = ConvTranspose<auto_pad='SAME_UPPER', dilations=[2]>(x, w); out y",
          "f32[1,1,3]{1,2,3}", "f32[1,1,3]{2,13,20}");
    gives("ConvInteger pads with the zero point, not with 0",
          "opset 10; in x u8[1,1,1]; const w i8[1,1,3]{1,2,4}; const z u8[]{100};"
          "y = ConvInteger<pads=[1,1]>(x, w, z); out y",
          "u8[1,1,1]{103}", "i32[1,1,1]{6}");
    gives("DeformConv interpolates between pixels and reads zeros outside",
          "opset 22; in x f32[1,1,3]; const w f32[1,1,1]{2}; const o f32[1,1,3]{0.5,-1,0.75};"
          "y = DeformConv(x, w, o); out y",
          "f32[1,1,3]{1,2,4}", "f32[1,1,3]{3,2,2}");
    gives("MaxUnpool undoes a MaxPool of odd sizes, in every channel",
          "opset 22; in x f32[1,2,3,3]; p, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x);"
          "n = Shape(x); y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, i, n); out y",
          "f32[1,2,3,3]{1,2,9,3,4,9,9,9,9, 1,2,9,7,4,9,9,9,9}",
          "f32[1,2,3,3]{0,0,0,0,4,0,0,0,0, 0,0,0,7,0,0,0,0,0}");
    refuses(
        "MaxUnpool refuses an index out of range",
        "opset 22; in x f32[1,1,1]; in i i64[1,1,1]; y = MaxUnpool<kernel_shape=[2]>(x, i); out y",
        "f32[1,1,1]{1} i64[1,1,1]{2}", TN_ERROR_INDEX, "2");
    refuses("Col2Im checks the number of blocks",
            "opset 18; in x f32[1,2,2]; const i i64[1]{4}; const b i64[1]{2}; y = Col2Im(x, i, b); "
            "out y",
            NULL, TN_ERROR_SHAPE, "[N, C * 2, 3]");
    refuses("RoiAlign refuses a picture that the batch lacks",
            "opset 16; in x f32[1,1,1,1]; const r f32[1,4]{0,0,1,1}; const b i64[1]{1}; y = "
            "RoiAlign(x, r, b); out y",
            "f32[1,1,1,1]{1}", TN_ERROR_INDEX, "picture 1 of 1");
    refuses("RoiAlign refuses a box that would take for ever",
            "opset 16; in x f32[1,1,1,1]; const r f32[1,4]{0,0,1e30,1e30}; const b i64[1]{0};"
            "y = RoiAlign(x, r, b); out y",
            "f32[1,1,1,1]{1}", TN_ERROR_INDEX, "far off the picture");
}

static void quantised(void) {
    gives("MatMulInteger over an empty inner dimension gives zeros",
          "opset 10; in a u8[2,0]; in b i8[0,1]; y = MatMulInteger(a, b); out y",
          "u8[2,0]{} i8[0,1]{}", "i32[2,1]{0,0}");
    gives("MatMulInteger takes a zero point for each row",
          "opset 10; in a u8[2,2]; const b i8[2,1]{1,10}; const z u8[2]{1,3}; y = MatMulInteger(a, "
          "b, z); out y",
          "u8[2,2]{1,2,3,5}", "i32[2,1]{10,20}");
    /* 255 * 255 * 999 is odd and over 2^24, so no f32 holds it. */
    gives("MatMulInteger is exact beyond the precision of f32",
          "opset 13; in v u8[1]; const p i64[2]{1,999}; const q i64[2]{999,1};"
          "a = Expand(v, p); b = Expand(v, q); y = MatMulInteger(a, b); out y",
          "u8[1]{255}", "i32[1,1]{64959975}");
    gives("ConvInteger is exact beyond the precision of f32",
          "opset 13; in v u8[1]; const p i64[3]{1,333,3}; const q i64[3]{1,1,999};"
          "a = Expand(v, p); b = Expand(v, q); y = ConvInteger(a, a); z = ConvInteger(b, b); out "
          "y; out z",
          "u8[1]{255}", "i32[1,1,1]{64959975} i32[1,1,1]{64959975}");
    /* 70,000 * 255 * 255 / 2^25 is 135.65. */
    gives("QLinearMatMul's sums may pass an i32",
          "opset 13; in v u8[1]; const p i64[2]{1,70000}; const q i64[2]{70000,1};"
          "const w u8[1]{255}; const one f32[]{1}; const step f32[]{33554432}; const z u8[]{0};"
          "a = Expand(v, p); b = Expand(w, q);"
          "y = QLinearMatMul(a, one, z, b, one, z, step, z); out y",
          "u8[1]{255}", "u8[1,1]{136}");
    const char *any_length =
        "opset 13; in n i64[1]; const v u8[1]{255}; const one f32[]{1}; const z u8[]{0};"
        "in step f32[]; a = Expand(v, n); y = QLinearMatMul(a, one, z, a, one, z, step, z); out y";
    gives("also where only the run knows their length", any_length, "i64[1]{70000} f32[]{33554432}",
          "u8[]{136}");
    gives("which may be short", any_length, "i64[1]{2} f32[]{1024}", "u8[]{127}");
    gives("so may QLinearConv's",
          "opset 13; in v u8[1]; const p i64[4]{1,70000,1,1};"
          "const w u8[1]{255}; const one f32[]{1}; const step f32[]{33554432}; const z u8[]{0};"
          "a = Expand(v, p); b = Expand(w, p);"
          "y = QLinearConv(a, one, z, b, one, z, step, z); out y",
          "u8[1]{255}", "u8[1,1,1,1]{136}");
    gives("QuantizeLinear saturates infinities and values beyond any integer",
          "opset 21; in x f32[4]; const s f32[]{0.5}; const z i8[]{3}; y = QuantizeLinear(x, s, "
          "z); out y",
          "f32[4]{inf,-inf,1e30,-1e30}", "i8[4]{127,-128,127,-128}");
    gives("without saturation, 8-bit floats overflow to NaN or infinity",
          "opset 21; in x f32[3]; const s f32[]{1};"
          "a = QuantizeLinear<saturate=0, output_dtype=17>(x, s); y = DequantizeLinear(a, s);"
          "b = QuantizeLinear<saturate=0, output_dtype=19>(x, s); z = DequantizeLinear(b, s); out "
          "y; out z",
          "f32[3]{464,465,-61440}", "f32[3]{448,nan,nan} f32[3]{448,448,-inf}");
    refuses("a scale for each channel must have as many values",
            "opset 21; in x i8[2,3]; const s f32[2]{1,1}; y = DequantizeLinear(x, s); out y", NULL,
            TN_ERROR_SHAPE, "[3]");
}

static void sequences(void) {
    const char *summing =
        "opset 22; in x f32[b,t,1]; const w f32[2,1,1]{1,1}; const h f32[1,2,1]{10,20};"
        "y, last = RNN<layout=1, direction='bidirectional', activations=['Relu','Relu']>(x, w, w, "
        ", , h);"
        "out y; out last";
    gives("a recurrent layer may have its batch first", summing, "f32[1,2,1]{1,2}",
          "f32[1,2,2,1]{11,23,13,22} f32[1,2,1]{13,23}");
    gives("an empty sequence leaves the state as it was", summing, "f32[1,0,1]{}",
          "f32[1,0,2,1]{} f32[1,2,1]{10,20}");
    refuses("hidden_size must agree with the weights",
            "opset 22; in x f32[1,1,1]; const w f32[1,3,1]{1,1,1}; y = GRU<hidden_size=2>(x, w, "
            "w); out y",
            NULL, TN_ERROR_SHAPE, "hidden_size=2");
    gives("a short mask hides the later keys, however many there are",
          "opset 24; in q f32[1,1,1,1]; in v f32[1,1,n,1]; const m bool[1,2]{1,1}; y = "
          "Attention(q, v, v, m); out y",
          "f32[1,1,1,1]{0} f32[1,1,3,1]{1,3,100}", "f32[1,1,1,1]{2}");
    gives("a causal mask and a mask of bools both hold",
          "opset 23; in v f32[1,1,n,1]; const m bool[3,3]{1,1,1,0,1,1,1,0,1};"
          "y = Attention<is_causal=1, scale=0.0>(v, v, v, m); out y",
          "f32[1,1,3,1]{1,2,7}", "f32[1,1,3,1]{1,2,4}");
    gives(
        "an inverse real transform may have an odd length",
        "opset 20; in x f32[1,2,2]; const n i64[]{3}; y = DFT<inverse=1, onesided=1>(x, n); out y",
        "f32[1,2,2]{6,0,3,0}", "f32[1,3,1]{4,1,1}");
    refuses("a loss refuses a class out of range",
            "opset 22; in x f32[1,2]; in t i64[1]; y = NegativeLogLikelihoodLoss(x, t); out y",
            "f32[1,2]{1,2} i64[1]{2}", TN_ERROR_INDEX, "2");
}

int main(void) {
    resizing();
    norms();
    windows();
    quantised();
    sequences();
    return tap_done();
}
