/* What is loaded is owned: files that are overwritten or cut short, after a load and during one. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tenon/plugin.h>

#include "tests/onnx/text.h"
#include "tests/tap.h"

enum { COUNT = 1 << 20, ROWS = 8192, WIDTH = 64, RACES = 20 };

static const tn_attr mapped = {"map", TN_ATTR_INT, 0, {.integer = 1}};

/* In place, as cp and dd do: all but the first 4 KiB, where a header would be. */
static void scribble(const char *path) {
    int file = open(path, O_WRONLY);
    size_t bytes = (size_t)lseek(file, 0, SEEK_END) - 4096;
    char *zeros = calloc(bytes, 1);
    if (pwrite(file, zeros, bytes, 4096) != (ssize_t)bytes) tap_ok(false, "%s is written", path);
    free(zeros);
    close(file);
}

static void cut_short(const char *path) {
    if (truncate(path, 0) != 0) tap_ok(false, "%s is cut short", path);
}

static bool is_all(tn_scope *s, tn_tensor *t, double value) {
    return tn_item_as_double(s, tn_min(s, t)) == value &&
           tn_item_as_double(s, tn_max(s, t)) == value;
}

static void test_tensor_files(tn_scope *s) {
    static const char *const names[] = {"t.npy", "t.npz", "t.safetensors", "t.pb", "t.raw"};
    const tn_attr as_floats = tn_attr_int("dtype", TN_F32);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++, tn_scope_reset(s)) {
        const char *path = tap_scratch_path(names[i]);
        if (tn_save(s, path, tn_ones(s, TN_F32, TN_DIMS(COUNT))) == TN_ERROR_FORMAT) {
            tap_skip(names[i], "its format is not installed");
            continue;
        }
        tn_tensor *t = tn_load_with(s, path, &as_floats, strstr(path, ".raw") != NULL);
        scribble(path);
        tap_ok(is_all(s, t, 1), "overwriting %s leaves its tensor alone", names[i]);
        cut_short(path);
        tap_ok(is_all(s, t, 1), "so does cutting it short");
    }
}

static void test_mapping(tn_scope *s) {
    const char *path = tap_scratch_path("mapped.npy");
    tn_save(s, path, tn_ones(s, TN_F32, TN_DIMS(COUNT)));
    tn_zero_(s, tn_load_with(s, path, &mapped, 1));
    tn_tensor *t = tn_load_with(s, path, &mapped, 1);
    tap_ok(is_all(s, t, 1), "writing to a mapped tensor leaves its file alone");
    scribble(path);
    tap_ok(tn_get_as_double(s, t, TN_DIMS(COUNT - 1)) == 0, "a mapped tensor is its file's pages");
}

static void test_model(tn_scope *s) {
    const char *path = tap_scratch_path("m.onnx");
    tn_scope *r = tn_record(s);
    tn_tensor *ids = tn_input(r, "ids", TN_I64, TN_DIMS(1), 0), *y = NULL;
    tn_tensor *x = tn_embedding(r, ids, tn_ones(s, TN_F32, TN_DIMS(ROWS, WIDTH)));
    tn_output(r, "y", tn_matmul(r, x, tn_ones(s, TN_F32, TN_DIMS(WIDTH, ROWS))));
    tn_graph_save(s, path, tn_graph_finish(s, r));
    tn_graph *graph = tn_graph_load(s, path);
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    ids = tn_full(s, ROWS - 1, TN_I64, TN_DIMS(1));
    scribble(path);
    tn_plan_run(s, plan, &ids, 1, &y, 1);
    tap_ok(is_all(s, y, WIDTH), "overwriting a model leaves its plan alone");
    cut_short(path);
    tn_plan_run(s, tn_plan_new(s, graph, NULL), &ids, 1, &y, 1);
    tap_ok(is_all(s, y, WIDTH), "its graph can be planned again after the file is cut short");
}

