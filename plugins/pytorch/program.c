/* A program's weights, inputs and outputs. */
#include "plugins/pytorch/program.h"

#include <inttypes.h>

enum { MAX_PATH = 1024 };

bool program_start(program *p, tn_scope *s) {
    *p = (program){.s = s, .table = aten_table_new(s), .variables = tn_map_new(s)};
    return tn_scope_status(s) == TN_OK;
}

/* The same for two tensors that are the same view of the same memory. */
typedef struct view_key {
    char text[2 * sizeof(tn_dims_string) + 64];
} view_key;

static view_key key_of(const tn_tensor *t) {
    tn_dims shape = tn_shape(t), strides = tn_strides(t);
    view_key key;
    snprintf(key.text, sizeof key.text, "%p %d %s %s",
             tn_numel(t) ? tn_data_ptr(t) : (const void *)t, (int)tn_dtype_of(t),
             tn_dims_text(&shape).text, tn_dims_text(&strides).text);
    return key;
}

tn_map *program_tie(tn_scope *s, tn_map *state) {
    tn_map *seen = tn_map_new(s);
    for (int i = 0; i < tn_map_count(state) && tn_scope_status(s) == TN_OK; i++) {
        view_key key = key_of(tn_map_tensor(state, i));
        int first = tn_map_find(seen, key.text);
        if (first < 0)
            tn_map_set(s, seen, key.text, tn_map_tensor(state, i));
        else
            tn_map_set(s, state, tn_map_name(state, i), tn_map_tensor(seen, first));
    }
    return state;
}

aten_value *program_weight(program *p, const char *name, tn_tensor *real, weight_kind kind) {
    aten_importer *importer = &p->importer;
    tn_scope *s = importer->s;
    if (!real || !aten_ok(importer)) return aten_none();
    view_key view = key_of(real);
    const char *key = view.text;
    int index = tn_map_find(p->weights, key), written = tn_map_find(p->variables, key);
    if (index >= 0) real = tn_map_tensor(p->weights, index);
    tn_tensor *t = written < 0 ? real : tn_variable(s, tn_map_tensor(p->variables, written));
    if (kind != WEIGHT_CONSTANT) tn_name_value(s, t, name);
    if (index < 0) {
        bool is_frozen = kind == WEIGHT_BUFFER && tn_dtype_in(tn_dtype_of(t), TN_DTYPES_FLOAT);
        if (written >= 0) t = tn_clone(s, t); /* so that no result is a view of the variable */
        aten_value *value = aten_tensor(importer, is_frozen ? tn_detach(s, t) : t);
        if (value->cell) value->cell->is_row_major = tn_is_contiguous(real);
        tn_map_set(s, p->weights, key, real);
        aten_append(importer, p->cells, value);
        index = p->cells->count - 1;
    }
    aten_value *handle = aten_new(importer, ATEN_TENSOR);
    if (aten_ok(importer)) handle->cell = p->cells->items[index]->cell;
    return aten_ok(importer) ? handle : aten_none();
}

aten_value *program_input(program *p, const char *name, aten_kind kind, tn_dtype dtype,
                          tn_dims shape) {
    aten_importer *importer = &p->importer;
    tn_tensor *t = tn_input(importer->s, name, dtype, shape, 0);
    if (kind != ATEN_TENSOR) return aten_number(importer, t);
    aten_value *value = aten_tensor(importer, t);
    aten_append(importer, p->inputs, aten_string(importer, name));
    aten_append(importer, p->inputs, value);
    return value;
}

void program_name_dim(program *p, tn_tensor *input, const char *name, int dim, const char *symbol,
                      int64_t example) {
    tn_scope *s = p->importer.s;
    char key[MAX_PATH], size[24];
    if (symbol)
        snprintf(key, sizeof key, "example.%s", symbol);
    else
        snprintf(key, sizeof key, "example.%s_%d", name, dim);
    tn_name_dim(s, input, dim, after(key, "example."));
    snprintf(size, sizeof size, "%" PRId64, example);
    if (example >= 0) tn_set_metadata(s, key, size);
}

