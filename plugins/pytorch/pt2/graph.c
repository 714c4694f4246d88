/* A graph's nodes, as calls of ATen operators. */
#include <math.h>

#include "plugins/pytorch/pt2/pt2.h"

enum { KEYWORD = 2, MAX_NAME = 200, MOST_GRAPHS = 2 };

#define HIGHER_ORDER "torch.ops.higher_order."

typedef struct op_name {
    char text[MAX_NAME];
} op_name;

/* "torch.ops.aten.add.Tensor" and "_operator.add" are both "add". */
static op_name table_name(const char *target) {
    static const char *const modules[] = {"torch.ops.aten.", "_operator.", "math.", "builtins."};
    op_name name;
    const char *rest = NULL, *space = after(target, "torch.ops.");
    for (int i = 0; !rest && i < COUNT_OF(modules); i++) rest = after(target, modules[i]);
    if (!rest && !space) rest = after(target, "torch.");
    if (rest) {
        snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(rest, "."), rest);
    } else if (space && (rest = strchr(space, '.'))) {
        snprintf(name.text, sizeof name.text, "%.*s::%.*s", (int)(rest - space), space,
                 (int)strcspn(rest + 1, "."), rest + 1);
    } else {
        name.text[0] = '\0';
    }
    return name;
}

static const json_t *subgraph_of(const json_t *input) {
    return field(field(field(input, "arg"), "as_graph"), "graph");
}

/* Gives how many nodes there are, and adds the targets that are not supported to `missing`, unless
 * that is NULL. */
static size_t survey(pt2 *file, const json_t *graph, name_table *missing, int depth) {
    size_t count = 0, i, j;
    json_t *node, *input;
    if (depth > PROGRAM_MAX_DEPTH) {
        tn_fail(file->program.s, TN_ERROR_FORMAT, "subgraphs nest over %d deep", PROGRAM_MAX_DEPTH);
        return 0;
    }
    json_array_foreach(field(graph, "nodes"), i, node) {
        const char *target = text_of(field(node, "target")), *control = after(target, HIGHER_ORDER);
        if (missing && !(control ? pt2_find_control(control) != NULL
                                 : aten_knows(file->program.table, table_name(target).text)))
            names_add(missing, after(target, "torch.ops.") ? after(target, "torch.ops.") : target);
        count++;
        if (!control) continue;
        json_array_foreach(field(node, "inputs"), j, input) {
            if (subgraph_of(input)) count += survey(file, subgraph_of(input), missing, depth + 1);
        }
    }
    return count;
}

void pt2_check_operators(pt2 *file, const json_t *graph) {
    import_arena arena = {.s = file->program.s};
    name_table missing;
    if (!names_init(&arena, &missing, survey(file, graph, NULL, 0) + 1)) return;
    survey(file, graph, &missing, 0);
    if (missing.count) program_refuse_operators(arena.s, &missing);
}

/* A graph's values by name. A subgraph has names of its own, and sees no others. */
typedef struct frame {
    pt2 *file;
    aten_importer *importer;
    const json_t *graph;
    name_table names;
    aten_value **values;
    size_t capacity;
} frame;

static aten_value *look_up(frame *f, const char *name) {
    int index = names_find(&f->names, name);
    if (index >= 0) return f->values[index];
    tn_fail(f->importer->s, TN_ERROR_FORMAT, "no earlier node gives '%s'",
            excerpt_of(name, strlen(name)).text);
    return aten_none();
}

/* The name in a TensorArgument, or in a SymIntArgument or its kin. */
static const char *name_in(const json_t *argument) {
    return text_of(field(argument, field(argument, "name") ? "name" : "as_name"));
}

static void define(frame *f, const json_t *argument, aten_value *value) {
    if (!*name_in(argument)) return;
    if ((size_t)f->names.count == f->capacity)
        tn_fail(f->importer->s, TN_ERROR_FORMAT, "the graph has values that it does not describe");
    else
        f->values[names_add(&f->names, name_in(argument))] = value;
}

static aten_value *read_float(frame *f, const json_t *number) {
    static const double special[] = {INFINITY, -INFINITY, NAN};
    if (json_is_number(number)) return aten_float(f->importer, json_number_value(number));
    int which = choice_among(f->importer->s, "a float", text_of(number), "Infinity -Infinity NaN");
    return aten_float(f->importer, special[which]);
}

static aten_value *read_choice(frame *f, json_t *choice, int depth);

