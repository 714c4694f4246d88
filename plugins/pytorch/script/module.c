/* A TorchScript archive: its source, and the tree of modules in its pickle. */
#include "plugins/pytorch/script/script.h"

enum { MAX_SOURCE_MIB = 16 };

static bool is_source(const char *name) { return after(name, "code/") && ends_with(name, ".py"); }

/* code/__torch__/a/b.py defines __torch__.a.b.NAME. */
static void define(script *file, const char *path, const syntax *definition) {
    size_t length = strlen(path) - strlen("code/") - strlen(".py");
    size_t size = length + strlen(definition->text) + 2;
    char *name = arena_allocate(&file->arena, size, 1);
    if (!name) return;
    snprintf(name, size, "%.*s.%s", (int)length, path + strlen("code/"), definition->text);
    for (char *slash = name; (slash = strchr(slash, '/'));) *slash = '.';
    file->definitions[names_add(&file->names, name)] = definition;
}

static void read_source(script *file) {
    tn_scope *s = file->program.s;
    const name_table *paths = &file->archive.names;
    const syntax **files = tn_scope_alloc(s, (size_t)paths->count + 1, sizeof *files);
    uint64_t size = 0;
    size_t count = 1;
    for (int i = 0; files && i < paths->count && tn_scope_status(s) == TN_OK; i++) {
        const char *path = paths->names[i];
        if (!is_source(path)) continue;
        size += file->archive.entries[i]->size;
        if (size > (uint64_t)MAX_SOURCE_MIB << 20 || strlen(path) > 1000)
            tn_fail(s, TN_ERROR_FORMAT, "the source is over the limit of %d MiB", MAX_SOURCE_MIB);
        tn_tensor *text = archive_read(&file->archive, path, "");
        if (tn_numel(text))
            files[i] = syntax_parse(&file->arena, tn_data_ptr(text), (size_t)tn_numel(text));
        for (const syntax *next = files[i]; next; next = next->next) count++;
        tn_fail_context(s, "%s", excerpt_of(path, strlen(path)).text);
    }
    file->definitions = tn_scope_alloc(s, count, sizeof *file->definitions);
    if (!names_init(&file->arena, &file->names, count) || tn_scope_status(s) != TN_OK) return;
    for (int i = 0; i < paths->count; i++)
        for (const syntax *next = files[i]; next; next = next->next)
            if (next->kind == SYNTAX_CLASS || next->kind == SYNTAX_FUNCTION)
                define(file, paths->names[i], next);
}

static void open_pickle(script *file, checkpoint *c, const char *name) {
    *c = (checkpoint){.s = file->program.s, .source = file->archive.source, .is_script = true};
    checkpoint_open(c, &file->archive, name);
}

bool script_open(script *file, tn_scope *s, const tn_source *source) {
    *file = (script){.arena = {.s = s}, .method = STRING_OPTION(source, "method", "forward")};
    if (!program_start(&file->program, s) || !archive_open_program(&file->archive, s, source))
        return false;
    archive_verify(&file->archive, 0, NULL, NULL);
    open_pickle(file, &file->data, "data");
    open_pickle(file, &file->constants, "constants");
    if (names_find(&file->archive.names, "traced_inputs.pkl") >= 0)
        open_pickle(file, &file->traced, "traced_inputs");
    read_source(file);
    return tn_scope_status(s) == TN_OK;
}

const syntax *script_definition(const script *file, const char *name) {
    int index = names_find(&file->names, name);
    return index < 0 ? NULL : file->definitions[index];
}

const syntax *script_member(script *file, const char *class_name, const char *name) {
    const syntax *class = script_definition(file, class_name);
    int passed = 0;
    const syntax *member = class && class->kind == SYNTAX_CLASS ? class->second : NULL;
    for (; member; member = member->next, passed++) {
        const syntax *named = member->kind == SYNTAX_ASSIGN ? member->first : member;
        if (named && named->text && strcmp(named->text, name) == 0) break;
    }
    script_step(file, passed / 64);
    return member;
}

typedef struct reader {
    script *file;
    checkpoint *from;
    tn_map *state;
} reader;

static bool is_listed(script *file, const char *class_name, const char *list, const char *name) {
    const syntax *member = script_member(file, class_name, list);
    const syntax *item = member && member->second ? member->second->first : NULL;
    int passed = 0;
    for (; item; item = item->next, passed++)
        if (item->value && item->value->text && strcmp(item->value->text, name) == 0) break;
    script_step(file, passed / 64);
    return item != NULL;
}

static aten_value *read_value(reader *r, const pickled *value, const char *path, weight_kind kind,
                              int depth);

