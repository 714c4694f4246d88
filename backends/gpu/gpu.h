/* The inside of the shared GPU code: launching kernels, and describing tensors to them. */
#ifndef TENON_GPU_GPU_H
#define TENON_GPU_GPU_H

#include <tenon/walk.h>

#include "backends/gpu/driver.h"
#include "backends/gpu/kernels/arguments.h"

typedef enum gpu_program {
#define PROGRAM(identifier, ...) PROGRAM_##identifier,
#include "backends/gpu/programs.def"
#undef PROGRAM
    PROGRAM_COUNT
} gpu_program;

const gpu_traits *gpu_traits_of(int device);

bool gpu_all_have_f64(void);

/* False for a program that needs CUDA, or a later compute capability than the device's. */
bool gpu_has_program(int device, gpu_program program);

/* The disk cache, whose failures are no errors. gpu_cache_read gives a binary from tn_alloc. */
void *gpu_cache_read(const char *identity, const char *source, size_t *bytes);
void gpu_cache_write(const char *identity, const char *source, const void *binary, size_t bytes);

/* A macro that a kernel is compiled with. Its name is a string literal. */
enum { GPU_DEFINES = 12 };
typedef struct gpu_define {
    const char *name;
    int value;
} gpu_define;

typedef struct gpu_work {
    gpu_program program;
    int variant;
    int64_t groups; /* nothing is launched for 0 */
    gpu_memory buffers[GPU_BUFFERS];
    bool may_fault;    /* the last buffer becomes the record for its fault */
    bool starts_early; /* it follows the rules of early.cl */
    int group_size;    /* 0 stands for GROUP_SIZE, which is also the most on OpenCL */
    int local_bytes;   /* for DYNAMIC_LOCAL */
    gpu_define defines[GPU_DEFINES];
    const void *key; /* what a generated program is written from; it is compared as bytes */
    size_t key_bytes;
    const gpu_memory *more_buffers; /* for MORE_BUFFER; their count must follow from the key */
    int more_buffer_count;
} gpu_work;

static inline int group_size_of(const gpu_work *work) {
    return work->group_size ? work->group_size : GROUP_SIZE;
}

/* A work's kernel, compiled or loaded from the disk cache when first needed. A program that has no
 * variant for f32, f16 or bf16 serves that with VARIANT_MIXED. */
tn_status gpu_find_kernel(tn_scope *s, int device, const gpu_work *work, void **kernel);

/* Queues a kernel on the job's stream, unless the scope has failed. */
tn_status gpu_run(const tn_job *job, const gpu_work *work, const void *arguments, size_t bytes);

/* Whether an operand is too large for the kernels' 32-bit offsets; and failing if a job's is. */
bool gpu_is_too_large(const tn_operand *x);
tn_status gpu_check_sizes(const tn_job *job);

/* TN_PRECISION_FAST leaves shorter sums of products alone. They are geometry or outer products,
 * which are cheap and need their precision. */
enum { GPU_MIN_ROUNDED_SUM = 16 };

static inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }
static inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t count_of(const tn_operand *x) { return tn_dims_product(&x->shape); }
static inline size_t bytes_of(tn_dtype dtype) { return (size_t)tn_dtype_bits(dtype) / 8; }

/* An input of the job, or NULL if it has no such. */
static inline const tn_operand *optional_input(const tn_job *job, int index) {
    return index < job->input_count && tn_operand_present(job->inputs[index]) ? job->inputs[index]
                                                                              : NULL;
}

static inline gpu_memory memory_of(const tn_operand *x) {
    return x ? (gpu_memory){x->buffer, x->offset} : (gpu_memory){NULL, 0};
}

/* The widest access to memory, and how many elements it holds. */
enum { GPU_PACK_BYTES = 16 };
static inline int gpu_pack_of(tn_dtype dtype) { return GPU_PACK_BYTES / (int)bytes_of(dtype); }

/* Whether a place is a multiple of `bytes`, a power of two up to 128. An absent one is. OpenCL's
 * buffers start at such a multiple. */
static inline bool gpu_is_aligned(gpu_memory memory, size_t bytes) {
    const uintptr_t start =
        gpu_driver.devices->buffers_are_addresses ? (uintptr_t)memory.buffer : 0;
    return !memory.buffer || ((start + memory.offset) & (bytes - 1)) == 0;
}

static inline gpu_memory scratch_at(const tn_job *job, size_t offset) {
    return (gpu_memory){job->scratch->buffer, job->scratch->offset + offset};
}

/* The variant that computes in a dtype, and the dtype that holds that variant's numbers. */
int variant_of(tn_dtype dtype);
tn_dtype number_dtype(tn_dtype dtype);

/* For kernels that only move elements: f32 or an unsigned integer, of the same size. */
tn_dtype moving_dtype(tn_dtype dtype);

/* A value, and the lowest or highest of a dtype, as the bits of a number of the dtype's variant. */
uint64_t number_bits(tn_dtype dtype, double value);
uint64_t limit_bits(tn_dtype dtype, bool highest);

/* The attribute `dim`, counted from the front of `x`; 0 for a scalar. */
int job_dim(const tn_job *job, const tn_operand *x);

/* The product of the sizes from dimension `first` up to `end`. */
int64_t size_between(const tn_dims *shape, int first, int end);

/* The stride of `x`, which may be NULL, in a dimension counted from the end (1 is the last). It is
 * 0 wherever `x` broadcasts. */
int64_t stride_from_end(const tn_operand *x, int back);

gpu_divisor divisor_of(int64_t size);

/* Describes dimension `dim` of a walk, or all of its dimensions, to a kernel. They go outside those
 * that `to`, which starts zeroed, already has. */
void walk_add(gpu_walk *to, const tn_walk *from, int dim);
void walk_add_all(gpu_walk *to, const tn_walk *from);

/* An operand's stride in the innermost dimension; 0 for a single element. */
static inline int64_t inner_stride(const tn_walk *walk, int operand) {
    return walk->total == 1 ? 0 : walk->stride[walk->rank - 1][operand];
}

/* `lines_are_adjacent`: the next line lies nearer in memory than a line's next element. */
gpu_team choose_team(int64_t lines, int64_t length, bool lines_are_adjacent);

static inline int64_t groups_for_teams(gpu_team team, int64_t lines) {
    return divide_up(lines, GROUP_SIZE / team.size);
}

/* Copies `from`, broadcast and converted, into `to`. Both may have any strides and size. */
tn_status gpu_copy(const tn_job *job, const tn_operand *to, const tn_operand *from);

/* A contiguous operand in the job's scratch. */
tn_operand scratch_operand(const tn_job *job, size_t offset, tn_dtype dtype, const tn_dims *shape);

#endif
