/* The higher-order operators: blocks that are inlined, branches and loops. */
#include "plugins/pytorch/ops/ops.h"
#include "plugins/pytorch/pt2/pt2.h"

static void extend(aten_importer *importer, aten_value *list, const aten_value *more, int first) {
    for (int i = first; i < more->count; i++) aten_append(importer, list, more->items[i]);
}

static aten_value *joined(aten_importer *importer, const aten_value *a, const aten_value *b) {
    aten_value *list = aten_new(importer, ATEN_LIST);
    extend(importer, list, a, 0);
    extend(importer, list, b, 0);
    return list;
}

static aten_value *inline_block(pt2 *file, const json_t *graph, const aten_value *arguments,
                                int first) {
    aten_value *operands = aten_new(&file->program.importer, ATEN_LIST);
    extend(&file->program.importer, operands, arguments, first);
    return pt2_call_graph(file, graph, operands);
}

/* (enabled, graph, operands...) */
static aten_value *with_grad_mode(pt2 *file, const json_t *const *graphs,
                                  const aten_value *arguments) {
    aten_value *results = inline_block(file, graphs[0], arguments, 2);
    for (int i = 0; !aten_item(arguments, 0)->integer && i < results->count; i++) {
        aten_argument result = {"", false, results->items[i]};
        if (result.value->cell)
            results->items[i] = aten_invoke(&file->program.importer,
                                            &(aten_request){"detach", &result, 1, NULL, 0});
    }
    return results;
}

/* (device, dtype, enabled, cache, graph, operands...) */
static aten_value *with_autocast(pt2 *file, const json_t *const *graphs,
                                 const aten_value *arguments) {
    tn_scope *s = file->program.importer.s;
    tn_dtype outer = file->autocast;
    const aten_value *dtype = aten_item(arguments, 1);
    file->autocast = !aten_item(arguments, 2)->integer ? TN_DTYPE_DEFAULT
                     : dtype->kind == ATEN_INT         ? aten_dtype(s, dtype->integer)
                                                       : TN_BF16;
    if (file->autocast == TN_F32) file->autocast = TN_DTYPE_DEFAULT;
    tn_scope_set_autocast(s, file->autocast);
    aten_value *results = inline_block(file, graphs[0], arguments, 5);
    tn_scope_set_autocast(s, file->autocast = outer);
    return results;
}

/* A subgraph gets what its operands hold now, and cannot change them. */
static aten_value *fixed(aten_importer *importer, const aten_value *operands) {
    aten_value *list = aten_new(importer, ATEN_LIST);
    for (int i = 0; i < operands->count; i++) {
        aten_value *operand = operands->items[i];
        aten_append(importer, list,
                    operand->cell ? aten_tensor(importer, aten_read(importer, operand)) : operand);
    }
    return list;
}

static tn_graph *end_subgraph(aten_importer *importer, outer_recording outer,
                              const aten_value *operands, const aten_value *outputs) {
    for (int i = 0; i < operands->count; i++)
        if (operands->items[i]->cell && operands->items[i]->cell->version)
            tn_fail(importer->s, TN_ERROR_UNSUPPORTED, "a branch or a loop writes to its operand");
    return program_end_subgraph(importer, outer, outputs);
}

static aten_value *as_list(aten_importer *importer, tn_tensor *const *tensors, int count) {
    aten_value *list = aten_new(importer, ATEN_LIST);
    for (int i = 0; tensors && i < count; i++)
        aten_append(importer, list, aten_tensor(importer, tensors[i]));
    return list;
}

static tn_tensor *truth_of(aten_importer *importer, const aten_value *value) {
    tn_scope *s = importer->s;
    return tn_reshape(s, cast_to(s, aten_read(importer, value), TN_BOOL), TN_DIMS());
}

/* (predicate, then, else, operands) */
static aten_value *cond(pt2 *file, const json_t *const *graphs, const aten_value *arguments) {
    aten_importer *importer = &file->program.importer;
    tn_tensor *condition = truth_of(importer, aten_item(arguments, 0));
    aten_value *operands = fixed(importer, aten_item(arguments, 3));
    tn_graph *branches[2];
    for (int i = 0; i < 2; i++) {
        outer_recording outer = program_begin_subgraph(importer);
        branches[i] =
            end_subgraph(importer, outer, operands, pt2_call_graph(file, graphs[i], operands));
    }
    int count = tn_graph_output_count(branches[0]);
    tn_tensor **outputs = tn_scope_alloc(importer->s, (size_t)count + 1, sizeof *outputs);
    if (outputs) tn_cond(importer->s, condition, branches[0], branches[1], outputs, count);
    return as_list(importer, outputs, count);
}

