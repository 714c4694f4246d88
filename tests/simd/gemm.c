/* The GEMM, GEMV and Winograd micro-kernels against plain C, at every edge size and on every
 * level. */
#include "tests/simd/fenced.h"

static double word_product(gemm_type type, const float *left, const float *right) {
    if (type == GEMM_F32) return (double)*left * *right;
    double sum = 0;
    if (elements_per_word(type) == 4) {
        for (int i = 0; i < 4; i++) sum += ((const uint8_t *)left)[i] * ((const int8_t *)right)[i];
        return sum;
    }
    uint16_t a[2], b[2];
    memcpy(a, left, sizeof a);
    memcpy(b, right, sizeof b);
    for (int i = 0; i < 2; i++) {
        sum += type == GEMM_I16 ? (double)(int16_t)a[i] * (int16_t)b[i]
                                : (double)tn_bf16_to_float(a[i]) * tn_bf16_to_float(b[i]);
    }
    return sum;
}

static float *words_of(gemm_type type, int64_t count) {
    if (elements_per_word(type) == 4) {
        int8_t *bytes = (int8_t *)fenced_bytes(4 * count);
        for (int64_t i = 0; type == GEMM_U8S8_MADDUBS && i < 4 * count; i += 2) {
            const int sum = bytes[i] + bytes[i + 1];
            if (sum > MAX_PAIR_SUM) bytes[i] = (int8_t)(MAX_PAIR_SUM - bytes[i + 1]);
            if (sum < -MAX_PAIR_SUM) bytes[i] = (int8_t)(-MAX_PAIR_SUM - bytes[i + 1]);
        }
        return (void *)bytes;
    }
    float *words = fenced(count);
    for (int64_t i = 0; type != GEMM_F32 && i < count; i++) {
        uint16_t pair[2];
        for (int half = 0; half < 2; half++) {
            const int value = (int)(random_bits() % 511) - 255;
            pair[half] = type == GEMM_I16 ? (uint16_t)value : tn_bf16_from_float((float)value);
        }
        memcpy(&words[i], pair, sizeof pair);
    }
    return words;
}

static double sum_at(const float *word, bool real) {
    int32_t whole;
    memcpy(&whole, word, sizeof whole);
    return real ? (double)*word : whole;
}

static bool tile_is_right(const isa *level, gemm_type type, int rows, int columns, int k) {
    static const int64_t offsets[] = {0, 11};
    const bool real = type == GEMM_F32 || type == GEMM_BF16, extras = k % 2;
    const int width = (columns + level->lanes - 1) / level->lanes * level->lanes;
    const int stride = columns + 1, count = rows * stride - 1;
    const float *left = words_of(type, (rows - 1) * 23 + 11 + k);
    const int nr = k % 2 ? NC : level->nr, micropanels = (columns + nr - 1) / nr;
    const int row = micropanels == 1 ? width : nr; /* B is in micro-panels for an even k */
    gemm_tile t = {.m = rows,
                   .n = columns,
                   .a_offsets = offsets,
                   .segments = 2,
                   .k = k,
                   .b = words_of(type, 2 * k * row * micropanels),
                   .ldb = row,
                   .micropanel_stride = k % 2 ? 0 : 2 * k * row,
                   .init = extras ? fenced(count) : NULL,
                   .residual = extras && real ? fenced(count) : NULL,
                   .c = fenced(count),
                   .ld_init = stride,
                   .ld_residual = stride,
                   .ldc = stride,
                   .low = extras ? -40 : -INFINITY,
                   .high = extras ? 90 : INFINITY};
    for (int r = 0; r < rows; r++) t.a[r] = left + r * 23;
    for (int r = 0; r + 1 < rows; r++) t.c[r * stride + columns] = 77;
    level->gemm[type](&t);
    for (int i = 0; i < count; i++) {
        const int r = i / stride, c = i % stride;
        if (c == columns) {
            if (!close_to(t.c[i], 77, 0)) return false;
            continue;
        }
        double sum = (t.init ? sum_at(t.init + i, real) : 0) + (t.residual ? t.residual[i] : 0);
        for (int p = 0; p < 2 * k; p++) {
            sum += word_product(type, t.a[r] + offsets[p / k] + p % k,
                                t.b + (c / nr * 2 * k + p) * row + c % nr);
        }
        if (real) sum = fmin(fmax(sum, t.low), t.high);
        if (!close_to(sum_at(t.c + i, real), sum, 0)) return false;
    }
    return true;
}

