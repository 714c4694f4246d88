/* Draws the values of arguments, the same on every machine and in every run. */
#include "conformance/experiment.h"

#include <float.h>
#include <math.h>

/* One of the linear congruential generators that Knuth lists, whose high bits are the good ones. */
double draw_uniform(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (double)(*state >> 11) * 0x1p-53;
}

int64_t draw_between(uint64_t *state, int64_t low, int64_t high) {
    return low + (int64_t)(draw_uniform(state) * (double)(high - low + 1));
}

uint64_t scramble(uint64_t number) {
    number *= UINT64_C(0x9e3779b97f4a7c15);
    return number ^ number >> 29;
}

enum { EDGE_COUNT = 27, EXTREME_COUNT = 9 };

static double largest_number(tn_dtype dtype) {
    return dtype == TN_F16    ? 65504
           : dtype == TN_BF16 ? 0x1.FEp127
           : dtype == TN_F32  ? FLT_MAX
                              : DBL_MAX;
}

static double real_edge(const experiment *e, tn_dtype dtype, int64_t which) {
    static const double edges[EDGE_COUNT - 2] = {
        0,  -0.0, NAN, INFINITY, -INFINITY, 1,   -1, 0.5, -0.5, 1.5,  2.5,     -2.5,    2,
        -2, 3,    -3,  6,        20,        -20, 87, -87, 200,  -200, 0x1p-13, -0x1p-13};
    /* What is made of larger ones would not fit an f16, though the call's dtype holds it. */
    const bool is_cramped = dtype == TN_F32 && e->subject->range == TN_F16;
    if (is_cramped &&
        (which >= EDGE_COUNT - 2 || (isfinite(edges[which]) && fabs(edges[which]) > 6)))
        return (double)(which % 2 ? which : -which) / 8;
    if (which < EDGE_COUNT - 2) return edges[which];

    /* Only what is computed in one rounding can be asked not to overflow on the way. */
    const tn_op_def *def = tn_op_definition(e->trial->recipe->steps[0].op);
    bool direct = !def->decompose && def->tolerance <= 1 && e->subject->precision_bits >= 24;
    double huge = direct ? largest_number(dtype) : 12;
    return which == EDGE_COUNT - 1 ? huge : -huge;
}

/* Narrower dtypes keep the low bits, so -1 is the largest unsigned value. */
static int64_t integer_extreme(tn_dtype dtype, int64_t which) {
    int64_t top = (int64_t)((UINT64_C(1) << (tn_dtype_bits(dtype) - 1)) - 1);
    const int64_t extremes[EXTREME_COUNT] = {0, 1, -1, top, -top - 1, top - 1, -top, 2, -7};
    return extremes[which];
}

/* Which edge element `i` of an argument takes, so that the first two meet in every pair. */
static int64_t edge_at(uint64_t *state, int index, int64_t i, int64_t count) {
    return index == 0   ? i % count
           : index == 1 ? i / count % count
                        : draw_between(state, 0, count - 1);
}

/* For a backend of lower precision, so that it is judged on its arithmetic and not its inputs. */
static double with_bits(double value, int bits) {
    int exponent;
    double fraction = frexp(value, &exponent);
    return isfinite(value) ? ldexp(trunc(ldexp(fraction, bits)), exponent - bits) : value;
}

static void draw_reals(const experiment *e, int index, tn_dtype dtype, uint64_t state, double *to,
                       int64_t count) {
    const argument *a = &e->trial->recipe->arguments[index];
    value_kind kind = e->trial->values;
    int bits = dtype == TN_F32 ? e->subject->precision_bits : 24;
    const bool is_cramped = dtype == TN_F32 && e->subject->range == TN_F16;
    for (int64_t i = 0; i < count; i++) {
        if (a->ranged)
            to[i] = a->low + draw_uniform(&state) * (a->high - a->low);
        else if (kind == VALUES_SPECIAL)
            to[i] = real_edge(e, dtype, edge_at(&state, index, i, EDGE_COUNT));
        else if (kind == VALUES_TIED && index == 0)
            to[i] = (double)draw_between(&state, -2, 2);
        else
            to[i] = draw_uniform(&state) * 4 - 2;
        if (kind == VALUES_WIDE && !a->ranged)
            to[i] = ldexp(to[i], (int)draw_between(&state, -8, is_cramped ? 1 : 3));
        if (bits < 24) to[i] = with_bits(to[i], bits);
        if (is_cramped && to[i] != 0 && fabs(to[i]) < 0x1p-14) to[i] = copysign(0x1p-14, to[i]);
    }
    if (kind >= VALUES_NAN && index == 0 && count > 0)
        to[draw_between(&state, 0, count - 1)] = kind == VALUES_NAN        ? NAN
                                                 : kind == VALUES_INFINITY ? INFINITY
                                                                           : -INFINITY;
}

