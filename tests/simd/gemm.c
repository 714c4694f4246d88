/* The matrix and Winograd micro-kernels against plain C, at every edge size and on every level. */
#include "tests/simd/fenced.h"

static double word_product(gemm_type kind, const float *left, const float *right) {
    if (kind == GEMM_F32) return (double)*left * *right;
    double sum = 0;
    if (elements_per_word(kind) == 4) {
        for (int i = 0; i < 4; i++) sum += ((const uint8_t *)left)[i] * ((const int8_t *)right)[i];
        return sum;
    }
    uint16_t a[2], b[2];
    memcpy(a, left, sizeof a);
    memcpy(b, right, sizeof b);
    for (int i = 0; i < 2; i++) {
        sum += kind == GEMM_I16 ? (double)(int16_t)a[i] * (int16_t)b[i]
                                : (double)tn_bf16_to_float(a[i]) * tn_bf16_to_float(b[i]);
    }
    return sum;
}

static float *words_of(gemm_type kind, int64_t count) {
    if (elements_per_word(kind) == 4) {
        int8_t *bytes = (int8_t *)fenced_bytes(4 * count);
        for (int64_t i = 0; kind == GEMM_U8S8_MADDUBS && i < 4 * count; i += 2) {
            const int sum = bytes[i] + bytes[i + 1];
            if (sum > MAX_PAIR_SUM) bytes[i] = (int8_t)(MAX_PAIR_SUM - bytes[i + 1]);
            if (sum < -MAX_PAIR_SUM) bytes[i] = (int8_t)(-MAX_PAIR_SUM - bytes[i + 1]);
        }
        return (void *)bytes;
    }
    float *words = fenced(count);
    for (int64_t i = 0; kind != GEMM_F32 && i < count; i++) {
        uint16_t pair[2];
        for (int half = 0; half < 2; half++) {
            const int value = (int)(random_bits() % 511) - 255;
            pair[half] = kind == GEMM_I16 ? (uint16_t)value : tn_bf16_from_float((float)value);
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

static bool tile_is_right(const isa *level, gemm_type kind, int rows, int columns, int depth) {
    static const int64_t offsets[] = {0, 11};
    const bool real = kind == GEMM_F32 || kind == GEMM_BF16, extras = depth % 2;
    const int width = (columns + level->lanes - 1) / level->lanes * level->lanes;
    const int stride = columns + 1, count = rows * stride - 1;
    const float *left = words_of(kind, (rows - 1) * 23 + 11 + depth);
    const int strip = depth % 2 ? NC : level->nr, strips = (columns + strip - 1) / strip;
    const int row = strips == 1 ? width : strip; /* in strips of its own for even depths */
    gemm_tile t = {.m = rows,
                   .n = columns,
                   .a_offsets = offsets,
                   .segments = 2,
                   .k = depth,
                   .b = words_of(kind, 2 * depth * row * strips),
                   .ldb = row,
                   .micropanel_stride = depth % 2 ? 0 : 2 * depth * row,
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
    level->gemm[kind](&t);
    for (int i = 0; i < count; i++) {
        const int r = i / stride, c = i % stride;
        if (c == columns) {
            if (!close_to(t.c[i], 77, 0)) return false;
            continue;
        }
        double sum = (t.init ? sum_at(t.init + i, real) : 0) + (t.residual ? t.residual[i] : 0);
        for (int k = 0; k < 2 * depth; k++) {
            sum += word_product(kind, t.a[r] + offsets[k / depth] + k % depth,
                                t.b + (c / strip * 2 * depth + k) * row + c % strip);
        }
        if (real) sum = fmin(fmax(sum, t.low), t.high);
        if (!close_to(sum_at(t.c + i, real), sum, 0)) return false;
    }
    return true;
}

static bool tiles(const isa *level) {
    for (gemm_type kind = 0; kind < GEMM_TYPES; kind++) {
        for (int rows = 1; level->gemm[kind] && rows <= MR; rows++) {
            for (int columns = 1; columns <= NC; columns++) {
                for (int depth = 0; depth <= 9; depth += 3) {
                    if (tile_is_right(level, kind, rows, columns, depth)) continue;
                    tap_note("kind %d, %d x %d, depth %d", kind, rows, columns, depth);
                    return false;
                }
            }
        }
    }
    return true;
}

static bool dots(const isa *level) {
    for (int rows = 1; rows <= 18; rows++) {
        for (int depth = 0; depth <= 35; depth++) {
            const float *a = fenced(depth), *b = fenced((rows - 1) * 37 + depth);
            float *out = fenced(rows);
            level->gemv(out, a, b, 37, rows, depth);
            for (int r = 0; r < rows; r++) {
                double sum = 0;
                for (int k = 0; k < depth; k++) sum += a[k] * b[r * 37 + k];
                if (!close_to(out[r], sum, 0)) return false;
            }
        }
    }
    return true;
}

/* The three transforms and a product of planes, against the 3 x 3 correlation that they stand for.
 * `cut` rows and columns are missing on each side of the input, and at the end of the output. */
static bool square_is_right(const isa *level, int side, int channels, int cut) {
    const int present = side - 2 * cut, outputs = side - 2 - cut, planes = side * side * channels;
    const float *pixels = fenced(present * present * channels), *taps = fenced(9 * channels);
    const float *bias = fenced(channels), *residual = fenced(outputs * outputs * channels);
    float *inputs = fenced(planes), *weights = fenced(planes);
    float *out = fenced(outputs * outputs * channels);
    winograd_tile q = {
        side,     cut,      side - cut, cut,    side - cut, channels, present * channels,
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

static bool integer_square_is_right(const isa *level, int words) {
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

static bool integer_squares(const isa *level) {
    bool right = true;
    for (int words = 1; words <= 2 * MAX_LANES + 1; words++) {
        right &= integer_square_is_right(level, words);
    }
    return right;
}

static bool squares(const isa *level) {
    for (int side = 4; side <= 6; side += 2) {
        for (int channels = 1; channels <= 2 * MAX_LANES + 1; channels++) {
            if (!square_is_right(level, side, channels, 0)) return false;
            if (!square_is_right(level, side, channels, 1)) return false;
        }
    }
    return true;
}

int main(void) {
    check_levels(tiles, "tiles of every size and kind are exact, and stay within their arrays");
    check_levels(dots, "dot products of every length are exact");
    check_levels(squares, "Winograd's transforms compose to a convolution, at the borders too");
    check_levels(integer_squares, "on integers they do so exactly");
    return tap_done();
}
