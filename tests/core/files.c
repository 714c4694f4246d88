/* What the core does for every file format, seen through one that this test brings. */
#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tenon/plugin.h>

#include "tests/tap.h"

/* "TOY!" and then bytes; with the option "from", the bytes of that file beside it. */
static tn_match probe(const tn_source *source) {
    return source->byte_count >= 4 && memcmp(source->bytes, "TOY!", 4) == 0 ? TN_MATCH_CERTAIN
                                                                            : TN_MATCH_NO;
}

static tn_map *load(tn_scope *s, const tn_source *source) {
    const tn_attr *from = tn_attr_find(source->options, source->option_count, "from");
    if (!probe(source)) tn_fail(s, TN_ERROR_FORMAT, "not a toy");
    tn_map *map = tn_map_new(s);
    tn_map_set(
        s, map, "",
        from ? tn_source_open(s, source, from->as.string)
             : tn_from_bytes(s, source->content, 4, TN_U8, TN_DIMS(source->byte_count - 4), NULL));
    return map;
}

static tn_status save(tn_scope *s, const tn_sink *sink, const tn_map *tensors) {
    tn_tensor *t = tn_map_tensor(tensors, 0);
    fputs("TOY!", sink->file);
    const void *bytes = tn_data(s, t, TN_U8);
    if (bytes) fwrite(bytes, 1, (size_t)tn_numel(t), sink->file);
    return tn_scope_status(s);
}

static const tn_format toy = {.size = sizeof toy,
                              .name = "toy",
                              .extensions = "toy",
                              .options = (const tn_attr[]){{"from", TN_ATTR_STRING, 0, {0}}},
                              .option_count = 1,
                              .probe = probe,
                              .load = load,
                              .save = save};

static void write_file(const char *name, const char *text) {
    FILE *file = fopen(tap_scratch_path(name), "w");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0) tap_ok(false, "%s is written", name);
}

static void make_link(const char *target, const char *name) {
    if (symlink(target, tap_scratch_path(name)) != 0) tap_ok(false, "%s is linked", name);
}

static tn_tensor *load_from(tn_scope *s, const char *name, const char *member) {
    return tn_load_with(s, tap_scratch_path(name), (tn_attr[]){tn_attr_string("from", member)}, 1);
}

static void test_loading(tn_scope *s) {
    write_file("misnamed.pb", "TOY!AB");
    tap_tensor(s, tn_load(s, tap_scratch_path("misnamed.pb")), TN_DIMS(2), VALUES(65, 66), 0,
               "content wins over the extension");
    write_file("spoilt.TOY", "\x01\x02");
    tn_load(s, tap_scratch_path("spoilt.TOY"));
    tap_failed(s, TN_ERROR_FORMAT, "spoilt.TOY: not a toy",
               "the extension's format says what is wrong");
    tn_load(s, tap_scratch_path("absent.toy"));
    tap_failed(s, TN_ERROR_IO, "absent.toy: No such file", "a missing file is named");
    tn_graph_load(s, tap_scratch_path("misnamed.pb"));
    tap_failed(s, TN_ERROR_FORMAT, "expected a model", "a file of tensors is no model");
    tn_load_with(s, tap_scratch_path("misnamed.pb"), (tn_attr[]){tn_attr_int("to", 1)}, 1);
    tap_failed(s, TN_ERROR_ARGUMENT, "the options are: from",
               "an unknown option lists the format's");
    char memory[] = "TOY!C";
    tn_tensor *t = tn_load_memory(s, memory, 5, NULL, 0);
    memory[4] = 0;
    tap_tensor(s, t, TN_DIMS(1), VALUES(67), 0, "memory has been read when the call returns");

    tn_save(s, tap_scratch_path("large.toy"), tn_ones(s, TN_U8, TN_DIMS(2 << 20)));
    tn_zero_(s, tn_load(s, tap_scratch_path("large.toy")));
    tap_tensor(s, tn_min(s, tn_load(s, tap_scratch_path("large.toy"))), TN_DIMS(), VALUES(1), 0,
               "writing to a loaded tensor leaves its file alone");
}

static void test_confinement(tn_scope *s) {
    mkdir(tap_scratch_path("model"), 0777);
    mkdir(tap_scratch_path("store"), 0777);
    write_file("secret", "S");
    write_file("model/m.toy", "TOY!");
    write_file("model/weights", "W");
    write_file("store/1", "TOY!");
    write_file("store/2", "L");
    make_link("../secret", "model/leak");
    make_link("../store/1", "model/cached.toy");
    make_link("../store/2", "model/cached");
    mkfifo(tap_scratch_path("model/pipe"), 0666);
    tap_tensor(s, load_from(s, "model/m.toy", "./weights"), TN_DIMS(1), VALUES('W'), 0,
               "a file beside the source is read");
    tap_tensor(s, load_from(s, "model/cached.toy", "cached"), TN_DIMS(1), VALUES('L'), 0,
               "so is a link into the source's own store");
    const char *outside[] = {"../secret", "x/../../secret", tap_scratch_path("secret"), "leak",
                             "cached"};
    for (int i = 0; i < 5; i++) {
        load_from(s, "model/m.toy", outside[i]);
        tap_failed(s, TN_ERROR_IO, "outside the model's folder",
                   "way %d out of the folder is refused", i + 1);
    }
    load_from(s, "model/m.toy", "pipe");
    tap_failed(s, TN_ERROR_IO, "not a regular file", "a pipe is refused, not waited for");
}

