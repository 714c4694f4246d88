/* A program's signature: which of the graph's inputs are weights, which of its outputs are written
 * back, what the others are called, and for which sizes it was exported. */
#include <inttypes.h>
#include <stdlib.h>

#include "plugins/pytorch/ops/ops.h"
#include "plugins/pytorch/pt2/pt2.h"

static const json_t *module_field(const pt2 *file, const char *key) {
    return field(field(file->model, "graph_module"), key);
}

/* A size that is factor * symbol + offset, as those of torch.export.Dim are. */
typedef struct linear_size {
    const char *symbol; /* such as "s7"; NULL for another formula, which comes from a guard */
    int64_t factor, offset;
} linear_size;

/* From SymPy's "Add(Mul(Integer(2), Symbol('s7', integer=True)), Integer(1))", or a part of it. */
static linear_size linear_size_of(pt2 *file, const json_t *size) {
    const char *text = text_of(field(field(size, "as_expr"), "expr_str"));
    const char *sum = after(text, "Add("), *product = after(sum ? sum : text, "Mul(Integer(");
    linear_size found = {NULL, 1, 0}, none = found;
    char *end = NULL;
    if (product) found.factor = strtoll(product, &end, 10);
    const char *name = product ? after(end, "), Symbol('") : after(sum ? sum : text, "Symbol('");
    const char *rest = name ? strchr(name, ')') : NULL;
    if (!rest || !(rest = after(rest, product ? "))" : ")"))) return none;
    if (sum && (rest = after(rest, ", Integer("))) found.offset = strtoll(rest, &end, 10);
    if (!rest || (sum ? strcmp(end, "))") != 0 : *rest) || found.factor < 1) return none;
    found.symbol = arena_text(&file->program.importer.arena,
                              (pb_bytes){(const uint8_t *)name, strcspn(name, "'")});
    return found;
}

static void check_that(pt2 *file, tn_tensor *holds, const char *what, const char *relation,
                       int64_t number) {
    char message[512];
    snprintf(message, sizeof message, "%s must be %s %" PRId64 ": the program was exported so",
             what, relation, number);
    aten_check(&file->program.importer, holds, message);
}

/* The graph holds only for the sizes that it was traced for: Python may have branched on them. A
 * least size of 2 is an artefact of tracing, and PyTorch does not enforce it either. */
static void check_size(pt2 *file, tn_map *sizes, linear_size formula, tn_tensor *size,
                       const char *place) {
    tn_scope *s = file->program.importer.s;
    char what[400];
    int length = snprintf(what, sizeof what, "%s", place);
    if (!formula.symbol) return;
    if (formula.offset) {
        size = tn_sub(s, size, tn_int(s, formula.offset));
        length += snprintf(what + length, sizeof what - (size_t)length, ", less %" PRId64 ",",
                           formula.offset);
    }
    if (formula.factor != 1) {
        tn_tensor *factor = tn_int(s, formula.factor);
        check_that(file, tn_logical_not(s, tn_remainder(s, size, factor)), what, "a multiple of",
                   formula.factor);
        size = tn_floor_divide(s, size, factor);
        snprintf(what + length, sizeof what - (size_t)length, " over %" PRId64, formula.factor);
    }
    int earlier = tn_map_find(sizes, formula.symbol);
    if (earlier >= 0) {
        char message[512];
        snprintf(message, sizeof message, "%s must equal the other sizes called %.40s", what,
                 formula.symbol);
        aten_check(&file->program.importer, tn_eq(s, size, tn_map_tensor(sizes, earlier)), message);
        return;
    }
    tn_map_set(s, sizes, formula.symbol, size);
    const json_t *range = field(field(file->model, "range_constraints"), formula.symbol);
    json_int_t least = json_integer_value(field(range, "min_val"));
    json_int_t most = json_integer_value(field(range, "max_val"));
    if (least > 2) check_that(file, tn_ge(s, size, tn_int(s, least)), what, "at least", least);
    if (most > 0 && most < INT32_MAX)
        check_that(file, tn_le(s, size, tn_int(s, most)), what, "at most", most);
}

static aten_value *declare_tensor(pt2 *file, tn_map *sizes, const char *name) {
    program *p = &file->program;
    tn_scope *s = p->importer.s;
    const json_t *meta = field(field(module_field(file, "graph"), "tensor_values"), name);
    aten_promise *promise = arena_allocate(&p->importer.arena, 1, sizeof *promise);
    if (!promise) return aten_none();
    *promise = pt2_promise(file, s, meta);
    tn_dtype dtype = aten_dtype(s, pt2_dtype_number(field(meta, "dtype")));
    aten_value *value = program_input(p, name, ATEN_TENSOR, dtype, aten_promised_shape(promise));
    if (!value->cell) return value;
    value->cell->sizes = &promise->sizes;
    value->cell->is_row_major = promise->is_row_major;
    for (int dim = 0; dim < promise->sizes.rank; dim++) {
        if (promise->sizes.size[dim] >= 0) continue;
        const json_t *size = json_array_get(field(meta, "sizes"), (size_t)dim);
        linear_size formula = linear_size_of(file, size);
        const char *symbol = formula.factor == 1 && !formula.offset ? formula.symbol : NULL;
        program_name_dim(p, value->cell->tensor, name, dim, symbol, pt2_example(size));
        char what[256];
        snprintf(what, sizeof what, "dimension %d of '%.200s'", dim, name);
        check_size(file, sizes, formula, size_of(s, value->cell->tensor, dim), what);
    }
    return value;
}

