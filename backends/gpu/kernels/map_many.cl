/* Compiled elementwise steps on many sets of dense operands, such as all of a model's parameters.
 */
#include "map_packs.cl"
#include "table.cl"

KERNEL(map_many, map_many_arguments) {
    if (STOPPED_BY_FAULT) return;
    uint32_t group = (uint32_t)GROUP_ID;
    ARGUMENT const uint64_t *row = row_of_group(a.table, a.rows, 1 + OPERANDS + CONSTANTS, group);
    memory operands[OPERANDS];
    UNROLL for (int k = 0; k < OPERANDS; k++) operands[k] = (memory)row[1 + k];
    map_group(operands, 0, row + 1 + OPERANDS, BUFFER(7), group - first_group_of(row),
              count_of(row));
}
