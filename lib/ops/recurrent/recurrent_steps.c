/* The steps of a recurrent layer as training takes them: forwards, keeping each step's sums, and
 * backwards through time. The weights' gradients are then one product each, over all steps. */
#include "lib/ops/gradient.h"

enum { PROJECTED, HIDDEN_WEIGHT, HIDDEN, CELL, HIDDEN_BIAS };
enum { SUMS, HIDDENS = CELL + 1, CELLS, OF_HIDDENS, OF_CELLS, OF_SUMS }; /* going backwards */

static const char *const kinds[] = {"rnn_tanh", "rnn_relu", "gru", "lstm", NULL};
enum { RNN_TANH, RNN_RELU, GRU, LSTM };

typedef struct step_shapes {
    tn_dims state, projected, hiddens, cells, sums;
} step_shapes;

/* Works them out, and checks the inputs that both operators have. */
static tn_status find_shapes(tn_job *job, step_shapes *shapes) {
    tn_scope *s = job->scope;
    const int kind = rule_choice(job, "kind", kinds);
    rule_expect_rank(job, PROJECTED, 3, 3, "an input [T, B, gates * H]");
    if (rule_expect_rank(job, HIDDEN_WEIGHT, 2, 2, "a hidden weight [gates * H, H]"))
        return tn_scope_status(s);
    const int64_t steps = job->inputs[PROJECTED]->shape.size[0];
    const int64_t batch = job->inputs[PROJECTED]->shape.size[1];
    const int64_t width = job->inputs[HIDDEN_WEIGHT]->shape.size[1];
    const int64_t rows = rule_multiply_sizes(s, width, kind == LSTM ? 4 : kind == GRU ? 3 : 1);
    if (steps == 0) return tn_fail(s, TN_ERROR_SHAPE, "there are no steps");
    *shapes = (step_shapes){
        .state = TN_DIMS(batch, width),
        .projected = TN_DIMS(steps, batch, rows),
        .hiddens = TN_DIMS(steps, batch, width),
        .cells = TN_DIMS(steps, batch, kind == LSTM ? width : 0),
        .sums = TN_DIMS(steps, batch, rule_multiply_sizes(s, width, kind >= GRU ? 4 : 1))};
    rule_expect_shape(job, HIDDEN_WEIGHT, "the hidden weight", TN_DIMS(rows, width));
    rule_expect_shape(job, HIDDEN, "the hidden state", shapes->state);
    return rule_expect_shape(job, CELL, "the cell state", shapes->state);
}

static tn_status forward_shapes(tn_job *job) {
    step_shapes shapes = {0};
    if (find_shapes(job, &shapes) != TN_OK) return tn_scope_status(job->scope);
    job->outputs[0]->shape = shapes.hiddens;
    job->outputs[1]->shape = shapes.cells;
    job->outputs[2]->shape = shapes.sums;
    rule_expect_shape(job, PROJECTED, "the input", shapes.projected);
    return rule_expect_shape(job, HIDDEN_BIAS, "the hidden bias",
                             TN_DIMS(shapes.projected.size[2]));
}

static tn_status backward_shapes(tn_job *job) {
    step_shapes shapes = {0};
    if (find_shapes(job, &shapes) != TN_OK) return tn_scope_status(job->scope);
    job->outputs[0]->shape = shapes.sums;
    job->outputs[1]->shape = job->outputs[2]->shape = shapes.state;
    rule_expect_shape(job, SUMS, "the sums", shapes.sums);
    rule_expect_shape(job, HIDDENS, "the hidden states", shapes.hiddens);
    rule_expect_shape(job, CELLS, "the cell states", shapes.cells);
    rule_expect_shape(job, OF_HIDDENS, "the hidden states' gradient", shapes.hiddens);
    rule_expect_shape(job, OF_CELLS, "the cell states' gradient", shapes.cells);
    return rule_expect_shape(job, OF_SUMS, "the sums' gradient", shapes.sums);
}

typedef struct stepper {
    tn_scope *s;
    int kind;
    bool reverse;
    int64_t steps, width;
} stepper;

