/* Random bodies do the same captured as called directly. Two equal worlds of tensors go through the
 * same calls and changes, one each way, and are compared after every call.
 *
 *     random_captures [FIRST_SEED COUNT] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/tap.h"

enum { BASES = 5, INPUTS = 2, OUTSIDE = 2, OUTPUTS = 3, MOST_VALUES = 40, CALLS = 5 };

typedef struct dice {
    uint64_t state;
} dice;

static int roll(dice *d, int sides) {
    d->state = d->state * 6364136223846793005U + 1442695040888963407U;
    return (int)((d->state >> 33) % (uint64_t)sides);
}

static bool one_in(dice *d, int n) { return roll(d, n) == 0; }

typedef struct world {
    tn_scope *scope;
    uint64_t seed;
    bool is_wild; /* its data has outliers, which only equal sums would treat alike */
    bool trains;
    tn_dims shape;
    tn_tensor *bases[BASES], *inputs[INPUTS], *outside[OUTSIDE], *outputs[OUTPUTS];
    tn_tensor *held_gradient;
    tn_map *parameters; /* those of the bases that required a gradient at the start */
    tn_optimizer *optimizer;
    int body_calls;
} world;

static bool is_float(const tn_tensor *t) { return tn_dtype_in(tn_dtype_of(t), TN_DTYPES_FLOAT); }

/* Each choice is rolled whatever the shapes, and before any call, since C leaves the order of a
 * call's arguments open. */
static tn_tensor *random_view(tn_scope *s, dice *d, tn_tensor *x) {
    int kind = roll(d, 12), rank = tn_ndim(x), dim = roll(d, 6) % (rank ? rank : 1);
    int start = roll(d, 2), step = 1 + roll(d, 2);
    if (!rank || rank > 3) return rank ? tn_flatten(s, x, 0, -1) : tn_unsqueeze(s, x, 0);
    switch (kind) {
    case 0:
    case 1: return tn_transpose(s, x, 0, -1);
    case 2: return tn_size(x, dim) ? tn_select(s, x, dim, -start) : x;
    case 3:
    case 4: return tn_slice(s, x, dim, start, INT64_MAX, step);
    case 5: return tn_reshape(s, x, TN_DIMS(tn_numel(x)));
    case 6:
    case 7: return tn_contiguous(s, x);
    case 8: return tn_detach(s, x);
    case 9: return start ? tn_view(s, x, TN_DIMS(1, tn_numel(x))) : tn_flatten(s, x, 0, -1);
    case 10: return tn_to(s, x, TN_DTYPE_DEFAULT, start ? "cpu" : NULL);
    default: return tn_unsqueeze(s, x, dim);
    }
}

/* `y`, or one number from it if it does not broadcast to `x`. */
static tn_tensor *fitted(tn_scope *s, tn_tensor *x, tn_tensor *y) {
    bool fits = tn_ndim(y) <= tn_ndim(x);
    for (int i = 1; fits && i <= tn_ndim(y); i++)
        fits = tn_size(y, -i) == 1 || tn_size(y, -i) == tn_size(x, -i);
    return fits ? y : tn_sum(s, y, TN_DIMS(), false);
}

static tn_tensor *random_value(tn_scope *s, dice *d, tn_tensor *x, tn_tensor *y) {
    switch (roll(d, 18)) {
    case 0:
    case 1: return tn_add(s, x, fitted(s, x, y));
    case 2:
    case 3: return tn_mul(s, x, fitted(s, x, y));
    case 4: return tn_relu(s, x);
    case 5: return tn_clone(s, x);
    case 6: return tn_mul(s, x, tn_float(s, 0.5));
    case 7: return tn_rand_like(s, x, TN_F32, NULL);
    case 8: return tn_to(s, x, is_float(x) ? TN_F64 : TN_F32, NULL);
    case 9: return tn_ones_like(s, x, TN_DTYPE_DEFAULT, NULL);
    case 10: return tn_from_data(s, (float[]){1, -2, 3}, TN_F32, TN_DIMS(3));
    case 11: return tn_where(s, tn_gt(s, x, fitted(s, x, y)), x, tn_int(s, 1));
    case 12: return tn_ndim(x) == 2 ? tn_matmul(s, x, tn_transpose(s, x, 0, 1)) : x;
    case 13: return tn_ndim(x) ? tn_cat(s, (tn_tensor *[]){x, x}, 2, 0) : x;
    case 14: return is_float(x) ? tn_dropout(s, x, 0.5, true) : x;
    case 15: return tn_maximum(s, x, fitted(s, x, y));
    default: return tn_sum(s, x, TN_DIMS(), false);
    }
}

