/* Binary searches, a few side by side in each work-item so that their reads overlap. */
#include "order_arguments.h"
#include "wide.cl"

KERNEL(search, search_arguments) {
    const int64_t first = GROUP_ID * (GROUP_SIZE * SEARCH_ITEMS) + LOCAL_ID;
    number values[SEARCH_ITEMS];
    int64_t rows[SEARCH_ITEMS], places[SEARCH_ITEMS];
    UNROLL for (int i = 0; i < SEARCH_ITEMS; i++) {
        const int64_t n = first + i * GROUP_SIZE < a.count ? first + i * GROUP_SIZE : a.count - 1;
        values[i] = a.has_values ? load_wide(BUFFER(2), a.dtype, n) : (number)n;
        rows[i] = 0;
        wide_locate(&a.walk, 0, a.walk.rank, n, 1, &rows[i]);
        places[i] = rows[i];
    }
    /* The answer lies from a place to `left` past it. */
    for (int64_t left = a.length; left > 0; left /= 2) {
        const int64_t step = left - left / 2;
        UNROLL for (int i = 0; i < SEARCH_ITEMS; i++) {
            const number x = load_wide(BUFFER(1), a.dtype, places[i] + step - 1);
            const bool passes = less(a.dtype, x, values[i]) || (a.right && x == values[i]);
            if (passes || is_nan(values[i])) places[i] += step;
        }
    }
    UNROLL for (int i = 0; i < SEARCH_ITEMS; i++) {
        if (first + i * GROUP_SIZE < a.count)
            AS(int64_t, BUFFER(0))[first + i * GROUP_SIZE] = places[i] - rows[i];
    }
}
