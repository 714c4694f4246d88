/* Writes the pages that follow from the registry, as Markdown on the standard output:
 *     catalog operators
 *     catalog backends NAME... */
#include "conformance/conform.h"

#include <stdlib.h>
#include <string.h>

#define GENERATED                                                                                  \
    "<!-- Written by `make update-docs` from the operator registry. Do not edit. -->\n\n"

enum { CAPACITY = 1024 };

static int by_name(const void *a, const void *b) {
    return strcmp(tn_op_name(*(const tn_op *const *)a), tn_op_name(*(const tn_op *const *)b));
}

static const char *kind_of(const tn_op *op) {
    const tn_op_def *def = tn_op_definition(op);
    if (!has_kernels(op)) return def->view ? "view" : "core";
    return def->flags & TN_OP_PRIMITIVE ? "primitive" : def->decompose ? "composite" : "opaque";
}

static void print_dtypes(tn_dtypes set) {
    static const struct {
        tn_dtypes set;
        const char *name;
    } groups[] = {{TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE, "any"},
                  {TN_DTYPES_FLOAT, "floats"},
                  {TN_DTYPES_INTEGER, "integers"},
                  {TN_DTYPES_STORAGE, "storage"}};
    const char *gap = "";
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++) {
        if ((set & groups[i].set) != groups[i].set) continue;
        printf("%s%s", gap, groups[i].name);
        set &= ~groups[i].set;
        gap = ", ";
    }
    for (int dtype = 1; dtype < DTYPE_LIMIT; dtype++) {
        if (!tn_dtype_in((tn_dtype)dtype, set)) continue;
        printf("%s%s", gap, tn_dtype_name((tn_dtype)dtype));
        gap = ", ";
    }
}

static void print_default(const tn_attr *attr) {
    printf("%s", attr->name);
    switch (attr->kind) {
    case TN_ATTR_INT: printf("=%lld", (long long)attr->as.integer); break;
    case TN_ATTR_FLOAT: printf("=%g", attr->as.real); break;
    case TN_ATTR_STRING: printf("=\"%s\"", attr->as.string ? attr->as.string : ""); break;
    case TN_ATTR_GRAPH: printf("=graph"); break;
    default: printf("=[]");
    }
}

/* Markdown would take these characters of a formula for its own. */
static void print_plain(const char *text) {
    for (; *text; text++) printf(strchr("*<|[~", *text) ? "\\%c" : "%c", *text);
}

static void print_operator(const tn_op *op) {
    const tn_op_def *def = tn_op_definition(op);
    printf("\n### %s\n\n`%s(%s", def->name, def->name, def->inputs ? def->inputs : "");
    for (int i = 0; i < def->attr_count; i++) {
        printf(i ? ", " : "; ");
        print_default(&def->attrs[i]);
    }
    printf(")");
    if (def->output_count == TN_UNKNOWN) printf(" -> any number");
    if (def->output_count > 1) printf(" -> %d", def->output_count);
    printf("`\n\n");
    print_plain(def->summary ? def->summary : "");
    printf("\n\nKind: %s%s.", kind_of(op), def->flags & TN_OP_ELEMENTWISE ? ", elementwise" : "");
    if (has_kernels(op)) {
        printf(" Dtypes: ");
        print_dtypes(def->dtypes ? def->dtypes : TN_DTYPES_COMPUTE);
        printf(def->tolerance > 0 ? ". Tolerance: %g (" : ". Exact", def->tolerance);
        if (def->tolerance > 0) print_plain(def->tolerance_reason);
        printf(def->tolerance > 0 ? ")." : ".");
    }
    printf("\n");
}