static stepper stepper_of(tn_scope *s, const tn_job *job) {
    const stepper l = {s, rule_choice(job, "kind", kinds), tn_job_int(job, "reverse") != 0,
                       job->inputs[PROJECTED]->shape.size[0],
                       job->inputs[HIDDEN_WEIGHT]->shape.size[1]};
    if (l.steps > INT32_MAX) tn_fail(s, TN_ERROR_SHAPE, "the sequence is longer than 2^31");
    return l;
}

static int64_t time_of(const stepper *l, int64_t step) {
    return l->reverse ? l->steps - 1 - step : step;
}

static tn_tensor *blocks(const stepper *l, tn_tensor *x, int first, int end) {
    return tn_slice(l->s, x, -1, first * l->width, end * l->width, 1);
}

/* The blocks of the sums that the hidden weight adds to. */
static tn_tensor *fed_back(const stepper *l, tn_tensor *sums) {
    if (l->kind != GRU) return sums;
    return tn_cat(l->s, INPUTS(blocks(l, sums, 0, 2), blocks(l, sums, 3, 4)), -1);
}

/* An LSTM's input, forget, cell and output gates; or a GRU's reset, update and new ones, and the
 * hidden state's term in the last. */
static void find_gates(const stepper *l, tn_tensor *sums, tn_tensor *gates[4]) {
    tn_scope *s = l->s;
    for (int i = 0; i < 4; i++) gates[i] = blocks(l, sums, i, i + 1);
    for (int i = 0; i < 2; i++) gates[i] = tn_sigmoid(s, gates[i]);
    if (l->kind == LSTM) gates[3] = tn_sigmoid(s, gates[3]);
    if (l->kind == GRU) gates[2] = compose_affine(s, gates[0], gates[3], gates[2]);
    gates[2] = tn_tanh(s, gates[2]);
}

/* Advances the states, and gives the sums. */
static tn_tensor *step_forward(const stepper *l, tn_tensor *x, tn_tensor *fed, tn_tensor **hidden,
                               tn_tensor **cell) {
    tn_scope *s = l->s;
    tn_tensor *sums = tn_add(s, x, fed), *g[4];
    if (l->kind < GRU) {
        *hidden = l->kind == RNN_RELU ? tn_relu(s, sums) : tn_tanh(s, sums);
        return sums;
    }
    if (l->kind == GRU)
        sums =
            tn_cat(s, INPUTS(blocks(l, sums, 0, 2), blocks(l, x, 2, 3), blocks(l, fed, 2, 3)), 1);
    find_gates(l, sums, g);
    if (l->kind == LSTM) *cell = compose_affine(s, *cell, g[1], tn_mul(s, g[0], g[2]));
    *hidden = l->kind == LSTM ? tn_mul(s, g[3], tn_tanh(s, *cell))
                              : compose_affine(s, tn_sub(s, *hidden, g[2]), g[1], g[2]);
    return sums;
}

static tn_status forward_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                   tn_tensor **outputs) {
    const stepper l = stepper_of(s, job);
    tn_tensor *hidden = inputs[HIDDEN], *cell = inputs[CELL];
    if (l.kind != LSTM) cell = blocks(&l, cell, 0, 0);
    tn_tensor **all = tn_scope_alloc(s, (size_t)l.steps, 3 * sizeof *all); /* [output, time] */
    for (int64_t step = 0; step < l.steps && tn_scope_status(s) == TN_OK; step++) {
        const int64_t t = time_of(&l, step);
        tn_tensor *fed = tn_linear(s, hidden, inputs[HIDDEN_WEIGHT], inputs[HIDDEN_BIAS]);
        all[2 * l.steps + t] =
            step_forward(&l, tn_select(s, inputs[PROJECTED], 0, t), fed, &hidden, &cell);
        all[l.steps + t] = cell;
        all[t] = hidden;
    }
    for (int i = 0; all && i < 3; i++) outputs[i] = tn_stack(s, all + i * l.steps, (int)l.steps, 0);
    return tn_scope_status(s);
}

/* g times the slope of a sigmoid or of tanh, where that is y. */
static tn_tensor *through_sigmoid(tn_scope *s, tn_tensor *g, tn_tensor *y) {
    return tn_mul(s, g, tn_mul(s, y, tn_sub(s, tn_int(s, 1), y)));
}

