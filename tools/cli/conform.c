/* tenon conform: the conformance kit's command line. */
#include "conformance/conform.h"
#include "tools/cli/cli.h"

#include <string.h>

static const cli_flag flags[] = {
    {"--only", "LIST", "run only NAME[/DTYPE[/NUMBER]],...; each part may be a pattern", NULL},
    {"--bench", NULL, "time each kernel", NULL},
    {"--complete", NULL, "fail operators that the backend cannot run in f32, opaque ones aside",
     NULL},
    {"--timeout", "SECONDS", "how long one case may take (60)", NULL},
    {"--under", "PROGRAM", "run the cases under an emulator or a checker", NULL},
    {WORKER_FLAG, NULL, "for the kit's own use", NULL},
    {NULL, NULL, NULL, NULL},
};

static void keep(tn_scope *s, cli_arguments *arguments, char *to, size_t capacity,
                 const char *text) {
    if (text && strlen(text) >= capacity)
        cli_misuse(s, arguments, "\"%.40s...\" is longer than %zu bytes", text, capacity - 1);
    else if (text)
        memcpy(to, text, strlen(text) + 1);
}
#define KEEP(field, text) keep(s, arguments, options.field, sizeof options.field, text)

/* The settings are only passed on: no plugin is loaded in this process, so none can crash it. */
static int conform(tn_scope *s, cli_arguments *arguments) {
    if (cli_value(arguments, WORKER_FLAG)) return conform_work();
    if (arguments->word_count == 0)
        return cli_misuse(s, arguments, "conform needs a BACKEND: a name, or a plugin's path");
    conform_options options = {
        .threads = (int)cli_integer(s, arguments, "--threads", 0, 4096, 0),
        .timeout = (int)cli_integer(s, arguments, "--timeout", 1, 1000000, 60),
        .precision = cli_precision(s, arguments),
        .bench = cli_value(arguments, "--bench") != NULL,
        .complete = cli_value(arguments, "--complete") != NULL,
    };
    KEEP(backend, arguments->words[0]);
    KEEP(plugin, cli_value(arguments, "--plugin"));
    KEEP(named, cli_value(arguments, "--backend"));
    KEEP(device, cli_value(arguments, "--device"));
    KEEP(under, cli_value(arguments, "--under"));
    KEEP(options, cli_joined(s, arguments, "--option"));
    KEEP(only, cli_joined(s, arguments, "--only"));
    return tn_scope_status(s) == TN_OK ? conform_supervise(&options) : EXIT_FAILED;
}

const cli_command conform_command = {
    .name = "conform",
    .synopsis = "BACKEND",
    .summary = "Test a backend against the reference, and print TAP",
    .details =
        "BACKEND is a name or a plugin's path; --backend picks one of a plugin's several.\n\n"
        "  tenon conform ./acme.so\n"
        "  tenon conform simd --option simd.isa=avx2 --only 'matmul,fuse.*' --bench\n",
    .flags = {flags},
    .most_words = 1,
    .applies_settings = true,
    .run = conform,
};
