/* Layers: a GEMM or a convolution, with a bias and whatever a claim has fused after it. */
#ifndef TENON_GPU_LAYER_H
#define TENON_GPU_LAYER_H

#include <tenon/epilogue.h>

#include "backends/gpu/operators.h"

/* A layer's inputs. An operator by itself has only the first few. */
enum {
    LAYER_INPUT = TN_LAYER_INPUT,
    LAYER_WEIGHT = TN_LAYER_WEIGHT,
    LAYER_BIAS = TN_LAYER_BIAS,
    LAYER_PADS = TN_LAYER_PADS,
    LAYER_RESIDUAL = TN_LAYER_RESIDUAL
};

/* The kernels' ACTIVATION_ for a function; ACTIVATION_NONE for one that they lack. */
int activation_of(const tn_elementwise *f);

static inline bool accepts_activation(const tn_elementwise *f) {
    return activation_of(f) != ACTIVATION_NONE;
}

/* The output is [any, channels, plane]. */
typedef struct layer {
    int64_t channels, plane;
    gpu_tiling tiling;
    int64_t tiles;    /* of the whole batch, for one split of k */
    gpu_work work;    /* its variant and buffers, once started */
    gpu_memory spare; /* scratch, for partial sums or for the vendor's library */
} layer;

/* `batch` GEMMs of [m, k] and [k, n]. If there are too few tiles for the device, k is split. */
layer layer_of(const tn_job *job, int64_t batch, int64_t m, int64_t n, int64_t k);

/* The same with tiles of so many rows, and not TILE. */
layer layer_with_tiles(const tn_job *job, int rows, int64_t batch, int64_t m, int64_t n, int64_t k);

/* The job's bias, and the epilogue that job->prepared starts with, for the kernels. */
gpu_epilogue layer_epilogue(const tn_job *job);

/* What the vendor's GEMM needs at `spare`. */
size_t layer_workspace_bytes(const tn_job *job, const layer *l);

/* The scratch that layer_start needs. */
size_t layer_scratch_bytes(const tn_job *job, const layer *l);

/* For `run`: makes the bias and the residual contiguous, and fills in the buffers. */
tn_status layer_start(const tn_job *job, layer *l);

/* Applies an epilogue to the sum of so many partial sums, or to FROM_OUTPUT or FROM_ZERO. */
tn_status layer_finish(const tn_job *job, const layer *l, gpu_epilogue epilogue, int splits);

/* Launches a tiled kernel, and adds up its splits. */
tn_status layer_run_tiles(const tn_job *job, const layer *l, gpu_program program,
                          const void *arguments, size_t bytes);

/* Offers the GEMM, of which only the sizes, A and B are set, to the vendor's library. True if that
 * took it or the scope has failed. */
bool layer_run_gemm(const tn_job *job, const layer *l, gpu_gemm gemm);

#endif
