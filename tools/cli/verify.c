/* `tenon verify`: runs folders in ONNX's test layout and prints TAP. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>
#include <unistd.h>

#include "tools/cli/cli.h"

#define DATA_SET "test_data_set_"

typedef struct tolerance {
    double relative, absolute;
    double bf16_relative;
} tolerance;

typedef struct path {
    char text[PATH_MAX];
} path;

static bool succeeded(const tn_scope *s) { return tn_scope_status(s) == TN_OK; }

static path path_in(tn_scope *s, const char *folder, const char *name) {
    path p;
    bool has_slash = *folder && folder[strlen(folder) - 1] == '/';
    if (snprintf(p.text, sizeof p.text, "%s%s%s", folder, has_slash ? "" : "/", name) >= PATH_MAX)
        tn_fail(s, TN_ERROR_IO, "%s: the path is too long", folder);
    return p;
}

static path data_file(tn_scope *s, const char *folder, const char *kind, int index) {
    char name[32];
    snprintf(name, sizeof name, "%s_%d.pb", kind, index);
    return path_in(s, folder, name);
}

/* A .pb does not say which message it holds, so the model's type for the value decides. */
static tn_tensor *load_value(tn_scope *s, const char *file, const tn_value *value) {
    bool is_sequence = value->flags & TN_VALUE_SEQUENCE,
         is_optional = value->flags & TN_VALUE_OPTIONAL;
    const char *message = is_optional ? "optional" : is_sequence ? "sequence" : "tensor";
    tn_attr options[] = {tn_attr_string("format", "tensorproto"),
                         tn_attr_string("message", message)};
    tn_map *map = tn_load_map(s, file, options, 2);
    int count = tn_map_count(map);
    tn_tensor **items = tn_scope_alloc(s, (size_t)count + 1, sizeof *items);
    if (!succeeded(s)) return NULL;
    if (count == 0 && is_optional) return TN_NONE;
    for (int i = 0; i < count; i++) items[i] = tn_map_tensor(map, i);
    return is_sequence ? tn_sequence(s, value->dtype, items, count) : items[0];
}

static void *elements(tn_scope *s, tn_tensor *t, tn_dtype dtype) {
    size_t count = (size_t)tn_numel(t) + 1;
    void *values = tn_scope_alloc(s, count, 8);
    tn_to_host(s, t, values, count * 8, dtype);
    return values;
}

static bool is_close(double got, double expected, tolerance limit) {
    if (!isfinite(expected)) return got == expected || (isnan(got) && isnan(expected));
    return fabs(got - expected) <= limit.absolute + limit.relative * fabs(expected);
}

static void compare_tensors(tn_scope *s, tn_tensor *got, tn_tensor *expected, tolerance limit) {
    tn_dtype dtype = tn_dtype_of(expected);
    tn_dims shape = tn_shape(got), expected_shape = tn_shape(expected);
    if (tn_dtype_of(got) != dtype || !tn_dims_equal(&shape, &expected_shape))
        tn_fail(s, TN_ERROR_SHAPE, "it is %s %s, expected %s %s", tn_dtype_name(tn_dtype_of(got)),
                tn_dims_text(&shape).text, tn_dtype_name(dtype),
                tn_dims_text(&expected_shape).text);
    if (dtype == TN_BF16) limit.relative = limit.bf16_relative;
    bool is_whole = tn_dtype_in(dtype, TN_DTYPES_INTEGER);
    const void *a = elements(s, got, is_whole ? TN_I64 : TN_F64);
    const void *b = elements(s, expected, is_whole ? TN_I64 : TN_F64);
    for (int64_t i = 0, count = tn_numel(got); succeeded(s) && i < count; i++) {
        if (is_whole && ((const int64_t *)a)[i] != ((const int64_t *)b)[i])
            tn_fail(s, TN_ERROR_ARGUMENT, "element %" PRId64 " is %" PRId64 ", expected %" PRId64,
                    i, ((const int64_t *)a)[i], ((const int64_t *)b)[i]);
        else if (!is_whole && !is_close(((const double *)a)[i], ((const double *)b)[i], limit))
            tn_fail(s, TN_ERROR_ARGUMENT, "element %" PRId64 " is %.7g, expected %.7g", i,
                    ((const double *)a)[i], ((const double *)b)[i]);
    }
}

static void compare_values(tn_scope *s, tn_tensor *got, tn_tensor *expected, tolerance limit) {
    if (!succeeded(s)) return;
    if (got == TN_NONE || expected == TN_NONE) {
        /* A file shows no difference between an empty optional and one with an empty sequence. */
        if (got != expected && !(tn_is_sequence(got) && tn_sequence_length(got) == 0))
            tn_fail(s, TN_ERROR_SHAPE, "the optional should %sbe empty",
                    got == TN_NONE ? "not " : "");
    } else if (tn_is_sequence(expected)) {
        int64_t length = tn_sequence_length(expected);
        if (tn_sequence_length(got) != length)
            tn_fail(s, TN_ERROR_SHAPE, "the sequence has %" PRId64 " tensors, expected %" PRId64,
                    tn_sequence_length(got), length);
        for (int64_t i = 0; succeeded(s) && i < length; i++) {
            compare_tensors(s, tn_sequence_item(s, got, i), tn_sequence_item(s, expected, i),
                            limit);
            tn_fail_context(s, "item %" PRId64, i);
        }
    } else {
        compare_tensors(s, got, expected, limit);
    }
}

