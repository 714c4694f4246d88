/* Pooling with few results of many taps. A team shares each window. */
#include "window.cl"

KERNEL(pool_wide, pool_arguments) {
    LOCAL_ARRAY number slots[GROUP_SIZE];
    ARGUMENT const gpu_window *w = &a.window;
    team_member m = join_team(a.team, GROUP_ID);
    bool exists = m.line < a.items.count;
    spot p = find_spot(&a.items, exists ? m.line : 0);
    FIND_RANGES(p.pixel);
    int op = a.mode == POOL_AVERAGE ? OP_ADD : OP_MAXIMUM, plane = plane_offset(a.source, p);

    number result = op == OP_ADD ? 0 : NUMBER_OF(a.lowest);
    for (int tap = m.lane; tap < w->tap_count; tap += m.size) {
        uint32_t n = tap;
        int x = xs.first + divmod(&n, w->taps[2]) * w->dilation[2];
        int y = ys.first + divmod(&n, w->taps[1]) * w->dilation[1];
        int z = zs.first + n * w->dilation[0];
        if (x >= xs.end || y >= ys.end || z >= zs.end) continue;
        int pixel = (z * w->input[1] + y) * w->input[2] + x;
        result =
            combine(op, a.dtype, result, load(BUFFER(1), a.dtype, plane + pixel * a.source.pixel));
    }
    result = team_reduce(slots, m, op, a.dtype, result);
    if (op == OP_ADD) result /= mean_divisor(zs, ys, xs);
    if (exists && m.lane == 0) store(BUFFER(0), a.dtype, offset_of(a.result, p), result);
}
