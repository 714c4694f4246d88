/* Schedules of the learning rate. All but reduce_on_plateau are formulas of the step's number. */
#include <math.h>
#include <string.h>

#include "core/base/text.h"
#include "lib/api/train/optimizer.h"

typedef enum schedule {
    CONSTANT,
    LINEAR,
    POLYNOMIAL,
    EXPONENTIAL,
    STEP,
    MULTI_STEP,
    COSINE,
    WARM_RESTARTS,
    ONE_CYCLE,
    PLATEAU,
    SCHEDULES
} schedule;

enum { OWN_OPTIONS = 6, WARMUP_STEPS = OWN_OPTIONS, WARMUP_FACTOR, OPTIONS };

/* An option's kind and range. Each is a finite number that is not negative, but for the last two.
 */
typedef enum range { REAL, POSITIVE, FRACTION, COUNT, LENGTH, LIST_OF_STEPS, MIN_OR_MAX } range;

typedef struct option {
    char name[18];
    uint8_t range;
    double usual; /* NaN where it must be given */
} option;

static const struct {
    char name[32];
    option options[OWN_OPTIONS];
} schedules[] = {
    [CONSTANT] = {"constant", {{"factor", FRACTION, 1.0 / 3}, {"total_iters", COUNT, 5}}},
    [LINEAR] = {"linear",
                {{"start_factor", FRACTION, 1.0 / 3},
                 {"end_factor", FRACTION, 1},
                 {"total_iters", LENGTH, 5}}},
    [POLYNOMIAL] = {"polynomial", {{"total_iters", LENGTH, 5}, {"power", REAL, 1}}},
    [EXPONENTIAL] = {"exponential", {{"gamma", REAL, NAN}}},
    [STEP] = {"step", {{"step_size", LENGTH, NAN}, {"gamma", REAL, 0.1}}},
    [MULTI_STEP] = {"multi_step", {{"milestones", LIST_OF_STEPS, NAN}, {"gamma", REAL, 0.1}}},
    [COSINE] = {"cosine_annealing", {{"T_max", LENGTH, NAN}, {"eta_min", REAL, 0}}},
    [WARM_RESTARTS] = {"cosine_annealing_warm_restarts",
                       {{"T_0", LENGTH, NAN}, {"T_mult", LENGTH, 1}, {"eta_min", REAL, 0}}},
    [ONE_CYCLE] = {"one_cycle",
                   {{"max_lr", REAL, NAN},
                    {"total_steps", LENGTH, NAN},
                    {"pct_start", FRACTION, 0.3},
                    {"div_factor", POSITIVE, 25},
                    {"final_div_factor", POSITIVE, 1e4}}},
    [PLATEAU] = {"reduce_on_plateau",
                 {{"mode", MIN_OR_MAX, 0},
                  {"factor", FRACTION, 0.1},
                  {"patience", COUNT, 10},
                  {"threshold", REAL, 1e-4},
                  {"cooldown", COUNT, 0},
                  {"min_lr", REAL, 0}}}};

static const option warmup_options[] = {{"warmup_steps", COUNT, 0}, {"warmup_factor", FRACTION, 0}};

/* What a checkpoint holds, as the f64 vector "optimizer.schedule". */
typedef struct progress {
    double step, initial_lr;
    double best, bad_steps, cooldown; /* of reduce_on_plateau */
} progress;

enum { PROGRESS_WORDS = sizeof(progress) / sizeof(double) };

struct tn_scheduler {
    object object;
    schedule kind;
    tn_optimizer *optimizer;
    tn_tensor *progress;
    double values[OPTIONS]; /* in the table's order; for milestones their count, and 1 for "max" */
    int64_t *milestones;
};

static void destroy(void *self) {
    tn_scheduler *c = self;
    object_release(c->optimizer);
    object_release(c->progress);
    tn_free(c->milestones);
    tn_free(c);
}

/* Half a cosine from `start` to `end`, at `step` of `steps`. */
static double anneal(double start, double end, double step, double steps) {
    const double pi = 3.14159265358979323846;
    return steps == 0 ? end : end + (start - end) * (1 + cos(pi * step / steps)) / 2;
}

static double warm_restarts(double base, double step, double period, double growth, double least) {
    if (growth == 1) step = fmod(step, period);
    while (step >= period) {
        step -= period;
        period *= growth;
    }
    return anneal(base, least, step, period);
}

