/* The simd backend's elementary functions beside SLEEF's of 1 ULP, on x86-64: the largest error
 * that a sample shows, in epsilons, and the speed from the cache on one thread. From the source
 * folder:
 *
 *     cc -O2 -march=native -I. -Iinclude tools/peers/compare_sleef.c \
 *         build/backends/simd/.libs/liblevels.a -lsleef -lm -o compare_sleef && ./compare_sleef */
#include "backends/simd/isa/cpu.h"

#ifdef __AVX2__
#include <float.h>
#include <immintrin.h>
#include <math.h>
#include <sleef.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __AVX512F__
#define SLEEF_F32(name, x) Sleef_##name##f16_u10(_mm512_load_ps(x))
#define SLEEF_F64(name, x) Sleef_##name##d8_u10(_mm512_load_pd(x))
#else
#define SLEEF_F32(name, x) Sleef_##name##f8_u10(_mm256_load_ps(x))
#define SLEEF_F64(name, x) Sleef_##name##d4_u10(_mm256_load_pd(x))
#endif

enum { COUNT = 1024, SAMPLES = 100 };

/* X(name, the range of its arguments) */
#define FUNCTIONS(X)                                                                               \
    X(exp, -80, 80)                                                                                \
    X(expm1, -5, 5)                                                                                \
    X(log, 0, 50)                                                                                  \
    X(log1p, -1, 5)                                                                                \
    X(log2, 0, 50)                                                                                 \
    X(log10, 0, 50)                                                                                \
    X(sin, -99, 99)                                                                                \
    X(cos, -99, 99)                                                                                \
    X(tan, -99, 99)                                                                                \
    X(asin, -1, 1)                                                                                 \
    X(acos, -1, 1)                                                                                 \
    X(atan, -9, 9)                                                                                 \
    X(sinh, -9, 9)                                                                                 \
    X(cosh, -9, 9) X(tanh, -5, 5) X(asinh, -9, 9) X(acosh, 1, 9) X(atanh, -1, 1) X(erf, -4, 4)

#define SLEEF_MAP(function, name, TYPE, CALL)                                                      \
    static void function(void *out, const void *a, const void *b, int64_t count, double p,         \
                         double q) {                                                               \
        (void)b, (void)p, (void)q;                                                                 \
        typedef __typeof__(CALL(name, a)) vector;                                                  \
        for (size_t i = 0; i < (size_t)count * sizeof(TYPE) / sizeof(vector); i++)                 \
            ((vector *)out)[i] = CALL(name, (const TYPE *)((const vector *)a + i));                \
    }
#define SLEEF_MAPS(name, low, high)                                                                \
    SLEEF_MAP(name##_f32, name, float, SLEEF_F32) SLEEF_MAP(name##_f64, name, double, SLEEF_F64)
FUNCTIONS(SLEEF_MAPS)

typedef struct function {
    const char *name;
    map_kind kind;
    map_kernel *sleef[2];
    long double (*exact)(long double);
    double low, high;
} function;

typedef union numbers {
    _Alignas(64) float f32[COUNT];
    double f64[COUNT];
} numbers;

static numbers in, out;

static double largest_error(const function *f, map_kernel *kernel, bool is_f64) {
    double largest = 0;
    srand48(1);
    for (int sample = 0; sample < SAMPLES; sample++) {
        for (int i = 0; i < COUNT; i++) {
            const double x = f->low + (f->high - f->low) * (drand48() + drand48() * 0x1p-48);
            if (is_f64)
                in.f64[i] = x;
            else
                in.f32[i] = (float)x;
        }
        kernel(&out, &in, NULL, COUNT, 0, 0);
        for (int i = 0; i < COUNT; i++) {
            const long double exact = f->exact(is_f64 ? in.f64[i] : in.f32[i]);
            largest =
                fmax(largest, (double)fabsl(((is_f64 ? out.f64[i] : out.f32[i]) - exact) / exact));
        }
    }
    return largest / (is_f64 ? DBL_EPSILON : FLT_EPSILON);
}

static double best_time(map_kernel *kernel) {
    double best = INFINITY;
    for (int burst = 0; burst < 50; burst++) {
        struct timespec start, end;
        timespec_get(&start, TIME_UTC);
        for (int i = 0; i < 20; i++) kernel(&out, &in, NULL, COUNT, 0, 0);
        timespec_get(&end, TIME_UTC);
        best = fmin(best, (double)(end.tv_sec - start.tv_sec) * 1e9 +
                              (double)(end.tv_nsec - start.tv_nsec));
    }
    return best;
}

#define ENTRY(name, low, high) {#name, MAP_##name, {name##_f32, name##_f64}, name##l, low, high},

int main(void) {
    static const function functions[] = {FUNCTIONS(ENTRY)};
    isa levels[MAX_LEVELS];
    cpu_levels(levels);
    puts("| function | dtype | error | SLEEF's error | times as fast |\n|---|---|---:|---:|---:|");
    for (const function *f = functions; f < functions + sizeof functions / sizeof *f; f++) {
        for (int is_f64 = 0; is_f64 < 2; is_f64++) {
            map_kernel *ours = (is_f64 ? levels->f64 : levels->f32)->map[f->kind],
                       *theirs = f->sleef[is_f64];
            const double errors[] = {largest_error(f, ours, is_f64),
                                     largest_error(f, theirs, is_f64)};
            printf("| %s | f%d | %.2f | %.2f | %.1f |\n", f->name, is_f64 ? 64 : 32, errors[0],
                   errors[1], best_time(theirs) / best_time(ours));
        }
    }
    return 0;
}
#endif