static aten_value *read_object(reader *r, const pickled *call, const char *path, int depth) {
    program *p = &r->file->program;
    aten_importer *importer = &p->importer;
    const char *class_name = pickled_text(call->callee);
    const pickled *state = call->state;
    if (!script_definition(r->file, class_name))
        tn_fail(importer->s, TN_ERROR_UNSUPPORTED, "'%s' is a %s, a class of C++", path,
                excerpt_of(class_name, strlen(class_name)).text);
    else if (!state || state->kind != PICKLED_DICT)
        tn_fail(importer->s, TN_ERROR_UNSUPPORTED, "'%s' restores itself by a __setstate__", path);
    aten_value *object = aten_new(importer, ATEN_OBJECT);
    if (!aten_ok(importer)) return object;
    object->text = class_name;
    /* Under the key "" is its path, which labels its nodes. */
    aten_append(importer, object, aten_string(importer, ""));
    aten_append(importer, object, aten_string(importer, path));
    for (size_t i = 0; i + 1 < state->count && aten_ok(importer); i += 2) {
        aten_value *key = aten_string(importer, pickled_text(state->items[i]));
        if (!key->text) break;
        weight_kind kind =
            is_listed(r->file, class_name, "__parameters__", key->text) ? WEIGHT_PARAMETER
            : is_listed(r->file, class_name, "__buffers__", key->text)  ? WEIGHT_BUFFER
                                                                        : WEIGHT_CONSTANT;
        aten_append(importer, object, key);
        aten_append(
            importer, object,
            read_value(r, state->items[i + 1], program_path(p, path, key), kind, depth + 1));
    }
    return object;
}

/* A member of an enum is pickled as its class and its value, and the source has it by its name. */
static aten_value *read_member(reader *r, const pickled *call) {
    program *p = &r->file->program;
    const char *class_name = pickled_text(call->callee);
    const syntax *class = script_definition(r->file, class_name);
    const pickled *given = call->arguments;
    for (const syntax *member = class ? class->second : NULL; member && script_step(r->file, 1);
         member = member->next) {
        const aten_value *own =
            member->kind == SYNTAX_ASSIGN && member->second ? member->second->value : NULL;
        if (!own || !member->first->text ||
            (own->text ? strcmp(own->text, pickled_text(given)) != 0
                       : own->integer != given->integer))
            continue;
        const aten_value name = {ATEN_STRING, .text = member->first->text};
        aten_value *value = aten_string(&p->importer, program_path(p, class_name, &name));
        if (aten_ok(&p->importer)) value->kind = ATEN_NAME;
        return value;
    }
    tn_fail(p->importer.s, TN_ERROR_FORMAT, "a value is no member of its enum");
    return aten_none();
}

static aten_value *read_call(reader *r, const pickled *call, const char *path, weight_kind kind,
                             int depth) {
    program *p = &r->file->program;
    const char *name = pickled_text(call->callee);
    bool is_member =
        call->arguments->kind == PICKLED_INT || call->arguments->kind == PICKLED_STRING;
    if (after(name, "__torch__.") && is_member) return read_member(r, call);
    if (after(name, "__torch__.")) return read_object(r, call, path, depth);
    if (after(name, "torch.jit._pickle.") || strcmp(name, "torch.device") == 0)
        return read_value(r, pickled_item(call->arguments, 0), path, WEIGHT_CONSTANT, depth + 1);
    tn_tensor *t = checkpoint_tensor(r->from, call);
    if (t == TN_NONE)
        tn_fail(p->s, TN_ERROR_UNSUPPORTED, "it needs Python's %s, and pickled code is never run",
                excerpt_of(name, strlen(name)).text);
    if (tn_fail_context(p->s, "'%s'", path) != TN_OK)
        tn_fail(p->importer.s, tn_scope_status(p->s), "%s", tn_scope_message(p->s));
    if (!r->state) return program_weight(p, path, t, kind);
    if (kind != WEIGHT_CONSTANT) tn_map_set(p->s, r->state, path, t);
    return aten_none();
}

static aten_value *read_value(reader *r, const pickled *value, const char *path, weight_kind kind,
                              int depth) {
    aten_importer *importer = &r->file->program.importer;
    if (depth > PROGRAM_MAX_DEPTH)
        tn_fail(importer->s, TN_ERROR_FORMAT, "the modules nest over %d deep", PROGRAM_MAX_DEPTH);
    if (!value || !script_step(r->file, 1)) return aten_none();
    switch (value->kind) {
    case PICKLED_INT:
        return value->is_bool ? aten_bool(importer, value->integer)
                              : aten_int(importer, value->integer);
    case PICKLED_FLOAT: return aten_float(importer, value->real);
    case PICKLED_STRING: return aten_string(importer, value->text);
    case PICKLED_CALL: return read_call(r, value, path, kind, depth);
    case PICKLED_LIST:
    case PICKLED_DICT: break;
    default: return aten_none();
    }
    aten_value *container = aten_new(importer, value->kind == PICKLED_LIST ? ATEN_LIST : ATEN_DICT);
    for (size_t i = 0; i < value->count && aten_ok(importer); i++)
        aten_append(importer, container,
                    read_value(r, value->items[i], path, WEIGHT_CONSTANT, depth + 1));
    return container;
}

aten_value *script_module(script *file, tn_map *state) {
    reader r = {file, &file->data, state};
    aten_value *module = read_value(&r, file->data.root, "", WEIGHT_CONSTANT, 0);
    if (module->kind != ATEN_OBJECT)
        tn_fail(file->program.importer.s, TN_ERROR_FORMAT, "data.pkl holds no module");
    r.from = &file->constants;
    file->constant_values = read_value(&r, file->constants.root, "CONSTANTS", WEIGHT_CONSTANT, 0);
    return module;
}
