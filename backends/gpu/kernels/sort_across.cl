/* One stage of the sort whose pairs lie in different blocks. */
#include "sort.cl"

KERNEL(sort_across, sort_arguments) {
    GLOBAL uint64_t *keys = AS(uint64_t, BUFFER(3));
    GLOBAL uint32_t *indices = AS(uint32_t, BUFFER(4));
    uint32_t low = lower_position(ITEM_ID, a.distance), high = low + a.distance;
    if (must_swap(low, a.run, a.padded, keys[low], indices[low], keys[high], indices[high])) {
        SWAP(uint64_t, keys, low, high)
        SWAP(uint32_t, indices, low, high)
    }
}
