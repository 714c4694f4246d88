/* The emulator's warp instructions give what an H100's do, and keep the hardware's rules.
 *
 *   warps KERNELS RECORDING
 *
 * The recording was made on an H100. For each of the cases below and each lane, it has the input
 * registers and then the results, as little-endian words. */
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/emulator/emulator.h"
#include "tests/tap.h"

enum { THREADS = 2 * WARP_SIZE, RESULT = 10 };

static CUcontext context;
static CUmodule module;
static CUdeviceptr buffer;
static uint32_t words[THREADS][16];

static bool load(const char *source, const char *option) {
    nvrtcProgram program;
    size_t bytes = 0;
    nvrtcCreateProgram(&program, source, "test", 0, NULL, NULL);
    bool compiles = !nvrtcCompileProgram(program, 1, &option);
    if (compiles && !nvrtcGetCUBINSize(program, &bytes)) {
        char *code = take(bytes);
        nvrtcGetCUBIN(program, code);
        cuModuleLoadData(&module, code);
        free(code);
    }
    nvrtcDestroyProgram(&program);
    return compiles;
}

/* Runs one block on `words`. */
static CUresult run(const char *name, unsigned threads, int number) {
    CUfunction kernel;
    TRY(cuModuleGetFunction(&kernel, module, name));
    cuMemcpyHtoDAsync_v2(buffer, words, sizeof words, NULL);
    cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, sizeof words, NULL, (void *[]){&buffer, &number},
                   NULL);
    cuMemcpyDtoHAsync_v2(words, buffer, sizeof words, NULL);
    return cuStreamSynchronize(NULL);
}

static bool read_words(FILE *file, uint32_t *to, int count) {
    for (int i = 0; i < count; i++) {
        uint8_t b[4];
        if (fread(b, 1, sizeof b, file) != sizeof b) return false;
        to[i] = b[0] | b[1] << 8 | b[2] << 16 | (uint32_t)b[3] << 24;
    }
    return true;
}

static void test_recording(FILE *file) {
    static const struct {
        const char *name;
        int which, inputs, results;
    } cases[] = {{"mma on small integers in f16", 0, 10, 4},
                 {"mma on small integers in bf16", 1, 10, 4},
                 {"mma on small integers in tf32", 2, 10, 4},
                 {"mma in s8", 3, 10, 4},
                 {"ldmatrix.x4", 4, 1, 4},
                 {"ldmatrix.x4.trans", 5, 1, 4},
                 {"ldmatrix.x2", 6, 1, 2},
                 {"mma that rounds in f16", 0, 10, 4},
                 {"mma that rounds in bf16", 1, 10, 4},
                 {"mma that rounds in tf32", 2, 10, 4}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        uint32_t expected[WARP_SIZE][4];
        bool has_run = true;
        int same = 0;
        for (int i = 0; i < WARP_SIZE; i++)
            has_run &= read_words(file, words[i], cases[c].inputs) &&
                       read_words(file, expected[i], cases[c].results);
        has_run &= run("fragments", WARP_SIZE, cases[c].which) == CUDA_SUCCESS;
        for (int i = 0; has_run && i < WARP_SIZE; i++)
            for (int r = 0; r < cases[c].results; r++)
                same += words[i][RESULT + r] == expected[i][r];
        if (!tap_ok(same == WARP_SIZE * cases[c].results, "%s gives the card's bits",
                    cases[c].name))
            tap_note("%d registers agree", same);
    }
}

static bool gave(int thread, uint32_t first, uint32_t second, uint32_t third, uint32_t fourth) {
    const uint32_t *r = &words[thread][RESULT];
    bool same = r[0] == first && r[1] == second && r[2] == third && r[3] == fourth;
    if (!same) tap_note("thread %d gave %#x %#x %#x %#x", thread, r[0], r[1], r[2], r[3]);
    return same;
}

