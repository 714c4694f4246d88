/* Linear models, and support vector machines as libsvm defines them. */
#include <inttypes.h>

#include "plugins/onnx_ml/ml.h"

/* The rows of `x` times the transpose of a list that holds so many rows of weights. */
static tn_tensor *product(const ml_node *n, tn_tensor *x, const char *name, int64_t rows,
                          tn_tensor *bias) {
    int64_t features = rows > 0 ? ml_list(n, name)->count / rows : 0;
    if (features == 0) tn_fail(n->s, TN_ERROR_FORMAT, "%s has too few values", name);
    return tn_linear(n->s, x, ml_constant(n, name, tn_dtype_of(x), TN_DIMS(rows, features)), bias);
}

static tn_tensor *linear_scores(const ml_node *n, int64_t count) {
    tn_tensor *intercepts = ml_list(n, "intercepts")->count
                                ? ml_constant(n, "intercepts", TN_F32, TN_DIMS(count))
                                : TN_NONE;
    return product(n, ml_rows(n, TN_F32), "coefficients", count, intercepts);
}

static void linear_regressor(ml_node *n) {
    tn_tensor *scores = linear_scores(n, tn_job_int(n->job, "targets"));
    n->outputs[0] = ml_transformed(n->s, scores, ml_post_transform(n));
}

static tn_tensor *labels_of(const ml_node *n) {
    int count;
    const int64_t *labels = ml_labels(n, "classlabels_ints", &count);
    return tn_from_data(n->s, labels, TN_I64, TN_DIMS(count));
}

/* Sets the outputs: the label with the largest of `ranks`, and the scores after post_transform. */
static void classify(ml_node *n, tn_tensor *labels, tn_tensor *ranks, tn_tensor *scores) {
    tn_scope *s = n->s;
    if (tn_size(ranks, 1) != tn_numel(labels))
        tn_fail(s, TN_ERROR_FORMAT, "there are %" PRId64 " labels for %" PRId64 " classes",
                tn_numel(labels), tn_size(ranks, 1));
    n->outputs[0] = tn_index_select(s, labels, 0, tn_argmax(s, ranks, 1, false));
    n->outputs[1] = ml_transformed(s, cast_to(s, scores, TN_F32), ml_post_transform(n));
}

/* Two classes may share one score. */
static tn_tensor *both_classes(tn_scope *s, tn_tensor *score) {
    return tn_cat(s, INPUTS(tn_neg(s, score), score), 1);
}

static void classify_by(ml_node *n, tn_tensor *labels, tn_tensor *scores) {
    if (tn_size(scores, 1) == 1 && tn_numel(labels) == 2) scores = both_classes(n->s, scores);
    classify(n, labels, scores, scores);
}

/* The rows of coefficients: by the input's features if those are known, else one for each label. */
static int64_t coefficient_rows(const ml_node *n, tn_tensor *labels) {
    int64_t features = knows_rank(n->inputs[0]) ? tn_size(n->inputs[0], -1) : TN_UNKNOWN;
    return features > 0 ? ml_list(n, "coefficients")->count / features : tn_numel(labels);
}

static void linear_classifier(ml_node *n) {
    tn_tensor *labels = labels_of(n);
    int64_t rows = ml_list(n, "intercepts")->count;
    classify_by(n, labels, linear_scores(n, rows ? rows : coefficient_rows(n, labels)));
}

/* |v|^2 of each of `count` support vectors. */
static tn_tensor *squared_lengths(const ml_node *n, int64_t count) {
    const tn_attr *vectors = ml_list(n, "support_vectors");
    double *sums = tn_scope_alloc(n->s, (size_t)count, sizeof *sums);
    if (ml_failed(n)) return NULL;
    for (int64_t i = 0, features = vectors->count / count; i < vectors->count; i++)
        sums[i / features] += vectors->as.floats[i] * vectors->as.floats[i];
    return tn_from_data(n->s, sums, TN_F64, TN_DIMS(count));
}

/* The kernel between each row and each of `count` support vectors. It is in f64 because the
 * distance, as |x|^2 + |v|^2 - 2 x.v, cancels for features that were not centred. */
