/* The `sampling_kernels` of indexed.h for one type of float. table.h includes this after taps.h. */

typedef int32_t NAME(indices) __attribute__((vector_size(VECTOR_BYTES * 4 / sizeof(LANE))));

INLINE VECTOR NAME(load)(const void *array, int64_t at) {
    return (VECTOR)load_words((const LANE *)array + at, 0);
}

INLINE void NAME(store)(void *array, int64_t at, VECTOR x) {
    store_words((LANE *)array + at, (words)x, 0);
}

INLINE VECTOR NAME(only)(MASK holds, VECTOR x) { return (VECTOR)(holds & (MASK)x); }
INLINE VECTOR NAME(abs)(VECTOR x) { return (VECTOR)((MASK)x & ~LOWEST_PLACE); }

/* Each gives `b` if either is NaN. */
INLINE VECTOR NAME(max)(VECTOR a, VECTOR b) { return NAME(select)((MASK)(a > b), a, b); }
INLINE VECTOR NAME(min)(VECTOR a, VECTOR b) { return NAME(select)((MASK)(a < b), a, b); }

/* To even. From `whole` on, every float is a whole number. */
INLINE VECTOR NAME(round)(VECTOR x) {
    const LANE whole = sizeof(LANE) == 4 ? 0x1p23 : 0x1p52;
    const VECTOR magic = (VECTOR)((MASK)NAME(splat)(whole) | ((MASK)x & LOWEST_PLACE));
    return NAME(select)((MASK)(NAME(abs)(x) < whole), (x + magic) - magic, x);
}

INLINE VECTOR NAME(floor)(VECTOR x) {
    const VECTOR nearest = NAME(round)(x);
    return nearest - NAME(only)((MASK)(nearest > x), NAME(splat)(1));
}

/* Brings a coordinate into the input, unless the padding is zeros, and multiplies `slope` by the
 * derivative of that. */
INLINE VECTOR NAME(pad)(const grid_axis *axis, VECTOR x, VECTOR *slope) {
    const LANE last = (LANE)(axis->size - 1), margin = axis->aligned ? 0 : 0.5;
    const LANE period = 2 * (last + 2 * margin);
    if (axis->reflects && period > 0) {
        x += margin;
        x -= NAME(round)(x / period) * period;
        *slope = (VECTOR)((MASK)*slope ^ ((MASK)x & LOWEST_PLACE));
        x = NAME(abs)(x) - margin;
    }
    if (!axis->clamps) return x;
    *slope = NAME(only)((MASK)(x > 0) & (MASK)(x < last), *slope);
    return NAME(min)(NAME(splat)(last), NAME(max)(NAME(splat)(0), x));
}

/* Keys's cubic with a = -0.75, and its derivative, at a distance under 1 or else from 1 to 2. */
INLINE VECTOR NAME(cubic)(VECTOR t, bool is_near, VECTOR *derivative) {
    const LANE a = is_near ? 1.25 : -0.75, b = is_near ? -2.25 : 3.75;
    const LANE c = is_near ? 0 : -6, d = is_near ? 1 : 3;
    *derivative = (3 * a * t + 2 * b) * t + c;
    return ((a * t + b) * t + c) * t + d;
}

static void NAME(grid_taps)(const grid_axis *shared, const void *coordinates, int32_t *index,
                            void *weights, void *slopes) {
    typedef float singles __attribute__((vector_size(sizeof(NAME(indices)))));
    const grid_axis axis = *shared;
    const LANE size = (LANE)axis.size, length = axis.aligned ? size - 1 : size;
    for (int at = 0; at < GRID_BLOCK; at += LANES) {
        VECTOR x = NAME(load)(coordinates, at), slope = NAME(splat)(1), unused = slope;
        if (!axis.in_pixels) {
            x = ((x + 1) * length - (LANE)!axis.aligned) / 2;
            slope = NAME(splat)(length / 2);
        }
        if (axis.rounds_to_f32)
            x = __builtin_convertvector(__builtin_convertvector(x, singles), VECTOR);
        if (axis.taps < 4) x = NAME(pad)(&axis, x, &slope);
        VECTOR place = axis.taps == 1 ? NAME(round)(x) : NAME(floor)(x) - (LANE)(axis.taps == 4);
        for (int t = 0; t < axis.taps; t++, place += 1) {
            const VECTOR distance = NAME(abs)(place - x);
            VECTOR weight = 1 - distance, derivative = NAME(splat)(-1), padded = place;
            if (axis.taps == 4) {
                weight = NAME(cubic)(distance, t == 1 || t == 2, &derivative);
                padded = NAME(pad)(&axis, place, &unused);
            }
            const MASK inside = (MASK)(padded >= 0) & (MASK)(padded < size);
            const NAME(indices) found = __builtin_convertvector(
                NAME(select)(inside, padded, NAME(splat)(-1)), NAME(indices));
            const int to = t * GRID_BLOCK + at;
            memcpy(index + to, &found, sizeof found);
            NAME(store)(weights, to, weight);
            if (slopes) NAME(store)(slopes, to, derivative * (2 * t < axis.taps ? slope : -slope));
        }
    }
}