/* Rounds both operands and multiplies them. Each element is off by half a step at most. */
static bool scaled_tile_is_right(const isa *level, int rows, int columns, int k) {
    const int width = (columns + level->lanes - 1) / level->lanes * level->lanes, words = k / 2 + 1;
    const float *a = fenced(rows * k), *b = fenced(k * width);
    float *narrow_a = fenced(rows * words), *narrow_b = fenced(k / 2 * width),
          *scales = fenced(width);
    level->scale_rows(narrow_a, words, a, k, rows, k, GEMM_SCALED_I16);
    level->scale_columns(narrow_b, scales, b, k, width, GEMM_SCALED_I16);
    gemm_tile t = {.m = rows,
                   .n = columns,
                   .a_offsets = &(const int64_t){0},
                   .segments = 1,
                   .k = k / 2,
                   .b = narrow_b,
                   .ldb = width,
                   .init = fenced(columns),
                   .c = fenced(rows * columns),
                   .ldc = columns,
                   .b_scales = scales,
                   .scale_offset = k / 2,
                   .low = -INFINITY,
                   .high = INFINITY};
    for (int r = 0; r < rows; r++) t.a[r] = narrow_a + r * words;
    level->gemm[GEMM_SCALED_I16](&t);
    for (int i = 0; i < rows * columns; i++) {
        const int r = i / columns, c = i % columns;
        double sum = t.init[c], row = 0, column = 0;
        for (int p = 0; p < k; p++) {
            sum += (double)a[r * k + p] * b[p * width + c];
            row = hypot(row, a[r * k + p]);
            column = hypot(column, b[p * width + c]);
        }
        if (!(fabs(t.c[i] - sum) <= (sqrt(k) * row * column + fabs(sum)) / 32000)) return false;
    }
    return true;
}

/* Also with the kernel that stands in where there is no VNNI. */
static bool scaled_tiles(const isa *level) {
    isa both[] = {*level, *level};
    if (level->gemm[GEMM_SCALED_I16]) both[1].gemm[GEMM_SCALED_I16] = level->gemm[GEMM_I16];
    bool right = true;
    for (int i = 0; i < 2 * MR; i++) {
        for (int columns = 1; both[i % 2].gemm[GEMM_SCALED_I16] && columns <= NC; columns += 7) {
            right &= scaled_tile_is_right(&both[i % 2], i / 2 + 1, columns, 2 * (columns + i));
        }
    }
    return right;
}

static bool tiles(const isa *level) {
    for (gemm_type type = 0; type < GEMM_SCALED_I16; type++) {
        for (int rows = 1; level->gemm[type] && rows <= MR; rows++) {
            for (int columns = 1; columns <= NC; columns++) {
                for (int k = 0; k <= 9; k += 3) {
                    if (tile_is_right(level, type, rows, columns, k)) continue;
                    tap_note("type %d, m %d, n %d, k %d", type, rows, columns, k);
                    return false;
                }
            }
        }
    }
    return true;
}

static bool gemv(const isa *level) {
    for (int rows = 1; rows <= 18; rows++) {
        for (int k = 0; k <= 35; k++) {
            const float *a = fenced(k), *b = fenced((rows - 1) * 37 + k);
            float *out = fenced(rows);
            level->gemv(out, a, b, 37, rows, k);
            for (int r = 0; r < rows; r++) {
                double sum = 0;
                for (int p = 0; p < k; p++) sum += a[p] * b[r * 37 + p];
                if (!close_to(out[r], sum, 0)) return false;
            }
        }
    }
    return true;
}

/* The three transforms and a product of planes, against the 3 x 3 correlation that they stand for.
 * `cut` rows and columns are missing on each side of the input, and at the end of the output. */
