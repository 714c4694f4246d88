/* pad, flip, tril and triu: copies in which each dimension's index is mapped by itself. */
#include "chunks.cl"
#include "move_arguments.h"

/* The input's index for the output's along dimension `d`. Constant padding lies outside it. */
FUNCTION int64_t source_index(ARGUMENT const pad_arguments *a, int d, int64_t index) {
    const int64_t size = wide_stride(&a->walk, d, PAD_SIZE);
    const int64_t before = wide_stride(&a->walk, d, PAD_BEFORE);
    if (a->mode == PAD_FLIP) return before ? size - 1 - index : index;
    index -= before;
    if (a->mode == PAD_CONSTANT || (index >= 0 && index < size)) return index;
    if (a->mode == PAD_REPLICATE || size == 1) return index < 0 ? 0 : size - 1;
    const int64_t period = a->mode == PAD_CIRCULAR ? size : 2 * size - 2;
    if (index < -period || index >= 2 * period) index %= period;
    index += index < 0 ? period : index >= period ? -period : 0;
    return index < size ? index : period - index;
}

typedef struct padded_chunk {
    requested_chunk input;
    int64_t to, row, start; /* the output's offset, the input's row, and the first column */
    int first, end;         /* the elements that are written */
    int low, high;          /* and those that are read as a chunk */
} padded_chunk;

FUNCTION padded_chunk request_padded(ARGUMENT const pad_arguments *a, memory output, memory input,
                                     int64_t item) {
    padded_chunk c;
    int64_t n = item;
    const int64_t chunk = wide_divmod(&a->walk, 0, a->walk.rank + 1, &n);
    const int64_t before = wide_stride(&a->walk, 0, PAD_BEFORE);
    c.start = chunk * CHUNK - misalignment(output + n * a->columns * BYTES) / BYTES;
    c.to = n * a->columns + c.start;
    c.first = clamp_to(-c.start, CHUNK);
    c.end = item < a->count ? clamp_to(a->columns - c.start, CHUNK) : 0;

    /* The columns that have elements of the input. */
    int64_t low = a->mode == PAD_FLIP ? 0 : before, high = low + wide_stride(&a->walk, 0, PAD_SIZE);
    c.row = 0;
    NO_UNROLL for (int d = 1; d < a->walk.rank && c.first < c.end; d++) {
        const int64_t index = source_index(a, d, wide_divmod(&a->walk, d, a->walk.rank, &n));
        if (index < 0 || index >= wide_stride(&a->walk, d, PAD_SIZE)) high = 0;
        if (d == 1 && a->mode == PAD_LOWER) high = index + a->diagonal + 1;
        if (d == 1 && a->mode == PAD_UPPER) low = index + a->diagonal;
        c.row += index * wide_stride(&a->walk, d, PAD_STRIDE);
    }
    c.high = clamp_to(high - c.start, c.end);
    c.low = clamp_to(low - c.start, CHUNK);
    if (c.low < c.first) c.low = c.first;

    const bool is_reversed = a->mode == PAD_FLIP && before;
    const int64_t stride = wide_stride(&a->walk, 0, PAD_STRIDE);
    const int64_t column = is_reversed ? a->columns - 1 - c.start : c.start - before;
    c.input = request_chunk(input, a->span, c.row + column * stride, is_reversed ? -stride : stride,
                            c.low, c.high);
    return c;
}

KERNEL(pad, pad_arguments) {
    const bool fills = a.mode == PAD_CONSTANT || a.mode > PAD_FLIP;
    const raw value = a.has_value ? (raw)load_bits(BUFFER(2), BYTES, 0) : 0;
    padded_chunk chunks[MOVE_CHUNKS];
    UNROLL for (int k = 0; k < MOVE_CHUNKS; k++) {
        chunks[k] = request_padded(&a, BUFFER(0), BUFFER(1),
                                   (GROUP_ID * MOVE_CHUNKS + k) * GROUP_SIZE + LOCAL_ID);
    }
    UNROLL for (int k = 0; k < MOVE_CHUNKS; k++) {
        const padded_chunk c = chunks[k];
        const bool has_padding = c.low > c.first || c.high < c.end;
        uint32_t words[4];
        receive_chunk(c.input, words);
        if (fills && has_padding) {
            UNROLL for (int i = 0; i < CHUNK; i++) {
                if (i < c.low || i >= c.high) set_element(words, i, value);
            }
        }
        store_chunk(BUFFER(0), c.to, 1, fills ? c.first : c.low, fills ? c.end : c.high, words);
        NO_UNROLL for (int i = c.first; i < c.end && has_padding && !fills; i++) {
            if (i >= c.low && i < c.high) continue;
            const int64_t column = source_index(&a, 0, c.start + i);
            const int64_t from = c.row + column * wide_stride(&a.walk, 0, PAD_STRIDE);
            store_bits(BUFFER(0), BYTES, c.to + i, load_bits(BUFFER(1), BYTES, from));
        }
    }
}
