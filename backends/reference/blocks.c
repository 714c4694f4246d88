/* The product with, and the lookup in, a matrix that is quantised by blocks. */
#include "backends/reference/reals.h"

#include <inttypes.h>
#include <math.h>

enum { INPUT, WEIGHT, SCALES, ZERO_POINTS, BIAS };

/* Each format has a function that gives element `i` of the block `b`. */

static double half(const uint8_t *b) { return tn_f16_to_float((uint16_t)(b[0] | b[1] << 8)); }
static int nibble(const uint8_t *q, int i) { return q[i % 16] >> 4 * (i / 16) & 15; }
static int fifth_bit(const uint8_t *q, int i) { return (q[i / 8] >> i % 8 & 1) << 4; }

static double q4_0(const uint8_t *b, int i) { return half(b) * (nibble(b + 2, i) - 8); }
static double q4_1(const uint8_t *b, int i) { return half(b) * nibble(b + 4, i) + half(b + 2); }
static double q8_0(const uint8_t *b, int i) { return half(b) * (int8_t)b[2 + i]; }

static double q5_0(const uint8_t *b, int i) {
    return half(b) * (nibble(b + 6, i) + fifth_bit(b + 2, i) - 16);
}

static double q5_1(const uint8_t *b, int i) {
    return half(b) * (nibble(b + 8, i) + fifth_bit(b + 4, i)) + half(b + 2);
}

static double iq4_nl(const uint8_t *b, int i) {
    static const int8_t levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
    return half(b) * levels[nibble(b + 2, i)];
}

static double mxfp4(const uint8_t *b, int i) {
    static const int8_t magnitudes[] = {0, 1, 2, 3, 4, 6, 8, 12};
    int code = nibble(b + 1, i);
    return ldexp(code < 8 ? magnitudes[code] : -magnitudes[code - 8], b[0] - 128);
}

/* The fields of one, two and four bits in the blocks of 256. */
static int one_bit(const uint8_t *q, int i) { return q[i % 32] >> i / 32 & 1; }
static int two_bits(const uint8_t *q, int i) {
    return q[i / 128 * 32 + i % 32] >> i / 32 % 4 * 2 & 3;
}
static int four_bits(const uint8_t *q, int i) {
    return q[i / 64 * 32 + i % 32] >> i / 32 % 2 * 4 & 15;
}

static double q2_k(const uint8_t *b, int i) {
    return half(b + 80) * (b[i / 16] & 15) * two_bits(b + 16, i) - half(b + 82) * (b[i / 16] >> 4);
}

static double q3_k(const uint8_t *b, int i) {
    int group = i / 16;
    int low = b[96 + group % 8] >> group / 8 * 4 & 15,
        high = b[104 + group % 4] >> group / 4 * 2 & 3;
    return half(b + 108) * (low + 16 * high - 32) * (two_bits(b + 32, i) + 4 * one_bit(b, i) - 4);
}

/* Q4_K and Q5_K start alike: two f16, then a scale and a minimum of six bits for each group. */
static double scale_with_minimum(const uint8_t *b, int group, int code) {
    const uint8_t *s = b + 4 + group % 4;
    int scale = group < 4 ? s[0] & 63 : (s[8] & 15) + 16 * (s[0] >> 6);
    int minimum = group < 4 ? s[4] & 63 : (s[8] >> 4) + 16 * (s[4] >> 6);
    return half(b) * scale * code - half(b + 2) * minimum;
}

static double q4_k(const uint8_t *b, int i) {
    return scale_with_minimum(b, i / 32, four_bits(b + 16, i));
}

static double q5_k(const uint8_t *b, int i) {
    return scale_with_minimum(b, i / 32, four_bits(b + 48, i) + 16 * one_bit(b + 16, i));
}

static double q6_k(const uint8_t *b, int i) {
    int low = b[i / 128 * 64 + i % 64] >> i / 64 % 2 * 4 & 15;
    return half(b + 208) * (int8_t)b[192 + i / 16] * (low + 16 * two_bits(b + 128, i) - 32);
}

static const struct format {
    const char *name;
    int elements, bytes;
    double (*element)(const uint8_t *block, int i);
} formats[] = {{"q4_0", 32, 18, q4_0},   {"q4_1", 32, 20, q4_1},   {"q5_0", 32, 22, q5_0},
               {"q5_1", 32, 24, q5_1},   {"q8_0", 32, 34, q8_0},   {"iq4_nl", 32, 18, iq4_nl},
               {"mxfp4", 32, 17, mxfp4}, {"q2_k", 256, 84, q2_k},  {"q3_k", 256, 110, q3_k},
               {"q4_k", 256, 144, q4_k}, {"q5_k", 256, 176, q5_k}, {"q6_k", 256, 210, q6_k}};

