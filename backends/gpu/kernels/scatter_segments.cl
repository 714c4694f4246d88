/* A scatter that combines, of places that have been sorted, so that equal ones form a segment.
 *
 * A work-item goes through one column of one block of places. It applies each segment that ends in
 * the block, and carries a last one that goes on to the next level, which has a place for each
 * block. So the work is the same for any indices, and the order too. */
#include "move_arguments.h"
#include "wide.cl"

KERNEL(scatter_segments, segments_arguments) {
    int64_t block = WIDE_ITEM_ID, at[2] = {0, 0};
    const int64_t column = wide_divmod(&a.items, 0, 2, &block), first = block * SEGMENT_BLOCK;
    if (block >= a.blocks || STOPPED_BY_FAULT) return;
    wide_locate(&a.walk, 0, a.column_rank, column, 2, at);

    int64_t places[SEGMENT_BLOCK + 1];
    number values[SEGMENT_BLOCK];
    UNROLL for (int i = 0; i <= SEGMENT_BLOCK; i++) {
        places[i] = first + i < a.count ? load_bits(BUFFER(2), a.place_bytes, first + i) : a.limit;
    }
    UNROLL for (int i = 0; i < SEGMENT_BLOCK; i++) {
        int64_t from = at[INDEX_WALKED];
        if (places[i] == a.limit) {
            values[i] = 0;
        } else if (a.is_first) {
            const int64_t origin = AS(int64_t, BUFFER(3))[first + i];
            wide_locate(&a.walk, a.column_rank, a.walk.rank, origin, 1, &from);
            values[i] = load_wide(BUFFER(0), a.dtype, from);
        } else {
            values[i] = AS(number, BUFFER(0))[(first + i) * a.width + column];
        }
    }
    UNROLL for (int i = 0; i < SEGMENT_BLOCK; i++) {
        if (i > 0 && places[i] == places[i - 1])
            values[i] = combine(a.op, a.dtype, values[i - 1], values[i]);
        if (places[i] == a.limit || places[i] == places[i + 1]) continue;
        const int64_t to = at[INDEX_INDEXED] + places[i] * a.unit;
        store_wide(BUFFER(1), a.dtype, to,
                   combine(a.op, a.dtype, load_wide(BUFFER(1), a.dtype, to), values[i]));
    }
    if (a.blocks == 1) return;
    const int64_t last = places[SEGMENT_BLOCK - 1];
    const bool goes_on = last != a.limit && last == places[SEGMENT_BLOCK];
    if (column == 0) store_bits(BUFFER(4), a.place_bytes, block, goes_on ? last : a.limit);
    if (goes_on) AS(number, BUFFER(5))[block * a.width + column] = values[SEGMENT_BLOCK - 1];
}
