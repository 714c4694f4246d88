/* Generates the trials of an operator from its flags and cases, and those of a pattern. */
#include "conformance/suite.h"

#include <stdio.h>
#include <string.h>

#include "conformance/maker.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define PATTERN_PREFIX "fuse."

/* 1, and both sides of the vector widths 4, 8, 16 and 64. */
static const int64_t swept_sizes[] = {1, 3, 8, 15, 16, 17, 33, 67};

bool has_kernels(const tn_op *op) {
    const tn_op_def *def = tn_op_definition(op);
    return !def->view && !(def->flags & TN_OP_EVALUATED);
}

static bool has_family(const tn_op *op) {
    for (const family *f = families; f->name; f++)
        if (strcmp(f->name, tn_op_name(op)) == 0) return true;
    return false;
}

/* Counts `index` down through the generated suites, and gives true on reaching one. */
static bool find_generated(int *index, suite *found) {
    for (int quantised = 0; quantised < 2; quantised++)
        for (const family *f = families; f->name; f++) {
            if ((quantised && !f->quantised) || (*index)-- > 0) continue;
            *found = (suite){.is_generated = true,
                             .is_quantised = quantised,
                             .family = f,
                             .head = tn_op_find(f->name)};
            snprintf(found->name, sizeof found->name, "%s.%s", quantised ? "qdq" : "graph",
                     f->name);
            return true;
        }
    const tn_op *op;
    for (int i = 0; (op = tn_op_at(i)); i++) {
        if (!has_kernels(op) || tn_op_definition(op)->flags & TN_OP_IMPURE || has_family(op) ||
            (*index)-- > 0)
            continue;
        *found = (suite){.is_generated = true, .head = op};
        snprintf(found->name, sizeof found->name, "graph.%s", tn_op_name(op));
        return true;
    }
    return false;
}

bool suite_at(int index, suite *found) {
    *found = (suite){0};
    for (int i = 0; (found->op = tn_op_at(i)); i++) {
        if (!has_kernels(found->op) || index-- > 0) continue;
        snprintf(found->name, sizeof found->name, "%s", tn_op_name(found->op));
        return true;
    }
    for (const named_text *pattern = fusion_patterns; pattern->name; pattern++) {
        if (index-- > 0) continue;
        snprintf(found->name, sizeof found->name, PATTERN_PREFIX "%s", pattern->name);
        return true;
    }
    if (find_generated(&index, found)) return true;
    for (int i = 0; (found->op = tn_op_at(i)); i++) {
        if (tn_op_definition(found->op)->flags & TN_OP_STOPS_GRADIENT || index-- > 0) continue;
        snprintf(found->name, sizeof found->name, "gradient.%s", tn_op_name(found->op));
        return found->of_gradient = true;
    }
    return false;
}

static const char *text_named(const named_text *list, const char *name) {
    while (list->name && strcmp(list->name, name) != 0) list++;
    return list->text;
}

static bool is_elementwise(const recipe *r) {
    return r->step_count == 1 && (tn_op_definition(r->steps[0].op)->flags & TN_OP_ELEMENTWISE);
}

bool trial_takes(const trial *t, tn_dtype dtype) {
    const recipe *r = t->recipe;
    tn_dtypes set = r->dtypes ? r->dtypes : tn_op_definition(r->steps[0].op)->dtypes;
    if (set == 0) set = TN_DTYPES_COMPUTE;
    if (r->step_count > 1 && !r->dtypes) set = TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F16);

    if (t->route >= ROUTE_DIFFERENCES)
        return tn_dtype_in(dtype, set) &&
               dtype == (t->route == ROUTE_DIFFERENCES ? TN_F64 : TN_F32);

    /* Where the dtype under test changes nothing, one will do. */
    bool matters = false;
    for (int i = 0; i < r->argument_count; i++) matters |= !r->arguments[i].dtype;
    if (!matters || t->tier == TIER_ORDEALS)
        set = tn_dtype_in(TN_F32, set) ? TN_DTYPE_BIT(TN_F32) : set & (~set + 1);

    tn_dtype first = r->argument_count && r->arguments[0].dtype ? r->arguments[0].dtype : dtype;
    if (t->values == VALUES_EXTREME && !tn_dtype_in(first, TN_DTYPES_INTEGER)) return false;
    if (t->values >= VALUES_NAN && !tn_dtype_in(first, TN_DTYPES_FLOAT)) return false;
    return tn_dtype_in(dtype, set);
}