static void random_write(tn_scope *s, dice *d, tn_tensor *x, tn_tensor *y) {
    int kind = roll(d, 8);
    bool is_leaf = tn_requires_grad(x) && !tn_grad_fn_name(x);
    tn_scope *in = one_in(d, 4) || is_leaf ? tn_no_grad(s) : s;
    if (!is_float(x) && kind < 2) kind = 2;
    switch (kind) {
    case 0: tn_add_(in, x, fitted(in, x, y)); break;
    case 1: tn_mul_(in, x, fitted(in, x, y)); break;
    case 2: tn_neg_(in, x); break;
    case 3: tn_fill_(in, x, 2); break;
    case 4: tn_relu_(in, x); break;
    case 5: tn_clamp_(in, x, tn_int(in, -1), tn_int(in, 2)); break;
    case 6: tn_masked_fill_(in, x, tn_lt(in, x, fitted(in, x, y)), tn_int(in, 5)); break;
    default: tn_copy_(in, x, is_float(x) ? fitted(in, x, y) : tn_int(in, 3));
    }
    if (tn_scope_status(in) != TN_OK) tn_fail(s, tn_scope_status(in), "%s", tn_scope_message(in));
}

static void random_rarity(tn_scope *s, dice *d, const world *w, tn_tensor **x) {
    tn_tensor *outside = w->outside[roll(d, OUTSIDE)];
    switch (roll(d, 7)) {
    case 0: tn_manual_seed(s, 7); break;
    case 1: {
        tn_scope *child = tn_scope_new(s);
        tn_manual_seed(child, 8);
        *x = tn_rand_like(child, *x, TN_F32, NULL);
        break;
    }
    case 2:
        if (tn_numel(outside) == 1) *x = tn_add(s, *x, tn_float(s, tn_item_as_double(s, outside)));
        break;
    case 3: tn_unsqueeze_(s, *x = tn_clone(s, *x), 0); break;
    case 4: *x = tn_require_grad(s, tn_to(s, tn_detach(s, *x), TN_F32, NULL)); break;
    case 5:
        if (tn_ndim(*x) && tn_size(*x, -1) > 1) *x = tn_unfold(s, *x, -1, 2, 1 + roll(d, 2));
        break;
    default: *x = tn_expand(s, tn_sum(s, *x, TN_DIMS(), false), TN_DIMS(2, 3));
    }
}

static void random_gradient_call(tn_scope *s, dice *d, tn_tensor **x, tn_tensor *given) {
    int kind = roll(d, 6);
    if (!tn_requires_grad(given) || tn_grad_fn_name(given)) return;
    tn_tensor *gradient = tn_grad(s, given);
    if (kind == 0) tn_zero_grad(s, given);
    if (kind == 1) tn_set_grad(s, given, tn_neg(s, tn_detach(s, given)));
    if (kind == 2 && gradient != TN_NONE) tn_mul_(s, gradient, tn_float(s, 0.5));
    if (kind > 2 && gradient != TN_NONE) *x = gradient;
}

static void descend(tn_scope *s, dice *d, const world *w, tn_tensor **values, int count) {
    tn_tensor *loss = NULL;
    for (int i = 0; i < count; i++) {
        if (one_in(d, 2) || !tn_requires_grad(values[i])) continue;
        tn_tensor *term = tn_sum(s, values[i], TN_DIMS(), false);
        loss = loss ? tn_add(s, loss, term) : term;
    }
    tn_backward_options options = {.size = sizeof options, .retain_graph = one_in(d, 4)};
    tn_tensor *goal = values[roll(d, count)];
    int kind = roll(d, 6);
    if (!tn_requires_grad(loss)) return;
    if (kind == 0 && tn_requires_grad(goal)) {
        tn_tensor *gradient;
        options.create_graph = one_in(d, 3);
        tn_gradients(s, loss, &goal, 1, &options, &gradient);
        if (gradient != TN_NONE) values[count - 1] = gradient;
        return;
    }
    tn_backward_with(s, loss, &options);
    if (kind == 1) tn_clip_grad_value(s, w->parameters, 2);
    if (kind < 4 && w->optimizer) tn_optimizer_step(s, w->optimizer);
}

