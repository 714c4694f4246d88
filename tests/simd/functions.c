/* The elementwise micro-kernels against the C library in f64: their errors over the whole range of
 * f32, their special values, and every length. */
#include "tests/simd/fenced.h"

#include <float.h>

enum { BATCH = 4096, BATCHES = 12 };

static const float p = -0.75f, q = 2.5f;

#define MAP_TEXT(name) #name,
static const char *const map_names[] = {MAPS(MAP_TEXT)};

static double hard_gate(double x) { return isnan(x) ? x : fmin(fmax(x + 3, 0), 6) / 6; }

static double exact(map_kind kind, double a, double b) {
    switch (kind) {
    case MAP_add: return a + b;
    case MAP_sub: return a - b;
    case MAP_mul: return a * b;
    case MAP_div: return a / b;
    case MAP_maximum: return isnan(b) || b > a ? b : a;
    case MAP_minimum: return isnan(b) || b < a ? b : a;
    case MAP_relu_backward: return b <= 0 ? 0 : a;
    case MAP_affine: return a * p + q;
    case MAP_clamp: return a < p ? p : a > q ? q : a;
    case MAP_neg: return -a;
    case MAP_square: return a * a;
    case MAP_cube: return a * a * a;
    case MAP_abs: return fabs(a);
    case MAP_sqrt: return sqrt(a);
    case MAP_rsqrt: return 1 / sqrt(a);
    case MAP_reciprocal: return 1 / a;
    case MAP_exp: return exp(a);
    case MAP_log: return log(a);
    case MAP_sin: return sin(a);
    case MAP_cos: return cos(a);
    case MAP_erf: return erf(a);
    case MAP_tanh: return tanh(a);
    case MAP_sigmoid: return 1 / (1 + exp(-a));
    case MAP_silu: return a / (1 + exp(-a));
    case MAP_gelu: return a * erfc(-a / sqrt(2)) / 2;
    case MAP_gelu_tanh: return a * (1 + tanh(sqrt(2 / M_PI) * (a + 0.044715 * a * a * a))) / 2;
    case MAP_hardswish: return a * hard_gate(a);
    case MAP_hardsigmoid: return hard_gate(a);
    case MAP_leaky_relu: return a > 0 ? a : a * p;
    case MAP_copy: return a;
    case MAP_KINDS: break; /* no default, so that the compiler names a new map that is missing */
    }
    return NAN;
}

/* The error allowed in a result, beyond its own rounding. */
static double allowance(map_kind kind, double a, double result) {
    static const double epsilons[MAP_KINDS] = {
        [MAP_cube] = 1,          [MAP_rsqrt] = 1,  [MAP_exp] = 1.5,       [MAP_log] = 2,
        [MAP_erf] = 1.5,         [MAP_tanh] = 2,   [MAP_sigmoid] = 2.5,   [MAP_silu] = 2.5,
        [MAP_gelu] = 1.5,        [MAP_affine] = 1, [MAP_gelu_tanh] = 1.5, [MAP_hardswish] = 2,
        [MAP_hardsigmoid] = 1.5, [MAP_sin] = 2,    [MAP_cos] = 2};
    if (epsilons[kind] == 0 || !isfinite(a) || !isfinite((float)result)) return 0;
    const bool of_input = kind == MAP_gelu || kind == MAP_gelu_tanh || kind == MAP_affine;
    const double size = of_input ? fmax(fabs(a), fabs(result)) : fabs(result);
    /* As in PyTorch, the logistic function is 0 once exp(-a) overflows. */
    const bool vanishes = (kind == MAP_sigmoid || kind == MAP_silu) && a < -88.7;
    return vanishes ? size : epsilons[kind] * FLT_EPSILON * size + FLT_TRUE_MIN;
}

static bool map_is_right(const isa *level, map_kind kind, const float *a, const float *b,
                         int count) {
    float *out = fenced(count);
    level->map[kind](out, a, b, count, p, q);
    for (int i = 0; i < count; i++) {
        const double result = exact(kind, a[i], b[i]), allowed = allowance(kind, a[i], result);
        const bool same_sign = a[i] != 0 || result != 0 || !signbit(result) == !signbit(out[i]);
        if (close_to(out[i], allowed ? result : (float)result, allowed) && same_sign) continue;
        tap_note("%s of %.9g and %.9g gave %.9g", map_names[kind], a[i], b[i], out[i]);
        return false;
    }
    return true;
}

static bool all_maps(const isa *level, const float *a, const float *b, int count) {
    static float kept[2][BATCH];
    memcpy(kept[0], a, (size_t)count * sizeof *a);
    memcpy(kept[1], b, (size_t)count * sizeof *b);
    bool right = true;
    for (map_kind kind = 0; kind < MAP_KINDS; kind++) {
        right &= map_is_right(level, kind, memcpy(fenced(count), kept[0], (size_t)count * 4),
                              memcpy(fenced(count), kept[1], (size_t)count * 4), count);
    }
    return right;
}

static bool lengths(const isa *level) {
    bool right = true;
    for (int count = 0; count <= 2 * MAX_LANES + 1 && right; count++) {
        right = all_maps(level, fenced(count), fenced(count), count);
    }
    return right;
}

static bool special_values(const isa *level) {
    static const float values[] = {0.0f,   -0.0f,   1,        -1,           INFINITY, -INFINITY,
                                   NAN,    FLT_MAX, -FLT_MAX, FLT_TRUE_MIN, FLT_MIN,  -1e-40f,
                                   88.72f, 88.73f,  -103.9f,  -104.5f,      6,        -6};
    enum { COUNT = sizeof values / sizeof *values };
    float a[COUNT * COUNT], b[COUNT * COUNT];
    for (int i = 0; i < COUNT * COUNT; i++) a[i] = values[i / COUNT], b[i] = values[i % COUNT];
    return all_maps(level, a, b, COUNT * COUNT);
}

/* Random bit patterns cover every exponent, and the rest lie where the functions bend. */
static bool accuracy(const isa *level) {
    static const float reach[] = {0, 1.5f, 7, 110};
    bool right = true;
    for (int batch = 0; batch < BATCHES && right; batch++) {
        float *a = (void *)fenced_bytes(4 * BATCH);
        for (int i = 0; batch % 4 && i < BATCH; i++) {
            a[i] = reach[batch % 4] * (float)(random_bits() * 0x1p-31 - 1);
        }
        right = all_maps(level, a, (void *)fenced_bytes(4 * BATCH), BATCH);
    }
    return right;
}

/* There the result is tiny, and shows any error in taking off the turns. */
static bool near_zeros(const isa *level) {
    bool right = true;
    for (int first = 0; first < 6 * BATCH && right; first += BATCH) {
        float *a = fenced(BATCH);
        for (int i = 0; i < BATCH; i++) a[i] = (float)((first + i) * M_PI_2);
        right =
            map_is_right(level, MAP_sin, a, a, BATCH) && map_is_right(level, MAP_cos, a, a, BATCH);
    }
    return right;
}

int main(void) {
    check_levels(lengths, "every function takes every length");
    check_levels(special_values, "NaN, infinities, zeros and subnormals give the exact results");
    check_levels(accuracy, "every function is within its stated error");
    check_levels(near_zeros, "so are sine and cosine at each multiple of a quarter turn");
    return tap_done();
}
