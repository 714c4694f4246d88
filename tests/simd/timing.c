/* Times each micro-kernel alone, on one thread and from the cache, and prints a Markdown table.
 * It is not a test. With --peak it prints only each level's measured GFLOP/s. */
#include "backends/simd/isa/cpu.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { K = 96, COUNT = 2048, CHANNELS = 64, SIDE = 48, WORDS = 1 << 13 };

/* The odd sizes keep the arrays from aliasing in the low bits of their addresses. */
static _Alignas(64) float first[WORDS + 336], second[WORDS + 336], result[WORDS + 336];

/* Runs a kernel once, and gives its operations or elements; 0 if the level lacks it. */
typedef double trial(const isa *level, int variant);

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Billions each second, in the best of many short bursts. */
static double rate(trial *run, const isa *level, int variant) {
    double best = 0;
    for (double end = seconds() + 0.03, start; (start = seconds()) < end;) {
        double amount = 0;
        for (int i = 0; i < 100; i++) amount += run(level, variant);
        best = fmax(best, amount / (seconds() - start) * 1e-9);
    }
    return best;
}

static double peak(const isa *level, int variant) { return level->peak_flops(1000 + variant); }

static double gemm(const isa *level, int kind) {
    static const int64_t offset = 0;
    if (!level->gemm[kind]) return 0;
    gemm_tile t = {.m = MR,
                   .n = NC,
                   .a_offsets = &offset,
                   .segments = 1,
                   .k = K,
                   .b = second,
                   .ldb = level->nr,
                   .micropanel_stride = K * level->nr,
                   .c = result,
                   .ldc = NC,
                   .high = 1,
                   .prefetch = (uintptr_t)second};
    for (int r = 0; r < MR; r++) t.a[r] = first + r * K;
    level->gemm[kind](&t);
    return 2.0 * MR * NC * K * elements_per_word(kind);
}

static double map(const isa *level, int kind) {
    kind += kind < MAP_eq ? 0 : FIRST_REAL_MAP - MAP_eq;
    level->map[kind](result, first, second, COUNT, 0.5f, 2);
    return COUNT;
}

static double depthwise(const isa *level, int kind) {
    int64_t offsets[9];
    for (int tap = 0; tap < 9; tap++) offsets[tap] = (tap / 3 * 18 + tap % 3) * CHANNELS;
    level->window[kind](&(window){16, CHANNELS, 9, first, offsets, second, NULL, offsets, result,
                                  CHANNELS, CHANNELS, 1, 0, 6, true, NULL, 4, 0});
    return 16 * CHANNELS;
}

static double transform(const isa *level, int which) {
    const winograd_tile q = {.size = 6,
                             .bottom = 6,
                             .right = 6,
                             .channels = CHANNELS,
                             .row_stride = 6 * CHANNELS,
                             .pixel_stride = CHANNELS,
                             .plane_stride = CHANNELS,
                             .in = first,
                             .out = result,
                             .high = 6,
                             .type = GEMM_F32};
    if (which == 0) level->winograd_input(&q);
    if (which == 1) level->winograd_output(&q);
    if (which == 2) level->winograd_weights(&q);
    return 36 * CHANNELS;
}

static double row(const isa *level, int which) {
    static const quant_params params = {0.25f, 3, false};
    static const requantize_tile tile_to_bytes = {
        MR, NC, 3,   first, second, second, NULL, NULL, (uint8_t *)result,
        NC, 0,  200, false, NULL,   NULL};
    switch (which) {
    case 0: level->gemv(result, first, second, COUNT / 8, 8, COUNT / 8); break;
    case 1: level->transpose(result, SIDE, first, SIDE, SIDE, SIDE); return SIDE * SIDE;
    case 2: level->copy_rows(result, 64, first, 64, COUNT / 64, 64, 64); break;
    case 3: level->sum(first, COUNT); break;
    case 4: level->sum_squares(first, COUNT, 1); break;
    case 5: level->minmax(first, COUNT, result); break;
    case 6: level->mask_scores(result, NULL, first, COUNT); break;
    case 7: level->bool_to_mask(result, (const uint8_t *)first, COUNT); break;
    case 8: level->exp_sum(result, first, COUNT, 2); break;
    case 9: level->normalize(result, first, COUNT, 1, 2, second, second); break;
    case 10: level->quantize((uint8_t *)result, first, COUNT, &params); break;
    case 11: level->dequantize(result, (const uint8_t *)first, COUNT, &params); break;
    case 12: level->requantize(&tile_to_bytes); return MR * NC;
    case 13: level->to_bf16((void *)result, first, COUNT); break;
    case 14: level->to_bf16_pairs(result, first, second, COUNT); break;
    default:
        level->quantized_add((void *)result, (void *)first, (void *)second, COUNT,
                             (const quant_params[]){params, params, params});
    }
    return COUNT;
}

#define MAP_TEXT(name) #name,
#define NAMES(...) ((const char *const[]){__VA_ARGS__ NULL})

static void print_rows(const isa *levels, int count, trial *run, const char *unit,
                       const char *const *names) {
    for (int variant = 0; names[variant]; variant++) {
        printf("| %s | %s |", names[variant], unit);
        for (int i = 0; i < count; i++) printf(" %.1f |", rate(run, &levels[i], variant));
        printf("\n");
    }
}

int main(int argc, char **argv) {
    isa levels[MAX_LEVELS];
    const int count = cpu_levels(levels);
    if (argc > 1) {
        if (argc > 2 || strcmp(argv[1], "--peak") != 0) {
            fprintf(stderr, "usage: %s [--peak]\n", argv[0]);
            return 2;
        }
        for (int i = 0; i < count; i++)
            printf("%s %.1f\n", levels[i].name, rate(peak, levels + i, 0));
        return 0;
    }
    for (int i = 0; i < WORDS; i++) first[i] = second[i] = 0.5f + (float)(i % 8) / 8;
    printf("| kernel | billions a second of |");
    for (int i = 0; i < count; i++) printf(" %s |", levels[i].name);
    printf("\n|---|---|%.*s\n", 5 * count, "---:|---:|---:|---:|");
    print_rows(levels, count, peak, "operations", NAMES("peak", ));
    print_rows(levels, count, gemm, "operations",
               NAMES("gemm f32", "gemm bf16", "gemm u8s8 vnni", "gemm i16", "gemm u8s8 maddubs", ));
    print_rows(levels, count, depthwise, "outputs",
               NAMES("3x3 depthwise", "3x3 in groups of 4", "3x3 mean", "3x3 max", ));
    print_rows(levels, count, transform, "plane values",
               NAMES("winograd_input", "winograd_output", "winograd_weights", ));
    print_rows(levels, count, row, "elements",
               NAMES("gemv", "transpose", "copy_rows", "sum", "sum_squares", "minmax",
                     "mask_scores", "bool_to_mask", "exp_sum", "normalize", "quantize",
                     "dequantize", "requantize", "to_bf16", "to_bf16_pairs", "quantized_add", ));
    print_rows(levels, count, map, "elements", NAMES(BASIC_MAPS(MAP_TEXT) REAL_MAPS(MAP_TEXT)));
    return 0;
}
