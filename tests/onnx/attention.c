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

#define GROUPED(attributes, arguments)                                                             \
    "opset 21; in q f32[?,?,2]; in k f32[?,?,1]; in v f32[?,?,1]; in past f32[?,1,?,1];"           \
    "in last i32[?]; in total i32[]; y, keys, values = com.microsoft.GroupQueryAttention"          \
    "<num_heads=2, kv_num_heads=1" attributes ">(q, k, v, past, past, last, total" arguments ");"
#define ONE_TOKEN "f32[1,1,2]{0,0} f32[1,1,1]{0} f32[1,1,1]{8} "

static void grouped_queries(void) {
    gives("a cache with room keeps its size, and what lies beyond the sequence is not read",
          GROUPED("", "") "out y; out values",
          ONE_TOKEN "f32[1,1,4,1]{2,nan,nan,5} i32[1]{1} i32[]{2}",
          "f32[1,1,2]{5,5} f32[1,1,4,1]{2,8,nan,5}");
    gives("layers share their lengths, but not their windows",
          GROUPED("",
                  "") "z = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, "
                      "local_window_size=2>(q, k, v, past, past, last, total);"
                      "w = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, "
                      "local_window_size=1>(q, k, v, past, past, last, total); out y; out z; out w",
          ONE_TOKEN "f32[1,1,2,1]{3,4} i32[1]{2} i32[]{3}",
          "f32[1,1,2]{5,5} f32[1,1,2]{6,6} f32[1,1,2]{8,8}");
    gives("a key is normalised before it is cached",
          "const two f32[1]{2};" GROUPED(", qk_norm_epsilon=7.0",
                                         ", , , , , , , , two, two") "out keys",
          "f32[1,1,2]{0,0} f32[1,1,1]{3} f32[1,1,1]{8} f32[1,1,0,1]{} i32[1]{0} i32[]{1}",
          "f32[1,1,1,1]{1.5}");
    refuses("a row cannot be longer than the total", GROUPED("", "") "out y",
            ONE_TOKEN "f32[1,1,1,1]{2} i32[1]{2} i32[]{2}", TN_ERROR_ARGUMENT, "seqlens_k");
    refuses("a total beyond the cache is refused before memory is spent", GROUPED("", "") "out y",
            ONE_TOKEN "f32[1,1,1,1]{2} i32[1]{1} i32[]{2000000000}", TN_ERROR_ARGUMENT,
            "total_sequence_length");
    refuses("a quantised cache is refused by name",
            GROUPED(", k_quant_type='PER_TENSOR'", "") "out y", NULL, TN_ERROR_FORMAT,
            "k_quant_type");
    refuses("and so is a cache that slides", GROUPED(", sliding_window_cache=1", "") "out y", NULL,
            TN_ERROR_UNSUPPORTED, "sliding_window_cache=1");
}

int main(void) {
    grouped_queries();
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
