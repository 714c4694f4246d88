/* A copy whose input and output run along different dimensions. A tile passes through local memory,
 * so that both reads and writes coalesce. An odd pitch avoids bank conflicts. */
#include "chunks.cl"
#include "move_arguments.h"

#define ROWS TRANSPOSE_ROWS(BYTES)
#define COLUMN_CHUNKS (ROWS / CHUNK)
#define LOADS (TRANSPOSE_COLUMNS * COLUMN_CHUNKS / GROUP_SIZE)
#define ROW_STEP (GROUP_SIZE / TRANSPOSE_COLUMNS)

KERNEL(transpose, transpose_arguments) {
    LOCAL_ARRAY raw tile[ROWS][TRANSPOSE_COLUMNS + 1];
    int64_t n = GROUP_ID, at[2] = {0, 0};
    const int64_t column0 = wide_divmod(&a.walk, 0, a.walk.rank, &n) * TRANSPOSE_COLUMNS;
    const int64_t row0 = wide_divmod(&a.walk, 1, a.walk.rank, &n) * ROWS;
    wide_locate(&a.walk, 2, a.walk.rank, n, 2, at);
    UNROLL for (int i = 0; i < 2; i++) at[i] +=
        column0 * a.column_strides[i] + row0 * a.row_strides[i];
    const int columns = clamp_to(a.columns - column0, TRANSPOSE_COLUMNS);
    const int rows = clamp_to(a.rows - row0, ROWS);

    const int row = LOCAL_ID % COLUMN_CHUNKS * CHUNK;
    requested_chunk chunks[LOADS];
    UNROLL for (int k = 0; k < LOADS; k++) {
        const int column = (k * GROUP_SIZE + LOCAL_ID) / COLUMN_CHUNKS;
        chunks[k] = request_chunk(BUFFER(1), a.span, at[1] + column * a.column_strides[1] + row, 1,
                                  0, column < columns ? rows - row : 0);
    }
    UNROLL for (int k = 0; k < LOADS; k++) {
        uint32_t words[4];
        receive_chunk(chunks[k], words);
        UNROLL for (int i = 0; i < CHUNK; i++) {
            tile[row + i][(k * GROUP_SIZE + LOCAL_ID) / COLUMN_CHUNKS] = element_in(words, i);
        }
    }
    BARRIER();
    if (STOPPED_BY_FAULT) return;

    /* Narrow elements are written a chunk at a time where the output's rows allow. */
    if (BYTES < 4 && a.is_aligned) {
        for (int slot = LOCAL_ID * CHUNK; slot < rows * TRANSPOSE_COLUMNS;
             slot += GROUP_SIZE * CHUNK) {
            const int own = slot / TRANSPOSE_COLUMNS, column = slot % TRANSPOSE_COLUMNS;
            uint32_t words[4] = {0, 0, 0, 0};
            UNROLL for (int i = 0; i < CHUNK; i++) set_element(words, i, tile[own][column + i]);
            store_chunk(BUFFER(0), at[0] + own * a.row_strides[0] + column, 1, 0, columns - column,
                        words);
        }
        return;
    }
    const int column = LOCAL_ID % TRANSPOSE_COLUMNS;
    for (int own = LOCAL_ID / TRANSPOSE_COLUMNS; own < rows && column < columns; own += ROW_STEP)
        store_bits(BUFFER(0), BYTES, at[0] + own * a.row_strides[0] + column * a.column_strides[0],
                   tile[own][column]);
}
