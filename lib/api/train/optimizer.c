/* Making an optimiser: its options and its state. */
#include "lib/api/train/optimizer.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/base/recording.h"

#define SHARED_OPTIONS(decay)                                                                      \
    FLOAT_ATTR("lr", 1e-3), FLOAT_ATTR("weight_decay", decay), FLOAT_ATTR("loss_scale", 0),        \
        INT_ATTR("growth_interval", 2000)
#define ADAM_OPTIONS FLOAT_ATTR("beta1", 0.9), FLOAT_ATTR("beta2", 0.999), FLOAT_ATTR("eps", 1e-8)

enum { OPTION_COUNT = 7 };

static const struct kind {
    const char *name;
    tn_attr options[OPTION_COUNT];
    const char *averages[2];
} kinds[] = {
    [OPTIMIZER_SGD] = {"sgd",
                       {SHARED_OPTIONS(0), FLOAT_ATTR("momentum", 0), FLOAT_ATTR("dampening", 0),
                        INT_ATTR("nesterov", 0)},
                       {"momentum_buffer"}},
    [OPTIMIZER_ADAM] = {"adam", {SHARED_OPTIONS(0), ADAM_OPTIONS}, {"exp_avg", "exp_avg_sq"}},
    [OPTIMIZER_ADAMW] = {"adamw", {SHARED_OPTIONS(0.01), ADAM_OPTIONS}, {"exp_avg", "exp_avg_sq"}}};

static void destroy(void *self) {
    tn_optimizer *o = self;
    object_release(o->state);
    object_release(o->steps);
    tn_free(o);
}

/* The option's value, which must lie in [0, end); 0 if this kind has no such option. */
static double option(tn_scope *s, const tn_attr *options, const char *name, double end) {
    const tn_attr *found = tn_attr_find(options, OPTION_COUNT, name);
    double value = !found                       ? 0
                   : found->kind == TN_ATTR_INT ? (double)found->as.integer
                                                : found->as.real;
    if (value >= 0 && value < end) return value;
    tn_fail(s, TN_ERROR_ARGUMENT, "%s is %g, not in [0, %g)", name, value, end);
    return 0;
}

static void merge_options(tn_scope *s, tn_attr *options, const tn_attr *given, int count) {
    for (int i = 0; given && i < count; i++) {
        tn_attr accepted = given[i];
        if (!attr_accept(s, &accepted, options, OPTION_COUNT, "option")) return;
        options[tn_attr_find(options, OPTION_COUNT, accepted.name) - options].as = accepted.as;
    }
}

static void read_options(tn_scope *s, tn_optimizer *o, const tn_attr *options) {
    o->weight_decay = option(s, options, "weight_decay", INFINITY);
    o->momentum = option(s, options, "momentum", INFINITY);
    o->dampening = option(s, options, "dampening", INFINITY);
    o->nesterov = option(s, options, "nesterov", 2) != 0;
    o->beta1 = option(s, options, "beta1", 1);
    o->beta2 = option(s, options, "beta2", 1);
    o->eps = option(s, options, "eps", INFINITY);
    o->growth_interval = (int64_t)option(s, options, "growth_interval", 0x1p62);
    if (o->nesterov && (o->momentum == 0 || o->dampening != 0))
        tn_fail(s, TN_ERROR_ARGUMENT, "nesterov needs momentum, and no dampening");
}

/* Adds "optimizer.OWNER.ITEM" to the state, or "optimizer.ITEM". */
static tn_tensor *add_state(tn_scope *s, tn_optimizer *o, const char *owner, const char *item,
                            tn_tensor *t) {
    size_t capacity = strlen(owner) + strlen(item) + sizeof "optimizer..";
    char *name = tn_scope_alloc(s, capacity, 1);
    if (!name) return NULL;
    snprintf(name, capacity, "optimizer.%s%s%s", owner, *owner ? "." : "", item);
    if (tn_map_find(o->state, name) >= 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "the name \"%s\" is needed for the optimiser's state", name);
    return tn_map_set(s, o->state, name, t) == TN_OK ? t : NULL;
}

static tn_tensor *filled_beside(tn_scope *s, double value, tn_dtype dtype, tn_dims shape,
                                tn_tensor *weight) {
    tn_scope *there = scope_on(s, tn_device_of(weight));
    return leave_scope(s, there, tn_full(there, value, dtype, shape));
}

/* A tensor that the map has twice, as tied weights are, is one parameter. Gives their names. */
static const char **gather_parameters(tn_scope *s, tn_optimizer *o, const tn_map *given) {
    const char **names = tn_scope_alloc(s, (size_t)tn_map_count(given), sizeof *names);
    for (int i = 0; i < tn_map_count(given) && scope_ok(s); i++) {
        tn_tensor *t = tn_map_tensor(given, i);
        bool is_new = tensor_check_real(s, t, NULL) && tn_requires_grad(t);
        for (int j = 0; is_new && j < o->count; j++) is_new = o->parameters[j].weight != t;
        if (is_new && tn_grad_fn_name(t))
            tn_fail(s, TN_ERROR_STATE, "it is no leaf, but the result of %s", tn_grad_fn_name(t));
        if (is_new && check_writable(s, t)) {
            names[o->count] = tn_map_name(given, i);
            o->parameters[o->count++].weight = t;
        }
        tn_map_set(s, o->state, tn_map_name(given, i), t);
        tn_fail_context(s, "\"%s\"", tn_map_name(given, i));
    }
    if (!o->count)
        tn_fail(s, TN_ERROR_STATE, "no parameter requires a gradient; see tn_require_grad");
    return scope_ok(s) ? names : NULL;
}

