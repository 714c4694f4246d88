/* A tiled GEMM of any strides and dtype: C[m, n] = epilogue(A[m, k] B[k, n]). See layer.cl. */
#include "layer.cl"

KERNEL(matmul, matmul_arguments) {
    LOCAL_ARRAY ACC tiles[2 * STAGE_SIZE];
    ARGUMENT const gpu_tiling *t = &a.tiling;
    tile_origin p = find_tile(t);
    int dtype = t->epilogue.dtype;
    factor_offset a_origin = locate(&a.walk, 0, p.batch) + p.row0 * a.rs_a + p.k_begin * a.cs_a;
    tile_loader a_loader = make_loader(a_origin, t->m - p.row0, a.rs_a, a.cs_a);
    factor_offset b_origin = locate(&a.walk, 1, p.batch) + p.column0 * a.cs_b + p.k_begin * a.rs_b;
    tile_loader b_loader = make_loader(b_origin, t->n - p.column0, a.cs_b, a.rs_b);

    acc_row acc[MR];
    EACH_ACC_ROW acc[i] = (acc_row)(0);
    int k = p.k_begin, stage = 0;
    do { /* Each iteration loads one stage, and multiplies the one before. */
        ACC a_values[LOADS_PER_ITEM], b_values[LOADS_PER_ITEM];
        load_tile(&a_loader, BUFFER(1), dtype, p.k_end - k, a.cs_a, a_values);
        load_tile(&b_loader, BUFFER(2), dtype, p.k_end - k, a.rs_b, b_values);
        if (k > p.k_begin && has_outputs(t, p)) multiply_stage(tiles + stage * STAGE_SIZE, acc);
        stage ^= 1;
        store_to_local(&a_loader, tiles + stage * STAGE_SIZE, a_values);
        store_to_local(&b_loader, tiles + stage * STAGE_SIZE + B_OFFSET, b_values);
        BARRIER();
    } while ((k += BK) < p.k_end + BK);

    layer_memory buffers = LAYER_MEMORY;
    int column = p.column0 + LOCAL_ID % TILE;
    int column_at = column < t->n ? p.batch * t->m * t->n + column : -1;
    store_tile(t, buffers, p, tiles, acc, column_at, t->n, column, false);
}
