/* Running sums and products, by reduce-then-scan. A team takes one part of a line, and `reduce` has
 * left the parts' totals in buffer 2. Each member reduces its chunk of the part, learns the total
 * of the parts and chunks before it, and then scans its chunk. */
KERNEL(scan, line_arguments) {
    LOCAL_ARRAY number totals[GROUP_SIZE];
    LOCAL_ARRAY number slots[GROUP_SIZE];
    int part = (uint32_t)GROUP_ID % a.parts;
    team_member m = join_team(a.team, (uint32_t)GROUP_ID / a.parts);
    uint32_t chunk = (a.part_length - 1) / m.size + 1, end = 0;
    uint32_t first = part * a.part_length + m.lane * chunk;
    int from = 0, stride = a.walk.dims[0].strides[1];
    number before = NUMBER_OF(a.identity), value = before;
    if (m.line < a.lines) {
        end = first + chunk < a.length ? first + chunk : a.length;
        from = locate_in(&a.walk, 1, a.walk.rank, 1, m.line);
        for (int i = m.lane; i < part; i += m.size)
            before = combine(a.op, a.from, before, AS(number, BUFFER(2))[i * a.lines + m.line]);
    }
    for (uint32_t i = first; i < end && m.lane < m.size - 1; i++)
        value = combine(a.op, a.from, value, load(BUFFER(1), a.from, from + i * stride));
    totals[m.first + m.lane] = value;
    value = team_reduce(slots, m, a.op, a.from, before);
    if (first < end) {
        int to = locate_in(&a.walk, 1, a.walk.rank, 0, m.line);
        for (int i = 0; i < m.lane; i++) value = combine(a.op, a.from, value, totals[m.first + i]);
        for (uint32_t i = first; i < end; i++) {
            value = combine(a.op, a.from, value, load(BUFFER(1), a.from, from + i * stride));
            store(BUFFER(0), a.to, to + i * a.walk.dims[0].strides[0], value);
        }
    }
}
