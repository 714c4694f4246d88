/* NVRTC, by way of the host's C++ compiler: $CXX, or c++. Like NVRTC, it finds no header. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/cuda/emulator/emulator.h"

extern const char gpu_text_builtins[], gpu_text_ptx[];

struct nvrtcProgram_object {
    char *source, *log;
    image *code;
};

static int toolkit(void) { return version_setting("TOOLKIT", "13.0"); }

nvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = toolkit() / 10;
    *minor = toolkit() % 10;
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
    return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "an emulated error";
}

/* CUDA 12.8 added the targets after 90, and 13.0 dropped those before 75. */
static int list_targets(int *targets) {
    static const int known[] = {50, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120};
    int count = 0;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if ((known[i] >= 75 || toolkit() < 130) && (known[i] <= 90 || toolkit() >= 128))
            targets[count++] = known[i];
    return count;
}

nvrtcResult nvrtcGetNumSupportedArchs(int *count) {
    *count = list_targets((int[16]){0});
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *targets) {
    list_targets(targets);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name,
                               int header_count, const char *const *headers,
                               const char *const *header_names) {
    (void)name, (void)headers, (void)header_names;
    REQUIRE(source && !header_count, NVRTC_ERROR_INVALID_PROGRAM, "headers are not emulated");
    *program = take(sizeof **program);
    (*program)->source = strdup(source);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
    free((*program)->source);
    free((*program)->log);
    free((*program)->code);
    free(*program);
    *program = NULL;
    return NVRTC_SUCCESS;
}

static FILE *open_in(const char *folder, const char *name, const char *mode) {
    char path[600];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, mode);
    if (!file) abort();
    return file;
}

/* Gives the file after `skipped` bytes of zeros, and with one more at its end. */
static void *read_from(const char *folder, const char *name, size_t skipped, size_t *bytes) {
    FILE *file = open_in(folder, name, "re");
    fseek(file, 0, SEEK_END);
    *bytes = (size_t)ftell(file);
    rewind(file);
    char *data = take(skipped + *bytes + 1);
    if (fread(data + skipped, 1, *bytes, file) != *bytes) abort();
    fclose(file);
    return data;
}

static bool run_in(const char *folder, const char *command) {
    char line[2048];
    snprintf(line, sizeof line, "cd '%s' && %s 2>>log", folder, command);
    return system(line) == 0; /* NOLINT(cert-env33-c): $CXX may be several words */
}

/* Exports each kernel of a source whose macros have been expanded. */
static void export_kernels(FILE *to, const char *source) {
    static const char bounds[] = "__launch_bounds__";
    for (const char *at = source; (at = strstr(at, "__global__")) && (at = strchr(at, '('));) {
        long most_threads = 1024;
        const char *start = at;
        while (isalnum((unsigned char)start[-1]) || start[-1] == '_') start--;
        if (strncmp(start, bounds, strlen(bounds)) == 0) {
            most_threads = strtol(at + 1, NULL, 10);
            if (!(start = at = strchr(at + 1, '('))) return;
            while (isalnum((unsigned char)start[-1]) || start[-1] == '_') start--;
        }
        fprintf(to, "EMULATED_KERNEL(%.*s, %ld)\n", (int)(at - start), start, most_threads);
    }
}

/* A GPU fuses multiplications with additions, and traps on misaligned addresses. */
static bool compile_in(const char *folder, const char *source, int target) {
    const char *fuses = "";
#ifdef __x86_64__
    if (__builtin_cpu_supports("fma")) fuses = "-mfma";
#endif
    char command[1024];
    FILE *file = open_in(folder, "source.cc", "we");
    fputs(source, file);
    fclose(file);
    snprintf(command, sizeof command,
             "${CXX:-c++} -E -P -w -nostdinc -D__CUDA_ARCH__=%d0 source.cc -o expanded.cc", target);
    if (!run_in(folder, command)) return false;

    size_t bytes;
    char *expanded = read_from(folder, "expanded.cc", 0, &bytes);
    file = open_in(folder, "module.cc", "we");
    fprintf(file, "#define __CUDA_ARCH__ %d0\n%s%s", target, gpu_text_builtins, gpu_text_ptx);
    translate_source(file, expanded);
    export_kernels(file, expanded);
    fclose(file);
    free(expanded);
    snprintf(command, sizeof command,
             "${CXX:-c++} -std=c++17 -O1 -fexpensive-optimizations -ffp-contract=fast %s -w -pipe "
             "-fno-math-errno -fno-strict-aliasing -fno-exceptions -fvisibility=hidden "
             "-fsanitize=alignment -fsanitize-undefined-trap-on-error -fPIC -shared -nostdlib "
             "-nostdinc module.cc -o module.so -lm -lc",
             fuses);
    return run_in(folder, command);
}

static nvrtcResult read_options(int count, const char *const *options, image *head) {
    int targets[16], target_count = list_targets(targets);
    for (int i = 0; i < count; i++) {
        if (sscanf(options[i], "--gpu-architecture=compute_%d", &head->target) == 1)
            head->is_ptx = true;
        else if (sscanf(options[i], "--gpu-architecture=sm_%d", &head->target) != 1 &&
                 strcmp(options[i], "--std=c++17") != 0)
            return NVRTC_ERROR_INVALID_OPTION;
    }
    for (int i = 0; i < target_count; i++)
        if (targets[i] == head->target) return NVRTC_SUCCESS;
    return NVRTC_ERROR_INVALID_OPTION;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
    image head = {.toolkit = toolkit()};
    memcpy(head.magic, IMAGE_MAGIC, sizeof head.magic);
    TRY(read_options(count, options, &head));
    if (only_counts()) {
        program->code = memcpy(take(sizeof head), &head, sizeof head);
        return NVRTC_SUCCESS;
    }
    char folder[512];
    snprintf(folder, sizeof folder, "%s/emulated-nvrtc-XXXXXX",
             getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (!mkdtemp(folder)) abort();
    if (compile_in(folder, program->source, head.target)) {
        program->code = read_from(folder, "module.so", sizeof head, &head.bytes);
        *program->code = head;
    }
    size_t bytes;
    program->log = read_from(folder, "log", 0, &bytes);
    run_in(folder, "rm -f source.cc expanded.cc module.cc module.so log");
    rmdir(folder);
    return program->code ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *bytes) {
    *bytes = (program->log ? strlen(program->log) : 0) + 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
    const char *text = program->log ? program->log : "";
    memcpy(log, text, strlen(text) + 1);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *bytes) {
    REQUIRE(program->code, NVRTC_ERROR_INVALID_PROGRAM, "the program has not been compiled");
    *bytes = sizeof(image) + program->code->bytes;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *code) {
    size_t bytes = 0;
    TRY(nvrtcGetPTXSize(program, &bytes));
    memcpy(code, program->code, bytes);
    ((image *)code)->is_ptx = true;
    return NVRTC_SUCCESS;
}

/* A virtual architecture has no machine code. */
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *bytes) {
    TRY(nvrtcGetPTXSize(program, bytes));
    if (program->code->is_ptx) *bytes = 0;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *code) {
    size_t bytes = 0;
    TRY(nvrtcGetCUBINSize(program, &bytes));
    memcpy(code, program->code, bytes);
    return NVRTC_SUCCESS;
}
