/* What GEMMs and convolutions share: tiling, split-K, scratch memory and the epilogue. */
#include "backends/gpu/layer.h"

#include <math.h>
#include <string.h>

enum {
    TILES_PER_UNIT = 4, /* enough to keep a compute unit busy while some wait at a barrier */
    MIN_K_PER_SPLIT = 4 * TILE_K,
    MAX_SPLITS = 64,
    WORKSPACE_ALIGNMENT = 256
};

_Static_assert(RESIDUAL_FIRST == (int)TN_RESIDUAL_FIRST && RESIDUAL_LAST == (int)TN_RESIDUAL_LAST,
               "the kernels number the residual's places alike");

int activation_of(const tn_elementwise *f) {
    switch (f->kind) {
    case TN_ELEMENTWISE_CLAMP: return ACTIVATION_CLAMP;
    case TN_ELEMENTWISE_GELU: return ACTIVATION_GELU;
    case TN_ELEMENTWISE_GELU_TANH: return ACTIVATION_GELU_TANH;
    case TN_ELEMENTWISE_SILU: return ACTIVATION_SILU;
    case TN_ELEMENTWISE_HARDSWISH: return ACTIVATION_HARDSWISH;
    default: return ACTIVATION_NONE;
    }
}

/* That of a claim, or else one that does nothing. */
static const tn_epilogue *epilogue_of(const tn_job *job) {
    static const tn_epilogue none = {.size = sizeof none};
    return job->prepared ? job->prepared : &none;
}

gpu_epilogue layer_epilogue(const tn_job *job) {
    const tn_epilogue *e = epilogue_of(job);
    gpu_epilogue a = {.dtype = job->dtype,
                      .has_bias = optional_input(job, LAYER_BIAS) != NULL,
                      .activation = activation_of(&e->activation),
                      .residual = (int32_t)e->residual};
    if (a.activation == ACTIVATION_CLAMP) {
        a.low = number_bits(job->dtype, e->activation.p);
        a.high = number_bits(job->dtype, e->activation.q);
    }
    return a;
}

layer layer_of(const tn_job *job, int64_t batch, int64_t m, int64_t n, int64_t k) {
    return layer_with_tiles(job, TILE, batch, m, n, k);
}

layer layer_with_tiles(const tn_job *job, int rows, int64_t batch, int64_t m, int64_t n,
                       int64_t k) {
    int64_t tiles = batch * divide_up(m, rows) * divide_up(n, TILE);
    int64_t wanted = (int64_t)TILES_PER_UNIT * gpu_traits_of(job->device)->compute_units;
    int64_t splits = min(min(wanted / max(tiles, 1), k / MIN_K_PER_SPLIT), MAX_SPLITS);
    int64_t k_per_split = max(divide_up(k, max(splits, 1) * TILE_K), 1) * TILE_K;
    return (layer){.channels = n,
                   .plane = 1,
                   .tiling = {.epilogue = layer_epilogue(job),
                              .m = (int32_t)m,
                              .n = (int32_t)n,
                              .k = (int32_t)k,
                              .splits = (int32_t)max(divide_up(k, k_per_split), 1),
                              .k_per_split = (int32_t)k_per_split,
                              .count = (int32_t)(batch * m * n)},
                   .tiles = tiles};
}

static tn_dims wanted_shape(const tn_job *job, const layer *l, int input) {
    return input == LAYER_BIAS ? TN_DIMS(l->channels) : job->outputs[0]->shape;
}

/* The scratch that the bias or the residual needs to become contiguous and whole. */
static size_t staged_bytes(const tn_job *job, const layer *l, int input) {
    const tn_operand *x = optional_input(job, input);
    tn_dims shape = wanted_shape(job, l, input);
    int64_t count = tn_dims_product(&shape);
    if (!x || (x->flags & TN_OPERAND_CONTIGUOUS && count_of(x) == count)) return 0;
    return (size_t)divide_up(count * (int64_t)bytes_of(job->dtype), WORKSPACE_ALIGNMENT) *
           WORKSPACE_ALIGNMENT;
}

/* Room for cuBLAS to split k sixteen ways, up to the size that NVIDIA recommends. */
size_t layer_workspace_bytes(const tn_job *job, const layer *l) {
    int capability = gpu_traits_of(job->device)->capability;
    int64_t wanted = max((int64_t)l->tiling.count * 16 * (int64_t)sizeof(float), 128 << 10);
    if (!capability || !tn_dtype_in(job->dtype, TN_DTYPES_FLOAT)) return 0;
    return (size_t)min(wanted, capability >= 90 ? 32 << 20 : 4 << 20);
}

size_t layer_scratch_bytes(const tn_job *job, const layer *l) {
    const int64_t sums = l->tiling.splits > 1 ? (int64_t)l->tiling.splits * l->tiling.count : 0;
    return staged_bytes(job, l, LAYER_BIAS) + staged_bytes(job, l, LAYER_RESIDUAL) +
           (size_t)max(sums * (int64_t)bytes_of(number_dtype(job->dtype)),
                       (int64_t)layer_workspace_bytes(job, l));
}

