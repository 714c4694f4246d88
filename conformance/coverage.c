/* What the cases have exercised of a backend: its kernels, their dtypes and attributes, its claims.
 */
#include <string.h>

#include "conformance/conform.h"

static bool has_word(const char *list, const char *word) {
    const size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at += length)
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
    return false;
}

static void add_word(char *list, size_t capacity, const char *word) {
    const size_t used = strlen(list);
    if (!has_word(list, word) && used + strlen(word) + 1 < capacity)
        snprintf(list + used, capacity - used, "%s%s", used ? " " : "", word);
}

/* The core runs a copy of the entry. */
static bool is_entry(const tn_kernel *declared, const tn_kernel *ran) {
    const size_t size = declared->size < ran->size ? declared->size : ran->size;
    return declared->op == ran->op && declared->dtypes == ran->dtypes &&
           declared->data == ran->data && declared->run == ran->run &&
           (size < sizeof *ran || declared->accepts == ran->accepts);
}

static void note_kernel(coverage *seen, const tn_backend *table, const tn_event *event) {
    for (int i = 0; table->kernels && table->kernels[i] && i < MAX_KERNELS; i++) {
        if (!is_entry(table->kernels[i], event->entry)) continue;
        struct kernel_use *use = &seen->kernels[i];
        const tn_job *job = event->job;
        use->dtypes |= TN_DTYPE_BIT(job->dtype);
        if (tn_op_definition(job->op)->flags & TN_OP_MIXED_DTYPES) {
            for (int j = 0; j < job->input_count; j++)
                use->dtypes |= TN_DTYPE_BIT(job->inputs[j]->dtype);
            use->dtypes |= TN_DTYPE_BIT(job->outputs[0]->dtype);
        }
        for (int j = 0; j < job->attr_count; j++)
            add_word(use->attributes, sizeof use->attributes, job->attrs[j].name);
    }
}

static void note_claim(coverage *seen, const tn_plan *plan, const tn_step_info *claim) {
    int at = 0;
    while (at < seen->claim_count &&
           strncmp(seen->claims[at].name, claim->name, sizeof seen->claims->name - 1) != 0)
        at++;
    if (at == MAX_CLAIMS) return;
    struct claim_use *use = &seen->claims[at];
    if (at == seen->claim_count) seen->claim_count++;
    snprintf(use->name, sizeof use->name, "%s", claim->name);
    use->runs++;
    if (claim->node_count > use->most_nodes) use->most_nodes = claim->node_count;
    for (int i = 0; i < claim->node_count; i++)
        add_word(use->ops, sizeof use->ops,
                 tn_op_name(tn_graph_node(tn_plan_graph(plan), claim->nodes[i])->op));
}

void coverage_note(const subject *backend, const tn_plan *plan, const tn_event *event) {
    if (!backend->coverage) return;
    const tn_step_info *planned = tn_plan_step(plan, event->step);
    if (planned && planned->kind == TN_STEP_CLAIM && strcmp(planned->name, event->kernel) == 0)
        note_claim(backend->coverage, plan, planned);
    else if (event->job->op)
        note_kernel(backend->coverage, backend->info->table, event);
}

/* The dtypes that it declares and the operator has. */
static tn_dtypes usable_dtypes(const tn_kernel *kernel) {
    const tn_op *op = tn_op_find(kernel->op);
    const tn_dtypes allowed = op ? tn_op_definition(op)->dtypes : 0;
    return kernel->dtypes & (allowed ? allowed : TN_DTYPES_COMPUTE);
}

static void say_unexercised(report *to, const tn_kernel *kernel, const struct kernel_use *use) {
    report gaps = {0};
    for (int dtype = 1; dtype < DTYPE_LIMIT; dtype++)
        if (tn_dtype_in((tn_dtype)dtype, usable_dtypes(kernel) & ~use->dtypes))
            say(&gaps, "%s %s", gaps.length ? "" : " in", tn_dtype_name((tn_dtype)dtype));
    const char *names = kernel->attributes ? kernel->attributes : "";
    for (int count = 0; *(names += strspn(names, " ")); names += strcspn(names, " ")) {
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(names, " "), names);
        if (!has_word(use->attributes, name)) say(&gaps, "%s %s", count++ ? "" : " with", name);
    }
    if (!use->dtypes)
        say(to, "never exercised: %s%s\n", kernel->op,
            tn_op_find(kernel->op) ? "" : ", which is no operator");
    else if (gaps.length)
        say(to, "never exercised: %s%s\n", kernel->op, gaps.text);
}

static void print_kernels(FILE *tap, const coverage *seen, const tn_backend *table) {
    int count = 0, ran = 0;
    for (; table->kernels && table->kernels[count] && count < MAX_KERNELS; count++) {
        report line = {0};
        say_unexercised(&line, table->kernels[count], &seen->kernels[count]);
        print_notes(tap, line.text);
        ran += seen->kernels[count].dtypes != 0;
    }
    if (count) fprintf(tap, "# kernels: %d of its %d ran\n", ran, count);
}

void print_coverage(FILE *tap, progress *p, const subject *backend) {
    const coverage *seen = &p->coverage;
    const tn_backend *table = backend->info->table;
    const bool is_whole =
        !p->options.only[0] && !p->options.model[0] && !(p->options.bail && p->failed_tests);
    if (is_whole) print_kernels(tap, seen, table);
    for (const struct claim_use *use = seen->claims; use < seen->claims + seen->claim_count;
         use++) {
        report line = {0};
        say(&line, "claimed: %s (runs: %d, most nodes: %d) over %s\n", use->name, use->runs,
            use->most_nodes, use->ops);
        print_notes(tap, line.text);
    }
    if (seen->codes)
        fprintf(tap, "# quantised results: %.2g%% were above the reference's, and %.2g%% below\n",
                100 * (double)seen->codes_above / (double)seen->codes,
                100 * (double)seen->codes_below / (double)seen->codes);
    const int64_t bias = seen->codes_above - seen->codes_below;
    if (20 * (bias < 0 ? -bias : bias) > seen->codes)
        fprintf(tap, "# warning: that is a bias, which deep networks add up; round to nearest\n");
    if (is_whole && table->claim && !seen->claim_count && p->cases > 0)
        print_result(tap, p, false, "the backend's claims are exercised",
                     "it has a `claim`, and no case was claimed; --model can try what it is for");
    fflush(tap);
}
