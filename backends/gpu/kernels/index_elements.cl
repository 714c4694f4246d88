/* Gathers and scatters, element by element. A work-item locates one chunk, whose elements alternate
 * with those of its neighbours, and has all its reads under way before it writes. */
#include "index.cl"

KERNEL(index_elements, index_arguments) {
    if (WIDE_ITEM_ID >= a.count || STOPPED_BY_INDEX) return;
    int64_t at[INDEX_OPERANDS], places[INDEX_ITEMS];
    locate_operands(&a.walk, 0, WIDE_ITEM_ID, at);
    const int count = chunk_size(&a.chunks, at[INDEX_CHUNK]);
#define ITEM_AT(operand, k)                                                                        \
    (at[operand] + (k)*a.chunks.item_step * wide_stride(&a.walk, a.item_dim, operand))

    UNROLL for (int k = 0; k < INDEX_ITEMS; k++) places[k] = ITEM_AT(INDEX_INDEXED, k);
    UNROLL for (int i = 0; i < MAX_INDICES; i++) {
        if (i >= a.indices.count) break;
        int64_t indices[INDEX_ITEMS];
        UNROLL for (int k = 0; k < INDEX_ITEMS; k++) {
            if (k < count)
                indices[k] = load_index(&a.indices, INDEX_BUFFER(i), ITEM_AT(INDEX_FIRST + i, k));
        }
        UNROLL for (int k = 0; k < INDEX_ITEMS; k++) {
            const int64_t index =
                k < count ? checked_index(&a.indices, i, indices[k], BUFFER(7)) : -1;
            places[k] = index < 0 || places[k] < 0 ? -1 : places[k] + index * a.indices.strides[i];
        }
    }
    if (a.action == INDEX_CHECK) return;

    const bool scatters = a.action == INDEX_SCATTER;
    uint64_t values[INDEX_ITEMS];
    UNROLL for (int k = 0; k < INDEX_ITEMS; k++) {
        if (a.action == INDEX_LIST_PLACES)
            values[k] = places[k] < 0 ? a.limit : places[k];
        else if (places[k] < 0)
            values[k] = 0;
        else
            values[k] = load_bits(scatters ? BUFFER(0) : BUFFER(1), a.bytes,
                                  scatters ? ITEM_AT(INDEX_WALKED, k) : places[k]);
    }
    UNROLL for (int k = 0; k < INDEX_ITEMS; k++) {
        if (scatters ? places[k] >= 0 : k < count)
            store_bits(scatters ? BUFFER(1) : BUFFER(0), a.bytes,
                       scatters ? places[k] : ITEM_AT(INDEX_WALKED, k), values[k]);
    }
}
