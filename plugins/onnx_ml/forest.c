/* The operator onnx.Forest, which sends rows down packed trees.
 *
 * A descent is a chain of dependent loads, and which way it turns cannot be predicted. So it has no
 * branches, and LANES descents advance together: of as many rows through one tree or, where rows
 * are few, of one row through as many trees. */
#include "plugins/onnx_ml/forest.h"

#include <inttypes.h>
#include <math.h>

enum {
    LANES = 8,
    BLOCK_KEYS = 1 << 14, /* a block of rows stays in the cache while every tree passes over it */
    MOST_BLOCK_ROWS = 512,
    FEW_WORDS = 1024,       /* of keys and scores, which then need no allocation */
    TASK_DESCENTS = 1 << 12 /* fewer do not repay another thread */
};

typedef struct forest {
    const tn_job *job;
    const forest_slot *slots;
    const forest_direct_slot *direct_slots;
    const forest_tree *trees;
    const forest_column *columns;
    const leaf_weight *weights;
    const double *bases;
    const int64_t *labels;
    int64_t tree_count, column_count, targets, width;
    double pair_sum;
    int aggregate;

    const void *x;    /* [rows, features], of f32 or f64 */
    void *y;          /* [rows, width], likewise */
    int64_t *classes; /* [rows], or NULL */
    bool reads_f64, writes_f64, skips_keys;
    int64_t rows, features, block_rows;
    int64_t *keys;  /* for each worker, [block_rows / LANES, columns, LANES] */
    double *scores; /* for each worker, [block_rows, targets] */
} forest;

static inline int64_t key_of(double value, const forest_column *column) {
    int64_t key = ml_order_key(value), nan_key = column->nan_key;
    return isnan(value) ? nan_key : key;
}

/* The keys [columns, count] of so many rows. */
static inline __attribute__((always_inline)) void
fill_keys(const forest *f, int64_t row, int count, bool reads_f64, int64_t *restrict keys) {
    const int64_t features = f->features, column_count = f->column_count;
    const void *x = f->x;
    for (int lane = 0; lane < count; lane++) keys[lane] = KEY_LOWEST;
    for (int64_t c = 1; c < column_count; c++) {
        const forest_column column = f->columns[c];
#pragma GCC unroll 8
        for (int lane = 0; lane < count; lane++) {
            int64_t at = (row + lane) * features + column.feature;
            double value = reads_f64 ? ((const double *)x)[at] : ((const float *)x)[at];
            keys[c * count + lane] = key_of(value, &column);
        }
    }
}

static inline __attribute__((always_inline)) void make_keys(const forest *f, int64_t row, int count,
                                                            int64_t *keys) {
    if (f->reads_f64)
        fill_keys(f, row, count, true, keys);
    else
        fill_keys(f, row, count, false, keys);
}

/* Where a descent finds its keys. Making them beforehand pays only if they are used often enough.
 */
typedef enum key_source { KEYS_OF_GROUP, KEYS_OF_ROW, F32_OF_GROUP } key_source;

/* Moves each lane to its leaf. `from` has keys [columns, LANES] or [columns], or is the group's
 * rows of the input. */
static inline __attribute__((always_inline)) void
descend(const forest *f, key_source source, const void *from, uint32_t height, uint32_t *at) {
    const forest_slot *slots = f->slots;
    const forest_column *columns = f->columns;
    const int64_t features = f->features;
    for (uint32_t busy = 1; height && busy; height--) {
        busy = 0;
#pragma GCC unroll 8
        for (int lane = 0; lane < LANES; lane++) {
            const forest_slot *slot = &slots[at[lane]];
            size_t c = slot->column;
            int64_t key =
                source == F32_OF_GROUP
                    ? key_of(((const float *)from)[lane * features + columns[c].feature],
                             &columns[c])
                    : ((const int64_t *)from)[source == KEYS_OF_GROUP ? c * LANES + lane : c];
            busy |= slot->column;
            at[lane] = slot->next + (key > slot->threshold);
        }
    }
}