static tn_status body(tn_scope *s, void *context, tn_tensor *const *in, tn_tensor **out) {
    world *w = context;
    w->body_calls++;
    dice d = {w->seed ^ 0x5bd1e995};
    tn_tensor *values[MOST_VALUES] = {in[0], in[1], w->outside[0], w->outside[1]};
    /* A trace knows only the tensors that it meets in calls, and this body also branches on them.
     */
    for (int i = 0; i < OUTSIDE; i++) tn_detach(s, w->outside[i]);
    int count = INPUTS + OUTSIDE, steps = 2 + roll(&d, 10), last_pass = steps - 1 - roll(&d, 3);
    for (int step = 0; step < steps && tn_scope_status(s) == TN_OK; step++) {
        tn_tensor *x = values[one_in(&d, 3) ? count - 1 : roll(&d, count)];
        tn_tensor *y = values[roll(&d, count)], *given = values[roll(&d, INPUTS + OUTSIDE)];
        int kind = roll(&d, 16);
        if (kind < 5)
            x = random_view(s, &d, x);
        else if (kind < 10)
            x = random_value(s, &d, x, y);
        else if (kind < 13)
            random_write(s, &d, x, y);
        else if (kind < 14)
            random_rarity(s, &d, w, &x);
        else
            random_gradient_call(s, &d, &x, given);
        values[count++] = x;
        if (w->trains && (step == last_pass || one_in(&d, 12))) descend(s, &d, w, values, count);
    }
    for (int i = 0; i < OUTPUTS && tn_scope_status(s) == TN_OK; i++) {
        out[i] = values[i ? roll(&d, count) : count - 1];
        if (w->trains && !one_in(&d, 4)) out[i] = tn_detach(s, out[i]);
    }
    return tn_scope_status(s);
}

static tn_tensor *random_data(const world *w, dice *d, tn_dims shape, tn_dtype dtype) {
    static const double odd[] = {NAN, INFINITY, -INFINITY, -0.0, 3e37, -1e30, 1e-40, 4e-45};
    double data[12];
    bool has_odd = one_in(d, 3) && dtype != TN_I32;
    for (int i = 0; i < 12; i++)
        data[i] = has_odd && one_in(d, 4) ? odd[roll(d, w->is_wild ? 8 : 4)] : roll(d, 9) - 4;
    return tn_to(w->scope, tn_from_data(w->scope, data, TN_F64, shape), dtype, NULL);
}

/* Mostly from a base of its own, and sometimes from one that another tensor has too. */
static tn_tensor *random_operand(world *w, dice *d, int own) {
    tn_scope *s = w->scope;
    tn_tensor *base = w->bases[one_in(d, 6) ? roll(d, BASES) : own];
    int kind = roll(d, tn_requires_grad(base) ? 40 : 14);
    if (kind == 0) return one_in(d, 2) ? tn_float(s, 1.0 / (1 + roll(d, 4))) : tn_int(s, 3);
    if (kind == 1) return tn_transpose(s, base, 0, 1);
    if (kind == 2) return tn_slice(s, base, 1, roll(d, 2), INT64_MAX, 2);
    if (kind == 3) return tn_slice(s, base, 0, roll(d, 2), 2, 1);
    if (kind == 4) return tn_detach(s, base);
    if (kind == 5) return tn_expand(s, tn_slice(s, base, 0, 0, 1, 1), TN_DIMS(-1, -1));
    if (kind == 6 && tn_numel(base)) return tn_index(s, base, "0, 0");
    return base;
}