static void print_operators(const tn_op *const *ops) {
    static const char *const kinds[][2] = {
        {"primitive", "every decomposition ends in these"},
        {"composite", "decomposed where a backend has no kernel"},
        {"opaque", "needs a kernel, or else runs on the CPU"},
        {"view", "changes strides only"},
        {"core", "the core runs it, wherever its inputs are"}};
    printf(GENERATED "# Operators\n\n"
                     "A signature lists the inputs, then the attributes with their defaults, then "
                     "the number of\n"
                     "outputs unless that is one. `?` marks an input that may be absent, `#` one "
                     "that is i64 in host\n"
                     "memory on every device, and `*` a list. The dtypes are those that a kernel "
                     "can be asked for,\n"
                     "after promotion. Tolerances are in epsilons, applied as "
                     "[conformance.md](conformance.md) says.\n\n"
                     "| kind | meaning | operators |\n|---|---|---|\n");
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) {
        printf("| %s | %s |", kinds[k][0], kinds[k][1]);
        for (const tn_op *const *op = ops; *op; op++)
            if (strcmp(kind_of(*op), kinds[k][0]) == 0)
                printf(" [%s](#%s)", tn_op_name(*op), tn_op_name(*op));
        printf(" |\n");
    }
    printf("\n## Reference\n");
    for (; *ops; ops++) print_operator(*ops);
}

/* Asking the backend, rather than reading its table, takes `accepts` and claims into account. */
static tn_dtypes native_dtypes(const subject *backend, const suite *u) {
    tn_dtypes native = 0;
    for (tn_dtype dtype = TN_BOOL; tn_dtype_bits(dtype) > 0; dtype++) {
        for (const trial *t = u->trials; t < u->trials + u->count; t++) {
            if (t->tier != TIER_BASIC || tn_dtype_in(dtype, native) || !trial_takes(t, dtype))
                continue;
            experiment e;
            experiment_begin(&e, backend, t, dtype, 0, NULL);
            if (experiment_consult(&e) && experiment_probe(&e) && e.native)
                native |= TN_DTYPE_BIT(dtype);
            experiment_end(&e);
        }
    }
    return native;
}

static void print_backends(tn_scope *s, const tn_op *const *ops, char **names, int count) {
    subject *backends = tn_scope_alloc(s, (size_t)count, sizeof *backends);
    printf(GENERATED "# Backends by operator\n\n"
                     "The dtypes in which each backend has a kernel of its own. Where a cell is "
                     "empty, the next\n"
                     "backend or the [decomposition](operators.md) does the work. `tenon conform "
                     "NAME` says the same\n"
                     "of any backend.\n\n| operator | kind |");
    for (int i = 0; i < count; i++) {
        conform_options options = {0};
        snprintf(options.backend, sizeof options.backend, "%s", names[i]);
        if (!backends || subject_open(s, &options, &backends[i]) != TN_OK) return;
        printf(" %s |", names[i]);
    }
    printf("\n|---|---|");
    for (int i = 0; i < count; i++) printf("---|");
    for (; *ops; ops++) {
        suite u = {.op = *ops};
        if (!has_kernels(*ops) || suite_fill(s, &u) != TN_OK) continue;
        printf("\n| %s | %s |", tn_op_name(*ops), kind_of(*ops));
        for (int i = 0; i < count; i++) {
            printf(" ");
            print_dtypes(native_dtypes(&backends[i], &u));
            printf(" |");
        }
    }
    printf("\n");
}

int main(int argc, char **argv) {
    static const tn_op *ops[CAPACITY + 1];
    size_t count = 0;
    for (int i = 0; count < CAPACITY && tn_op_at(i); i++)
        if (!strchr(tn_op_name(tn_op_at(i)), '.')) ops[count++] = tn_op_at(i);
    qsort(ops, count, sizeof *ops, by_name);

    tn_scope *s = tn_scope_new(NULL);
    if (argc == 2 && strcmp(argv[1], "operators") == 0)
        print_operators(ops);
    else if (argc > 2 && strcmp(argv[1], "backends") == 0)
        print_backends(s, ops, argv + 2, argc - 2);
    else
        tn_fail(s, TN_ERROR_ARGUMENT, "expected \"operators\", or \"backends\" and their names");
    int failed = tn_scope_status(s) != TN_OK;
    if (failed) fprintf(stderr, "catalog: %s\n", tn_scope_message(s));
    tn_scope_free(s);
    return failed;
}
