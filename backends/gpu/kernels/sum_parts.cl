/* Adds up what the groups of normalize_backward have left. A group takes SUMMED_COLUMNS. */
#include "row_arguments.h"

KERNEL(sum_parts, row_arguments) {
    LOCAL_ARRAY float slots[GROUP_SIZE];
    const gpu_team columns = {GROUP_SIZE / SUMMED_COLUMNS, true};
    const team_member m = join_team(columns, GROUP_ID);
    const int length = (int)a.length, column = m.line, parts = column < 2 * length ? a.parts : 0;
    float sum = 0;
    _Pragma("unroll 8") for (int part = m.lane; part < parts; part += m.size) {
        sum += AS(float, BUFFER(6))[part * 2 * length + column];
    }
    sum = team_reduce(slots, m, OP_ADD, TN_F32, sum);
    if (m.lane == 0 && column < 2 * length)
        AS(float, column < length ? BUFFER(3) : BUFFER(4))[column % length] = sum;
}