static tn_tensor *through_tanh(tn_scope *s, tn_tensor *g, tn_tensor *y) {
    return tn_mul(s, g, tn_sub(s, tn_int(s, 1), tn_mul(s, y, y)));
}

/* `before` and `after` are the state that passes the step by: an LSTM's cell, else the hidden one.
 * Turns the gradients of the states after the step into their shares of those before it, but for
 * the hidden weight's. Gives the gradient of the sums. */
static tn_tensor *step_backward(const stepper *l, tn_tensor *sums, tn_tensor *before,
                                tn_tensor *after, tn_tensor **of_hidden, tn_tensor **of_cell) {
    tn_scope *s = l->s;
    tn_tensor *dh = *of_hidden, *g[4], *parts[4];
    *of_hidden = TN_NONE;
    if (l->kind == RNN_RELU) return compose_binary(s, "relu_backward", dh, after);
    if (l->kind == RNN_TANH) return through_tanh(s, dh, after);
    find_gates(l, sums, g);
    if (l->kind == GRU) {
        *of_hidden = tn_mul(s, dh, g[1]);
        parts[2] = through_tanh(s, tn_sub(s, dh, *of_hidden), g[2]);
        parts[0] = through_sigmoid(s, tn_mul(s, parts[2], g[3]), g[0]);
        parts[1] = through_sigmoid(s, tn_mul(s, dh, tn_sub(s, before, g[2])), g[1]);
        parts[3] = tn_mul(s, parts[2], g[0]);
    } else {
        tn_tensor *squashed = tn_tanh(s, after);
        tn_tensor *dc = tn_add(s, *of_cell, through_tanh(s, tn_mul(s, dh, g[3]), squashed));
        *of_cell = tn_mul(s, dc, g[1]);
        parts[0] = through_sigmoid(s, tn_mul(s, dc, g[2]), g[0]);
        parts[1] = through_sigmoid(s, tn_mul(s, dc, before), g[1]);
        parts[2] = through_tanh(s, tn_mul(s, dc, g[0]), g[2]);
        parts[3] = through_sigmoid(s, tn_mul(s, dh, squashed), g[3]);
    }
    return tn_cat(s, parts, 4, 1);
}

static tn_tensor *plus_step(tn_scope *s, tn_tensor *x, tn_tensor *all, int64_t time) {
    return all == TN_NONE || tn_numel(all) == 0 ? x : tn_add(s, x, tn_select(s, all, 0, time));
}

static tn_status backward_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    const stepper l = stepper_of(s, job);
    tn_tensor *of_hidden = filled_like(s, inputs[HIDDEN], 0), *of_cell = of_hidden;
    tn_tensor *states = inputs[l.kind == LSTM ? CELLS : HIDDENS];
    tn_tensor **all = tn_scope_alloc(s, (size_t)l.steps, sizeof *all);
    for (int64_t step = l.steps - 1; step >= 0 && tn_scope_status(s) == TN_OK; step--) {
        const int64_t t = time_of(&l, step);
        tn_tensor *before = step ? tn_select(s, states, 0, time_of(&l, step - 1))
                                 : inputs[l.kind == LSTM ? CELL : HIDDEN];
        of_hidden = plus_step(s, of_hidden, inputs[OF_HIDDENS], t);
        of_cell = plus_step(s, of_cell, inputs[OF_CELLS], t);
        all[t] = step_backward(&l, tn_select(s, inputs[SUMS], 0, t), before,
                               tn_select(s, states, 0, t), &of_hidden, &of_cell);
        all[t] = plus_step(s, all[t], inputs[OF_SUMS], t);
        tn_tensor *product = tn_matmul(s, fed_back(&l, all[t]), inputs[HIDDEN_WEIGHT]);
        of_hidden = compose_affine(s, product, TN_NONE, of_hidden);
    }
    outputs[0] = tn_stack(s, all, (int)l.steps, 0);
    outputs[1] = of_hidden;
    outputs[2] = tn_contiguous(s, of_cell);
    return tn_scope_status(s);
}

