/* RNN, GRU and LSTM: one `recurrent` operator for each direction. */
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "plugins/onnx/node.h"

enum { INPUT, WEIGHT, HIDDEN_WEIGHT, BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLE };

typedef struct layer_kind {
    const char *name;
    int gates;
    int64_t order[4];      /* where ONNX keeps each of tenon's gates */
    int first_role, roles; /* its activations, among gate, candidate and output */
} layer_kind;

/* NAN where a function takes no such parameter. */
static const struct activation {
    const char *onnx_name, *name;
    double alpha, beta;
} known_activations[] = {
    {"Sigmoid", "sigmoid", NAN, NAN},
    {"Tanh", "tanh", NAN, NAN},
    {"Relu", "relu", NAN, NAN},
    {"Affine", "affine", 1, 0},
    {"LeakyRelu", "leaky_relu", 0.01f, NAN},
    {"ThresholdedRelu", "thresholded_relu", 1, NAN},
    {"ScaledTanh", "scaled_tanh", 1, 1},
    {"HardSigmoid", "hard_sigmoid", 0.2f, 0.5},
    {"Elu", "elu", 1, NAN},
    {"Softsign", "softsign", NAN, NAN},
    {"Softplus", "softplus", NAN, NAN},
    {NULL, NULL, 0, 0},
};

typedef struct activations {
    const char *names[3];
    double alphas[3], betas[3];
} activations;

/* The lists of parameters have values only for the functions that take one. */
static double next_parameter(const onnx_node *n, const char *name, int *used, double otherwise) {
    int count;
    const double *values = onnx_floats(n, name, &count);
    return isnan(otherwise) ? 0 : *used < count ? values[(*used)++] : otherwise;
}

static void read_activations(const onnx_node *n, int directions, activations *result) {
    const layer_kind *kind = n->data;
    int count, alphas = 0, betas = 0;
    const char *const *names = onnx_strings(n, "activations", &count);
    for (int d = 0; d < directions; d++)
        result[d] = (activations){.names = {"sigmoid", "tanh", "tanh"}};
    if (count > 0 && count < directions * kind->roles)
        tn_fail(n->s, TN_ERROR_FORMAT, "activations has %d names, and takes %d", count,
                directions * kind->roles);
    for (int i = 0; i < count && i < directions * kind->roles; i++) {
        const struct activation *f = known_activations;
        while (f->name && strcasecmp(f->onnx_name, names[i]) != 0) f++;
        if (!f->name) {
            tn_fail(n->s, TN_ERROR_FORMAT, "'%s' is not an activation of recurrent layers",
                    names[i]);
            return;
        }
        activations *own = &result[i / kind->roles];
        int role = kind->first_role + i % kind->roles;
        own->names[role] = f->name;
        own->alphas[role] = next_parameter(n, "activation_alpha", &alphas, f->alpha);
        own->betas[role] = next_parameter(n, "activation_beta", &betas, f->beta);
    }
}

/* Blocks of `width` rows, in this order. */
static tn_tensor *reordered(tn_scope *s, tn_tensor *x, const int64_t *order, int count,
                            int64_t width, int64_t first) {
    tn_tensor *blocks[4];
    if (x == TN_NONE) return x;
    for (int i = 0; i < count; i++)
        blocks[i] = tn_narrow(s, x, 0, (first + order[i]) * width, width);
    return tn_cat(s, blocks, count, 0);
}

static tn_tensor *of_direction(const onnx_node *n, int input, int direction) {
    int dim = (input == HIDDEN || input == CELL) && onnx_int(n, "layout", 0);
    return onnx_given(n, input) ? tn_select(n->s, n->inputs[input], dim, direction) : TN_NONE;
}

