/* Each large row of the registry's benchmark fills the device, and moves at most twice the bytes of
 * its inputs and results. The emulator only counts here, so nothing is computed.
 *
 *   traffic ROWS [OPERATOR...]
 *
 * ROWS has the benchmark's calls. An operator without any gets its own cases with a large N, so a
 * new one joins by being registered. With names, it prints every row of those operators. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "conformance/experiment.h"
#include "tests/cuda/emulated.h"

enum {
    MULTIPROCESSORS = 132,  /* the emulator's; a launch that matters has a group for each */
    LARGE_BYTES = 16 << 20, /* smaller operands stay in the cache, and cannot fill the device */
    SLACK_BYTES = 2 << 20,  /* for partial results, and allocations that are rounded up */
    SCALED_ELEMENTS = 4 << 20
};

typedef struct exception {
    const char *operators, *calls; /* the latter is text that the call has, or "" */
    double factor;                 /* of the bytes that it must move */
    const char *reason;
} exception;

#define ANY INFINITY

static const exception exceptions[] = {
#define EXCEPT(...) {__VA_ARGS__},
#include "tests/cuda/traffic_exceptions.def"
};

enum { EXCEPTION_COUNT = sizeof exceptions / sizeof *exceptions };
static bool is_needed[EXCEPTION_COUNT];

static bool has_word(const char *list, const char *word) {
    const size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at += length)
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
    return false;
}

static bool is_excused(const char *op, const char *call, double factor) {
    for (int i = 0; i < EXCEPTION_COUNT; i++) {
        const exception *e = &exceptions[i];
        if (has_word(e->operators, op) && strstr(call, e->calls) && factor <= e->factor)
            return is_needed[i] = true;
    }
    return false;
}

typedef struct traffic {
    long kernels, bytes;
    long starved_bytes; /* in large launches of too few groups */
    char starved[96];
} traffic;

static void count_kernel(void *context, const char *name, long groups, long bytes) {
    traffic *t = context;
    t->kernels++;
    t->bytes += bytes;
    if (groups == 0 || groups >= MULTIPROCESSORS || bytes < LARGE_BYTES) return;
    t->starved_bytes += bytes;
    snprintf(t->starved, sizeof t->starved, "; %s has only %ld groups", name, groups);
}

static long bytes_in_use(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, "cuda:0", &usage);
    return (long)usage.bytes_in_use;
}

/* The benchmark's layouts, of which only the first input takes any but the first. */
enum { CONTIGUOUS, TRANSPOSED, SLICED, STEPPED, BROADCAST, LAYOUTS };
static const char *const layout_names[] = {"contiguous", "transposed", "sliced", "stepped",
                                           "broadcast"};

static tn_tensor *laid_out(tn_scope *s, tn_dtype dtype, tn_dims shape, int how) {
    const int last = shape.rank - 1;
    tn_dims stored = shape;
    if (how == CONTIGUOUS || last < 0) return tn_empty(s, dtype, shape);
    if (how == TRANSPOSED) {
        const int inner = last > 2 ? 1 : last - (last > 0);
        for (int d = inner; d < last; d++) stored.size[d] = shape.size[d + 1];
        stored.size[last] = shape.size[inner];
        return tn_movedim(s, tn_empty(s, dtype, stored), last, inner);
    }
    if (how == BROADCAST) {
        stored.size[0] = 1;
        return tn_expand(s, tn_empty(s, dtype, stored), shape);
    }
    stored.size[last] = how == SLICED ? shape.size[last] + 7 : 2 * shape.size[last];
    tn_tensor *whole = tn_empty(s, dtype, stored);
    return how == SLICED ? tn_slice(s, whole, last, 3, -4, 1)
                         : tn_slice(s, whole, last, 0, INT64_MAX, 2);
}

static tn_tensor *literal_of(tn_scope *s, const argument *a, tn_dtype dtype) {
    tn_tensor *values = tn_empty_host(s, TN_F64, a->shape);
    for (int64_t i = 0; values && i < tn_numel(values); i++)
        ((double *)tn_data_ptr(values))[i] = a->reals[i];
    return tn_to(s, values, dtype, a->host ? "cpu" : "cuda");
}