static double one_cycle(double step, double most, double steps, double rising_share, double divisor,
                        double final_divisor) {
    const double peak = rising_share * steps - 1, first = most / divisor;
    if (step <= peak) return anneal(first, most, step, peak);
    return anneal(most, first / final_divisor, step - peak, steps - 1 - peak);
}

static double rate_at(const tn_scheduler *c, double base, double step) {
    const double *v = c->values;
    if (step < v[WARMUP_STEPS])
        return base * (v[WARMUP_FACTOR] + (1 - v[WARMUP_FACTOR]) * step / v[WARMUP_STEPS]);
    step -= v[WARMUP_STEPS];
    switch (c->kind) {
    case CONSTANT: return step < v[1] ? base * v[0] : base;
    case LINEAR: return base * (v[0] + (v[1] - v[0]) * fmin(step / v[2], 1));
    case POLYNOMIAL: return base * pow(1 - fmin(step / v[0], 1), v[1]);
    case EXPONENTIAL: return base * pow(v[0], step);
    case STEP: return base * pow(v[1], floor(step / v[0]));
    case MULTI_STEP:
        for (int i = 0; i < (int)v[0]; i++)
            if ((double)c->milestones[i] <= step) base *= v[1];
        return base;
    case COSINE: return anneal(base, v[1], step, v[0]);
    case WARM_RESTARTS: return warm_restarts(base, step, v[0], v[1], v[2]);
    case ONE_CYCLE: return one_cycle(step, v[0], v[1], v[2], v[3], v[4]);
    default: return base;
    }
}

static double rate_on_plateau(const tn_scheduler *c, progress *p, double rate, double metric) {
    enum { MAXIMISES, FACTOR, PATIENCE, THRESHOLD, COOLDOWN, MIN_LR };
    const double *v = c->values;
    const bool is_better = v[MAXIMISES] != 0 ? metric > p->best * (1 + v[THRESHOLD])
                                             : metric < p->best * (1 - v[THRESHOLD]);
    if (is_better) p->best = metric;
    p->bad_steps = is_better || p->cooldown > 0 ? 0 : p->bad_steps + 1;
    if (p->cooldown > 0) p->cooldown--;
    if (p->bad_steps <= v[PATIENCE]) return rate;
    p->cooldown = v[COOLDOWN];
    p->bad_steps = 0;
    const double lower = fmax(rate * v[FACTOR], v[MIN_LR]);
    return rate - lower > 1e-8 ? lower : rate; /* PyTorch's eps */
}

static double read_value(tn_scope *s, tn_scheduler *c, const option *o, const tn_attr *given) {
    if (o->range == MIN_OR_MAX) {
        const bool maximises = strcmp(given->as.string, "max") == 0;
        if (!maximises && strcmp(given->as.string, "min") != 0)
            tn_fail(s, TN_ERROR_ARGUMENT, "mode is \"%s\", not min or max", given->as.string);
        return maximises;
    }
    if (o->range == LIST_OF_STEPS) {
        tn_free(c->milestones);
        c->milestones = tn_alloc(s, (size_t)given->count + 1, sizeof *c->milestones);
        for (int i = 0; c->milestones && i < given->count; i++)
            c->milestones[i] = given->as.ints[i];
        return given->count;
    }
    const double value = o->range >= COUNT ? (double)given->as.integer : given->as.real;
    const bool may_be_zero = o->range != POSITIVE && o->range != LENGTH;
    const double most = o->range == FRACTION ? 1 : 1e300;
    if (!(value >= 0 && value <= most) || (value == 0 && !may_be_zero))
        tn_fail(s, TN_ERROR_ARGUMENT, "%s cannot be %g", o->name, value);
    return value;
}

static void read_options(tn_scope *s, tn_scheduler *c, const tn_attr *given, int count) {
    static const tn_attr_kind kinds[] = {TN_ATTR_FLOAT, TN_ATTR_FLOAT, TN_ATTR_FLOAT, TN_ATTR_INT,
                                         TN_ATTR_INT,   TN_ATTR_INTS,  TN_ATTR_STRING};
    const option *options[OPTIONS];
    tn_attr known[OPTIONS]; /* each holds its place in `options` */
    int known_count = 0;
    for (int i = 0; i < (c->kind < ONE_CYCLE ? OPTIONS : OWN_OPTIONS); i++) {
        const option *o =
            i < OWN_OPTIONS ? &schedules[c->kind].options[i] : &warmup_options[i - OWN_OPTIONS];
        options[i] = o;
        c->values[i] = o->usual;
        if (*o->name) known[known_count++] = (tn_attr){o->name, kinds[o->range], 0, {i}};
    }
    for (int i = 0; given && i < count; i++) {
        tn_attr accepted = given[i];
        const tn_attr *match = attr_accept(s, &accepted, known, known_count, "option");
        if (!match) return;
        c->values[match->as.integer] = read_value(s, c, options[match->as.integer], &accepted);
    }
    for (int i = 0; i < OWN_OPTIONS; i++)
        if (isnan(c->values[i]))
            tn_fail(s, TN_ERROR_ARGUMENT, "the option %s must be given", options[i]->name);
}

