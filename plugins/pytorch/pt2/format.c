/* The format "pt2": what torch.export.save writes, from PyTorch 2.9 on. */
#include "plugins/pytorch/program.h"

static tn_match probe(const tn_source *source) {
    bool is_pt2 = archive_lists(source, "/archive_format") ||
                  archive_lists(source, "serialized_exported_program.json");
    return is_pt2 ? TN_MATCH_CERTAIN : TN_MATCH_NO;
}

#ifdef HAVE_JANSSON

#include "plugins/pytorch/pt2/pt2.h"

enum { SCHEMA_MAJOR = 8, MAX_JSON_MIB = 256 };

#define SAVE_AGAIN                                                                                 \
    "with PyTorch 2.9 or later, torch.export.save(torch.export.export(model, inputs), "            \
    "\"model.pt2\")"
#define DECOMPOSE                                                                                  \
    "for a file of Core ATen's operators, run in Python: "                                         \
    "torch.export.save(torch.export.load(\"model.pt2\").run_decompositions(), \"core.pt2\")"
#define TO_ONNX                                                                                    \
    "run_decompositions() has left that as it is, so try ONNX, in Python: "                        \
    "torch.onnx.export(torch.export.load(\"model.pt2\"), f=\"model.onnx\")"

typedef struct document {
    const char *folder, *ending;
    char name[512];
    const char *text; /* NULL if there is no such entry */
    size_t length;
    json_t *root;
    json_error_t error;
} document;

static void read_text(pt2 *file, const char *model, document *d) {
    snprintf(d->name, sizeof d->name, "%s%.256s%s", d->folder, model, d->ending);
    int index = names_find(&file->archive.names, d->name);
    if (index < 0) return;
    if (file->archive.entries[index]->size > (uint64_t)MAX_JSON_MIB << 20)
        tn_fail(file->program.s, TN_ERROR_FORMAT, "%s is over the limit of %d MiB", d->name,
                MAX_JSON_MIB);
    tn_tensor *text = archive_read(&file->archive, d->name, "");
    d->length = (size_t)tn_numel(text);
    d->text = d->length ? tn_data_ptr(text) : "";
}

/* After an opening brace: the closing one if the object has only strings, else `at` itself. */
static const char *end_of_strings(const char *at, const char *end) {
    bool is_in_string = false;
    for (const char *c = at; c < end; c++) {
        if (*c == '"')
            is_in_string = !is_in_string;
        else if (is_in_string)
            c += *c == '\\' && c + 1 < end;
        else if (*c != ':' && *c != ',' && *c != ' ')
            return *c == '}' ? c : at;
    }
    return at;
}

typedef struct feed {
    const char *start, *at, *end;
} feed;

/* Gives Jansson the text up to the next object, and leaves out what is in a "metadata": a node's
 * place in the Python source, which is never read and is half of the file. */
static size_t feed_without_sources(void *buffer, size_t room, void *context) {
    static const char key[] = "\"metadata\": {";
    const size_t key_length = sizeof key - 1;
    feed *f = context;
    size_t count = (size_t)(f->end - f->at) < room ? (size_t)(f->end - f->at) : room;
    const char *brace = memchr(f->at, '{', count);
    if (brace) count = (size_t)(brace - f->at) + 1;
    memcpy(buffer, f->at, count);
    f->at += count;
    if (brace && (size_t)(f->at - f->start) >= key_length &&
        memcmp(f->at - key_length, key, key_length) == 0)
        f->at = end_of_strings(f->at, f->end);
    return count;
}

/* An error's position must count the whole text. */
static void parse(void *documents, int64_t index, int worker) {
    (void)worker;
    document *d = (document *)documents + index;
    if (!d->text) return;
    feed text = {d->text, d->text, d->text + d->length};
    d->root = json_load_callback(feed_without_sources, &text, 0, NULL);
    if (!d->root) d->root = json_loadb(d->text, d->length, 0, &d->error);
}

/* Parsing takes about as long as the weights' checksums, so the two share the threads. */
static void read_documents(pt2 *file, const char *model) {
    document all[] = {{"models/", .ending = ".json"},
                      {"data/weights/", .ending = "_weights_config.json"},
                      {"data/constants/", .ending = "_constants_config.json"}};
    for (int i = 0; i < COUNT_OF(all); i++) read_text(file, model, &all[i]);
    archive_verify(&file->archive, COUNT_OF(all), parse, all);
    file->model = json_incref(all[0].root);
    file->weights = json_incref(field(all[1].root, "config"));
    file->constants = json_incref(field(all[2].root, "config"));
    for (const document *d = all; d < all + COUNT_OF(all); d++) {
        bool lacks_memory = json_error_code(&d->error) == json_error_out_of_memory;
        if (d->text && !d->root)
            tn_fail(file->program.s, lacks_memory ? TN_ERROR_MEMORY : TN_ERROR_FORMAT,
                    "%s is damaged at byte %d: %s", d->name, d->error.position, d->error.text);
        json_decref(d->root);
    }
}