/* The links of a snapshot lead to its repository's store, and some from there to the cache's. */
static void test_download_cache(tn_scope *s) {
    static const char *const folders[] = {"hub",
                                          "hub/blobs",
                                          "hub/blobs/0a",
                                          "hub/blobs/1b",
                                          "hub/m--a",
                                          "hub/m--a/blobs",
                                          "hub/m--a/snapshots",
                                          "hub/m--a/snapshots/r",
                                          "hub/m--other",
                                          "hub/m--other/blobs",
                                          "hub/m--a/snapshots/r/onnx",
                                          "links"};
    static const char *const links[][2] = {
        {"../../blobs/0a/0a11", "hub/m--a/blobs/1"},
        {"../../blobs/1b/1b22", "hub/m--a/blobs/2"},
        {"../../../blobs/1", "hub/m--a/snapshots/r/onnx/shared.toy"},
        {"../../../blobs/2", "hub/m--a/snapshots/r/onnx/shared"},
        {"../../../blobs/3", "hub/m--a/snapshots/r/onnx/own.toy"},
        {"../../../blobs/4", "hub/m--a/snapshots/r/onnx/own"},
        {"../../../../token", "hub/m--a/snapshots/r/onnx/token"},
        {"../../../../blobs/1b/notes", "hub/m--a/snapshots/r/onnx/notes"},
        {"../../../../m--other/blobs/5", "hub/m--a/snapshots/r/onnx/other"},
        {"../hub/blobs/0a/0a11", "links/shared.toy"},
        {"../hub/blobs/1b/1b22", "links/shared"}};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        mkdir(tap_scratch_path(folders[i]), 0777);
    for (size_t i = 0; i < sizeof links / sizeof *links; i++) make_link(links[i][0], links[i][1]);
    write_file("hub/blobs/0a/0a11", "TOY!");
    write_file("hub/blobs/1b/1b22", "C");
    write_file("hub/m--a/blobs/3", "TOY!");
    write_file("hub/m--a/blobs/4", "R");
    write_file("hub/token", "S");
    write_file("hub/blobs/1b/notes", "S");
    write_file("hub/m--other/blobs/5", "S");
    write_file("links/plain.toy", "TOY!");

    const char *models[] = {"hub/m--a/snapshots/r/onnx/shared.toy",
                            "hub/m--a/snapshots/r/onnx/own.toy"};
    const char *outside[] = {"token", "notes", "other"};
    for (int i = 0; i < 2; i++) {
        const char *place = i ? "its repository's store" : "the cache's store";
        tap_tensor(s, load_from(s, models[i], "shared"), TN_DIMS(1), VALUES('C'), 0,
                   "a model in %s finds weights in the cache's", place);
        tap_tensor(s, load_from(s, models[i], "own"), TN_DIMS(1), VALUES('R'), 0,
                   "and in its repository's");
        for (int j = 0; j < 3; j++) {
            load_from(s, models[i], outside[j]);
            tap_failed(s, TN_ERROR_IO, "outside the model's folder", "but not \"%s\"", outside[j]);
        }
    }
    tap_tensor(s, load_from(s, "links/shared.toy", "shared"), TN_DIMS(1), VALUES('C'), 0,
               "links to both from elsewhere work too");
    load_from(s, "links/plain.toy", "shared");
    tap_failed(s, TN_ERROR_IO, "outside the model's folder", "a model from elsewhere stays out");
}

static int count_files(const char *folder) {
    DIR *entries = opendir(tap_scratch_path(folder));
    int count = -2;
    while (entries && readdir(entries)) count++;
    if (entries) closedir(entries);
    return count;
}

static void test_saving(tn_scope *s) {
    mkdir(tap_scratch_path("out"), 0777);
    write_file("out/old.toy", "TOY!O");
    chmod(tap_scratch_path("out/old.toy"), 0640);
    make_link("out/old.toy", "link.toy");
    tn_save(s, tap_scratch_path("out/old.toy"), tn_ones(s, TN_F32, TN_DIMS(1)));
    tap_failed(s, TN_ERROR_DTYPE, "old.toy", "a format's refusal is reported");

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    tn_save(s, tap_scratch_path("out/old.toy"), tn_ones(s, TN_U8, TN_DIMS(2000)));
    setrlimit(RLIMIT_FSIZE, &usual);
    tap_failed(s, TN_ERROR_IO, "cannot write", "so is running out of room");
    tap_tensor(s, tn_load(s, tap_scratch_path("out/old.toy")), TN_DIMS(1), VALUES('O'), 0,
               "both leave the old file whole");
    tap_int(count_files("out"), 1, "and nothing beside it");

    tn_save(s, tap_scratch_path("link.toy"),
            tn_expand(s, tn_ones(s, TN_U8, TN_DIMS(1)), TN_DIMS(2)));
    tap_tensor(s, tn_load(s, tap_scratch_path("out/old.toy")), TN_DIMS(2), VALUES(1, 1), 0,
               "saving goes through a link");
    struct stat status = {0};
    stat(tap_scratch_path("out/old.toy"), &status);
    tap_int(status.st_mode & 0777, 0640, "and keeps the permissions");
    tn_save(s, tap_scratch_path("out/new.unheard"), tn_ones(s, TN_U8, TN_DIMS(1)));
    tap_failed(s, TN_ERROR_FORMAT, "toy (toy)", "an unknown extension lists the formats");
}

int main(void) {
    static const tn_format *const formats[] = {&toy, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, .name = "toy", .formats = formats};
    tn_scope *s = tn_scope_new(NULL);
    tn_plugin_register(s, &plugin);
    test_loading(s);
    test_confinement(s);
    test_download_cache(s);
    test_saving(s);
    tn_scope_free(s);
    return tap_done();
}