static gpu_memory stage(const tn_job *job, const layer *l, int input, size_t *used) {
    size_t bytes = staged_bytes(job, l, input);
    if (!bytes) return memory_of(optional_input(job, input));
    tn_dims shape = wanted_shape(job, l, input);
    tn_operand staged = scratch_operand(job, *used, job->dtype, &shape);
    gpu_copy(job, &staged, job->inputs[input]);
    *used += bytes;
    return memory_of(&staged);
}

tn_status layer_start(const tn_job *job, layer *l) {
    size_t used = 0;
    gpu_memory bias = stage(job, l, LAYER_BIAS, &used);
    gpu_memory residual = stage(job, l, LAYER_RESIDUAL, &used);
    l->work =
        (gpu_work){.variant = variant_of(job->dtype),
                   .buffers = {memory_of(job->outputs[0]), memory_of(job->inputs[LAYER_INPUT]),
                               memory_of(job->inputs[LAYER_WEIGHT]), bias, residual}};
    l->spare = scratch_at(job, used);
    if (l->tiling.splits > 1) l->work.buffers[5] = l->spare;
    return tn_scope_status(job->scope);
}

/* Partial sums are few and wide, so they gain more from many work-items than from packs. */
static int finish_width(const tn_job *job, const layer *l, int splits) {
    const int pack = gpu_pack_of(job->dtype);
    bool fits = splits <= 0 && tn_dtype_in(job->dtype, TN_DTYPES_FLOAT) &&
                (l->plane == 1 ? l->channels : l->plane) % pack == 0;
    static const int accessed[] = {0, 3, 4};
    for (int i = 0; i < 3; i++)
        fits &= gpu_is_aligned(l->work.buffers[accessed[i]], GPU_PACK_BYTES);
    return fits ? pack : 1;
}

tn_status layer_finish(const tn_job *job, const layer *l, gpu_epilogue epilogue, int splits) {
    finish_arguments a = {epilogue, (uint32_t)l->tiling.count, splits, divisor_of(l->plane),
                          divisor_of(l->channels)};
    const int width = finish_width(job, l, splits);
    gpu_work work = {PROGRAM_FINISH_LAYER, l->work.variant, divide_up(a.count / width, GROUP_SIZE),
                     .defines = {{"PACKED", width > 1}}};
    memcpy(work.buffers, l->work.buffers, sizeof work.buffers);
    work.buffers[1] = work.buffers[2] = (gpu_memory){0};
    return gpu_run(job, &work, &a, sizeof a);
}

tn_status layer_run_tiles(const tn_job *job, const layer *l, gpu_program program,
                          const void *arguments, size_t bytes) {
    gpu_work work = l->work;
    work.program = program;
    work.groups = l->tiles * l->tiling.splits;
    tn_status status = gpu_run(job, &work, arguments, bytes);
    return l->tiling.splits > 1 ? layer_finish(job, l, l->tiling.epilogue, l->tiling.splits)
                                : status;
}

/* A 16-bit product that was rounded before its bias could overflow where the sum does not. */
static tn_status accumulate_on_bias(const tn_job *job, const layer *l, gpu_gemm gemm) {
    if (layer_finish(job, l, (gpu_epilogue){.dtype = job->dtype, .has_bias = true}, FROM_ZERO) !=
        TN_OK)
        return tn_scope_status(job->scope);
    gemm.bias = (gpu_memory){0};
    gemm.activation = GPU_IDENTITY;
    gemm.must_fuse = false;
    gemm.accumulates = true;
    return gpu_driver.gemm(job->scope, job->device, job->stream, &gemm, &(bool){false});
}

bool layer_run_gemm(const tn_job *job, const layer *l, gpu_gemm gemm) {
    if (gemm.k == 0 || !tn_dtype_in(job->dtype, TN_DTYPES_FLOAT)) return false;
    const tn_epilogue *e = epilogue_of(job);
    gpu_epilogue rest = l->tiling.epilogue;
    bool is_relu = e->activation.kind == TN_ELEMENTWISE_CLAMP && e->activation.p == 0 &&
                   e->activation.q == INFINITY && e->residual != TN_RESIDUAL_FIRST;
    gemm.dtype = job->dtype;
    gemm.may_round =
        tn_scope_precision(job->scope) == TN_PRECISION_FAST && gemm.k >= GPU_MIN_ROUNDED_SUM;
    gemm.c = (gpu_matrix){l->work.buffers[0], false, gemm.n, gemm.m * gemm.n};
    gemm.bias = l->work.buffers[3];
    gemm.workspace = l->spare;
    gemm.workspace_bytes = layer_workspace_bytes(job, l);
    gemm.activation = is_relu ? GPU_RELU : GPU_IDENTITY;

    gemm.must_fuse = rest.has_bias && bytes_of(job->dtype) == 2;

    bool applied = false;
    tn_status status = gpu_driver.gemm(job->scope, job->device, job->stream, &gemm, &applied);
    if (status != TN_OK && gemm.must_fuse && gpu_driver.multiplies_halves) {
        status = accumulate_on_bias(job, l, gemm);
        rest.has_bias = false;
    }
    if (status != TN_OK) return tn_scope_status(job->scope) != TN_OK;
    if (applied) rest.has_bias = false;
    if (applied && is_relu) rest.activation = ACTIVATION_NONE;
    if (rest.has_bias || rest.activation || rest.residual) layer_finish(job, l, rest, FROM_OUTPUT);
    return true;
}