static void decode_row(const tn_job *job, int64_t row, double *out, int64_t columns) {
    const tn_operand *weight = job->inputs[WEIGHT], *scales = job->inputs[SCALES];
    const tn_operand *zero_points = job->inputs[ZERO_POINTS];
    const char *name = tn_job_string(job, "format");
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        const struct format *f = &formats[i];
        if (strcmp(name, f->name) != 0) continue;
        const uint8_t *blocks = (const uint8_t *)weight->data + row * weight->shape.size[1];
        for (int64_t k = 0; k < columns; k++)
            out[k] = f->element(blocks + k / f->elements * f->bytes, (int)(k % f->elements));
        return;
    }
    int64_t block_size = tn_job_int(job, "block_size");
    for (int64_t k = 0; k < columns; k++) {
        out[k] = load_real(weight, row * columns + k);
        if (!tn_operand_present(scales)) continue;
        int64_t block = row * scales->shape.size[1] + k / block_size;
        if (tn_operand_present(zero_points))
            out[k] -= load_real(zero_points, zero_points->shape.rank ? block : 0);
        out[k] *= load_real(scales, block);
    }
}

static void round_block(double *x, int64_t count) {
    float largest = 0;
    for (int64_t k = 0; k < count; k++) largest = fmaxf(largest, fabsf((float)x[k]));
    float scale = largest / 127;
    for (int64_t k = 0; k < count; k++)
        x[k] = (double)scale * nearbyintf((float)x[k] / fmaxf(scale, 0x1p-126f));
}

static void round_row(const tn_job *job, double *x, int64_t columns) {
    int64_t round_to = tn_job_int(job, "round_to");
    for (int64_t k = 0; round_to == TN_BF16 && k < columns; k++)
        x[k] = tn_bf16_to_float(tn_bf16_from_float((float)x[k]));
    for (int64_t k = 0; round_to == TN_I8 && k < columns; k += 32)
        round_block(x + k, columns - k < 32 ? columns - k : 32);
}

static tn_status run_linear(tn_job *job) {
    const tn_operand *input = job->inputs[INPUT], *bias = job->inputs[BIAS], *y = job->outputs[0];
    int64_t columns = input->shape.size[last_dim(input)], outputs = y->shape.size[last_dim(y)];
    int64_t rows = element_count(y) / outputs;
    uint64_t mark = tn_mark(job->scope);
    double *x = read_reals(job, input), *w = new_reals(job, columns);
    for (int64_t m = 0; w && m < rows && goes_on(job, m); m++)
        round_row(job, x + m * columns, columns);
    for (int64_t n = 0; w && n < outputs && !tn_job_cancelled(job); n++) {
        decode_row(job, n, w, columns);
        double start = tn_operand_present(bias) ? load_real(bias, n) : 0;
        for (int64_t m = 0; m < rows && goes_on(job, m); m++)
            store_real(y, m * outputs + n, start + dot(x + m * columns, w, columns));
    }
    tn_drop_since(job->scope, mark, NULL);
    return tn_scope_status(job->scope);
}

static tn_status run_embedding(tn_job *job) {
    const tn_operand *indices = job->inputs[INPUT], *y = job->outputs[0];
    int64_t columns = y->shape.size[last_dim(y)], rows = job->inputs[WEIGHT]->shape.size[0];
    double *w = new_reals(job, columns);
    for (int64_t i = 0; w && i < element_count(indices) && !tn_job_cancelled(job); i++) {
        int64_t row = load_integer(indices, i);
        if (row < 0 || row >= rows)
            return tn_fail(job->scope, TN_ERROR_INDEX,
                           "index %" PRId64 " is out of range for %" PRId64 " rows", row, rows);
        decode_row(job, row, w, columns);
        for (int64_t k = 0; k < columns; k++) store_real(y, i * columns + k, w[k]);
    }
    return tn_scope_status(job->scope);
}

const tn_kernel *const blocks_kernels[] = {
    KERNEL(.op = "quantized_linear", .dtypes = TN_DTYPES_FLOAT, .flags = TN_KERNEL_UNALIGNED,
           .attributes = "format block_size round_to", .run = run_linear),
    KERNEL(.op = "quantized_embedding", .dtypes = TN_DTYPES_FLOAT, .flags = TN_KERNEL_UNALIGNED,
           .attributes = "format block_size", .run = run_embedding),
    NULL};
