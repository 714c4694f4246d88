/* The phases of `factor` that rotate and reflect: QR, and one-sided Jacobi for eigh and svd. */

FUNCTION number largest_note(const task *t, int row) {
    number largest = 0;
    EACH_ROW(t, j, 0, t->args->n) largest = combine(OP_MAXIMUM, 0, largest, NOTE(t, row, j));
    return team_total(t, OP_MAXIMUM, largest);
}

/* The notes have each column's largest element. The scale is noted as the first divisor. A matrix
 * that is not finite becomes zeros. */
FUNCTION void scale_column(const task *t) {
    ARGUMENT const factor_arguments *a = t->args;
    const number largest = largest_note(t, NOTE_TAU), scale = fmax(largest, SMALLEST_NORMAL);
    const bool is_finite = largest < FLOAT_INFINITY;
    const vector x = column_of(t, a->work, t->column), turns = column_of(t, a->turns, t->column);
    number sum = 0;
    EACH_ROW(t, r, 0, a->m) {
        AT(x, r) = is_finite ? AT(x, r) / scale : 0;
        sum += r == t->column ? -AT(x, r) : fabs(AT(x, r));
    }
    EACH_ROW(t, r, 0, a->method == FACTOR_SVD && a->has_vectors ? a->n : 0)
    AT(turns, r) = r == t->column;
    sum = team_total(t, OP_ADD, sum);
    if (LEADS(t)) NOTE(t, NOTE_SIZE, t->column) = sum;
    if (LEADS(t) && t->column == 0) NOTE(t, NOTE_DIVISOR, 0) = scale;
    if (LEADS(t) && !is_finite) report(t);
}

/* The notes have how far each column's Gershgorin disc reaches below zero. The shift just clears
 * that, since the results' errors grow with it, and is noted as the first of the diagonal. */
FUNCTION void shift_diagonal(const task *t) {
    const number shift = (ceil(16 * largest_note(t, NOTE_SIZE)) + 1) / 16;
    if (LEADS(t)) AT(column_of(t, t->args->work, t->column), t->column) += shift;
    if (LEADS(t) && t->column == 0) NOTE(t, NOTE_DIAGONAL, 0) = shift;
}

FUNCTION void rotate_vectors(const task *t, vector x, vector y, int length, number cosine,
                             number sine) {
    EACH_ROW(t, r, 0, length) {
        const number one = AT(x, r), other = AT(y, r);
        AT(x, r) = cosine * one - sine * other;
        AT(y, r) = sine * one + cosine * other;
    }
}

/* Columns meet as in a round-robin tournament, where an odd number has one sit out. */
FUNCTION void rotate_pair(task *t, int step, int sweep, LOCAL uint32_t *has_turned) {
    ARGUMENT const factor_arguments *a = t->args;
    const int rounds = (a->n - 1) | 1;
    const int p = t->column ? (step + t->column) % rounds : rounds,
              q = (step + rounds - t->column) % rounds;
    t->is_busy &= p < a->n;
    const vector x = column_of(t, a->work, p), y = column_of(t, a->work, q);
    number xx = 0, yy = 0, xy = 0;
    EACH_ROW(t, r, 0, a->m) {
        xx += AT(x, r) * AT(x, r);
        yy += AT(y, r) * AT(y, r);
        xy += AT(x, r) * AT(y, r);
    }
    xx = team_total(t, OP_ADD, xx);
    yy = team_total(t, OP_ADD, yy);
    xy = team_total(t, OP_ADD, xy);
    if (!t->is_busy || fmin(xx, yy) <= NEGLIGIBLE_SQUARE ||
        fabs(xy) <= NUMBER_OF(a->tolerance) * sqrt(xx * yy))
        return;
    const number cotangent = (yy - xx) / (2 * xy);
    const number tangent =
        copysign((number)1, cotangent) / (fabs(cotangent) + sqrt(1 + cotangent * cotangent));
    const number cosine = 1 / sqrt(1 + tangent * tangent);
    rotate_vectors(t, x, y, a->m, cosine, tangent * cosine);
    if (a->method == FACTOR_SVD && a->has_vectors)
        rotate_vectors(t, column_of(t, a->turns, p), column_of(t, a->turns, q), a->n, cosine,
                       tangent * cosine);
    if (t->member.lane > 0) return;
#if IN_LOCAL
    ATOMIC_MAX(has_turned, (uint32_t)sweep + 1);
#else
    ATOMIC_MAX(&t->status->last_turning_sweep, (uint32_t)sweep + 1);
#endif
    if (sweep == MAX_SWEEPS - 1) ATOMIC_MAX(&t->status->unsettled_item, item_code(t));
}

