/* tenon bench: how long a model takes to load and to run. */
#include <math.h>
#include <stdlib.h>

#include "tools/cli/language.h"
#include "tools/cli/model.h"

/* Without --runs: as many as fit in the time, within these bounds. */
enum { DEFAULT_MS = 2000, FEWEST_RUNS = 5, MOST_RUNS = 1000, WARM_UP_RUNS = 2 };

static const cli_flag flags[] = {
    {"--runs", "N", "timed runs (default: as many as fit in two seconds)", NULL},
    {"--prompt", "N", "of a language model: time a prompt of N tokens", NULL},
    {"--generate", "N", "and N tokens one after another", NULL},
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

double cli_median(double *times, int64_t count) {
    qsort(times, (size_t)count, sizeof *times, by_rising_time);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

/* Not from getrusage, whose figure survives exec and so may be the parent's. */
static long peak_memory_kb(void) { return cli_memory_kb("VmHWM:"); }

void cli_start_figures(tn_scope *s, const char *model, int64_t runs, double load_ms) {
    fputs("{\"model\": ", stdout);
    cli_write_json(stdout, model);
    printf(", \"device\": \"%s\", \"threads\": %d, \"runs\": %lld, \"load_ms\": %.4f, "
           "\"peak_rss_kb\": %ld, ",
           tn_scope_device(s), tn_scope_threads(s), (long long)runs, load_ms, peak_memory_kb());
}

void cli_end_figures(tn_scope *s, int64_t runs) {
    printf("%lld runs on %s with %d threads; peak memory %.1f MB\n", (long long)runs,
           tn_scope_device(s), tn_scope_threads(s), (double)peak_memory_kb() / 1024);
}

static tn_device_usage usage_of(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, tn_scope_device(s), &usage);
    return usage;
}

static int bench(tn_scope *s, cli_arguments *arguments) {
    if (cli_value(arguments, "--prompt") || cli_value(arguments, "--generate"))
        return language_bench(s, arguments);
    int64_t wanted = cli_integer(s, arguments, "--runs", 1, 100000000, 0), runs = 0;
    double start = cli_now_ms();
    tn_scope_device(s);
    tn_graph *model = model_load_for_files(s, arguments);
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
    double median = cli_median(times, runs);

    if (cli_value(arguments, "--json")) {
        cli_start_figures(s, arguments->words[0], runs, load_ms);
        printf("\"first_ms\": %.4f, \"median_ms\": %.5f, \"min_ms\": %.5f, \"mean_ms\": %.5f, "
               "\"max_ms\": %.5f, ",
               first_ms, median, times[0], total / (double)runs, times[runs - 1]);
        printf("\"uploads_per_run\": %g, \"downloads_per_run\": %g, \"fallbacks_per_run\": %g, "
               "\"peak_device_bytes\": %llu}\n",
               (double)(after.uploads - before.uploads) / (double)runs,
               (double)(after.downloads - before.downloads) / (double)runs,
               (double)(after.fallbacks - before.fallbacks) / (double)runs,
               (unsigned long long)after.peak_bytes);
    } else {
        printf("load and plan %10.3f ms\nfirst run     %10.3f ms\nmedian        %10.3f ms\n"
               "minimum       %10.3f ms\nmaximum       %10.3f ms\n",
               load_ms, first_ms, median, times[0], times[runs - 1]);
        cli_end_figures(s, runs);
    }
    return EXIT_DONE;
}

const cli_command bench_command = {
    .name = "bench",
    .synopsis = "MODEL [[NAME=]FILE...] [--runs N] [--prompt N] [--generate N] [--json] [FLAG...]",
    .summary = "Time a model: loading, the first run, and the runs after it",
    .details =
        "Inputs are given as for `tenon run`; one that is left out is made up. With\n"
        "--prompt or --generate, each is timed from an empty context, as the median of 3 runs.\n\n"
        "Examples:\n  tenon bench resnet18.onnx --threads 2 --json\n"
        "  tenon bench smollm2.gguf --prompt 512 --generate 128\n",
    .flags = {flags, model_load_flags, model_plan_flags, model_input_flags},
    .least_words = 1,
    .most_words = -1,
    .run = bench};
