/* Sums, means, products and extremes: a team reduces one part of one line. */
KERNEL(reduce, line_arguments) {
    LOCAL_ARRAY number slots[GROUP_SIZE];
    uint32_t part = (uint32_t)GROUP_ID % a.parts;
    team_member m = join_team(a.team, (uint32_t)GROUP_ID / a.parts);
    number value = NUMBER_OF(a.identity);
    if (m.line < a.lines) {
        int start = locate_in(&a.walk, a.line_rank, a.walk.rank, 1, m.line);
        uint32_t first = part * a.part_length;
        uint32_t end = a.length - first < a.part_length ? a.length : first + a.part_length;
        for (uint32_t i = first + m.lane; i < end; i += m.size) {
            int at = start + locate_in(&a.walk, 0, a.line_rank, 1, i);
            value = combine(a.op, a.from, value, load(BUFFER(1), a.from, at));
        }
    }
    value = team_reduce(slots, m, a.op, a.from, value);
#if VARIANT != VARIANT_INTEGER
    value /= NUMBER_OF(a.divisor);
#endif
    if (m.line < a.lines && m.lane == 0) store(BUFFER(0), a.to, part * a.lines + m.line, value);
}
