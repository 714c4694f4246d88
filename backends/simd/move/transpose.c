/* Transposes, by tiles that fit the cache and blocks that fit registers. */
#include "backends/simd/move/remap.h"

enum { TILE_SIDE = 64 };

#define INLINE static inline __attribute__((always_inline))

/* Every CPU can interleave vectors of 16 bytes. */
typedef uint8_t bytes16 __attribute__((vector_size(16)));

/* Interleaves the elements of `size` bytes in the halves of a and b that begin at byte `half`. */
#define LANE(i, size, half)                                                                        \
    ((half) + (i) / (size) % 2 * 16 + (i) / (2 * (size)) * (size) + (i) % (size))
#define LANES4(i, ...)                                                                             \
    LANE(i, __VA_ARGS__), LANE((i) + 1, __VA_ARGS__), LANE((i) + 2, __VA_ARGS__),                  \
        LANE((i) + 3, __VA_ARGS__)
#define ZIP(a, b, ...)                                                                             \
    PICK(bytes16, a, b, LANES4(0, __VA_ARGS__), LANES4(4, __VA_ARGS__), LANES4(8, __VA_ARGS__),    \
         LANES4(12, __VA_ARGS__))

INLINE void zip(bytes16 out[2], bytes16 a, bytes16 b, int bytes) {
    out[0] = bytes == 1 ? ZIP(a, b, 1, 0) : ZIP(a, b, 2, 0);
    out[1] = bytes == 1 ? ZIP(a, b, 1, 8) : ZIP(a, b, 2, 8);
}

/* A square of 16 bytes a side: log2(side) perfect shuffles of its rows transpose it. */
INLINE void transpose_block(char *out, int64_t out_step, const char *in, int64_t in_step,
                            int bytes) {
    const int side = 16 / bytes;
    bytes16 rows[16], next[16];
#pragma GCC unroll 16
    for (int i = 0; i < side; i++) memcpy(&rows[i], in + i * in_step, 16);
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz((unsigned)side); round++) {
#pragma GCC unroll 8
        for (int i = 0; i < side / 2; i++) zip(next + 2 * i, rows[i], rows[i + side / 2], bytes);
#pragma GCC unroll 16
        for (int i = 0; i < side; i++) rows[i] = next[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < side; i++) memcpy(out + i * out_step, &rows[i], 16);
}

/* A matrix with a short side, along the long one. Steps count bytes. */
INLINE void transpose_thin(char *out, int64_t out_step, const char *in, int64_t in_step,
                           int64_t rows, int64_t columns, int bytes) {
    const bool is_tall = rows > columns;
    const int64_t lines = is_tall ? columns : rows, length = is_tall ? rows : columns;
    const int64_t to_step = is_tall ? bytes : out_step, from_step = is_tall ? in_step : bytes;
    for (int64_t line = 0; line < lines; line++) {
        char *to = out + line * (is_tall ? out_step : bytes);
        const char *from = in + line * (is_tall ? bytes : in_step);
#pragma GCC unroll 4
        for (int64_t i = 0; i < length; i++)
            memcpy(to + i * to_step, from + i * from_step, (size_t)bytes);
    }
}

/* Goes down bands of whole cache lines. The last block on each side overlaps the one before it. */
INLINE void transpose_sized(char *out, int64_t out_step, const char *in, int64_t in_step,
                            int64_t rows, int64_t columns, int bytes) {
    const int side = 16 / bytes, band = 64 / bytes;
    if (rows < side || columns < side) {
        transpose_thin(out, out_step, in, in_step, rows, columns, bytes);
        return;
    }
    for (int64_t left = 0; left < columns; left += band) {
        const int64_t right = min(columns, left + band);
        for (int64_t down = 0; down < rows; down += side) {
            const int64_t r = min(down, rows - side);
            for (int64_t across = left; across < right; across += side) {
                const int64_t c = min(across, columns - side);
                transpose_block(out + c * out_step + r * bytes, out_step,
                                in + r * in_step + c * bytes, in_step, bytes);
            }
        }
    }
}

