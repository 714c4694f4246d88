/* layer_norm and rms_norm: a team takes a row. The variance is of distances from the mean, which
 * costs a pass but does not cancel. */
KERNEL(normalize_rows, row_arguments) {
    LOCAL_ARRAY number sums[GROUP_SIZE];
    LOCAL_ARRAY number squares[GROUP_SIZE];
    team_member m = join_team(a.team, GROUP_ID);
    uint32_t length = m.line < a.lines ? a.length : 0, start = m.line * length;

    number sum = 0, square = 0;
    for (uint32_t i = m.lane; i < length && a.centred; i += m.size)
        sum += load(BUFFER(1), a.dtype, start + i);
    number mean = team_reduce(sums, m, OP_ADD, a.dtype, sum) / a.length;
    for (uint32_t i = m.lane; i < length; i += m.size) {
        number distance = load(BUFFER(1), a.dtype, start + i) - mean;
        square += distance * distance;
    }
    square = team_reduce(squares, m, OP_ADD, a.dtype, square) / a.length;

    number scale = 1 / sqrt(square + NUMBER_OF(a.epsilon));
    for (uint32_t i = m.lane; i < length; i += m.size) {
        number y = (load(BUFFER(1), a.dtype, start + i) - mean) * scale;
        if (a.has_weight) y *= load(BUFFER(2), a.dtype, i);
        if (a.has_bias) y += load(BUFFER(3), a.dtype, i);
        store(BUFFER(0), a.dtype, start + i, y);
    }
}
