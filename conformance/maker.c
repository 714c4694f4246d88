/* Grows a recipe call by call, in floats or in quantised form, and makes a trial of it. */
#include "conformance/maker.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    OTHER_N = 24, /* beyond the first; a multiple of every stride */
    PAST_16_BITS = (1 << 16) + 500,
    LOPSIDED_CODE = 221, /* the mean of such activations, whose deviation is 20 */
    MOST_ELEMENTS = 1 << 20,
    MOST_PRODUCTS = 12 << 20
};

int64_t pick_between(maker *m, int64_t low, int64_t high) {
    return draw_between(&m->state, low, high);
}

double pick_real(maker *m, double low, double high) {
    return low + draw_uniform(&m->state) * (high - low);
}

bool chance(maker *m, int percent) { return pick_between(m, 0, 99) < percent; }

list_text list_of(const tn_dims *sizes) {
    list_text list = {""};
    for (int d = 0; d < sizes->rank; d++) {
        const size_t used = strlen(list.text);
        const long long size = sizes->size[d] == DERIVED ? 1 : sizes->size[d];
        if (size < 0)
            snprintf(list.text + used, sizeof list.text - used, "%s%c", d ? "," : "",
                     size == SWEPT ? 'N' : 'M');
        else
            snprintf(list.text + used, sizeof list.text - used, "%s%lld", d ? "," : "", size);
    }
    return list;
}

/* A quantised layer takes up to so many of each. */
bool has_room(const maker *m) {
    return m->recipe->step_count + 7 <= MAX_STEPS &&
           m->recipe->argument_count + 16 <= MAX_ARGUMENTS;
}

/* Only what the rules may read has values. */
static tn_tensor *sketch_argument(const maker *m, const struct sketch *k, int index) {
    const argument *a = &m->recipe->arguments[index];
    if (a->host || a->reals) {
        const trial t = {.recipe = m->recipe, .n = k->n};
        const experiment e = {m->backend, &t, TN_F32, k->n, k->m, .oracle = k->recording};
        return draw_argument(&e, index, 0, false);
    }
    return tn_input(k->recording, "", a->dtype ? a->dtype : TN_F32, shape_with_both(a, k->n, k->m),
                    0);
}

static bool sketch_last_step(maker *m, struct sketch *k) {
    const recipe *r = m->recipe;
    tn_tensor *outputs[MAX_OUTPUTS];
    for (int i = 0; i < r->argument_count; i++)
        if (!k->arguments[i]) k->arguments[i] = sketch_argument(m, k, i);
    follow_step(k->recording, &r->steps[r->step_count - 1], k->arguments, k->steps, outputs);
    k->steps[r->step_count - 1] = outputs[0];
    const bool is_valid = outputs[0] && tn_ndim(outputs[0]) >= 0 && tn_numel(outputs[0]) != 0;
    tn_scope_clear_error(k->recording);
    return is_valid;
}

bool add_case(maker *m, term *result, const tn_op *op, const char *text) {
    recipe *r = m->recipe;
    const int step_count = r->step_count, argument_count = r->argument_count;
    const tn_dtypes dtypes = r->dtypes;
    char *copy = tn_scope_alloc(m->scope, strlen(text) + 1, 1);
    if (!copy) return false;
    if (parse_step(m->scope, op, memcpy(copy, text, strlen(text) + 1), r) != TN_OK ||
        !sketch_last_step(m, &m->sketches[0]) || !sketch_last_step(m, &m->sketches[1])) {
        tn_scope_clear_error(m->scope);
        if (step_count < MAX_STEPS) r->steps[step_count] = (step){0};
        for (int i = argument_count; i < r->argument_count; i++) {
            r->arguments[i] = (argument){0};
            m->sketches[0].arguments[i] = m->sketches[1].arguments[i] = NULL;
        }
        r->step_count = step_count;
        r->argument_count = argument_count;
        r->dtypes = dtypes;
        return false;
    }
    *result = (term){.shape = tn_shape(m->sketches[0].steps[step_count])};
    snprintf(result->name, sizeof result->name, "%%%d", step_count);
    for (int d = 0; d < result->shape.rank; d++) {
        int64_t *size = &result->shape.size[d];
        const int64_t other = tn_size(m->sketches[1].steps[step_count], d);
        if (*size == m->n && other == m->n + OTHER_N)
            *size = SWEPT;
        else if (*size == USUAL_M && other == m->sketches[1].m)
            *size = SWAPPED;
        else if (*size != other || *size < 0)
            *size = DERIVED;
    }
    return true;
}