const char *program_path(program *p, const char *name, const aten_value *key) {
    char path[MAX_PATH];
    int length = key->kind == ATEN_STRING
                     ? snprintf(path, sizeof path, "%s%s%s", name, *name ? "." : "", key->text)
                     : snprintf(path, sizeof path, "%s%s%" PRId64, name, *name ? "." : "output",
                                key->integer);
    if ((size_t)length >= sizeof path)
        tn_fail(p->importer.s, TN_ERROR_FORMAT, "a name is over %d bytes long", MAX_PATH);
    return arena_text(&p->importer.arena, (pb_bytes){(const uint8_t *)path, strlen(path)});
}

static void add_outputs(program *p, const char *name, const aten_value *value, int depth) {
    aten_importer *importer = &p->importer;
    tn_scope *s = importer->s;
    if (depth > PROGRAM_MAX_DEPTH || ++importer->call_count > ATEN_MAX_CALLS)
        tn_fail(s, TN_ERROR_FORMAT, "the outputs nest over %d deep, or are too many",
                PROGRAM_MAX_DEPTH);
    if (!aten_ok(importer)) return;
    if (value->kind == ATEN_LIST) {
        for (int i = 0; i < value->count && aten_ok(importer); i++)
            add_outputs(p, program_path(p, name, &(aten_value){ATEN_INT, .integer = i}),
                        value->items[i], depth + 1);
    } else if (value->kind == ATEN_DICT || value->kind == ATEN_OBJECT) {
        for (int i = 0; i + 1 < value->count && aten_ok(importer); i += 2)
            add_outputs(p, program_path(p, name, value->items[i]), value->items[i + 1], depth + 1);
    } else if (value->kind != ATEN_NONE && value->kind != ATEN_STRING) {
        if (!*name) name = "output";
        if (value->cell && value->cell->is_complex)
            tn_fail(s, TN_ERROR_UNSUPPORTED, "the output '%s' is complex: give its view_as_real",
                    name);
        if (tn_map_find(p->outputs, name) >= 0)
            tn_fail(s, TN_ERROR_FORMAT, "two outputs are called '%s'", name);
        tn_map_set(s, p->outputs, name, aten_read(importer, value));
    }
}

void program_output(program *p, const char *name, const aten_value *value) {
    add_outputs(p, name, value, 0);
}

/* `t`, but only after the checks so far have passed. */
static tn_tensor *checked(aten_importer *importer, tn_tensor *t) {
    tn_scope *s = importer->s;
    if (!importer->checks) return t;
    tn_tensor *zero = cast_to(s, tn_logical_not(s, importer->checks), TN_I64);
    return APPLY(s, "select", tn_unsqueeze(s, t, 0), zero);
}

outer_recording program_begin_subgraph(aten_importer *importer) {
    outer_recording outer = {importer->s, importer->checks};
    importer->s = tn_record(outer.s);
    importer->checks = NULL;
    return outer;
}

tn_graph *program_end_subgraph(aten_importer *importer, outer_recording outer,
                               const aten_value *outputs) {
    tn_scope *inner = importer->s;
    for (int i = 0; i < outputs->count; i++)
        tn_output(inner, "", checked(importer, aten_read(importer, outputs->items[i])));
    importer->s = outer.s;
    importer->checks = outer.checks;
    return tn_graph_finish(outer.s, inner);
}

/* Where a tensor's elements end in memory. */
static const char *end_of(const tn_tensor *t) {
    tn_dims strides = tn_strides(t);
    int64_t last = 0;
    for (int i = 0; i < strides.rank; i++) last += (tn_size(t, i) - 1) * strides.size[i];
    return (const char *)tn_data_ptr(t) + (last + 1) * (tn_dtype_bits(tn_dtype_of(t)) / 8);
}

static void refuse_overlaps(program *p, int written) {
    const tn_tensor *own = tn_map_tensor(p->weights, written);
    for (int i = 0; i < tn_map_count(p->weights); i++) {
        const tn_tensor *other = tn_map_tensor(p->weights, i);
        if (i != written && tn_numel(other) && (const char *)tn_data_ptr(other) < end_of(own) &&
            (const char *)tn_data_ptr(own) < end_of(other))
            tn_fail(p->importer.s, TN_ERROR_UNSUPPORTED,
                    "the program writes a buffer that shares its memory with another");
    }
}

