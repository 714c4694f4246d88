/* What the kernels of recurrent layers share: the steps, forwards.
 *
 * In each step a task has the same run of hidden units in every gate, so its part of the recurrent
 * weights stays in one core's cache. */
#ifndef TENON_SIMD_OPS_RECURRENT_H
#define TENON_SIMD_OPS_RECURRENT_H

#include "backends/simd/gemm/gemm.h"

enum { BLOCK_ROWS = 6 * MR }; /* the most sequences in a task */

typedef struct recurrence {
    int gates;
    bool relu, reverse;
    int64_t steps, batch, hidden_size;
    const float *weights, *bias; /* recurrent; a packed B for each gate */
    const float *lifted;         /* those weights times LIFT, or NULL */
    const int64_t *lengths;      /* or NULL */
    const float *projected;      /* [steps, batch, gates, hidden_size] */
    float *states[2];    /* the hidden state before and after the step, each [batch, hidden_size] */
    float *cell;         /* [batch, hidden_size] */
    float *out;          /* [steps, batch, hidden_size] */
    float *cells, *sums; /* of every step, as recurrent_steps gives them; or NULL */
    int64_t time;

    /* Set by recurrence_lay_out. */
    bool is_parallel;
    int64_t row_blocks;
} recurrence;

/* A task's sequences, and its hidden units in each. */
typedef struct step_block {
    int64_t first, rows, unit, count;
} step_block;

/* Takes the memory of `states`. */
void recurrence_lay_out(recurrence *r, int threads, scratch *memory);

/* The recurrent weights [gates * hidden_size, hidden_size], to pack. */
weight_source recurrence_weights(const recurrence *r, const float *data);

/* From the states in states[0] and `cell`, where the last ones end up too. */
void recurrence_run(const tn_job *job, recurrence *r);

/* Calls `task` once for each block of one step. */
void recurrence_step(const tn_job *job, const recurrence *r, tn_task *task, void *context);
step_block recurrence_block(const recurrence *r, int64_t index);

/* The blocks of hidden_size in one sequence's sums. */
static inline int sum_blocks_of(const recurrence *r) { return r->gates == RNN ? 1 : LSTM; }

#endif
