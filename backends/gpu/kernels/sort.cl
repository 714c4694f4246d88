/* Sorting: lines that fit a tile or, with IN_PASSES, one pass of a radix sort over longer ones. */
#include "wide.cl"

#if KEY_BYTES == 8
typedef uint64_t sort_key;
#else
typedef uint32_t sort_key;
#endif
#include "keys.cl"
#include "tile_sort.cl"

/* The element with a key, which lies at `at` in the input. */
FUNCTION sort_key element_with(ARGUMENT const key_rule *rule, sort_key key, memory input,
                               int64_t at) {
    sort_key bits;
    return bits_of_key(rule, key, &bits) ? bits : (sort_key)load_bits(input, rule->bytes, at);
}

#if IN_PASSES
FUNCTION int byte_at(sort_key key, int shift) { return (int)(key >> shift & (RADIX - 1)); }

/* A group takes one part of a line, tile by tile. It sorts each by this pass's byte, so that the
 * keys with one value of that are written side by side, from places[byte] on. */
KERNEL(sort, sort_arguments) {
    LOCAL_ARRAY tile_memory tile;
    LOCAL_ARRAY uint32_t places[RADIX];
    const uint32_t line = (uint32_t)GROUP_ID / a.parts, part = (uint32_t)GROUP_ID % a.parts;
    int64_t at[2] = {0, 0};
    wide_locate(&a.walk, 0, a.walk.rank, line, 2, at);

    GLOBAL int64_t *counts =
        AS(int64_t, BUFFER(4)) + ((int64_t)line * COUNT_ROWS + 2 * LOCAL_ID) * a.parts;
    const uint32_t even = (uint32_t)counts[a.parts - 1], odd = (uint32_t)counts[2 * a.parts - 1];
    uint32_t total;
    const uint32_t lower = group_sum_before(tile.sums, even + odd, &total);
    places[2 * LOCAL_ID] = lower + (part ? (uint32_t)counts[part - 1] : 0);
    places[2 * LOCAL_ID + 1] = lower + even + (part ? (uint32_t)counts[a.parts + part - 1] : 0);

    const int64_t begin = part * a.part_length;
    const int64_t stop = begin + a.part_length < a.length ? begin + a.part_length : a.length;
    int64_t start = begin;
    do {
        const int count = clamp_to(stop - start, SORT_TILE);
        const int64_t from = at[0] + start * a.strides[0];
        sort_key loaded[SORT_ITEMS];
        UNROLL for (int i = 0; i < SORT_ITEMS; i++) {
            const int slot = i * GROUP_SIZE + LOCAL_ID;
            loaded[i] = (sort_key)load_bits(BUFFER(2), a.rule.bytes,
                                            from + min_int(slot, count - 1) * a.strides[0]);
        }
        UNROLL for (int i = 0; i < SORT_ITEMS; i++) {
            const int slot = i * GROUP_SIZE + LOCAL_ID;
            tile.keys[slot] = slot < count ? key_of(&a.rule, loaded[i]) : (sort_key)-1;
            tile.origins[slot] = (uint16_t)min_int(slot, count - 1);
        }
        BARRIER();
        sort_tile(&tile, &a.tile, (uint64_t)(RADIX - 1) << a.first_bit);

        /* While a byte's keys are written, its place has the slot of the first taken off. */
        uint32_t indices[SORT_ITEMS], ends = 0;
        UNROLL for (int i = 0; i < SORT_ITEMS; i++) {
            const int slot = i * GROUP_SIZE + LOCAL_ID, origin = tile.origins[slot];
            const int byte = byte_at(tile.keys[slot], a.first_bit);
            indices[i] = a.index_bytes[0] ? (uint32_t)load_bits(BUFFER(3), a.index_bytes[0],
                                                                from + origin * a.strides[0])
                                          : (uint32_t)(start + origin);
            if (slot >= count) continue;
            if (slot > 0 && byte_at(tile.keys[slot - 1], a.first_bit) != byte) places[byte] -= slot;
            if (slot == count - 1 || byte_at(tile.keys[slot + 1], a.first_bit) != byte)
                ends |= 1u << i;
        }
        BARRIER();
        UNROLL for (int i = 0; i < SORT_ITEMS; i++) {
            const int slot = i * GROUP_SIZE + LOCAL_ID;
            if (slot >= count) continue;
            const sort_key key = tile.keys[slot];
            const uint32_t place = places[byte_at(key, a.first_bit)] + slot;
            const int64_t to = at[1] + place * a.strides[1];
            store_bits(
                BUFFER(0), a.rule.bytes, to,
                element_with(&a.rule, key, BUFFER(2), from + tile.origins[slot] * a.strides[0]));
            store_bits(BUFFER(1), a.index_bytes[1], to, indices[i]);
        }
        BARRIER();
        UNROLL for (int i = 0; i < SORT_ITEMS; i++) {
            const int slot = i * GROUP_SIZE + LOCAL_ID;
            if (ends >> i & 1) places[byte_at(tile.keys[slot], a.first_bit)] += slot + 1;
        }
        BARRIER();
        start += SORT_TILE;
    } while (start < stop);
}