/* The N for which the largest input has about SCALED_ELEMENTS; 0 if no input has one. */
static int64_t swept_size(const recipe *r) {
    double n = INFINITY;
    for (const argument *a = r->arguments; a < r->arguments + r->argument_count; a++) {
        const tn_dims fixed = shape_with(a, 1);
        if (swept_count(a) && tn_dims_product(&fixed))
            n = fmin(n,
                     pow(SCALED_ELEMENTS / (double)tn_dims_product(&fixed), 1.0 / swept_count(a)));
    }
    return isinf(n) ? 0 : (int64_t)n;
}

/* Gives false if the operator does not take the call. A view may be packed once, so `least` then
 * has the bytes of that too. */
static bool count_call(tn_scope *s, const recipe *r, tn_dtype dtype, int how, traffic *t,
                       long *least) {
    tn_tensor *arguments[MAX_ARGUMENTS], *steps[MAX_STEPS], *outputs[MAX_OUTPUTS];
    const long before = bytes_in_use(s);
    for (int i = 0; i < r->argument_count; i++) {
        const argument *a = &r->arguments[i];
        const tn_dtype own = a->dtype ? a->dtype : dtype;
        arguments[i] = a->reals
                           ? literal_of(s, a, own)
                           : laid_out(s, own, shape_with(a, swept_size(r)), i ? CONTIGUOUS : how);
    }
    tn_synchronize(s);
    *t = (traffic){0};
    EMULATED(emulator_observe)(count_kernel, t);
    follow_recipe(s, r, arguments, 0, steps, outputs);
    tn_synchronize(s);
    EMULATED(emulator_observe)(NULL, NULL);
    if (tn_scope_status(s) != TN_OK) return false;
    *least = bytes_in_use(s) - before;
    if (how != CONTIGUOUS) *least += (long)byte_count(arguments[0]);
    return true;
}

typedef struct findings {
    bool prints_all;
    int rows, failures;
    double worst;
    char text[400];
} findings;

static void check_row(tn_scope *s, const char *op, const recipe *r, tn_dtype dtype, int how,
                      findings *f) {
    traffic t;
    long least;
    char text[sizeof f->text];
    const int length = snprintf(text, sizeof text, "%s %.150s in %s, %s: ", op, r->text,
                                tn_dtype_name(dtype), layout_names[how]);
    double factor = INFINITY; /* where it has too few groups, or is refused */
    if (count_call(s, r, dtype, how, &t, &least)) {
        const bool is_starved = 4 * t.starved_bytes > t.bytes;
        const double moved = (double)(t.bytes - SLACK_BYTES) / (double)least;
        snprintf(text + length, sizeof text - (size_t)length,
                 "%ld kernels move %.2f times its %ld MB%s", t.kernels,
                 (double)t.bytes / (double)least, least >> 20, is_starved ? t.starved : "");
        if (!is_starved) factor = moved;
        if (least < LARGE_BYTES) factor = 0;
    } else if (tn_scope_status(s) == TN_ERROR_UNSUPPORTED ||
               tn_scope_status(s) == TN_ERROR_MEMORY) {
        snprintf(text + length, sizeof text - (size_t)length, "%s", tn_scope_message(s));
    } else {
        *text = '\0'; /* a dtype that this case does not suit, or values that are all zeros */
    }
    tn_scope_reset(s);
    if (!*text) return;
    f->rows++;
    if (f->prints_all) tap_note("%s", text);
    if (factor <= 2 || is_excused(op, text, factor)) return;
    f->failures++;
    if (factor > f->worst) memcpy(f->text, text, sizeof text);
    f->worst = fmax(f->worst, factor);
}

/* The calls on the operator's line of the rows, with a dtype for each T; or NULL. */
static char *calls_of(tn_scope *s, const char *rows, const char *op, tn_dtype dtype) {
    char start[64];
    snprintf(start, sizeof start, "\n%s: ", op);
    const char *line = strstr(rows, start);
    if (!line) return NULL;
    line += strlen(start);
    const size_t length = strcspn(line, "\n");
    char *calls = tn_scope_alloc(s, length + 1, 4), *end = calls;
    for (size_t i = 0; calls && i < length; i++) {
        if (line[i] == 'T' && line[i - 1] == '=')
            end = stpcpy(end, tn_dtype_name(dtype));
        else
            *end++ = line[i];
    }
    return calls;
}

