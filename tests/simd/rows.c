/* The row, window and moving micro-kernels against plain C, at every edge size and level. */
#include "tests/simd/fenced.h"

enum { LONGEST = 5 * MAX_LANES + 3 };

static bool moves(const isa *level) {
    bool right = true;
    for (int rows = 1; rows <= 2 * MAX_LANES + 1; rows++) {
        for (int columns = 1; columns <= 2 * MAX_LANES + 1; columns++) {
            const int width = (columns + MAX_LANES - 1) / MAX_LANES * MAX_LANES;
            const float *in = fenced(rows * columns);
            float *turned = fenced(rows * columns), *same = fenced(rows * columns);
            float *padded = fenced(rows * width);
            level->transpose(turned, rows, in, columns, rows, columns);
            level->copy_rows(same, columns, in, columns, rows, columns, columns);
            level->copy_rows(padded, width, in, columns, rows, columns, width);
            for (int i = 0; i < rows * width; i++) {
                const int r = i / width, c = i % width;
                right &= close_to(padded[i], c < columns ? in[r * columns + c] : 0, 0);
                if (c >= columns) continue;
                right &= close_to(turned[c * rows + r], padded[i], 0);
                right &= close_to(same[r * columns + c], padded[i], 0);
            }
        }
    }
    return right;
}

/* `group` is 1 but for WINDOW_GROUPED. */
static bool window_is_right(const isa *level, window_kind kind, int pixels, int channels, int group,
                            bool in_threes) {
    const int64_t offsets[] = {0, (in_threes ? 2 : 1) * channels, 4 * channels},
                  places[] = {2 * channels, 0, channels};
    const bool weighted = kind == WINDOW_WEIGHTED || kind == WINDOW_GROUPED;
    float *in = fenced((2 * pixels + 3) * channels);
    in[random_bits() % channels] = NAN;
    const window w = {.pixels = pixels,
                      .channels = channels,
                      .taps = 3,
                      .in = in,
                      .offsets = offsets,
                      .weights = fenced(group * 3 * channels),
                      .bias = fenced(channels),
                      .weight_offsets = places,
                      .out = fenced(pixels * channels),
                      .in_step = 2 * channels,
                      .out_step = channels,
                      .scale = 0.25f,
                      .low = -30,
                      .high = 50,
                      .in_threes = in_threes,
                      .group = group,
                      .rotation_stride = 3 * channels};
    level->window[kind](&w);
    for (int i = 0; i < pixels * channels; i++) {
        const int c = i % channels;
        double value = weighted ? w.bias[c] : kind == WINDOW_MAX ? -INFINITY : 0;
        for (int term = 0; term < 3 * group; term++) {
            const int tap = term % 3, turn = term / 3, from = c - c % group + (c + turn) % group;
            const double x = in[i / channels * w.in_step + offsets[tap] + from];
            if (weighted) value += x * w.weights[turn * w.rotation_stride + places[tap] + from];
            if (kind == WINDOW_SUM) value += x * w.scale;
            if (kind == WINDOW_MAX && (isnan(x) || x > value)) value = x;
        }
        if (weighted && !isnan(value)) value = fmin(fmax(value, w.low), w.high);
        if (!close_to(w.out[i], value, 0)) return false;
    }
    return true;
}

static bool windows_of(const isa *level, window_kind kind, int group) {
    bool right = true;
    for (int pixels = 1; pixels <= 17; pixels++) {
        for (int channels = group; channels <= 2 * MAX_LANES + group; channels += group) {
            right &= window_is_right(level, kind, pixels, channels, group, false);
            right &= window_is_right(level, kind, pixels, channels, group, true);
        }
    }
    return right;
}

static bool windows(const isa *level) {
    bool right = true;
    for (window_kind kind = 0; kind <= WINDOW_MAX; kind++) right &= windows_of(level, kind, 1);
    for (int group = 2; group < level->lanes; group *= 2) {
        right &= windows_of(level, WINDOW_GROUPED, group);
    }
    return right;
}

static bool statistics(const isa *level) {
    bool right = true;
    for (int count = 1; count <= LONGEST; count++) {
        const float *x = fenced(count), *weight = fenced(count), *bias = fenced(count);
        float *out = fenced(count), *bare = fenced(count);
        level->normalize(out, x, count, 3, 0.5f, weight, bias);
        level->normalize(bare, x, count, 3, 0.5f, NULL, NULL);
        double sum = 0, squares = 0;
        for (int i = 0; i < count; i++) {
            sum += x[i];
            squares += (x[i] - 3) * (x[i] - 3);
            right &= close_to(bare[i], (x[i] - 3) / 2, 0);
            right &= close_to(out[i], bare[i] * weight[i] + bias[i], 0);
        }
        right &= close_to(level->sum(x, count), sum, 0);
        right &= close_to(level->sum_squares(x, count, 3), squares, 0);
    }
    return right;
}

/* An outstanding element is put at each place in turn, among others that are all negative. */
static bool searches(const isa *level) {
    bool right = true;
    for (int count = 2; count <= LONGEST; count++) {
        float *x = fenced(count), range[2];
        for (int place = 0; place < count; place++) {
            for (int i = 0; i < count; i++) x[i] = -5;
            x[place] = -2;
            level->minmax(x, count, range);
            right &= close_to(range[0], -5, 0) && close_to(range[1], -2, 0);
            x[place] = -INFINITY;
            level->minmax(x, count, range);
            right &= close_to(range[0], -INFINITY, 0) && close_to(range[1], -5, 0);
            x[place] = NAN;
            level->minmax(x, count, range);
            right &= isnan(range[0]) && isnan(range[1]);
        }
    }
    return right;
}

