/* One direction of a recurrent layer: a plain RNN, a GRU or an LSTM. */
#include "core/base/recording.h"
#include "lib/ops/gradient.h"

#include <math.h>

enum { INPUT, WEIGHT, HIDDEN_WEIGHT, BIAS, HIDDEN_BIAS, HIDDEN, CELL, PEEPHOLE, LENGTHS };

static const char *const kinds[] = {"rnn", "gru", "lstm", NULL};
enum { RNN, GRU, LSTM };

static const char *const activations[] = {
    "sigmoid",     "tanh",         "relu", "affine",   "leaky_relu", "thresholded_relu",
    "scaled_tanh", "hard_sigmoid", "elu",  "softsign", "softplus",   NULL};
enum {
    SIGMOID,
    TANH,
    RELU,
    AFFINE,
    LEAKY,
    THRESHOLDED,
    SCALED_TANH,
    HARD_SIGMOID,
    ELU,
    SOFTSIGN,
    SOFTPLUS
};

enum { GATE, CANDIDATE, OUTPUT };
static const char *const roles[] = {"gate_activation", "candidate_activation", "output_activation"};

static tn_status recurrent_types(tn_job *job) {
    for (int i = 0; i < LENGTHS; i++)
        if (tn_operand_present(job->inputs[i]) && job->inputs[i]->dtype != job->dtype)
            return tn_fail(job->scope, TN_ERROR_DTYPE, "the input is %s, but operand %d is %s",
                           tn_dtype_name(job->dtype), i, tn_dtype_name(job->inputs[i]->dtype));
    return rule_index_input(job, LENGTHS);
}

static tn_status recurrent_shapes(tn_job *job) {
    tn_scope *s = job->scope;
    int kind = rule_choice(job, "kind", kinds);
    for (int role = GATE; role <= OUTPUT; role++) rule_choice(job, roles[role], activations);
    int alphas = tn_job_attr(job, "alphas")->count, betas = tn_job_attr(job, "betas")->count;
    if ((alphas && alphas != 3) || (betas && betas != 3))
        return tn_fail(s, TN_ERROR_ARGUMENT,
                       "alphas and betas need one value for each of 3 activations");
    if (!(tn_job_float(job, "clip") > 0))
        return tn_fail(s, TN_ERROR_ARGUMENT, "clip must be positive, not %g",
                       tn_job_float(job, "clip"));
    rule_expect_rank(job, INPUT, 3, 3, "an input [T, B, features]");
    if (rule_expect_rank(job, HIDDEN_WEIGHT, 2, 2, "a hidden weight [gates * H, H]"))
        return tn_scope_status(s);
    const int64_t *input = job->inputs[INPUT]->shape.size;
    int64_t hidden = job->inputs[HIDDEN_WEIGHT]->shape.size[1];
    int64_t rows = rule_multiply_sizes(s, hidden, kind == LSTM ? 4 : kind == GRU ? 3 : 1);
    tn_dims state = TN_DIMS(input[1], hidden);
    job->outputs[0]->shape = dims_joined(TN_DIMS(input[0]), state);
    job->outputs[1]->shape = job->outputs[2]->shape = state;
    rule_expect_shape(job, WEIGHT, "the weight", TN_DIMS(rows, input[2]));
    rule_expect_shape(job, HIDDEN_WEIGHT, "the hidden weight", TN_DIMS(rows, hidden));
    rule_expect_shape(job, BIAS, "the bias", TN_DIMS(rows));
    rule_expect_shape(job, HIDDEN_BIAS, "the hidden bias", TN_DIMS(rows));
    rule_expect_shape(job, HIDDEN, "the hidden state", state);
    rule_expect_shape(job, CELL, "the cell state", state);
    rule_expect_shape(job, PEEPHOLE, "the peepholes", TN_DIMS(3, hidden));
    return rule_expect_shape(job, LENGTHS, "the lengths", TN_DIMS(input[1]));
}

