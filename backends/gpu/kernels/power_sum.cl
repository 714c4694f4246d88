/* Partial sums of |x|^p over many tensors, in the same order in every run. */
#include "packs.cl"
#include "power_sum_arguments.h"
#include "table.cl"

#define FOLD (POWER == POWER_INFINITE ? OP_MAXIMUM : OP_ADD)

FUNCTION number with_power(number total, number x, number p) {
    number term = POWER == 2 ? x * x : POWER == POWER_ANY ? pow(fabs(x), p) : fabs(x);
    return combine(FOLD, DTYPE, total, term);
}

KERNEL(power_sum, power_sum_arguments) {
    LOCAL_ARRAY number slots[GROUP_SIZE];
    uint32_t group = (uint32_t)GROUP_ID;
    ARGUMENT const uint64_t *row = row_of_group(a.table, a.rows, 2, group);
    uint32_t first = (group - first_group_of(row)) * a.chunk;
    int count = min_int(count_of(row) - first, a.chunk), packs = row[1] % 16 ? 0 : count / PACK;
    memory x = (memory)row[1] + (uint64_t)first * sizeof(element);
    number p = NUMBER_OF(a.power), total = 0;
    for (int i = LOCAL_ID; i < packs; i += GROUP_SIZE) {
        number pack[PACK], part = 0;
        load_numbers(x, i * PACK, PACK, pack);
        UNROLL for (int j = 0; j < PACK; j++) part = with_power(part, pack[j], p);
        total = combine(FOLD, DTYPE, total, part);
    }
    for (int i = packs * PACK + LOCAL_ID; i < count; i += GROUP_SIZE)
        total = with_power(total, load(x, DTYPE, i), p);
    gpu_team all = {GROUP_SIZE, 0};
    total = team_reduce(slots, join_team(all, 0), FOLD, DTYPE, total);
    if (LOCAL_ID == 0) AS(number, BUFFER(0))[group] = total;
}
