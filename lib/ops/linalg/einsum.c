/* Einstein summation. It is no operator: it becomes views, sums and matmuls as it is called, so
 * that a plan sees ordinary products, even of sizes that it does not know. */
#include "lib/ops/wrapper.h"

#include <inttypes.h>
#include <string.h>

/* Labels are numbered A to Z, a to z, and then the dimensions of "...", aligned at its end. */
enum { LETTERS = 52, LABELS = LETTERS + TN_MAX_RANK };

typedef struct term {
    tn_tensor *tensor;
    tn_dims labels;
} term;

static int find(const tn_dims *labels, int64_t label) {
    for (int d = 0; d < labels->rank; d++)
        if (labels->size[d] == label) return d;
    return -1;
}

static void append(tn_dims *dims, int64_t value) { *dims = dims_joined(*dims, TN_DIMS(value)); }

static int letter_number(char c) {
    if (c >= 'A' && c <= 'Z') return c - 'A';
    return c >= 'a' && c <= 'z' ? c - 'a' + 26 : -1;
}

static char label_symbol(int64_t label) {
    if (label < 26) return (char)('A' + label);
    return (char)(label < LETTERS ? 'a' + label - 26 : '.');
}

/* Reads letters up to a comma, an arrow or the end. `*gap` is where "..." stood, or -1. */
static tn_dims read_letters(tn_scope *s, const char **text, int *gap) {
    tn_dims letters = TN_DIMS();
    *gap = -1;
    for (; **text && **text != ',' && strncmp(*text, "->", 2) != 0; ++*text) {
        if (letter_number(**text) >= 0) {
            append(&letters, letter_number(**text));
        } else if (*gap < 0 && strncmp(*text, "...", 3) == 0) {
            *gap = letters.rank;
            *text += 2;
        } else if (**text != ' ') {
            tn_fail(s, TN_ERROR_ARGUMENT, "expected a letter or one \"...\" at \"%s\"", *text);
            break;
        }
    }
    return letters;
}

static tn_dims fill_gap(tn_scope *s, tn_dims letters, int gap, int count) {
    if (letters.rank + count > TN_MAX_RANK) {
        tn_fail(s, TN_ERROR_SHAPE, "a term has more than %d dimensions", TN_MAX_RANK);
        return TN_DIMS();
    }
    if (gap < 0) return letters;
    tn_dims front = dims_joined(dims_part(&letters, 0, gap), dims_range(LABELS - count, LABELS));
    return dims_joined(front, dims_part(&letters, gap, letters.rank));
}

/* Without an arrow: "...", then the letters that occur once, in order. */
static tn_dims implicit_letters(const int *uses) {
    tn_dims letters = TN_DIMS();
    for (int label = 0; label < LETTERS; label++)
        if (uses[label] == 1) append(&letters, label);
    return letters;
}

/* Labels the terms, and gives the result's labels. */
static tn_dims parse(tn_scope *s, const char *text, term *terms, int count) {
    int uses[LABELS] = {0}, widest_gap = 0, gap;
    for (int i = 0; i < count; i++) {
        if (i > 0 && *text++ != ',') {
            tn_fail(s, TN_ERROR_ARGUMENT, "it has %d terms for %d operands", i, count);
            return TN_DIMS();
        }
        tn_dims letters = read_letters(s, &text, &gap), shape = tn_shape(terms[i].tensor);
        int rest = shape.rank - letters.rank;
        if (rest < 0 || (rest > 0 && gap < 0))
            tn_fail(s, TN_ERROR_SHAPE, "operand %d has %d subscripts for the shape %s", i,
                    letters.rank, tn_dims_text(&shape).text);
        if (tn_scope_status(s) != TN_OK) return TN_DIMS();
        terms[i].labels = fill_gap(s, letters, gap, rest);
        if (rest > widest_gap) widest_gap = rest;
        for (int d = 0; d < letters.rank; d++) uses[letters.size[d]]++;
    }
    if (!*text) return fill_gap(s, implicit_letters(uses), 0, widest_gap);
    if (*text == ',') {
        tn_fail(s, TN_ERROR_ARGUMENT, "it has more terms than the %d operands", count);
        return TN_DIMS();
    }
    text += 2;
    tn_dims letters = read_letters(s, &text, &gap);
    if (*text) tn_fail(s, TN_ERROR_ARGUMENT, "the result is followed by \"%s\"", text);
    tn_dims result = fill_gap(s, letters, gap, gap < 0 ? 0 : widest_gap);
    for (int d = 0; d < result.rank; d++)
        if (result.size[d] < LETTERS &&
            (!uses[result.size[d]] || find(&result, result.size[d]) != d))
            tn_fail(s, TN_ERROR_ARGUMENT, "the result's subscript %c is repeated or in no operand",
                    label_symbol(result.size[d]));
    return result;
}