FUNCTION void measure_column(const task *t) {
    const vector x = column_of(t, t->args->work, t->column);
    number squares = 0;
    EACH_ROW(t, r, 0, t->args->m) squares += AT(x, r) * AT(x, r);
    squares = team_total(t, OP_ADD, squares);
    if (LEADS(t)) NOTE(t, NOTE_SIZE, t->column) = sqrt(squares);
}

/* The sign of the first component that is the largest, give or take rounding. */
FUNCTION number orientation(const task *t, vector x, int length) {
    number leader = 0;
    for (int r = 0; r < length && t->is_busy; r++)
        if (fabs(AT(x, r)) > fabs(leader) * REAL(1.0009765625)) leader = AT(x, r);
    return leader < 0 ? -1 : 1;
}

/* Eigenvalues rise, and singular values fall. The columns of an SVD go on to a QR in that order,
 * which gives an orthonormal basis whatever the rank. */
FUNCTION void order_column(const task *t) {
    ARGUMENT const factor_arguments *a = t->args;
    const int64_t n = a->n;
    const bool is_svd = a->method == FACTOR_SVD;
    const vector x = column_of(t, a->work, t->column);
    const number size = t->is_busy ? NOTE(t, NOTE_SIZE, t->column) : 1;
    number before = 0;
    EACH_ROW(t, j, 0, a->n) {
        const number other = NOTE(t, NOTE_SIZE, j);
        before += other == size ? j < t->column : (other > size) == is_svd;
    }
    const int rank = (int)team_total(t, OP_ADD, before);
    if (LEADS(t)) {
        const number value =
            (size - (is_svd ? 0 : NOTE(t, NOTE_DIAGONAL, 0))) * NOTE(t, NOTE_DIVISOR, 0);
        if (is_svd)
            put(t, 1, n, rank, value);
        else
            put(t, 0, n, rank, value);
        NOTE(t, NOTE_ORDER, rank) = (number)t->column;
    }
    if (!a->has_vectors) return;
    if (is_svd) {
        EACH_ROW(t, r, 0, a->m) AT(column_of(t, a->reflected, rank), r) = AT(x, r);
        return;
    }
    const number scale = orientation(t, x, a->n) / size;
    EACH_ROW(t, r, 0, a->n) put(t, 1, n * n, r * n + rank, AT(x, r) * scale);
}

/* x -= tau (v . x) v from row k on, where v is 1 and then the rest of `column` over `divisor`. */
FUNCTION void reflect(const task *t, vector x, vector column, int k, number tau, number divisor) {
    number product = 0;
    EACH_ROW(t, r, k, t->args->m) product += r == k ? AT(x, r) : AT(column, r) / divisor * AT(x, r);
    product = tau * team_total(t, OP_ADD, product);
    EACH_ROW(t, r, k, tau != 0 ? t->args->m : 0)
    AT(x, r) -= r == k ? product : AT(column, r) / divisor * product;
}

