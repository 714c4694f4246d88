/* Recurrent layers, one sequence and one step at a time. */
#include "backends/reference/reals.h"

#include <math.h>

enum { INPUT, WEIGHT, HIDDEN_WEIGHT, BIAS, HIDDEN_BIAS, HIDDEN, CELL, PEEPHOLE, LENGTHS };

typedef struct activation {
    const char *name;
    double alpha, beta, clip;
} activation;

static activation activation_of(const tn_job *job, const char *role, int number, double clip) {
    const tn_attr *alphas = tn_job_attr(job, "alphas"), *betas = tn_job_attr(job, "betas");
    return (activation){tn_job_string(job, role), alphas->count ? alphas->as.floats[number] : 0,
                        betas->count ? betas->as.floats[number] : 0, clip};
}

static double clamp(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

static double activate(const activation *f, double x) {
    x = clamp(x, -f->clip, f->clip);
    if (strcmp(f->name, "sigmoid") == 0) return 1 / (1 + exp(-x));
    if (strcmp(f->name, "tanh") == 0) return tanh(x);
    if (strcmp(f->name, "relu") == 0) return x < 0 ? 0 : x;
    if (strcmp(f->name, "affine") == 0) return f->alpha * x + f->beta;
    if (strcmp(f->name, "leaky_relu") == 0) return x < 0 ? f->alpha * x : x;
    if (strcmp(f->name, "thresholded_relu") == 0) return x < f->alpha ? 0 : x;
    if (strcmp(f->name, "scaled_tanh") == 0) return f->alpha * tanh(f->beta * x);
    if (strcmp(f->name, "hard_sigmoid") == 0) return clamp(f->alpha * x + f->beta, 0, 1);
    if (strcmp(f->name, "elu") == 0) return x < 0 ? f->alpha * expm1(x) : x;
    if (strcmp(f->name, "softsign") == 0) return x / (1 + fabs(x));
    return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

typedef struct cell {
    const tn_job *job;
    const double *const *in;
    int64_t features, hidden_size;
    activation gate, candidate, output;
    double *scratch; /* [width] */
} cell;

/* The input's and the state's terms of unit `j` of one gate. */
static double from_input(const cell *c, const double *x, int gate, int64_t j) {
    int64_t row = gate * c->hidden_size + j;
    return dot(c->in[WEIGHT] + row * c->features, x, c->features) +
           (c->in[BIAS] ? c->in[BIAS][row] : 0);
}

static double from_state(const cell *c, const double *h, int gate, int64_t j) {
    int64_t row = gate * c->hidden_size + j;
    const double *bias = c->in[HIDDEN_BIAS];
    return dot(c->in[HIDDEN_WEIGHT] + row * c->hidden_size, h, c->hidden_size) +
           (bias ? bias[row] : 0);
}

static double sum(const cell *c, const double *x, const double *h, int gate, int64_t j) {
    return from_input(c, x, gate, j) + from_state(c, h, gate, j);
}

static void gru_step(const cell *c, const double *x, const double *h, double *next) {
    bool reset_last = tn_job_int(c->job, "linear_before_reset") != 0;
    for (int64_t j = 0; j < c->hidden_size; j++)
        c->scratch[j] = activate(&c->gate, sum(c, x, h, 0, j)) * (reset_last ? 1 : h[j]);
    for (int64_t j = 0; j < c->hidden_size; j++) {
        double update = activate(&c->gate, sum(c, x, h, 1, j));
        double past =
            reset_last ? c->scratch[j] * from_state(c, h, 2, j) : from_state(c, c->scratch, 2, j);
        next[j] =
            (1 - update) * activate(&c->candidate, from_input(c, x, 2, j) + past) + update * h[j];
    }
}

static double peephole(const cell *c, int gate, int64_t j, double state) {
    return c->in[PEEPHOLE] ? c->in[PEEPHOLE][gate * c->hidden_size + j] * state : 0;
}

static void lstm_step(const cell *c, const double *x, const double *h, double *state,
                      double *next) {
    bool coupled = tn_job_int(c->job, "input_forget") != 0;
    for (int64_t j = 0; j < c->hidden_size; j++) {
        double input = activate(&c->gate, sum(c, x, h, 0, j) + peephole(c, 0, j, state[j]));
        double forget = activate(&c->gate, sum(c, x, h, 1, j) + peephole(c, 1, j, state[j]));
        if (coupled) forget = 1 - input;
        state[j] = forget * state[j] + input * activate(&c->candidate, sum(c, x, h, 2, j));
        double output = activate(&c->gate, sum(c, x, h, 3, j) + peephole(c, 2, j, state[j]));
        next[j] = output * activate(&c->output, state[j]);
    }
}

/* The input is [steps, batch, features], and the weights [gates * hidden_size, features] and [gates
 * * hidden_size, hidden_size]. The outputs are every step's hidden state [steps, batch,
 * hidden_size], and the last hidden and cell states [batch, hidden_size]. */
static void recurrent(const tn_job *job, const double *const *in, double *const *out) {
    const int64_t *size = job->inputs[INPUT]->shape.size;
    int64_t steps = size[0], batch = size[1], hidden_size = job->outputs[0]->shape.size[2];
    double clip = tn_job_float(job, "clip");
    const char *kind = tn_job_string(job, "kind");
    cell c = {job,
              in,
              size[2],
              hidden_size,
              activation_of(job, "gate_activation", 0, clip),
              activation_of(job, "candidate_activation", 1, clip),
              activation_of(job, "output_activation", 2, INFINITY),
              new_reals(job, hidden_size)};
    if (in[HIDDEN]) memcpy(out[1], in[HIDDEN], (size_t)(batch * hidden_size) * sizeof(double));
    if (in[CELL]) memcpy(out[2], in[CELL], (size_t)(batch * hidden_size) * sizeof(double));
    for (int64_t b = 0; c.scratch && b < batch && !tn_job_cancelled(job); b++)
        for (int64_t i = 0; i < steps && !tn_job_cancelled(job); i++) {
            int64_t t = tn_job_int(job, "reverse") ? steps - 1 - i : i;
            if (in[LENGTHS] && (double)t >= in[LENGTHS][b]) continue;
            const double *x = in[INPUT] + (t * batch + b) * c.features;
            double *h = out[1] + b * hidden_size, *next = out[0] + (t * batch + b) * hidden_size;
            if (strcmp(kind, "lstm") == 0)
                lstm_step(&c, x, h, out[2] + b * hidden_size, next);
            else if (strcmp(kind, "gru") == 0)
                gru_step(&c, x, h, next);
            else
                for (int64_t j = 0; j < hidden_size; j++)
                    next[j] = activate(&c.candidate, sum(&c, x, h, 0, j));
            memcpy(h, next, (size_t)hidden_size * sizeof *h);
        }
}

const tn_kernel *const recurrent_kernels[] = {
    REAL_KERNEL(recurrent, .op = "recurrent", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "kind reverse gate_activation candidate_activation output_activation "
                              "alphas betas clip input_forget linear_before_reset"),
    NULL};
