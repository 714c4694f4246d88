/* tenon bench: how long a model takes to load and to run. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/model.h"

/* Without --runs: as many as fit in the time, within these bounds. */
enum { DEFAULT_MS = 2000, FEWEST_RUNS = 5, MOST_RUNS = 1000, WARM_UP_RUNS = 2 };

static const cli_flag flags[] = {
    {"--runs", "N", "timed runs (default: as many as fit in two seconds)", NULL},
    {"--json", NULL, "print one JSON object", NULL},
    {0}};

static double time_run(tn_scope *s, tn_plan *plan, tn_tensor **inputs, tn_tensor **outputs) {
    const tn_graph *graph = tn_plan_graph(plan);
    uint64_t mark = tn_mark(s);
    double start = cli_now_ms();
    tn_plan_run(s, plan, inputs, tn_graph_input_count(graph), outputs,
                tn_graph_output_count(graph));
    tn_synchronize(s);
    tn_drop_since(s, mark, NULL);
    return cli_now_ms() - start;
}

static int by_rising_time(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Not from getrusage, whose figure survives exec and so may be the parent's. */
static long peak_memory_kb(void) {
    FILE *status = fopen("/proc/self/status", "re");
    char line[256];
    long peak = 0;
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0) peak = strtol(line + 6, NULL, 10);
    if (status) fclose(status);
    return peak;
}

static tn_device_usage usage_of(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, tn_scope_device(s), &usage);
    return usage;
}

static int bench(tn_scope *s, cli_arguments *arguments) {
    int64_t wanted = cli_integer(s, arguments, "--runs", 1, 100000000, 0), runs = 0;
    double start = cli_now_ms();
    const char *device = tn_scope_device(s);
    tn_graph *model = model_load(s, arguments);
    tn_plan *plan = model_plan(s, model, arguments);
    if (!plan) return EXIT_FAILED;
    tn_drop(s, model);
    double load_ms = cli_now_ms() - start;

    tn_tensor **inputs = model_inputs(s, tn_plan_graph(plan), arguments, true);
    tn_tensor **outputs =
        tn_scope_alloc(s, (size_t)tn_graph_output_count(tn_plan_graph(plan)), sizeof *outputs);
    double *times = tn_scope_alloc(s, (size_t)(wanted ? wanted : MOST_RUNS), sizeof *times);
    cli_progress progress = cli_progress_start("timing");
    double first_ms = time_run(s, plan, inputs, outputs), total = 0;
    for (int i = 0; i < WARM_UP_RUNS && first_ms < DEFAULT_MS; i++)
        time_run(s, plan, inputs, outputs);
    tn_device_usage before = usage_of(s);
    while (
        tn_scope_status(s) == TN_OK &&
        (wanted ? runs < wanted : runs < FEWEST_RUNS || (runs < MOST_RUNS && total < DEFAULT_MS))) {
        total += times[runs++] = time_run(s, plan, inputs, outputs);
        double of_runs = (double)runs / (double)(wanted ? wanted : FEWEST_RUNS);
        cli_progress_show(&progress, wanted ? of_runs : fmin(of_runs, total / DEFAULT_MS));
    }
    cli_progress_clear(&progress);
    tn_device_usage after = usage_of(s);
    if (tn_scope_status(s) != TN_OK) return EXIT_FAILED;
    qsort(times, (size_t)runs, sizeof *times, by_rising_time);
    double median = (times[(runs - 1) / 2] + times[runs / 2]) / 2;

    if (cli_value(arguments, "--json")) {
        fputs("{\"model\": ", stdout);
        cli_write_json(stdout, arguments->words[0]);
        printf(", \"device\": \"%s\", \"threads\": %d, \"runs\": %lld, \"load_ms\": %.4f, "
               "\"first_ms\": %.4f, "
               "\"median_ms\": %.5f, \"min_ms\": %.5f, \"mean_ms\": %.5f, \"max_ms\": %.5f, "
               "\"peak_rss_kb\": %ld, ",
               device, tn_scope_threads(s), (long long)runs, load_ms, first_ms, median, times[0],
               total / (double)runs, times[runs - 1], peak_memory_kb());
        printf("\"uploads_per_run\": %g, \"downloads_per_run\": %g, \"fallbacks_per_run\": %g, "
               "\"peak_device_bytes\": %llu}\n",
               (double)(after.uploads - before.uploads) / (double)runs,
               (double)(after.downloads - before.downloads) / (double)runs,
               (double)(after.fallbacks - before.fallbacks) / (double)runs,
               (unsigned long long)after.peak_bytes);
    } else {
        printf("load and plan %10.3f ms\nfirst run     %10.3f ms\nmedian        %10.3f ms\nminimum "
               "      %10.3f ms\n"
               "maximum       %10.3f ms\n%lld runs on %s with %d threads; peak memory %.1f MB\n",
               load_ms, first_ms, median, times[0], times[runs - 1], (long long)runs, device,
               tn_scope_threads(s), (double)peak_memory_kb() / 1024);
    }
    return EXIT_DONE;
}

const cli_command bench_command = {
    .name = "bench",
    .synopsis = "MODEL [[NAME=]FILE...] [--runs N] [--json] [FLAG...]",
    .summary = "Time a model: loading, the first run, and the runs after it",
    .details = "Inputs are given as for `tenon run`; one that is left out is made up.\n\n"
               "Example:\n  tenon bench resnet18.onnx --threads 2 --json\n",
    .flags = {flags, model_load_flags, model_plan_flags, model_input_flags},
    .least_words = 1,
    .most_words = -1,
    .run = bench};
