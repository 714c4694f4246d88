/* Compiles every program with a real NVRTC, as the plugin would for a device, and prints TAP.
 *
 *   compile_kernels TOOLKIT CAPABILITY [PATTERN]     such as /usr/local/cuda 9.0 'softmax_*'
 *
 * For the capability that the kernels are tuned to, it compiles every sample of each program, and
 * holds the disassembly, from TOOLKIT/bin/nvdisasm, against instructions.def. For the others it
 * compiles one sample of each variant. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/cuda/cuda.h"
#include "tests/tap.h"

/* Sines and spilt registers need some stack. More means that a kernel's arguments or its arrays
 * have left their registers, which would cost a GPU most of its speed. */
enum { MOST_STACK_BYTES = 192, TUNED_TARGET = 90 };

const gpu_driver_table gpu_driver = {.name = "cuda", .prelude = "prelude_cuda.cl"};

static struct expectation {
    const char *labels, *instructions;
    bool is_used;
} expectations[] = {
#define KERNELS(labels, instructions) {labels, instructions, false},
#include "tests/cuda/instructions.def"
#undef KERNELS
};
enum { EXPECTATIONS = sizeof expectations / sizeof *expectations };

static const char *toolkit;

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

/* Whether the disassembly has a word for each of the patterns. */
static bool has_instructions(const void *code, size_t bytes, const char *list) {
    enum { MOST_PATTERNS = 16, WORD_BYTES = 64 };
    char patterns[MOST_PATTERNS][WORD_BYTES], word[WORD_BYTES], command[1024];
    int missing = 0;
    for (int used; missing < MOST_PATTERNS && sscanf(list, "%63s%n", patterns[missing], &used) == 1;
         list += used)
        missing++;

    FILE *file = tmpfile();
    if (!file || fwrite(code, 1, bytes, file) != bytes || fflush(file)) abort();
    snprintf(command, sizeof command, "'%s/bin/nvdisasm' -c -ndf /dev/fd/%d", toolkit,
             fileno(file));
    FILE *text = popen(command, "r"); /* NOLINT(cert-env33-c) */
    while (text && fscanf(text, "%63s", word) == 1)
        for (int i = missing - 1; i >= 0; i--)
            if (fnmatch(patterns[i], word, 0) == 0)
                memmove(patterns[i], patterns[--missing], WORD_BYTES);
    const bool has_run = text && pclose(text) == 0;
    fclose(file);
    for (int i = 0; i < missing; i++) tap_note("it has no %s", patterns[i]);
    return has_run && !missing;
}

static void check_code(const char *label, const void *code, size_t bytes, const char *log) {
    for (struct expectation *e = expectations; e < expectations + EXPECTATIONS; e++) {
        if (fnmatch(e->labels, label, 0) != 0) continue;
        e->is_used = true;
        const long spilt = largest_figure(log, " bytes spill stores");
        if (!tap_ok(has_instructions(code, bytes, e->instructions) && spilt == 0,
                    "%s spills nothing, and has %s", label, e->instructions))
            tap_note("%ld bytes are spilt", spilt);
    }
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
    if (is_elf && target.number == TUNED_TARGET) check_code(label, code, bytes, said);
    tn_scope_clear_error(s);
    tn_free(code);
    tn_free(log);
}

static void compile_all(tn_scope *s, cuda_target target, const char *pattern) {
    const gpu_traits traits = {.capability = target.number};
    char label[GPU_LABEL_BYTES], previous[GPU_LABEL_BYTES] = "", *source;
    for (int n = 0; (source = gpu_program_source(s, n, &traits, label)); n++) {
        const bool is_repeat = strncmp(label, previous, strcspn(label, " ") + 1) == 0;
        if ((!is_repeat || target.number == TUNED_TARGET) && fnmatch(pattern, label, 0) == 0)
            compile(s, target, label, source);
        memcpy(previous, label, sizeof previous);
        tn_free(source);
    }
}

int main(int count, char **words) {
    if (count < 3 || !(cuda_open_nvrtc(words[1], 13) || cuda_open_nvrtc(words[1], 12))) {
        fputs("usage: compile_kernels TOOLKIT CAPABILITY [PATTERN], with NVRTC in TOOLKIT\n",
              stderr);
        return 2;
    }
    toolkit = words[1];
    tap_note("NVRTC %d.%d", cuda_nvrtc.version.major, cuda_nvrtc.version.minor);
    tn_scope *s = tn_scope_new(NULL);
    version wanted = {0, 0};
    sscanf(words[2], "%d.%d", &wanted.major, &wanted.minor);
    cuda_target target = cuda_target_for(wanted);
    if (tap_ok(target.number && target.number == wanted.major * 10 + wanted.minor,
               "NVRTC has machine code for compute capability %s", words[2]))
        compile_all(s, target, count > 3 ? words[3] : "*");
    for (int i = 0; count == 3 && target.number == TUNED_TARGET && i < EXPECTATIONS; i++)
        tap_ok(expectations[i].is_used, "some kernel's label is like %s", expectations[i].labels);
    tn_scope_free(s);
    return tap_done();
}
