/* The map kernels of f32 and f64 against the C library in long double: their errors over the whole
 * range, their special values, and every length. */
#include "tests/simd/fenced.h"

#include <float.h>

enum { BATCH = 2048, BATCHES = 10 };

static const double p = -0.75, q = 2.5;

#define MAP_TEXT(name) [MAP_##name] = #name,
static const char *const map_names[] = {BASIC_MAPS(MAP_TEXT) TEST_MAPS(MAP_TEXT)
                                            REAL_MAPS(MAP_TEXT)};

typedef long double wide;

/* The precision under test. */
static bool is_f64;

static double rounded(wide x) { return is_f64 ? (double)x : (float)x; }
static size_t bytes_of(int count) { return (size_t)count * (is_f64 ? 8 : 4); }

static wide hard_gate(wide x) { return isnan(x) ? x : fminl(fmaxl(x + 3, 0), 6) / 6; }

static bool rounds_lower(wide a, wide b) {
    return fmodl(a, b) != 0 && (fmodl(a, b) < 0) != (b < 0);
}

static wide floor_divide(wide a, wide b) {
    return b == 0 ? a / b : copysignl(roundl((a - fmodl(a, b)) / b) - rounds_lower(a, b), a / b);
}

static wide softplus(wide x) { return fmaxl(x, 0) + log1pl(expl(-fabsl(x))); }

static wide exact(map_kind kind, wide a, wide b) {
    switch (kind) {
    case MAP_copy: return a;
    case MAP_add: return is_f64 ? (double)a + (double)b : a + b; /* rounded once */
    case MAP_sub: return is_f64 ? (double)a - (double)b : a - b;
    case MAP_mul: return is_f64 ? (double)a * (double)b : a * b;
    case MAP_div: return is_f64 ? (double)a / (double)b : a / b;
    case MAP_square: return is_f64 ? (double)a * (double)a : a * a;
    case MAP_reciprocal: return is_f64 ? 1 / (double)a : 1 / a;
    case MAP_leaky_relu: return a > 0 ? a : (double)a * p;
    case MAP_sqrt: return sqrt((double)a);
    case MAP_root: return a == -INFINITY ? INFINITY : fabs(sqrt((double)a));
    case MAP_maximum: return isnan(b) || b > a ? b : a;
    case MAP_minimum: return isnan(b) || b < a ? b : a;
    case MAP_relu_backward: return b <= 0 ? 0 : a;
    case MAP_affine: return a * p + q;
    case MAP_clamp: return a < p ? p : a > q ? q : a;
    case MAP_neg: return -a;
    case MAP_cube: return a * a * a;
    case MAP_abs: return fabsl(a);
    case MAP_nan_to_zero: return isnan(a) ? 0 : a;
    case MAP_sign: return (a > 0) - (a < 0);
    case MAP_pow: return powl(a, b);
    case MAP_eq: return a == b;
    case MAP_ne: return a != b;
    case MAP_lt: return a < b;
    case MAP_le: return a <= b;
    case MAP_isinf: return isinf(a) != 0;
    case MAP_matches: return a == b || isnan(a);
    case MAP_rsqrt: return 1 / sqrtl(a);
    case MAP_floor: return floorl(a);
    case MAP_ceil: return ceill(a);
    case MAP_trunc: return truncl(a);
    case MAP_round: return rintl(a);
    case MAP_fmod: return fmodl(a, b);
    case MAP_remainder: return rounds_lower(a, b) ? (double)fmodl(a, b) + (double)b : fmodl(a, b);
    case MAP_floor_divide: return floor_divide(a, b);
    case MAP_exp: return expl(a);
    case MAP_expm1: return expm1l(a);
    case MAP_log: return logl(a);
    case MAP_log1p: return log1pl(a);
    case MAP_log2: return log2l(a);
    case MAP_log10: return log10l(a);
    case MAP_sin: return sinl(a);
    case MAP_cos: return cosl(a);
    case MAP_tan: return tanl(a);
    case MAP_asin: return asinl(a);
    case MAP_acos: return acosl(a);
    case MAP_atan: return atanl(a);
    case MAP_atan2: return atan2l(a, b);
    case MAP_sinh: return sinhl(a);
    case MAP_cosh: return coshl(a);
    case MAP_tanh: return tanhl(a);
    case MAP_asinh: return asinhl(a);
    case MAP_acosh: return acoshl(a);
    case MAP_atanh: return atanhl(a);
    case MAP_erf: return erfl(a);
    case MAP_sigmoid: return 1 / (1 + expl(-a));
    case MAP_silu: return a / (1 + expl(-a));
    case MAP_gelu: return a * erfcl(-a / sqrtl(2)) / 2;
    case MAP_gelu_tanh:
        return a * (1 + tanhl(sqrtl(2 / acosl(-1)) * (a + 0.044715L * a * a * a))) / 2;
    case MAP_mish: return a * tanhl(softplus(a));
    case MAP_hardswish: return a * hard_gate(a);
    case MAP_hardsigmoid: return hard_gate(a);
    case MAP_elu: return a > 0 ? a : p * expm1l(rounded(a * q));
    case MAP_softplus: return rounded(a * p) > q ? a : softplus(rounded(a * p)) / p;
#define NOT_FOR_FLOATS(name) case MAP_##name:
        BIT_MAPS(NOT_FOR_FLOATS)
    case MAP_KINDS: break; /* no default, so that the compiler names a new map that is missing */
    }
    return NAN;
}

