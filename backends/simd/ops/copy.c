/* Copies between layouts and dtypes. */
#include "backends/simd/elementwise/formula.h"

enum { BLOCK = 512, CODES = 256 };

/* A cast from or to the 8-bit floats and the sub-byte dtypes, by way of values in `dtype`. */
typedef struct storage_cast {
    const tn_operand *in, *out;
    tn_dtype dtype;
    uint64_t decoded[CODES]; /* each code of the input, in `dtype` */
} storage_cast;

static bool is_storage(tn_dtype dtype) { return tn_dtype_in(dtype, TN_DTYPES_STORAGE); }

static inline __attribute__((always_inline)) void decode_sized(const storage_cast *c, char *out,
                                                               int64_t first, int64_t stride,
                                                               int64_t count, size_t bytes) {
    const uint8_t *codes = c->in->data;
    const int bits = tn_dtype_bits(c->in->dtype);
    for (int64_t i = 0, bit = first * bits; i < count; i++, bit += stride * bits) {
        const unsigned code = codes[bit >> 3] >> (bit & 7) & ((1U << bits) - 1);
        memcpy(out + (size_t)i * bytes, &c->decoded[code], bytes);
    }
}

/* Elements of the input, side by side in `dtype`. */
static void load_values(const storage_cast *c, void *out, int64_t first, int64_t stride,
                        int64_t count) {
    const int shift = size_shift(c->dtype);
    if (!is_storage(c->in->dtype))
        copy_strided(NULL, &(tn_dims){1, {count}}, 1 << shift, out, &(int64_t){1},
                     element_at(c->in->data, c->dtype, first), &stride);
    else if (shift == 2)
        decode_sized(c, out, first, stride, count, 4);
    else if (shift == 1)
        decode_sized(c, out, first, stride, count, 2);
    else
        decode_sized(c, out, first, stride, count, (size_t)1 << shift);
}

/* A sub-byte output is contiguous, and its runs start on whole bytes. */
static void cast_storage_run(const void *context, const int64_t *offsets, const int64_t *strides,
                             int64_t count) {
    const storage_cast *c = context;
    const int bits = tn_dtype_bits(c->out->dtype);
    for (int64_t done = 0; done < count; done += BLOCK) {
        const int64_t block = min(BLOCK, count - done);
        uint64_t values[BLOCK], results[BLOCK];
        char *out = (char *)c->out->data + (offsets[0] + done * strides[0]) * bits / 8;
        load_values(c, values, offsets[1] + done * strides[1], strides[1], block);
        tn_convert(strides[0] == 1 ? out : (void *)results, c->out->dtype, values, c->dtype, block);
        if (strides[0] != 1)
            copy_strided(NULL, &(tn_dims){1, {block}}, bits / 8, out, strides, results,
                         &(int64_t){1});
    }
}

static void cast_storage(const tn_job *job, const tn_operand *out, const tn_operand *in) {
    storage_cast c = {in,
                      out,
                      !is_storage(in->dtype)   ? in->dtype
                      : is_storage(out->dtype) ? TN_F32
                                               : out->dtype,
                      {0}};
    for (int code = 0; is_storage(in->dtype) && code < 1 << tn_dtype_bits(in->dtype); code++) {
        tn_convert(&c.decoded[code], c.dtype, &(uint8_t){(uint8_t)code}, in->dtype, 1);
    }
    tn_walk walk;
    tn_walk_broadcast(&walk, out, &in, 1);
    for_each_run(job, &walk, is_storage(out->dtype) ? 32 : 8, cast_storage_run, &c);
}

static tn_status run_copy(tn_job *job) {
    const tn_operand *in = job->inputs[0], *out = job->outputs[0];
    const int bits = tn_dtype_bits(in->dtype);
    if (in->dtype == out->dtype && bits >= 8)
        copy_strided(job, &out->shape, bits / 8, out->data, out->strides, in->data, in->strides);
    else if (is_storage(in->dtype) || is_storage(out->dtype))
        cast_storage(job, out, in);
    else if (in->flags & out->flags & TN_OPERAND_CONTIGUOUS && numel(out) <= GRAIN)
        convert_elements(out->data, out->dtype, in->data, in->dtype, numel(out));
    else
        cast_operand(job, out, in);
    return TN_OK;
}

const tn_kernel *const copy_kernels[] = {
    KERNEL(.op = "copy", .dtypes = TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE, .attributes = "dtype",
           .flags = ANY_LAYOUT, .run = run_copy),
    NULL,
};
