/* Weights in blocks: their values are those of the gguf package, their products follow from those,
 * and ONNX Runtime's operators give what it gives. */
#include <math.h>
#include <string.h>

#include "tests/core/plans.h"
#include "tests/language/writer.h"
#include "tests/onnx/text.h"

static tn_tensor *in_f64(tn_scope *s, tn_tensor *x) { return tn_to(s, x, TN_F64, NULL); }

static void has_values(tn_scope *s, const char *type, const char *backends) {
    tn_scope *own = tn_scope_new(s);
    tn_scope_set_backends(own, backends);
    tn_tensor *values = tn_load_with(own, language_file("types.gguf"),
                                     (tn_attr[]){tn_attr_string("name", type)}, 1);
    is_near(own, values, recorded(own, type), 2e-7, type,
            strcmp(backends, "simd") ? "has them on reference"
                                     : "has the values of the gguf package");
    tn_scope_free(own);
}

/* With whole numbers, and 127 in each block, rounding to i8 changes nothing. */
static void multiplies(tn_scope *s, const char *type) {
    enum { OUTPUTS = 41, COLUMNS = 512 };
    tn_quantized_weight weight = {sizeof weight, random_blocks(s, type, OUTPUTS, COLUMNS),
                                  .format = type};
    tn_tensor *values =
        in_f64(s, tn_quantized_embedding(s, tn_arange(s, 0, OUTPUTS, 1, TN_I64), &weight));
    tn_tensor *whole =
        tn_to(s, tn_randint(s, -127, 128, TN_I64, TN_DIMS(8, COLUMNS)), TN_F32, NULL);
    tn_fill_(s, tn_slice(s, whole, 1, 0, COLUMNS, 32), 127);
    tn_fill_(s, tn_select(s, whole, 0, 1), -127); /* what saturates a careless sum of pairs */
    tn_tensor *any = tn_randn(s, TN_F32, TN_DIMS(8, COLUMNS)),
              *bias = tn_randn(s, TN_F32, TN_DIMS(OUTPUTS));
    for (int rounds = 0; rounds < 2; rounds++) {
        tn_tensor *x = rounds ? whole : any;
        tn_dtype round_to = rounds ? TN_I8 : TN_DTYPE_DEFAULT;
        tn_tensor *y = tn_quantized_linear(s, x, &weight, bias, round_to);
        is_near(s, y, tn_linear(s, in_f64(s, x), values, in_f64(s, bias)), 4e-6, type,
                rounds ? "multiplies a rounded input" : "multiplies an input that is not rounded");
        bool same = true;
        for (int64_t rows = 1; rows < 5; rows++)
            same &= have_same_bits(
                s, tn_quantized_linear(s, tn_narrow(s, x, 0, 1, rows), &weight, bias, round_to),
                tn_narrow(s, y, 0, 1, rows));
        tap_ok(same, "to the same bits with fewer rows");
    }
}

static void keeps_infinities(tn_scope *s) {
    tn_tensor *codes = tn_from_data(s, (int8_t[]){2, 1, -3, 1, 0, 1}, TN_I8, TN_DIMS(3, 2));
    tn_quantized_weight weight = {sizeof weight, codes, .scales = tn_ones(s, TN_F32, TN_DIMS(3, 1)),
                                  .block_size = 32};
    tn_tensor *x = FLOATS(s, TN_DIMS(2, 2), INFINITY, 1, 127, 1);
    tap_tensor(s, tn_quantized_linear(s, x, &weight, TN_NONE, TN_DTYPE_DEFAULT), TN_DIMS(2, 3),
               VALUES(INFINITY, -INFINITY, NAN, 255, -380, 1), 0,
               "an infinity multiplies as a float does");
    tap_tensor(s, tn_quantized_linear(s, x, &weight, TN_NONE, TN_I8), TN_DIMS(2, 3),
               VALUES(NAN, NAN, NAN, 255, -380, 1), 0, "and is NaN once rounded, in its own row");
}

