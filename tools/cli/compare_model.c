/* tenon compare MODEL: the form that compares two backends. */
#include "tools/cli/diverge.h"
#include "tools/cli/model.h"

#include <string.h>

const cli_flag compare_model_flags[] = {
    {"--against", "NAME", "for a model: the backend to compare with (reference)", NULL},
    {"--tolerance", "T", "for a model: as a fraction of a node's largest output (1e-4)", NULL},
    {"--dim", "NAME=SIZE", "for a model: the size of a dimension of made-up inputs", NULL},
    {NULL, NULL, NULL, NULL},
};

/* The lowest precision among the backends that are named, or that serve an accelerator in use. */
static contestant enter(tn_scope *s, const char *named) {
    const char *device = tn_scope_device(s);
    contestant c = {s, named ? named : device, 24};
    for (int i = 0; device && tn_backend_at(i); i++) {
        const tn_backend_info *info = tn_backend_at(i);
        size_t kind = strlen(info->device_kind);
        bool serves = strncmp(device, info->device_kind, kind) == 0 && device[kind] == ':';
        bool fast = tn_scope_precision(s) == TN_PRECISION_FAST;
        bool is_used = serves || strstr(c.name, info->name) || (fast && !named);
        int bits = fast ? info->fast_precision_bits : info->precision_bits;
        if (is_used && bits < c.precision_bits) c.precision_bits = bits;
    }
    return c;
}

int compare_model(tn_scope *s, cli_arguments *arguments) {
    const char *against = cli_value(arguments, "--against");
    const char *named = cli_joined(s, arguments, "--backend");
    double tolerance = cli_real(s, arguments, "--tolerance", 0);
    if (cli_value(arguments, "--tolerance") && !(tolerance > 0))
        return cli_misuse(s, arguments, "--tolerance must be above 0");
    if (!against) against = "reference";

    tn_graph *graph = model_load_for_files(s, arguments);
    tn_tensor **inputs = graph ? model_inputs(s, graph, arguments, true) : NULL;
    if (!inputs) return EXIT_FAILED;

    /* A root, so that --device and --backend do not reach it. */
    tn_scope *standard = tn_scope_new(NULL);
    tn_scope_set_backends(standard, against);
    bool agree = false;
    if (tn_scope_status(standard) != TN_OK)
        tn_fail(s, tn_scope_status(standard), "--against: %s", tn_scope_message(standard));
    else
        agree = backends_agree(s, graph, inputs, enter(tn_scope_new(s), named),
                               enter(standard, against), tolerance);
    tn_scope_free(standard);
    return agree ? EXIT_DONE : EXIT_FAILED;
}