static void check_operator(const char *rows, const tn_op *op, bool prints_all) {
    static const tn_dtype usual[] = {TN_F32, TN_F64, TN_F16, TN_BF16,
                                     TN_I64, TN_I32, TN_U8,  TN_BOOL};
    const tn_op_def *def = tn_op_definition(op);
    const bool widens = def->dtypes == (TN_DTYPES_FLOAT | TN_DTYPE_BIT(TN_I64)); /* as sum does */
    tn_scope *texts = tn_scope_new(NULL), *s = scope_on("cuda");
    findings f = {.prints_all = prints_all};
    for (size_t i = 0; i < sizeof usual / sizeof *usual; i++) {
        if (def->dtypes && !widens && !tn_dtype_in(usual[i], def->dtypes)) continue;
        const char *calls = calls_of(texts, rows, def->name, usual[i]);
        for (const recipe *r = parse_recipes(texts, op, calls ? calls : def->cases); r;
             r = r->next) {
            if ((!calls && !swept_size(r)) || (r->dtypes && !tn_dtype_in(usual[i], r->dtypes)))
                continue;
            const bool has_layouts = r->argument_count > 0 && !r->arguments[0].reals;
            for (int how = 0; how < (has_layouts ? LAYOUTS : 1); how++)
                check_row(s, def->name, r, usual[i], how, &f);
        }
    }
    if (f.rows == 0 && tn_scope_status(texts) == TN_OK)
        tap_skip(def->name, "it has no large call that runs on zeros");
    else if (!tap_ok(f.failures == 0 && tn_scope_status(texts) == TN_OK,
                     "%s fills the device, and moves little, in %d rows", def->name, f.rows))
        tap_note("%d do not. The worst is %s%s", f.failures, f.text, tn_scope_message(texts));
    tn_device_trim(s, "cuda:0");
    tn_scope_free(s);
    tn_scope_free(texts);
}

/* What tests/opencl/memory.c computes across such a span is here counted for as many elements. */
static void check_huge_calls(void) {
    tn_scope *texts = tn_scope_new(NULL), *s = scope_on("cuda");
    const char *calls = "sum [5000000000]; prod [70000,70000] dims=0; argmax [5000000000]; "
                        "var [3,1500000000] dims=1; cumsum [5000000000]; sort [70000,40000]; "
                        "topk [3000000000] (9); index_select [5000000,1000] i64[3000000]; "
                        "gather [70000,40000] i64[70000,40000] dim=1; nonzero [5000000000]; "
                        "index_put [3000000,1000] [9000,1000] i64[9000] dims=0 accumulate=1; "
                        "cat [3000000000] [3000000000]; pad [70000,70000] {1,1,1,1}; "
                        "group_norm [8,32,12000000] groups=4; histc [5000000000] max=1";
    for (const recipe *r = parse_recipes(texts, NULL, calls); r; r = r->next) {
        traffic t;
        long least;
        const bool is_taken = count_call(s, r, TN_F16, CONTIGUOUS, &t, &least);
        if (!tap_ok(is_taken && t.kernels > 0, "past 2^31 elements: %s", r->text))
            tap_note("%s", tn_scope_message(s));
        tn_scope_reset(s);
    }
    tn_scope_free(s);
    tn_scope_free(texts);
}

int main(int argc, char **argv) {
    char *rows = NULL;
    FILE *file = argc > 1 ? fopen(argv[1], "re") : NULL;
    if (!file || getdelim(&rows, &(size_t){0}, '\0', file) < 0) return 2;
    fclose(file);
    if (argc == 2) check_huge_calls();
    for (int i = 2; i < argc; i++) check_operator(rows, tn_op_find(argv[i]), true);
    for (int i = 0; argc == 2 && tn_op_at(i); i++)
        if (has_kernels(tn_op_at(i))) check_operator(rows, tn_op_at(i), false);
    for (int i = 0; argc == 2 && i < EXCEPTION_COUNT; i++)
        if (!is_needed[i]) tap_note("no row needs the exception for %s", exceptions[i].operators);
    free(rows);
    return tap_done();
}