static bool winograd_is_right(const isa *level, int size, int channels, int cut) {
    const int present = size - 2 * cut, outputs = size - 2 - cut, planes = size * size * channels;
    const float *pixels = fenced(present * present * channels), *taps = fenced(9 * channels);
    const float *bias = fenced(channels), *residual = fenced(outputs * outputs * channels);
    float *inputs = fenced(planes), *weights = fenced(planes);
    float *out = fenced(outputs * outputs * channels);
    winograd_tile q = {
        size,     cut,      size - cut, cut,    size - cut, channels, present * channels,
        channels, channels, pixels,     inputs, bias,       residual, -200,
        150,      GEMM_F32};
    level->winograd_input(&q);
    q.in = taps, q.out = weights, q.row_stride = 3 * channels, q.top = q.left = 0;
    level->winograd_weights(&q);
    for (int i = 0; i < planes; i++) inputs[i] *= weights[i];
    q.in = inputs, q.out = out, q.row_stride = outputs * channels;
    q.bottom = q.right = outputs;
    level->winograd_output(&q);
    for (int i = 0; i < outputs * outputs * channels; i++) {
        const int c = i % channels;
        double sum = bias[c] + residual[i];
        for (int tap = 0; tap < 9; tap++) {
            const int y = i / channels / outputs + tap / 3 - cut;
            const int x = i / channels % outputs + tap % 3 - cut;
            if (y < 0 || x < 0 || y >= present || x >= present) continue;
            sum += pixels[(y * present + x) * channels + c] * taps[tap * channels + c];
        }
        if (!close_to(out[i], fmin(fmax(sum, q.low), q.high), 2e-3)) return false;
    }
    return true;
}

static float *fenced_pairs(int words) {
    float *array = fenced(words);
    for (int i = 0; i < words; i++) {
        const int16_t pair[2] = {(int16_t)(random_bits() % 511 - 255),
                                 (int16_t)(random_bits() % 511 - 255)};
        memcpy(array + i, pair, sizeof pair);
    }
    return array;
}

static int32_t multiply_pairs(const float *a, const float *b) {
    int16_t x[2], y[2];
    memcpy(x, a, sizeof x);
    memcpy(y, b, sizeof y);
    return x[0] * y[0] + x[1] * y[1];
}

static bool integer_winograd_is_right(const isa *level, int words) {
    const float *pixels = fenced_pairs(16 * words), *taps = fenced_pairs(9 * words);
    float *inputs = fenced(16 * words), *weights = fenced(16 * words);
    float *bias = fenced(words), *out = fenced(4 * words);
    for (int32_t c = 0; c < words; c++) memcpy(bias + c, &c, sizeof c);
    winograd_tile q = {4,     0,      4,      0,    4,    words, 4 * words, words,
                       words, pixels, inputs, bias, NULL, 0,     0,         GEMM_I16};
    level->winograd_input(&q);
    q.in = taps, q.out = weights, q.row_stride = 3 * words;
    level->winograd_weights(&q);
    for (int i = 0; i < 16 * words; i++) {
        const int32_t product = multiply_pairs(inputs + i, weights + i);
        memcpy(inputs + i, &product, sizeof product);
    }
    q.in = inputs, q.out = out, q.row_stride = 2 * words;
    level->winograd_output(&q);
    for (int i = 0; i < 4 * words; i++) {
        const int c = i % words;
        int32_t got, sum = c;
        for (int tap = 0; tap < 9; tap++) {
            const int y = i / words / 2 + tap / 3, x = i / words % 2 + tap % 3;
            sum += multiply_pairs(pixels + (y * 4 + x) * words + c, taps + tap * words + c);
        }
        memcpy(&got, out + i, sizeof got);
        if (!close_to(got, sum, 0)) return false;
    }
    return true;
}

static bool integer_winograd_tiles(const isa *level) {
    bool right = true;
    for (int words = 1; words <= 2 * MAX_LANES + 1; words++) {
        right &= integer_winograd_is_right(level, words);
    }
    return right;
}

static bool winograd_tiles(const isa *level) {
    for (int size = 4; size <= 6; size += 2) {
        for (int channels = 1; channels <= 2 * MAX_LANES + 1; channels++) {
            if (!winograd_is_right(level, size, channels, 0)) return false;
            if (!winograd_is_right(level, size, channels, 1)) return false;
        }
    }
    return true;
}

int main(void) {
    check_levels(tiles, "tiles of every size and kind are exact, and stay within their arrays");
    check_levels(gemv, "dot products of every length are exact");
    check_levels(scaled_tiles, "scaled i16 is within half a step of each operand");
    check_levels(winograd_tiles,
                 "Winograd's transforms compose to a convolution, at the borders too");
    check_levels(integer_winograd_tiles, "on integers they do so exactly");
    return tap_done();
}