typedef struct layer {
    tn_scope *s;
    const tn_job *job;
    int64_t width;
    tn_tensor *in[LENGTHS]; /* widened; HIDDEN and CELL are the present state */
} layer;

static double parameter(const tn_job *job, const char *name, int role) {
    const tn_attr *values = tn_job_attr(job, name);
    return values->count ? values->as.floats[role] : 0;
}

static tn_tensor *activate(const layer *l, int role, tn_tensor *x) {
    tn_scope *s = l->s;
    double clip = tn_job_float(l->job, "clip");
    if (role != OUTPUT && !isinf(clip)) x = tn_clamp(s, x, tn_float(s, -clip), tn_float(s, clip));
    int function = rule_choice(l->job, roles[role], activations);
    if (function <= RELU) return compose_unary(s, tn_job_string(l->job, roles[role]), x);
    tn_tensor *alpha = tn_float(s, parameter(l->job, "alphas", role)), *zero = tn_float(s, 0);
    tn_tensor *beta = tn_float(s, parameter(l->job, "betas", role)), *one = tn_float(s, 1);
    switch (function) {
    case AFFINE: return compose_affine(s, x, alpha, beta);
    case LEAKY: return tn_where(s, tn_lt(s, x, zero), tn_mul(s, x, alpha), x);
    case THRESHOLDED: return tn_where(s, tn_lt(s, x, alpha), zero, x);
    case SCALED_TANH: return tn_mul(s, tn_tanh(s, tn_mul(s, x, beta)), alpha);
    case HARD_SIGMOID: return tn_clamp(s, compose_affine(s, x, alpha, beta), zero, one);
    case ELU: return tn_where(s, tn_lt(s, x, zero), tn_mul(s, tn_expm1(s, x), alpha), x);
    case SOFTSIGN: return tn_div(s, x, tn_add(s, tn_abs(s, x), one));
    default: return tn_add(s, tn_relu(s, x), tn_log1p(s, tn_exp(s, tn_neg(s, tn_abs(s, x)))));
    }
}

/* Gates `first` up to `end`, which lie along `dim`. */
static tn_tensor *gates(const layer *l, tn_tensor *x, int dim, int first, int end) {
    return x == TN_NONE ? x : tn_slice(l->s, x, dim, first * l->width, end * l->width, 1);
}

/* The hidden layer's share of those gates. */
static tn_tensor *feed_back(const layer *l, tn_tensor *state, int first, int end) {
    return tn_linear(l->s, state, gates(l, l->in[HIDDEN_WEIGHT], 0, first, end),
                     gates(l, l->in[HIDDEN_BIAS], 0, first, end));
}

static tn_tensor *gru_step(const layer *l, tn_tensor *x) {
    tn_scope *s = l->s;
    tn_tensor *hidden = l->in[HIDDEN];
    tn_tensor *both =
        activate(l, GATE, tn_add(s, gates(l, x, 1, 0, 2), feed_back(l, hidden, 0, 2)));
    tn_tensor *reset = gates(l, both, 1, 0, 1), *update = gates(l, both, 1, 1, 2);
    tn_tensor *recalled = tn_job_int(l->job, "linear_before_reset")
                              ? tn_mul(s, reset, feed_back(l, hidden, 2, 3))
                              : feed_back(l, tn_mul(s, reset, hidden), 2, 3);
    tn_tensor *fresh = activate(l, CANDIDATE, tn_add(s, gates(l, x, 1, 2, 3), recalled));
    return tn_add(s, fresh, tn_mul(s, update, tn_sub(s, hidden, fresh)));
}

static tn_tensor *lstm_gate(const layer *l, tn_tensor *sums, int gate, int peephole,
                            tn_tensor *cell) {
    tn_tensor *x = gates(l, sums, 1, gate, gate + 1);
    if (l->in[PEEPHOLE] != TN_NONE)
        x = compose_affine(l->s, cell, tn_select(l->s, l->in[PEEPHOLE], 0, peephole), x);
    return activate(l, GATE, x);
}

