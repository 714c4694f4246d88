/* With the real cuDNN and no device: the plugin's own code builds a plan, for an H100, for each
 * convolution on standard input, in each dtype and pass. Prints TAP.
 *
 *   cudnn_plans FOLDER < tests/cuda/convolutions.txt */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/cudnn.h"
#include "tests/tap.h"

/* As cuDNN describes an H100. */
static const char h100[] =
    "{\"deviceName\":\"H100\",\"deviceVer\":900,\"driverVer\":13000,\"cudaDeviceId\":0,"
    "\"pciDeviceId\":0,\"isTccDriver\":0,\"supportCoopLaunch\":1,\"multiProcessorCount\":132,"
    "\"smClockRateKHz\":1980000,\"memClockRateKHz\":2619000,\"totalGlobalMem\":85017493504,"
    "\"l2CacheSize\":52428800,\"warpSize\":32,\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":2048,"
    "\"maxCtasPerSM\":32,\"regsPerBlock\":65536,\"maxRegistersPerSM\":65536,"
    "\"maxSharedMemoryPerBlock\":49152,\"maxSharedMemoryPerBlockOptin\":232448,"
    "\"reservedSharedMemoryPerBlock\":1024,\"maxBlockSize\":[1024,1024,64],"
    "\"maxGridSize\":[2147483647,65535,65535]}";

/* The numbers of a line are the members from `result` on. */
static bool read_convolution(const char *line, gpu_convolution *c) {
    int32_t numbers[sizeof *c / sizeof(int32_t)] = {0};
    for (size_t i = 1; i < sizeof numbers / sizeof *numbers; i++) {
        char *end;
        numbers[i] = (int32_t)strtol(line, &end, 10);
        if (end == line) return false;
        line = end;
    }
    memcpy(c, numbers, sizeof numbers);
    return true;
}

/* Only a ReLU in TF32 may be left unfused. */
static bool has_plan(cudnn_target target, const gpu_convolution *c, const char *line) {
    char reason[CUDNN_REASON_BYTES];
    cudnn_plan plan;
    const bool is_made = cudnn_make_plan(target, c, &plan, reason) == CUDNN_STATUS_SUCCESS;
    const int excused = c->dtype == TN_F32 ? FUSES_RELU : 0;
    const bool is_fused =
        !(c->fuses & FUSES_BIAS) || (plan.fuses | excused) == (c->fuses | excused);
    if (is_made) cudnn.cudnnBackendDestroyDescriptor(plan.descriptor);
    if (!is_made || !is_fused)
        tap_note("%s, result %d: %s: %s", tn_dtype_name(c->dtype), c->result,
                 is_made ? "not fused" : reason, line);
    return is_made && is_fused;
}

int main(int count, char **words) {
    cudnn_target target = {NULL, NULL};
    if (count != 2 || !cuda_open_cudnn(words[1], 13) ||
        cudnn.cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR,
                                           &target.description) ||
        cudnn.cudnnBackendSetAttribute(target.description,
                                       CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                       sizeof h100, h100) ||
        cudnn.cudnnBackendFinalize(target.description)) {
        fputs("usage: cudnn_plans FOLDER, with cuDNN 9 in FOLDER\n", stderr);
        return 2;
    }
    tap_note("cuDNN %d.%d", cuda_cudnn.version.major, cuda_cudnn.version.minor);
    static const tn_dtype dtypes[] = {TN_F16, TN_BF16, TN_F32};
    int lines = 0, failures[3] = {0};
    char line[256];
    for (gpu_convolution given; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = '\0';
        if (*line == '#') continue;
        if (!read_convolution(line, &given)) return 2;
        lines++;
        for (int i = 0; i < 3 * 3; i++) {
            gpu_convolution c = given;
            c.dtype = dtypes[i / 3];
            c.result = i % 3;
            c.fuses = c.result == given.result ? given.fuses : 0;
            failures[i / 3] += !has_plan(target, &c, line);
        }
    }
    for (int i = 0; i < 3; i++)
        tap_ok(lines > 0 && failures[i] == 0, "all %d convolutions have a plan for each pass in %s",
               lines, tn_dtype_name(dtypes[i]));
    return tap_done();
}
