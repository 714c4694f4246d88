/* The steps of a pipeline that prepare numbers: scalers, imputers, encoders and selections. */
#include <math.h>
#include <stdlib.h>

#include "plugins/onnx_ml/ml.h"

static bool is_float(const tn_tensor *x) { return tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT); }

/* The input in the precision that is computed in, before the result becomes f32. */
static tn_tensor *real_input(const ml_node *n) {
    return cast_to(n->s, n->inputs[0], tn_dtype_of(n->inputs[0]) == TN_F64 ? TN_F64 : TN_F32);
}

/* A list that has a value for each feature, or one for all. */
static tn_tensor *per_feature(const ml_node *n, const char *name, tn_dtype dtype) {
    if (ml_list(n, name)->count == 1) return ml_constant(n, name, dtype, TN_DIMS());
    int64_t features = knows_rank(n->inputs[0]) ? tn_size(n->inputs[0], -1) : TN_UNKNOWN;
    if (features != TN_UNKNOWN) ml_expect_count(n, name, features);
    return ml_vector(n, name, dtype);
}

static void scaler(ml_node *n) {
    tn_tensor *x = real_input(n);
    if (ml_list(n, "offset")->count) x = tn_sub(n->s, x, per_feature(n, "offset", tn_dtype_of(x)));
    if (ml_list(n, "scale")->count) x = tn_mul(n->s, x, per_feature(n, "scale", tn_dtype_of(x)));
    n->outputs[0] = cast_to(n->s, x, TN_F32);
}

static void imputer(ml_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    double real = tn_job_float(n->job, "replaced_value_float");
    tn_tensor *is_missing = !is_float(x)
                                ? tn_eq(s, x, tn_int(s, tn_job_int(n->job, "replaced_value_int64")))
                            : isnan(real) ? tn_isnan(s, x)
                                          : tn_eq(s, x, tn_float(s, real));
    const char *name = is_float(x) ? "imputed_value_floats" : "imputed_value_int64s";
    n->outputs[0] = tn_where(s, is_missing, per_feature(n, name, tn_dtype_of(x)), x);
}

static void binarizer(ml_node *n) {
    tn_tensor *threshold = tn_float(n->s, tn_job_float(n->job, "threshold"));
    n->outputs[0] = cast_to(n->s, tn_gt(n->s, real_input(n), threshold), tn_dtype_of(n->inputs[0]));
}

/* A row whose norm is 0 stays as it is. */
static void normalizer(ml_node *n) {
    enum { MAX, L1, L2 };
    tn_scope *s = n->s;
    tn_tensor *x = real_input(n);
    int kind = choice_among(s, "norm", tn_job_string(n->job, "norm"), "MAX L1 L2");
    tn_tensor *norm = kind == MAX  ? tn_amax(s, x, TN_DIMS(-1), true)
                      : kind == L1 ? tn_sum(s, tn_abs(s, x), TN_DIMS(-1), true)
                                   : tn_sqrt(s, tn_sum(s, tn_square(s, x), TN_DIMS(-1), true));
    x = tn_where(s, tn_eq(s, norm, tn_int(s, 0)), x, tn_div(s, x, norm));
    n->outputs[0] = cast_to(s, x, TN_F32);
}

/* NaN has no integer, and so no category. */
static void one_hot_encoder(ml_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = tn_unsqueeze(s, cast_to(s, n->inputs[0], TN_I64), -1);
    if (ml_list(n, "cats_int64s")->count == 0)
        tn_fail(s, TN_ERROR_FORMAT, "cats_int64s is missing");
    tn_tensor *hits = tn_eq(s, x, ml_vector(n, "cats_int64s", TN_I64));
    if (!tn_job_int(n->job, "zeros")) {
        tn_tensor *found = tn_all(s, tn_any(s, hits, TN_DIMS(-1), false), TN_DIMS(), false);
        found = tn_apply(s, "require", &found, 1,
                         ATTRS(tn_attr_string("message", "a value is not among the categories")));
        hits = tn_logical_and(s, hits, found);
    }
    n->outputs[0] = cast_to(s, hits, TN_F32);
}