/* Parameters of 16 bits get averages of 32, in which eps and small squares do not vanish. */
static void make_state(tn_scope *s, tn_optimizer *o, const char **names, const tn_attr *options) {
    tn_tensor *first = o->parameters[0].weight;
    tn_dtype widest = TN_F32;
    o->steps = object_retain(filled_beside(s, 0, TN_I64, TN_DIMS(o->count), first));
    for (int i = 0; i < o->count; i++) {
        parameter *p = &o->parameters[i];
        tn_dtype dtype = tn_promote_types(tn_dtype_of(p->weight), TN_F32);
        widest = tn_promote_types(widest, dtype);
        add_state(s, o, names[i], "step", tn_select(s, o->steps, 0, i));
        for (int j = 0; j < (o->kind == OPTIMIZER_SGD ? o->momentum != 0 : 2); j++)
            p->averages[j] = add_state(s, o, names[i], kinds[o->kind].averages[j],
                                       filled_beside(s, 0, dtype, tn_shape(p->weight), p->weight));
    }
    double lr = option(s, options, "lr", INFINITY), scale = option(s, options, "loss_scale", 1e38);
    o->lr = add_state(s, o, "", "lr", filled_beside(s, lr, widest, TN_DIMS(), first));
    if (scale == 0) return;
    o->loss_scale =
        add_state(s, o, "", "loss_scale", filled_beside(s, scale, TN_F32, TN_DIMS(), first));
    o->clean_steps =
        add_state(s, o, "", "clean_steps", filled_beside(s, 0, TN_I64, TN_DIMS(), first));
}

static int find_kind(tn_scope *s, const char *name) {
    for (int i = 0; i <= OPTIMIZER_ADAMW; i++)
        if (strcmp(name, kinds[i].name) == 0) return i;
    tn_fail(s, TN_ERROR_ARGUMENT, "there is no optimiser \"%s\"; expected sgd, adam or adamw",
            name);
    return -1;
}

tn_optimizer *tn_optimizer_new(tn_scope *s, const char *name, const tn_map *parameters,
                               const tn_attr *given, int count) {
    if (!scope_needs(s, name, "optimizer_new", "the kind") ||
        !scope_needs(s, parameters, "optimizer_new", "the map"))
        return NULL;
    pause_mark before = pause_tape(s);
    if (s->recorder)
        tn_fail(s, TN_ERROR_STATE, "its state must outlive a run, so make it before recording");
    int kind = find_kind(s, name);
    tn_optimizer *o =
        scope_ok(s)
            ? tn_alloc(s, 1, sizeof *o + (size_t)tn_map_count(parameters) * sizeof(parameter))
            : NULL;
    if (o) object_init(&o->object, destroy);
    o = scope_adopt(s, o);
    if (o) {
        tn_attr options[OPTION_COUNT];
        memcpy(options, kinds[kind].options, sizeof options);
        merge_options(s, options, given, count);
        o->kind = (optimizer_kind)kind;
        o->state = object_retain(tn_map_new(s));
        read_options(s, o, options);
        const char **names = gather_parameters(s, o, parameters);
        if (names) make_state(s, o, names, options);
    }
    return resume_tape(s, before, "optimizer_new", o);
}

tn_status tn_optimizer_set_lr(tn_scope *s, tn_optimizer *o, double lr) {
    if (!(lr >= 0 && lr < INFINITY))
        tn_fail(s, TN_ERROR_ARGUMENT, "optimizer_set_lr: the rate cannot be %g", lr);
    if (scope_needs(s, o, "optimizer_set_lr", "the optimiser")) tn_fill_(s, o->lr, lr);
    return tn_scope_status(s);
}

double tn_optimizer_lr(tn_scope *s, tn_optimizer *o) {
    if (!scope_needs(s, o, "optimizer_lr", "the optimiser")) return NAN;
    const double lr = tn_item_as_double(s, o->lr);
    return scope_ok(s) ? lr : NAN;
}

bool check_not_recording(tn_scope *s, const char *caller) {
    if (!scope_ok(s) || !s->recorder) return scope_ok(s);
    trace_give_up(s, caller);
    tn_fail(s, TN_ERROR_STATE, "%s cannot be recorded; do it before or between runs", caller);
    return false;
}

tn_map *tn_optimizer_state(tn_scope *s, tn_optimizer *o) {
    if (!scope_needs(s, o, "optimizer_state", "the optimiser")) return NULL;
    tn_map *state = tn_map_new(s);
    for (int i = 0; i < tn_map_count(o->state); i++)
        tn_map_set(s, state, tn_map_name(o->state, i), tn_map_tensor(o->state, i));
    return scope_ok(s) ? state : NULL;
}
