/* Choosing the format for a file, and its options. */
#include <string.h>

#include "lib/api/files/file.h"

static const format *format_at(int index) {
    for (const plugin *p = loader_plugins(); p && index >= 0; p = p->next) {
        if (index < p->format_count) return &p->formats[index];
        index -= p->format_count;
    }
    return NULL;
}

const tn_format_info *tn_format_at(int index) {
    const format *f = format_at(index);
    return f ? &f->info : NULL;
}

extension extension_of(const char *path) {
    extension result = {""};
    const char *dot = path ? strrchr(path, '.') : NULL;
    if (!dot || strchr(dot, '/') || strlen(dot) > sizeof result.text) return result;
    for (char *to = result.text; *++dot;)
        *to++ = (char)(*dot >= 'A' && *dot <= 'Z' ? *dot | 0x20 : *dot);
    return result;
}

static bool serves(const format *f, purpose use) {
    return use == FOR_SAVING         ? f->info.saves_tensors
           : use == FOR_SAVING_GRAPH ? f->info.saves_graphs
           : use == FOR_TENSORS      ? f->info.loads_tensors
           : use == FOR_GRAPH        ? f->info.loads_graphs
                                     : f->info.loads_tensors || f->info.loads_graphs;
}

static bool is_saving(purpose use) { return use == FOR_SAVING || use == FOR_SAVING_GRAPH; }

/* Certain content beats the extension, and that beats likely content. */
static int score(const format *f, const tn_source *source, purpose use) {
    tn_match match = !is_saving(use) && f->table.probe ? f->table.probe(source) : TN_MATCH_NO;
    bool has_extension =
        words_contain(f->table.extensions, word_of(extension_of(source->path).text));
    return (match == TN_MATCH_CERTAIN ? 4 : match == TN_MATCH_LIKELY) + 2 * has_extension;
}

static void refuse(tn_scope *s, const char *problem, const char *name, purpose use) {
    comma_list known = {""}, problems = {""};
    const format *f;
    for (int i = 0; (f = format_at(i)); i++)
        if (serves(f, use)) comma_list_add(&known, "%s (%s)", f->info.name, f->info.extensions);
    loader_list_problems(&problems);
    tn_fail(s, TN_ERROR_FORMAT, "%s%s; the formats %s are: %s%s%s", problem, name,
            use == FOR_SAVING         ? "that can be written"
            : use == FOR_SAVING_GRAPH ? "that hold a graph"
            : use == FOR_GRAPH        ? "of models"
                                      : "that can be read",
            comma_list_text(&known), *problems.text ? "; plugins that did not load: " : "",
            problems.text);
}

const format *format_choose(tn_scope *s, const tn_source *source, purpose use,
                            const tn_attr *options, int count) {
    if (!loader_ready(s)) return NULL;
    const tn_attr *option = tn_attr_find(options, count, "format");
    const char *name = !option                                               ? NULL
                       : option->kind == TN_ATTR_STRING && option->as.string ? option->as.string
                                                                             : "";
    const format *best = NULL, *f;
    int best_score = 0;
    for (int i = 0; (f = format_at(i)); i++) {
        int points = name ? strcmp(name, f->info.name) == 0 : score(f, source, use);
        if (points) points = 2 * points + serves(f, use);
        if (points <= best_score) continue;
        best = f;
        best_score = points;
    }
    if (best && serves(best, use)) return best;
    if (best)
        refuse(s,
               use == FOR_SAVING_GRAPH ? "a graph cannot be written in the format "
               : use == FOR_SAVING && best->info.saves_graphs
                   ? "tensors cannot be written in the format "
               : use == FOR_SAVING ? "there is no writer for the format "
               : use == FOR_GRAPH  ? "expected a model, but its format is "
                                   : "expected tensors, but it is a model in the format ",
               best->info.name, use);
    else if (name)
        refuse(s, "there is no format ", name, use);
    else
        refuse(s,
               is_saving(use)       ? "its extension names no format"
               : source->is_folder  ? "it is a folder"
               : source->byte_count ? "its format is not recognised"
                                    : "it is empty",
               "", use);
    return NULL;
}

const tn_attr *format_options(tn_scope *s, const format *f, const tn_attr *options, int *count,
                              const char *taken) {
    int given = options && *count > 0 ? *count : 0;
    tn_attr *kept = tn_scope_alloc(s, (size_t)given, sizeof *kept);
    *count = 0;
    for (int i = 0; kept && i < given; i++) {
        if (tn_attr_find(&options[i], 1, "format") ||
            (s->settings.loading && tn_attr_find(&options[i], 1, "map")) ||
            (tn_attr_find(&options[i], 1, taken) &&
             !tn_attr_find(f->table.options, f->table.option_count, taken)))
            continue;
        kept[*count] = options[i];
        if (!attr_accept(s, &kept[(*count)++], f->table.options, f->table.option_count, "option")) {
            tn_fail_context(s, "format %s", f->info.name);
            return NULL;
        }
    }
    return kept;
}

/* *is_settled says whether reading the rest of the file could not change the answer. */
static const format *look_at(tn_scope *s, const char *path, file_access access, bool *is_settled) {
    uint64_t mark = tn_mark(s);
    loading own = {.access = access}, *outer = s->settings.loading;
    tn_source source = {.size = sizeof source, .path = path};
    s->settings.loading = &own;
    bool is_read = source_read(s, &source, true);
    const format *f = is_read ? format_choose(s, &source, FOR_ANYTHING, NULL, 0) : NULL;
    *is_settled = !is_read || source.content->storage->kind != STORAGE_MAPPED ||
                  (f && (!f->table.probe || f->table.probe(&source) == TN_MATCH_CERTAIN));
    s->settings.loading = outer;
    loading_finish(s, &own);
    tn_drop_since(s, mark, NULL);
    return f;
}

const tn_format_info *tn_format_of(tn_scope *s, const char *path) {
    if (!scope_needs(s, path, "format_of", "the path")) return NULL;
    bool is_settled;
    const format *f = look_at(s, path, FILE_ENDS, &is_settled);
    if (!is_settled && s->status != TN_ERROR_MEMORY) {
        scope_forget_error(s);
        f = look_at(s, path, FILE_READ, &is_settled);
    }
    tn_fail_context(s, "%s", path);
    return f ? &f->info : NULL;
}