static void build(world *w, dice *d) {
    static const tn_dtype dtypes[] = {TN_F32, TN_F32, TN_F32, TN_F32, TN_F64, TN_I32, TN_F16};
    w->trains = one_in(d, 2);
    w->parameters = tn_map_new(w->scope);
    int rows = one_in(d, 12) ? 0 : 1 + roll(d, 4);
    w->shape = TN_DIMS(rows, 1 + roll(d, 3));
    for (int i = 0; i < BASES; i++) {
        w->bases[i] = random_data(w, d, w->shape, dtypes[roll(d, w->is_wild ? 7 : 6)]);
        if (w->trains && is_float(w->bases[i]) && one_in(d, 2))
            tn_map_set(w->scope, w->parameters, (char[]){(char)('a' + i), 0},
                       tn_require_grad(w->scope, w->bases[i]));
    }
    const tn_attr options[] = {tn_attr_float("lr", 0.5), tn_attr_float("momentum", 0.5)};
    if (tn_map_count(w->parameters) && one_in(d, 2))
        w->optimizer = tn_optimizer_new(w->scope, "sgd", w->parameters, options, 2);
    for (int i = 0; i < INPUTS; i++) w->inputs[i] = random_operand(w, d, i);
    for (int i = 0; i < OUTSIDE; i++) w->outside[i] = random_operand(w, d, INPUTS + i);
}

/* What a program may do between two calls. */
static void change(world *w, dice *d) {
    tn_scope *s = w->scope, *untaped = tn_no_grad(s);
    tn_tensor *base = w->bases[roll(d, BASES)], *outside = w->outside[roll(d, OUTSIDE)];
    int input = roll(d, INPUTS);
    switch (roll(d, 12)) {
    case 0:
    case 1: tn_copy_(untaped, base, random_data(w, d, w->shape, tn_dtype_of(base))); break;
    case 2:
    case 3: w->inputs[input] = random_operand(w, d, input); break;
    case 4: tn_transpose_(untaped, outside, 0, -1); break;
    case 5:
        if (tn_dtype_of(base) == TN_F32 && tn_numel(base)) *(float *)tn_data_ptr(base) = 9;
        break;
    case 6:
        if (w->trains && is_float(base)) tn_require_grad(s, base);
        break;
    case 7: tn_zero_grad(untaped, base); break;
    case 8: w->held_gradient = tn_grad(untaped, base); break;
    default: break;
    }
}

static bool have_same_values(const world *w, tn_tensor *a, tn_tensor *b) {
    if (!a || !b || a == TN_NONE || b == TN_NONE) return a == b;
    tn_dims a_shape = tn_shape(a), b_shape = tn_shape(b);
    double tolerance = tn_dtype_of(a) == TN_F16 ? 2e-3 : 1e-5;
    return tn_dtype_of(a) == tn_dtype_of(b) && tn_dims_equal(&a_shape, &b_shape) &&
           tn_requires_grad(a) == tn_requires_grad(b) &&
           tn_allclose(tn_no_grad(w->scope), a, b, tolerance, w->is_wild ? 0 : tolerance, true);
}

enum { VISIBLE = OUTPUTS + 2 * BASES + INPUTS + OUTSIDE + 1 };

static void list_visible(const world *w, tn_scope *s, tn_tensor **all) {
    for (int i = 0; i < OUTPUTS; i++) *all++ = w->outputs[i];
    for (int i = 0; i < BASES; i++) *all++ = w->bases[i];
    for (int i = 0; i < BASES; i++)
        *all++ = tn_grad_fn_name(w->bases[i]) ? TN_NONE : tn_grad(s, w->bases[i]);
    for (int i = 0; i < INPUTS; i++) *all++ = w->inputs[i];
    for (int i = 0; i < OUTSIDE; i++) *all++ = w->outside[i];
    *all = w->held_gradient;
}

static bool have_same_strides(tn_tensor *a, tn_tensor *b) {
    if (!a || !b || a == TN_NONE || b == TN_NONE || tn_numel(a) == 0) return true;
    const tn_dims left = tn_strides(a), right = tn_strides(b);
    for (int d = 0; d < left.rank && left.rank == right.rank; d++)
        if (tn_size(a, d) > 1 && left.size[d] != right.size[d]) return false;
    return true;
}