/* `kind` is what follows "as_", in the singular. */
static aten_value *read_one(frame *f, const char *kind, json_t *content, int depth) {
    aten_importer *importer = f->importer;
    if (after(kind, "tensor")) return look_up(f, name_in(content));
    if (after(kind, "name")) return look_up(f, text_of(content));
    if (after(kind, "none")) return aten_none();
    if (after(kind, "float")) return read_float(f, content);
    if (after(kind, "string")) return aten_string(importer, text_of(content));
    if (after(kind, "device")) return aten_string(importer, "cpu");
    if (after(kind, "scalar_type")) return aten_int(importer, pt2_dtype_number(content));
    if (after(kind, "bool") && json_is_boolean(content))
        return aten_bool(importer, json_is_true(content));
    if (after(kind, "int") && json_is_integer(content))
        return aten_int(importer, json_integer_value(content));
    /* Only one value of these is ever read: the first in c10, and the second in the schema. */
    if (after(kind, "memory_format") || after(kind, "layout"))
        return aten_int(importer, json_integer_value(content) != 1);
    if ((after(kind, "sym_") || after(kind, "optional_tensor")) && depth == 0)
        return read_choice(f, content, depth + 1);
    tn_fail(importer->s, TN_ERROR_UNSUPPORTED, "this kind of argument is not supported: %s",
            excerpt_of(kind, strlen(kind)).text);
    return aten_none();
}

static aten_value *read_choice(frame *f, json_t *choice, int depth) {
    const char *kind = after(union_key(choice), "as_");
    json_t *content = union_value(choice), *item;
    if (!json_is_array(content)) return read_one(f, kind ? kind : "", content, depth);
    aten_value *list = aten_new(f->importer, ATEN_LIST);
    size_t i;
    json_array_foreach(content, i, item) {
        aten_append(f->importer, list, read_one(f, kind ? kind : "", item, depth));
    }
    return list;
}

/* A node's outputs, with a list of tensors spread out. The array is the arena's. */
static json_t **list_outputs(frame *f, const json_t *node, int *count, bool *is_list) {
    const json_t *outputs = field(node, "outputs");
    json_t *first = json_array_get(outputs, 0);
    *is_list = json_array_size(outputs) == 1 && json_is_array(union_value(first));
    if (*is_list) outputs = union_value(first);
    size_t size = json_array_size(outputs);
    if (size > ATEN_MAX_RESULTS)
        tn_fail(f->importer->s, TN_ERROR_FORMAT, "it has over %d outputs", ATEN_MAX_RESULTS);
    json_t **all = arena_allocate(&f->importer->arena, size + 1, sizeof *all);
    *count = all && aten_ok(f->importer) ? (int)size : 0;
    for (int i = 0; i < *count; i++) {
        json_t *output = json_array_get(outputs, (size_t)i);
        all[i] = field(output, "name") ? output : union_value(output);
    }
    return all;
}

static const aten_promise *read_promises(frame *f, json_t *const *outputs, int count) {
    aten_promise *promises =
        arena_allocate(&f->importer->arena, (size_t)count + 1, sizeof *promises);
    for (int i = 0; promises && i < count; i++) {
        const json_t *meta = field(field(f->graph, "tensor_values"), name_in(outputs[i]));
        if (meta) promises[i] = pt2_promise(f->file, f->importer->s, meta);
    }
    return count ? promises : NULL;
}

static aten_value *call_one(frame *f, const char *name, aten_value *value,
                            const aten_promise *promise) {
    aten_argument argument = {"", false, value};
    return aten_invoke(f->importer, &(aten_request){name, &argument, 1, promise, promise != NULL});
}

static aten_value *call_control(frame *f, const char *name, const json_t *inputs,
                                const aten_promise *promises, int count) {
    aten_importer *importer = f->importer;
    const json_t *graphs[MOST_GRAPHS] = {NULL};
    aten_value *arguments = aten_new(importer, ATEN_LIST);
    int graph_count = 0;
    size_t i;
    json_t *input;
    json_array_foreach(inputs, i, input) {
        if (subgraph_of(input) && graph_count < MOST_GRAPHS)
            graphs[graph_count++] = subgraph_of(input);
        aten_append(importer, arguments,
                    subgraph_of(input) ? aten_none() : read_choice(f, field(input, "arg"), 0));
    }
    aten_value *results = pt2_find_control(name)(f->file, graphs, arguments);
    for (int j = 0; j < count && j < results->count; j++)
        if (results->items[j]->cell && promises[j].dtype)
            results->items[j] = call_one(f, "alias", results->items[j], &promises[j]);
    tn_fail_context(importer->s, "%s", name);
    return results;
}

