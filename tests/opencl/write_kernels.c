/* Writes the source of every OpenCL program, as AMD's devices get it, into files named NUMBER.cl,
 * and prints each number with its label.
 *
 *   write_kernels FOLDER */
#include <stdio.h>

#include "backends/gpu/driver.h"

const gpu_driver_table gpu_driver = {.name = "opencl", .prelude = "prelude_opencl.cl"};

int main(int count, char **words) {
    if (count != 2) {
        fputs("usage: write_kernels FOLDER\n", stderr);
        return 2;
    }
    tn_scope *s = tn_scope_new(NULL);
    const gpu_traits traits = {.has_f64 = true, .arguments_in_buffer = true};
    char label[GPU_LABEL_BYTES], path[4096], *source;
    for (int n = 0; (source = gpu_program_source(s, n, &traits, label)); n++) {
        snprintf(path, sizeof path, "%s/%d.cl", words[1], n);
        FILE *file = fopen(path, "w");
        const bool written = file && fputs(source, file) >= 0;
        if (!file || fclose(file) != 0 || !written)
            tn_fail(s, TN_ERROR_IO, "cannot write %s", path);
        printf("%d %s\n", n, label);
        tn_free(source);
    }
    const bool failed = tn_scope_status(s) != TN_OK;
    if (failed) fprintf(stderr, "%s\n", tn_scope_message(s));
    tn_scope_free(s);
    return failed;
}
