/* Chunks: CHUNK elements of BYTES bytes each, which a work-item holds in four words.
 *
 * Consecutive elements are read in 16-byte accesses wherever they start: as the two aligned blocks
 * that hold them, of which the second is the next work-item's first and so comes from the cache.
 * Elements that lie apart, or at the very ends of a tensor, are read one by one. */
#include "wide.cl"

#define CHUNK (CHUNK_BYTES / BYTES)
#define RUN RUN_OF(BYTES)
#define RUN_CHUNKS (RUN / CHUNK)

#if BYTES == 8
typedef uint64_t raw;
#else
typedef uint32_t raw;
#endif

FUNCTION raw element_in(const uint32_t *words, int i) {
#if BYTES == 8
    return (uint64_t)words[2 * i + 1] << 32 | words[2 * i];
#else
    return words[i * BYTES / 4] >> i * BYTES % 4 * 8 & 0xffffffffu >> (32 - 8 * BYTES);
#endif
}

FUNCTION void set_element(uint32_t *words, int i, raw bits) {
#if BYTES == 8
    words[2 * i] = (uint32_t)bits;
    words[2 * i + 1] = (uint32_t)(bits >> 32);
#else
    const uint32_t mask = 0xffffffffu >> (32 - 8 * BYTES), shift = i * BYTES % 4 * 8;
    words[i * BYTES / 4] = (words[i * BYTES / 4] & ~(mask << shift)) | bits << shift;
#endif
}

/* How far an address lies past a multiple of CHUNK_BYTES. */
FUNCTION int misalignment(memory address) { return (int)((uint64_t)address % CHUNK_BYTES); }

/* Reading has two steps, so that several chunks can be on their way before one is waited for. */
typedef struct requested_chunk {
    uint32_t words[8];
    int shift; /* in bytes */
} requested_chunk;

/* Element i, from `first` up to `end`, is at + i * stride of a tensor that spans `span` elements.
 * The others get any value. */
FUNCTION requested_chunk request_chunk(memory base, int64_t span, int64_t at, int64_t stride,
                                       int first, int end) {
    requested_chunk c = {{0, 0, 0, 0, 0, 0, 0, 0}, 0};
    if (first >= end || first >= CHUNK || end <= 0) return c;
    const int shift = (misalignment(base) + (int)(at % CHUNK) * BYTES) & (CHUNK_BYTES - 1);
    const int64_t block = at * BYTES - shift;
    if (stride == 1 && block >= 0 && block + (shift ? 2 : 1) * CHUNK_BYTES <= span * BYTES) {
        load_words(base + block, CHUNK_BYTES, c.words);
        if (shift) load_words(base + block + CHUNK_BYTES, CHUNK_BYTES, c.words + 4);
        c.shift = shift;
        return c;
    }
    raw elements[CHUNK];
    UNROLL for (int i = 0; i < CHUNK; i++) {
        elements[i] = i >= first && i < end ? (raw)load_bits(base, BYTES, at + i * stride) : 0;
    }
    UNROLL for (int i = 0; i < CHUNK; i++) set_element(c.words, i, elements[i]);
    return c;
}

/* With both words read first. AMD's compiler would choose an address, in scratch memory. */
FUNCTION uint32_t either(int takes_first, uint32_t first, uint32_t second) {
    return takes_first ? first : second;
}

FUNCTION void receive_chunk(requested_chunk c, uint32_t *words) {
    if (c.shift) {
        UNROLL for (int i = 0; i < 6; i++) c.words[i] =
            either(c.shift & 8, c.words[i + 2], c.words[i]);
        UNROLL for (int i = 0; i < 5 && BYTES < 8; i++) {
            c.words[i] = either(c.shift & 4, c.words[i + 1], c.words[i]);
        }
        UNROLL for (int i = 0; i < 4 && BYTES < 4; i++) {
            const uint64_t pair = (uint64_t)c.words[i + 1] << 32 | c.words[i];
            c.words[i] = (uint32_t)(pair >> (c.shift & 3) * 8);
        }
    }
    UNROLL for (int i = 0; i < 4; i++) words[i] = c.words[i];
}

/* The same for RUN elements. */
FUNCTION void load_run(memory base, int64_t span, int64_t at, int64_t stride, int first, int end,
                       uint32_t *words) {
    requested_chunk chunks[RUN_CHUNKS];
    UNROLL for (int k = 0; k < RUN_CHUNKS; k++) {
        chunks[k] = request_chunk(base, span, at + k * CHUNK * stride, stride, first - k * CHUNK,
                                  end - k * CHUNK);
    }
    UNROLL for (int k = 0; k < RUN_CHUNKS; k++) receive_chunk(chunks[k], words + 4 * k);
}

/* Writes the elements from `first` up to `end`, in the widest accesses that their places allow. */
FUNCTION void store_chunk(memory base, int64_t at, int64_t stride, int first, int end,
                          const uint32_t *words) {
    const bool is_aligned = stride == 1 && misalignment(base + at * BYTES) == 0;
    if (is_aligned && first <= 0 && end >= CHUNK) {
        store_words(base + at * BYTES, CHUNK_BYTES, words);
    } else if (BYTES < 4 && is_aligned && (first | end) * BYTES % 4 == 0) {
        UNROLL for (int i = 0; i < 4; i++) {
            if (4 * i >= first * BYTES && 4 * i < end * BYTES)
                AS(uint32_t, base + at * BYTES)[i] = words[i];
        }
    } else {
        UNROLL for (int i = 0; i < CHUNK; i++) {
            if (i >= first && i < end)
                store_bits(base, BYTES, at + i * stride, element_in(words, i));
        }
    }
}
