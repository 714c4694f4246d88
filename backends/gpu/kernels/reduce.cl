/* Reductions. A work-item keeps a state for each place in a chunk, and folds chunk after chunk into
 * those. Its team then merges them in a fixed order, so results have the same bits in every run. */
#include "fold.cl"

#define IN_FLIGHT (BYTES < 4 ? 2 : 4)

/* `at` has the line's offsets, and `steps` is the end of its part. */
FUNCTION void fold_chunks(ARGUMENT const reduce_arguments *a, memory input, const int64_t *at,
                          int64_t step, int64_t steps, state *states) {
    for (int taken = 0; step < steps; taken += IN_FLIGHT, step += IN_FLIGHT * a->team.size) {
        requested_chunk chunks[IN_FLIGHT];
        int sizes[IN_FLIGHT];
        UNROLL for (int k = 0; k < IN_FLIGHT; k++) {
            int64_t place[REDUCE_OPERANDS] = {at[REDUCE_INPUT], 0, at[REDUCE_CHUNK]};
            const int64_t own = step + k * a->team.size;
            wide_locate(&a->walk, 0, a->line_rank, own, REDUCE_OPERANDS, place);
            sizes[k] = own < steps ? chunk_size(&a->chunks, place[REDUCE_CHUNK]) : 0;
            chunks[k] = request_chunk(input, a->span, place[REDUCE_INPUT],
                                      a->item_strides[REDUCE_INPUT], 0, sizes[k]);
        }
        UNROLL for (int k = 0; k < IN_FLIGHT; k++) {
            uint32_t words[4];
            term terms[CHUNK];
            receive_chunk(chunks[k], words);
            terms_in(&a->rule, words, terms);
            const position own = (position)(step + k * a->team.size);
#if KEEPS == KEEPS_PAIR
            /* Only where a line has several rows can a place be missing from an earlier chunk. */
            const bool is_ragged = !a->across && a->line_rank > 1;
            const term share = 1 / (term)(taken + k + 1);
#define SHARE(i) (is_ragged && i >= a->chunks.fewer ? 1 / (states[i].count + 1) : share)
#else
#define SHARE(i) 0
#endif
            FOR_OP(
                a->rule.op, UNROLL for (int i = 0; i < CHUNK; i++) {
                    if (i < sizes[k]) states[i] = append(op, states[i], terms[i], own, SHARE(i));
                })
        }
    }
}

/* Merges the states of a chunk's places, which lie along one line, into the first. */
FUNCTION void merge_places(ARGUMENT const reduce_arguments *a, state *states) {
#if KEEPS == KEEPS_EXTREME
    /* An index counts chunks so far. A place that has kept its first state stands for index 0. */
    UNROLL for (int i = 0; i < CHUNK; i++) {
        const bool is_untouched = a->rule.op == FOLD_FIRST_EXTREME
                                      ? states[i].value == LOWEST_TERM
                                      : states[i].index == (position)-1;
        const position index =
            states[i].index * (position)a->chunks.chunk_step + i * (position)a->chunks.item_step;
        states[i].index = is_untouched ? 0 : index;
    }
#endif
    UNROLL for (int i = 1; i < CHUNK; i++) states[0] = merge(a->rule.op, states[0], states[i]);
}

FUNCTION void write_results(ARGUMENT const reduce_arguments *a, memory first, memory second,
                            int64_t at, state s) {
    ARGUMENT const fold_rule *rule = &a->rule;
    number value = value_of(rule, s);
#if KEEPS == KEEPS_EXTREME
    if (a->has_second) AS(int64_t, second)[at] = s.index;
#elif KEEPS == KEEPS_PAIR
    if (a->has_second) AS(number, second)[at] = rule->op == FOLD_RANGE ? s.second : s.value;
    if (rule->op == FOLD_MOMENTS) value = s.second;
    if (rule->op == FOLD_LOGSUMEXP) value += log(s.second);
    if (rule->op == FOLD_MEAN_OF_NUMBERS) value /= s.count;
#endif
#if VARIANT != VARIANT_INTEGER && KEEPS != KEEPS_EXTREME
    value /= NUMBER_OF(rule->divisor);
    if (rule->takes_root) value = sqrt(value);
    if (rule->normalizes) value = 1 / sqrt(value + NUMBER_OF(rule->epsilon));
#endif
    if (a->has_first) store_wide(first, rule->to, at, value);
}

KERNEL(reduce, reduce_arguments) {
    LOCAL_ARRAY state slots[CHUNK][GROUP_SIZE];
    const team_member m = join_local_team(a.team);
    const uint32_t part = (uint32_t)GROUP_ID / a.blocks, block = (uint32_t)GROUP_ID % a.blocks;
    const int64_t line = (int64_t)block * (GROUP_SIZE / m.size) + m.line;
    const int64_t first = part * a.part_steps;
    const int64_t end = line >= a.lines                  ? 0
                        : first + a.part_steps < a.steps ? first + a.part_steps
                                                         : a.steps;
    int64_t at[REDUCE_OPERANDS] = {0, 0, 0};
    wide_locate(&a.walk, a.line_rank, a.walk.rank, line, REDUCE_OPERANDS, at);

    state states[CHUNK];
    UNROLL for (int i = 0; i < CHUNK; i++) states[i] = empty_state(a.rule.op);
    if (a.stage == REDUCE_FROM_STATES) {
        UNROLL_BY_FOUR for (int i = m.lane; i < (int)end; i += m.size) {
            states[0] = merge(a.rule.op, states[0], AS(state, BUFFER(2))[line * a.steps + i]);
        }
    } else {
#if KEEPS == KEEPS_EXTREME
        UNROLL for (int i = 0; i < CHUNK; i++) states[i].index = a.across ? 0 : (position)-1;
#endif
        fold_chunks(&a, BUFFER(1), at, first + m.lane, end, states);
        if (!a.across) merge_places(&a, states);
    }

    const int count = line >= a.lines ? 0 : a.across ? chunk_size(&a.chunks, at[REDUCE_CHUNK]) : 1;
    UNROLL for (int i = 0; i < CHUNK; i++) {
        if (i < count) slots[i][LOCAL_ID] = states[i];
    }
    int reach = m.size / 2;
    do {
        BARRIER();
        const int other = LOCAL_ID + reach * member_spacing(a.team);
        NO_UNROLL for (int i = 0; i < count && m.lane < reach; i++) {
            slots[i][LOCAL_ID] = merge(a.rule.op, slots[i][LOCAL_ID], slots[i][other]);
        }
        reach /= 2;
    } while (reach > 0);
    NO_UNROLL for (int i = 0; i < count && m.lane == 0; i++) {
        const int64_t to = at[REDUCE_RESULT] + i * a.item_strides[REDUCE_RESULT];
        if (a.stage == REDUCE_TO_STATES)
            AS(state, BUFFER(2))[to * a.parts + part] = slots[i][LOCAL_ID];
        else
            write_results(&a, BUFFER(0), BUFFER(3), to, slots[i][LOCAL_ID]);
    }
}
