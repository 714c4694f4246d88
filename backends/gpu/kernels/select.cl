/* Radix select: finds the key of some rank byte by byte, from the highest, and then writes the
 * element that has it, or all up to it, in the order of the input. A group takes a part of a line.
 */
#include "chunks.cl"
#include "group_scan.cl"

typedef raw sort_key;
#include "keys.cl"

#define TOP_SHIFT (8 * (BYTES - 1))

typedef struct part_of_line {
    memory input;
    int64_t at, begin, stop; /* the line's offset, and the part's indices */
} part_of_line;

/* Gives how many elements the run at `start` has. */
FUNCTION int load_elements(ARGUMENT const select_arguments *a, part_of_line part, int64_t start,
                           uint32_t *words) {
    const int count = clamp_to(part.stop - start, RUN);
    load_run(part.input, a->span, part.at + start * a->strides[0], a->strides[0], 0, count, words);
    return count;
}

/* Neighbours are often alike, so a work-item adds each stretch of one byte at once. */
FUNCTION void count_bytes(ARGUMENT const select_arguments *a, part_of_line part, select_progress p,
                          int shift, LOCAL uint32_t *counts) {
    for (int i = LOCAL_ID; i < COUNT_ROWS; i += GROUP_SIZE) counts[i] = 0;
    BARRIER();
    uint32_t held = 0, repeats = 0, nans = 0;
    for (int64_t start = part.begin + LOCAL_ID * RUN; start < part.stop;
         start += GROUP_SIZE * RUN) {
        uint32_t words[4 * RUN_CHUNKS];
        const int count = load_elements(a, part, start, words);
        UNROLL for (int i = 0; i < RUN; i++) {
            const sort_key key = key_of(&a->rule, element_in(words, i));
            if (i >= count || (key & (sort_key)p.mask) != (sort_key)p.prefix) continue;
            const uint32_t byte = key >> shift & (RADIX - 1);
            if (byte != held && repeats) ATOMIC_ADD(&counts[held], repeats);
            repeats = byte == held ? repeats + 1 : 1;
            held = byte;
            nans += is_nan_key(&a->rule, key);
        }
    }
    if (repeats) ATOMIC_ADD(&counts[held], repeats);
    if (nans) ATOMIC_ADD(&counts[RADIX], nans);
    BARRIER();
}

/* Chooses the byte at `shift`. A work-item has two of its values, with their counts in the whole
 * line and in the parts before this one. */
FUNCTION select_progress choose_byte(ARGUMENT const select_arguments *a, select_progress p,
                                     int shift, const uint32_t *counts, const uint32_t *earlier,
                                     uint32_t nans, LOCAL uint32_t *sums,
                                     LOCAL select_progress *chosen) {
    if (shift == TOP_SHIFT && a->keeps >= KEEP_MEDIAN)
        p.rank = median_rank(a->keeps, (uint32_t)a->length, nans);
    uint32_t total, lower = group_sum_before(sums, counts[0] + counts[1], &total);
    uint32_t lower_earlier = group_sum_before(sums, earlier[0] + earlier[1], &total);
    UNROLL for (int i = 0; i < 2; i++) {
        if (p.rank >= lower && p.rank - lower < counts[i]) {
            chosen->prefix = p.prefix | (uint64_t)(2 * LOCAL_ID + i) << shift;
            chosen->mask = p.mask | (uint64_t)(RADIX - 1) << shift;
            chosen->rank = p.rank - lower;
            chosen->less_before = p.less_before + lower_earlier;
            chosen->equal_before = earlier[i];
            chosen->is_settled = counts[i] == (a->keeps == KEEP_LEADING ? p.rank - lower + 1 : 1);
        }
        lower += counts[i];
        lower_earlier += earlier[i];
    }
    BARRIER();
    return *chosen;
}