static void run_direction(const onnx_node *n, int direction, bool reverse, const activations *f,
                          int64_t width, tn_tensor **results) {
    const layer_kind *kind = n->data;
    tn_scope *s = n->s;
    tn_tensor *bias = of_direction(n, BIAS, direction),
              *peephole = of_direction(n, PEEPHOLE, direction);
    if (peephole != TN_NONE)
        peephole = tn_reshape(s, reordered(s, peephole, (const int64_t[]){0, 2, 1}, 3, width, 0),
                              TN_DIMS(3, width));
    tn_call(
        s, tn_op_find("recurrent"),
        INPUTS(onnx_int(n, "layout", 0) ? tn_transpose(s, n->inputs[INPUT], 0, 1)
                                        : n->inputs[INPUT],
               reordered(s, of_direction(n, WEIGHT, direction), kind->order, kind->gates, width, 0),
               reordered(s, of_direction(n, HIDDEN_WEIGHT, direction), kind->order, kind->gates,
                         width, 0),
               reordered(s, bias, kind->order, kind->gates, width, 0),
               reordered(s, bias, kind->order, kind->gates, width, kind->gates),
               of_direction(n, HIDDEN, direction), of_direction(n, CELL, direction), peephole,
               n->inputs[LENGTHS]),
        ATTRS(tn_attr_string("kind", kind->name), tn_attr_int("reverse", reverse),
              tn_attr_string("gate_activation", f->names[0]),
              tn_attr_string("candidate_activation", f->names[1]),
              tn_attr_string("output_activation", f->names[2]),
              tn_attr_floats("alphas", f->alphas, onnx_has(n, "activations") ? 3 : 0),
              tn_attr_floats("betas", f->betas, onnx_has(n, "activations") ? 3 : 0),
              tn_attr_float("clip", onnx_float(n, "clip", INFINITY)),
              tn_attr_int("input_forget", onnx_int(n, "input_forget", 0) != 0),
              tn_attr_int("linear_before_reset",
                          kind->gates != 3 || onnx_int(n, "linear_before_reset", 0))),
        results, 3);
}

static void recurrent(onnx_node *n) {
    enum { FORWARD, REVERSE, BOTH };
    const layer_kind *kind = n->data;
    tn_scope *s = n->s;
    int way = onnx_choice(n, "direction", "forward reverse bidirectional"),
        directions = way == BOTH ? 2 : 1;
    int output_count = kind->gates == 4 ? 3 : 2; /* only an LSTM has a cell */
    activations functions[2];
    read_activations(n, directions, functions);
    if (!knows_shape(n->inputs[WEIGHT]) || !knows_shape(n->inputs[HIDDEN_WEIGHT])) {
        tn_dtype dtype = tn_dtype_of(n->inputs[INPUT]);
        tn_promise state = {dtype, unknown_shape(3)};
        onnx_defer_as(n, (tn_promise[]){{dtype, unknown_shape(4)}, state, state}, output_count);
        return;
    }
    tn_dims weight = tn_shape(n->inputs[WEIGHT]), feedback = tn_shape(n->inputs[HIDDEN_WEIGHT]);
    int64_t width = onnx_int(n, "hidden_size", feedback.size[2]);
    if (width < 0 || width > INT32_MAX || weight.rank != 3 || weight.size[0] != directions ||
        weight.size[1] != kind->gates * width ||
        !tn_dims_equal(&feedback, (tn_dims[]){TN_DIMS(directions, kind->gates * width, width)})) {
        tn_fail(s, TN_ERROR_SHAPE,
                "W is %s and R is %s, not [%d, %d * hidden_size, ...] for hidden_size=%" PRId64,
                tn_dims_text(&weight).text, tn_dims_text(&feedback).text, directions, kind->gates,
                width);
        return;
    }
    tn_tensor *results[2][3] = {{0}};
    for (int d = 0; d < directions; d++)
        run_direction(n, d, way == REVERSE || d == 1, &functions[d], width, results[d]);
    bool batch_first = onnx_int(n, "layout", 0);
    for (int i = 0; i < output_count; i++) {
        if (!onnx_wants(n, i)) continue;
        tn_tensor *parts[] = {results[0][i], results[1][i]};
        for (int d = 0; d < directions && batch_first && i == 0; d++)
            parts[d] = tn_transpose(s, parts[d], 0, 1);
        int dim = batch_first + (i == 0);
        n->outputs[i] =
            directions == 1 ? tn_unsqueeze(s, parts[0], dim) : tn_stack(s, parts, 2, dim);
    }
}

#define RECURRENT "activation_alpha activation_beta activations clip direction hidden_size layout"

const onnx_translator onnx_recurrent_translators[] = {
    {"GRU", recurrent, 3, 6, RECURRENT " linear_before_reset",
     &(const layer_kind){"gru", 3, {1, 0, 2}, 0, 2}},
    {"LSTM", recurrent, 3, 8, RECURRENT " input_forget",
     &(const layer_kind){"lstm", 4, {0, 2, 3, 1}, 0, 3}},
    {"RNN", recurrent, 3, 6, RECURRENT, &(const layer_kind){"rnn", 1, {0}, 1, 1}},
    {0},
};
