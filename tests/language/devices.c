/* Language models on a GPU, with no fallback: blocks have the values of the gguf package, products
 * follow from those, and models give the logits of transformers.
 *
 *   devices [DEVICE]   opencl, unless another is named */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tests/core/plans.h"
#include "tests/language/writer.h"

static tn_scope *host;

static tn_tensor *in_f64(tn_tensor *x) { return tn_to(host, x, TN_F64, NULL); }
static tn_tensor *there(tn_scope *s, tn_tensor *x) {
    return tn_to(s, x, TN_DTYPE_DEFAULT, tn_scope_device(s));
}
static tn_tensor *back(tn_scope *s, tn_tensor *x) { return tn_to(s, x, TN_DTYPE_DEFAULT, "cpu"); }

static tn_tensor *values_of(const tn_quantized_weight *weight) {
    tn_tensor *rows = tn_arange(host, 0, (double)tn_size(weight->codes, 0), 1, TN_I64);
    return in_f64(tn_quantized_embedding(host, rows, weight));
}

/* Whole numbers, with 127 in each block, which rounding to i8 does not change. */
static tn_tensor *whole_numbers(int64_t rows, int64_t columns) {
    tn_tensor *x =
        tn_to(host, tn_randint(host, -127, 128, TN_I64, TN_DIMS(rows, columns)), TN_F32, NULL);
    tn_fill_(host, tn_slice(host, x, 1, 0, columns, 32), 127);
    return x;
}

/* One token, a few, and more than a tile: each has a kernel. */
static const int64_t token_counts[] = {1, 6, 67};

static void multiplies(tn_scope *s, const char *type) {
    enum { OUTPUTS = 131, COLUMNS = 256 };
    tn_map *file =
        tn_load_map(host, language_file("types.gguf"), (tn_attr[]){tn_attr_int("blocks", 1)}, 1);
    tn_quantized_weight weight = {sizeof weight, there(s, tn_map_get(host, file, type)),
                                  .format = type};
    tn_tensor *rows = tn_arange(s, 0, (double)tn_size(weight.codes, 0), 1, TN_I64);
    is_near(s, back(s, tn_quantized_embedding(s, rows, &weight)), recorded(host, type), 2e-7, type,
            "has the values of the gguf package");

    weight.codes = random_blocks(host, type, OUTPUTS, COLUMNS);
    tn_tensor *values = values_of(&weight), *bias = tn_randn(host, TN_F32, TN_DIMS(OUTPUTS));
    weight.codes = there(s, weight.codes);
    double worst = 0;
    for (int i = 0; i < 6; i++) {
        tn_tensor *x = whole_numbers(token_counts[i / 2], COLUMNS);
        tn_tensor *y = tn_quantized_linear(s, there(s, x), &weight, there(s, bias),
                                           i % 2 ? TN_I8 : TN_DTYPE_DEFAULT);
        double error =
            relative_error(s, back(s, y), tn_linear(host, in_f64(x), values, in_f64(bias)));
        if (isnan(error) || error > worst) worst = error;
    }
    if (!tap_ok(worst <= 4e-6, "%s multiplies inputs, rounded or not", type))
        tap_note("the error is %g; %s", worst, tn_scope_message(s));
    tn_scope_reset(s);
}

static uint64_t bytes_in_use(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, tn_scope_device(s), &usage);
    return usage.bytes_in_use;
}

/* Large enough for kernels that are compiled for their formats. */
static void shares_an_input(tn_scope *s, const char *first, const char *last, int64_t columns,
                            int counts) {
    const int64_t outputs[] = {8192 * 32 / columns + 1, 9, 66};
    tn_scope *r = tn_record(host);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN, columns), 0), *values[3], *y[3];
    int64_t bytes = 0;
    for (int i = 0; i < 3; i++) {
        const char *type = i < 2 ? first : last;
        tn_quantized_weight weight = {sizeof weight, random_blocks(host, type, outputs[i], columns),
                                      .format = type};
        values[i] = values_of(&weight);
        bytes += tn_numel(weight.codes);
        tn_output(r, (char[]){(char)('a' + i), 0},
                  tn_quantized_linear(r, x, &weight, TN_NONE, TN_I8));
    }
    const uint64_t before = bytes_in_use(s);
    tn_plan *plan = tn_plan_new(s, tn_graph_finish(host, r), NULL);
    tap_ok(tn_plan_step(plan, 0) && !tn_plan_step(plan, 1) &&
               bytes_in_use(s) - before < (uint64_t)bytes * 5 / 4,
           "three products of %s and %s are one step, whose weights stay narrow", first, last);
    for (int i = 0; i < counts; i++) {
        x = whole_numbers(token_counts[i], columns);
        tn_plan_run(s, plan, &x, 1, y, 3);
        is_near(s, back(s, tn_cat(s, y, 3, 1)),
                tn_linear(host, in_f64(x), tn_cat(host, values, 3, 0), TN_NONE), 4e-6, first,
                "gives each one's result");
    }
    tn_scope_reset(s);
}