/* The same for a group's rows of the input. Gives false, and leaves `at`, if it may have met NaN.
 */
static inline bool descend_directly(const forest *f, const float *rows, forest_tree tree,
                                    uint32_t *at) {
    const forest_direct_slot *slots = f->direct_slots;
    const int64_t features = f->features;
    uint32_t places[LANES];
    float sums[2] = {0};
    for (int lane = 0; lane < LANES; lane++) places[lane] = tree.root;
    for (uint32_t moved = 1; tree.height && moved; tree.height--) {
        moved = 0;
#pragma GCC unroll 8
        for (int lane = 0; lane < LANES; lane++) {
            const forest_direct_slot *slot = &slots[places[lane]];
            float value = rows[lane * features + slot->feature];
            sums[lane % 2] += value;
            moved |= slot->next ^ places[lane];
            places[lane] = slot->next + (value >= slot->least);
        }
    }
    if (isnan(sums[0] + sums[1])) return false;
    memcpy(at, places, sizeof places);
    return true;
}

/* A minimum or a maximum starts as NaN. */
static inline void add_leaf(const forest *f, uint32_t slot, double *scores) {
    int64_t leaf = f->slots[slot].threshold;
    const leaf_weight *w = f->weights + (leaf >> LEAF_COUNT_BITS & ((1 << LEAF_FIRST_BITS) - 1));
    const leaf_weight *end = w + (leaf & ((1 << LEAF_COUNT_BITS) - 1));
    if (f->aggregate < AGGREGATE_MIN)
        for (; w < end; w++) scores[w->target] += w->value;
    else
        for (; w < end; w++)
            scores[w->target] =
                (f->aggregate == AGGREGATE_MIN ? fmin : fmax)(scores[w->target], w->value);
}

static void score_groups(const forest *f, int64_t first, int64_t groups, int64_t *keys,
                         double *scores) {
    const int64_t group_keys = f->column_count * LANES;
    for (int64_t group = 0; group < groups && !f->skips_keys; group++)
        make_keys(f, first + group * LANES, LANES, keys + group * group_keys);
    for (int64_t t = 0; groups && t < f->tree_count && !tn_job_cancelled(f->job); t++)
        for (int64_t group = 0; group < groups; group++) {
            uint32_t at[LANES];
            for (int lane = 0; lane < LANES; lane++) at[lane] = f->trees[t].root;
            const float *rows = (const float *)f->x + (first + group * LANES) * f->features;
            if (!f->skips_keys)
                descend(f, KEYS_OF_GROUP, keys + group * group_keys, f->trees[t].height, at);
            else if (!descend_directly(f, rows, f->trees[t], at))
                descend(f, F32_OF_GROUP, rows, f->trees[t].height, at);
#pragma GCC unroll 8
            for (int lane = 0; lane < LANES; lane++)
                add_leaf(f, at[lane], scores + (group * LANES + lane) * f->targets);
        }
}

/* Spare lanes repeat the last tree. Leaves are added in the trees' order, as for a group. */
static void score_row(const forest *f, int64_t row, int64_t *keys, double *scores) {
    make_keys(f, row, 1, keys);
    for (int64_t first = 0; first < f->tree_count; first += LANES) {
        int64_t count = f->tree_count - first < LANES ? f->tree_count - first : LANES;
        uint32_t at[LANES], height = 0;
#pragma GCC unroll 8
        for (int lane = 0; lane < LANES; lane++) {
            const forest_tree *tree = &f->trees[first + (lane < count ? lane : count - 1)];
            at[lane] = tree->root;
            if (tree->height > height) height = tree->height;
        }
        descend(f, KEYS_OF_ROW, keys, height, at);
#pragma GCC unroll 8
        for (int lane = 0; lane < LANES; lane++)
            if (lane < count) add_leaf(f, at[lane], scores);
    }
}

