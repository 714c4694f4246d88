/* What a decoder needs beside its products: rotary embeddings, and a key-value cache in pages.
 *
 * Each row is one token. Position p of its sequence lies in the page pages[row, p / page_size]. So
 * the sizes are the same at every position, and a plan binds a step once. */
#include "lib/ops/wrapper.h"

#include <inttypes.h>
#include <math.h>

enum { ROTATED, COS, SIN };
enum { CACHE, SOURCE, WRITE_PAGES, WRITE_POSITIONS };
enum { QUERY, KEYS, VALUES, PAGES, POSITIONS };

static tn_status rotary_shapes(tn_job *job) {
    if (rule_expect_rank(job, ROTATED, 2, TN_MAX_RANK - 1, "an input [..., heads, features]"))
        return tn_scope_status(job->scope);
    const tn_dims *x = &job->inputs[ROTATED]->shape, *cos = &job->inputs[COS]->shape;
    tn_dims angles = tn_dims_of(x->rank - 1, x->size);
    int64_t pairs = cos->rank ? cos->size[cos->rank - 1] : 0, features = x->size[x->rank - 1];
    angles.size[angles.rank - 1] = pairs;
    if (features != TN_UNKNOWN && pairs > features / 2)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "%" PRId64 " features make no %" PRId64 " pairs",
                       features, pairs);
    if (rule_expect_shape(job, COS, "cos", angles) || rule_expect_shape(job, SIN, "sin", angles))
        return tn_scope_status(job->scope);
    return rule_same_shape(job);
}

static tn_status rotary_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                  tn_tensor **outputs) {
    int64_t pairs = tn_size(inputs[COS], -1);
    bool interleaved = tn_job_int(job, "interleaved") != 0;
    tn_tensor *x = compose_widen(s, inputs[ROTATED]);
    tn_tensor *cos = tn_unsqueeze(s, compose_widen(s, inputs[COS]), -2);
    tn_tensor *sin = tn_unsqueeze(s, compose_widen(s, inputs[SIN]), -2);
    tn_tensor *a = tn_slice(s, x, -1, 0, interleaved ? 2 * pairs : pairs, 1 + interleaved);
    tn_tensor *b = tn_slice(s, x, -1, interleaved ? 1 : pairs, 2 * pairs, 1 + interleaved);
    tn_tensor *turned = tn_stack(s,
                                 INPUTS(tn_sub(s, tn_mul(s, a, cos), tn_mul(s, b, sin)),
                                        tn_add(s, tn_mul(s, b, cos), tn_mul(s, a, sin))),
                                 interleaved ? -1 : -2);
    tn_tensor *rest = tn_slice(s, x, -1, 2 * pairs, INT64_MAX, 1);
    return compose_finish(s, job, tn_cat(s, INPUTS(tn_flatten(s, turned, -2, -1), rest), -1),
                          outputs);
}

/* `pages` is the number of that input, which `positions` follows. */
static tn_status place_types(tn_job *job, int pages) {
    for (int i = 0; i < pages; i++)
        if (!tn_dtype_in(job->inputs[i]->dtype, TN_DTYPES_FLOAT))
            return tn_fail(job->scope, TN_ERROR_DTYPE, "input %d must be floats, not %s", i,
                           tn_dtype_name(job->inputs[i]->dtype));
    rule_index_input(job, pages);
    return rule_index_input(job, pages + 1);
}

static tn_status write_types(tn_job *job) { return place_types(job, WRITE_PAGES); }
static tn_status attention_types(tn_job *job) { return place_types(job, PAGES); }

static tn_status check_places(const tn_job *job, int pages, int64_t rows) {
    rule_expect_shape(job, pages, "the pages", TN_DIMS(rows, TN_UNKNOWN));
    return rule_expect_shape(job, pages + 1, "the positions", TN_DIMS(rows));
}

static tn_status write_shapes(tn_job *job) {
    if (rule_expect_rank(job, CACHE, 4, 4, "a cache [pages, heads, page_size, features]") ||
        rule_expect_rank(job, SOURCE, 3, 3, "a source [rows, heads, features]"))
        return tn_scope_status(job->scope);
    const int64_t *cache = job->inputs[CACHE]->shape.size;
    int64_t rows = job->inputs[SOURCE]->shape.size[0];
    int64_t features = cache[tn_job_int(job, "transposed") ? 2 : 3];
    if (rule_expect_shape(job, SOURCE, "the source", TN_DIMS(rows, cache[1], features)) ||
        check_places(job, WRITE_PAGES, rows))
        return tn_scope_status(job->scope);
    return rule_same_shape(job);
}

