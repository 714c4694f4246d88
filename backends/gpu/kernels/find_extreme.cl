/* argmax and argmin: a team searches a line. NaN is more extreme than any number. */
FUNCTION bool beats(ARGUMENT const line_arguments *a, number x, int index, number best,
                    int best_index) {
    if (best_index < 0) return true;
    if (x == best || (is_nan(x) && is_nan(best))) return (index > best_index) == a->prefers_last;
    return is_nan(x) || (a->op == OP_MAXIMUM ? less(a->from, best, x) : less(a->from, x, best));
}

KERNEL(find_extreme, line_arguments) {
    LOCAL_ARRAY number values[GROUP_SIZE];
    LOCAL_ARRAY int indices[GROUP_SIZE];
    team_member m = join_team(a.team, GROUP_ID);
    number best = 0;
    int index = -1;
    if (m.line < a.lines) {
        int start = locate_in(&a.walk, 1, a.walk.rank, 1, m.line);
        for (uint32_t i = m.lane; i < a.length; i += m.size) {
            number x = load(BUFFER(1), a.from, start + i * a.walk.dims[0].strides[1]);
            if (beats(&a, x, i, best, index)) {
                best = x;
                index = i;
            }
        }
    }
    values[m.first + m.lane] = best;
    indices[m.first + m.lane] = index;
    BARRIER();
    if (m.line < a.lines && m.lane == 0) {
        for (int i = m.first + 1; i < m.first + m.size && indices[i] >= 0; i++)
            if (beats(&a, values[i], indices[i], best, index)) {
                best = values[i];
                index = indices[i];
            }
        AS(int64_t, BUFFER(0))[m.line] = index;
    }
}
