/* The stages of unique. A work-item takes one place in the order of the slices. */
#include "wide.cl"

typedef uint64_t sort_key;
#include "keys.cl"

/* Negative, 0 or positive as one slice comes before another. `has_nan` is about the equal part. */
FUNCTION int compare_slices(ARGUMENT const unique_arguments *a, memory input, int64_t one,
                            int64_t other, bool *has_nan) {
    for (int64_t n = 0; n < a->width; n++) {
        int64_t at = 0;
        wide_locate(&a->walk, 0, a->walk.rank, n, 1, &at);
        const sort_key x = key_of(&a->rule, load_bits(input, a->rule.bytes, at + one * a->stride));
        const sort_key y =
            key_of(&a->rule, load_bits(input, a->rule.bytes, at + other * a->stride));
        if (x != y) return x < y ? -1 : 1;
        *has_nan |= is_nan_key(&a->rule, x);
    }
    return 0;
}

/* Merges sorted runs in pairs: a slice's new place is its own in its run, plus that which it would
 * have in the other. Runs of one are in the input's order. */
FUNCTION void merge_runs(ARGUMENT const unique_arguments *a, memory input, GLOBAL int64_t *order,
                         GLOBAL int64_t *merged, int64_t n) {
    const int64_t own = n & ~(a->run - 1), other = own ^ a->run, slice = a->run > 1 ? order[n] : n;
    int64_t low = other, high = other + a->run < a->count ? other + a->run : a->count;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        bool has_nan = false;
        const int sign =
            compare_slices(a, input, a->run > 1 ? order[middle] : middle, slice, &has_nan);
        if (sign < 0 || (sign == 0 && other < own))
            low = middle + 1;
        else
            high = middle;
    }
    merged[(own & other) + n - own + low - other] = slice;
}

KERNEL(unique, unique_arguments) {
    const int64_t n = WIDE_ITEM_ID;
    GLOBAL int64_t *order = AS(int64_t, BUFFER(4));
    if (n >= a.count) return;
    if (a.stage == UNIQUE_MERGE) {
        merge_runs(&a, BUFFER(3), order, AS(int64_t, BUFFER(5)), n);
    } else if (a.stage == UNIQUE_MARK) {
        /* Whether a slice is the first of its kind: in order, and by its place in the input. */
        bool is_new = n == 0;
        if (n > 0 && compare_slices(&a, BUFFER(3), order[n - 1], order[n], &is_new)) is_new = true;
        BUFFER(5)[n] = is_new;
        if (!a.sorted) BUFFER(6)[order[n]] = is_new;
    } else {
        /* Those marks, summed: the kinds count from 1. A kind's head is its first place in order.
         */
        GLOBAL int64_t *kinds = AS(int64_t, BUFFER(5)), *heads = AS(int64_t, BUFFER(7));
        const int64_t kind = kinds[n] - 1;
        const bool is_head = n == 0 || kinds[n - 1] == kind;
        if (a.stage == UNIQUE_FIND_HEADS) {
            if (is_head) heads[kind] = n;
            if (n == a.count - 1) heads[kind + 1] = a.count;
            return;
        }
        const int64_t index = a.sorted ? kind : AS(int64_t, BUFFER(6))[order[heads[kind]]] - 1;
        AS(int64_t, BUFFER(1))[order[n]] = index;
        if (!is_head) return;
        AS(int64_t, BUFFER(0))[index] = order[n];
        AS(int64_t, BUFFER(2))[index] = heads[kind + 1] - n;
    }
}
