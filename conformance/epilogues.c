/* Makes up the light calls that follow a layer or form a chain: functions, broadcasts and views. */
#include <math.h>
#include <string.h>

#include "conformance/maker.h"

enum { MOST_FUNCTIONS = 128, GRID = 601 };

/* Whether the operator takes one operand, and has neither a step nor a pole on [-6, 6], near which
 * rounding would decide the result. */
static bool is_smooth_function(tn_scope *s, const tn_op *op, tn_tensor *grid) {
    float y[GRID];
    tn_tensor *result;
    if (!(tn_op_definition(op)->flags & TN_OP_ELEMENTWISE) ||
        tn_op_definition(op)->flags & TN_OP_IMPURE)
        return false;
    tn_call(s, op, &grid, 1, NULL, 0, &result, 1);
    bool is_smooth = tn_dtype_of(result) == TN_F32 && !tn_to_host(s, result, y, sizeof y, TN_F32);
    for (int i = 1; is_smooth && i < GRID; i++) is_smooth = fabsf(y[i] - y[i - 1]) < 0.1F;
    tn_scope_clear_error(s);
    return is_smooth;
}

static const char *pick_from_registry(maker *m) {
    static const char *names[MOST_FUNCTIONS];
    static int count;
    if (count == 0) {
        tn_scope *s = tn_scope_new(m->backend->oracle);
        tn_tensor *grid = tn_linspace(s, -6, 6, GRID, TN_F32);
        for (int i = 0; tn_op_at(i) && count < MOST_FUNCTIONS; i++)
            if (is_smooth_function(s, tn_op_at(i), grid)) names[count++] = tn_op_name(tn_op_at(i));
        tn_scope_free(s);
    }
    return count ? names[pick_between(m, 0, count - 1)] : "relu";
}

static bool add_clamp(maker *m, term *y, term x) {
    const double low = PICK(m, double, 0, 0, -1, -0.5, 0.25), high = PICK(m, double, 6, 0.75, 1.5);
    if (chance(m, 15)) return add_call(m, y, "clamp %s - (%g)", x.name, high);
    if (chance(m, 15)) return add_call(m, y, "clamp %s (%g)", x.name, low);
    return add_call(m, y, "clamp %s (%g) (%g)", x.name, low, high);
}

/* Those with a pole or a domain come after a function that keeps away from that. */
static bool add_guarded_function(maker *m, term *y, term x) {
    return add_call(m, y, "clamp %s (0.25) (2)", x.name) &&
           add_call(m, y, "%s %s",
                    PICK(m, char *, "exp", "log", "sqrt", "rsqrt", "reciprocal", "log1p", "expm1"),
                    y->name);
}

void add_function(maker *m) {
    const term x = as_real(m, m->x);
    term y;
    bool is_added;
    switch (pick_between(m, 0, m->codes ? 13 : 16)) {
    case 0:
    case 1:
    case 2:
    case 3: is_added = add_call(m, &y, "relu %s", x.name); break;
    case 4:
    case 5: is_added = add_clamp(m, &y, x); break;
    case 6:
        is_added = add_call(m, &y, "leaky_relu %s negative_slope=%g", x.name,
                            PICK(m, double, 0.01, 0.2, 0.5, 1.5, -0.25));
        break;
    case 7: is_added = add_call(m, &y, "gelu %s approximate=%d", x.name, chance(m, 50)); break;
    case 8:
    case 9:
    case 10:
        is_added = add_call(m, &y, "%s %s",
                            PICK(m, char *, "sigmoid", "tanh", "silu", "hardswish", "hardsigmoid"),
                            x.name);
        break;
    case 11:
        is_added = chance(m, 50)
                       ? add_call(m, &y, "elu %s alpha=%g", x.name, PICK(m, double, 1, 0.5))
                       : add_call(m, &y, "softplus %s beta=%g", x.name, PICK(m, double, 1, 2));
        break;
    case 14:
        is_added = add_call(m, &y, "%s %s", PICK(m, char *, "sigmoid", "hardsigmoid"), x.name) &&
                   add_call(m, &y, "mul %s %s", x.name, y.name);
        break;
    case 15: is_added = add_guarded_function(m, &y, x); break;
    case 16: is_added = add_call(m, &y, "pow %s (%d)", x.name, PICK(m, int, 2, 2, 3)); break;
    default: is_added = add_call(m, &y, "%s %s", pick_from_registry(m), x.name);
    }
    if (is_added) set_activation(m, y, 1);
}

/* A shape that broadcasts with `shape`, in one of the ways that backends tell apart. */
static tn_dims pick_partner(maker *m, tn_dims shape) {
    const int way = (int)pick_between(m, 0, 9), rank = shape.rank;
    if (way < 3) return shape;
    if (way == 3 || rank == 0) return chance(m, 50) ? TN_DIMS() : TN_DIMS(1);
    const int kept = way < 6 && rank > 1 ? 1 : way < 7 ? rank - 1 : -1;
    for (int d = 0; d < rank; d++) {
        const bool grows = way == 9 && shape.size[d] == 1 && m->bulk == BULK_SMALL;
        if (kept >= 0 ? d != kept : chance(m, 45)) shape.size[d] = grows ? 2 : 1;
    }
    int first = 0;
    while (first < rank - 1 && shape.size[first] == 1 && chance(m, 70)) first++;
    if (way == 8 && rank < 6 && m->bulk == BULK_SMALL && chance(m, 40)) {
        memmove(shape.size + 1, shape.size, (size_t)rank * sizeof *shape.size);
        shape.size[0] = pick_between(m, 1, 2);
        shape.rank++;
        return shape;
    }
    return tn_dims_of(rank - first, shape.size + first);
}

