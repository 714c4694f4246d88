/* tn_index: a subscript in NumPy's notation, turned into views. */
#include "lib/ops/gradient.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_TERMS = 2 * TN_MAX_RANK + 1 };

typedef struct term {
    enum { INTEGER, SLICE, ELLIPSIS, NEW_DIM } kind;
    int64_t start, end, step;
} term;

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

static bool take_term(const char **text, term *t) {
    *t = (term){SLICE, 0, INT64_MAX, 1};
    if (take(text, "...")) {
        t->kind = ELLIPSIS;
    } else if (take(text, "None")) {
        t->kind = NEW_DIM;
    } else {
        bool has_start = take_integer(text, &t->start);
        if (!take(text, ":")) {
            t->kind = INTEGER;
            return has_start;
        }
        take_integer(text, &t->end);
        if (take(text, ":")) take_integer(text, &t->step);
    }
    return true;
}

/* Gives the number of terms. A last comma is allowed, and so are brackets round them all if a slice
 * shows that they are no list. */
static int parse(tn_scope *s, const char *text, term *terms) {
    bool bracketed = strchr(text, ':') && take(&text, "["), more = true;
    int count = 0;
    while (more && count < MAX_TERMS && take_term(&text, &terms[count])) {
        count++;
        more = take(&text, ",");
    }
    bool closed = !bracketed || take(&text, "]");
    skip_spaces(&text);
    if (count == MAX_TERMS && more)
        tn_fail(s, TN_ERROR_INDEX, "too many indices");
    else if (*text == '[')
        tn_fail(
            s, TN_ERROR_ARGUMENT,
            "a list of indices is not taken, since no view can pick them; use tn_index_select, or "
            "for one index to each dimension leave out the brackets");
    else if (*text)
        tn_fail(s, TN_ERROR_ARGUMENT,
                "expected integers, slices (start:end:step), ... or None with commas between, at "
                "\"%.20s\"",
                text);
    else if (!closed)
        tn_fail(s, TN_ERROR_ARGUMENT, "the bracket is not closed");
    return count;
}

/* How many dimensions of `x` the ellipsis stands for. */
static int check_terms(tn_scope *s, tn_tensor *x, const term *terms, int count) {
    int ellipses = 0, used = 0;
    for (int i = 0; i < count; i++) {
        ellipses += terms[i].kind == ELLIPSIS;
        used += terms[i].kind == INTEGER || terms[i].kind == SLICE;
        if (terms[i].step < 1)
            tn_fail(s, TN_ERROR_ARGUMENT, "a step must be positive; tn_flip reverses a tensor");
    }
    tn_dims shape = tn_shape(x);
    if (ellipses > 1) tn_fail(s, TN_ERROR_ARGUMENT, "there may be only one ...");
    if (used > shape.rank)
        tn_fail(s, TN_ERROR_INDEX, "%d indices are too many for %s", used,
                tn_dims_text(&shape).text);
    return shape.rank - used;
}

/* PyTorch goes from the first term on, so the last one that makes a view names the result. */
static const char *name_of_last(const term *terms, int count) {
    static const char *const names[] = {[INTEGER] = "SelectBackward0",
                                        [SLICE] = "SliceBackward0",
                                        [NEW_DIM] = "UnsqueezeBackward0"};
    while (count > 0 && terms[count - 1].kind == ELLIPSIS) count--;
    return count > 0 ? names[terms[count - 1].kind] : "AliasBackward0";
}

tn_tensor *tn_index(tn_scope *s, tn_tensor *x, const char *subscript) {
    if (!subscript) tn_fail(s, TN_ERROR_ARGUMENT, "index: the subscript is NULL");
    if (!check_tensor(s, "index", x)) return NULL;
    term terms[MAX_TERMS];
    int count = parse(s, subscript, terms), skipped = check_terms(s, x, terms, count);

    /* From the last term back, so that messages count dimensions as the caller does. */
    int dim = 0;
    for (int i = 0; i < count; i++)
        dim += terms[i].kind == ELLIPSIS ? skipped : terms[i].kind != NEW_DIM;
    uint64_t mark = tn_mark(s);
    tn_tensor *view = x;
    for (int i = count - 1; i >= 0; i--) {
        const term *t = &terms[i];
        switch (t->kind) {
        case INTEGER: view = tn_select(s, view, --dim, t->start); break;
        case SLICE: view = tn_slice(s, view, --dim, t->start, t->end, t->step); break;
        case ELLIPSIS: dim -= skipped; break;
        case NEW_DIM: view = tn_unsqueeze(s, view, dim); break;
        }
    }
    if (view == x) view = tn_movedim(s, x, 0, 0); /* a view of its own, even so */
    with_gradient_name(s, view, name_of_last(terms, count));
    tn_fail_context(s, "index \"%.60s\"", subscript);
    return tn_drop_since(s, mark, view);
}