/* The error allowed in a result, or 0 if it must be rounded correctly. */
static wide allowance(map_kind kind, double a, wide result) {
    static const double epsilons[MAP_KINDS] = {
        [MAP_cube] = 1,        [MAP_rsqrt] = 1,     [MAP_affine] = 1,    [MAP_floor_divide] = 1,
        [MAP_pow] = 1.5,       [MAP_exp] = 1.5,     [MAP_expm1] = 1.5,   [MAP_log] = 1.5,
        [MAP_log1p] = 1.5,     [MAP_log2] = 1.5,    [MAP_log10] = 2,     [MAP_sin] = 2,
        [MAP_cos] = 2,         [MAP_tan] = 2.5,     [MAP_asin] = 2,      [MAP_acos] = 1.5,
        [MAP_atan] = 1.5,      [MAP_atan2] = 2,     [MAP_sinh] = 2,      [MAP_cosh] = 1.5,
        [MAP_tanh] = 2,        [MAP_asinh] = 2,     [MAP_acosh] = 2,     [MAP_atanh] = 2,
        [MAP_erf] = 1.5,       [MAP_sigmoid] = 2.5, [MAP_silu] = 2.5,    [MAP_gelu] = 1.5,
        [MAP_gelu_tanh] = 1.5, [MAP_mish] = 3,      [MAP_hardswish] = 2, [MAP_hardsigmoid] = 1.5,
        [MAP_elu] = 2,         [MAP_softplus] = 2.5};
    if (epsilons[kind] == 0 || !isfinite(rounded(result))) return 0;
    const bool of_input = kind == MAP_gelu || kind == MAP_gelu_tanh || kind == MAP_affine;
    const wide size = of_input && isfinite(a) ? fmaxl(fabs(a), fabsl(result)) : fabsl(result);
    /* As in PyTorch, these lose their digits once exp(a) is subnormal. */
    const bool is_gated = kind == MAP_sigmoid || kind == MAP_silu || kind == MAP_mish;
    if (is_gated && a < (is_f64 ? -708 : -87))
        return size + fabs(a) * (is_f64 ? DBL_TRUE_MIN : FLT_TRUE_MIN);
    return epsilons[kind] *
           (is_f64 ? DBL_EPSILON * size + DBL_TRUE_MIN : FLT_EPSILON * size + FLT_TRUE_MIN);
}

static void *fenced_copy(const double *values, int count) {
    void *copy = fenced_bytes((int64_t)bytes_of(count));
    tn_convert(copy, is_f64 ? TN_F64 : TN_F32, values, TN_F64, count);
    return copy;
}

static bool map_is_right(const isa *level, map_kind kind, const double *a, const double *b,
                         int count) {
    static double got[BATCH];
    const tn_dtype dtype = map_gives_bools(kind) ? TN_U8 : is_f64 ? TN_F64 : TN_F32;
    void *out = fenced_bytes(dtype == TN_U8 ? count : (int64_t)bytes_of(count));
    (is_f64 ? level->f64 : level->f32)
        ->map[kind](out, fenced_copy(a, count), fenced_copy(b, count), count, p, q);
    tn_convert(got, TN_F64, out, dtype, count);
    for (int i = 0; i < count; i++) {
        const double x = rounded(a[i]), y = rounded(b[i]);
        const wide result = exact(kind, x, y), allowed = allowance(kind, x, result);
        const bool same_sign = x != 0 || result != 0 || !signbit(result) == !signbit(got[i]);
        const bool is_same = got[i] == rounded(result) || (isnan(got[i]) && isnan(result));
        if ((is_same || fabsl(got[i] - result) <= allowed) && same_sign) continue;
        tap_note("%s of %.17g and %.17g in f%d gave %.17g, not %.17Lg", map_names[kind], x, y,
                 is_f64 ? 64 : 32, got[i], result);
        return false;
    }
    return true;
}

static bool all_maps(const isa *level, const double *a, const double *b, int count) {
    bool right = true;
    for (map_kind kind = 0; kind < MAP_KINDS; kind++) {
        if (map_names[kind]) right &= map_is_right(level, kind, a, b, count);
    }
    return right;
}