typedef struct loop {
    const json_t *body;
    const json_t *test;         /* or NULL */
    const aten_value *carried;  /* the body's inputs are these, */
    const aten_value *scanned;  /* one slice of each of these, */
    const aten_value *constant; /* and these */
} loop;

static aten_value *passes(pt2 *file, const loop *l, const aten_value *carried,
                          const aten_value *constant) {
    aten_importer *importer = &file->program.importer;
    if (!l->test) return aten_bool(importer, true);
    aten_value *results = pt2_call_graph(file, l->test, joined(importer, carried, constant));
    return aten_tensor(importer, truth_of(importer, aten_item(results, 0)));
}

static aten_value *record_loop(pt2 *file, loop l) {
    aten_importer *importer = &file->program.importer;
    tn_scope *s = importer->s;
    int count = l.carried->count;
    aten_value *constant = fixed(importer, l.constant), *scanned = fixed(importer, l.scanned);
    tn_tensor **first = tn_scope_alloc(s, (size_t)count + 1, sizeof *first);
    for (int i = 0; first && i < count; i++) first[i] = aten_read(importer, l.carried->items[i]);
    tn_tensor *starts = aten_read(importer, passes(file, &l, l.carried, constant));
    tn_tensor *limit = l.test ? TN_NONE : size_of(s, aten_read(importer, aten_item(scanned, 0)), 0);
    if (!aten_ok(importer)) return aten_none();

    outer_recording outer = program_begin_subgraph(importer);
    tn_scope *inner = importer->s;
    tn_tensor *step = tn_input(inner, "step", TN_I64, TN_DIMS(), 0);
    tn_input(inner, "condition", TN_BOOL, TN_DIMS(), 0);
    aten_value *inputs = aten_new(importer, ATEN_LIST), *outputs = aten_new(importer, ATEN_LIST);
    for (int i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "carried%d", i);
        tn_tensor *t = tn_input(inner, name, tn_dtype_of(first[i]), tn_shape(first[i]), 0);
        aten_append(importer, inputs, aten_tensor(importer, t));
    }
    for (int i = 0; i < scanned->count; i++)
        aten_append(importer, inputs,
                    aten_tensor(importer, APPLY(inner, "select",
                                                aten_read(importer, scanned->items[i]), step)));
    aten_value *results = pt2_call_graph(file, l.body, joined(importer, inputs, constant));
    aten_append(importer, outputs, passes(file, &l, results, constant));
    extend(importer, outputs, results, 0);
    int result_count = results->count;
    tn_graph *body = end_subgraph(importer, outer, constant, outputs);

    tn_tensor **last = tn_scope_alloc(s, (size_t)result_count + 1, sizeof *last);
    if (last) tn_loop(s, limit, starts, body, first, count, last, result_count);
    return as_list(importer, last, result_count);
}

/* (test, body, carried, constant) */
static aten_value *while_loop(pt2 *file, const json_t *const *graphs, const aten_value *arguments) {
    return record_loop(file, (loop){graphs[1], graphs[0], aten_item(arguments, 2), aten_none(),
                                    aten_item(arguments, 3)});
}

/* (body, scanned, constant) */
static aten_value *map(pt2 *file, const json_t *const *graphs, const aten_value *arguments) {
    return record_loop(file, (loop){graphs[0], NULL, aten_none(), aten_item(arguments, 1),
                                    aten_item(arguments, 2)});
}

/* (body, carried, scanned, constant) */
static aten_value *scan(pt2 *file, const json_t *const *graphs, const aten_value *arguments) {
    return record_loop(file, (loop){graphs[0], NULL, aten_item(arguments, 1),
                                    aten_item(arguments, 2), aten_item(arguments, 3)});
}

pt2_control *pt2_find_control(const char *name) {
    static pt2_control *const controls[] = {with_grad_mode, with_autocast, cond,
                                            while_loop,     map,           scan};
    int index = position_among(
        name, "wrap_with_set_grad_enabled wrap_with_autocast cond while_loop map_impl scan");
    return index < 0 ? NULL : controls[index];
}