static aten_value *declare_user_input(pt2 *file, tn_map *sizes, json_t *argument) {
    program *p = &file->program;
    const char *kind = union_key(argument),
               *name = text_of(field(union_value(argument), "as_name"));
    if (strcmp(kind, "as_tensor") == 0)
        return declare_tensor(file, sizes, text_of(field(union_value(argument), "name")));
    if (!*name) return aten_none(); /* a constant, which the nodes have as such */
    tn_dtype dtype = after(kind, "as_sym_int")    ? TN_I64
                     : after(kind, "as_sym_bool") ? TN_BOOL
                                                  : TN_F64;
    aten_value *value = program_input(p, name, ATEN_INT, dtype, TN_DIMS());
    const json_t *number = field(field(module_field(file, "graph"), "sym_int_values"), name);
    char what[256];
    snprintf(what, sizeof what, "'%.200s'", name);
    check_size(file, sizes, linear_size_of(file, number), value->tensor, what);
    return value;
}

static aten_value *declare_weight(pt2 *file, const char *name, weight_kind kind) {
    tn_scope *s = file->program.s;
    tn_tensor *t = pt2_tensor(file, name);
    if (!t) tn_fail(file->program.importer.s, tn_scope_status(s), "%s", tn_scope_message(s));
    return program_weight(&file->program, name, t, kind);
}

/* The nodes have such an argument's value already, but a guard may name it. */
static aten_value *constant_of(pt2 *file, const json_t *value) {
    aten_importer *importer = &file->program.importer;
    if (json_is_real(value)) return aten_float(importer, json_real_value(value));
    return json_is_integer(value) ? aten_int(importer, json_integer_value(value)) : aten_none();
}

/* *name gets the name by which an output may be written back to it. */
static aten_value *declare(pt2 *file, tn_map *sizes, json_t *spec, const char **name) {
    enum { PARAMETER, BUFFER, TENSOR_CONSTANT, USER_INPUT, CONSTANT_INPUT };
    static const char *const name_fields[] = {"parameter_name", "buffer_name",
                                              "tensor_constant_name"};
    const json_t *content = union_value(spec);
    int kind = position_among(union_key(spec),
                              "parameter buffer tensor_constant user_input constant_input");
    *name = "";
    if (kind < 0)
        tn_fail(file->program.importer.s, TN_ERROR_UNSUPPORTED,
                "an input of this kind is not supported: %s", union_key(spec));
    if (kind < 0) return aten_none();
    if (kind == CONSTANT_INPUT) return constant_of(file, union_value(field(content, "value")));
    if (kind == USER_INPUT) {
        *name = text_of(field(union_value(field(content, "arg")), "name"));
        return declare_user_input(file, sizes, field(content, "arg"));
    }
    *name = text_of(field(content, name_fields[kind]));
    return declare_weight(file, *name,
                          kind == PARAMETER                            ? WEIGHT_PARAMETER
                          : json_is_true(field(content, "persistent")) ? WEIGHT_BUFFER
                                                                       : WEIGHT_CONSTANT);
}

/* The keys of a container in a pytree's description, or NULL. The caller releases them. */
static json_t *keys_of(pt2 *file, const json_t *spec) {
    const char *context = text_of(field(spec, "context"));
    if (strcmp(text_of(field(spec, "type")), "collections.namedtuple") == 0) {
        const json_t *tuple = field(module_field(file, "treespec_namedtuple_fields"), context);
        return json_incref(field(tuple, "field_names"));
    }
    json_t *keys = json_loads(context, 0, NULL), *first = json_array_get(keys, 0);
    if (!json_is_array(first)) return keys;

    /* A dataclass has the fields that are set, and then those that are None. */
    json_incref(first);
    json_decref(keys);
    return first;
}

static void visit(pt2 *file, const json_t *spec, const char *path, int *next, pt2_leaf *leaf,
                  void *context, int depth) {
    program *p = &file->program;
    if (depth > PROGRAM_MAX_DEPTH)
        tn_fail(p->importer.s, TN_ERROR_FORMAT, "the inputs or outputs nest over %d deep",
                PROGRAM_MAX_DEPTH);
    if (!aten_ok(&p->importer)) return;
    if (!json_is_string(field(spec, "type"))) {
        leaf(file, path, (*next)++, context);
        return;
    }
    json_t *keys = keys_of(file, spec), *child;
    size_t i;
    json_array_foreach(field(spec, "children_spec"), i, child) {
        const json_t *given = json_array_get(keys, i);
        aten_value key = {json_is_string(given) ? ATEN_STRING : ATEN_INT, .text = text_of(given),
                          .integer =
                              json_is_integer(given) ? json_integer_value(given) : (int64_t)i};
        visit(file, child, program_path(p, path, &key), next, leaf, context, depth + 1);
    }
    json_decref(keys);
}

