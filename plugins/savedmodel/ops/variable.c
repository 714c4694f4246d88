/* Variables and lookup tables. A variable that is only read is a constant. One that is written is a
 * variable of the graph, which keeps its value from one run to the next. */
#include "plugins/savedmodel/import.h"

static bool is_table(const tf_resource *resource) { return strstr(resource->node->op, "Table"); }

static bool has_text(const tf_node_def *node, const char *attribute, pb_bytes text) {
    pb_bytes own = field_bytes(attr_of(node->message, attribute), ATTR_STRING);
    return own.size == text.size && (!own.size || memcmp(own.data, text.data, text.size) == 0);
}

/* Nodes that share a name in one container share the variable. */
static bool is_same(const tf_node_def *a, const tf_node_def *b, pb_bytes shared) {
    return shared.size && strcmp(a->op, b->op) == 0 && has_text(b, "shared_name", shared) &&
           has_text(b, "container", field_bytes(attr_of(a->message, "container"), ATTR_STRING));
}

tf_resource *tf_resource_of(tf_importer *importer, tf_node_def *node) {
    if (node->resource) return node->resource;
    node->resource = arena_allocate(importer->library.arena, 1, sizeof(tf_resource));
    if (!node->resource) return NULL;
    *node->resource = (tf_resource){.node = node, .next = importer->resources};
    return importer->resources = node->resource;
}

static void give_handle(tf_node *n) {
    tf_importer *importer = n->frame->importer;
    const tf_graph *graph = n->frame->graph;
    tf_node_def *node = &graph->nodes[n->def - graph->nodes];
    pb_bytes shared = field_bytes(attr_of(n->message, "shared_name"), ATTR_STRING);
    for (tf_resource *r = importer->resources; r && !node->resource; r = r->next)
        if (is_same(node, r->node, shared)) node->resource = r;
    n->results[0].resource = tf_resource_of(importer, node);
    tf_share_error(n->s, importer);
}

static tn_tensor *stored_value(tf_importer *importer, tf_resource *variable) {
    tn_scope *s = importer->library.arena->s;
    if (variable->stored || !succeeded(s)) return variable->stored;
    tn_tensor *t = bundle_read(&importer->bundle, variable->key, variable->part);
    tf_node declared = {.s = s, .message = variable->node->message};
    tn_dims shape = tn_shape(t), expected = tf_shape(&declared, "shape");
    tn_dtype dtype = tf_dtype(&declared, "dtype", tn_dtype_of(t));
    if (t && (dtype != tn_dtype_of(t) || !tf_merge_shapes(&expected, &shape)))
        tn_fail(s, TN_ERROR_FORMAT, "it is %s %s, but variables/variables.index has %s %s for '%s'",
                tn_dtype_name(dtype), tn_dims_text(&expected).text, tn_dtype_name(tn_dtype_of(t)),
                tn_dims_text(&shape).text, variable->key);
    if (tn_fail_context(s, "variable '%s'", variable->node->name) == TN_OK) variable->stored = t;
    return variable->stored;
}

tf_value tf_read(tn_scope *s, tf_importer *importer, tf_value value) {
    tf_resource *variable = value.resource;
    import_arena *arena = importer->library.arena;
    if (!variable) return value;
    if (variable->current.tensor || variable->current.lack) return variable->current;
    uint64_t dtype = pb_last(attr_of(variable->node->message, "dtype"), ATTR_TYPE).bits;
    if (is_table(variable)) return (tf_value){.lack = "a lookup table as a value"};
    if (!tf_dtype_from_code(dtype))
        return (tf_value){.lack = arena_format(arena, "a variable of %s", tf_dtype_name(dtype))};
    if (!variable->key)
        return (tf_value){.lack =
                              arena_format(arena, "the variable '%s', for which no value was saved",
                                           variable->node->name)};
    tn_tensor *stored = stored_value(importer, variable);
    if (!tf_share_error(s, importer)) return (tf_value){.lack = ""};
    return (tf_value){.tensor = stored};
}

/* Writing it first is what keeps the recording from taking it for a constant. */
void tf_open_variables(tf_importer *importer) {
    tn_scope *s = importer->library.arena->s, *recording = importer->recording;
    for (tf_resource *variable = importer->resources; variable; variable = variable->next) {
        variable->current = (tf_value){0};
        if (!variable->is_written || !variable->key) continue;
        variable->state = tn_clone(s, stored_value(importer, variable));
        if (!tf_share_error(recording, importer)) return;
        tn_copy_(recording, variable->state, variable->state);
        variable->current.tensor = tn_clone(recording, variable->state);
    }
}

void tf_close_variables(tf_importer *importer) {
    for (tf_resource *variable = importer->resources; variable; variable = variable->next) {
        if (!variable->state) continue;
        if (variable->current.lack)
            importer->lack = variable->current.lack;
        else
            tn_copy_(importer->recording, variable->state, variable->current.tensor);
    }
}

