/* A kernel that works along one dimension need not work twice on lines that an expansion repeats.
 */
#ifndef TENON_SIMD_MOVE_REPEATS_H
#define TENON_SIMD_MOVE_REPEATS_H

#include "backends/simd/simd.h"

/* A job cut down to index 0 of the leading dimensions along which its first input is expanded. */
typedef struct distinct_job {
    tn_job job;
    int repeated; /* so many dimensions */
    tn_operand input, outputs[2];
    const tn_operand *input_list[2];
    tn_operand *output_list[2];
} distinct_job;

/* For a job with the attribute "dim", and up to two inputs and two outputs. Gives the job to run:
 * `job` itself if nothing is repeated. */
const tn_job *without_repeats(distinct_job *d, const tn_job *job);

/* Copies what that job wrote to the rest of the outputs. */
void repeat_outputs(const distinct_job *d, const tn_job *job);

#endif
