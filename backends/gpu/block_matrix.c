/* The layout that each kind of weight is repacked into, and the lookup of its rows. */
#include "backends/gpu/block_matrix.h"

#include <string.h>

enum { PLANE_ALIGNMENT = 256, SUPERBLOCK = 8 };

typedef struct gguf_format {
    const char *name;
    int bytes, scales;
    block_field low, high;
    int zero, levels, scale_at, minimum_at, groups, groups_at;
} gguf_format;

static const gguf_format formats[] = {
    {"q4_0", 18, SCALES_F16, {2, 4, 4}, .zero = 8},
    {"q4_1", 20, SCALES_F16_MINIMUM, {4, 4, 4}, .minimum_at = 2},
    {"q5_0", 22, SCALES_F16, {6, 4, 4}, {2, 1, 0}, .zero = 16},
    {"q5_1", 24, SCALES_F16_MINIMUM, {8, 4, 4}, {4, 1, 0}, .minimum_at = 2},
    {"q8_0", 34, SCALES_F16, .low = {2, 8, 0}},
    {"iq4_nl", 18, SCALES_F16, {2, 4, 4}, .levels = LEVELS_IQ4},
    {"mxfp4", 17, SCALES_BF16, {1, 4, 4}, .levels = LEVELS_FP4},
    {"q2_k",
     84,
     SCALES_SUPER_BOTH,
     {16, 2, 5},
     .scale_at = 80,
     .minimum_at = 82,
     .groups = GROUPS_Q2},
    {"q3_k",
     110,
     SCALES_SUPER_HALVES,
     {32, 2, 5},
     {0, 1, 5},
     .zero = 4,
     .scale_at = 108,
     .groups = GROUPS_Q3,
     .groups_at = 96},
    {"q4_k",
     144,
     SCALES_SUPER_MINIMUM,
     {16, 4, 5},
     .minimum_at = 2,
     .groups = GROUPS_Q4,
     .groups_at = 4},
    {"q5_k",
     176,
     SCALES_SUPER_MINIMUM,
     {48, 4, 5},
     {16, 1, 5},
     .minimum_at = 2,
     .groups = GROUPS_Q4,
     .groups_at = 4},
    {"q6_k",
     210,
     SCALES_SUPER_HALVES,
     {0, 4, 6},
     {128, 2, 5},
     .zero = 32,
     .scale_at = 208,
     .groups = GROUPS_Q6,
     .groups_at = 192},
};

static void set_zero(block_source_arguments *a, float zero) {
    a->planes.zero_bits = (int32_t)number_bits(TN_F32, zero);
}

static bool describe_gguf(const block_weight *w, block_source_arguments *a) {
    const gguf_format *f = formats, *end = formats + sizeof formats / sizeof *formats;
    while (f < end && strcmp(f->name, w->format) != 0) f++;
    if (f == end) return false;
    a->planes.layout = BLOCK_LAYOUT(f->low.bits, f->high.bits, f->scales, f->levels);
    a->columns = a->columns / f->bytes * BLOCK_COLUMNS * (f->groups ? SUPERBLOCK : 1);
    a->block_bytes = f->bytes;
    a->low = f->low;
    a->high = f->high;
    a->scale_at = f->scale_at;
    a->minimum_at = f->minimum_at;
    a->groups = f->groups;
    a->groups_at = f->groups_at;
    set_zero(a, (float)f->zero);
    return true;
}

static bool is_narrow_float(tn_dtype dtype) {
    return dtype == TN_F32 || dtype == TN_F16 || dtype == TN_BF16;
}

static bool is_readable(tn_dtype dtype) {
    return is_narrow_float(dtype) || tn_dtype_in(dtype, TN_DTYPES_INTEGER) || dtype == TN_I4 ||
           dtype == TN_U4 || dtype == TN_I2 || dtype == TN_U2;
}

/* Codes of fewer than 8 bits are kept unsigned, and those of 8 signed, as the dot product takes
 * them. A scale must cover whole halves of blocks. */
static bool describe_integers(const block_weight *w, block_source_arguments *a) {
    const int bits = tn_dtype_bits(w->dtype);
    const int64_t size = w->block_size >= a->columns ? GPU_MAX_ELEMENTS : w->block_size;
    if (size % (BLOCK_COLUMNS / 2) || !is_narrow_float(w->scale_dtype) ||
        (w->zero_dtype && !is_readable(w->zero_dtype)))
        return false;
    const int scales = size % BLOCK_COLUMNS       ? SCALES_F32_HALVES
                       : w->zero_dtype            ? SCALES_F32_ZERO
                       : w->scale_dtype == TN_F16 ? SCALES_F16
                                                  : SCALES_F32;
    a->planes.layout = BLOCK_LAYOUT(bits, 0, scales, LEVELS_PLAIN);
    a->code_shift = w->dtype == TN_U8 ? -128 : w->dtype == TN_I4 ? 8 : w->dtype == TN_I2 ? 2 : 0;
    a->scale_dtype = w->scale_dtype;
    a->zero_dtype = w->zero_dtype;
    a->has_one_zero = w->has_one_zero;
    a->block_size = (int32_t)size;
    a->scale_count = (int32_t)divide_up(a->columns, size);
    set_zero(a, w->known_zero + (float)a->code_shift);
    return true;
}

static uint64_t take_plane(size_t *bytes, int64_t size) {
    const size_t start = *bytes;
    *bytes += (size_t)divide_up(size, PLANE_ALIGNMENT) * PLANE_ALIGNMENT;
    return start;
}

