/* What passes a limit of docs/limits.md is refused by name, in little memory and little time. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <tenon/plugin.h>
#include <unistd.h>

#include "plugins/protobuf/writer.h"
#include "tests/onnx/text.h"
#include "tests/tap.h"

enum { SPARE_BYTES = 200 << 20 };

/* As `ulimit -v` does. It counts from what is in use, since a sanitizer reserves terabytes. */
static void confine(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    if (file && !fgets(line, sizeof line, file)) line[0] = '\0';
    if (file) fclose(file);
    rlim_t bytes = strtoul(line, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE) + SPARE_BYTES;
    tap_ok(*line && setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) == 0,
           "the address space is limited");
}

static void refuses_model(tn_scope *s, pb_bytes model, const char *words, const char *name) {
    tn_attr format = tn_attr_string("format", "onnx");
    tn_plan *plan =
        tn_plan_new(s, tn_graph_load_memory(s, model.data, model.size, &format, 1), NULL);
    tn_tensor *y;
    tn_plan_run(s, plan, NULL, 0, &y, 1);
    if (!tap_ok(strstr(tn_scope_message(s), words), "%s is refused", name))
        tap_note("expected \"%s\", got: %s", words, tn_scope_message(s));
    tn_scope_reset(s);
}

static void refuses_file(tn_scope *s, const char *format, pb_bytes file, const char *words,
                         const char *name) {
    int i = 0;
    while (tn_format_at(i) && strcmp(tn_format_at(i)->name, format) != 0) i++;
    tn_attr option = tn_attr_string("format", format);
    tn_load_memory(s, file.data, file.size, &option, 1);
    if (!tn_format_at(i))
        tap_skip(name, "that format is not built");
    else if (!tap_ok(strstr(tn_scope_message(s), words), "%s is refused", name))
        tap_note("expected \"%s\", got: %s", words, tn_scope_message(s));
    tn_scope_reset(s);
}

#define BYTES(literal) ((pb_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

static pb_bytes repeated(tn_scope *s, pb_bytes head, pb_bytes part, int count, pb_bytes tail) {
    pb_writer out = {.s = s};
    pb_put_raw(&out, head);
    for (int i = 0; i < count; i++) pb_put_raw(&out, part);
    pb_put_raw(&out, tail);
    return pb_written(&out);
}

static pb_bytes field(tn_scope *s, uint32_t number, pb_bytes content) {
    pb_writer out = {.s = s};
    pb_put_bytes(&out, number, content);
    return pb_written(&out);
}

/* Each function calls the next, once or twice. */
static pb_bytes calling_model(tn_scope *s, int depth, bool doubles) {
    char text[8192] = "opset 20; const x f32[]{1}; y = my.F0(x); out y;";
    for (int i = 0; i < depth; i++) {
        size_t used = strlen(text);
        snprintf(text + used, sizeof text - used,
                 doubles ? "function my.F%d {in a; b = my.F%d(a); c = my.F%d(b); out c};"
                         : "function my.F%d {in a; c = my.F%d(a); out c};",
                 i, i + 1, i + 1);
    }
    size_t used = strlen(text);
    snprintf(text + used, sizeof text - used, "function my.F%d {in a; c = Identity(a); out c}",
             depth);
    return text_model(s, text);
}

static void test_models(tn_scope *s) {
    enum { MODEL_GRAPH = 7, GRAPH_NODE = 1, NODE_ATTRIBUTE = 5, ATTRIBUTE_GRAPH = 6 };
    static const char *const models[][3] = {
        {"const y f32[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]{1}", "16", "a weight of rank 17"},
        {"const y f32[4294967296,4294967296]{1}", "overflows", "a weight whose size overflows"},
        {"const y f32[1000000,1000000]{1}", "bytes", "a weight that claims 4 TB"},
        {"const n i64[2]{100000,10000}; y = ConstantOfShape(n)", "out of memory",
         "a result of 4 GB"}};
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        char text[200];
        snprintf(text, sizeof text, "opset 20; %s; out y", models[i][0]);
        refuses_model(s, text_model(s, text), models[i][1], models[i][2]);
    }
    pb_bytes graph = {0};
    for (int i = 0; i < 100; i++)
        graph = field(s, GRAPH_NODE, field(s, NODE_ATTRIBUTE, field(s, ATTRIBUTE_GRAPH, graph)));
    refuses_model(s, field(s, MODEL_GRAPH, graph), "32 deep", "a model nested 100 deep");
    refuses_model(s, calling_model(s, 40, false), "32 deep", "a chain of 40 functions");
    refuses_model(s, calling_model(s, 30, true), "500000 nodes", "a model of 2^30 calls");
    pb_bytes nodes = repeated(s, BYTES(""), BYTES("\n\0\n\0\n\0\n\0\n\0"), 1000001, BYTES(""));
    refuses_model(s, field(s, MODEL_GRAPH, nodes), "limit is 5000000",
                  "a graph of 5,000,005 nodes");
}

