/* Formulas: the steps of the kernel `map`, and the tensors that it walks together. */
#ifndef TENON_GPU_FORMULA_H
#define TENON_GPU_FORMULA_H

#include "backends/gpu/operators.h"

/* Starts zeroed but for the dtype that it computes in. */
typedef struct formula {
    tn_dtype dtype;
    int step_count, constant_count;
    bool overflowed; /* it needed more steps or constants than the kernel has */
    map_step steps[MAP_STEPS];
    uint64_t constants[MAP_CONSTANTS];
} formula;

enum { SOURCE_ABSENT = -1, MAX_SOURCES = 3 };

void formula_step(formula *f, int op, int source);

/* Rounds the result so far to the dtype, as if it had been stored. */
void formula_round(formula *f);

/* Gives the source that stands for the value. */
int formula_constant(formula *f, double value);

/* Adds the steps of an elementwise operator, given as a job with its attributes and its kernel's
 * `data`. The third source of `clamp` must not be the result so far. */
void formula_apply(formula *f, const tn_job *call, const int sources[MAX_SOURCES]);

/* Inputs broadcast to the output, and may be NULL, or the output itself. */
tn_status formula_run(const tn_job *job, const formula *f, const tn_operand *output,
                      const tn_operand *const *inputs, int input_count);

/* The output, and the inputs broadcast to it. */
typedef struct sweep {
    space space;
    int count; /* of operands */
    tn_dtype dtypes[WALK_OPERANDS];
    gpu_memory buffers[WALK_OPERANDS];
} sweep;

sweep sweep_of(const tn_operand *output, const tn_operand *const *inputs, int input_count);

/* Calls `visit` for pieces that together are the sweep, each small enough for 32-bit offsets. */
typedef tn_status sweep_visitor(const tn_job *job, const sweep *piece, const void *context);
tn_status sweep_in_pieces(const tn_job *job, const sweep *whole, sweep_visitor *visit,
                          const void *context);

/* A sweep_visitor whose context is a formula. */
sweep_visitor formula_run_piece;

#endif