static bool softmax_passes(const isa *level) {
    bool right = true;
    for (int count = 1; count <= LONGEST; count++) {
        uint8_t *flags = fenced_bytes(count);
        float *x = fenced(count), *scores = fenced(count), *mask = fenced(count);
        float *powers = fenced(count), *keep = fenced(count);
        for (int i = 0; i < count; i++) {
            flags[i] = i == 0 || flags[i] % 2;
            x[i] -= 9;
            scores[i] = i % 3 == 1 ? NAN : x[i];
            keep[i] = i % 3 != 1;
            x[i] *= keep[i];
        }
        level->bool_to_mask(mask, flags, count);
        const float largest = level->mask_scores(scores, keep, mask, count);
        const float total = level->exp_sum(powers, scores, count, largest);
        double best = -INFINITY, sum = 0;
        for (int i = 0; i < count; i++) {
            const double power =
                flags[i] ? ldexp(exp((double)(x[i] - largest)), EXPONENTIAL_LIFT) : 0;
            right &= close_to(scores[i], flags[i] ? x[i] : -INFINITY, 0);
            right &= close_to(powers[i], power, 2e-7 * power);
            best = fmax(best, scores[i]);
            sum += power;
        }
        right &= close_to(largest, best, 0) && close_to(total, sum, 1e-6 * sum);
        const float last = powers[count - 1];
        right &= level->scale_finite(powers, count, 0.5f) && powers[count - 1] == last / 2;
        powers[count - 1] = count % 2 ? NAN : 3e38f;
        right &= !level->scale_finite(powers, count, 2);
    }
    return right;
}

static bool conversions(const isa *level) {
    bool right = true;
    for (int count = 1; count <= LONGEST; count++) {
        const quant_params code = {0x1p-4f, count % 2 ? -9 : 201, count % 2};
        const int low = quant_min(&code);
        float *x = fenced(count), *back = fenced(count), *pairs = fenced(count);
        for (int i = 0; i < count; i++) x[i] += (float)(random_bits() % 8192) * 0x1p-10f;
        x[count / 2] = NAN;
        uint8_t *bytes = fenced_bytes(count);
        uint16_t *halves = (void *)fenced_bytes(2 * count), pair[2];
        level->quantize(bytes, x, count, &code);
        level->dequantize(back, bytes, count, &code);
        level->to_bf16(halves, x, count);
        level->to_bf16_pairs(pairs, x, back, count);
        for (int i = 0; i < count; i++) {
            const double quotient = isnan(x[i]) ? 0 : nearbyintf(x[i] / code.scale);
            const double whole = fmin(fmax(quotient + code.zero_point, low), low + 255);
            right &= close_to(code.is_signed ? (int8_t)bytes[i] : bytes[i], whole, 0);
            right &= close_to(back[i], (whole - code.zero_point) * code.scale, 0);
            memcpy(pair, &pairs[i], sizeof pair);
            right &= close_to(tn_bf16_to_float(halves[i]),
                              tn_bf16_to_float(tn_bf16_from_float(x[i])), 0);
            right &= pair[0] == halves[i] && pair[1] == tn_bf16_from_float(back[i]);
        }
    }
    return right;
}

static bool byte_sums(const isa *level) {
    static const quant_params codes[] = {{0.5f, 99, false}, {0.25f, -7, true}, {0.5f, 130, false}};
    bool right = true;
    for (int count = 1; count <= LONGEST; count++) {
        const uint8_t *a = fenced_bytes(count), *b = fenced_bytes(count);
        uint8_t *out = fenced_bytes(count);
        level->quantized_add(out, a, b, count, codes);
        for (int i = 0; i < count; i++) {
            const double sum = nearbyint(((int8_t)a[i] + 7) * 0.5 + (b[i] - 130)) + 99;
            right &= close_to(out[i], fmin(fmax(sum, 0), 255), 0);
        }
    }
    return right;
}

static bool rescalings(const isa *level) {
    bool right = true;
    for (int size = 0; size < MR * NC; size++) {
        const int rows = size / NC + 1, columns = size % NC + 1, count = rows * columns;
        int32_t *sums = (void *)fenced((rows - 1) * NC + columns);
        for (int i = 0; i < (rows - 1) * NC + columns; i++) sums[i] = i % 23 - 11;
        requantize_tile r = {rows,
                             columns,
                             60,
                             (const void *)sums,
                             fenced(columns),
                             fenced(columns),
                             fenced(count),
                             fenced(count),
                             NULL,
                             columns,
                             -50,
                             70,
                             false,
                             NULL,
                             NULL};
        level->requantize(&r);
        r.bytes = fenced_bytes(count);
        level->requantize(&r);
        for (int i = 0; i < count; i++) {
            const int c = i % columns;
            const int32_t sum = sums[i / columns * NC + c];
            const double value = (double)sum * r.scale[c] + r.bias[c];
            right &= close_to(r.out[i], fmin(fmax(value + r.residual[i], r.low), r.high), 0);
            right &= close_to(r.bytes[i], fmin(fmax(value, r.low), r.high) + r.zero_point, 0);
        }
    }
    return right;
}

int main(void) {
    check_levels(conversions, "bytes and bf16 round to even, and bytes saturate");
    check_levels(byte_sums, "quantized bytes add as the numbers that they stand for");
    check_levels(rescalings, "tiles of sums of every size are rescaled to floats and to bytes");
    check_levels(moves, "transposes and row copies move every word");
    check_levels(windows, "windows of every size give their sums and maxima, and keep NaN");
    check_levels(statistics, "sums, squares and normalizing are exact on small whole numbers");
    check_levels(searches, "the extremes and the first large element are found at every place");
    check_levels(softmax_passes, "masking, scaling and exponentials ignore the lanes past the end");
    return tap_done();
}