static void expect_no_more(tn_scope *s, const char *folder, const char *kind, int count) {
    if (access(data_file(s, folder, kind, count).text, F_OK) == 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "there is a %s_%d.pb, but the model has no such %s", kind,
                count, kind);
}

static void verify_data_set(tn_scope *s, const tn_graph *graph, tn_plan *plan, const char *folder,
                            tolerance limit) {
    int input_count = tn_graph_input_count(graph), output_count = tn_graph_output_count(graph);
    tn_tensor **inputs =
        tn_scope_alloc(s, (size_t)input_count + (size_t)output_count + 1, sizeof *inputs);
    if (!inputs) return;
    tn_tensor **outputs = inputs + input_count;
    expect_no_more(s, folder, "input", input_count);
    expect_no_more(s, folder, "output", output_count);
    for (int i = 0; i < input_count; i++)
        inputs[i] = load_value(s, data_file(s, folder, "input", i).text, tn_graph_input(graph, i));
    tn_plan_run(s, plan, inputs, input_count, outputs, output_count);
    for (int i = 0; succeeded(s) && i < output_count; i++) {
        const tn_value *output = tn_graph_output(graph, i);
        compare_values(s, outputs[i], load_value(s, data_file(s, folder, "output", i).text, output),
                       limit);
        tn_fail_context(s, "output '%s'", output->name);
    }
}

static int is_data_set(const struct dirent *entry) {
    return strncmp(entry->d_name, DATA_SET, strlen(DATA_SET)) == 0;
}

static void verify_folder(tn_scope *s, const char *folder, tolerance limit) {
    struct dirent **sets = NULL;
    int count = scandir(folder, &sets, is_data_set, versionsort);
    if (count < 0) tn_fail(s, TN_ERROR_IO, "%s: %s", folder, strerror(errno));
    if (count == 0) tn_fail(s, TN_ERROR_IO, "%s has no " DATA_SET "N folder", folder);
    tn_graph *graph = tn_graph_load(s, path_in(s, folder, "model.onnx").text);
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    for (int i = 0; i < count; i++) {
        if (succeeded(s)) {
            uint64_t mark = tn_mark(s);
            verify_data_set(s, graph, plan, path_in(s, folder, sets[i]->d_name).text, limit);
            tn_fail_context(s, "%s", sets[i]->d_name);
            tn_drop_since(s, mark, NULL);
        }
        free(sets[i]);
    }
    free(sets);
}

/* A '#' in a name would start a directive of TAP's, and a backslash would undo its escape. */
static void print_name(tn_scope *s, const char *name) {
    for (const char *c = cli_plain(s, name); *c; c++)
        printf("%s%c", *c == '#' || *c == '\\' ? "\\" : "", *c);
    putchar('\n');
}

static bool verify_all(tn_scope *s, const char *const *folders, int count, tolerance limit) {
    bool all_pass = true;
    cli_progress progress = cli_progress_start("verifying");
    for (int i = 0; i < count; i++) {
        tn_scope *one = tn_scope_new(s);
        cli_progress_show(&progress, (double)i / count);
        verify_folder(one, folders[i], limit);
        cli_progress_clear(&progress);
        printf("%s %d - ", succeeded(one) ? "ok" : "not ok", i + 1);
        print_name(s, folders[i]);
        if (!succeeded(one)) {
            all_pass = false;
            printf("# ");
            cli_write_plain(stdout, tn_scope_message(one));
            putchar('\n');
        }
        fflush(stdout);
        tn_scope_free(one);
    }
    printf("1..%d\n", count);
    return all_pass;
}

static int verify(tn_scope *s, cli_arguments *arguments) {
    tolerance limit = {cli_real(s, arguments, "--rtol", 1e-3),
                       cli_real(s, arguments, "--atol", 1e-7),
                       cli_real(s, arguments, "--rtol", 0x1p-6)};
    /* A backend or a device that cannot load is one error, not one for each folder. */
    if (!tn_scope_device(s) || !succeeded(s)) return EXIT_FAILED;
    return verify_all(s, arguments->words, arguments->word_count, limit) ? EXIT_DONE : EXIT_FAILED;
}

static const cli_flag flags[] = {
    {"--rtol", "X", "relative tolerance for floats (default 1e-3; for bf16, 2^-6)", NULL},
    {"--atol", "X", "absolute tolerance for floats (default 1e-7)", NULL},
    {0}};

const cli_command verify_command = {
    .name = "verify",
    .synopsis = "DIR...",
    .summary = "Check models against their expected outputs, and print TAP",
    .details = "Each DIR is in ONNX's test layout: model.onnx, and folders test_data_set_N that\n"
               "hold input_K.pb and output_K.pb.\n",
    .flags = {flags},
    .least_words = 1,
    .most_words = -1,
    .run = verify,
};
