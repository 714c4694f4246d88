/* The arguments of the kernels that move elements. Both the host and the kernels read this file. */
#ifndef TENON_GPU_KERNELS_MOVE_ARGUMENTS_H
#define TENON_GPU_KERNELS_MOVE_ARGUMENTS_H

#include "order_arguments.h"

/* Chunks for each work-item of the kernels that copy rows. */
#define MOVE_CHUNKS 2

/* copy_rows: the output, and the sources whose rows lie side by side in its own. All counts are in
 * bytes. The walk's operands are those buffers, and its first dimension counts a row's chunks.
 * Those are aligned in the output, for which `slack` leaves room. An absent source is zeros. */
#define COPY_SOURCES 6
typedef struct copy_rows_arguments {
    int64_t count, lengths[COPY_SOURCES], spans[COPY_SOURCES];
    uint8_t sources, slack, heeds_fault, unused[5];
    wide_walk walk;
} copy_rows_arguments;

/* transpose: the output and the input, which are the walk's operands. It counts tiles across the
 * output's rows, then down them, and then the batch. */
#define TRANSPOSE_COLUMNS 64
#define TRANSPOSE_ROWS(bytes) ((bytes) < 4 ? 64 : 128 / (bytes))
typedef struct transpose_arguments {
    int64_t columns, rows, span, column_strides[2], row_strides[2];
    uint32_t heeds_fault, is_aligned; /* each row of the output, which is contiguous */
    wide_walk walk;
} transpose_arguments;

/* pad: the output, which is contiguous in the walk's order, the input, and perhaps the value to
 * fill with. The walk's first dimension counts a row's chunks, as in copy_rows. For each dimension
 * it has the input's stride and size, and the padding before; to flip, whether to. */
enum { PAD_CONSTANT, PAD_REFLECT, PAD_REPLICATE, PAD_CIRCULAR, PAD_FLIP, PAD_LOWER, PAD_UPPER };
enum { PAD_STRIDE, PAD_SIZE, PAD_BEFORE, PAD_OPERANDS };
typedef struct pad_arguments {
    int64_t count, columns, span, diagonal;
    int32_t mode, has_value;
    wide_walk walk;
} pad_arguments;

/* The indices of a gather or a scatter, each with the size and the stride of the dimension that it
 * picks from. They are buffers 2 to 4, after the tensor that is walked and the one that is indexed.
 * The walk's operands are those two, the number of a chunk, and the indices. */
#define MAX_INDICES 3
enum {
    INDEX_WALKED,
    INDEX_INDEXED,
    INDEX_CHUNK,
    INDEX_FIRST,
    INDEX_OPERANDS = INDEX_FIRST + MAX_INDICES
};
typedef struct index_list {
    int64_t sizes[MAX_INDICES], strides[MAX_INDICES];
    uint8_t count, wraps, dtype, heeds_fault, unused[4];
} index_list;

/* index_elements and index_rows. To list the places is to write, in the walked tensor, the offset
 * that each would have in the indexed one, or `limit` for a bad index. index_rows counts in bytes,
 * its indices aside, and a row's chunks are the first dimension, as in copy_rows. */
#define INDEX_ITEMS 4
enum { INDEX_GATHER, INDEX_SCATTER, INDEX_LIST_PLACES, INDEX_CHECK };
typedef struct index_arguments {
    index_list indices;
    int64_t count, limit, length; /* for rows, the source's span and a row's length */
    chunking chunks;
    int32_t action, bytes;
    int32_t item_dim, unused; /* the walk's dimension that is cut into chunks */
    wide_walk walk;
} index_arguments;

/* scatter_tiles: a scatter that combines, along lines of one index. The walk goes from line to
 * line, and `strides` along them. */
#define MAX_TILED_SIZE 0xfffe
typedef struct scatter_tiles_arguments {
    index_list indices;
    tile_shape tile;
    int64_t lines, length, source_stride, index_stride;
    int32_t op, dtype;
    wide_walk walk;
} scatter_tiles_arguments;

/* scatter_segments: the values, the output, the sorted places, for the first level where each came
 * from, and then the places and values that are carried to the next level. A place counts `unit`
 * elements of the output, and stands for `width` columns. The walk's first `column_rank` dimensions
 * are those, and the others the places before they were sorted. */
#define SEGMENT_BLOCK 16
typedef struct segments_arguments {
    int64_t count, blocks, width, unit, limit;
    int32_t op, dtype, place_bytes, column_rank, is_first, heeds_fault;
    wide_walk walk, items; /* the latter: a work-item's column, then its block */
} segments_arguments;

#endif