#else
FUNCTION int kept_rank(ARGUMENT const sort_arguments *a, LOCAL const sort_key *keys) {
    if (a->keeps == KEEP_ONE) return (int)a->rank;
    int numbers = a->tile.length;
    while (numbers > 0 && is_nan_key(&a->rule, keys[numbers - 1])) numbers--;
    return median_rank(a->keeps, a->tile.length, a->tile.length - numbers);
}

KERNEL(sort, sort_arguments) {
    LOCAL_ARRAY tile_memory tile;
    LOCAL_ARRAY int64_t starts[2][GROUP_SIZE];
    LOCAL_ARRAY uint32_t seen[4]; /* bits that some key has, then that some lacks; low, high */
    const int64_t first_line = GROUP_ID * a.tile.lines;
    const int lines = clamp_to(a.lines - first_line, a.tile.lines);
    int64_t at[2] = {0, 0};
    wide_locate(&a.walk, 0, a.walk.rank, first_line + min_int(LOCAL_ID, lines - 1), 2, at);
    starts[0][LOCAL_ID] = at[0];
    starts[1][LOCAL_ID] = at[1];
    if (LOCAL_ID < 4) seen[LOCAL_ID] = 0;
    clear_tile(&tile);
    BARRIER();

    sort_key loaded[SORT_ITEMS];
    uint64_t set = 0, clear = 0;
    int line, index;
    UNROLL for (int i = 0; i < SORT_ITEMS; i++) {
        if (!place_in_tile(&a.tile, i * GROUP_SIZE + LOCAL_ID, &line, &index)) continue;
        loaded[i] =
            (sort_key)load_bits(BUFFER(2), a.rule.bytes, starts[0][line] + index * a.strides[0]);
    }
    UNROLL for (int i = 0; i < SORT_ITEMS; i++) {
        if (!place_in_tile(&a.tile, i * GROUP_SIZE + LOCAL_ID, &line, &index)) continue;
        const sort_key key = key_of(&a.rule, loaded[i]);
        tile.keys[line * a.tile.pitch + index] = key;
        tile.origins[line * a.tile.pitch + index] = (uint16_t)index;
        set |= key;
        clear |= (sort_key)~key;
    }
    UNROLL for (int i = 0; i < KEY_BYTES / 4; i++) {
        ATOMIC_OR(&seen[i], (uint32_t)(set >> 32 * i));
        ATOMIC_OR(&seen[2 + i], (uint32_t)(clear >> 32 * i));
    }
    BARRIER();
    sort_tile(&tile, &a.tile, (uint64_t)(seen[1] & seen[3]) << 32 | (seen[0] & seen[2]));

    NO_UNROLL for (int i = 0; i < SORT_ITEMS; i++) {
        if (!place_in_tile(&a.tile, i * GROUP_SIZE + LOCAL_ID, &line, &index) || line >= lines ||
            index > (a.keeps == KEEP_LEADING ? a.rank : 0))
            continue;
        const int first = line * a.tile.pitch;
        const int slot =
            first + (a.keeps == KEEP_LEADING ? index : kept_rank(&a, tile.keys + first));
        const int origin = tile.origins[slot];
        const int64_t from = starts[0][line] + origin * a.strides[0];
        const int64_t to = starts[1][line] + index * a.strides[1];
        store_bits(BUFFER(0), a.rule.bytes, to,
                   element_with(&a.rule, tile.keys[slot], BUFFER(2), from));
        store_bits(BUFFER(1), a.index_bytes[1], to,
                   a.index_bytes[0] ? load_bits(BUFFER(3), a.index_bytes[0], from) : origin);
    }
}
#endif