/* Classes are ranked by their scores as f32, so that shares which are meant to be equal are. */
static inline void write_row(const forest *f, int64_t row, const double *scores) {
    float *y = (float *)f->y + row * f->width;
    const int64_t first = f->width - f->targets;
    for (int64_t i = 0; i < f->targets; i++) {
        double score = scores[i];
        if (f->aggregate == AGGREGATE_AVERAGE) score /= (double)f->tree_count;
        if (f->aggregate >= AGGREGATE_MIN && isnan(score)) score = 0;
        if (f->bases) score += f->bases[i];
        if (f->writes_f64)
            ((double *)f->y)[row * f->width + i] = score;
        else
            y[first + i] = (float)score;
    }
    if (!f->classes) return;
    if (first) y[0] = (float)f->pair_sum - y[1];
    int64_t best = 0;
    for (int64_t i = 1; i < f->width; i++) best += (i - best) * (y[i] > y[best]);
    f->classes[row] = f->labels[best];
}

static void score_block(void *context, int64_t block, int worker) {
    const forest *f = context;
    int64_t first = block * f->block_rows;
    int64_t rows = f->rows - first < f->block_rows ? f->rows - first : f->block_rows;
    int64_t *keys = f->keys + worker * f->block_rows * f->column_count;
    double *scores = f->scores + worker * f->block_rows * f->targets;
    for (int64_t i = 0; i < rows * f->targets; i++)
        scores[i] = f->aggregate < AGGREGATE_MIN ? 0 : NAN;
    score_groups(f, first, rows / LANES, keys, scores);
    for (int64_t row = rows / LANES * LANES; row < rows; row++)
        score_row(f, first + row, keys, scores + row * f->targets);
    for (int64_t row = 0; row < rows; row++) write_row(f, first + row, scores + row * f->targets);
}

static int64_t block_rows(const forest *f, int threads) {
    int64_t rows = BLOCK_KEYS / (f->column_count + f->targets);
    int64_t share = (f->rows - 1) / threads + 1;
    if (rows > MOST_BLOCK_ROWS) rows = MOST_BLOCK_ROWS;
    if (rows > share && share * f->tree_count >= TASK_DESCENTS) rows = share;
    rows = (rows / LANES + (rows % LANES != 0 || rows == 0)) * LANES;
    return rows < f->rows ? rows : f->rows;
}

static void score_all(tn_scope *s, forest *f) {
    f->block_rows = block_rows(f, tn_scope_threads(s));
    int64_t blocks = (f->rows - 1) / f->block_rows + 1;
    size_t rows = (size_t)f->block_rows * (size_t)(blocks > 1 ? tn_scope_threads(s) : 1);
    size_t row_words = (size_t)(f->column_count + f->targets);
    union {
        int64_t keys[FEW_WORDS];
        double scores[FEW_WORDS];
    } few;
    f->keys = rows * row_words <= FEW_WORDS
                  ? few.keys
                  : tn_alloc_aligned(s, rows, row_words * sizeof *f->keys);
    if (!f->keys) return;
    f->scores = (double *)(f->keys + rows * (size_t)f->column_count);
    if (blocks > 1)
        tn_parallel(s, blocks, score_block, f);
    else
        score_block(f, 0, 0);
    if (f->keys != few.keys) tn_free(f->keys);
    f->keys = NULL;
    f->scores = NULL;
}

