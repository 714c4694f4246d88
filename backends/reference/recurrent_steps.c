/* A recurrent layer's steps as training takes them, forwards and backwards. */
#include "backends/reference/reals.h"

#include <math.h>
#include <string.h>

enum { PROJECTED, HIDDEN_WEIGHT, HIDDEN, CELL, HIDDEN_BIAS };
enum { SUMS, HIDDENS = CELL + 1, CELLS, OF_HIDDENS, OF_CELLS, OF_SUMS }; /* going backwards */

typedef struct layer {
    bool is_lstm, is_gru, relu, reverse;
    int64_t steps, batch, size;
    int gates, blocks; /* of `size`, in the hidden weight and in one sequence's sums */
} layer;

static layer layer_of(const tn_job *job) {
    const char *kind = tn_job_string(job, "kind");
    const bool is_lstm = strcmp(kind, "lstm") == 0, is_gru = strcmp(kind, "gru") == 0;
    const int64_t *size = job->inputs[PROJECTED]->shape.size;
    return (layer){.is_lstm = is_lstm,
                   .is_gru = is_gru,
                   .relu = strcmp(kind, "rnn_relu") == 0,
                   .reverse = tn_job_int(job, "reverse"),
                   .steps = size[0],
                   .batch = size[1],
                   .size = job->inputs[HIDDEN_WEIGHT]->shape.size[1],
                   .gates = is_lstm  ? 4
                            : is_gru ? 3
                                     : 1,
                   .blocks = is_lstm || is_gru ? 4 : 1};
}

/* The row, of all [steps, batch], that sequence `b` has in its step `i`. */
static int64_t row_of(const layer *l, int64_t i, int64_t b) {
    return (l->reverse ? l->steps - 1 - i : i) * l->batch + b;
}

/* The state before that step. */
static const double *before(const layer *l, const double *first, const double *all, int64_t i,
                            int64_t b) {
    return i == 0 ? first + b * l->size : all + row_of(l, i - 1, b) * l->size;
}

/* Where in the sums a row of the hidden weight adds its term. */
static int64_t place_of(const layer *l, int64_t row) {
    return l->is_gru && row >= 2 * l->size ? row + l->size : row;
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

/* One unit's gates: input, forget, cell and output; or reset, update, new, and the last's hidden
 * term. */
static void find_gates(const layer *l, const double *sums, double g[4]) {
    g[0] = sigmoid(sums[0]);
    g[1] = sigmoid(sums[l->size]);
    g[3] = l->is_lstm ? sigmoid(sums[3 * l->size]) : sums[3 * l->size];
    g[2] = tanh(sums[2 * l->size] + (l->is_gru ? g[0] * g[3] : 0));
}

static void step_forward(const layer *l, const double *const *in, double *const *out, int64_t i,
                         int64_t b) {
    const int64_t n = l->size, row = row_of(l, i, b);
    const double *h = before(l, in[HIDDEN], out[0], i, b);
    double *sums = out[2] + row * l->blocks * n, g[4];
    for (int64_t r = 0; r < l->gates * n; r++) {
        sums[r] += in[PROJECTED][row * l->gates * n + r];
        sums[place_of(l, r)] +=
            dot(in[HIDDEN_WEIGHT] + r * n, h, n) + (in[HIDDEN_BIAS] ? in[HIDDEN_BIAS][r] : 0);
    }
    for (int64_t j = 0, at = row * n; j < n; j++, at++) {
        if (l->gates > 1) find_gates(l, sums + j, g);
        if (l->is_lstm) {
            out[1][at] = g[1] * before(l, in[CELL], out[1], i, b)[j] + g[0] * g[2];
            out[0][at] = g[3] * tanh(out[1][at]);
        } else if (l->is_gru) {
            out[0][at] = g[2] + g[1] * (h[j] - g[2]);
        } else {
            out[0][at] = !l->relu ? tanh(sums[j]) : sums[j] < 0 ? 0 : sums[j];
        }
    }
}

/* out[1] and out[2] are the gradients of the states after the step, and then of those before it. */
static void step_backward(const layer *l, const double *const *in, double *const *out, int64_t i,
                          int64_t b) {
    const int64_t n = l->size, row = row_of(l, i, b), start = row * l->blocks * n;
    double *of_sums = out[0] + start, *of_hidden = out[1] + b * n, *of_cell = out[2] + b * n, g[4];
    for (int64_t j = 0, at = row * n; j < n; j++, at++) {
        const double dh = of_hidden[j] + (in[OF_HIDDENS] ? in[OF_HIDDENS][at] : 0);
        if (l->gates > 1) find_gates(l, in[SUMS] + start + j, g);
        of_hidden[j] = 0;
        if (l->is_lstm) {
            const double squashed = tanh(in[CELLS][at]);
            const double dc = of_cell[j] + (in[OF_CELLS] ? in[OF_CELLS][at] : 0) +
                              dh * g[3] * (1 - squashed * squashed);
            of_cell[j] = dc * g[1];
            of_sums[j] = dc * g[2] * g[0] * (1 - g[0]);
            of_sums[n + j] = dc * before(l, in[CELL], in[CELLS], i, b)[j] * g[1] * (1 - g[1]);
            of_sums[2 * n + j] = dc * g[0] * (1 - g[2] * g[2]);
            of_sums[3 * n + j] = dh * squashed * g[3] * (1 - g[3]);
        } else if (l->is_gru) {
            const double of_new = dh * (1 - g[1]) * (1 - g[2] * g[2]);
            of_hidden[j] = dh * g[1];
            of_sums[j] = of_new * g[3] * g[0] * (1 - g[0]);
            of_sums[n + j] =
                dh * (before(l, in[HIDDEN], in[HIDDENS], i, b)[j] - g[2]) * g[1] * (1 - g[1]);
            of_sums[2 * n + j] = of_new;
            of_sums[3 * n + j] = of_new * g[0];
        } else {
            const double y = in[HIDDENS][at];
            of_sums[j] = !l->relu ? dh * (1 - y * y) : y <= 0 ? 0 : dh;
        }
    }
    for (int64_t j = 0; in[OF_SUMS] && j < l->blocks * n; j++) of_sums[j] += in[OF_SUMS][start + j];
    for (int64_t r = 0; r < l->gates * n; r++)
        for (int64_t j = 0; j < n; j++)
            of_hidden[j] += of_sums[place_of(l, r)] * in[HIDDEN_WEIGHT][r * n + j];
}

static void forward(const tn_job *job, const double *const *in, double *const *out) {
    const layer l = layer_of(job);
    for (int64_t b = 0; b < l.batch; b++)
        for (int64_t i = 0; i < l.steps && !tn_job_cancelled(job); i++)
            step_forward(&l, in, out, i, b);
}

static void backward(const tn_job *job, const double *const *in, double *const *out) {
    const layer l = layer_of(job);
    for (int64_t b = 0; b < l.batch; b++)
        for (int64_t i = l.steps - 1; i >= 0 && !tn_job_cancelled(job); i--)
            step_backward(&l, in, out, i, b);
}

const tn_kernel *const recurrent_steps_kernels[] = {
    REAL_KERNEL(forward, .op = "recurrent_steps", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "kind reverse"),
    REAL_KERNEL(backward, .op = "recurrent_steps_backward", .dtypes = TN_DTYPES_FLOAT,
                .attributes = "kind reverse"),
    NULL};
