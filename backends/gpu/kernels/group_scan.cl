/* Running totals over the work-items of a group. */
#define SCAN_SEGMENT 16
#define GROUP_SCAN_SLOTS (GROUP_SIZE + GROUP_SIZE / SCAN_SEGMENT)

/* The sum of the values of the work-items before this one, and in `total` that of all. The whole
 * group must call it. `slots` has GROUP_SCAN_SLOTS, and may be used again at once. */
FUNCTION uint32_t group_sum_before(LOCAL uint32_t *slots, uint32_t value, uint32_t *total) {
    const int segment = LOCAL_ID / SCAN_SEGMENT, place = LOCAL_ID % SCAN_SEGMENT;
    slots[LOCAL_ID] = value;
    BARRIER();
    uint32_t before = 0;
    UNROLL for (int i = 0; i < SCAN_SEGMENT - 1; i++) {
        if (i < place) before += slots[segment * SCAN_SEGMENT + i];
    }
    if (place == SCAN_SEGMENT - 1) slots[GROUP_SIZE + segment] = before + value;
    BARRIER();
    *total = 0;
    UNROLL for (int i = 0; i < GROUP_SIZE / SCAN_SEGMENT; i++) {
        const uint32_t sum = slots[GROUP_SIZE + i];
        if (i < segment) before += sum;
        *total += sum;
    }
    return before;
}
