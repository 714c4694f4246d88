/* What backends share: the strided walker, the matcher, expressions and epilogues. */
#include <math.h>
#include <tenon/epilogue.h>
#include <tenon/plugin.h>

#include "tests/core/plans.h"

enum { MAX_ELEMENTS = 256 };

typedef struct visits {
    int64_t *count;
    int64_t (*offsets)[2];
} visits;

static void note_run(const void *context, const int64_t *offsets, const int64_t *strides,
                     int64_t count) {
    const visits *seen = context;
    for (int64_t n = 0; n < count; n++, ++*seen->count)
        for (int i = 0; i < 2; i++) seen->offsets[*seen->count][i] = offsets[i] + n * strides[i];
}

static int64_t draw(uint32_t *state, int limit) {
    *state = *state * 1664525 + 1013904223;
    return (*state >> 16) % (uint32_t)limit;
}

/* The output is dense in a rotated order, so its offsets number the elements of the walk. */
static bool walks_rightly(uint32_t seed) {
    const int rank = (int)draw(&seed, 5), turn = (int)draw(&seed, 4);
    tn_operand out = {.shape.rank = rank}, in = {.shape.rank = rank};
    int64_t total = 1, span = 1;
    for (int place = rank - 1; place >= 0; place--) {
        const int d = (place + turn) % rank;
        out.shape.size[d] = 1 + draw(&seed, 4);
        out.strides[d] = total;
        total *= out.shape.size[d];
        in.shape.size[d] = draw(&seed, 3) ? out.shape.size[d] : 1;
        in.strides[d] = span;
        span *= in.shape.size[d] + (draw(&seed, 3) == 0);
    }
    tn_walk walk;
    tn_walk_broadcast(&walk, &out, (const tn_operand *[]){&in}, 1);
    int64_t count = 0, offsets[MAX_ELEMENTS][2];
    const int64_t cut = draw(&seed, (int)total + 1);
    tn_walk_range(&walk, 0, cut, note_run, &(visits){&count, offsets});
    tn_walk_range(&walk, cut, total, note_run, &(visits){&count, offsets});

    bool right = walk.total == total && count == total;
    tn_cursor stepped, sought;
    tn_walk_seek(&walk, &stepped, 0);
    for (int64_t n = 0; right && n < total; n++, tn_walk_next(&walk, &stepped)) {
        int64_t expected = 0;
        for (int d = 0; d < rank; d++)
            if (in.shape.size[d] > 1)
                expected += n / out.strides[d] % out.shape.size[d] * in.strides[d];
        tn_walk_seek(&walk, &sought, n);
        right = offsets[n][0] == n && offsets[n][1] == expected && stepped.offset[1] == expected &&
                sought.offset[1] == expected;
    }
    return right;
}

static void test_walks(void) {
    uint32_t seed = 0;
    while (seed < 2000 && walks_rightly(seed)) seed++;
    tap_int(seed, 2000, "ranges, steps and seeks find each element of a broadcast operand");

    tn_walk walk;
    const int64_t *strides[] = {(int64_t[]){12, 12, 4, 1}, (int64_t[]){0, 0, 4, 1}};
    tn_walk_init(&walk, 4, (int64_t[]){2, 1, 3, 4}, 2, strides);
    tap_ok(walk.rank == 2 && walk.size[0] == 2 && walk.size[1] == 12,
           "dimensions merge where every operand allows");
    tn_walk_remove(&walk, 1);
    tap_int(walk.total, 2, "removing one leaves the others");
    tn_walk_remove(&walk, 0);
    tap_ok(walk.rank == 1 && walk.total == 1, "and removing all leaves a single element");

    tn_walk_start(&walk, 1);
    tn_walk_append(&walk, 2, (int64_t[]){1});
    tn_walk_append(&walk, 3, (int64_t[]){2});
    tap_ok(walk.rank == 2 && walk.stride[1][0] == 2, "appended dimensions keep their order");

    const int64_t huge = INT64_C(1) << 40;
    tn_walk_init(&walk, 3, (int64_t[]){huge, huge, 0}, 1, strides);
    tap_int(walk.total, 0, "an empty walk is empty, however large its other sizes");
}

static int last_node(const tn_graph *graph) { return tn_graph_node_count(graph) - 1; }

