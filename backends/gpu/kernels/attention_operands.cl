/* What attention's kernels share: where the elements are, and what the masks make of a score. */
#include "attention_arguments.h"
#include "packs.cl"
#include "rolled_on_cpu.cl"

typedef ARGUMENT const attention_arguments *problem;

/* One matrix of each operand. */
typedef struct matrices {
    memory of[ATTENTION_SCRATCH];
} matrices;

FUNCTION int element_bytes(problem p, int operand) {
    return operand == ATTENTION_MASK && p->mask_dtype == TN_BOOL ? 1 : sizeof(element);
}

FUNCTION void move_to_batch(problem p, matrices *m, uint32_t batch) {
    for (int d = 0; d < p->batch_rank; d++) {
        int index = divmod(&batch, p->extents[d]);
        UNROLL for (int i = 0; i < ATTENTION_SCRATCH; i++) m->of[i] +=
            index * p->operands[i].batch[d] * element_bytes(p, i);
    }
}

#define FIRST_MATRICES                                                                             \
    {                                                                                              \
        { BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3), BUFFER(4), BUFFER(5), BUFFER(6) }            \
    }

FUNCTION memory row_of(problem p, const matrices *m, int operand, uint32_t row) {
    int head = operand == ATTENTION_KEY || operand == ATTENTION_VALUE ? 0 : divmod(&row, p->heads);
    int64_t at = (int64_t)(int)row * p->operands[operand].row + head * p->operands[operand].head;
    return m->of[operand] + at * element_bytes(p, operand);
}

FUNCTION memory address_of(problem p, const matrices *m, int operand, int row, int column) {
    int64_t at = (int64_t)column * p->operands[operand].column;
    return row_of(p, m, operand, row) + at * element_bytes(p, operand);
}

FUNCTION float element_of(problem p, const matrices *m, int operand, int row, int column) {
    return load(address_of(p, m, operand, row, column), DTYPE, 0);
}

FUNCTION void set_element(problem p, const matrices *m, int operand, int row, int column, float x) {
    store(address_of(p, m, operand, row, column), DTYPE, 0, x);
}

FUNCTION int query_of(problem p, int row) { return divide(row, p->heads); }

FUNCTION bool is_finite(float x) { return fabs(x) < FLOAT_INFINITY; }

/* The score of a product, but for causality. */
FUNCTION float masked_score(problem p, const matrices *m, int row, int key, float product) {
    float score = product * BITS_FLOAT(p->scale);
    if (p->has_keep && element_of(p, m, ATTENTION_KEEP, row, key) == 0) score = 0;
    if (!p->mask_dtype) return score;
    memory mask = address_of(p, m, ATTENTION_MASK, row, key);
    if (p->mask_dtype == TN_BOOL) return *mask ? score : score - FLOAT_INFINITY;
    return score + load(mask, DTYPE, 0);
}

/* What scores are measured from. Until a row has seen a key, its weights are 0 and not NaN. */
FUNCTION float origin_of(float maximum) { return maximum == -FLOAT_INFINITY ? 0 : maximum; }

/* A row's result is its sum of weighted values times this, or 0 if this is. */
FUNCTION float normaliser_of(problem p, float total) {
    if (total != 0 || p->nan_rule == ATTENTION_NAN_STAYS) return 1 / total;
    return p->nan_rule == ATTENTION_NAN_WEIGHTS_ARE_ZERO;
}

/* Mends a result that may not be finite. Weights in 16 bits, or rescaled many times, reach 0 sooner
 * than softmax's do, and would make a NaN of an infinite value. */
FUNCTION void settle(problem p, const matrices *m, int row, int column, float maximum, float total,
                     bool is_masked) {
    bool has_weights = total > 0, is_changed = !has_weights;
    if (!has_weights && p->nan_rule != ATTENTION_NAN_WEIGHTS_ARE_ZERO) return;
    float sum = 0, divisor = total * exp2(BITS_FLOAT(p->headroom));
    NO_UNROLL for (int key = 0; key < p->keys && sum == sum; key++) {
        float value = element_of(p, m, ATTENTION_VALUE, key, column), score = 0;
        if (is_finite(value)) continue;
        NO_UNROLL for (int e = 0; e < p->operands[ATTENTION_KEY].columns; e++) score +=
            element_of(p, m, ATTENTION_QUERY, row, e) * element_of(p, m, ATTENTION_KEY, key, e);
        if (is_masked) score = masked_score(p, m, row, key, score);
        bool is_seen = has_weights && !(p->is_causal && key > query_of(p, row));
        float weight = exp2(fmin(score - maximum, 0.0f) * BITS_FLOAT(p->to_log2)) / divisor;
        sum += (is_seen ? weight : 0) * value;
        is_changed = true;
    }
    if (is_changed) set_element(p, m, ATTENTION_OUTPUT, row, column, sum);
}