static tn_status evaluate(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                          tn_tensor **outputs) {
    const int64_t *packed = tn_job_attr(job, "forest")->as.ints;
    const forest_header *header = (const forest_header *)packed;
    const char *device = tn_device_of(inputs[0]);
    bool is_on_host = strcmp(device, "cpu") == 0;
    tn_tensor *x = inputs[0];
    if (!is_on_host || !tn_is_contiguous(x) ||
        (uintptr_t)tn_data_ptr(x) % (tn_dtype_bits(job->dtype) / 8))
        x = tn_clone(s, tn_contiguous(s, tn_to(s, x, TN_DTYPE_DEFAULT, "cpu")));
    for (int i = 0; i < job->output_count; i++)
        outputs[i] = tn_empty_host(s, job->outputs[i]->dtype, job->outputs[i]->shape);
    forest f = {.job = job,
                .slots = (const forest_slot *)(packed + header->slots.offset),
                .direct_slots = (const forest_direct_slot *)(packed + header->direct_slots.offset),
                .skips_keys = header->direct_slots.count && job->dtype != TN_F64,
                .weights = (const leaf_weight *)(packed + header->weights.offset),
                .trees = (const forest_tree *)(packed + header->trees.offset),
                .tree_count = header->trees.count,
                .columns = (const forest_column *)(packed + header->columns.offset),
                .column_count = header->columns.count,
                .bases =
                    header->bases.count ? (const double *)(packed + header->bases.offset) : NULL,
                .labels = packed + header->labels.offset,
                .pair_sum = header->pair_sum,
                .targets = header->targets,
                .aggregate = (int)header->aggregate,
                .x = tn_data_ptr(x),
                .y = tn_data_ptr(outputs[0]),
                .classes = job->output_count > 1 ? tn_data_ptr(outputs[1]) : NULL,
                .reads_f64 = job->dtype == TN_F64,
                .writes_f64 = job->outputs[0]->dtype == TN_F64,
                .rows = tn_size(x, 0),
                .features = tn_size(x, 1),
                .width = tn_size(outputs[0], 1)};
    if (tn_scope_status(s) == TN_OK && f.rows && f.targets) score_all(s, &f);
    for (int i = 0; i < job->output_count && !is_on_host; i++)
        outputs[i] = tn_to(s, outputs[i], TN_DTYPE_DEFAULT, device);
    return tn_scope_status(s);
}

static tn_status describe(tn_job *job) {
    const tn_dims *shape = &job->inputs[0]->shape;
    const tn_attr *packed = tn_job_attr(job, "forest");
    const forest_header *header = packed->as.bytes;
    if ((size_t)packed->count < sizeof *header / sizeof(int64_t))
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "it has no trees");
    int64_t features = header->features;
    tn_dtype dtype = (tn_dtype)header->dtype;
    if (dtype != TN_F32 && dtype != TN_F64)
        return tn_fail(job->scope, TN_ERROR_DTYPE, "the scores are f32 or f64");
    if (shape->rank != 2 || (shape->size[1] != TN_UNKNOWN && shape->size[1] < features))
        return tn_fail(job->scope, TN_ERROR_SHAPE,
                       "the trees read %" PRId64 " features, and the input is %s", features,
                       tn_dims_text(shape).text);
    int64_t labels = header->labels.count;
    if (job->output_count != (labels ? 2 : 1))
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "it gives scores and, with labels, classes");
    job->outputs[0]->dtype = dtype;
    job->outputs[0]->shape = TN_DIMS(shape->size[0], labels ? labels : header->targets);
    if (labels) {
        job->outputs[1]->dtype = TN_I64;
        job->outputs[1]->shape = TN_DIMS(shape->size[0]);
    }
    return TN_OK;
}

const tn_op_def ml_forest_op = {
    .size = sizeof(tn_op_def),
    .name = "onnx.Forest",
    .summary = "The scores of packed decision trees, whose lists it trusts, and perhaps the "
               "classes. Only the tree ensembles of ai.onnx.ml call it.",
    .inputs = "rows",
    .output_count = TN_UNKNOWN,
    ML_ATTRIBUTES(ML_INTS("forest")),
    .flags = TN_OP_EVALUATED | TN_OP_STOPS_GRADIENT,
    .dtypes = TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F64),
    .types = describe,
    .decompose = evaluate,
};
