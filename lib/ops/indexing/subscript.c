/* A subscript in NumPy's notation, turned into views and a selection by tensors. */
#include "lib/ops/indexing/selection.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_TERMS = 2 * TN_MAX_RANK + 1 };

typedef struct term {
    enum { INTEGER, SLICE, ELLIPSIS, NEW_DIM, TENSOR } kind;
    int64_t start, end, step;
    tn_tensor *tensor;
} term;

typedef struct terms {
    bool only_views; /* tensors, lists and negative steps are refused */
    tn_tensor *const *tensors;
    int tensor_count;
    term at[MAX_TERMS];
    int count;
    int skipped; /* the dimensions that the ellipsis stands for */
} terms;

static void skip_spaces(const char **text) { *text += strspn(*text, " \t\r\n"); }

/* Moves past `word` if it comes next. */
static bool take(const char **text, const char *word) {
    skip_spaces(text);
    if (strncmp(*text, word, strlen(word)) != 0) return false;
    *text += strlen(word);
    return true;
}

/* Moves past an integer if one comes next. One that is too large is clamped. */
static bool take_integer(const char **text, int64_t *value) {
    skip_spaces(text);
    const char *digits = *text + (**text == '-' || **text == '+');
    if (*digits < '0' || *digits > '9') return false;
    char *end;
    *value = strtoimax(*text, &end, 10);
    *text = end;
    return true;
}

/* After the "[" of a list of integers: that list. */
static tn_tensor *take_list(tn_scope *s, const char **text) {
    int64_t *values = tn_scope_alloc(s, strlen(*text) / 2 + 1, sizeof *values);
    int count = 0;
    bool more = values != NULL;
    while (more && take_integer(text, &values[count])) {
        count++;
        more = take(text, ",");
    }
    if (!take(text, "]"))
        tn_fail(s, TN_ERROR_ARGUMENT, "a list takes integers and then ], not \"%.20s\"", *text);
    return tn_ints(s, values, count);
}

static bool take_slice_or_integer(const char **text, term *t) {
    const bool has_start = take_integer(text, &t->start);
    if (!take(text, ":")) {
        t->kind = INTEGER;
        return has_start;
    }
    const bool has_end = take_integer(text, &t->end);
    if (take(text, ":")) take_integer(text, &t->step);
    if (t->step < 0 && !has_start) t->start = -1;
    if (t->step < 0 && !has_end) t->end = INT64_MIN;
    return true;
}

static bool take_term(tn_scope *s, terms *all, const char **text, term *t) {
    *t = (term){SLICE, 0, INT64_MAX, 1, NULL};
    if (take(text, "...")) {
        t->kind = ELLIPSIS;
    } else if (take(text, "None")) {
        t->kind = NEW_DIM;
    } else if (!all->only_views && take(text, "?")) {
        if (all->tensor_count-- < 1 || !all->tensors)
            tn_fail(s, TN_ERROR_ARGUMENT, "there are more ? than tensors");
        else if (*all->tensors++ != TN_NONE)
            *t = (term){.kind = TENSOR, .step = 1, .tensor = all->tensors[-1]};
    } else if (!all->only_views && take(text, "[")) {
        *t = (term){.kind = TENSOR, .step = 1, .tensor = take_list(s, text)};
    } else {
        return take_slice_or_integer(text, t);
    }
    return true;
}

/* A last comma is allowed. So are brackets round the terms of a view, if a slice shows that they
 * are no list. */
static void parse(tn_scope *s, terms *all, const char *text) {
    bool bracketed = all->only_views && strchr(text, ':') && take(&text, "["), more = true;
    while (more && all->count < MAX_TERMS && take_term(s, all, &text, &all->at[all->count])) {
        all->count++;
        more = take(&text, ",");
    }
    bool closed = !bracketed || take(&text, "]");
    skip_spaces(&text);
    if (all->count == MAX_TERMS && more)
        tn_fail(s, TN_ERROR_INDEX, "too many indices");
    else if (all->only_views && (*text == '[' || *text == '?'))
        tn_fail(s, TN_ERROR_ARGUMENT,
                "a list or tensor of indices is not taken, since no view can pick them; use "
                "tn_index_by or tn_index_select, or for one index to each dimension leave out the "
                "brackets");
    else if (*text)
        tn_fail(s, TN_ERROR_ARGUMENT,
                "expected integers, slices (start:end:step), ... or None with commas between, at "
                "\"%.20s\"",
                text);
    else if (!closed)
        tn_fail(s, TN_ERROR_ARGUMENT, "the bracket is not closed");
    else if (all->tensor_count != 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "there are more tensors than ?");
}