static tn_tensor *lstm_step(const layer *l, tn_tensor *x, tn_tensor **cell) {
    tn_scope *s = l->s;
    tn_tensor *sums = tn_add(s, x, feed_back(l, l->in[HIDDEN], 0, 4));
    tn_tensor *admit = lstm_gate(l, sums, 0, 0, *cell);
    tn_tensor *keep = tn_job_int(l->job, "input_forget") ? tn_sub(s, tn_float(s, 1), admit)
                                                         : lstm_gate(l, sums, 1, 1, *cell);
    tn_tensor *fresh = activate(l, CANDIDATE, gates(l, sums, 1, 2, 3));
    *cell = compose_affine(s, *cell, keep, tn_mul(s, admit, fresh));
    return tn_mul(s, lstm_gate(l, sums, 3, 2, *cell), activate(l, OUTPUT, *cell));
}

/* Advances the state, where `active` (or TN_NONE, everywhere), and gives the step's output. */
static tn_tensor *step(layer *l, tn_tensor *x, tn_tensor *active) {
    tn_scope *s = l->s;
    int kind = rule_choice(l->job, "kind", kinds);
    tn_tensor *cell = l->in[CELL];
    tn_tensor *hidden =
        kind == LSTM  ? lstm_step(l, x, &cell)
        : kind == GRU ? gru_step(l, x)
                      : activate(l, CANDIDATE, tn_add(s, x, feed_back(l, l->in[HIDDEN], 0, 1)));
    bool everywhere = active == TN_NONE;
    l->in[HIDDEN] = everywhere ? hidden : tn_where(s, active, hidden, l->in[HIDDEN]);
    l->in[CELL] = everywhere ? cell : tn_where(s, active, cell, l->in[CELL]);
    return everywhere ? hidden : tn_where(s, active, hidden, tn_float(s, 0));
}

/* These two run the steps along dimension 0 of `x` and `active`, and stack their outputs. */
static tn_tensor *run_steps(layer *l, tn_tensor *x, tn_tensor *active) {
    tn_scope *s = l->s;
    int64_t steps = tn_size(x, 0);
    if (steps == 0) return gates(l, x, 2, 0, 1);
    if (steps > INT32_MAX) tn_fail(s, TN_ERROR_SHAPE, "the sequence is longer than 2^31");
    tn_tensor **results = tn_scope_alloc(s, (size_t)steps, sizeof *results);
    for (int64_t t = 0; t < steps && tn_scope_status(s) == TN_OK; t++)
        results[t] =
            step(l, tn_select(s, x, 0, t), active == TN_NONE ? active : tn_select(s, active, 0, t));
    return tn_stack(s, results, (int)steps, 0);
}

typedef struct step_inputs {
    layer layer;
    tn_tensor *x, *active;
} step_inputs;

static tn_tensor *record_step(tn_scope *s, void *context, tn_tensor *t, tn_tensor **states) {
    step_inputs *all = context;
    layer *l = &all->layer;
    l->s = s;
    l->in[HIDDEN] = states[0];
    l->in[CELL] = states[1];
    tn_tensor *active =
        all->active == TN_NONE ? TN_NONE : compose_index_select(s, all->active, 0, t);
    tn_tensor *y = step(l, compose_index_select(s, all->x, 0, t), active);
    states[0] = l->in[HIDDEN];
    states[1] = l->in[CELL];
    return y;
}

/* In a graph the steps are a loop, whose one body packs the hidden weight once. */
static tn_tensor *record_steps(layer *l, tn_tensor *x, tn_tensor *active) {
    tn_scope *s = l->s;
    step_inputs all = {*l, x, active};
    scan_loop loop = {.steps = compose_sizes(s, x, 0, 1),
                      .state_count = 2,
                      .names = {"hidden", "cell"},
                      .states = &l->in[HIDDEN],
                      .dtype = tn_dtype_of(x),
                      .shape = l->job->outputs[1]->shape,
                      .body = record_step,
                      .context = &all};
    tn_tensor *y = scope_recorder(s)->scan(s, &loop);
    /* A loop of no steps does not know the size of the batch. */
    tn_tensor *sizes[] = {compose_sizes(s, x, 0, 2), compose_ints(s, TN_DIMS(l->width))};
    return compose_binary(s, "reshape", y, tn_cat(s, sizes, 2, 0));
}