static void fail_sizes(tn_scope *s, int64_t label, int64_t a, int64_t b) {
    tn_fail(s, TN_ERROR_SHAPE, "subscript %c stands for both %" PRId64 " and %" PRId64,
            label_symbol(label), a, b);
}

/* Merges each dimension into the first with its label, by striding along their diagonal. */
static void take_diagonals(tn_scope *s, term *t) {
    for (int d = t->labels.rank - 1; d > 0; d--) {
        int first = find(&t->labels, t->labels.size[d]), rank = t->labels.rank;
        if (first == d) continue;
        if (rule_sizes_differ(tn_size(t->tensor, first), tn_size(t->tensor, d)))
            fail_sizes(s, t->labels.size[d], tn_size(t->tensor, first), tn_size(t->tensor, d));
        int64_t size = tn_size(t->tensor, d);
        tn_tensor *step = size != TN_UNKNOWN
                              ? compose_ints(s, TN_DIMS(size + 1))
                              : tn_add(s, compose_sizes(s, t->tensor, d, d + 1), tn_int(s, 1));
        tn_tensor *square = tn_flatten(s, tn_movedim(s, t->tensor, d, first + 1), first, first + 1);
        t->tensor = tn_apply(
            s, "slice",
            INPUTS(square, compose_ints(s, TN_DIMS(0)), compose_ints(s, TN_DIMS(INT64_MAX)), step),
            ATTRS(tn_attr_ints("dims", (const int64_t[]){first}, 1)));
        t->labels = dims_joined(dims_part(&t->labels, 0, d), dims_part(&t->labels, d + 1, rank));
    }
}

static int64_t size_of(const term *t, int64_t label) {
    return tn_size(t->tensor, find(&t->labels, label));
}

/* Sums over the labels that are not `needed` later, unless `partner` (which may be NULL) has them
 * too and neither is broadcast along them. */
static void sum_unshared(tn_scope *s, term *t, const term *partner, const bool *needed) {
    tn_dims summed = TN_DIMS(), kept = TN_DIMS();
    for (int d = 0; d < t->labels.rank; d++) {
        int64_t label = t->labels.size[d], size = tn_size(t->tensor, d);
        bool shared = partner && find(&partner->labels, label) >= 0;
        bool broadcast = shared && (size == 1 || size_of(partner, label) == 1);
        if (shared && !broadcast && rule_sizes_differ(size, size_of(partner, label)))
            fail_sizes(s, label, size, size_of(partner, label));
        if (needed[label] || (shared && !broadcast))
            append(&kept, label);
        else
            append(&summed, d);
    }
    if (summed.rank == 0) return;
    tn_tensor *sum = compose_reduce(s, "sum", t->tensor, summed, false);
    *t = (term){partner ? tn_to(s, sum, tn_dtype_of(t->tensor), NULL) : sum, kept};
}

static tn_tensor *arranged(tn_scope *s, const term *t, tn_dims labels) {
    if (tn_dims_equal(&labels, &t->labels)) return t->tensor;
    for (int d = 0; d < labels.rank; d++) labels.size[d] = find(&t->labels, labels.size[d]);
    return tn_permute(s, t->tensor, labels);
}

/* Makes one dimension of the `count` from `first`, even of none. */
static tn_tensor *merged(tn_scope *s, tn_tensor *x, int first, int count) {
    return count == 0   ? tn_unsqueeze(s, x, first)
           : count == 1 ? x
                        : tn_flatten(s, x, first, first + count - 1);
}

