/* Calls, If, Case and While. Each subgraph is recorded, and the plan runs it. */
#include "plugins/savedmodel/ops/control.h"

static tf_value *new_values(tn_scope *s, int count) {
    return tn_scope_alloc(s, (size_t)count + 1, sizeof(tf_value));
}

static const char *lack_of(const tf_value *value) {
    return value->lack ? value->lack : "a resource that changes in a branch or a loop";
}

static tn_tensor *as_condition(tn_scope *s, tn_tensor *t) {
    return cast_to(s, tn_ndim(t) == 0 ? t : tn_reshape(s, t, TN_DIMS()), TN_BOOL);
}

/* The function that an attribute names; of a list of them, the one at `index`. */
static const tf_graph *function_of(const tf_node *n, const char *attribute, int index) {
    tf_library *library = &n->frame->importer->library;
    pb_bytes attr = attr_of(n->message, attribute), list = field_bytes(attr, ATTR_LIST);
    pb_bytes function = field_bytes(attr, ATTR_FUNCTION);
    for (int i = 0; i <= index; i++) next_field(&list, ATTR_LISTED_FUNCTION, &function);
    return tf_function(library, arena_text(library->arena, field_bytes(function, FUNCTION_NAME)));
}

static void pass_on(tf_node *n) {
    for (int i = 0; i < n->output_count && i < n->input_count; i++) n->results[i] = n->given[i];
}

static void do_nothing(tf_node *n) { n->results[0].lack = "the value of a node that has none"; }

static void call(tf_node *n) {
    const tf_graph *function = n->def->translator == &tf_direct_call
                                   ? tf_function(&n->frame->importer->library, n->op)
                                   : function_of(n, "f", 0);
    int count = function && function->result_count == 0 ? 0 : n->output_count;
    tf_call(n->s, n->frame->importer, function, n->given, n->input_count, n->results, count);
    if (count == 0) do_nothing(n);
}

/* An output that either side lacks is left out of both graphs. */
static void choose_when_run(tf_node *n, tn_tensor *condition, tf_branch *branch) {
    tf_value *values[2] = {new_values(n->s, n->output_count), new_values(n->s, n->output_count)};
    if (tf_failed(n)) return;
    tn_scope *sides[2] = {tn_record(n->s), tn_record(n->s)};
    tf_importer *importer = n->frame->importer;
    tn_tensor *outer_checked = importer->checked, *checked[2] = {NULL, NULL};
    for (int side = 0; side < 2 && succeeded(sides[0]); side++) {
        importer->checked = NULL;
        branch(sides[side], n, side, values[side]);
        checked[side] = importer->checked;
    }
    importer->checked = outer_checked;
    int count = 0;
    for (int i = 0; i < n->output_count && succeeded(sides[0]) && succeeded(sides[1]); i++) {
        const tf_value *no = &values[0][i], *yes = &values[1][i];
        if (no->resource && no->resource == yes->resource) {
            n->results[i] = *no;
        } else if (!no->tensor || !yes->tensor) {
            n->results[i].lack = lack_of(no->tensor ? yes : no);
        } else {
            for (int side = 0; side < 2; side++) tn_output(sides[side], "", values[side][i].tensor);
            count++;
        }
    }
    bool has_checks = checked[0] || checked[1];
    for (int side = 0; has_checks && side < 2; side++)
        tn_output(sides[side], "",
                  checked[side] ? checked[side] : tn_scalar(sides[side], 1, TN_BOOL));
    tn_graph *otherwise = tn_graph_finish(n->s, sides[0]), *then = tn_graph_finish(n->s, sides[1]);
    tn_label_nodes(n->s, n->def->name);
    if (count || has_checks)
        tn_cond(n->s, condition, then, otherwise, n->outputs, count + has_checks);
    if (has_checks) tf_add_checks(n->s, importer, n->outputs[count]);
    for (int i = n->output_count; i-- > 0 && count;)
        if (!n->results[i].lack && !n->results[i].resource)
            n->results[i].tensor = n->outputs[--count];
    for (int i = 0; i < n->output_count; i++) n->outputs[i] = NULL;
}