static tn_tensor *kernel_values(const ml_node *n, int64_t count) {
    enum { LINEAR, POLY, RBF, SIGMOID };
    enum { GAMMA, COEF0, DEGREE, PARAMETERS };
    tn_scope *s = n->s;
    int kind = choice_among(s, "kernel_type", tn_job_string(n->job, "kernel_type"),
                            "LINEAR POLY RBF SIGMOID");
    tn_tensor *x = ml_rows(n, TN_F64), *dots = product(n, x, "support_vectors", count, TN_NONE);
    if (kind == LINEAR || !ml_expect_count(n, "kernel_params", PARAMETERS)) return dots;
    const double *parameters = ml_list(n, "kernel_params")->as.floats;
    if (kind == RBF) {
        tn_tensor *lengths =
            tn_add(s, tn_sum(s, tn_square(s, x), TN_DIMS(1), true), squared_lengths(n, count));
        tn_tensor *distances = tn_sub(s, lengths, tn_add(s, dots, dots));
        return tn_exp(s, tn_mul(s, distances, tn_float(s, -parameters[GAMMA])));
    }
    tn_tensor *y =
        tn_add(s, tn_mul(s, dots, tn_float(s, parameters[GAMMA])), tn_float(s, parameters[COEF0]));
    return kind == POLY ? tn_pow(s, y, tn_float(s, parameters[DEGREE])) : tn_tanh(s, y);
}

static void svm_regressor(ml_node *n) {
    tn_scope *s = n->s;
    int64_t supports = tn_job_int(n->job, "n_supports");
    tn_tensor *x = supports ? kernel_values(n, supports) : ml_rows(n, TN_F64);
    tn_tensor *y = product(n, x, "coefficients", 1, ml_constant(n, "rho", TN_F64, TN_DIMS(1)));
    if (tn_job_int(n->job, "one_class"))
        y = tn_where(s, tn_gt(s, y, tn_int(s, 0)), tn_int(s, 1), tn_int(s, -1));
    n->outputs[0] = ml_transformed(s, cast_to(s, y, TN_F32), ml_post_transform(n));
}

/* [rows, classes * (classes - 1)]: what each class's vectors add to its contest with each other
 * class. The coefficients are [classes - 1, vectors]. */
static tn_tensor *contributions(const ml_node *n, int64_t classes) {
    tn_scope *s = n->s;
    const int64_t *counts = ml_list(n, "vectors_per_class")->as.ints;
    int64_t total = 0;
    for (int64_t i = 0; i < classes; i++) {
        if (counts[i] < 0 || counts[i] > INT32_MAX)
            tn_fail(s, TN_ERROR_FORMAT, "a count in vectors_per_class is out of range");
        else
            total += counts[i];
    }
    tn_tensor *kernel = kernel_values(n, total);
    tn_tensor *weights = ml_constant(n, "coefficients", TN_F64, TN_DIMS(classes - 1, total));
    tn_tensor **parts = tn_scope_alloc(s, (size_t)classes, sizeof *parts);
    for (int64_t i = 0, first = 0; i < classes && !ml_failed(n); first += counts[i++])
        parts[i] = tn_linear(s, tn_narrow(s, kernel, 1, first, counts[i]),
                             tn_narrow(s, weights, 1, first, counts[i]), TN_NONE);
    return tn_cat(s, parts, (int)classes, 1);
}

/* Platt's scaling, kept away from 0 and 1 as in libsvm. */
static tn_tensor *probabilities(const ml_node *n, tn_tensor *decisions, int64_t classes) {
    tn_scope *s = n->s;
    tn_dims pairs = TN_DIMS(tn_size(decisions, 1));
    tn_tensor *logits = tn_add(s, tn_mul(s, decisions, ml_constant(n, "prob_a", TN_F64, pairs)),
                               ml_constant(n, "prob_b", TN_F64, pairs));
    tn_tensor *shares = tn_hardtanh(s, tn_sigmoid(s, tn_neg(s, logits)), 1e-7, 1 - 1e-7);
    return tn_apply(s, ml_coupling_op.name, &shares, 1, ATTRS(tn_attr_int("classes", classes)));
}

