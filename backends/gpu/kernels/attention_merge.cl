/* Adds up the splits of the keys that attention.cl has left. A work-item makes one result. */
#include "attention_operands.cl"

KERNEL(attention_merge, attention_arguments) {
    problem p = &a;
    const int columns = p->operands[ATTENTION_OUTPUT].columns, splits = p->splits.size;
    const uint32_t line = ITEM_ID / columns, batch = line / p->rows;
    const int row = line % p->rows, column = ITEM_ID % columns, pitch = columns + 2;
    if (batch >= p->batches.size) return;
    GLOBAL const float *parts = AS(float, BUFFER(7)) + (int64_t)line * splits * pitch;

    float maximum = -FLOAT_INFINITY, total = 0, sum = 0;
    UNROLL_BY_FOUR for (int i = 0; i < splits; i++) maximum =
        fmax(maximum, parts[i * pitch + columns]);
    UNROLL_BY_FOUR for (int i = 0; i < splits; i++) {
        GLOBAL const float *part = parts + i * pitch;
        float factor = exp2((part[columns] - origin_of(maximum)) * BITS_FLOAT(p->to_log2));
        total += factor * part[columns + 1];
        sum += factor * part[column];
    }

    matrices m = FIRST_MATRICES;
    move_to_batch(p, &m, batch);
    float normaliser = normaliser_of(p, total), result = normaliser == 0 ? 0 : sum * normaliser;
    set_element(p, &m, ATTENTION_OUTPUT, row, column, result);
    if (!is_finite(result)) settle(p, &m, row, column, maximum, total, MASKED);
}