/* How many of the indexed tensor's dimensions a term stands for. */
static int dims_used(const terms *all, const term *t) {
    if (t->kind == ELLIPSIS) return all->skipped;
    if (t->kind == TENSOR && tn_dtype_of(t->tensor) == TN_BOOL) return tn_ndim(t->tensor);
    return t->kind != NEW_DIM;
}

/* Gives how many dimensions of `x` the terms stand for. */
static int check_terms(tn_scope *s, tn_tensor *x, terms *all) {
    int ellipses = 0, used = 0;
    for (const term *t = all->at; t < all->at + all->count; t++) {
        if (t->kind == TENSOR) check_tensor(s, "an index", t->tensor);
        ellipses += t->kind == ELLIPSIS;
        used += dims_used(all, t);
        if (t->step < 1 && all->only_views)
            tn_fail(s, TN_ERROR_ARGUMENT, "a step must be positive; tn_flip reverses a tensor");
        if (t->step == 0) tn_fail(s, TN_ERROR_ARGUMENT, "a step cannot be 0");
    }
    tn_dims shape = tn_shape(x);
    if (ellipses > 1) tn_fail(s, TN_ERROR_ARGUMENT, "there may be only one ...");
    if (used > shape.rank)
        tn_fail(s, TN_ERROR_INDEX, "%d indices are too many for %s", used,
                tn_dims_text(&shape).text);
    all->skipped = shape.rank - used;
    return ellipses ? shape.rank : used;
}

/* PyTorch goes from the first term on, so the last one that makes a view names the result. */
static const char *name_of_last(const terms *all) {
    static const char *const names[] = {[INTEGER] = "SelectBackward0",
                                        [SLICE] = "SliceBackward0",
                                        [NEW_DIM] = "UnsqueezeBackward0"};
    int count = all->count;
    while (count > 0 && all->at[count - 1].kind == ELLIPSIS) count--;
    return count > 0 ? names[all->at[count - 1].kind] : "AliasBackward0";
}

/* The bound after this one, where -1 is the last element. */
static int64_t after(int64_t bound) {
    return bound == -1 || bound == INT64_MAX ? INT64_MAX : bound + 1;
}

/* The view that the integers, slices and None give. A slice with a negative step only keeps its
 * range. It goes from the last term back, so that messages count dimensions as the caller does. */
static tn_tensor *take_views(tn_scope *s, tn_tensor *x, terms *all, const char *text) {
    if (!text) tn_fail(s, TN_ERROR_ARGUMENT, "the subscript is NULL");
    if (!check_tensor(s, "the indexed tensor", x)) return NULL;
    parse(s, all, text);
    int dim = check_terms(s, x, all);
    for (int i = all->count - 1; i >= 0; i--) {
        const term *t = &all->at[i];
        dim -= dims_used(all, t);
        if (t->kind == INTEGER) x = tn_select(s, x, dim, t->start);
        if (t->kind == NEW_DIM) x = tn_unsqueeze(s, x, dim);
        if (t->kind != SLICE) continue;
        if (t->step < 0)
            x = tn_slice(s, x, dim, after(t->end), after(t->start), 1);
        else if (all->only_views || t->start != 0 || t->end != INT64_MAX || t->step != 1)
            x = tn_slice(s, x, dim, t->start, t->end, t->step);
    }
    return x;
}

/* What remains to be done to the view. */
typedef struct leftover {
    tn_dims reversed; /* the dimensions that have a negative step */
    tn_tensor *flipped;
    selection chosen; /* of `flipped`, after those steps */
} leftover;