/* The page that holds each row's position, [rows, 1]. It fails on one past the row's pages. */
static tn_tensor *page_at(tn_scope *s, tn_tensor *pages, tn_tensor *positions, int64_t page_size) {
    tn_tensor *numbers = compose_binary(s, "floor_divide", positions, tn_int(s, page_size));
    return tn_gather(s, pages, 1, tn_unsqueeze(s, numbers, 1));
}

static tn_status write_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    tn_tensor *source = tn_to(s, inputs[SOURCE], job->dtype, NULL);
    bool transposed = tn_job_int(job, "transposed") != 0;
    int64_t heads = tn_size(inputs[SOURCE], 1), features = tn_size(inputs[SOURCE], 2);
    int64_t page_size = tn_size(inputs[CACHE], transposed ? 3 : 2), head = page_size * features;
    tn_tensor *positions = inputs[WRITE_POSITIONS];
    tn_tensor *slots = compose_binary(s, "remainder", positions, tn_int(s, page_size));
    /* Each element's row-major place in the cache: [rows, heads, features]. */
    tn_tensor *places = tn_add(
        s,
        tn_mul(s, page_at(s, inputs[WRITE_PAGES], positions, page_size), tn_int(s, heads * head)),
        tn_mul(s, tn_unsqueeze(s, slots, 1), tn_int(s, transposed ? 1 : features)));
    places = tn_unsqueeze(s, tn_add(s, places, compose_counting(s, 0, head, heads)), 2);
    places = tn_add(s, places, compose_counting(s, 0, transposed ? page_size : 1, features));
    tn_tensor *written = tn_scatter(s, tn_flatten(s, inputs[CACHE], 0, -1), 0,
                                    tn_flatten(s, places, 0, -1), tn_flatten(s, source, 0, -1));
    outputs[0] = tn_reshape(s, written, tn_shape(inputs[CACHE]));
    return tn_scope_status(s);
}

static tn_status attention_shapes(tn_job *job) {
    if (rule_expect_rank(job, QUERY, 3, 3, "a query [rows, heads, features]") ||
        rule_expect_rank(job, VALUES, 4, 4, "values [pages, heads, page_size, features]"))
        return tn_scope_status(job->scope);
    const int64_t *query = job->inputs[QUERY]->shape.size,
                  *values = job->inputs[VALUES]->shape.size;
    if (values[1] == 0 || values[2] == 0 || (query[1] > 0 && values[1] > 0 && query[1] % values[1]))
        return tn_fail(job->scope, TN_ERROR_SHAPE,
                       "the query's %" PRId64 " heads must be a multiple of the cache's %" PRId64
                       ", and a page must hold something",
                       query[1], values[1]);
    if (tn_job_int(job, "window") < 0)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "the window cannot be negative");
    rule_expect_shape(job, KEYS, "the keys", TN_DIMS(values[0], values[1], query[2], values[2]));
    job->outputs[0]->shape = TN_DIMS(query[0], query[1], values[3]);
    return check_places(job, PAGES, query[0]);
}

/* Each row's part of a cache, with its pages along `dim`: [rows, heads, ., .]. */
static tn_tensor *gather_pages(tn_scope *s, tn_tensor *cache, tn_tensor *pages, int dim,
                               tn_dtype dtype) {
    tn_tensor *own = tn_movedim(s, compose_index_select(s, cache, 0, pages), 1, dim);
    return tn_to(s, tn_flatten(s, own, dim, dim + 1), dtype, NULL);
}