static void handles_bad_values(tn_scope *s) {
    tn_quantized_weight weight = {
        sizeof weight, tn_from_data(s, (int8_t[]){2, 1, -3, 1, 0, 1}, TN_I8, TN_DIMS(3, 2)),
        .scales = tn_ones(s, TN_F32, TN_DIMS(3, 1)), .block_size = 32};
    tn_tensor *x = FLOATS(s, TN_DIMS(2, 2), INFINITY, 1, 127, 1);
    tap_tensor(s, tn_quantized_linear(s, x, &weight, TN_NONE, TN_DTYPE_DEFAULT), TN_DIMS(2, 3),
               VALUES(INFINITY, -INFINITY, NAN, 255, -380, 1), 0,
               "an infinity multiplies as a float does");
    tap_tensor(s, tn_quantized_linear(s, x, &weight, TN_NONE, TN_I8), TN_DIMS(2, 3),
               VALUES(NAN, NAN, NAN, 255, -380, 1), 0, "and is NaN once rounded, in its own row");
    back(s, tn_quantized_embedding(s, tn_full(s, 3, TN_I64, TN_DIMS(1)), &weight));
    tap_failed(s, TN_ERROR_INDEX, "index 3", "a row that does not exist is an error");
    tn_scope_reset(s);
}

static void matches_onnx_runtime(tn_scope *s) {
    tn_plan *plan = tn_plan_new(s, tn_graph_load(host, language_file("blocks.onnx")), NULL);
    tn_map *feeds = tn_map_new(s);
    tn_map_set(s, feeds, "x", recorded(host, "x"));
    tn_map_set(s, feeds, "indices", recorded(host, "indices"));
    tn_map *results = tn_plan_run_map(s, plan, feeds);
    tap_succeeded(s, "ONNX's operators for blocks run");
    for (int i = 0; i < tn_map_count(results); i++) {
        const char *name = tn_map_name(results, i);
        is_near(s, back(s, tn_map_tensor(results, i)), recorded(host, name),
                strstr(name, "level 4") ? 4e-3 : 4e-6, name, "is as in ONNX Runtime");
    }
    tn_scope_reset(s);
}

/* A prompt, and then steps that pass the end of a page. The caches start as NaN. */
static void matches_transformers(tn_scope *s, const char *model, const char *file) {
    enum { PROMPT = 61, STEPS = 6 };
    session run = session_new(s, tn_plan_new(s, tn_graph_load(host, language_file(file)), NULL));
    tn_tensor *tokens = recorded(host, "tokens"), *parts[STEPS + 2];
    for (int i = 0, first = 0; i < STEPS + 2; first = PROMPT + i++) {
        const int64_t end = i <= STEPS ? PROMPT + i : tn_numel(tokens);
        parts[i] = back(s, session_continue(
                               s, &run, there(s, tn_slice(host, tokens, 0, first, end, 1)), first));
    }
    tn_tensor *logits = tn_cat(s, parts, STEPS + 2, 0);
    is_near(s, tn_index_select(s, logits, 0, recorded(host, "kept")), recorded(host, model), 4e-3,
            file, "gives the logits of transformers");
    back(s, session_continue(s, &run, tn_zeros(s, TN_I64, TN_DIMS(1)), 128));
    tap_failed(s, TN_ERROR_INDEX, "128", "and an error for a position past its pages");
    tn_scope_reset(s);
}

/* Its keys are split between groups. Six query heads share each of the cache's. */
static void attends_far_back(tn_scope *s, int64_t window) {
    enum { PAGES = 9, FEATURES = 72 };
    tn_tensor *in[] = {tn_randn(host, TN_F32, TN_DIMS(2, 6, FEATURES)),
                       tn_randn(host, TN_F16, TN_DIMS(PAGES, 1, FEATURES, 48)),
                       tn_randn(host, TN_F16, TN_DIMS(PAGES, 1, 48, FEATURES)),
                       tn_randint(host, 0, PAGES, TN_I64, TN_DIMS(2, 60)),
                       tn_ints(host, (int64_t[]){2500, 3}, 2)};
    const tn_attr attrs[] = {tn_attr_float("scale", 0.2), tn_attr_int("window", window)};
    tn_tensor *expected = tn_apply(host, "paged_attention", in, 5, attrs, 2);
    for (int i = 0; i < 5; i++) in[i] = there(s, in[i]);
    is_near(s, back(s, tn_apply(s, "paged_attention", in, 5, attrs, 2)), expected, 4e-6,
            "attention to 2,500 keys", window ? "sees only its window" : "is that of reference");
    tn_scope_reset(s);
}

static bool has_format(const char *name) {
    for (int i = 0; tn_format_at(i); i++)
        if (strcmp(tn_format_at(i)->name, name) == 0) return true;
    return false;
}

int main(int argc, char **argv) {
    host = tn_scope_new(NULL);
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_backends(host, "reference");
    tn_manual_seed(host, 5);
    tn_scope_set_device(s, argc > 1 ? argv[1] : "opencl");
    tn_scope_set_fallback(s, TN_FALLBACK_DEVICE);
    if (!tn_scope_device(s) && argc == 1) {
        tap_skip("language models on opencl", "there is no OpenCL device");
    } else {
        for (int i = 0; i < BLOCK_TYPES; i++) multiplies(s, block_types[i].name);
        shares_an_input(s, "q4_0", "q4_0", 4096 + 32, 3);
        shares_an_input(s, "q4_k", "q6_k", 2048, 1);
        handles_bad_values(s);
        if (has_format("onnx")) matches_onnx_runtime(s);
        attends_far_back(s, 0);
        attends_far_back(s, 333);
        matches_transformers(s, "llama", "llama.gguf");
        matches_transformers(s, "qwen3", "qwen3.gguf");
        matches_transformers(s, "gemma3", "gemma3.gguf");
    }
    tn_scope_free(s);
    tn_scope_free(host);
    return tap_done();
}
