/* Making one recorded call through the public functions, by the table in calls.def. */
#include "tests/ops/replay.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int replay_input_number(const replay *r, const char *name) {
    size_t length = strcspn(name, ",)=");
    for (int i = 0; i < r->definitions->count; i++) {
        const char *defined = r->definitions->at[i].at[0];
        if (strncmp(defined, name, length) == 0 && !defined[length]) return i;
    }
    return -1;
}

/* In a recording, an input of the graph whose sizes are unknown. A last size of 0 is left known:
 * cat and gather let such a tensor have any rank, which they cannot without seeing that. */
static tn_tensor *feed(replay *r, const char *name, tn_tensor *real) {
    if (r->scope == r->owner || !real) return real;
    tn_dims shape = tn_shape(real);
    for (int d = 0; d < shape.rank; d++)
        if (d < shape.rank - 1 || shape.size[d] > 0) shape.size[d] = TN_UNKNOWN;
    r->feeds[r->feed_count++] = real;
    return tn_input(r->scope, name, tn_dtype_of(real), shape, 0);
}

tn_tensor *replay_input(replay *r, const char *name) {
    int number = replay_input_number(r, name);
    if (number < 0) {
        tn_fail(r->scope, TN_ERROR_FORMAT, "%s is not defined", name);
        return NULL;
    }
    if (r->inputs[number]) return r->inputs[number];
    const words *definition = &r->definitions->at[number];
    if (strchr(definition->at[2], '[')) {
        description d = parse_description(definition->at[2]);
        tn_tensor *t = feed(r, definition->at[0], make_described(r->owner, &d));
        if (r->varies[number])
            t = tn_clone(r->scope, r->leaves[number] = tn_require_grad(r->scope, t));
        return r->inputs[number] = t;
    }
    replay_call(r, definition->at + 2, definition->count - 2);
    return r->inputs[number] = r->results[0];
}

void replay_prepare(replay *r, const char *const *call, int count) {
    for (int i = 1; i < count; i++)
        for (const char *at = call[i]; call[i][0] != '"' && (at = strchr(at, '$')); at++)
            replay_input(r, at);
}

/* One call in progress. Plain numbers are made in a scope of their own, which ends with it. */
typedef struct arguments {
    replay *replay;
    tn_scope *numbers;
    const char *const *words;
    tn_tensor *list[MAX_WORDS];
    tn_tensor *extra[3];
} arguments;

static bool is(const char *word, const char *other) { return strcmp(word, other) == 0; }

static int64_t integer_of(const char *word) {
    return is(word, "true") ? 1 : strtoll(word, NULL, 10);
}

static tn_tensor *tensor_of(arguments *a, const char *word) {
    if (word[0] == '$') return replay_input(a->replay, word);
    if (is(word, "none")) return TN_NONE;
    if (is(word, "true") || is(word, "false")) return tn_bool(a->numbers, integer_of(word));
    return strpbrk(word, ".en") ? tn_float(a->numbers, strtod(word, NULL))
                                : tn_int(a->numbers, integer_of(word));
}

static int list_length(const char *word) {
    int count = word[1] != ')';
    for (; (word = strchr(word, ',')); word++) count++;
    return count;
}

static tn_tensor *const *list_of(arguments *a, const char *word) {
    for (int i = 0; word && word[1] != ')'; word = strchr(word + 1, ','))
        a->list[i++] = word[1] == '$' ? tensor_of(a, word + 1) : TN_NONE;
    return a->list;
}

static void give(arguments *a, tn_tensor *first, int extra_count) {
    a->replay->results[0] = first;
    memcpy(a->replay->results + 1, a->extra, sizeof a->extra);
    a->replay->result_count = 1 + extra_count;
}

static void give_list(arguments *a, tn_list list) {
    a->replay->result_count = list.count < MAX_RESULTS ? (int)list.count : MAX_RESULTS;
    for (int i = 0; i < a->replay->result_count; i++) a->replay->results[i] = list.items[i];
}

/* What the entries of calls.def are written in: argument `i` as each kind, and results. */
#define T(i) tensor_of(a, a->words[i])
#define I(i) integer_of(a->words[i])
#define F(i) strtod(a->words[i], NULL)
#define DIMS(i) parse_dims(a->words[i], NULL)
#define ARRAY(i) DIMS(i).size, DIMS(i).rank
#define DTYPE(i) tn_dtype_from_name(a->words[i])
#define TEXT(i) (is(a->words[i], "none") ? NULL : a->words[i] + 1)
#define TENSORS(i) list_of(a, a->words[i]), list_length(a->words[i])
#define EXTRA(i) (&a->extra[i])

#define CALL(name, ...) ENTRY(name, give(a, tn_##name(s, __VA_ARGS__), 0))
#define CALL_WITH_EXTRAS(name, count, ...) ENTRY(name, give(a, tn_##name(s, __VA_ARGS__), count))
#define LIST_CALL(name, ...) ENTRY(name, give_list(a, tn_##name(s, __VA_ARGS__)))
#define PLAIN_CALL(name, wrap, ...) ENTRY(name, give(a, wrap(s, tn_##name(s, __VA_ARGS__)), 0))
#define TEXT_CALL(name, ...) ENTRY(name, a->replay->text = tn_##name(s, __VA_ARGS__))

#define ENTRY(name, ...)                                                                           \
    static void call_##name(tn_scope *s, arguments *a) { __VA_ARGS__; }
#include "tests/ops/calls.def"
#undef ENTRY

static const struct {
    const char *name;
    void (*make)(tn_scope *s, arguments *a);
} calls[] = {
#define ENTRY(name, ...) {#name, call_##name},
#include "tests/ops/calls.def"
#undef ENTRY
};

void replay_call(replay *r, const char *const *call, int count) {
    replay_prepare(r, call, count);
    r->result_count = 0;
    r->results[0] = NULL;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (!is(calls[i].name, call[0])) continue;
        arguments a = {.replay = r, .numbers = tn_scope_new(r->owner), .words = call + 1};
        calls[i].make(r->scope, &a);
        tn_scope_free(a.numbers);
        return;
    }
    tn_fail(r->scope, TN_ERROR_FORMAT, "%s is not in calls.def", call[0]);
}
