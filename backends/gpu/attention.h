/* What attention's forward and backward passes share on the host. */
#ifndef TENON_GPU_ATTENTION_H
#define TENON_GPU_ATTENTION_H

#include "backends/gpu/operators.h"

#include "backends/gpu/kernels/attention_arguments.h"

/* The kernels' HEAD, ROWS and STEP; see kernels/attention_tiles.cl. */
typedef struct attention_tiling {
    bool on_tensor_cores;
    int head, rows, step;
    int local_bytes;
} attention_tiling;

typedef struct attention {
    const tn_operand *operands[ATTENTION_SCRATCH]; /* NULL if absent */
    attention_arguments arguments;
    attention_tiling tiling;
    bool is_masked; /* the kernels' MASKED */
} attention;

static inline int64_t size_from_end(const tn_operand *x, int back) {
    return x->shape.size[x->shape.rank - back];
}

/* Given the operands, describes them and the job's attributes. With `packs_heads`, heads that share
 * their keys and values become one matrix. False if the kernels' counts cannot hold the sizes. */
bool attention_describe(const tn_job *job, attention *x, int64_t queries, bool packs_heads);

/* For the forward pass, which keeps one tile, or the backward pass, which keeps two. False if the
 * heads are too wide for the device. */
bool attention_choose_tiling(const tn_job *job, attention *x, int kept_tiles);

/* Cuts so many rows into blocks, and gives the launch of a tiled kernel on them. The caller adds a
 * define to the ATTENTION_DEFINES that it has. */
enum { ATTENTION_DEFINES = 5 };
gpu_work attention_work(const tn_job *job, attention *x, bool is_backward, int64_t rows);

/* In `reshape`: asks for an output whose tokens lie among its batch dimensions as those of `like`
 * do, so that putting the heads side by side again is a view. */
void attention_order_output(tn_job *job, int output, const tn_operand *like, bool heads_are_inner);

#endif