static void add_trial(tn_scope *s, suite *u, trial t) {
    if (u->count == u->capacity) {
        trial *more = tn_scope_alloc(s, 2 * (size_t)u->capacity + 64, sizeof *more);
        if (!more) return;
        if (u->count) memcpy(more, u->trials, (size_t)u->count * sizeof *more);
        u->trials = more;
        u->capacity = 2 * u->capacity + 64;
    }
    if (t.route == ROUTE_CONSTANTS || t.route == ROUTE_UNKNOWN) t.ordeals |= ORDEAL_AGAIN;
    u->trials[u->count++] = t;
}
#define ADD(...) add_trial(s, u, (trial){.recipe = r, __VA_ARGS__})

static int swept_total(const recipe *r) {
    int count = 0;
    for (int i = 0; i < r->argument_count; i++) count += swept_count(&r->arguments[i]);
    return count;
}

static bool has_data(const recipe *r) { return r->argument_count > 0 && r->arguments[0].variable; }

bool trial_has_data(const trial *t) { return has_data(t->recipe); }

/* An odd N that makes the largest argument about `elements`. Where N occurs twice, the work or the
 * output may grow with its square. */
static int64_t size_for(const recipe *r, int64_t elements) {
    int64_t n = swept_total(r) > 1 && !is_elementwise(r) ? 259 : elements + 3;
    for (int i = 0; i < r->argument_count; i++) {
        for (; n > 67; n = n / 2 | 1) {
            tn_dims shape = shape_with(&r->arguments[i], n);
            int64_t count = tn_dims_product(&shape);
            if (count != TN_UNKNOWN && count <= elements + elements / 2) break;
        }
    }
    return n;
}

static void add_sizes(tn_scope *s, suite *u, const recipe *r) {
    for (int i = 0; i < (swept_total(r) ? COUNT_OF(swept_sizes) : 1); i++) ADD(.n = swept_sizes[i]);
    if (swept_total(r)) ADD(.n = 0, .tier = TIER_VARIED);
}

static void add_layouts(tn_scope *s, suite *u, const recipe *r) {
    if (!has_data(r)) return;
    for (layout l = LAYOUT_OFFSET; l < LAYOUT_COUNT; l++) {
        bool reorders = l == LAYOUT_TRANSPOSED || l == LAYOUT_CHANNELS_LAST;
        ADD(.n = 19, .tier = TIER_VARIED, .layout = l, .route = reorders ? ROUTE_CALL : ROUTE_INTO);
        if (reorders || r->argument_count > 1)
            ADD(.n = 35, .tier = TIER_VARIED, .layout = l, .mixed = true);
    }
}

static void add_plans(tn_scope *s, suite *u, const recipe *r) {
    if (!has_data(r)) return;
    ADD(.n = 17, .route = ROUTE_CONSTANTS, .ordeals = ORDEAL_GUARDS);
    ADD(.n = 9, .tier = TIER_VARIED, .route = ROUTE_PLAN, .layout = LAYOUT_TRANSPOSED);
    ADD(.n = 18, .tier = TIER_VARIED, .route = ROUTE_UNKNOWN, .layout = LAYOUT_OFFSET);
    if (r->argument_count > 1)
        ADD(.n = 33, .tier = TIER_VARIED, .route = ROUTE_CONSTANTS, .layout = LAYOUT_TRANSPOSED);
}

static void add_edge_values(tn_scope *s, suite *u, const recipe *r, route way) {
    if (!has_data(r) || r->arguments[0].ranged || r->arguments[0].reals) return;
    ADD(.n = 21, .tier = TIER_VARIED, .route = way, .values = VALUES_TIED);
    for (value_kind v = VALUES_EXTREME; v <= VALUES_MINUS_INFINITY; v++)
        ADD(.n = 21, .tier = TIER_VARIED, .route = way, .values = v);
}

/* The trials that take long, which the first recipe with an N stands for. */
static void add_heavy(tn_scope *s, suite *u, const recipe *r) {
    ADD(.n = size_for(r, 1 << 17), .tier = TIER_LARGE, .ordeals = ORDEAL_BACKLOG);
    if (!has_data(r)) return;
    ADD(.n = 35, .tier = TIER_VARIED, .route = ROUTE_OVERWRITE);
    ADD(.n = size_for(r, 1 << 12), .tier = TIER_ORDEALS, .route = ROUTE_CONSTANTS,
        .ordeals = ORDEAL_THREADS | ORDEAL_GUARDS);
    ADD(.n = 18, .tier = TIER_ORDEALS, .route = ROUTE_UNKNOWN,
        .ordeals = ORDEALS_OF_STATE | ORDEAL_LEAKS);
    ADD(.n = 18, .tier = TIER_ORDEALS, .route = ROUTE_CALL,
        .ordeals = ORDEALS_OF_STATE | ORDEAL_LEAKS);
}

