/* A GEMM too thin to fill tiles, such as a GEMV: a team sums one element of C, over one split of k. */
#include "layer.cl"

KERNEL(dot_products, matmul_arguments) {
    LOCAL_ARRAY number slots[GROUP_SIZE];
    ARGUMENT const gpu_tiling *t = &a.tiling;
    const uint32_t split = (uint32_t)GROUP_ID % t->splits;
    team_member member = join_team(a.team, (uint32_t)GROUP_ID / t->splits);
    int column = member.line % t->n, dtype = t->epilogue.dtype;
    number sum = 0;
    if (member.line < (uint32_t)t->count) {
        uint32_t row = member.line / t->n % t->m, batch = member.line / t->n / t->m;
        factor_offset a_row = locate(&a.walk, 0, batch) + row * a.rs_a, cs_a = a.cs_a;
        factor_offset b_column = locate(&a.walk, 1, batch) + column * a.cs_b, rs_b = a.rs_b;
        int first = split * t->k_per_split, end = first + min_int(t->k_per_split, t->k - first);
        UNROLL_BY_FOUR for (int k = first + member.lane; k < end; k += member.size) {
            sum = multiply_add(load_factor(BUFFER(1), dtype, a_row + k * cs_a),
                               load_factor(BUFFER(2), dtype, b_column + k * rs_b), sum);
        }
    }
    sum = team_reduce(slots, member, OP_ADD, dtype, sum);
    layer_memory buffers = LAYER_MEMORY;
    if (member.line >= (uint32_t)t->count || member.lane != 0) return;
    if (t->splits > 1)
        AS(number, buffers.partial)[split * t->count + member.line] = sum;
    else
        finish_element(&t->epilogue, buffers, member.line, column, sum);
}
