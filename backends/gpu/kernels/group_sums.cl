/* Combining a number over runs of neighbouring work-items, with shuffles where there are any. */
#include "warp.cl"

/* Gives each work-item the sum, or the maximum, of its run of `lanes`, a power of two. The whole
 * group must call it, and may then use slots[GROUP_SIZE] again. */
FUNCTION float across_lanes(LOCAL float *slots, int lanes, bool is_maximum, float value) {
    int step = 1;
#if HAS_WARPS
    UNROLL for (int bit = 1; bit < WARP_SIZE; bit *= 2) {
        const float other = bit < lanes ? shuffle_xor(value, bit) : 0;
        if (bit < lanes) value = is_maximum ? fmax(value, other) : value + other;
    }
    if (lanes <= WARP_SIZE) return value;
    step = WARP_SIZE;
#endif
    slots[LOCAL_ID] = value;
    BARRIER();
    LOCAL float *run = slots + (LOCAL_ID & -lanes);
    value = run[0];
    for (int i = step; i < lanes; i += step)
        value = is_maximum ? fmax(value, run[i]) : value + run[i];
    BARRIER();
    return value;
}