static void test_users(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *a = tn_exp(r, tn_input(r, "x", TN_F32, TN_DIMS(4), 0));
    tn_tensor *b = tn_mul(r, a, a), *c = tn_sin(r, b);
    tn_output(r, "c", c);
    const tn_graph *graph = graph_of(s, r, tn_neg(r, c));
    int32_t of[3];
    for (int i = 0; i < 3; i++) of[i] = tn_graph_node(graph, i)->outputs[0];

    tap_int(tn_match_sole_user(graph, of[1]), 2, "a value that is read once has a sole user");
    tap_int(tn_match_sole_user(graph, of[0]), -1, "one that a node reads twice has none");
    tap_int(tn_match_sole_user(graph, of[2]), -1, "nor has an output");
    tap_ok(tn_match_internal(graph, of[0], (int32_t[]){1}, 1) &&
               !tn_match_internal(graph, of[0], (int32_t[]){2}, 1) &&
               !tn_match_internal(graph, of[2], (int32_t[]){3}, 1),
           "a value is internal to the nodes that alone read it, unless it is an output");
    tap_ok(tn_match_producer(graph, of[1], "mul") && !tn_match_producer(graph, of[1], "add"),
           "a producer is found by its operator");

    const tn_matcher matcher = {.size = sizeof matcher, .graph = graph};
    double number;
    tap_ok(!tn_match_producer(graph, -1, "mul") && tn_match_sole_user(graph, -1) == -1 &&
               !tn_match_node(&matcher, -1, NULL) && !tn_match_number(graph, -1, 1, &number),
           "-1 matches nothing");
}

static bool accepts_all(const tn_expression *e) { return e->instruction_count > 0; }

static bool declines_exp(const tn_expression *e) {
    for (int i = 0; i < e->instruction_count; i++)
        if (e->instructions[i].function.kind == TN_ELEMENTWISE_EXP) return false;
    return true;
}

static bool closes_first(const tn_offer *offer, int node) {
    (void)offer;
    return node > 0;
}

typedef struct chain {
    tn_fusion fusion;
    tn_expression expression;
} chain;

static chain chain_of(tn_matcher matcher, tn_chain_rules rules) {
    chain c = {{.size = sizeof c.fusion}, {.size = sizeof c.expression}};
    matcher.size = sizeof matcher;
    rules.size = sizeof rules;
    tn_match_chain(&matcher, last_node(matcher.graph), &rules, &c.fusion, &c.expression);
    return c;
}

static int chain_length(const tn_graph *graph) {
    const tn_chain_rules rules = {.accepts = accepts_all};
    return chain_of((tn_matcher){.graph = graph}, rules).fusion.node_count;
}

static void test_expressions(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(2, 4), 0);
    tn_tensor *scaled = tn_mul(r, tn_exp(r, x), FLOATS(r, TN_DIMS(), 3));
    tn_tensor *clamped = tn_clamp(r, tn_sub(r, x, scaled), TN_NONE, FLOATS(r, TN_DIMS(), 6));
    const tn_matcher matcher = {.graph = graph_of(s, r, clamped)};

    chain c = chain_of(matcher, (tn_chain_rules){.accepts = accepts_all, .embeds_constants = true});
    const tn_instruction *code = c.expression.instructions;
    tap_ok(c.fusion.node_count == 4 && c.fusion.nodes[0] == 0 && c.fusion.nodes[3] == 3,
           "a chain has its nodes in graph order");
    tap_ok(c.fusion.input_count == 1 && code[0].operands[0] == TN_FIRST_INPUT &&
               code[2].operands[0] == TN_FIRST_INPUT && code[2].operands[1] == TN_FIRST_RESULT + 1,
           "a value that is read twice is one input, and operands keep their order");
    tap_ok(code[1].operands[1] == TN_FIRST_CONSTANT && c.expression.constants[0] == 3,
           "a constant number is embedded");
    tap_ok(code[3].function.kind == TN_ELEMENTWISE_CLAMP && code[3].function.p == -INFINITY &&
               code[3].function.q == 6,
           "constant bounds become parameters");

    c = chain_of(matcher, (tn_chain_rules){.accepts = declines_exp});
    tap_ok(c.fusion.node_count == 3 && c.fusion.input_count == 3,
           "what the backend declines, and constants that it does not embed, are inputs");
    c = chain_of((tn_matcher){.graph = matcher.graph, .is_open = closes_first},
                 (tn_chain_rules){.accepts = accepts_all});
    tap_int(c.fusion.node_count, 3, "a node that is not open stays outside");
}

static void test_chain_edges(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *shared = tn_exp(r, tn_input(r, "x", TN_F32, TN_DIMS(4), 0));
    tn_output(r, "other", tn_cos(r, shared));
    tap_int(chain_length(graph_of(s, r, tn_neg(r, tn_sin(r, shared)))), 2,
            "a value that is used elsewhere ends a chain");

    r = tn_record(s);
    tn_tensor *row = tn_exp(r, tn_input(r, "row", TN_F32, TN_DIMS(4), 0));
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(3, 4), 0);
    tap_int(chain_length(graph_of(s, r, tn_add(r, x, row))), 1, "so does one that is broadcast");

    r = tn_record(s);
    x = tn_input(r, "x", TN_F32, TN_DIMS(4), 0);
    for (int i = 0; i < 100; i++) x = tn_sin(r, x);
    tap_int(chain_length(graph_of(s, r, x)), TN_EXPRESSION_INSTRUCTIONS,
            "a long chain stops when the expression is full");

    r = tn_record(s);
    x = tn_input(r, "x", TN_F32, TN_DIMS(4), 0);
    for (int i = 0; i < 20; i++) x = tn_add(r, x, FLOATS(r, TN_DIMS(4), (float)i, 1, 2, 3));
    tap_int(chain_length(graph_of(s, r, x)), TN_EXPRESSION_INPUTS - 1, "or has no input left");
}

