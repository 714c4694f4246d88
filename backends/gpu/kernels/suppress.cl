/* One round of non-maximum suppression. Every group of a class settles the round's boxes among
 * themselves, and then removes those of its own later ones that a kept box covers. */
#include "count_arguments.h"
#include "wide.cl"

#define MASK_WORDS (GROUP_SIZE / 32)

typedef struct box {
    number left, top, right, bottom;
} box;

/* Adding zero rounds a product, which the compiler might otherwise fuse with a later sum. */
FUNCTION number area(number width, number height) { return fma(width, height, (number)0); }

FUNCTION bool covers(box one, box other, number threshold) {
    const number width = fmin(one.right, other.right) - fmax(one.left, other.left);
    const number height = fmin(one.bottom, other.bottom) - fmax(one.top, other.top);
    const number shared = width > 0 && height > 0 ? area(width, height) : 0;
    if (shared == 0 && threshold >= 0) return false;
    const number both = area(one.right - one.left, one.bottom - one.top) +
                        area(other.right - other.left, other.bottom - other.top);
    return shared / (both - shared) > threshold;
}

FUNCTION box load_box(memory boxes, int dtype, int64_t index) {
    box b = {load_wide(boxes, dtype, 4 * index), load_wide(boxes, dtype, 4 * index + 1),
             load_wide(boxes, dtype, 4 * index + 2), load_wide(boxes, dtype, 4 * index + 3)};
    return b;
}

#if NAMES
KERNEL(suppress, suppress_arguments) {
    GLOBAL int64_t *row = AS(int64_t, BUFFER(0)) + 3 * WIDE_ITEM_ID,
                   *order = AS(int64_t, BUFFER(4));
    if (WIDE_ITEM_ID < a.rows) row[2] = order[(row[0] * a.classes + row[1]) * a.count + row[2]];
}
#else
KERNEL(suppress, suppress_arguments) {
    LOCAL_ARRAY box boxes[GROUP_SIZE];
    LOCAL_ARRAY uint32_t coverers[GROUP_SIZE][MASK_WORDS]; /* a bit for each earlier box */
    LOCAL_ARRAY uint8_t is_kept[GROUP_SIZE];
    GLOBAL int64_t *order = AS(int64_t, BUFFER(4));
    const uint32_t blocks = a.rounds - a.round, row = (uint32_t)GROUP_ID / blocks;
    const uint32_t block = (uint32_t)GROUP_ID % blocks, next = a.round * GROUP_SIZE + LOCAL_ID;
    const int64_t first = (int64_t)row * a.count, first_box = (int64_t)(row / a.classes) * a.count;
    GLOBAL uint32_t *tally = AS(uint32_t, BUFFER(7)) + 1 + (int64_t)row * (a.rounds + 1) + a.round;
    const number threshold = load(BUFFER(5), a.dtype, 0);
    const number lowest = a.has_lowest ? load(BUFFER(6), a.dtype, 0) : 0;

    const bool is_open = next < a.count && tally[0] < a.limit && !BUFFER(1)[first + next] &&
                         (!a.has_lowest || load_wide(BUFFER(3), a.dtype, first + next) > lowest);
    is_kept[LOCAL_ID] = is_open;
    if (is_open) boxes[LOCAL_ID] = load_box(BUFFER(2), a.dtype, first_box + order[first + next]);
    BARRIER();
    for (int word = 0; word < MASK_WORDS; word++) {
        uint32_t mask = 0;
        for (int i = 32 * word; i < min_int(32 * word + 32, LOCAL_ID) && is_open; i++)
            if (is_kept[i] && covers(boxes[i], boxes[LOCAL_ID], threshold)) mask |= 1u << i % 32;
        coverers[LOCAL_ID][word] = mask;
    }
    BARRIER();
    if (LOCAL_ID == 0) {
        uint32_t kept[MASK_WORDS] = {0, 0, 0, 0}, count = tally[0];
        UNROLL for (int word = 0; word < MASK_WORDS; word++) {
            for (int i = 32 * word; i < 32 * word + 32; i++) {
                uint32_t covered = 0;
                UNROLL for (int k = 0; k <= word; k++) covered |= coverers[i][k] & kept[k];
                const bool keeps = is_kept[i] && !covered && count < a.limit;
                is_kept[i] = keeps;
                kept[word] |= (uint32_t)keeps << i % 32;
                count += keeps;
            }
        }
        if (block == 0) {
            tally[1] = count;
            if (count < a.limit &&
                !(a.has_lowest && load_wide(BUFFER(3), a.dtype, first + next) <= lowest))
                ATOMIC_MAX(AS(uint32_t, BUFFER(7)), a.round + 1);
        }
    }
    BARRIER();
    const uint32_t own = next + block * GROUP_SIZE;
    if (own >= a.count) return;
    if (block == 0) {
        BUFFER(0)[first + own] = is_kept[LOCAL_ID];
    } else if (!BUFFER(1)[first + own]) {
        const box later = load_box(BUFFER(2), a.dtype, first_box + order[first + own]);
        bool is_covered = false;
        for (int i = 0; i < GROUP_SIZE && !is_covered; i++)
            is_covered = is_kept[i] && covers(boxes[i], later, threshold);
        if (is_covered) BUFFER(1)[first + own] = 1;
    }
}
#endif