/* Of the keys that have the chosen bits, those up to its rank count. */
FUNCTION void write_chosen(ARGUMENT const select_arguments *a, part_of_line part, select_progress p,
                           memory values, memory indices, memory carried, int64_t to,
                           LOCAL uint32_t *sums) {
    int64_t round = part.begin;
    do {
        const int64_t start = round + LOCAL_ID * RUN;
        uint32_t words[4 * RUN_CHUNKS], is_less = 0, is_equal = 0, found = 0, total;
        const int count = load_elements(a, part, start, words);
        UNROLL for (int i = 0; i < RUN; i++) {
            const sort_key key = key_of(&a->rule, element_in(words, i)) & (sort_key)p.mask;
            const uint32_t less = i < count && key < (sort_key)p.prefix && a->keeps == KEEP_LEADING;
            const uint32_t equal = i < count && key == (sort_key)p.prefix;
            is_less |= less << i;
            is_equal |= equal << i;
            found += less | equal << 16;
        }
        const uint32_t before = group_sum_before(sums, found, &total);
        uint32_t less = p.less_before + (before & 0xffff), equal = p.equal_before + (before >> 16);
        NO_UNROLL for (int i = 0; (is_less | is_equal) >> i; i++) {
            const bool is_kept = a->keeps == KEEP_LEADING
                                     ? is_less >> i & 1 || (is_equal >> i & 1 && equal <= p.rank)
                                     : is_equal >> i & 1 && equal == p.rank;
            if (is_kept) {
                const uint32_t place = less + (equal <= p.rank ? equal : p.rank + 1);
                const int64_t at = to + (a->keeps == KEEP_LEADING ? place * a->strides[1] : 0);
                const int64_t from = part.at + (start + i) * a->strides[0];
                store_bits(values, BYTES, at, load_bits(part.input, BYTES, from));
                AS(int64_t, indices)[at] = a->has_carried ? AS(int64_t, carried)[from] : start + i;
            }
            less += is_less >> i & 1;
            equal += is_equal >> i & 1;
        }
        p.less_before += total & 0xffff;
        p.equal_before += total >> 16;
        round += GROUP_SIZE * RUN;
    } while (round < part.stop);
}

KERNEL(select_keys, select_arguments) {
    LOCAL_ARRAY uint32_t counts[COUNT_ROWS];
    LOCAL_ARRAY uint32_t sums[GROUP_SCAN_SLOTS];
    LOCAL_ARRAY select_progress chosen;
    const uint32_t line = (uint32_t)GROUP_ID / a.parts, own = (uint32_t)GROUP_ID % a.parts;
    const int64_t rows = (int64_t)line * COUNT_ROWS, begin = own * a.part_length;
    int64_t at[2] = {0, 0};
    wide_locate(&a.walk, 0, a.walk.rank, line, 2, at);
    const part_of_line part = {BUFFER(2), at[0], begin,
                               own + 1 < a.parts ? begin + a.part_length : a.length};
    select_progress p = {0, 0, (uint32_t)a.rank, 0, 0, 0};
#if IN_PARTS
    /* A launch chooses a byte by the counts of the one before, and then counts the next or writes.
     */
    GLOBAL select_progress *saved = AS(select_progress, BUFFER(5)) + GROUP_ID;
    GLOBAL int64_t *summed = AS(int64_t, BUFFER(4)) + rows * a.parts;
    const bool resumes = a.stage == SELECT_PASS && a.shift < TOP_SHIFT;
    if (resumes && a.shift + 8 < TOP_SHIFT) p = *saved;
    const bool chooses = resumes && !p.is_settled;
    uint32_t whole[2] = {0, 0}, earlier[2] = {0, 0};
    UNROLL for (int i = 0; i < 2 && chooses; i++) {
        whole[i] = (uint32_t)summed[(2 * LOCAL_ID + i + 1) * a.parts - 1];
        earlier[i] = own ? (uint32_t)summed[(2 * LOCAL_ID + i) * a.parts + own - 1] : 0;
    }
    const uint32_t nans = chooses ? (uint32_t)summed[COUNT_ROWS * a.parts - 1] : 0;
    if (LOCAL_ID == 0) chosen = p;
    GLOBAL_BARRIER();
    p = choose_byte(&a, p, a.shift + 8, whole, earlier, nans, sums, &chosen);
    if (resumes && LOCAL_ID == 0) *saved = p;

    part_of_line counted = part, written = part;
    if (a.shift < 0 || p.is_settled) counted.stop = 0;
    if (a.shift >= 0) written.stop = 0;
    count_bytes(&a, counted, p, a.shift, counts);
    for (int i = LOCAL_ID; i < COUNT_ROWS && a.shift >= 0; i += GROUP_SIZE)
        AS(int64_t, BUFFER(3))[(rows + i) * a.parts + own] = counts[i];
    write_chosen(&a, written, p, BUFFER(0), BUFFER(1), BUFFER(6), at[1], sums);
#else
    int shift = TOP_SHIFT;
    do {
        count_bytes(&a, part, p, shift, counts);
        const uint32_t whole[2] = {counts[2 * LOCAL_ID], counts[2 * LOCAL_ID + 1]},
                       none[2] = {0, 0};
        p = choose_byte(&a, p, shift, whole, none, counts[RADIX], sums, &chosen);
        shift -= 8;
    } while (shift >= 0 && !p.is_settled);
    write_chosen(&a, part, p, BUFFER(0), BUFFER(1), BUFFER(6), at[1] + own * (a.rank + 1), sums);
#endif
}
