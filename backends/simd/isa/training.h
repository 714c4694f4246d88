/* The contracts of the micro-kernels for optimisers, for normalising in training, and for recurrent
 * layers. */
#ifndef TENON_SIMD_ISA_TRAINING_H
#define TENON_SIMD_ISA_TRAINING_H

#include <stdbool.h>
#include <stdint.h>

/* One step of Adam or AdamW, from the arrays weight, gradient, exp_avg and exp_avg_sq. It gives
 * three new ones, each of which may be the old one.
 *
 *     g              = gradient + decay * weight
 *     new_exp_avg    = beta1 * exp_avg + (1 - beta1) * g
 *     new_exp_avg_sq = beta2 * exp_avg_sq + (1 - beta2) * g^2
 *     new_weight     = weight_scale * weight
 *                      - step_size * new_exp_avg / (correction * sqrt(new_exp_avg_sq) + eps) */
typedef struct adam_update {
    double beta1, beta2, eps, decay, step_size, correction, weight_scale;
} adam_update;

/* Rows of `width` f32s or f64s that lie `stride` apart, in x, g and out alike. Each column is a
 * channel or, if `planar`, they all are one. The other arrays have a value for each channel. */
typedef struct channel_block {
    int64_t rows, width, stride;
    bool planar;
    const void *x, *g; /* `g` may be NULL */
    const void *centre;

    /* channel_sums: with d = x - centre, the sums of g and of g * d, where no `g` stands for d. */
    void *sums, *products;

    /* channel_affine: out = (x - centre) * scale + shift + g * g_scale. */
    void *out;
    const void *scale, *shift, *g_scale;
} channel_block;

/* Gives rows of the gradient of layer_norm's input or, unless `centred`, rms_norm's, and adds their
 * terms to the other two gradients. */
typedef struct norm_gradient_rows {
    int64_t rows, width;
    bool centred;
    double eps;
    const void *x, *g;  /* [rows, width] */
    const void *weight; /* [width], or NULL */
    void *of_x, *of_weight, *of_bias;
} norm_gradient_rows;

enum { RNN = 1, GRU = 3, LSTM = 4 }; /* each kind of layer is its number of gates */

/* `count` hidden units of one sequence, in one step. The arrays with a part for each gate have them
 * `hidden_size` apart, except `fed`. The sums are as the operator recurrent_steps gives them. */
typedef struct recurrent_units {
    int gates;
    bool relu; /* the candidate's activation, else tanh */
    int64_t count, hidden_size;
    const float *hidden, *cell;   /* before the step */
    float *new_hidden, *new_cell; /* after it; `new_cell` may be `cell` */
    float *sums;                  /* going forwards, it may be NULL */

    /* Forwards: the input's and the hidden state's terms of each gate, the latter NC apart. */
    const float *projected, *fed;

    /* Backwards, `fed` is the gradient that comes through the hidden weight. `carried` is what
     * passes the step by, and is updated: the gradient of an LSTM's cell or of a GRU's state. */
    const float *of_hidden, *of_cell; /* from outside; either may be NULL */
    float *carried, *of_sums;
} recurrent_units;

#endif
