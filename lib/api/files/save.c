/* Saving tensors and graphs. */
#include <errno.h>
#include <string.h>

#include "core/os/output.h"
#include "lib/api/files/file.h"

static tn_map *gather_on_host(tn_scope *s, const tn_map *tensors) {
    tn_map *ready = tn_map_new(s);
    for (int i = 0; i < tn_map_count(tensors) && scope_ok(s); i++) {
        tn_tensor *t = tn_map_tensor(tensors, i);
        if (tensor_check_real(s, t, NULL))
            tn_map_set(s, ready, tn_map_name(tensors, i), adapt(s, t, &cpu_device, 0));
        else
            tn_fail_context(s, "\"%s\"", tn_map_name(tensors, i));
    }
    const char *key;
    for (int i = 0; (key = tn_map_metadata_key(tensors, i)); i++)
        tn_map_set_metadata(s, ready, key, tn_map_metadata(tensors, key));
    return scope_ok(s) ? ready : NULL;
}

/* One of the two is set. */
typedef struct content {
    const tn_map *tensors;
    const tn_graph *graph;
} content;

static void fail_to_write(tn_scope *s) {
    tn_fail(s, TN_ERROR_IO, "cannot write: %s", strerror(errno ? errno : EIO));
}

static void write_draft(tn_scope *s, const format *f, tn_sink *sink, content what) {
    errno = 0;
    tn_status status = what.graph ? f->table.save_graph(s, sink, what.graph)
                                  : f->table.save(s, sink, what.tensors);
    if (ferror(sink->file) || fflush(sink->file) != 0) fail_to_write(s);
    if (status != TN_OK) tn_fail(s, status, "it cannot be written as %s", f->info.name);
}

static void commit_draft(tn_scope *s, os_output *out) {
    char *scratch = memory_new(s, OS_OUTPUT_SCRATCH_BYTES);
    if (scratch && !os_output_commit(out, scratch)) {
        if (out->is_half_written)
            tn_fail(s, TN_ERROR_IO, "cannot write, and it is left half written: %s%s%s",
                    strerror(errno), *out->draft_path ? "; the new content is whole in " : "",
                    out->draft_path);
        else
            fail_to_write(s);
    }
    tn_free(scratch);
}

static void write_content(tn_scope *s, const char *path, const format *f, tn_sink *sink,
                          content what) {
    os_output out;
    if (os_output_open(path, &out)) {
        sink->file = out.draft;
        write_draft(s, f, sink, what);
    } else {
        fail_to_write(s);
    }
    if (s->status == TN_OK) commit_draft(s, &out);
    os_output_close(&out);
}

static tn_status save(tn_scope *s, const char *path, content what, const tn_attr *options,
                      int count) {
    uint64_t mark = tn_mark(s);
    extension ending = extension_of(path);
    const format *f = format_choose(s, &(tn_source){.size = sizeof(tn_source), .path = path},
                                    what.graph ? FOR_SAVING_GRAPH : FOR_SAVING, options, count);
    tn_sink sink = {.size = sizeof sink, .extension = ending.text, .option_count = count};
    if (f) sink.options = format_options(s, f, options, &sink.option_count, NULL);
    if (what.tensors) what.tensors = gather_on_host(s, what.tensors);
    activity before = s->activity;
    s->activity.device = &cpu_device;
    if (f && scope_ok(s)) write_content(s, path, f, &sink, what);
    s->activity = before;
    tn_drop_since(s, mark, NULL);
    return tn_fail_context(s, "%s", path);
}

tn_status tn_save_map(tn_scope *s, const char *path, const tn_map *tensors, const tn_attr *options,
                      int count) {
    if (!scope_needs(s, path, "save", "the path") || !scope_needs(s, tensors, "save", "the map"))
        return tn_scope_status(s);
    return save(s, path, (content){.tensors = tensors}, options, count);
}

tn_status tn_graph_save_with(tn_scope *s, const char *path, const tn_graph *graph,
                             const tn_attr *options, int count) {
    if (!scope_needs(s, path, "graph_save", "the path") ||
        !scope_needs(s, graph, "graph_save", "the graph"))
        return tn_scope_status(s);
    tn_scope *eager = tn_no_grad(s);
    if (scope_ok(eager)) eager->recorder = NULL;
    tn_scope_set_autocast(eager, TN_DTYPE_DEFAULT);
    tn_scope_set_device(eager, "cpu");
    if (scope_ok(eager)) save(eager, path, (content){.graph = graph}, options, count);
    scope_pass_error(s, eager);
    tn_scope_free(eager);
    return s->status;
}

tn_status tn_graph_save(tn_scope *s, const char *path, const tn_graph *graph) {
    return tn_graph_save_with(s, path, graph, NULL, 0);
}

tn_status tn_save_with(tn_scope *s, const char *path, tn_tensor *tensor, const tn_attr *options,
                       int count) {
    if (!scope_needs(s, tensor, "save", "the tensor")) return tn_scope_status(s);
    uint64_t mark = tn_mark(s);
    tn_map *one = tn_map_new(s);
    tn_map_set(s, one, "", tensor);
    tn_save_map(s, path, one, options, count);
    tn_drop_since(s, mark, NULL);
    return s->status;
}

tn_status tn_save(tn_scope *s, const char *path, tn_tensor *tensor) {
    return tn_save_with(s, path, tensor, NULL, 0);
}