/* Large and distinct elements on the diagonal, or on the other one so that pivoting is needed. */
static void add_dominant(const argument *a, const tn_dims *shape, double *to, int64_t count) {
    const int64_t rows = shape->size[shape->rank - 2], columns = shape->size[shape->rank - 1];
    for (; count > 0; count -= rows * columns, to += rows * columns)
        for (int64_t i = 0; i < rows && i < columns; i++)
            to[(a->matrices == REGULAR ? rows - 1 - i : i) * columns + i] += 3 + 2 * (double)i;
}

static void draw_integers(const experiment *e, int index, tn_dtype dtype, uint64_t state, bool tame,
                          int64_t *to, int64_t count) {
    const argument *a = &e->trial->recipe->arguments[index];
    value_kind kind = e->trial->values;
    bool is_signed = tn_dtype_in(dtype, TN_DTYPES_SIGNED) || dtype == TN_I4 || dtype == TN_I2;
    int64_t high = dtype == TN_BOOL ? 1 : kind == VALUES_WIDE ? 120 : kind == VALUES_TIED ? 2 : 9;
    int64_t low = is_signed ? -high : 0;
    bool edges = kind == VALUES_SPECIAL || (kind == VALUES_EXTREME && index == 0);
    if (a->ranged) {
        low = (int64_t)ceil(a->low);
        high = (int64_t)floor(a->high);
        if (low < 0 && !is_signed) low = 0;
        if (high < low) high = low;
    } else if (tame && index > 0) {
        low = 1;
        edges = false;
    }
    for (int64_t i = 0; i < count; i++)
        to[i] = edges && !a->ranged && dtype != TN_BOOL
                    ? integer_extreme(dtype, edge_at(&state, kind == VALUES_SPECIAL ? index : 2, i,
                                                     EXTREME_COUNT))
                    : draw_between(&state, low, high);
}

tn_tensor *draw_argument(const experiment *e, int index, int round, bool tame) {
    tn_scope *s = e->oracle;
    const argument *a = &e->trial->recipe->arguments[index];
    if (a->given) return a->given;
    tn_dtype dtype = a->dtype ? a->dtype : e->dtype;
    bool real = dtype >= TN_F16 && dtype <= TN_F4_E2M1;
    tn_tensor *t = tn_empty_host(s, dtype, shape_with_both(a, e->n, e->m));
    int64_t count = tn_numel(t);
    if (count <= 0) return t;

    const void *drawn = real ? (const void *)a->reals : (const void *)a->integers;
    void *room = drawn ? NULL : tn_alloc_aligned(s, (size_t)count, sizeof(double));
    if (!drawn && !room) return NULL;
    uint64_t state = (uint64_t)e->trial->n * 1009 + (uint64_t)index * 101 + e->trial->layout;
    state = state * 31 + (uint64_t)(is_constant(e, index) ? 0 : round);
    state = scramble(state + ((uint64_t)e->trial->seed << 32));
    if (room && real) draw_reals(e, index, dtype, state, room, count);
    const tn_dims shape = tn_shape(t);
    if (room && real && a->matrices) add_dominant(a, &shape, room, count);
    if (room && !real) draw_integers(e, index, dtype, state, tame, room, count);
    ((char *)tn_data_ptr(t))[byte_count(t) - 1] = 0; /* the spare bits of a sub-byte dtype */
    tn_convert(tn_data_ptr(t), dtype, room ? room : drawn, real ? TN_F64 : TN_I64, count);
    tn_free(room);
    return layout_of(e->trial, index) == LAYOUT_EXPANDED ? repeated(s, t) : t;
}
