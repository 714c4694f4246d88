/* Prints the kit's results as TAP: one line for each operator, pattern, family, gradient and
 * promise. */
#include "conformance/conform.h"

#include <stdlib.h>
#include <string.h>

void print_notes(FILE *tap, const char *notes) {
    while (notes && *notes) {
        int length = (int)strcspn(notes, "\n");
        fprintf(tap, "# %.*s\n", length, notes);
        notes += length + (notes[length] == '\n');
    }
    fflush(tap);
}

void print_result(FILE *tap, progress *p, bool passed, const char *text, const char *notes) {
    if (!passed)
        say(&p->failed_names, "%s%.*s", p->failed_tests++ ? ", " : "", (int)strcspn(text, ":"),
            text);
    fprintf(tap, "%s %d - %s\n", passed ? "ok" : "not ok", ++p->tests, text);
    print_notes(tap, notes);
}

/* `value` as one word of the shell, between `before` and `after`; nothing if it is empty. */
static void say_word(report *to, const char *before, const char *value, const char *after) {
    if (!value || !*value) return;
    const char *quote = value[strcspn(value, " \t\n'\"\\$`&|;<>()*?[]{}#~!")] ? "'" : "";
    say(to, "%s%s", before, quote);
    for (; *value; value++) say(to, *value == '\'' ? "'\\'%c" : "%c", *value);
    say(to, "%s%s", quote, after);
}

void say_how_to_repeat(report *to, const conform_options *options, const char *flag,
                       const char *selection) {
    say(to, "repeat: ");
    say_word(to, "TENON_OPTIONS=", getenv("TENON_OPTIONS"), " ");
    say_word(to, "TENON_THREADS=", getenv("TENON_THREADS"), " ");
    say_word(to, "tenon conform ", options->backend, "");
    say_word(to, " --plugin ", options->plugin, "");
    say_word(to, " --backend ", options->named, "");
    say_word(to, " --device ", options->device, "");
    say_word(to, " --option ", options->options, "");
    if (options->threads) say(to, " --threads %d", options->threads);
    if (options->precision)
        say(to, " --precision %s", options->precision == TN_PRECISION_FAST ? "fast" : "exact");
    if (options->seed) say(to, " --seed %u", options->seed);
    if (options->graphs > USUAL_GRAPHS) say(to, " --graphs %d", options->graphs);
    say(to, " %s", flag);
    say_word(to, " ", selection, "\n");
}

static void say_dtypes(report *line, const char *word, tn_dtypes set) {
    if (!set) return;
    say(line, "%s %s", line->text[line->length - 1] == ':' ? "" : ",", word);
    for (int dtype = 1; dtype < DTYPE_LIMIT; dtype++)
        if (tn_dtype_in((tn_dtype)dtype, set)) say(line, " %s", tn_dtype_name((tn_dtype)dtype));
}

/* What --complete asks beyond right answers. */
static void check_completeness(tally *t, const suite *u, bool ran, bool is_reference) {
    int index = 0;
    for (const recipe *r = u->declared; r && index < 64; r = r->next, index++)
        if (!(t->valid_recipes >> index & 1))
            say(&t->findings, "the reference takes the case \"%s\" in no dtype\n", r->text);
    if (!u->op) return;

    const tn_op_def *def = tn_op_definition(u->op);
    tn_dtypes taken = t->dtypes[OUTCOME_NATIVE] | t->dtypes[OUTCOME_DECOMPOSED];
    const bool needs_svd = strcmp(def->name, "pinv") == 0 || strcmp(def->name, "lstsq") == 0;
    bool opaque = needs_svd || (!def->decompose && !(def->flags & TN_OP_PRIMITIVE));
    if (u->count == 0)
        say(&t->findings, "the operator has no cases\n");
    else if (is_reference && !t->dtypes[OUTCOME_NATIVE] &&
             !(def->flags & TN_OP_PREFER_DECOMPOSITION))
        say(&t->findings, "the operator has no reference kernel\n");
    else if (!opaque && t->counts[OUTCOME_DECLINED] > 0 && !ran)
        say(&t->findings, "it is neither native nor decomposed\n");
    else if (!opaque && tn_dtype_in(TN_F32, t->dtypes[OUTCOME_DECLINED] & ~taken))
        say(&t->findings, "in f32 it is neither native nor decomposed\n");
}

