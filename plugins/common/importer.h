/* What the importers of models share: memory and names for the time of loading, and short runs of
 * calls that work on symbolic sizes too. */
#ifndef TENON_PLUGINS_COMMON_IMPORTER_H
#define TENON_PLUGINS_COMMON_IMPORTER_H

#include <tenon/plugin.h>

#include "plugins/protobuf/reader.h"

/* Many small blocks of zeros that last as long as the scope's other objects. Starts as {s}. */
typedef struct import_arena {
    tn_scope *s;
    char *next;
    size_t room;
} import_arena;

void *arena_allocate(import_arena *arena, size_t count, size_t size);

/* A copy that ends in a zero byte; "" after a failure. */
const char *arena_text(import_arena *arena, pb_bytes bytes);

/* Numbers distinct names in order of arrival, up to a capacity fixed at the start. */
typedef struct name_table {
    const char **names;
    int *buckets; /* a name's number plus one, or 0 */
    size_t mask;
    int count;
} name_table;

bool names_init(import_arena *arena, name_table *table, size_t capacity);
int names_find(const name_table *table, const char *name); /* -1 if it is not there */
int names_add(name_table *table, const char *name);        /* the old number, if it has one */

/* "a, b, c", or "none". */
const char *names_joined(import_arena *arena, const name_table *table);

/* An operator by name: APPLY(s, "add", a, b), or tn_apply(s, "cat", INPUTS(a, b), ATTRS(...)). */
#define INPUTS(...)                                                                                \
    (tn_tensor *const[]){__VA_ARGS__},                                                             \
        (int)(sizeof((tn_tensor *const[]){__VA_ARGS__}) / sizeof(tn_tensor *))
#define ATTRS(...)                                                                                 \
    (const tn_attr[]){__VA_ARGS__}, (int)(sizeof((const tn_attr[]){__VA_ARGS__}) / sizeof(tn_attr))
#define NO_ATTRS NULL, 0
#define APPLY(s, op, ...) tn_apply(s, op, INPUTS(__VA_ARGS__), NO_ATTRS)

static inline tn_attr dims_attr(const char *name, const tn_dims *dims) {
    return tn_attr_ints(name, dims->size, dims->rank);
}

/* Sizes as i64 vectors, for shapes that are computed when the model runs. */
#define INTS(s, ...)                                                                               \
    tn_ints(s, (const int64_t[]){__VA_ARGS__},                                                     \
            (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)))
#define JOIN(s, ...) tn_apply(s, "cat", INPUTS(__VA_ARGS__), NO_ATTRS)

/* Whether the rank, or the rank and every size, is known. Both are true of TN_NONE. */
bool knows_rank(const tn_tensor *t);
bool knows_shape(const tn_tensor *t);

/* A shape with every size unknown. `rank` may be TN_UNKNOWN too. */
tn_dims unknown_shape(int rank);

/* Copies the `least` to `most` elements of a node's input, as i64 or f64, if they are known by now.
 * Gives their count, or -1. */
int read_known(tn_scope *s, tn_tensor *t, int input, void *values, tn_dtype dtype, int least,
               int most);

/* The position of `word` among `words`, which are separated by spaces; or -1. */
int position_among(const char *word, const char *words);

/* The same for the value of the attribute `name`, but 0 for NULL. Any other value fails and
 * gives 0. */
int choice_among(tn_scope *s, const char *name, const char *value, const char *choices);

/* shape(x)[start:end], and shape(x)[dim] as a vector of one. Negative positions are allowed. */
tn_tensor *sizes_of(tn_scope *s, tn_tensor *x, int64_t start, int64_t end);
tn_tensor *size_along(tn_scope *s, tn_tensor *x, int64_t dim);

tn_tensor *cast_to(tn_scope *s, tn_tensor *x, tn_dtype dtype);

/* For several steps that would round too often in 16 bits: `x` as f32 if it is f16 or bf16. */
tn_tensor *widened(tn_scope *s, tn_tensor *x);

/* The sign as NumPy has it: that of NaN is NaN, where PyTorch's is 0. */
tn_tensor *sign_keeping_nan(tn_scope *s, tn_tensor *x);

/* The key for a draw of these sizes, from a stream that has this seed or, if that is NULL, from the
 * running scope's. */
tn_tensor *next_random_key(tn_scope *s, tn_tensor *sizes, const int64_t *seed);

/* 0, 1, ... up to `end`, an i64 of one element, which is left out. */
tn_tensor *count_to(tn_scope *s, tn_tensor *end);

/* `x` with `count` more dimensions of size 1 at the end. */
tn_tensor *append_dims(tn_scope *s, tn_tensor *x, int count);

/* `vector` laid along one dimension of a tensor of this rank, for broadcasting. */
tn_tensor *along(tn_scope *s, tn_tensor *vector, int dim, int rank);

/* `x`, of known rank, as a matrix whose rows are indexed by the dimensions before `axis`. */
tn_tensor *as_matrix(tn_scope *s, tn_tensor *x, int axis);

/* The first lengths[b] elements along `time` reversed, for each b along `batch`. */
tn_tensor *reverse_prefixes(tn_scope *s, tn_tensor *x, tn_tensor *lengths, int time, int batch);

/* The last dimension of `indices` holds tuples that address `length` dimensions of `data`, after
 * `batch` that the two share. Gives each as one row-major place in all of those dimensions. With
 * `wraps`, a negative coordinate counts from the end; any other out of range fails the run. */
tn_tensor *tuple_places(tn_scope *s, tn_tensor *data, tn_tensor *indices, int batch, int length,
                        bool wraps);

/* A copy of `data` with `updates` at those tuples, combined as the operator scatter's `reduce`. */
tn_tensor *scatter_tuples(tn_scope *s, tn_tensor *data, tn_tensor *indices, tn_tensor *updates,
                          int length, const char *reduce, bool wraps);

/* The window of a convolution or a pool. */
typedef struct import_window {
    tn_dims kernel, stride, dilation; /* one entry for each spatial dimension, each below 2^31 */
    tn_tensor *pads; /* i64: the begins, then the ends; computed at run time if need be */
} import_window;

/* The pads of input [N, C, spatial...] that make each output size ceil(size / stride), with the odd
 * one last if `is_upper`. */
tn_tensor *same_pads(tn_scope *s, tn_tensor *input, const import_window *w, bool is_upper);

#endif
