/* Flags the keys that causal attention may not skip: those that are not finite, or whose values are
 * not. A group sets one flag. */
#include "attention_operands.cl"

/* The sum of 0 * x over the work-item's share: NaN unless all are finite. */
FUNCTION float times_zero(problem p, const matrices *m, int operand, int first, int count) {
    const int columns = p->operands[operand].columns, packs = columns / WIDTH;
    float zero = 0, x[WIDTH];
    if (p->operands[operand].is_packed) {
        UNROLL_BY_FOUR for (int n = LOCAL_ID; n < count * packs; n += GROUP_SIZE) {
            load_numbers(row_of(p, m, operand, first + n / packs), n % packs * WIDTH, WIDTH, x);
            UNROLL for (int i = 0; i < WIDTH; i++) zero += 0 * x[i];
        }
    } else {
        for (int n = LOCAL_ID; n < count * columns; n += GROUP_SIZE)
            zero += 0 * element_of(p, m, operand, first + n / columns, n % columns);
    }
    return zero;
}

KERNEL(attention_survey, attention_arguments) {
    LOCAL_ARRAY float slots[GROUP_SIZE];
    problem p = &a;
    const int first = (uint32_t)GROUP_ID % p->flag_count * ATTENTION_SURVEY_KEYS;
    const int count = min_int(ATTENTION_SURVEY_KEYS, p->keys - first);
    matrices m = FIRST_MATRICES;
    move_to_batch(p, &m, (uint32_t)GROUP_ID / p->flag_count);
    float zero = times_zero(p, &m, ATTENTION_KEY, first, count) +
                 times_zero(p, &m, ATTENTION_VALUE, first, count);
    const gpu_team all = {GROUP_SIZE, false};
    zero = team_reduce(slots, join_team(all, 0), OP_ADD, DTYPE, zero);
    if (LOCAL_ID == 0) AS(uint32_t, BUFFER(7))[p->flags_at + GROUP_ID] = zero != 0;
}
