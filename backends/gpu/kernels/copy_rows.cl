/* Copies and cat, of rows that are contiguous on both sides, whatever the dtype. */
#define BYTES 1
#include "chunks.cl"
#include "move_arguments.h"

KERNEL(copy_rows, copy_rows_arguments) {
    if (STOPPED_BY_FAULT) return;
    requested_chunk chunks[MOVE_CHUNKS];
    int64_t places[MOVE_CHUNKS];
    int firsts[MOVE_CHUNKS], ends[MOVE_CHUNKS];
    UNROLL for (int k = 0; k < MOVE_CHUNKS; k++) {
        const int64_t item = (GROUP_ID * MOVE_CHUNKS + k) * GROUP_SIZE + LOCAL_ID;
        int64_t n = item, chunk = wide_divmod(&a.walk, 0, a.walk.rank, &n), to = 0, from = 0;
        int source = 0;
        NO_UNROLL for (; source < a.sources - 1; source++) {
            const int64_t own = (uint64_t)(a.lengths[source] + a.slack + CHUNK - 1) / CHUNK;
            if (chunk < own) break;
            chunk -= own;
            to += a.lengths[source];
        }
        NO_UNROLL for (int d = 1; d < a.walk.rank; d++) {
            const int64_t index = wide_divmod(&a.walk, d, a.walk.rank, &n);
            to += index * wide_stride(&a.walk, d, 0);
            from += index * wide_stride(&a.walk, d, 1 + source);
        }
        memory input = source == 0   ? BUFFER(1)
                       : source == 1 ? BUFFER(2)
                       : source == 2 ? BUFFER(3)
                       : source == 3 ? BUFFER(4)
                       : source == 4 ? BUFFER(5)
                                     : BUFFER(6);
        const int64_t start = chunk * CHUNK - misalignment(BUFFER(0) + to);
        places[k] = to + start;
        firsts[k] = clamp_to(-start, CHUNK);
        ends[k] = item < a.count ? clamp_to(a.lengths[source] - start, CHUNK) : 0;
        chunks[k] = request_chunk(input, a.spans[source], from + start, 1, firsts[k],
                                  a.spans[source] ? ends[k] : 0);
    }
    UNROLL for (int k = 0; k < MOVE_CHUNKS; k++) {
        uint32_t words[4];
        receive_chunk(chunks[k], words);
        store_chunk(BUFFER(0), places[k], 1, firsts[k], ends[k], words);
    }
}
