/* GELU, SiLU and Mish: x * (a + b * gate(p(x))) for a polynomial p. Exporters order and bracket
 * these in many ways, so the nodes are multiplied out and the coefficients compared. */
#include <math.h>
#include <string.h>

#include "lib/passes/match.h"

enum { DEGREES = 4, DEEPEST = 6 };

typedef struct activation {
    const char *gate, *op;
    int approximate;
    double argument[DEGREES]; /* p */
    double a, b;
} activation;

#define ROOT_2_OVER_PI 0.79788456080286536

static const activation activations[] = {
    {"erf", "gelu", 0, {0, M_SQRT1_2}, 0.5, 0.5},
    {"tanh", "gelu", 1, {0, ROOT_2_OVER_PI, 0, 0.044715 * ROOT_2_OVER_PI}, 0.5, 0.5},
    {"sigmoid", "silu", 0, {0, 1}, 0, 1},
};

/* Its gate is the tanh of a softplus, and x is the input of that. */
static const activation mish = {"tanh", "mish", 0, {0, 1}, 0, 1};

/* of[j][i] is the coefficient of gate^j * x^i. */
typedef struct polynomial {
    double of[2][DEGREES];
} polynomial;

typedef struct search {
    const tn_graph *graph;
    const activation *wanted;
    int result, gate, x; /* values */
} search;

static bool multiply(polynomial *p, const polynomial *q) {
    polynomial product = {0};
    for (int i = 0; i < 2 * DEGREES; i++)
        for (int j = 0; j < 2 * DEGREES; j++) {
            double term = p->of[i / DEGREES][i % DEGREES] * q->of[j / DEGREES][j % DEGREES];
            int gates = i / DEGREES + j / DEGREES, degree = i % DEGREES + j % DEGREES;
            if (term == 0) continue;
            if (gates > 1 || degree >= DEGREES) return false;
            product.of[gates][degree] += term;
        }
    *p = product;
    return true;
}

static const tn_node *arithmetic_node(const tn_graph *graph, int index) {
    static const char *const ops[] = {"mul", "add", "div", "pow"};
    const tn_node *node = NULL;
    for (size_t i = 0; i < sizeof ops / sizeof *ops && !node; i++)
        node = tn_match_producer(graph, index, ops[i]);
    return node && !node->attr_count ? node : NULL;
}

static bool expand(const search *at, int index, int depth, polynomial *p) {
    *p = (polynomial){0};
    p->of[0][1] = index == at->x;
    p->of[1][0] = index == at->gate;
    if (index == at->x || index == at->gate) return true;
    const tn_node *negated = depth < DEEPEST ? tn_match_producer(at->graph, index, "neg") : NULL;
    if (negated)
        return expand(at, negated->inputs[0], depth + 1, p) && multiply(p, &(polynomial){{{-1}}});
    const tn_node *node = depth < DEEPEST ? arithmetic_node(at->graph, index) : NULL;
    if (!node) return false;
    polynomial operands[2] = {0};
    bool is_number[2];
    for (int i = 0; i < 2; i++)
        if (!(is_number[i] = number_input(at->graph, node, i, &operands[i].of[0][0])) &&
            !expand(at, node->inputs[i], depth + 1, &operands[i]))
            return false;
    double number = operands[1].of[0][0];
    *p = operands[0];
    if (tn_match_producer(at->graph, index, "mul")) return multiply(p, &operands[1]);
    if (tn_match_producer(at->graph, index, "div"))
        return is_number[1] && multiply(p, &(polynomial){{{1 / number}}});
    if (tn_match_producer(at->graph, index, "pow"))
        return is_number[1] && (number == 2 || (number == 3 && multiply(p, &operands[0]))) &&
               multiply(p, &operands[0]);
    for (int i = 0; i < 2 * DEGREES; i++)
        p->of[i / DEGREES][i % DEGREES] += operands[1].of[i / DEGREES][i % DEGREES];
    return true;
}

/* The constants have been rounded to the model's dtype, and often to six digits before that. */
static bool equals(const search *at, int index, const polynomial *expected) {
    tn_dtype dtype = graph_tensor(at->graph, index)->operand.dtype;
    double tolerance = dtype == TN_F64   ? 1e-12
                       : dtype == TN_F32 ? 4e-6
                       : dtype == TN_F16 ? 2e-3
                                         : 1e-2;
    polynomial p;
    if (!expand(at, index, 0, &p)) return false;
    for (int j = 0; j < 2; j++)
        for (int i = 0; i < DEGREES; i++)
            if (!(fabs(p.of[j][i] - expected->of[j][i]) <= tolerance * fabs(expected->of[j][i])))
                return false;
    return true;
}

/* Tries each value that the gate's argument is made of as x. */
static bool find_x(search *at, int index, int depth) {
    const activation *wanted = at->wanted;
    polynomial argument = {0}, result = {{{0, wanted->a}, {0, wanted->b}}};
    for (int i = 0; i < DEGREES; i++) argument.of[0][i] = wanted->argument[i];
    at->x = index;
    if (equals(at, tn_match_producer(at->graph, at->gate, wanted->gate)->inputs[0], &argument) &&
        equals(at, at->result, &result))
        return true;
    const tn_node *negated = depth < DEEPEST ? tn_match_producer(at->graph, index, "neg") : NULL;
    if (negated) return find_x(at, negated->inputs[0], depth + 1);
    const tn_node *node = depth < DEEPEST ? arithmetic_node(at->graph, index) : NULL;
    return node &&
           (find_x(at, node->inputs[0], depth + 1) || find_x(at, node->inputs[1], depth + 1));
}

/* From 20 on, tanh is 1 whether or not softplus has become its input. */
static bool is_mish(search *at, const tn_node *gate) {
    const tn_node *softplus = tn_match_producer(at->graph, gate->inputs[0], "softplus");
    if (!softplus || strcmp(at->wanted->gate, mish.gate) != 0 ||
        !tn_node_has_only(softplus, "threshold") ||
        !(tn_node_attr(softplus, "threshold")->as.real >= 20))
        return false;
    at->x = softplus->inputs[0];
    if (!equals(at, at->result, &(polynomial){{{0}, {0, 1}}})) return false;
    at->wanted = &mish;
    return true;
}

/* The gate lies at most a product, a product, a sum and a product below the result. */
static bool find_gate(search *at, int index, int depth) {
    for (size_t i = 0; i < sizeof activations / sizeof *activations; i++) {
        const tn_node *gate = tn_match_producer(at->graph, index, activations[i].gate);
        at->wanted = &activations[i];
        at->gate = index;
        if (gate) return is_mish(at, gate) || find_x(at, gate->inputs[0], 0);
    }
    const tn_node *node = depth < 4 ? arithmetic_node(at->graph, index) : NULL;
    for (int i = 0; node && i < 2; i++)
        if (tn_match_sole_user(at->graph, node->inputs[i]) >= 0 &&
            find_gate(at, node->inputs[i], depth + 1))
            return true;
    return false;
}

tn_tensor *match_gated_activation(replay *r, int result) {
    search at = {.graph = r->graph, .result = result};
    if (!arithmetic_node(r->graph, result) || !find_gate(&at, result, 0)) return NULL;
    tn_attr approximate = tn_attr_int("approximate", 1);
    return tn_apply(r->scope, at.wanted->op, INPUTS(replay_get(r, at.x)), &approximate,
                    at.wanted->approximate);
}
