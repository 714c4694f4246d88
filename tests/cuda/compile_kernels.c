/* Compiles every program with a real NVRTC, as the plugin would for a device, and prints TAP.
 *
 *   compile_kernels TOOLKIT CAPABILITY...     such as /usr/local/cuda 7.5 9.0 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/cuda.h"
#include "tests/tap.h"

/* Sines and spilt registers need some stack. More means that a kernel's arguments or its arrays
 * have left their registers, which would cost a GPU most of its speed. */
enum { MOST_STACK_BYTES = 192 };

const gpu_driver_table gpu_driver = {.name = "cuda", .prelude = "prelude_cuda.cl"};

/* The largest number that stands before `words` in the assembler's report, or -1. */
static long largest_figure(const char *log, const char *words) {
    long largest = -1;
    for (const char *at = log; (at = strstr(at, words)); at++) {
        const char *start = at;
        while (start > log && start[-1] >= '0' && start[-1] <= '9') start--;
        long figure = strtol(start, NULL, 10);
        if (figure > largest) largest = figure;
    }
    return largest;
}

static void compile(tn_scope *s, cuda_target target, const char *label, const char *source) {
    size_t bytes = 0;
    char *log = NULL;
    void *code = cuda_compile_source(s, target, label, source, &bytes, &log);
    const char *said = log ? log : "";
    long stack = largest_figure(said, " bytes stack frame");
    bool is_elf = code && bytes > 4 && memcmp(code, "\177ELF", 4) == 0;
    if (!tap_ok(is_elf && stack >= 0 && stack <= MOST_STACK_BYTES,
                "%s compiles for sm_%d: %zu bytes, %ld registers, %ld bytes of stack", label,
                target.number, bytes, largest_figure(said, " registers"), stack))
        tap_note("%s", code ? said : tn_scope_message(s));
    tn_scope_clear_error(s);
    tn_free(code);
    tn_free(log);
}

int main(int count, char **words) {
    if (count < 3 || !(cuda_open_nvrtc(words[1], 13) || cuda_open_nvrtc(words[1], 12))) {
        fputs("usage: compile_kernels TOOLKIT CAPABILITY..., with NVRTC in TOOLKIT\n", stderr);
        return 2;
    }
    tap_note("NVRTC %d.%d", cuda_nvrtc.version.major, cuda_nvrtc.version.minor);
    tn_scope *s = tn_scope_new(NULL);
    for (int i = 2; i < count; i++) {
        version wanted = {0, 0};
        sscanf(words[i], "%d.%d", &wanted.major, &wanted.minor);
        cuda_target target = cuda_target_for(wanted);
        if (!tap_ok(target.number && target.number == wanted.major * 10 + wanted.minor,
                    "NVRTC has machine code for compute capability %s", words[i]))
            continue;
        const gpu_traits traits = {.capability = target.number};
        char label[GPU_LABEL_BYTES], *source;
        for (int n = 0; (source = gpu_program_source(s, n, &traits, label)); n++) {
            compile(s, target, label, source);
            tn_free(source);
        }
    }
    tn_scope_free(s);
    return tap_done();
}
