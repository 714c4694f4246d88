/* The micro-kernels that reorder elements or read them through tables of indices: shuffles, taps,
 * sort keys and boxes. They keep the rules of isa.h. */
#ifndef TENON_SIMD_ISA_INDEXED_H
#define TENON_SIMD_ISA_INDEXED_H

#include <stdbool.h>
#include <stdint.h>

/* A vector of this type from two, whose lanes are counted through both. The lanes are constants. */
#ifdef __clang__
#define PICK(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(type, a, b, ...) __builtin_shuffle(a, b, (type){__VA_ARGS__})
#endif

/* A shuffle makes a row of the output from a row of the input, a vector at a time. Each vector is
 * its constant, ORed with up to MAX_WINDOWS permuted vectors of the input, its windows. A vector
 * has 16 units of one byte, or `word_lanes` units of four. */
enum { MAX_WINDOWS = 4, MAX_SHUFFLE_BYTES = 2048 };

typedef struct shuffle {
    int unit, vectors, windows;
    int64_t row_bytes; /* of the output; the last vector ends there, and may overlap another */
    int64_t window_at[MAX_SHUFFLE_BYTES / 16 * MAX_WINDOWS]; /* [vectors, windows], in bytes */

    /* [vectors, 1 + windows] vectors: the constant, and then for each window the unit that each
     * lane takes, or -1 for none. */
    _Alignas(64) uint8_t masks[MAX_SHUFFLE_BYTES * (1 + MAX_WINDOWS)];
} shuffle;

typedef enum lane_type { LANE_F32, LANE_F64, LANE_I32, LANE_I64, LANE_TYPES } lane_type;

typedef enum tap_kind {
    TAPS_SUM,          /* of weight * in; in i32 that is fixed-point, and is rounded to 0..255 */
    TAPS_MAX,          /* the last NaN, else the first of the largest */
    TAPS_ARGMAX,       /* that, and its place: the tap's weight, an integer, plus its `in_places` */
    TAPS_WEIGHTED_MAX, /* the largest of `empty` and of weight * in, NaNs aside */
    TAP_KINDS
} tap_kind;

/* A sparse matrix, in compressed rows, applied to slices: out[i, :] is made from in[index[t] -
 * origin, :] for each t in [starts[i], starts[i + 1]). Weights and places are as wide as a lane. */
typedef struct combination {
    int64_t outputs, slice;
    const int64_t *starts; /* [outputs + 1] */
    const int32_t *index;
    const void *weights;
    int64_t origin;
    const void *in, *in_places; /* the places may be NULL, for zeros */
    void *out, *out_places;
    int64_t in_stride, out_stride;
    double empty;      /* for an output without taps, whose place is far below 0 */
    int fraction_bits; /* of fixed-point weights */
} combination;

/* Grid sampling works on blocks of so many points. */
enum { GRID_BLOCK = 64 };

typedef struct grid_axis {
    int taps; /* 1 for nearest, 2 for linear, 4 for cubic */
    bool clamps, reflects, aligned, in_pixels;
    bool rounds_to_f32; /* before it finds the nearest pixel */
    int32_t size;
} grid_axis;

/* out[p, c] = the sum over t of weights[t, p] * in[pixels[t, p], c], without pixels below 0. With
 * one tap there are no weights. */
typedef struct sampling {
    int64_t points, channels, taps;
    const int32_t *pixels; /* [taps, GRID_BLOCK] */
    const void *weights;   /* [taps, GRID_BLOCK] */
    const void *in;
    void *out;
    int64_t stride; /* from one pixel or point to the next; its channels lie side by side */
} sampling;