static void NAME(join_taps)(int32_t *pixels, void *joined, int64_t count, const int32_t *index,
                            const void *weights, int taps, int32_t stride) {
    for (int64_t t = taps - 1; t >= 0; t--) {
        for (int64_t old = 0; old < count * GRID_BLOCK; old += GRID_BLOCK) {
            const int64_t own = t * GRID_BLOCK, to = own * count + old;
            for (int at = 0; at < GRID_BLOCK; at += WORD_LANES) {
                const words inner = load_words(pixels + old + at, 0);
                const words outer = load_words(index + own + at, 0);
                store_words(pixels + to + at, (outer * stride + inner) | (outer | inner) >> 31, 0);
            }
            for (int at = 0; at < GRID_BLOCK; at += LANES) {
                const VECTOR product = NAME(load)(joined, old + at) * NAME(load)(weights, own + at);
                NAME(store)(joined, to + at, product);
            }
        }
    }
}

INLINE void NAME(sample_block)(const sampling *s, int64_t point, int64_t at, int64_t taps,
                               int vectors, int part) {
    VECTOR sums[2] = {NAME(splat)(0), NAME(splat)(0)};
    for (int64_t t = 0; t < taps; t++) {
        const int64_t pixel = s->pixels[t * GRID_BLOCK + point];
        if (pixel < 0) continue;
        const LANE weight = taps == 1 ? 1 : ((const LANE *)s->weights)[t * GRID_BLOCK + point];
        const LANE *in = (const LANE *)s->in + pixel * s->stride + at;
        UNROLL for (int v = 0; v < vectors; v++) {
            sums[v] += weight * (VECTOR)load_words(in + v * LANES, part);
        }
    }
    LANE *out = (LANE *)s->out + point * s->stride + at;
    UNROLL for (int v = 0; v < vectors; v++) store_words(out + v * LANES, (words)sums[v], part);
}

static void NAME(sample)(const sampling *shared) {
    const sampling s = *shared;
    const int part = (int)(s.channels % LANES) * (int)(sizeof(LANE) / 4);
    if (part && s.channels < LANES && s.taps == 4) { /* a bilinear picture, unrolled */
        for (int64_t point = 0; point < s.points; point++)
            NAME(sample_block)(&s, point, 0, 4, 1, part);
        return;
    }
    for (int64_t point = 0; point < s.points; point++) {
        int64_t at = 0;
        for (; at + 2 * LANES <= s.channels; at += 2 * LANES)
            NAME(sample_block)(&s, point, at, s.taps, 2, 0);
        if (at + LANES <= s.channels) NAME(sample_block)(&s, point, at, s.taps, 1, 0);
        if (part) NAME(sample_block)(&s, point, s.channels / LANES * LANES, s.taps, 1, part);
    }
}

/* The last lanes go one by one: a load cannot follow a partial store quickly. */
static inline void NAME(add_scaled)(void *out, const void *x, double weight, int64_t count) {
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES)
        NAME(store)(out, at, NAME(load)(out, at) + (LANE)weight * NAME(load)(x, at));
    for (; at < count; at++) ((LANE *)out)[at] += (LANE)weight * ((const LANE *)x)[at];
}

static void NAME(spread)(const sampling *shared) {
    const sampling s = *shared;
    for (int64_t point = 0; point < s.points; point++) {
        const LANE *in = (const LANE *)s.in + point * s.stride;
        for (int64_t at = point; at < s.taps * GRID_BLOCK; at += GRID_BLOCK) {
            if (s.pixels[at] < 0) continue;
            const LANE weight = s.taps == 1 ? 1 : ((const LANE *)s.weights)[at];
            NAME(add_scaled)((LANE *)s.out + s.pixels[at] * s.stride, in, weight, s.channels);
        }
    }
}

static void NAME(dot_rows)(void *out, int64_t step, const void *a, const void *b, int64_t rows,
                           int64_t length) {
    for (int64_t row = 0, at = 0; row < rows; row++) {
        const int64_t end = at + length;
        VECTOR sums = NAME(splat)(0);
        LANE sum = 0;
        for (; at + LANES <= end; at += LANES) sums += NAME(load)(a, at) * NAME(load)(b, at);
        for (int i = 0; length >= LANES && i < LANES; i++) sum += sums[i];
        for (; at < end; at++) sum += ((const LANE *)a)[at] * ((const LANE *)b)[at];
        ((LANE *)out)[row * step] = sum;
    }
}

static bool NAME(overlaps)(const void *box, const void *others, int64_t stride, int64_t count,
                           double threshold) {
    const LANE *own = box;
    for (int64_t at = 0; at < count; at += LANES) {
        VECTOR sides[2];
        UNROLL for (int d = 0; d < 2; d++) {
            const VECTOR low = NAME(max)(NAME(load)(others, d * stride + at), NAME(splat)(own[d]));
            const VECTOR high = NAME(load)(others, (2 + d) * stride + at);
            sides[d] = NAME(min)(high, NAME(splat)(own[2 + d])) - low;
        }
        const MASK meet = (MASK)(sides[0] > 0) & (MASK)(sides[1] > 0);
        const VECTOR shared = NAME(only)(meet, sides[0] * sides[1]);
        const VECTOR both = NAME(load)(others, 4 * stride + at) + own[4];
        const unsigned over = sign_bits((words)(shared / (both - shared) > (LANE)threshold));
        if (over && __builtin_ctz(over) / (int)(sizeof(LANE) / 4) < count - at) return true;
    }
    return false;
}
