/* Running totals and extremes. In each round, a work-item scans a run of its team's part, and the
 * team then scans the runs' totals. Where lines have several parts, one launch finds the state of
 * each, a second scans those, and a third starts each part from the state before it. */
#include "fold.cl"

/* The state of the members before this one, and in `total` that of all. */
FUNCTION state scan_team(ARGUMENT const scan_arguments *a, LOCAL state *slots, int lane, state own,
                         state *total) {
    const int spacing = member_spacing(a->team), op = a->rule.op;
    state before = empty_state(op);
    int reach = 1;
    do {
        slots[LOCAL_ID] = own;
        BARRIER();
        if (lane >= reach) {
            const state earlier = slots[LOCAL_ID - reach * spacing];
            before = merge(op, earlier, before);
            own = merge(op, earlier, own);
        }
        *total = slots[LOCAL_ID + (a->team.size - 1 - lane) * spacing];
        BARRIER();
        reach *= 2;
    } while (reach <= a->team.size);
    return before;
}

/* Writes a run of i64, two at a time where it can. */
FUNCTION void store_long_run(memory base, int64_t at, int64_t stride, int first, int end,
                             const int64_t *values) {
    const bool is_aligned = stride == 1 && misalignment(base + at * 8) == 0;
    UNROLL for (int i = 0; i < RUN; i += 2) {
        const uint32_t words[4] = {(uint32_t)values[i], (uint32_t)(values[i] >> 32),
                                   (uint32_t)values[i + 1], (uint32_t)(values[i + 1] >> 32)};
        if (is_aligned && i >= first && i + 1 < end) {
            store_words(base + (at + i) * 8, CHUNK_BYTES, words);
            continue;
        }
        if (i >= first && i < end) AS(int64_t, base)[at + i * stride] = values[i];
        if (i + 1 >= first && i + 1 < end) AS(int64_t, base)[at + (i + 1) * stride] = values[i + 1];
    }
}

/* Numbers as a chunk of the results' dtype. */
FUNCTION void pack_results(int dtype, const number *values, uint32_t *words) {
#if VARIANT == VARIANT_F64
    UNROLL for (int i = 0; i < CHUNK; i++) set_element(words, i, DOUBLE_BITS(values[i]));
#elif VARIANT == VARIANT_INTEGER
    UNROLL for (int i = 0; i < CHUNK; i++) set_element(words, i, (raw)values[i]);
#else
    if (BYTES == 4)
        floats_to_words(TN_F32, CHUNK, values, words);
    else if (dtype == TN_F16)
        floats_to_words(TN_F16, CHUNK, values, words);
    else
        floats_to_words(TN_BF16, CHUNK, values, words);
#endif
}

FUNCTION void store_results(ARGUMENT const scan_arguments *a, memory results, memory indices,
                            int64_t at, int first, int end, const state *states) {
    number values[RUN];
    UNROLL for (int i = 0; i < RUN; i++) values[i] = value_of(&a->rule, states[i]);
#if VARIANT == VARIANT_INTEGER && KEEPS == KEEPS_TOTAL
    store_long_run(results, at, a->strides[1], first, end, values);
#else
    UNROLL for (int k = 0; k < RUN; k += CHUNK) {
        uint32_t words[4] = {0, 0, 0, 0};
        pack_results(a->rule.to, values + k, words);
        store_chunk(results, at + k * a->strides[1], a->strides[1], first - k, end - k, words);
    }
#endif
#if KEEPS == KEEPS_EXTREME
    int64_t places[RUN];
    UNROLL for (int i = 0; i < RUN; i++) places[i] = states[i].index;
    store_long_run(indices, at, a->strides[1], first, end, places);
#endif
}

KERNEL(scan, scan_arguments) {
    LOCAL_ARRAY state slots[GROUP_SIZE];
    const team_member m = join_local_team(a.team);
    const uint32_t part = (uint32_t)GROUP_ID / a.blocks, block = (uint32_t)GROUP_ID % a.blocks;
    const int64_t line = (int64_t)block * (GROUP_SIZE / m.size) + m.line;
    const int64_t begin = part * a.part_length;
    const int64_t stop = line >= a.lines                    ? 0
                         : begin + a.part_length < a.length ? begin + a.part_length
                                                            : a.length;
    int64_t at[2] = {0, 0};
    wide_locate(&a.walk, 0, a.walk.rank, line, 2, at);
    GLOBAL state *parts = AS(state, BUFFER(2));
    state carry = empty_state(a.rule.op);
    if (a.stage == SCAN_TO_RESULTS && part > 0 && line < a.lines)
        carry = parts[line * a.parts + part - 1];

    /* Runs start where the results are aligned. */
    const bool aligns = a.stage == SCAN_TO_RESULTS && a.strides[1] == 1 && m.size > 1;
    int64_t start = begin - (aligns ? (at[1] + begin) % CHUNK : 0) + m.lane * RUN;
    uint32_t round = 0;
    do {
        const int first = clamp_to(begin - start, RUN), end = clamp_to(stop - start, RUN);
        state states[RUN], own = empty_state(a.rule.op), total;
        if (a.stage == SCAN_STATES) {
            UNROLL for (int i = 0; i < RUN; i++) {
                if (i < end) own = merge(a.rule.op, own, parts[line * a.length + start + i]);
                states[i] = own;
            }
        } else {
            uint32_t words[4 * RUN_CHUNKS];
            term terms[RUN];
            load_run(BUFFER(1), a.span, at[0] + start * a.strides[0], a.strides[0], first, end,
                     words);
            UNROLL for (int k = 0; k < RUN_CHUNKS; k++) {
                terms_in(&a.rule, words + 4 * k, terms + k * CHUNK);
            }
            UNROLL for (int i = 0; i < RUN; i++) {
                if (i >= first && i < end)
                    own = append(a.rule.op, own, terms[i], (position)(start + i), 0);
                states[i] = own;
            }
        }
        const state before = merge(a.rule.op, carry, scan_team(&a, slots, m.lane, own, &total));
        carry = merge(a.rule.op, carry, total);
        UNROLL for (int i = 0; i < RUN; i++) states[i] = merge(a.rule.op, before, states[i]);
        if (a.stage == SCAN_TO_RESULTS && first < end)
            store_results(&a, BUFFER(0), BUFFER(3), at[1] + start * a.strides[1], first, end,
                          states);
        if (a.stage == SCAN_STATES) {
            UNROLL for (int i = 0; i < RUN; i++) {
                if (i < end) parts[line * a.length + start + i] = states[i];
            }
        }
        start += m.size * RUN;
    } while (++round < a.rounds);
    if (a.stage == SCAN_TO_STATES && m.lane == 0 && line < a.lines)
        parts[line * a.parts + part] = carry;
}