static tn_tensor *in_order(const layer *l, tn_tensor *x) {
    return x != TN_NONE && tn_job_int(l->job, "reverse") ? tn_flip(l->s, x, TN_DIMS(0)) : x;
}

/* The layer's kind as recurrent_steps names it, or NULL if that cannot run it. */
static const char *kind_of_steps(const layer *l) {
    const tn_job *job = l->job;
    const int kind = rule_choice(job, "kind", kinds);
    const int candidate = rule_choice(job, roles[CANDIDATE], activations);
    if (l->in[PEEPHOLE] != TN_NONE || !isinf(tn_job_float(job, "clip"))) return NULL;
    if (kind == RNN) return candidate == TANH ? "rnn_tanh" : candidate == RELU ? "rnn_relu" : NULL;
    const bool is_usual = kind == GRU ? tn_job_int(job, "linear_before_reset")
                                      : !tn_job_int(job, "input_forget") &&
                                            rule_choice(job, roles[OUTPUT], activations) == TANH;
    const bool has_usual_gates = rule_choice(job, roles[GATE], activations) == SIGMOID;
    return is_usual && has_usual_gates && candidate == TANH ? kinds[kind] : NULL;
}

/* Runs all the steps as one call, which has a gradient of its own. */
static tn_tensor *train_steps(layer *l, tn_tensor *x, const char *kind) {
    tn_scope *s = l->s;
    const bool reverse = tn_job_int(l->job, "reverse");
    tn_tensor *all[3], **in = l->in;
    tn_call(s, tn_op_find("recurrent_steps"),
            INPUTS(x, in[HIDDEN_WEIGHT], in[HIDDEN], in[CELL], in[HIDDEN_BIAS]),
            ATTRS(tn_attr_string("kind", kind), tn_attr_int("reverse", reverse)), all, 3);
    in[HIDDEN] = tn_clone(s, tn_select(s, all[0], 0, reverse ? 0 : -1));
    if (kind == kinds[LSTM]) in[CELL] = tn_clone(s, tn_select(s, all[1], 0, reverse ? 0 : -1));
    return all[0];
}

/* The inputs of all steps are multiplied at once; only the feedback goes step by step. */
static tn_status recurrent_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                     tn_tensor **outputs) {
    layer l = {s, job, tn_size(inputs[HIDDEN_WEIGHT], 1), {0}};
    for (int i = 0; i < LENGTHS; i++) l.in[i] = compose_widen(s, inputs[i]);
    tn_tensor *x = tn_linear(s, l.in[INPUT], l.in[WEIGHT], l.in[BIAS]), *active = TN_NONE;
    tn_tensor *state_shape =
        tn_cat(s, INPUTS(compose_sizes(s, x, 1, 2), compose_ints(s, TN_DIMS(l.width))), 0);
    for (int i = HIDDEN; i <= CELL; i++)
        if (l.in[i] == TN_NONE)
            l.in[i] = compose_binary(s, "expand", tn_scalar(s, 0, tn_dtype_of(x)), state_shape);
    if (inputs[LENGTHS] != TN_NONE) {
        tn_tensor *steps =
            tn_arange_tensors(s, tn_int(s, 0), compose_sizes(s, x, 0, 1), tn_int(s, 1));
        active = tn_unsqueeze(s, tn_lt(s, tn_unsqueeze(s, steps, 1), inputs[LENGTHS]), 2);
    }
    bool is_trained = false;
    for (int i = 0; i < LENGTHS; i++) is_trained |= is_taped(s, inputs[i]);
    const char *kind =
        is_trained && active == TN_NONE && tn_numel(x) > 0 ? kind_of_steps(&l) : NULL;
    const bool loops = tn_is_symbolic(x) && !is_trained;
    tn_tensor *y = kind ? train_steps(&l, x, kind)
                        : in_order(&l, (loops ? record_steps : run_steps)(&l, in_order(&l, x),
                                                                          in_order(&l, active)));
    outputs[1] = tn_to(s, l.in[HIDDEN], job->dtype, NULL);
    outputs[2] = tn_to(s, l.in[CELL], job->dtype, NULL);
    return compose_finish(s, job, y, outputs);
}