static tn_status steps_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    const stepper l = stepper_of(s, job);
    tn_tensor *const *in = d->inputs, *const *out = d->outputs, *const *g = d->output_gradients;
    tn_tensor *results[3];
    if (l.steps == TN_UNKNOWN || l.width == TN_UNKNOWN) return gradient_deferred(s, job, d);
    tn_call(
        s, tn_op_find("recurrent_steps_backward"),
        INPUTS(out[2], in[HIDDEN_WEIGHT], in[HIDDEN], in[CELL], out[0], out[1], g[0], g[1], g[2]),
        job->attrs, job->attr_count, results, 3);
    tn_tensor *of_fed = fed_back(&l, results[0]);
    d->input_gradients[PROJECTED] = l.kind == GRU ? blocks(&l, results[0], 0, 3) : results[0];
    d->input_gradients[HIDDEN] = results[1];
    d->input_gradients[CELL] = results[2];
    d->input_gradients[HIDDEN_BIAS] = of_fed;
    if (!d->needed[HIDDEN_WEIGHT]) return tn_scope_status(s);
    tn_tensor *earlier[2];
    earlier[l.reverse] = tn_unsqueeze(s, in[HIDDEN], 0);
    earlier[!l.reverse] = tn_narrow(s, out[0], 0, l.reverse, l.steps - 1);
    d->input_gradients[HIDDEN_WEIGHT] =
        tn_matmul(s, tn_transpose(s, tn_flatten(s, of_fed, 0, 1), 0, 1),
                  tn_flatten(s, tn_cat(s, earlier, 2, 0), 0, 1));
    return tn_scope_status(s);
}

#define OF_STEPS                                                                                   \
    ATTRIBUTES(STRING_ATTR("kind", "lstm"), INT_ATTR("reverse", 0)),                               \
        .output_count = 3, .dtypes = TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F64),                  \
        .tolerance = 256, .tolerance_reason = "each step's error is fed into the next"

const tn_op_def *const recurrent_steps_ops[] = {
    OPERATOR(.name = "recurrent_steps",
             .summary = "The steps of recurrent, from its input's projection [T, B, gates * H]. "
                        "`kind` is rnn_tanh, rnn_relu, gru or lstm. Gives for each step the hidden "
                        "state, the cell state (of no elements but for an lstm), and the sums that "
                        "the activations take. A gru has four blocks of sums: its last gate has "
                        "the input's term and the hidden state's apart.",
             .inputs = "projected hidden_weight hidden cell hidden_bias?", OF_STEPS,
             .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_OMITS_ZERO_GRADIENTS,
             .shapes = forward_shapes, .decompose = forward_decompose,
             .cases = "[3,N,8]:-1..1 [8,2]:-1..1 [N,2]:-1..1 [N,2]:-1..1 [8]:-1..1;"
                      "[3,2,9]:-1..1 [9,3]:-1..1 [2,3]:-1..1 [2,3] [9]:-1..1 kind=gru reverse=1;"
                      "[2,2,N]:-1..1 [N,N]:-0.2..0.2 [2,N]:-1..1 [2,N] kind=rnn_tanh;"
                      "[1,2,3]:-1..1 [3,3]:-1..1 [2,3]:-1..1 [2,3] kind=rnn_relu",
             .gradient = steps_gradient, .saves = "hidden_weight hidden cell result"),
    OPERATOR(.name = "recurrent_steps_backward",
             .summary = "The gradients of recurrent_steps' sums and of its two first states, from "
                        "its three results and the gradients that come to those.",
             .inputs =
                 "sums hidden_weight hidden cell hiddens cells of_hiddens? of_cells? of_sums?",
             OF_STEPS, .flags = TN_OP_PREFER_DECOMPOSITION, .shapes = backward_shapes,
             .decompose = backward_decompose,
             .cases = "[3,N,8]:-1..1 [8,2]:-1..1 [N,2] [N,2] [3,N,2] [3,N,2] [3,N,2] [3,N,2];"
                      "[3,2,12]:-1..1 [9,3]:-1..1 [2,3] [2,3] [3,2,3] [3,2,0] [3,2,3] kind=gru "
                      "reverse=1;"
                      "[2,2,N]:-1..1 [N,N]:-0.2..0.2 [2,N] [2,N] [2,2,N]:-1..1 [2,2,0] [2,2,N] "
                      "kind=rnn_tanh;"
                      "[2,2,3]:-1..1 [3,3] [2,3] [2,3] [2,2,3] [2,2,0] - - [2,2,3] kind=rnn_relu"),
    NULL};