static bool is_written(const program *p, int index) {
    return p->cells->items[index]->cell->version && tn_numel(tn_map_tensor(p->weights, index));
}

/* Gives whether there were any that are not variables yet. */
static bool find_variables(program *p) {
    int known = tn_map_count(p->variables);
    for (int i = 0; i < p->cells->count && aten_ok(&p->importer); i++) {
        const char *key = tn_map_name(p->weights, i);
        if (!is_written(p, i) || tn_map_find(p->variables, key) >= 0) continue;
        refuse_overlaps(p, i);
        tn_tensor *real = tn_map_tensor(p->weights, i);
        tn_tensor *copy = tn_empty_host(p->s, tn_dtype_of(real), tn_shape(real));
        tn_map_set(p->s, p->variables, key, tn_copy_(p->s, copy, real));
    }
    return tn_map_count(p->variables) > known;
}

static void write_variables(program *p) {
    aten_importer *importer = &p->importer;
    for (int i = 0; i < p->cells->count && aten_ok(importer); i++)
        if (is_written(p, i))
            tn_copy_(importer->s, tn_map_get(importer->s, p->variables, tn_map_name(p->weights, i)),
                     checked(importer, aten_read(importer, p->cells->items[i])));
}

static void finish(program *p) {
    aten_importer *importer = &p->importer;
    tn_scope *s = importer->s;
    tn_label_nodes(s, "");
    for (int i = 0; i < tn_map_count(p->outputs); i++)
        tn_output(s, tn_map_name(p->outputs, i), checked(importer, tn_map_tensor(p->outputs, i)));
    for (int i = 0; i + 1 < p->inputs->count && aten_ok(importer); i += 2) {
        const aten_cell *cell = p->inputs->items[i + 1]->cell;
        const aten_value ending = {ATEN_STRING, .text = "updated"};
        if (cell->version)
            tn_name_value(s, cell->tensor, program_path(p, p->inputs->items[i]->text, &ending));
    }
    write_variables(p);
}

static tn_scope *attempt(program *p, void (*body)(void *context), void *context) {
    tn_scope *s = tn_record(p->s);
    p->importer = (aten_importer){.s = s, .eager = p->s, .arena = {.s = s}, .table = p->table};
    p->weights = tn_map_new(s);
    p->outputs = tn_map_new(s);
    p->cells = aten_new(&p->importer, ATEN_LIST);
    p->inputs = aten_new(&p->importer, ATEN_LIST);
    if (aten_ok(&p->importer)) body(context);
    return s;
}

tn_graph *program_record(program *p, void (*body)(void *context), void *context) {
    tn_scope *recording = attempt(p, body, context);
    if (aten_ok(&p->importer) && find_variables(p)) {
        tn_scope_free(recording);
        recording = attempt(p, body, context);
    }
    if (aten_ok(&p->importer)) finish(p);
    return tn_graph_finish(p->s, recording);
}

void program_refuse_operators(tn_scope *s, const name_table *missing) {
    enum { MOST_NAMED = 200 };
    import_arena arena = {.s = s};
    name_table named = *missing;
    if (named.count > MOST_NAMED) named.count = MOST_NAMED;
    tn_fail(s, TN_ERROR_UNSUPPORTED, "%s not supported: %s%s",
            missing->count == 1 ? "this operator is" : "these operators are",
            names_joined(&arena, &named), missing->count > MOST_NAMED ? ", and more" : "");
}

void program_advise(tn_scope *s, const char *advice) {
    char message[16384];
    if (tn_scope_status(s) != TN_ERROR_UNSUPPORTED) return;
    snprintf(message, sizeof message, "%s", tn_scope_message(s));
    tn_scope_clear_error(s);
    tn_fail(s, TN_ERROR_UNSUPPORTED, "%s; %s", message, advice);
}
