/* Generation on the device: what a step launches and sends, and which tokens it chooses. */
#include <math.h>

#include <tenon/text.h>

#include "tests/cuda/emulated.h"

enum { PROMPT = 5, MOST_LAUNCHES = 10, MOST_TOKENS = 100 };

static const int32_t prompt[PROMPT] = {3, 9, 4, 1, 7};

static tn_generator *load(tn_scope *s) {
    const tn_generator_options options = {sizeof options, .tokenizer_path = ""};
    return tn_generator_load(s, tap_source_path("tests/language/files/llama.gguf"), &options);
}

static tn_request request_for(int64_t tokens) {
    return (tn_request){sizeof(tn_request), prompt, PROMPT, .max_tokens = tokens,
                        .ignore_end = true};
}

/* Counts from each layer's attention to the next one's, within a step. */
typedef struct layers {
    int launches, shortest;
} layers;

static void count_layer(void *context, const char *name, long groups, long bytes) {
    layers *seen = context;
    (void)groups, (void)bytes;
    seen->launches++;
    if (strcmp(name, "paged_attention") != 0) return;
    if (!seen->shortest || seen->launches < seen->shortest) seen->shortest = seen->launches;
    seen->launches = 0;
}

typedef struct progress {
    tn_scope *scope;
    int tokens;
    emulator_counts counts[MOST_TOKENS];
    tn_device_usage usage[MOST_TOKENS];
} progress;

static bool note_token(void *context, const char *text, size_t length) {
    progress *p = context;
    (void)text, (void)length;
    p->counts[p->tokens] = EMULATED(emulator_count)();
    p->usage[p->tokens].size = sizeof *p->usage;
    tn_device_get_usage(p->scope, "cuda:0", &p->usage[p->tokens++]);
    return true;
}

static bool are_same(const tn_completion *a, const tn_completion *b) {
    return a && b && a->count == b->count &&
           memcmp(a->ids, b->ids, (size_t)a->count * sizeof *a->ids) == 0;
}

/* The steps go past the end of the first page. */
static void test_steps(tn_scope *s, tn_generator *g, tn_scope *cpu, tn_generator *expected,
                       tn_request r, const char *name) {
    enum { FIRST = 3, LAST = 69, STEPS = LAST - FIRST };
    static progress p;
    layers seen = {MOST_LAUNCHES, 0};
    r.max_tokens = LAST + 1;
    const tn_completion *on_host = r.temperature ? NULL : tn_generate(cpu, expected, &r);
    p = (progress){.scope = cpu};
    r.on_text = note_token;
    r.context = &p;
    EMULATED(emulator_observe)(count_layer, &seen);
    const tn_completion *done = tn_generate(s, g, &r);
    EMULATED(emulator_observe)(NULL, NULL);
    if (!tap_succeeded(s, "%s generation runs with no fallback", name)) return;
    if (on_host) tap_ok(are_same(done, on_host), "and chooses the CPU's tokens");
    const emulator_counts *first = &p.counts[FIRST], *last = &p.counts[LAST];
    tap_ok(last->graph_launches - first->graph_launches == STEPS && last->graphs == first->graphs,
           "each step is the same graph");
    tap_int((int64_t)(p.usage[LAST].uploads - p.usage[FIRST].uploads), 0, "with no upload");
    tap_int((int64_t)(p.usage[LAST].downloads - p.usage[FIRST].downloads), STEPS,
            "and one download");
    if (!tap_ok(seen.shortest > 0 && seen.shortest <= MOST_LAUNCHES,
                "a layer is at most ten launches"))
        tap_note("it is %d", seen.shortest);
}

static void test_batch(tn_scope *s, tn_generator *g, tn_scope *cpu, tn_generator *expected) {
    tn_request requests[] = {request_for(4), request_for(9), request_for(6)};
    requests[1].prompt_length = 2;
    requests[2].repetition_penalty = 2;
    const tn_request *const list[] = {requests, requests + 1, requests + 2};
    tn_completion *got[3], *wanted[3];
    tn_generate_batch(s, g, list, 3, got);
    tn_generate_batch(cpu, expected, list, 3, wanted);
    tap_ok(are_same(got[0], wanted[0]) && are_same(got[1], wanted[1]) &&
               are_same(got[2], wanted[2]),
           "a batch whose requests differ and end apart gives the CPU's tokens");
}

/* Each token's count is within four standard deviations of what the definitions give. */
static void test_distribution(tn_scope *s, tn_generator *g, tn_scope *cpu, tn_request r,
                              const char *name) {
    enum { DRAWS = 96 };
    tn_tensor *order, *logits = tn_to(cpu, tn_generator_logits(s, g, prompt, 1), TN_F64, NULL);
    tn_tensor *sorted = tn_sort(cpu, logits, 0, true, &order);
    const int64_t candidates = r.top_k ? r.top_k : tn_numel(sorted);
    sorted = tn_div(cpu, tn_narrow(cpu, sorted, 0, 0, candidates), tn_float(cpu, r.temperature));
    const double *p = tn_data(cpu, tn_softmax(cpu, sorted, 0), TN_F64);
    const int64_t *ids = tn_data(cpu, order, TN_I64);
    tn_request requests[DRAWS];
    const tn_request *list[DRAWS];
    tn_completion *done[DRAWS];
    r.prompt_length = r.max_tokens = 1;
    for (int i = 0; i < DRAWS; i++) {
        r.seed = (uint64_t)i;
        requests[i] = r;
        list[i] = &requests[i];
    }
    bool fits = tn_generate_batch(s, g, list, DRAWS, done) == TN_OK && p;
    double mass = 0;
    int kept = 0, drawn = 0;
    while (fits && kept < candidates && p[kept] >= r.min_p * p[0] && (!r.top_p || mass < r.top_p))
        mass += p[kept++];
    for (int k = 0; fits && k < kept; k++) {
        int count = 0;
        for (int i = 0; i < DRAWS; i++) count += done[i]->ids[0] == ids[k];
        const double chance = p[k] / mass;
        fits = fabs(count - DRAWS * chance) <= 4 * sqrt(DRAWS * chance * (1 - chance)) + 1;
        drawn += count;
    }
    if (!tap_ok(fits && kept > 1 && drawn == DRAWS, "%s draws tokens by their probabilities", name))
        tap_note("%d of %d draws are among %d tokens; %s", drawn, DRAWS, kept, tn_scope_message(s));
}

int main(void) {
    tn_scope *s = scope_on("cuda:0"), *cpu = scope_on("cpu");
    tn_generator *g = load(s), *expected = load(cpu);
    tn_request r = request_for(0);
    test_steps(s, g, cpu, expected, r, "greedy");
    tap_ok(COUNTED(early_launches) > 0, "the graph's kernels overlap their launches");
    test_batch(s, g, cpu, expected);
    r.temperature = 0.8;
    r.top_k = 4;
    test_distribution(s, g, cpu, r, "top-k");
    r.top_k = 0;
    r.top_p = 0.3;
    r.min_p = 0.1;
    test_distribution(s, g, cpu, r, "top-p with min-p");
    r.repetition_penalty = 1.3;
    r.repetition_window = 8;
    test_steps(s, g, cpu, expected, r, "sampled");
    tn_scope_free(s);
    tn_scope_free(cpu);
    return tap_done();
}
