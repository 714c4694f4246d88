/* Gathers and scatters of rows that are contiguous on both sides, such as an embedding's. */
#define BYTES 1
#include "chunks.cl"
#include "index.cl"

KERNEL(index_rows, index_arguments) {
    if (STOPPED_BY_INDEX) return;
    const bool scatters = a.action == INDEX_SCATTER;
    memory output = scatters ? BUFFER(1) : BUFFER(0), input = scatters ? BUFFER(0) : BUFFER(1);
    requested_chunk chunks[MOVE_CHUNKS];
    int64_t places[MOVE_CHUNKS];
    int firsts[MOVE_CHUNKS], ends[MOVE_CHUNKS];
    UNROLL for (int k = 0; k < MOVE_CHUNKS; k++) {
        const int64_t item = (GROUP_ID * MOVE_CHUNKS + k) * GROUP_SIZE + LOCAL_ID;
        int64_t at[INDEX_OPERANDS];
        locate_operands(&a.walk, 0, item < a.count ? item : a.count - 1, at);
        bool is_bad = false;
        UNROLL for (int i = 0; i < MAX_INDICES; i++) {
            if (i >= a.indices.count) break;
            const int64_t given = AS(int64_t, INDEX_BUFFER(i))[at[INDEX_FIRST + i]];
            const int64_t index = checked_index(&a.indices, i, given, BUFFER(7));
            at[INDEX_INDEXED] += index * a.indices.strides[i];
            is_bad |= index < 0;
        }
        const int64_t to = scatters ? at[INDEX_INDEXED] : at[INDEX_WALKED];
        const int64_t from = scatters ? at[INDEX_WALKED] : at[INDEX_INDEXED];
        const int64_t start = at[INDEX_CHUNK] * CHUNK - misalignment(output + to);
        places[k] = to + start;
        firsts[k] = clamp_to(-start, CHUNK);
        ends[k] = item >= a.count || (is_bad && scatters) ? 0 : clamp_to(a.length - start, CHUNK);
        chunks[k] = request_chunk(input, a.limit, from + start, 1, firsts[k], is_bad ? 0 : ends[k]);
    }
    UNROLL for (int k = 0; k < MOVE_CHUNKS; k++) {
        uint32_t words[4];
        receive_chunk(chunks[k], words);
        store_chunk(output, places[k], 1, firsts[k], ends[k], words);
    }
}