void transpose_matrix(void *out, int64_t out_stride, const void *in, int64_t in_stride,
                      int64_t rows, int64_t columns, int bytes) {
    if (bytes == 1)
        transpose_sized(out, out_stride, in, in_stride, rows, columns, 1);
    else if (bytes == 2)
        transpose_sized(out, 2 * out_stride, in, 2 * in_stride, rows, columns, 2);
    else if (bytes == 8 && 2 * min(rows, columns) < simd.isa.lanes)
        transpose_thin(out, 8 * out_stride, in, 8 * in_stride, rows, columns, 8);
    else if (bytes == 8)
        simd.isa.indexed->transpose_longs(out, 8 * out_stride, in, 8 * in_stride, rows, columns);
    else if (min(rows, columns) <= 3)
        transpose_thin(out, 4 * out_stride, in, 4 * in_stride, rows, columns, 4);
    else
        simd.isa.transpose(out, out_stride, in, in_stride, rows, columns);
}

/* A stack of matrices whose rows are contiguous in the output, and columns in the input. */
typedef struct tile_work {
    const remap *remap;
    tn_walk stack; /* its strides count bytes */
    const axis_map *rows, *columns;
    int64_t tile_rows, tile_columns, tiles_down, tiles_across;
} tile_work;

static void transpose_tiles(const void *context, int64_t first, int64_t end) {
    const tile_work *work = context;
    const int bytes = work->remap->bytes;
    const int64_t out_step = work->rows->out_stride, in_step = work->columns->in_stride;
    const int64_t per_matrix = work->tiles_down * work->tiles_across;
    for (int64_t t = first; t < end; t++) {
        tn_cursor at;
        tn_walk_seek(&work->stack, &at, t / per_matrix);
        const int64_t row = t % per_matrix / work->tiles_across * work->tile_rows;
        const int64_t column = t % work->tiles_across * work->tile_columns;
        transpose_matrix(work->remap->out + at.offset[0] + row * out_step + column * bytes,
                         out_step / bytes,
                         work->remap->in + at.offset[1] + column * in_step + row * bytes,
                         in_step / bytes, min(work->tile_columns, work->columns->size - column),
                         min(work->tile_rows, work->rows->size - row), bytes);
    }
}

void transpose_by_tiles(const tn_job *job, const remap *r, int dim) {
    tile_work work = {.remap = r, .rows = &r->axes[dim], .columns = &r->axes[r->rank - 1]};
    tn_walk_start(&work.stack, 2);
    for (int d = 0; d < r->rank - 1; d++) {
        const axis_map *axis = &r->axes[d];
        if (d != dim)
            tn_walk_append(&work.stack, axis->size, (int64_t[]){axis->out_stride, axis->in_stride});
    }
    /* Where one side is short, the tile is longer on the other. */
    work.tile_rows = TILE_SIDE * (TILE_SIDE / min(work.columns->size, TILE_SIDE));
    work.tile_columns = TILE_SIDE * (TILE_SIDE / min(work.rows->size, TILE_SIDE));
    work.tiles_down = divide_up(work.rows->size, work.tile_rows);
    work.tiles_across = divide_up(work.columns->size, work.tile_columns);
    const int64_t tiles = work.tiles_down * work.tiles_across;
    for_each_move(job, tiles * work.stack.total, 8 * work.rows->size * work.columns->size / tiles,
                  transpose_tiles, &work);
}

void copy_matrix(float *out, int64_t out_stride, const float *in, int64_t row_stride,
                 int64_t column_stride, int64_t rows, int64_t columns, int64_t width) {
    if ((column_stride == 1 || columns == 1) && width > 1) {
        simd.isa.copy_rows(out, out_stride, in, row_stride, rows, columns, width);
        return;
    }
    if (row_stride == 1) {
        transpose_matrix(out, out_stride, in, column_stride, columns, rows, sizeof *out);
    } else {
        copy_strided(NULL, &(tn_dims){2, {rows, columns}}, sizeof *out, out,
                     (int64_t[]){out_stride, 1}, in, (int64_t[]){row_stride, column_stride});
    }
    for (int64_t r = 0; r < rows && width > columns; r++)
        memset(out + r * out_stride + columns, 0, (size_t)(width - columns) * sizeof *out);
}