/* Each pair of classes (i, j), i < j, has a decision, which is a vote for i if it is positive. */
static void one_against_one(ml_node *n, tn_tensor *labels) {
    tn_scope *s = n->s;
    int64_t classes = tn_numel(labels), pairs = classes * (classes - 1) / 2;
    if (classes < 2) tn_fail(s, TN_ERROR_FORMAT, "it needs two classes");
    tn_tensor *rho = ml_constant(n, "rho", TN_F64, TN_DIMS(pairs));
    if (!ml_expect_count(n, "vectors_per_class", classes)) return;
    int64_t *sides = tn_scope_alloc(s, 4 * (size_t)pairs, sizeof *sides);
    if (!sides) return;
    int64_t *contests = sides + 2 * pairs; /* the inverse of sides */
    for (int64_t i = 0, pair = 0; i < classes; i++)
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            contests[sides[pair] = i * (classes - 1) + j - 1] = pair;
            contests[sides[pairs + pair] = j * (classes - 1) + i] = pairs + pair;
        }
    tn_tensor *parts = tn_apply(
        s, "index_select",
        INPUTS(contributions(n, classes), tn_from_data(s, sides, TN_I64, TN_DIMS(2, pairs))),
        ATTRS(tn_attr_int("dim", 1)));
    tn_tensor *decisions = tn_add(s, tn_sum(s, parts, TN_DIMS(1), false), rho);
    tn_tensor *wins = tn_gt(s, decisions, tn_int(s, 0));
    wins = tn_apply(s, "index_select",
                    INPUTS(tn_cat(s, INPUTS(wins, tn_logical_not(s, wins)), 1),
                           tn_from_data(s, contests, TN_I64, TN_DIMS(classes, classes - 1))),
                    ATTRS(tn_attr_int("dim", 1)));
    tn_tensor *scores = ml_list(n, "prob_a")->count ? probabilities(n, decisions, classes)
                        : classes == 2              ? both_classes(s, decisions)
                                                    : decisions;
    classify(n, labels, tn_sum(s, wins, TN_DIMS(2), false), scores);
}

static void svm_classifier(ml_node *n) {
    tn_tensor *labels = labels_of(n);
    if (ml_list(n, "vectors_per_class")->count) {
        one_against_one(n, labels);
        return;
    }
    tn_tensor *scores =
        product(n, ml_rows(n, TN_F64), "coefficients", coefficient_rows(n, labels), TN_NONE);
    classify_by(n, labels, tn_add(n->s, scores, ml_vector(n, "rho", TN_F64)));
}

#define LINEAR                                                                                     \
    ML_FLOATS("coefficients"), ML_FLOATS("intercepts"), ML_STRING("post_transform", "NONE")
#define SVM                                                                                        \
    ML_FLOATS("coefficients"), ML_FLOATS("kernel_params"), ML_STRING("kernel_type", "LINEAR"),     \
        ML_STRING("post_transform", "NONE"), ML_FLOATS("rho"), ML_FLOATS("support_vectors")
#define LABELS ML_INTS("classlabels_ints"), ML_STRINGS("classlabels_strings")

const tn_op_def *const ml_linear_ops[] = {
    /* multi_class tells how the model was trained. */
    ML_OPERATOR("LinearClassifier", linear_classifier, 0, .inputs = "X", .output_count = 2,
                ML_ATTRIBUTES(LINEAR, LABELS, ML_INT("multi_class", 0)),
                .summary = "The best class of each row by a linear model, and the scores."),
    ML_OPERATOR("LinearRegressor", linear_regressor, 0, .inputs = "X",
                ML_ATTRIBUTES(LINEAR, ML_INT("targets", 1)),
                .summary = "X times the coefficients, plus the intercepts, as f32."),
    ML_OPERATOR("SVMClassifier", svm_classifier, 0, .inputs = "X", .output_count = 2,
                ML_ATTRIBUTES(SVM, LABELS, ML_FLOATS("prob_a"), ML_FLOATS("prob_b"),
                              ML_INTS("vectors_per_class")),
                .summary =
                    "The class of each row by the votes of a support vector machine, and the "
                    "decisions or probabilities."),
    ML_OPERATOR("SVMRegressor", svm_regressor, 0, .inputs = "X",
                ML_ATTRIBUTES(SVM, ML_INT("n_supports", 0), ML_INT("one_class", 0)),
                .summary =
                    "The prediction of a support vector machine or, with one_class, its sign."),
    NULL};
