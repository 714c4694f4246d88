/* Under the default backends no operator reaches `reference`, in any dtype that it takes. The calls
 * are the conformance kit's, in every layout, eager and in plans, so a new operator joins by being
 * registered. With --from DEVICE first, it is that no operator falls back from that device to the
 * CPU. Further arguments, if any, name the operators to try. */
#include "conformance/experiment.h"
#include "tests/tap.h"

#include <string.h>

typedef struct exception {
    const char *op;
    tn_dtypes dtypes;
    const char *reason;
    const char *unless; /* a backend that takes the call where it is installed, or NULL */
} exception;

#define FOR_LAPACK TN_DTYPES_FLOAT, "large systems are LAPACK's, which is optional", "openblas"

static const exception exceptions[] = {
    {"write_pages", TN_DTYPE_BIT(TN_F64),
     "no model keeps its cache in f64, and the decomposition would copy all of it", NULL},
    {"solve", FOR_LAPACK},
    {"solve_triangular", FOR_LAPACK},
};

static bool has_backend(const char *name) {
    const tn_backend_info *info;
    for (int i = 0; name && (info = tn_backend_at(i)); i++)
        if (strcmp(info->name, name) == 0) return !info->problem;
    return false;
}

static const exception *exception_for(const char *op, tn_dtype dtype) {
    for (const exception *e = exceptions; e < exceptions + sizeof exceptions / sizeof *e; e++)
        if (!strcmp(e->op, op) && tn_dtype_in(dtype, e->dtypes) && !has_backend(e->unless))
            return e;
    return NULL;
}

/* Other values, and the other sizes near these, make no difference to who takes a call. */
static bool is_telling(const trial *t, tn_dtype dtype) {
    if (!trial_takes(t, dtype) || t->values > VALUES_WIDE || t->tier == TIER_ORDEALS) return false;
    if (t->tier == TIER_LARGE) return dtype == TN_F32;
    return t->tier != TIER_BASIC || t->n <= 1 || t->n == 17 || t->n >= 67;
}

static bool has_empty_argument(const experiment *e) {
    for (int i = 0; i < e->trial->recipe->argument_count; i++)
        if (tn_numel(e->arguments[i]) == 0) return true;
    return false;
}

/* Whether the subject runs any of a call or, if it is a device, leaves any of it to the CPU. */
static bool is_reached_by(experiment *e) {
    if (!has_empty_argument(e) || e->subject->device) experiment_probe(e);
    return e->subject->device ? e->declined : e->last_kernel[0] != '\0';
}

/* Gives whether some call reaches the subject, and then adds the first such call to `findings`. */
static bool reaches(const subject *reference, const suite *u, tn_dtype dtype, report *findings) {
    bool reached = false;
    for (const trial *t = u->trials; t < u->trials + u->count && !reached; t++) {
        if (!is_telling(t, dtype)) continue;
        experiment e;
        experiment_begin(&e, reference, t, dtype, 0, findings);
        reached = is_reached_by(&e);
        if (reached && findings->length == 0) {
            say(findings, "it runs %s for ", reference->device ? u->name : e.last_kernel);
            describe_call(t, dtype, findings);
            say(findings, " (layout %d, route %d)", t->layout, t->route);
        }
        experiment_end(&e);
    }
    return reached;
}

static void check_operator(tn_scope *parent, const subject *reference, suite *u) {
    tn_scope *s = tn_scope_new(parent);
    report dtypes = {0}, first = {0}, excused = {0};
    const exception *used = NULL, *listed = NULL;
    suite_fill(s, u);
    for (tn_dtype dtype = TN_BOOL; tn_dtype_bits(dtype); dtype++) {
        const exception *known = reference->device ? NULL : exception_for(u->name, dtype);
        if (known) listed = known;
        if (!reaches(reference, u, dtype, known ? &excused : &first)) continue;
        if (known)
            used = known;
        else
            say(&dtypes, " %s", tn_dtype_name(dtype));
    }
    const bool passed = tn_scope_status(s) == TN_OK && dtypes.length == 0;
    if (!tap_ok(passed, "%s does not reach %s", u->name,
                reference->device ? "the CPU" : "reference"))
        tap_note("it does in%s: %s%s", dtypes.text, first.text, tn_scope_message(s));
    if (listed) tap_ok(used, "%s still needs its exception: %s", u->name, listed->reason);
    tn_scope_free(s);
}

static bool is_wanted(const char *name, int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], name) == 0) return true;
    return argc == 1;
}

int main(int argc, char **argv) {
    tn_scope *s = tn_scope_new(NULL);

    const char *device = argc > 2 && strcmp(argv[1], "--from") == 0 ? argv[2] : NULL;
    const int skipped = device ? 2 : 0;

    /* The kit reports the kernels of its subject, which here must never be asked. */
    const tn_backend_info info = {.name = device ? device : "reference"};
    subject reference = {
        .info = &info, .precision_bits = 24, .tested = tn_scope_new(s), .oracle = tn_scope_new(s)};
    if (device) {
        tn_scope_set_device(reference.tested, device);
        reference.device = tn_scope_device(reference.tested);
        if (!tap_ok(reference.device, "there is a device %s", device)) return tap_done();
    }
    suite u;
    for (int i = 0; suite_at(i, &u) && u.op && !u.of_gradient; i++)
        if (is_wanted(u.name, argc - skipped, argv + skipped)) check_operator(s, &reference, &u);
    tn_scope_free(s);
    return tap_done();
}
