/* No attribute, input or output is passed over: it is read, or it fails the load by name. */
#include "tests/onnx/cases.h"

static void unknown(const char *name, const char *model, const char *words) {
    refuses(name, model, NULL, TN_ERROR_UNSUPPORTED, words);
}

static void malformed(const char *name, const char *model, const char *words) {
    refuses(name, model, NULL, TN_ERROR_FORMAT, words);
}

static void unknown_attributes(void) {
    unknown("an unknown attribute is refused with its node",
            "opset 20; in x f32[2]; act: y = Relu<slope=0.5>(x); out y",
            "node 'act' (Relu): attribute 'slope' is not supported");
    unknown(
        "so is one that only a related operator has",
        "opset 20; in x f32[1,1,4]; y = MaxPool<kernel_shape=[2], count_include_pad=1>(x); out y",
        "'count_include_pad'");
    unknown("and one on a node that is translated on each run",
            "opset 20; in x f32; in a i64[1]; y = ReduceSum<stable=1>(x, a); out y", "'stable'");
    unknown("and one in a branch",
            "opset 20; in c bool[]; in x f32[2]; y = If<then_branch={a = Neg<odd=1>(x); out a},"
            "else_branch={b = Abs(x); out b}>(c); out y",
            "'odd'");
    unknown("and one in a function",
            "opset 20; function my.F {in a; b = Neg<odd=@p>(a); out b};"
            "in x f32[2]; y = my.F<p=1>(x); out y",
            "'odd'");
    unknown("and one that a function does not have",
            "opset 20; function my.F {in a; b = Elu<alpha=@p>(a); out b};"
            "in x f32[2]; y = my.F<q=2.0>(x); out y",
            "the function has no attribute 'q'");
    unknown("Resize of opset 10 has no coordinate modes",
            "opset 10; in x f32[2]; const s f32[1]{2};"
            "y = Resize<coordinate_transformation_mode='align_corners'>(x, s); out y",
            "'coordinate_transformation_mode'");
    unknown("Scan has not had directions since opset 9",
            "opset 9; in x f32[2]; y = Scan<num_scan_inputs=1, directions=[1],"
            "body={in a; b = Neg(a); out b}>(x); out y",
            "'directions'");
    gives("a runtime's own note and an old hint about memory change nothing",
          "opset 5; in x f32[2]; y = Relu<__placed='cpu', consumed_inputs=[0]>(x); out y",
          "f32[2]{-1,2}", "f32[2]{0,2}");
}

static void values_that_would_go_unread(void) {
    malformed("an attribute cannot be given twice",
              "opset 20; in x f32[2]; y = Elu<alpha=1.0, alpha=2.0>(x); out y",
              "'alpha' is given twice");
    malformed("a Constant has one value",
              "opset 20; y = Constant<value_int=1, value_float=2.0>(); out y", "'value_float'");
    malformed("a bound is an attribute or an input, not both",
              "opset 11; in x f32[2]; in m f32[]; y = Clip<min=0.0>(x, m); out y",
              "attribute 'min' and input 1");
    malformed("and so are axes",
              "opset 13; in x f32[2,2]; const a i64[1]{0}; y = ReduceSum<axes=[1]>(x, a); out y",
              "attribute 'axes' and input 1");
    malformed("an input too many is named",
              "opset 20; in x f32[2]; in extra f32[2]; y = Relu(x, extra); out y",
              "input 1 ('extra')");
    malformed("Resize of opset 10 has no sizes",
              "opset 10; in x f32[2]; const s f32[1]{2}; const z i64[1]{3};"
              "y = Resize(x, s, , z); out y",
              "input 3");
    malformed("an output too many is named, also if the node waits for the run",
              "opset 20; in x f32; y, more = Transpose(x); out y; out more", "output 1 ('more')");
    malformed("an unknown mode fails the load, also if the node waits for the run",
              "opset 19; in x f32[2]; in s f32[1]; y = Resize<nearest_mode='odd'>(x, , s); out y",
              "nearest_mode is 'odd'");
    malformed("a mode that only tenon's operator has is unknown",
              "opset 19; in x f32[2]; const s f32[1]{2};"
              "y = Resize<coordinate_transformation_mode='pytorch_nearest'>(x, , s); out y",
              "'pytorch_nearest'");
}

static void precisions(void) {
    gives("a batch norm of f16 keeps its f32 statistics, also after a convolution",
          "opset 20; in x f16[1,1,2]; const w f16[1,1,1]{1}; const s f32[1]{1}; const b f32[1]{0};"
          "const m f32[1]{2048.75}; const v f32[1]{0.0625}; c = Conv(x, w);"
          "y = BatchNormalization<epsilon=0.0>(c, s, b, m, v); out y",
          "f16[1,1,2]{2048,2050}", "f16[1,1,2]{-3,5}");
    gives("and one of f32 its f64 statistics",
          "opset 20; in x f32[1,1]; const s f16[1]{1}; const b f16[1]{0};"
          "const m f64[1]{16777216.5}; const v f64[1]{1};"
          "y = BatchNormalization<epsilon=0.0>(x, s, b, m, v); out y",
          "f32[1,1]{16777216}", "f32[1,1]{-0.5}");
    /* The squares of 1e30 overflow f32. */
    gives("LayerNormalization computes in its stash_type",
          "opset 20; in x f32[2]; const s f32[2]{1,2};"
          "y = LayerNormalization<stash_type=11>(x, s); out y",
          "f32[2]{-1e30,1e30}", "f32[2]{-1,2}");
    gives("and so does RMSNormalization",
          "opset 23; in x f32[2]; const s f32[2]{1,2};"
          "y = RMSNormalization<stash_type=11>(x, s); out y",
          "f32[2]{-1e30,1e30}", "f32[2]{-1,2}");
    gives("and GroupNormalization",
          "opset 21; in x f32[1,2,1]; const s f32[2]{1,2}; const b f32[2]{0,0};"
          "y = GroupNormalization<num_groups=1, stash_type=11>(x, s, b); out y",
          "f32[1,2,1]{-1e30,1e30}", "f32[1,2,1]{-1,2}");
    refuses("a stash_type must be a float",
            "opset 23; in x f32[2]; y = RMSNormalization<stash_type=7>(x, x); out y", NULL,
            TN_ERROR_DTYPE, "stash_type is i64");
}

int main(void) {
    unknown_attributes();
    values_that_would_go_unread();
    precisions();
    gives("the sign of NaN is NaN", "opset 20; in x f32[4]; y = Sign(x); out y",
          "f32[4]{nan,-inf,0,3}", "f32[4]{nan,-1,0,1}");
    return tap_done();
}