void tf_choose(tf_node *n, tf_value predicate, tf_branch *branch) {
    predicate = tf_read(n->s, n->frame->importer, predicate);
    for (int i = 0; !predicate.tensor && i < n->output_count; i++)
        n->results[i].lack = lack_of(&predicate);
    if (!predicate.tensor) {
        /* Unlike their stateless twins, these have effects, such as an Assert. */
        if (position_among(n->op, "If Case") >= 0) n->frame->importer->lack = lack_of(&predicate);
        return;
    }
    tn_tensor *condition = as_condition(n->s, predicate.tensor);
    int64_t holds;
    if (read_known(n->s, condition, 0, &holds, TN_I64, 1, 1) == 1)
        branch(n->s, n, holds != 0, n->results);
    else
        choose_when_run(n, condition, branch);
}

static void call_branch(tn_scope *s, const tf_node *n, const tf_graph *function,
                        tf_value *results) {
    int count = function && function->result_count == 0 ? 0 : n->output_count;
    tf_call(s, n->frame->importer, function, n->given + 1, n->input_count - 1, results, count);
    if (count == 0) results[0].lack = "the value of a node that has none";
}

static void if_branch(tn_scope *s, const tf_node *n, int side, tf_value *results) {
    call_branch(s, n, function_of(n, side ? "then_branch" : "else_branch", 0), results);
}

static void if_else(tf_node *n) { tf_choose(n, n->given[0], if_branch); }

static void case_branch(tn_scope *s, const tf_node *n, int side, tf_value *results);

/* Case is a chain of choices, in which `data` says how far it has come. The last takes
 * any index. */
static void choose_case(tn_scope *s, const tf_node *n, int index, tf_value *results) {
    pb_bytes branches = field_bytes(attr_of(n->message, "branches"), ATTR_LIST);
    if ((size_t)index + 1 >= pb_count(branches, ATTR_LISTED_FUNCTION)) {
        call_branch(s, n, function_of(n, "branches", index), results);
        return;
    }
    tf_node link = *n;
    link.s = s;
    link.data = &index;
    link.results = results;
    tf_value predicate = n->given[0];
    if (predicate.tensor) predicate.tensor = tn_eq(s, predicate.tensor, tn_int(s, index));
    if (index >= TF_MAX_DEPTH) tn_fail(s, TN_ERROR_UNSUPPORTED, "it has too many branches");
    if (succeeded(s)) tf_choose(&link, predicate, case_branch);
}

static void case_branch(tn_scope *s, const tf_node *n, int side, tf_value *results) {
    int index = *(const int *)n->data;
    if (side)
        call_branch(s, n, function_of(n, "branches", index), results);
    else
        choose_case(s, n, index + 1, results);
}

static void switch_case(tf_node *n) { choose_case(n->s, n, 0, n->results); }

static bool is_carried(const tf_loop *loop, int i) {
    return loop->values[i].tensor && !loop->is_invariant[i];
}

/* Makes `shape` say no more than `other` does. Gives whether it has changed. */
static bool relax(tn_dims *shape, tn_dims other) {
    tn_dims before = *shape;
    if (shape->rank != other.rank) *shape = unknown_shape(TN_UNKNOWN);
    for (int dim = 0; dim < shape->rank; dim++)
        if (shape->size[dim] != other.size[dim]) shape->size[dim] = TN_UNKNOWN;
    return !tn_dims_equal(shape, &before);
}

/* Records the body and then the next test. Gives false if what it assumed of the carried values did
 * not hold, having assumed less for the next try. Any checks are one more carried value. */
