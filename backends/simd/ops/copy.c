/* Copies between layouts and dtypes. */
#include "backends/simd/strided.h"

enum { CAST_BLOCK = 512 };

static void move_elements(void *out, int64_t out_step, const void *in, int64_t in_step,
                          int64_t count, int bytes) {
    copy_strided(NULL, &(tn_dims){1, {count}}, bytes, out, &out_step, in, &in_step);
}

typedef struct copy_work {
    char *out;
    const char *in;
    int out_bytes, in_bytes;
    tn_dtype out_dtype, in_dtype;
} copy_work;

static void cast_run(const void *context, const int64_t *offsets, const int64_t *steps,
                     int64_t count) {
    const copy_work *work = context;
    int64_t gathered[CAST_BLOCK], converted[CAST_BLOCK];
    for (int64_t done = 0; done < count; done += CAST_BLOCK) {
        int64_t block = min(CAST_BLOCK, count - done);
        void *out = work->out + (offsets[0] + done * steps[0]) * work->out_bytes;
        const void *in = work->in + (offsets[1] + done * steps[1]) * work->in_bytes;
        if (steps[1] != 1) {
            move_elements(gathered, 1, in, steps[1], block, work->in_bytes);
            in = gathered;
        }
        tn_convert(steps[0] == 1 ? out : converted, work->out_dtype, in, work->in_dtype, block);
        if (steps[0] != 1) move_elements(out, steps[0], converted, 1, block, work->out_bytes);
    }
}

static tn_status run_copy(tn_job *job) {
    const tn_operand *in = job->inputs[0], *out = job->outputs[0];
    const copy_work work = {
        out->data,  in->data, tn_dtype_bits(out->dtype) / 8, tn_dtype_bits(in->dtype) / 8,
        out->dtype, in->dtype};
    if (in->dtype == out->dtype) {
        copy_strided(job, &out->shape, work.in_bytes, out->data, out->strides, in->data,
                     in->strides);
        return TN_OK;
    }
    tn_walk walk;
    tn_walk_init(&walk, out->shape.rank, out->shape.size, 2,
                 (const int64_t *[]){out->strides, in->strides});
    for_each_run(job, &walk, 1, cast_run, &work);
    return TN_OK;
}

const tn_kernel *const copy_kernels[] = {
    KERNEL(.op = "copy", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dtype", .flags = ANY_LAYOUT,
           .run = run_copy),
    NULL,
};
