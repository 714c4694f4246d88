/* tenon bench --prompt --generate: a language model's tokens a second. As in llama-bench, each
 * phase starts from an empty context, the tokens are arbitrary, and nothing is sampled. */
#include "tools/cli/language.h"

enum { DEFAULT_RUNS = 3, WARM_UP_TOKENS = 4 };

/* Of `count` tokens, given `step` at a time. */
static double time_tokens(tn_scope *s, tn_generator *generator, const int32_t *ids, int64_t count,
                          int64_t step) {
    tn_generator_reset(generator);
    double start = cli_now_ms();
    for (int64_t done = step; done <= count && tn_scope_status(s) == TN_OK; done += step)
        tn_drop(s, tn_generator_logits(s, generator, ids, done));
    return cli_now_ms() - start;
}

static double tokens_per_second(tn_scope *s, tn_generator *generator, const int32_t *ids,
                                int64_t count, int64_t step, int64_t runs) {
    double *times = tn_scope_alloc(s, (size_t)runs, sizeof *times);
    if (!count || !times) return 0;
    cli_progress progress =
        cli_progress_start(step == 1 ? "timing generation" : "timing the prompt");
    for (int64_t i = 0; i < runs; i++) {
        times[i] = time_tokens(s, generator, ids, count, step);
        cli_progress_show(&progress, (double)(i + 1) / (double)runs);
    }
    cli_progress_clear(&progress);
    return 1000 * (double)count / cli_median(times, runs);
}

int language_bench(tn_scope *s, cli_arguments *arguments) {
    int64_t prompt = cli_integer(s, arguments, "--prompt", 0, 1 << 24, 0);
    int64_t generate = cli_integer(s, arguments, "--generate", 0, 1 << 24, 0);
    int64_t runs = cli_integer(s, arguments, "--runs", 1, 1000000, DEFAULT_RUNS);
    if (arguments->word_count > 1)
        return cli_misuse(s, arguments, "--prompt and --generate take no files");
    int64_t longest = prompt > generate ? prompt : generate;
    int32_t *ids = tn_scope_alloc(s, (size_t)longest + 1, sizeof *ids);

    /* The first run has only zeros, as it is what tells the vocabulary's size. */
    double start = cli_now_ms();
    tn_generator *generator = language_load(s, arguments, false);
    double load_ms = cli_now_ms() - start;
    int64_t vocabulary = tn_numel(tn_generator_logits(s, generator, ids, prompt ? prompt : 1));
    double first_token_ms = cli_now_ms() - start;
    if (!vocabulary) return EXIT_FAILED;
    for (int64_t i = 0; i < longest; i++) ids[i] = (int32_t)((i + 1) * 2654435761 % vocabulary);

    double prompt_rate = tokens_per_second(s, generator, ids, prompt, prompt, runs);
    time_tokens(s, generator, ids, generate < WARM_UP_TOKENS ? generate : WARM_UP_TOKENS, 1);
    double generate_rate = tokens_per_second(s, generator, ids, generate, 1, runs);
    if (tn_scope_status(s) != TN_OK) return EXIT_FAILED;

    if (cli_value(arguments, "--json")) {
        cli_start_figures(s, arguments->words[0], runs, load_ms);
        printf("\"first_token_ms\": %.4f, \"prompt_tokens\": %lld, \"prompt_tokens_per_s\": %.3f, "
               "\"generate_tokens\": %lld, \"generate_tokens_per_s\": %.3f}\n",
               first_token_ms, (long long)prompt, prompt_rate, (long long)generate, generate_rate);
        return EXIT_DONE;
    }
    printf("load and plan %10.1f ms\nfirst token   %10.1f ms, with the load\n", load_ms,
           first_token_ms);
    if (prompt)
        printf("prompt        %10.1f tokens a second, over %lld\n", prompt_rate, (long long)prompt);
    if (generate)
        printf("generation    %10.1f tokens a second, over %lld\n", generate_rate,
               (long long)generate);
    cli_end_figures(s, runs);
    return EXIT_DONE;
}
