/* The disk cache of compiled partitions. A file is named by its key, and starts with a digest of
 * that and of its content. One that fails any check is as good as absent. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "core/os/file.h"
#include "core/os/output.h"
#include "lib/plan/compiler/compiler.h"

/* Changes with the layout of a key or of a file. */
#define CACHE_FORMAT "tenon partition 1"
#define SUFFIX ".program"

/* For each backend, in the folder that nobody chose. The oldest files make room. */
#define DEFAULT_FOLDER_BYTES (UINT64_C(4) << 30)

static uint64_t mix(uint64_t state, uint64_t next, uint64_t odd) {
    state = (state ^ next) * odd;
    return (state ^ state >> 32) * odd;
}

static void absorb_word(digest *d, uint64_t next) {
    const uint64_t first = d->words[0];
    d->words[0] = mix(first, next, UINT64_C(0x9e3779b97f4a7c15));
    d->words[1] =
        mix(d->words[1] + (first >> 7), next << 31 | next >> 33, UINT64_C(0xd6e8feb86659fd93));
}

/* It guards against accidents. Whoever can write the folder is trusted, as for a plugin's. */
static void absorb(digest *d, const void *data, size_t bytes) {
    const char *from = data;
    uint64_t next;
    absorb_word(d, bytes);
    for (; bytes >= sizeof next; bytes -= sizeof next, from += sizeof next) {
        memcpy(&next, from, sizeof next);
        absorb_word(d, next);
    }
    for (next = 0; bytes > 0; bytes--) next = next << 8 | (uint8_t)*from++;
    absorb_word(d, next);
}

static void absorb_text(digest *d, const char *text) { absorb(d, text, text ? strlen(text) : 0); }

static void absorb_attr(digest *d, const tn_attr *attr) {
    absorb_text(d, attr->name);
    if (attr->kind == TN_ATTR_INT || attr->kind == TN_ATTR_FLOAT)
        absorb_word(d, (uint64_t)attr->as.integer);
    else if (attr->kind == TN_ATTR_STRING)
        absorb_text(d, attr->as.string);
    else
        absorb(d, attr->as.bytes, (size_t)attr->count * (attr->kind == TN_ATTR_BYTES ? 1 : 8));
}

/* By what it is and not by its number, which depends on how the graph came about. `numbers` counts
 * the values that are not constant from 1, in the order in which they are met. */
static void absorb_value(tn_scope *s, digest *d, const tn_value *v, int32_t *numbers, int *count) {
    absorb_word(d, v ? v->dtype : 0);
    if (!v) return;
    absorb_word(d, (uint64_t)v->shape.rank);
    for (int i = 0; i < v->shape.rank; i++) absorb_word(d, (uint64_t)v->shape.size[i]);
    if (!v->constant && !numbers[v->index]) numbers[v->index] = ++*count;
    absorb_word(d, (uint64_t)numbers[v->index]);
    if (!v->constant) return;
    const uint64_t mark = tn_mark(s);
    const tn_tensor *t = tensor_is_contiguous(v->constant)
                             ? v->constant
                             : tensor_pack_on_host(s, v->constant, v->dtype);
    if (t) absorb(d, t->operand.data, dtype_bytes(v->dtype, tn_numel(t)));
    tn_drop_since(s, mark, NULL);
}