static aten_value *call_operator(frame *f, const char *target, const json_t *inputs,
                                 const aten_promise *promises, int count) {
    size_t size = json_array_size(inputs);
    aten_argument arguments[ATEN_MAX_PARAMETERS + 1];
    if (size > ATEN_MAX_PARAMETERS + 1) size = ATEN_MAX_PARAMETERS + 1; /* the last is refused */
    for (size_t i = 0; i < size && aten_ok(f->importer); i++) {
        const json_t *input = json_array_get(inputs, i);
        arguments[i] = (aten_argument){text_of(field(input, "name")),
                                       json_integer_value(field(input, "kind")) == KEYWORD,
                                       read_choice(f, field(input, "arg"), 0)};
        tn_fail_context(f->importer->s, "argument '%s'", arguments[i].name);
    }
    op_name name = table_name(target);
    return aten_invoke(f->importer,
                       &(aten_request){name.text, arguments, (int)size, promises, count});
}

/* A subgraph gives a number as a tensor, and Python's round gives an int. */
static aten_value *as_declared(frame *f, const char *name, aten_value *value) {
    if (field(field(f->graph, "sym_int_values"), name) && value->kind != ATEN_INT)
        return call_one(f, "Int", value, NULL);
    if (!field(field(f->graph, "tensor_values"), name) && value->cell)
        return call_one(f, "item", value, NULL);
    return value;
}

static void record_node(frame *f, const json_t *node) {
    aten_importer *importer = f->importer;
    const char *target = text_of(field(node, "target")), *control = after(target, HIGHER_ORDER);
    int count;
    bool is_list;
    json_t **outputs = list_outputs(f, node, &count, &is_list);
    const char *label = count ? name_in(outputs[0]) : "";
    const aten_promise *promises = read_promises(f, outputs, count);
    tn_label_nodes(importer->s, label);
    aten_value *result = aten_none();
    if (aten_ok(importer))
        result = control ? call_control(f, control, field(node, "inputs"), promises, count)
                         : call_operator(f, target, field(node, "inputs"), promises, count);
    if (is_list && result->kind == ATEN_LIST && result->count != count)
        tn_fail(importer->s, TN_ERROR_FORMAT, "it gives %d tensors, and the file says %d",
                result->count, count);
    for (int i = 0; i < count && aten_ok(importer); i++) {
        const char *name = name_in(outputs[i]);
        aten_value *value = result->kind == ATEN_LIST ? aten_item(result, i)
                            : i                       ? aten_none()
                                                      : result;
        if (!*name || value->kind == ATEN_NONE) continue;
        define(f, outputs[i], as_declared(f, name, value));
        if (value->cell && f->file->depth == 1 && tn_is_symbolic(value->cell->tensor) &&
            !field(f->file->weights, name))
            tn_name_value(importer->s, value->cell->tensor, name);
    }
    tn_fail_context(importer->s, "node '%s'", excerpt_of(label, strlen(label)).text);
}

static void bind_inputs(frame *f, const aten_value *inputs) {
    const json_t *declared = field(f->graph, "inputs");
    if (json_array_size(declared) != (size_t)inputs->count)
        tn_fail(f->importer->s, TN_ERROR_FORMAT, "a graph of %zu inputs is given %d",
                json_array_size(declared), inputs->count);
    for (int i = 0; i < inputs->count && aten_ok(f->importer); i++) {
        const json_t *argument = union_value(json_array_get(declared, (size_t)i));
        if (*name_in(argument))
            define(f, argument, as_declared(f, name_in(argument), inputs->items[i]));
    }
}

aten_value *pt2_call_graph(pt2 *file, const json_t *graph, const aten_value *inputs) {
    static const char *const tables[] = {"tensor_values", "sym_int_values", "sym_bool_values",
                                         "sym_float_values"};
    aten_importer *importer = &file->program.importer;
    frame f = {file, importer, graph, .capacity = (size_t)inputs->count + 1};
    for (int i = 0; i < COUNT_OF(tables); i++)
        f.capacity += json_object_size(field(graph, tables[i]));
    f.values = arena_allocate(&importer->arena, f.capacity, sizeof *f.values);
    if (!graph) tn_fail(importer->s, TN_ERROR_FORMAT, "a graph is missing");
    if (!names_init(&importer->arena, &f.names, f.capacity) || !aten_ok(importer))
        return aten_none();

    file->depth++;
    bind_inputs(&f, inputs);
    const json_t *nodes = field(graph, "nodes"), *declared = field(graph, "outputs");
    for (size_t i = 0; i < json_array_size(nodes) && aten_ok(importer); i++)
        record_node(&f, json_array_get(nodes, i));
    file->depth--;
    aten_value *outputs = aten_new(importer, ATEN_LIST);
    for (size_t i = 0; i < json_array_size(declared) && aten_ok(importer); i++)
        aten_append(importer, outputs, read_choice(&f, json_array_get(declared, i), 0));
    return outputs;
}
