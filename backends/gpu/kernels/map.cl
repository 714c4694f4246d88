/* Compiled elementwise steps on one set of operands, with any strides. */
#include "map_packs.cl"

KERNEL(map, map_arguments) {
    if (STOPPED_BY_FAULT) return;
    const memory operands[OPERANDS] = {BUFFERS};
    map_group(operands, &a.walk, a.constants, BUFFER(7), (uint32_t)GROUP_ID, a.count);
}