static void absorb_graph(tn_scope *s, digest *d, const tn_graph *graph) {
    int32_t *numbers = tn_scope_alloc(s, graph->values.count, sizeof *numbers);
    int count = 0;
    if (!numbers) return;
    absorb_word(d, graph->inputs.count);
    absorb_word(d, graph->nodes.count);
    for (size_t i = 0; i < graph->inputs.count; i++)
        absorb_value(s, d, &graph->inputs.at[i], numbers, &count);
    for (size_t i = 0; i < graph->nodes.count && scope_ok(s); i++) {
        const tn_node *node = &graph->nodes.at[i];
        const int32_t counts[] = {node->input_count, node->output_count, node->attr_count};
        absorb_text(d, node->op->def.name);
        absorb(d, counts, sizeof counts);
        for (int j = 0; j < node->attr_count; j++) absorb_attr(d, &node->attrs[j]);
        for (int j = 0; j < node->input_count; j++)
            absorb_value(s, d, tn_graph_value(graph, node->inputs[j]), numbers, &count);
        for (int j = 0; j < node->output_count; j++)
            absorb_value(s, d, tn_graph_value(graph, node->outputs[j]), numbers, &count);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        absorb_value(s, d, &graph->outputs.at[i], numbers, &count);
}

/* Its values, whether they were set for the plan or for the process. */
static void absorb_options(tn_scope *s, digest *d, const backend *b, const char *names) {
    for (word name; word_next(&names, ' ', &name);) {
        const char *text = plan_option(s, b, name);
        if (text) absorb(d, name.text, (size_t)name.length);
        if (text) absorb_text(d, text);
    }
}

/* False if there is to be no cache. */
static bool find_folder(const partition *p, char folder[OS_PATH_BYTES], bool *is_default) {
    const char *root = p->settings->cache, *below = "";
    if (!root) root = os_environment("TENON_KERNEL_CACHE");
    if (root && strcmp(root, "off") == 0) return false;
    *is_default = !root || !*root;
    if (!root || !*root) root = os_environment("XDG_CACHE_HOME"), below = "/tenon/kernels";
    if (!root || !*root) root = os_environment("HOME"), below = "/.cache/tenon/kernels";
    return root && *root &&
           snprintf(folder, OS_PATH_BYTES, "%s%s/%s", root, below, p->backend->table.name) <
               OS_PATH_BYTES;
}

typedef struct place {
    char folder[OS_PATH_BYTES], path[OS_PATH_BYTES + 64];
    bool is_default;
} place;

static bool find_place(const partition *p, digest key, place *at) {
    if (!find_folder(p, at->folder, &at->is_default)) return false;
    snprintf(at->path, sizeof at->path, "%s/%016" PRIx64 "%016" PRIx64 SUFFIX, at->folder,
             key.words[0], key.words[1]);
    return true;
}

digest cache_key(tn_scope *s, const partition *p, const tn_graph *graph) {
    const backend *b = p->backend;
    const char *const texts[] = {CACHE_FORMAT, b->table.name,   b->plugin->version,
                                 b->version,   p->device->kind, p->device->info.description};
    digest key = {{0}};
    place at;
    if (!find_place(p, key, &at)) return key;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) absorb_text(&key, texts[i]);
    /* Where nobody chose to keep programs, a rebuilt plugin must not run the last build's. */
    os_file_status file;
    if (at.is_default && os_path_get_status(b->plugin->path, &file))
        absorb(&key, (int64_t[]){(int64_t)file.bytes, file.modified_s, file.modified_ns},
               3 * sizeof(int64_t));
    absorb_word(&key, s->settings.fast);
    absorb_options(s, &key, b, b->table.options);
    absorb_options(s, &key, b, b->table.plan_options);
    absorb_graph(s, &key, graph);
    return key;
}

static bool read_whole(os_file file, char *to, size_t bytes) {
    for (int64_t got; bytes > 0; to += got, bytes -= (size_t)got)
        if ((got = os_file_read(file, to, bytes)) <= 0) return false;
    return true;
}

typedef struct header {
    digest content;
    uint64_t byte_count;
} header;