/* An earlier activation of the same shape, or the last itself. */
static term pick_earlier(maker *m) {
    for (int i = (int)pick_between(m, 0, m->earlier_count - 1); i < m->earlier_count; i++)
        if (tn_dims_equal(&m->earlier[i].shape, &m->x.shape)) return m->earlier[i];
    return m->x;
}

void add_binary(maker *m) {
    const char *op = PICK(m, char *, "add", "add", "add", "add", "add", "mul", "mul", "mul", "sub",
                          "sub", "div", "maximum", "minimum");
    const bool divides = strcmp(op, "div") == 0;
    const tn_dims shape = m->codes && chance(m, 50) ? m->x.shape : pick_partner(m, m->x.shape);
    const bool is_full = tn_dims_equal(&shape, &m->x.shape);
    term other, y;
    if (!divides && chance(m, 20))
        other = pick_earlier(m);
    else if (!divides && chance(m, m->codes || is_full ? 85 : 30))
        other = add_activation(m, shape);
    else
        other = add_argument(m, "%s[%s]%s", chance(m, 15) ? "~" : "", list_of(&shape).text,
                             divides ? ":0.5..2" : "");
    const term pair[] = {as_real(m, m->x), as_real(m, other)};
    const bool swaps = !divides && chance(m, 35);
    if (add_call(m, &y, "%s %s %s", op, pair[swaps].name, pair[!swaps].name))
        set_activation(m, y, 1.5);
}

static void add_batch_norm(maker *m) {
    const long long channels = m->x.shape.rank > 1 ? m->x.shape.size[1] : -1;
    const bool is_affine = chance(m, 80);
    term y;
    if (channels < 1) return;
    const term weight = is_affine ? add_argument(m, "[%lld]", channels) : (term){.name = "-"};
    const term bias = is_affine ? add_argument(m, "[%lld]", channels) : (term){.name = "-"};
    if (add_call(m, &y, "batch_norm %s [%lld]:-1..1 [%lld]:0.25..2 %s %s eps=%g", m->x.name,
                 channels, channels, weight.name, bias.name, PICK(m, double, 1e-5, 1e-3, 0.25)))
        set_activation(m, y, 1);
}

static void add_selection(maker *m) {
    const tn_dims shape = pick_partner(m, m->x.shape);
    term y;
    if (add_call(m, &y, "where ~bool[%s] %s (%g)", list_of(&shape).text, m->x.name,
                 PICK(m, double, 0, -1.5)))
        set_activation(m, y, 1);
}

void add_rearrangement(maker *m) {
    const int rank = m->x.shape.rank;
    if (rank < 2) return;
    const term x = as_real(m, m->x);
    const int dim = (int)pick_between(m, 0, rank - 2);
    term y;
    bool is_added;
    switch (pick_between(m, 0, m->codes ? 5 : 7)) {
    case 0:
    case 1:
        is_added = add_call(m, &y, "transpose %s dim0=%d dim1=%d", x.name, dim,
                            (int)pick_between(m, dim + 1, rank - 1));
        break;
    case 2:
    case 3: is_added = add_call(m, &y, "flatten %s start_dim=%d", x.name, dim); break;
    case 4:
    case 5:
        is_added = add_call(m, &y, "reshape %s {%s} zero_copies=1", x.name,
                            PICK(m, char *, "0,-1", "-1", "0,0,-1", "0,1,-1,1"));
        break;
    default:
        is_added =
            add_call(m, &y, "%s %s dims=%d keepdim=%d", PICK(m, char *, "mean", "mean", "amax"),
                     x.name, dim + 1, chance(m, 50));
    }
    if (is_added) set_activation(m, y, 1);
}

static void add_residual(maker *m) {
    const term pair[] = {m->x, chance(m, 25) ? pick_earlier(m) : add_activation(m, m->x.shape)};
    const bool swaps = chance(m, 35);
    term y;
    if (add_call(m, &y, "add %s %s", pair[swaps].name, pair[!swaps].name)) set_activation(m, y, 1);
}

/* A constant for each channel of a picture, or for each column. */
static void add_channel_constant(maker *m, const char *op, int dim) {
    tn_dims shape = tn_dims_of(m->x.shape.rank - dim, m->x.shape.size + dim);
    for (int d = 1; d < shape.rank; d++) shape.size[d] = 1;
    term y;
    if (add_call(m, &y, "%s %s [%s]", op, m->x.name, list_of(&shape).text)) set_activation(m, y, 1);
}

void add_usual_epilogue(maker *m, int channel_dim) {
    const int64_t affine = pick_between(m, 0, 9), residual = pick_between(m, 0, 3);
    term y;
    if (affine < 2 && channel_dim == 1) add_batch_norm(m);
    if (affine == 2 || affine == 3) add_channel_constant(m, "mul", channel_dim);
    if (affine == 3 || affine == 4) add_channel_constant(m, "add", channel_dim);
    if (residual == 0) add_residual(m);
    if (chance(m, 40))
        add_function(m);
    else if (chance(m, 70) ? add_call(m, &y, "relu %s", m->x.name) : add_clamp(m, &y, m->x))
        set_activation(m, y, 1);
    if (residual == 1) add_residual(m);
}

void add_epilogue(maker *m, int most) {
    for (int i = (int)pick_between(m, 0, most); i > 0 && has_room(m); i--) {
        const int64_t kind = pick_between(m, 0, 19);
        if (kind < 8)
            add_function(m);
        else if (kind < 15)
            add_binary(m);
        else if (kind < 17 && !m->codes)
            add_batch_norm(m);
        else if (kind == 17 && !m->codes)
            add_selection(m);
        else
            add_rearrangement(m);
    }
}