/* A vector gives a matrix of one row. */
static void array_feature_extractor(ml_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    if (tn_ndim(x) == 1) x = tn_unsqueeze(s, x, 0);
    if (!knows_rank(x))
        x = tn_apply(s, "expand", INPUTS(x, INTS(s, 1, 1)), ATTRS(tn_attr_int("mutual", 1)));
    n->outputs[0] = tn_apply(s, "index_select", INPUTS(x, tn_reshape(s, n->inputs[1], TN_DIMS(-1))),
                             ATTRS(tn_attr_int("dim", -1)));
}

/* Each input is cut, or filled with zeros, to its stated width. */
static void feature_vectorizer(ml_node *n) {
    tn_scope *s = n->s;
    int count = n->job->input_count;
    tn_tensor **parts = tn_scope_alloc(s, (size_t)count + 1, sizeof *parts);
    ml_expect_count(n, "inputdimensions", count);
    for (int i = 0; i < count && !ml_failed(n); i++) {
        ml_node part = {s, n->job, n->inputs + i, NULL};
        tn_tensor *x = tn_ndim(n->inputs[i]) > 2
                           ? tn_flatten(s, cast_to(s, n->inputs[i], TN_F32), 1, -1)
                           : ml_rows(&part, TN_F32);
        tn_tensor *width = INTS(s, ml_list(n, "inputdimensions")->as.ints[i]);
        parts[i] =
            APPLY(s, "pad", x, JOIN(s, INTS(s, 0, 0, 0), tn_sub(s, width, size_along(s, x, 1))));
    }
    n->outputs[0] = tn_cat(s, parts, count, 1);
}

enum { KEYS_TENSOR = 1, VALUES_TENSOR, DEFAULT_TENSOR };

typedef struct entry {
    int64_t order; /* of its key; NaN is last */
    int64_t place; /* in the attributes */
} entry;

static int by_key(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->order != b->order) return a->order < b->order ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

/* The keys or the values as a vector on the host: of f64 if they are floats, else of i64. */
static tn_tensor *table_of(const ml_node *n, int input, const char *floats, const char *integers) {
    if (n->inputs[input] != TN_NONE)
        return ml_tensor(n, input, is_float(n->inputs[input]) ? TN_F64 : TN_I64);
    bool has_floats = ml_list(n, floats)->count > 0;
    tn_tensor *list = ml_vector(n, has_floats ? floats : integers, has_floats ? TN_F64 : TN_I64);
    return tn_is_recording(n->s) ? list : tn_to(n->s, list, TN_DTYPE_DEFAULT, "cpu");
}

/* The elements of such a table in the entries' order, in this dtype. */
static tn_tensor *in_order(const ml_node *n, tn_tensor *table, const entry *entries,
                           tn_dtype dtype) {
    tn_tensor *sorted = tn_empty_host(n->s, dtype, tn_shape(table));
    size_t width = (size_t)tn_dtype_bits(dtype) / 8;
    for (int64_t i = 0; i < tn_numel(sorted); i++)
        tn_convert((char *)tn_data_ptr(sorted) + i * width, dtype,
                   (const int64_t *)tn_data_ptr(table) + entries[i].place, tn_dtype_of(table), 1);
    return tn_to(n->s, sorted, dtype, tn_device_of(n->inputs[0]));
}

static tn_tensor *default_value(const ml_node *n, tn_dtype dtype) {
    tn_scope *s = n->s;
    tn_tensor *value = n->inputs[DEFAULT_TENSOR];
    if (value != TN_NONE) return cast_to(s, tn_reshape(s, value, TN_DIMS()), dtype);
    if (tn_dtype_in(dtype, TN_DTYPES_FLOAT))
        return tn_float(s, tn_job_float(n->job, "default_float"));
    return tn_int(s, tn_job_int(n->job, "default_int64"));
}

/* A binary search of the sorted keys, for all elements at once. Of equal keys the last counts, and
 * a key of NaN matches NaN. */