static pb_bytes npy(tn_scope *s, const char *shape) {
    char *file = tn_scope_alloc(s, 256, 1);
    snprintf(file, 256,
             "\x93NUMPY\1_\xf0_{'descr': '<f4', 'fortran_order': False, 'shape': %-189s\n", shape);
    file[7] = file[9] = 0;
    return (pb_bytes){(const uint8_t *)file, 256};
}

/* A file of the tests' own, with other bytes at a distance from the first `mark`. */
static pb_bytes patched(tn_scope *s, const char *name, pb_bytes mark, int distance,
                        pb_bytes patch) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", tap_source_path("tests/formats/files"), name);
    tn_attr options[] = {tn_attr_string("format", "raw"), tn_attr_int("dtype", TN_U8)};
    tn_tensor *file = tn_load_with(s, path, options, 2);
    uint8_t *bytes = tn_data_ptr(file);
    size_t size = (size_t)tn_numel(file);
    uint8_t *found = bytes ? memmem(bytes, size, mark.data, mark.size) : NULL;
    if (found) memcpy(found + distance, patch.data, patch.size);
    return (pb_bytes){bytes, size};
}

static void test_files(tn_scope *s) {
    refuses_file(s, "png",
                 BYTES("\x89PNG\r\n\x1a\n\x7f\0\0\0"
                       "eXIf"),
                 "cut off inside a chunk", "a PNG chunk that claims 2 GB");
    refuses_file(s, "npy", npy(s, "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)}"), "16",
                 "an array of rank 17");
    refuses_file(s, "npy", npy(s, "(1000000,1000000)}"), "cut off", "an array that claims 4 TB");
    refuses_file(s, "npz", patched(s, "compressed.npz", BYTES("PK\1\2"), 24, BYTES("\0\0\0\xf0")),
                 "sizes disagree", "an archive that claims to unpack to 4 GB");
    refuses_file(s, "jpeg", patched(s, "rgb.jpg", BYTES("\xff\xc0"), 5, BYTES("\x70\0\x70\0")),
                 "cut off", "a JPEG that claims 800 million pixels");
    refuses_file(s, "jpeg",
                 patched(s, "rgb.jpg", BYTES("\xff\xc0"), 1, BYTES("\xc9\0\x11\x08\xf0\0\xf0\0")),
                 "limit is 1073741824", "one of 4 billion, coded so that they would fit");
    refuses_file(s, "safetensors", BYTES("\0\0\0\x40\0\0\0\0{}"), "not a safetensors file",
                 "a safetensors header of 1 GB");
    refuses_file(s, "safetensors",
                 repeated(s, BYTES("\x05\0\1\0\0\0\0\0{\"a\":"), BYTES("["), 1 << 16, BYTES("")),
                 "depth", "one nested 65,536 deep");

    /* The stream's magic number, protocol and system, and then lists within lists. */
    pb_bytes start = BYTES("\x80\2\x8a\n\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19."
                           "\x80\2M\xe9\3.\x80\2}.\x80\2");
    refuses_file(s, "pytorch",
                 repeated(s, repeated(s, start, BYTES("]"), 100000, BYTES("")), BYTES("a"), 99999,
                          BYTES(".\x80\2].")),
                 "nested too deeply", "a pickle nested 100,000 deep");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_threads(s, 1);
    tn_format_at(0);
    confine();
    test_models(s);
    test_files(s);
    tn_scope_free(s);
    return tap_done();
}
