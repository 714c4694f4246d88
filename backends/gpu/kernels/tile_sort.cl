/* A stable sort of the lines of a tile, in local memory, four bits at a time. The file that
 * includes this defines `sort_key`. */
#include "group_scan.cl"
#include "order_arguments.h"

#define DIGIT_BITS 4
#define DIGITS 16

/* A gap after each work-item's counters keeps its neighbours in other banks. */
#define COUNTER(i) ((i) + (i) / DIGITS * 2)

typedef struct tile_memory {
    sort_key keys[SORT_TILE];
    uint16_t origins[SORT_TILE]; /* each key's place in its line */
    uint16_t counters[COUNTER(DIGITS * GROUP_SIZE)];
    uint32_t sums[GROUP_SCAN_SLOTS];
} tile_memory;

/* The line of a tile's element `n`, and in `index` its place in that. False past the last. */
FUNCTION bool place_in_tile(ARGUMENT const tile_shape *shape, uint32_t n, int *line, int *index) {
    const int inner = divmod(&n, shape->inner);
    *line = shape->adjacent ? inner : (int)n;
    *index = shape->adjacent ? (int)n : inner;
    return *line < shape->lines && *index < shape->length;
}

/* Slots that get no key keep this one, and so stay at the end of their line. A barrier follows. */
FUNCTION void clear_tile(LOCAL tile_memory *tile) {
    UNROLL for (int i = 0; i < SORT_ITEMS; i++) {
        tile->keys[i * GROUP_SIZE + LOCAL_ID] = (sort_key)-1;
        tile->origins[i * GROUP_SIZE + LOCAL_ID] = 0;
    }
}

FUNCTION void sort_by_insertion(LOCAL sort_key *keys, LOCAL uint16_t *origins, int length) {
    for (int next = 1; next < length; next++) {
        const sort_key key = keys[next];
        int to = next;
        for (; to > 0 && keys[to - 1] > key; to--) {
            keys[to] = keys[to - 1];
            origins[to] = origins[to - 1];
        }
        keys[to] = key;
        origins[to] = (uint16_t)next;
    }
}

FUNCTION int next_digit(uint64_t bits, int shift) {
    while (shift < 64 && (bits >> shift & (DIGITS - 1)) == 0) shift += DIGIT_BITS;
    return shift;
}

/* Sorts by the digits that have any of `bits`; very short lines go by their whole keys.
 * A barrier comes before, and one is included at the end.
 *
 * Counters are in the order [line, digit, work-item of the line], so that the sum of those before
 * one is the slot for its first key. */
FUNCTION void sort_tile(LOCAL tile_memory *tile, ARGUMENT const tile_shape *shape, uint64_t bits) {
    const int members = shape->pitch / SORT_ITEMS, first = LOCAL_ID * SORT_ITEMS;
    const int column = LOCAL_ID / members * members * DIGITS + LOCAL_ID % members;
    const bool has_keys = LOCAL_ID < members * shape->lines;
    if (has_keys && members == 1)
        sort_by_insertion(tile->keys + first, tile->origins + first, shape->length);
    int shift = next_digit(members == 1 ? 0 : bits, 0);
    const bool is_busy = has_keys && shift < 64;
    do {
        sort_key keys[SORT_ITEMS];
        uint32_t ranks[SORT_ITEMS]; /* among the work-item's own of that digit; below, the origin */
        if (is_busy) {
            uint64_t counts = 0;
            UNROLL for (int i = 0; i < SORT_ITEMS; i++) {
                keys[i] = tile->keys[first + i];
                const int field = (int)(keys[i] >> shift & (DIGITS - 1)) * 4;
                ranks[i] = (uint32_t)(counts >> field & 15) << 16 | tile->origins[first + i];
                counts += (uint64_t)1 << field;
            }
            UNROLL for (int digit = 0; digit < DIGITS; digit++) {
                tile->counters[COUNTER(column + digit * members)] = counts >> 4 * digit & 15;
            }
        }
        BARRIER();
        LOCAL uint16_t *own = tile->counters + COUNTER(LOCAL_ID * DIGITS);
        uint32_t sums[DIGITS], sum = 0, total;
        UNROLL for (int i = 0; i < DIGITS; i++) {
            sums[i] = sum;
            sum += is_busy ? own[i] : 0;
        }
        const uint32_t before = group_sum_before(tile->sums, sum, &total);
        UNROLL for (int i = 0; i < DIGITS; i++) own[i] = (uint16_t)(before + sums[i]);
        BARRIER();
        if (is_busy) {
            UNROLL for (int i = 0; i < SORT_ITEMS; i++) {
                const int digit = (int)(keys[i] >> shift & (DIGITS - 1));
                const int to = tile->counters[COUNTER(column + digit * members)] + (ranks[i] >> 16);
                tile->keys[to] = keys[i];
                tile->origins[to] = (uint16_t)ranks[i];
            }
        }
        BARRIER();
        shift = next_digit(bits, shift + DIGIT_BITS);
    } while (shift < 64);
}