static void label_encoder(ml_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *keys = table_of(n, KEYS_TENSOR, "keys_floats", "keys_int64s");
    tn_tensor *values = table_of(n, VALUES_TENSOR, "values_floats", "values_int64s");
    int64_t count = tn_numel(keys);
    if (count == 0 || count != tn_numel(values) || is_float(keys) != is_float(x))
        tn_fail(s, TN_ERROR_FORMAT, "it takes keys of the input's kind, and a value for each");
    entry *entries = tn_scope_alloc(s, (size_t)count, sizeof *entries);
    if (ml_failed(n)) return;
    for (int64_t i = 0; i < count; i++) {
        double real = is_float(x) ? ((const double *)tn_data_ptr(keys))[i] : 0;
        entries[i].order = !is_float(x)  ? ((const int64_t *)tn_data_ptr(keys))[i]
                           : isnan(real) ? INT64_MAX
                                         : ml_order_key(real);
        entries[i].place = i;
    }
    qsort(entries, (size_t)count, sizeof *entries, by_key);
    tn_dtype dtype = n->inputs[VALUES_TENSOR] != TN_NONE ? tn_dtype_of(n->inputs[VALUES_TENSOR])
                     : is_float(values)                  ? TN_F32
                                                         : TN_I64;
    if (!tn_dtype_in(dtype, TN_DTYPES_NUMBER)) tn_fail(s, TN_ERROR_DTYPE, "values must be numbers");
    keys = in_order(n, keys, entries, is_float(x) ? TN_F64 : TN_I64);
    values = in_order(n, values, entries, dtype);

    tn_tensor *last = tn_int(s, count - 1), *at = tn_zeros_like(s, x, TN_I64, NULL);
    for (int64_t left = count; left > 1; left -= left / 2) {
        tn_tensor *next = tn_add(s, at, tn_int(s, left / 2));
        at = tn_where(s, tn_le(s, APPLY(s, "index_select", keys, next), x), next, at);
    }
    tn_tensor *is_found = tn_eq(s, APPLY(s, "index_select", keys, at), x);
    if (is_float(x) && entries[count - 1].order == INT64_MAX) {
        at = tn_where(s, tn_isnan(s, x), last, at);
        is_found = tn_logical_or(s, is_found, tn_isnan(s, x));
    }
    n->outputs[0] =
        tn_where(s, is_found, APPLY(s, "index_select", values, at), default_value(n, dtype));
}

const tn_op_def *const ml_feature_ops[] = {
    ML_OPERATOR("ArrayFeatureExtractor", array_feature_extractor, 0, .inputs = "X Y",
                .summary = "The columns of X that the indices Y name."),
    ML_OPERATOR("Binarizer", binarizer, 0, .inputs = "X", ML_ATTRIBUTES(ML_FLOAT("threshold", 0)),
                .summary = "1 above the threshold, else 0."),
    ML_OPERATOR("FeatureVectorizer", feature_vectorizer, 0, .inputs = "X*",
                ML_ATTRIBUTES(ML_INTS("inputdimensions")),
                .summary = "The inputs side by side as f32, each cut or padded to its width."),
    ML_OPERATOR("Imputer", imputer, 0, .inputs = "X",
                ML_ATTRIBUTES(ML_FLOATS("imputed_value_floats"), ML_INTS("imputed_value_int64s"),
                              ML_FLOAT("replaced_value_float", 0),
                              ML_INT("replaced_value_int64", 0)),
                .summary = "X with each feature's own value in place of the missing ones."),
    /* default_string matters only to values that are strings, which are refused. */
    ML_OPERATOR(
        "LabelEncoder", label_encoder, 1, .inputs = "X keys_tensor? values_tensor? default_tensor?",
        ML_ATTRIBUTES(ML_FLOATS("keys_floats"), ML_INTS("keys_int64s"), ML_FLOATS("values_floats"),
                      ML_INTS("values_int64s"), ML_FLOAT("default_float", -0.0),
                      ML_INT("default_int64", -1), ML_STRING("default_string", "")),
        .summary = "The value of each element's key, or the default. Both are numbers."),
    ML_OPERATOR("Normalizer", normalizer, 0, .inputs = "X", ML_ATTRIBUTES(ML_STRING("norm", "MAX")),
                .summary = "Each row over its maximum, or its L1 or L2 norm, as f32."),
    ML_OPERATOR("OneHotEncoder", one_hot_encoder, 0, .inputs = "X",
                ML_ATTRIBUTES(ML_INTS("cats_int64s"), ML_INT("zeros", 1)),
                .summary = "For each element, f32 zeros with a one at its integer category."),
    ML_OPERATOR("Scaler", scaler, 0, .inputs = "X",
                ML_ATTRIBUTES(ML_FLOATS("offset"), ML_FLOATS("scale")),
                .summary = "(X - offset) * scale, as f32."),
    NULL};