/* `data` is the operator that combines the old value with the new, or NULL. */
static void assign(tf_node *n) {
    tf_importer *importer = n->frame->importer;
    tf_resource *variable = n->given[0].resource;
    tf_value value = tf_read(n->s, importer, n->given[1]);
    n->results[0] = n->given[0];
    if (!variable) return;
    if (n->s != importer->recording)
        tn_fail(n->s, TN_ERROR_UNSUPPORTED, "a branch or a loop cannot write the variable '%s'",
                variable->node->name);
    if (tf_failed(n)) return;
    importer->must_restart |= variable->key && !variable->is_written;
    variable->is_written = true;
    if (n->data && value.tensor) {
        tf_value old = tf_read(n->s, importer, n->given[0]);
        value =
            old.tensor ? (tf_value){.tensor = APPLY(n->s, n->data, old.tensor, value.tensor)} : old;
    }
    variable->current = value;
}

/* The importer has read it. */
static void read_variable(tf_node *n) { n->results[0] = n->given[0]; }

static void is_initialised(tf_node *n) { n->outputs[0] = tn_scalar(n->s, 1, TN_BOOL); }

static tn_tensor *table_column(const tf_node *n, const tf_node_def *constant) {
    pb_bytes message = field_bytes(attr_of(constant->message, "value"), ATTR_TENSOR);
    tf_library *library = &n->frame->importer->library;
    if (!tf_dtype_from_code(pb_last(message, TENSOR_DTYPE).bits)) return NULL;
    return tf_read_tensor(library->arena->s, library->content, message);
}

/* A binary search among the keys, which are sorted while loading. */
static void look_up(tf_node *n) {
    tf_importer *importer = n->frame->importer;
    tn_scope *s = n->s, *loading = importer->library.arena->s;
    const tf_resource *table = n->given[0].resource;
    tf_value wanted = tf_read(s, importer, n->given[1]), absent = tf_read(s, importer, n->given[2]);
    tn_tensor *keys = table && table->keys ? table_column(n, table->keys) : NULL, *order;
    tn_tensor *values = keys ? table_column(n, table->values) : NULL;
    if (!values || !wanted.tensor || !absent.tensor || tn_ndim(values) != 1 ||
        tn_numel(keys) == 0) {
        n->results[0].lack = "a lookup table that is not made of constant numbers";
        return;
    }
    keys = tn_sort(loading, keys, 0, false, &order);
    values = tn_index_select(loading, values, 0, order);
    if (!tf_share_error(s, importer)) return;
    tn_tensor *place =
        tn_minimum(s, count_below(s, keys, wanted.tensor, false), tn_int(s, tn_numel(keys) - 1));
    n->outputs[0] = tn_where(s, tn_eq(s, APPLY(s, "index_select", keys, place), wanted.tensor),
                             APPLY(s, "index_select", values, place), absent.tensor);
}

const tf_translator tf_variable_translators[] = {
    TRANSLATE("VarHandleOp", give_handle, 0,
              .attributes = "allowed_devices container debug_name dtype shape shared_name"),
    TRANSLATE("VariableV2", give_handle, 0, .attributes = "container dtype shape shared_name"),
    TRANSLATE("Variable", give_handle, 0, .attributes = "container dtype shape shared_name"),
    TRANSLATE("HashTableV2", give_handle, 0,
              .attributes = "container key_dtype shared_name use_node_name_sharing value_dtype"),
    TRANSLATE("ReadVariableOp", read_variable, 1, .attributes = "dtype"),
    TRANSLATE("VarIsInitializedOp", is_initialised, 1),
    TRANSLATE("AssignVariableOp", assign, 2, .flags = TF_TAKES_VALUES,
              .attributes = "dtype validate_shape"),
    TRANSLATE("AssignAddVariableOp", assign, 2, .flags = TF_TAKES_VALUES, .data = "add",
              .attributes = "dtype"),
    TRANSLATE("AssignSubVariableOp", assign, 2, .flags = TF_TAKES_VALUES, .data = "sub",
              .attributes = "dtype"),
    TRANSLATE("Assign", assign, 2, .flags = TF_TAKES_VALUES,
              .attributes = "use_locking validate_shape"),
    TRANSLATE("AssignAdd", assign, 2, .flags = TF_TAKES_VALUES, .data = "add",
              .attributes = "use_locking"),
    TRANSLATE("AssignSub", assign, 2, .flags = TF_TAKES_VALUES, .data = "sub",
              .attributes = "use_locking"),
    TRANSLATE("LookupTableFindV2", look_up, 3, .flags = TF_TAKES_VALUES, .attributes = "Tout"),
    {0},
};