static void test_special_values(void) {
    memset(words, 0, sizeof words);
    words[0][0] = 0x7c00; /* A[0, 0] is infinite */
    words[0][4] = 0x3c00; /* B[0, 0] is 1, and B[0, 1] is 0 */
    run("fragments", WARP_SIZE, 0);
    tap_ok(words[0][RESULT] == 0x7f800000 && (words[0][RESULT + 1] & 0x7fffffff) > 0x7f800000,
           "mma keeps an infinity, and makes a NaN of one times zero");

    /* As f32, f16, bf16, and the f16 widened. */
    static const uint32_t numbers[][4] = {
        {0x3f801000, 0x3c00, 0x3f80, 0x3f800000}, {0x3f803000, 0x3c02, 0x3f80, 0x3f804000},
        {0xbf818000, 0xbc0c, 0xbf82, 0xbf818000}, {0x477fefff, 0x7bff, 0x4780, 0x477fe000},
        {0x477ff000, 0x7c00, 0x4780, 0x7f800000}, {0x33c00000, 0x0002, 0x33c0, 0x34000000},
        {0xffc00000, 0x7fff, 0x7fff, 0x7fffffff}};
    enum { COUNT = sizeof numbers / sizeof *numbers };
    memset(words, 0, sizeof words);
    for (int i = 0; i < COUNT; i++) words[i][0] = numbers[i][0];
    bool right = run("conversions", COUNT, 0) == CUDA_SUCCESS;
    for (int i = 0; i < COUNT; i++)
        right &= gave(i, 0x3c000000 | numbers[i][1], 0x3f800000 | numbers[i][2], numbers[i][3], 0);
    tap_ok(right, "conversions round to nearest even, overflow and keep subnormals");
}

static void test_exchanges(void) {
    run("shuffles", THREADS, WARP_SIZE);
    tap_ok(gave(1, 4, 4, 1, 9) && gave(62, 59, 62, 60, 41), "shuffles stay within their warp");
    run("shuffles", THREADS, 8);
    tap_ok(gave(14, 11, 14, 12, 9) && gave(41, 44, 44, 41, 41), "and within a narrower segment");
    run("votes", THREADS, 0);
    int dot = 2 * 127 - 3 + 128 * 128 + 127 * 2;
    tap_ok(gave(1, 0x49249249, 2, 0xaaaaaaaa, dot + 1) && gave(40, 0x92492492, 1, 36, dot + 40),
           "votes count the lanes of their mask, and dp4a multiplies signed bytes");
}

static void test_order(void) {
    memset(words, 0, sizeof words);
    words[5][0] = 11;
    words[5][1] = 22;
    run("copies", THREADS, 0);
    tap_ok(gave(5, 11, 11, 0, 0), "cp.async fills with zeros what it does not read");
    run("copies", THREADS, 1);
    tap_ok(gave(5, 11, UINT32_MAX, UINT32_MAX, 0), "a wait completes only the older groups");
    run("copies", THREADS, 2);
    tap_ok(words[5][RESULT] == UINT32_MAX, "before it, the destination is neither old nor new");
    run("unsynchronised", WARP_SIZE, 1);
    tap_ok(gave(0, 7, 7, 7, 7), "after __syncwarp, ldmatrix sees the other lanes' stores");
    run("unsynchronised", WARP_SIZE, 0);
    tap_ok(words[0][RESULT + 1] == UINT32_MAX, "and without, it does not");
}

static void test_slips(void) {
    static const char *const rules[][2] = {
        {"same instruction", "all lanes of a mask reach its instruction"},
        {"not in the mask", "a lane is in its own mask"},
        {"all 32 lanes", "ldmatrix needs a whole warp"},
        {"misaligned shared", "its rows are aligned to 16 bytes"},
        {"outside its shared memory", "and lie in shared memory"},
        {"cp.async reads a misaligned", "the source of cp.async is aligned"},
        {"without waiting", "and it is waited for"},
        {"outside its shared memory", "dynamic shared memory ends where the launch says"}};
    for (int i = 0; i < (int)(sizeof rules / sizeof *rules); i++) {
        CUresult code = run("slips", WARP_SIZE, i);
        const char *broken = emulator_broken_rule();
        if (!tap_ok(code && strstr(broken, rules[i][0]), "%s", rules[i][1])) tap_note("%s", broken);
        context->error = CUDA_SUCCESS;
    }
}

int main(int count, char **arguments) {
    static char source[1 << 14];
    FILE *kernels = count == 3 ? fopen(arguments[1], "re") : NULL;
    FILE *recording = kernels ? fopen(arguments[2], "re") : NULL;
    if (!recording || !fread(source, 1, sizeof source - 1, kernels)) abort();
    fclose(kernels);

    setenv("EMULATED_CUDA_DEVICES", "9.0", 1);
    emulator_tolerate();
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuMemAlloc_v2(&buffer, sizeof words);
    tap_ok(!load(source, "--gpu-architecture=sm_75"), "the instructions need capability 8.0");
    if (tap_ok(load(source, "--gpu-architecture=sm_90"), "and compile there")) {
        test_recording(recording);
        test_special_values();
        test_exchanges();
        test_order();
        tap_text(emulator_broken_rule(), "", "the valid kernels broke no rule");
        test_slips();
    }
    fclose(recording);
    return tap_done();
}
