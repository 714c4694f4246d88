/* Compiling with NVRTC, which needs no device. */
#include <stdio.h>

#include "backends/cuda/cuda.h"

enum { MAX_TARGETS = 256 };

/* Machine code runs on later devices of its own major version, and PTX on all later ones. */
cuda_target cuda_target_for(version capability) {
    int targets[MAX_TARGETS], count = 0, best = 0;
    if (cuda.nvrtcGetNumSupportedArchs(&count) || count > MAX_TARGETS ||
        cuda.nvrtcGetSupportedArchs(targets))
        count = 0;
    for (int i = 0; i < count; i++)
        if (targets[i] <= capability.major * 10 + capability.minor && targets[i] > best)
            best = targets[i];
    return (cuda_target){best, best / 10 != capability.major};
}

static char *log_of(nvrtcProgram program) {
    size_t bytes = 0;
    char *log = cuda.nvrtcGetProgramLogSize(program, &bytes) ? NULL : tn_alloc(NULL, bytes + 1, 1);
    if (log) cuda.nvrtcGetProgramLog(program, log);
    return log;
}

static nvrtcResult take_code(nvrtcProgram program, bool is_ptx, char **code, size_t *bytes) {
    nvrtcResult result = (is_ptx ? cuda.nvrtcGetPTXSize : cuda.nvrtcGetCUBINSize)(program, bytes);
    if (result) return result;
    if (!(*code = tn_alloc(NULL, *bytes, 1))) return NVRTC_ERROR_OUT_OF_MEMORY;
    return (is_ptx ? cuda.nvrtcGetPTX : cuda.nvrtcGetCUBIN)(program, *code);
}

/* NVRTC's defaults are the precise ones: subnormals are kept, and divisions correctly rounded. */
void *cuda_compile_source(tn_scope *s, cuda_target target, const char *label, const char *source,
                          size_t *bytes, char **log) {
    char name[24], architecture[48], *code = NULL;
    snprintf(name, sizeof name, "%s_%d", target.is_ptx ? "compute" : "sm", target.number);
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", name);
    const char *options[] = {architecture, "--std=c++17", "--ptxas-options=--verbose"};

    nvrtcProgram program = NULL;
    nvrtcResult result = cuda.nvrtcCreateProgram(&program, source, label, 0, NULL, NULL);
    if (!result) result = cuda.nvrtcCompileProgram(program, log ? 3 : 2, options);
    if (!result) result = take_code(program, target.is_ptx, &code, bytes);
    char *said = program && (result || log) ? log_of(program) : NULL;
    if (result) {
        tn_fail(s, result == NVRTC_ERROR_OUT_OF_MEMORY ? TN_ERROR_MEMORY : TN_ERROR_DEVICE,
                "NVRTC %d.%d cannot compile %s for %s (%s): %.2000s", cuda_nvrtc.version.major,
                cuda_nvrtc.version.minor, label, name, cuda.nvrtcGetErrorString(result),
                said ? said : "");
        tn_free(code);
        code = NULL;
    }
    if (log)
        *log = said;
    else
        tn_free(said);
    if (program) cuda.nvrtcDestroyProgram(&program);
    return code;
}
