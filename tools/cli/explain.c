/* --explain and --profile: what a plan runs where, and how long that takes. */
#include <stdlib.h>
#include <string.h>
#include <tenon/match.h>

#include "tools/cli/model.h"

static const tn_node *node_of(const tn_plan *plan, const tn_step_info *step, int index) {
    return tn_graph_node(tn_plan_graph(plan), step->nodes[index]);
}

static const char *runner_of(const tn_step_info *step) {
    return step->kind == TN_STEP_CORE ? "(core)" : *step->backend ? step->backend : "(at run time)";
}

enum { MOST_NAMED = TN_FUSION_NODES };

/* The shape that the step ends with, its fused operators, and its label. */
static void print_step_details(FILE *file, const tn_plan *plan, const tn_step_info *step) {
    const tn_node *last = node_of(plan, step, step->node_count - 1);
    const tn_value *output =
        last->output_count ? tn_graph_value(tn_plan_graph(plan), last->outputs[0]) : NULL;
    if (output)
        fprintf(file, "%s %s", tn_dtype_name(output->dtype), tn_dims_text(&output->shape).text);
    if (step->node_count > MOST_NAMED) fprintf(file, " = %d nodes from", step->node_count);
    for (int i = 0; step->node_count > 1 && step->node_count <= MOST_NAMED && i < step->node_count;
         i++)
        fprintf(file, "%s%s", i ? "+" : " = ", tn_op_name(node_of(plan, step, i)->op));
    fputs("  ", file);
    cli_write_plain(file, node_of(plan, step, 0)->label);
    fputs(step->kind == TN_STEP_FALLBACK ? "  FALLS BACK to the CPU\n" : "\n", file);
}

static int print_refusals(FILE *file, const tn_plan *plan, const tn_step_info *step) {
    int count = 0;
    for (int i = 0; i < step->node_count; i++) {
        const char *reason = tn_plan_declined(plan, step->nodes[i]);
        if (!reason) continue;
        fprintf(file, "%7s%s was declined by ", "", tn_op_name(node_of(plan, step, i)->op));
        cli_write_plain(file, reason);
        fputc('\n', file);
        count++;
    }
    return count;
}

void model_explain(FILE *file, const tn_plan *plan) {
    int kinds[TN_STEP_FALLBACK + 1] = {0}, count = 0, declined = 0;
    fprintf(file, "%5s  %-8s %-13s %-20s %s\n", "step", "device", "backend", "kernel",
            "output, nodes");
    for (const tn_step_info *step; (step = tn_plan_step(plan, count)); count++) {
        fprintf(file, "%5d  %-8s %-13s %-20s ", count, step->device, runner_of(step), step->name);
        print_step_details(file, plan, step);
        declined += print_refusals(file, plan, step);
        kinds[step->kind]++;
    }
    fprintf(
        file,
        "%d nodes in %d steps: %d kernels, %d claimed, %d in the core, %d dispatched at run time, "
        "%d fallbacks to the CPU\n",
        tn_graph_node_count(tn_plan_graph(plan)), count, kinds[TN_STEP_KERNEL],
        kinds[TN_STEP_CLAIM], kinds[TN_STEP_CORE], kinds[TN_STEP_DISPATCHED],
        kinds[TN_STEP_FALLBACK]);
    if (declined) fprintf(file, "declined, and so run elsewhere: %d of the nodes\n", declined);
}

enum {
    MOST_KERNELS = 256,
    MOST_PARTS = 4096,
    SLOWEST_STEPS = 15,
    MOST_RUNS = 10,
    ENOUGH_MS = 1000
};

typedef struct tally {
    char name[96];
    int step, calls;
    double ms;
} tally;

typedef struct profile {
    tally kernels[MOST_KERNELS], *steps;
    tally parts[MOST_PARTS]; /* of kernels, as their backends timed them */
    int kernel_count, part_count;
    double ms;
} profile;

/* Adds one call to the entry with the same name and step. The last takes all that find no room. */
static void count_call(tally *list, int *count, int capacity, tally call) {
    int at = 0;
    while (at < *count && at < capacity - 1 &&
           (list[at].step != call.step || strcmp(list[at].name, call.name) != 0))
        at++;
    if (at == *count) {
        list[(*count)++] = call;
        list[at].ms = 0;
    }
    list[at].calls++;
    list[at].ms += call.ms;
}

