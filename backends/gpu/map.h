/* The host's side of the kernel `map`, which evaluates an expression over strided operands. */
#ifndef TENON_GPU_MAP_H
#define TENON_GPU_MAP_H

#include <tenon/expression.h>

#include "backends/gpu/operators.h"

/* An expression, compiled for the kernel's accumulator and its few registers. */
typedef struct map_code {
    tn_dtype dtype; /* that it computes in */
    int step_count, constant_count;
    map_step steps[MAP_STEPS];
    uint64_t constants[MAP_CONSTANTS];
} map_code;

/* Gives false if the kernel lacks a function, or has too few steps, inputs, constants or
 * registers. */
bool map_compile(map_code *code, const tn_expression *e, tn_dtype dtype);

/* The code that only loads input 0. */
static inline map_code map_copy_code(tn_dtype dtype) {
    return (map_code){
        .dtype = dtype, .step_count = 1, .steps = {{.op = OP_LOAD, .source = SOURCE_INPUT}}};
}

/* Inputs broadcast to the output, and may be NULL, or the output itself. */
tn_status map_run(const tn_job *job, const map_code *code, const tn_operand *output,
                  const tn_operand *const *inputs, int input_count);

/* The output, as operand 0, and the inputs broadcast to it; or a part of those. The walk is in the
 * order of the output's memory, so that neighbours write neighbours. */
typedef struct region {
    tn_walk walk;
    tn_dtype dtypes[WALK_OPERANDS];
    gpu_memory buffers[WALK_OPERANDS];
} region;

void region_init(region *whole, const tn_operand *output, const tn_operand *const *inputs,
                 int input_count);

/* Calls `launch` for pieces that together are the region, each small enough for 32-bit offsets. */
typedef tn_status piece_launcher(const tn_job *job, const region *piece, const map_code *code);
tn_status launch_in_pieces(const tn_job *job, const region *whole, piece_launcher *launch,
                           const map_code *code);

piece_launcher map_launch_piece;

#endif
