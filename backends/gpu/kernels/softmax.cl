/* softmax and log_softmax: a team takes a line. */
KERNEL(softmax, row_arguments) {
    LOCAL_ARRAY number maxima[GROUP_SIZE];
    LOCAL_ARRAY number sums[GROUP_SIZE];
    LOCAL_ARRAY number counts[GROUP_SIZE];
    team_member m = join_team(a.team, GROUP_ID);
    uint32_t length = m.line < a.lines ? a.length : 0;
    uint32_t start = m.line / a.inner * length * a.inner + m.line % a.inner;

    number maximum = -FLOAT_INFINITY, sum = 0, ones = 0;
    for (uint32_t i = m.lane; i < length; i += m.size)
        maximum =
            combine(OP_MAXIMUM, a.dtype, maximum, load(BUFFER(1), a.dtype, start + i * a.inner));
    maximum = team_reduce(maxima, m, OP_MAXIMUM, a.dtype, maximum);
    /* The logarithm counts the largest elements apart, since their 1 would swamp small terms. */
    for (uint32_t i = m.lane; i < length; i += m.size) {
        number x = load(BUFFER(1), a.dtype, start + i * a.inner) - maximum;
        if (a.logarithm && x == 0)
            ones += 1;
        else
            sum += exp(x);
    }
    sum = team_reduce(sums, m, OP_ADD, a.dtype, sum);
    if (a.logarithm) ones = team_reduce(counts, m, OP_ADD, a.dtype, ones);

    number scale = a.logarithm ? log1p(ones - 1 + sum) : 1 / sum;
    for (uint32_t i = m.lane; i < length; i += m.size) {
        number x = load(BUFFER(1), a.dtype, start + i * a.inner) - maximum;
        store(BUFFER(0), a.dtype, start + i * a.inner, a.logarithm ? x - scale : exp(x) * scale);
    }
}