/* Within the reach of 0 or, for a reach of 0, of any bits, which covers every exponent. */
static void draw(double *values, int count, double reach) {
    for (int i = 0; i < count; i++) {
        const uint32_t words[2] = {random_bits(), random_bits()};
        tn_convert(&values[i], TN_F64, words, is_f64 ? TN_F64 : TN_F32, 1);
        if (reach) values[i] = reach * (words[0] * 0x1p-31 + words[1] * 0x1p-63 - 1);
    }
}

static bool lengths(const isa *level) {
    bool right = true;
    double a[BATCH], b[BATCH];
    for (int count = 0; count <= 4 * level->lanes + 1 && right; count++) {
        draw(a, count, 3);
        draw(b, count, 3);
        right = all_maps(level, a, b, count);
    }
    return right;
}

static bool special_values(const isa *level) {
    const double largest = is_f64 ? DBL_MAX : FLT_MAX, least = is_f64 ? DBL_MIN : FLT_MIN;
    const double overflow = log(largest),
                 underflow = log(least) + log(is_f64 ? DBL_EPSILON : FLT_EPSILON);
    const double sizes[] = {0,
                            0.5,
                            1,
                            2,
                            3,
                            6,
                            1000,
                            INFINITY,
                            NAN,
                            largest,
                            least,
                            least / 100,
                            is_f64 ? DBL_TRUE_MIN : FLT_TRUE_MIN,
                            overflow - 0.005,
                            overflow + 0.005,
                            overflow + 0.6,
                            underflow - 0.6,
                            underflow - 1.2,
                            0x1p23 + 1,
                            0x1p52 + 1};
    enum { COUNT = 2 * sizeof sizes / sizeof *sizes };
    double a[COUNT * COUNT], b[COUNT * COUNT];
    for (int i = 0; i < COUNT * COUNT; i++) {
        a[i] = sizes[i / COUNT / 2] * (i / COUNT % 2 ? -1 : 1);
        b[i] = sizes[i % COUNT / 2] * (i % 2 ? -1 : 1);
    }
    return all_maps(level, a, b, COUNT * COUNT);
}

static bool accuracy(const isa *level) {
    const double reaches[] = {0, 1.5, 7, is_f64 ? 750 : 110, 30000};
    bool right = true;
    double a[BATCH], b[BATCH];
    for (int batch = 0; batch < BATCHES && right; batch++) {
        draw(a, BATCH, reaches[batch % 5]);
        draw(b, BATCH, reaches[(batch + batch / 5 * 2) % 5]);
        right = all_maps(level, a, b, BATCH);
    }
    return right;
}

/* There the result is tiny or huge, and shows any error in taking off the turns. */
static bool near_zeros(const isa *level) {
    bool right = true;
    double a[BATCH];
    for (int first = 0; first < 12 * BATCH && right; first += BATCH) {
        for (int i = 0; i < BATCH; i++) a[i] = (first + i) * (is_f64 ? 29 : 1) * M_PI_2;
        for (map_kind kind = MAP_sin; kind <= MAP_tan; kind++)
            right &= map_is_right(level, kind, a, a, BATCH);
    }
    return right;
}

static bool whole_results(const isa *level) {
    enum { COUNT = 11 };
    double tens[COUNT], twos[COUNT], bases[COUNT], places[COUNT], got[3][COUNT];
    for (int i = 0; i < COUNT; i++)
        tens[i] = pow(10, i), twos[i] = ldexp(1, i), bases[i] = 2, places[i] = i;
    map_kernel *const *map = (is_f64 ? level->f64 : level->f32)->map;
    const map_kind kinds[] = {MAP_log10, MAP_log2, MAP_pow};
    const double *inputs[] = {tens, twos, bases};
    bool right = true;
    for (int k = 0; k < 3; k++) {
        void *out = fenced_copy(inputs[k], COUNT);
        map[kinds[k]](out, out, fenced_copy(places, COUNT), COUNT, 0, 0);
        tn_convert(got[k], TN_F64, out, is_f64 ? TN_F64 : TN_F32, COUNT);
        for (int i = 0; i < COUNT; i++) right &= close_to(got[k][i], k == 2 ? twos[i] : i, 0);
    }
    return right;
}

int main(void) {
    for (int precision = 0; precision < 2; precision++) {
        is_f64 = precision;
        tap_note("in f%d", is_f64 ? 64 : 32);
        check_levels(lengths, "every function takes every length");
        check_levels(special_values,
                     "NaN, infinities, zeros and subnormals give the right results");
        check_levels(accuracy, "every function is within its stated error");
        check_levels(near_zeros,
                     "so are sine, cosine and tangent at each multiple of a quarter turn");
        check_levels(whole_results,
                     "logarithms of powers of their base, and powers of 2, are exact");
    }
    return tap_done();
}