static bool record_turn(tn_scope *s, const tf_loop *loop, tn_dims *shapes) {
    tf_value *now = new_values(s, loop->count), *next = new_values(s, loop->count), holds = {0};
    tn_input(s, "", TN_I64, TN_DIMS(), 0);
    tn_input(s, "", TN_BOOL, TN_DIMS(), 0);
    for (int i = 0; succeeded(s) && i < loop->count; i++) {
        tn_tensor *first = loop->values[i].tensor;
        uint32_t flags = tn_is_sequence(first) ? TN_VALUE_SEQUENCE : 0;
        now[i] = is_carried(loop, i)
                     ? (tf_value){.tensor = tn_input(s, "", tn_dtype_of(first), shapes[i], flags)}
                     : loop->values[i];
    }
    if (succeeded(s)) loop->step(s, loop, now, next);
    bool has_held = true;
    for (int i = 0; succeeded(s) && i < loop->count; i++) {
        if (!is_carried(loop, i)) {
            next[i] = loop->values[i];
        } else if (!next[i].tensor) {
            loop->values[i] = (tf_value){.lack = lack_of(&next[i])};
            has_held = false;
        } else if (!loop->shapes && !tn_is_sequence(next[i].tensor)) {
            has_held &= !relax(&shapes[i], tn_shape(next[i].tensor));
        }
    }
    if (!succeeded(s) || !has_held) return has_held;
    loop->test(s, loop, next, &holds);
    tn_output(s, "", as_condition(s, holds.tensor));
    for (int i = 0; succeeded(s) && i < loop->count; i++)
        if (is_carried(loop, i)) tn_output(s, "", next[i].tensor);
    tn_tensor *checked = loop->n->frame->importer->checked;
    if (checked) tn_output(s, "", tf_after(s, tn_input(s, "", TN_BOOL, TN_DIMS(), 0), checked));
    return true;
}

void tf_run_loop(const tf_loop *loop) {
    tn_scope *s = loop->n->s;
    tn_dims *shapes = tn_scope_alloc(s, (size_t)loop->count + 1, sizeof *shapes);
    tn_tensor **carried = tn_scope_alloc(s, 2 * ((size_t)loop->count + 1), sizeof *carried);
    if (!succeeded(s)) return;
    for (int i = 0; i < loop->count; i++)
        shapes[i] = loop->shapes ? loop->shapes[i] : tn_shape(loop->values[i].tensor);
    tf_value holds = {0};
    tn_graph *body = NULL;
    tf_importer *importer = loop->n->frame->importer;
    bool has_checks = false;
    while (succeeded(s) && !body) {
        loop->test(s, loop, loop->values, &holds);
        for (int i = 0; !holds.tensor && i < loop->count; i++)
            loop->values[i] = (tf_value){.lack = lack_of(&holds)};
        if (!holds.tensor) return;
        tn_tensor *outer_checked = importer->checked;
        importer->checked = NULL;
        tn_scope *recording = tn_record(s);
        if (record_turn(recording, loop, shapes) || !succeeded(recording))
            body = tn_graph_finish(s, recording);
        else
            tn_scope_free(recording);
        has_checks = importer->checked != NULL;
        importer->checked = outer_checked;
    }
    int count = 0;
    for (int i = 0; i < loop->count; i++)
        if (is_carried(loop, i)) carried[count++] = loop->values[i].tensor;
    if (has_checks) carried[count++] = tn_scalar(s, 1, TN_BOOL);
    tn_tensor **last = carried + count;
    tn_label_nodes(s, loop->n->def->name);
    if (count)
        tn_loop(s, TN_NONE, as_condition(s, holds.tensor), body, carried, count, last, count);
    for (int i = 0; succeeded(s) && i < loop->count; i++)
        if (is_carried(loop, i)) loop->values[i] = (tf_value){.tensor = *last++};
    if (has_checks) tf_add_checks(s, importer, *last);
}

static void while_test(tn_scope *s, const tf_loop *loop, const tf_value *now, tf_value *holds) {
    const tf_node *n = loop->n;
    tf_call(s, n->frame->importer, function_of(n, "cond", 0), now, loop->count, holds, 1);
}

static void while_step(tn_scope *s, const tf_loop *loop, const tf_value *now, tf_value *next) {
    tf_call(s, loop->n->frame->importer, loop->context, now, loop->count, next, loop->count);
}

