/* What the kernels of recurrent layers share: the steps, forwards.
 *
 * Where there are sequences enough, a task takes some through all the steps, and no thread waits
 * for another. Otherwise the threads share each step, and a task has the same run of hidden units
 * in every gate, so that its part of the recurrent weights stays in one core's cache. */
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
    float *states[2];    /* the hidden state before even and odd steps, each [batch, hidden_size] */
    float *cell;         /* [batch, hidden_size] */
    float *out;          /* [steps, batch, hidden_size] */
    float *cells, *sums; /* of every step, as recurrent_steps gives them; or NULL */

    /* Set by recurrence_lay_out. */
    enum { ON_ONE_THREAD, SHARING_STEPS, SHARING_SEQUENCES } sharing;
    int64_t row_blocks;
} recurrence;

/* Some sequences, and some hidden units of each, in one step. */
typedef struct step_block {
    int64_t step, first, rows, unit, count;
    int64_t next_unit; /* that this thread will likely take next */
} step_block;

/* Takes the memory of `states`. */
void recurrence_lay_out(recurrence *r, int threads, scratch *memory);

/* The recurrent weights [gates * hidden_size, hidden_size], to pack. */
weight_source recurrence_weights(const recurrence *r, const float *data);

/* From the states in states[0] and `cell`, where the last ones end up too. */
void recurrence_run(const tn_job *job, recurrence *r);

/* Visits each block of so many steps, after all of its sequences' blocks in the step before. */
typedef void block_visitor(const void *context, const step_block *block);
void for_each_step(const tn_job *job, const recurrence *r, int64_t steps, block_visitor *visit,
                   const void *context);

static inline int64_t time_of(const recurrence *r, int64_t step) {
    return r->reverse ? r->steps - 1 - step : step;
}

/* Asks for a block's part of rows that lie `stride` apart. They are too short, and too far apart,
 * for the processor to see them coming. */
void prefetch_block(const float *first, int64_t stride, const step_block *block);

/* The blocks of hidden_size in one sequence's sums. */
static inline int sum_blocks_of(const recurrence *r) { return r->gates == RNN ? 1 : LSTM; }

#endif
