/* What the instructions of a whole warp compute. The rounding of mma is that of an H100. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "tests/cuda/emulator/emulator.h"

enum { M = 16, N = 8, MOST_K = 32 };
enum { A_REGISTER = 0, B_REGISTER = 4, C_REGISTER = 6 };
enum { NO_EXPONENT = -400 }; /* of a zero, which does not align the other terms */

/* A lane that takes no part gives an undefined value: here a NaN. */
static void shuffle(emulated_lane *const *lanes) {
    for (int i = 0; i < WARP_SIZE; i++) {
        if (!lanes[i]) continue;
        const emulated_lane *source = lanes[lanes[i]->in[2]];
        lanes[i]->out[0] = source ? source->in[0] : UINT32_MAX;
        lanes[i]->out[1] = source ? source->in[1] : UINT32_MAX;
    }
}

static void ballot(emulated_lane *const *lanes) {
    uint32_t votes = 0;
    for (int i = 0; i < WARP_SIZE; i++)
        if (lanes[i] && lanes[i]->in[0]) votes |= 1U << i;
    for (int i = 0; i < WARP_SIZE; i++)
        if (lanes[i]) lanes[i]->out[0] = votes;
}

static uint32_t half_at(const emulated_lane *row, int column) {
    return row->in[column / 2] >> column % 2 * 16 & 0xffff;
}

/* Lane 8 m + r has row r of matrix m. Lane 4 r + p gets the row's pair p, in register m. */
static void load_matrices(emulated_lane *const *lanes, bool transposed) {
    for (int i = 0; i < WARP_SIZE; i++)
        for (int m = 0; m < 4; m++) {
            emulated_lane *const *rows = lanes + 8 * (size_t)m;
            int r = i / 4, p = i % 4 * 2;
            lanes[i]->out[m] = transposed ? half_at(rows[p], r) | half_at(rows[p + 1], r) << 16
                                          : rows[r]->in[p / 2];
        }
}

/* A row of A or a column of B. */
typedef struct factors {
    double values[MOST_K];
    int exponents[MOST_K];
} factors;

static double power_of_two(int exponent) {
    double power;
    memcpy(&power, &(uint64_t){(uint64_t)(exponent + 1023) << 52}, sizeof power);
    return power;
}

/* A binary float with fields of these widths. A subnormal has the least normal exponent. */
static double decode(uint32_t bits, int exponent_bits, int fraction_bits, int *exponent) {
    int ones = (1 << exponent_bits) - 1, field = (int)(bits >> fraction_bits) & ones;
    uint32_t fraction = bits & ((1U << fraction_bits) - 1);
    double sign = bits >> (exponent_bits + fraction_bits) & 1 ? -1 : 1;
    *exponent = field ? field - ones / 2 : fraction ? 1 - ones / 2 : NO_EXPONENT;
    if (field == ones) return fraction ? NAN : sign * INFINITY;
    if (field) fraction |= 1U << fraction_bits;
    return sign * fraction * power_of_two(*exponent - fraction_bits);
}

static int elements_in_register(emulated_instruction kind) {
    return kind == EMULATED_MMA_S8 ? 4 : kind == EMULATED_MMA_TF32 ? 1 : 2;
}

/* A row or a column lies in eight registers. This is number `place` of them. */
static void unpack(emulated_instruction kind, uint32_t word, factors *to, int place) {
    int count = elements_in_register(kind);
    for (int k = place * count; k < (place + 1) * count; k++) {
        int *exponent = &to->exponents[k];
        to->values[k] = kind == EMULATED_MMA_F16    ? decode(word & 0xffff, 5, 10, exponent)
                        : kind == EMULATED_MMA_BF16 ? decode(word & 0xffff, 8, 7, exponent)
                        : kind == EMULATED_MMA_TF32 ? decode(word >> 13, 8, 10, exponent)
                                                    : (int8_t)word;
        word >>= kind == EMULATED_MMA_S8 ? 8 : 16;
    }
}

/* Rounds towards zero, but overflows to infinity. */
static uint32_t truncate_to_single(double x) {
    float rounded = fabs(x) >= 0x1p128  ? copysignf(INFINITY, (float)copysign(1, x))
                    : fabs(x) > FLT_MAX ? (float)copysign(FLT_MAX, x)
                                        : (float)x;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return bits - (isfinite(rounded) && fabsf(rounded) > fabs(x));
}

/* Products are exact. They and c are cut 25 bits below the largest exponent among them. */
static uint32_t sum_floats(const factors *a, const factors *b, int depth, uint32_t c_bits) {
    int top;
    double c = decode(c_bits, 8, 23, &top), plain = c;
    for (int k = 0; k < depth; k++) {
        int exponent = a->exponents[k] + b->exponents[k];
        top = exponent > top ? exponent : top;
        plain += a->values[k] * b->values[k];
    }
    if (!isfinite(plain)) return truncate_to_single(plain);
    double scale = power_of_two(25 - top);
    int64_t sum = (int64_t)(c * scale);
    for (int k = 0; k < depth; k++) sum += (int32_t)(a->values[k] * b->values[k] * scale);
    return truncate_to_single((double)sum * power_of_two(top - 25));
}

static uint32_t sum_integers(const factors *a, const factors *b, uint32_t c) {
    for (int k = 0; k < MOST_K; k++) c += (uint32_t)(int32_t)(a->values[k] * b->values[k]);
    return c;
}

/* Lane 4 g + t has pieces t and t + 4 of rows g and g + 8 of A, and of column g of B. Of those rows
 * of C and D it has columns 2 t and 2 t + 1. */
static void multiply(emulated_instruction kind, emulated_lane *const *lanes) {
    factors rows[M], columns[N];
    for (int i = 0; i < WARP_SIZE; i++) {
        const unsigned *in = lanes[i]->in;
        for (int r = 0; r < 4; r++)
            unpack(kind, in[A_REGISTER + r], &rows[i / 4 + r % 2 * 8], i % 4 + r / 2 * 4);
        for (int r = 0; r < 2; r++)
            unpack(kind, in[B_REGISTER + r], &columns[i / 4], i % 4 + r * 4);
    }
    for (int i = 0; i < WARP_SIZE; i++)
        for (int r = 0; r < 4; r++) {
            const factors *a = &rows[i / 4 + r / 2 * 8], *b = &columns[i % 4 * 2 + r % 2];
            uint32_t c = lanes[i]->in[C_REGISTER + r];
            lanes[i]->out[r] = kind == EMULATED_MMA_S8
                                   ? sum_integers(a, b, c)
                                   : sum_floats(a, b, 8 * elements_in_register(kind), c);
        }
}

void run_warp_instruction(emulated_instruction instruction, emulated_lane *const *lanes) {
    switch (instruction) {
    case EMULATED_SYNCWARP: break;
    case EMULATED_SHUFFLE: shuffle(lanes); break;
    case EMULATED_BALLOT: ballot(lanes); break;
    case EMULATED_LDMATRIX: load_matrices(lanes, false); break;
    case EMULATED_LDMATRIX_TRANS: load_matrices(lanes, true); break;
    default: multiply(instruction, lanes);
    }
}