void *cache_read(tn_scope *s, const partition *p, digest key, size_t *byte_count) {
    place at;
    os_file_status status;
    const os_file file =
        find_place(p, key, &at) ? os_file_open(at.path, OS_OPEN_NO_WAIT, &status) : OS_NO_FILE;
    if (file == OS_NO_FILE) return NULL;
    header head;
    char *bytes = NULL;
    if (status.is_regular && read_whole(file, (char *)&head, sizeof head) &&
        head.byte_count == status.bytes - sizeof head)
        bytes = tn_alloc_aligned(s, *byte_count = head.byte_count, 1);
    const bool is_read = bytes && read_whole(file, bytes, *byte_count);
    os_file_close(file);
    if (is_read) absorb(&key, bytes, *byte_count);
    if (is_read && memcmp(&key, &head.content, sizeof key) == 0) return bytes;
    if (s->status == TN_OK) tn_log_message(s, TN_LOG_WARN, "%s is damaged", at.path);
    tn_free(bytes);
    return NULL;
}

void cache_report_miss(tn_scope *s, const partition *p, digest key, const tn_graph *graph) {
    place at;
    os_file_status status;
    comma_list shapes = {""};
    for (size_t i = 0; i < graph->inputs.count; i++)
        comma_list_add(&shapes, "%s", tn_dims_text(&graph->inputs.at[i].shape).text);
    const bool is_on = find_place(p, key, &at),
               is_there = is_on && os_path_get_status(at.path, &status);
    tn_fail(
        s, TN_ERROR_UNSUPPORTED,
        "backend %s has no compiler here, and %s %s for inputs %s at %s precision; make one with "
        "tenon compile, and name its folder in TENON_KERNEL_CACHE",
        p->backend->table.name,
        is_there ? at.path
        : is_on  ? at.folder
                 : "the cache",
        is_there ? "is damaged: it is the program"
        : !is_on ? "is off, so there is no program"
        : os_path_get_status(at.folder, &status)
            ? "has no program of this model, version and options"
            : "does not exist, so there is no program",
        shapes.text, s->settings.fast ? "fast" : "exact");
}

typedef struct census {
    const place *kept;
    uint64_t bytes;
    int64_t oldest_s;
    char oldest[OS_PATH_BYTES + 64];
} census;

static void count_file(void *context, const char *name) {
    census *c = context;
    char path[sizeof c->oldest];
    os_file_status status;
    const char *suffix = strrchr(name, '.');
    if (!suffix || strcmp(suffix, SUFFIX) != 0 ||
        snprintf(path, sizeof path, "%s/%s", c->kept->folder, name) >= (int)sizeof path ||
        !os_path_get_status(path, &status))
        return;
    c->bytes += status.bytes;
    if (status.modified_s >= c->oldest_s || strcmp(path, c->kept->path) == 0) return;
    c->oldest_s = status.modified_s;
    memcpy(c->oldest, path, sizeof path);
}

static void make_room(const place *kept) {
    census c;
    do {
        c = (census){.kept = kept, .oldest_s = INT64_MAX};
        os_list_folder(kept->folder, count_file, &c);
    } while (c.bytes > DEFAULT_FOLDER_BYTES && remove(c.oldest) == 0);
}

void cache_write(tn_scope *s, const partition *p, digest key, const void *bytes, size_t count) {
    place at;
    char *scratch = find_place(p, key, &at) ? memory_new(s, OS_OUTPUT_SCRATCH_BYTES) : NULL;
    if (!scratch) return;
    header head = {key, count};
    absorb(&head.content, bytes, count);
    os_make_folders(at.folder, at.is_default);
    os_file_status status;
    if (os_path_get_status(at.path, &status) && !status.is_regular) remove(at.path);
    os_output out;
    const bool is_written = os_output_open(at.path, &out) &&
                            fwrite(&head, sizeof head, 1, out.draft) == 1 &&
                            (!count || fwrite(bytes, count, 1, out.draft) == 1) &&
                            fflush(out.draft) == 0 && os_output_commit(&out, scratch);
    if (!is_written) {
        p->settings->write_error = errno ? errno : EIO;
        tn_log_message(s, TN_LOG_WARN, "cannot write %s: %s", at.path, strerror(errno));
    }
    os_output_close(&out);
    tn_free(scratch);
    if (is_written && at.is_default) make_room(&at);
}