/* `model` with other shapes for its drawn arguments; the last shape serves all that remain. */
static const recipe *reshaped(tn_scope *s, const recipe *model, const tn_dims *shapes, int count) {
    recipe *r = tn_scope_alloc(s, 1, sizeof *r);
    if (!r) return model;
    *r = *model;
    r->text = NULL;
    for (int i = 0, next = 0; i < r->argument_count; i++) {
        if (r->arguments[i].host || r->arguments[i].reals) continue;
        r->arguments[i].shape = shapes[next];
        if (next + 1 < count) next++;
    }
    return r;
}
#define RESHAPED(...)                                                                              \
    reshaped(s, model, (tn_dims[]){__VA_ARGS__}, COUNT_OF(((tn_dims[]){__VA_ARGS__})))

/* `model` gives the dtypes, ranges and attributes; only the first model gets every shape. */
static void add_elementwise(tn_scope *s, suite *u, const recipe *model, bool first) {
    const recipe *r = RESHAPED(TN_DIMS(SWEPT));
    if (first) add_sizes(s, u, r);
    ADD(.n = 131, .values = VALUES_WIDE);
    ADD(.n = 27 * 27, .tier = TIER_VARIED, .values = VALUES_SPECIAL);
    if (!first) return;
    ADD(.n = 37, .tier = TIER_VARIED, .route = ROUTE_IN_PLACE);
    add_heavy(s, u, r);
    r = RESHAPED(TN_DIMS());
    ADD(.tier = TIER_VARIED);
    r = RESHAPED(TN_DIMS(2, 0, 3));
    ADD(.tier = TIER_VARIED);
    r = RESHAPED(TN_DIMS(2, 3, 2, SWEPT));
    add_layouts(s, u, r);
    add_plans(s, u, r);
    if (model->argument_count < 2) return;

    const recipe *broadcasts[] = {
        RESHAPED(TN_DIMS(3, SWEPT), TN_DIMS(SWEPT)),
        RESHAPED(TN_DIMS(3, SWEPT), TN_DIMS(3, 1)),
        RESHAPED(TN_DIMS(SWEPT), TN_DIMS()),
        RESHAPED(TN_DIMS(), TN_DIMS(SWEPT)),
        RESHAPED(TN_DIMS(SWEPT, 1), TN_DIMS(1, 5), TN_DIMS(2, 1, 1)),
        RESHAPED(TN_DIMS(2, SWEPT, 3, 3), TN_DIMS(SWEPT, 1, 1)),
        RESHAPED(TN_DIMS(2, 1, 2, 1, 2, 1, SWEPT), TN_DIMS(2, 1, 2, 1, 2, 1)),
    };
    for (int i = 0; i < COUNT_OF(broadcasts); i++) {
        r = broadcasts[i];
        ADD(.n = 19, .tier = TIER_VARIED);
    }
    r = broadcasts[0];
    ADD(.n = 22001, .tier = TIER_LARGE, .layout = LAYOUT_PADDED);
}

/* A call of an elementwise operator with nothing but its required inputs. */
static recipe *plainest_call(tn_scope *s, const tn_op *op) {
    char text[MAX_OPERANDS * 16] = "", word[64];
    for (int i = 0; i < MAX_OPERANDS && input_word(op, i, word, sizeof word); i++) {
        if (strchr(word, '#') && !strchr(word, '?')) return NULL;
        const char *input = strchr(word, '?') ? "-" : "[N]";
        size_t used = strlen(text);
        snprintf(text + used, sizeof text - used, "%s%s ",
                 strcmp(word, "condition") == 0 ? "bool" : "", input);
        if (strchr(word, '*') && i > 0) break;
    }
    return parse_recipes(s, op, text);
}

const recipe *cases_of(tn_scope *s, const tn_op *op) {
    const tn_op_def *def = tn_op_definition(op);
    recipe *plainest = def->flags & TN_OP_ELEMENTWISE ? plainest_call(s, op) : NULL;
    recipe *declared = parse_recipes(s, op, def->cases);
    if (plainest) plainest->next = declared;
    return plainest ? plainest : declared;
}