/* [batch..., left..., inner...] times [batch..., inner..., right...]. */
static term contract(tn_scope *s, term a, term b, const bool *needed) {
    sum_unshared(s, &a, &b, needed);
    sum_unshared(s, &b, &a, needed);
    tn_dims batch = TN_DIMS(), left = batch, inner = batch, right = batch;
    for (int d = 0; d < a.labels.rank; d++) {
        int64_t label = a.labels.size[d];
        append(find(&b.labels, label) < 0 ? &left : needed[label] ? &batch : &inner, label);
    }
    for (int d = 0; d < b.labels.rank; d++)
        if (find(&a.labels, b.labels.size[d]) < 0) append(&right, b.labels.size[d]);
    int front = batch.rank;
    tn_tensor *x = arranged(s, &a, dims_joined(dims_joined(batch, left), inner));
    tn_tensor *y = arranged(s, &b, dims_joined(dims_joined(batch, inner), right));
    tn_tensor *rows = merged(s, merged(s, x, front, left.rank), front + 1, inner.rank);
    tn_tensor *columns = merged(s, merged(s, y, front, inner.rank), front + 1, right.rank);
    tn_tensor *product = compose_binary(s, inner.rank ? "matmul" : "mul", rows, columns);

    term result = {NULL, dims_joined(dims_joined(batch, left), right)};
    if (left.rank == 1 && right.rank == 1) return (term){product, result.labels};
    tn_dims x_shape = tn_shape(x), y_shape = tn_shape(y), shape = tn_shape(product);
    int y_first = front + inner.rank;
    shape = dims_joined(dims_part(&shape, 0, front), dims_part(&x_shape, front, front + left.rank));
    shape = dims_joined(shape, dims_part(&y_shape, y_first, y_shape.rank));
    if (shape.rank > TN_MAX_RANK) {
        tn_fail(s, TN_ERROR_SHAPE, "a partial result has more than %d dimensions", TN_MAX_RANK);
        return (term){NULL, TN_DIMS()};
    }
    tn_tensor *sizes = tn_dims_product(&shape) != TN_UNKNOWN
                           ? compose_ints(s, shape)
                           : tn_cat(s,
                                    INPUTS(compose_sizes(s, product, 0, front),
                                           compose_sizes(s, x, front, front + left.rank),
                                           compose_sizes(s, y, y_first, y_shape.rank)),
                                    0);
    result.tensor = compose_binary(s, "reshape", product, sizes);
    return result;
}

/* The labels of the result and of the terms from `first` on. */
static void find_needed(const tn_dims *result, const term *terms, int first, int count,
                        bool *needed) {
    memset(needed, 0, LABELS * sizeof *needed);
    for (int d = 0; d < result->rank; d++) needed[result->size[d]] = true;
    for (int i = first; i < count; i++)
        for (int d = 0; d < terms[i].labels.rank; d++) needed[terms[i].labels.size[d]] = true;
}

/* Whether the result's last dimension is `a`'s alone. Then `a` goes on the right of the product,
 * which needs no transpose afterwards; between the two products of attention, that would
 * hide it. */
static bool ends_result(const term *a, const term *b, const tn_dims *result) {
    int64_t last = result->rank ? result->size[result->rank - 1] : -1;
    return find(&a->labels, last) >= 0 && find(&b->labels, last) < 0;
}

static tn_tensor *evaluate(tn_scope *s, const char *equation, term *terms, int count) {
    tn_dims result = parse(s, equation, terms, count);
    bool needed[LABELS];
    for (int i = 0; i < count && tn_scope_status(s) == TN_OK; i++) take_diagonals(s, &terms[i]);
    term total = terms[0];
    for (int i = 1; i < count && tn_scope_status(s) == TN_OK; i++) {
        find_needed(&result, terms, i + 1, count, needed);
        total = ends_result(&total, &terms[i], &result) ? contract(s, terms[i], total, needed)
                                                        : contract(s, total, terms[i], needed);
    }
    if (tn_scope_status(s) != TN_OK) return NULL;
    find_needed(&result, terms, count, count, needed);
    sum_unshared(s, &total, NULL, needed);
    tn_tensor *y = arranged(s, &total, result);
    return y == terms[0].tensor ? tn_permute(s, y, dims_range(0, result.rank)) : y; /* a new view */
}

tn_tensor *tn_einsum(tn_scope *s, const char *equation, tn_tensor *const *operands, int count) {
    if (!equation || !operands || count < 1)
        tn_fail(s, TN_ERROR_ARGUMENT, "einsum: needs an equation and at least one operand");
    for (int i = 0; tn_scope_status(s) == TN_OK && i < count; i++)
        check_rank(s, "einsum", operands[i], 0, TN_MAX_RANK, "an operand");
    if (tn_scope_status(s) != TN_OK) return NULL;
    uint64_t mark = tn_mark(s);
    term *terms = tn_scope_alloc(s, (size_t)count, sizeof *terms);
    for (int i = 0; terms && i < count; i++) terms[i].tensor = operands[i];
    tn_tensor *result = terms ? evaluate(s, equation, terms, count) : NULL;
    tn_fail_context(s, "einsum \"%s\"", equation);
    return tn_drop_since(s, mark, result);
}