static void observe(void *context, const tn_event *event) {
    profile *p = context;
    double ms = (double)event->duration_ns / 1e6;
    tally own = {.ms = ms};
    snprintf(own.name, sizeof own.name, "%-30s %s on %s", event->kernel, event->backend,
             event->device);
    count_call(p->kernels, &p->kernel_count, MOST_KERNELS, own);
    for (int i = 0; i < event->timing_count; i++) {
        tally part = {.step = event->step, .ms = (double)event->timings[i].duration_ns / 1e6};
        snprintf(part.name, sizeof part.name, "%s", event->timings[i].name);
        count_call(p->parts, &p->part_count, MOST_PARTS, part);
    }
    p->ms += ms;
    if (event->step >= 0) p->steps[event->step].ms += ms;
}

static int by_falling_time(const void *a, const void *b) {
    double first = ((const tally *)a)->ms, second = ((const tally *)b)->ms;
    return (first < second) - (first > second);
}

static void print_profile(FILE *file, const tn_plan *plan, profile *p, int step_count, int runs,
                          double wall_ms) {
    qsort(p->kernels, (size_t)p->kernel_count, sizeof(tally), by_falling_time);
    qsort(p->steps, (size_t)step_count, sizeof(tally), by_falling_time);
    fprintf(file, "%10s %6s %6s  %-30s %s\n", "ms", "share", "calls", "kernel", "backend");
    for (const tally *t = p->kernels; t < p->kernels + p->kernel_count; t++)
        fprintf(file, "%10.3f %5.1f%% %6d  %s\n", t->ms / runs, 100 * t->ms / wall_ms,
                t->calls / runs, t->name);
    fprintf(file,
            "%10.3f %5.1f%% %6s  between kernels\n%10.3f in all, the mean of %d runs\n\n%10s %6s "
            "%6s  slowest steps\n",
            (wall_ms - p->ms) / runs, 100 * (wall_ms - p->ms) / wall_ms, "", wall_ms / runs, runs,
            "ms", "share", "step");
    for (const tally *t = p->steps;
         t < p->steps + step_count && t < p->steps + SLOWEST_STEPS && t->ms > 0; t++) {
        const tn_step_info *step = tn_plan_step(plan, t->step);
        fprintf(file, "%10.3f %5.1f%% %6d  %-20s ", t->ms / runs, 100 * t->ms / wall_ms, t->step,
                step->name);
        print_step_details(file, plan, step);
    }
    qsort(p->parts, (size_t)p->part_count, sizeof(tally), by_falling_time);
    if (p->part_count)
        fprintf(file, "\n%10s %6s %6s  as the backends timed them\n", "ms", "share", "step");
    for (const tally *t = p->parts; t < p->parts + p->part_count; t++) {
        fprintf(file, "%10.3f %5.1f%% %6d  ", t->ms / runs, 100 * t->ms / wall_ms, t->step);
        cli_write_plain(file, t->name);
        fputc('\n', file);
    }
}

tn_status model_profile(tn_scope *s, FILE *file, tn_plan *plan, tn_tensor *const *inputs) {
    const tn_graph *graph = tn_plan_graph(plan);
    int step_count = 0, output_count = tn_graph_output_count(graph), runs = 0;
    while (tn_plan_step(plan, step_count)) step_count++;
    profile *p = tn_scope_alloc(s, 1, sizeof *p);
    tally *steps = tn_scope_alloc(s, (size_t)step_count, sizeof *steps);
    tn_tensor **outputs = tn_scope_alloc(s, (size_t)output_count, sizeof *outputs);
    if (tn_scope_set_observer(s, observe, p) != TN_OK) return tn_scope_status(s);
    p->steps = steps;
    for (int i = 0; i < step_count; i++) steps[i].step = i;
    double start = cli_now_ms(), wall_ms = 0;
    for (; runs < MOST_RUNS && wall_ms < ENOUGH_MS; runs++) {
        uint64_t mark = tn_mark(s);
        tn_plan_run(s, plan, inputs, tn_graph_input_count(graph), outputs, output_count);
        tn_drop_since(s, mark, NULL);
        wall_ms = cli_now_ms() - start;
    }
    if (tn_scope_set_observer(s, NULL, NULL) == TN_OK)
        print_profile(file, plan, p, step_count, runs, wall_ms);
    return tn_scope_status(s);
}