const tn_op_def *const recurrent_ops[] = {
    OPERATOR(
            .name = "recurrent",
            .summary =
                "One direction of a recurrent layer over input [T, B, I]; gives every hidden "
                "state [T, B, H], the last one, and the last cell state (which only an lstm "
                "changes). `kind` is rnn, gru or lstm, and the weights [gates * H, I or H] have "
                "PyTorch's order of gates: (reset, update, new) or (input, forget, cell, "
                "output). peephole [3, H] serves the input, forget and output gates. From "
                "lengths[b] on, a sequence keeps its state and gives zeros. The other attributes "
                "are ONNX's; alphas and betas are for the gate, candidate and output activations "
                "in turn, and an rnn has only a candidate.",
            .inputs =
                "input weight hidden_weight bias? hidden_bias? hidden? cell? peephole? lengths?",
            .output_count = 3,
            ATTRIBUTES(STRING_ATTR("kind", "lstm"), INT_ATTR("reverse", 0),
                       STRING_ATTR("gate_activation", "sigmoid"),
                       STRING_ATTR("candidate_activation", "tanh"),
                       STRING_ATTR("output_activation", "tanh"), FLOATS_ATTR("alphas"),
                       FLOATS_ATTR("betas"), FLOAT_ATTR("clip", INFINITY),
                       INT_ATTR("input_forget", 0), INT_ATTR("linear_before_reset", 1)),
            .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_AUTOCAST_NARROW, .dtypes = TN_DTYPES_FLOAT,
            .types = recurrent_types, .shapes = recurrent_shapes, .decompose = recurrent_decompose,
            .any_size_inputs = 1 << INPUT | 1 << HIDDEN | 1 << CELL | 1 << LENGTHS,
            .cases =
                "[3,N,4]:-1..1 [8,4]:-1..1 [8,2]:-1..1 [8]:-1..1 [8]:-1..1;"
                "[3,2,4]:-1..1 [8,4]:-1..1 [8,2]:-1..1 - - [2,2]:-1..1 [2,2]:-1..1 [3,2]:-1..1 "
                "i64[2]:0..3 reverse=1 clip=0.7;"
                "[2,2,3]:-1..1 [8,3]:-1..1 [8,2]:-1..1 input_forget=1 gate_activation=hard_sigmoid "
                "candidate_activation=scaled_tanh output_activation=elu alphas=0.2,1.5,0.9 "
                "betas=0.5,0.7,0;"
                "[2,2,3]:-1..1 [8,3]:-1..1 [8,2]:-1..1 gate_activation=softplus "
                "candidate_activation=softsign output_activation=leaky_relu alphas=0,0,0.1;"
                "[3,2,4]:-1..1 [9,4]:-1..1 [9,3]:-1..1 [9]:-1..1 [9]:-1..1 [2,3]:-1..1 kind=gru;"
                "[3,2,4]:-1..1 [9,4]:-1..1 [9,3]:-1..1 - [9]:-1..1 kind=gru linear_before_reset=0;"
                "[3,2,4]:-1..1 [3,4]:-1..1 [3,3]:-1..1 kind=rnn candidate_activation=relu;"
                "[0,2,4] [8,4] [8,2] - - [2,2]",
            .tolerance = 256, .tolerance_reason = "each step's error is fed into the next"),
    NULL};
