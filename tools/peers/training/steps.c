/* tenon's side of benchmark_training.py, and of the training steps that tools/check-cuda times.
 *
 *   steps MODEL eager|captured time STEPS      the median step in ms, and how many weights learn
 *   steps MODEL eager|captured memory STEPS    resident KiB after a tenth of the steps, and all
 *   steps MODEL eager|captured profile STEPS   each kernel of a step, with its mean time in us
 *
 * A step uses Adam in f32. Any of these words may follow: adamw; bf16, for autocast; clipped, to a
 * norm of 1; scaled, for loss scaling. */
#include "tools/peers/training/models.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 16, WARM_UP = 5, MOST_KERNELS = 4096 };

typedef struct trainer {
    const model *model;
    parameters parameters;
    bool decays, autocasts, clips, scales;
    tn_optimizer *optimizer;
    tn_function *captured; /* NULL for eager steps */
    tn_tensor *batches[BATCHES][2];
} trainer;

static tn_status train(tn_scope *s, void *context, tn_tensor *const *batch, tn_tensor **loss) {
    trainer *t = context;
    t->parameters.next = 0;
    if (t->autocasts) tn_scope_set_autocast(s, TN_BF16);
    tn_tensor *scores = t->model->scores(s, &t->parameters, batch[0]);
    *loss = tn_cross_entropy(s, scores, batch[1], TN_NONE, -100, NULL);
    if (t->autocasts) tn_scope_set_autocast(s, TN_DTYPE_DEFAULT);
    if (t->scales)
        tn_optimizer_backward(s, t->optimizer, *loss);
    else
        tn_backward(s, *loss);
    if (t->clips) tn_clip_grad_norm(s, t->parameters.map, 1, 2);
    return tn_optimizer_step(s, t->optimizer);
}

static void set_up(tn_scope *s, trainer *t, bool captures) {
    const model *m = t->model;
    const tn_dims shape = tn_dims_of(m->rank, m->input);
    const int64_t rows = m->takes_tokens ? tn_dims_product(&shape) : m->input[0];
    for (int i = 0; i < BATCHES; i++) {
        t->batches[i][0] = m->takes_tokens ? tn_randint(s, 0, m->classes, TN_I64, shape)
                                           : tn_rand(s, TN_F32, shape);
        t->batches[i][1] = tn_randint(s, 0, m->classes, TN_I64, TN_DIMS(rows));
    }
    t->parameters = (parameters){s, tn_map_new(s), 0};
    tn_scope *first_pass = tn_scope_new(s);
    m->scores(first_pass, &t->parameters, t->batches[0][0]);
    tn_scope_free(first_pass);
    const tn_attr scale = tn_attr_float("loss_scale", t->scales ? 1024 : 0);
    t->optimizer = tn_optimizer_new(s, t->decays ? "adamw" : "adam", t->parameters.map, &scale, 1);
    t->captured = captures ? tn_capture(s, train, t, 2, 1) : NULL;
}

static long long weight_count(const tn_map *map) {
    long long count = 0;
    for (int i = 0; i < tn_map_count(map); i++)
        if (tn_requires_grad(tn_map_tensor(map, i))) count += tn_numel(tn_map_tensor(map, i));
    return count;
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Gives its time, of which reading the loss and releasing the tensors are part. */
static double step(tn_scope *s, trainer *t, int number) {
    const double start = milliseconds();
    const uint64_t mark = tn_mark(s);
    tn_tensor *loss;
    if (t->captured)
        tn_function_call(s, t->captured, t->batches[number % BATCHES], 2, &loss, 1);
    else
        train(s, t, t->batches[number % BATCHES], &loss);
    tn_item_as_double(s, loss);
    tn_drop_since(s, mark, NULL);
    return milliseconds() - start;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report_time(tn_scope *s, trainer *t, int steps) {
    double *times = tn_scope_alloc(s, (size_t)steps, sizeof *times);
    if (!times) return;
    for (int i = 0; i < steps; i++) times[i] = step(s, t, i);
    qsort(times, (size_t)steps, sizeof *times, compare);
    printf("%.4f %lld\n", times[steps / 2], weight_count(t->parameters.map));
}

static void print_resident_size(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    const char *second = file && fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    printf("%ld\n", second ? strtol(second, NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024) : -1);
    if (file) fclose(file);
}

static void report_memory(tn_scope *s, trainer *t, int steps) {
    for (int i = 0; i < steps; i++) {
        step(s, t, i);
        if (i == steps / 10) print_resident_size();
    }
    print_resident_size();
}

typedef struct profile {
    int count;
    struct {
        char name[64];
        int64_t nanoseconds;
    } kernels[MOST_KERNELS];
} profile;

static void observe(void *context, const tn_event *event) {
    profile *p = context;
    if (p->count == MOST_KERNELS) return;
    snprintf(p->kernels[p->count].name, sizeof p->kernels[0].name, "%s (%s)", event->kernel,
             event->backend);
    p->kernels[p->count++].nanoseconds += event->duration_ns;
}

static void report_profile(tn_scope *s, trainer *t, int steps) {
    static profile p;
    double total = 0;
    tn_scope_set_observer(s, observe, &p);
    for (int i = 0; i < steps; i++) {
        p.count = 0;
        total += step(s, t, i) * 1e3 / steps;
    }
    double outside = total;
    for (int i = 0; i < p.count; i++) {
        const double mean = (double)p.kernels[i].nanoseconds / 1e3 / steps;
        printf("%10.1f  %s\n", mean, p.kernels[i].name);
        outside -= mean;
    }
    printf("%10.1f  outside kernels\n%10.1f  in all\n", outside, total);
}

static bool has_word(int argc, char **argv, const char *word) {
    for (int i = 5; i < argc; i++)
        if (strcmp(argv[i], word) == 0) return true;
    return false;
}

int main(int argc, char **argv) {
    const int steps = argc >= 5 ? (int)strtol(argv[4], NULL, 10) : 0;
    trainer t = {.model = steps > 0 ? model_named(argv[1]) : NULL,
                 .decays = has_word(argc, argv, "adamw"),
                 .autocasts = has_word(argc, argv, "bf16"),
                 .clips = has_word(argc, argv, "clipped"),
                 .scales = has_word(argc, argv, "scaled")};
    if (!t.model || argc != 5 + t.decays + t.autocasts + t.clips + t.scales) {
        fputs("usage: steps MODEL eager|captured time|memory|profile STEPS [WORD...]\n", stderr);
        return 2;
    }
    tn_scope *s = tn_scope_new(NULL);
    set_up(s, &t, strcmp(argv[2], "captured") == 0);
    for (int i = 0; i < WARM_UP; i++) step(s, &t, i);
    if (strcmp(argv[3], "time") == 0) report_time(s, &t, steps);
    if (strcmp(argv[3], "memory") == 0) report_memory(s, &t, steps);
    if (strcmp(argv[3], "profile") == 0) report_profile(s, &t, steps);
    const int failed = tn_scope_status(s) != TN_OK;
    if (failed) fprintf(stderr, "%s\n", tn_scope_message(s));
    tn_scope_free(s);
    return failed;
}