/* NULL if they agree. */
static const char *find_difference(const world *eager, const world *captured) {
    static char text[80];
    tn_scope *s = tn_scope_new(eager->scope);
    tn_tensor *a[VISIBLE], *b[VISIBLE];
    list_visible(eager, s, a);
    list_visible(captured, s, b);
    *text = 0;
    for (int i = 0; i < VISIBLE && !*text; i++) {
        if (!have_same_strides(a[i], b[i])) return "strides";
        if (!have_same_values(eager, a[i], b[i])) {
            snprintf(text, sizeof text, "visible tensor %d differs", i);
            tap_note("eagerly: %s", tn_tensor_text(s, a[i], NULL));
            tap_note("captured: %s", tn_tensor_text(s, b[i], NULL));
        }
        for (int j = 0; j < i && !*text; j++)
            if (tn_numel(a[i]) && tn_numel(a[j]) &&
                tn_shares_storage(a[i], a[j]) != tn_shares_storage(b[i], b[j]))
                snprintf(text, sizeof text, "visible tensors %d and %d alias differently", j, i);
    }
    if (!*text && !tn_equal(s, tn_get_rng_state(eager->scope), tn_get_rng_state(captured->scope)))
        snprintf(text, sizeof text, "the generators differ");
    tn_scope_free(s);
    return *text ? text : NULL;
}

static tn_status call_directly(world *w) {
    tn_status status = body(w->scope, w, w->inputs, w->outputs);
    if (status != TN_OK) memset(w->outputs, 0, sizeof w->outputs);
    return status;
}

typedef struct tally {
    int calls, planned, failures;
} tally;

static void try_seed(uint64_t seed, tally *total) {
    world worlds[2], *eager = &worlds[0], *captured = &worlds[1];
    dice dices[2];
    for (int i = 0; i < 2; i++) {
        worlds[i] = (world){
            .scope = tn_scope_new(NULL), .seed = seed * 0x9e3779b97f4a7c15U, .is_wild = seed % 2};
        if (worlds[i].is_wild) tn_scope_set_backends(worlds[i].scope, "reference");
        dices[i] = (dice){worlds[i].seed};
        build(&worlds[i], &dices[i]);
    }
    tn_function *f = tn_capture(captured->scope, body, captured, INPUTS, OUTPUTS);
    for (int call = 0; call < CALLS; call++) {
        int before = captured->body_calls;
        tn_status wanted = call_directly(eager);
        tn_status got = tn_function_call(captured->scope, f, captured->inputs, INPUTS,
                                         captured->outputs, OUTPUTS);
        if (wanted != got)
            tap_note("eagerly \"%s\", captured \"%s\"", tn_scope_message(eager->scope),
                     tn_scope_message(captured->scope));
        for (int i = 0; i < 2; i++) tn_scope_clear_error(worlds[i].scope);
        const char *problem =
            wanted != got ? "the errors differ" : find_difference(eager, captured);
        if (problem) {
            tap_note("seed %llu, call %d: %s", (unsigned long long)seed, call, problem);
            total->failures++;
            break;
        }
        total->calls += call > 0 && got == TN_OK;
        total->planned += got == TN_OK && captured->body_calls == before;
        for (int i = 0; i < 2; i++) change(&worlds[i], &dices[i]);
    }
    for (int i = 0; i < 2; i++) tn_scope_free(worlds[i].scope);
}

int main(int argc, char **argv) {
    uint64_t first = argc > 2 ? strtoull(argv[1], NULL, 10) : 0;
    uint64_t count = argc > 2 ? strtoull(argv[2], NULL, 10) : 2000;
    tally total = {0};
    for (uint64_t seed = first; seed < first + count && total.failures < 10; seed++)
        try_seed(seed, &total);
    tap_int(total.failures, 0,
            "random bodies give the same values, aliases, gradients, draws and errors captured");
    tap_ok(3 * total.planned > total.calls,
           "and over a third of the repeated calls run only a plan: %d of %d", total.planned,
           total.calls);
    return tap_done();
}