static void say_rough(report *line, const tally *t) {
    if (t->counts[OUTCOME_ROUGH])
        say(line, ", and %d too rough in 16 bits", t->counts[OUTCOME_ROUGH]);
}

/* An operator that takes or gives no floats has no line. These cases may fall back, so they alone
 * do not make a backend, unless they are all that was asked for. */
static void print_gradient(FILE *tap, progress *p, const suite *u) {
    const tally *t = &p->tally;
    int failed = t->counts[OUTCOME_FAILED], ran = failed + t->counts[OUTCOME_DECOMPOSED];
    bool is_missing = t->counts[OUTCOME_DECLINED] > 0;
    if (!ran && !is_missing) return;
    report line = {0};
    say(&line, "%s:", u->name);
    say_dtypes(&line, "FAILED", t->dtypes[OUTCOME_FAILED]);
    say_dtypes(&line, "right", t->dtypes[OUTCOME_DECOMPOSED] & ~t->dtypes[OUTCOME_FAILED]);
    if (ran) say(&line, " (%d case%s)", ran, ran == 1 ? "" : "s");
    say_rough(&line, t);
    bool passed = !failed && !(is_missing && p->options.complete);
    if (is_missing)
        say(&line, "%s it has no %s, nor TN_OP_STOPS_GRADIENT", passed ? " # SKIP" : "",
            ran ? "second derivative" : "gradient");
    print_result(tap, p, passed, line.text, t->findings.text);
    p->cases += p->cases || p->options.only[0] ? ran : 0;
    p->failed_cases += failed;
}

void print_suite(FILE *tap, progress *p, const suite *u) {
    if (u->of_gradient) {
        print_gradient(tap, p, u);
        return;
    }
    tally *t = &p->tally;
    if (u->is_quantised) memcpy(t->dtypes, t->stored, sizeof t->dtypes);
    tn_dtypes native = t->dtypes[OUTCOME_NATIVE], failed = t->dtypes[OUTCOME_FAILED];
    tn_dtypes decomposed = t->dtypes[OUTCOME_DECOMPOSED] & ~native;
    tn_dtypes declined = t->dtypes[OUTCOME_DECLINED] & ~(native | decomposed | failed);
    int ran = t->counts[OUTCOME_NATIVE] + t->counts[OUTCOME_DECOMPOSED] + t->counts[OUTCOME_FAILED];
    bool passed = !failed;
    /* There is a family for each operator, and most of them are nothing to a backend. */
    if (u->is_generated && !ran && (!u->family || !p->options.graphs)) return;
    if (p->options.complete) {
        size_t said = t->findings.length;
        check_completeness(t, u, ran > 0, strcmp(p->options.backend, "reference") == 0);
        passed = passed && t->findings.length == said;
    }

    report line = {0};
    say(&line, "%s:", u->name);
    say_dtypes(&line, "FAILED", failed);
    say_dtypes(&line, u->op ? "native" : "claimed", native & ~failed);
    say_dtypes(&line, u->op ? "decomposed" : "kernel by kernel", decomposed & ~failed);
    if (ran > 0) {
        say_dtypes(&line, "declined", declined);
        say(&line, " (%d case%s", ran, ran == 1 ? "" : "s");
        if (failed) say(&line, ", %d failed", t->counts[OUTCOME_FAILED]);
        say(&line, ")");
        say_rough(&line, t);
    } else if (declined || u->is_generated || (!u->op && t->counts[OUTCOME_TRIVIAL])) {
        say(&line, " declined%s", passed ? " # SKIP" : "");
    } else {
        say(&line, " untested%s %s", passed ? " # SKIP" : ",",
            t->counts[OUTCOME_TRIVIAL] ? "it needs no kernel"
                                       : "the reference takes no case of it");
    }
    print_result(tap, p, passed, line.text, t->findings.text);

    p->cases += ran;
    p->failed_cases += t->counts[OUTCOME_FAILED];
    if (u->op && !failed) *(native ? &p->native : decomposed ? &p->decomposed : &p->declined) += 1;
}