void pt2_visit_leaves(pt2 *file, const json_t *spec, const char *path, int *next, pt2_leaf *leaf,
                      void *context) {
    visit(file, spec, path, next, leaf, context, 0);
}

const json_t *pt2_call_signature(const pt2 *file) {
    return field(json_array_get(module_field(file, "module_call_graph"), 0), "signature");
}

static void declare_output(pt2 *file, const char *path, int place, void *outputs) {
    program_output(&file->program, path, aten_item(outputs, place));
}

static void name_outputs(pt2 *file, aten_value *outputs) {
    program *p = &file->program;
    json_t *described = json_loads(text_of(field(pt2_call_signature(file), "out_spec")), 0, NULL);
    int next = 0;
    if (described)
        pt2_visit_leaves(file, json_array_get(described, 1), "", &next, declare_output, outputs);
    json_decref(described);
    for (; next < outputs->count && aten_ok(&p->importer); next++)
        program_output(p, program_path(p, "", &(aten_value){ATEN_INT, .integer = next}),
                       outputs->items[next]);
}

static void write_back(aten_importer *importer, const aten_value *target, tn_tensor *t) {
    tn_tensor *old = aten_read(importer, target);
    if (target->cell)
        aten_write(importer, target->cell,
                   expand_as(importer->s, cast_to(importer->s, t, tn_dtype_of(old)), old));
}

/* The graph's inputs, and those of them that have names. */
typedef struct graph_inputs {
    aten_value *all;
    aten_value *arguments; /* those that are the leaves of forward's arguments */
    name_table names;
    aten_value **named;
} graph_inputs;

static graph_inputs declare_inputs(pt2 *file) {
    aten_importer *importer = &file->program.importer;
    const json_t *specs = field(module_field(file, "signature"), "input_specs");
    size_t count = json_array_size(specs);
    tn_map *sizes = tn_map_new(importer->s);
    graph_inputs inputs = {.all = aten_new(importer, ATEN_LIST),
                           .arguments = aten_new(importer, ATEN_LIST)};
    inputs.named = arena_allocate(&importer->arena, count + 1, sizeof *inputs.named);
    names_init(&importer->arena, &inputs.names, count + 1);
    for (size_t i = 0; i < count && aten_ok(importer); i++) {
        const char *name;
        json_t *spec = json_array_get(specs, i);
        aten_value *value = declare(file, sizes, spec, &name);
        if (ends_with(union_key(spec), "_input")) aten_append(importer, inputs.arguments, value);
        inputs.named[names_add(&inputs.names, name)] = value;
        aten_append(importer, inputs.all, value);
    }
    return inputs;
}

/* The input that an output is written back to, or NULL. */
static aten_value *mutated_by(const graph_inputs *inputs, json_t *spec) {
    static const char *const targets[] = {"buffer_name", "parameter_name", "user_input_name"};
    int kind =
        position_among(union_key(spec), "buffer_mutation parameter_mutation user_input_mutation");
    const char *name = kind < 0 ? "" : text_of(field(union_value(spec), targets[kind]));
    int index = *name ? names_find(&inputs->names, name) : -1;
    return index < 0 ? NULL : inputs->named[index];
}

void pt2_record(void *context) {
    pt2 *file = context;
    aten_importer *importer = &file->program.importer;
    tn_set_metadata(importer->s, "torch_version", text_of(field(file->model, "torch_version")));
    graph_inputs inputs = declare_inputs(file);
    if (file->checks_guards) pt2_check_guards(file, inputs.arguments);
    aten_value *results = pt2_call_graph(file, module_field(file, "graph"), inputs.all);

    /* All are read before any is written back. */
    const json_t *specs = field(module_field(file, "signature"), "output_specs");
    aten_value *outputs = aten_new(importer, ATEN_LIST), *changes = aten_new(importer, ATEN_LIST);
    for (int i = 0; i < results->count && aten_ok(importer); i++) {
        json_t *spec = json_array_get(specs, (size_t)i);
        aten_value *target = mutated_by(&inputs, spec), *result = results->items[i];
        if (target) {
            aten_append(importer, changes, target);
            aten_append(importer, changes, aten_tensor(importer, aten_read(importer, result)));
        } else if (position_among(union_key(spec), "user_output loss_output gradient_to_parameter "
                                                   "gradient_to_user_input") >= 0) {
            aten_append(importer, outputs, result);
        } else {
            tn_fail(importer->s, TN_ERROR_UNSUPPORTED,
                    "an output of this kind is not supported: %s", union_key(spec));
        }
    }
    name_outputs(file, outputs);
    for (int i = 0; i + 1 < changes->count; i += 2)
        write_back(importer, changes->items[i], aten_read(importer, changes->items[i + 1]));
}
