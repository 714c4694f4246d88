/* A copy whose input and output run along different dimensions. A tile passes through local memory,
 * so that both reads and writes coalesce. Its extra column avoids bank conflicts. */
KERNEL(transpose, copy_arguments) {
    LOCAL_ARRAY number tile[TRANSPOSE_TILE][TRANSPOSE_TILE + 1];
    int columns = a.walk.dims[0].extent.size, rows = a.walk.dims[1].extent.size;
    uint32_t column_tiles = (columns - 1) / TRANSPOSE_TILE + 1,
             row_tiles = (rows - 1) / TRANSPOSE_TILE + 1;
    uint32_t group = GROUP_ID, batch = group / column_tiles / row_tiles;
    int column0 = group % column_tiles * TRANSPOSE_TILE,
        row0 = group / column_tiles % row_tiles * TRANSPOSE_TILE;
    int lane = LOCAL_ID % TRANSPOSE_TILE, row_step = GROUP_SIZE / TRANSPOSE_TILE;

    int from = locate_in(&a.walk, 2, a.walk.rank, 1, batch);
    for (int i = LOCAL_ID / TRANSPOSE_TILE; i < TRANSPOSE_TILE; i += row_step)
        if (column0 + i < columns && row0 + lane < rows)
            tile[lane][i] = load(BUFFER(1), a.from,
                                 from + (column0 + i) * a.walk.dims[0].strides[1] +
                                     (row0 + lane) * a.walk.dims[1].strides[1]);
    BARRIER();
    if (STOPPED_BY_FAULT) return;
    int to = locate_in(&a.walk, 2, a.walk.rank, 0, batch);
    for (int i = LOCAL_ID / TRANSPOSE_TILE; i < TRANSPOSE_TILE; i += row_step)
        if (column0 + lane < columns && row0 + i < rows)
            store(BUFFER(0), a.to,
                  to + (column0 + lane) * a.walk.dims[0].strides[0] +
                      (row0 + i) * a.walk.dims[1].strides[0],
                  tile[i][lane]);
}
