/* A scope's settings: their defaults from the environment, and the calls that change them. */
#include <stdlib.h>
#include <string.h>

#include "core/base/process.h"
#include "core/base/scope.h"
#include "core/base/text.h"

/* PyTorch's own default. */
static const uint64_t default_seed = 67280421310721;

/* An empty variable counts as unset. */
static const char *variable(const char *name) {
    const char *value = os_environment(name);
    return value && *value ? value : NULL;
}

static void read_threads(tn_scope *s) {
    const char *text = variable("TENON_THREADS");
    if (!text) return;
    char *end;
    long threads = strtol(text, &end, 10);
    if (*end || threads < 1 || threads > MAX_THREADS)
        tn_fail(s, TN_ERROR_ARGUMENT, "TENON_THREADS is \"%s\"; expected a number from 1 to %d",
                text, MAX_THREADS);
    else
        s->settings.threads = (int)threads;
}

static void read_strict(tn_scope *s) {
    const char *text = variable("TENON_STRICT");
    if (!text || strcmp(text, "0") == 0) return;
    if (strcmp(text, "1") == 0)
        s->settings.fallback = TN_FALLBACK_DEVICE;
    else
        tn_fail(s, TN_ERROR_ARGUMENT, "TENON_STRICT is \"%s\"; expected 0 or 1", text);
}

static void read_precision(tn_scope *s) {
    const char *text = variable("TENON_PRECISION");
    s->settings.fast = text && strcmp(text, "fast") == 0;
    if (text && !s->settings.fast && strcmp(text, "exact") != 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "TENON_PRECISION is \"%s\"; expected exact or fast", text);
}

static void read_log(tn_scope *s) {
    static const char *const levels[] = {"error", "warn", "info", "debug"};
    const char *text = variable("TENON_LOG");
    s->settings.log_level = log_chosen_level;
    if (log_chosen_level || !text) return;
    for (int i = 0; i < 4; i++)
        if (text_equal_any_case(text, levels[i])) s->settings.log_level = TN_LOG_ERROR + i;
    if (!s->settings.log_level)
        tn_fail(s, TN_ERROR_ARGUMENT, "TENON_LOG is \"%s\"; expected error, warn, info or debug",
                text);
}

/* "1.5G", "512MiB", "50%". Parsed by hand, because strtod follows the program's locale. */
static bool parse_memory_limit(const char *text, settings *into) {
    double amount = 0, place = 1;
    for (; *text >= '0' && *text <= '9'; text++) amount = amount * 10 + (*text - '0');
    if (*text == '.')
        for (text++; *text >= '0' && *text <= '9'; text++) amount += (*text - '0') * (place /= 10);
    if (strcmp(text, "%") == 0) {
        if (amount < 1 || amount > 100) return false;
        into->memory_percent = (int)amount;
        return true;
    }
    static const char units[] = "KMGT";
    const char *unit = *text ? strchr(units, *text & ~0x20) : NULL;
    if (unit) amount *= (double)(UINT64_C(1) << 10 * (unit - units + 1));
    if (unit) text += text[1] == 'i' ? 2 : 1;
    if ((*text && !text_equal_any_case(text, "B")) || amount < 1 || amount > 0x1p62) return false;
    into->memory_limit = (uint64_t)amount;
    return true;
}

static const char *read_name(tn_scope *s, const char *name) {
    const char *text = variable(name);
    const char *interned = text ? intern(s, text) : NULL;
    return interned ? interned : "";
}

void settings_from_environment(tn_scope *s) {
    s->own_generator.seed = default_seed;
    s->settings.generator = &s->own_generator;
    s->settings.backends = read_name(s, "TENON_BACKEND");
    s->settings.device = read_name(s, "TENON_DEVICE");
    read_threads(s);
    read_strict(s);
    read_precision(s);
    read_log(s);
    const char *limit = variable("TENON_MEMORY_LIMIT");
    if (limit && !parse_memory_limit(limit, &s->settings))
        tn_fail(s, TN_ERROR_ARGUMENT,
                "TENON_MEMORY_LIMIT is \"%s\"; expected a size such as 512M or 2G, or a share such "
                "as 50%%",
                limit);
}

tn_status tn_scope_set_threads(tn_scope *s, int threads) {
    if (!scope_ok(s)) return tn_scope_status(s);
    if (threads < 0 || threads > MAX_THREADS)
        return tn_fail(s, TN_ERROR_ARGUMENT, "%d threads were asked for; expected 0 to %d", threads,
                       MAX_THREADS);
    s->settings.threads = threads;
    return TN_OK;
}

int tn_scope_threads(const tn_scope *s) {
    return s && s->settings.threads ? s->settings.threads : usable_cpus();
}

tn_status tn_scope_set_precision(tn_scope *s, tn_precision precision) {
    if (!scope_ok(s)) return tn_scope_status(s);
    if (precision != TN_PRECISION_EXACT && precision != TN_PRECISION_FAST)
        return tn_fail(s, TN_ERROR_ARGUMENT,
                       "%d is neither TN_PRECISION_EXACT nor TN_PRECISION_FAST", (int)precision);
    s->settings.fast = precision == TN_PRECISION_FAST;
    return TN_OK;
}

tn_precision tn_scope_precision(const tn_scope *s) {
    return s && s->settings.fast ? TN_PRECISION_FAST : TN_PRECISION_EXACT;
}

tn_status tn_scope_set_fallback(tn_scope *s, tn_fallback fallback) {
    if (!scope_ok(s)) return tn_scope_status(s);
    if ((unsigned)fallback > TN_FALLBACK_NONE)
        return tn_fail(s, TN_ERROR_ARGUMENT, "%d is no TN_FALLBACK_ value", (int)fallback);
    s->settings.fallback = fallback;
    return TN_OK;
}

tn_status tn_scope_set_observer(tn_scope *s, tn_observer *observer, void *context) {
    if (!scope_ok(s)) return tn_scope_status(s);
    s->settings.observer = observer;
    s->settings.observer_context = context;
    return TN_OK;
}

tn_status tn_manual_seed(tn_scope *s, uint64_t seed) {
    if (!scope_ok(s)) return tn_scope_status(s);
    s->own_generator.seed = seed;
    atomic_store(&s->own_generator.counter, 0);
    s->settings.generator = &s->own_generator;
    return TN_OK;
}

void random_reserve(tn_scope *s, uint64_t count, uint64_t *seed, uint64_t *counter) {
    *seed = s->settings.generator->seed;
    *counter = atomic_fetch_add(&s->settings.generator->counter, count);
}
