/* `combine` for one type of lane; see `combination` in indexed.h. table.h includes this once for
 * each, with LANE, the integer PLACE of the same width, and NAME set. */

typedef LANE NAME(vector) __attribute__((vector_size(VECTOR_BYTES)));
typedef PLACE NAME(mask) __attribute__((vector_size(VECTOR_BYTES)));

INLINE VECTOR NAME(splat)(LANE value) { return value - (VECTOR){0}; }

INLINE VECTOR NAME(select)(MASK holds, VECTOR yes, VECTOR no) {
    return (VECTOR)((holds & (MASK)yes) | (~holds & (MASK)no));
}

/* Only a NaN differs from itself, which compilers want to see as two values. */
INLINE MASK NAME(is_nan)(VECTOR x, VECTOR same) { return (MASK)(x != same); }

/* `vectors` of one output, from its lane `at` on, or with a `part` so many words of one. */
INLINE void NAME(combine_block)(const combination *c, int64_t output, int64_t at, tap_kind kind,
                                int vectors, int part) {
    const int64_t first = c->starts[output], end = c->starts[output + 1];
    const bool is_fixed = kind == TAPS_SUM && !IS_REAL;
    const LANE lowest = IS_REAL ? (LANE)-INFINITY : (LANE)LOWEST_PLACE;
    LANE start = kind == TAPS_SUM ? 0 : lowest;
    if (first == end || kind == TAPS_WEIGHTED_MAX) start = (LANE)c->empty;
    if (is_fixed) start = (LANE)((2 * (int64_t)start + 1) << c->fraction_bits >> 1);
    VECTOR best[4];
    MASK places[4];
    UNROLL for (int v = 0; v < vectors; v++) {
        best[v] = NAME(splat)(start);
        places[v] = LOWEST_PLACE - (MASK){0};
    }
    for (int64_t t = first; t < end; t++) {
        const int64_t from = (c->index[t] - c->origin) * c->in_stride + at;
        UNROLL for (int v = 0; v < vectors; v++) {
            VECTOR x = (VECTOR)load_words((const LANE *)c->in + from + v * LANES, part);
            if (kind == TAPS_SUM || kind == TAPS_WEIGHTED_MAX) x *= ((const LANE *)c->weights)[t];
            MASK wins = (MASK)(x > best[v]);
            if (IS_REAL && kind != TAPS_WEIGHTED_MAX) wins |= NAME(is_nan)(x, x);
            if (kind == TAPS_ARGMAX) {
                MASK place = ((const PLACE *)c->weights)[t] - (MASK){0};
                if (c->in_places)
                    place += (MASK)load_words((const PLACE *)c->in_places + from + v * LANES, part);
                places[v] = t == first ? place : (wins & place) | (~wins & places[v]);
            }
            best[v] = kind == TAPS_SUM ? best[v] + x : NAME(select)(wins, x, best[v]);
        }
    }
    const int64_t to = output * c->out_stride + at;
    UNROLL for (int v = 0; v < vectors; v++) {
        if (is_fixed) {
            const MASK whole = (MASK)best[v] >> c->fraction_bits;
            best[v] = (VECTOR)((whole | (MASK)(whole > 255)) & ~(MASK)(whole < 0) & 255);
        }
        store_words((LANE *)c->out + to + v * LANES, (words)best[v], part);
        if (kind == TAPS_ARGMAX)
            store_words((PLACE *)c->out_places + to + v * LANES, (words)places[v], part);
    }
}

/* The last block of a slice overlaps the one before it. */
INLINE void NAME(combine_blocks)(const combination *c, tap_kind kind, int vectors) {
    const int64_t last = c->slice - vectors * LANES;
    for (int64_t output = 0; output < c->outputs; output++) {
        for (int64_t at = 0;; at += vectors * LANES) {
            NAME(combine_block)(c, output, at < last ? at : last, kind, vectors, 0);
            if (at >= last) break;
        }
    }
}

INLINE void NAME(combine_by)(const combination *shared, tap_kind kind) {
    const combination c = *shared; /* a copy cannot be aliased by the stores */
    const int wide = VECTOR_BYTES == 64 || kind == TAPS_ARGMAX ? 2 : 4;
    if (c.slice >= wide * LANES && kind != TAPS_WEIGHTED_MAX) {
        NAME(combine_blocks)(&c, kind, wide);
    } else if (c.slice >= LANES) {
        NAME(combine_blocks)(&c, kind, 1);
    } else if (c.slice > 0) {
        const int part = (int)c.slice * (int)(sizeof(LANE) / 4);
        for (int64_t output = 0; output < c.outputs; output++)
            NAME(combine_block)(&c, output, 0, kind, 1, part);
    }
}

static void NAME(combine)(tap_kind kind, const combination *c) {
    const bool sums = IS_REAL || sizeof(LANE) == 4, compares = IS_REAL || sizeof(LANE) == 8;
    if (sums && kind == TAPS_SUM) NAME(combine_by)(c, TAPS_SUM);
    if (compares && kind == TAPS_MAX) NAME(combine_by)(c, TAPS_MAX);
    if (compares && kind == TAPS_ARGMAX) NAME(combine_by)(c, TAPS_ARGMAX);
    if (IS_REAL && kind == TAPS_WEIGHTED_MAX) NAME(combine_by)(c, TAPS_WEIGHTED_MAX);
}