bool block_describe(const block_weight *w, block_source_arguments *a, size_t *bytes) {
    memset(a, 0, sizeof *a); /* it is compared as bytes */
    a->count = w->shape.size[0];
    a->columns = w->shape.size[1];
    a->code_dtype = w->dtype;
    if (a->count < 0 || a->count > GPU_MAX_ELEMENTS || a->columns < 0 ||
        a->columns > GPU_MAX_ELEMENTS / 8)
        return false;
    if (*w->format       ? !describe_gguf(w, a)
        : w->scale_dtype ? !describe_integers(w, a)
                         : !is_narrow_float(w->dtype))
        return false;
    if (!a->planes.layout)
        a->planes.layout = BLOCK_LAYOUT(tn_dtype_bits(w->dtype), 0, SCALES_NONE,
                                        w->dtype == TN_BF16 ? LEVELS_BF16 : LEVELS_PLAIN);
    block_planes *p = &a->planes;
    p->rows = (int32_t)a->count;
    p->blocks = (int32_t)divide_up(a->columns, BLOCK_COLUMNS);
    const int64_t blocks = a->count * p->blocks;
    if (blocks > GPU_MAX_ELEMENTS) return false;
    p->low = take_plane(bytes, blocks * 4 * LOW_BITS(p->layout));
    p->high = take_plane(bytes, blocks * 4 * HIGH_BITS(p->layout));
    p->scales = take_plane(bytes, blocks * SCALE_BYTES(SCALES_OF(p->layout)));
    p->supers = take_plane(bytes, a->groups ? blocks / SUPERBLOCK * 4 : 0);
    return true;
}

static gpu_work source_work(const block_source_arguments *a, gpu_memory to, const gpu_memory *parts,
                            bool looks_up) {
    return (gpu_work){PROGRAM_BLOCK_SOURCE,
                      VARIANT_F32,
                      divide_up(a->count * a->planes.blocks, GROUP_SIZE),
                      {to, parts[0], parts[1], parts[2]},
                      .may_fault = looks_up,
                      .defines = {{"LOOKS_UP", looks_up}}};
}

tn_status block_repack(const tn_job *job, const block_source_arguments *source, gpu_memory planes,
                       const gpu_memory parts[3]) {
    const gpu_work work = source_work(source, planes, parts, false);
    return gpu_run(job, &work, source, sizeof *source);
}

/* What follows runs the operators by themselves, on a weight that may differ in each call. */

static bool describe_job(const tn_job *job, block_source_arguments *source, size_t *bytes) {
    const tn_operand *scales = optional_input(job, BLOCKS_SCALES);
    const tn_operand *zeros = optional_input(job, BLOCKS_ZEROS);
    block_weight w = {.format = tn_job_string(job, "format"),
                      .block_size = tn_job_int(job, "block_size"),
                      .shape = job->inputs[BLOCKS_WEIGHT]->shape,
                      .dtype = job->inputs[BLOCKS_WEIGHT]->dtype,
                      .scale_dtype = scales ? scales->dtype : TN_DTYPE_DEFAULT,
                      .zero_dtype = zeros ? zeros->dtype : TN_DTYPE_DEFAULT,
                      .has_one_zero = zeros && zeros->shape.rank == 0};
    return block_describe(&w, source, bytes);
}

static void find_parts(const tn_job *job, gpu_memory parts[3]) {
    for (int i = 0; i < 3; i++) parts[i] = memory_of(optional_input(job, BLOCKS_WEIGHT + i));
}

static block_product product_of(const tn_job *job, size_t *plane_bytes) {
    block_product product = {.round_to = (tn_dtype)tn_job_int(job, "round_to")};
    *plane_bytes = 0;
    product.count = describe_job(job, product.matrices, plane_bytes);
    return product;
}

/* Sizes that are not known yet are left to `reshape`. */
bool accepts_blocks(const tn_job *job) {
    const tn_dims *shape = &job->inputs[BLOCKS_WEIGHT]->shape;
    return shape->size[0] < 0 || shape->size[1] < 0 ||
           describe_job(job, &(block_source_arguments){0}, &(size_t){0});
}

tn_status reshape_block_linear(tn_job *job) {
    const block_product product = product_of(job, &job->scratch_bytes);
    if (!product.count) return TN_ERROR_UNSUPPORTED;
    job->scratch_bytes += block_input_bytes(job, &product);
    return TN_OK;
}

tn_status run_block_linear(tn_job *job) {
    size_t plane_bytes;
    gpu_memory parts[3];
    const block_product product = product_of(job, &plane_bytes);
    const block_operands in = {scratch_at(job, 0), scratch_at(job, plane_bytes),
                               .addends = {optional_input(job, BLOCKS_BIAS)}};
    find_parts(job, parts);
    block_repack(job, product.matrices, in.planes, parts);
    return block_multiply(job, &product, &in);
}

tn_status reshape_block_lookup(tn_job *job) {
    return describe_job(job, &(block_source_arguments){0}, &(size_t){0}) ? TN_OK
                                                                         : TN_ERROR_UNSUPPORTED;
}

tn_status run_block_lookup(tn_job *job) {
    block_source_arguments a;
    gpu_memory parts[3];
    describe_job(job, &a, &(size_t){0});
    a.count = count_of(job->inputs[BLOCKS_INPUT]);
    find_parts(job, parts);
    gpu_work work = source_work(&a, memory_of(job->outputs[0]), parts, true);
    work.buffers[4] = memory_of(job->inputs[BLOCKS_INPUT]);
    return gpu_run(job, &work, &a, sizeof a);
}