/* The option "model", or else the program that torch.export.save names, or else the first. */
static const char *choose_model(pt2 *file, const tn_source *source) {
    const name_table *names = &file->archive.names;
    const char *chosen = STRING_OPTION(source, "model", NULL);
    if (chosen || names_find(names, "models/model.json") >= 0) return chosen ? chosen : "model";
    for (int i = 0; i < names->count && !chosen; i++) {
        const char *name = after(names->names[i], "models/");
        if (name && ends_with(name, ".json"))
            chosen = string_of(file->program.s, name, strlen(name) - 5);
    }
    return chosen ? chosen : "model";
}

static void explain_absence(pt2 *file, const char *model) {
    tn_scope *s = file->program.s;
    const name_table *names = &file->archive.names;
    for (int i = 0; i < names->count; i++) {
        if (after(names->names[i], "data/aotinductor/") && !file->model)
            tn_fail(s, TN_ERROR_UNSUPPORTED,
                    "the package holds only AOTInductor's compiled code, and no graph; save "
                    "that " SAVE_AGAIN);
        if (strcmp(names->names[i], "serialized_exported_program.json") == 0 ||
            (after(names->names[i], "data/weights/") && ends_with(names->names[i], ".pt")))
            tn_fail(s, TN_ERROR_UNSUPPORTED,
                    "the file is from a PyTorch before 2.9; save it again " SAVE_AGAIN);
    }
    if (file->model)
        tn_fail(s, TN_ERROR_FORMAT, "the archive does not describe its weights");
    else
        tn_fail(s, TN_ERROR_FORMAT, "the archive has no models/%s.json", model);
}

static bool open_file(pt2 *file, tn_scope *s, const tn_source *source) {
    *file = (pt2){.checks_guards = INT_OPTION(source, "check_guards", 1)};
    if (!program_start(&file->program, s) || !archive_open_program(&file->archive, s, source))
        return false;
    const char *model = choose_model(file, source);
    read_documents(file, model);
    file->symbols = json_object();
    if (!file->model || !file->weights) explain_absence(file, model);
    json_int_t major = json_integer_value(field(field(file->model, "schema_version"), "major"));
    if (major != SCHEMA_MAJOR)
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "the program has version %lld of the schema, and only %d is supported; save it "
                "again " SAVE_AGAIN,
                (long long)major, SCHEMA_MAJOR);
    return tn_scope_status(s) == TN_OK;
}

static void close_file(pt2 *file) {
    json_decref(file->model);
    json_decref(file->weights);
    json_decref(file->constants);
    json_decref(file->symbols);
}

static tn_graph *load_graph(tn_scope *s, const tn_source *source) {
    pt2 file;
    tn_graph *graph = NULL;
    if (open_file(&file, s, source)) {
        pt2_check_operators(&file, field(field(file.model, "graph_module"), "graph"));
        if (tn_scope_status(s) == TN_OK) graph = program_record(&file.program, pt2_record, &file);
        const char *dialect = text_of(json_array_get(field(file.model, "verifiers"), 0));
        program_advise(s, strcmp(dialect, "ATEN") == 0 ? TO_ONNX : DECOMPOSE);
    }
    close_file(&file);
    return graph;
}

/* The state dict. */
static tn_map *load(tn_scope *s, const tn_source *source) {
    pt2 file;
    tn_map *state = open_file(&file, s, source) ? tn_map_new(s) : NULL;
    for (void *next = json_object_iter(file.weights); next && tn_scope_status(s) == TN_OK;
         next = json_object_iter_next(file.weights, next))
        tn_map_set(s, state, json_object_iter_key(next),
                   pt2_tensor(&file, json_object_iter_key(next)));
    close_file(&file);
    return program_tie(s, state);
}

#else

static void *lacks_jansson(tn_scope *s) {
    tn_fail(s, TN_ERROR_UNSUPPORTED,
            "a .pt2 file needs Jansson, which this build lacks (Debian: libjansson-dev)");
    return NULL;
}

static tn_graph *load_graph(tn_scope *s, const tn_source *source) {
    (void)source;
    return lacks_jansson(s);
}

static tn_map *load(tn_scope *s, const tn_source *source) {
    (void)source;
    return lacks_jansson(s);
}

#endif

const tn_format pt2_format = {
    .size = sizeof(tn_format),
    .name = "pt2",
    .extensions = "pt2",
    .options = (const tn_attr[]){{.name = "model", .kind = TN_ATTR_STRING},
                                 {.name = "check_guards", .kind = TN_ATTR_INT}},
    .option_count = 2,
    .probe = probe,
    .load = load,
    .load_graph = load_graph,
};