/* As in NumPy, the indices' dimensions lead if anything stands between two of the tensors and
 * integers. */
static void finish_terms(tn_scope *s, tn_tensor *view, const terms *all, leftover *rest) {
    *rest = (leftover){.flipped = view};
    int64_t steps[MAX_TERMS];
    int places[MAX_TERMS], runs = 0;
    bool is_in_run = false;
    for (int i = 0, dim = 0; i < all->count && tn_scope_status(s) == TN_OK; i++) {
        const term *t = &all->at[i];
        const bool is_advanced = t->kind == TENSOR || t->kind == INTEGER;
        runs += is_advanced && !is_in_run;
        is_in_run = is_advanced;
        places[i] = dim;
        if (t->kind == SLICE && t->step < 0) {
            steps[rest->reversed.rank] = t->step == INT64_MIN ? INT64_MAX : -t->step;
            rest->reversed.size[rest->reversed.rank++] = dim;
        }
        dim += t->kind == NEW_DIM ? 1 : t->kind == INTEGER ? 0 : dims_used(all, t);
    }
    if (rest->reversed.rank) view = rest->flipped = tn_flip(s, view, rest->reversed);
    for (int i = 0; i < rest->reversed.rank; i++)
        view = tn_slice(s, view, (int)rest->reversed.size[i], 0, INT64_MAX, steps[i]);
    rest->chosen = (selection){.x = view, .leads = runs > 1};
    for (int i = 0; i < all->count && tn_scope_status(s) == TN_OK; i++) {
        const int gained = tn_ndim(rest->chosen.x) - tn_ndim(view);
        if (all->at[i].kind == TENSOR)
            selection_add(s, &rest->chosen, places[i] + gained, all->at[i].tensor);
    }
}

static tn_tensor *conclude(tn_scope *s, uint64_t mark, const char *text, tn_tensor *result) {
    tn_fail_context(s, "index \"%.60s\"", text ? text : "");
    return tn_drop_since(s, mark, result);
}

static tn_tensor *read_subscript(tn_scope *s, tn_tensor *x, terms *all, const char *text) {
    if (tn_scope_status(s) != TN_OK) return NULL;
    uint64_t mark = tn_mark(s);
    leftover rest;
    finish_terms(s, take_views(s, x, all, text), all, &rest);
    tn_tensor *y = rest.chosen.x;
    if (rest.chosen.count) {
        y = selection_read(s, &rest.chosen);
    } else if (tn_scope_status(s) == TN_OK) {
        if (y == x) y = tn_movedim(s, x, 0, 0); /* a view of its own, even so */
        with_gradient_name(s, y, name_of_last(all));
    }
    return conclude(s, mark, text, y);
}

tn_tensor *tn_index(tn_scope *s, tn_tensor *x, const char *subscript) {
    return read_subscript(s, x, &(terms){.only_views = true}, subscript);
}

tn_tensor *tn_index_by(tn_scope *s, tn_tensor *x, const char *subscript, tn_tensor *const *indices,
                       int count) {
    return read_subscript(s, x, &(terms){.tensors = indices, .tensor_count = count}, subscript);
}

tn_tensor *tn_assign_(tn_scope *s, tn_tensor *x, const char *subscript, tn_tensor *const *indices,
                      int count, tn_tensor *values) {
    if (!check_tensor(s, "assign_", values)) return NULL;
    uint64_t mark = tn_mark(s);
    terms all = {.tensors = indices, .tensor_count = count};
    tn_tensor *view = take_views(s, x, &all, subscript);
    leftover rest;
    finish_terms(s, view, &all, &rest);
    if (tn_ndim(values) == 0) values = value_for(s, "the values", values, x);
    tn_tensor *target = rest.chosen.x;
    if (rest.chosen.count)
        selection_write(s, &rest.chosen, beside(s, tn_to(s, values, tn_dtype_of(x), NULL), x),
                        false, true);
    else
        tn_copy_(s, target, without_leading_ones(s, values, tn_ndim(target)));
    if (rest.reversed.rank) tn_copy_(s, view, tn_flip(s, rest.flipped, rest.reversed));
    return conclude(s, mark, subscript, x);
}