typedef struct sampling_kernels {
    /* For coordinates [GRID_BLOCK] along one axis: each tap's index, or -1 outside, its weight, and
     * unless `slopes` is NULL the weight's derivative; all [taps, GRID_BLOCK]. */
    void (*grid_taps)(const grid_axis *axis, const void *coordinates, int32_t *index, void *weights,
                      void *slopes);

    /* Spreads each of `count` taps in place over the `taps` of a further, outer axis: the tap [t,
     * old] has the pixel index[t] * stride + pixels[old], and the product of the two weights. */
    void (*join_taps)(int32_t *pixels, void *joined, int64_t count, const int32_t *index,
                      const void *weights, int taps, int32_t stride);

    void (*sample)(const sampling *s);

    /* The transpose of `sample`: adds each point of `in` to its pixels of `out`. */
    void (*spread)(const sampling *s);

    /* out[i * step] = the dot product of rows i of a and b, both [rows, length]. */
    void (*dot_rows)(void *out, int64_t step, const void *a, const void *b, int64_t rows,
                     int64_t length);

    /* out += weight * x. */
    void (*add_scaled)(void *out, const void *x, double weight, int64_t count);

    /* Whether the intersection over union of box [x1, y1, x2, y2, area] with any of `count` others
     * is over the threshold. They are [5, stride], and have room for whole blocks of 64 bytes. */
    bool (*overlaps)(const void *box, const void *others, int64_t stride, int64_t count,
                     double threshold);
} sampling_kernels;

/* How elements become unsigned keys in the order of sorting. The two zeros tie, and so do NaNs. */
typedef struct key_order {
    int bytes;
    uint64_t sign;     /* the sign bit, or 0 for unsigned integers */
    uint64_t infinity; /* its bits, or 0 for integers */
    uint64_t flip;     /* all ones to descend, else 0 */
    uint64_t base;     /* 64-bit keys are cut to (key - base) >> shift */
    int shift;
} key_order;

#define SORT_KEY(type, bits, order)                                                                \
    const type sign = (type)(order)->sign, magnitude = (bits) & ~sign;                             \
    const type number = (bits)&sign ? sign - magnitude : sign + magnitude;                         \
    const type real = magnitude > (type)(order)->infinity ? sign | (sign - 1) : number;            \
    return (is_real ? real : (bits) ^ sign) ^ (type)(order)->flip

static inline uint32_t narrow_key(uint32_t bits, const key_order *order, bool is_real) {
    SORT_KEY(uint32_t, bits, order);
}

static inline uint64_t wide_key(uint64_t bits, const key_order *order, bool is_real) {
    SORT_KEY(uint64_t, bits, order);
}

/* Arrays of keys have room for whole blocks of this many. */
enum { KEY_BLOCK = 32 };

typedef struct indexed_kernels {
    int word_lanes; /* 0 if shuffles have only bytes */

    /* Row r reads the input's row r or, with a table, row table[r]. Steps count
     * bytes. NULL on a level that cannot permute bytes. */
    void (*shuffle_rows)(const shuffle *program, char *out, int64_t out_step, const char *in,
                         int64_t in_step, const void *table, int64_t rows);

    /* out[column][row] = in[row][column], for elements of eight bytes and sides that fill a vector.
     * Steps count bytes. */
    void (*transpose_longs)(char *out, int64_t out_step, const char *in, int64_t in_step,
                            int64_t rows, int64_t columns);

    /* Floats have every kind, i32 has TAPS_SUM, and i64 has TAPS_MAX and TAPS_ARGMAX. */
    void (*combine[LANE_TYPES])(tap_kind kind, const combination *c);

    /* Rounds to even and clamps, in place. */
    void (*round_and_clamp)(double *x, int64_t count, double low, double high);

    sampling_kernels reals[2]; /* for LANE_F32 and LANE_F64 */

    /* Fills the last block up with the largest key. */
    void (*make_keys)(uint32_t *keys, const void *in, int64_t count, const key_order *order);

    /* Each key's place after a stable sort. It reads and writes whole blocks. */
    void (*rank_keys)(uint32_t *ranks, const uint32_t *keys, int64_t count);

    /* minima[i % groups] = the least of itself and keys[i], where 16 divides `groups`. */
    void (*lower_minima)(uint32_t *minima, int64_t groups, const uint32_t *keys, int64_t count);

    /* Appends key << 32 | first + i for each key up to `bound`, and gives their number. */
    int64_t (*filter_keys)(uint64_t *items, const uint32_t *keys, int64_t count, uint32_t bound,
                           int64_t first);
} indexed_kernels;

/* Each is defined only where the build has that level. */
extern const indexed_kernels generic_indexed, avx2_indexed, avx512_indexed, neon_indexed;

#endif
