/* Rotary embeddings. */
#include "packs.cl"
#include "paged_arguments.h"

KERNEL(rotary, rotary_arguments) {
    uint32_t head = ITEM_ID;
    if (head >= a.count) return;
    const int first = divmod(&head, a.items) * WIDTH;
    const int64_t from = locate(&a.heads, 0, head), to = (int64_t)head * a.features;
    const bool is_turned = first < a.pairs, is_split = is_turned && !a.interleaved;
    const int places[2] = {is_split ? first : 2 * first,
                           is_split ? first + a.pairs : 2 * first + WIDTH};
    number x[2 * WIDTH] = {0}, y[2 * WIDTH], cosines[WIDTH], sines[WIDTH];
    UNROLL for (int h = 0; h < 2; h++) {
        if (places[h] < a.features) load_numbers(BUFFER(1), from + places[h], WIDTH, x + h * WIDTH);
    }
    UNROLL for (int i = 0; i < 2 * WIDTH; i++) y[i] = x[i];
    if (is_turned) {
        load_numbers(BUFFER(2), locate(&a.heads, 1, head) + first, WIDTH, cosines);
        load_numbers(BUFFER(3), locate(&a.heads, 2, head) + first, WIDTH, sines);
#define TURN(one, other)                                                                           \
    UNROLL for (int i = 0; i < WIDTH; i++) {                                                       \
        y[one] = x[one] * cosines[i] - x[other] * sines[i];                                        \
        y[other] = x[other] * cosines[i] + x[one] * sines[i];                                      \
    }
        if (is_split) TURN(i, WIDTH + i)
        if (!is_split) TURN(2 * i, 2 * i + 1)
    }
    UNROLL for (int h = 0; h < 2; h++) {
        if (places[h] < a.features) store_numbers(BUFFER(0), to + places[h], WIDTH, y + h * WIDTH);
    }
}