static void add_operator(tn_scope *s, suite *u) {
    const tn_op_def *def = tn_op_definition(u->op);
    u->declared = parse_recipes(s, u->op, def->cases);
    if (def->flags & TN_OP_ELEMENTWISE) {
        const recipe *plainest = plainest_call(s, u->op);
        if (plainest) add_elementwise(s, u, plainest, true);
        for (const recipe *r = u->declared; r; r = r->next) {
            ADD(.n = 17);
            add_elementwise(s, u, r, !plainest && r == u->declared);
        }
        return;
    }

    const recipe *heavy = NULL;
    for (const recipe *r = u->declared; r; r = r->next) {
        add_sizes(s, u, r);
        add_plans(s, u, r);
        add_layouts(s, u, r);
        add_edge_values(s, u, r, ROUTE_INTO);
        if (!heavy && swept_total(r))
            heavy = r;
        else if (swept_total(r))
            ADD(.n = size_for(r, 1 << 13), .tier = TIER_LARGE);
    }
    if (u->declared) add_heavy(s, u, heavy ? heavy : u->declared);
    for (const recipe *r = parse_recipes(s, u->op, text_named(model_cases, u->name)); r;
         r = r->next) {
        ADD(.tier = TIER_LARGE, .layout = LAYOUT_CHANNELS_LAST);
        ADD(.tier = TIER_LARGE, .route = ROUTE_CONSTANTS);
    }
}

static void add_gradient_routes(tn_scope *s, suite *u, const recipe *r) {
    for (route way = ROUTE_DIFFERENCES; way <= ROUTE_GRADIENT_UNKNOWN; way++)
        ADD(.n = 5, .route = way);
}

static void add_gradient(tn_scope *s, suite *u) {
    const tn_op_def *def = tn_op_definition(u->op);
    const recipe *model = def->flags & TN_OP_ELEMENTWISE ? plainest_call(s, u->op) : NULL;
    if (model) add_gradient_routes(s, u, model);
    if (model && model->argument_count > 1)
        add_gradient_routes(s, u, RESHAPED(TN_DIMS(3, 1), TN_DIMS(2, 1, SWEPT), TN_DIMS()));
    for (const recipe *r = parse_recipes(s, u->op, def->cases); r; r = r->next)
        add_gradient_routes(s, u, r);
}

static void add_pattern(tn_scope *s, suite *u) {
    const char *text = text_named(fusion_patterns, u->name + strlen(PATTERN_PREFIX));
    u->declared = parse_recipes(s, NULL, text);
    for (const recipe *r = u->declared; r; r = r->next) {
        ADD(.n = 1, .tier = TIER_VARIED, .route = ROUTE_CONSTANTS);
        ADD(.n = 16, .route = ROUTE_CONSTANTS);
        ADD(.n = 5, .route = ROUTE_PLAN);
        add_plans(s, u, r);
        add_edge_values(s, u, r, ROUTE_CONSTANTS);
        ADD(.n = 7, .tier = TIER_VARIED, .route = ROUTE_CONSTANTS, .layout = LAYOUT_CHANNELS_LAST,
            .mixed = true);
        for (int i = 0; i + 1 < r->step_count; i++)
            ADD(.n = 7, .tier = TIER_VARIED, .route = ROUTE_CONSTANTS, .exposed = 1U << i);
        ADD(.n = 7, .tier = TIER_VARIED, .route = ROUTE_UNKNOWN, .exposed = ~0U);
    }
    const recipe *r = u->declared;
    if (!r) return;
    ADD(.n = size_for(r, 1 << 14), .tier = TIER_LARGE, .route = ROUTE_CONSTANTS);
    ADD(.n = 35, .tier = TIER_ORDEALS, .route = ROUTE_CONSTANTS, .ordeals = ORDEAL_THREADS);
    ADD(.n = 9, .tier = TIER_ORDEALS, .route = ROUTE_UNKNOWN,
        .ordeals = ORDEALS_OF_STATE | ORDEAL_LEAKS);
}

/* Earlier tiers first, since they decide whether later ones run. Before all come the plans, which
 * show whether a backend that declines eager calls claims them instead. */
static int turn_of(const trial *t) {
    return t->tier == TIER_BASIC && t->route >= ROUTE_PLAN && t->route <= ROUTE_UNKNOWN
               ? -1
               : (int)t->tier;
}
static void sort_by_tier(tn_scope *s, suite *u) {
    suite sorted = {0};
    for (int turn = -1; turn <= TIER_ORDEALS; turn++)
        for (int i = 0; i < u->count; i++)
            if (turn_of(&u->trials[i]) == turn) add_trial(s, &sorted, u->trials[i]);
    u->trials = sorted.trials;
    u->capacity = sorted.capacity;
    u->count = sorted.count;
}

tn_status suite_fill(tn_scope *s, suite *u) {
    if (u->of_gradient)
        add_gradient(s, u);
    else if (u->op)
        add_operator(s, u);
    else if (!u->is_generated)
        add_pattern(s, u);
    sort_by_tier(s, u);
    return tn_scope_status(s);
}
