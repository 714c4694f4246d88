/* The phases of `factor` that eliminate: LU, triangular systems, determinants and Cholesky. */

/* The first row from `k` on with the largest magnitude, or with a NaN. */
FUNCTION int pivot_row(const task *t, vector column, int k) {
    number largest = -1;
    int row = k;
    EACH_ROW(t, r, k, t->args->n) {
        const number size = is_nan(AT(column, r)) ? FLOAT_INFINITY : fabs(AT(column, r));
        if (size > largest || is_nan(AT(column, r))) row = r;
        if (size > largest) largest = size;
    }
    const bool has_it = largest == team_total(t, OP_MAXIMUM, largest);
    return (int)team_total(t, OP_MINIMUM, (number)(has_it ? row : t->args->n));
}

/* Column k stays as it is, since every later one reads it. Each makes the swap for itself. */
FUNCTION void eliminate_column(task *t, int k) {
    t->is_busy &= t->column >= k;
    const vector pivots = column_of(t, t->args->work, k),
                 x = column_of(t, t->args->work, t->column);
    const int p = pivot_row(t, pivots, k);
    const number pivot = t->is_busy ? AT(pivots, p) : 0;
    if (LEADS(t) && t->column == k) {
        NOTE(t, NOTE_DIAGONAL, k) = pivot;
        NOTE(t, NOTE_ORDER, k) = p == k ? 1 : -1;
    }
    t->is_busy &= t->column > k;
    const number top = t->is_busy ? AT(x, p) : 0, displaced = t->is_busy ? AT(x, k) : 0;
    meet();
    EACH_ROW(t, r, k, t->args->n) {
        const number value = r == k ? top : r == p ? displaced : AT(x, r);
        AT(x, r) = r == k || pivot == 0 ? value : value - AT(pivots, r == p ? k : r) / pivot * top;
    }
}

FUNCTION void substitute(const task *t) {
    ARGUMENT const factor_arguments *a = t->args;
    const vector x = column_of(t, a->work, a->n + t->column);
    for (int step = 0; step < a->n; step++) {
        const int k = a->upper ? a->n - 1 - step : step;
        const number pivot = t->is_busy ? NOTE(t, NOTE_DIAGONAL, k) : 1;
        const number solved = t->is_busy ? AT(x, k) / pivot : 0;
        if (LEADS(t))
            put(t, 0, (int64_t)a->n * a->sides, (int64_t)k * a->sides + t->column, solved);
        if (LEADS(t) && pivot == 0) report(t);
        const vector factors = column_of(t, a->work, k);
        EACH_ROW(t, r, a->upper ? 0 : k + 1, a->upper ? k : a->n)
        AT(x, r) -= AT(factors, r) * solved;
        meet();
    }
}

FUNCTION void write_determinant(const task *t) {
    const bool is_logarithmic = t->args->method == FACTOR_SLOGDET;
    number product = 1, logarithm = 0;
    EACH_ROW(t, k, 0, t->args->n) {
        const number pivot = NOTE(t, NOTE_DIAGONAL, k);
        product *=
            NOTE(t, NOTE_ORDER, k) * (is_logarithmic ? (number)((pivot > 0) - (pivot < 0)) : pivot);
        if (is_logarithmic) logarithm += log(fabs(pivot));
    }
    product = team_total(t, OP_MUL, product);
    logarithm = team_total(t, OP_ADD, logarithm);
    if (LEADS(t)) put(t, 0, 1, 0, product);
    if (LEADS(t) && is_logarithmic) put(t, 1, 1, 0, logarithm);
}

/* The columns are divided by the roots of their pivots only when they are written. */
FUNCTION void reduce_definite_column(task *t, int k) {
    t->is_busy &= t->column > k;
    const vector pivots = column_of(t, t->args->work, k),
                 x = column_of(t, t->args->work, t->column);
    const number ratio = t->is_busy ? AT(pivots, t->column) / AT(pivots, k) : 0;
    EACH_ROW(t, r, t->column, t->args->n) AT(x, r) -= AT(pivots, r) * ratio;
}

FUNCTION void write_cholesky(const task *t) {
    const int64_t n = t->args->n, j = t->column;
    const vector x = column_of(t, t->args->work, t->column);
    const number pivot = t->is_busy ? AT(x, t->column) : 1, root = sqrt(pivot);
    if (LEADS(t) && !(pivot > 0)) report(t);
    EACH_ROW(t, r, 0, t->args->n) {
        put(t, 0, n * n, t->args->upper ? j * n + r : r * n + j,
            r < j    ? 0
            : r == j ? root
                     : AT(x, r) / root);
    }
}
