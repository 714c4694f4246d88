/* The arguments of sorting and selection. Both the host and the kernels read this file. */
#ifndef TENON_GPU_KERNELS_ORDER_ARGUMENTS_H
#define TENON_GPU_KERNELS_ORDER_ARGUMENTS_H

#include "wide_arguments.h"

/* What a group sorts in local memory. A work-item's keys are counted in four bits for each digit,
 * and an odd number of them keeps its neighbours in other banks. */
#define SORT_ITEMS 15
#define SORT_TILE (SORT_ITEMS * GROUP_SIZE)

/* A pass over memory goes by one byte of the keys. Their counts have one more row, for NaN. */
#define RADIX 256
#define COUNT_ROWS (RADIX + 1)

/* How elements of `bytes` become unsigned keys that rise in the order asked for. */
typedef struct key_rule {
    uint64_t sign;     /* that bit, in a floating or signed dtype */
    uint64_t infinity; /* its bits in a floating dtype, else 0 */
    uint64_t ones;     /* all of a key's bits */
    uint64_t flip;     /* the same to descend, else 0 */
    int32_t bytes, unused;
} key_rule;

/* A tile holds `lines` lines of `length` elements, which start `pitch` slots apart. Work-items go
 * through them line by line or, if `adjacent`, across the lines; `inner` is the count that way. */
typedef struct tile_shape {
    int32_t lines, length, pitch, adjacent;
    gpu_divisor inner;
    int32_t unused;
} tile_shape;

/* Which ranks of a line are kept. A median's depends on how many NaNs there are. */
enum { KEEP_LEADING, KEEP_ONE, KEEP_MEDIAN, KEEP_MEDIAN_OF_NUMBERS };

/* sort: the values, their indices, the input, perhaps the input's indices, and for a pass of a long
 * line the counts [lines, COUNT_ROWS, parts], summed along the parts. Indices take 4 or 8 bytes,
 * and are laid out like their values. The walk goes from line to line, for the input and values. */
typedef struct sort_arguments {
    key_rule rule;
    tile_shape tile;
    int64_t lines, length, part_length, rank, strides[2];
    uint32_t parts;                                   /* 0 where lines fit a tile */
    int32_t keeps, first_bit, unused, index_bytes[2]; /* of the input, or 0; and of the values */
    wide_walk walk;
} sort_arguments;

/* select: the same values, indices, input and walk; the counts of this pass, those of the one
 * before summed along the parts, each part's progress, and perhaps the input's indices. A pass
 * counts the byte of the keys that starts at `shift`, among those that agree with the bytes chosen
 * so far. */
enum {
    SELECT_WHOLE_LINES, /* all passes, in one launch; each part is a line, and writes after the one
                           before */
    SELECT_COUNT_ONLY,  /* for sorting: a pass with nothing chosen */
    SELECT_PASS         /* after the last pass, with a negative shift, it writes */
};
typedef struct select_progress {
    uint64_t prefix, mask;              /* the chosen bits of the key */
    uint32_t rank;                      /* among the keys that have those */
    uint32_t less_before, equal_before; /* keys in earlier parts */
    uint32_t is_settled;                /* further bytes would make no difference */
} select_progress;
typedef struct select_arguments {
    key_rule rule;
    int64_t span, length, part_length, rank, strides[2];
    uint32_t parts;
    int32_t keeps, stage, shift, has_carried, unused;
    wide_walk walk;
} select_arguments;

/* unique: the first appearances, the inverse, the counts, the input, the slices in order, and three
 * vectors whose use depends on the stage. The walk is over a slice, which lies `stride` from
 * the next. */
enum { UNIQUE_MERGE, UNIQUE_MARK, UNIQUE_FIND_HEADS, UNIQUE_WRITE };
typedef struct unique_arguments {
    key_rule rule;
    int64_t count, width, stride, run;
    int32_t stage, sorted;
    wide_walk walk;
} unique_arguments;

/* search: the places, the sequences [rows, length], and the values [rows, columns]. Without values,
 * each is its own number. */
#define SEARCH_ITEMS 4
typedef struct search_arguments {
    int64_t count, length;
    int32_t dtype, right, has_values, unused;
    wide_walk walk; /* columns, then rows, for the sequences */
} search_arguments;

#endif
