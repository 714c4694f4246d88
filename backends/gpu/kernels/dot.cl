/* A GEMM too thin to fill tiles, such as a GEMV: a team sums one element of C. */
#include "layer.cl"

KERNEL(dot_products, matmul_arguments) {
    LOCAL_ARRAY number slots[GROUP_SIZE];
    ARGUMENT const gpu_tiling *t = &a.tiling;
    team_member member = join_team(a.team, GROUP_ID);
    int column = member.line % t->n, dtype = t->epilogue.dtype;
    number sum = 0;
    if (member.line < (uint32_t)t->count) {
        uint32_t row = member.line / t->n % t->m, batch = member.line / t->n / t->m;
        int a_row = locate(&a.walk, 0, batch) + row * a.rs_a;
        int b_column = locate(&a.walk, 1, batch) + column * a.cs_b;
        for (int k = member.lane; k < t->k; k += member.size)
            sum = multiply_add(load(BUFFER(1), dtype, a_row + k * a.cs_a),
                               load(BUFFER(2), dtype, b_column + k * a.rs_b), sum);
    }
    sum = team_reduce(slots, member, OP_ADD, dtype, sum);
    layer_memory buffers = LAYER_MEMORY;
    if (member.line < (uint32_t)t->count && member.lane == 0)
        finish_element(&t->epilogue, buffers, member.line, column, sum);
}