static schedule find_schedule(tn_scope *s, const char *name) {
    comma_list names = {""};
    for (int i = 0; i < SCHEDULES; i++) {
        if (strcmp(name, schedules[i].name) == 0) return (schedule)i;
        comma_list_add(&names, "%s", schedules[i].name);
    }
    tn_fail(s, TN_ERROR_ARGUMENT, "there is no schedule \"%s\"; the schedules are: %s", name,
            comma_list_text(&names));
    return CONSTANT;
}

static tn_tensor *as_tensor(tn_scope *s, const progress *p) {
    tn_tensor *t = tn_empty_host(s, TN_F64, TN_DIMS(PROGRESS_WORDS));
    if (t) memcpy(tn_data_ptr(t), p, sizeof *p);
    return t;
}

tn_scheduler *tn_scheduler_new(tn_scope *s, const char *name, tn_optimizer *o, const tn_attr *given,
                               int count) {
    const char *caller = "scheduler_new", *entry = "optimizer.schedule";
    if (!scope_needs(s, name, caller, "the kind") || !scope_needs(s, o, caller, "the optimiser") ||
        !check_not_recording(s, caller))
        return NULL;
    const pause_mark before = pause_tape(s);
    if (tn_map_find(o->state, entry) >= 0)
        tn_fail(s, TN_ERROR_STATE, "the optimiser has a schedule already");
    const schedule kind = find_schedule(s, name);
    tn_scheduler *c = scope_ok(s) ? tn_alloc(s, 1, sizeof *c) : NULL;
    if (c) object_init(&c->object, destroy);
    c = scope_adopt(s, c);
    if (c) {
        c->kind = kind;
        c->optimizer = object_retain(o);
        read_options(s, c, given, count);
        progress p = {.initial_lr = tn_optimizer_lr(s, o)};
        if (kind == PLATEAU) p.best = c->values[0] != 0 ? -INFINITY : INFINITY;
        c->progress = object_retain(as_tensor(s, &p));
        if (c->progress) tn_optimizer_set_lr(s, o, rate_at(c, p.initial_lr, 0));
        tn_map_set(s, o->state, entry, c->progress);
    }
    return resume_tape(s, before, caller, c);
}

static tn_status advance(tn_scope *s, tn_scheduler *c, const double *metric) {
    const char *caller = "scheduler_step";
    if (!scope_needs(s, c, caller, "the scheduler") || !check_not_recording(s, caller))
        return tn_scope_status(s);
    const pause_mark before = pause_tape(s);
    if ((c->kind == PLATEAU) != (metric != NULL))
        tn_fail(s, TN_ERROR_ARGUMENT, "\"%s\" is advanced by tn_scheduler_step%s",
                schedules[c->kind].name, metric ? "" : "_with");
    progress p = {0};
    tn_to_host(s, c->progress, &p, sizeof p, TN_F64);
    p.step++;
    if (c->kind == ONE_CYCLE && p.step > c->values[1])
        tn_fail(s, TN_ERROR_STATE, "all %.0f total_steps have been taken", c->values[1]);
    const double rate = metric ? rate_on_plateau(c, &p, tn_optimizer_lr(s, c->optimizer), *metric)
                               : rate_at(c, p.initial_lr, p.step);
    tn_tensor *next = as_tensor(s, &p);
    tn_optimizer_set_lr(s, c->optimizer, rate);
    tn_copy_(s, c->progress, next);
    resume_tape(s, before, caller, NULL);
    return s->status;
}

tn_status tn_scheduler_step(tn_scope *s, tn_scheduler *c) { return advance(s, c, NULL); }

tn_status tn_scheduler_step_with(tn_scope *s, tn_scheduler *c, double metric) {
    return advance(s, c, &metric);
}
