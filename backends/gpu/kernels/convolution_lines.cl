/* The gradient of a weight whose groups are too small to fill a tile, such as a depthwise one. Each
 * element is a sum along all images and places, which a team shares. */
#include "slide.cl"

KERNEL(convolution_lines, weight_lines_arguments) {
    LOCAL_ARRAY number slots[GROUP_SIZE];
    ARGUMENT const convolution_arguments *c = &a.shared;
    ARGUMENT const gpu_tiling *t = &c->tiling;
    team_member m = join_team(a.team, GROUP_ID);
    uint32_t n = m.line, at;
    int column = a.team.interleaved ? 0 : divmod(&n, a.columns);
    int filter = divmod(&n, a.filters);
    if (a.team.interleaved) column = divmod(&n, a.columns);
    int split = n, dtype = t->epilogue.dtype;
    bool exists = split < t->splits;

    phase p = find_phase(c, 0);
    point tap = find_tap(c, &p, column, c->result, &at);
    tap.offset += filter / c->rows * c->depth * c->source.channel;
    int k_begin = exists ? split * t->k_per_split : t->k;
    int k_end = k_begin + min_int(t->k_per_split, t->k - k_begin);
    number sum = 0;
    for (int k = k_begin + m.lane; k < k_end; k += m.size) {
        window_place own;
        point corner = find_window(c, &p, k, &own);
        int place = own.image * c->other.image + own.pixel * c->other.pixel;
        number value =
            is_inside(c, corner, tap) ? load(BUFFER(1), dtype, corner.offset + tap.offset) : 0;
        sum += value * load(BUFFER(2), dtype, place + filter * c->other.channel);
    }
    sum = team_reduce(slots, m, OP_ADD, dtype, sum);
    if (!exists || m.lane) return;
    at += filter * c->result.image;
    if (t->splits == 1)
        store(BUFFER(0), dtype, at, sum);
    else
        AS(number, BUFFER(5))[split * t->count + at] = sum;
}