static void refuses(tn_scope *s) {
    tn_tensor *x = tn_ones(s, TN_F32, TN_DIMS(32));
    tn_quantized_weight weight = {sizeof weight, tn_zeros(s, TN_U8, TN_DIMS(2, 36)),
                                  .format = "iq2_xs"};
    tn_quantized_linear(s, x, &weight, TN_NONE, TN_I8);
    tap_failed(s, TN_ERROR_UNSUPPORTED, "iq2_xs", "an unknown format is refused by name");
    weight.format = "q8_0";
    tn_quantized_linear(s, x, &weight, TN_NONE, TN_I8);
    tap_failed(s, TN_ERROR_SHAPE, "blocks of 34", "so is a row that ends within a block");
    weight.format = "q4_0";
    tn_quantized_linear(s, x, &weight, TN_NONE, TN_I8);
    tap_failed(s, TN_ERROR_SHAPE, "[2, 64]", "and an input of another width");
    tn_quantized_embedding(s, tn_int(s, 2), &weight);
    tap_failed(s, TN_ERROR_INDEX, "index 2", "and a row that does not exist");
    tn_quantized_linear(s, x, NULL, TN_NONE, TN_I8);
    tap_failed(s, TN_ERROR_ARGUMENT, "NULL", "and no weight");
}

/* At accuracy level 4 the two runtimes may round an input differently, by a part in 127. */
static void matches_onnx_runtime(tn_scope *s, const char *passes) {
    tn_graph *graph = tn_graph_load(s, language_file("blocks.onnx"));
    tn_plan *plan = plan_without(s, graph, passes);
    tn_map *feeds = tn_map_new(s);
    tn_map_set(s, feeds, "x", recorded(s, "x"));
    tn_map_set(s, feeds, "indices", recorded(s, "indices"));
    tn_map *results = tn_plan_run_map(s, plan, feeds);
    if (!tap_succeeded(s, "ONNX's operators for blocks run%s", passes ? " without passes" : ""))
        return;
    for (int i = 0; i < tn_map_count(results); i++) {
        const char *name = tn_map_name(results, i);
        is_near(s, tn_map_tensor(results, i), recorded(s, name),
                strstr(name, "level 4") ? 4e-3 : 4e-6, name, "is as in ONNX Runtime");
    }
    if (passes) return;
    /* With g_idx, the thirteenth has a scale for each weight, which takes the room of a float. */
    tap_int(count_nodes(plan, "quantized_linear"), 12, "each product keeps its weight in blocks");
    tn_map_set(s, feeds, "indices",
               tn_from_data(s, (int64_t[]){5, -6, 99, INT64_MIN}, TN_I64, TN_DIMS(2, 2)));
    tn_tensor *rows = tn_map_get(s, tn_plan_run_map(s, plan, feeds), "a lookup in bytes");
    tap_ok(have_same_bits(s, rows, tn_zeros(s, TN_F32, TN_DIMS(2, 2, 48))),
           "an index out of range looks up zeros");
}

/* Each is so large that it gives up its memory when packed, and a second plan needs it back. */
static void gets_weights_back(tn_scope *s, int bits, int block_size) {
    enum { OUTPUTS = 1027, COLUMNS = 4096 };
    tn_tensor *codes = tn_randint(s, 0, 256, TN_U8, TN_DIMS(OUTPUTS, COLUMNS * bits / 8));
    tn_tensor *scales = tn_rand(s, TN_F32, TN_DIMS(OUTPUTS, COLUMNS / block_size));
    char text[512];
    snprintf(
        text, sizeof text,
        "opset 21; in x f32[1,4096]; const b u8[1027,%d] external 'b.raw' 0;"
        "const c f32[1027,%d] external 'c.raw' 0;"
        "y = com.microsoft.MatMulNBits<K=4096, N=1027, bits=%d, block_size=%d>(x, b, c); out y",
        COLUMNS * bits / 8, COLUMNS / block_size, bits, block_size);
    tn_save(s, tap_scratch_path("b.raw"), codes);
    tn_save(s, tap_scratch_path("c.raw"), scales);
    text_write(tap_scratch_path("large.onnx"), text_model(s, text));
    tn_graph *graph = tn_graph_load(s, tap_scratch_path("large.onnx"));
    tn_tensor *x = tn_randn(s, TN_F32, TN_DIMS(1, COLUMNS));
    tn_tensor *first = run_one(s, tn_plan_new(s, graph, NULL), x);
    tap_ok(have_same_bits(s, first, run_one(s, tn_plan_new(s, graph, NULL), x)),
           "a second plan gets the same weight of %d bits in blocks of %d", bits, block_size);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_manual_seed(s, 1);
    for (int i = 0; i < BLOCK_TYPES; i++) {
        has_values(s, block_types[i].name, "simd");
        has_values(s, block_types[i].name, "reference");
        multiplies(s, block_types[i].name);
    }
    keeps_infinities(s);
    refuses(s);
    matches_onnx_runtime(s, NULL);
    matches_onnx_runtime(s, "all");
    gets_weights_back(s, 2, 64);
    gets_weights_back(s, 4, 16);
    gets_weights_back(s, 8, 32);
    tn_scope_free(s);
    return tap_done();
}