/* Column k stays as it is, and its reflector is noted, with LAPACK's sign. */
FUNCTION void reflect_column(task *t, int k) {
    t->is_busy &= t->column >= k;
    const vector v = column_of(t, t->args->reflected, k);
    number below = 0, squares = 0;
    EACH_ROW(t, r, k + 1, t->args->m) below = combine(OP_MAXIMUM, 0, below, fabs(AT(v, r)));
    below = team_total(t, OP_MAXIMUM, below);
    const number top = t->is_busy ? AT(v, k) : 0, scale = combine(OP_MAXIMUM, 0, below, fabs(top));
    EACH_ROW(t, r, k, t->args->m) squares += AT(v, r) / scale * (AT(v, r) / scale);
    squares = team_total(t, OP_ADD, squares);
    const number beta = below == 0 ? top : -copysign(sqrt(squares) * scale, top);
    const number tau = below == 0 ? 0 : (beta - top) / beta, divisor = below == 0 ? 1 : top - beta;
    if (LEADS(t) && t->column == k) {
        NOTE(t, NOTE_DIAGONAL, k) = beta;
        NOTE(t, NOTE_TAU, k) = tau;
        NOTE(t, NOTE_DIVISOR, k) = divisor;
    }
    t->is_busy &= t->column > k;
    reflect(t, column_of(t, t->args->reflected, t->column), v, k, tau, divisor);
}

FUNCTION void write_qr(const task *t, vector q) {
    ARGUMENT const factor_arguments *a = t->args;
    const int64_t m = a->m, n = a->n, j = t->column;
    const vector x = column_of(t, a->reflected, t->column);
    EACH_ROW(t, r, 0, j < a->basis_count ? a->m : 0) {
        put(t, 0, m * a->basis_count, (int64_t)r * a->basis_count + j, AT(q, r));
    }
    EACH_ROW(t, r, 0, j < n ? a->result_rows : 0) {
        put(t, 1, a->result_rows * n, r * n + j,
            r > j    ? 0
            : r == j ? NOTE(t, NOTE_DIAGONAL, r)
                     : AT(x, r));
    }
}

/* The vectors along the longer side are Q's columns, and the others those of the rotations. Each
 * pair takes the sign that orients the one of V. */
FUNCTION void write_singular_vectors(const task *t, vector q) {
    ARGUMENT const factor_arguments *a = t->args;
    const int64_t m = a->m, n = a->n, count = a->basis_count, j = t->column;
    const bool is_paired = t->is_busy && j < n;
    const vector turned =
        column_of(t, a->turns, is_paired ? (int)NOTE(t, NOTE_ORDER, t->column) : 0);
    const number agreement = is_paired && NOTE(t, NOTE_DIAGONAL, t->column) < 0 ? -1 : 1;
    const number direction = !is_paired   ? 1
                             : a->is_wide ? orientation(t, q, a->m)
                                          : orientation(t, turned, a->n) * agreement;
    EACH_ROW(t, r, 0, a->m) {
        if (a->is_wide)
            put(t, 2, count * m, j * m + r, AT(q, r) * direction);
        else
            put(t, 0, m * count, r * count + j, AT(q, r) * direction);
    }
    EACH_ROW(t, r, 0, is_paired ? a->n : 0) {
        if (a->is_wide)
            put(t, 0, n * n, r * n + j, AT(turned, r) * direction * agreement);
        else
            put(t, 2, n * n, j * n + r, AT(turned, r) * direction * agreement);
    }
}

FUNCTION void write_basis(const task *t) {
    ARGUMENT const factor_arguments *a = t->args;
    const vector q = column_of(t, a->basis, t->column);
    task building = *t;
    building.is_busy &= t->column < a->basis_count;
    EACH_ROW(&building, r, 0, a->m) AT(q, r) = r == t->column;
    for (int k = a->basis_count ? min_int(a->m, a->n) - 1 : -1; k >= 0; k--) {
        building.is_busy = t->is_busy && t->column < a->basis_count && k <= t->column;
        reflect(&building, q, column_of(t, a->reflected, k), k,
                building.is_busy ? NOTE(t, NOTE_TAU, k) : 0,
                building.is_busy ? NOTE(t, NOTE_DIVISOR, k) : 1);
    }
    meet();
    if (a->method == FACTOR_QR)
        write_qr(t, q);
    else
        write_singular_vectors(t, q);
}