bool add_call(maker *m, term *result, const char *format, ...) {
    char text[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    return add_case(m, result, NULL, text);
}

static term name_argument(maker *m) {
    term made = {.shape = m->recipe->arguments[m->recipe->argument_count].shape};
    snprintf(made.name, sizeof made.name, "$%d", m->recipe->argument_count++);
    return made;
}

term add_argument(maker *m, const char *format, ...) {
    char text[512];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    recipe *r = m->recipe;
    if (r->argument_count == MAX_ARGUMENTS ||
        !parse_argument(m->scope, text, &r->arguments[r->argument_count]))
        return (term){.name = "-"};
    return name_argument(m);
}

/* A scalar if `count` is 0. `values` belong to the recipe's scope. */
static term add_scales(maker *m, const double *values, int64_t count) {
    if (!values || m->recipe->argument_count == MAX_ARGUMENTS) return (term){.name = "-"};
    m->recipe->arguments[m->recipe->argument_count] =
        (argument){TN_F32, count ? TN_DIMS(count) : TN_DIMS(), .reals = values};
    return name_argument(m);
}

static int lowest_code(tn_dtype dtype) { return tn_dtype_in(dtype, TN_DTYPES_SIGNED) ? -128 : 0; }

/* Now and then a quantised graph has what quantisers seldom make. A backend must run that rightly
 * or decline it, and not take it for the usual form. */
static bool is_odd(maker *m) { return chance(m, 3); }

static tn_dtype pick_codes(maker *m) {
    for (int tries = 0; tries < 2; tries++)
        if (is_odd(m)) return PICK(m, tn_dtype, TN_U8, TN_I8, TN_U8, TN_I8, TN_U16, TN_I16);
    return m->codes;
}

/* A `quantize` or a `dequantize` of an activation, by these parameters or others near them. */
static bool add_conversion(maker *m, term *result, const char *op, term x, term by) {
    const long long channels = x.shape.rank > 1 ? x.shape.size[1] : -1;
    const char *dtype = tn_dtype_name(by.codes);
    if (channels > 1 && is_odd(m))
        return add_call(m, result, "%s %s f32[%lld]:%.4g..%.4g %s[%lld]:%d..%d", op, x.name,
                        channels, by.scale * 0.6, by.scale * 1.4, dtype, channels, by.zero_point,
                        by.zero_point + 9);
    if (by.zero_point == 0 && (by.codes == TN_U8 || *op == 'd') && chance(m, 40))
        return add_call(m, result, "%s %s f32(%.9g)", op, x.name, by.scale);
    return add_call(m, result, "%s %s f32(%.9g) %s(%d)", op, x.name, by.scale, dtype,
                    by.zero_point);
}

static void remember(maker *m, term x) {
    m->x = x;
    if (m->earlier_count < MAX_STEPS) m->earlier[m->earlier_count++] = x;
}

term add_activation(maker *m, tn_dims shape) {
    if (!m->codes) return add_argument(m, "~[%s]", list_of(&shape).text);
    const tn_dtype codes = pick_codes(m);
    const int lowest = lowest_code(codes);
    term x = {.scale = (float)pick_real(m, 0.01, 0.02), .codes = codes};
    x.zero_point = lowest + (int)(chance(m, 30) ? PICK(m, int, 0, 128) : pick_between(m, 90, 170));
    int low = lowest, high = lowest + (tn_dtype_bits(codes) == 8 ? 255 : 400);
    if (m->spread == SPREAD_COARSE) {
        x.scale = (float)(x.scale * 37);
        x.zero_point = lowest + (int)pick_between(m, 3, 252);
        low = x.zero_point - 3;
        high = x.zero_point + 3;
    } else if (m->spread == SPREAD_LOPSIDED) {
        x.zero_point = lowest;
        low = lowest + LOPSIDED_CODE - 34;
        high = lowest + LOPSIDED_CODE + 34;
    }
    const term made =
        add_argument(m, "~%s[%s]:%d..%d", tn_dtype_name(codes), list_of(&shape).text, low, high);
    memcpy(x.name, made.name, sizeof x.name);
    x.shape = made.shape;
    return x;
}

term as_real(maker *m, term x) {
    term real = x;
    if (x.scale > 0) add_conversion(m, &real, "dequantize", x, x);
    return real;
}

static bool may_share_weight(maker *m, const tn_dims *shape) {
    return m->last_weight.stored.name[0] == '$' &&
           tn_dims_equal(&m->last_weight.stored.shape, shape) && chance(m, 40);
}

/* The bias, of values about 1 beyond `middle`, has the scale of the products or else stays f32. */
static term add_quantised_bias(maker *m, int64_t filters, const double *products, int64_t count,
                               double typical, double middle) {
    term bias = {.name = "-"};
    if (middle == 0 && chance(m, 15)) return bias;
    if (typical <= 0 || (middle == 0 && chance(m, 15)))
        return add_argument(m, "[%lld]:-1..1", (long long)filters);
    const double reach = fmax(1, 1 / typical), offset = middle == 0 && is_odd(m) ? reach / 2 : 0;
    const tn_dims each = count ? TN_DIMS(count) : TN_DIMS();
    const term sums =
        add_argument(m, "i32[%lld]:%.0f..%.0f", (long long)filters, middle - reach, middle + reach);
    const term scales = add_scales(m, products, count);
    const term origins = offset > 0 || chance(m, 50)
                             ? add_argument(m, "i32[%s]:0..%.0f", list_of(&each).text, offset)
                             : (term){.name = "-"};
    add_call(m, &bias, "dequantize %s %s %s dim=0", sums.name, scales.name, origins.name);
    return bias;
}

static void add_quantised_weights(maker *m, tn_dims shape, int dim, int64_t depth, term *weight,
                                  term *bias) {
    if (shape.size[!dim] == shape.size[dim] && chance(m, 12)) dim = !dim;
    const int64_t filters = shape.size[dim], count = chance(m, 65) ? filters : 0;
    const bool is_lopsided = m->spread == SPREAD_LOPSIDED && bias && m->x.scale > 0;
    const bool is_coarse = m->spread == SPREAD_COARSE, has_dead_channels = count && chance(m, 20);
    /* The deviation of a product of two codes, times the input's scale. */
    const double product = is_lopsided ? 126 * 20 * m->x.scale : is_coarse ? 1.7 : 88;
    const double typical = 1 / (product * sqrt((double)depth));
    const double input =
        m->x.scale * (!is_lopsided && chance(m, 10) ? PICK(m, double, 1.75, 0.25) : 1);
    double *scales = tn_scope_alloc(m->scope, 2 * (size_t)filters, sizeof *scales);
    for (int64_t c = 0; scales && c < filters; c++) {
        const double decades = has_dead_channels && chance(m, 40) ? pick_real(m, 1, 12) : 0;
        scales[c] = (float)(typical * pick_real(m, 0.5, 1.5) * pow(10, -decades));
        scales[filters + c] = (float)(scales[c] * input);
    }

    struct last_weight *own = &m->last_weight;
    const int end = chance(m, 60) ? -128 : 124; /* of a lopsided one's four codes */
    if (!may_share_weight(m, &shape)) {
        own->is_signed = chance(m, 75);
        own->is_symmetric = is_lopsided || is_coarse || (own->is_signed && chance(m, 80));
        const int low = is_lopsided                          ? end
                        : is_coarse                          ? -2
                        : own->is_symmetric && chance(m, 50) ? -127
                                                             : -128;
        const int high = is_lopsided ? end + 3
                         : is_coarse ? 2
                                     : 127,
                  shift = own->is_signed ? 0 : 128;
        own->stored = add_argument(m, "%s[%s]:%d..%d", own->is_signed ? "i8" : "u8",
                                   list_of(&shape).text, shift + low, shift + high);
    }
    const int middle = own->is_signed ? 0 : 128, reach = own->is_symmetric ? 0 : 15;
    const tn_dims each = count ? TN_DIMS(count) : TN_DIMS();
    const term zeros = own->is_symmetric && own->is_signed && chance(m, 40)
                           ? (term){.name = "-"}
                           : add_argument(m, "%s[%s]:%d..%d", own->is_signed ? "i8" : "u8",
                                          list_of(&each).text, middle - reach, middle + reach);
    const term factors = add_scales(m, scales, count);
    add_call(m, weight, "dequantize %s %s %s dim=%d", own->stored.name, factors.name, zeros.name,
             chance(m, 80) ? dim : dim - shape.rank);
    if (bias && scales)
        *bias = add_quantised_bias(m, filters, scales + filters, count, typical * input,
                                   is_lopsided ? -(double)depth * LOPSIDED_CODE * (end + 1.5) : 0);
}

void add_weights(maker *m, tn_dims shape, int dim, int64_t depth, term *weight, term *bias) {
    *weight = (term){.name = "-"};
    if (bias) *bias = *weight;
    if (depth > m->longest_sum) m->longest_sum = depth;
    if (m->codes) {
        add_quantised_weights(m, shape, dim, depth, weight, bias);
        return;
    }
    const double reach = 1.5 / sqrt((double)depth);
    if (!may_share_weight(m, &shape))
        m->last_weight.stored = add_argument(m, "%s[%s]:%.4g..%.4g", chance(m, 6) ? "~" : "",
                                             list_of(&shape).text, -reach, reach);
    *weight = m->last_weight.stored;
    if (bias && chance(m, 75))
        *bias = add_argument(m, "%s[%lld]", chance(m, 6) ? "~" : "", (long long)shape.size[dim]);
}

void set_activation(maker *m, term y, double spread) {
    if (!m->codes || m->ends_in_floats) {
        remember(m, y);
        return;
    }
    /* A quantiser leaves a relu to the zero point, unless the range has to be symmetric. */
    if (chance(m, 12))
        add_call(m, &y, "relu %s", y.name);
    else if (chance(m, 12))
        add_call(m, &y, "clamp %s (%g) (%g)", y.name, PICK(m, double, 0, 0, -0.75) * spread,
                 1.25 * spread);
    term by = {.scale = (float)(spread * pick_real(m, 0.012, 0.04)), .codes = pick_codes(m)};
    by.zero_point = lowest_code(by.codes) +
                    (int)(chance(m, 35) ? PICK(m, int, 0, 128) : pick_between(m, 60, 190));
    /* Quantisers give what only moves or picks elements the scale of its input. */
    if (m->x.scale > 0 && chance(m, 15) && fabs(log(m->x.scale / by.scale)) < 1) by = m->x;
    if (add_conversion(m, &y, "quantize", y, by)) {
        y.scale = by.scale;
        y.zero_point = by.zero_point;
        y.codes = by.codes;
    }
    remember(m, y);
}

static double growth_of(tn_tensor *first, tn_tensor *second) {
    return first ? (double)(tn_numel(second) - tn_numel(first)) / OTHER_N : 0;
}

/* The N at which the smallest value that grows with it has over 2^16 elements, as far as the
 * reference can afford that. */
static int64_t large_n(maker *m) {
    const struct sketch *a = &m->sketches[0], *b = &m->sketches[1];
    double least = INFINITY, most = 0;
    for (int i = -1; i < m->recipe->step_count; i++) {
        const double growth = i < 0 ? growth_of(a->arguments[0], b->arguments[0])
                                    : growth_of(a->steps[i], b->steps[i]);
        if (growth > 0) least = fmin(least, growth);
        most = fmax(most, growth);
    }
    if (most <= 0) return m->n;
    /* Where N counts twice, the work grows with its square. */
    for (int i = 0; i < m->recipe->step_count; i++) {
        int swept = 0;
        for (int d = 0; d < tn_ndim(a->steps[i]); d++)
            swept += tn_size(a->steps[i], d) != tn_size(b->steps[i], d);
        if (swept > 1) return 259;
    }
    const double wanted = PAST_16_BITS / (m->bulk == BULK_LONG ? fmin(least, 1) : least);
    const double affordable = fmin(MOST_ELEMENTS, MOST_PRODUCTS / (double)m->longest_sum) / most;
    return (int64_t)fmax((double)m->n, fmin(wanted + pick_real(m, 0, 9), affordable));
}

/* Inner values that are outputs too. A quantised graph mostly gives only integers. */
static uint32_t pick_exposed(maker *m) {
    uint32_t exposed = 0;
    const int percent = PICK(m, int, 0, 0, 0, 0, 0, 0, 35, 35, 100);
    for (int i = 0, count = 0; i + 1 < m->recipe->step_count && i < EXPOSABLE_STEPS && count < 6;
         i++) {
        const bool is_usual = !m->codes || m->recipe->steps[i].op == tn_op_find("quantize");
        if (!chance(m, is_usual ? percent : percent / 10)) continue;
        exposed |= 1U << i;
        count++;
    }
    return exposed;
}

static void choose_trial(maker *m, trial *t) {
    const bool is_large = m->bulk >= BULK_LARGE;
    t->recipe = m->recipe;
    t->n = is_large ? large_n(m) : m->n;
    t->tier = m->bulk == BULK_SMALL ? TIER_BASIC : TIER_LARGE;
    t->route = chance(m, 45) ? ROUTE_UNKNOWN : ROUTE_CONSTANTS;
    t->exposed = pick_exposed(m);
    if (chance(m, 40)) t->layout = (layout)pick_between(m, LAYOUT_OFFSET, LAYOUT_COUNT - 1);
    t->mixed = chance(m, 25);
    t->from_host = chance(m, 25);
    if (!m->codes && !is_large && !m->recipe->arguments[0].ranged && chance(m, 12))
        t->values = PICK(m, value_kind, VALUES_TIED, VALUES_NAN, VALUES_NAN, VALUES_INFINITY,
                         VALUES_MINUS_INFINITY);
}

bool generate_trial(tn_scope *s, const subject *backend, const suite *u, int number, uint32_t seed,
                    trial *t) {
    maker m = {s, backend, tn_scope_alloc(s, 1, sizeof *m.recipe), seed, .longest_sum = 1};
    step *steps = tn_scope_alloc(s, MAX_STEPS, sizeof *steps);
    if (!steps) return false;
    m.recipe->steps = steps;
    for (const char *letter = u->name; *letter; letter++)
        m.state = m.state * 131 + (uint8_t)*letter;
    m.state = scramble(m.state + scramble((uint64_t)number));
    *t = (trial){.is_generated = true, .seed = (uint32_t)pick_between(&m, 1, INT32_MAX)};

    m.bulk = number % 16 == 13  ? BULK_LONG
             : number % 8 == 5  ? BULK_LARGE
             : number % 16 == 7 ? BULK_DEEP
             : number % 8 == 3  ? BULK_WIDE
                                : BULK_SMALL;
    m.n = PICK(&m, int64_t, 1, 2, 3, 5, 7, 8, 9, 12, 17);
    if (m.bulk >= BULK_LARGE) m.n = 24;
    if (m.bulk == BULK_WIDE) m.n = pick_between(&m, 17, 40);
    if (!u->family && m.n < 3) m.n = 3; /* which the operators' cases count on */
    if (u->is_quantised) m.codes = chance(&m, 50) ? TN_U8 : TN_I8;
    for (int i = 0; i < 2; i++)
        m.sketches[i] = (struct sketch){tn_record(backend->oracle), m.n + i * OTHER_N,
                                        USUAL_M + 2 * i * OTHER_N, .steps = {0}};
    const char *name = strchr(u->name, '.') + 1;
    (u->family ? u->family->make : make_from_cases)(&m, name);

    const bool is_made = m.recipe->step_count > 0 && m.recipe->arguments[0].variable;
    if (is_made) choose_trial(&m, t);
    for (int i = 0; i < 2; i++) tn_scope_free(m.sketches[i].recording);
    return is_made && tn_scope_status(s) == TN_OK;
}
