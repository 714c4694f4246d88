/* Resizing with any number of taps: adaptive pooling, and filters that antialias. A team computes
 * one element, and its members take the taps of a row in turn. */
#include "resize_taps.cl"

/* PoCL is very slow to compile these loops where they are inlined before a barrier. */
#if !defined(__CUDA_ARCH__) && (defined(__x86_64__) || defined(__aarch64__))
#define APART RARE_FUNCTION
#else
#define APART FUNCTION
#endif

/* A member's share of a result, and for a maximum its offset. */
APART number fold_taps(ARGUMENT const resize_arguments *a, memory source, resize_place p,
                       team_member m, int *winner) {
    ARGUMENT const resize_axis *deep = &a->axes[0], *high = &a->axes[1], *wide = &a->axes[2];
    bool is_max = wide->mode == RESIZE_MAX;
    stencil zs = stencil_of(a, deep, p.z), ys = stencil_of(a, high, p.y);
    stencil xs = stencil_of(a, wide, p.x);

    /* The first NaN wins, or else the first of the largest. */
    number result = is_max ? -FLOAT_INFINITY : 0;
    *winner = -1;
    for (int i = 0; i < zs.count; i++)
        for (int j = 0; j < ys.count; j++) {
            int row = clamp_index(zs.first + i, deep->in) * deep->source_step +
                      clamp_index(ys.first + j, high->in) * high->source_step;
            number sum = 0;
            for (int k = m.lane; k < xs.count; k += m.size) {
                int at = row + clamp_index(xs.first + k, wide->in) * wide->source_step;
                number value = load(source, DTYPE, p.source + at);
                if (!is_max) {
                    sum += value * weight_of(a, wide, xs, k);
                } else if (*winner < 0 || value > result || (is_nan(value) && !is_nan(result))) {
                    result = value;
                    *winner = at;
                }
            }
            if (!is_max) result += sum * weight_of(a, deep, zs, i) * weight_of(a, high, ys, j);
        }
    return result;
}

KERNEL(resize_wide, resize_arguments) {
    LOCAL_ARRAY number slots[GROUP_SIZE];
    team_member m = join_team(a.team, GROUP_ID);
    bool exists = m.line < a.items.count, is_max = a.axes[2].mode == RESIZE_MAX;
    resize_place p = find_place(&a, exists ? m.line : 0);
    int winner;
    number result = fold_taps(&a, BUFFER(1), p, m, &winner);
    result = team_reduce(slots, m, is_max ? OP_MAXIMUM : OP_ADD, DTYPE, result);
    if (!exists || m.lane > 0) return;
    if (a.gives_winners)
        AS(int, BUFFER(0))[p.result + pixel_in_result(&a, p)] = winner;
    else
        store(BUFFER(0), DTYPE, p.result + pixel_in_result(&a, p), result);
}