static void test_external_data(tn_scope *s) {
    const char *model = tap_scratch_path("external.onnx"), *data = tap_scratch_path("data.raw");
    tn_save(s, data, tn_ones(s, TN_F32, TN_DIMS(COUNT)));
    text_write(model,
               text_model(s, "opset 20; in x f32[1]; const w f32[1048576] external 'data.raw' 0;"
                             "y = Add(x, w); out y"));
    tn_plan *plan = tn_plan_new(s, tn_graph_load(s, model), NULL);
    cut_short(data);
    tn_tensor *x = tn_ones(s, TN_F32, TN_DIMS(1)), *y;
    tn_plan_run(s, plan, &x, 1, &y, 1);
    tap_ok(is_all(s, y, 2), "external data is owned too");
}

static uint64_t bytes_in_use(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, "cpu", &usage);
    return usage.bytes_in_use;
}

static void test_one_of_many(tn_scope *s) {
    const char *path = tap_scratch_path("many.npz");
    tn_map *tensors = tn_map_new(s);
    tn_map_set(s, tensors, "large", tn_ones(s, TN_F32, TN_DIMS(COUNT)));
    tn_map_set(s, tensors, "small", tn_ones(s, TN_F32, TN_DIMS(1024)));
    tn_save_map(s, path, tensors, NULL, 0);
    uint64_t before = bytes_in_use(s);
    tn_tensor *t = tn_load_with(s, path, (tn_attr[]){tn_attr_string("name", "small")}, 1);
    tap_int((int64_t)(bytes_in_use(s) - before), 4096, "one tensor does not keep its whole file");
    tap_ok(is_all(s, t, 1), "and has its values");
}

static atomic_bool stops;

/* Each round cuts the file short, and fills it with one byte in a single write. */
static void *rewrite(void *path) {
    static char bytes[4 * COUNT];
    for (int round = 0; !stops; round++) {
        int file = open(path, O_WRONLY | (round % 2 ? O_TRUNC : 0));
        memset(bytes, 1 + round % 100, sizeof bytes);
        if (write(file, bytes, sizeof bytes) < 0) stops = true;
        close(file);
        usleep((useconds_t)(round % 4) * 1000);
    }
    return NULL;
}

static void test_racing(tn_scope *s) {
    char *path = strdup(tap_scratch_path("racing.raw"));
    const tn_attr options[] = {tn_attr_int("dtype", TN_U8),
                               tn_attr_ints("shape", (int64_t[]){4 * COUNT}, 1)};
    tn_save(s, path, tn_ones(s, TN_U8, TN_DIMS(4 * COUNT)));
    pthread_t writer;
    pthread_create(&writer, NULL, rewrite, path);
    int odd = 0;
    for (int i = 0; i < RACES; i++, tn_scope_reset(s)) {
        const uint8_t *bytes = tn_data_ptr(tn_load_with(s, path, options, 2));
        odd += bytes ? memchr(bytes, 0, 4 * COUNT) != NULL : !*tn_scope_message(s);
    }
    stops = true;
    pthread_join(writer, NULL);
    tap_int(odd, 0, "a file that is being rewritten loads to its end, or gives an error");
    free(path);
}

/* A format of two files, the first of which is replaced before the second is read. */
static tn_map *load_pair(tn_scope *s, const tn_source *source) {
    cut_short(source->path);
    tn_map *tensors = tn_map_new(s);
    tn_map_set(s, tensors, "", tn_source_open(s, source, "second.raw"));
    return tensors;
}

static void test_replaced_between_files(tn_scope *s) {
    static const tn_format pair = {sizeof pair, "pair", .load = load_pair};
    static const tn_format *const formats[] = {&pair, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, .name = "pair", .formats = formats};
    tn_plugin_register(s, &plugin);
    tn_save(s, tap_scratch_path("first.raw"), tn_ones(s, TN_U8, TN_DIMS(8)));
    tn_save(s, tap_scratch_path("second.raw"), tn_ones(s, TN_U8, TN_DIMS(8)));
    tn_load_with(s, tap_scratch_path("first.raw"), (tn_attr[]){tn_attr_string("format", "pair")},
                 1);
    tap_failed(s, TN_ERROR_IO, "changed while", "a model never gets its successor's weights");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_device(s, "cpu");
    test_tensor_files(s);
    test_mapping(s);
    test_model(s);
    test_external_data(s);
    test_one_of_many(s);
    tap_succeeded(s, "none of that fails");
    test_racing(s);
    test_replaced_between_files(s);
    tn_scope_free(s);
    return tap_done();
}
