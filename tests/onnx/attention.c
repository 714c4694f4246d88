/* Which keys each query of an Attention node sees. The scores are all 0, so a result is the mean of
 * the values that are seen. */
#include <stdio.h>

#include "tests/onnx/cases.h"

#define TWO_QUERIES "const q f32[1,1,2,1]{0,0};"
#define FIVE_KEYS "const k f32[1,1,5,1]{0,0,0,0,0}; in v f32[1,1,?,1];"
#define VALUES_OF_FIVE "f32[1,1,5,1]{1,3,8,16,32}"

/* With softcap the node is spelt out, and without it is one operator. */
static void attends(const char *name, const char *before, const char *attributes,
                    const char *arguments, const char *inputs, const char *output) {
    for (int is_capped = 0; is_capped < 2; is_capped++) {
        char title[160], model[600];
        snprintf(title, sizeof title, "%s%s", name, is_capped ? ", with softcap" : "");
        snprintf(model, sizeof model, "opset 25; %s y = Attention<softcap=%d.0, %s>(%s); out y",
                 before, is_capped, attributes, arguments);
        gives(title, model, inputs, output);
    }
}

static void windows(void) {
    attends("a window reaches to both sides", TWO_QUERIES FIVE_KEYS,
            "left_window_size=0, right_window_size=1", "q, k, v", VALUES_OF_FIVE,
            "f32[1,1,2,1]{2,5.5}");
    attends("is_causal closes the right side", TWO_QUERIES FIVE_KEYS,
            "is_causal=1, right_window_size=2", "q, k, v", VALUES_OF_FIVE, "f32[1,1,2,1]{1,2}");
    attends("a window follows the past", TWO_QUERIES FIVE_KEYS "const w f32[1,1,2,1]{64,128};",
            "is_causal=1, left_window_size=1", "q, q, w, , k, v", VALUES_OF_FIVE,
            "f32[1,1,2,1]{48,96}");
    refuses("a window has no negative size but -1",
            "opset 25; in x f32[1,1,1,1]; y = Attention<left_window_size=-2>(x, x, x); out y", NULL,
            TN_ERROR_FORMAT, "left_window_size is -2");
}

static void valid_lengths(void) {
    const char *batch = "const q f32[2,1,2,1]{0,0,0,0}; const k f32[2,1,3,1]{0,0,0,0,0,0};"
                        "const v f32[2,1,3,1]{1,3,8,1,3,8}; in n i64[2];";
    attends("causal queries are the last valid keys of their own batch entry", batch, "is_causal=1",
            "q, k, v, , , , n", "i64[2]{3,2}", "f32[2,1,2,1]{2,4,1,2}");
    attends("a query before the first key gets zeros", batch, "is_causal=1", "q, k, v, , , , n",
            "i64[2]{1,0}", "f32[2,1,2,1]{0,1,0,0}");
    attends("a window moves with the valid length", batch, "left_window_size=0", "q, k, v, , , , n",
            "i64[2]{3,2}", "f32[2,1,2,1]{5.5,8,2,3}");
}

int main(void) {
    windows();
    valid_lengths();
    attends("a row that an additive mask hides wholly gives zeros",
            TWO_QUERIES FIVE_KEYS "const m f32[2,5]{0,0,0,0,0,-inf,-inf,-inf,-inf,-inf};",
            "softmax_precision=11", "q, k, v, m", VALUES_OF_FIVE, "f32[1,1,2,1]{12,0}");
    attends("and so it does for a query of NaN",
            "const q f32[1,1,2,1]{0,nan}; const m bool[2,5]{1,1,0,0,0,0,0,0,0,0};" FIVE_KEYS,
            "is_causal=0", "q, k, v, m", VALUES_OF_FIVE, "f32[1,1,2,1]{2,0}");
    /* In f16 a fifth is 0.199951171875. */
    attends("the softmax is rounded to softmax_precision", TWO_QUERIES FIVE_KEYS,
            "softmax_precision=10", "q, k, v", VALUES_OF_FIVE,
            "f32[1,1,2,1]{11.9970703125,11.9970703125}");
    attends("heads of 0 are not stated", TWO_QUERIES FIVE_KEYS, "q_num_heads=0, kv_num_heads=0",
            "q, k, v", VALUES_OF_FIVE, "f32[1,1,2,1]{12,12}");
    refuses("the stated heads must be the input's",
            "opset 23; in x f32[1,2,1,1]; y = Attention<q_num_heads=4>(x, x, x); out y", NULL,
            TN_ERROR_SHAPE, "q_num_heads");
    return tap_done();
}