static bool accepts_activation(const tn_elementwise *f) { return f->kind != TN_ELEMENTWISE_TANH; }

typedef struct layer {
    tn_fusion fusion;
    tn_epilogue epilogue;
} layer;

/* Gives the product, which is node 0, and leaves a tensor of its shape in `other`. */
static tn_tensor *start_layer(tn_scope *r, tn_tensor **other) {
    *other = tn_input(r, "other", TN_F32, TN_DIMS(3, 2), 0);
    return tn_matmul(r, *other, FLOATS(r, TN_DIMS(2, 2), 1, 2, 3, 4));
}

/* For a backend that `folds` scales and shifts and adds residuals, or one that only takes a bias.
 */
static layer layer_of(tn_scope *s, const tn_graph *graph, bool folds) {
    const tn_matcher matcher = {.size = sizeof matcher, .graph = graph};
    const tn_epilogue_rules rules = {.size = sizeof rules,
                                     .channel_dim = 1,
                                     .takes_affine = folds,
                                     .takes_bias = !folds,
                                     .takes_residual = folds,
                                     .accepts = accepts_activation};
    layer l = {{.size = sizeof l.fusion}, {.size = sizeof l.epilogue}};
    tn_fusion_start(&l.fusion, graph, 0);
    tn_match_epilogue(s, &matcher, &rules, &l.fusion, &l.epilogue);
    return l;
}

static void test_epilogues(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *other, *y = start_layer(r, &other);
    y = tn_add(r, y, FLOATS(r, TN_DIMS(2), 1, 2));
    y = tn_div(r, y, FLOATS(r, TN_DIMS(1, 2), 2, 4));
    y = tn_sub(r, y, FLOATS(r, TN_DIMS(), 3));
    const tn_graph *graph = graph_of(s, r, tn_relu(r, tn_add(r, other, y)));
    layer l = layer_of(s, graph, true);
    const tn_epilogue *e = &l.epilogue;
    tap_ok(e->scale && e->scale[0] == 0.5f && e->scale[1] == 0.25f && e->shift[0] == -2.5f &&
               e->shift[1] == -2.5f,
           "(x + [1, 2]) / [2, 4] - 3 is one scale and one shift");
    tap_ok(l.fusion.node_count == 6 && e->residual == TN_RESIDUAL_FIRST &&
               l.fusion.inputs[TN_LAYER_RESIDUAL] == tn_graph_input(graph, 0)->index,
           "a residual before the activation is taken");
    tap_ok(e->activation.kind == TN_ELEMENTWISE_CLAMP && e->activation.p == 0 &&
               e->activation.q == INFINITY,
           "and relu comes as a clamp");
    tn_free(e->scale);
    tn_free(e->shift);

    l = layer_of(s, graph, false);
    tap_ok(l.fusion.node_count == 2 && l.fusion.inputs[TN_LAYER_BIAS] >= 0 && !e->shift,
           "a backend that folds nothing gets the vector as a bias");

    r = tn_record(s);
    y = start_layer(r, &other);
    graph = graph_of(s, r, tn_add(r, tn_mul(r, y, tn_sigmoid(r, y)), other));
    l = layer_of(s, graph, true);
    tap_ok(e->activation.kind == TN_ELEMENTWISE_SILU && e->residual == TN_RESIDUAL_LAST,
           "x * sigmoid(x) is silu, and a residual may follow it");
    tap_int(layer_of(s, graph, false).fusion.node_count, 3, "but not where the backend takes none");
}

static void test_epilogue_edges(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *other, *y = start_layer(r, &other);
    tap_int(layer_of(s, graph_of(s, r, tn_tanh(r, y)), true).fusion.node_count, 1,
            "an activation that the backend declines stays outside");

    r = tn_record(s);
    y = start_layer(r, &other);
    tn_output(r, "sums", y);
    tap_int(layer_of(s, graph_of(s, r, tn_relu(r, y)), true).fusion.node_count, 1,
            "so does one of sums that are an output");

    r = tn_record(s);
    y = tn_mul(r, start_layer(r, &other), FLOATS(r, TN_DIMS(2), 1, INFINITY));
    tap_int(layer_of(s, graph_of(s, r, y), true).fusion.node_count, 1,
            "and a scale that would turn weights of 0 into NaN");

    r = tn_record(s);
    y = tn_add(r, start_layer(r, &other), FLOATS(r, TN_DIMS(3, 1), 1, 2, 3));
    tap_int(layer_of(s, graph_of(s, r, y), true).fusion.node_count, 1,
            "and a shift that is not along the channels");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    test_walks();
    test_users(s);
    test_expressions(s);
    test_chain_edges(s);
    test_epilogues(s);
    test_epilogue_edges(s);
    tap_succeeded(s, "nothing failed");
    tn_scope_free(s);
    return tap_done();
}
