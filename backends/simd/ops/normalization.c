/* layer_norm, rms_norm and batch_norm on f32. */
#include "backends/simd/ops/expression.h"
#include "backends/simd/ops/rows.h"

static const bool centred = true;

/* The input and the output are [rows, length]; `weight` and `bias` are [length], or NULL. */
typedef struct norm_work {
    const tn_job *job;
    const float *in, *weight, *bias;
    float *out;
    int64_t length;
    double eps;
    bool centred;
} norm_work;

static const float *data_of(const tn_job *job, int input) {
    return input < job->input_count && tn_operand_present(job->inputs[input])
               ? job->inputs[input]->data
               : NULL;
}

/* The row that starts at `offset`, in blocks, since a long one must be quick to cancel. */
static void normalize_row(const norm_work *work, int64_t offset, float mean, float scale) {
    for (int64_t at = 0; at < work->length; at += SUM_BLOCK) {
        if (at && tn_job_cancelled(work->job)) return;
        simd.isa.normalize(work->out + offset + at, work->in + offset + at,
                           min(SUM_BLOCK, work->length - at), mean, scale,
                           work->weight ? work->weight + at : NULL,
                           work->bias ? work->bias + at : NULL);
    }
}

/* Each pass goes over a few rows before the next begins, so their sums overlap in the CPU. */
static void norm_rows(const void *context, int64_t first, int64_t end) {
    enum { GROUP = 4 };
    const norm_work *work = context;
    const int64_t length = work->length;
    const double inverse_length = 1 / (double)length;
    for (; first < end; first += GROUP) {
        const int64_t rows = min(GROUP, end - first);
        const float *in = work->in + first * length;
        float means[GROUP] = {0}, scales[GROUP];
        for (int64_t r = 0; work->centred && r < rows; r++) {
            means[r] = (float)(row_sum(in + r * length, length) * inverse_length);
        }
        for (int64_t r = 0; r < rows; r++) {
            double total = 0;
            for (int64_t at = 0; at < length; at += SUM_BLOCK) {
                if (at && tn_job_cancelled(work->job)) return;
                total += simd.isa.sum_squares(in + r * length + at, min(SUM_BLOCK, length - at),
                                              means[r]);
            }
            scales[r] = (float)(1 / sqrt(total * inverse_length + work->eps));
        }
        for (int64_t r = 0; r < rows; r++) {
            normalize_row(work, (first + r) * length, means[r], scales[r]);
        }
    }
}

static tn_status run_trailing_norm(tn_job *job) {
    const tn_operand *in = job->inputs[0];
    const int first = in->shape.rank - (int)tn_job_int(job, "dims");
    const norm_work work = {.job = job,
                            .in = in->data,
                            .weight = data_of(job, 1),
                            .bias = data_of(job, 2),
                            .out = job->outputs[0]->data,
                            .length = size_between(in, first, in->shape.rank),
                            .eps = tn_job_float(job, "eps"),
                            .centred = job->data == &centred};
    for_each_range(job, size_between(in, 0, first), 2 * work.length, norm_rows, &work);
    return TN_OK;
}

enum { NORM_INPUT, NORM_MEAN, NORM_VARIANCE, NORM_WEIGHT, NORM_BIAS };

static tn_status reshape_batch_norm(tn_job *job) {
    order_output_like(job, job->inputs[NORM_INPUT]->strides);
    job->scratch_bytes = (size_t)mul_sat(job->inputs[NORM_INPUT]->shape.size[1], sizeof(float));
    return TN_OK;
}

/* A vector [channels], as an operand that broadcasts along dimension 1. */
static tn_operand along_channels(const tn_operand *in, void *data, int64_t stride) {
    tn_operand vector = {.data = data, .shape.rank = in->shape.rank - 1, .strides = {stride}};
    for (int d = 0; d < vector.shape.rank; d++) vector.shape.size[d] = d ? 1 : in->shape.size[1];
    return vector;
}

static float element_of(const tn_operand *vector, int64_t index) {
    return read_float((const float *)vector->data + index * vector->strides[0]);
}

static tn_status run_batch_norm(tn_job *job) {
    const tn_operand *in = job->inputs[NORM_INPUT], *mean = job->inputs[NORM_MEAN];
    const tn_operand *weight = job->inputs[NORM_WEIGHT], *bias = job->inputs[NORM_BIAS];
    const float eps = (float)tn_job_float(job, "eps");
    float *scales = job->scratch->data;
    for (int64_t c = 0; c < in->shape.size[1]; c++) {
        scales[c] = (tn_operand_present(weight) ? element_of(weight, c) : 1) /
                    sqrtf(element_of(job->inputs[NORM_VARIANCE], c) + eps);
    }
    const tn_operand vectors[] = {along_channels(in, mean->data, mean->strides[0]),
                                  along_channels(in, scales, 1),
                                  along_channels(in, bias->data, bias->strides[0])};
    tn_expression e;
    expression_start(&e, tn_operand_present(bias) ? 4 : 3);
    int value = expression_binary(&e, TN_ELEMENTWISE_SUB, 0, 1);
    value = expression_binary(&e, TN_ELEMENTWISE_MUL, value, 2);
    if (tn_operand_present(bias)) expression_binary(&e, TN_ELEMENTWISE_ADD, value, 3);
    expression_run(job, &e, job->outputs[0],
                   (const tn_operand *[]){in, &vectors[0], &vectors[1], &vectors[2]});
    return TN_OK;
}

const tn_kernel *const normalization_kernels[] = {
    KERNEL(.op = "layer_norm", .dtypes = F32, .attributes = "dims eps",
           .flags = TN_KERNEL_UNALIGNED, .data = &centred, .run = run_trailing_norm),
    KERNEL(.op = "rms_norm", .dtypes = F32, .attributes = "dims eps", .flags = TN_KERNEL_UNALIGNED,
           .run = run_trailing_norm),
    KERNEL(.op = "batch_norm", .dtypes = F32, .attributes = "eps", .flags = ANY_LAYOUT,
           .reshape = reshape_batch_norm, .run = run_batch_norm),
    NULL,
};