static tn_status attention_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                     tn_tensor **outputs) {
    tn_dtype dtype = job->dtype == TN_F64 ? TN_F64 : TN_F32;
    int64_t rows = tn_size(inputs[QUERY], 0), heads = tn_size(inputs[VALUES], 1);
    int64_t page_size = tn_size(inputs[VALUES], 2), window = tn_job_int(job, "window");
    /* How far back each key is: [rows, 1, 1, keys]. */
    tn_tensor *age = tn_sub(s, tn_reshape(s, inputs[POSITIONS], TN_DIMS(rows, 1, 1, 1)),
                            compose_counting(s, 0, 1, tn_size(inputs[PAGES], 1) * page_size));
    tn_tensor *seen = tn_ge(s, age, tn_int(s, 0));
    if (window) seen = compose_binary(s, "bitwise_and", seen, tn_lt(s, age, tn_int(s, window)));
    tn_tensor *query = tn_reshape(
        s, tn_to(s, inputs[QUERY], dtype, NULL),
        TN_DIMS(rows, heads, tn_size(inputs[QUERY], 1) / heads, tn_size(inputs[QUERY], 2)));
    query = compose_with_number(s, "mul", query, tn_job_float(job, "scale"));
    tn_tensor *scores = tn_matmul(s, query, gather_pages(s, inputs[KEYS], inputs[PAGES], 3, dtype));
    tn_tensor *weights = tn_softmax(s, tn_where(s, seen, scores, tn_float(s, -INFINITY)), -1);
    tn_tensor *values =
        tn_where(s, tn_transpose(s, seen, 2, 3),
                 gather_pages(s, inputs[VALUES], inputs[PAGES], 2, dtype), tn_float(s, 0));
    return compose_finish(s, job, tn_flatten(s, tn_matmul(s, weights, values), 1, 2), outputs);
}

const tn_op_def *const paged_ops[] = {
    OPERATOR(.name = "rotary_embedding",
             .summary =
                 "Turns pairs (a, b) of the features of input [..., heads, features] into "
                 "(a cos - b sin, b cos + a sin), where cos and sin are [..., pairs]. Pair j "
                 "is features j and j + pairs or, if interleaved, 2 j and 2 j + 1. Further "
                 "features stay as they are.",
             .inputs = "input cos sin", ATTRIBUTES(INT_ATTR("interleaved", 0)),
             .dtypes = TN_DTYPES_FLOAT, .flags = TN_OP_PREFER_DECOMPOSITION,
             .shapes = rotary_shapes, .decompose = rotary_decompose, .tolerance = 4,
             .tolerance_reason = "two products and their sum",
             .cases = "[N,3,20] [N,10] [N,10]; [2,2,N,22] [2,2,9] [2,2,9] interleaved=1;"
                      "[2,5] [1] [1]; [0,2,4] [0,2] [0,2]"),
    OPERATOR(.name = "write_pages",
             .summary = "A copy of cache [pages, heads, page_size, features] with each row of "
                        "source [rows, heads, features] in the page pages[row, position / "
                        "page_size], at position % page_size. If transposed, the cache is [pages, "
                        "heads, features, page_size]. No two rows may have the same place.",
             .inputs = "cache source pages positions", ATTRIBUTES(INT_ATTR("transposed", 0)),
             .flags = TN_OP_UPDATES_INPUT, .dtypes = TN_DTYPES_FLOAT, .types = write_types,
             .shapes = write_shapes, .decompose = write_decompose,
             .cases = "[3,2,4,N] [3,2,N] i64[3,2]:0..2 {0,5,7};"
                      "[3,2,N,4] f32[3,2,N] i64[3,2]:0..2 {4,1,2} transposed=1;"
                      "[2,1,2,3] [0,1,3] i64[0,1] i64[0]"),
    OPERATOR(.name = "paged_attention",
             .summary = "softmax(query key^T * scale) value for each row of query [rows, heads, "
                        "features], over the positions of its sequence up to its own; with a "
                        "window, only over so many. keys and values are caches as write_pages "
                        "fills them, the keys transposed. Each of their heads serves a run of the "
                        "query's. What a row does not see has no effect on it.",
             .inputs = "query keys values pages positions",
             ATTRIBUTES(FLOAT_ATTR("scale", 1), INT_ATTR("window", 0)), .dtypes = TN_DTYPES_FLOAT,
             .flags = TN_OP_PREFER_DECOMPOSITION, .types = attention_types,
             .shapes = attention_shapes, .decompose = attention_decompose, .tolerance = 128,
             .tolerance_reason = "two sums of products, with a softmax between that magnifies the "
                                 "first one's error",
             .cases =
                 "[N,4,8]:-1..1 [3,2,8,4]:-1..1 [3,2,4,5]:-1..1 i64[N,3]:0..2 i64[N]:0..11;"
                 "@f32 [9,3,64]:-1..1 f16[2,1,64,64]:-1..1 f16[2,1,64,64]:-1..1 i64[9,2]:1..1 "
                 "i64[9]:0..127 scale=0.125 window=70;"
                 "@f32 [2,29,N]:-1..1 [2,1,N,3]:-1..1 [2,1,3,N]:-1..1 i64[2,2]:0..1 {5,0} window=2;"
                 "[0,2,4] [1,1,4,2] [1,1,2,4] i64[0,1] i64[0]"),
    NULL};