static void while_loop(tf_node *n) {
    const tf_graph *body = function_of(n, "body", 0);
    int count = n->input_count;
    pb_bytes declared = field_bytes(attr_of(n->message, "output_shapes"), ATTR_LIST), shape;
    bool has_shapes = pb_count(declared, ATTR_SHAPE) == (size_t)count;
    bool *is_invariant = tn_scope_alloc(n->s, (size_t)count, sizeof *is_invariant);
    tn_dims *shapes = tn_scope_alloc(n->s, (size_t)count, sizeof *shapes);
    if (!tf_share_error(n->s, n->frame->importer)) return;
    for (int i = 0; i < count && i < body->result_count && i < body->argument_count; i++) {
        is_invariant[i] = tf_source(body->results[i]).node == &body->nodes[i];
        if (next_field(&declared, ATTR_SHAPE, &shape)) shapes[i] = tf_read_shape(n->s, shape);
    }
    tf_run_loop(&(tf_loop){n, body, count, n->given, is_invariant, has_shapes ? shapes : NULL,
                           while_test, while_step});
    pass_on(n);
}

static void not_fed(tf_node *n) {
    import_arena *arena = n->frame->importer->library.arena;
    n->results[0].lack =
        arena_format(arena, "the placeholder '%s', which is no input", n->def->name);
}

#define ON_VALUES(name, function, least) TRANSLATE(name, function, least, .flags = TF_TAKES_VALUES)

/* All but the function say how TensorFlow should run the call. */
#define CALL "Tout config config_proto executor_type f"

const tf_translator tf_direct_call = TRANSLATE("", call, 0, .flags = TF_VARIADIC | TF_TAKES_VALUES);

const tf_translator tf_control_translators[] = {
    ON_VALUES("Identity", pass_on, 1),
    TRANSLATE("IdentityN", pass_on, 1, .flags = TF_VARIADIC | TF_TAKES_VALUES),
    ON_VALUES("Snapshot", pass_on, 1),
    ON_VALUES("StopGradient", pass_on, 1),
    TRANSLATE("PreventGradient", pass_on, 1, .flags = TF_TAKES_VALUES, .attributes = "message"),
    ON_VALUES("DeepCopy", pass_on, 1),
    ON_VALUES("GuaranteeConst", pass_on, 1),
    TRANSLATE("Print", pass_on, 1, .flags = TF_VARIADIC | TF_TAKES_VALUES,
              .attributes = "first_n message summarize"),
    TRANSLATE("PlaceholderWithDefault", pass_on, 1, .flags = TF_TAKES_VALUES,
              .attributes = "dtype shape"),
    TRANSLATE("Placeholder", not_fed, 0, .flags = TF_TAKES_VALUES, .attributes = "dtype shape"),
    ON_VALUES("NoOp", do_nothing, 0),
    TRANSLATE("PrintV2", do_nothing, 1, .flags = TF_TAKES_VALUES,
              .attributes = "end output_stream"),
    TRANSLATE("StringFormat", do_nothing, 0, .flags = TF_VARIADIC | TF_TAKES_VALUES,
              .attributes = "placeholder summarize template"),
    TRANSLATE("StatefulPartitionedCall", call, 0, .flags = TF_VARIADIC | TF_TAKES_VALUES,
              .attributes = CALL),
    TRANSLATE("PartitionedCall", call, 0, .flags = TF_VARIADIC | TF_TAKES_VALUES,
              .attributes = CALL),
    TRANSLATE("If", if_else, 1, .flags = TF_VARIADIC | TF_TAKES_VALUES,
              .attributes = "Tout else_branch output_shapes then_branch"),
    TRANSLATE("StatelessIf", if_else, 1, .flags = TF_VARIADIC | TF_TAKES_VALUES,
              .attributes = "Tout else_branch output_shapes then_branch"),
    TRANSLATE("Case", switch_case, 1, .flags = TF_VARIADIC | TF_TAKES_VALUES,
              .attributes = "Tout branches output_shapes"),
    TRANSLATE("StatelessCase", switch_case, 1, .flags = TF_VARIADIC | TF_TAKES_VALUES,
              .attributes = "Tout branches output_shapes"),
    TRANSLATE("While", while_loop, 1, .flags = TF_VARIADIC | TF_TAKES_VALUES,
              .attributes = "body cond output_shapes parallel_iterations"),
    TRANSLATE("StatelessWhile", while_loop, 1, .flags = TF_VARIADIC | TF_TAKES_VALUES,
              .attributes = "body cond output_shapes parallel_iterations"),
    {0},
};
